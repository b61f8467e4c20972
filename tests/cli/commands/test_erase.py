import base64
import json
import os
import re
import time
from contextlib import closing

import pytest

from retrod_common import files
from retrod_common.cache import UNSETTLED, settled
from retrod_daemon.api import Caller, page
from retrod_daemon.app import Core
from retrod_handlers.distil.batch import Draft
from retrod_handlers.distil.drafts import Drafts
from retrod_handlers.evidence.erased import Erased
from retrod_memory.lessons import fileformat
from support.lessons import UPLOAD
from support.mcp import Mcp
from support.repos import Repo
from support.scratch import until
from support.terminal import converse
from support.transcripts import Transcript
from support.ui import propose

pytestmark = pytest.mark.slow

NAME = "Zoë Roe"
SAID = f"No, the staging box is {NAME}'s laptop, so always ask before a restart."
LESSON = f"Ask {NAME} before restarting staging, because it is her laptop."
OTHER = "Always use pnpm here and never npm."


def holders(retrod, text="Roe"):
    """The files that hold the text, be it plain or in an undo copy's base64."""
    found = []
    for file in filter(os.path.isfile, retrod.home.state.rglob("*")):
        data = file.read_bytes()
        if file.parent.name == "history":
            data = b"".join(map(base64.b64decode, re.findall(rb'(?:before|after)":"(.*?)"', data)))
        if f" {text}".encode() in data:
            found.append(file.name)
    return found


def talk(repo, said=SAID, **options):
    transcript = Transcript(repo.path, **options).prompt(OTHER).say("Noted.").prompt(said)
    return transcript.bash(f"grep '{NAME}' hosts.txt").say(f"I will ask {NAME}.")


def titles(retrod):
    return " ".join(entry["title"] for entry in retrod.json("pending", "--all"))


def back_up(retrod):
    with closing(Core(retrod.home)) as core:
        core.db.back_up(retrod.home.backup)
        core.db.back_up(retrod.home.backup)


@pytest.mark.parametrize("has_daemon", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_text_goes_from_everywhere_and_does_not_come_back(retrod, repo, has_daemon):
    talk(repo)
    repo.commit(f"Fix the export for {NAME}\n\nIt crashed on her name.", {"a.py": "a = 2\n"})
    retrod.run("learn")
    retrod.run("forget", retrod.add(LESSON), "--reason", f"It names {NAME}.")
    kept = retrod.add(UPLOAD)
    back_up(retrod)
    if has_daemon:
        retrod.start()
    with retrod.home.log.open("a") as log:
        log.write('{"time": "", "level": "info", "event": "x", "cause": "Zo\\u00eb Roe"}\n')
    assert {"backup.db", "backup.older.db", "retrod.log"} < set(holders(retrod))

    report = retrod.json("erase", "--text", "zoË  roe", "--yes")
    assert len(report["lessons"]) == 1 and report["evidence"] >= 2
    assert holders(retrod) == [] and retrod.home.backup.exists()

    talk(repo, f"Tell {NAME} that the restart is done.", when=time.time())
    retrod.run("learn")
    assert holders(retrod) == [] and "pnpm" in titles(retrod)
    assert [lesson["id"] for lesson in retrod.json("list")] == [kept]


def test_a_lesson_takes_its_versions_and_its_evidence(retrod, repo):
    Transcript(repo.path).prompt(OTHER).say("Noted.").prompt(SAID).say("I will.")
    retrod.run("learn")
    [entry] = [each for each in retrod.json("pending", "--all") if NAME in each["title"]]
    retrod.capture({"content": LESSON, "evidence": [entry["id"]]})
    [lesson] = retrod.json("review")
    retrod.run("approve", lesson["id"])
    retrod.run("edit", lesson["id"], "--text", "Ask the owner before restarting staging.")
    kept = retrod.add(UPLOAD)

    retrod.run("erase", lesson["id"], "--yes")
    retrod.run("learn")
    assert holders(retrod) == [] and "pnpm" in titles(retrod)
    retrod.run("undo", lesson["id"], status=1)
    retrod.run("undo", kept)


def test_an_erased_text_is_not_sent_from_the_repository(retrod, repo):
    repo.commit("Add notes", {"CLAUDE.md": f"# Staging\n{LESSON}\n\n# Tests\nRun make check.\n"})
    Transcript(repo.path).prompt(OTHER).say("Noted.")
    retrod.run("learn")

    def sent():
        with closing(Core(retrod.home)) as core:
            return core.distiller.reading.next_prompt(core.registry.at(repo.path), 50_000).text

    assert NAME in sent()
    retrod.run("erase", "--text", NAME, "--yes")
    assert NAME not in sent() and "pnpm" in sent()


def test_other_lessons_stay_whole(retrod, tmp_path):
    def write(text, **options):
        folder = retrod.home.state / "projects" / retrod.json("watch", **options)["id"] / "lessons"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "deploy.md").write_text(text)
        return folder / "deploy.md"

    namesake = write(UPLOAD, folder=Repo.create(tmp_path.resolve() / "other").path)
    quoting = write(LESSON).with_name("restart.md")
    quoting.write_text(f"Restart with make up.\n{LESSON}\n")
    retrod.run("erase", "deploy", "--yes")
    assert LESSON in quoting.read_text()
    write(LESSON)
    retrod.run("erase", "--text", NAME, "--yes")
    assert namesake.exists() and not quoting.exists()


