"""Read what a commit changed: what each file is for, and the hunks worth quoting."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, NamedTuple

from retrod_common.git import PLAIN_DIFF, git_stream
from retrod_common.patterns import lazy_regex
from retrod_common.repository import Repository
from retrod_handlers.evidence.scope import (
    RepositoryScrubber,
    has_private_part,
    is_private_file,
    safe_name,
)

_BLOCK = 1 << 16
_LONGEST_LINE = 2000
_MOST_LINES = 20_000
_MOST_HUNKS = 200
_HUNK_LINES = 60
_SHORTEST_EXCERPT = 120
_NOT_LOGIC = lazy_regex(r"[+-]\s*+(?:$|(?:import|from|use|#include|#|//|/?\*) )")
_HEADING = lazy_regex(r"^@+[^@]*@*([^=:\"']*)")
_LOG = ("-c", "core.bigFileThreshold=1m", "log", "--no-walk=unsorted", "--ignore-missing")
_PATCHES = ("--format=%x00%H", "--cc", "-U1", "-M", "-l200", "--full-index", *PLAIN_DIFF)


class Role(IntEnum):
    """From the most telling to the least."""

    SOURCE = 0
    TEST = 1
    PROSE = 2
    MANIFEST = 3
    CHANGELOG = 4
    GENERATED = 5
    LOCK = 6


_WORTH = {Role.SOURCE: 1.0, Role.TEST: 0.3, Role.PROSE: 0.25, Role.MANIFEST: 0.25}
_PATTERNS = {
    Role.LOCK: r"(\.lockb?|[-.]lock\.(json|ya?ml|hcl)|\.lockfile|/go\.sum|shrinkwrap\.json)$",
    Role.GENERATED: r"/(node_modules|vendor|dist|__generated__|__snapshots__|__pycache__)/"
    r"|(\.min\.(js|css)|\.(js|css)\.map|\.snap|\.pyc|_pb2\.pyi?|\.pb\.go|\.g\.dart"
    r"|[._]generated\.\w+)$",
    Role.CHANGELOG: r"/(changelog|changes|history|news|release[-_]?notes)(\.(md|rst|txt|adoc))?$"
    r"|/(\.changeset|changelog\.d|newsfragments)/"
    # A folder of this name can also hold a program's code, or its database migrations.
    r"|/(changelogs?|release[-_]?notes)/(.*/)?([^/.]+|[^/]+\.(md|rst|txt|adoc))$",
    Role.MANIFEST: r"/((package|plugin|marketplace|composer)\.json|(pyproject|cargo)\.toml|go\.mod"
    r"|setup\.(cfg|py)|pubspec\.yaml|pom\.xml|gemfile|requirements[\w-]*\.txt|_*version_*(\.\w+)?"
    r"|\.pre-commit-config\.yaml|\.gitignore)$",
    Role.TEST: r"/(tests?|testing|__tests__|spec|e2e|fixtures|testdata)/|/test_[^/]*$"
    r"|[._-](test|spec)\.\w+$",
    # Markdown elsewhere is often a prompt or a template, which is source.
    Role.PROSE: r"/docs?/|^/[^/]*\.(md|rst|txt|adoc)$|/(readme|license|authors)[^/]*$"
    r"|\.(png|jpe?g|gif|svg|ico|pdf)$",
}


@lru_cache(maxsize=1 << 16)
def role(path: str) -> Role:
    name = "/" + path.lower()
    return next((r for r, pattern in _PATTERNS.items() if re.search(pattern, name)), Role.SOURCE)


class Hunk(NamedTuple):
    """Part of a patch, not yet scrubbed."""

    path: str
    blobs: tuple[str, ...]
    """The file before and after."""
    heading: str
    lines: list[str]

    def side(self, sign: str) -> list[str]:
        """The lines that were added (+) or removed (-)."""
        return [line[1:].strip() for line in self.lines if line[:1] == sign]


def read(
    repository: Repository, hashes: Sequence[str], scrubber: RepositoryScrubber
) -> Iterator[tuple[str, list[Hunk]]]:
    """Each commit's hunks. A partial clone has fewer."""
    if not hashes:
        return
    feed = "\n".join([*hashes, ""]).encode()
    with git_stream(repository.worktree, *_LOG, *_PATCHES, "--stdin", feed=feed) as output:
        for name, parts in groupby(_parts(output), key=lambda part: part[0]):
            lines = chain.from_iterable(some for _, some in parts)
            yield name, parse(islice(lines, _MOST_LINES), scrubber)
            if name == hashes[-1]:
                return  # The rest of a huge patch need not be waited for.


