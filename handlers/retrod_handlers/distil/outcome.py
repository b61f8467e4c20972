"""Apply a `capture` request: store its lessons, then resolve their evidence.

In that order, so that a crash in between loses nothing: the same answer gives the same lessons.
"""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_handlers import jobs
from retrod_handlers.contract import HandlerDeps
from retrod_handlers.distil.citations import Citations, references
from retrod_handlers.evidence.entry import Evidence, clean
from retrod_handlers.notices import Notices
from retrod_handlers.worktree_memory import WorktreeMemories
from retrod_memory.lessons.capture import MAX_BATCH, CaptureOrigin, capture
from retrod_memory.lessons.fields import Refused
from retrod_memory.lessons.memory import Memory
from retrod_memory.projects import Project

_LONGEST_REASON = 300
_NO_REASON = re.compile(r"(?i)(?:learning\W*)?(?:n\W?a|none|not applicable)?\W*")
_OUTGROWN = "it has changed since you read it, so it stays pending for next time. Leave it."


Learned = Callable[[Project, Path, list[str], list[str], str], None]
"""Takes the ids of the lessons that a worktree has taught, and of those that it only restated."""


class Outcomes:
    """Stores what an answer teaches, and resolves the evidence that it cites."""

    def __init__(
        self, deps: HandlerDeps, memories: WorktreeMemories, notices: Notices, learned: Learned
    ) -> None:
        self._deps = deps
        self._memories = memories
        self._notices = notices
        self._learned = learned

    def apply(
        self,
        project: Project,
        worktree: Path,
        answer: dict[str, Any],
        origin: CaptureOrigin,
        hub: str = "",
        *,
        offered: Collection[str] | None = None,
        keep_pending: Collection[str] = (),
        **who: str,
    ) -> dict[str, Any]:
        """The reply to `capture`. `who` is the `author` and the `session`, where known."""
        resolves = answer.get("resolves", [])
        if not isinstance(resolves, list) or len(resolves) > MAX_BATCH:
            raise RetrodError(f"resolves must be a list of at most {MAX_BATCH:,} {{id, reason}}.")
        known = self._memories.at(project, worktree, hub)
        lessons = (*known.memory.proposals(), *known.memory.active())
        citations = Citations(self._deps, project.id, worktree, offered, lessons)
        if offered is not None:
            settled = _settle_reversals(known.memory, answer["memories"], citations)
            answer = answer | {"memories": settled}
        native = known.native_lessons()
        reply = capture(known.memory, answer, origin, native, check=citations.check, **who)
        rules = [rule["id"] for rule in reply["proposals"] if rule["ok"]]
        self._learned(project, worktree, reply["ids"] + rules, reply["restated"], hub)

        # A version or a ticket's number in a lesson that cites evidence comes from that evidence.
        reply["warnings"] = [x for x in reply["warnings"] if not citations.cited.get(x["index"])]
        gave: dict[str, set[str]] = {}
        failed = {failure["index"] for failure in reply["failures"]}
        stored = (index for index in range(len(answer.get("memories", []))) if index not in failed)
        for index, lesson_id in zip(stored, reply["ids"], strict=True):
            for entry in citations.cited.get(index, ()):
                gave.setdefault(entry.id, set()).add(lesson_id)
            if warnings := citations.warnings.get(index):
                reply["warnings"].append(
                    {"index": index, "memory_id": lesson_id, "warnings": warnings}
                )
        reasons = {entry_id: " ".join(["gave", *sorted(ids)]) for entry_id, ids in gave.items()}
        reply["unresolved"] = []
        for index, given in enumerate(resolves):
            try:
                reasons.setdefault(*_resolution(given, citations, reasons))
            except Refused as error:
                reply["unresolved"].append({"index": index, "reason": str(error)})
        reply["ok"] = bool(reasons) or (reply["ok"] and bool(reply["ids"] or not resolves))
        for entry_id in reasons.keys() & keep_pending:
            del reasons[entry_id]
            reply["unresolved"].append({"id": entry_id, "reason": _OUTGROWN})
        reply["resolved"] = list(reasons)
        self._record(project, reply, reasons)
        return reply

    def record_sightings(
        self, project: Project, sightings: Sequence[tuple[str, list[Evidence]]], hub: str = ""
    ) -> None:
        """Count these entries as repeats of the lessons or proposals with those ids."""
        memory = self._memories.at(project, project.root, hub).memory
        lessons = {each.id: each for each in (*memory.proposals(), *memory.active())}
        with memory.intake("capture") as intake:
            for lesson_id, entries in sightings:
                if lesson := lessons.get(lesson_id):
                    intake.sight(lesson, tuple(ref for e in entries for ref in references(e)))

    def follow_up(self, project: Project) -> None:
        """Queue the work that resolved evidence calls for."""
        self._deps.submit(jobs.archive(project), jobs.changed_tasks(project, []))

    def _record(self, project: Project, reply: dict[str, Any], reasons: dict[str, str]) -> None:
        active = set(reply["ids"]) - {*reply["proposed"], *reply["restated"]}
        with self._deps.db.transaction():
            for entry_id, reason in reasons.items():
                self._deps.evidence.mark(project.id, entry_id, "resolved", reason)
            self._notices.announce(project.id, active)
            if reasons:
                self.follow_up(project)
        counts = {
            "proposed": reply["proposed"],
            "failed": reply["failed"],
            "resolved": len(reasons),
        }
        log.info("lessons.captured", project=project.id, lessons=reply["ids"], **counts)


def _settle_reversals(
    memory: Memory, items: list[dict[str, Any]], citations: Citations
) -> list[dict[str, Any]]:
    """A later statement takes the place of a model's proposal that still waits."""
    waiting = {each.id: each for each in memory.proposals() if each.author.startswith("model:")}
    settled = []
    with memory.intake("withdrawal") as intake:
        for item in items:
            old = waiting.pop(item.get("replaces") or "", None)
            if old and citations.predates(list(map(citations.entry, item["evidence"])), old.id):
                old = None  # The check of its citations refuses it.
            if old and old.text != item["content"] and item["evidence"]:
                intake.remove(old)
            settled.append(item | {"replaces": old.replaces} if old else item)
    return settled


def _resolution(given: Any, citations: Citations, distilled: Collection[str]) -> tuple[str, str]:
    if not isinstance(given, dict):
        raise Refused('not an object. Send {"id": "...", "reason": "..."}.')
    entry = citations.entry(given.get("id"))
    reason = clean(str(given.get("reason") or "").strip(), _LONGEST_REASON)
    if entry.id not in distilled and entry.state != "resolved":
        if entry.requires == "severe":
            raise Refused(f"{entry.id} needs a lesson of high or critical severity.")
        if entry.requires and _NO_REASON.fullmatch(reason):
            raise Refused(f"{entry.id} needs a lesson, or a reason why there is none.")
    return entry.id, reason or "no lesson"
