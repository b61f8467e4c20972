import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from retrod_agents.claude_code import locations
from retrod_handlers.retrospectives.dynos_store import find_store
from support.lessons import ERROR, ERROR_LESSON, TASKS, UPLOAD, UPLOAD_TASK
from support.repos import Repo
from support.scratch import until
from support.tasks import write_tasks
from support.transcripts import Transcript
from support.ui import PAGES, press, propose

MARKUP = """</textarea></pre></title>"'><img src=x onerror=alert(1)><b id=planted>{{7*7}}"""
PINS = {
    "policy.json": {"model_overrides": {"backend-executor:feature": "mine"}},
    "model-policy.json": {
        "backend-executor:feature": {"model": "mine", "source": "explicit_policy"}
    },
}

pytestmark = pytest.mark.slow
expect.set_options(timeout=20_000)


def test_proposals_are_approved_edited_rejected_and_undone_by_keyboard(ui, page, retrod, repo):
    for text in list(TASKS)[:3]:
        propose(retrod, repo, text)
    first, second, third = (each["id"] for each in retrod.json("review"))
    page.goto(ui.url)
    expect(page.locator(".added").first).to_contain_text("== 503")
    for key in "jky":
        press(page, key)
    assert [each["id"] for each in retrod.json("list")] == [first]
    press(page, "n")
    assert retrod.json("show", second)["status"] == "rejected"
    page.keyboard.press("e")
    page.keyboard.type("Only on Sundays. ")
    press(page, "Control+Enter")
    edited = retrod.json("show", third)
    assert edited["status"] == "active" and "Only on Sundays." in edited["text"]
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    for key in "uuu":
        press(page, key)
    assert len(retrod.json("review")) == 3 and page.get_by_role("button", name="Undo").count() == 0
    page.keyboard.press("r")
    page.keyboard.type("The README says so")
    press(page, "Enter")
    assert retrod.json("show", first)["status"] == "rejected"


def test_a_key_that_is_held_down_decides_once(ui, page, retrod, repo):
    for text in list(TASKS)[:2]:
        propose(retrod, repo, text)
    page.goto(ui.url)
    with page.expect_navigation():
        page.keyboard.down("y")
    page.keyboard.down("y")
    press(page, "2")
    assert len(retrod.json("review")) == 1


def test_a_lesson_is_found_pinned_shared_forgotten_and_restored_by_keyboard(ui, page, retrod, repo):
    name, *_ = (retrod.add(text) for text in TASKS)
    page.goto(ui.url)
    page.keyboard.type("/409 twice")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    press(page, "Enter")
    press(page, "p")
    assert retrod.json("show", name)["pinned"]
    page.keyboard.press("s")
    press(page, "Enter")
    assert any(repo.path.glob(f".claude/lessons/*--{name}.md"))
    press(page, "u")
    assert repo.git("status", "--porcelain") == ""
    page.keyboard.press("f")
    press(page, "Enter")
    assert retrod.json("show", name)["status"] == "forgotten"
    press(page, "u")
    assert retrod.json("show", name)["status"] == "active"


def test_a_refused_edit_keeps_what_was_typed(ui, page, retrod):
    name = retrod.add(UPLOAD)
    page.goto(ui.address("lesson", id=name))
    page.keyboard.press("e")
    page.fill("[name=text]", "Retry on 503 alone.\n\nA 409 is a success.")
    page.fill("[name=paths]", "../elsewhere")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("must be relative")
    page.fill("[name=paths]", "src/**")
    press(page, "Control+Enter")
    lesson = retrod.json("show", name)
    assert lesson["text"] == "Retry on 503 alone.\n\nA 409 is a success."
    assert lesson["paths"] == ["src/**"]


def test_an_open_editor_outlasts_stray_keys_after_a_click_on_the_evidence(ui, page, retrod, repo):
    for text in list(TASKS)[:2]:
        propose(retrod, repo, text)
    page.goto(ui.url)
    page.keyboard.type("eOnly on Sundays. ")
    page.locator(".evidence pre").first.click()
    page.keyboard.type("j2")
    press(page, "Control+Enter")
    [lesson] = retrod.json("list")
    assert "Only on Sundays." in lesson["text"]


