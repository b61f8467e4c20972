"""A folder of Markdown files, each parsed once per change and cached across restarts."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Generic, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from retrod_common import files
from retrod_common.cache import UNSETTLED, settled
from retrod_common.errors import BadFile
from retrod_common.files import Stamp
from retrod_memory.disk_cache import DiskCache
from retrod_memory.lessons import fileformat
from retrod_memory.lessons.layout import is_lesson
from retrod_memory.lessons.model import Lesson
from retrod_memory.lessons.vocabulary import LessonStatus, Scope

SMALL = 64
MAX_FILES = 200_000
_STILL_USED = "Until then the lesson is used without that key."
# Saving this many entries takes about as long as parsing one file more at every start.
_SAVED_PER_PARSE = 200

T = TypeVar("T")
Whole = TypeVar("Whole")


class FileProblem(NamedTuple):
    """Why a file cannot be used."""

    file: str
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class ParsedFolder(Generic[T, Whole]):
    """Markdown files, each parsed to a T, and the Whole that they make together.

    Reading notices every change to a small folder, and files that come and go in a large one.
    A file of a large folder that is rewritten in place is noticed by `refresh`.
    """

    has_subfolders = False

    def __init__(
        self, folder: Path, shape: type[T], name: str, caches: Path | None, within: Path | None
    ) -> None:
        self.folder = folder
        self._within = within
        self._prefix = os.path.join(folder, "")  # with the slash, a link to a folder is followed
        saved = dict[str, tuple[Stamp, shape]]  # type: ignore[valid-type]
        self._cache: DiskCache[dict[str, tuple[Stamp, T]]] = DiskCache(caches, name, folder, saved)
        self._lock = threading.Lock()
        self._entries: dict[str, tuple[Stamp | None, T | FileProblem]] = {}
        self._listed: Stamp | None = UNSETTLED
        self.subfolders: dict[Path, Stamp | None] = {}
        self._refreshed_at: Stamp | None = None
        self._fault: FileProblem | None = None
        self._snapshot: Whole | None = None
        self._uncached = 0

    def read(self) -> Whole:
        """What the folder holds: the same object until something changes."""
        with self._lock:
            is_changed = (files.stamp(path) != seen for path, seen in self.subfolders.items())
            if self._snapshot is None or any(is_changed):
                return self._scan()
            if (stamp := files.stamp(self._prefix)) != self._listed:
                return self._scan(
                    by_inode=stamp == self._refreshed_at and len(self._entries) > SMALL
                )
            if len(self._entries) <= SMALL and self._update(list(self._entries)):
                return self._publish()
            return self._snapshot

    def refresh(self, names: Iterable[str] | None = None) -> Whole:
        """Look again at these files, or at all of them."""
        with self._lock:
            if names is None or self._snapshot is None or self._fault or self._leads_outside():
                return self._scan()
            # Not in a repository: git deletes and writes a file, which can reuse its inode.
            self._refreshed_at = None if self._within else files.stamp(self._prefix)
            changed = self._update(name for name in names if is_lesson(os.path.basename(name)))
            return self._publish() if changed else self._snapshot

    def save_cache(self) -> None:
        """Write the cache now, as after it has been deleted."""
        with self._lock:
            self._save_cache()

    def _scan(self, by_inode: bool = False) -> Whole:
        """List the folder and parse what changed.

        With `by_inode`, just after `refresh` was told what changed, only replaced files are
        checked.
        """
        self._listed = settled(files.stamp(self._prefix))
        names, fault = self._list()
        is_first = self._snapshot is None
        cached = (self._cache.load() if is_first else None) or {}
        self._entries.update(cached)
        gone = self._entries.keys() - names
        for name in gone:
            del self._entries[name]
        suspects = self._replaced(names) if by_inode else names
        changed = self._update(suspects) or gone or fault != self._fault
        self._fault = fault
        # A command reads once, and parsing even one file costs it some large imports.
        lacks_much = self._uncached > (len(names) // _SAVED_PER_PARSE if is_first else SMALL)
        # Text that has left the files, perhaps by an erasure elsewhere, must not stay on disk.
        has_old_text = changed and any(self._entries.get(n) is not e for n, e in cached.items())
        if lacks_much or has_old_text:
            self._save_cache()
        return self._publish() if changed or self._snapshot is None else self._snapshot

    def _replaced(self, inodes: dict[str, int]) -> list[str]:
        known = {name: stamp[0] for name, (stamp, _) in self._entries.items() if stamp}
        return [name for name, inode in inodes.items() if known.get(name) != inode]

    def _leads_outside(self) -> bool:
        return self._within is not None and not files.is_inside(self.folder, self._within)

    def _list(self) -> tuple[dict[str, int], FileProblem | None]:
        """Each lesson's path inside the folder, and its inode."""
        inner: dict[Path, Stamp | None] = {}
        try:
            if self._leads_outside():
                cause = "leads outside the repository. Replace the link with a folder."
            elif len(found := list(islice(self._walk(inner), MAX_FILES + 1))) > MAX_FILES:
                cause = f"has more than {MAX_FILES:,} files. Remove some."
            else:
                names = ((one.path.removeprefix(self._prefix), one) for one in found)
                return {name: one.inode() for name, one in names if is_lesson(one.name)}, None
        except (FileNotFoundError, NotADirectoryError):
            return {}, None
        except OSError as error:
            cause = f"cannot be read ({error.strerror}). Check the folder."
        finally:
            self.subfolders = inner
        return {}, FileProblem(str(self.folder), cause)

    def _walk(self, inner: dict[Path, Stamp | None]) -> Iterator[os.DirEntry[str]]:
        """Every entry, noting each subfolder in `inner`. Links to folders are not followed."""
        found = list(os.scandir(self._prefix))
        for entry in found:
            yield entry
            is_folder = self.has_subfolders and entry.is_dir(follow_symlinks=False)
            if is_folder and not entry.name.startswith("."):
                inner[Path(entry.path)] = settled(files.stamp(entry.path))
                with suppress(OSError):
                    found += os.scandir(entry.path)

    def _update(self, names: Iterable[str]) -> bool:
        changed = False
        for name in names:
            path = self._prefix + name
            seen, old = self._entries.get(name, (None, None))
            if (stamp := files.stamp(path)) == seen:
                continue
            seen = settled(stamp)
            if (new := self._try_parse(path)) is None:
                self._entries.pop(name, None)
            else:
                self._entries[name] = seen, old if old and new == old else new
                self._uncached += not isinstance(new, FileProblem)
            changed |= new != old
        return changed

    def _parse(self, path: str) -> T:
        raise NotImplementedError

    def _gather(self, found: list[T | FileProblem]) -> Whole:
        raise NotImplementedError

    def _try_parse(self, path: str) -> T | FileProblem | None:
        try:
            return self._parse(path)
        except FileNotFoundError:
            return None
        except BadFile as error:
            return FileProblem(error.path, error.cause)

    def _publish(self) -> Whole:
        found = [self._entries[name][1] for name in sorted(self._entries)]
        self._snapshot = self._gather([self._fault, *found] if self._fault else found)
        return self._snapshot

    def _save_cache(self) -> None:
        self._uncached = 0
        parsed = {
            name: (stamp, found)
            for name, (stamp, found) in self._entries.items()
            if stamp and not isinstance(found, FileProblem)
        }
        if parsed:
            self._cache.save(parsed)
        else:
            self._cache.delete()