def test_a_shared_lesson_goes_from_the_working_tree_and_its_views(retrod, repo):
    lesson = retrod.add(LESSON, "--path", "README.md")
    retrod.run("share", lesson)
    said = retrod.run("erase", lesson, "--yes").stdout
    assert said.startswith("Erased 1 lesson, ") and "Commit that" in said
    left = [file for file in (repo.path / ".claude").rglob("*") if file.is_file()]
    assert not any("Roe" in file.read_text() for file in left)
    assert holders(retrod) == [] and retrod.json("list") == []


def test_a_shared_lesson_leaves_another_worktrees_cache_with_its_file(retrod, repo, tmp_path):
    lesson = retrod.add(LESSON)
    retrod.run("share", lesson)
    repo.git("add", ".")
    repo.git("commit", "-m", "Share a lesson")
    repo.git("worktree", "add", "-b", "other", other := str(tmp_path / "other"))
    retrod.run("erase", lesson, "--yes")
    repo.git("commit", "-am", "Erase it")
    retrod.run("-C", other, "list")
    repo.git("-C", other, "merge", repo.git("rev-parse", "HEAD").strip())
    assert retrod.json("-C", other, "list") == []
    assert holders(retrod) == []


def test_a_project_goes_whole_and_its_past_is_not_read_again(retrod, repo, tmp_path):
    other = Repo.create(tmp_path.resolve() / "other")
    kept = retrod.add(UPLOAD, folder=other.path)
    talk(repo)
    repo.commit(f"Fix the export for {NAME}", {"a.py": "a = 2\n"})
    retrod.run("learn")
    retrod.add(LESSON)

    retrod.run("erase", "--project", "--yes")
    assert holders(retrod) == []
    retrod.run("watch")
    retrod.run("learn")
    assert holders(retrod) == [] and retrod.json("list") == []
    assert [lesson["id"] for lesson in retrod.json("list", folder=other.path)] == [kept]


def test_a_new_exclude_applies_to_what_is_stored(retrod, repo):
    repo.commit("Fix the export\n\nIt crashed.", {"customers/list.py": f"ROWS = ['{NAME}']\n"})
    Transcript(repo.path).prompt(OTHER).bash(f"grep '{NAME}' {repo.path}/customers/list.py")
    retrod.run("learn")
    back_up(retrod)
    assert holders(retrod)
    retrod.configure('exclude: ["customers/**"]\n')
    retrod.run("learn")
    assert holders(retrod) == [] and "pnpm" in titles(retrod)


def test_it_asks_first(retrod):
    lesson = retrod.add(LESSON)
    assert "--yes" in retrod.run("erase", lesson, status=2).stderr
    assert "too much" in retrod.run("erase", "--text", " a ", "--yes", status=1).stderr
    assert holders(retrod)
    screen = converse(["retrod", "erase", lesson], retrod.folder, os.environ, ("Go ahead", "y\n"))
    assert f"{lesson}.md" in screen and holders(retrod) == []


