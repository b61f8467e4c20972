import os

import pytest

from support.lessons import UPLOAD, UPLOAD_TASK
from support.product import Retrod
from support.repos import Repo
from support.terminal import converse

RULE = "Add a regression test with each bug fix."


def commit_all(repo):
    repo.git("add", "-A")
    repo.commit("Work")


def clone(repo, name):
    repo.git("clone", "-q", ".", str(repo.path.parent / name))
    return Repo(repo.path.parent / name)


def shared_file(repo, name):
    [file] = repo.path.glob(f".claude/lessons/*{name}.md")
    return file


def seen(retrod):
    listing = retrod.run("list")
    assert "has the id" not in listing.stderr
    return [(each["scope"], each["text"]) for each in retrod.json("list")]


def test_shared_files_are_ordinary_and_hold_nothing_local(retrod, repo, home):
    retrod.start()
    retrod.add("I like short answers from every agent.", "--operator")
    retrod.capture({"content": "Never use tabs.", "lesson_kind": "rule"})
    name = retrod.add("Placeholder.", "--kind", "rule", "--pin")
    head = repo.git("rev-parse", "HEAD")
    with open(retrod.json("show", name)["file"], "w") as file:
        file.write(
            f"---\nkind: rule\nsightings: 7\nquote: what was said\ncreated: 2025-03-04\n"
            f"evidence: [{{id: piece-123, session: session-123, "
            f"quote: was said, when: 2025-03-04}}, {{commit: '{head}'}}]\n---\n"
            f"Run {repo.path}/build.sh with {home}/.cache or /Users/ann/x, as in session-123.\n"
        )
    said = retrod.run("share", "--all", "--memories").stdout
    assert (
        f".claude/lessons/run-build-sh-with-cache-or-x-as-in--{name}.md" in said
        and "never commits" in said
    )
    paths = [repo.path / ".claude", *(repo.path / ".claude").rglob("*")]
    assert all(p.stat().st_mode & 0o777 == (0o755 if p.is_dir() else 0o644) for p in paths)
    written = "".join(path.read_text() for path in paths if path.is_file())
    assert written.count("Run build.sh with ~/.cache or ~/x") >= 3 and head in written
    for local in (
        "short answers",
        "tabs",
        "-123",
        "sightings",
        "was said",
        str(home),
        "ann/",
        "2025",
    ):
        assert local not in written
    assert [retrod.json("show", name)[key] for key in ("scope", "pinned")] == ["shared", True]
    assert repo.git("rev-parse", "HEAD") == head
    retrod.run("undo")
    assert not (repo.path / ".claude").exists()
    assert retrod.json("show", name)["scope"] == "project"


def test_what_is_not_the_teams_is_refused_before_anything_is_written(retrod, repo, home):
    good, mine = retrod.add(UPLOAD), retrod.add("I like short answers.", "--operator")
    assert "never shared" in retrod.run("share", good, mine, status=1).stderr
    assert not (repo.path / ".claude").exists()
    assert "not a git working tree" in retrod.run("share", folder=home, status=1).stderr


@pytest.mark.parametrize(
    "link", [".claude", ".claude/lessons", ".claude/rules", ".claude/MEMORIES.md"]
)
def test_nothing_is_written_through_a_link(retrod, repo, tmp_path, link):
    (outside := tmp_path / "outside").mkdir()
    (repo.path / link).parent.mkdir(exist_ok=True)
    (repo.path / link).symlink_to(outside / "file" if link.endswith(".md") else outside)
    retrod.add(RULE, "--kind", "rule")
    done = retrod.run("share", "--all", "--memories", status=int(link in ".claude/lessons"))
    assert "symbolic link" in done.stdout + done.stderr and not list(outside.iterdir())


def test_a_person_chooses_in_a_terminal_and_hears_that_git_ignores_the_files(retrod, repo):
    repo.write(".gitignore", ".claude/\n")
    retrod.add(UPLOAD), retrod.add(RULE)
    said = retrod.run("share").stdout
    assert "Still private: 2 lessons" in said and "git ignores" not in said
    assert not (repo.path / ".claude").exists()
    said = converse(["retrod", "share"], repo.path, os.environ, ("1 of 2", "A"))
    assert "Shared 2 lessons" in said and "git ignores .claude/lessons/" in said


