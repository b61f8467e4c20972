"""Rank commits by how worth skimming they are. Fixes, reverts and conventions come first.

It goes by a commit's shape, so that it works in any language. What it means is left to a model.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from retrod_common.patterns import lazy_regex
from retrod_common.repository import Commit
from retrod_common.times import DAY
from retrod_handlers.commits import messages
from retrod_handlers.commits.diffs import Hunk, Role, role
from retrod_handlers.evidence.entry import evidence_id

EMPTY_MERGE = "a merge with no change of its own"
UNDONE = 0.3
"""What being reverted does to a merit. The revert tells the story."""
_EVEN_ODDS = 1.5
"""The merit that scores one half. A small change that nothing marks as a fix has about 1."""
_BY_ROLE = {Role.SOURCE: 1.0, Role.TEST: 0.6, Role.MANIFEST: 0.3, Role.PROSE: 0.15}
_ONLY = {
    Role.CHANGELOG: "only the changelog",
    Role.GENERATED: "only generated files",
    Role.LOCK: "only lock files",
}
# The labels of Conventional Commits and gitmoji, which projects use whatever their language.
_FIX = lazy_regex(r"\b(?:(?:hot|bug)?fix(?:e[sd]|ing)?|bug|regression)\b|🐛|🚑", re.I | re.ASCII)
_OTHER_TYPE = lazy_regex(r"\W*(?:feat|feature|docs?|chore|style|release|deps)\b ?[(:!/\]]", re.I)
_BOT = lazy_regex(r"\[bot\]|[ -]bot$|^(?:dependabot|renovate|github-actions|semantic-release)")
_CODING_AGENT = lazy_regex(r"claude|copilot|codex|cursor|devin|jules")
_NAME = lazy_regex(r"[A-Za-z_][\w.]{3,58}[A-Za-z0-9](?![\w.])\(?", re.ASCII)
_LIKE_CODE = lazy_regex(r"[a-z][A-Z]|[^_]_|\($|[a-z]{2}\.[A-Za-z]{3}")
# Backwards, it begins with a literal, which Python finds many times faster.
_CALL_BACKWARDS = lazy_regex(r"\((\w{5,60}+)\b", re.ASCII)
_SEVERAL_WORDS = lazy_regex(r"[a-z][A-Z]|[a-z]_[a-z]")
_SPACING = lazy_regex(r"[\s'\",;]+")
# Strings, numbers and the declarations of a style sheet.
_VALUES = lazy_regex(r"""(?m)^[a-z-]+: .*;$|"[^"\n]*"|'[^'\n]*'|[\s\d]""")
_COMMENT = lazy_regex(r"(?:#|//|/?\*|--|<!--)(?:[\s*/]|$)")
_SMALL = 30
_SEVERAL = 3
_HALF_LIFE = 3 * 365 * DAY


class PatchShape(NamedTuple):
    """What a patch does, judged without knowing its language."""

    lines: int = 0
    substance: float = 1
    """Near 0 if it changes only spacing or comments, and low if only literal values."""
    called: Mapping[str, Hunk] = {}
    """The calls that it brings into code that was there, each with its hunk."""
    touched: frozenset[str] = frozenset()
    """Every call on a line of its hunks."""
    digest: str = ""
    """Of the changed lines, which a rebase, a cherry-pick or a squash leaves as they are."""
    replacement: str = ""
    """`old → new`, if it makes that same change in several files."""
    replaced_in: Sequence[Hunk] = ()


def noise(commit: Commit, paths: Sequence[str]) -> str:
    """Why the commit can teach nothing, if that is so. `paths` are those that are not hidden."""
    author = commit.author.lower()
    if _BOT.search(author) and not _CODING_AGENT.search(author):
        return "made by a bot"
    if commit.is_merge and not commit.changes:
        return EMPTY_MERGE
    if commit.changes and not paths:
        return "only excluded files"
    blobs = [(change.old_blob, change.new_blob) for change in commit.changes]
    if len(blobs) > 1 and sorted(old for old, _ in blobs) == sorted(new for _, new in blobs):
        return "only moves files"
    return _ONLY.get(min(map(role, paths), default=Role.SOURCE), "")


def merit(commit: Commit, paths: Sequence[str], names_now: Collection[str], now: int) -> float:
    """From its message and file names alone. `names_now` has the base names of today's files."""
    roles = Counter(map(role, paths))
    best, subject = min(roles, default=Role.SOURCE), commit.subject
    points = _BY_ROLE.get(best, 0)
    if subject.startswith("Revert") or messages.reverted(commit.message):
        points *= 4
    elif _OTHER_TYPE.match(subject):
        points *= 0.6
    elif _FIX.search(subject):
        points *= 2
    if any(change.status == "A" and role(change.path) == best for change in commit.changes):
        points *= 0.5
    if roles[Role.SOURCE] and roles[Role.TEST]:
        points *= 1.25
    if commit.is_merge:
        points *= 0.2
    main = [path.rpartition("/")[2] for path in paths if role(path) == best] or [""]
    points *= 0.4 + 0.6 * sum(name in names_now for name in main) / len(main)
    points *= 0.4 + 0.6 * 0.5 ** (max(0, now - commit.committed) / _HALF_LIFE)
    return float(points / max(1, len(main) / 4) ** 0.2)