def test_an_erased_text_is_recognised_from_its_hash_alone(tmp_path):
    Erased(tmp_path / "erased.json").add("shop", ['say "hunter2" 🙂'], [])
    erased = Erased(tmp_path / "erased.json")
    assert erased.is_in("shop", r'{"text": "They SAY\n\"Hunter2\" \ud83d\ude42!"}')
    assert not erased.is_in("shop", 'say "hunter3" 🙂') and not erased.is_in(
        "blog", 'say "hunter2" 🙂'
    )
    assert "hunter2" not in (tmp_path / "erased.json").read_text()


def test_a_text_is_masked_across_lines_and_in_any_unicode_form(tmp_path):
    erased = Erased(tmp_path / "erased.json")
    erased.add("p", [NAME], [])
    text = "Staging\n\nis run by Zoe\u0308\n  Roe today.\nRun make check."
    assert erased.mask("p", text) == "Staging\n\n[erased]\n[erased]\nRun make check."


@pytest.mark.parametrize("name", ["Tate", "Cord", "Ranch", "Kind", "Pend"])
def test_retrods_own_field_names_match_nothing(retrod, repo, name):
    Transcript(repo.path).prompt(OTHER).say("Noted.")
    retrod.run("learn")
    kept = retrod.add(UPLOAD)
    retrod.run("erase", "--text", name, "--yes")
    Transcript(repo.path).prompt(SAID)
    retrod.run("learn")
    assert "pnpm" in titles(retrod) and NAME in titles(retrod)
    retrod.run("undo", kept)


@pytest.mark.parametrize("way", ["erase", "exclude"])
def test_a_candidate_goes_with_its_evidence(retrod, repo, way):
    repo.commit("Fix the export of invoices", {"customers/list.py": "ROWS = []\n", "a.py": "1"})
    retrod.run("learn")
    ids = tuple(entry["id"] for entry in retrod.json("pending", "--all"))
    with closing(Core(retrod.home)) as core:
        candidate = Draft("d", "Ms Roe's bills need care.", ids, is_from_commits=True)
        Drafts(core.db).change(core.registry.at(repo.path).id, [], [candidate])
    if way == "erase":
        retrod.run("erase", "--text", "export of invoices", "--yes")
    else:
        retrod.configure("exclude: [customers/]\n")
        retrod.run("learn")
    assert holders(retrod) == []


def test_a_text_goes_from_the_shared_lessons_of_every_project(retrod, tmp_path):
    other = Repo.create(tmp_path.resolve() / "other").path
    retrod.run("share", retrod.add(LESSON, folder=other), folder=other)
    report = retrod.json("erase", "--text", NAME, "--yes")
    assert (report["lesson_count"], len(report["lessons"]), len(report["shared"])) == (1, 2, 1)
    assert retrod.json("list", folder=other) == []
    assert not any("Roe" in file.read_text() for file in other.glob(".claude/**/*.md"))


def test_the_page_shows_no_erased_text_in_a_diff(retrod, repo):
    def shown():
        with closing(Core(retrod.home)) as core:
            return str(page.review(core, Caller(str(repo.path))))

    propose(retrod, repo)
    assert "response.status" in shown()
    retrod.run("erase", "--text", "response.status", "--yes")
    assert "response.status" not in shown() and "[erased]" in shown()


def test_a_number_goes_from_the_signatures_of_errors(retrod):
    def fail():
        error = "Exit code 1\nValueError: no such card: 4929 18 7731"
        tool = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "error": error}
        retrod.hook("PostToolUseFailure", **tool)
        retrod.run("wait")

    retrod.run("install", "--no-service")
    retrod.run("watch")
    retrod.start()
    fail()
    assert holders(retrod, "7731")
    retrod.run("erase", "--text", "4929 18 7731", "--yes")
    assert holders(retrod, "7731") == []
    fail()
    assert holders(retrod, "7731") == []


@pytest.mark.parametrize("folder", ["customers", "my clients", "kundenübersicht"])
def test_a_new_exclude_takes_what_an_agent_repeated_from_the_file(retrod, repo, folder):
    talk = Transcript(repo.path).prompt("Look into the export.").read(f"{folder}/list.csv", NAME)
    talk.fail("./export --who 'Ms Roe'", f"Error: no address for {NAME}")
    talk.say(f"The row of {NAME} is wrong.").prompt(OTHER).say(f"I will tell {NAME}.")
    repo.commit(f"Fix the export\n\nSee the row of {NAME} in\n{folder}/list.csv", {"a.py": "1"})
    retrod.run("learn")
    retrod.configure(f'exclude: ["{folder}/"]\n')
    retrod.run("pending")
    assert holders(retrod) == [] and "pnpm" in titles(retrod)


