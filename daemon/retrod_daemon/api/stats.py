"""Report whether the lessons work, and what they cost."""

import time
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from retrod_agents import loaded_views as views
from retrod_common import child
from retrod_daemon.api import Caller, lesson_details, projects
from retrod_daemon.app import Core
from retrod_handlers.evidence.repeats import Repeats
from retrod_handlers.retrospectives.policies import draft_policy, with_pins
from retrod_handlers.retrospectives.record import Tables, read_record
from retrod_handlers.retrospectives.sources import Sources
from retrod_handlers.worktree_memory import WorktreeMemory, is_standing
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project
from retrod_memory.recall.index import Index
from retrod_services.reports import lesson_stats, project_stats
from retrod_services.reports.lesson_stats import LATEST, LessonRow, LessonStats
from retrod_services.reports.project_stats import figures

_MOST_HIGHLIGHTS = 20


def overview(core: Core, caller: Caller, with_idle: bool = True) -> dict[str, Any]:
    """The project's totals and series, and a row for each active lesson, the most shown first."""
    found = _overview(core, caller, is_brief=False)
    rows = found["lessons"]
    told = [row for row in rows if with_idle or not row.is_idle]
    return found | {"lessons": told, "lesson_count": len(rows)}


def highlights(core: Core, caller: Caller) -> dict[str, Any]:
    """The same for a page: only the lessons that have come up most often."""
    found = _overview(core, caller, is_brief=True)
    rows = found.pop("lessons")
    for row in rows:
        row.mistakes.pop("guard", None)  # A guard stops an agent that obeys its lesson too.
    rows = sorted(filter(_times, rows), key=_times, reverse=True)
    return found | {"recurring": rows[:_MOST_HIGHLIGHTS]}


def _times(row: LessonRow) -> int:
    made = sum(each.before + each.after for each in row.mistakes.values())
    return max(made, sum(row.seen.values()))


def policy(core: Core, folder: str) -> dict[str, Any] | None:
    """The policy as the tasks now give it, and whether that is the one that has been written."""
    project = projects.require(core, folder)
    if not _has_tasks(core, project):
        return None
    own, roots = core.registry.folder(project), (project.root, *project.roots[1:])
    number, tables = _held_policy(roots, own, _tasks_state(core, project))
    written = read_record(own).tables
    is_written = bool(written) and all(
        getattr(written, name) == getattr(tables, name) for name in ("model_policy", "skip_policy")
    )
    shown = msgspec.structs.asdict(with_pins(tables, Sources(project.root)))
    return shown | {"tasks": number, "is_written": is_written} if number else None


def _overview(core: Core, caller: Caller, is_brief: bool) -> dict[str, Any]:
    project, visible = projects.require(core, caller.folder), projects.visible_to(core, caller)
    scored, withheld = _prepare(core, caller, project, visible, may_be_held=is_brief)
    now, is_loaded = time.time(), _loaded_by_agents(visible)
    ledger = core.ledger.history(project.id)
    calls = [(now - age, count, tokens) for age, count, tokens in ledger]
    repeats = Repeats(core.db, core.evidence, project.id)
    with core.db.reader() as reader:
        report = LessonStats(reader, project.id, scored, withheld, repeats)
        wanted = (
            each for each in visible.memory.active() if not is_brief or report.has_come_up(each)
        )
        rows = [report.row(lesson, now, is_loaded) for lesson in wanted]
        totals = figures(reader, project.id, calls, scored.scored)
    rows.sort(key=lambda row: (-row.shown, -len(row.mistakes), row.id))
    return {"project": project.path, **totals, "lessons": rows}


def lesson(core: Core, caller: Caller, name: str) -> dict[str, Any]:
    """One lesson's row, with its latest showings and mistakes, and both as series."""
    project, visible = projects.require(core, caller.folder), projects.visible_to(core, caller)
    found = visible.memory.get(name)
    scored, withheld = _prepare(core, caller, project, visible)
    repeats = Repeats(core.db, core.evidence, project.id)
    with core.db.reader() as reader:
        report = LessonStats(reader, project.id, scored, withheld, repeats)
        details = report.details(found, report.row(found, time.time(), _loaded_by_agents(visible)))
    return details | {"latest_showings": core.recipients.history(project.id, LATEST, found.id)}


def _prepare(
    core: Core, caller: Caller, project: Project, visible: WorktreeMemory, may_be_held: bool = False
) -> tuple[project_stats.ScoredTasks, dict[str, str]]:
    core.spool_consumer.drain()
    withheld = lesson_details.withheld(core, caller)
    active = visible.memory.active()
    index = cache(lambda: Index(active, visible.knowledge().index))
    lesson_stats.match_errors(core.db, project.id, active, index)
    if not _has_tasks(core, project):
        return project_stats.ScoredTasks([], {}), withheld
    rules = [each for each in active if each.is_prevention_rule and each.category]
    roots = (project.root, *project.roots[1:])
    if may_be_held:
        return _held_tasks(roots, msgspec.json.encode(rules), _tasks_state(core, project)), withheld
    return _read_tasks(roots, rules), withheld


def _read_tasks(roots: tuple[Path, ...], rules: list[Lesson]) -> project_stats.ScoredTasks:
    """Score the project's tasks.

    With rules, the audit reports are read too, which is heavy work.
    """
    return (
        child.call(project_stats.score_tasks, roots, rules)
        if rules
        else project_stats.score_tasks(roots, rules)
    )


def _has_tasks(core: Core, project: Project) -> bool:
    return bool(core.tasks_of(project)) or (project.root / ".dynos").is_dir()


def _tasks_state(core: Core, project: Project) -> tuple[int, str]:
    """A value that changes when the retrospectives do, or what the job wrote."""
    on_disk = Sources(project.root, *project.roots[1:]).survey().fingerprint()
    return on_disk, read_record(core.registry.folder(project)).digest


@lru_cache(maxsize=8)
def _held_policy(
    roots: tuple[Path, ...], folder: Path, state: tuple[int, str]
) -> tuple[int, Tables]:
    return child.call(draft_policy, roots, folder)


@lru_cache(maxsize=8)
def _held_tasks(
    roots: tuple[Path, ...], rules: bytes, state: tuple[int, str]
) -> project_stats.ScoredTasks:
    return _read_tasks(roots, msgspec.json.decode(rules, type=list[Lesson]))


def _loaded_by_agents(visible: WorktreeMemory) -> Callable[[Lesson], bool]:
    known = cache(visible.knowledge)

    def is_loaded(lesson: Lesson) -> bool:
        is_in_view = views.on_touch(lesson) or views.at_start(lesson, None)
        return bool(is_standing(lesson) or is_in_view or known().file_that_says(lesson))

    return is_loaded
