"""The inverted index: which lessons have each term, each glob and each title."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Generic, TypeVar

import msgspec

from retrod_common import globs
from retrod_common.text import flat
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.terms import terms

# A posting is one integer: a lesson's slot, then the term's weight there in half occurrences.
SLOT_SHIFT = 8
WEIGHT_MASK = (1 << SLOT_SHIFT) - 1
OCCURRENCE = 2
_IN_HEADING = 3 * OCCURRENCE
_IN_PATHS = 1
_LONGEST_TEXT = 20_000

_Key = TypeVar("_Key")


class Content(msgspec.Struct, frozen=True, array_like=True, cache_hash=True, gc=False):
    """The part of a lesson that is indexed."""

    id: str
    title: str
    text: str
    tags: tuple[str, ...]
    asks: tuple[str, ...]
    paths: tuple[str, ...]
    ignores_case: bool

    def weights(self) -> dict[str, int]:
        # A title that is only the text's first words says nothing about what matters in it.
        title = "" if self.text.startswith(self.title.rstrip(".… ")) else self.title
        paths = " ".join(path for path in self.paths if not path.startswith("!"))
        weights = defaultdict(int, dict.fromkeys(terms(paths[:_LONGEST_TEXT]), _IN_PATHS))
        for term in terms(" ".join([title, *self.tags])[:_LONGEST_TEXT]):
            weights[term] += _IN_HEADING
        for term in terms(" ".join([*self.asks, self.text])[:_LONGEST_TEXT]):
            weights[term] += OCCURRENCE
        return weights

    def patterns(self) -> set[globs.Glob]:
        return {glob for pattern in self.paths for glob in globs.parse(pattern, self.ignores_case)}


def plain_title(title: str) -> str:
    return flat(title).casefold().rstrip(".?!…")


class Analysis(msgspec.Struct, frozen=True):
    """What takes time to work out from the lessons. Sorted postings are packed as bytes."""

    slots: dict[Content, int] = {}
    """A lesson keeps its slot, a number, for as long as its content stays."""
    lengths: list[float] = []
    """By slot, in occurrences."""
    by_term: dict[str, bytes] = {}
    by_glob: dict[globs.Glob, bytes] = {}
    by_title: dict[str, bytes] = {}

    def amended(self, contents: Collection[Content]) -> "Analysis":
        """The analysis of these contents, for which only those that differ are read."""
        gone = [content for content in self.slots if content not in contents]
        new = [content for content in contents if content not in self.slots]
        if not (gone or new):
            return self
        if 2 * (len(self.slots) - len(gone)) < len(self.lengths):
            return Analysis().amended(contents)  # mostly gaps by now, so start again
        slots, lengths = dict(self.slots), list(self.lengths)
        by_term, by_title = _Lists(self.by_term), _Lists(self.by_title)
        by_glob = _Lists(self.by_glob)
        for content in gone:
            lengths[slot := slots.pop(content)] = 0
            by_term.remove(content.weights(), slot)
            by_glob.remove(content.patterns(), slot)
            by_title.remove([plain_title(content.title)], slot)
        for content in new:
            slot = slots[content] = len(lengths)
            weights = content.weights()
            lengths.append(sum(weights.values()) / OCCURRENCE)
            by_term.add(weights, slot)
            by_glob.add(dict.fromkeys(content.patterns(), 0), slot)
            by_title.add({plain_title(content.title): 0}, slot)
        return Analysis(slots, lengths, by_term.packed(), by_glob.packed(), by_title.packed())


class _Lists(Generic[_Key]):
    """A copy of some packed postings, to amend. A new slot must be the highest."""

    def __init__(self, previous: dict[_Key, bytes]) -> None:
        self._kept = dict(previous)
        self._new: dict[_Key, array[int]] = defaultdict(lambda: array("I"))

    def add(self, weights: dict[_Key, int], slot: int) -> None:
        new, posting = self._new, slot << SLOT_SHIFT
        for key, weight in weights.items():
            new[key].append(posting | (weight if weight < WEIGHT_MASK else WEIGHT_MASK))

    def remove(self, keys: Collection[_Key], slot: int) -> None:
        for key in keys:
            postings = array("I", self._kept.pop(key))
            del postings[bisect_left(postings, slot << SLOT_SHIFT)]
            if postings:
                self._kept[key] = postings.tobytes()

    def packed(self) -> dict[_Key, bytes]:
        kept = self._kept
        return kept | {key: kept.get(key, b"") + new.tobytes() for key, new in self._new.items()}


def occurrences(postings: Sequence[int], slot: int) -> float:
    """How often the lesson in this slot has the term whose postings these are."""
    at = bisect_left(postings, slot << SLOT_SHIFT)
    if at == len(postings) or postings[at] >> SLOT_SHIFT != slot:
        return 0
    return (postings[at] & WEIGHT_MASK) / OCCURRENCE


def _unpacked(postings: bytes) -> Sequence[int]:
    return memoryview(postings).cast("I")


class Postings:
    """The lessons by term, glob and title, found by amending an analysis. It never changes."""

    def __init__(self, lessons: Sequence[Lesson], previous: Analysis) -> None:
        current = {
            Content(x.id, x.title, x.text, x.tags, x.asks, x.paths, x.is_trap): x for x in lessons
        }
        analysis = self.analysis = previous.amended(current)
        self.lessons = {analysis.slots[content]: lesson for content, lesson in current.items()}
        self.lengths = analysis.lengths
        self.mean_length = sum(self.lengths) / max(len(current), 1) or 1.0
        self._globs_by_key: dict[str, list[globs.Glob]] = defaultdict(list)
        for glob in analysis.by_glob:
            self._globs_by_key[glob.key].append(glob)

    def having(self, term: str) -> Sequence[int]:
        """The term's postings."""
        return _unpacked(self.analysis.by_term.get(term, b""))

    def titled(self, text: str) -> int:
        """The slot of the lesson that has this title, or -1. Of several, the last by id."""
        postings = self.analysis.by_title.get(title, b"") if (title := plain_title(text)) else b""
        slots = (posting >> SLOT_SHIFT for posting in _unpacked(postings))
        return max(slots, key=lambda slot: self.lessons[slot].id, default=-1)

    def is_rare(self, term: str, share: float) -> bool:
        """Whether, give or take a few, at most this share of the lessons have `term`."""
        return len(self.having(term)) <= 3 + share * len(self.lessons)

    def covering(self, path: str, at_least: int = 0) -> dict[int, int]:
        """The slots whose globs match `path`, each with the specificity of its best glob."""
        parts = globs.segments(path)
        lower = tuple(part.lower() for part in parts)
        paths = "/".join(parts), "/".join(lower)
        matching = [
            glob
            for key in {"", *parts, *lower}
            for glob in self._globs_by_key.get(key, ())
            if glob.literal in paths[glob.folded]
            and (glob.specificity >= at_least or glob.negated)
            and glob.matches(lower if glob.folded else parts)
        ]
        found: dict[int, int] = {}
        for glob in sorted(matching, key=lambda glob: (glob.negated, glob.specificity)):
            for posting in _unpacked(self.analysis.by_glob[glob]):
                if glob.negated:
                    found.pop(posting >> SLOT_SHIFT, None)
                else:
                    found[posting >> SLOT_SHIFT] = glob.specificity
        return found
