"""The table of agents, for the installer and the daemon. Each part is imported on first use."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from retrod_agents.base import AgentAdapter
    from retrod_agents.plugin import Plugin
    from retrod_agents.turns import TranscriptReader

_PACKAGES = {
    "claude": "claude_code",
    "codex": "codex",
    "opencode": "opencode",
    "copilot": "copilot",
}
NAMES = tuple(_PACKAGES)
DEFAULT = "claude"
"""Whose an event, a job or a stored row is when it names no agent."""


def get(name: str) -> AgentAdapter:
    return cast("AgentAdapter", _module(name, "adapter").ADAPTER)


def every() -> list[AgentAdapter]:
    return [get(name) for name in NAMES]


def plugin_class(name: str) -> type[Plugin]:
    return cast("type[Plugin]", _module(name, "plugin").PLUGIN)


@cache
def transcript_readers() -> list[TranscriptReader]:
    return [_module(name, "transcripts").READER for name in NAMES]


def _module(name: str, part: str) -> Any:
    if (name := name or DEFAULT) not in _PACKAGES:
        raise ValueError(f"no agent is called {name!r}")
    return import_module(f"retrod_agents.{_PACKAGES[name]}.{part}")
