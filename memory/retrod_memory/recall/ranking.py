"""Rank lessons for a query with BM25, and decide whether the best fits well enough to be given.

A BM25 score has no scale, and among a few lessons every word is rare. So the decision counts the
words in common, and asks for more of them the more chances there were to match by accident.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.postings import OCCURRENCE, SLOT_SHIFT, WEIGHT_MASK, Postings, occurrences
from retrod_memory.recall.query import Query, usual_weight
from retrod_memory.recall.terms import pairs, terms

_MOST_TERMS = 48
_MOST_POSTINGS = 3000
_SHORTLIST = 24
_SPECIFIC_GLOB = 3  # more than one name: `src/**` and `README.md` say too little about a task

_PAIR = 0.3
_MOST_PAIRS = 2
_PAIRS_WITHIN = 1200  # characters of a lesson
_GLOB = 0.5
_PADDING = 6  # added to a query's size, so that one stray word does not carry a short one
_LINE_PADDING = 10
_TOPIC_SHARE = 0.2  # a word in more of the lessons than this names the project, not a topic
_WORDS_EXPLAINED = 6


class Tuning(NamedTuple):
    """The constants that were fitted to data. The benchmarks of recall and prompts refit them."""

    saturation: float = 3.0
    """BM25's k1."""
    length_penalty: float = 0.5
    """BM25's b."""
    path_word: float = 0.6
    """The weight of a word in a file's name, against one in the text. A folder's has half."""
    glob: float = 0.3
    """The score of a matching glob, as a share of its rarity."""
    bar: float = 0.064
    """How much a lesson must have in common with a prompt to be given."""
    bar_with_asks: float = 0.095
    """The same for a lesson with asks, when the prompt is like none of them."""


FITTED = Tuning()


class Ranked(NamedTuple):
    slot: int
    score: float
    path: str
    """A path of the query that one of the lesson's specific globs matches, if any."""


def rank(
    table: Postings,
    query: Query,
    k: int,
    eligible: Collection[int],
    exclude: Collection[str],
    tuning: Tuning,
) -> list[Ranked]:
    """The best `k` of the `eligible` slots. Rarity is counted among those alone."""
    lengths = table.lengths
    flat = tuning.saturation * (1 - tuning.length_penalty)
    slope = tuning.saturation * tuning.length_penalty / table.mean_length
    paths = _covered(table, query, eligible)
    scores = defaultdict(float, {slot: tuning.glob * rarity for slot, (rarity, _) in paths.items()})

    # The most telling terms choose a shortlist. The rest, whose lists are long, only reorder it.
    deferred = []
    budget = _MOST_POSTINGS
    for weight, _, postings in _weighted(table, query, eligible):
        if len(postings) > budget and budget < _MOST_POSTINGS:
            deferred.append((weight, postings))
            continue
        budget -= len(postings)
        for posting in postings:
            slot = posting >> SLOT_SHIFT
            count = (posting & WEIGHT_MASK) / OCCURRENCE
            scores[slot] += weight * count / (count + flat + slope * lengths[slot])

    allowed = [s for s in scores if table.lessons[s].id not in exclude] if exclude else scores
    # The id settles ties, so that the order in which lessons arrived never matters.
    leaders = heapq.nlargest(k + _SHORTLIST, map(scores.__getitem__, allowed))
    shortlist = [slot for slot in allowed if scores[slot] >= leaders[-1]]
    shortlist.sort(key=lambda slot: (-scores[slot], table.lessons[slot].id))
    del shortlist[len(leaders) :]
    for slot in shortlist:
        for weight, postings in deferred:
            count = occurrences(postings, slot)
            scores[slot] += weight * count / (count + flat + slope * lengths[slot])
    shortlist.sort(key=lambda slot: -scores[slot])
    return [Ranked(slot, scores[slot], paths.get(slot, (0, ""))[1]) for slot in shortlist[:k]]


def _weighted(
    table: Postings, query: Query, eligible: Collection[int]
) -> list[tuple[float, str, Sequence[int]]]:
    found = []
    for term, weight in query.weights.items():
        postings = table.having(term)
        if len(eligible) < len(table.lessons):
            postings = [posting for posting in postings if posting >> SLOT_SHIFT in eligible]
        if postings:
            found.append((weight * _rarity(len(postings), len(eligible)), term, postings))
    return sorted(found, reverse=True)[:_MOST_TERMS]


