"""Pack unread evidence into prompts: first lines to skim, then drafts to open."""

import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec

from retrod_common.text import clip, flat
from retrod_handlers.commits.definitions import definitions
from retrod_handlers.commits.details import details
from retrod_handlers.distil import context, digest
from retrod_handlers.distil.context import size, tagged
from retrod_handlers.distil.digest import DigestLine
from retrod_handlers.evidence.entry import Evidence
from retrod_handlers.evidence.kinds import KINDS
from retrod_handlers.evidence.scope import CaptureScope
from retrod_handlers.worktree_memory import WorktreeMemory
from retrod_memory.recall.terms import terms

MOST_OPENED = 20

# Sizes are in bytes.
_MOST_KNOWN = {"lessons": 14_000, "candidates": 9_000, "verdicts": 2_000, "instructions": 14_000}
_SHARE_FOR_KNOWN = 0.4
_LEAST_ROOM = 1_500
_COMMITS_BESIDE_SESSIONS = 60
_OPENED_PER_DRAFT = 4
_CITED_PER_DRAFT = 12
_OPENED_ENTRY = 500
_OPENED_DEFINITION = 400


class Draft(msgspec.Struct, frozen=True):
    """A lesson that is not yet proposed: it waits to recur, or to be shown in full."""

    id: str
    text: str
    evidence: tuple[str, ...]
    is_from_commits: bool
    is_to_open: bool = False
    names: tuple[str, ...] = ()
    """Identifiers and files whose current definitions the model wants to see."""


class Batch(msgspec.Struct):
    """What a prompt held, which is all that is needed to make sense of the answer."""

    read: list[str] = []
    """The pending entries that were shown."""
    numbers: dict[str, list[str]] = {}
    """The entries that each number stands for."""
    candidates: dict[str, str] = {}
    """The draft that a number stands for, if it does."""
    opened: list[str] = []
    """The drafts that were shown in full."""
    passed_over: list[str] = []
    checksums: dict[str, int] = {}
    """Of the entries as they were shown, since one can grow before the answer comes."""

    def number(self, entry_ids: Sequence[str]) -> int:
        self.numbers[str(len(self.numbers) + 1)] = list(entry_ids)
        return len(self.numbers)

    def cut_to(self, data: str) -> "Batch":
        """Forget the numbers that found no room, so that they cannot be cited."""
        shown = set(re.findall(r"(?m)^(\d+) ", data))
        self.numbers = {key: ids for key, ids in self.numbers.items() if key in shown}
        self.candidates = {key: id for key, id in self.candidates.items() if key in shown}
        return self


class ModelPrompt(NamedTuple):
    instructions: list[str]
    """The names of the files in prompts/ that it needs."""
    data: str
    batch: Batch
    lines: Sequence[DigestLine]
    evidence_bytes: int
    is_full: bool = True
    """Whether waiting for more evidence would gain nothing."""

    @property
    def text(self) -> str:
        return f"{instructions(self.instructions)}\n{self.data}"


def instructions(names: Sequence[str]) -> str:
    folder = Path(__file__).with_name("prompts")
    return "\n".join((folder / f"{name}.md").read_text() for name in names)


def checksum(entry: Evidence) -> int:
    return zlib.crc32(msgspec.json.encode([entry.text, entry.commits]))