class _Edit(NamedTuple):
    """A hunk's code before and after, without its comments."""

    hunk: Hunk
    old: str
    new: str
    lines: int


def shape(hunks: Sequence[Hunk]) -> PatchShape:
    changed, code = [], []
    for hunk in hunks:
        old, new = hunk.side("-"), hunk.side("+")
        changed += [hunk.path, *old, *new]
        if role(hunk.path) <= Role.TEST:
            code.append(_Edit(hunk, _code(old), _code(new), len(old) + len(new)))
    source = [edit for edit in code if role(edit.hunk.path) == Role.SOURCE] or code
    lines = sum(edit.lines for edit in source)
    in_place = [edit for edit in source if len(edit.hunk.blobs) > 1 and lines <= 2 * _SMALL]
    had = _calls(edit.old for edit in code) if in_place else set()
    replacement, replaced_in = _replacement(code)
    return PatchShape(
        lines,
        _substance(code),
        called={name: edit.hunk for edit in in_place for name in _calls([edit.new]) - had},
        touched=frozenset(_calls(chain.from_iterable(edit.hunk.lines for edit in code))),
        digest=evidence_id("\n".join(changed)) if hunks else "",
        replacement=replacement,
        replaced_in=replaced_in,
    )


def recurring(shapes: Collection[PatchShape]) -> dict[str, int]:
    """The calls that several small commits brought into different files, with how many did.

    One that is far more often in other patches is only the everyday vocabulary of the code.
    """
    places = defaultdict(list)
    for each in shapes:
        for name, hunk in each.called.items():
            places[name].append(hunk.path)
    seen = Counter(name for each in shapes for name in each.touched)
    most = max(12, len(shapes) // 100)
    return {
        name: len(paths)
        for name, paths in places.items()
        if len(set(paths)) >= _SEVERAL and seen[name] / 4 <= len(paths) <= most
    }


def weight(patch: PatchShape, recurs: bool, is_vague: bool) -> float:
    """What a commit's patch does to its merit. A vague line cannot be put in any group."""
    if patch.replacement:
        return 2.5
    sprawl = float(max(1, patch.lines / _SMALL) ** 0.4)
    return patch.substance * (1.6 if recurs else 1) * (0.5 if is_vague else 1) / sprawl


def score(points: float) -> float:
    return round(points / (points + _EVEN_ODDS), 3)


def _code(lines: list[str]) -> str:
    return "\n".join(filterfalse(_COMMENT.match, lines))


def _calls(lines: Iterable[str]) -> set[str]:
    names = {name[::-1] for name in _CALL_BACKWARDS.findall("\n".join(lines)[::-1])}
    return set(filter(_SEVERAL_WORDS.search, names))


def _replacement(edits: Sequence[_Edit]) -> tuple[str, Sequence[Hunk]]:
    """The change of a name that is made in several of the files, and a hunk from each."""
    needed = max(_SEVERAL, len({edit.hunk.path for edit in edits}) / 2)
    rewrites = [edit for edit in edits if edit.old and edit.new]
    if len({edit.hunk.path for edit in rewrites}) < needed:
        return "", ()
    swaps: defaultdict[str, dict[str, Hunk]] = defaultdict(dict)
    times: Counter[str] = Counter()
    for edit in rewrites:
        before, after = _names(edit.old), _names(edit.new)
        if 0 < len(lost := before - after) <= 2 and 0 < len(won := after - before) <= 2:
            for pair in (f"{old} → {new}" for old in sorted(lost) for new in sorted(won)):
                swaps[pair][edit.hunk.path] = edit.hunk
                times[pair] += 1
    swap = max(swaps, key=lambda pair: len(swaps[pair]), default="")
    # In a change that does much else, a replacement is incidental.
    is_uniform = len(swaps[swap]) >= needed and times[swap] >= len(edits) / 4
    return (swap, list(swaps[swap].values())) if is_uniform else ("", ())


def _substance(edits: Sequence[_Edit]) -> float:
    for ignored, substance in (_SPACING, 0.1), (_VALUES, 0.5):
        if edits and all(ignored.sub("", edit.old) == ignored.sub("", edit.new) for edit in edits):
            return substance
    return 1


def _names(code: str) -> set[str]:
    return {name.removesuffix("(") for name in set(_NAME.findall(code)) if _LIKE_CODE.search(name)}
