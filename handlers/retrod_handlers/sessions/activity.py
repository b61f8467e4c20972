"""Keep the times of sessions and commits for timesheets, which outlive the transcripts."""

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from retrod_common import child
from retrod_common.git import GitError
from retrod_common.times import DAY
from retrod_handlers.contract import Context, Effect
from retrod_handlers.sessions.activity_reader import (
    ActivityChunk,
    ActivityKind,
    NewActivity,
    Timeline,
    TimeReader,
    commit_times,
    moment,
    pack,
    read_activity,
    read_project,
    unread,
)
from retrod_memory.projects import Project, Registry
from retrod_queue.database import Database
from retrod_queue.jobs import Job

_MARKS_KEPT_SECONDS = 90 * DAY
_COMMITS_READ_SECONDS = 30 * DAY

_SCHEMA = [
    """CREATE TABLE activity (  -- rows are only added; a moment that is in two counts once
        owner TEXT NOT NULL,  -- a project's id or, if it was not registered, its root
        first REAL NOT NULL,
        last REAL NOT NULL,
        moments BLOB NOT NULL,
        PRIMARY KEY (last, first, owner, moments)
    ) WITHOUT ROWID;
    CREATE TABLE activity_marks (path TEXT PRIMARY KEY, seen REAL NOT NULL, mark BLOB NOT NULL);"""
]


class Activity:
    """Reads new timestamps, and keeps them in its table."""

    kind = "activity"

    def __init__(self, db: Database, registry: Registry) -> None:
        self._db = db
        self._registry = registry
        db.migrate("activity", _SCHEMA)

    def run(self, job: Job, context: Context) -> Effect:
        reading = child.call(read_project, self._registry.all(), self._marks(), context.project)
        # Commits are kept too, since a squash takes them out of git.
        with suppress(GitError):
            for when in commit_times(context.project, time.time() - _COMMITS_READ_SECONDS):
                packed = pack([moment(when, ActivityKind.COMMIT)])
                reading.chunks.append(ActivityChunk(context.project.id, when, when, packed))
        return lambda: self._keep(reading)

    def take(self, project: Project, timelines: Mapping[str, Timeline]) -> None:
        """Keep the times from transcripts that were read for evidence, to save a second pass."""
        times = TimeReader(self._registry.all(), self._marks())
        for address, timeline in timelines.items():
            times.take(address, timeline, project)
        self._keep(times.reading)

    def catch_up(self, since: float) -> list[str]:
        """Read every project's transcripts, running sessions' too. Gives those that failed."""
        marks = self._marks()
        if not (versions := unread(marks, None, since)):
            return []
        reading = child.call(read_activity, self._registry.all(), marks, versions)
        self._keep(reading)
        return reading.unreadable

    def between(self, since: float, until: float) -> list[tuple[Project, bytes]]:
        """Packed moments, which may reach beyond either end."""
        query = "SELECT owner, moments FROM activity WHERE last >= ? AND first <= ?"
        rows = self._db.execute(query, [since, until])
        return [(self._project(owner), moments) for owner, moments in rows]

    def _project(self, owner: str) -> Project:
        return self._registry.get(owner) or self._registry.at(Path(owner)) or Project("", owner)

    def _marks(self) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT path, mark FROM activity_marks"))

    def _keep(self, reading: NewActivity) -> None:
        now, execute = time.time(), self._db.execute
        with self._db.transaction():
            for chunk in reading.chunks:
                execute("INSERT OR IGNORE INTO activity VALUES (?, ?, ?, ?)", chunk)
            for path, mark in reading.marks.items():
                execute("REPLACE INTO activity_marks VALUES (?, ?, ?)", [path, now, mark])
            execute("DELETE FROM activity_marks WHERE seen < ?", [now - _MARKS_KEPT_SECONDS])
