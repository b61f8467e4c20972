"""Count how often each lesson was shown and its mistake made, and which to call into question."""

import json
import math
import shlex
import sqlite3
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from retrod_common.times import DAY
from retrod_handlers.evidence.repeats import Repeats, activated, last_written
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.index import Index
from retrod_memory.recall.terms import COMMON, terms
from retrod_queue.database import Database
from retrod_services.reports.project_stats import (
    SESSIONS,
    ScoredTasks,
    Series,
    by_week,
    every_week,
    points,
    time_of,
)

MistakeKind = Literal["error", "finding", "guard"]
GUARD_MOMENTS = "('guard', 'guard-repeated')"


OFTEN_SHOWN = 5
STILL_BROKEN = 3
STILL_REPEATED = 3
FAIR_DAYS = 60
FAIR_SESSIONS = 30


LATEST = 20


class Mistake(NamedTuple):
    kind: MistakeKind
    time: float
    occasion: str
    """The session, or for a finding the task."""
    what: str
    was_shown: bool
    """Whether the agent had been given the lesson by then."""


def match_errors(
    db: Database, project: str, lessons: Sequence[Lesson], index: Callable[[], Index]
) -> None:
    """Note which lessons each error would bring. Only what a change could affect is done again."""
    rows = db.execute(
        "SELECT id, command, error, lessons FROM signatures WHERE project = ?", [project]
    )
    if not rows:
        return
    stored = db.value("SELECT digests FROM matched_lessons WHERE project = ?", [project], "{}")
    before = json.loads(stored)
    now = {each.id: zlib.crc32(f"{each.title}\n{each.text}".encode()) for each in lessons}
    changed = {each.id: each for each in lessons if before.get(each.id) != now[each.id]}
    words: set[str] = set()
    if before:
        words = {term for each in changed.values() for term in terms(f"{each.title}\n{each.text}")}
        words -= COMMON

    def is_affected(error: str, known: str | None) -> bool:
        if known is None or (changed and not before):
            return True
        return bool(changed) and bool(changed.keys() & json.loads(known) or words & {*terms(error)})

    updates = [
        (json.dumps([hit.lesson.id for hit in index().for_error(command, error)]), project, name)
        for name, command, error, known in rows
        if is_affected(error, known)
    ]
    if updates or now != before:
        with db.transaction():
            for update in updates:
                db.execute("UPDATE signatures SET lessons = ? WHERE project = ? AND id = ?", update)
            db.execute("REPLACE INTO matched_lessons VALUES (?, ?)", [project, json.dumps(now)])


def _mistakes_in_sessions(reader: sqlite3.Connection, project: str) -> dict[str, list[Mistake]]:
    errors = reader.execute(
        """SELECT about.value, 'error', time, session, agent, error
           FROM failures JOIN signatures
                ON (signatures.project, signatures.id) = (failures.project, signature),
                json_each(lessons) AS about
           WHERE failures.project = ? AND lessons != '[]'""",
        [project],
    ).fetchall()
    guards = reader.execute(
        f"""SELECT lesson, 'guard', time, session, agent, moment FROM shown NOT INDEXED
            WHERE moment IN {GUARD_MOMENTS} AND project = ?""",
        [project],
    ).fetchall()
    rows = defaultdict(list)
    for lesson, *rest in errors + guards:
        rows[lesson].append(rest)
    found = {}
    for lesson, own in rows.items():
        query = """SELECT session, agent, min(time) FROM shown WHERE project = ? AND lesson = ?
                   GROUP BY session, agent"""
        told = {(s, a): first for s, a, first in reader.execute(query, [project, lesson])}
        found[lesson] = [
            Mistake(kind, time, session, _what(kind, what), told.get((session, agent), time) < time)
            for kind, time, session, agent, what in own
        ]
    return found


def _what(kind: MistakeKind, text: str) -> str:
    if kind == "guard":
        return "stopped" if text == "guard" else "repeated on purpose"
    return text