@pytest.mark.parametrize("has_daemon", [False, True])
@pytest.mark.parametrize("fate", ["edited", "deleted"])
def test_the_private_copy_serves_until_the_merge_and_then_gives_way(repo, fate, has_daemon):
    mine = clone(repo, "mine")
    retrod = Retrod(mine.path)
    if has_daemon:
        retrod.start()
    name = retrod.add(UPLOAD)
    mine.git("switch", "-qc", "lesson")
    retrod.run("share", name)
    commit_all(mine)
    mine.git("push", "-q", "origin", "lesson")
    assert seen(retrod) == [("shared", UPLOAD)]
    mine.git("switch", "-q", "main")
    assert seen(retrod) == [("project", UPLOAD)]

    repo.git("merge", "-q", "--no-ff", "-m", "Merge", "lesson")
    file = shared_file(repo, name)
    file.write_text(file.read_text().replace(UPLOAD, "Retry on 503 only."))
    if fate == "deleted":
        file.unlink()
    commit_all(repo)
    mine.git("pull", "-q")
    assert seen(retrod) == ([("shared", "Retry on 503 only.")] if fate == "edited" else [])
    assert "409" not in retrod.prompt(UPLOAD_TASK) + retrod.run("list").stdout
    if fate == "deleted":
        retrod.run("undo", name)
        assert seen(retrod) == [("project", UPLOAD)]


def test_forgetting_a_shared_lesson_does_not_uncover_its_private_copy(retrod):
    retrod.run("share", name := retrod.add(UPLOAD))
    retrod.run("forget", name)
    assert seen(retrod) == []


def test_only_our_own_rules_are_replaced_or_removed(retrod, repo):
    name = retrod.add(RULE, "--kind", "rule")
    theirs = repo.write(".claude/rules/retrod/theirs.md", "Mine.\n")
    retrod.run("share", name)
    (file := shared_file(repo, name)).unlink()
    repo.write(".claude/lessons/theirs.md", "---\nkind: rule\n---\nUse cents.\n")
    assert "Run: retrod share" in retrod.run("list").stderr
    assert retrod.json("share")["removed"] == [f".claude/rules/retrod/{file.name}"]
    assert theirs.read_text() == "Mine.\n"


def test_the_hooks_give_a_rule_that_the_client_does_not_have(retrod, repo):
    retrod.start()
    name = retrod.add(RULE, "--kind", "rule")
    retrod.session_start()
    retrod.run("share", name)
    assert RULE in str(retrod.hook("SubagentStart", agent_id="a1", agent_type="general-purpose"))
    assert RULE not in retrod.session_start(session_id="s2")
    shared_file(repo, name).write_text("---\nkind: rule\n---\nUse cents.\n")
    assert "Use cents." in retrod.session_start(session_id="s3")


@pytest.mark.parametrize("notes", [None, "# Notes\n"])
def test_undo_takes_back_the_list_and_not_the_lessons_before_it(retrod, repo, notes):
    retrod.run("share", retrod.add(UPLOAD))
    file = repo.path / ".claude/MEMORIES.md"
    retrod.run("share", "--memories")
    if notes:
        file.write_text(notes + file.read_text())
    retrod.run("undo")
    assert (file.read_text() if file.exists() else None) == notes
    assert seen(retrod) == [("shared", UPLOAD)]


def test_a_new_file_has_a_readable_name_and_an_old_one_keeps_its_own(retrod, repo):
    name = retrod.add(RULE, "--kind", "rule")
    repo.write(".claude/lessons/k3xqa6xw.md", "---\nkind: rule\n---\nUse cents.\n")
    file = f"add-a-regression-test-with-each-bug-fix--{name}.md"
    written = retrod.json("share", name)["written"]
    assert {f".claude/lessons/{file}", f".claude/rules/retrod/{file}"} < set(written)
    assert ".claude/rules/retrod/k3xqa6xw.md" in written
    commit_all(repo)
    theirs = Retrod(clone(repo, "theirs").path)
    assert {each["id"] for each in theirs.json("list")} == {name, "k3xqa6xw"}


