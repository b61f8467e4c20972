"""Take in new lessons: file each, count it as a repeat of a known one, or refuse it."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from retrod_common import files
from retrod_common.redact import without_private
from retrod_memory.formats.workflow_skills.traps import plain_advice
from retrod_memory.lessons import fields, fileformat
from retrod_memory.lessons.changes import Steps, revise
from retrod_memory.lessons.fields import Refused
from retrod_memory.lessons.journal import ChangePart, FileStep, Journal
from retrod_memory.lessons.model import Lesson, References
from retrod_memory.lessons.reader import LessonReader
from retrod_memory.lessons.scope_folder import ScopeFolder, Sightings
from retrod_memory.lessons.vocabulary import Action, LessonStatus
from retrod_memory.restatement import TextIndex, is_close, restates, topic

RETIRED = ("forgotten", "rejected")
_ORDER = ("active", "proposed", *RETIRED)
_SHORT_HASH = 7

MOST_PER_EVIDENCE = 3
_REQUEST_STATUSES: tuple[LessonStatus, ...] = ("rejected", "approved", "proposed")
_PATTERNS = ("guard_command", "guard_path")


def cited(evidence: References) -> set[Hashable]:
    """What the references name. Two lists that share one of these are the same evidence."""
    found: set[Hashable] = set()
    for reference in evidence:
        commit = reference.get("commit", "")[:_SHORT_HASH].lower()
        named = {name for name in (reference.get("id"), commit) if name}
        found |= named or {frozenset(reference.items())}
    return found


def role(lesson: Lesson) -> str:
    """Whom a rule is for. The same words in another role are another lesson."""
    if lesson.is_standing_rule:
        return "standing"
    return f"for {lesson.executor}" if lesson.executor else ""


class KnownLessons:
    """An index of the lessons of every status, for finding the one that a draft repeats.

    It is kept between batches, so each text is analysed once.
    """

    def __init__(self) -> None:
        self._lessons: dict[str, Lesson] = {}
        self._texts = TextIndex()
        self._ids: defaultdict[str, set[str]] = defaultdict(set)
        self._retired_topics: dict[str, frozenset[str]] = {}
        self._cited_by_kept: Counter[Hashable] = Counter()
        self._cited_by_retired: Counter[Hashable] = Counter()

    def sync(self, lessons: Iterable[Lesson]) -> None:
        """Hold exactly these lessons, analysing only those that changed."""
        wanted = {key: lesson for lesson in lessons for key in _wordings(lesson)}
        for key in [key for key, old in self._lessons.items() if wanted.get(key) != old]:
            old = self._lessons.pop(key)
            self._texts.discard(key)
            self._ids[old.id].discard(key)
            self._retired_topics.pop(key, None)
            self._tally(old).subtract(cited(old.evidence))
        for key, lesson in wanted.items():
            if key not in self._lessons:
                self.add(lesson)

    def add(self, lesson: Lesson) -> None:
        for key, text in _wordings(lesson).items():
            self._lessons[key] = lesson
            self._texts.add(key, text)
            self._ids[lesson.id].add(key)
            if lesson.status in RETIRED:
                self._retired_topics[key] = topic(text)
            self._tally(lesson).update(cited(lesson.evidence))

    def with_id(self, lesson_id: str) -> Lesson | None:
        return next(self._best_first(self._ids.get(lesson_id, ())), None)

    def with_words_of(self, draft: Lesson) -> list[Lesson]:
        return list(self._best_first(self._texts.same_as(draft.text)))

    def needs_a_person(self, draft: Lesson) -> bool:
        """Whether it is so like a known lesson that it may repeat, or contradict, that one."""
        about = topic(draft.text)
        if any(is_close(about, theirs) for theirs in self._retired_topics.values()):
            return True
        return any(_covers(self._lessons[key], draft) for key in self._texts.near(draft.text))

    def lessons_from(self, evidence: References) -> int:
        """How many lessons the least used of these entries has given."""
        return min((self._cited_by_kept[name] for name in cited(evidence)), default=0)

    def was_turned_down(self, evidence: References) -> bool:
        """Whether a person has turned down a lesson from this evidence."""
        return any(self._cited_by_retired[name] for name in cited(evidence))

    def _best_first(self, keys: Iterable[str]) -> Iterator[Lesson]:
        """Active lessons, then proposals, then retired ones."""
        found = (self._lessons[key] for key in sorted(keys))
        yield from sorted(
            found, key=lambda one: (_ORDER.index(one.status), one.scope == "operator")
        )

    def _tally(self, lesson: Lesson) -> Counter[Hashable]:
        return self._cited_by_retired if lesson.status in RETIRED else self._cited_by_kept


def _wordings(lesson: Lesson) -> dict[str, str]:
    """The texts that say this lesson, each under a key. One file may hold several traps."""
    if not lesson.is_trap:
        return {lesson.file: lesson.text}
    texts = (lesson.text, *plain_advice(lesson))
    return {f"{lesson.file}\0{lesson.id}\0{number}": text for number, text in enumerate(texts)}


def _restated(same: Iterable[Lesson], draft: Lesson) -> Lesson | None:
    """The first of these lessons, which have the draft's words, that makes the draft needless."""
    return next((each for each in same if each.status in RETIRED or _covers(each, draft)), None)


