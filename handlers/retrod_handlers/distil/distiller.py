"""Plan a model call and pay for it, then store its answer and apply it.

The call itself is made in between, by a job or by `retrod learn`, with no lock held.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from retrod_common.logs import log
from retrod_handlers.distil import schema
from retrod_handlers.distil.answer import MOST_ITEMS, Answer
from retrod_handlers.distil.batch import ModelPrompt
from retrod_handlers.distil.context import size
from retrod_handlers.distil.model import call
from retrod_handlers.distil.model.budget import Ledger
from retrod_handlers.distil.model.exchange import ModelReply, Request, failure
from retrod_handlers.distil.model.settings import Settings
from retrod_handlers.distil.reading import BatchReader, TooSmall
from retrod_memory.projects import Project
from retrod_queue.database import Database

LEAST_OUTPUT_TOKENS = 4_000
_MOST_OUTPUT_TOKENS = 20_000
_LARGEST_PROMPT = 280_000
_SMALL_CALL_TOKENS = 60_000
_OPENING_TOKENS = 15_000
_SHRINK = 0.6
_SYSTEM = "You distil lessons for coding agents. Answer only in the structure that you are given."


class PlannedCall(NamedTuple):
    prompt: ModelPrompt
    request: Request

    @property
    def tokens(self) -> int:
        return _likely_tokens(self.prompt)

    @property
    def smaller(self) -> int:
        """The bytes to try next, should this prompt overflow the model's window."""
        return int(size(self.prompt.text) * _SHRINK)


class PaidCall(NamedTuple):
    """A call that has been paid for."""

    call: int
    batch: int


class Distiller:
    def __init__(self, db: Database, reading: BatchReader, ledger: Ledger) -> None:
        self._db = db
        self.reading = reading
        self.ledger = ledger

    def quote(
        self, project: Project, settings: Settings, hub: str, since: float
    ) -> dict[str, Any] | None:
        """What reading everything would send. None if there is nothing to send."""
        if not (planned := self.plan(project, settings, hub, since=since)):
            return None
        prompts = self.reading.skims(project, _room(settings), hub, since) or [planned.prompt]
        lines = [line for prompt in prompts for line in prompt.lines]
        commits = sum(line.kind == "commit" for line in lines)
        opening = min(_OPENING_TOKENS, 60 * commits)
        spend = self.ledger.spend()
        return {
            "calls_left": max(0, settings.daily_calls - spend.calls),
            "tokens_left": max(0, settings.daily_tokens - spend.tokens),
            "input_tokens": sum(map(_likely_tokens, prompts)) + opening,
            "calls": len(prompts) + (commits > 1),
            "kinds": self.reading.kinds(project),
            "agents": sorted(
                {each.about.get("agent", "") for n in lines for each in n.entries} - {""}
            ),
        }

    def plan(
        self,
        project: Project,
        settings: Settings,
        hub: str = "",
        *,
        since: float = 0,
        room: int = 0,
    ) -> PlannedCall | None:
        """The next call, of at most `room` bytes. None when all has been read. Raises TooSmall."""
        for handed_out in self.reading.batches.answered(project.id):
            self.reading.apply(project, handed_out, hub)  # It was paid for just before a crash.
        room, planned = room or _room(settings), None
        # A large call shrinks to what is left today. A small one waits, if any day can cover it.
        left = settings.daily_tokens - self.ledger.spend().tokens
        affordable = max(left, min(settings.daily_tokens, _SMALL_CALL_TOKENS))
        try:
            while prompt := self.reading.next_prompt(project, room, hub, since=since):
                planned = PlannedCall(prompt, _request(prompt, settings))
                if call.most_tokens(planned.request) <= affordable:
                    break
                room = int(min(room, size(prompt.text)) * 0.8)
        except TooSmall:
            if planned is None:
                raise
        return planned

    def begin(self, project: Project, planned: PlannedCall, pid: int) -> PaidCall | ModelReply:
        """Reserve the most that the call can cost, or say why that cannot be done."""
        settings, most = planned.request.settings, call.most_tokens(planned.request)
        with self._db.transaction():
            if (call_id := self.ledger.reserve(settings, project.id, most)) is None:
                return failure("budget", self._shortfall(settings, most))
            author, batch = f"model:{settings.name}", planned.prompt.batch
            return PaidCall(call_id, self.reading.batches.hand_out(project.id, author, batch, pid))

    def finish(
        self,
        project: Project,
        settings: Settings,
        ticket: PaidCall,
        reply: ModelReply,
        hub: str = "",
    ) -> ModelReply:
        """Charge what the call cost. The result's answer is what `capture` made of the model's."""
        batches, reply = self.reading.batches, _checked(reply)
        handed_out = batches.get(project.id, ticket.batch)
        with self._db.transaction():
            if not reply.was_sent:
                self.ledger.cancel(ticket.call)
            elif reply.tokens is not None:
                self.ledger.correct(ticket.call, reply.tokens)
            if not reply.trouble:
                batches.keep_answer(ticket.batch, reply.answer)
            elif handed_out and reply.trouble in ("bad reply", "refused"):
                batch = handed_out.batch
                batches.close(project.id, ticket.batch, batch.read + batch.opened)
            else:
                batches.close(project.id, ticket.batch)
        fields = {"project": project.id, "tokens": reply.tokens}
        if reply.trouble:
            log.warning("model.failed", trouble=reply.trouble, cause=reply.cause, **fields)
            return reply
        log.info("model.answered", evidence=handed_out and handed_out.batch.read, **fields)
        if handed_out is None or project.state != "watched":
            return reply._replace(answer={})
        return reply._replace(
            answer=self.reading.apply(project, handed_out._replace(answer=reply.answer), hub)
        )

    def _shortfall(self, settings: Settings, most: int) -> str:
        spend = self.ledger.spend()
        if spend.calls >= settings.daily_calls:
            return f"{spend.calls:,} of {settings.daily_calls:,} calls"
        used = f"{spend.tokens:,} of {settings.daily_tokens:,} tokens"
        return f"{used}, and the next call could take {most:,}"


def _room(settings: Settings) -> int:
    """The bytes that a prompt may take."""
    tokens = settings.window - min(_MOST_OUTPUT_TOKENS, settings.window // 4) - 100
    free = tokens * call.BYTES_PER_TOKEN - size(_SYSTEM + json.dumps(schema.answer(MOST_ITEMS)))
    return min(free, _LARGEST_PROMPT)


def _request(prompt: ModelPrompt, settings: Settings) -> Request:
    """Whoever makes the call gives it a folder."""
    wanted = max(LEAST_OUTPUT_TOKENS, prompt.evidence_bytes // 3)
    output = min(wanted, _MOST_OUTPUT_TOKENS, settings.window // 4)
    most_items = min(MOST_ITEMS, 3 * len(prompt.batch.numbers) or 1)
    return Request(settings, _SYSTEM, prompt.text, schema.answer(most_items), output, Path())


def _likely_tokens(prompt: ModelPrompt) -> int:
    """Unlike the budget's estimate, this one does not err on the high side."""
    return size(_SYSTEM + prompt.text + json.dumps(schema.answer(MOST_ITEMS))) // 4


def _checked(reply: ModelReply) -> ModelReply:
    if reply.trouble:
        return reply
    try:
        return reply._replace(answer=msgspec.to_builtins(msgspec.convert(reply.answer, Answer)))
    except msgspec.ValidationError as error:
        return failure("bad reply", f"the reply did not fit the schema: {error}", reply.tokens)
