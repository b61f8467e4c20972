"""Read a git repository: its commits, files, changes, trunks and user."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from retrod_common import checkouts
from retrod_common.errors import RetrodError
from retrod_common.git import PLAIN_DIFF, GitError, git, git_stream, seconds

LARGEST_BLOB = 1 << 20
EVERY_REF = ("--exclude=refs/stash", "--exclude=refs/notes/*", "--all")
_USUAL_TRUNKS = ("main", "master", "trunk", "develop", "development")
_FORMAT = "--format=%H %at %ct %P%x00%an%x00%ae%x00%aE%x00%S%x00%B"
_BLOCK = 1 << 16
_LONGEST_FIELD = 1 << 15
# git's own `--since` stops at the first commit with a wrong clock.
_OLD_IN_A_ROW = 500

_NAMES = ("--name-only", "-z", "--no-renames", "--ignore-submodules=dirty", *PLAIN_DIFF)


class FileChange(NamedTuple):
    """What a commit did to one file."""

    status: str
    """git's letter: A, D, M, R and so on."""
    old_blob: str
    new_blob: str
    path: str
    new_path: str


class Commit(NamedTuple):
    hash: str
    message: str
    written: int = 0
    committed: int = 0
    parents: tuple[str, ...] = ()
    author: str = ""
    emails: frozenset[str] = frozenset()
    """The author's, in lower case: as written, and as the mailmap has it."""
    ref: str = ""
    """The one through which it was reached."""
    changes: tuple[FileChange, ...] = ()

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0].strip()

    @property
    def is_merge(self) -> bool:
        return len(self.parents) > 1

    @property
    def identity(self) -> tuple[int, str]:
        """What a rebase or a cherry-pick leaves unchanged."""
        return self.written, self.subject


class User(NamedTuple):
    """The person who commits here, as git is configured."""

    emails: frozenset[str]
    name: str

    def wrote(self, commit: Commit) -> bool:
        if self.emails:
            return not self.emails.isdisjoint(commit.emails)
        return bool(self.name) and self.name.casefold() == commit.author.casefold()

    def __str__(self) -> str:
        return ", ".join(sorted(self.emails)) or self.name


