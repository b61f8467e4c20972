"""Running git on a repository that is not trusted."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO

from retrod_common import checkouts, files
from retrod_common.errors import BadFile, RetrodError

TIMEOUT_SECONDS = 60
OLDEST_VERSION = (2, 31)

# Settings through which a repository could make a read-only command run a program or dial out.
_NO_PROGRAMS = ("core.fsmonitor=false", "log.showSignature=false", f"core.hooksPath={os.devnull}")
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
# Settings of the user or the repository that would change the output that is parsed.
_PARSEABLE = (
    *(f"color.{command}=never" for command in ("ui", "diff", "grep", "status", "branch")),
    *("core.quotePath=false", "i18n.logOutputEncoding=UTF-8", "submodule.recurse=false"),
    *("diff.relative=false", "diff.submodule=short", f"diff.orderFile={os.devnull}"),
    *("diff.suppressBlankEmpty=false", "diff.interHunkContext=0"),
    *("log.follow=false", "log.showRoot=true", "status.showUntrackedFiles=normal"),
    *("grep.column=false", "grep.lineNumber=false", "grep.patternType=basic"),
)
# By default, reading a long history maps whole packs and caches 96 MiB of deltas.
_LIMITS = ("core.packedGitWindowSize=1m", "core.packedGitLimit=16m", "core.deltaBaseCacheLimit=16m")
HASH = re.compile(r"[0-9a-f]{7,64}")
PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
_LONGEST_ERROR = 2000
_READ_IN_WORKTREE = (".gitignore", ".gitattributes", ".mailmap")
_READ_IN_GIT_DIR = ("HEAD", "config", "index", "packed-refs", "shallow")


class GitError(RetrodError):
    """git ran and failed."""


def git(folder: Path, *arguments: str, check: bool = True, feed: bytes = b"") -> str:
    """Run git and return what it prints. With `check` off, a failure is not an error."""
    with _start(folder, arguments, feed) as process:
        try:
            output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            raise _hung(folder, arguments) from None
    if check and process.returncode:
        raise _failed(folder, arguments, errors)
    return _text(output)


@cache
def require_version() -> str:
    """The installed git's version. Raises RetrodError if it is missing or too old."""
    version = git(Path("/"), "--version", check=False).removeprefix("git version").strip()
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        needed = ".".join(map(str, OLDEST_VERSION))
        raise RetrodError(f"retrod needs git {needed} or later, and found {version}. Upgrade git.")
    return version


@contextmanager
def git_stream(
    folder: Path, *arguments: str, check: bool = False, feed: bytes = b""
) -> Iterator[IO[bytes]]:
    """The command's output as it comes. Leaving the block ends the command.

    With `check`, the block must read to the end, and a failure is then an error.
    """
    import socket
    import tempfile

    require_version()
    ours, theirs = socket.socketpair()  # Unlike a pipe, a socket can give up on a silent writer.
    ours.settimeout(TIMEOUT_SECONDS)
    with (
        ours,
        theirs,
        ours.makefile("rb") as output,
        tempfile.TemporaryFile() as errors,
        _start(folder, arguments, feed, theirs.fileno(), errors.fileno()) as process,
    ):
        theirs.close()
        try:
            yield output
            if check and process.wait():
                errors.seek(0)
                raise _failed(folder, arguments, errors.read(_LONGEST_ERROR))
        except TimeoutError:
            raise _hung(folder, arguments) from None
        finally:
            process.kill()


def seconds(date: str) -> int:
    """A commit's date as git prints it, or 0 for nonsense: its author can write anything there."""
    return int(date) if date.isdecimal() and len(date) <= 10 else 0


def _failed(folder: Path, arguments: tuple[str, ...], errors: bytes) -> GitError:
    require_version()  # An unknown option is better explained by that.
    return GitError(f"git {arguments[0]} failed in {folder}: {_text(errors).strip()}")


def _hung(folder: Path, arguments: tuple[str, ...]) -> GitError:
    return GitError(f"git {arguments[0]} hung in {folder}. Try it there by hand.")


def _start(
    folder: Path,
    arguments: tuple[str, ...],
    feed: bytes,
    output: int = subprocess.PIPE,
    errors: int = subprocess.PIPE,
) -> subprocess.Popen[bytes]:
    overrides = _NO_PROGRAMS + _PARSEABLE + _LIMITS
    settings = [part for setting in overrides for part in ("-c", setting)]
    # GIT_DIR and its kin would point every project at the repository of whoever started us.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG_")
    }
    _, top, git_dir = checkouts.locate(folder)
    if git_dir:
        _refuse_fifos(top, git_dir)
        if _may_name_a_worktree(checkouts.private_dir(top) or git_dir):
            environment["GIT_WORK_TREE"] = str(top)
    try:
        with _input(feed) as stdin:
            return subprocess.Popen(
                ["git", "-C", folder, "--no-optional-locks", *settings, *arguments],
                stdin=stdin,
                stdout=output,
                stderr=errors,
                env=environment | _OFFLINE | {"LC_ALL": "C", "GIT_FLUSH": "0"},
            )
    except FileNotFoundError:
        raise RetrodError("git is not on the PATH. Install it, then run: retrod install") from None


def _refuse_fifos(top: Path, git_dir: Path) -> None:
    """Refuse a FIFO in place of a file that git usually reads, as git would wait on it."""
    for folder, names in (top, _READ_IN_WORKTREE), (git_dir, _READ_IN_GIT_DIR):
        for path in map(folder.joinpath, names):
            if os.path.exists(path) and path.is_fifo():
                raise GitError(f"{path}: is a FIFO, on which git would hang. Remove it.")


def _may_name_a_worktree(git_dir: Path) -> bool:
    """Whether the config may set `core.worktree`, which can send git anywhere despite `-c`."""
    try:
        for name in ("config", "config.worktree"):
            with suppress(FileNotFoundError):
                if re.search(rb"(?i)worktree\s*=", files.read_bytes(git_dir / name)):
                    return True
    except BadFile:
        return True
    return False


@contextmanager
def _input(feed: bytes) -> Iterator[IO[bytes] | int]:
    """The command's input, as a file: with a pipe, git and its reader could wait for each other."""
    if not feed:
        yield subprocess.DEVNULL
        return
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(feed)
        file.seek(0)
        yield file


def _text(output: bytes) -> str:
    return output.decode(errors="replace")
