"""The checks that are cheap enough for every `retrod status`."""

import os
from typing import Any

from retrod_agents import adapters
from retrod_agents.base import read_target
from retrod_cli.install import plugins
from retrod_daemon.home import Home

ProblemJson = dict[str, Any]


def fault(what: str, fix: str = "") -> ProblemJson:
    return {"what": what, "fix": fix, "is_fault": True}


def quick(home: Home, status_report: dict[str, Any]) -> list[ProblemJson]:
    return plugin_problems(home) + backlog_problems(status_report)


def plugin_problems(home: Home) -> list[ProblemJson]:
    installed, found = plugins.installed(home), []
    for plugin, target in installed.items():
        if not os.access(target.interpreter, os.X_OK):
            found.append(f"The hooks in {plugin.folder} run {target.interpreter}, which is gone.")
        elif not plugin.is_current(target):
            found.append(f"The plugin in {plugin.folder} is not that of this version of retrod.")
    for adapter in adapters.every():
        if (other := read_target(adapter.config())) and other.state != str(home.state):
            name = adapter.display_name
            found.append(f"{name} sends its events to {other.state}, not to {home.state}.")
    if not (installed or found):
        found.append("retrod is not installed in any agent, so no session is given lessons.")
    return [fault(what, "retrod install") for what in found]


def backlog_problems(status_report: dict[str, Any]) -> list[ProblemJson]:
    queue = status_report["queue"]
    if status_report["daemon"]["running"] or not (queue["spooled"] or queue["waiting"]):
        return []
    return [fault("The daemon is not running, and work is waiting for it.", "retrod start")]
