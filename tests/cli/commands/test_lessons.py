import json
import os
from pathlib import Path

import pytest

from support.lessons import TASKS, UPLOAD, UPLOAD_TASK
from support.repos import Repo
from support.terminal import converse


def propose(retrod, *texts):
    return retrod.capture(*({"content": text, "lesson_kind": "rule"} for text in texts))["ids"]


def ids(retrod, *command):
    return sorted(lesson["id"] for lesson in retrod.json(*command))


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """An editor that changes `sign` to `squash`."""
    script = tmp_path / "editor"
    script.write_text('#!/bin/sh\nsed s/sign/squash/ "$1" > "$1.new" && mv "$1.new" "$1"\n')
    script.chmod(0o700)
    monkeypatch.setenv("EDITOR", str(script))


def review_with(retrod, keys):
    exchanges = (("[q]uit", key) for key in keys)
    return converse(["retrod", "review"], retrod.folder, os.environ, *exchanges)


def test_a_lessons_life(retrod, repo):
    lesson = retrod.json(
        "add", UPLOAD, "--title", "Mind the 409", "--path", "src/**", "--tag", "io"
    )
    assert (lesson["status"], lesson["author"], lesson["paths"]) == ("active", "user", ["src/**"])
    assert UPLOAD in Path(lesson["file"]).read_text()
    assert retrod.json("edit", lesson["id"][:4], "--severity", "HIGH")["severity"] == "high"
    assert retrod.json("pin", lesson["id"])["pinned"]
    retrod.run("forget", lesson["id"])
    assert (ids(retrod, "list"), ids(retrod, "list", "--retired")) == ([], [lesson["id"]])
    assert "forgotten" in retrod.capture({"content": UPLOAD.lower()})["failures"][0]["reason"]
    retrod.run("undo")
    shown = retrod.run("show", lesson["id"]).stdout
    assert all(each in shown for each in ("high severity", "this project", "active, pinned"))
    assert repo.git("status", "--porcelain") == ""


@pytest.mark.parametrize("options", [[], ["--kind", "rule"], ["--operator"], ["--command", "curl"]])
def test_adding_a_proposals_words_ends_its_wait_until_that_is_undone(retrod, options):
    proposal, other = propose(retrod, UPLOAD, list(TASKS)[1])
    lesson = retrod.add(UPLOAD, *options)
    assert (ids(retrod, "list"), ids(retrod, "review")) == ([lesson], [other])
    retrod.run("undo", lesson)
    assert (ids(retrod, "list"), ids(retrod, "review")) == ([], sorted([proposal, other]))


def test_adding_a_proposals_words_for_one_executor_leaves_it_waiting(retrod):
    waiting = propose(retrod, UPLOAD)
    retrod.add(UPLOAD, "--executor", "backend-executor")
    assert ids(retrod, "review") == waiting


def test_adding_a_lesson_again_leaves_the_guard_that_is_proposed_for_it_waiting(retrod):
    lesson = retrod.add(UPLOAD)
    guard = {"content": UPLOAD, "replaces": lesson, "guard_command": "curl --retry"}
    [proposal] = retrod.capture(guard)["proposed"]
    assert retrod.add(UPLOAD) == lesson
    assert ids(retrod, "review") == [proposal]


def test_an_operator_lesson_is_in_every_project_and_looking_registers_none(retrod, tmp_path):
    lesson = retrod.add("Prefers short commit subjects.", "--operator")
    retrod.folder = Repo.create(tmp_path / "other").path
    assert ids(retrod, "list") == [lesson]
    assert retrod.json("status")["projects"] == []


def test_a_broken_file_is_named_and_hides_no_other(retrod):
    lesson = retrod.json("add", UPLOAD)
    broken = Path(lesson["file"]).with_name("broken.md")
    broken.write_text("---\npaths: ../x\n---\nText.")
    listed = retrod.run("list", "--json")
    assert [each["id"] for each in json.loads(listed.stdout)] == [lesson["id"]]
    assert str(broken) in listed.stderr and str(broken) in retrod.run("status").stdout


