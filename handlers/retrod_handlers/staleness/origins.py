"""Record the unmerged branch on which each lesson was learned, if it is about that branch."""

import re
import threading
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from retrod_common import files, globs
from retrod_common.cache import FileCache
from retrod_common.errors import BadFile
from retrod_common.git import GitError
from retrod_common.logs import log
from retrod_common.repository import Repository
from retrod_handlers.commits import diffs
from retrod_handlers.commits.diffs import Role, role
from retrod_handlers.evidence.scope import RepositoryScrubber
from retrod_handlers.staleness import history
from retrod_handlers.staleness.head import read_head
from retrod_handlers.staleness.model import Origin
from retrod_memory.lessons.model import Lesson

_MOST_WORDS = 30
_MOST_OUTPUT = 4 << 20


class Origins:
    """One project's origins, by lesson, in a file beside the lessons."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "origins.json"
        self._lock = threading.Lock()
        self.get = FileCache(str(self._file), self._read).get

    def note(self, worktree: Path, learned: Iterable[Lesson], restated: Collection[str]) -> None:
        """Record the lessons' branch. One learned again on another no longer has any."""
        head = read_head(worktree)
        if head is None:
            return
        repository = Repository(worktree)

        @cache
        def work_of(branch: str) -> _BranchWork:
            return _BranchWork(repository, history.unmerged_commits(repository, branch))

        with self._lock, suppress(GitError):
            here = repository.branch() if head.branch == ".invalid" else head.branch
            origins = dict(self.get())
            for lesson in learned:
                if lesson.scope != "project" or lesson.action:
                    continue
                branch, known = _branch_of(lesson, here), origins.pop(lesson.id, None)
                if lesson.id in restated:
                    origins |= {lesson.id: known} if known and known.branch == branch else {}
                elif (work := work_of(branch)).is_subject_of(lesson.text, lesson.paths):
                    origins[lesson.id] = Origin(branch, work.commits[::-1])
            self._save(origins)

    def note_progress(self, branch: str, work: tuple[str, ...]) -> None:
        def updated(origin: Origin) -> Origin:
            later = tuple(commit for commit in work if commit not in origin.commits)
            return replace(origin, later=later) if origin.branch == branch else origin

        with self._lock:
            self._save({lesson: updated(origin) for lesson, origin in self.get().items()})

    def _save(self, origins: dict[str, Origin]) -> None:
        if origins != self.get():
            files.replace_json(self._file, origins)

    def _read(self) -> dict[str, Origin]:
        try:
            return files.read_json(self._file, dict[str, Origin], 64 * files.MIB)
        except FileNotFoundError:
            return {}
        except BadFile as error:
            log.warning("origins.unreadable", error=str(error))
            return {}


def _branch_of(lesson: Lesson, current: str) -> str:
    """The branch of its evidence, which need not be where the distiller ran."""
    if any("commit" in reference for reference in lesson.evidence):
        return ""
    named = {reference.get("branch", "") for reference in lesson.evidence if "id" in reference}
    return current if not named else named.pop() if len(named) == 1 else ""


class _BranchWork:
    """The files and words that some unmerged commits, given the newest first, brought."""

    def __init__(self, repository: Repository, commits: Sequence[str]) -> None:
        self._repository, self.commits = repository, tuple(commits)
        hunks = [
            hunk
            for _, its in diffs.read(repository, commits, RepositoryScrubber(()))
            for hunk in its
        ]
        self._paths = {hunk.path for hunk in hunks}
        self._added = _words(" ".join(line for hunk in hunks for line in hunk.side("+")))

    def is_subject_of(self, text: str, paths: Sequence[str]) -> bool:
        """Whether a lesson names one of the files, or a word that the code did not have before.

        Any other is about tools, ways of working or code that every branch has.
        """
        if patterns := [glob for path in paths for glob in globs.parse(path) if not glob.negated]:
            return any(glob.matches(globs.segments(p)) for p in self._paths for glob in patterns)
        said = _words(text)
        sources = (PurePosixPath(path).stem for path in self._paths if role(path) == Role.SOURCE)
        if any(said.issuperset(name) for name in map(_words, sources) if name):
            return True
        shared = sorted(said & self._added, key=lambda word: (-len(word), word))[:_MOST_WORDS]
        if not shared:
            return False
        options = [part for word in shared for part in ("-e", word)]
        before = f"{self.commits[-1]}^"
        known = self._repository.search(before, "-ohiF", *options, limit=_MOST_OUTPUT)
        return not _words(known).issuperset(shared)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{4,}", text.lower()))
