"""The command that writes lessons to the repository."""

import textwrap
from collections.abc import Iterator
from typing import Any

import click

from retrod_cli import completion
from retrod_cli.app import App, command, count, say
from retrod_cli.lesson_text import LessonJson
from retrod_daemon import calls

_FILES_NAMED = 20


@command("retrod share k3xq a6xw --memories")
@click.argument("names", metavar="[ID]...", nargs=-1, shell_complete=completion.active)
@click.option("--all", "everything", is_flag=True, help="Every lesson of this project.")
@click.option("--memories", is_flag=True, help="Also list them in .claude/MEMORIES.md.")
@click.option("--agents", is_flag=True, help="Also list them in AGENTS.md, for other agents.")
def share(app: App, names: tuple[str, ...], everything: bool, memories: bool, agents: bool) -> None:
    """Write lessons to the repository, for you to commit."""
    if names and everything:
        raise click.UsageError("Give ids from `retrod list`, or --all, but not both.")
    is_bare = not (names or everything or app.as_json)
    private = app.call(calls.lessons_shareable(app.caller)) if is_bare else []
    if private and app.is_terminal:
        names, private = tuple(_choose(private)), []
    chosen = None if everything else list(names)
    report = app.call(
        calls.lessons_share(app.caller, names=chosen, memories=memories, agents=agents),
        patience=None,
    )
    app.show(report, *_describe(report, len(private), agents))


def _choose(lessons: list[LessonJson]) -> Iterator[str]:
    for place, lesson in enumerate(lessons):
        say(f"\n{place + 1} of {len(lessons)}: {lesson['title']} [{lesson['id']}]", bold=True)
        if lesson["text"] != lesson["title"]:
            say(textwrap.indent(lesson["text"], "  "))
        say("Share it? [y]es [n]o  [A]ll the rest  [q] no more", fg="cyan")
        while (key := click.getchar()[:1]) not in ("y", "n", "A", "q"):
            pass
        if key == "y":
            yield lesson["id"]
        elif key == "A":
            yield from (each["id"] for each in lessons[place:])
        if key in "Aq":
            return


def _describe(report: dict[str, Any], private: int, agents: bool) -> Iterator[str]:
    if report["shared"]:
        yield f"Shared {count(len(report['shared']), 'lesson')}. To take that back: retrod undo"
    for verb, names in (("Wrote", report["written"]), ("Removed", report["removed"])):
        yield from (f"{verb} {name}" for name in names[:_FILES_NAMED])
        if names[_FILES_NAMED:]:
            yield f"{verb} {len(names) - _FILES_NAMED:,} more. To see them: git status"
    if report["written"] or report["removed"]:
        yield "retrod never commits. Review these files, and commit them as you would code."
    else:
        yield "No file was changed."
    if missed := report["needs_retrod"]:
        yield f"A teammate without retrod will not get {count(len(missed), 'shared lesson')}:"
        yield from (f"  {each['id']}  {each['title']}" for each in missed[:_FILES_NAMED])
        if missed[_FILES_NAMED:]:
            yield f"  and {len(missed) - _FILES_NAMED:,} more. To see them: retrod share --json"
    if (missed or report["shared"]) and not (agents or "AGENTS.md" in report["listed_in"]):
        yield "Without retrod, most agents but Claude Code get only what AGENTS.md lists."
        yield "To list as many as fit there: retrod share --agents"
    for name in report["unread"]:
        yield f"Claude Code does not load {name} here. To have it do so, add @{name} to CLAUDE.md."
    if private:
        yield f"Still private: {count(private, 'lesson')}. Run: retrod share ID..., or with --all"
    yield from (f"! {problem}" for problem in report["problems"])
