"""Work out what is shown beside a lesson: git's verdict, repeats, a back-test, similar ones."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from retrod_common.text import clip, count, first_few, flat
from retrod_daemon.api import Caller
from retrod_daemon.app import Core
from retrod_handlers.evidence.repeats import Repeats
from retrod_handlers.staleness.handler import UNMARKED
from retrod_handlers.worktree_memory import WorktreeMemory, is_standing
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.index import Index
from retrod_memory.recall.wording import CHARACTERS_PER_TOKEN
from retrod_memory.restatement import nearest
from retrod_services.delivery.recipients import Recipient
from retrod_services.delivery.selection import Selection

_MOST_SIMILAR = 3
_MOST_NAMED = 10
_LONGEST_QUOTATION = 200
# More than a briefing, and a line of it, can hold besides the lessons' own words.
_BRIEFING_FRAME, _LINE_FRAME = 1000, 150


def without_waiting(core: Core, caller: Caller) -> Caller:
    """Queue any check against git that is due, and give a caller who makes do with the last one."""
    root, worktree, _ = core.registry.locate(Path(caller.folder))
    project = core.registry.find(root) if core.is_daemon else None
    is_late = bool(
        project
        and project.state == "watched"
        and core.staleness.put_off(project, worktree, caller.hub)
    )
    return caller._replace(is_check_put_off=is_late)


def git_verdicts(core: Core, caller: Caller) -> dict[str, dict[str, Any]]:
    """By lesson, as of now: why it is `withheld` or `doubted`, and where its files `moved_to`."""
    root, worktree, _ = core.registry.locate(Path(caller.folder))
    if (project := core.registry.find(root)) is None:
        return {}
    if not caller.is_check_put_off:
        core.staleness.catch_up(project, worktree, caller.hub)
    return core.staleness.marks(project, worktree, caller.hub)


def withheld(core: Core, caller: Caller) -> dict[str, str]:
    """Why each withheld lesson is withheld, by its id."""
    return {
        name: why
        for name, marks in git_verdicts(core, caller).items()
        if (why := marks["withheld"])
    }


def marked(
    core: Core, caller: Caller, lessons: Iterable[Lesson], fields: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Each lesson with git's verdict. It has only these `fields`, if any are named."""
    known = git_verdicts(core, caller)
    return [
        ({name: getattr(lesson, name) for name in fields} or msgspec.structs.asdict(lesson))
        | (known.get(lesson.id, UNMARKED) if lesson.status == "active" else UNMARKED)
        for lesson in lessons
    ]


def measured(core: Core, memory: Memory, lessons: list[Lesson]) -> list[dict[str, Any]]:
    """For each lesson: `seen`, `outcome`, `standing` and, with a guard or paths, `backtest`."""
    repeats = Repeats(core.db, core.evidence, memory.project.id if memory.project else "")
    return [
        {"seen": seen.counts, "outcome": seen.outcome, "standing": is_standing(each)}
        | backtest(core, memory, each.guard_command, each.guard_path, each.paths)
        for each, seen in zip(lessons, map(repeats.of, lessons), strict=True)
    ]


def backtest(
    core: Core, memory: Memory, command: str, path: str, paths: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Count the past sessions that a guard's pattern, or else a lesson's paths, would have matched.

    A guard is tested alone, since the person is asked about what it would stop.
    """
    if not (memory.project and (command or path or paths)):
        return {}
    found = core.history.backtest(
        memory.project.id, command, path, () if command or path else paths
    )
    does = "Would have stopped a call" if command or path else "Its files came up"
    says = f"{does} in {found.matched:,} of {count(found.sessions, 'past session')}."
    figures = {"sessions": found.sessions, "matched": found.matched, "examples": found.examples}
    return {"backtest": figures | {"says": says if found.sessions else ""}}


def similar(visible: WorktreeMemory, lessons: list[Lesson]) -> list[list[dict[str, str]]]:
    """For each, the lessons and instruction lines that a person should compare it with."""
    if all(each.action for each in lessons):
        return [[] for _ in lessons]
    index = current_index(visible)
    return [[] if each.action else similar_in(index, each) for each in lessons]


def current_index(visible: WorktreeMemory) -> Index:
    """The search index, with any new instruction files. Finding those runs git."""
    visible.native_lessons()
    return visible.knowledge().index


def similar_in(index: Index, lesson: Lesson) -> list[dict[str, str]]:
    return [
        {
            "id": each.id,
            "version": each.version,
            "scope": each.scope,
            "file": each.file,
            "text": clip(flat(line if each.scope == "native" else each.text), _LONGEST_QUOTATION),
        }
        for each, line in nearest(lesson, index, _MOST_SIMILAR)
        if each.id != lesson.replaces
    ]


def left_out(core: Core, memory: Memory, worktree: Path) -> list[Lesson]:
    """The lessons that belong in the briefing and do not fit."""
    tokens, standing = core.config.briefing_tokens, filter(is_standing, memory.active())
    most = _BRIEFING_FRAME + sum(len(each.title + each.text) + _LINE_FRAME for each in standing)
    if not memory.project or most <= tokens * CHARACTERS_PER_TOKEN:
        return []
    selection = Selection(
        core.memories.at(memory.project, worktree, memory.hub).unindexed(), Recipient()
    )
    return selection.briefing(core.tasks_of(memory.project), tokens).left_out


def overflow(core: Core, memory: Memory, worktree: Path, first: str = "") -> Iterator[str]:
    """Warn of the lessons that do not fit in the briefing, naming `first` first if it is one."""
    if ids := sorted((each.id for each in left_out(core, memory, worktree)), key=first.__ne__):
        named = first_few(ids, _MOST_NAMED)
        yield (
            f"{worktree}: these lessons do not fit in the briefing that starts a session: {named}."
            " Pin what matters most, forget or shorten others, or raise briefing_tokens in"
            f" {core.home.config}."
        )


def contradictions(memory: Memory) -> list[str]:
    """Describe the contradictions that a model has reported, and that wait for the person."""
    return [
        f"A lesson may contradict other guidance. {each.title}: {clip(flat(each.text), 300)}"
        for each in memory.proposals()
        if "contradiction" in each.tags
    ]