def parse(lines: Iterable[str], scrubber: RepositoryScrubber) -> list[Hunk]:
    """The hunks of a patch, but for those of hidden and generated files."""
    hunks: list[Hunk] = []
    path, is_shown, has_begun = "", False, False
    blobs: tuple[str, ...] = ()
    for line in lines:
        if has_begun and line[:1] in ("+", "-", " "):
            if len(hunks[-1].lines) < _HUNK_LINES:
                hunks[-1].lines.append(line.rstrip())
        elif line.startswith("diff --"):
            path, is_shown, has_begun, blobs = "", True, False, ()
        elif not is_shown:
            continue
        elif line.startswith("@@") and path:
            if len(hunks) == _MOST_HUNKS:
                break
            # git cuts the line that it quotes here, which could disguise a secret.
            heading = _HEADING.split(line)[1].strip()
            hunks.append(Hunk(path, blobs, heading, []))
            has_begun = True
        elif has_begun:
            continue
        elif line.rstrip().endswith(" 160000"):
            is_shown = False  # a submodule
        elif line.startswith("index "):
            blobs = tuple(b for b in re.findall(r"[0-9a-f]{7,}", line) if b.strip("0"))
        elif line.startswith(("--- ", "+++ ")) and (name := _file_name(line[4:])):
            path, is_shown = name, role(name) in _WORTH and not scrubber.hides(name)
    return hunks


def without_private_files(worktree: Path, hunks: Sequence[Hunk]) -> list[Hunk]:
    private = {path for path in {hunk.path for hunk in hunks} if is_private_file(worktree, path)}
    return [hunk for hunk in hunks if hunk.path not in private]


def public_blobs(repository: Repository, blobs: Iterable[str]) -> set[str]:
    """A hunk from the middle of a private section or a key does not show it, so ask the file."""
    return {name for name, content in repository.blobs(blobs) if not has_private_part(content)}


def most_telling(hunks: Iterable[Hunk], names: Collection[str] = ()) -> list[Hunk]:
    """The hunks, the best first. Those that change a line with one of the `names` gain."""

    def worth(hunk: Hunk) -> float:
        changed = [s for s in hunk.lines if s[:1] in ("+", "-") and not _NOT_LOGIC.match(s)]
        signs, text = [line[0] for line in changed], "\n".join(changed)
        # A small change to what was there says more than a page of new or deleted code.
        points = math.log(1 + min(signs.count("+"), 6)) + 1.5 * (len(set(signs)) == 2)
        points += min(3, sum(name in text for name in names)) + 0.3 * bool(signs)
        return points * _WORTH[role(hunk.path)] / math.sqrt(max(1, len(signs) / 12))

    return sorted(hunks, key=worth, reverse=True)


def quote(hunks: Iterable[Hunk], scrubber: RepositoryScrubber, characters: int) -> str:
    """As many of the hunks as fit, scrubbed, and without indentation or changes to it."""
    text = ""
    for hunk in hunks:
        if (room := characters - len(text)) < _SHORTEST_EXCERPT:
            break
        unchanged = {"", *set(hunk.side("+")).intersection(hunk.side("-"))}
        lines = [s[0] + s[1:].strip() for s in hunk.lines if s[1:].strip() not in unchanged]
        heading = f"{safe_name(hunk.path)} @@ {hunk.heading.partition('(')[0]}".rstrip()
        text += scrubber.text("\n".join([heading, *lines]), room - 1) + "\n"
    return text.rstrip()


def _parts(output: IO[bytes]) -> Iterator[tuple[str, list[str]]]:
    """Runs of lines, each with its commit. A large patch comes in several."""
    name = ""
    while block := output.read(_BLOCK):
        block = rest = block + output.readline(_LONGEST_LINE)
        while rest and not rest.endswith(b"\n"):
            rest = output.readline(_BLOCK)
        for part in re.split(rb"\n(?=\0)", block.removesuffix(b"\n")):
            lines = [
                (s if len(s) < _LONGEST_LINE else s[:1] + b"[long line]").decode(errors="replace")
                for s in part.split(b"\n")
            ]
            name = lines[0][1:] if part.startswith(b"\0") else name
            yield name, lines


def _file_name(spelled: str) -> str:
    name = spelled.rstrip("\t\r\n")
    if name.startswith('"'):
        escaped = name[1:-1].encode(errors="replace").decode("unicode_escape", "replace")
        name = escaped.encode("latin-1", "replace").decode(errors="replace")
    return "" if name == "/dev/null" else re.sub(r"^[abciow]/", "", name)
