"""Decide whether a lesson is about the very error that a command printed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from retrod_common.patterns import lazy_regex
from retrod_memory.recall.query import ends
from retrod_memory.recall.terms import COMMON, by_word, split, terms

_HEAD, _TAIL = 6000, 10_000
_FIRST_LINES, _LAST_LINES = 3, 5
_LONGEST_LINE = 300
_LONGEST_LESSON = 4000
_LONG_IDENTIFIER = 12
# Words that turn up in any failure, whatever its cause.
_FAILURE_WORDS = """
abort access address argument assert assertion assertionerror assignable attribute attributeerror
bash build cannot command compilation compile connection crash declared defined denied directory
eacces econnrefused elifecycle enoent eperm equal err errno exception exit exited expected false
fatal filenotfounderror import importerror indexerror int invalid keyerror log method missing module
modulenotfounderror nameerror nil node non non-zero none npm null nullpointerexception object
operation oserror output panic permission permissionerror permitted pnpm process properties property
python received recent referenceerror refused resolve runtimeerror script sh status str string
subprocess suite syntax syntaxerror timed timeout timeouterror token traceback true type typeerror
undefined unexpected unknown valueerror warning yarn zero
"""
_UNSPECIFIC = COMMON | frozenset(terms(_FAILURE_WORDS))
_COLOUR = lazy_regex(r"\x1b\[[\d;]{0,20}[A-Za-z]")
_ERROR_WORDS = lazy_regex(
    r"error|\berr\b|fail|fatal|panic|exception|denied|refus|reject|invalid|unable|cannot|can't"
    r"|could ?n.t|not found|no such|missing|undefined|unknown|unsupported|timed out|conflict|^E ",
    re.IGNORECASE,
)
# Stack frames and passing tests name things that are not at fault.
_NOT_AT_FAULT = lazy_regex(r'\s*(?:File "|at \S|[✓✔]|ok\b|PASS)|.*\bPASSED\b')
# A message in quotation marks, or without them after "says" or "fails with".
_QUOTATION = lazy_regex(
    r"(?<!\w)([\"'`])(\S.{4,200}?)\1(?!\w)|[\u2018\u201c](.{5,200}?)[\u2019\u201d](?!\w)"
    r"|\b(?:says|prints|reports|(?:fail|die|crash)\w{0,3} with) (\w.{4,200}?)"
    r"(?=[,;.](?: |$)|$| (?:until|unless|when|if|because)\b)"
)
_ANY_FAILURE = lazy_regex(r"\bexit(?:ed with)? (?:code|status) \d\b")
_CODE = lazy_regex(r"[A-Z]{1,4}\d{3,5}|E[A-Z]{5,}|[A-Z][A-Za-z\d]{2,}(?:Error|Exception)")
_IDENTIFIER = lazy_regex(r"[a-z][A-Z]|[^\W_]_[^\W_]")
_KANA = lazy_regex("[\\u3040-\\u30ff]")
_FILE = lazy_regex(r"\.[a-z]{1,4}$")


class _Word(NamedTuple):
    text: str
    term: str
    """Empty for a stop word."""

    @property
    def size(self) -> float:
        """In words. Kana spell sounds, so it takes several pairs of them to make one."""
        return 0.4 if _KANA.search(self.text) else 1

    @property
    def is_specific(self) -> bool:
        if self.term.isdigit():
            return len(self.term) >= 3  # a status or a port, rather than a count
        return bool(self.term) and self.term not in _UNSPECIFIC


class Failure:
    """The lines of a failed command's output that state its error."""

    def __init__(self, command: str, output: str) -> None:
        text = _COLOUR.sub("", ends(output, _HEAD, _TAIL))
        lines = dict.fromkeys(line[:_LONGEST_LINE] for line in text.splitlines() if line.strip())
        relevant = [line for line in lines if not _NOT_AT_FAULT.match(line)]
        errors = [line for line in relevant if _ERROR_WORDS.search(line)] or relevant[-_LAST_LINES:]
        self.lines = list(dict.fromkeys(errors[:_FIRST_LINES] + errors[-_LAST_LINES:]))
        self._words = [list(map(_Word._make, _words(line))) for line in self.lines]
        self._phrases = [phrase(line) for line in self.lines]
        self._command = phrase(command[:_LONGEST_LINE])
        self._typed = set(terms(command[:_LONGEST_LINE]))

    def match_in(self, lesson_text: str, is_rare: Callable[[str], bool]) -> str:
        """How the lesson shows that it is about this error, or "" if it does not."""
        lesson = _words(lesson_text[:_LONGEST_LESSON])
        known = {term for _, term in lesson}
        places = defaultdict(list)
        for place, (text, term) in enumerate(lesson):
            places[term or text.casefold()].append(place)
        for line in self._words:
            subjects = [w for w in line if w.term in known and w.is_specific and is_rare(w.term)]
            for run in _shared_runs(line, places):
                quote = " ".join(word.text for word in run)
                if sum(word.size for word in run) >= 3 and any(word.is_specific for word in run):
                    return f'quotes "{quote}"'
                # A stock message counts when the lesson also names what it was about.
                stock = not any(word.is_specific for word in run)
                if subjects and stock and (_CODE.fullmatch(quote) or _has_error_words(run, quote)):
                    return f'quotes "{quote}" and names "{subjects[0].text}"'
            for word in subjects:
                if _is_identifier(word.text) and word.term not in self._typed:
                    return f'names "{word.text}"'
        return self._quotation_in(lesson_text)

    def _quotation_in(self, lesson_text: str) -> str:
        """The error's message if the lesson quotes it, even one of common words alone."""
        for quoted in quotations(lesson_text):
            if quoted not in self._command and any(quoted in line for line in self._phrases):
                return f'quotes "{quoted.strip()}"'
        return ""