def _covered(
    table: Postings, query: Query, eligible: Collection[int]
) -> dict[int, tuple[float, str]]:
    """For each slot with a matching glob, the rarity of its rarest path, and that path."""
    found: dict[int, tuple[float, str]] = {}
    matches = {
        path: [slot for slot in table.covering(path, _SPECIFIC_GLOB) if slot in eligible]
        for path in query.paths
    }
    for path, slots in sorted(matches.items(), key=lambda match: -len(match[1])):
        found |= dict.fromkeys(slots, (_rarity(len(slots), len(eligible)), path))
    return found


def _rarity(having: int, total: int) -> float:
    return math.log((total + 1) / (having + 0.5))


class Hit(NamedTuple):
    """A lesson that a search found."""

    lesson: Lesson
    score: float
    inject: bool
    why: str


class _Overlap(NamedTuple):
    strength: float
    """What the two have in common, against what chance would give."""
    matched: list[str]


def decide(
    table: Postings, query: Query, ranking: Sequence[Ranked], among: int, tuning: Tuning
) -> Iterator[Hit]:
    """The ranked lessons as hits, each saying whether to give it, and why."""
    for place, ranked in enumerate(ranking):
        lesson = table.lessons[ranked.slot]
        strength, matched = _overlap(table, query, ranked, among)
        if place:
            doubt = ", but a prompt brings only the lesson that fits it best"
        elif not ranked.path and not any(table.is_rare(term, _TOPIC_SHARE) for term in matched):
            doubt = ", but so do many other lessons"
        elif strength < _bar(lesson, query, tuning):
            doubt = ", which is too little to rule out chance"
        else:
            doubt = ""
        why = f"It shares {_named(query, matched, ranked.path)} with the prompt{doubt}."
        yield Hit(lesson, ranked.score, not doubt, why)


def _likeness(one: Iterable[str], other: Iterable[str]) -> float:
    """How alike two sets of terms are, from 0 to 1."""
    ours, theirs = set(one), set(other)
    shared, *sizes = (math.fsum(map(usual_weight, each)) for each in (ours & theirs, ours, theirs))
    return shared and shared / math.sqrt(math.prod(sizes))


def _bar(lesson: Lesson, query: Query, tuning: Tuning) -> float:
    """The overlap that a lesson needs: less for a prompt like its asks, more for any other."""
    if not lesson.asks:
        return tuning.bar
    closest = max(_likeness(terms(ask), query.weights) for ask in (*lesson.asks, lesson.title))
    return tuning.bar_with_asks / (1 + closest)


def _overlap(table: Postings, query: Query, ranked: Ranked, among: int) -> _Overlap:
    """What the lesson shares with the whole query, or with a request at either end of a paste."""
    shares = {
        term: weight * count / (count + 1)
        for term, weight in query.weights.items()
        if (count := occurrences(table.having(term), ranked.slot))
    }
    lesson = table.lessons[ranked.slot]
    opening = " ".join([lesson.title, *lesson.tags, *lesson.asks, lesson.text])[:_PAIRS_WITHIN]
    shared_pairs = pairs(opening) & query.pairs if len(shares) > 1 else set()
    exposure = (table.lengths[ranked.slot] + 2) ** 0.4 * (among + 10) ** 0.1

    def within(part: Collection[str], padding: int) -> _Overlap:
        matched = sorted((term for term in shares if term in part), key=lambda t: -shares[t])
        adjacent = sum(first in part and second in part for first, second in shared_pairs)
        found = sum(shares[term] for term in matched)
        found += _PAIR * min(adjacent, _MOST_PAIRS) + _GLOB * bool(ranked.path)
        size = math.fsum(query.weights[term] for term in part)
        return _Overlap(found / ((size + padding) ** 0.5 * exposure), matched)

    cases = [within(query.weights, _PADDING)]
    cases += [within(line, _LINE_PADDING) for line in query.outer_lines]
    return max(cases, key=lambda case: case.strength)


def _named(query: Query, matched: list[str], path: str) -> str:
    words = list(dict.fromkeys(query.spelling[term] for term in matched))
    named = [f'"{word[:40]}"' for word in words[:_WORDS_EXPLAINED]]
    if len(words) > _WORDS_EXPLAINED:
        named.append(f"{len(words) - _WORDS_EXPLAINED} more")
    if path:
        named.append(f"the path {path}")
    return " and ".join(filter(None, [", ".join(named[:-1]), *named[-1:]]))