class PromptPacker:
    """Makes prompts of at most `room` bytes. None means that the room is too small for any."""

    def __init__(
        self, memory: WorktreeMemory, scope: CaptureScope, room: int, *, for_agent: bool
    ) -> None:
        self._memory = memory
        self._scope = scope
        self._room = room
        self._for_agent = for_agent

    def skim(self, lines: Sequence[DigestLine], candidates: Sequence[Draft]) -> ModelPrompt | None:
        """A prompt with as many of the lines as fit, in order."""
        others = [line for line in lines if line.kind != "commit"]
        # A long history is read better by itself.
        if others and len(lines) - len(others) > _COMMITS_BESIDE_SESSIONS:
            lines = others
        sources = {line.kind == "commit" for line in lines}
        candidates = [draft for draft in candidates if draft.is_from_commits in sources]
        known = self._known(candidates, () if False in sources else None)
        room, known_room = self._divide(_instructions_for(lines), known)
        taken = lines[: _fitting([size(line.text) + 8 for line in lines], room)]
        if not taken:
            return None
        batch, parts, is_full = Batch(), [], len(taken) < len(lines)
        for kind, group in groupby(taken, key=lambda line: line.kind):
            numbered = [(batch.number([each.id for each in line.entries]), line) for line in group]
            parts.append(tagged(KINDS[kind].tag, digest.render(numbered)))
        batch.checksums = {each.id: checksum(each) for line in taken for each in line.pending}
        batch.read = list(batch.checksums)

        evidence, known["candidates"] = "\n\n".join(parts), []
        for draft in candidates:
            number = batch.number(draft.evidence)
            batch.candidates[str(number)] = draft.id
            known["candidates"].append(f"{number} {draft.text}")
        data = _joined(known, known_room, evidence)
        return ModelPrompt(
            _instructions_for(taken), data, batch.cut_to(data), taken, size(evidence), is_full
        )

    def open(
        self,
        drafts: Mapping[Draft, list[Evidence]],
        worktree: Path,
    ) -> ModelPrompt | None:
        """A prompt with as many of the drafts as fit, each with its entries in full."""
        kinds = {entry.kind for entries in drafts.values() for entry in entries}
        names = ["common", *sorted(k for k in kinds if KINDS[k].is_from_transcript), "opened"]
        known = self._known(
            (), {path for each in drafts.values() for e in each for path in e.paths}
        )
        room, known_room = self._divide(names, known)
        grouped = {draft: _by_key(entries)[-_CITED_PER_DRAFT:] for draft, entries in drafts.items()}
        full = [same[-1] for each in grouped.values() for same in each[-_OPENED_PER_DRAFT:]]
        texts = {entry.id: digest.in_full(entry, 2 * _OPENED_ENTRY) for entry in full}
        commits = [entry for entry in full if entry.kind == "commit"]
        named = sorted({name for draft in drafts for name in draft.names})
        texts |= details(worktree, commits, self._scope, _OPENED_ENTRY, named)
        defined = definitions(worktree, named, self._scope)

        def written(draft: Draft) -> Iterator[str]:
            yield f"# Draft: {flat(draft.text)}"
            for same in grouped[draft]:
                number, entry = batch.number([each.id for each in same]), same[-1]
                text = texts.get(entry.id, entry.title).replace("\n", "\n  ")
                yield f"{number} {digest.day(entry.when)} {text}"
            for name in filter(defined.__contains__, draft.names):
                now = clip(defined[name], _OPENED_DEFINITION).replace("\n", "\n  ")
                yield f"Now, {name}: {now}"

        batch = Batch()
        parts = [clip("\n".join(written(draft)), max(room // 2, 1)) for draft in drafts]
        if not (count := _fitting(list(map(size, parts)), room)):
            return None
        batch.opened = [draft.id for draft in drafts][:count]
        evidence = tagged("opened", parts[:count])
        data = _joined(known, known_room, evidence)
        return ModelPrompt(names, data, batch.cut_to(data), (), size(evidence))

    def _divide(self, names: Sequence[str], known: Mapping[str, list[str]]) -> tuple[int, int]:
        """The room for evidence, and for what is known already."""
        free = self._room - size(instructions(names))
        wanted = (min(_MOST_KNOWN[tag], sum(size(x) + 40 for x in known[tag])) for tag in known)
        for_known = min(int(free * _SHARE_FOR_KNOWN), sum(wanted))
        return (free - for_known, for_known) if free >= _LEAST_ROOM else (0, 0)

    def _known(
        self, drafts: Sequence[Draft], paths: Collection[str] | None
    ) -> dict[str, list[str]]:
        """What is known already, by tag. `paths` choose instruction files; None shows none."""
        # An agent has loaded the instruction files itself, and is given nothing unapproved.
        is_model, memory = not self._for_agent, self._memory
        is_wanted = paths is not None and is_model
        return {
            "lessons": context.lessons(memory, with_proposals=is_model),
            "candidates": [draft.text for draft in drafts],
            "verdicts": context.verdicts(memory),
            "instructions": context.instructions(memory, self._scope, paths or ())
            if is_wanted
            else [],
        }


def _joined(known: Mapping[str, list[str]], room: int, evidence: str) -> str:
    """Join what is known and the evidence. Small parts leave their spare room to the others."""
    topic, parts = set(terms(evidence)), {}
    order = sorted(known, key=lambda tag: sum(map(size, known[tag])))
    for place, tag in enumerate(order):
        share = min(_MOST_KNOWN[tag], room // (len(order) - place))
        parts[tag] = tagged(tag, context.nearest(known[tag], topic, share))
        room -= size(parts[tag])
    return "\n\n".join(filter(None, [*map(parts.get, reversed(list(known))), evidence]))


def _instructions_for(lines: Sequence[DigestLine]) -> list[str]:
    return ["common", *dict.fromkeys(line.kind for line in lines)]


def _fitting(sizes: Sequence[int], room: int) -> int:
    """How many of the first sizes fit."""
    for count, each in enumerate(sizes):
        if (room := room - each) < 0:
            return count
    return len(sizes)


def _by_key(entries: Sequence[Evidence]) -> list[list[Evidence]]:
    groups: dict[str, list[Evidence]] = {}
    for entry in entries:
        groups.setdefault(entry.key or entry.id, []).append(entry)
    return list(groups.values())
