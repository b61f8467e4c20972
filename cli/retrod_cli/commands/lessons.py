"""Commands that add, list, show, change and remove lessons."""

import shlex
import sys
import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Final

import click

from retrod_cli import completion, lesson_input, lesson_text
from retrod_cli.app import App, command, count, read_input, say
from retrod_cli.commands import guard
from retrod_cli.lesson_text import row
from retrod_daemon import calls

_ENTRY_STATES = {
    "pending": "not read by a model yet",
    "set_aside": "set aside",
    "resolved": "closed",
}
_LISTED = ("id", "kind", "scope", "status", "pinned", "title", "guard_command", "guard_path")
_OUT_OF_REACH = (
    "retrod cannot erase it from your agents' own transcripts and memory, from git, or from what a"
    " model has already been sent. If it is a secret, change it."
)


@command('retrod add "Retry uploads only on 503: a 409 means it succeeded." --path "src/upload/**"')
@click.argument("text")
@lesson_input.field_options
@click.option("--operator", is_flag=True, help="For all your projects, not just this one.")
@click.option("--pin", "pinned", is_flag=True, help="Put it first in every briefing.")
@click.option(
    "--guard-command", "--command", metavar="PATTERN", help="Stop commands with these words."
)
@click.option("--guard-path", metavar="GLOB", help="Stop changes to these files.")
def add(app: App, text: str, operator: bool, pinned: bool, **fields: Any) -> None:
    """Save a lesson of your own. A TEXT of - reads standard input."""
    fields = lesson_input.used(fields)
    if "executor" in fields:
        fields.setdefault("kind", "rule")
    scope: Final = "operator" if operator else "project"
    text = read_input() if text == "-" else text
    lesson = app.call(
        calls.lessons_add(app.caller, text=text, scope=scope, pinned=pinned, **fields)
    )
    said = "Added" if lesson["new"] else "Updated" if lesson["updated"] else "Already known as"
    which = f" ({', '.join(lesson['updated'])})" if lesson["updated"] else ""
    lines = [f"{said} {lesson['id']}{which}: {lesson['title']}"]
    if lesson["guard_command"] or lesson["guard_path"]:
        patterns = lesson["guard_command"], lesson["guard_path"]
        lesson |= guard.backtest(app, *patterns)
        lines += lesson_text.guard_rows(*patterns, lesson.get("backtest"))
        lines.append(guard.state_line(app.call(calls.guards_show(app.caller, name=lesson["id"]))))
    lines += lesson_text.similar(lesson)
    is_asked = sys.stdin.isatty() and not app.as_json
    if not is_asked and (others := lesson_text.replaceable(lesson)):
        lines.append(f"If it replaces one, forget that: retrod forget {others[0]}")
    app.show(lesson, *lines)
    lesson_text.warn(lesson["problems"])
    if is_asked and (old := lesson_text.choose_replaced(lesson)):
        app.call(
            calls.lessons_forget(app.caller, names=[old], reason=f"Replaced by {lesson['id']}.")
        )
        say(f"Forgot {old}. To take that back: retrod undo")


@command("retrod list --standing", "list")
@click.option("--standing", "which", flag_value="standing", help="Those in every briefing.")
@click.option("--retired", "which", flag_value="retired", help="What was forgotten or rejected.")
@click.option("--all", "which", flag_value="all", help="Those and proposals too.")
def list_lessons(app: App, which: str | None) -> None:
    """List the lessons that apply here."""
    fields = () if app.as_json else _LISTED
    found = app.call(calls.lessons_listing(app.caller, which or "active", fields))
    how = 'To find some: retrod learn\nTo write one: retrod add "..."'
    none = ["There are none." if which in ("standing", "retired") else f"No lessons yet.\n{how}"]
    app.show(found["lessons"], *lesson_text.summary(found["lessons"]) if found["lessons"] else none)
    lesson_text.warn(found["problems"])


@command("retrod show k3xq")
@click.argument("name", metavar="ID", shell_complete=completion.any_lesson)
def show(app: App, name: str) -> None:
    """Show a lesson, a proposal, an entry of evidence or a job in full, in any project."""
    found = app.call(calls.ids_show(app.caller, name=name))
    describe = {"lesson": lesson_text.details, "evidence": _entry_lines, "job": _job_lines}
    lines = list(describe[found["is"]](found))
    if found["elsewhere"]:
        app.caller = app.caller._replace(folder=found["elsewhere"])
        option = f"-C {shlex.quote(found['elsewhere'])}"
        lines += ["", f"It is in another project. To act on it, add to the command: {option}"]
    app.show(found, *lines)
    if found["is"] == "lesson":
        lesson_text.note_shown(app, found)


def _entry_lines(entry: dict[str, Any]) -> Iterator[str]:
    yield f"{entry['id']}  An entry of evidence, from which lessons are drawn.\n"
    text = (
        entry["text"]
        if entry["title"][:80] in entry["text"]
        else "{title}\n{text}".format_map(entry)
    )
    yield textwrap.indent(text.strip() or "Its words were dropped when it grew old.", "  ") + "\n"
    if entry["when"]:
        yield row("Date", f"{datetime.fromtimestamp(entry['when']):%Y-%m-%d %H:%M}")
    if session := entry["about"].get("session"):
        yield row("Session", session)
    yield from (row("Commit", commit) for commit in entry["commits"])
    state = _ENTRY_STATES[entry["state"]]
    yield row("Status", f"{state}: {entry['reason']}" if entry["reason"] else state)