@pytest.mark.parametrize("length", [7, 40])
def test_a_teammate_is_not_offered_a_commit_that_a_pulled_lesson_cites(retrod, repo, length):
    commit = repo.commit("Fix the double upload", {"upload.py": "retries = 0\n"})
    assert commit in str(retrod.json("learn")["candidates"])
    header = f"---\nevidence: [{{commit: '{commit[:length]}'}}]\n---\n"
    repo.write(".claude/lessons/uploads.md", header + UPLOAD)
    assert commit not in str(retrod.json("learn")["candidates"] + retrod.json("pending"))


def test_share_names_what_needs_retrod_and_can_list_it_in_agents_md(retrod, repo):
    file = repo.write("AGENTS.md", "# Ours\n")
    repo.write("CLAUDE.md", "Be brief.\n")
    rule, gotcha = retrod.add(RULE, "--kind", "rule"), retrod.add(UPLOAD)
    missed = retrod.run("share", "--all", "--memories").stdout.partition("will not get")[2]
    assert gotcha in missed and rule not in missed and file.read_text() == "# Ours\n"
    assert "retrod share --agents" in missed
    report = retrod.json("share", "--agents")
    assert (report["written"], report["needs_retrod"]) == (["AGENTS.md"], [])
    assert "AGENTS.md" in report["unread"] and UPLOAD in file.read_text()
    later = retrod.add("Money is kept in cents, because floats round badly.")
    assert "--agents" not in retrod.run("share", later).stdout
    assert "cents" in file.read_text()
    retrod.run("undo")
    assert "cents" not in file.read_text()
    retrod.run("undo"), retrod.run("undo")
    assert file.read_text() == "# Ours\n"


def test_a_new_agents_md_points_to_the_claude_md_that_it_displaces(retrod, repo):
    repo.write("CLAUDE.md", "Be brief.\n")
    retrod.run("share", retrod.add(UPLOAD), "--agents")
    assert "`CLAUDE.md`" in (repo.path / "AGENTS.md").read_text()


def test_the_hooks_give_a_rule_that_the_settings_keep_from_claude_code(retrod, repo):
    retrod.run("share", retrod.add(RULE, "--kind", "rule"))
    repo.write(".claude/settings.local.json", {"claudeMdExcludes": ["**/rules/**"]})
    retrod.start()
    assert RULE in retrod.session_start()


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_shared_lesson_whose_commits_are_reset_away_is_private_again(retrod, repo, is_edited):
    start, name = repo.git("rev-parse", "HEAD"), retrod.add(UPLOAD)
    retrod.run("share", name)
    commit_all(repo)
    if is_edited:
        shared_file(repo, name).write_text("Retry on 503 only.")
        commit_all(repo)
    assert seen(retrod)[0][0] == "shared"
    repo.git("reset", "--hard", start)
    assert seen(retrod) == [("project", UPLOAD)]


@pytest.mark.parametrize("trunk", ["development", "production"])
def test_a_lesson_shared_on_a_branch_stays_on_a_trunk_of_any_name(retrod, repo, trunk):
    repo.git("branch", "-m", trunk)
    repo.git("switch", "-qc", "lesson")
    retrod.run("share", retrod.add(UPLOAD))
    commit_all(repo)
    assert seen(retrod) == [("shared", UPLOAD)]
    repo.git("switch", "-q", trunk)
    assert seen(retrod) == [("project", UPLOAD)]


def test_an_agent_is_told_to_disregard_a_forgotten_rule_that_it_still_loads(retrod, repo):
    retrod.run("share", name := retrod.add(RULE, "--kind", "rule"))
    retrod.start()
    assert "disregard" not in retrod.session_start()
    retrod.run("forget", name)
    said = retrod.session_start(session_id="s2")
    assert f"disregard them: {name} in {shared_file(repo, name).name}" in said
