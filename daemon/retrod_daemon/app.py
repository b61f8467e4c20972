"""The core: it opens the database, queues and runs jobs, and scans projects."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from retrod_common import checkouts, logs, mounts
from retrod_common.errors import BadFile, RetrodError, message_of
from retrod_common.logs import job_fields, log
from retrod_daemon import erasure, recovery
from retrod_daemon.home import Home
from retrod_daemon.spool_consumer import SpoolConsumer
from retrod_daemon.wiring import Parts
from retrod_daemon.workers import Workers
from retrod_handlers import jobs
from retrod_handlers.contract import Effect
from retrod_memory.projects import Project
from retrod_queue.database import Database, is_damage
from retrod_queue.jobs import Job, NewJob

if TYPE_CHECKING:
    from retrod_daemon.watcher import Watcher


GRACE_SECONDS = 10
# Jobs queue further jobs. Following them without a bound, a wait under load would never end.
_GENERATIONS = 6


class Core(Parts):
    """The object that every job and call works through. Only the writer lock's holder has one."""

    def __init__(
        self,
        home: Home,
        watcher: Watcher | None = None,
        on_damage: Callable[[], None] = lambda: None,
        *,
        tolerates_bad_config: bool = False,
    ) -> None:
        """Open the state folder. Only the daemon has a `watcher`."""
        super().__init__(home, watcher, tolerates_bad_config)
        self.is_daemon = watcher is not None
        self._on_damage = on_damage
        self._log_file = logs.start(home.log, **msgspec.structs.asdict(self.config.log))
        try:
            self._open()
            if self.is_daemon:
                self.handlers.all()  # So that no hook waits for an import.
        except sqlite3.OperationalError as error:
            raise RetrodError(f"{home.database}: {error}. Check the disk's free space.") from None
        except sqlite3.DatabaseError as error:
            raise RetrodError(f"{home.database}: {error}. Run: retrod doctor") from None

    def _open(self) -> None:
        if not recovery.is_needed(self.home, has_projects=bool(self.registry.all())):
            try:
                return self._wire(check_database=self.is_daemon)
            except sqlite3.DatabaseError as error:
                if not is_damage(error):
                    raise
                if hasattr(self, "db"):
                    self.db.close()
        recovery.restore(self.home)
        return self._wire(check_database=False)

    def _wire(self, check_database: bool) -> None:
        db = self.db = Database(self.home.database, self._on_damage)
        if check_database:
            db.check()
        self._connect(db, self.submit)
        self.workers = Workers(
            db, self.queue, self.config.workers, self._handle, self.is_capture_blocked
        )
        erasure.screen_stored(db, self.home, self.config.exclude)
        self.spool_consumer = SpoolConsumer(
            self.home.spool,
            db,
            self.registry,
            self.recipients,
            self.command_log,
            self.submit,
            self.scan,
            self.is_capture_blocked,
        )

    def is_capture_blocked(self) -> bool:
        """Whether capture must wait, because the user's `exclude` may not be the one in use."""
        loaded = self.config_file.get()
        return isinstance(loaded, BadFile) or loaded.exclude != self.config.exclude

    def submit(self, *new_jobs: NewJob) -> None:
        with self.db.transaction():
            for new in new_jobs:
                if (job_id := self.queue.enqueue(new)) is not None:
                    parent = job_fields.get({}).get("job")
                    fields = {"kind": new.kind, "project": new.project, "event_id": new.event_id}
                    report = log.debug if new.event_id == jobs.TIMER_EVENT else log.info
                    report("job.queued", job=job_id, parent=parent, **fields)
        self.workers.nudge()

    def scan(self, project: Project, event_id: str | None = None) -> None:
        """Catch up with the disk. Watches are renewed first, so nothing falls between the two."""
        with self.isolated(project, "scan"):
            project = self.registry.refresh(project, time.time())
            self.follow(project)
            if project.state != "unwatched" and project.is_there:
                # A paused project's lessons are still given, so they are still checked.
                scan = self.handlers.scan if project.state == "watched" else self.staleness.scan
                self.submit(*scan(self.context(project), event_id))

    @contextmanager
    def isolated(self, project: Project, work: str) -> Iterator[None]:
        """Report a failure as this project's problem, so that it holds up no other project."""
        found = {}
        try:
            with suppress(mounts.Unreachable):
                yield
        except sqlite3.Error:
            raise
        except Exception as error:
            log.exception("project.failed", project=project.id, work=work)
            found[project.path] = f"its {work} failed, and is tried again: {message_of(error)}"
        self.problems.report(project.id, work, found)

    def wait_for_jobs(
        self, seconds: float | None, project: Project | None = None, lane: str | None = None
    ) -> bool:
        """Run until all that is queued now is handled. False if time runs out first.

        For one project, or one of its lanes, neither a failed job nor a model is waited for.
        """
        self.workers.start()
        deadline = None if seconds is None else time.monotonic() + seconds

        def is_handled(up_to: int) -> bool:
            if self.is_capture_blocked():
                raise self.config_file.problem() or RetrodError(
                    "The settings changed. Run it again."
                )
            lanes = self.queue.busy_lanes(up_to)
            if project is None:
                return all(mounts.is_hung(self.name_of(owner)) for owner, _ in lanes)
            if mounts.is_hung(project.root):
                raise mounts.Unreachable(project.root)
            lanes -= {(job.project, job.lane) for job in self.queue.failing()}
            lanes.discard((project.id, jobs.MODEL_LANE))
            return not any(owner == project.id and lane in (None, name) for owner, name in lanes)

        for _ in range(_GENERATIONS):
            so_far = partial(is_handled, self.queue.last_id())
            if not self.workers.wait_for(so_far, deadline and deadline - time.monotonic()):
                return False
        return True

    def finish_own_jobs(self, project: Project) -> None:
        """Have the files that follow from a command's change in place before the command ends."""
        for lane in ("policy", "insights", "task-files") if not self.is_capture_blocked() else ():
            self.wait_for_jobs(GRACE_SECONDS, project, lane)

    def name_of(self, project_id: str) -> str:
        project = self.registry.get(project_id)
        return str(project.root if project else Path(project_id))

    def close(self) -> None:
        if "model" in vars(self):  # Only if it has been built.
            self.model.stop()
        self.workers.stop(GRACE_SECONDS)
        self.db.close()
        self._log_file.close()

    def _handle(self, job: Job) -> Effect | None:
        project = self.registry.get(job.project)
        if project is None or job.kind not in self.handlers.kinds:
            raise RetrodError(f"Unknown project or kind. Run: retrod queue drop {job.id}")
        project = self._clone_for(job, project)
        job_fields.set({**job_fields.get(), "root": project.path})
        return self.handlers.get(job.kind).run(job, self.context(project))

    def _clone_for(self, job: Job, project: Project) -> Project:
        """The project as seen from the clone that the job names, if it names one."""
        folder = job.payload.get("root") or job.payload.get("worktree")
        if folder and len(project.roots) > 1:
            mounts.require_answer(folder)
            clone = self.registry.at(checkouts.locate(Path(folder)).root)
            project = clone if clone and clone.id == project.id else project
        mounts.require_answer(project.root)
        return project
