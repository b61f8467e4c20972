import json
import re
from html import unescape
from pathlib import Path

import pytest

from support.endpoint import Endpoint, commit_a_fix
from support.lessons import SMALL_TALK, UPLOAD, UPLOAD_TASK
from support.repos import Repo
from support.scratch import until
from support.tasks import write_tasks
from support.ui import PAGES, Ui, propose

pytestmark = pytest.mark.slow


def listed(ui, **query):
    return re.findall(r'lesson\?id=([^"&]+)" data-row', ui.get("lessons", **query).text)


def test_each_empty_page_says_what_to_do_and_looking_registers_nothing(ui, retrod):
    steps = ("retrod learn", "retrod add", "Type a prompt", "retrod model claude", "retrod learn")
    for name, step in zip(PAGES, steps, strict=True):
        assert step in ui.get(name).text
    assert retrod.json("status")["projects"] == []


def test_no_empty_page_asks_for_a_first_learn_that_has_been_run(ui, retrod):
    retrod.run("learn")
    read = [{"id": entry["id"], "reason": "No lesson."} for entry in retrod.json("pending")]
    retrod.run("capture", stdin=json.dumps({"memories": [], "resolves": read}))
    assert "retrod learn" not in ui.get("review").text + ui.get("trends").text


def test_the_page_gives_the_commands_next_step_and_words(ui, retrod, repo):
    commit_a_fix(repo)
    assert "Next: retrod learn" in retrod.run("learn").stdout
    assert "retrod learn" in ui.get("review").text
    assert "spooled" not in ui.get("activity").text


def test_lessons_are_searched_filtered_and_paged(ui, retrod):
    first = retrod.json("add", UPLOAD, "--kind", "decision", "--tag", "Größe, Łódź, שָׁלוֹם", "--pin")
    for number in range(120):
        Path(first["file"]).with_name(f"n{number}.md").write_text(f"Bin {number} holds bolts.")
    pages = [listed(ui, page=number) for number in (1, 2, 3)]
    assert list(map(len, pages)) == [50, 50, 21] and len(set().union(*pages)) == 121
    assert listed(ui, page="9" * 5000) == pages[2] and listed(ui, page="-x") == pages[0]
    for query in (
        {"q": "TWICE upload"},
        {"q": "grösse"},
        {"q": "grosse lodz שלום"},
        {"q": "gro\u0308ße"},
        {"kind": "decision"},
        {"which": "pinned"},
    ):
        assert listed(ui, **query) == [first["id"]]
    assert "No lesson matches" in ui.get("lessons", q="bolts", kind="decision").text


def test_the_prompt_box_shows_the_hooks_own_text_and_records_nothing(ui, retrod):
    name = retrod.add(UPLOAD)

    def given(prompt):
        found = re.search(r'(?s)"given-prompt">(.*?)</pre>', ui.post("prompt", prompt=prompt).text)
        return unescape(re.sub("<.*?>", "", found[1])) if found else ""

    shown = given(UPLOAD_TASK)
    assert given(SMALL_TALK) == "" and retrod.json("show", name)["shown"] == []
    assert UPLOAD in shown and shown == retrod.prompt(UPLOAD_TASK)


def test_the_prompt_box_takes_a_files_full_path_as_a_hook_does(ui, retrod, repo):
    retrod.add(UPLOAD, "--path", "src/upload/**")
    assert "given-file" in ui.post("prompt", path=repo.path / "src/upload/a.py").text
    assert "given-file" not in ui.post("prompt", path=repo.path.parent / "src/upload/a.py").text


def test_an_edit_leaves_the_fields_that_were_changed_elsewhere(ui, retrod):
    name = retrod.add(UPLOAD)
    retrod.run("edit", name, "--severity", "high")
    form = {
        "severity": "medium",
        "was.severity": "medium",
        "paths": "a/*.{py,js}\r\n\r\nb.py, c.py",
    }
    assert ui.post("edit", id=name, **form).status == 303
    lesson = retrod.json("show", name)
    assert (lesson["severity"], lesson["paths"]) == ("high", ["a/*.{py,js}", "b.py", "c.py"])


def test_undo_is_offered_only_for_what_the_page_changed(ui, retrod):
    name = retrod.add(UPLOAD)
    ui.post("edit", id=name, text=UPLOAD + " ")
    text = ui.get("lessons").text
    assert "Nothing was changed" in text and "/undo" not in text
    ui.post("pin", id=name, pinned="yes")
    assert "/undo" in ui.get("lessons").text


def test_a_proposal_that_was_decided_elsewhere_is_not_decided_again(ui, retrod, repo):
    name = propose(retrod, repo)
    retrod.run("reject", name)
    reply = ui.post("approve", id=name)
    assert reply.status == 400 and "has been rejected" in reply.text
    assert retrod.json("list") == []


def test_bad_input_gets_a_message(ui):
    for reply, message in [
        (ui.get("lesson", id="../../x"), "No lesson has the id"),
        (ui.get("lessons", project="/etc"), "No project has that id"),
        (ui.post("retry", job="9" * 40), "not a job"),
        (ui.post("undo", id="x"), "names no change"),
    ]:
        assert reply.status == 400 and message in reply.text


def test_an_address_that_is_no_page_leads_back_and_changes_nothing(ui, retrod):
    name = retrod.add(UPLOAD)
    for reply in (ui.get("nowhere"), ui.get("forget", id=name)):
        assert reply.status == 404 and "Go to the first page" in reply.text
    assert listed(ui) == [name]


