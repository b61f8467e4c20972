"""Text as search terms: stems, identifiers whole and split, and bigrams of unspaced scripts."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain, pairwise

import snowballstemmer  # type: ignore[import-untyped]

from retrod_common.patterns import lazy_regex

# What a handful of lessons cannot teach: which English words say nothing, or little.
_STOP_WORDS = """
a about actually after again ah all already also although always am an and another any anyone
anything anyway are aren around as at be because been before being both but by can cannot could
couldn did didn do does doesn doing don done each either else etc even ever every everything for
from had has hasn have haven having he hello her here hey hi him his hmm how however if im in
instead into is isn it its itself just kind let lets ll maybe me might mine more most much must my
myself need needs neither never no nor not nothing now of oh ok okay on once one only onto or other
others otherwise our ours own perhaps please pretty probably quite rather re really same shall she
should shouldn since so some somebody someone something sorry still such sure than thank thanks that
the their them then there these they thing things this those though through thus to too until up
upon us ve very via want wants was wasn we well were weren what whatever when whenever where whether
which while who whole whom whose why will with within without won would wouldn yeah yes yet you your
"""

# Words that turn up in any conversation about any code.
_COMMON_WORDS = """
able above action add agree allow answer app apply approach ask avoid away back bad begin behavior
behaviour below best better between big bit break bring broken bug call carry case cause change
check clean clear code come continue cool correct create current data day default different down
during early easy end enough error example exist expect explain fail failure far feature few file
find fine finish first five fix follow found four full function get give go good got great guess
half handle happen hard help high hour idea implement improve include inside issue job keep know
last late later leave left less like line little long look lot low made main make many matter mean
minute miss moment morning move name new next nice note number off often old open out over part pass
people perfect place plan point possible prefer problem project put question quick read ready real
reason remove repo result return right run said say second see seem set short show side simple
single six small sound start step stop stuff summary support take talk task tell ten test think
three time today tomorrow try turn twice two under understand update use user value wait way week
went work write wrong yesterday
"""


_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar, Khmer
    "\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\U00020000-\U0003134f"  # kana, Han
    "\uac00-\ud7a3"  # Hangul, which joins particles to its words
)
_LETTER = rf"(?:[^\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"  # \w lacks Indic vowel signs
_WORD = lazy_regex(rf"[{_UNSPACED}]+|{_LETTER}+(?:[-.]{_LETTER}+)*")
_ASCII_WORD = lazy_regex(r"\w+(?:[-.]\w+)*", re.ASCII)  # The same for ASCII, and much quicker.
_STARTS_UNSPACED = lazy_regex(f"[{_UNSPACED}]")
_ACCENT = lazy_regex("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
# Unicode does not take these apart into a letter and an accent.
_STROKED = str.maketrans("øØłŁđĐħĦı", "oOlLdDhHi")
_JOINT = lazy_regex(
    r"[-._]+|(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"
)
_LONGEST_WORD = 80  # anything longer is a hash or encoded data
STOP = frozenset(_STOP_WORDS.split())
_stemmer = snowballstemmer.stemmer("english")
_stemmer.maxCacheSize = 0  # Whole words are cached below.
_stemmer_lock = threading.Lock()


def terms(text: str) -> list[str]:
    """The terms of `text`, in order and with repeats. Words such as "the" and "not" have none."""
    return list(chain.from_iterable(by_word(text)[1]))


def by_word(text: str) -> tuple[list[str], list[tuple[str, ...]]]:
    """The words of `text`, and the terms of each."""
    words = split(text)
    is_plain = "".join(words).isascii() and max(map(len, words), default=0) <= _LONGEST_WORD
    return words, list(map(_spaced_terms if is_plain else word_terms, words))


def split(text: str) -> list[str]:
    """The words of `text`, without accents. An identifier or a file's name is one word."""
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return _WORD.findall(without_accents(text))


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare.translate(_STROKED))


@lru_cache(maxsize=128)
def pairs(text: str) -> frozenset[tuple[str, str]]:
    """The words of `text` that follow one another, stop words aside."""
    return frozenset(pairwise([found[-1] for found in by_word(text)[1] if found]))


def is_unspaced(word: str) -> bool:
    """Whether it begins in a script that has no spaces between words."""
    return not word.isascii() and bool(_STARTS_UNSPACED.match(word))


def word_terms(word: str) -> tuple[str, ...]:
    """One word's terms. Those of an identifier end with the whole of it."""
    if is_unspaced(word):
        return tuple(word[i : i + 2] for i in range(max(len(word) - 1, 1)))
    return _spaced_terms(word) if len(word) <= _LONGEST_WORD else ()


@lru_cache(maxsize=1 << 15)
def _spaced_terms(word: str) -> tuple[str, ...]:
    parts = [part.casefold() for part in _JOINT.split(word) if part]
    if len(parts) > 1:
        # Without its joints, so that max_retries, maxRetries and max-retries are one term.
        parts.append("".join(parts))
    with _stemmer_lock:
        return tuple(_stemmer.stemWords([p for p in parts if len(p) > 1 and p not in STOP]))


COMMON = frozenset(terms(_COMMON_WORDS))
