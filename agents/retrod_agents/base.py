"""The protocol that each agent's adapter implements, and the helpers that adapters share."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from retrod_agents.event import Event, Moment, Reply
from retrod_common import files
from retrod_common.errors import BadFile

T = TypeVar("T")

PLUGIN_FOLDER = "skills/retrod"
MARK = ".retrod.json"
_TAIL_BYTES = 2 * files.MIB
_PATCHED = re.compile(r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)")
# JavaScript cuts strings between the halves of a pair, and JSON parsers refuse what is left.
_SURROGATES = re.compile(
    rb"(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)
# Context at these would force another turn or steer the summary.
_NEVER_ANSWERED = (Moment.TURN_END, Moment.COMPACTION, Moment.END)


class Hook(NamedTuple):
    """One of an agent's events that retrod asks for."""

    moment: Moment
    matcher: str = ""
    """The tools that it is wanted for, in the agent's notation. Empty for all."""
    spool_if: str = ""
    """Text that marks the payloads to keep on disk, at a moment when not all are kept."""
    unused: str = ""
    """The payload's key for output that need not be kept."""

    @property
    def waits(self) -> bool:
        """Whether its answer is worth waiting for while the daemon starts."""
        return self.moment in (Moment.START, Moment.BEFORE_TOOL)

    @property
    def timeout(self) -> int:
        """The agent's time limit, in seconds.

        It is for a stalled disk: the hook keeps shorter ones.
        """
        return 25 if self.waits else 5


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a plugin's hooks run, and for which state folder. It is kept in the plugin's MARK."""

    interpreter: str
    state: str
    retrod_home: str = ""
    """RETROD_HOME as it was at install, if set: the agent may be started without it."""
    agent: str = "claude"
    profiles: tuple[str, ...] = ()
    """The agent's other config folders that feed the same state folder."""


class AgentAdapter(Protocol):
    """Translates between one agent's formats and retrod's. Adapters inherit the defaults."""

    name: str
    """As in `--agent`, in the hook's arguments and in stored data."""
    display_name: str
    vendor: str
    hooks: Mapping[str, Hook]
    """By the agent's name for the event. One must be for TURN_END, which `doctor` tries out."""
    variables: tuple[str, ...] = ()
    """The environment variables that `parse_event` reads."""
    folder_variable: str = ""
    """The one of them that names the folder where the session began."""
    notice_key: str = ""
    """The key of a reply whose text is shown to the person, if there is one."""
    drops_repeated_briefing: bool = False
    """Whether it leaves out a briefing that the conversation already holds word for word."""
    config_variable: str = ""
    usual_config: str = ""
    subfolder_instructions: tuple[str, ...] = ()
    """The files that it loads by itself from a subfolder in which it reads."""
    loads_project_rules: bool = False
    """Whether it loads the project's `.claude/rules`."""
    loads_path_rules: bool = False
    """Whether it loads such a rule with `paths` on touching one of them."""

    def parse_event(self, name: str, payload: bytes, environment: Mapping[str, str]) -> Event:
        """Turn a hook's payload into an event.

        Raises ValueError for a payload that is no event. It may be called twice for one.
        """

    def render_reply(self, event: Event, reply: Reply) -> dict[str, object]:
        """The JSON for the hook to print. Empty to print nothing."""

    def prompt_event(self, prompt: str, cwd: str) -> Event:
        """The event that this prompt would bring, for a preview."""
        return Event(
            moment=Moment.PROMPT, name="", session="", cwd=cwd, prompt=prompt, is_typed=True
        )

    def observe(self, event: Event) -> None:
        """Called once with each event that is being answered, before the answer is chosen."""
        return

    def subagent_task(self, event: Event) -> str | None:
        """The task of the event's subagent, or None while that is unknown."""
        return event.prompt or None

    def was_sent_with(self, event: Event, earlier_call: str) -> bool:
        """Whether the model sent this tool call in one message with an earlier one."""
        return False

    def config(self, environment: Mapping[str, str] = os.environ) -> Path:
        """The config folder that the environment names."""
        return named_folder(self.config_variable, self.usual_config, environment)

    def instruction_files(self, worktree: Path) -> list[Path]:
        """What it loads by itself at the start."""
        return []

    def loads_rule(self, worktree: Path, file: Path) -> bool:
        """Whether it loads this one of the project's rules."""
        return self.loads_project_rules

    def moment_of(self, name: str) -> Moment:
        if name not in self.hooks:
            raise ValueError(f"retrod has no hook for {name!r}")
        return self.hooks[name].moment

    def hook_arguments(self, name: str) -> list[str]:
        """What tells the hook script how to treat one event. They follow the state folder."""
        moment, _, spool_if, unused = hook = self.hooks[name]
        is_always_spooled = moment is Moment.START or moment in _NEVER_ANSWERED
        options = {
            f"spool={spool_if}": is_always_spooled or spool_if,
            f"unused={unused}": unused,
            "answer": moment not in _NEVER_ANSWERED,
            "wait": hook.waits,
            f"notice={self.notice_key}": self.notice_key
            and moment in (Moment.START, Moment.PROMPT),
            "start": moment is Moment.START,
            f"env={','.join(self.variables)}": self.variables,
            f"folder={self.folder_variable}": self.folder_variable,
        }
        return [self.name, name, *(option for option, applies in options.items() if applies)]


def read_target(config: Path) -> Target | None:
    """The target that retrod's plugin in this config folder was written for, if there is one."""
    with suppress(FileNotFoundError, BadFile):
        return files.read_json(config / PLUGIN_FOLDER / MARK, Target)
    return None


def profiles(config: Path) -> list[Path]:
    """This config folder, and the agent's others in which retrod is installed along with it."""
    target = read_target(config)
    return [config, *map(Path, target.profiles if target else ())]


def named_folder(variable: str, usual: str, environment: Mapping[str, str] = os.environ) -> Path:
    return Path(os.path.expanduser(environment.get(variable) or usual)).absolute()


def read_settings(path: Path) -> dict[str, Any]:
    """One of an agent's JSON settings files. Like the agents, we pass over a broken one."""
    with suppress(FileNotFoundError, BadFile):
        return files.read_json(os.path.realpath(path))
    return {}


def first_of(paths: Iterable[Path]) -> Path:
    """The first that exists, or else the last."""
    *preferred, last = paths
    return next((path for path in preferred if os.path.exists(path)), last)


def patched_files(patch: str) -> tuple[str, ...]:
    """The files that a call of `apply_patch`, the editing tool of OpenAI's models, changes."""
    return tuple(name.strip() for name in _PATCHED.findall(patch))


def last_lines_with(text: str, transcript: str | Path) -> list[bytes]:
    """The lines near a transcript's end that hold this text. None if it cannot be read."""
    try:
        with open(os.open(transcript, os.O_RDONLY | os.O_NONBLOCK), "rb") as opened:
            opened.seek(max(0, opened.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail, wanted = opened.read(_TAIL_BYTES), text.encode()
    except (OSError, ValueError):
        return []
    return [line for line in tail.split(b"\n") if wanted in line] if wanted in tail else []


def decode(payload: bytes | msgspec.Raw, shape: type[T]) -> T:
    """Decode an agent's JSON. Raises ValueError."""
    try:
        return msgspec.json.decode(payload, type=shape)
    except msgspec.DecodeError:
        whole = _SURROGATES.sub(lambda match: match[1] or b"?", bytes(payload))
        return msgspec.json.decode(whole, type=shape)
