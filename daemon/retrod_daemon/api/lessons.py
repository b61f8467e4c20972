"""Add, list, change, review and share lessons."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from retrod_agents import adapters, loaded_views
from retrod_common import checkouts, files
from retrod_common.logs import log
from retrod_daemon.api import Caller, health, lesson_details, projects
from retrod_daemon.app import Core
from retrod_handlers import jobs
from retrod_handlers.evidence.entry import Evidence
from retrod_handlers.worktree_memory import is_standing
from retrod_memory import sharing, views
from retrod_memory.lessons import fileformat
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson
from retrod_memory.lessons.scope_folder import Reach
from retrod_memory.recall import guard_patterns

_NOT_GIVEN = ("sightings", "evidence", "version")


def add(core: Core, /, caller: Caller, text: str, scope: Reach, **fields: Any) -> dict[str, Any]:
    if fields.keys() & {"guard_command", "guard_path"}:
        guard_patterns.check(fields.get("guard_command", ""), fields.get("guard_path", ""))
    if scope == "project":
        projects.register(core, caller.folder)
    visible, worktree = projects.visible_to(core, caller), projects.worktree_of(caller.folder)
    memory = visible.memory
    before, index = memory.active(), lesson_details.current_index(visible)
    lesson, is_new = memory.add(text, scope=scope, **fields)
    if memory.project:
        core.staleness.learned(
            memory.project, worktree, [lesson.id], [] if is_new else [lesson.id], caller.hub
        )
    old = next((each for each in before if each.id == lesson.id), lesson)
    names = (name for name in lesson.__struct_fields__ if name not in _NOT_GIVEN)
    updated = [name for name in names if getattr(old, name) != getattr(lesson, name)]
    changed(core, memory, "added" if is_new else "edited" if updated else "sighted", [lesson])
    return msgspec.structs.asdict(lesson) | {
        "new": is_new,
        "updated": updated,
        "similar": lesson_details.similar_in(index, lesson),
        "problems": list(lesson_details.overflow(core, memory, worktree, first=lesson.id)),
    }


def listing(
    core: Core, caller: Caller, which: str = "active", fields: tuple[str, ...] = ()
) -> dict[str, Any]:
    """List the lessons and the problems with them. `which` is active, standing, retired or all.

    Each lesson has only these `fields`, if any are named.
    """
    memory = projects.visible_to(core, caller).memory
    memory.refresh()
    core.notices.reset_backoff()
    lesson_details.git_verdicts(core, caller)  # A check can add proposals.
    lessons = [] if which == "retired" else list(memory.active())
    retired = [lesson for lesson in memory.retired() if not lesson.action]
    if which == "standing":
        lessons = list(filter(is_standing, lessons))
    elif which != "active":
        lessons += (memory.proposals() if which == "all" else []) + retired
    lessons.sort(key=lambda lesson: (lesson.pinned, lesson.created), reverse=True)
    problems = health.about_lessons(core, memory, projects.worktree_of(caller.folder))
    return {"lessons": lesson_details.marked(core, caller, lessons, fields), "problems": problems}


def show(core: Core, caller: Caller, name: str, for_agent: bool = False) -> dict[str, Any]:
    """One lesson with its figures. An agent can see only what it could be given."""
    visible = projects.visible_to(core, caller)
    memory = visible.memory
    lesson_details.git_verdicts(core, caller)
    others = [] if for_agent else memory.proposals() + memory.retired() + memory.approved()
    among = [*(visible.given() if for_agent else memory.active()), *others]
    if not any(each.id.startswith(name) for each in among):  # Finding instruction files runs git.
        among += (entry for entry in visible.native_lessons() if entry.id == name)
    lesson = memory.find(name, among)
    shown = core.recipients.history(memory.project.id, 10, lesson.id) if memory.project else []
    if for_agent:
        return msgspec.structs.asdict(lesson)
    [figures] = lesson_details.measured(core, memory, [lesson])
    history = {"shown": shown, "reason": memory.reason(lesson)}
    return lesson_details.marked(core, caller, [lesson])[0] | figures | history


def note_shown(core: Core, caller: Caller, versions: Mapping[str, str]) -> None:
    """Note that a command has printed these proposals. `approve` will take no other wording."""
    projects.visible_to(core, caller).memory.note_shown(versions)


def note_reviewed(core: Core, caller: Caller, ids: list[str]) -> None:
    projects.visible_to(core, caller).memory.note_reviewed(ids)


def source(core: Core, caller: Caller, name: str) -> dict[str, Any]:
    """The lesson's file, for an editor, and what a change to that text has to name."""
    lesson = projects.visible_to(core, caller).memory.get(name)
    text = files.read_text(lesson.file)
    return {"text": text, "seen": {lesson.id: fileformat.version(text)}}


