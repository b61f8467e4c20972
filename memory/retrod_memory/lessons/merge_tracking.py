"""Track which shared lessons a trunk has changed or deleted since they were shared."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from retrod_common import checkouts, files
from retrod_common.cache import Derived, FileCache, cached_names, settled
from retrod_common.errors import RetrodError
from retrod_common.git import git
from retrod_common.repository import Repository
from retrod_memory.lessons.layout import SHARED_FOLDER, id_of

# Git replaces a ref by renaming, so its folder changes. This covers whatever origin/HEAD names.
_REF_STORES = ("refs/heads", "refs/remotes/origin", "packed-refs", "reftable")


class ShareRecord(msgspec.Struct, frozen=True):
    """How things stood when a lesson was shared. Only later commits can be changes to it."""

    time: int
    trunks: tuple[str, ...]
    tips: tuple[str, ...]

    @classmethod
    def now(cls, worktree: Path) -> "ShareRecord":
        repository = Repository(worktree)
        # With no trunk, the branch that is checked out is all there is to go by.
        if not (trunks := [*repository.trunks()]) and (branch := repository.branch()):
            trunks = [f"refs/heads/{branch}"]
        tips = git(worktree, "for-each-ref", "--format=%(objectname)", *trunks).split()
        return cls(time.time_ns(), tuple(trunks), tuple(tips))


class SharedIds(NamedTuple):
    shared: frozenset[str] = frozenset()
    merged: frozenset[str] = frozenset()
    """Those that a trunk has changed or deleted, so that the private copy is out of date."""


class MergeTracker:
    """Notes which shared lessons a trunk has changed. Git is asked only when a branch has moved."""

    def __init__(self, folder: Path) -> None:
        self.root: Path | None = None
        self._folder, self._merged = folder / "shared", folder / "merged"
        self._records = FileCache(self._folder, self._read)
        self._notes = cached_names(self._merged)
        self._sharing = Derived(_sharing)
        self._asked: object = None

    def file(self, lesson_id: str) -> Path:
        return self._folder / f"{lesson_id}.json"

    def sharing(self) -> SharedIds:
        """The ids of the shared lessons: the same object until something changes."""
        return self._sharing.get(self._records.get(), self._notes.get())

    def is_due(self) -> bool:
        shared = self.sharing().shared
        return bool(shared) and self._asked != (shared, self._refs())

    def catch_up(self) -> None:
        """Note what git now shows. A commit that has left the trunk no longer counts."""
        if not (self.root and self.is_due()):
            return
        sharing, refs = self.sharing(), list(map(settled, self._refs()))
        # Where the repository has the file, it is used anyway: most lessons need no asking.
        present = set(map(id_of, (self.root / SHARED_FOLDER).rglob("*.md")))
        asked: defaultdict[ShareRecord, set[str]] = defaultdict(set)
        for name, record in self._records.get().items():
            if not (name in sharing.merged and name in present):
                asked[record].add(name)
        with suppress(RetrodError, OSError):
            trunks = [*Repository(self.root).trunks()] if asked else []
            for record, names in asked.items():
                changed = _changed_in(self.root, trunks or record.trunks, record.tips)
                for name in names & (changed - sharing.merged):
                    files.replace(self._merged / _note(name, record), b"")
                for name in names & (sharing.merged - changed):
                    (self._merged / _note(name, record)).unlink()
        self._asked = sharing.shared, refs

    def _read(self) -> dict[str, ShareRecord]:
        found = {}
        for name in files.names_in(self._folder):
            with suppress(FileNotFoundError, RetrodError):
                found[name.removesuffix(".json")] = files.read_json(
                    self._folder / name, ShareRecord
                )
        return found

    def _refs(self) -> list[files.Stamp | None]:
        git_dir = checkouts.locate(self.root).git_dir if self.root else None
        return [files.stamp(git_dir / name) for name in _REF_STORES] if git_dir else []


def _changed_in(root: Path, trunks: Iterable[str], since: Iterable[str]) -> set[str]:
    """The lessons edited or deleted. History is asked, as a file can come and go between pulls."""
    options = ("--raw", "--first-parent", "-m", "--no-renames", "--diff-filter=MD")
    revisions = (*trunks, *(f"^{tip}" for tip in since), "--", str(SHARED_FOLDER))
    commits = Repository(root).log(revisions, *options)
    return {id_of(change.path) for commit in commits for change in commit.changes}


def _sharing(records: dict[str, ShareRecord], notes: frozenset[str]) -> SharedIds:
    merged = (name for name, record in records.items() if _note(name, record) in notes)
    return SharedIds(frozenset(records), frozenset(merged))


def _note(lesson_id: str, record: ShareRecord) -> str:
    return f"{lesson_id}@{record.time}"
