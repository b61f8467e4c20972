"""List the evidence that waits to be read, and take in what a model or an agent made of it."""

from collections.abc import Iterator, Set
from itertools import chain
from typing import Any

import msgspec

from retrod_common.errors import RetrodError
from retrod_daemon.api import Caller, projects
from retrod_daemon.app import Core
from retrod_handlers import jobs
from retrod_handlers.commits import reachability
from retrod_handlers.distil import digest
from retrod_handlers.evidence.entry import Evidence, EvidenceState
from retrod_memory.lessons.capture import CaptureOrigin
from retrod_memory.projects import Project

_UNREAD: tuple[EvidenceState, ...] = ("pending", "set_aside")


def pending(core: Core, folder: str, limit: int | None) -> list[dict[str, Any]]:
    """The best `limit` entries, one for each repeated thing. With None, every entry."""
    project = projects.find(core, folder)
    if project is None:
        return []
    core.notices.reset_backoff()
    found = [entry for state in _UNREAD for entry in core.evidence.best(project.id, None, state)]
    # Agents run this too, and a commit that has left git must not reach them.
    gone = reachability.gone(project, found)
    if limit is None:
        return [_described(entry) for entry in found if entry.id not in gone]
    lines = best_lines(core, project, gone)
    return [_described(line.pending[-1]) | {"seen": line.occasions} for line in lines[:limit]]


def best_lines(
    core: Core, project: Project, without: Set[str] = frozenset(), since: float = 0
) -> list[digest.DigestLine]:
    """What is worth reading, the best first. A commit that a shared lesson cites has been read."""
    groups = core.evidence.unread(project.id, since)
    shared = core.memories.at(project, project.root).memory.shared_files()
    lines, _ = digest.select(groups, without | digest.cited(chain(*groups), shared))
    return sorted(lines, key=digest.worth, reverse=True)


def _described(entry: Evidence) -> dict[str, Any]:
    """An entry as JSON. `kind` says where it came from, and `type` what it is."""
    kind = "session" if entry.kind in ("said", "failure") else entry.kind
    return msgspec.structs.asdict(entry) | {"kind": kind, "type": entry.kind}


def dismiss(core: Core, folder: str, ids: list[str]) -> list[str]:
    """Close these entries. A person may, even where a model would have to give a lesson."""
    project = projects.require(core, folder)
    for entry_id in ids:
        if not core.evidence.get(project.id, entry_id):
            raise RetrodError(
                f"No entry of evidence has the id {entry_id}. See: retrod pending --all"
            )
    core.evidence.dismiss(project.id, ids)
    core.submit(jobs.archive(project))
    core.finish_own_jobs(project)
    return ids


def capture(
    core: Core, caller: Caller, request: dict[str, Any], origin: CaptureOrigin, session: str = ""
) -> dict[str, Any]:
    project = projects.register(core, caller.folder)
    if project.state != "watched":
        raise RetrodError(
            f"This project is {project.state}, so nothing is kept. See: retrod resume"
        )
    if any(core.evidence.erased.is_in(project.id, text) for text in _strings(request)):
        raise RetrodError("That holds text which the user has erased. Leave it out.")
    worktree = projects.worktree_of(caller.folder)
    reply = core.outcomes.apply(project, worktree, request, origin, caller.hub, session=session)
    if reply["resolved"]:
        core.finish_own_jobs(project)
    return reply


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
