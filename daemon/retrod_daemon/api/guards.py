"""Give a lesson a pattern, so that it stops a tool call."""

from typing import Any

from msgspec.structs import replace

from retrod_common.logs import log
from retrod_daemon.api import Caller, lesson_details, projects
from retrod_daemon.app import Core
from retrod_memory.lessons.memory import Memory
from retrod_services.delivery import guards
from retrod_services.delivery.guards import Guard


def listing(core: Core, caller: Caller) -> list[Guard]:
    memory = projects.visible_to(core, caller).memory
    memory.refresh()
    return _marked(core, caller, *guards.listed(memory))


def show(core: Core, caller: Caller, name: str) -> Guard:
    memory = projects.visible_to(core, caller).memory
    memory.refresh()
    return _marked(core, caller, guards.described(memory, memory.get_active(name)))[0]


def backtest(core: Core, caller: Caller, command: str, path: str) -> dict[str, Any]:
    return lesson_details.backtest(core, projects.visible_to(core, caller).memory, command, path)


def arm(core: Core, caller: Caller, name: str, command: str = "", path: str = "") -> Guard:
    before = show(core, caller, name)
    guard = guards.arm(_memory(core, caller, before), name, command, path)
    if not before.withheld:  # A guard holds on every branch, so git has no new cause for doubt.
        caller = lesson_details.without_waiting(core, caller)
    return _changed(core, caller, guard)


def approve(core: Core, caller: Caller, name: str, fingerprint: str) -> Guard:
    """Put a guard in force. `fingerprint` is that of the guard which the person was shown."""
    memory = _memory(core, caller, show(core, caller, name))
    return _changed(core, caller, guards.approve(memory, name, fingerprint))


def disarm(core: Core, caller: Caller, name: str) -> Guard:
    memory = _memory(core, caller, show(core, caller, name))
    return _changed(core, caller, guards.disarm(memory, name))


def _memory(core: Core, caller: Caller, guard: Guard) -> Memory:
    """The caller's lessons. For a shared guard the project is registered, to hold the approval."""
    if guard.scope == "shared":
        projects.register(core, caller.folder)
    return projects.visible_to(core, caller).memory


def _changed(core: Core, caller: Caller, guard: Guard) -> Guard:
    log.info("guard.changed", lessons=[guard.id], state=guard.state)
    return _marked(core, caller, guard)[0]


def _marked(core: Core, caller: Caller, *guards: Guard) -> list[Guard]:
    withheld = lesson_details.withheld(core, caller)
    return [replace(guard, withheld=withheld.get(guard.id, "")) for guard in guards]
