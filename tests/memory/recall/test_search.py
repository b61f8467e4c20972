from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.index import Index
from retrod_memory.recall.query import everyday
from retrod_memory.restatement import nearest

UPLOAD = Lesson(
    id="upload",
    title="Retry uploads only on 503",
    text="A 409 means that the upload already succeeded, so retrying it stores the file twice.",
    paths=("src/transfer/**",),
    created="2026-05-01",
)
MONEY = Lesson(id="money", text="Invoice totals are integer cents; floats broke the rounding.")
FLAGS = Lesson(id="flags", text="The upload page is behind a feature flag, cached for an hour.")
INDEX = Index([UPLOAD, MONEY, FLAGS])


def ids(hits):
    return [hit.lesson.id for hit in hits]


def injected(hits):
    return ids(hit for hit in hits if hit.inject)


def test_a_weak_second_is_ranked_but_not_injected_beside_a_strong_first():
    hits = INDEX.search("retry the upload after a 409")
    assert ids(hits) == ["upload", "flags"]
    assert injected(hits) == ["upload"]


def test_a_prompt_on_two_topics_brings_only_the_lesson_that_fits_best():
    first, second, *_ = INDEX.search("retry the upload, and then fix the rounding of invoices")
    assert (first.inject, second.inject) == (True, False)
    assert "only the lesson that fits it best" in second.why


def test_a_prompt_like_one_of_the_asks_brings_a_lesson_that_shares_no_other_word():
    prompt = "customers see duplicate attachments"
    asking = replace(UPLOAD, asks=("duplicate attachments appear",))
    assert injected(INDEX.search(prompt)) == []
    assert injected(Index([asking, MONEY]).search(prompt)) == ["upload"]


def test_words_that_fill_the_projects_prompts_count_for_less():
    prompt = "move the invoice totals to the left column of the report"
    usual = everyday([f"invoice totals, step {number}" for number in range(200)])
    assert injected(INDEX.search(prompt)) == ["money"]
    assert injected(INDEX.search(prompt, everyday=usual)) == []


def test_a_prompt_that_is_a_title_brings_that_lesson_however_long():
    long = Lesson(id="long", title="Upload page", text=" ".join(f"w{n}" for n in range(3000)))
    assert injected(Index([long, UPLOAD, FLAGS]).search("upload page?")) == ["long"]


def test_similar_lessons_are_those_in_much_the_same_words():
    npm, pnpm = Lesson(id="npm", text="Use npm."), Lesson(id="pnpm", text="Use pnpm.")
    assert nearest(pnpm, Index([npm, pnpm, UPLOAD, MONEY]), 3) == [(npm, "Use npm.")]


def test_one_word_makes_a_short_rule_similar_but_not_a_short_line_of_a_passage():
    step = Lesson(id="step", title="Setup", text="To set up:\ncd cli\nnpm link")
    short = Lesson(id="short", text="Never build.")
    rule = Lesson(
        id="rule", title="", text="Before a release, build and test all packages, not just the CLI."
    )
    assert nearest(rule, Index([step, short, UPLOAD]), 3) == [(short, "Never build.")]


def test_words_that_most_lessons_share_are_no_reason_to_inject():
    index = Index([Lesson(id=str(i), text=f"The acme gateway and topic{i}") for i in range(20)])
    assert injected(index.search("restart the acme gateway")) == []
    assert injected(index.search("acme gateway topic7")) == ["7"]


def test_the_reason_names_the_words_the_path_and_the_verdict():
    why = INDEX.search("retrying is broken", ["src/transfer/a.py"])[0].why
    assert '"retrying"' in why
    assert "the path src/transfer/a.py with the prompt." in why


def test_a_path_in_the_text_counts_like_one_beside_it():
    [hit] = INDEX.search("have a look at `src/transfer/queue.py`.")
    assert hit.lesson == UPLOAD
    assert "the path src/transfer/queue.py" in hit.why


def test_a_title_made_of_the_first_words_changes_nothing():
    titled = replace(MONEY, title="Invoice totals are…")
    assert Index([titled]).search("invoice")[0][1:] == Index([MONEY]).search("invoice")[0][1:]


def test_before_drops_lessons_from_that_day_on_and_keeps_undated_ones():
    assert ids(INDEX.search("upload", before="2026-05-02")) == ["upload", "flags"]
    assert ids(INDEX.search("upload", ["src/transfer/a.py"], before="2026-05-01")) == ["flags"]


def test_excluding_the_best_lesson_does_not_promote_a_weak_one():
    hits = INDEX.search("retry the upload after a 409", exclude=["upload"])
    assert (ids(hits), injected(hits)) == (["flags"], [])


@pytest.mark.parametrize("layout", ["{ask}\n{paste}", "{paste}\n{ask}"])
def test_a_request_is_found_on_either_side_of_a_huge_paste(layout):
    paste = "".join(
        f"2026-05-01 12:00:{i % 60:02} worker {i} heartbeat pid={i * 7}\n" for i in range(20_000)
    )
    prompt = layout.format(ask="why is the rounding of invoice totals off?", paste=paste)
    assert injected(INDEX.search(prompt)) == ["money"]


def test_nothing_comes_of_nothing():
    assert Index([]).search("upload") == INDEX.search("") == INDEX.search("upload", k=0) == []
    assert Index([Lesson(id="empty", text="")]).search("upload") == []


def test_frequent_words_still_decide_among_thousands_of_lessons():
    crowd = [Lesson(id=f"{i:04}", text="editor selection toolbar") for i in range(4000)]
    pair = [Lesson(id="a", text="caret footer"), Lesson(id="b", text="caret toolbar")]
    assert ids(Index(crowd + pair).search("caret toolbar", k=2)) == ["b", "a"]


WORDS = st.lists(st.sampled_from(["upload", "retry", "cache", "lock", "cents"]), max_size=4)
LESSON = st.builds(
    Lesson,
    id=st.sampled_from("abcdef"),
    text=WORDS.map(" ".join),
    title=st.sampled_from(["", "Cache lock"]),
    paths=st.sampled_from([(), ("*.py",), ("src/cache/**", "*.py")]),
    severity=st.sampled_from(["low", "high"]),
)


@given(st.lists(LESSON, max_size=25))
def test_an_amended_index_answers_like_a_new_one_and_leaves_the_old_one_alone(edits):
    def answers(index):
        path = "src/cache/a.py"
        searches = [index.search(text, [path], k=6) for text in ("retry upload lock", "cache lock")]
        return searches, index.for_path(path)

    store, index, history = {}, Index([]), []
    for lesson in edits:
        store[lesson.id] = lesson
        lessons = [lesson for lesson in store.values() if lesson.text]
        index = Index(lessons, previous=index)
        history.append((index, answers(Index(lessons[::-1]))))
    assert [answers(index) for index, _ in history] == [expected for _, expected in history]


@given(st.text(), st.lists(st.text(), max_size=3))
def test_any_text_finds_at_most_the_lesson_made_of_it(text, paths):
    index = Index([Lesson(id="a", text=text, paths=tuple(paths))])
    assert ids(index.search(text, paths)) in ([], ["a"])
    assert ids(index.for_error(text, text)) in ([], ["a"])


def test_threads_get_the_same_answers():
    prompts = [f"retrying upload{i}ing invoices" for i in range(500)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(INDEX.search, prompts)) == [INDEX.search(p) for p in prompts]
