"""Keep each worktree's lessons and the agents' own memory files in searchable form."""

import threading
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path

from retrod_agents.event import Profile
from retrod_agents.native_memory import NativeEntry, NativeMemory
from retrod_memory.disk_cache import DiskCache
from retrod_memory.lessons.library import Library
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project
from retrod_memory.recall.index import Index
from retrod_memory.recall.postings import Analysis
from retrod_memory.restatement import Passages

WORKTREES_HELD = 32
ALWAYS_HOLD = ("rule", "preference")
# Fewer lessons than this are analysed in about the time that saving them would take.
_WORTH_SAVING = 100

Given = Callable[[Project, Path, str], tuple[Lesson, ...]]
"""A worktree's active lessons, less those withheld: the same tuple until something changes."""


class Knowledge:
    """A snapshot of a worktree's lessons and native memory. A changed file makes a new one."""

    def __init__(
        self,
        lessons: tuple[Lesson, ...],
        entries: tuple[NativeEntry, ...],
        shared: list[Lesson],
    ) -> None:
        self.lessons = lessons
        self.entries = entries
        self._shared = shared
        self._repeats: dict[str, str | None] = {}

    @cached_property
    def index(self) -> Index:
        return self.index_after(None)

    def index_after(self, previous: Index | Analysis | None) -> Index:
        """Only what differs from the previous index is analysed."""
        return Index([*self.lessons, *(entry.lesson for entry in self.entries)], previous)

    @cached_property
    def standing(self) -> list[Lesson]:
        """What every agent starts with, the most important first."""
        found = [lesson for lesson in self.lessons if is_standing(lesson)]
        return sorted(found, key=_importance, reverse=True)

    @cached_property
    def withdrawn(self) -> list[Lesson]:
        """The shared lessons that are forgotten or withheld here."""
        given = {lesson.id for lesson in self.lessons}
        return [lesson for lesson in self._shared if lesson.id not in given]

    @cached_property
    def prevention_rules(self) -> list[Lesson]:
        return [lesson for lesson in self.lessons if lesson.is_prevention_rule]

    def loaded_by_agent(self, is_bare: bool) -> frozenset[str]:
        """The ids of entries that an agent loads by itself. A bare subagent loads fewer."""
        return self._loaded_on_touch if is_bare else self._loaded_at_all

    def file_that_says(self, lesson: Lesson) -> str | None:
        """The file, loaded by the agent at the start, that has this lesson in it already."""
        if lesson.id not in self._repeats:
            entry = self._loaded_at_start.containing(lesson.text)
            self._repeats[lesson.id] = entry.file if entry else None
        return self._repeats[lesson.id]

    @cached_property
    def _loaded_at_start(self) -> Passages:
        return Passages(entry.lesson for entry in self.entries if entry.loaded == "start")

    @cached_property
    def _loaded_on_touch(self) -> frozenset[str]:
        return frozenset(entry.lesson.id for entry in self.entries if entry.loaded == "path")

    @cached_property
    def _loaded_at_all(self) -> frozenset[str]:
        return frozenset(entry.lesson.id for entry in self.entries if entry.loaded != "never")


def is_standing(lesson: Lesson) -> bool:
    """Whether it belongs in the briefing. Others wait for their files, command or role."""
    always_holds = lesson.kind in ALWAYS_HOLD or not (lesson.paths or lesson.is_guard)
    return lesson.pinned or (always_holds and not lesson.is_prevention_rule)


def _importance(lesson: Lesson) -> tuple[object, ...]:
    return (
        lesson.pinned,
        lesson.scope != "shared",  # A cloned repository must not crowd out the user's own.
        max(lesson.occasions, lesson.sightings),
        lesson.kind in ALWAYS_HOLD or lesson.author == "user",
        lesson.severity_level,
        lesson.activated or lesson.created,
    )