class Showings(NamedTuple):
    times: int = 0
    sessions: int = 0
    first: float | None = None
    last: float | None = None


class Count(msgspec.Struct):
    before: int = 0
    after: int = 0
    after_shown: int = 0
    """Those of `after` that came when the agent had been given the lesson."""


class Offer(msgspec.Struct):
    kind: Literal["still_broken", "never_matched"]
    why: str
    commands: list[str]


class LessonRow(msgspec.Struct):
    id: str
    title: str
    since: float
    shown: int
    shown_in_sessions: int
    last_shown: float | None
    sessions_before: int
    sessions_after: int
    mistakes: dict[MistakeKind, Count]
    withheld: str
    offer: Offer | None = None
    seen: dict[str, int] = {}
    outcome: str = ""

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to tell of the lesson."""
        return not (self.shown or self.mistakes or self.outcome or self.offer)


def _showings(reader: sqlite3.Connection, project: str) -> dict[str, Showings]:
    query = """SELECT lesson, count(*), count(DISTINCT session), min(time), max(time)
               FROM shown NOT INDEXED WHERE project = ? AND moment != 'guard-repeated'
               AND lesson != '' GROUP BY lesson"""
    return {lesson: Showings(*rest) for lesson, *rest in reader.execute(query, [project])}


def _hooked_starts(reader: sqlite3.Connection, project: str) -> list[float]:
    """When each session began in which a hook could have given a lesson."""
    query = "SELECT started FROM session_checks WHERE project = ? ORDER BY started"
    return [started for (started,) in reader.execute(query, [project])]


def _first_active(lesson: Lesson, shown: Showings) -> float:
    return min(activated(lesson), shown.first or math.inf)


def _findings(lesson: Lesson, tasks: Sequence[str], shown: Showings, since: float) -> list[Mistake]:
    """The audit findings that a rule was meant to prevent, as mistakes.

    A task has only a day, so the task that a rule came from settles what was before it.
    """
    found = []
    for task in tasks:
        time = time_of(task) or 0
        if lesson.task:
            time = max(time, since) if task > lesson.task else min(time, since - 1)
        was_shown = shown.first is not None and time >= since and shown.first < time + DAY
        found.append(Mistake("finding", time, task, f"in {task}", was_shown))
    return found


def _row(
    lesson: Lesson,
    shown: Showings,
    since: float,
    mistakes: Sequence[Mistake],
    starts: Sequence[float],
    withheld: str,
) -> LessonRow:
    counts: dict[MistakeKind, Count] = {}
    for mistake in mistakes:
        count = counts.setdefault(mistake.kind, Count())
        if mistake.time < since:
            count.before += 1
        else:
            count.after += 1
            count.after_shown += mistake.was_shown
    before = bisect_left(starts, since)
    seen = shown.times, shown.sessions, shown.last
    return LessonRow(
        lesson.id, lesson.title, since, *seen, before, len(starts) - before, counts, withheld
    )


def _still_broken(row: LessonRow, mistakes: Sequence[Mistake], written: float) -> Offer | None:
    """Offer to change a lesson whose mistake goes on after it is given.

    A guard names an action, which an agent that obeys the lesson takes too.
    """
    made = (each for each in mistakes if each.kind != "guard" and each.time >= written)
    broken = len({each.occasion for each in made if each.was_shown})
    if row.shown_in_sessions < OFTEN_SHOWN or broken < STILL_BROKEN:
        return None
    why = f"Given in {row.shown_in_sessions} sessions; its mistake followed in {broken}."
    return Offer("still_broken", why, _commands(row))


def _still_repeated(row: LessonRow, lesson: Lesson, repeats: int) -> Offer | None:
    """Offer to change a lesson that the person still has to repeat.

    `repeats` counts the sessions or fixes since it was last written.
    """
    if repeats < STILL_REPEATED:
        return None
    why = f"It has come up {repeats} times since it was last worded."
    if not lesson.is_guard:
        why += f" To give it a guard: retrod guard {shlex.quote(row.id)} --command WORDS"
    return Offer("still_broken", why, _commands(row))


def _never_matched(
    row: LessonRow, now: float, starts: Sequence[float], written: float
) -> Offer | None:
    since = max(row.since, written, starts[0])
    days, sessions = int(now - since) // DAY, len(starts) - bisect_left(starts, since)
    is_matched = row.shown or any(count.after for count in row.mistakes.values())
    if is_matched or days < FAIR_DAYS or sessions < FAIR_SESSIONS:
        return None
    why = f"Matched nothing in {days} days and {sessions:,} sessions."
    return Offer("never_matched", why, _commands(row))


def _commands(row: LessonRow) -> list[str]:
    return [f"retrod {action} {shlex.quote(row.id)}" for action in ("edit", "forget")]


class LessonStats:
    """The figures for a project's lessons.

    Its long queries use a connection of their own, so that no hook waits for them.
    """

    def __init__(
        self,
        reader: sqlite3.Connection,
        project: str,
        tasks: ScoredTasks,
        withheld: Mapping[str, str],
        repeats: Repeats,
    ) -> None:
        self._reader, self._project, self._tasks = reader, project, tasks
        self._withheld, self._repeats = withheld, repeats
        self._shown = _showings(reader, project)
        self._mistakes = _mistakes_in_sessions(reader, project)
        self._starts = sorted(started for started, _ in reader.execute(SESSIONS, [project]))
        self._hooked = _hooked_starts(reader, project)

    def row(self, lesson: Lesson, now: float, is_loaded: Callable[[Lesson], bool]) -> LessonRow:
        """One lesson's figures.

        `is_loaded` tells whether agents load it by themselves, which we cannot count.
        """
        shown, withheld = self._shown.get(lesson.id, Showings()), self._withheld.get(lesson.id, "")
        since = _first_active(lesson, shown)
        made = self._made(lesson, since)
        row = _row(lesson, shown, since, made, self._starts, withheld)
        seen = self._repeats.of(lesson)
        row.seen, row.outcome = seen.counts, seen.outcome
        if lesson.status == "active" and not withheld:
            written = last_written(lesson)  # A reworded lesson gets a new trial.
            row.offer = _still_broken(row, made, written)
            row.offer = row.offer or _still_repeated(row, lesson, seen.since_written)
            # An operator's lesson may be matching in another project.
            if not row.offer and self._hooked and lesson.scope != "operator":
                offer = _never_matched(row, now, self._hooked, written)
                row.offer = offer if offer and not is_loaded(lesson) else None
        return row

    def has_come_up(self, lesson: Lesson) -> bool:
        """Whether its mistake is on record, or it has come up more than once."""
        is_made = lesson.id in self._mistakes or lesson.id in self._tasks.findings
        return is_made or sum(self._repeats.of(lesson).counts.values()) > 1

    def details(self, lesson: Lesson, row: LessonRow) -> dict[str, Any]:
        made = sorted(self._made(lesson, row.since), key=lambda mistake: -mistake.time)
        query = """SELECT time, 1 FROM shown
                   WHERE project = ? AND lesson = ? AND moment != 'guard-repeated'"""
        shown = by_week(self._reader.execute(query, [self._project, lesson.id]))
        again = by_week((mistake.time, 1) for mistake in made if mistake.time)
        series = [
            Series("shown", "Given", "week", "", points(every_week(shown))),
            Series("mistakes", "Its mistake", "week", "", points(every_week(again))),
        ]
        return msgspec.structs.asdict(row) | {
            "latest_mistakes": [mistake._asdict() for mistake in made[:LATEST]],
            "series": [each for each in series if each.points],
        }

    def _made(self, lesson: Lesson, since: float) -> list[Mistake]:
        shown, tasks = (
            self._shown.get(lesson.id, Showings()),
            self._tasks.findings.get(lesson.id, ()),
        )
        return self._mistakes.get(lesson.id, []) + _findings(lesson, tasks, shown, since)