class Repository:
    """One working tree of a repository. Every call asks git afresh."""

    def __init__(self, worktree: Path) -> None:
        self.worktree = worktree

    def log(self, revisions: Iterable[str], *options: str) -> Iterator[Commit]:
        """Commits as `git log` lists them. They have `changes` if `--raw` is among the options."""
        command = ("log", "-z", _FORMAT, "--no-abbrev", "--ignore-missing", *options, "--stdin")
        # Given no revision at all, git would list HEAD.
        feed = _lines(revisions) or b"0" * 40 + b"\n"
        with git_stream(self.worktree, *command, check=True, feed=feed) as output:
            yield from _commits(_fields(output))

    def since(self, start: float, revisions: Iterable[str], *options: str) -> Iterator[Commit]:
        """The commits that were written or committed from `start` on, the newest first."""
        old = 0
        for commit in self.log(revisions, *options):
            old = old + 1 if max(commit.written, commit.committed) < int(start) else 0
            if old == _OLD_IN_A_ROW:
                return
            if not old:
                yield commit

    def hashes(self, revisions: Iterable[str], *options: str) -> list[str]:
        """What `git rev-list` prints."""
        feed = _lines(revisions)
        command = ("rev-list", "--ignore-missing", *options, "--stdin")
        return git(self.worktree, *command, feed=feed).split() if feed else []

    def resolve(self, names: Collection[str]) -> dict[str, str]:
        """The full hashes of those names that are commits here."""
        found = zip(names, self._describe(names), strict=True)
        return {name: fields[0] for name, fields in found if fields[1] == "commit"}

    def head(self) -> str:
        """The hash of HEAD. Empty before the first commit."""
        return git(self.worktree, "rev-parse", "--verify", "--quiet", "HEAD", check=False).strip()

    def branch(self) -> str:
        """The current branch. Empty when HEAD is detached."""
        return git(self.worktree, "branch", "--show-current").strip()

    def shallow_ends(self) -> set[str]:
        """The commits at which a shallow clone is cut. Each seems to add every file."""
        if git(self.worktree, "rev-parse", "--is-shallow-repository").strip() != "true":
            return set()
        return set(self.hashes(["HEAD"], "--max-parents=0", "--all"))

    def files(self, commit: str = "HEAD") -> dict[str, str]:
        """The blob at each path of a commit. Empty if there is no such commit."""
        listing = git(self.worktree, "ls-tree", "-rz", "--full-tree", commit, check=False)
        entries = (entry.partition("\t") for entry in listing.split("\0")[:-1])
        return {path: about.rpartition(" ")[2] for about, _, path in entries}

    def tracked(self) -> list[str]:
        """The paths in the index, below this folder. Empty outside git."""
        return self.listed("--cached")

    def listed(self, *options: str) -> list[str]:
        """The paths that `git ls-files` lists. Empty outside git."""
        return git(self.worktree, "ls-files", "-z", *options, check=False).split("\0")[:-1]

    def search(self, commit: str, *options: str, limit: int) -> str:
        """The first `limit` bytes of what `git grep` finds in a commit's text files."""
        with git_stream(self.worktree, "grep", "-I", *options, commit, "--") as output:
            return output.read(limit).decode(errors="replace")

    def blobs(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each blob's content, in the order given. Missing and large ones are left out."""
        described = self._describe(list(dict.fromkeys(names)))
        wanted = [f[0] for f in described if f[1] == "blob" and int(f[2]) <= LARGEST_BLOB]
        if not wanted:
            return
        command = ("cat-file", "--batch", "--buffer")
        with git_stream(self.worktree, *command, feed=_lines(wanted)) as output:
            for name in wanted:
                if len(header := output.readline().split()) != 3:
                    return
                yield name, output.read(int(header[2]) + 1)[:-1]

    def trunks(self) -> dict[str, str]:
        """The refs that work is merged into, each with its branch's name, the likeliest first.

        A remote's default branch comes first. Then, the latest first and remote before local, come
        the branches of that name or a usual one. With none of these, a lone branch is the trunk.
        """
        listing = ("for-each-ref", "--sort=-committerdate", "--format=%(refname) %(symref)")
        printed = git(self.worktree, *listing, "refs/heads", "refs/remotes")
        refs = dict(line.split(" ") for line in printed.split("\n")[:-1])
        defaults = [target for ref, target in refs.items() if ref.endswith("/HEAD") and target]
        defaults.sort(key=lambda ref: not ref.startswith("refs/remotes/origin/"))
        branches = {ref: _branch_of(ref) for ref, target in refs.items() if not target}
        names = {*map(_branch_of, defaults), *_USUAL_TRUNKS, self.setting("init.defaultBranch")}
        found = [ref for ref, name in branches.items() if name in names]
        if not found and len(set(branches.values())) == 1:
            found = list(branches)
        found.sort(key=lambda ref: not ref.startswith("refs/remotes/"))
        return {ref: _branch_of(ref) for ref in (*defaults, *found)}

    def user(self) -> User:
        given = self.setting("user.email"), os.environ.get("GIT_AUTHOR_EMAIL")
        emails = frozenset(email.lower() for email in given if email)
        return User(emails, "" if emails else self.setting("user.name"))

    def setting(self, key: str) -> str:
        return git(self.worktree, "config", key, check=False).strip()

    def _describe(self, names: Collection[str]) -> list[list[str]]:
        command = ("cat-file", "--batch-check", "--buffer")
        printed = git(self.worktree, *command, check=False, feed=_lines(names)) if names else ""
        described = [line.split() for line in printed.split("\n")[:-1]]
        # In a partial clone, some versions of git stop at an object that they may not fetch.
        return described + [["", "missing"]] * (len(names) - len(described))


def _branch_of(ref: str) -> str:
    return ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


def _commits(fields: Iterator[str]) -> Iterator[Commit]:
    field = next(fields, None)
    while field:
        name, written, committed, *parents = field.removesuffix(" ").split(" ")
        author, email, mapped, ref, message = (next(fields, "") for _ in range(5))
        changes = []
        while (field := next(fields, None)) is not None and field.lstrip("\n")[:1] in ("", ":"):
            if field.strip():
                *_, old, new, status = field.split()
                path = next(fields, "")
                has_two_paths = status[0] in "RC" and status[1:].isdecimal()
                new_path = next(fields, "") if has_two_paths else path
                changes.append(FileChange(status[0], old, new, path, new_path))
        yield Commit(
            name,
            message,
            written=seconds(written),
            committed=seconds(committed),
            parents=tuple(parents),
            author=author,
            emails=frozenset((email.lower(), mapped.lower())),
            ref=ref,
            changes=tuple(changes),
        )


def _fields(output: IO[bytes]) -> Iterator[str]:
    rest = b""
    while block := output.read(_BLOCK):
        *whole, rest = (rest + block).split(b"\0")
        rest = rest[:_LONGEST_FIELD]
        yield from (field[:_LONGEST_FIELD].decode(errors="replace") for field in whole)


class UnsafeFilter(RetrodError):
    """A filter that cannot be turned off from the command line."""


def changed_files(worktree: Path, revision: str = "") -> list[str]:
    """The files changed in the worktree, and those committed since this branch left `revision`.

    A range such as `A..B` is those commits' change alone. A renamed file has both its names.
    """
    if checkouts.locate(worktree).git_dir is None:
        raise RetrodError(f"{worktree} is not in a git repository. Name the files with --path.")
    listings = []
    if revision:
        span = revision if ".." in revision else f"{revision}...HEAD"
        try:
            listings.append(git(worktree, "diff", *_NAMES, "--end-of-options", span, "--"))
        except GitError as error:
            step = "Check the name; in a shallow clone, first run: git fetch --unshallow"
            raise RetrodError(f"{str(error).splitlines()[0]}. {step}") from None
    if ".." not in revision:
        listings += [
            git(worktree, "diff", "--cached", *_NAMES),
            git(worktree, *without_filters(worktree), "diff", *_NAMES),
            git(worktree, "ls-files", "-z", "--others", "--exclude-standard"),
        ]
    return sorted({name for listing in listings for name in listing.split("\0") if name})


def without_filters(worktree: Path) -> list[str]:
    """Options that keep git from running the repository's filter programs on the working tree."""
    keys = git(worktree, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", check=False)
    names = {key.rpartition(".")[0] for key in keys.split("\0") if key}
    if any("=" in name for name in names):
        raise UnsafeFilter(f"A git filter of {worktree} has = in its name. Rename it.")
    blanks = ("clean=", "process=", "required=false")
    return [part for name in names for blank in blanks for part in ("-c", f"{name}.{blank}")]
