"""Choose a model's provider, and make one call to it in a child process that cannot outlive us."""

import json
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import msgspec

from retrod_common import child
from retrod_common.errors import RetrodError, message_of
from retrod_common.redact import redact
from retrod_handlers.distil.model import claude, clock, codex, environment, openai, program
from retrod_handlers.distil.model import environment as variables
from retrod_handlers.distil.model.exchange import ModelReply, Request, failure, no_credential
from retrod_handlers.distil.model.settings import DEFAULT_MODELS, Settings

BYTES_PER_TOKEN = 3
"""Code takes more tokens than prose does, and a budget has to err on the high side."""
_LOOK_SECONDS = 0.2
_SLEEP_SECONDS = 5


class Provider(NamedTuple):
    ask: Callable[[Request], ModelReply]
    """Runs in a child process, whose whole environment is the call's."""
    variables: Callable[[Mapping[str, str]], dict[str, str]]
    """Those of a shell that say where a call goes, and how it logs in."""
    recipient: Callable[[Settings, Mapping[str, str]], str]
    """Who receives the text, in words for the user."""
    added_tokens: int
    """What it sends beside the prompt."""
    thinking_tokens: int = 0
    """What it may spend on thinking, beside the reply."""
    turns: int = 1
    """How often it may send the prompt before it can be stopped."""
    supplied: Callable[[Settings, Mapping[str, str]], set[str]] = lambda *_: set()
    """The credentials that it does not need from the environment."""
    own_login: str = "run `retrod run` in a shell that has it"
    """How else it can get a credential."""


PROVIDERS = {
    "claude": Provider(
        claude.ask,
        claude.variables,
        claude.recipient,
        added_tokens=1100,
        thinking_tokens=claude.THINKING_TOKENS,
        turns=2,
        supplied=claude.supplied,
        own_login="put it under `env` in Claude Code's settings.json",
    ),
    "codex": Provider(codex.ask, codex.variables, codex.recipient, added_tokens=4000, turns=2),
    "openai": Provider(
        openai.ask, openai.variables, openai.recipient, added_tokens=100, supplied=openai.supplied
    ),
}


def for_one_run(settings: Settings) -> Settings | None:
    """The background model if that is on, or else the first agent on the PATH."""
    if settings.enabled:
        return settings
    for name in sorted(("claude", "codex"), key=lambda each: each != settings.provider):
        if path := program.find(name):
            model = settings.name if name == settings.provider else DEFAULT_MODELS[name]
            return msgspec.structs.replace(settings, provider=name, program=path, name=model)
    return None


def recipient(settings: Settings) -> str:
    """Who would receive a call made from this shell."""
    saved, _ = environment.from_setting(settings.environment if settings.enabled else ())
    return PROVIDERS[settings.provider].recipient(settings, os.environ | saved)


def variables_for(settings: Settings, shell: Mapping[str, str]) -> dict[str, str]:
    """A call's whole environment. Without a credential, it could go to another account."""
    provider = PROVIDERS[settings.provider]
    saved, needed = environment.from_setting(settings.environment if settings.enabled else ())
    given = environment.places(shell) | provider.variables({**shell, **saved}) | saved
    given |= {name: shell[name] for name in needed if shell.get(name)}
    if missing := sorted(needed - given.keys() - provider.supplied(settings, given)):
        raise RetrodError(
            f"retrod does not store {', '.join(missing)}, so the daemon lacks it:"
            f" {provider.own_login}, or unset it and run `retrod model {settings.provider}` again"
        )
    return given


def input_tokens(request: Request) -> int:
    """An estimate of what is sent, with what the provider adds."""
    sent = request.system + request.prompt + json.dumps(request.schema)
    added = PROVIDERS[request.settings.provider].added_tokens
    return len(sent.encode()) // BYTES_PER_TOKEN + added


def most_tokens(request: Request) -> int:
    """The most that the call can cost, to be reserved before it is made."""
    provider = PROVIDERS[request.settings.provider]
    output = request.output_tokens + provider.thinking_tokens
    return provider.turns * (input_tokens(request) + output)


def ask(request: Request) -> ModelReply:
    """A reply whose answer, if it has one, is a JSON object that is safe to store."""
    try:
        given = variables_for(request.settings, variables.inherited())
    except RetrodError as error:
        return no_credential(error)
    asleep = clock.seconds_asleep()
    try:
        reply = child.call(_ask_in_time, request, given)
    except RetrodError as error:
        reply = failure("unreachable", error)
    if reply.trouble == "bad reply" and clock.seconds_asleep() - asleep > _SLEEP_SECONDS:
        return failure("unreachable", "the computer slept during the call", reply.tokens)
    return reply


def _ask_in_time(request: Request, given: dict[str, str]) -> ModelReply:
    os.environ.clear()
    os.environ.update(given, RETROD_CHILD="1")
    if request.settings.provider != "openai":
        # A program from npm needs the `node` that lies beside it.
        folder = os.path.dirname(request.settings.program)
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), folder])
    asking = ThreadPoolExecutor().submit(PROVIDERS[request.settings.provider].ask, request)
    deadline = time.monotonic() + request.settings.timeout_seconds
    while not wait([asking], _LOOK_SECONDS).done:
        if not request.folder.exists():
            return failure("unreachable", "the call was stopped")
        if time.monotonic() > deadline:
            return failure("bad reply", "no reply came within model.timeout_seconds")
    try:
        reply = asking.result()
    except OSError as error:
        step = f"Run: retrod model {request.settings.provider}"
        return failure("setup", f"{message_of(error).rstrip('.')}. {step}", 0)
    if reply.trouble:
        return reply
    if not isinstance(reply.answer, dict):
        return failure("bad reply", "the reply was not a JSON object", reply.tokens)
    try:
        return ModelReply(_redacted(reply.answer), reply.tokens)
    except RecursionError:
        return failure("bad reply", "the reply was nested too deeply", reply.tokens)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value
