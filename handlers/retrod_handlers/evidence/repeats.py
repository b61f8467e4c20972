"""Count how often a lesson's subject came up before it became active, and since."""

import math
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from retrod_common.text import count
from retrod_common.times import DAY, start_of
from retrod_handlers.evidence.store import EvidenceStore
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.failures import phrase, quotations
from retrod_queue.database import Database

_NEVER_ACTIVE = ("proposed", "rejected")


class Seen(NamedTuple):
    before: int
    since: int
    """Like `before`, in independent sessions or fixes."""
    outcome: str
    """The same as a sentence. Empty if it has never been seen."""
    since_written: int = 0
    """Those of `since` that came after its file last changed."""

    @property
    def counts(self) -> dict[str, int]:
        return {"before": self.before, "since": self.since}


class Repeats:
    def __init__(self, db: Database, evidence: EvidenceStore, project_id: str) -> None:
        self._db, self._evidence, self._project_id = db, evidence, project_id
        query = "SELECT session, started FROM past_sessions WHERE project = ?"
        self._started: dict[str, float] = dict(db.execute(query, [project_id]))
        self._starts = sorted(self._started.values())
        self._has_unread = evidence.waiting_since(project_id) is not None

    def of(self, lesson: Lesson) -> Seen:
        cited = [(name, when or self._started.get(name, 0)) for name, when in _cited(lesson)]
        if errors := {each["error"] for each in lesson.evidence if "error" in each}:
            sightings = cited + self._met(errors)
        else:  # A person who writes about an error quotes it, and cites nothing.
            sightings = max(cited, self._met(self._quoted_errors(lesson)), key=len)
        before, since = _counts(lesson, sightings)
        if not (before or since):
            return Seen(0, 0, "")
        is_error = sightings is not cited
        is_said = any("session" in each for each in lesson.evidence)
        is_fixed = any("commit" in each and "session" not in each for each in lesson.evidence)
        later = f"in {since:,} since"
        if not (is_error or is_said):
            so_far = f"Fixed in {count(before, 'commit')}"
        elif not is_error and is_fixed:
            so_far = f"Came up in {count(before, 'session or commit', 'sessions or commits')}"
        else:
            so_far = f"{'Its error came' if is_error else 'Said'} in {count(before, 'session')}"
            sessions = max(since, len(self._starts) - bisect_left(self._starts, activated(lesson)))
            later = f"in {since:,} of {sessions:,} since" if sessions else "no session since"
        if lesson.status in _NEVER_ACTIVE:
            return Seen(before, since, f"{so_far}.")
        # Only a model can tell that a prompt or a fix repeats a lesson.
        caveat = " No model has read the latest yet." if self._has_unread and not is_error else ""
        written = max(activated(lesson), last_written(lesson))
        recent = len({occasion for occasion, when in sightings if when >= written})
        return Seen(before, since, f"{so_far} before; {later}.{caveat}", min(recent, since))

    def _met(self, errors: set[str]) -> list[tuple[str, float]]:
        return self._evidence.occasions_of(self._project_id, "failure", errors) if errors else []

    def _quoted_errors(self, lesson: Lesson) -> set[str]:
        """The signatures of the past errors that it quotes."""
        return {
            signature
            for quoted in (quotations(lesson.text) if self._errors else ())
            for signature, command, error in self._errors
            if quoted in error and quoted not in command
        }

    @cached_property
    def _errors(self) -> list[tuple[str, str, str]]:
        query = """SELECT key, json_extract(piece, '$.about.command'),
                          json_extract(piece, '$.about.error') AS error
                   FROM evidence WHERE project = ? AND kind = 'failure' AND error != ''
                   GROUP BY key"""
        rows = self._db.execute(query, [self._project_id])
        return [(key, phrase(command or ""), phrase(error)) for key, command, error in rows]


def keeps_coming_up(lesson: Lesson) -> bool:
    """Whether it is cited in more than one session or fix since it became active."""
    return _counts(lesson, _cited(lesson))[1] > 1


def activated(lesson: Lesson) -> float:
    """For a file that does not say, when it was last written, but not after its day of creation."""
    if said := _time(lesson.activated):
        return said
    day = start_of(lesson.created)
    written = max(day, last_written(lesson))
    return min(written, day + DAY) if lesson.created else written


def last_written(lesson: Lesson) -> float:
    with suppress(OSError):
        return os.stat(lesson.file).st_mtime
    return 0


def _cited(lesson: Lesson) -> Iterator[tuple[str, float]]:
    for each in lesson.evidence:
        if occasion := each.get("session") or each.get("commit"):
            yield occasion, _time(each.get("date", ""))


def _counts(lesson: Lesson, sightings: Iterable[tuple[str, float]]) -> tuple[int, int]:
    """A session counts once, at its first sighting, however late that was reported."""
    first = dict(sorted(sightings, reverse=True))
    active = activated(lesson) if first and lesson.status not in _NEVER_ACTIVE else math.inf
    since = sum(when >= active for when in first.values())
    return len(first) - since, since


def _time(iso: str) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(iso).timestamp()
    return 0
