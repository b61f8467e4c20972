"""Find a project's tasks, and note which files were read."""

import os
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from retrod_common import checkouts, files, keys, mounts
from retrod_common.cache import Stamps
from retrod_common.errors import BadFile
from retrod_handlers.jobs import RETROSPECTIVE
from retrod_handlers.retrospectives.dynos_store import find_store

Versions = dict[str, int]
"""For each name that has a retrospective, a number that changes when the file does."""
T = TypeVar("T")

_LINK = "is a symbolic link, which could lead anywhere. Put the folder itself there."


class TaskFolder(NamedTuple):
    """A worktree's `.dynos`, or dynos-work's folder of stored copies."""

    folder: str
    suffix: str

    @classmethod
    def of_worktree(cls, worktree: Path) -> "TaskFolder":
        return cls(f"{worktree}/.dynos", f"/{RETROSPECTIVE}")

    @classmethod
    def of_store(cls, store: Path) -> "TaskFolder":
        return cls(f"{store}/retrospectives", ".json")

    def file(self, name: str) -> str:
        return f"{self.folder}/{name}{self.suffix}"

    def stamps(self, names: Iterable[str], latest: int | None = None) -> Versions:
        ordered = sorted(names, reverse=True) if latest else names
        found = ((name, hash(stamp)) for name in ordered if (stamp := files.stamp(self.file(name))))
        return dict(islice(found, latest))

    def survey(self, latest: int | None) -> tuple[Versions, list[str]]:
        """Every retrospective here, and the task folders passed over for being links."""
        try:
            with os.scandir(self.folder) as listing:
                entries = list(listing)
        except (FileNotFoundError, NotADirectoryError):
            return {}, []
        if self.suffix == ".json":
            copies = (entry.name[:-5] for entry in entries if entry.name.endswith(".json"))
            return self.stamps(copies, latest), []
        tasks = [entry for entry in entries if entry.name.startswith("task-")]
        links = [entry.name for entry in tasks if entry.is_symlink()]
        return self.stamps((entry.name for entry in tasks if not entry.is_symlink()), latest), links


class Survey(NamedTuple):
    """The retrospectives on disk at one moment."""

    stamps: dict[TaskFolder, Versions]
    problems: dict[str, str]

    def fingerprint(self) -> int:
        places = [(place, frozenset(found.items())) for place, found in self.stamps.items()]
        return hash((*places, *self.problems))


class Sources:
    """The folders that hold a project's tasks, and what one job met in reading them."""

    def __init__(self, root: Path, *other_clones: Path) -> None:
        self.root = root
        self.problems: dict[str, str] = {}
        self.seen = Stamps()
        """The stamps of the files, other than retrospectives, that the outputs depend on."""
        self.worktrees: list[TaskFolder] = []
        clones = root, *filter(mounts.is_folder, other_clones)
        for worktree in chain.from_iterable(map(checkouts.worktrees, clones)):
            place = TaskFolder.of_worktree(worktree)
            if os.path.islink(place.folder) and not files.is_inside(Path(place.folder), worktree):
                self.problems[place.folder] = _LINK
            elif os.path.isdir(place.folder):
                self.worktrees.append(place)
        try:
            self.store = find_store(root)
        except BadFile:
            self.store = None  # Reported once there is a policy to write.
        self.copies = TaskFolder.of_store(self.store) if self.store else None

    def survey(self, latest: int | None = None) -> Survey:
        """List the retrospectives, with one stat for each. None is opened."""
        survey = Survey({}, {})
        for place in filter(None, [*self.worktrees, self.copies]):
            try:
                survey.stamps[place], links = place.survey(latest)
                survey.problems.update({f"{place.folder}/{name}": _LINK for name in links})
            except OSError as error:
                survey.stamps[place] = {}
                cause = f"cannot be listed ({error.strerror}). Check its permissions."
                survey.problems[place.folder] = cause
        return survey

    def read_json(self, path: files.AnyPath, shape: type[T], limit: int) -> T | None:
        """Read a JSON file. None if it is missing, or unusable and so noted as a problem."""
        self.seen.note(path)
        try:
            return keys.read_json(path, shape, limit)
        except FileNotFoundError:
            return None
        except BadFile as error:
            self.skip(error)
            return None

    def task_files(self, name: str, file: str) -> list[str]:
        """Where a task's file may be, the main checkout first. The name is not trusted."""
        if "/" in name or "\0" in name or name in ("", ".", ".."):
            return []
        folders = [f"{place.folder}/{name}" for place in self.worktrees]
        return [f"{folder}/{file}" for folder in folders if not os.path.islink(folder)]

    def skip(self, error: BadFile) -> None:
        self.problems[error.path] = error.cause
