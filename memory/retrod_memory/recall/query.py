"""A prompt and its files as weighted terms."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from retrod_common import globs
from retrod_memory.recall.terms import COMMON, pairs, split, terms, word_terms

_HEAD, _TAIL = 1500, 1000
_MOST_PATHS = 20
_LONGEST_PATH = 300
_COMMON_WEIGHT = 0.3
_EVERYDAY_SHARE = 0.3  # a word in this share of a project's prompts has half its weight
_FEW_PROMPTS = 20
_PATH_LIKE = re.compile(r"(?<![\w./\\\[\]-])[\w.\[\]-]*+[/\\][\w./\\\[\]-]*+")
_EXTENSION = re.compile(r"(?<=[^/\\])\.\w{1,8}$")

Everyday = Mapping[str, float]
"""For each term, the share of a project's prompts that have it."""
NO_PROMPTS: Everyday = {}


class Query(NamedTuple):
    weights: dict[str, float]
    spelling: dict[str, str]
    """The word that each term came from."""
    pairs: frozenset[tuple[str, str]]
    paths: list[str]
    outer_lines: list[set[str]]
    """The terms of the first and of the last line, when there are lines between them."""


def ends(text: str, head: int, tail: int) -> str:
    """`text` without its middle: around a long paste, people write first or last."""
    return text if len(text) <= head + tail else f"{text[:head]}\n{text[-tail:]}"


def everyday(prompts: Sequence[str]) -> Everyday:
    """How common each term is in these prompts. Words that a project always uses count for less."""
    counts = Counter(term for prompt in prompts for term in set(terms(prompt)))
    return {term: n / (len(prompts) + _FEW_PROMPTS) for term, n in counts.items() if n > 1}


def usual_weight(term: str) -> float:
    return _COMMON_WEIGHT if term in COMMON else 1


def parse(
    text: str, paths: Sequence[str], path_word: float, shares: Everyday = NO_PROMPTS
) -> Query:
    mentioned: list[str] = []

    def file_name(match: re.Match[str]) -> str:
        path = match[0].rstrip(".")
        parts = globs.segments(path)
        if len(parts) < 2 or not _EXTENSION.search(path):
            return match[0]
        mentioned.append(path)
        return parts[-1]

    text = _PATH_LIKE.sub(file_name, ends(text, _HEAD, _TAIL))
    files = list(dict.fromkeys([*paths[:_MOST_PATHS], *mentioned]))[:_MOST_PATHS]
    files = [path[-_LONGEST_PATH:] for path in files]
    parts = [globs.segments(_EXTENSION.sub("", path)) for path in files]
    in_text = _spellings(text)
    in_names = _spellings(" ".join(name for path in parts for name in path[-1:]))
    in_folders = _spellings(" ".join(folder for path in parts for folder in path[:-1]))

    weights = dict.fromkeys(in_folders, path_word / 2) | dict.fromkeys(in_names, path_word)
    for term in in_text:
        weights[term] = weights.get(term, 0) + 1
    for term in weights:
        weights[term] *= usual_weight(term) / (1 + shares.get(term, 0) / _EVERYDAY_SHARE)
    lines = text.strip().splitlines()
    outer = [set(terms(lines[0])), set(terms(lines[-1]))] if len(lines) > 2 else []
    return Query(weights, in_folders | in_names | in_text, pairs(text), files, outer)


def _spellings(text: str) -> dict[str, str]:
    return {term: word for word in dict.fromkeys(split(text)) for term in word_terms(word)}