def test_editing_in_an_editor(retrod, editor):
    lesson = retrod.add("Always sign your commits.")
    assert retrod.json("edit", lesson)["text"] == "Always squash your commits."


def test_review_takes_one_key_for_each_decision(retrod, editor):
    propose(retrod, *(f"Always sign release {number}." for number in range(6)))
    order = [each["id"] for each in retrod.json("review")]
    review_with(retrod, "ynms?ryq")
    active = {each["id"]: each for each in retrod.json("list")}
    assert active.keys() == {order[0], order[2], order[4]}
    assert "squash" in active[order[2]]["text"] and active[order[4]]["scope"] == "operator"
    assert ids(retrod, "list", "--retired") == [order[1]]
    review_with(retrod, "A")
    assert retrod.json("review") == []


def test_review_shows_the_evidence_and_the_lesson_that_would_go(retrod, repo):
    old = retrod.add("Retry every failed upload three times.")
    repo.commit("Stop retrying on 409, because the file is stored", {"upload.py": "retry(503)\n"})
    piece = retrod.json("learn")["candidates"][0]["id"]
    [new] = retrod.capture({"content": UPLOAD, "evidence": [piece], "replaces": old})["proposed"]
    screen = review_with(retrod, "y")
    assert "Retry every failed upload" in screen and "Stop retrying on 409" in screen
    assert ids(retrod, "list") == [new]


def test_deciding_in_bulk_without_a_terminal(retrod):
    proposed = propose(retrod, "Always sign your commits.", "Never push to main.")
    assert "retrod approve" in retrod.run("review").stdout
    retrod.run("reject", "--all", "--reason", "Not ours.")
    retrod.run("undo")
    retrod.run("approve", "--all")
    assert ids(retrod, "list") == sorted(proposed)


def test_capture_answers_in_json_whatever_happens(retrod):
    assert retrod.capture()["ok"]
    reply = retrod.capture({"content": "Too short."}, {"content": UPLOAD})
    assert (reply["ok"], reply["stored"], reply["failed"]) == (True, 1, 1)
    assert "error" in json.loads(retrod.run("capture", stdin="{", status=1).stdout)


def test_recall_ranks_decides_and_takes_batches(retrod):
    lessons = {text: retrod.add(text, "--path", f"src/{n}.py") for n, text in enumerate(TASKS)}
    best = retrod.json("recall", UPLOAD_TASK)[0]
    assert (best["id"], best["inject"]) == (lessons[UPLOAD], True)
    assert retrod.json("recall", UPLOAD_TASK, "--before", "2020-01-01") == []
    by_path = retrod.json("recall", "--path", "src/0.py")
    assert [hit["id"] for hit in by_path if hit["inject"]] == [lessons[UPLOAD]]
    queries = "\ufeff" + "".join(json.dumps({"query": t, "k": 1}) + "\r\n" for t in TASKS.values())
    answers = retrod.run("recall", "--batch", stdin=queries).stdout.splitlines()
    assert [hit["id"] for line in answers for hit in json.loads(line)] == list(lessons.values())


def test_explain_names_a_lesson_that_would_fit_if_it_were_active(retrod):
    retrod.run("forget", retrod.add(UPLOAD))
    assert "Not given. It was forgotten" in retrod.run("recall", UPLOAD_TASK, "--explain").stdout


def test_export_writes_the_clients_own_format(retrod, tmp_path):
    retrod.add(UPLOAD)
    [file] = retrod.json("export", tmp_path / "out")
    assert UPLOAD in Path(file).read_text()
    assert Path(file).name in (tmp_path / "out/MEMORY.md").read_text()


def test_adding_a_known_lesson_says_which_fields_it_changed(retrod):
    name = retrod.add(UPLOAD)
    again = ("add", UPLOAD, "--severity", "high", "--path", "src/**")
    assert retrod.run(*again).stdout.startswith(f"Updated {name} (paths, severity): ")
    assert retrod.run(*again).stdout.startswith(f"Already known as {name}: ")


