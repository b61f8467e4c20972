"""Hand out a project's unread evidence in batches, and apply the answers to them.

It is the same for a model that retrod calls and for an agent that asks through `pending`.
"""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from retrod_common.errors import RetrodError
from retrod_handlers.commits import reachability
from retrod_handlers.contract import HandlerDeps
from retrod_handlers.distil import answer, digest
from retrod_handlers.distil.batch import (
    MOST_OPENED,
    Batch,
    Draft,
    ModelPrompt,
    PromptPacker,
    checksum,
)
from retrod_handlers.distil.batch_store import BatchStore, StoredBatch, Tries
from retrod_handlers.distil.digest import DigestLine
from retrod_handlers.distil.drafts import Drafts
from retrod_handlers.distil.model.settings import ATTEMPTS
from retrod_handlers.distil.outcome import Outcomes
from retrod_handlers.evidence.kinds import KINDS, Kind
from retrod_handlers.worktree_memory import WorktreeMemories
from retrod_memory.projects import Project

T = TypeVar("T")


class TooSmall(RetrodError):
    """Not even one line fits beside the instructions."""


class BatchReader:
    def __init__(self, deps: HandlerDeps, memories: WorktreeMemories, outcomes: Outcomes) -> None:
        self._deps, self._evidence = deps, deps.evidence
        self._memories = memories
        self._outcomes = outcomes
        self.drafts = Drafts(deps.db)
        self.batches = BatchStore(deps.db)

    def unread(self, project: Project, since: float) -> tuple[list[DigestLine], list[DigestLine]]:
        """The lines to read and those to pass over, less commits that need no reading."""
        groups = self._evidence.unread(project.id, since)
        commits = [each for group in groups for each in group if each.kind == "commit"]
        lessons = self._memories.at(project, project.root).memory.shared_files()
        closed = dict.fromkeys(reachability.gone(project, commits), "no longer in git")
        closed |= dict.fromkeys(digest.cited(commits, lessons), "a shared lesson cites it")
        with self._deps.db.transaction():
            for entry_id, reason in closed.items():
                self._evidence.mark(project.id, entry_id, "resolved", reason)
        return digest.select(groups, without=closed)

    def kinds(self, project: Project) -> list[Kind]:
        """The kinds of evidence that could be shown: a draft can cite what was read before."""
        return self._evidence.kinds(project.id)

    def next_prompt(
        self,
        project: Project,
        room: int,
        hub: str = "",
        *,
        since: float = 0,
        for_agent: bool = False,
    ) -> ModelPrompt | None:
        """None when all has been read. Raises TooSmall."""
        packer = self._packer(project, room, for_agent, hub)
        attempts = {} if for_agent else self.batches.attempts(project.id)
        drafts = self._drafts_still_in_git(project)
        lines, passed_over = self.unread(project, since)
        lines = lines if for_agent else _for_model(lines)
        to_open = [draft for draft in drafts if draft.is_to_open][:MOST_OPENED]
        if lines := _next_try(lines, lambda line: attempts.get(line.pending[0].id, Tries())):
            prompt = packer.skim(lines, [draft for draft in drafts if not draft.is_to_open])
        elif to_open := _next_try(to_open, lambda draft: attempts.get(draft.id, Tries())):
            cited = {each: self._evidence.among(project.id, each.evidence) for each in to_open}
            prompt = packer.open(cited, project.root)
        else:
            return None
        if prompt is None:
            raise TooSmall("its context window is too small: see model.context_tokens")
        prompt.batch.passed_over = [each.id for line in passed_over for each in line.pending]
        # Diffs, definitions and instruction files are read afresh, and can hold what was erased.
        return prompt._replace(data=self._evidence.erased.mask(project.id, prompt.data))

    def skims(self, project: Project, room: int, hub: str, since: float) -> list[ModelPrompt]:
        """The prompts that skimming everything would take, to say beforehand what that costs."""
        packer, prompts = self._packer(project, room, for_agent=False, hub=hub), []
        lines = _for_model(self.unread(project, since)[0])
        while lines and (prompt := packer.skim(lines, self.drafts.of(project.id))):
            prompts.append(prompt)
            lines = lines[len(prompt.lines) :]
        return prompts

    def apply(self, project: Project, handed_out: StoredBatch, hub: str = "") -> dict[str, Any]:
        """The reply of `capture`. Safe to repeat: when the disk fails, the answer stays stored."""
        batch = handed_out.batch
        try:
            return self._apply(project, handed_out, hub)
        except (OSError, sqlite3.Error):
            raise
        except Exception:
            self.batches.close(project.id, handed_out.id, batch.read + batch.opened)
            raise

    def expire(self, project: Project, now: float) -> None:
        """Drop old evidence that neither a lesson nor a candidate cites."""
        if not self._evidence.has_older(project.id, now):
            return  # Before any lesson is read.
        self.drafts.expire(project.id, now)
        memory = self._memories.at(project, project.root).memory
        lessons = (*memory.active(), *memory.proposals())
        cited = [each["id"] for lesson in lessons for each in lesson.evidence if "id" in each]
        cited += [entry_id for draft in self.drafts.of(project.id) for entry_id in draft.evidence]
        self._evidence.expire(project.id, now, cited)

    def _apply(self, project: Project, handed_out: StoredBatch, hub: str) -> dict[str, Any]:
        batch, drafts = handed_out.batch, self.drafts.of(project.id)
        ids = {*batch.read, *(each for ids in batch.numbers.values() for each in ids)}
        ids.update(entry_id for draft in drafts for entry_id in draft.evidence)
        entries = {entry.id: entry for entry in self._evidence.among(project.id, ids)}
        given = msgspec.convert(handed_out.answer, answer.Answer)
        found = answer.sort(given, batch, entries, drafts)
        grown = {
            i for i, was in batch.checksums.items() if i in entries and checksum(entries[i]) != was
        }

        self._outcomes.record_sightings(project, found.sightings, hub)
        reply = self._outcomes.apply(
            project,
            project.root,
            found.request,
            "evidence",
            hub,
            offered=entries,
            keep_pending=grown,
            author=handed_out.author,
        )
        with self._deps.db.transaction():
            self.drafts.change(project.id, found.spent(drafts, reply["failures"]), found.drafts)
            unanswered = self._close_entries(project, batch, grown)
            self.batches.close(project.id, handed_out.id, unanswered)
            self._outcomes.follow_up(project)
        return reply

    def _close_entries(self, project: Project, batch: Batch, grown: set[str]) -> list[str]:
        """Mark what was shown as read, and return the entries that still need an answer."""
        unanswered = []
        for entry in self._evidence.among(project.id, {*batch.read} - grown):
            if entry.state != "pending":
                continue
            if DigestLine([entry]).is_whole:
                unanswered.append(entry.id)
            elif entry.requires:
                self._evidence.mark(project.id, entry.id, "set_aside", "no lesson, and no reason")
            else:
                self._evidence.mark(project.id, entry.id, "resolved", "read")
        for entry in self._evidence.among(project.id, batch.passed_over):
            if entry.state == "pending":
                self._evidence.mark(project.id, entry.id, "resolved", "not among the best")
        return unanswered

    def _drafts_still_in_git(self, project: Project) -> list[Draft]:
        """A draft from a commit that was purged may repeat what it was purged for, so it goes."""
        drafts = self.drafts.of(project.id)
        cited = self._evidence.among(project.id, {i for each in drafts for i in each.evidence})
        gone = reachability.gone(project, cited)
        purged = {each.id for each in drafts if not gone.isdisjoint(each.evidence)}
        if purged:
            self.drafts.change(project.id, purged, ())
        return [each for each in drafts if each.id not in purged]

    def _packer(self, project: Project, room: int, for_agent: bool, hub: str) -> PromptPacker:
        memory = self._memories.at(project, project.root, hub)
        return PromptPacker(memory, self._deps.scope(project), room, for_agent=for_agent)


def _for_model(lines: list[DigestLine]) -> list[DigestLine]:
    return [line for line in lines if not KINDS[line.kind].needs_agent]


def _next_try(items: Sequence[T], attempts: Callable[[T], Tries]) -> list[T]:
    """Those that have been tried least. Each retry takes fewer, in case one of them is at fault."""
    least = min(map(attempts, items), default=Tries())
    return [item for item in items if attempts(item) == least and least.used < ATTEMPTS]
