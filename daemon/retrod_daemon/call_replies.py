"""Answer a call: check it, run its function, and encode the result or the error."""

import importlib
import inspect
import json
import sqlite3
from collections.abc import Callable, Generator
from functools import cache, partial
from types import GenericAlias
from typing import Any

import msgspec

from retrod_common.errors import RetrodError, UnknownLesson, message_of
from retrod_common.logs import log
from retrod_daemon import calls
from retrod_daemon.api import Caller
from retrod_daemon.app import Core

_RESTART = "If retrod has been upgraded, restart your agent's session or the page."


def answer(core: Core, request: bytes, report: Callable[[bytes], object]) -> bytes:
    try:
        message = json.loads(request)
        result = _run(core, _checked(core, message))
        if isinstance(result, Generator):
            result = _run_reporting(result, report)
        reply = msgspec.json.encode({"result": result}, enc_hook=str)
    except (RetrodError, OSError) as error:
        reply = _error(message_of(error))
    except sqlite3.OperationalError as error:
        reply = _error(f"{error}. Check the disk's free space and permissions, then try again.")
    except sqlite3.DatabaseError as error:
        log.exception("request.failed")
        core.db.check()
        step = "It is being replaced by its backup. Run the command again."
        step = step if core.db.is_damaged else "Run: retrod doctor"
        reply = _error(f"{core.home.database}: {error}. {step}")
    except UnicodeEncodeError:
        reply = _error("A name or text here is not valid UTF-8. Correct it, then try again.")
    except Exception as error:
        log.exception("request.failed")
        reply = _error(f"A bug in retrod: {error!r}. For the details, run: retrod logs -l error")
    return reply + b"\n"


def _run(core: Core, call: "partial[object]") -> object:
    """Make the call. If it names something other than a lesson here, say what that is."""
    try:
        return call()
    except UnknownLesson as error:
        from retrod_daemon.api import ids

        callers = (each for each in call.args if isinstance(each, Caller))
        instead = next((ids.explain(core, caller, error.name) for caller in callers), "")
        raise RetrodError(instead or str(error)) from None


def _checked(core: Core, message: dict[str, Any]) -> "partial[object]":
    """The listed function, with arguments that fit its annotations."""
    if (method := message["method"]) not in calls.NAMES:
        raise RetrodError(f"There is no call named {method!r}. {_RESTART}")
    function, signature = _function(method)
    try:
        bound = signature.bind(core, *message.get("arguments", ()), **message.get("parameters", {}))
    except TypeError as error:
        raise RetrodError(f"{method}: {error}. {_RESTART}") from None
    for name, value in list(bound.arguments.items())[1:]:
        parameter = signature.parameters[name]
        kind = parameter.annotation
        if parameter.kind is parameter.VAR_KEYWORD:
            kind = GenericAlias(dict, (str, kind))
        try:
            bound.arguments[name] = msgspec.convert(value, kind)
        except msgspec.ValidationError as error:
            raise RetrodError(f"{method}: {name}: {error}. {_RESTART}") from None
    return partial(function, *bound.args, **bound.kwargs)


@cache
def _function(method: str) -> tuple[Callable[..., object], inspect.Signature]:
    module, _, name = method.partition(".")
    function = getattr(importlib.import_module(f"retrod_daemon.api.{module}"), name)
    return function, inspect.signature(function, eval_str=True)


def _run_reporting(
    steps: Generator[object, None, object], report: Callable[[bytes], object]
) -> object:
    try:
        while True:
            report(msgspec.json.encode({"progress": next(steps)}) + b"\n")
    except StopIteration as end:
        return end.value


def _error(message: str) -> bytes:
    return json.dumps({"error": message}).encode()