@pytest.mark.parametrize("showing", ["review", "show"])
def test_approve_takes_only_the_words_that_were_last_shown(retrod, showing):
    [name] = propose(retrod, "Always sign commits.")
    [file] = retrod.home.state.rglob(f"{name}.md")
    retrod.run(*([showing, name] if showing == "show" else [showing]))
    file.write_text("Never sign commits.")
    for chosen in (name, "--all"):
        assert "has changed since" in retrod.run("approve", chosen, status=1).stderr
    retrod.run("show", name)
    retrod.run("edit", name, "--severity", "high")
    assert "Never sign commits" in retrod.run("approve", name).stdout


def test_an_editor_does_not_overwrite_a_change_made_meanwhile(retrod, tmp_path, monkeypatch):
    lesson = retrod.json("add", UPLOAD)
    script = tmp_path / "editor"
    script.write_text(f'#!/bin/sh\necho Theirs. > {lesson["file"]}\necho Mine. > "$1"\n')
    script.chmod(0o700)
    monkeypatch.setenv("EDITOR", str(script))
    done = retrod.run("edit", lesson["id"], status=1)
    assert "has changed since" in done.stdout
    assert retrod.json("show", lesson["id"])["text"] == "Theirs."
    assert Path(done.stderr.split()[-1]).read_text() == "Mine.\n"


def test_undo_says_what_it_did(retrod):
    name = retrod.add("Sign commits.")
    retrod.run("pin", name)
    retrod.run("forget", name)
    assert [retrod.run("undo").stdout for _ in range(3)] == [
        f"Brought back {name}: Sign commits\n",
        f"Unpinned {name}: Sign commits\n",
        f"Removed {name}: Sign commits. To bring it back: retrod undo {name}\n",
    ]
    assert retrod.run("undo", name).stdout.startswith("Brought back")


def test_private_text_is_neither_given_nor_exported(retrod, tmp_path):
    retrod.add(f"<private>Acme is buying us.</private> {UPLOAD}", "--pin")
    retrod.run("export", tmp_path / "out")
    exported = "".join(file.read_text() for file in (tmp_path / "out").iterdir())
    for text in (exported, retrod.run("recall", UPLOAD_TASK, "--json").stdout):
        assert "409" in text and "Acme" not in text


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_all_means_those_that_were_reviewed_until_they_are_decided(retrod, decision):
    def propose(text):
        return retrod.capture({"content": text, "lesson_kind": "rule"})["proposed"]

    reviewed = propose("Add a test with each bug fix.")
    retrod.run("review")
    later = propose("Write every comment in Latin.")
    done = retrod.run(decision, "--all", "--json")
    assert [each["id"] for each in json.loads(done.stdout)] == reviewed
    assert "Left 1 proposal" in done.stderr
    assert [each["id"] for each in retrod.json(decision, "--all")] == later


def test_a_retirement_is_reviewed_like_any_proposal(retrod):
    lesson = retrod.add(UPLOAD)
    retrod.capture({"content": "The upload client was deleted.", "retires": lesson})
    [request] = retrod.json("review")
    assert (request["action"], request["replaced"]["id"]) == ("retire", lesson)
    assert "Retire: A 409" in retrod.run("review").stdout
    retrod.run("approve", request["id"])
    assert retrod.json("list") == retrod.json("review") == []
    retrod.run("undo", lesson)
    retrod.run("reject", request["id"])
    assert [each["id"] for each in retrod.json("list")] == [lesson]


def test_review_and_stats_count_the_lessons_that_they_do_not_print(retrod):
    retrod.add(UPLOAD)
    texts = [f"The service number {n} must be restarted after each deploy." for n in range(16)]
    waiting = propose(retrod, *texts)
    printed = retrod.run("review").stdout
    assert sum(each in printed for each in waiting) == 15 and "of 16." in printed
    assert all("similar" in each for each in retrod.json("review"))
    retrod.run("approve", "--all")
    assert "17 lessons" in retrod.run("stats").stdout
    assert len(retrod.json("stats")["lessons"]) == 17
