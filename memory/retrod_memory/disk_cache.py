"""Keep what was worked out from a folder on disk, so that the next process need not repeat it."""

import hashlib
import os
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from retrod_common import files, mounts
from retrod_common.errors import BadFile

_LARGEST = 512 * files.MIB

T = TypeVar("T")


class _Saved(msgspec.Struct):
    folder: str
    code_version: str
    checksum: int
    value: msgspec.Raw


class DiskCache(Generic[T]):
    """One value in a file under `caches`. Without `caches`, nothing is kept."""

    def __init__(self, caches: Path | None, name: str, folder: Path, shape: type[T]) -> None:
        key = hashlib.sha256(os.fsencode(f"{name} {folder}")).hexdigest()[:16]
        self._file = caches and caches / f"lessons-{key}.msgpack"
        self._folder, self._shape = str(folder), shape

    def load(self) -> T | None:
        """The value, unless it is missing, damaged or the work of other code."""
        saved = self._file and _read(self._file)
        if saved and (saved.code_version, saved.checksum) == _proof(saved.value):
            with suppress(msgspec.DecodeError):
                return msgspec.msgpack.decode(saved.value, type=self._shape)
        return None

    def save(self, value: T) -> None:
        if self._file:
            with suppress(OSError, UnicodeError):
                data = msgspec.Raw(msgspec.msgpack.encode(value))
                saved = _Saved(self._folder, *_proof(data), data)
                files.replace(self._file, msgspec.msgpack.encode(saved))

    def delete(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.unlink()


def prune_caches(caches: Path) -> None:
    """Delete what was cached of folders that have gone, such as those of removed worktrees."""
    for file in caches.glob("lessons-*.msgpack"):
        if not ((saved := _read(file)) and mounts.is_folder(saved.folder)):
            file.unlink(missing_ok=True)


def _read(file: Path) -> _Saved | None:
    with suppress(OSError, BadFile, ValueError, RecursionError):
        return msgspec.msgpack.decode(files.read_bytes(file, _LARGEST), type=_Saved)
    return None


def _proof(data: msgspec.Raw) -> tuple[str, int]:
    return _code_version(), zlib.crc32(data)


@cache
def _code_version() -> str:
    """A value that changes with the code, so that a stricter gate or a new stemmer applies."""
    packages = Path(__file__).parent, Path(files.__file__).parent
    ours = [path for each in packages for path in sorted(each.rglob("*.py"))]
    libraries = Path(msgspec.__file__).parents[1]
    return str([sys.version, *map(files.stamp, [libraries, *ours])])
