"""Report how retrod is doing, and what to do about anything that is wrong."""

import os
import shlex
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import retrod_daemon
from retrod_agents import loaded_views
from retrod_common import files, mounts
from retrod_common.glossary import MEANINGS
from retrod_daemon import recovery
from retrod_daemon.api import Caller, Problem, lesson_details, model, problem, projects, queue
from retrod_daemon.app import Core
from retrod_memory import sharing
from retrod_memory.lessons.layout import FOLDERS
from retrod_memory.lessons.memory import Memory
from retrod_memory.projects import Project
from retrod_services.delivery import guards


def ping(core: Core) -> str:
    return retrod_daemon.__version__


def identity(core: Core) -> dict[str, object]:
    from retrod_daemon import environment  # It imports every agent's adapter.

    return environment.identity()


def denied_folders(core: Core, folder: str) -> list[str]:
    """The folders that the daemon may not list, among this one and the watched projects."""
    denied = []
    for root in sorted({folder, *(p.path for p in core.registry.all() if p.state == "watched")}):
        with suppress(OSError, mounts.Unreachable):
            mounts.require_answer(root)
            try:
                os.listdir(root)
            except PermissionError:
                denied.append(root)
    return denied


def status(core: Core, hub: str = "") -> Generator[dict[str, int], None, dict[str, Any]]:
    """Report on the daemon, the queue, the model and each project.

    Every project's lessons are read. Progress tells the caller that the daemon is not stuck.
    """
    is_there: dict[Project, bool] = {}
    contradictions: dict[str, str] = {}
    lines = about_lessons(core, core.library.memory(hub=hub), None)
    for done, project in enumerate(core.registry.all()):
        yield {"projects": done}
        is_there[project] = project.is_there
        if is_there[project] and project.state != "unwatched":
            memory = core.library.memory(project, project.root, hub)
            lines += about_lessons(core, memory, project.root)
            fix = f"retrod -C {shlex.quote(project.path)} review"
            contradictions |= dict.fromkeys(lesson_details.contradictions(memory), fix)
    pid = os.getpid() if core.is_daemon else None
    return {
        "daemon": {"running": core.is_daemon, "pid": pid, "version": retrod_daemon.__version__},
        "queue": queue.counts(core),
        "projects": [
            {
                "id": p.id,
                "root": p.path,
                "state": p.state,
                "pending": core.evidence.count(p.id),
                "proposals": _own_proposals(core, p, hub),
            }
            for p in is_there
            if is_there[p] or _is_worth_listing(core, p)
        ],
        "model": model.show(core),
        "problems": [
            *_losses(core),
            *_problems(core, is_there),
            *model.problems(core),
            *(problem(what, fix, is_fault=True) for what, fix in contradictions.items()),
            *(problem(line) for line in dict.fromkeys(lines)),
        ],
    }


def proposals_elsewhere(core: Core, caller: Caller) -> dict[str, int]:
    """How many proposals wait in each other project that has any, by its folder."""
    own = projects.find(core, caller.folder)
    counts = {p.path: _own_proposals(core, p, caller.hub) for p in core.registry.all() if p != own}
    return {root: number for root, number in counts.items() if number}


def _own_proposals(core: Core, project: Project, hub: str) -> int:
    """Count a project's proposals, without those that are for all projects."""
    has_files = files.names_in(core.registry.folder(project) / FOLDERS["proposed"])
    if not (has_files and project.state != "unwatched" and project.is_there):
        return 0
    waiting = core.library.memory(project, project.root, hub).proposals()
    return sum(each.scope != "operator" for each in waiting)


def _is_worth_listing(core: Core, project: Project) -> bool:
    """Whether to list a project whose folder is gone: only if something of it could be missed."""
    return bool(
        project.state != "watched"
        or files.names_in(core.registry.folder(project))
        or core.evidence.count(project.id)
        or mounts.is_hung(project.root)
    )