def _job_lines(job: dict[str, Any]) -> Iterator[str]:
    yield f"{job['id']}  A job of the daemon's, of the kind {job['kind']}.\n"
    yield row("Project", job["root"])
    yield row("Status", f"{job['state']}, after {count(job['attempts'], 'attempt')}")
    if job["error"]:
        yield row("Error", job["error"])
    yield f"\nFor its log, run: retrod logs --id {job['id']}"


@command("retrod edit k3xq --severity high")
@click.argument("name", metavar="ID", shell_complete=completion.editable)
@click.option("--text", help="The new body.")
@lesson_input.field_options
def edit(app: App, name: str, **fields: Any) -> None:
    """Change a lesson. With no option, open it in your editor."""

    def save(**changes: Any) -> Any:
        return app.call(calls.lessons_edit(app.caller, name=name, **changes))

    if changes := lesson_input.used(fields):
        lesson = save(**changes)
    else:
        lesson = lesson_input.through_editor(app, name, save)
    app.show(lesson, f"Saved {lesson['id']}." if lesson else "Nothing was changed.")


@command("retrod pin k3xq")
@click.argument("name", metavar="ID", shell_complete=completion.active)
@click.option("--off", is_flag=True, help="Unpin it.")
def pin(app: App, name: str, off: bool) -> None:
    """Put a lesson first in the briefing that an agent gets as a session starts."""
    lesson = app.call(calls.lessons_pin(app.caller, name=name, pinned=not off))
    app.show(lesson, f"{'Unpinned' if off else 'Pinned'} {lesson['id']}: {lesson['title']}")


@command('retrod forget k3xq --reason "We moved off that library."')
@click.argument("names", metavar="ID...", nargs=-1, required=True, shell_complete=completion.active)
@click.option("--reason", default="", help="Why. A model reads this when it next draws lessons.")
def forget(app: App, names: tuple[str, ...], reason: str) -> None:
    """Remove lessons, and keep them from being learned again."""
    lessons = app.call(calls.lessons_forget(app.caller, names=list(names), reason=reason))
    app.show(lessons, f"Forgot {count(len(lessons), 'lesson')}. To take that back: retrod undo")
    lesson_text.warn(app.call(calls.health_still_loaded(app.caller)))


@command("retrod undo")
@click.argument("name", metavar="[ID]", required=False, shell_complete=completion.any_lesson)
def undo(app: App, name: str | None) -> None:
    """Take back your last change, or the last change to one lesson."""
    change = app.call(calls.lessons_undo(app.caller, name=name), patience=None)
    app.show(change, *lesson_text.undone(change))


@command("retrod export ~/shop-memory")
@click.argument("target", metavar="DIR", type=click.Path(file_okay=False, resolve_path=True))
def export(app: App, target: str) -> None:
    """Write the lessons in Claude Code's own memory format."""
    written = app.call(calls.lessons_export(app.caller, target=target), patience=None)
    app.show(
        written,
        f"Wrote {count(len(written), 'lesson')} to {target}."
        if written
        else "There is no lesson to write.",
    )


@command("retrod erase k3x9\n  retrod erase --text 'Jane Roe'\n  retrod erase --project")
@click.argument("name", metavar="[ID]", required=False)
@click.option("--text", help="Erase all that holds this text, in every project. - reads it.")
@click.option("--project", is_flag=True, help="Erase this project's memory, and unwatch it.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def erase(app: App, name: str | None, text: str | None, project: bool, yes: bool) -> None:
    """Remove a lesson, a text or a project from every store, for good.

    A lesson takes the evidence that it cites with it. What is erased is not read in again.
    """
    if (name is not None) + (text is not None) + project != 1:
        raise click.UsageError("Give one of a lesson's ID, --text and --project.")
    if not yes and (app.as_json or not sys.stdin.isatty()):
        raise click.UsageError(
            "Erasing cannot be undone. To go ahead without a question, add --yes."
        )
    what: dict[str, Any] = {"name": name, "text": read_input() if text == "-" else text}
    if not yes:
        found = app.call(calls.erase_run(app.caller, is_preview=True, **what), patience=None)
        say(f"This erases {_amount(found)}.", *(f"  {file}" for file in found["lessons"]))
        click.confirm("It cannot be undone. Go ahead?", abort=True)
        what["seen"] = found["lessons"]
    report = app.call(calls.erase_run(app.caller, **what), patience=None)
    lines = [f"Erased {_amount(report)}."]
    if project:
        lines.append("The project is unwatched. To learn from new work only, run: retrod watch")
    lines += (
        f"Deleted {file}. Commit that, so that your team loses it too." for file in report["shared"]
    )
    lines += (f"{file} needs that text to work, so it stays there." for file in report["left"])
    app.show(report | {"out_of_reach": _OUT_OF_REACH}, *lines, _OUT_OF_REACH)


def _amount(report: dict[str, Any]) -> str:
    lessons = count(report["lesson_count"], "lesson")
    entries = count(report["evidence"], "entry of evidence", "entries of evidence")
    return f"{lessons}, {entries} and {count(report['records'], 'other record')}"
