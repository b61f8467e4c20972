"""Keep one worktree's verdicts, apply them to its lessons, and ask a person about doubts."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from retrod_common import files
from retrod_common.cache import Derived
from retrod_common.errors import BadFile, RetrodError
from retrod_common.git import HASH
from retrod_handlers.staleness.head import Head, read_head
from retrod_handlers.staleness.model import Claim, Doubt, Origin, Verdict
from retrod_handlers.staleness.origins import Origins
from retrod_memory.lessons import fields
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson

PATIENCE_SECONDS = 10

AUTHOR = "git"

Question = tuple[str, str]
"""A lesson's id, and the cause for doubt."""


class FinishedCheck(msgspec.Struct, frozen=True):
    """The verdicts of the last check, with the HEAD and the lessons that it saw."""

    head: Head | None = None
    digest: str = ""
    verdicts: dict[str, Verdict] = {}
    from_branches: frozenset[str] = frozenset()


class Claims(NamedTuple):
    all: list[Claim]
    digest: str
    ids: frozenset[str]
    with_work: frozenset[str]
    branches: dict[str, str]


class CheckedLessons(NamedTuple):
    lessons: tuple[Lesson, ...]
    """What agents may be given, with paths that follow renames."""
    doubts: dict[str, Doubt]
    """Those that no person has overruled."""


class CheckedWorktree:
    """One worktree's verdicts. Any thread may read them: each value is replaced whole."""

    def __init__(self, worktree: Path, memory: Memory, origins: Origins, file: Path) -> None:
        self.worktree, self.memory, self.file = worktree, memory, file
        self.record = FinishedCheck()
        with suppress(FileNotFoundError, BadFile):
            self.record = files.read_json(file, FinishedCheck, 64 * files.MIB)
        self._origins = origins
        self._claims, self._checked = Derived(self._all_claims), Derived(self._apply_verdicts)
        self._waiting_for: tuple[object, float] = None, 0

    def claims(self) -> Claims:
        return self._claims.get(self.memory.active(), self._origins.get())

    def is_due(self) -> bool:
        claims, record = self.claims(), self.record
        if not (claims.all or record.verdicts):
            return False
        head = read_head(self.worktree)
        return head is not None and (head, claims.digest) != (record.head, record.digest)

    def borrow(self, others: Iterable["CheckedWorktree"]) -> None:
        """Take the verdicts of a worktree at the same commit, until the first check here."""
        if not self.record.head and (head := read_head(self.worktree)):
            for record in (other.record for other in others):
                if record.head and record.head.state == head.state:
                    self.record = replace(record, digest="")

    def checked(self, memory: Memory | None = None) -> CheckedLessons:
        """Apply the verdicts. `memory` is a caller's view, whose traps may be another hub's."""
        lessons = (memory or self.memory).active()
        if not (verdicts := self.record.verdicts):
            return CheckedLessons(lessons, {})
        by_status = self.memory.scope_folder("project").by_status
        answers = by_status["rejected"].read(), by_status["approved"].read()
        return self._checked.get(lessons, verdicts, *answers)

    def for_views(self) -> tuple[Lesson, ...]:
        """The shared files that git bears out. A lesson that was retired is not vouched for."""
        active = {lesson.id for lesson in self.memory.active()}
        vouched = frozenset(each for each in _vouched(self.memory) if each[0] in active)
        return _apply_verdicts(self.memory.shared_files(), self.record.verdicts, vouched).lessons

    def unchecked(self, is_start: bool) -> frozenset[str]:
        """The lessons to hold back for the moment that a check of a new HEAD takes.

        Within a session, a commit on the same branch changes too little to be worth that.
        """
        claims, record = self.claims(), self.record
        if not claims.all or (head := read_head(self.worktree)) is None:
            return frozenset()
        if not record.head:
            held = claims.with_work
        elif head.state != record.head.state and (is_start or head.branch != record.head.branch):
            held = claims.ids
        elif claims.digest != record.digest:
            foreign = (each for each, branch in claims.branches.items() if branch != head.branch)
            held = frozenset(foreign) - record.from_branches
        else:
            return frozenset()
        if self._waiting_for[0] != (awaited := (head, claims.digest)):
            self._waiting_for = awaited, time.monotonic() + PATIENCE_SECONDS
        return held if time.monotonic() < self._waiting_for[1] else frozenset()

    def _all_claims(self, lessons: tuple[Lesson, ...], origins: dict[str, Origin]) -> Claims:
        # The views are made of every shared file, even one that was forgotten here.
        every = {each.id: each for each in (*self.memory.shared_files(), *lessons)}
        return _claims(every.values(), origins)

    def _apply_verdicts(
        self, lessons: tuple[Lesson, ...], verdicts: dict[str, Verdict], *_: object
    ) -> CheckedLessons:
        return _apply_verdicts(lessons, verdicts, _vouched(self.memory))


