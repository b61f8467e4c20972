"""Reading files that may be hostile, and replacing files so that no reader sees half of one."""

import codecs
import errno
import fcntl
import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, overload

import msgspec

from retrod_common.errors import BadFile

MIB = 1 << 20
MOST_LINES = 1_000_000
_ABANDONED_AFTER_SECONDS = 60
AnyPath = str | os.PathLike[str]
Stamp = tuple[int, int, int]
T = TypeVar("T")


def stamp(path: AnyPath) -> Stamp | None:
    """A value that changes whenever the file does; None when there is no file."""
    try:
        info = os.lstat(path)
    except PermissionError:
        return -1, 0, 0  # There may be one. Reading it will say what is wrong.
    except OSError:
        return None
    return info.st_ino, info.st_size, info.st_ctime_ns


def is_inside(path: Path, root: Path) -> bool:
    """Whether `path` is still under `root` once symbolic links are followed."""
    return f"{os.path.realpath(path)}/".startswith(os.path.join(os.path.realpath(root), ""))


def is_working_file(path: Path, worktree: Path) -> bool:
    """`is_inside`, and not in `.git`, however that is spelled: macOS ignores case."""
    real, top = Path(os.path.realpath(path)), os.path.realpath(worktree)
    return real.is_relative_to(top) and ".git" not in map(str.lower, real.relative_to(top).parts)


def is_utf8(path: AnyPath) -> bool:
    """Whether the path can be stored as text. Python keeps other bytes as lone surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in os.fspath(path))


def names_in(folder: Path) -> list[str]:
    """The names in a folder, without hidden ones such as those that `replace` has yet to rename."""
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        return []


def read_bytes(path: AnyPath, limit: int = MIB) -> bytes:
    """Read a regular file. Raises FileNotFoundError, or BadFile for every other failure."""
    try:
        # O_NONBLOCK: opening a FIFO would otherwise wait for ever.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(errno.ENOENT, "No such file", os.fspath(path)) from None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise BadFile(path, "is a symbolic link. Put the file itself there.") from None
        raise BadFile(path, f"cannot be read ({error.strerror}). Check its permissions.") from None
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            raise BadFile(path, "is not a regular file. Replace or remove it.")
        if info.st_size > limit:
            raise BadFile(path, f"is larger than {limit // 1024:,} KiB. Shorten or remove it.")
        return os.read(descriptor, info.st_size)
    finally:
        os.close(descriptor)


def read_if_there(path: AnyPath, limit: int) -> bytes | None:
    """`read_bytes`, or None when there is no file."""
    try:
        return read_bytes(path, limit)
    except FileNotFoundError:
        return None


def read_text(path: AnyPath, limit: int = MIB) -> str:
    """Read UTF-8 text, without its byte order mark and with Unix line ends."""
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFile(path, "is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def check_lines(path: AnyPath, text: str | bytes) -> None:
    """Refuse a file with too many lines: in memory, a tiny line takes many times its size."""
    ends: Any = "\n\r" if isinstance(text, str) else b"\n\r"
    if max(map(text.count, ends)) > MOST_LINES:
        raise BadFile(path, f"has over {MOST_LINES:,} lines. Shorten or remove it.")


@overload
def read_json(path: AnyPath) -> dict[str, Any]: ...
@overload
def read_json(path: AnyPath, shape: type[T], limit: int = MIB) -> T: ...
def read_json(path: AnyPath, shape: Any = dict, limit: int = MIB) -> Any:
    """Read a JSON file as `shape`, which is any type that msgspec can decode."""
    data = read_bytes(path, limit).removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadFile(path, f"is not valid ({error}). Correct it and save it as UTF-8.") from None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on the folder. One on a file would go when the file is replaced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def make_private_folder(folder: Path) -> None:
    """Create the folder and any missing parents, each for the owner alone."""
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def holds(path: AnyPath, data: bytes) -> bool:
    """Whether there is a regular file with exactly this content."""
    try:
        return read_bytes(path, len(data)) == data
    except (FileNotFoundError, BadFile):
        return False


def replace(path: Path, content: str | bytes, mode: int = 0o600, *, exact: bool = False) -> bool:
    """Give the file this content, atomically and durably. False if it already had it."""
    data = content.encode() if isinstance(content, str) else content
    if holds(path, data):
        return False
    make_private_folder(path.parent)
    with written_aside(path, data, mode, exact=exact) as aside:
        os.replace(aside, path)
    sync_folder(path.parent)
    return True


@contextmanager
def written_aside(path: Path, data: bytes, mode: int, *, exact: bool) -> Iterator[Path]:
    """A synced file beside `path`, to rename over it. An `exact` mode ignores the umask."""
    aside = path.with_name(f".{path.name}.{threading.get_native_id()}.tmp")
    try:
        aside.unlink(missing_ok=True)  # A checkout may have put a link or a FIFO there.
        with open(os.open(aside, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if exact:
                os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield aside
    finally:
        aside.unlink(missing_ok=True)


def revise(path: Path, content: str | bytes, new_mode: int = 0o666) -> bool:
    """`replace` for a file of the user's: it keeps its permissions, or is made with `new_mode`."""
    if path.exists():
        return replace(path, content, stat.S_IMODE(path.stat().st_mode), exact=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    return replace(path, content, new_mode)


def replace_json(path: Path, value: object) -> bool:
    return replace(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def sweep(folder: Path, pattern: str = "") -> None:
    """Remove what `replace` left behind when it was killed, here or where the pattern leads."""
    for aside in folder.glob(f"{pattern}.*.[0-9]*.tmp"):
        with suppress(OSError):
            if aside.stat().st_mtime < time.time() - _ABANDONED_AFTER_SECONDS:
                aside.unlink()


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
