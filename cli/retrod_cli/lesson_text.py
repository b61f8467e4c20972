"""Print lessons in a terminal."""

import textwrap
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from retrod_cli.app import App, printable, table
from retrod_common import glossary
from retrod_common.text import first_few
from retrod_daemon import calls

LessonJson = dict[str, Any]

_SCOPES = {
    "project": "this project",
    "operator": "all projects",
    "shared": "the team",
}
_AUTHORS = {"user": "by you", "agent": "by an agent", "model": "by a model"}
_MOMENTS = {
    "start": "in the briefing",
    "prompt": "with a prompt",
    "file": "with a file",
    "failure": "after an error",
    "subagent": "with its task",
    "write": "before an edit",
    "guard": "by its guard",
    "guard-repeated": "before a call that it repeated",
}
_DOUBTS = {"withheld": "Withheld from agents", "doubted": "It may no longer hold"}
_MOST_REFERENCES = 10
_UNDONE = {
    "forget": "Brought back",
    "removal": "Brought back",
    "rejection": "Reopened the proposal",
    "approval": "Reopened the proposal",
    "restoration": "Forgot again",
    "edit": "Took back the edit of",
    "pin": "Unpinned",
    "unpin": "Pinned again",
    "sharing": "Stopped sharing",
    "guarding": "Took back the change to the guard of",
    "unguarding": "Put back the guard of",
}


def summary(lessons: list[LessonJson]) -> Iterator[str]:
    """A table of lessons, each with its notes below it."""
    rows = [(each["id"], each["kind"], _marks(each), each["title"]) for each in lessons]
    header, *lines = table(("ID", "KIND", "FOR", "TITLE"), rows)
    yield header
    for line, lesson in zip(lines, lessons, strict=True):
        yield line
        yield from (f"  {doubt}" for doubt in doubts(lesson))
        if guarded := guarded_calls(lesson["guard_command"], lesson["guard_path"]):
            yield f"  guard: {guarded}"
    yield from glossary.legend(each["kind"] for each in lessons)


def doubts(lesson: LessonJson) -> list[str]:
    """What the check against git has found wrong with a lesson."""
    return [f"{said}: {lesson[name]}" for name, said in _DOUBTS.items() if lesson.get(name)]


def show_matches(app: App, found: dict[str, Any], none: str) -> None:
    """Print lessons in full, each with the paths that it matched."""
    lines = []
    for each in found["lessons"]:
        paths = each["matched"]
        names = first_few(paths, 5).replace("\n", " ")
        lines += ["", f"{each['id']}  {each['title']} ({each['severity']})"]
        lines.append(f"  Matches {names}" if paths else "  From the vault")
        lines += [f"  {line}" for line in each["text"].split("\n") if line]
    app.show(found["lessons"], *lines[1:] or [none])
    warn(found["problems"])


def warn(problems: list[str]) -> None:
    for problem in problems:
        click.echo(printable(f"! {problem}"), err=True)


def heading(lesson: LessonJson) -> str:
    """A lesson's id and text, with its title if that says something else."""
    if lesson["text"].rstrip(".!") == lesson["title"].rstrip(".!"):
        return f"{lesson['id']}  {lesson['text']}"
    return f"{lesson['id']}  {lesson['title']}\n\n{textwrap.indent(lesson['text'], '  ')}"


def essentials(lesson: LessonJson) -> Iterator[str]:
    """What a person needs in order to judge a lesson: its words, its evidence and its effect."""
    yield from (heading(lesson), "")
    if lesson["scope"] == "native":
        yield f"This is part of {lesson['file']}, which retrod only reads. To change it, edit that."
        return
    quotations = map(_quotation, _entries_to_quote(lesson.get("sources", [])))
    if evidence := [*filter(None, [lesson.get("outcome")]), *quotations]:
        yield from (*evidence, "")
    if not lesson["action"]:
        yield row("For", _SCOPES[lesson["scope"]])
        if lesson["status"] in ("active", "proposed") and not lesson.get("withheld"):
            yield row("Given", _when_given(lesson))
    yield from _rows(lesson, {"paths": "Files", "moved_to": "Moved to"})
    yield from guard_rows(lesson["guard_command"], lesson["guard_path"], lesson.get("backtest"))
    yield from (row("Warning", doubt) for doubt in doubts(lesson))
    if lesson["has_private"]:
        yield row("Private", "Its file also has <private> text, which no agent is given.")


def details(lesson: LessonJson) -> Iterator[str]:
    """The essentials, and then the lesson's record."""
    yield from essentials(lesson)
    if lesson["scope"] != "native":
        yield row("Status", lesson["status"] + (", pinned" if lesson["pinned"] else ""))
        yield from _rows(lesson, {"reason": "Reason"})
        yield row("Kind", f"{lesson['kind']}, {lesson['severity']} severity")
        yield from (row("", line) for line in glossary.legend([lesson["kind"]]) if line)
        yield from _rows(lesson, {"tags": "Tags", "category": "Category"})
        yield row("Written", written(lesson))
        yield row("File", lesson["file"])
    for cited in lesson["evidence"][:_MOST_REFERENCES]:
        parts = (f"{'entry' if key == 'id' else key} {value}" for key, value in cited.items())
        yield row("Evidence", ", ".join(parts))
    yield from (row("Was given", when_and_why(each)) for each in lesson["shown"])