def test_a_notice_is_shown_whole_in_a_narrow_window(ui, page, retrod):
    name = retrod.add(UPLOAD)
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(ui.address("lesson", id=name))
    press(page, "p")
    page.keyboard.press("e")
    press(page, "Control+Enter")
    notice = page.get_by_text("Nothing was changed.")
    assert notice.evaluate("each => each.scrollWidth <= each.clientWidth")


@pytest.fixture
def git_gate(home, monkeypatch):
    """While this file exists, a check against git cannot finish."""
    gate, git = home / "gate", home / "bin" / "git"
    git.parent.mkdir(exist_ok=True)
    wait = f'case "$*" in *shallow*) while [ -e "{gate}" ]; do sleep 0.05; done; esac'
    git.write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n')
    git.chmod(0o755)
    monkeypatch.setenv("PATH", str(git.parent), prepend=":")
    return gate


def test_no_page_waits_for_the_check_of_an_approved_lesson(git_gate, ui, page, retrod, repo):
    commit = repo.commit("Retry on 503 alone", {"upload.py": "RETRIED_STATUSES = [503]\n"})
    [name] = retrod.capture({"content": UPLOAD, "evidence": [commit]})["ids"]
    repo.git("revert", "--no-edit", "HEAD")
    retrod.add(list(TASKS)[-1], "--path", "src/**")
    retrod.run("wait")
    git_gate.touch()
    ui.post("approve", id=name)
    assert {ui.get(each).status for each in PAGES} == {200}
    page.goto(ui.address("lesson", id=name))
    expect(page.locator("#verdict")).not_to_contain_text("Withheld")
    git_gate.unlink()
    expect(page.locator("#verdict")).to_contain_text("was reverted by")
    expect(page.locator("[data-live]")).to_have_count(0)


def test_the_prompt_box_answers_as_one_types(ui, page, retrod):
    retrod.add(UPLOAD)
    page.goto(ui.address("prompt"))
    page.keyboard.type("/" + UPLOAD_TASK)
    expect(page.locator("#given-prompt")).to_contain_text(UPLOAD)


def test_the_switcher_leads_to_another_project(ui, page, retrod, tmp_path):
    retrod.add(UPLOAD, folder=Repo.create(tmp_path / "blog").path)
    page.goto(ui.url)
    with page.expect_navigation():
        page.get_by_label("Project").select_option(label="blog")
    page.locator("[data-row]").click()
    expect(page.locator(".text")).to_have_text(UPLOAD)


def test_a_job_is_seen_to_die_and_is_retried(ui, page, retrod, repo):
    retrod.run("stop")
    retrod.configure("retry: {attempts: 1}")
    retrod.start()
    page.goto(ui.address("activity"))
    write_tasks(repo.path, 2, seed=1)
    locations.config_folder().write_text("")
    retrod.run("learn", status=1)
    expect(page.locator("#jobs")).to_contain_text("dead")
    locations.config_folder().unlink()
    page.get_by_role("button", name="Retry", exact=True).first.click()
    expect(page.locator("#events")).to_contain_text("You retried a job: look for dynos-work")
    expect(page.locator("#jobs")).not_to_contain_text("dead")
    ui.process.kill()
    expect(page.get_by_role("alert")).to_contain_text("has expired")


def test_markup_stays_text(ui, page, retrod, repo):
    text = f"The cart page escapes names such as {MARKUP} because they come from customers."
    proposal = propose(retrod, repo, text, subject=f"Fix the crash on {MARKUP}", title=MARKUP)
    name = retrod.add(f"{UPLOAD} {MARKUP}", "--tag", MARKUP, "--pin")
    repo.write(".claude/lessons/<img src=x onerror=alert(1)>.md", "Its name is a fault.")
    for path, query in [
        ("review", {}),
        ("lessons", {"q": MARKUP}),
        ("lesson", {"id": name}),
        ("lesson", {"id": proposal}),
        ("prompt", {"prompt": MARKUP, "path": MARKUP}),
        ("activity", {}),
        ("lesson", {"id": MARKUP}),
    ]:
        page.goto(ui.address(path, **query))
        expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)>")
        assert page.locator("#planted, main img").count() == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_fits_a_narrow_window_in_both_schemes(ui, page, retrod, repo, scheme):
    write_tasks(repo.path, 20, seed=1)
    name = propose(retrod, repo, f"{UPLOAD} See upload_{'client_' * 30}retry.")
    retrod.add("Deploys need a tag named " + "release-" * 40)
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme=scheme)
    for path in (*PAGES, "lesson"):
        page.goto(ui.address(path, id=name))
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, path
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")


