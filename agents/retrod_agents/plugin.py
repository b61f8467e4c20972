"""The files that connect an agent to retrod. Each agent's plugin adds its own to these."""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from retrod_agents.base import (
    MARK,
    PLUGIN_FOLDER,
    AgentAdapter,
    Hook,
    Target,
    read_settings,
    read_target,
)
from retrod_common import files
from retrod_common.errors import BadFile, RetrodError, message_of

# Every `retrod status` imports this, so what only an installer needs is imported where it is used.
if TYPE_CHECKING:
    from subprocess import CompletedProcess

PROMPTS = Path(__file__).with_name("prompts")
SCRIPT = "hooks/retrod_hook.py"
MODULE = "hooks/retrod_pipe.py"
_IMPORTING = b'''\
"""Runs retrod's hook as a module: Python would compile a script again on every tool call."""
import posix, sys
try:
    sys.path.append(__file__.rpartition("/")[0])
    from retrod_pipe import main
    main(*sys.argv[1:])
finally:
    posix._exit(0)
'''
OWN_TOOLS = ("recall", "show", "pending", "capture")
PATIENCE_SECONDS = 30

_NO_DISTILLER = """
There is no `retrod:distiller` agent here. Where it is called for, give these instructions to a
general subagent or, if you cannot start one, follow them yourself.
"""


class Release(NamedTuple):
    """What a plugin takes from this version of retrod."""

    version: str
    hook_script: Path
    variables: tuple[str, ...]
    """Those that tell retrod where its files are."""


class PluginFault(RetrodError):
    """Why an agent does not use its plugin, and the command that would mend that."""

    def __init__(self, what: str, fix: str = "") -> None:
        super().__init__(what)
        self.fix = fix


class Plugin:
    """retrod's plugin in one config folder of one agent, whether or not it is installed."""

    adapter: AgentAdapter
    kept: tuple[str, ...] = ()
    """Files of earlier releases that an update leaves in the folder."""

    def __init__(self, config: Path, release: Release) -> None:
        self.config, self.release = config, release
        self.folder = config / PLUGIN_FOLDER

    def contents(self, target: Target) -> dict[Path, bytes]:
        """Every file, in an order that is safe to write: no hook before its script."""
        return {
            self.folder / MARK: as_json(msgspec.to_builtins(target)),
            self.folder / MODULE: self.release.hook_script.read_bytes(),
            self.folder / SCRIPT: _IMPORTING,
        }

    def has_program(self) -> bool:
        import shutil

        return bool(shutil.which(self.adapter.name))

    def has_agent(self) -> bool:
        return self.has_program() or self.config.is_dir()

    def register(self, target: Target) -> list[str]:
        """Have the agent load what was written. Says what that changed and what is left to do."""
        return []

    def unregister(self) -> None:
        """Undo `register`. Raises RetrodError, which says what is left."""

    def checks(self, project: Path) -> dict[str, Callable[[], str]]:
        """Further checks for `retrod doctor`. Each says what it found, or raises PluginFault."""
        return {}

    def with_program(self, check: Callable[[], str]) -> Callable[[], str]:
        """A check that runs the agent, and is left out where that cannot be done."""
        lack = f"not checked: {self.adapter.name} is not on the PATH"
        return lambda: check() if self.has_program() else lack

    def target(self) -> Target | None:
        """The target that the plugin was written for. None unless retrod wrote the folder."""
        return read_target(self.config)

    def check_room(self, target: Target) -> None:
        """Raise RetrodError if it cannot be installed without harm to something of the user's."""
        place = self.folder
        is_used = place.is_dir() and not (place / MARK).exists() and any(place.iterdir())
        foreign = [place] if is_used or place.is_symlink() or place.is_file() else []
        for file in self._outside(target):
            if file.exists() and SCRIPT.encode() not in file.read_bytes():
                foreign.append(file)
        if foreign:
            cause = "was not written by retrod. Move it away, then run: retrod install"
            raise BadFile(foreign[0], cause)

    def is_current(self, target: Target) -> bool:
        return holds(self.contents(target))

    def write(self, target: Target) -> None:
        import compileall

        wanted = self.contents(target)
        for file, data in wanted.items():
            files.replace(file, data)
        for file in set(self.folder.rglob("*")) - {*wanted, *map(self.folder.joinpath, self.kept)}:
            if file.is_file() and file.suffix != ".pyc":
                file.unlink()
        compileall.compile_file(self.folder / MODULE, quiet=2)

    def remove(self, target: Target) -> None:
        import shutil

        for file in self._outside(target):
            file.unlink(missing_ok=True)
        # All at once, or an open session could find the folder without its script.
        aside = self.folder.with_name(".retrod-removed")
        shutil.rmtree(aside, ignore_errors=True)
        shutil.rmtree(self.folder.rename(aside))

    def hook_command(self, target: Target, event: str, root: str = "") -> list[str]:
        script = f"{root or self.folder}/{SCRIPT}"
        return python(target, script, target.state, *self.adapter.hook_arguments(event))

    def _outside(self, target: Target) -> list[Path]:
        return [file for file in self.contents(target) if not file.is_relative_to(self.folder)]


