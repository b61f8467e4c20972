"""Delete expired records every hour, and back up the database every day."""

import sqlite3
import time
from contextlib import suppress
from itertools import product
from pathlib import Path

from retrod_common import files, mounts
from retrod_common.errors import BadFile
from retrod_common.logs import log
from retrod_common.times import DAY, WEEK
from retrod_daemon import recovery
from retrod_daemon.app import Core
from retrod_daemon.home import Home
from retrod_memory.projects import Project

_BOOKKEEPING = ("jobs", "lanes", "problems")


def tidy(core: Core) -> None:
    now = trusted_time(core.home)
    core.queue.prune(before=now - core.config.keep_finished_days * DAY)
    core.recipients.prune(now)
    core.command_log.prune(now)
    core.library.prune()
    core.spool_consumer.forget_sessions(before=now - 90 * DAY)
    core.spool_consumer.spool.sweep()
    recovery.forget_old(core.home, now)
    files.sweep(core.home.state, "**/")
    core.registry.keep_copy()
    gone = [project for project in core.registry.all() if not project.is_there]
    _forget_projects(core, gone)
    for project in core.registry.all():
        if not mounts.is_hung(project.root):
            with core.isolated(project, "upkeep"):
                _tidy_project(core, project, now)
    core.db.shrink()
    backup = core.home.backup
    if not backup.exists() or abs(time.time() - backup.stat().st_mtime) > DAY:
        try:
            core.db.back_up(backup)
        except sqlite3.DatabaseError as error:
            log.error("backup.failed", error=str(error))


def _tidy_project(core: Core, project: Project, now: float) -> None:
    core.handlers.prune(core.context(project), now)
    if tasks := core.tasks_of(project):
        for folder in {Path(output).parent for output in tasks.outputs}:
            files.sweep(folder)


def trusted_time(home: Home) -> float:
    """The time that everything expires by. It is never ahead of the clock.

    A leap of over a week may be a wrong clock, so it counts for nothing. If it was real, the
    time that follows counts double until the clock is reached.
    """
    now = time.time()
    try:
        trusted, seen = files.read_json(home.clock, tuple[float, float])
    except (FileNotFoundError, BadFile):
        trusted = seen = now
        with suppress(OSError):
            trusted = seen = min(now, home.backup.stat().st_mtime)
    if 0 < now - seen <= WEEK:
        trusted = max(trusted, min(now, trusted + 2 * (now - seen)))
    with suppress(OSError):  # Pruning is most needed when the disk is full.
        files.replace_json(home.clock, (trusted, now))
    return min(trusted, now)


def _forget_projects(core: Core, gone: list[Project]) -> None:
    """Drop the deleted projects of which nothing is kept: no file, no row, no choice."""
    tables = set(core.db.tables_with("project")).difference(_BOOKKEEPING) if gone else ()
    queries = (f"SELECT DISTINCT project FROM {table}" for table in tables)
    with_rows = {project for query in queries for (project,) in core.db.execute(query)}
    forgotten = [
        project
        for project in gone
        if not (project.pauses or project.state != "watched" or project.id in with_rows)
        and not files.names_in(core.registry.folder(project))
        and not any(mounts.is_hung(root) or mounts.is_folder(root) for root in project.roots)
    ]
    if forgotten:
        with core.db.transaction():
            for table, project in product(_BOOKKEEPING, forgotten):
                core.db.execute(f"DELETE FROM {table} WHERE project = ?", [project.id])
        core.registry.remove(forgotten)
        log.info("projects.forgotten", roots=[project.path for project in forgotten])
