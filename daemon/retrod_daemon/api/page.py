"""Gather what the web page shows: one screenful at a time, however much there is."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

from msgspec.structs import replace

from retrod_common import checkouts
from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_daemon.api import (
    Caller,
    guards,
    health,
    lesson_details,
    lessons,
    model,
    projects,
    queue,
    recall,
    stats,
)
from retrod_daemon.app import Core
from retrod_handlers.commits.details import details
from retrod_handlers.evidence.entry import Evidence
from retrod_handlers.evidence.repeats import Repeats
from retrod_handlers.worktree_memory import WORKTREES_HELD, is_standing
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall import terms, wording
from retrod_services.delivery.recipients import Recipient
from retrod_services.delivery.selection import Selection

PAGE_SIZE = 50
_EXCERPT = 240
_MOST_WORDS = 20
_MOST_PROBLEMS = 5
_MOST_QUOTED = 3
_LONGEST_QUOTATION = 4000

P = ParamSpec("P")
View = Callable[Concatenate[Core, Caller, P], dict[str, Any]]


def _without_waiting(view: View[P]) -> View[P]:
    """Have a view use the last check against git, since a new one takes longer than a page may."""

    @wraps(view)
    def answer(core: Core, caller: Caller, /, *some: P.args, **named: P.kwargs) -> dict[str, Any]:
        caller = lesson_details.without_waiting(core, caller)
        return view(core, caller, *some, **named) | {"is_checking": caller.is_check_put_off}

    return answer


def warm_up(core: Core, caller: Caller) -> list[str]:
    """Read and index everything now, so that no page waits for that. Gives the next to warm."""
    if not core.is_daemon:
        return []
    preview(core, caller, prompt="")
    trends(core, caller)
    log.debug("page.warmed", folder=caller.folder)
    own = projects.find(core, caller.folder)
    others = (each for each in core.registry.all() if each.state == "watched" and each != own)
    # No more than leaves room for the worktrees that sessions are using.
    return [each.path for each in others if each.is_there][: WORKTREES_HELD // 2]


def frame(core: Core, caller: Caller, project: str = "") -> dict[str, Any]:
    """What is around every page. `project` is the id of one to show instead of the folder's."""
    own = projects.find(core, caller.folder)
    chosen = core.registry.get(project) if project else own
    if project and not chosen:
        raise RetrodError("No project has that id. Choose another from the list.")
    own_root = str(checkouts.locate(Path(caller.folder)).root)
    if chosen and chosen != own:
        caller = caller._replace(folder=chosen.path)
    others = (each for each in core.registry.all() if each.state != "unwatched" or each == chosen)
    return {
        "folder": caller.folder,
        "project": chosen and {"state": chosen.state, "has_learned": chosen.has_learned},
        # The folder's own project has no id here, since it need not be registered.
        "roots": {"": own_root} | {each.id: each.path for each in others if each != own},
        "proposals": len(projects.visible_to(core, caller).memory.proposals()),
        "dead": core.queue.count("dead"),
        "is_daemon_running": core.is_daemon,
    }