def next_step(core: Core, folder: str) -> dict[str, str]:
    """What bare `retrod` and `retrod learn` both suggest. `fix` is empty if there is nothing."""
    project = projects.find(core, folder)
    if project and project.state != "watched":
        fix = "retrod resume" if project.state == "paused" else "retrod watch"
        return {"what": f"This project is {project.state}: {MEANINGS[project.state]}.", "fix": fix}
    if project is None or not project.has_learned:
        return {"what": "retrod has not read this project's history yet.", "fix": "retrod learn"}
    if core.library.memory(project, project.root).proposals():
        return {"what": "Proposals wait for your decision.", "fix": "retrod review"}
    if model.has_unread(core, project.id):
        what = "A model can draw lessons from this project's sessions and commits."
        return {"what": what, "fix": "retrod learn --distil"}
    return {"what": "All is well, and nothing needs you.", "fix": ""}


def problems(core: Core, project_id: str) -> list[Problem]:
    """What is wrong in one project, without reading its lessons."""
    project = core.registry.get(project_id)
    return _problems(core, {project: project.is_there} if project else {})


def _problems(core: Core, is_there: dict[Project, bool]) -> list[Problem]:
    projects = {project.id: project for project in is_there if project.state != "unwatched"}
    found = []
    if error := core.config_file.problem():
        found.append(
            problem(f"Nothing is learned until the settings are corrected. {error}", is_fault=True)
        )
    for job in core.queue.failed():
        if job.project in projects:
            state = (
                "has failed every attempt"
                if job.state == "dead"
                else "has failed and will be tried again"
            )
            what = f"Job {job.id} ({job.kind}, {projects[job.project].root}) {state}: {job.error}"
            found.append(problem(what, f"retrod queue retry {job.id}", is_fault=True))
    for project in projects.values():
        root = shlex.quote(project.path)
        if is_there[project]:
            if what := core.vault.status(core.context(project)):
                found.append(problem(what))
        elif mounts.is_hung(project.root):
            found.append(problem(str(mounts.Unreachable(root)), is_fault=True))
        elif _is_worth_listing(core, project):
            step = f"If it has moved, run `retrod watch --moved-from {root}` in its new folder."
            step += " If not, unwatch it." if project.roots else ""
            is_replaced = not project.roots and mounts.is_folder(project.path)
            fate = "now holds another project" if is_replaced else "is gone or cannot be read"
            what = f"{root} {fate}. {step}"
            found.append(problem(what, f"retrod unwatch {root}" if project.roots else ""))
    for owner, file, cause in core.problems.all():
        if owner in projects:
            found.append(problem(f"{file}: {cause}"))
    return found


def _losses(core: Core) -> list[Problem]:
    return [
        problem(note, f"rm -r {shlex.quote(str(folder))}  # to dismiss")
        for folder, note in recovery.notes(core.home).items()
    ]


def about_lessons(core: Core, memory: Memory, worktree: Path | None) -> list[str]:
    """Files that are left out, guards that wait, stale views, and a briefing that overflows."""
    lines = list(map(str, memory.problems()))
    for guard in guards.listed(memory):
        if guard.state == "waiting":
            step = f"retrod guard {shlex.quote(guard.id)} --approve"
            lines.append(f"{guard.file}: has a guard that waits for your approval. Run: {step}")
    if worktree:
        shown = partial(core.staleness.for_views, memory.project, worktree, memory.hub)
        for file in sharing.stale_rules(worktree, shown):
            lines.append(f"{file}: no longer matches the shared lessons. Run: retrod share")
        lines += _still_loaded(core, memory, worktree)
        lines += lesson_details.overflow(core, memory, worktree)
    return lines


def still_loaded(core: Core, caller: Caller) -> list[str]:
    """The shared lessons that retrod no longer gives here, and that Claude Code loads by itself."""
    return _still_loaded(
        core, projects.visible_to(core, caller).memory, projects.worktree_of(caller.folder)
    )


def _still_loaded(core: Core, memory: Memory, worktree: Path) -> list[str]:
    if not (memory.project and memory.shared_files()):
        return []
    given = {lesson.id for lesson in core.staleness.given(memory.project, worktree, memory.hub)}
    active = {lesson.id for lesson in memory.active()}
    return [
        f"{view}: Claude Code still loads {lesson.id} from here. "
        + (
            "It is withheld. Run: retrod share"
            if lesson.id in active
            else f"To drop it for the whole team, delete {lesson.file}, then run: retrod share"
        )
        for lesson in memory.shared_files()
        if lesson.id not in given
        for view in loaded_views.still_in(lesson)
    ]