def test_a_commit_purged_from_git_is_not_listed(retrod, repo):
    repo.commit(f"Fix the export for {NAME}", {"a.py": "a = 2\n"})
    retrod.run("learn")
    repo.git("reset", "--hard", "HEAD~")
    assert NAME not in titles(retrod) + retrod.run("pending").stdout


@pytest.mark.parametrize("rewritten", ["nothing", "message", "file"])
def test_a_rebased_commit_stays_unless_something_was_taken_out(retrod, repo, rewritten):
    subject, tip = "Fix the export", repo.git("rev-parse", "HEAD")
    old = repo.commit(f"{subject}\n\nFor {NAME}.", {"a.py": f"who = '{NAME}'\n"})
    retrod.run("learn")
    repo.git("reset", "--hard", tip)
    repo.commit("Made elsewhere", {"b.py": "1"})
    repo.git("cherry-pick", old)
    if rewritten == "message":
        repo.git("commit", "--amend", "-m", subject)
    elif rewritten == "file":
        repo.write("a.py", "who = owner()\n")
        repo.git("commit", "-a", "--amend", "--no-edit")
    assert (old in retrod.pending_commits()) == (rewritten == "nothing")


def test_an_erased_project_leaves_no_row(retrod, repo):
    talk(repo)
    retrod.run("learn")
    retrod.run("erase", "--project", "--yes")
    assert f"-{repo.path.name}/".encode() not in retrod.home.database.read_bytes()


def test_an_agent_cannot_capture_erased_text_again(retrod):
    retrod.run("erase", retrod.add(LESSON), "--yes")
    retrod.run("capture", stdin=json.dumps({"memories": [{"content": LESSON}]}), status=1)
    assert holders(retrod) == []


def test_no_tool_gives_an_agent_a_forgotten_lesson(retrod):
    lesson = retrod.add(LESSON)
    retrod.run("forget", lesson, "--reason", "Personal.")
    client = Mcp(retrod.folder)
    again = {"content": LESSON.replace(NAME, "the owner"), "lesson_kind": "gotcha"}
    calls = {
        "show": {"id": lesson},
        "recall": {"query": "staging"},
        "capture": {"memories": [again]},
    }
    for name, arguments in calls.items():
        assert "Roe" not in str(client.request("tools/call", name=name, arguments=arguments))
    client.process.communicate()


def test_purged_commits_and_excluded_instructions_go_to_no_model(retrod, repo):
    files = {
        "CLAUDE.md": "Run make check. The wifi passcode, tr0ub4dor, is on the wall.\n",
        "CLAUDE.local.md": f"{LESSON}\n",
        "AGENTS.md": "Deploy on Mondays only, because support is in then.\n",
    }
    repo.commit("Add notes", files)
    purged = repo.commit("Fix the export", {"a.py": "a = 2\n"})
    Transcript(repo.path).prompt(OTHER).say("Noted.")
    retrod.configure("exclude: [CLAUDE.local.md]\n")
    retrod.run("learn")
    repo.git("reset", "--hard", "HEAD~")
    with closing(Core(retrod.home)) as core:
        project = core.registry.at(repo.path)
        cited = (core.evidence.with_commit(project.id, purged).id,)
        Drafts(core.db).change(project.id, [], [Draft("d", "Ms Roe pays late.", cited, True)])
        sent = core.distiller.reading.next_prompt(project, 50_000).text
    assert "make check" in sent and "Mondays" in sent
    assert "Roe" not in sent and "tr0ub4dor" not in sent


def test_the_lessons_that_stay_need_no_parsing_after_an_erasure(retrod, monkeypatch):
    lesson, kept = retrod.add(LESSON), retrod.json("add", UPLOAD)
    until(lambda: settled(files.stamp(kept["file"])) != UNSETTLED)
    retrod.run("erase", lesson, "--yes")
    assert holders(retrod) == []
    monkeypatch.delattr(fileformat, "read")
    with closing(Core(retrod.home)) as core:
        [project] = core.registry.all()
        assert [each.id for each in core.library.memory(project).active()] == [kept["id"]]
