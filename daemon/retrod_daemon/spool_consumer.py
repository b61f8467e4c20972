"""Turn the events that hooks left in the spool into jobs."""

import errno
import math
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from retrod_agents.event import Event, Moment
from retrod_common import mounts
from retrod_common.checkouts import Checkout
from retrod_common.logs import log
from retrod_daemon import events
from retrod_daemon.events import BadEvent
from retrod_handlers import jobs
from retrod_memory.projects import Project, Registry
from retrod_queue.database import Database, is_damage
from retrod_queue.jobs import NewJob
from retrod_queue.spool import Spool, Spooled
from retrod_services.delivery.recipients import Recipients
from retrod_services.reports.command_log import CommandLog

_SCHEMA = [
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY,
        started REAL NOT NULL,  -- of this run: a resumed session keeps its id
        seen REAL NOT NULL
    ) WITHOUT ROWID;"""
]
# How long before its hook a tool call may have ended, when the session's start was missed.
_HOOK_DELAY_SECONDS = 2


class _Arrival(NamedTuple):
    event: Event
    time: float
    project: Project
    checkout: Checkout
    worked_in: list[tuple[Project, Path]]


class SpoolConsumer:
    def __init__(
        self,
        spool: Path,
        db: Database,
        registry: Registry,
        recipients: Recipients,
        command_log: CommandLog,
        submit: jobs.Submit,
        scan: Callable[[Project, str], None],
        is_capture_blocked: Callable[[], bool],
    ) -> None:
        self._is_capture_blocked = is_capture_blocked
        self.spool = Spool(spool)
        self._recipients = recipients
        self._command_log = command_log
        self._db = db
        self._registry = registry
        self._submit = submit
        self._scan = scan
        self._lock = threading.Lock()
        db.migrate("sessions", _SCHEMA)

    def drain(self, seconds: float = math.inf) -> bool:
        """Queue what is spooled. False if time runs out first.

        A file goes only once its jobs commit, so it may be read twice.
        """
        with self._lock:
            deadline = time.monotonic() + seconds
            for batch in self.spool.batches():
                if self._is_capture_blocked():
                    break
                arrivals = []
                require_answer = cache(mounts.require_answer)
                for spooled in list(batch):
                    with _refusing(spooled.name):
                        try:
                            arrivals.append(self._receive(spooled, require_answer))
                        except mounts.Unreachable:
                            batch.remove(spooled)  # It waits in the spool for its mount.
                with self._db.transaction():
                    for arrival in filter(None, arrivals):
                        with _refusing(arrival.event.id):
                            self._queue_work(arrival)
                            self._command_log.note(arrival.event, arrival.time, arrival.project)
                self.spool.remove(batch)
                if time.monotonic() > deadline:
                    return False
        return True

    def forget_sessions(self, before: float) -> None:
        self._db.execute("DELETE FROM sessions WHERE seen < ?", [before])

    def _receive(self, spooled: Spooled, require_answer: Callable[[str], None]) -> _Arrival | None:
        """Log the event and catch up with its project, unless nothing of it is to be kept."""
        event = events.parse(spooled.data)
        require_answer(event.cwd)
        require_answer(event.launch_folder or event.cwd)
        project, checkout = events.project_of(event, self._registry)
        if event.moment is Moment.START:
            self._recipients.note_start(event)
        # A time still to come was noted before the clock was set back, and says nothing of now.
        if project.state != "watched" or spooled.written < project.resumed <= time.time():
            return None
        name, session = event.name, event.session
        log.info(
            "event.received", event_id=event.id, hook=name, session=session, project=project.id
        )
        if event.moment is Moment.START:
            project = self._note_memory_name(project, event)
            self._scan(project, event.id)
        places = events.worktrees_used(event, project, checkout, self._registry)
        return _Arrival(event, spooled.written, project, checkout, places)

    def _queue_work(self, arrival: _Arrival) -> None:
        event, when, project, checkout, worked_in = arrival
        is_start = event.moment is Moment.START and event.start != "compact"
        earliest = when if is_start else when - event.tool.seconds - _HOOK_DELAY_SECONDS
        # Events can come out of order, and the clock can go back. A stretch never shrinks.
        [(started, seen)] = self._db.execute(
            """INSERT INTO sessions VALUES (:id, :earliest, :when) ON CONFLICT DO UPDATE
               SET seen = iif(:is_start, :when, max(seen, :when)),
                   started = iif(:is_start, :when, started) RETURNING started, seen""",
            {"id": event.session, "earliest": earliest, "when": when, "is_start": is_start},
        )
        self._submit(*_session_jobs(event, project, checkout))
        if is_start:
            return
        email = event.environment.get("GIT_AUTHOR_EMAIL", "")
        for owner, worktree in worked_in:
            since, until = max(started, owner.resumed), seen
            if since > time.time():  # The clock went back, so only this call's span is known.
                since, until = earliest, when
            stretch = jobs.SessionSpan(str(worktree), since, until, email)
            self._submit(jobs.session_commits(owner, stretch, event.id))

    def _note_memory_name(self, project: Project, event: Event) -> Project:
        name = event.memory_name
        if name in (project.claude_name, "", ".", ".."):
            return project
        return self._registry.update(project, claude_name=name)


@contextmanager
def _refusing(event_id: str) -> Iterator[None]:
    """Log and drop an event that can never be handled. A failing disk is still an error."""
    try:
        yield
    except BadEvent as error:
        log.warning("event.refused", event_id=event_id, error=str(error))
    except Exception as error:
        is_disks = isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG
        if is_disks or isinstance(error, sqlite3.OperationalError) or is_damage(error):
            raise
        log.exception("event.refused", event_id=event_id, error=repr(error))


def _session_jobs(event: Event, project: Project, checkout: Checkout) -> list[NewJob]:
    moment, transcript = event.moment, event.transcript
    if moment is Moment.TURN_END:
        return [jobs.checkpoint(project, checkout.worktree, event.id, session=event.session)]
    if transcript and moment is Moment.START:
        return [jobs.session_note(project, transcript, event.id)]
    if transcript and moment in (Moment.COMPACTION, Moment.END):
        ended = moment is Moment.END
        return [jobs.transcript(project, transcript, event.id, ended=ended)]
    return []
