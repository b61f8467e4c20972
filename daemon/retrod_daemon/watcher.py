"""Choose which folders of a project to watch, and which jobs their changes call for.

A notification is only a hint to look again: scans find whatever is missed here.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakSet

from retrod_common import checkouts, files
from retrod_common.logs import log
from retrod_daemon import hook
from retrod_daemon.watches import FolderChange, Watches
from retrod_handlers import jobs
from retrod_memory.lessons.memory import Memory
from retrod_memory.projects import Project
from retrod_queue.jobs import NewJob

# Each task's folder costs a kernel watch, and Linux may allow only 8,192. So past these sizes,
# only the tasks that look active are watched.
TASKS_PER_FOLDER = 200
TASKS_IN_ALL = 2000
ACTIVE_TASKS_BEYOND = 200
NEWEST_TASKS_TO_TRY = 20
# With more changes than this at once, a scan is the cheaper way to catch up.
LARGEST_HINT = 500

LESSONS = "lessons"
"""The owner of the watches on lesson folders, which projects can share."""

# git locks HEAD to move the branch that it names, and lets go once that has moved.
_HEAD_FILES = ("HEAD", "HEAD.lock")
_TASK_FILES = (jobs.RETROSPECTIVE, "manifest.json")


@dataclass
class _Layout:
    follows_head: bool = False
    """Whether any of its lessons depends on the branch that is checked out."""
    folders: set[Path] = field(default_factory=set)
    """Those that are watched if they exist. When one comes or goes, the layout is read again."""
    worktree_lists: set[Path] = field(default_factory=set)
    tasks: set[Path] = field(default_factory=set)
    last_events: tuple[tuple[str, Collection[Path]], ...] = ()


class Watcher:
    """Keeps each project's watches up to date, and turns what they report into jobs."""

    def __init__(self, watches: Watches) -> None:
        self._watches = watches
        self._layouts: defaultdict[str, _Layout] = defaultdict(_Layout)
        self._active: dict[Path, str] = {}
        self._lesson_folders: set[Path] = set()
        self._large: defaultdict[str, WeakSet[Memory]] = defaultdict(WeakSet)
        self._lock = threading.RLock()

    def follow(self, project: Project, follows_head: bool) -> None:
        """Bring the project's watches in line with the disk and with its state."""
        is_there = project.is_there
        with self._lock:
            old = self._layouts.pop(project.id, _Layout())
            layout = self._layouts[project.id] = _Layout(follows_head)
            if project.state == "watched" and is_there:
                self._watch_project(project, layout, len(old.tasks))
            for folder in old.folders - layout.folders:
                self._watches.remove(folder)
            for task in old.tasks - layout.tasks:
                if task.parent in layout.folders and task in self._active:
                    layout.tasks.add(task)
                else:
                    self._deactivate(task)
            large = list(self._large[project.id]) if is_there else []
        for memory in large:
            if any(map(self._watches.is_refused, memory.folders())):
                memory.refresh()

    def jobs_for(self, project: Project, changes: Iterable[FolderChange]) -> list[NewJob] | None:
        """The work that these changes call for; None if it takes a scan to tell."""
        tasks: set[Path] = set()
        task_files = needs_scan = head_moved = False
        with self._lock:
            layout = self._layouts[project.id]
            for _, path, is_folder in changes:
                if path is None or path in layout.folders:
                    # A deleted folder's watch is dead, even if a new folder has its inode.
                    for folder in layout.folders | layout.tasks:
                        if path is None or folder.is_relative_to(path):
                            self._watches.remove(folder)
                    needs_scan = True
                elif path.parent in layout.worktree_lists:
                    needs_scan = True
                elif path.name in _HEAD_FILES:
                    head_moved = layout.follows_head
                elif path.parent.name == "async-tasks":
                    task_files |= path.suffix.lower() == ".json"
                elif is_folder and _is_task(path, layout):
                    self._deactivate(path)
                    tasks.add(path)
                elif path.name in _TASK_FILES and _is_task(path.parent, layout):
                    tasks.add(path.parent)
            if needs_scan or len(tasks) > LARGEST_HINT or not all(map(files.is_utf8, tasks)):
                return None
            for task in sorted(tasks):
                self._activate(project, task, layout)
        if not (tasks or task_files or head_moved):
            return []
        event_id = hook.new_event_id()
        log.info("event.received", event_id=event_id, project=project.id, tasks=len(tasks))
        new_jobs = [jobs.task_files(project, event_id)] if task_files else []
        if head_moved:
            new_jobs.append(jobs.staleness(project, event_id))
        if tasks:
            layout.last_events = (*layout.last_events[-2:], (event_id, tasks))
            new_jobs.append(jobs.changed_tasks(project, tasks, event_id))
        return new_jobs

    def events_at(self, task: Path) -> list[str]:
        """The ids of the latest changes to this task. One write can be seen as several."""
        latest = (each for layout in list(self._layouts.values()) for each in layout.last_events)
        return [event_id for event_id, tasks in latest if task in tasks]

    def follow_lessons(self, memory: Memory) -> None:
        """Watch large lesson folders. A small one checks its own files whenever it is read."""
        if memory.is_large():
            with self._lock:
                self._large[memory.project.id if memory.project else ""].add(memory)
            for folder in memory.folders():
                self.follow_folder(folder)

    def follow_folder(self, folder: Path) -> None:
        with self._lock:
            self._lesson_folders.add(folder)
            self._watches.add(LESSONS, folder)

    def lesson_files(self, changes: Iterable[FolderChange]) -> dict[Path, set[str] | None]:
        """The names to read again in each lesson folder; None for all of them."""
        names: dict[Path, set[str] | None] = {}
        with self._lock:
            for _, path, _ in changes:
                if path is None or path in self._lesson_folders:
                    for folder in [path] if path else self._lesson_folders:
                        self._watches.remove(folder)
                        self._watches.add(LESSONS, folder)
                        names[folder] = None
                elif (known := names.setdefault(path.parent, set())) is not None:
                    known.add(path.name)
        return names

    def _watch_project(self, project: Project, layout: _Layout, tasks_before: int) -> None:
        def watch(folder: Path) -> None:
            layout.folders.add(folder)
            self._watches.add(project.id, folder)

        for top in project.worktrees():
            watch(top)
            if git_dir := checkouts.locate(top).git_dir:
                layout.worktree_lists.add(git_dir / "worktrees")
                if not os.path.isdir(git_dir / "worktrees"):
                    watch(git_dir)
                watch(git_dir / "worktrees")
            if layout.follows_head and (private := checkouts.private_dir(top)):
                watch(private)
            watch(top / ".claude")
            watch(top / jobs.ASYNC_TASKS)
            watch(dynos := top / ".dynos")
            names = _task_names(dynos)
            room = min(TASKS_PER_FOLDER, TASKS_IN_ALL - len(self._active) + tasks_before)
            if len(names) > room:
                newest = names[-NEWEST_TASKS_TO_TRY:]
                names = [
                    n for n in newest[:-1] if not os.path.exists(dynos / n / jobs.RETROSPECTIVE)
                ]
                names += newest[-1:]
            for name in names:
                self._activate(project, dynos / name, layout)

    def _activate(self, project: Project, task: Path, layout: _Layout) -> None:
        layout.tasks.add(task)
        self._active.pop(task, None)
        self._active[task] = project.id
        self._watches.add(project.id, task)
        if len(self._active) > TASKS_IN_ALL + ACTIVE_TASKS_BEYOND:
            self._deactivate(next(iter(self._active)))

    def _deactivate(self, task: Path) -> None:
        if self._active.pop(task, None):
            self._watches.remove(task)


def _is_task(folder: Path, layout: _Layout) -> bool:
    dynos = folder.parent
    return folder.name.startswith("task-") and dynos.name == ".dynos" and dynos in layout.folders


def _task_names(dynos: Path) -> list[str]:
    with suppress(OSError):
        if not dynos.is_symlink():
            return sorted(name for name in os.listdir(dynos) if name.startswith("task-"))
    return []