def quotations(lesson_text: str) -> list[str]:
    """The lesson's quotations that could be an error's message, each as a `phrase`."""
    found = _QUOTATION.finditer(" ".join(lesson_text[:_LONGEST_LESSON].split()))
    phrases = (phrase(each[each.lastindex or 0]) for each in found)
    return [each for each in phrases if len(each.split()) >= 3 and not _ANY_FAILURE.search(each)]


def phrase(text: str) -> str:
    """The words, spaced so that one phrase is in another only as whole words."""
    return f" {' '.join(split(text)).casefold()} "


@lru_cache(maxsize=64)  # The same few lessons are near one failure after another.
def _words(text: str) -> list[tuple[str, str]]:
    """The text and the term of each word."""
    found = []
    for word, own in zip(*by_word(text), strict=True):
        if len(own) < 2 or word.isascii():
            found.append((word, own[-1] if own else ""))
        else:  # a phrase in an unspaced script
            found.extend((term, term) for term in own)
    return found


def _shared_runs(line: list[_Word], places: Mapping[str, list[int]]) -> Iterator[list[_Word]]:
    """Each longest run of words that a lesson has too, without the stop words at its ends.

    `places` says where the lesson has each term or stop word.
    """
    found = [set(places.get(word.term or word.text.casefold(), ())) for word in line]
    covered = 0
    for start, word in enumerate(line):
        end, reached = start, found[start] if word.term else set()
        while reached:
            end += 1
            reached = {p + 1 for p in reached} & found[end] if end < len(line) else set()
        while end > start and not line[end - 1].term:
            end -= 1
        if end > max(start, covered):
            covered = end
            yield line[start:end]


def _has_error_words(run: list[_Word], quote: str) -> bool:
    return len(run) > 1 and bool(_ERROR_WORDS.search(quote))


def _is_identifier(word: str) -> bool:
    if _CODE.fullmatch(word):
        return True
    return (
        len(word) >= _LONG_IDENTIFIER and bool(_IDENTIFIER.search(word)) and not _FILE.search(word)
    )
