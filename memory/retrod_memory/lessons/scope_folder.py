"""The files that retrod keeps for one project, or for the operator.

Beside the lessons, they hold pins, sightings, guard approvals and which lessons have been shared.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from retrod_common import files
from retrod_common.cache import FileCache, cached_names
from retrod_common.errors import BadFile
from retrod_memory.lessons.folder import FileProblem, LessonFolder
from retrod_memory.lessons.journal import LARGEST_RECORD, HoldsText, erase_changes
from retrod_memory.lessons.layout import FOLDERS, id_of
from retrod_memory.lessons.merge_tracking import MergeTracker
from retrod_memory.lessons.model import Lesson, References
from retrod_memory.lessons.vocabulary import LessonStatus

Reach = Literal["project", "operator"]
"""The scopes whose lessons are kept in retrod's own folder."""
HISTORY = "history"
T = TypeVar("T")


class Sightings(msgspec.Struct, frozen=True):
    """The times that a lesson was learned again, kept apart so that use changes no lesson file."""

    count: int = 0
    evidence: References = ()


class ScopeFolder:
    """The paths in a project's or the operator's folder, with cached readers for them."""

    def __init__(self, folder: Path, reach: Reach, caches: Path) -> None:
        self.folder, self.reach = folder, reach
        self.by_status = {
            status: LessonFolder(folder / name, reach, status, caches=caches)
            for status, name in FOLDERS.items()
        }
        self.history = folder / HISTORY
        self.corrections = folder / "corrections"
        self.pins_folder = folder / "pins"
        self.shown_file = folder / "shown.json"
        self.reviewed_file = folder / "reviewed.json"
        self.sightings_file = folder / "sightings.json"
        self.guard_approvals_folder = folder / "guards"
        self.pins = cached_names(self.pins_folder)
        self.sightings = FileCache(self.sightings_file, self._read_sightings)
        self.guard_approvals = cached_names(self.guard_approvals_folder)
        self.forgotten_names = cached_names(self.by_status["forgotten"].folder)
        self.merges = MergeTracker(folder)

    def path(self, status: LessonStatus, lesson_id: str) -> Path:
        return self.by_status[status].folder / f"{lesson_id}.md"

    def shown(self) -> dict[str, str]:
        """By id, the version that a command last showed of each proposal and what it replaces."""
        return _stored(self.shown_file, dict[str, str])

    def reviewed(self) -> set[str]:
        """The proposals that were waiting at the last `review`."""
        return _stored(self.reviewed_file, set[str])

    def _read_sightings(self) -> dict[str, Sightings] | FileProblem:
        try:
            return _stored(self.sightings_file, dict[str, Sightings])
        except BadFile as error:
            return FileProblem(error.path, error.cause)


def stored_lessons(folder: Path) -> Iterator[str]:
    """Every lesson file in a project's or the operator's folder, even one that cannot be parsed."""
    for name in FOLDERS.values():
        for inner, _, names in os.walk(folder / name):
            yield from filter(os.path.isfile, (os.path.join(inner, each) for each in names))


def beside_lessons(folder: Path) -> list[Path]:
    """All else that is directly in a project's or the operator's folder."""
    return [each for each in folder.glob("*") if each.name not in FOLDERS.values()]


def erase_lessons(folder: Path, ids: Collection[str], holds: HoldsText) -> None:
    """Remove these lessons for good, with their past versions and all that was noted about them."""
    erase_changes(folder / HISTORY, ids, holds)
    for note in folder.glob("corrections/*.json"):
        if note.stem.partition("-")[2] in ids or holds(files.read_bytes(note, LARGEST_RECORD)):
            note.unlink()
    for name in ("pins", "guards", "shared", "merged"):
        for mark in folder.glob(f"{name}/*"):
            if re.sub(r"@.*|\.json$", "", mark.name) in ids:
                mark.unlink()
    # These go last, so that an erasure that was cut short can be run again.
    for file in [file for file in stored_lessons(folder) if id_of(file) in ids]:
        os.unlink(file)


def pin_name(lesson: Lesson) -> str:
    """The name of a lesson's pin. A shared lesson's is for the words that the person saw."""
    if lesson.scope != "shared":
        return lesson.id
    digest = hashlib.sha256(f"{lesson.title}\n{lesson.text}".encode()).hexdigest()
    return f"{lesson.id}@{digest[:32]}"


def _stored(file: Path, shape: type[T]) -> T:
    """The file's JSON, or an empty `shape` when there is no file."""
    try:
        return files.read_json(file, shape, 256 * files.MIB)
    except FileNotFoundError:
        return shape()
