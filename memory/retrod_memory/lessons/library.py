"""The entry point to all lessons under one state folder. It hands out a `Memory` per worktree."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from retrod_common import mounts
from retrod_common.errors import RetrodError
from retrod_memory.disk_cache import prune_caches
from retrod_memory.formats.workflow_skills.trap_store import TrapStore
from retrod_memory.lessons.folder import LessonFolder, folders_of
from retrod_memory.lessons.journal import Journal
from retrod_memory.lessons.layout import OPERATOR_FOLDER, SHARED_FOLDER
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.merge_tracking import MergeTracker
from retrod_memory.lessons.scope_folder import ScopeFolder
from retrod_memory.projects import Project, Registry


class Library:
    """All lessons, for any thread of the one process that holds the state folder's lock."""

    def __init__(self, state: Path, registry: Registry) -> None:
        self._registry = registry
        self._caches = state / "cache"
        self._lock = threading.Lock()
        self._operators = ScopeFolder(state / OPERATOR_FOLDER, "operator", self._caches)
        self._scope_folders: dict[str, ScopeFolder] = {}
        self._memories: dict[tuple[str | None, Path | None, str], Memory] = {}
        self._traps: dict[tuple[Path, str], TrapStore] = {}
        self._journal = Journal(state, self._refresh_files)
        # Finishes a change that a crash cut short. If it cannot, lessons can still be read.
        with suppress(RetrodError), self._journal.writing():
            pass

    def memory(
        self, project: Project | None = None, worktree: Path | None = None, hub: str = ""
    ) -> Memory:
        """The lessons of a worktree. Private ones need `project`, and shared ones `worktree`."""
        key = project.id if project else None, worktree, hub
        with self._lock:
            if key not in self._memories:
                self._memories = self._memories | {key: self._open(project, worktree, hub)}
            memory = self._memories[key]
        memory.project = project  # its root changes when the repository is relinked
        if project:
            memory.scope_folder("project").merges.root = project.root
        return memory

    def merges(self, project: Project) -> MergeTracker:
        return self.memory(project).scope_folder("project").merges

    def traps(self, worktree: Path, hub: str = "") -> TrapStore:
        """The store that this worktree's memories read with this hub."""
        with self._lock:
            return self._traps_of(worktree, hub)

    def refresh(self, folder: Path, names: Iterable[str] | None = None) -> None:
        """Look again at these files of one of a memory's `folders()`, or at all of them."""
        names = None if names is None else list(names)
        for source in {source for memory in self._memories.values() for source in memory.sources()}:
            if folder in folders_of(source):
                inner = folder.relative_to(source.folder)
                source.refresh(names and [str(inner / name) for name in names])

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        """Be the only writer while files are changed directly, and then look at them all again."""
        with self._journal.writing():
            yield
            held = self._memories.items()
            there = (each for (_, top, _), each in held if top is None or mounts.is_folder(top))
            for source in {source for memory in there for source in memory.sources()}:
                source.refresh()

    def prune(self) -> None:
        """Let go of the worktrees that are gone."""
        held = {worktree for worktree, _ in list(self._traps)}
        gone = {worktree for worktree in held if not mounts.is_folder(worktree)}
        with self._lock:
            self._memories = {k: each for k, each in self._memories.items() if k[1] not in gone}
            self._traps = {k: each for k, each in self._traps.items() if k[0] not in gone}
        prune_caches(self._caches)

    def _open(self, project: Project | None, worktree: Path | None, hub: str) -> Memory:
        local = shared = traps = None
        if project and not (local := self._scope_folders.get(project.id)):
            local = ScopeFolder(self._registry.folder(project), "project", self._caches)
            self._scope_folders[project.id] = local
        if worktree:
            shared = LessonFolder(
                worktree / SHARED_FOLDER, "shared", caches=self._caches, within=worktree
            )
            traps = self._traps_of(worktree, hub)
        return Memory(self._journal, self._operators, local, shared, project, traps, hub)

    def _traps_of(self, worktree: Path, hub: str) -> TrapStore:
        if (worktree, hub) not in self._traps:
            self._traps[worktree, hub] = TrapStore(worktree, self._caches, hub)
        return self._traps[worktree, hub]

    def _refresh_files(self, paths: list[Path]) -> None:
        names = defaultdict(list)
        for path in paths:
            names[path.parent].append(path.name)
        for folder in names:
            self.refresh(folder, names[folder])
