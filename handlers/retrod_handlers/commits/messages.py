"""Commit messages without their templates, trailers and links."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from retrod_common.patterns import lazy_regex
from retrod_common.repository import Commit
from retrod_common.text import flat

_RECURRING = 5
"""A line in this many different messages is part of a template."""
_ONE_WORD, _TWO_WORDS = 6, 14
_COMMENT = lazy_regex(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_TRAILER = lazy_regex(r"[a-z]+(?:-[a-z]+)+: (?:\S+|.*<\S+@\S+>)|\(cherry picked from .*", re.I)
_LINK = lazy_regex(r"<img [^<>]*>|\(?https?://[^\s)]{50,}\)?")
_REFERENCE = lazy_regex(r"\s*\((?:(?:#|gh-)\d+[, ]*)+\)", re.IGNORECASE)
_MERGE = lazy_regex(r"Merge (?:pull request|branch|commit) ")
_REVERTS = lazy_regex(r"\breverts? (?:commit )?([0-9a-f]{7,64})\b", re.IGNORECASE)


class Templates:
    """The lines and words that recur in a repository's messages, and so say nothing of one."""

    def __init__(self, commits: Iterable[Commit]) -> None:
        distinct = {commit.identity: commit for commit in commits}.values()
        self._form = form = cache(_form)
        words = Counter(word for c in distinct for word in set(form(subject(c.message)).split()))
        often = max(_RECURRING, len(distinct) / 75)
        self._everyday = {word for word, times in words.items() if times >= often}
        # A subject that recurs with its body is one message, said again.
        lines = {(form(line), c.subject) for c in distinct for line in _body(c.message)}
        self._lines = Counter(line for line, _ in lines)

    def is_vague(self, line: str) -> bool:
        """Whether it has hardly a word but those of every day, as in "Address review feedback"."""
        return self._substance(line) < _ONE_WORD

    def headline(self, message: str) -> str:
        """The subject, and where that says little the start of what follows it."""
        first = subject(message) or "(no message)"
        more = (
            flat(self.body(message)).lstrip("#*- ") if self._substance(first) < _TWO_WORDS else ""
        )
        return f"{first}: {more}" if more else first

    def body(self, message: str) -> str:
        """What the author wrote below the subject."""
        said, kept = {"", self._form(subject(message))}, []
        for line in _body(message):
            form = self._form(line)
            if form not in said and self._lines[form] < _RECURRING and not _TRAILER.fullmatch(line):
                said.add(form)
                kept.append(line)
        return "\n".join(kept)

    def _substance(self, line: str) -> int:
        """The size of its less common words, in bytes: not every language has spaces."""
        words = self._form(line).split()
        return sum(len(word.encode()) for word in words if word not in self._everyday)


def subject(message: str) -> str:
    """The first line, without the number of its pull request. A merge's title is further down."""
    first, *rest = message.strip().split("\n", 3)
    below = rest[1].removeprefix("* ") if len(rest) > 1 else ""
    first = _REFERENCE.sub("", flat(first))
    if first.endswith("…") and below.startswith("…"):  # GitHub cuts a long subject in two.
        first = first[:-1] + below[1:]
    elif _MERGE.match(first) and below[:1].isalpha():
        first = below
    return flat(first).removesuffix(".")


def reverted(message: str) -> str:
    """The commit that the message says it reverts, as it names it."""
    found = "revert" in message.lower() and _REVERTS.search(message)
    return found[1].lower() if found else ""


def _body(message: str) -> list[str]:
    body = _LINK.sub("", _COMMENT.sub("", message.strip().partition("\n")[2]))
    return [line.strip() for line in body.split("\n")]


def _form(line: str) -> str:
    """A line's words alone, so that a ticked box or another number makes no difference."""
    return " ".join(re.findall(r"[^\W\d_]+", line.lower().replace("[x]", "")))
