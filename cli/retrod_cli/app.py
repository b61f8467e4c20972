"""What every command shares: `-C`, `--json`, calling the daemon, printing and failing."""

import functools
import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from retrod_common.errors import RetrodError, message_of
from retrod_common.text import count as count
from retrod_common.text import flat
from retrod_common.text import printable as printable
from retrod_daemon import __version__, calls, client
from retrod_daemon.api import Caller, own_hub
from retrod_daemon.calls import Call
from retrod_daemon.home import Home

LARGEST_INPUT = 8 << 20

Function = Callable[..., None]
T = TypeVar("T")


class App:
    def __init__(self, folder: str, as_json: bool) -> None:
        self.home = Home()
        self.folder = folder
        self.caller = Caller(folder, own_hub())
        self.as_json = as_json
        self._is_version_checked = False

    @property
    def is_terminal(self) -> bool:
        """Whether a person is there to read a question and answer it."""
        return sys.stdin.isatty() and sys.stdout.isatty() and not self.as_json

    def call(
        self,
        call: Call[T],
        patience: float | None = client.PATIENCE,
        on_progress: Callable[..., None] = lambda **_: None,
    ) -> T:
        if not self._is_version_checked:
            self._check_version(patience)
            self._is_version_checked = True
        return client.call(self.home, call, patience, on_progress)

    def _check_version(self, patience: float | None) -> None:
        """Refuse a daemon of another version, as runs for a moment after an upgrade."""
        no_daemon = b'{"result": null}'
        found = client.call(self.home, calls.health_ping(), patience, stand_in=lambda *_: no_daemon)
        if found not in (None, __version__):
            raise RetrodError(f"The daemon is {found}, not {__version__}. Run: retrod start")

    def show(self, data: object, *lines: str) -> None:
        """Print the data for `--json`, and the lines otherwise."""
        if self.as_json:
            click.echo(json.dumps(data, indent=2))
        else:
            say(*lines)


class Date(click.DateTime):
    """A date option whose error gives an example instead of `strptime`'s formats."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter:
            self.fail(f"{value!r} is not a date. Write it as 2026-05-01.", param, ctx)

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "DATE"


def say(*lines: str, **style: Any) -> None:
    if lines:
        text = printable("\n".join(lines))
        click.echo(click.style(text, **style) if style else text)


def read_input() -> str:
    data = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    if len(data) > LARGEST_INPUT:
        raise RetrodError(f"The input is over {LARGEST_INPUT >> 20} MiB. Send it in parts.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise RetrodError("The input is not UTF-8 text. Save it as UTF-8.") from None


def parse_json(text: str, what: str = "The input") -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise RetrodError(f"{what} is not valid JSON ({error}). Correct it.") from None
    if not isinstance(value, dict):
        raise RetrodError(f"{what} is not a JSON object. Put it between {{ and }}.")
    return value


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [header, *([flat(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _store_option(context: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        context.meta[f"retrod.{option.name}"] = value


def common_options(function: Function) -> Function:
    """`-C` and `--json`, which can stand before the command's name or after it."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _store_option}
    folder = click.Path(exists=True, file_okay=False, resolve_path=True)
    as_json = click.option("--json", is_flag=True, help="Print JSON.", **shared)
    elsewhere = click.option("-C", "folder", type=folder, help="Act on this project.", **shared)
    return elsewhere(as_json(function))


def with_app(function: Function) -> Function:
    """Pass the function an App, and turn expected failures into a message and exit status 1."""

    @functools.wraps(function)
    def run(**arguments: Any) -> None:
        meta = click.get_current_context().meta
        app = App(meta.get("retrod.folder") or os.getcwd(), "retrod.json" in meta)
        try:
            function(app, **arguments)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (RetrodError, OSError) as error:
            if app.as_json:
                click.echo(json.dumps({"error": message_of(error)}))
            raise click.ClickException(printable(message_of(error))) from None

    return common_options(run)


def command(example: str, name: str | None = None) -> Callable[[Function], click.Command]:
    def declare(function: Function) -> click.Command:
        return click.command(name, epilog=f"\b\nExample:\n  {example}")(with_app(function))

    return declare