def written(lesson: LessonJson) -> str:
    """When and by whom, as far as that is known."""
    who, _, name = lesson["author"].partition(":")
    author = who and _AUTHORS.get(who, f"by {who}") + (f" ({name})" if name else "")
    return f"{lesson['created']} {author}".strip()


def row(label: str, value: object) -> str:
    return f"{label:10} {value}"


def _rows(lesson: LessonJson, labels: dict[str, str]) -> Iterator[str]:
    for key, label in labels.items():
        if value := lesson.get(key):
            yield row(label, ", ".join(value) if isinstance(value, list) else value)


def _when_given(lesson: LessonJson) -> str:
    if lesson.get("standing"):
        return "in the briefing that an agent gets as each session starts"
    if lesson["executor"]:
        return f"to agents in the role {lesson['executor']}"
    return "when a prompt, a file or a command calls for it"


def _entries_to_quote(sources: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Choose the first three entries that differ in their words, and sort them by date."""
    titles = [entry["title"] for entry in sources]
    places = sorted(range(len(sources)), key=lambda at: titles[at] in titles[:at])[:3]
    return sorted((sources[at] for at in places), key=lambda entry: entry["when"])


def _quotation(entry: dict[str, Any]) -> str:
    words = f'"{entry["title"]}"' if entry["kind"] == "said" else entry["title"]
    commit = "".join(f"{name[:8]} " for name in entry["commits"][-1:])
    day = f"  {datetime.fromtimestamp(entry['when']):%Y-%m-%d}  " if entry["when"] else "  "
    return textwrap.fill(commit + words, 100, initial_indent=day, subsequent_indent=" " * len(day))


def guarded_calls(command: str, path: str) -> str:
    """What a guard with these patterns stops. Empty if there is no pattern."""
    parts = (command and f"the command `{command}`", path and f"a change to `{path}`")
    return " or ".join(filter(None, parts))


def guard_rows(command: str, path: str, backtest: dict[str, Any] | None) -> Iterator[str]:
    """A guard's patterns, and what they or the lesson's paths matched in past sessions."""
    if guarded := guarded_calls(command, path):
        yield row("Guard", f"stops {guarded}, once for each agent")
    if backtest and backtest["says"]:
        yield row("", backtest["says"])
        yield from (row("", f"  {example}") for example in backtest["examples"])


def similar(lesson: LessonJson) -> Iterator[str]:
    if lesson["similar"]:
        yield "Check that it agrees with:"
    for each in lesson["similar"]:
        yield f"  {each['file'] if each['scope'] == 'native' else each['id']}: {each['text']}"


def replaceable(lesson: LessonJson) -> list[str]:
    """The similar lessons that are retrod's own. A line of an instruction file is the person's."""
    return [each["id"] for each in lesson["similar"] if each["scope"] != "native"]


def choose_replaced(lesson: LessonJson) -> str:
    """Ask which of them it takes the place of. Empty for none."""
    asked = (
        x for x in replaceable(lesson) if click.confirm(f"Does it replace {x}?", default=False)
    )
    return next(asked, "")


def when_and_why(record: dict[str, Any]) -> str:
    """One occasion on which an agent was given a lesson."""
    when = datetime.fromtimestamp(record["time"]).strftime("%Y-%m-%d %H:%M")
    agent = f" to {record['agent_type']}" if record["agent"] else ""
    moment = _MOMENTS.get(record["moment"], record["moment"])
    return f"{when}{agent} in session {record['session'][:8]}, {moment}: {record['why']}"


def versions(*lessons: LessonJson) -> dict[str, str]:
    """The lessons' versions by id. A change that names them is refused if one has moved on."""
    replaced = filter(None, (lesson.get("replaced") for lesson in lessons))
    return {lesson["id"]: lesson["version"] for lesson in (*lessons, *replaced)}


def note_shown(app: App, *lessons: LessonJson) -> None:
    app.call(calls.lessons_note_shown(app.caller, versions=versions(*lessons)))


def undone(change: dict[str, Any]) -> list[str]:
    """Describe an undo, in a line for each lesson."""
    if change["action"] == "prune":
        return [f"Put back the recipes that were pruned from {change['ids'][0]}."]
    said = _UNDONE.get(change["action"], "Took back the last change to")
    lines = [
        f"Removed {name}: {title}. To bring it back: retrod undo {name}"
        if name in change["removed"]
        else f"{said} {name}: {title}"
        for name, title in change["titles"].items()
    ]
    return lines or [f"{said} {', '.join(change['ids'])}."]


def _marks(lesson: LessonJson) -> str:
    status = [] if lesson["status"] == "active" else [lesson["status"]]
    return ", ".join([_SCOPES[lesson["scope"]], *status, *(["pinned"] if lesson["pinned"] else [])])
