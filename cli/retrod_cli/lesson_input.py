"""Take a lesson's fields from a command's options, or its text from the person's editor."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

import click

from retrod_cli.app import App, Function, say
from retrod_common.errors import RetrodError
from retrod_daemon import calls
from retrod_memory.lessons.vocabulary import LessonKind, Severity


def field_options(function: Function) -> Function:
    """The options that set a lesson's fields. `used` keeps those that have a value."""
    for option in (
        click.option(
            "--executor", metavar="ROLE", help="Give it only to dynos-work agents in this role."
        ),
        click.option(
            "--severity",
            type=click.Choice(get_args(Severity), case_sensitive=False),
            help="How much it matters.",
        ),
        click.option("--tag", "tags", multiple=True, help="A topic. Can be repeated."),
        click.option("--path", "paths", multiple=True, metavar="GLOB", help="Files it is about."),
        click.option(
            "--kind",
            type=click.Choice(get_args(LessonKind), case_sensitive=False),
            help="A gotcha is something to watch out for. Rules and preferences are in briefings.",
        ),
        click.option("--title", help="By default, its first sentence."),
    ):
        function = option(function)
    return function


def used(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, ())}


def through_editor(app: App, name: str, save: Callable[..., Any]) -> Any:
    """Open a lesson in the editor, and return what `save` does. None if nothing was saved."""
    source = app.call(calls.lessons_source(app.caller, name=name))
    text = source["text"]
    while (edited := click.edit(text, extension=".md")) is not None:
        try:
            return save(file_text=edited, seen=source["seen"])
        except RetrodError as error:
            say(str(error), fg="red")
        text = edited
        with suppress(RetrodError, click.Abort):
            is_current = app.call(calls.lessons_source(app.caller, name=name)) == source
            if is_current and click.confirm("Edit it again?", default=True):
                continue
        break
    if text != source["text"]:
        raise RetrodError(f"Nothing was saved. What you typed is in {_keep_in_file(text)}")
    return None


def _keep_in_file(text: str) -> str:
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="lesson-", suffix=".md", delete=False) as file:
        file.write(text.encode())
    return file.name
