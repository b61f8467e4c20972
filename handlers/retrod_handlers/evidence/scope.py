"""Decide what may be captured: nothing secret, excluded or erased, and nothing from a pause."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple, TypeVar

from retrod_common import checkouts, files, globs, mounts
from retrod_common.errors import BadFile
from retrod_common.patterns import lazy_regex
from retrod_handlers.evidence.entry import clean
from retrod_handlers.evidence.erased import Erased
from retrod_memory.identity import folder_id
from retrod_memory.projects import Project

WITHHELD = "[withheld]"

# It also meets the words of commands: hence the `*`, and the exception for `process.env`.
_SECRET_FILE = lazy_regex(
    r"(?i)(?:^|/)(?:\.env(?:rc|[.*-][^/]*)?(?<!\.example)(?<!\.sample)(?<!\.template)"
    r"|(?!process\.env|import\.meta\.)[^/]+\.env"
    r"|[^/]+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|tfvars|tfstate)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)[^/]*|kubeconfig|credentials"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd)"
    r"|(?:[\w-]*[._-])?(?:credentials|secrets?|service[-_]?account)(?:[._-][\w-]+)?"
    r"\.(?:json|ya?ml|toml|ini|txt)|\.docker/config\.json"
    r"|\.(?:ssh|aws|gnupg|kube)(?:/.*)?)$"
)
_PRIVATE = lazy_regex(rb"<private>|private key( block)?-----")
NAME = lazy_regex(r"[\w.~/@*+-]++")
"""A word that may name a file."""

_WORD = re.compile(r""""([^"\n]+)"|'([^'\n]+)'|((?:\\ |[^\s"'`;&|()<>=:,])+)""")
_HOME = re.compile(r"^\$(?:HOME\b|\{HOME\})")
_LONGEST_PATH = 4096
_ANSWERS_KEPT = 8192

K = TypeVar("K")
V = TypeVar("V")

_MOST_NAMES = 100


def is_path(name: str) -> bool:
    """A plain word is prose, even if a folder has that name."""
    return "/" in name or "." in name


def is_secret(path: str) -> bool:
    return bool(_SECRET_FILE.search(path[-300:]))


def has_private_part(content: bytes) -> bool:
    """Nothing is quoted from such a file: an edit, a hunk or a search would not show the tags."""
    lower = content.lower()
    return b"private" in lower and bool(_PRIVATE.search(lower))


def is_private_file(worktree: Path, path: str) -> bool:
    """Whether the file on disk has one. Tags may have been put around text since its commit."""
    with suppress(FileNotFoundError, BadFile, ValueError):
        if files.is_inside(worktree / path, worktree):
            return has_private_part(files.read_bytes(worktree / path))
    return False


