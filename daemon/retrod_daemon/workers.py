"""Take jobs from the queue, and run each on a thread of its own."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from retrod_common.errors import RetrodError, message_of
from retrod_common.logs import job_fields, log
from retrod_common.mounts import Unreachable
from retrod_common.redact import redact
from retrod_handlers.contract import Effect
from retrod_handlers.jobs import TIMER_EVENT
from retrod_queue.database import Database
from retrod_queue.jobs import Job
from retrod_queue.queue import Queue

# A job that has run this long gives up its slot, so slow jobs cannot starve the other lanes.
SLOT_SECONDS = 0.25
# So many slow jobs can run beside those that hold a slot. One that is stuck counts as neither.
MOST_SLOW = 8
STUCK_SECONDS = 60.0
PAUSE_AFTER_FAULT_SECONDS = 1.0
UNREACHABLE_SECONDS = 15.0
# Monotonic waits stand still while a laptop sleeps, so a long one is taken in pieces.
LONGEST_WAIT_SECONDS = 60.0


class Workers:
    """Runs so many jobs at once. A slow one gives up its slot, and goes on beside the others."""

    def __init__(
        self,
        db: Database,
        queue: Queue,
        slots: int,
        handle: Callable[[Job], Effect | None],
        is_capture_blocked: Callable[[], bool] = bool,
    ) -> None:
        self._is_capture_blocked = is_capture_blocked
        self._db = db
        self._queue = queue
        self._slots = slots
        self._handle = handle
        self._running: dict[int, tuple[Job, float]] = {}
        self._nudged = threading.Event()
        self._progress = threading.Condition()
        self._stopping = threading.Event()
        self._dispatcher = threading.Thread(target=self._dispatch, name="dispatch", daemon=True)

    def start(self) -> None:
        if self._dispatcher.ident is None:
            for job in self._queue.recover():
                log.warning("job.recovered", job=job.id, kind=job.kind, attempt=job.attempts)
            self._dispatcher.start()

    def is_alive(self) -> bool:
        return self._dispatcher.is_alive()

    def nudge(self) -> None:
        """Say that the queue has changed."""
        self._nudged.set()

    def wait_for(self, condition: Callable[[], bool], seconds: float | None) -> bool:
        """Wait until the condition holds. It is looked at again whenever a job ends."""
        with self._progress:
            return self._progress.wait_for(condition, seconds)

    def stop(self, grace_seconds: float) -> None:
        """Let running jobs finish. One that takes too long waits again, at no cost to it."""
        self._stopping.set()
        self.nudge()
        if self._dispatcher.is_alive():
            self._dispatcher.join()
        self.wait_for(lambda: not self._running, grace_seconds)
        for job, _ in list(self._running.values()):
            with suppress(sqlite3.Error):  # The next start recovers it instead.
                self._queue.put_back(job)

    def _dispatch(self) -> None:
        while not self._stopping.is_set():
            self._nudged.clear()
            try:
                wait = self._fill_slots()
            except Exception:
                log.exception("queue.failed")
                wait = PAUSE_AFTER_FAULT_SECONDS
                with self._progress:
                    self._progress.notify_all()  # Whoever waits may meet the same fault.
            if not self._stopping.is_set():
                self._nudged.wait(wait)

    def _fill_slots(self) -> float | None:
        """Start every job that can start, and return how long there is nothing more to do."""
        if self._is_capture_blocked():
            with self._progress:
                self._progress.notify_all()  # Whoever waits for a job would wait in vain.
            return PAUSE_AFTER_FAULT_SECONDS
        now = time.monotonic()
        ages = [now - started for _, started in list(self._running.values())]
        quick = sum(age < SLOT_SECONDS for age in ages)
        slow = sum(SLOT_SECONDS <= age < STUCK_SECONDS for age in ages)
        free = self._slots - quick - max(slow - MOST_SLOW, 0)
        jobs = self._queue.claim_up_to(free)
        for job in jobs:
            self._running[job.id] = job, now
            try:
                threading.Thread(target=self._work, args=[job], daemon=True).start()
            except RuntimeError:  # The system has no threads left.
                del self._running[job.id]
                self._queue.put_back(job, PAUSE_AFTER_FAULT_SECONDS)
        if len(jobs) >= free:
            return SLOT_SECONDS / 2
        due = self._queue.seconds_until_due()
        return None if due is None else min(due, LONGEST_WAIT_SECONDS)

    def _work(self, job: Job) -> None:
        job_fields.set(
            {"job": job.id, "kind": job.kind, "project": job.project, "event_id": job.event_id}
        )
        started = time.monotonic()
        try:
            effect = self._handle(job)
            with self._db.transaction():
                if self._queue.ack(job) and effect:
                    effect()
                self._supersede(job)
            report = log.debug if job.event_id == TIMER_EVENT else log.info
            report("job.done", attempt=job.attempts, duration_ms=_since(started))
        except Unreachable:
            with suppress(sqlite3.Error):
                self._queue.put_back(job, UNREACHABLE_SECONDS)
        except BaseException as error:  # Even SystemExit, or the lane would be held for ever.
            self._record_failure(job, error, started)
        with self._progress:
            # With no wait between attempts, the next one may be running already.
            if self._running.get(job.id, (None,))[0] is job:
                del self._running[job.id]
            self._progress.notify_all()
        self.nudge()

    def _supersede(self, job: Job) -> None:
        """Drop the dead jobs that this one replaces, or each scan could leave one."""
        self._queue.supersede(job, whatever_payload="scan" in job.payload)

    def _record_failure(self, job: Job, error: BaseException, started: float) -> None:
        expected = isinstance(error, RetrodError | OSError)
        cause = redact(message_of(error) if expected else repr(error))
        if not expected:
            self._db.check()  # A handler's own connection may have met damage.
        # A full disk fails the job and then this record of it. The lane is held until it is made.
        while True:
            try:
                with self._db.transaction():
                    if (state := self._queue.fail(job, cause)) == "dead":
                        self._supersede(job)
                break
            except Exception:
                if self._db.is_damaged or self._stopping.wait(PAUSE_AFTER_FAULT_SECONDS):
                    return
        report, event = (log.error, "job.dead") if state == "dead" else (log.warning, "job.failed")
        trace = None if expected else error
        report(
            event, attempt=job.attempts, error=cause, duration_ms=_since(started), exc_info=trace
        )


def _since(started: float) -> float:
    return round((time.monotonic() - started) * 1000, 1)
