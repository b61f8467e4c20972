import pytest

from retrod_memory.lessons.model import Lesson
from retrod_memory.restatement import Passages, restates

LESSON = "Retry the upload only on 503, because a 409 means it already succeeded."


@pytest.mark.parametrize(
    "other",
    [
        LESSON.upper(),
        f"- {LESSON[:-1]}",
        LESSON.replace(" a 409", "\n  a `409`"),
        LESSON.replace("only", "**only**"),
    ],
)
def test_layout_and_case_make_no_other_lesson(other):
    assert restates(LESSON, other)


REASON = ", because the nightly release pipeline builds every package from a clean checkout."


@pytest.mark.parametrize("reason", ["", REASON])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Tests can run in parallel", "Tests must run in parallel"),
        ("Run git add", "Run git add ."),
        ("Cache the token", "Do not cache the token"),
        ("Always rebase feature branches", "Never rebase feature branches"),
        ("Mock the database in tests", "Avoid mocking the database in tests"),
        ("The parser is thread-safe", "The parser isn't thread-safe"),
        ("Retry 3 times", "Retry 5 times"),
        ("Keep the offset at 1", "Keep the offset at -1"),
        ("Keep SQLite >= 3.35", "Keep SQLite < 3.35"),
        ("Run migrations before seeding", "Run migrations after seeding"),
        ("Run migrations before seeding", "Run seeding before migrations"),
        ("Before seeding run migrations", "Run seeding before migrations"),
        ("Use A, not B", "Use B, not A"),
        ("Use pnpm, not npm", "Don't use pnpm, use npm"),
        ("Prefer tabs over spaces", "Prefer spaces over tabs"),
        ("Use tabs in Go and spaces in Python", "Use spaces in Go and tabs in Python"),
        ("The web server calls the auth service", "The auth service calls the web server"),
        ("Copy the dump to staging", "Copy the dump from staging"),
        ("Format with black", "Format with ruff"),
        ("Call load_user first", "Call load_users first"),
        ("Set DEBUG=1 first", "Set debug=1 first"),
        ("The key is userID", "The key is userId"),
        ("Edit src/api/config.py", "Edit src/web/config.py"),
        ("Push with --force", "Push with --force-with-lease"),
        ("Delete it with git branch -d", "Delete it with git branch -D"),
        ("Write it in C++", "Write it in C#"),
        ("Use the build cache", "Clear the build cache"),
        ("Run the tests on CI runners", "Run the tests on Windows CI runners"),
        ("Name the field userId", "Name the field userIds"),
        ("Run the `check` command first", "Run the `verify` command first"),
        ("Build the docs with make", "Build the docs with mkdocs"),
        ("Use make for the docs site", "Use just for the docs site"),
        ("Lock the table, then write the row", "Write the row, then lock the table"),
        ("Require a token and a cookie", "Require a token or a cookie"),
        ("Put parser fixtures in tests/data", "Put parser fixtures in tests/data/raw"),
        (
            "Use the bulk helper to import orders",
            "Using the bulk helper to import orders corrupts data",
        ),
        (
            "The parser handles nested quoted fields",
            "The parser fails to handle nested quoted fields",
        ),
        (
            "Share one session between worker threads",
            "Sharing one session between worker threads is unsafe",
        ),
        ("Keep the upload timeout at 30 seconds", "Keep the upload timeout at least 30 seconds"),
        ("Raise the upload timeout to 30 seconds", "Raise the upload timeout by 30 seconds"),
        ("Cap each export batch at 100 rows", "Cap each export batch at 100 thousand rows"),
        ("Sample 5 of the requests", "Sample 5% of the requests"),
        ("Require Python >= 3.11", "Require Python > 3.11"),
        ("Require Python `>=3.11`", "Require Python `<=3.11`"),
        ("Require Python 3.11", "Require Python 3.11+"),
        ("Pin django at ~4.2", "Pin django at ^4.2"),
        ("Pin django==4.2", "Pin django~=4.2"),
        ("Chain lint && test", "Chain lint || test"),
        ("Turn tracing on", "Turn tracing off"),
        ("上传失败时要重试", "上传失败时不要重试"),
    ],
)
def test_a_small_change_of_meaning_is_another_lesson(a, b, reason):
    assert not restates(a + reason, b + reason)
    assert not restates(b + reason, a + reason)


def test_a_line_or_sentence_of_a_longer_passage_is_contained_in_it():
    wrapped = LESSON.replace(" a ", "\na ")
    passage = f"Uploads go through the gateway. {wrapped}\n- Never log bodies"
    entry = Lesson(id="entry", text=passage)
    passages = Passages([Lesson(id="other", text="Never log request bodies."), entry])
    assert passages.containing(LESSON) is entry
    assert passages.containing("Never log bodies.") is entry
    assert not passages.containing("Log bodies.")
    assert not passages.containing(LESSON.replace("503", "500"))
