"""A tab acts on what it shows, and says so when that is no longer true."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.lessons import TASKS, UPLOAD, UPLOAD_TASK
from support.repos import Repo
from support.ui import Ui, press

pytestmark = pytest.mark.slow
expect.set_options(timeout=20_000)


def propose(retrod, *texts):
    retrod.capture(*({"content": text, "lesson_kind": "rule"} for text in texts))
    return retrod.json("review")


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def test_two_tabs_bring_a_lesson_back_once(ui, page, retrod):
    retrod.run("forget", name := retrod.add(UPLOAD))
    tabs = page, page.context.new_page()
    for tab in tabs:
        tab.goto(ui.address("lesson", id=name))
    for tab in tabs:
        click(tab, "Bring it back")
    expect(tab.get_by_role("alert")).to_contain_text("already been undone")
    assert retrod.json("show", name)["status"] == "active"


def test_undo_takes_back_the_change_that_it_names(ui, page, retrod):
    page.goto(ui.address("lesson", id=(name := retrod.add(UPLOAD))))
    press(page, "p")
    (stale := page.context.new_page()).goto(page.url)
    retrod.run("edit", name, "--severity", "high")
    for tab in (page, stale):
        press(tab, "u")
        lesson = retrod.json("show", name)
        assert (lesson["pinned"], lesson["severity"]) == (False, "high")
    expect(page.get_by_role("status")).to_contain_text(f"Unpinned {name}")
    expect(stale.get_by_role("alert")).to_contain_text("already been undone")


def test_a_save_over_another_change_is_a_conflict_that_keeps_both_texts(ui, page, retrod):
    page.goto(ui.address("lesson", id=(name := retrod.add(UPLOAD))))
    page.keyboard.press("e")
    page.fill("[name=text]", "Mine.")
    retrod.run("edit", name, "--text", "Theirs.", "--severity", "low")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    expect(page.locator(".text")).to_have_text("Theirs.")
    press(page, "Control+Enter")
    lesson = retrod.json("show", name)
    assert (lesson["text"], lesson["severity"]) == ("Mine.", "low")

    page.keyboard.press("e")
    page.fill("[name=text]", "Mine again.")
    retrod.run("forget", name)
    press(page, "Control+Enter")
    expect(page.get_by_text("Mine again.")).to_be_visible()


def test_an_edit_keeps_private_text_and_drops_a_title_that_was_not_shown(ui, page, retrod):
    text = "Uploads are safe to retry. <private>Acme pays.</private>"
    lesson = retrod.json("add", text, "--title", "Uploads are safe to retry")
    page.goto(ui.address("lesson", id=lesson["id"]))
    page.keyboard.press("e")
    page.fill("[name=text]", page.input_value("[name=text]").replace("are safe", "are unsafe"))
    press(page, "Control+Enter")
    assert retrod.json("show", lesson["id"])["title"] == "Uploads are unsafe to retry"
    assert "Acme pays" in Path(lesson["file"]).read_text()


def test_approve_takes_only_the_words_on_the_page(ui, page, retrod):
    [proposal] = propose(retrod, UPLOAD)
    page.goto(ui.url)
    retrod.run("edit", proposal["id"], "--text", "Retry everything.")
    press(page, "y")
    expect(page.locator(".text")).to_have_text("Retry everything.")
    assert retrod.json("list") == []


def test_no_key_approves_behind_the_key_help_or_past_an_unsaved_edit(ui, page, retrod):
    propose(retrod, UPLOAD)
    page.goto(ui.url)
    for key in ("?", "y", "Escape", "e", "X", "Escape", "y"):
        page.keyboard.press(key)
    expect(page.get_by_text("You have changes")).to_be_visible()
    assert retrod.json("list") == []
    press(page, "Control+Enter")
    assert "X" in retrod.json("list")[0]["text"]


def test_a_double_click_approves_one_proposal(ui, page, retrod):
    propose(retrod, "Sign commits.", "Sign tags.")
    page.goto(ui.url)
    box = page.get_by_role("button", name="Approve", exact=True).bounding_box()
    with page.expect_navigation():
        page.mouse.click(box["x"] + 9, box["y"] + 9)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "2")
    assert len(retrod.json("review")) == 1


def test_back_and_reload_keep_the_answer_to_a_prompt(ui, page, retrod):
    retrod.add(UPLOAD)
    page.goto(ui.address("prompt"))
    page.keyboard.type("/" + UPLOAD_TASK)
    for step in (lambda: None, page.reload, lambda: (page.goto(ui.url), page.go_back())):
        step()
        expect(page.locator("#given-prompt")).to_contain_text(UPLOAD)
        expect(page.locator("[name=prompt]")).to_have_value(UPLOAD_TASK)


def test_projects_of_one_name_are_told_apart_even_after_back(ui, page, retrod, tmp_path):
    for owner in ("acme", "globex"):
        (tmp_path / owner).mkdir()
        retrod.add(UPLOAD, folder=Repo.create(tmp_path / owner / "shop").path)
    page.goto(ui.url)
    with page.expect_navigation():
        page.get_by_label("Project").select_option(label="acme/shop")
    expect(page).to_have_title("Lessons · acme/shop · retrod")
    page.go_back()
    expect(page.get_by_label("Project")).to_have_value("")
    page.goto(ui.address("activity"))
    expect(page.locator("#events")).to_contain_text("globex/shop")


def test_every_page_follows_the_daemon(ui, page, retrod):
    page.goto(ui.address("lessons"))
    for _ in range(2):
        page.locator("body").select_text()
        retrod.run("stop")
        expect(page.locator("#state")).to_contain_text("not running")
        expect(page.locator("body")).not_to_contain_text("is running")
        click(page, "Start it")
        expect(page.locator("#state")).to_have_text("")


def test_a_tab_of_an_earlier_launch_says_that_it_has_expired(ui, page, repo):
    page.goto(ui.address("trends"))
    ui.process.terminate()
    ui.process.wait()
    Ui(repo.path, ("--no-open", "--port", str(ui.port)))
    expect(page.get_by_role("alert")).to_contain_text("has expired")
    page.reload()
    expect(page.locator("body")).to_contain_text("has expired")


def test_selected_text_holds_only_its_own_part_and_says_so(ui, page, retrod, repo):
    page.goto(ui.address("activity"))
    page.locator("#events h2").select_text()
    expect(page.get_by_text("Paused where text is selected")).to_be_visible()
    retrod.run("stop")
    expect(page.locator("#state")).to_contain_text("not running")
    assert page.evaluate("getSelection().toString()").strip() == "Latest events"


def test_forgetting_returns_to_the_search(ui, page, retrod):
    for text in TASKS:
        retrod.add(text)
    page.goto(ui.url)
    page.keyboard.type("/409")
    expect(page.locator("[data-row]")).to_have_count(1)
    page.locator("[data-row]").click()
    page.locator("summary", has_text="Forget").click()
    click(page, "Forget it")
    expect(page.get_by_label("Search")).to_have_value("409")


def test_right_to_left_text_runs_from_the_right(ui, page, retrod):
    hebrew = "אין להריץ npm install בשרת."
    name = retrod.add(hebrew)
    mixed = retrod.add(f"Deploys need a tag.\n\n{hebrew} 2")
    for path, query, selector in [
        ("lessons", {"q": name}, "[data-row] strong"),
        ("lesson", {"id": name}, ".text span"),
        ("lesson", {"id": mixed}, ".text span"),
        ("prompt", {"prompt": hebrew}, "[data-row] strong"),
        ("prompt", {"prompt": hebrew}, "#given span"),
    ]:
        page.goto(ui.address(path, **query))
        expect(page.locator(selector, has_text="להריץ").last).to_have_css("direction", "rtl")


def test_right_to_left_words_keep_their_order_inside_an_english_sentence(ui, page, retrod):
    hebrew = "אין להריץ npm install בשרת"
    page.goto(ui.address("lesson", id=retrod.add(hebrew)))
    for key in "pu":
        press(page, key)
    expect(page.locator(".notice bdi", has_text=hebrew)).to_have_css("direction", "rtl")
    page.goto(ui.address("prompt", prompt=f"{hebrew} היום"))
    first, second = page.locator("[data-row] .small bdi", has_text=re.compile("[א-ת]")).all()[:2]
    assert first.bounding_box()["x"] < second.bounding_box()["x"]


def test_bringing_back_takes_only_the_words_on_the_page(ui, page, retrod):
    retrod.run("forget", name := retrod.add(UPLOAD))
    page.goto(ui.address("lesson", id=name))
    for command in (["undo"], ["edit", name, "--text", "Retry everything."], ["forget", name]):
        retrod.run(*command)
    click(page, "Bring it back")
    expect(page.locator(".text")).to_have_text("Retry everything.")
    assert retrod.json("list") == []


def test_a_refused_rejection_keeps_its_reason(ui, page, retrod):
    [proposal] = propose(retrod, UPLOAD)
    page.goto(ui.url)
    page.keyboard.type("rThe README says so")
    retrod.run("edit", proposal["id"], "--severity", "low")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("has changed since")
    press(page, "Control+Enter")
    assert retrod.json("show", proposal["id"])["reason"] == "The README says so"


def test_a_click_that_closes_the_key_help_approves_nothing(ui, page, retrod):
    propose(retrod, UPLOAD)
    page.goto(ui.url)
    approve = page.get_by_role("button", name="Approve", exact=True)
    box = approve.bounding_box()
    approve.focus()
    for key in ("?", "Enter"):
        page.keyboard.press(key)
    page.mouse.click(box["x"] + 9, box["y"] + 9)
    expect(page.locator("#keys")).to_be_hidden()
    press(page, "2")
    assert retrod.json("list") == []


def test_an_empty_review_tells_of_a_new_proposal(ui, page, retrod):
    page.goto(ui.address("review"))
    propose(retrod, UPLOAD)
    expect(page.get_by_text("Nothing waits")).to_be_hidden()
    page.get_by_role("link", name="Review 1 new proposal").click()
    expect(page.locator(".text")).to_have_text(UPLOAD)