def edit(core: Core, /, caller: Caller, name: str, **changes: Any) -> Lesson:
    memory = projects.visible_to(core, caller).memory
    return changed(core, memory, "edited", [memory.edit(name, **changes)])[0]


def pin(
    core: Core, caller: Caller, name: str, pinned: bool, seen: Mapping[str, str] = {}
) -> Lesson:
    memory = _own_memory(core, caller)
    lesson = memory.pin(name, pinned, seen)
    return changed(core, memory, "pinned" if pinned else "unpinned", [lesson])[0]


def forget(
    core: Core, caller: Caller, names: list[str], reason: str = "", seen: Mapping[str, str] = {}
) -> list[Lesson]:
    memory = _own_memory(core, caller)
    return changed(core, memory, "forgotten", memory.forget(names, reason, seen))


def restore(core: Core, caller: Caller, name: str) -> Lesson:
    memory = projects.visible_to(core, caller).memory
    return changed(core, memory, "restored", [memory.restore(name)])[0]


def last_change(core: Core, caller: Caller, name: str) -> str:
    """The name by which `undo` takes back the lesson's last change, and never another."""
    last = projects.visible_to(core, caller).memory.last_change(name)
    return last.name if last else ""


def undo(
    core: Core, caller: Caller, name: str | None = None, change_name: str = ""
) -> dict[str, Any]:
    """Undo a change.

    Gives what it was, the titles of its lessons, and which of those are now gone.
    """
    from retrod_daemon.api import recipes

    memory = projects.visible_to(core, caller).memory
    if name is None and not change_name:
        last = memory.last_change()
        if store := recipes.undo_prune_since(core, caller.folder, int(last.name) if last else 0):
            return {"action": "prune", "ids": [store], "titles": {}, "removed": []}
    before = {lesson.id: lesson.title for lesson in memory.everything()}
    change = memory.undo(name, change_name)
    for worktree in sharing.worktrees_of(change):
        lesson_details.git_verdicts(core, caller._replace(folder=str(worktree)))
        shown = partial(core.staleness.for_views, memory.project, worktree, caller.hub)
        sharing.after_undo(
            core.library.memory(memory.project, worktree, caller.hub), worktree, shown, change
        )
    log.info("lessons.undone", action=change.action, lessons=change.ids)
    _refresh_rules_file(core, memory)
    if change.action == "approval" and memory.project:
        core.recipes.carry_out(core.context(memory.project))
    after = {lesson.id: lesson.title for lesson in memory.everything()}
    known = before | after
    titles = {each: known[each] for each in change.ids if each in known}
    removed = [each for each in titles if each not in after]
    return {"action": change.action, "ids": change.ids, "titles": titles, "removed": removed}


def proposals(core: Core, caller: Caller, most: int | None = None) -> list[dict[str, Any]]:
    """Each proposal with its evidence, and with the lesson that it would replace.

    Those after the first `most` have only their ids.
    """
    visible = projects.visible_to(core, caller)
    core.notices.reset_backoff()
    lesson_details.git_verdicts(core, caller)
    waiting = visible.memory.proposals()
    details = described(core, visible.memory, waiting[:most])
    near = lesson_details.similar(visible, waiting[:most])
    first = [each | {"similar": like} for each, like in zip(details, near, strict=True)]
    return first + [{"id": each.id} for each in waiting[len(first) :]]


