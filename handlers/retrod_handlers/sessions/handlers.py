"""The jobs that turn sessions into evidence."""

import math
import time
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from retrod_agents import transcripts
from retrod_common import child, files
from retrod_common.errors import BadFile
from retrod_common.logs import log
from retrod_handlers import jobs
from retrod_handlers.contract import Context, Effect, HandlerDeps
from retrod_handlers.evidence.entry import Evidence
from retrod_handlers.sessions import agent_reports, reader
from retrod_handlers.sessions.activity import Activity
from retrod_handlers.sessions.bookmarks import Bookmark, Bookmarks
from retrod_handlers.sessions.scrub import SessionScrubber
from retrod_memory.projects import Project
from retrod_queue.jobs import Job, NewJob

_BATCH = 100
"""Transcripts for one child process, and for one transaction."""
_PROBLEMS = "transcripts"


class SessionStarts:
    """Records that a session has started, so that sweeps look after its transcript."""

    kind = "session-note"

    def __init__(self, bookmarks: Bookmarks) -> None:
        self._bookmarks = bookmarks

    def run(self, job: Job, context: Context) -> Effect | None:
        address = job.payload["path"]
        if not transcripts.reader_of(address):
            return None
        return lambda: self._bookmarks.set_open(job.project, address, True)


class Transcripts:
    """Reads what is new in transcripts, and stores its evidence."""

    kind = "transcript"

    def __init__(self, deps: HandlerDeps, bookmarks: Bookmarks, activity: Activity) -> None:
        self._deps = deps
        self._activity = activity
        self._bookmarks = bookmarks

    def run(self, job: Job, context: Context) -> Effect | None:
        deps, named = self._deps, job.payload.get("path")
        if named and not transcripts.reader_of(named):
            cause = "is not in the folder of an agent that retrod knows. Run: retrod install"
            log.warning("file.skipped", file=named, cause=cause)
            return None
        versions, marks = {}, {}
        for address in job.payload.get("paths", [named]):
            bookmark = self._bookmarks.get(job.project, address)
            version = transcripts.version(address)
            if version and version.checksum != bookmark.version:
                versions[address], marks[address] = version.checksum, bookmark.marks
        scope, is_certain = deps.scope(context.project), job.payload.get("is_certain", True)
        readings = child.call(reader.read_sessions, scope, marks, is_certain) if marks else {}

        def record() -> None:
            for address, reading in readings.items():
                reading = reading.without(partial(deps.evidence.erased.is_in, job.project))
                self._store(job.project, reading)
                bookmark = Bookmark(versions[address], reading.marks)
                self._bookmarks.save(job.project, address, bookmark)
            if readings:
                timelines = {
                    address: each.timeline for address, each in readings.items() if each.timeline
                }
                self._activity.take(context.project, timelines)
                deps.submit(jobs.activity(context.project, job.event_id))
            if skipped := {name: each.problem for name, each in readings.items() if each.problem}:
                deps.problems.report(job.project, _PROBLEMS, skipped)
            if named and job.payload["ended"]:
                self._bookmarks.set_open(job.project, named, False)

        return record

    def _store(self, project: str, reading: reader.TranscriptReading) -> None:
        evidence = self._deps.evidence
        for entry in reading.entries:
            known = evidence.get(project, entry.id)
            # One that another session gave first is a copy, made by a resume or a fork.
            if not known or (known.state == "pending" and _is_same_session(known, entry)):
                evidence.put(project, entry)
        if reading.session:
            self._deps.history.add(project, reading.session)


def _is_same_session(known: Evidence, entry: Evidence) -> bool:
    return known.about.get("session") in (None, "", entry.about["session"])


class Sweeps:
    """Finds transcripts that no hook will report: of abandoned sessions, and of past ones."""

    kind = "session-sweep"

    def __init__(self, deps: HandlerDeps, bookmarks: Bookmarks) -> None:
        self._deps = deps
        self._bookmarks = bookmarks

    def scan(self, context: Context, event_id: str | None) -> list[NewJob]:
        sweep = jobs.session_sweep(context.project, None, first_learn=False)
        return [replace(sweep, event_id=event_id)]

    def learn(self, context: Context, since: float | None) -> list[NewJob]:
        return [jobs.session_sweep(context.project, since, first_learn=True)]

    def prune(self, context: Context, now: float) -> None:
        self._bookmarks.expire(context.project.id, now)
        self._deps.history.expire(context.project.id, now)

    def run(self, job: Job, context: Context) -> Effect:
        project, is_learn = context.project, job.payload["first_learn"]
        if is_learn:
            found = transcripts.find(project, job.payload.get("since", 0))
            read = [(each, self._bookmarks.get(project.id, each).version) for each in found]
            idle_since = math.inf
        else:
            read = self._bookmarks.open_sessions(project.id)
            idle_since = time.time() - jobs.IDLE_SECONDS
        unread = [
            address
            for address, checksum in read
            if (version := transcripts.version(address))
            and version.checksum != checksum
            and version.written < idle_since
        ]

        def record() -> None:
            for start in range(0, len(unread), _BATCH):
                batch = unread[start : start + _BATCH]
                self._deps.submit(
                    jobs.transcripts(project, batch, job.event_id, is_certain=not is_learn)
                )
            if is_learn:
                self._deps.problems.report(project.id, _PROBLEMS, {})

        return record


class Checkpoints:
    """Reads the files in which some agents sum up their work before they stop."""

    kind = "checkpoint"

    def __init__(self, deps: HandlerDeps) -> None:
        self._deps = deps

    def run(self, job: Job, context: Context) -> Effect:
        deps, top = self._deps, Path(job.payload["worktree"])
        entries, skipped = [], {}
        for file in top.glob(".claude/completion-checkpoint*.json"):
            try:
                entries.append(self._read(file, top, context.project, job.payload["session"]))
            except FileNotFoundError:
                pass
            except BadFile as error:
                skipped[str(file)] = error.cause

        def record() -> None:
            for entry in entries:
                if entry and not deps.evidence.get(job.project, entry.id):
                    deps.evidence.put(job.project, entry)
            deps.problems.report(job.project, self.kind, skipped)

        return record

    def _read(self, file: Path, top: Path, project: Project, session: str) -> Evidence | None:
        scrub, written = SessionScrubber(self._deps.scope(project)), file.lstat().st_mtime
        is_wanted = agent_reports.CHECKPOINT_FILE.search(str(file)) and files.is_inside(
            file.parent, top
        )
        if not is_wanted or scrub.withholds_file(str(file), "", written):
            return None
        if draft := files.read_json(file, agent_reports.Checkpoint).draft(scrub):
            draft.when = written
        return draft.evidence(session=session) if draft else None
