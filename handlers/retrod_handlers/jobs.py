"""Jobs that one part asks of another, with their lanes and keys. Producers need no handler."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol

import msgspec

from retrod_memory.projects import Project
from retrod_queue.jobs import NewJob

ASYNC_TASKS = Path(".claude/async-tasks")
RETROSPECTIVE = "task-retrospective.json"
MODEL_LANE = "model"
SESSIONS_LANE = "sessions"
TIMER_EVENT = "timer"
"""The event id of timed scans, whose comings and goings are logged only at debug level."""
IDLE_SECONDS = 600
"""How long a session that never ends must be silent before its transcript is read."""


class Submit(Protocol):
    def __call__(self, *new_jobs: NewJob) -> None: ...


class SessionSpan(msgspec.Struct, frozen=True):
    """A span of a session's time in one working tree."""

    worktree: str
    since: float
    until: float
    email: str
    """The author that the session's environment names, if any."""


class MadeCommit(msgspec.Struct, frozen=True):
    hash: str
    amends: str | None


def all_tasks(project: Project, event_id: str | None) -> NewJob:
    return _tasks(project, {"scan": True}, event_id)


def changed_tasks(project: Project, folders: Iterable[Path], event_id: str | None = None) -> NewJob:
    return _tasks(project, {"changed": {str(folder): True for folder in folders}}, event_id)


def insights(project: Project, event_id: str | None) -> NewJob:
    return NewJob(project.id, "insights", "insights", coalesce_key="insights", event_id=event_id)


def staleness(project: Project, event_id: str | None = None) -> NewJob:
    return NewJob(project.id, "truth", "truth", coalesce_key="truth", event_id=event_id)


def task_files(project: Project, event_id: str | None = None) -> NewJob:
    return NewJob(project.id, "task-files", "task-files", coalesce_key="", event_id=event_id)


def session_commits(project: Project, span: SessionSpan, event_id: str) -> NewJob:
    # A later event of the same span only moves its end.
    key = f"{span.worktree}@{span.since}"
    payload = msgspec.structs.asdict(span)
    return NewJob(project.id, "git", "session-commits", payload, None, key, event_id)


def commit(project: Project, made: MadeCommit, event_id: str | None) -> NewJob:
    payload = msgspec.structs.asdict(made) | {"root": project.path}
    return NewJob(project.id, "git", "commit", payload, f"commit:{made.hash}", None, event_id)


def history(project: Project, since: float | None) -> NewJob:
    """Read every author's commits since that time, or with None the recent ones."""
    payload = {"since": since, "root": project.path}
    return NewJob(project.id, "git", "history", payload, coalesce_key=f"since:{since}")


def archive(project: Project) -> NewJob:
    """Move the task files whose evidence is resolved out of the way."""
    return NewJob(project.id, "task-files", "archive", coalesce_key="archive")


def distil(project: Project) -> NewJob:
    """Have the background model read the project's evidence, if enough has gathered."""
    return NewJob(project.id, MODEL_LANE, "distil", coalesce_key="distil", event_id=TIMER_EVENT)


def session_note(project: Project, path: str | Path, event_id: str | None) -> NewJob:
    """Have sweeps look after a new session's transcript, in case the session never ends."""
    return NewJob(project.id, SESSIONS_LANE, "session-note", {"path": str(path)}, event_id=event_id)


def transcript(
    project: Project, path: str | Path, event_id: str | None, *, ended: bool = False
) -> NewJob:
    """Read what is new. Once a session has `ended`, sweeps stop looking at it."""
    payload = {"path": str(path), "ended": ended}
    return NewJob(project.id, SESSIONS_LANE, "transcript", payload, None, str(path), event_id)


def transcripts(
    project: Project, addresses: list[str], event_id: str | None, *, is_certain: bool
) -> NewJob:
    """Read several transcripts. Unless it `is_certain` that they are the project's, check first."""
    payload = {"paths": addresses, "is_certain": is_certain}
    return NewJob(project.id, SESSIONS_LANE, "transcript", payload, event_id=event_id)


def session_sweep(project: Project, since: float | None, first_learn: bool) -> NewJob:
    """Queue the transcripts of abandoned sessions or, for a `first_learn`, of past ones."""
    payload = {"first_learn": first_learn} | ({} if since is None else {"since": since})
    key = f"past@{since}" if first_learn else "abandoned"
    return NewJob(project.id, SESSIONS_LANE, "session-sweep", payload, coalesce_key=key)


def activity(project: Project, event_id: str | None) -> NewJob:
    """Read working time. It shares the transcripts' lane, so one job follows them all."""
    return NewJob(project.id, SESSIONS_LANE, "activity", {}, None, "activity", event_id)


def checkpoint(
    project: Project, worktree: str | Path, event_id: str | None, *, session: str = ""
) -> NewJob:
    # A lane of its own: the file could be overwritten while a long transcript is read.
    payload = {"worktree": str(worktree), "session": session}
    return NewJob(project.id, "checkpoints", "checkpoint", payload, None, str(worktree), event_id)


def _tasks(project: Project, payload: dict[str, Any], event_id: str | None = None) -> NewJob:
    return NewJob(project.id, "policy", "tasks", payload, coalesce_key="", event_id=event_id)