def described(core: Core, memory: Memory, waiting: list[Lesson]) -> list[dict[str, Any]]:
    active = {lesson.id: lesson for lesson in memory.active()}
    return [
        msgspec.structs.asdict(each)
        | figures
        | {"sources": sources(core, memory, each.evidence), "replaced": active.get(each.replaces)}
        for each, figures in zip(
            waiting, lesson_details.measured(core, memory, waiting), strict=True
        )
    ]


def sources(core: Core, memory: Memory, cited: Iterable[dict[str, str]]) -> list[Evidence]:
    project_id = memory.project.id if memory.project else ""
    ids = dict.fromkeys(each["id"] for each in cited if "id" in each)
    return [entry for each in ids if (entry := core.evidence.get(project_id, each))]


def approve(core: Core, /, caller: Caller, names: list[str] | None, **changes: Any) -> list[Lesson]:
    """Approve the named proposals, or with None every one that is under review."""
    memory = _own_memory(core, caller)
    brings = partial(
        core.insights.brought_by, context=core.context(projects.require(core, caller.folder))
    )
    approved = memory.approve(_all(memory, names), brings=brings, **changes)
    return changed(core, memory, "approved", approved)


def reject(
    core: Core,
    caller: Caller,
    names: list[str] | None,
    reason: str = "",
    seen: Mapping[str, str] = {},
) -> list[Lesson]:
    memory = projects.visible_to(core, caller).memory
    return changed(core, memory, "rejected", memory.reject(_all(memory, names), reason, seen))


def export(core: Core, caller: Caller, target: str) -> list[Path]:
    from retrod_agents.claude_code.export import export as export_native

    lesson_details.git_verdicts(core, caller)
    visible = projects.visible_to(core, caller)
    project = visible.memory.project
    return export_native(visible.given(), Path(target), project.id if project else "")


def changed(core: Core, memory: Memory, action: str, lessons: list[Lesson]) -> list[Lesson]:
    project_id = memory.project and memory.project.id
    log.info(f"lessons.{action}", lessons=[lesson.id for lesson in lessons], project=project_id)
    core.notices.reset_backoff()
    if memory.project and core.is_daemon:
        core.submit(*core.staleness.scan(core.context(memory.project), None, memory.hub))
    if any(lesson.kind == "rule" or lesson.action for lesson in lessons):
        _refresh_rules_file(core, memory)
    if memory.project and any((e.action, e.status) == ("advise", "approved") for e in lessons):
        core.recipes.carry_out(core.context(memory.project))
    return lessons


def _refresh_rules_file(core: Core, memory: Memory) -> None:
    if (project := memory.project) and core.tasks_of(project):
        core.submit(jobs.changed_tasks(project, []))
        core.finish_own_jobs(project)


def _own_memory(core: Core, caller: Caller) -> Memory:
    """The caller's lessons, with the project registered: the change may need its own folder."""
    projects.register(core, caller.folder)
    return projects.visible_to(core, caller).memory


def _all(memory: Memory, names: list[str] | None) -> list[str]:
    return [proposal.id for proposal in memory.under_review()] if names is None else names


def shareable(core: Core, caller: Caller) -> list[Lesson]:
    """The lessons that could be shared, and that this worktree does not have."""
    return sharing.candidates(
        projects.visible_to(core, caller).memory, lesson_details.withheld(core, caller)
    )


def share(
    core: Core,
    caller: Caller,
    names: list[str] | None,
    memories: bool = False,
    agents: bool = False,
) -> sharing.ShareReport:
    """Share the named lessons, or with None all that can be.

    An empty list only writes the views.
    """
    checkout = checkouts.locate(Path(caller.folder))
    sharing.check_place(
        checkout, adapters.get(adapters.DEFAULT).config()
    )  # before it becomes a project
    project = projects.register(core, caller.folder)
    memory = projects.visible_to(core, caller).memory
    memory.refresh()
    report = sharing.share(
        memory,
        checkout,
        names,
        withheld=lesson_details.withheld(core, caller),
        shown=partial(core.staleness.for_views, project, checkout.worktree, caller.hub),
        list_in=[views.MEMORIES] * memories + [views.AGENTS] * agents,
        is_loaded=partial(loaded_views.is_loaded, checkout.worktree),
    )
    log.info("lessons.shared", lessons=report.shared, project=project.id)
    return report