def test_review_shows_count_quotations_guard_and_neighbours_and_can_replace_one(
    ui, page, retrod, repo
):
    old = retrod.add("Retry an upload on 409, since the server may have lost the file.")
    name = propose(retrod, repo, guard_command="curl --retry")
    retrod.capture({"content": UPLOAD, "evidence": [repo.commit("Again", {"b.py": "b = 1"})]})
    page.goto(ui.url)
    for said in ("Fixed in 2 commits.", "curl --retry", "may have lost the file"):
        expect(page.locator("main")).to_contain_text(said)
    expect(page.locator(".evidence time").first).to_have_text(re.compile(r"\d{4}-\d\d-\d\d"))
    page.get_by_role("button", name="Replace this lesson").click()
    page.goto(ui.address("lesson", id=name))
    expect(page.locator(".facts").first).to_contain_text("Stops the command")
    assert retrod.json("show", old)["reason"] == f"Replaced by {name}."


def test_lists_and_trends_lead_with_each_lessons_outcome(ui, page, retrod, repo):
    said = [("s1", "2020-01-01"), ("s2", "2020-01-02"), ("s3", "2020-03-01")]
    evidence = json.dumps([{"session": name, "date": day} for name, day in said])
    header = f"---\ncreated: 2020-02-01\nevidence: {evidence}\n---\n"
    repo.write(".claude/lessons/pnpm.md", f"{header}Use pnpm.")
    retrod.run("learn")
    outcome = retrod.json("show", "pnpm")["outcome"]
    assert outcome.startswith("Said in 2 sessions before; in 1 of")
    for path in ("lessons", "lesson", "trends"):
        page.goto(ui.address(path, id="pnpm"))
        expect(page.locator(".card").first.locator(".outcome")).to_have_text(outcome)


@pytest.mark.parametrize(
    ("later_session", "since"),
    # A session counts where it began, so "c" leaves none since the lesson.
    [("d", "1 time in 1 session"), ("c", "1 time")],
)
def test_trends_count_a_mistake_before_and_after_its_lesson(ui, page, retrod, later_session, since):
    def fail(session):
        given = {"tool_name": "Bash", "tool_input": {"command": "pytest"}, "session_id": session}
        retrod.hook("PostToolUseFailure", error=f"Exit code 1\n{ERROR}", **given)

    for session in "abc":
        fail(session)
    retrod.add(ERROR_LESSON)
    fail(later_session)
    retrod.add("Open pull requests as drafts.", "--guard-command", "gh pr create")
    assert retrod.hook("PreToolUse", tool_name="Bash", tool_input={"command": "gh pr create"})
    until(lambda: retrod.log("guard.stopped"))
    bars = re.findall(r'class="(before|after)" width="([\d.]+)%"', ui.get("trends").text)
    assert bars == [("before", "100.0"), ("after", "33.3")]
    page.goto(ui.address("trends"))
    labels = ["Before", "3 times in 3 sessions", "Since", since]
    expect(page.locator(".bars > span")).to_have_text(labels)


@pytest.mark.parametrize(("halt", "resume"), [("pause", "resume"), ("stop", "start")])
def test_the_policy_follows_tasks_that_no_job_has_read(ui, page, retrod, repo, halt, resume):
    def policy():
        page.goto(ui.address("trends"))
        return page.locator("td").all_inner_texts()

    write_tasks(repo.path, 10, seed=3)
    retrod.run("learn")
    before = policy()
    retrod.run(halt)
    write_tasks(repo.path, 40, seed=3)
    early = policy()
    expect(page.locator("main")).to_contain_text("does not have this policy yet")
    retrod.run(resume)
    retrod.run("wait")
    assert before != early == policy()
    expect(page.locator("main")).not_to_contain_text("does not have this policy yet")


