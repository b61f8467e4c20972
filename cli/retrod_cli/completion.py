"""Lesson ids for the shell's Tab key. click completes commands and options by itself."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import click

from retrod_cli.app import printable
from retrod_common.errors import RetrodError
from retrod_common.text import flat
from retrod_daemon.home import Home
from retrod_memory.lessons.vocabulary import LessonStatus

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# With more than a screenful to choose from, no file is opened for its title.
MOST_TITLES = 50
# A repository names its shared lessons, and bash puts a name on the command line unquoted.
_PLAIN_WORD = r"\w[\w.+-]*"


def _ids(
    statuses: list[LessonStatus], context: click.Context, parameter: click.Parameter, typed: str
) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    from retrod_memory.lessons.layout import lesson_files

    try:
        found = lesson_files(Home().state, Path(context.meta.get("retrod.folder", ".")), statuses)
    except (RetrodError, OSError):
        return []  # The command itself will say what is wrong.
    given = context.params.get("names") or ()
    ids = [
        each
        for each in sorted(found)
        if each.startswith(typed) and each not in given and re.fullmatch(_PLAIN_WORD, each)
    ]
    has_titles = len(ids) <= MOST_TITLES
    return [CompletionItem(each, help=_title(found[each]) if has_titles else None) for each in ids]


def _title(file: Path) -> str | None:
    from retrod_memory.lessons import fileformat

    with suppress(RetrodError, OSError):
        return printable(flat(fileformat.read(file).title))
    return None


active = partial(_ids, ["active"])
proposed = partial(_ids, ["proposed"])
editable = partial(_ids, ["active", "proposed"])
any_lesson = partial(_ids, list(get_args(LessonStatus)))
