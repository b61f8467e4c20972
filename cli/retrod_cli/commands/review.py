"""Commands that approve and reject proposals."""

import shlex
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from retrod_cli import completion, lesson_input, lesson_text
from retrod_cli.app import App, command, count, say
from retrod_cli.commands import guard
from retrod_cli.lesson_text import LessonJson
from retrod_common.errors import RetrodError
from retrod_daemon import calls

_AT_A_TIME = 15
_KEYS = """Approve? [y]es [n]o [m]odify [s]kip [e]vidence [q]uit
[A] approves this and the rest of this round, and [N] rejects them."""
_OTHER_SCOPE = {"project": "for all projects", "operator": "for this project only"}

_names = click.argument("names", metavar="[ID]...", nargs=-1, shell_complete=completion.proposed)
_all = click.option(
    "--all", "everything", is_flag=True, help="All but those that came after your last review."
)


@command("retrod review")
def review(app: App) -> None:
    """Approve or reject the proposed lessons, with one key each."""
    most = None if app.as_json else _AT_A_TIME
    proposals = app.call(calls.lessons_proposals(app.caller, most), patience=None)
    app.call(calls.lessons_note_reviewed(app.caller, [each["id"] for each in proposals]))
    if not proposals:
        app.show([], "No proposals are waiting in this project.")
    elif app.as_json or not sys.stdin.isatty():
        how = "To decide, run this in a terminal, or: retrod approve ID, retrod reject ID"
        shown = proposals[:most]
        lines = [line for each in shown for line in (*_described(each), "")]
        if len(proposals) > len(shown):
            lines.append(f"Those are the {len(shown)} most repeated of {len(proposals):,}.")
        app.show(proposals, *lines, how)
        lesson_text.note_shown(app, *shown)
    else:
        walk(app, proposals)
    if not app.as_json:
        for root, number in app.call(calls.health_proposals_elsewhere(app.caller)).items():
            waiting = count(number, "proposal waits", "proposals wait")
            say(f"{waiting} in another project: retrod -C {shlex.quote(root)} review")


@command("retrod approve k3xq --reach project")
@_names
@_all
@click.option(
    "--reach",
    type=click.Choice(["project", "operator"]),
    help="This project, or (operator) all of yours.",
)
@click.option("--text", help="Approve it with this body.")
@lesson_input.field_options
def approve(
    app: App, names: tuple[str, ...], everything: bool, reach: str | None, **fields: Any
) -> None:
    """Approve proposals, so that agents are given them."""
    changes = lesson_input.used(fields)
    if len(names) != 1 and changes.keys() & {"text", "title"}:
        raise click.UsageError("--text and --title are for one proposal at a time.")
    chosen = _chosen(names, everything)
    lessons = app.call(
        calls.lessons_approve(
            app.caller, names=chosen, scope=reach, shows_guards=not everything, **changes
        )
    )
    lines = [line for lesson in lessons for line in _approved(app, lesson)]
    app.show(lessons, f"Approved {count(len(lessons), 'proposal')}.", *lines)
    _warn_of_later(app, everything)


@command('retrod reject k3xq --reason "The README says this."')
@_names
@_all
@click.option("--reason", default="", help="Why. A model reads this when it next draws lessons.")
def reject(app: App, names: tuple[str, ...], everything: bool, reason: str) -> None:
    """Turn proposals down, and keep them from coming back."""
    lessons = app.call(
        calls.lessons_reject(app.caller, names=_chosen(names, everything), reason=reason)
    )
    app.show(lessons, f"Rejected {count(len(lessons), 'proposal')}. To take that back: retrod undo")
    _warn_of_later(app, everything)


