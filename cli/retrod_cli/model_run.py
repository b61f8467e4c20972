"""The run that `retrod learn` offers: a model reads all the evidence, then review opens.

The calls are made from this process. So they have the login of the person's shell, hold no lock,
and end with Ctrl-C.
"""

import os
import tempfile
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from retrod_agents import adapters
from retrod_cli.app import App, count, say
from retrod_cli.commands import review
from retrod_common.errors import RetrodError
from retrod_daemon import calls
from retrod_handlers.distil.model import call
from retrod_handlers.distil.model.backoff import describe
from retrod_handlers.distil.model.exchange import ModelReply, Request, failure
from retrod_handlers.distil.model.settings import Settings
from retrod_handlers.evidence.kinds import KINDS

_MOST_FAILURES_IN_A_ROW = 2


def offer(app: App, since: float, *, is_agreed: bool) -> dict[str, Any] | None:
    """Offer the run, and return its totals. None if nothing was read."""
    configured = msgspec.convert(app.call(calls.model_settings()), Settings)
    if (settings := call.for_one_run(configured)) is None:
        lack = "Neither claude nor codex is on the PATH, and no model is on."
        if is_agreed:
            raise RetrodError(f"{lack} See: retrod model --help")
        say(f"\n{lack} To draw lessons, see: retrod model --help")
        _point_to_review(app)
        return None
    outcome = None
    if quote := app.call(calls.learn_quote(app.caller, msgspec.to_builtins(settings), since)):
        _tell(app, *_what_is_sent(quote, settings))
        if not (is_agreed or click.confirm("Go ahead?")):
            say('Nothing was sent. Run this again later, or write a lesson: retrod add "..."')
            _point_to_review(app)
            return None
        outcome = _run(app, settings, since, quote["calls"])
        proposed = count(len(outcome["proposed"]), "proposal")
        _tell(app, f"{proposed} came of it. The budget was charged {outcome['tokens']:,} tokens.")
    else:
        _tell(app, "\nThere is nothing new for a model to read.")
    if not app.is_terminal:
        _point_to_review(app)
    elif proposals := app.call(calls.lessons_proposals(app.caller)):
        review.walk(app, proposals)
        if outcome and not settings.enabled:
            say(f"\nTo keep learning in the background: retrod model {settings.provider}")
    return outcome


def _point_to_review(app: App) -> None:
    if (step := app.call(calls.health_next_step(app.folder)))["fix"] == "retrod review":
        _tell(app, "", step["what"], f"Next: {step['fix']}")


def _what_is_sent(quote: dict[str, Any], settings: Settings) -> Iterator[str]:
    recipient, tokens = call.recipient(settings), round(quote["input_tokens"], -2)
    yield f"\nA model ({settings.name}) can now draw lessons from this."
    yield f"That sends about {tokens:,} tokens to {recipient}, with secrets removed:"
    # A session can end during the run, and add evidence of a kind that there is none of yet.
    kinds = (each for k, each in KINDS.items() if k in quote["kinds"] or each.is_from_transcript)
    sent = ", ".join(each.description for each in kinds if not each.needs_agent)
    others = "parts of diffs and code, your lessons, and instruction files such as CLAUDE.md"
    yield textwrap.fill(f"{sent}, {others}.", 80)
    for adapter in map(adapters.get, quote["agents"]):
        if adapter.vendor not in recipient:
            yield f"Your sessions in {adapter.display_name} are among what goes to {recipient}."
    yield f"It counts towards the daily budget of {settings.daily_tokens:,} tokens."
    if quote["calls"] > quote["calls_left"] or tokens > quote["tokens_left"]:
        left = f"{count(quote['calls_left'], 'call')} and {quote['tokens_left']:,} tokens"
        yield f"It takes about {count(quote['calls'], 'call')}, and today has {left} left,"
        yield "so it will stop part way. To allow more, or a larger window: retrod model --help"


def _run(app: App, settings: Settings, since: float, expected_calls: int) -> dict[str, Any]:
    total: dict[str, Any] = {"tokens": 0, "calls": 0, "ids": [], "proposed": [], "resolved": []}
    chosen, pid, failures, room = msgspec.to_builtins(settings), os.getpid(), 0, 0
    while step := app.call(
        calls.learn_begin_call(app.caller, chosen, pid, since, room), patience=None
    ):
        if step == "busy":
            time.sleep(0.2)  # The background model is reading this project.
            continue
        what = ", ".join(KINDS[kind].description for kind in step["reads"])
        doing = f"Reading {what}" if what else "Checking its lessons against the evidence"
        number = total["calls"] + 1
        place = f"call {number}"
        # The total is only an estimate, since an answer can lead to another call.
        place += f" of roughly {expected_calls}" if number < expected_calls else ""
        _tell(app, f"{doing} ({place}, about {round(step['tokens'], -2):,} tokens)...")
        request = Request(**step["request"])._replace(settings=settings)
        reply = failure("unreachable", "the call was stopped", step["tokens"])
        try:
            reply = _ask(request)
        finally:
            finish = calls.learn_finish_call(app.caller, chosen, step["ticket"], list(reply))
            reply = ModelReply(**app.call(finish, patience=None))
        total["calls"] += 1
        # With no usage reported, the budget keeps all that it set aside for the call.
        total["tokens"] += call.most_tokens(request) if reply.tokens is None else reply.tokens
        failures = failures + 1 if reply.trouble in ("bad reply", "refused") else 0
        if reply.trouble is None:
            for key in ("ids", "proposed", "resolved"):
                total[key] = list(dict.fromkeys(total[key] + reply.answer.get(key, [])))
        elif reply.trouble == "overflow":
            room = step["smaller"]
        elif 0 < failures < _MOST_FAILURES_IN_A_ROW:
            _tell(app, f"{describe(reply.trouble, reply.cause)} That evidence will be sent again.")
        else:
            again = "What was read is kept. To go on from here, run: retrod learn --distil"
            raise RetrodError(f"{describe(reply.trouble, reply.cause)} {again}")
    return total


def _ask(request: Request) -> ModelReply:
    with tempfile.TemporaryDirectory(prefix="retrod-") as folder:
        return call.ask(request._replace(folder=Path(folder)))


def _tell(app: App, *lines: str) -> None:
    if not app.as_json:
        say(*lines)
