"""Sort a model's answer by recurrence: what is proposed, what waits, and what is opened."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from retrod_common.text import clip, flat
from retrod_handlers.distil.batch import MOST_OPENED, Batch, Draft
from retrod_handlers.distil.digest import occasions
from retrod_handlers.evidence.entry import Evidence, clean, evidence_id
from retrod_handlers.evidence.kinds import KINDS
from retrod_memory.restatement import spelling

MOST_ITEMS = 400
_LONGEST_DRAFT = 240
_MOST_NAMES = 3
_MOST_CITED = 60


class AnswerItem(msgspec.Struct, omit_defaults=True):
    """One lesson in an answer. `capture` takes more keys, which a model must not choose."""

    content: str
    evidence: list[str | int] = []
    title: str | None = None
    lesson_kind: str | None = None
    paths: list[str] | None = None
    asks: list[str] | None = None
    about: list[str] | None = None
    guard_command: str | None = None
    severity: str | None = None
    executor: str | None = None
    replaces: str | None = None
    retires: str | None = None
    stated: bool | None = None
    names: list[str] | None = None


class _Sighting(msgspec.Struct):
    id: str
    evidence: list[str | int]


class _Resolution(msgspec.Struct):
    id: str | int
    reason: str = ""


_Items = Annotated[list[AnswerItem], msgspec.Meta(max_length=MOST_ITEMS)]


class Answer(msgspec.Struct):
    memories: _Items
    candidates: _Items = []
    sightings: Annotated[list[_Sighting], msgspec.Meta(max_length=MOST_ITEMS)] = []
    open: _Items = []
    resolves: Annotated[list[_Resolution], msgspec.Meta(max_length=MOST_ITEMS)] = []


class SortedAnswer(NamedTuple):
    request: dict[str, Any]
    """For `capture`, with the ids of entries in place of numbers."""
    sightings: list[tuple[str, list[Evidence]]]
    drafts: list[Draft]
    used_drafts: set[str]

    def spent(self, drafts: Iterable[Draft], failures: Iterable[dict[str, Any]]) -> set[str]:
        """The drafts to remove. A candidate whose lesson `capture` refused may yet recur."""
        memories = self.request["memories"]
        refused = {cited for each in failures for cited in memories[each["index"]]["evidence"]}
        candidates = (each for each in drafts if not each.is_to_open)
        return self.used_drafts - {each.id for each in candidates if refused & {*each.evidence}}


def sort(
    answer: Answer, batch: Batch, entries: Mapping[str, Evidence], drafts: Sequence[Draft]
) -> SortedAnswer:
    """`entries` are all that the batch and the drafts cite."""
    citing = _Citing(batch, entries, drafts)
    memories = []
    new_drafts: list[Draft] = []
    groups = {"memory": answer.memories, "candidate": answer.candidates, "open": answer.open}
    for wish, item in ((wish, item) for wish, items in groups.items() for item in items):
        cited, has_recurred = citing.of_item(item)
        is_wanted = wish != "candidate" or has_recurred
        is_ready = is_wanted and _is_enough(item, cited)
        is_from_commits = bool(cited) and all(entry.kind == "commit" for entry in cited)
        # A subject alone proves nothing, and what has been opened once is decided.
        needs_opening = wish == "open" or (
            is_from_commits and not (batch.opened or item.retires or item.replaces)
        )
        if (is_ready and not needs_opening) or (wish == "memory" and not cited):
            fields = msgspec.to_builtins(item) | {"evidence": [entry.id for entry in cited]}
            memories.append(fields)
        elif cited:
            has_room = not batch.opened and sum(d.is_to_open for d in new_drafts) < MOST_OPENED
            is_worth_opening = needs_opening and (is_ready or not is_from_commits) and has_room
            new_drafts.append(_draft(item, cited, is_from_commits, is_worth_opening))
    resolves = [
        {"id": entry.id, "reason": each.reason}
        for each in answer.resolves
        for entry in citing.of_numbers([each.id])
    ]
    sightings = [
        (each.id.strip("[]"), citing.of_numbers(each.evidence)) for each in answer.sightings
    ]
    request = {"memories": memories, "resolves": resolves}
    return SortedAnswer(request, sightings, new_drafts, citing.used_drafts)


class _Citing:
    def __init__(
        self, batch: Batch, entries: Mapping[str, Evidence], drafts: Sequence[Draft]
    ) -> None:
        self._batch, self._entries = batch, entries
        self._offered = {entry_id: [entry_id] for entry_id in batch.read} | batch.numbers
        self._candidates = {spelling(each.text): each for each in drafts if not each.is_to_open}
        self.used_drafts = set(batch.opened)

    def of_numbers(self, numbers: Iterable[str | int], also: Iterable[str] = ()) -> list[Evidence]:
        """One entry for each occasion, in the order given. Unknown numbers are ignored."""
        names = [str(number).strip() for number in numbers]
        self.used_drafts.update(filter(None, map(self._batch.candidates.get, names)))
        ids = [*also, *(entry_id for name in names for entry_id in self._offered.get(name, ()))]
        first: dict[tuple[str, str], Evidence] = {}
        for entry in filter(None, map(self._entries.get, ids)):
            first.setdefault((entry.kind, entry.occasion), entry)
        return list(first.values())[:_MOST_CITED]

    def of_item(self, item: AnswerItem) -> tuple[list[Evidence], bool]:
        """Its entries, and whether it takes up an earlier candidate: by number, or by its words."""
        if not (cited := self.of_numbers(item.evidence)):
            return [], False
        if earlier := self._candidates.get(spelling(clip(flat(item.content), _LONGEST_DRAFT))):
            self.used_drafts.add(earlier.id)
            return self.of_numbers(item.evidence, earlier.evidence), True
        return cited, any(str(number) in self._batch.candidates for number in item.evidence)


def _is_enough(item: AnswerItem, cited: Sequence[Evidence]) -> bool:
    """Whether it has recurred, or is one of the things that need not wait."""
    return occasions(cited) > 1 or any(
        entry.about.get("reverts")
        or not KINDS[entry.kind].must_recur
        or len(entry.commits) > 1
        or item.replaces
        or item.retires
        or (item.stated and entry.kind == "said")
        for entry in cited
    )


def _draft(
    item: AnswerItem, cited: list[Evidence], is_from_commits: bool, is_to_open: bool
) -> Draft:
    text, ids = clean(flat(item.content), _LONGEST_DRAFT), tuple(entry.id for entry in cited)
    names = tuple(name[:200] for name in (item.names or ())[:_MOST_NAMES])
    return Draft(evidence_id(f"{text}{ids}"), text, ids, is_from_commits, is_to_open, names)