def _claims(lessons: Iterable[Lesson], origins: dict[str, Origin]) -> Claims:
    found = []
    for lesson in lessons:
        cited = (reference.get("commit", "").lower() for reference in lesson.evidence)
        commits = tuple(dict.fromkeys(filter(HASH.fullmatch, cited)))
        # How the user wants work done holds on every branch.
        is_general = lesson.is_guard or lesson.kind == "preference" or lesson.is_standing_rule
        origin = None if commits or is_general else origins.get(lesson.id)
        if lesson.scope != "operator" and (lesson.paths or commits or origin):
            # A shared lesson's file is itself part of the branch.
            is_bound = lesson.scope == "project" and not (lesson.pinned or is_general)
            found.append(Claim(lesson.id, lesson.created, lesson.paths, commits, origin, is_bound))
    # A branch's later work matters only once it arrives, which moves HEAD.
    essence = sorted((c.id, c.created, c.paths, c.work, c.is_branch_bound) for c in found)
    digest = hashlib.sha256(msgspec.json.encode(essence))
    with_work = frozenset(claim.id for claim in found if claim.work)
    branches = {c.id: c.origin.branch for c in found if c.origin and c.is_branch_bound}
    return Claims(found, digest.hexdigest(), frozenset(c.id for c in found), with_work, branches)


def _apply_verdicts(
    lessons: Iterable[Lesson], verdicts: dict[str, Verdict], vouched: frozenset[Question]
) -> CheckedLessons:
    given, doubts = [], {}
    for lesson in lessons:
        if verdict := verdicts.get(lesson.id):
            standing = (each for each in verdict.doubts if (lesson.id, each.cause) not in vouched)
            if doubt := next(standing, None):
                doubts[lesson.id] = doubt
                if doubt.withholds:
                    continue
            lesson = replace(lesson, paths=(*lesson.paths, *verdict.moved_to))
        given.append(lesson)
    return CheckedLessons(tuple(given), doubts)


def _vouched(memory: Memory) -> frozenset[Question]:
    """The doubts that a person overruled, by rejecting a retirement or undoing one."""
    return frozenset(_questions(memory.requests("retire", "rejected", "approved")))


def ask_about(memory: Memory, here: Mapping[str, Doubt], anywhere: set[Question]) -> None:
    """Ask about this worktree's doubts, and take back those that no worktree has any more."""
    waiting = _questions(memory.requests("retire", "proposed"))
    lapsed = {lesson for lesson, _ in waiting - anywhere}
    asked = {lesson for lesson, _ in waiting} - lapsed
    new = {lesson: doubt for lesson, doubt in here.items() if lesson not in asked}
    if not (lapsed or new):
        return
    with memory.intake("request") as intake:
        for lesson in lapsed - new.keys():
            intake.withdraw("retire", lesson, AUTHOR)
        for lesson, doubt in new.items():
            with suppress(RetrodError):  # It was forgotten in the meantime.
                intake.ask(_request(lesson, doubt), doubt.cause)


def _request(lesson: str, doubt: Doubt) -> Lesson:
    state = "So it is withheld from agents." if doubt.withholds else "It is still given."
    text = f"{doubt.reason[0].upper()}{doubt.reason[1:]}. {state} Reject this if it still holds."
    given = {"text": text, "author": AUTHOR, "tags": [doubt.cause], "replaces": lesson}
    return Lesson(id="", action="retire", **fields.clean(given))


def _questions(requests: list[Lesson]) -> set[Question]:
    return {(each.replaces, tag) for each in requests if each.author == AUTHOR for tag in each.tags}
