"""The manual, checked against itself and the code."""

import ast
import re
import runpy
import subprocess
import sys

import click
import msgspec
import pytest

from retrod_cli.main import main
from retrod_cli.ui.events import EVENTS
from retrod_daemon.config import Config
from retrod_handlers.contract import Context, HandlerDeps
from retrod_handlers.evidence.store import EvidenceStore
from retrod_handlers.problems import Problems
from retrod_memory.projects import Project
from retrod_queue.database import Database
from retrod_queue.queue import Queue
from support.scratch import PROJECT

DOCS = PROJECT / "docs"
README = PROJECT / "README.md"
PAGES = [README, PROJECT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    for path, _, anchor in (target.partition("#") for target in targets):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def row_names(heading):
    """The code spans in the first column of each table of the reference with this heading."""
    tables = re.findall(rf"(?m)^\| {heading} \|.*\n((?:\|.*\n)+)", prose(DOCS / "reference.md"))
    cells = re.findall(r"(?m)^\| (.*?) \|", "".join(tables))
    return re.findall(r"`([^`]+)`", " ".join(cells))


def commands(group=main, above=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield above + name, command


def settings(section, above=""):
    for key, value in msgspec.structs.asdict(section).items():
        if isinstance(value, msgspec.Struct):
            yield from settings(value, f"{key}.")
        else:
            yield above + key


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_every_path_in_the_architecture_page_exists():
    named = re.findall(r"`(\w+)/([\w/.]*)`", prose(DOCS / "architecture.md"))
    assert ("daemon", "hook.py") in named
    for top, rest in named:
        places = (PROJECT / top / rest, PROJECT / top / f"retrod_{top}" / rest)
        assert any(place.exists() for place in places), f"{top}/{rest}"


def test_the_readme_links_every_page():
    assert set(DOCS.glob("*.md")) <= {target for target, _ in links(README)}


@pytest.mark.slow
def test_the_readme_shows_what_the_demo_prints(retrod, tmp_path):
    def lines(text):
        return re.sub(r"(?m)^\w{8}(?=  )|\[\w{8}\]|\d{4}-\d\d-\d\d", "?", text).splitlines()

    subprocess.run(["git", "init", "--quiet", folder := tmp_path / "story"], check=True)
    story = [sys.executable, PROJECT / "examples/story.py"]
    printed = "\n".join(lines(subprocess.check_output(story, cwd=folder, text=True)))
    shown = re.search(r"(?s)```console\n(.*?)```", README.read_text())[1]
    for part in shown.split("...\n"):
        assert "\n".join(lines(part)) in printed


def test_the_table_of_commands_has_every_command():
    assert set(row_names("Command")) == set(dict(commands()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_are_shown_only_with_real_options(page):
    for name, command in commands():
        options = {option for each in command.params for option in each.opts + each.secondary_opts}
        for usage in re.findall(
            rf"(?m)(?:^retrod |\$ retrod |`retrod |`){name} [^`#\n]*", page.read_text()
        ):
            unquoted = re.sub(r'".*?"', "", usage)
            assert set(re.findall(r"--[a-z-]+", unquoted)) <= options | {"--json"}, usage


def test_every_setting_is_in_a_table_once():
    assert sorted(row_names("Key")) == sorted(settings(Config()))


def test_every_event_that_is_logged_by_name_is_in_the_table():
    logged = {
        node.args[0].value
        for file in PROJECT.glob("*/retrod_*/**/*.py")
        if "retrod_common.logs" in (source := file.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("log.")
        if node.args and isinstance(node.args[0], ast.Constant)
    }
    assert "daemon.started" in logged
    assert logged - set(row_names("Event")) == set()


def test_the_web_page_has_words_for_every_event():
    assert set(row_names("Event")) == set(EVENTS)


def test_the_example_handler_works_and_is_safe_to_repeat(repo, home):
    example = runpy.run_path(str(PROJECT / "examples/postmortems.py"))
    db = Database(home / "example.db")
    queue = Queue(db, Config().retry)
    deps = HandlerDeps(
        db, EvidenceStore(db, db.path.parent), Problems(db), None, ("customer-*",), None
    )
    handler, context = example["Postmortems"](deps), Context(Project("p", str(repo.path)), home)
    assert handler.scan(context, None) == []

    repo.write("postmortems/outage.md", "The pool ran dry. <private>Sam did it.</private>")
    repo.write("postmortems/customer-a.md", "Excluded.")
    (repo.path / "postmortems/link.md").symlink_to("outage.md")
    queue.enqueue(*handler.scan(context, None))
    job = queue.claim()
    for _ in range(2):
        handler.run(job, context)()

    [piece], [problem] = deps.evidence.best("p", None), deps.problems.all()
    assert "The pool ran dry." in piece.text and "Sam" not in piece.text
    assert piece.paths == ("postmortems/outage.md",)
    assert problem.file.endswith("link.md")
    db.close()