def holds(wanted: dict[Path, bytes]) -> bool:
    """Whether each file is there, with these contents."""
    with suppress(FileNotFoundError, BadFile):
        return all(files.read_bytes(file) == data for file, data in wanted.items())
    return False


def check_hooks_allowed(*settings: Path) -> str:
    """Raise PluginFault if these settings turn hooks off. Each file overrules those after it."""
    for file in settings:
        if (is_disabled := read_settings(file).get("disableAllHooks")) is True:
            raise PluginFault(f"{file} sets disableAllHooks, so no hook runs. Remove that key.")
        if is_disabled is False:
            break
    return "hooks are allowed"


def matching(hook: Hook, **fields: object) -> dict[str, object]:
    """An entry of a hooks.json, for the tools that this hook is wanted for."""
    return ({"matcher": hook.matcher} if hook.matcher else {}) | fields


def python(target: Target, *arguments: str) -> list[str]:
    return [target.interpreter, "-I", "-S", *arguments]


def never_failing(command: list[str]) -> str:
    """A line for a shell. Agents refuse the prompt or the tool when its hook fails."""
    return f"{shlex.join(command)} 2>/dev/null || true"


def allowing(target: Target, key: str, prefix: str, reply: object) -> str:
    """A hook that prints `reply` if the payload's `key` names one of retrod's own tools."""
    tools = [prefix + name for name in OWN_TOOLS]
    is_ours = f"json.load(sys.stdin)[{json.dumps(key)}] in {json.dumps(tools)}"
    code = f"import json, sys; {is_ours} and print(sys.argv[1])"
    return never_failing(python(target, "-c", code, json.dumps(reply)))


def mcp_server(target: Target) -> dict[str, object]:
    variables = {"RETROD_HOME": target.retrod_home} if target.retrod_home else {}
    arguments = ["-P", "-m", "retrod_cli.mcp"]
    return {"command": target.interpreter, "args": arguments, "env": variables}


def remember_skill() -> str:
    """/remember for an agent to which a plugin cannot add a subagent."""
    distiller = (PROMPTS / "distiller.md").read_text().partition("\n---\n")[2]
    return (PROMPTS / "remember.md").read_text() + _NO_DISTILLER + distiller


def as_json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def run(*command: str, env: dict[str, str] | None = None) -> "CompletedProcess[str]":
    import subprocess

    try:
        return subprocess.run(
            command,
            cwd="/",  # Not the project, whose settings could make an agent run something.
            env=env,
            input="",
            capture_output=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        what = f"`{shlex.join(command)}` did not end within {PATIENCE_SECONDS} seconds"
        raise PluginFault(what) from None
    except OSError as error:
        cause = message_of(error).rstrip(".")
        raise PluginFault(f"`{shlex.join(command)}` did not run: {cause}") from None
