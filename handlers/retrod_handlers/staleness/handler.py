"""The job that keeps every worktree's verdicts in step with its HEAD and its lessons."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from retrod_common import child, files
from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_handlers import jobs
from retrod_handlers.contract import Context
from retrod_handlers.staleness.head import read_head
from retrod_handlers.staleness.model import CheckResult, Verdict
from retrod_handlers.staleness.origins import Origins
from retrod_handlers.staleness.worktree import (
    CheckedWorktree,
    FinishedCheck,
    Question,
    ask_about,
)
from retrod_memory.lessons.layout import SHARED_FOLDER
from retrod_memory.lessons.library import Library
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project, Registry
from retrod_queue.jobs import Job, NewJob

UNMARKED: dict[str, Any] = {"withheld": "", "doubted": "", "moved_to": ()}


class Staleness:
    kind = "truth"

    def __init__(
        self,
        library: Library,
        registry: Registry,
        caches: Path,
        submit: jobs.Submit,
        on_first_use: Callable[[Project], None],
        on_new_verdicts: Callable[[Project], None],
    ) -> None:
        """`on_new_verdicts` hears of those of the main checkout."""
        self._on_first_use, self._on_new_verdicts = on_first_use, on_new_verdicts
        self._library, self._registry, self._submit = library, registry, submit
        self._caches = caches / "truth"
        self._lock = threading.RLock()
        self._trees: dict[tuple[str, Path], CheckedWorktree] = {}
        self._origins: dict[str, Origins] = {}
        self._checking: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._in_use: set[str] = set()

    def run(self, job: Job, context: Context) -> None:
        worktrees = context.project.worktrees()
        self._forget_others(context.project, worktrees)
        for worktree in worktrees:
            self.catch_up(context.project, worktree)
        with self._checking[context.project.id]:
            for worktree in worktrees:
                self._review(context.project, self._tree(context.project, worktree))

    def is_used_by(self, project: Project) -> bool:
        """Whether any of its lessons has had something to check."""
        return project.id in self._in_use

    def scan(self, context: Context, event_id: str | None, hub: str = "") -> list[NewJob]:
        """A check, if one may be due. No lessons are loaded to find out."""
        project = context.project
        if project.state == "unwatched":
            return []
        worktrees = project.worktrees()
        private = self._registry.folder(project) / "lessons"

        def may_be_due(worktree: Path) -> bool:
            tree = self._trees.get((project.id, worktree))
            if tree and self.is_used_by(project):
                return tree.is_due()
            folders = private, worktree / SHARED_FOLDER, self._library.traps(worktree, hub).folder
            has_lessons = any(map(os.path.isdir, folders)) and read_head(worktree) is not None
            return has_lessons and (not tree or bool(tree.claims().all))

        held = {top for owner, top in list(self._trees) if owner == project.id}
        has_gone = self.is_used_by(project) and held - set(worktrees)
        if has_gone or self._library.merges(project).is_due() or any(map(may_be_due, worktrees)):
            return [jobs.staleness(project, event_id)]
        return []

    def queue_if_due(self, project: Project, worktree: Path, event_id: str, hub: str = "") -> None:
        if self._library.merges(project).is_due() or self._tree(project, worktree, hub).is_due():
            self._submit(jobs.staleness(project, event_id))

    def catch_up(self, project: Project, worktree: Path, hub: str = "") -> None:
        """Check now, if anything has changed."""
        self._library.merges(project).catch_up()
        tree = self._tree(project, worktree, hub)
        if tree.claims().all and not self.is_used_by(project):
            self._in_use.add(project.id)
            self._on_first_use(project)
        # A check that is under way has its verdicts out before its proposals.
        with self._checking[project.id]:
            if tree.is_due():
                self._check(project, tree)

    def put_off(self, project: Project, worktree: Path, hub: str = "") -> bool:
        """Queue a check that is due only because lessons changed. Whether there was one."""
        tree = self._tree(project, worktree, hub)
        if is_put_off := tree.is_due() and tree.record.head == read_head(worktree):
            self._submit(jobs.staleness(project))
        return is_put_off

    def learned(
        self,
        project: Project,
        worktree: Path,
        ids: Collection[str],
        restated: Collection[str],
        hub: str = "",
    ) -> None:
        """Note the branch that these lessons were just learned on."""
        memory, wanted = self._library.memory(project, worktree, hub), set(ids)
        lessons = [each for each in (*memory.active(), *memory.proposals()) if each.id in wanted]
        self._origins_of(project).note(worktree, lessons, restated)
        if self._tree(project, worktree, hub).is_due():
            self._submit(jobs.staleness(project))

    def given(self, project: Project, worktree: Path, hub: str = "") -> tuple[Lesson, ...]:
        """The active lessons, less those withheld, with paths that follow renames."""
        memory = self._library.memory(project, worktree, hub)
        return self._tree(project, worktree, hub).checked(memory).lessons

    def for_views(self, project: Project | None, worktree: Path, hub: str = "") -> Sequence[Lesson]:
        if project is None:
            return self._library.memory(None, worktree, hub).shared_files()
        return self._tree(project, worktree, hub).for_views()

    def unchecked(
        self, project: Project, worktree: Path, is_start: bool, hub: str = ""
    ) -> frozenset[str]:
        return self._tree(project, worktree, hub).unchecked(is_start)

    def marks(self, project: Project, worktree: Path, hub: str = "") -> dict[str, dict[str, Any]]:
        """For each lesson with a verdict, what a person is told about it."""
        tree = self._tree(project, worktree, hub)
        marks = {
            name: {**UNMARKED, "moved_to": v.moved_to} for name, v in tree.record.verdicts.items()
        }
        for name, doubt in tree.checked().doubts.items():
            marks.setdefault(name, dict(UNMARKED))
            marks[name]["withheld" if doubt.withholds else "doubted"] = doubt.reason
        return marks

    def _check(self, project: Project, tree: CheckedWorktree) -> None:
        from retrod_handlers.staleness.check import check

        # Read first: a change during the check then leaves it due.
        head, claims = read_head(tree.worktree), tree.claims()
        cache, has_failed = self._caches / project.id / "commits.json", False
        try:
            found = child.call(check, tree.worktree, claims.all, cache)
        except RetrodError as error:
            log.warning("truth.failed", worktree=str(tree.worktree), error=str(error))
            found, has_failed = CheckResult(head, {}), True
        before = tree.record.verdicts
        verdicts = before if found.verdicts == before else found.verdicts
        tree.record = FinishedCheck(found.head, claims.digest, verdicts, frozenset(claims.branches))
        if changed := [n for n in before | verdicts if before.get(n) != verdicts.get(n)]:
            causes = {
                n: [d.cause for d in verdicts.get(n, Verdict()).doubts] for n in changed[:100]
            }
            log.info("truth.changed", worktree=str(tree.worktree), doubts=causes)
            if tree.worktree == project.root:
                self._on_new_verdicts(project)
        if found.unmerged:
            self._origins_of(project).note_progress(found.branch, found.unmerged)
        if not has_failed:
            self._review(project, tree)
            files.replace_json(tree.file, tree.record)

    def _review(self, project: Project, tree: CheckedWorktree) -> None:
        trees = [self._tree(project, top) for top in project.worktrees()]
        anywhere: set[Question] = {
            (name, doubt.cause)
            for each in (tree, *trees)
            for name, verdict in each.record.verdicts.items()
            for doubt in verdict.doubts
        }
        here = {name: doubt for name, doubt in tree.checked().doubts.items() if doubt.needs_review}
        ask_about(tree.memory, here, anywhere)

    def _tree(self, project: Project, worktree: Path, hub: str = "") -> CheckedWorktree:
        with self._lock:
            if (tree := self._trees.get((project.id, worktree))) is None:
                memory = self._library.memory(project, worktree, hub)
                origins = self._origins_of(project)
                tree = CheckedWorktree(worktree, memory, origins, self._file(project, worktree))
                tree.borrow(t for (owner, _), t in self._trees.items() if owner == project.id)
                self._trees[project.id, worktree] = tree
            elif hub:  # Background checks follow the last hub that was named.
                tree.memory = self._library.memory(project, worktree, hub)
            return tree

    def _origins_of(self, project: Project) -> Origins:
        with self._lock:
            if project.id not in self._origins:
                self._origins[project.id] = Origins(self._registry.folder(project))
            return self._origins[project.id]

    def _file(self, project: Project, worktree: Path) -> Path:
        name = hashlib.sha256(os.fsencode(worktree)).hexdigest()[:16]
        return self._caches / project.id / f"worktree-{name}.json"

    def _forget_others(self, project: Project, worktrees: list[Path]) -> None:
        with self._lock:
            gone = [key for key in self._trees if key[0] == project.id and key[1] not in worktrees]
            for key in gone:
                del self._trees[key]
        kept = {self._file(project, worktree) for worktree in worktrees}
        for file in set((self._caches / project.id).glob("worktree-*.json")) - kept:
            file.unlink(missing_ok=True)
