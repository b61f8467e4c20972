"""Compare texts by their words. Whether they mean the same is for a model or a person."""

import heapq
import math
import re
import unicodedata
from collections.abc import Iterable
from operator import itemgetter

from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.index import Index
from retrod_memory.recall.terms import split, terms

_MOST_ADDED = 3
_CLOSE_SHARE, _CLOSE_WORDS = 0.6, 3
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=。)|\n(?=[ \t]*+(?:[-*+#\n]|\d+\. ))")
_WORD = re.compile(r"[^\W\d_]++(?:['-][^\W\d_]++)*+\W*+")
_MARKUP = re.compile(r"^\s*(?:[-*+]|#+|\d+[.)]) |\*\*(?=\w)|(?<=[\w.:])\*\*|(?<=\S)[.!。]\s*$")

_SHORTLIST = 24
_NEAR_ENOUGH = 0.25
# A shorter line of a passage, such as `cd cli`, counts as this long, or one word makes it near.
_FEWEST_WORDS = 4


def spelling(text: str) -> str:
    """The text without what never changes its meaning: layout, and the case of plain words."""
    text = unicodedata.normalize("NFC", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    words = _MARKUP.sub("", text).split()
    return " ".join(map(_folded, words)).replace("`", "")


def restates(a: str, b: str) -> bool:
    return spelling(a) == spelling(b)


class Passages:
    """Passages to look for texts in. Only those with all of a text's words are analysed."""

    def __init__(self, passages: Iterable[Lesson]) -> None:
        self._passages = [(each, _letters(each.text)) for each in passages]

    def containing(self, text: str) -> Lesson | None:
        """The first passage that has the text as one of its lines, or as a run of sentences."""
        found = self._passages
        for word in _longest_first(text):
            found = [(each, letters) for each, letters in found if word in letters]
        return next((each for each, _ in found if _contained_in(text, each.text)), None)


def _contained_in(text: str, passage: str) -> bool:
    lines = map(spelling, passage.splitlines())
    return _sentences(text) in _sentences(passage) or spelling(text) in lines


def topic(text: str) -> frozenset[str]:
    """What a text is about, whatever it says of it."""
    return frozenset(terms(text))


def is_close(one: frozenset[str], other: frozenset[str]) -> bool:
    """Whether two topics have so much in common that their texts may be paraphrases."""
    needed = max(_CLOSE_WORDS, _CLOSE_SHARE * min(len(one), len(other)))
    return len(one & other) >= needed or (bool(one) and one == other)


class TextIndex:
    """Texts by key. Each is analysed only once a search shows that it might match."""

    def __init__(self) -> None:
        self._unread: dict[str, tuple[str, str]] = {}
        self._read: dict[str, tuple[str, frozenset[str]]] = {}

    def add(self, key: str, text: str) -> None:
        self.discard(key)
        self._unread[key] = _letters(text), text

    def discard(self, key: str) -> None:
        self._unread.pop(key, None)
        self._read.pop(key, None)

    def same_as(self, text: str) -> list[str]:
        wanted = spelling(text)
        self._analyse_those_with(_longest_first(text))
        return [key for key, (other, _) in self._read.items() if other == wanted]

    def near(self, text: str) -> list[str]:
        """The keys of texts that differ from this only by a few added words, such as "never"."""
        ours, words = _vocabulary(text), _longest_first(text)
        # A text that lacks no more than so many of its words has one of any more than that.
        for word in words[: _MOST_ADDED + 1] if len(words) > _MOST_ADDED else [""]:
            self._analyse_those_with([word])
        return [
            key
            for key, (_, theirs) in self._read.items()
            if abs(len(ours) - len(theirs)) <= _MOST_ADDED and (ours <= theirs or theirs <= ours)
        ]

    def _analyse_those_with(self, words: Iterable[str]) -> None:
        """Analyse the texts that have all these words."""
        found: Iterable[tuple[str, tuple[str, str]]] = self._unread.items()
        for word in words:
            found = [(key, texts) for key, texts in found if word in texts[0]]
        for key, (_, text) in list(found):
            del self._unread[key]
            self._read[key] = spelling(text), _vocabulary(text)


def _letters(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold().replace("`", "").replace("*", "")


def _longest_first(text: str) -> list[str]:
    return sorted(set(re.findall(r"[a-z]+", _letters(text))), key=len, reverse=True)


def _folded(word: str) -> str:
    """The word in lower case, unless it is code, such as `DEBUG=1`, `README.md` or `userID`."""
    is_plain = _WORD.fullmatch(word) and (word[1:].islower() or word.isupper() or word.istitle())
    return word.casefold() if is_plain else word


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(split(text.casefold()))


def _sentences(text: str) -> str:
    """The sentences, each between two line ends, so that only whole ones match."""
    return "\n".join(["", *filter(None, map(spelling, _SENTENCE_END.split(text))), ""])


def nearest(lesson: Lesson, index: Index, most: int) -> list[tuple[Lesson, str]]:
    """Other lessons in much the same words, the closest first, with their nearest lines.

    They may agree with it or not.
    """
    own = topic(lesson.text)

    def nearest_line(text: str) -> tuple[float, str]:
        """By the share of words in common. All count: two short rules may share only "use"."""
        lines = text.split("\n")
        fewest = _FEWEST_WORDS if len(lines) > 1 else 1
        shares = [
            len(own & words) / math.sqrt(len(own) * max(len(words), fewest) or 1)
            for words in map(topic, lines)
        ]
        return max(zip(shares, lines, strict=True), key=itemgetter(0))

    others = (each for each in index.sharing(own, _SHORTLIST) if each.id != lesson.id)
    found = ((*nearest_line(each.text), each) for each in others)
    closest = heapq.nlargest(most, found, key=itemgetter(0))
    return [(each, line) for share, line, each in closest if share >= _NEAR_ENOUGH]