def test_another_project_is_shown_and_changed_by_its_id(ui, retrod, tmp_path):
    name = retrod.add(UPLOAD, folder=Repo.create(tmp_path / "blog").path)
    [project] = retrod.json("status")["projects"]
    assert listed(ui) == [] and name in ui.get("lessons", project=project["id"]).text
    reply = ui.post("forget", id=name, project=project["id"])
    assert project["id"] in reply.headers["location"]
    assert retrod.json("list", folder=tmp_path / "blog") == []


def test_the_other_watched_projects_are_indexed_before_they_are_asked_for(retrod, repo, tmp_path):
    retrod.configure("log: {level: debug}")
    paused, blog = (Repo.create(tmp_path / name).path for name in ("paused", "blog"))
    retrod.run("pause", folder=paused)
    retrod.add(UPLOAD, folder=blog)
    Ui(repo.path)
    until(lambda: len(retrod.log("page.warmed")) > 1)
    assert [Path(each["folder"]) for each in retrod.log("page.warmed")] == [repo.path, blog]


def test_pages_work_with_the_daemon_stopped_and_leave_the_lock_free(ui, retrod):
    name = retrod.add(UPLOAD)
    retrod.run("stop")
    for page in PAGES:
        assert "The daemon is not running" in ui.get(page).text
    ui.post("pin", id=name, pinned="yes")
    assert retrod.json("show", name)["pinned"]
    ui.post("start")
    assert retrod.json("status")["daemon"]["running"]


def test_only_a_project_that_is_not_watched_is_said_to_be(ui, retrod):
    retrod.run("watch")
    assert "This project is" not in ui.get("lessons").text
    retrod.run("pause")
    assert "This project is paused" in ui.get("lessons").text


def test_a_withheld_lesson_says_why_wherever_it_appears(ui, retrod, repo):
    commit = repo.commit("Retry on 503 alone", {"upload.py": "RETRIED_STATUSES = [503]\n"})
    [name] = retrod.capture({"content": UPLOAD, "evidence": [commit]})["ids"]
    ui.post("approve", id=name)
    repo.git("revert", "--no-edit", "HEAD")
    assert listed(ui, which="withheld") == [name]
    for reply in (
        ui.get("lessons"),
        ui.get("lesson", id=name),
        ui.get("review"),
        ui.post("prompt", prompt=UPLOAD_TASK),
    ):
        assert "was reverted by" in reply.text and "given-prompt" not in reply.text


def test_a_guard_is_seen_before_it_is_approved(ui, retrod):
    file = Path(retrod.json("add", UPLOAD)["file"]).parent.with_name("proposals") / "push.md"
    file.parent.mkdir(exist_ok=True)
    file.write_text("---\nguard_command: git push --force\n---\nOthers build on this branch.\n")
    assert "<code>git push --force</code>" in ui.get("review").text


def test_trends_agree_with_the_commands_and_follow_new_tasks(ui, retrod, repo):
    for tasks in (30, 60):
        write_tasks(repo.path, tasks, seed=3)
        retrod.run("learn")
        text = ui.get("trends").text
        points = [point for each in retrod.json("stats")["series"] for point in each["points"]]
        regressions = sum(point["regression"] for point in points)
        assert text.count('class="regression"') == regressions > 0
        assert text.count("<circle") == len(points) - regressions
    for name, entry in retrod.json("policy")["model_policy"].items():
        assert f"<td>{name.replace(':', ' · ')}</td><td>{entry['model']}</td>" in text


def test_activity_shows_spend_against_the_budget(ui, retrod, repo):
    commit_a_fix(repo)
    with Endpoint() as endpoint:
        retrod.run("learn")
        retrod.run("model", "openai", "--url", endpoint.url, "--model", "m", "--daily-calls", 7)
        retrod.run("wait")
    assert '<progress value="1" max="7">' in ui.get("activity").text


def test_a_rejections_reason_is_shown(ui, retrod, repo):
    retrod.run("reject", name := propose(retrod, repo), "--reason", "The README says so")
    assert "The README says so" in ui.get("lesson", id=name).text
    assert "The README says so" in retrod.run("show", name).stdout


def test_activity_shows_the_faults_that_status_reports(ui, retrod, repo):
    retrod.run("watch")
    repo.write(".claude/lessons/broken.md", "---\npaths: [\n---\nHi")
    problems = [each["what"] for each in retrod.json("status")["problems"]]
    assert len(problems) == 2
    assert all(what in unescape(ui.get("activity").text) for what in problems)


def test_trends_follow_tasks_that_no_job_has_read_and_say_what_they_leave_out(ui, retrod, repo):
    write_tasks(repo.path, 100, seed=3)
    retrod.run("learn")
    assert "the last 100" not in ui.get("trends").text
    retrod.run("pause")
    write_tasks(repo.path, 130, seed=3)
    text = ui.get("trends").text
    assert "only the last 100" in text and "From 130 tasks" in text


def test_a_guards_page_says_whether_it_is_on(ui, retrod):
    name = retrod.add("Others build on main.", "--guard-command", "git push --force")
    ui.post("edit", id=name, text="Others build on this branch.")
    assert "Stops the command" in ui.get("lesson", id=name).text
    Path(retrod.json("show", name)["file"]).write_text("---\nguard_command: git\n---\nNo.")
    text = ui.get("lesson", id=name).text
    assert "Stops the command" not in text and "--approve" in text