@_without_waiting
def review(core: Core, caller: Caller, name: str = "") -> dict[str, Any]:
    """The named proposal, or else the first, in full, and the titles of those around it."""
    core.notices.reset_backoff()
    visible = projects.visible_to(core, caller)
    memory = visible.memory
    waiting = memory.proposals()
    ids = [each.id for each in waiting]
    place = ids.index(name) if name in ids else 0
    first = max(0, place - PAGE_SIZE // 2)
    project = projects.find(core, caller.folder)
    proposal = next(iter(lessons.described(core, memory, waiting[place : place + 1])), None)
    if proposal and proposal["replaced"] and not proposal["evidence"]:
        proposal["sources"] = lessons.sources(core, memory, proposal["replaced"].evidence)
    if proposal:
        proposal["sources"] = _with_diffs(core, caller.folder, proposal["sources"])
    return {
        "proposal": proposal,
        "similar": lesson_details.similar(visible, [waiting[place]])[0] if waiting else [],
        "place": place + 1,
        "total": len(ids),
        "previous": ids[place - 1] if place else "",
        "next": next(iter(ids[place + 1 :]), ""),
        "around": {each.id: each.title for each in waiting[first : first + PAGE_SIZE]},
        "pending": core.evidence.count(project.id) if project else 0,
    }


@_without_waiting
def listing(
    core: Core,
    caller: Caller,
    /,
    which: str = "active",
    words: str = "",
    number: int = 1,
    **wanted: str,
) -> dict[str, Any]:
    """One page of the lessons that have all these words, and the `wanted` values of fields."""
    memory = projects.visible_to(core, caller).memory
    marks, active = lesson_details.git_verdicts(core, caller), memory.active()
    withheld = {name for name, each in marks.items() if each["withheld"]}
    groups = {
        "active": list(active),
        "standing": list(filter(is_standing, active)),
        "pinned": [each for each in active if each.pinned],
        "withheld": [each for each in active if each.id in withheld],
        "retired": [each for each in memory.retired() if not each.action],
    }
    which = which if which in groups else "active"
    found = groups[which]
    for name, value in wanted.items():
        found = [each for each in found if getattr(each, name) == value]
    if words.strip():
        found = list(filter(_has_all(words), found))
    found.sort(key=lambda lesson: (lesson.pinned, lesson.created), reverse=True)
    pages = max(1, -(-len(found) // PAGE_SIZE))
    number = min(max(number, 1), pages)
    listed = found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    repeats = Repeats(core.db, core.evidence, memory.project.id if memory.project else "")
    rows = [
        row | {"text": wording.one_line(each.text, _EXCERPT), "outcome": repeats.of(each).outcome}
        for each, row in zip(listed, lesson_details.marked(core, caller, listed), strict=True)
    ]
    worktree = projects.worktree_of(caller.folder)
    return {
        "lessons": rows,
        "which": which,
        "found": len(found),
        "number": number,
        "pages": pages,
        "totals": {name: len(group) for name, group in groups.items()},
        "problems": health.about_lessons(core, memory, worktree)[:_MOST_PROBLEMS],
    }


@_without_waiting
def lesson(core: Core, caller: Caller, name: str) -> dict[str, Any]:
    """The lesson, with the evidence that it cites and any reason for not giving it."""
    found = lessons.show(core, caller, name)
    visible = projects.visible_to(core, caller)
    # With no daemon nothing is given anyway, and asking would index every lesson first.
    given = (each for each in visible.given() if each.id == found["id"] and core.is_daemon)
    active = next(given, None)
    skipped = active and Selection(visible.knowledge(), Recipient()).reason_to_skip(active)
    sources = _with_diffs(
        core, caller.folder, lessons.sources(core, visible.memory, found["evidence"])
    )
    is_guard = found["status"] == "active" and (found["guard_command"] or found["guard_path"])
    state = guards.show(core, caller, found["id"]).state if is_guard else ""
    return found | {"sources": sources, "skipped": skipped, "guard_state": state}


@_without_waiting
def preview(core: Core, caller: Caller, prompt: str, path: str = "") -> dict[str, Any]:
    """The very text that the hooks would give a new session. Nothing is recorded as given."""
    query = {"query": prompt, "paths": [path] if path else []}
    return recall.explain(core, caller, query)


@_without_waiting
def trends(core: Core, caller: Caller) -> dict[str, Any]:
    if not projects.find(core, caller.folder):
        return {"policy": None, "figures": {}}
    return {"policy": stats.policy(core, caller.folder), "figures": stats.highlights(core, caller)}


def activity(core: Core) -> dict[str, Any]:
    """The jobs and the spending of all projects, which share one queue and one budget."""
    return {
        "counts": queue.counts(core),
        "jobs": queue.jobs(core, ["dead", "running", "waiting"], PAGE_SIZE),
        "model": model.show(core),
        "roots": {each.id: each.path for each in core.registry.all()},
    }


def _with_diffs(core: Core, folder: str, sources: list[Evidence]) -> list[Evidence]:
    """Add the diffs of the commits that a page quotes. None is stored, so git is asked."""
    commits = [each for each in sources[:_MOST_QUOTED] if each.kind == "commit"]
    if not commits:
        return sources
    scope = core.deps.scope(projects.require(core, folder))
    texts = details(projects.worktree_of(folder), commits, scope, _LONGEST_QUOTATION)
    return [replace(each, text=texts.get(each.id, each.text)) for each in sources]


def _has_all(words: str) -> Callable[[Lesson], bool]:
    wanted = _folded(words).split()[:_MOST_WORDS]

    def has_all(lesson: Lesson) -> bool:
        parts = (lesson.id, lesson.title, lesson.text, *lesson.tags, *lesson.paths)
        return all(map(_folded(" ".join(parts)).__contains__, wanted))

    return has_all


def _folded(text: str) -> str:
    """The text without case or accents."""
    return terms.without_accents(text).casefold()
