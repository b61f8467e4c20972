"""List the queue's jobs, wait for them, and retry or drop those that are stuck."""

import time
from collections.abc import Callable
from typing import Any

import msgspec

from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_daemon.app import Core
from retrod_queue.jobs import Job, JobState


def counts(core: Core) -> dict[str, int]:
    states: list[JobState] = ["waiting", "running", "dead"]
    spooled = core.spool_consumer.spool.count()
    return {"spooled": spooled} | {state: core.queue.count(state) for state in states}


def jobs(core: Core, states: list[JobState], limit: int) -> list[dict[str, Any]]:
    return [describe(core, job) for job in core.queue.jobs(states, limit)]


def retry(core: Core, ids: list[int] | None) -> list[dict[str, Any]]:
    """Revive these jobs, or with None every job that is dead or failing."""
    chosen = core.queue.jobs(["dead"]) + core.queue.failing() if ids is None else _get(core, ids)
    return _apply(core, core.queue.revive, chosen, "job.revived")


def drop(core: Core, ids: list[int] | None) -> list[dict[str, Any]]:
    """Give up on these jobs, or with None on every dead one."""
    chosen = core.queue.jobs(["dead"]) if ids is None else _get(core, ids)
    return _apply(core, core.queue.drop, chosen, "job.dropped")


def wait(core: Core, timeout: float | None) -> dict[str, int]:
    core.spool_consumer.drain()
    for project in core.registry.all():
        core.scan(project)
    started = time.monotonic()
    if not core.wait_for_jobs(timeout):
        raise RetrodError(f"Jobs remain after {timeout:g} s. To see them, run: retrod queue list")
    left = None if timeout is None else timeout - (time.monotonic() - started)
    core.model.queue_due(at_once=True)
    if not core.wait_for_jobs(left):
        raise RetrodError(f"The model is still at work after {timeout:g} s. See: retrod model")
    return counts(core)


def _get(core: Core, ids: list[int]) -> list[Job]:
    found = []
    for job_id in ids:
        job = core.queue.get(job_id)
        if job is None or job.state not in ("dead", "waiting"):
            state = job.state if job else "unknown"
            raise RetrodError(f"Job {job_id} is {state}. To see the jobs, run: retrod queue list")
        found.append(job)
    return found


def _apply(
    core: Core, action: Callable[[Job], None], chosen: list[Job], event: str
) -> list[dict[str, Any]]:
    with core.db.transaction():
        for job in chosen:
            action(job)
            log.info(event, job=job.id, kind=job.kind, project=job.project)
    core.workers.nudge()
    return [describe(core, job) for job in chosen]


def describe(core: Core, job: Job) -> dict[str, Any]:
    return msgspec.structs.asdict(job) | {"root": core.name_of(job.project)}