@pytest.mark.parametrize("file", PINS)
def test_the_page_and_the_command_show_a_model_that_the_user_pinned(ui, page, retrod, repo, file):
    write_tasks(repo.path, 10, seed=3)
    retrod.run("learn")
    page.goto(ui.address("trends"))
    (find_store(repo.path) / file).write_text(json.dumps(PINS[file]))
    page.reload()
    row = page.get_by_role("row", name="backend-executor · feature")
    expect(row.locator("td")).to_contain_text(["mine", "pinned by you"])
    assert re.search("backend-executor:feature +mine +pinned by you", retrod.run("policy").stdout)


def test_the_prompt_page_gives_the_reasons_of_the_command(ui, page, retrod):
    for number, text in enumerate(TASKS):
        retrod.add(text, "--path", f"src/{number}/**")
    retrod.add("Ask before you change a webhook.", "--kind", "rule")
    prompt, path = f"{UPLOAD_TASK} Mind the webhook.", "./src/1/a.py"
    hits = retrod.json("recall", prompt, "--path", path, "--explain")
    assert {hit["moment"] for hit in hits} >= {"", "start", "file"}
    page.goto(ui.address("prompt"))
    page.fill("[name=prompt]", prompt)
    page.fill("[name=path]", path)
    expect(page.locator("[data-row] > .small")).to_have_text([hit["why"] for hit in hits])


def test_a_chart_says_when_it_leaves_out_early_points(ui, page, retrod, repo):
    write_tasks(repo.path, 130, seed=3)
    retrod.run("learn")
    page.goto(ui.address("trends"))
    chart = page.locator(".chart", has_text="Task quality")
    expect(chart.locator("figcaption")).to_contain_text("only the last 100")
    expect(chart.locator("circle, .regression")).to_have_count(100)


def test_faults_come_and_go_on_activity_as_in_status(ui, page, retrod, repo, tmp_path):
    retrod.run("watch")
    page.goto(ui.address("activity"))
    retrod.add(UPLOAD, folder=(gone := Repo.create(tmp_path / "gone").path))
    shutil.rmtree(gone)
    repo.write(".claude/lessons/broken.md", "---\npaths: [\n---\nHi")
    faults = [each["what"] for each in retrod.json("status")["problems"]]
    assert len(faults) == 3
    expect(page.locator("#problems p")).to_contain_text(faults)
    shutil.rmtree(repo.path / ".claude")
    expect(page.locator("#problems p")).to_have_count(2)


def test_commas_part_paths_and_search_ignores_accents(ui, page, retrod):
    retrod.add(UPLOAD)
    page.goto(ui.address("lesson", id=retrod.add("The café menu is cached for a day.")))
    page.keyboard.press("e")
    page.fill("[name=paths]", "menu/*.{py,js}, cache.py")
    press(page, "Control+Enter")
    expect(page.locator(".facts code[dir]")).to_have_text(["menu/*.{py,js}", "cache.py"])
    press(page, "2")
    page.keyboard.type("/cafe")
    expect(page.locator("[data-row]")).to_have_text([re.compile("café")])


def test_a_rejected_proposal_shows_the_reason_and_where_it_came_up(ui, page, retrod, repo):
    name = propose(retrod, repo)
    Transcript(repo.path).prompt("Why did you retry on a 409?")
    retrod.run("learn")
    said = [entry["id"] for entry in retrod.json("pending") if entry["type"] == "said"]
    retrod.capture({"content": UPLOAD, "evidence": said})
    page.goto(ui.url)
    page.keyboard.type("rThe README says so")
    press(page, "Enter")
    page.goto(ui.address("lesson", id=name))
    expect(page.locator(".facts").first).to_contain_text("The README says so")
    expect(page.locator(".outcome")).to_have_text("Came up in 2 sessions or commits.")