def _covers(lesson: Lesson, draft: Lesson) -> bool:
    """Whether the lesson applies wherever the draft would, and is not the one that it changes."""
    is_narrower = draft.scope == "operator" and lesson.scope != "operator"
    return not is_narrower and role(draft) in ("", role(lesson)) and lesson.id != draft.replaces


class Accepted(NamedTuple):
    """The lesson that a draft became, or repeated."""

    lesson: Lesson
    new: bool
    """False when the text only restated this lesson."""


class Intake:
    """One batch of new lessons.

    A draft is a Lesson with no id yet, whose `scope` and `status` say where it should go.
    """

    def __init__(self, reader: LessonReader, known: KnownLessons, journal: Journal) -> None:
        self._reader, self._known, self._journal = reader, known, journal
        self._seen: defaultdict[ScopeFolder, dict[str, Sightings]] = defaultdict(dict)
        self.parts: list[ChangePart] = []
        self._advised: list[Lesson] = []
        everything = (*reader.active(), *reader.proposals(), *reader.retired())
        known.sync(lesson for lesson in everything if not lesson.action)

    def from_model(self, draft: Lesson, *, drawn: bool) -> Accepted:
        """Take in a model's lesson. `drawn` says that it was derived from its evidence."""
        if found := self.existing(draft):
            if found.status in RETIRED:
                raise Refused(
                    f"it restates {found.id}, which the user has {found.status}. Drop it."
                )
            return self.sight(found, draft.evidence)
        if drawn and self._known.was_turned_down(draft.evidence):
            raise Refused("the user turned down a lesson from the same evidence. Drop it.")
        if drawn and self._known.lessons_from(draft.evidence) >= MOST_PER_EVIDENCE:
            raise Refused(f"this evidence has given {MOST_PER_EVIDENCE} lessons already. Drop it.")
        if draft.status == "active" and self._known.needs_a_person(draft):
            draft = replace(draft, status="proposed")
        return self.file(draft)

    def from_person(self, draft: Lesson, given: Mapping[str, Any]) -> Accepted:
        """Take in a person's lesson. One that is there already takes on the `given` fields."""
        same = self._known.with_words_of(draft)
        found, revived = _restated(same, draft), None
        if not found and without_private(draft.text) != draft.text:
            found = self._known.with_id(self._id(draft))  # as it is known without that part
        if found and found.status == "active":
            changes = _changes(found, given)
            # What is said for one project does not change a lesson that all of them have.
            if changes and (found.scope, draft.scope) == ("operator", "project"):
                accepted = self.file(draft)
            else:
                amended = self._amend(found, changes) if changes else found
                accepted = self.sight(amended, draft.evidence)
        else:
            # What the person now says in their own words is no longer waiting or retired.
            if found and (found.scope, role(found)) == (draft.scope, role(draft)):
                revived = found
            accepted = self.file(draft, instead_of=revived)
        # Nor does it wait in another scope or kind. One for another executor is another lesson,
        # and one that replaces a lesson with the same words proposes something else, as a guard.
        ids = {each.id for each in same}
        for each in same:
            is_waiting = each.status == "proposed" and each != revived and each.replaces not in ids
            if is_waiting and draft.executor in ("", each.executor):
                steps = self._last_steps()
                steps.put(Path(each.file), None)
                self.parts.append(steps.part(accepted.lesson.id))
        return accepted

    def approve_guard(self, lesson: Lesson) -> None:
        """Approve its guard as part of the last addition, so that one undo takes back both."""
        steps = self._last_steps()
        steps.decide_guard(lesson, self._reader.scope_folder(lesson.scope), "on")
        self.parts.append(steps.part(lesson.id))

    def ask(self, draft: Lesson, subject: str = "") -> Accepted:
        """File a request, unless the same one is waiting or has been answered.

        Requests are the same when their `subject` is, or without one their words. A new request
        takes the place of one that waits with the same action, lesson and author.
        """
        if draft.action == "retire":
            draft = self._retirement(draft)
        assert draft.action
        request_id = self._id(replace(draft, text=f"{draft.action} {subject or draft.text}"))
        earlier = self._reader.requests(draft.action, *_REQUEST_STATUSES)
        same = next(
            (
                each
                for each in earlier
                if each.id == request_id
                or (not subject and each.replaces == draft.replaces and _agree(each, draft))
            ),
            None,
        )
        if same and same.status != "proposed":
            return Accepted(same, new=False)
        self.withdraw(draft.action, draft.replaces, draft.author, but=same)
        if same:
            return Accepted(same, new=False)
        return self._write_request(draft, request_id)

    def advise(self, draft: Lesson) -> Accepted:
        """File a request for a recipe rule. Unlike other requests, many can wait at once."""
        request_id = self._id(replace(draft, text=f"{_family(draft)} {draft.text}"))
        earlier = self._reader.requests("advise", *_REQUEST_STATUSES) + self._advised
        for each in earlier:
            competes = each.status == "rejected" or _family(each) == _family(draft)
            if each.id == request_id or (competes and restates(each.text, draft.text)):
                return Accepted(each, new=False)
        siblings = [each for each in earlier if cited(each.evidence) & cited(draft.evidence)]
        if len(siblings) >= MOST_PER_EVIDENCE:
            raise Refused(f"this evidence has given {MOST_PER_EVIDENCE} rules already. Drop it.")
        outcome = self._write_request(draft, request_id)
        self._advised.append(outcome.lesson)
        return outcome

    def withdraw(
        self, action: Action, lesson_id: str, author: str, but: Lesson | None = None
    ) -> None:
        for each in self._reader.requests(action, "proposed"):
            if (each.replaces, each.author) == (lesson_id, author) and each != but:
                self.remove(each)

    def remove(self, lesson: Lesson) -> None:
        """Delete a lesson's file, with no verdict on it, as when the lesson now lives elsewhere."""
        self.parts.append(ChangePart((lesson.id,), (self._journal.step(Path(lesson.file), None),)))

    def existing(self, draft: Lesson) -> Lesson | None:
        """The lesson that the draft repeats. The id finds one that a person has since reworded."""
        known = self._known
        return known.with_id(self._id(draft)) or _restated(known.with_words_of(draft), draft)

    def file(self, draft: Lesson, instead_of: Lesson | None = None) -> Accepted:
        path = self._free_path(draft, self._reader.scope_folder(draft.scope), instead_of)
        outcome = self._write(draft, path, instead_of)
        self._known.add(outcome.lesson)
        return outcome

    def sight(self, lesson: Lesson, citations: References) -> Accepted:
        """Note that the lesson came up again. What it cites already does not count twice."""
        if lesson.scope != "shared" or self._reader.has_project:
            seen = self._seen[self._reader.scope_folder(lesson.scope)]
            so_far = seen.get(lesson.id, Sightings())
            known = cited(lesson.evidence + so_far.evidence)
            new = tuple(each for each in citations if not cited((each,)) & known)
            if new or not citations:
                seen[lesson.id] = _sum(so_far, Sightings(1, new))
        return Accepted(lesson, new=False)

    def sighting_steps(self) -> list[FileStep]:
        steps = Steps(self._journal)
        for local, seen in self._seen.items():
            if isinstance(stored := local.sightings.get(), dict):
                added = {key: _sum(stored.get(key, Sightings()), new) for key, new in seen.items()}
                steps.put(local.sightings_file, msgspec.json.encode(stored | added))
        return steps

    def _last_steps(self) -> Steps:
        """Take back the last part, to add to its steps."""
        steps = Steps(self._journal)
        steps.extend(self.parts.pop().steps if self.parts else ())
        return steps

    def _retirement(self, request: Lesson) -> Lesson:
        """The request to retire a lesson, named after it and kept beside it."""
        old = self._reader.find(request.replaces, self._reader.active())
        title = f"Retire: {old.title}"[: fields.MAX_LINE]
        reach = self._reader.scope_folder(old.scope).reach
        return replace(request, title=title, kind="decision", replaces=old.id, scope=reach)

    def _write_request(self, draft: Lesson, request_id: str) -> Accepted:
        path = self._reader.scope_folder(draft.scope).path("proposed", request_id)
        return self._write(replace(draft, status="proposed"), path)

    def _write(self, draft: Lesson, path: Path, instead_of: Lesson | None = None) -> Accepted:
        created = draft.created or date.today().isoformat()
        activated = fields.now() if draft.status == "active" and not draft.created else ""
        text = fileformat.render(replace(draft, created=created, activated=activated))
        fileformat.check_size(text)
        lesson = fileformat.parse(text, path, draft.scope, draft.status)
        steps = Steps(self._journal)
        steps.put(path, text.encode())
        if instead_of:
            steps.put(Path(instead_of.file), None)
        if draft.pinned or instead_of:
            steps.pin(lesson, self._reader.scope_folder(draft.scope), draft.pinned)
        self.parts.append(steps.part(lesson.id))
        return Accepted(lesson, new=True)

    def _amend(self, lesson: Lesson, changes: Mapping[str, Any]) -> Lesson:
        if lesson.scope == "shared":
            raise Refused(f"The repository has this as {lesson.id}. Edit {lesson.file} itself.")
        steps = Steps(self._journal)
        text, after = revise(lesson, changes, None)
        steps.edit(lesson, after, self._reader.scope_folder(lesson.scope), text)
        self.parts.append(steps.part(lesson.id))
        return after

    def _free_path(self, draft: Lesson, local: ScopeFolder, instead_of: Lesson | None) -> Path:
        if instead_of and not files.stamp(path := local.path(draft.status, instead_of.id)):
            return path
        paths = (local.path(draft.status, self._id(draft, attempt)) for attempt in count())
        return next(p for p in paths if not files.stamp(p) and not self._known.with_id(p.stem))

    def _id(self, draft: Lesson, attempt: int = 0) -> str:
        """An id that is the same for the same draft, but differs between clones."""
        owner = self._reader.scope_folder(draft.scope).folder.name
        words = draft.text.casefold().split()
        seed = msgspec.json.encode([owner, role(draft), draft.replaces, words, attempt])
        return base64.b32encode(hashlib.sha256(seed).digest()[:5]).decode().lower()


def _changes(lesson: Lesson, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given fields that differ. Paths, tags and asks are added to; words and origin stay."""
    wanted = {k: v for k, v in given.items() if k not in ("text", "evidence", "author", "created")}
    if wanted.keys() & _PATTERNS:  # both are replaced, so that none is approved unseen
        wanted = dict.fromkeys(_PATTERNS, "") | wanted
    for name in wanted.keys() & {"paths", "tags", "asks"}:
        wanted[name] = tuple(dict.fromkeys(getattr(lesson, name) + wanted[name]))
    return {name: value for name, value in wanted.items() if value != getattr(lesson, name)}


def _agree(one: Lesson, other: Lesson) -> bool:
    """Whether two requests give the same reason: in the same words, or from one source."""
    sources = (cited(tuple(r for r in each.evidence if "id" in r)) for each in (one, other))
    return restates(one.text, other.text) or bool(set.intersection(*sources))


def _family(advice: Lesson) -> list[tuple[str | None, str]]:
    return [(each.get("store"), each["family"]) for each in advice.evidence if "family" in each]


def _sum(one: Sightings, other: Sightings) -> Sightings:
    return Sightings(one.count + other.count, one.evidence + other.evidence)