class Exclusions:
    """Patterns as in .gitignore: the last one that matches decides."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._globs = [glob for pattern in patterns for glob in globs.parse(pattern)][::-1]
        self.literals = [glob.literal for glob in self._globs if not glob.negated]
        """Every excluded path contains one of these."""
        spaced = (rf"{re.escape(each)}\S*" for each in self.literals if " " in each)
        self.spaced = re.compile("|".join(spaced) or "(?!)")
        """The names that splitting a text into words would hide."""

    def cover(self, path: str) -> bool:
        for glob in self._globs:
            if glob.literal in path and glob.matches(globs.segments(path)):
                return not glob.negated
        return False

    def mask(self, text: str, covers: Callable[[str], bool] | None = None) -> str:
        """The text without the names of excluded files, as `covers` tells them if it is given."""
        if not any(literal in text for literal in self.literals):
            return text

        def masked(found: re.Match[str]) -> str:
            name = found[0].rstrip(".")
            # A diff puts a sign before a line, and a letter before a path.
            names = {name, re.sub(r"^[+-]*(?:[ab.]/)?", "", name)} if is_path(name) else ()
            return WITHHELD if any(map(covers or self.cover, names)) else found[0]

        return NAME.sub(masked, self.spaced.sub(WITHHELD, text))


class _Folder(NamedTuple):
    switches: list[Project]
    """The paused or unwatched projects, past or present, that cover it."""
    tops: list[str]
    """The folders above it that are, or may once have been, the top of a working tree."""
    repository: Path | None


class CaptureScope:
    """One project's view of the pauses, unwatched folders, `exclude` and erasures. It pickles.

    A relative path is taken from `cwd`, or else from the project's root. A time of None means
    that the content has no date, so that any pause may hold it.
    """

    def __init__(
        self,
        project: Project,
        switched_off: Iterable[Project] = (),
        exclude: Iterable[str] = (),
        erased: Erased | None = None,
    ) -> None:
        self.project = project
        self.exclude = tuple(exclude)
        self.exclusions = Exclusions(self.exclude)
        self._erased = erased
        self._by_path: dict[str, Project] = {}
        self._by_folder_id: dict[str, Project] = {}
        for each in (*switched_off, project):
            if each.pauses:
                self._by_path[each.path] = each
                if (seen := each.clones.get(each.path)) and seen.folder:
                    self._by_folder_id[seen.folder] = each
        self._folders: dict[str, _Folder] = {}
        self._real_folders: dict[str, str] = {}
        self._excluded: dict[tuple[str, str], bool] = {}

    def without_erased(self, text: str) -> str:
        return self._erased.mask(self.project.id, text) if self._erased else text

    def allows(self, path: str, when: float | None, cwd: str = "") -> bool:
        """Whether a file or folder, as it was at that time, may be named and quoted."""
        return self.is_on(path, when, cwd) and not self.is_excluded(path, cwd)

    def allows_command(self, command: str, cwd: str, when: float | None) -> bool:
        """Whether all that a command may have read is allowed: where it ran, and what it names."""
        if not (self._by_path or self.exclude):
            return True
        folders, previous = [cwd], ""
        for word in _words(command):
            if not all(self.allows(word, when, folder) for folder in {cwd, folders[-1]}):
                return False
            if previous in ("cd", "pushd", "-C"):
                folders.append(self._absolute(word, folders[-1]))
            previous = word
        return self.allows(".", when, cwd)

    def allows_commit(self, *times: float) -> bool:
        """Give both of its dates: a cherry-pick or a rebase renews only the committer's."""
        return not any(map(self.project.was_paused, times))

    def is_on(self, path: str, when: float | None, cwd: str = "") -> bool:
        """Whether capture was on at that time, both in this project and where the path lies."""
        if not self._by_path:
            return True
        if mounts.is_hung(path := self._absolute(path, cwd)):
            return False
        # Most words of a command name nothing, and share their folder's answer.
        place = path if path in self._by_path or os.path.lexists(path) else os.path.dirname(path)
        for each in (self.project, *self._folder(place).switches):
            if each.state != "watched" and each.path != self.project.path:
                return False
            if each.pauses and (when is None or each.was_paused(when)):
                return False
        return True

    def is_excluded(self, path: str, cwd: str = "") -> bool:
        return bool(self.exclude) and _kept(self._excluded, (path, cwd), self._is_excluded)

    def is_elsewhere(self, cwd: str) -> bool:
        """Whether the folder is in some other project's repository, whose lessons are its own."""
        folder = Path(self._absolute(".", cwd))
        repository = self._folder(str(folder)).repository
        if repository is None or not os.path.isdir(folder):
            return False
        return not any(repository.is_relative_to(root) for root in self.project.roots)

    def _is_excluded(self, path_and_cwd: tuple[str, str]) -> bool:
        if mounts.is_hung(written := self._absolute(*path_and_cwd)):
            return True
        folder, name = os.path.split(written)
        real = os.path.join(_kept(self._real_folders, folder, os.path.realpath), name)
        return any(
            self.exclusions.cover(each[len(top) :])
            for each in {written, os.path.realpath(real) if os.path.islink(real) else real}
            if any(literal in each for literal in self.exclusions.literals)
            for top in self._folder(os.path.dirname(each)).tops
            if each.startswith(top)
        )

    def _absolute(self, path: str, cwd: str) -> str:
        path = _HOME.sub("~", path[:_LONGEST_PATH].replace("\0", ""))
        path = os.path.expanduser(path) if path.partition("/")[0] == "~" else path
        return os.path.normpath(os.path.join(self.project.path, cwd.replace("\0", ""), path))

    def _folder(self, path: str) -> _Folder:
        return _kept(self._folders, path, self._examine)

    def _examine(self, path: str) -> _Folder:
        real, written = Path(os.path.realpath(path)), Path(path)
        checkout = checkouts.locate(real)
        # A linked worktree is covered both where it lies and where its repository does.
        nearest = map(self._nearest_switch, {real, written, checkout.root})
        # A folder that is gone may have been a worktree, and outside git any folder is a top.
        tops = [
            str(each).rstrip("/") + "/"
            for each in {real, *real.parents, written, *written.parents}
            if os.path.lexists(each / ".git")
            or each == self.project.root
            or not os.path.isdir(each)
            or not (checkout.git_dir or real.is_relative_to(self.project.root))
        ]
        repository = checkout.git_dir and checkout.root
        return _Folder(list(filter(None, nearest)), tops, repository)

    def _nearest_switch(self, folder: Path) -> Project | None:
        for each in (folder, *folder.parents) if self._by_path else ():
            if found := self._by_path.get(str(each)) or self._by_folder_id.get(folder_id(each)):
                return found
        return None


def _kept(answers: dict[K, V], key: K, work_out: Callable[[K], V]) -> V:
    """A bounded cache that, unlike functools', can be pickled with its owner."""
    if key not in answers:
        if len(answers) > _ANSWERS_KEPT:
            answers.clear()
        answers[key] = work_out(key)
    return answers[key]


def _words(command: str) -> Iterator[str]:
    """Anything that could be a path. Quoted text counts both whole and word by word."""
    for found in _WORD.finditer(command):
        if quoted := found[1] or found[2]:
            yield quoted
            yield from _words(quoted)
        else:
            yield found[3].replace("\\ ", " ")


class RepositoryScrubber:
    """Keeps excluded files, secrets and private text out of what is quoted from a repository."""

    def __init__(self, exclude: Iterable[str], scope: CaptureScope | None = None) -> None:
        """With a `scope`, erased text and folders that are switched off now are hidden too."""
        self._exclusions, self._now = Exclusions(exclude), time.time()
        self._without_erased = scope.without_erased if scope else str
        self._scope = scope if scope and scope.is_on(".", self._now) else None
        self.hides = lru_cache(maxsize=_ANSWERS_KEPT)(self._hides)

    def _hides(self, path: str) -> bool:
        if self._scope and not self._scope.is_on(f"./{dirname(path)}", self._now):
            return True
        return is_secret(path) or self._exclusions.cover(path)

    def text(self, text: str, limit: int, paths: Iterable[str] = ()) -> str:
        """The text made safe. Of the `paths` that are hidden, even the bare names go."""
        for path in sorted(filter(self.hides, paths), key=len, reverse=True)[:_MOST_NAMES]:
            for name in path, path.rpartition("/")[2]:
                if name in text:
                    text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", WITHHELD, text)
        return clean(self._exclusions.mask(self._without_erased(text)), limit)


@lru_cache(maxsize=4096)
def safe_name(path: str) -> str:
    """A name that stays on one line, and holds no secret."""
    return clean(re.sub(r"[\x00-\x1f\x7f]", "\ufffd", path), 300)