class WorktreeMemory:
    """One worktree's lessons and native memory, with the snapshot of them kept current."""

    def __init__(
        self,
        memory: Memory,
        native_of: Callable[[Profile], NativeMemory],
        changed: Callable[[Memory], None],
        given: Callable[[], tuple[Lesson, ...]],
        saved: DiskCache[Analysis],
        analysis: Analysis | None,
    ) -> None:
        """`analysis` is that of an earlier index of this worktree, if one is in memory."""
        self.analysis = analysis
        self.given = given
        self._saved = saved
        self.memory = memory
        self._native_of = cache(native_of)
        self.native = self._native_of(Profile())
        self._changed = changed
        self._lock = threading.Lock()
        self._known: dict[Profile, Knowledge] = {}
        self._others: dict[str, Index] = {}

    def knowledge(self, profile: Profile | None = None) -> Knowledge:
        """As one agent sees it: each loads other files by itself."""
        with self._lock:
            known = self._known.get(profile := profile or Profile())
            lessons, entries = self.given(), self._native_of(profile).entries()
            if not known or known.lessons is not lessons or known.entries is not entries:
                self._changed(self.memory)
                like = known.index.analysis if known else self.analysis
                known = Knowledge(lessons, entries, self.memory.shared_files())
                # Now, since a session's start has time for it and its first prompt has not.
                known.index = known.index_after(like) if like else self._first_index(known)
                self._known[profile], self.analysis = known, known.index.analysis
            return known

    def unindexed(self) -> Knowledge:
        """For a command that searches nothing: the index is most of the cost."""
        with self._lock:
            return Knowledge(self.given(), self.native.entries(), self.memory.shared_files())

    def index_of(self, group: str, lessons: list[Lesson]) -> Index:
        """For lessons that are not given. Only what is new in the group is analysed."""
        index = self._others[group] = Index(lessons, self._others.get(group))
        return index

    def native_lessons(self) -> list[Lesson]:
        with self._lock:
            self.native.look_for_new_files()
            return [entry.lesson for entry in self.native.entries()]

    def _first_index(self, known: Knowledge) -> Index:
        """Amend what an earlier process saved, and save again if it lacks much or has too much."""
        saved = self._saved.load() or Analysis()
        index = known.index_after(saved)
        has_gone = any(content not in index.analysis.slots for content in saved.slots)
        if has_gone or len(known.lessons) - len(saved.slots) > _WORTH_SAVING:
            # Without native memory, whose text is not ours to keep.
            self._saved.save(Index(known.lessons, index).analysis)
            if self.given() is not known.lessons:
                self._saved.delete()  # An erasure may have cleared the caches meanwhile.
        return index


class WorktreeMemories:
    """The memories of the worktrees that were used last."""

    def __init__(
        self,
        library: Library,
        given: Given | None = None,
        on_change: Callable[[Memory], None] = lambda memory: None,
        caches: Path | None = None,
    ) -> None:
        self._caches = caches
        self._given = given
        self._on_change = on_change
        self._library = library
        self._lock = threading.Lock()
        self._held: dict[tuple[Project, Path, str], WorktreeMemory] = {}

    def at(self, project: Project, worktree: Path, hub: str = "") -> WorktreeMemory:
        """A project with no id is one that is not registered: it has no private lessons."""
        key = project, worktree, hub
        with self._lock:
            if (visible := self._held.pop(key, None)) is None:
                memory = self._library.memory(project if project.id else None, worktree, hub)
                given: Callable[[], tuple[Lesson, ...]] = memory.active
                if self._given and project.id:
                    given = partial(self._given, project, worktree, hub)
                native_of = partial(NativeMemory, project, worktree)
                saved = DiskCache(self._caches, f"index {hub}", worktree, Analysis)
                # A project is another value once it is paused, say, but has the same lessons.
                same = (each for k, each in reversed(self._held.items()) if k[1:] == key[1:])
                analysis = next((each.analysis for each in same if each.analysis), None)
                visible = WorktreeMemory(memory, native_of, self._on_change, given, saved, analysis)
            self._held[key] = visible
            if len(self._held) > WORKTREES_HELD:
                del self._held[next(iter(self._held))]
            return visible
