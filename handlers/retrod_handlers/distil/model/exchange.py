"""What goes to a model, and what comes back. Child processes import this, so it stays light."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from retrod_common.errors import message_of
from retrod_common.text import flat
from retrod_handlers.distil.model.settings import Settings
from retrod_handlers.evidence.entry import clean

_LONGEST_CAUSE = 300
# Providers give these no status of their own.
_OVERFLOW = re.compile(r"(?i)context[ _](size|length|window)|(prompt|input) is too long")
_FILTERED = re.compile(
    r"(?i)content[ _](filter|policy|management policy)|invalid[ _]prompt|flagged|guardrail"
)
_NO_CREDIT = re.compile(r"(?i)credit balance|usage limit|quota")

Trouble = Literal[
    "budget", "login", "limit", "unreachable", "setup", "overflow", "refused", "bad reply"
]
"""Only a refusal or a bad reply can be the fault of what was sent."""


class Request(NamedTuple):
    settings: Settings
    system: str
    prompt: str
    schema: dict[str, Any]
    output_tokens: int
    folder: Path
    """Empty, for an agent's program to work in. Removing it calls the request off."""


class ModelReply(NamedTuple):
    answer: Any = None
    """A JSON object. The caller checks its shape: not every server enforces a schema."""
    tokens: int | None = None
    """None if nobody can say, which leaves the whole reservation spent."""
    trouble: Trouble | None = None
    cause: str = ""
    retry_after: float | None = None
    """The seconds that the provider asked us to wait."""
    was_sent: bool = True


def failure(
    trouble: Trouble, cause: object, tokens: int | None = None, keys: Iterable[str] = ()
) -> ModelReply:
    """A server's words can quote the key that it was sent."""
    text = message_of(cause) if isinstance(cause, OSError) else str(cause)
    text = text.encode(errors="replace").decode()
    for key in filter(None, keys):
        text = text.replace(key, "[key]")
    return ModelReply(None, tokens, trouble, clean(flat(text), _LONGEST_CAUSE))


def no_credential(cause: object) -> ModelReply:
    """The failure of a call that was never made, and so is not paid for."""
    return failure("login", cause, tokens=0)._replace(was_sent=False)


def trouble_of(status: int | None, said: str) -> Trouble:
    """What a provider's error means. With no HTTP status, the connection may have failed."""
    if status in (402, 429):
        return "limit"
    if status == 413 or _OVERFLOW.search(said):
        return "overflow"
    if status in (None, 400, 403, 422) and _FILTERED.search(said):
        return "refused"
    if _NO_CREDIT.search(said):
        return "limit"
    if status is None or status == 408 or status >= 500:
        return "unreachable"
    return "login" if status in (401, 403) else "setup"


def read_answer(text: str, tokens: int | None) -> ModelReply:
    """The JSON in a model's text, which may follow its thinking or stand in a code fence."""
    after_thinking = text.partition("</think>")[2]
    parts = [after_thinking.partition("```")[2], after_thinking]
    if not text.lstrip().startswith("<think>"):
        parts = [text if text.lstrip().startswith("{") else "", *parts]
        parts += text.partition("```")[2], text
    for part in parts:
        try:
            return ModelReply(json.JSONDecoder().raw_decode(part[part.index("{") :])[0], tokens)
        except (ValueError, RecursionError):
            continue
    return failure("bad reply", "the reply was not JSON", tokens)


def without_limits(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema for a provider that would throw a whole answer away for one long text."""
    kept = {key: part for key, part in schema.items() if key not in ("maxItems", "maxLength")}
    if "items" in kept:
        kept["items"] = without_limits(kept["items"])
    if "properties" in kept:
        kept["properties"] = {key: without_limits(part) for key, part in kept["properties"].items()}
    return kept