def walk(app: App, waiting: list[LessonJson]) -> None:
    """Go through the most repeated proposals. Each decision is saved as it is made."""
    proposals = waiting[:_AT_A_TIME]
    tally: Counter[str] = Counter()
    for place, proposal in enumerate(proposals):
        say(f"\nProposal {place + 1} of {len(proposals)}", bold=True)
        say(*_described(proposal))
        lesson_text.note_shown(app, proposal)
        try:
            key = _decide(app, proposal)
        except RetrodError as error:  # It has changed meanwhile, or been decided elsewhere.
            say(str(error), fg="red")
            continue
        tally[{"A": "y", "N": "n"}.get(key, key)] += 1
        if key in "AN" and (rest := proposals[place + 1 :]):
            decide = calls.lessons_approve if key == "A" else calls.lessons_reject
            names = [each["id"] for each in rest]
            app.call(decide(app.caller, names, seen=lesson_text.versions(*rest)))
            tally["y" if key == "A" else "n"] += len(rest)
        if key in "ANq":
            break
    left = len(proposals) - tally["y"] - tally["n"]
    # With nothing decided, `undo` would take back some earlier change.
    back = " To go back: retrod undo" if left < len(proposals) else ""
    say(f"\nApproved {tally['y']}, rejected {tally['n']}, left {left}.{back}")
    if len(waiting) > len(proposals):
        say("Those were the most repeated. When you have time for more: retrod review")


def _decide(app: App, proposal: LessonJson) -> str:
    """Carry out a decision about this one proposal, and return its key."""
    names, reach = [proposal["id"]], proposal["scope"]
    seen = lesson_text.versions(proposal)
    others = not proposal["replaces"] and lesson_text.replaceable(proposal)

    def accept(**changes: Any) -> Any:
        return app.call(calls.lessons_approve(app.caller, names=names, scope=reach, **changes))

    while True:
        more = [] if proposal["action"] else [f"[r] make it {_OTHER_SCOPE[reach]}"]
        more += ["[x] yes, in place of another"] if others else []
        say("", _KEYS, *([f"{'':9}{'  '.join(more)}"] if more else []), fg="cyan")
        key = click.getchar()[:1]
        if key in ("y", "A"):
            accept(seen=seen)
        elif key == "x" and others and (old := lesson_text.choose_replaced(proposal)):
            accept(seen=seen, replaces=old)
            key = "y"
        elif key in ("n", "N"):
            app.call(calls.lessons_reject(app.caller, names=names, seen=seen))
        elif key == "m" and lesson_input.through_editor(app, proposal["id"], accept):
            key = "y"
        elif key == "e":
            say(*[entry["text"] for entry in proposal["sources"]] or ["None was kept."])
        elif key == "r" and not proposal["action"]:
            say(f"It will be {_OTHER_SCOPE[reach]}.")
            reach = "project" if reach == "operator" else "operator"
        if key and key in "ynsqAN":
            return key


def _described(proposal: LessonJson) -> Iterator[str]:
    yield from lesson_text.essentials(proposal)
    if old := proposal["replaced"]:
        yield f"It would {'remove' if proposal['action'] else 'replace'} {old['id']}:"
        yield textwrap.indent(old["text"], "  ")
    yield from lesson_text.similar(proposal)
    if proposal["action"] == "advise":
        yield "It would be added to the recipes' rules.jsonl, as advice."


def _approved(app: App, lesson: LessonJson) -> Iterator[str]:
    yield f"  {lesson['id']}: {lesson['title']}"
    if lesson["status"] == "active" and (lesson["guard_command"] or lesson["guard_path"]):
        yield "    " + guard.state_line(app.call(calls.guards_show(app.caller, name=lesson["id"])))


def _warn_of_later(app: App, everything: bool) -> None:
    if everything and (later := app.call(calls.lessons_proposals(app.caller, 0), patience=None)):
        left = count(len(later), "proposal")
        lesson_text.warn([f"Left {left} that came after your last review. See: retrod review"])


def _chosen(names: tuple[str, ...], everything: bool) -> list[str] | None:
    if bool(names) == everything:
        raise click.UsageError("Give ids from `retrod review`, or --all.")
    return list(names) or None