class Snapshot(NamedTuple):
    """The lessons of one folder at one moment, and the files that could not be used."""

    lessons: Mapping[str, Lesson]
    """By id, in order of file name."""
    problems: tuple[FileProblem, ...] = ()


EMPTY = Snapshot(MappingProxyType({}))


class Source(Protocol):
    """What a reader needs of a place that has lessons."""

    folder: Path

    def read(self) -> Snapshot: ...
    def refresh(self, names: Iterable[str] | None = None) -> object: ...


def folders_of(source: Source) -> list[Path]:
    """Its folder and those inside it, for a watcher."""
    return [source.folder, *(source.subfolders if isinstance(source, ParsedFolder) else ())]


class LessonFolder(ParsedFolder[Lesson, Snapshot]):
    """One folder of lessons, all of one scope and status."""

    has_subfolders = True

    def __init__(
        self,
        folder: Path,
        scope: Scope = "project",
        status: LessonStatus = "active",
        *,
        caches: Path | None = None,
        within: Path | None = None,
    ) -> None:
        super().__init__(folder, Lesson, f"{scope} {status}", caches, within)
        self._scope, self._status = scope, status

    def _parse(self, path: str) -> Lesson:
        return fileformat.read(path, self._scope, self._status)

    def _gather(self, found: list[Lesson | FileProblem]) -> Snapshot:
        lessons: dict[str, Lesson] = {}
        problems = [each for each in found if isinstance(each, FileProblem)]
        read = (each for each in found if isinstance(each, Lesson))
        for each in sorted(read, key=lambda lesson: lesson.file.count(os.sep)):
            if each.id in lessons:  # the same name in two subfolders
                path = Path(each.file).relative_to(self.folder).parent.parts
                each = replace(each, id=".".join((*filter(fileformat.is_id, path), each.id)))
            if lessons.setdefault(each.id, each) is not each:
                problems.append(FileProblem(each.file, "has the id of another lesson. Rename it."))
            problems += (FileProblem(each.file, f"{cause} {_STILL_USED}") for cause in each.ignored)
        return Snapshot(MappingProxyType(lessons), tuple(problems))
