"""Asking any endpoint that speaks OpenAI's chat completions."""

import ipaddress
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from retrod_common import files
from retrod_common.errors import BadFile, RetrodError
from retrod_common.times import HOUR
from retrod_handlers.distil.model import environment
from retrod_handlers.distil.model.exchange import (
    ModelReply,
    Request,
    failure,
    no_credential,
    read_answer,
    trouble_of,
)
from retrod_handlers.distil.model.settings import Settings

_LARGEST_REPLY = files.MIB
_LARGEST_KEY_FILE = 16 * 1024
_LONGEST_WAIT = 24 * HOUR
_SMALLEST_WINDOW = 2040
_GATEWAY_TIMEOUTS = (504, 524)


class _Message(msgspec.Struct):
    content: str | list[dict[str, Any]] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0
    completion_tokens: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 0


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None


def variables(shell: Mapping[str, str]) -> dict[str, str]:
    return environment.select(shell, environment.NETWORK)


def supplied(settings: Settings, _: Mapping[str, str]) -> set[str]:
    """A server on this computer needs no proxy's password."""
    return environment.from_setting(settings.environment)[1] if _is_local(settings.url) else set()


def recipient(settings: Settings, _: Mapping[str, str]) -> str:
    return urlsplit(settings.url).netloc


def read_key(key_file: str) -> str:
    if not key_file:
        return ""
    path = os.path.realpath(os.path.expanduser(key_file))
    try:
        key = files.read_text(path, _LARGEST_KEY_FILE).strip()
    except FileNotFoundError:
        raise BadFile(key_file, "does not exist. Put the key there.") from None
    if not re.fullmatch(r"[!-~]+", key):
        raise BadFile(key_file, "must hold the key and nothing else. Correct it.")
    return key


def ask(request: Request) -> ModelReply:
    try:
        key = read_key(request.settings.key_file)
    except RetrodError as error:
        return no_credential(error)
    body = {
        "model": request.settings.name,
        "messages": [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.prompt},
        ],
        "max_tokens": request.output_tokens,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": request.schema},
        },
        # Thinking would use up the reply's tokens. Each server heeds one of these switches.
        "reasoning_effort": "none",
        "chat_template_kwargs": {"enable_thinking": False},
    }
    return _send(request, body, key)


def _send(request: Request, body: dict[str, Any], key: str) -> ModelReply:
    # Only the child process needs urllib and its TLS.
    import urllib.error
    import urllib.request
    from http.client import HTTPException

    url = request.settings.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    login = {"Authorization": f"Bearer {key}"} if key else {}
    headers = {"Content-Type": "application/json", "User-Agent": "retrod"} | login
    # With no handler for errors, a redirect is returned like any other status, and not followed.
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    if not _is_local(url):
        proxies = urllib.request.getproxies()
        everything = dict.fromkeys(("http", "https"), proxies["all"]) if "all" in proxies else {}
        opener.add_handler(urllib.request.ProxyHandler(everything | proxies))
    try:
        with opener.open(urllib.request.Request(url, msgspec.json.encode(body), headers)) as got:
            status, data, wait = (
                got.status,
                got.read(_LARGEST_REPLY + 1),
                got.headers["Retry-After"],
            )
    except (OSError, HTTPException) as error:
        # urllib wraps only what fails before the whole request has gone out.
        if isinstance(error, urllib.error.URLError):
            return failure("unreachable", error.reason, 0, [key])
        return failure("unreachable", error, None, [key])
    if status == 200:
        return _read(data, request, key)
    said = data.decode(errors="replace")
    if status in (400, 422) and (plainer := _without_refused_option(body, said)) != body:
        return _send(request, plainer, key)
    tokens = None if status in _GATEWAY_TIMEOUTS else 0
    reply = failure(trouble_of(status, said), f"HTTP {status} {said}", tokens, [key])
    return reply._replace(retry_after=_seconds(wait))


def _without_refused_option(body: dict[str, Any], said: str) -> dict[str, Any]:
    body = dict(body)
    # Some models refuse the older name of the limit, while some servers ignore the newer one.
    if "max_completion_tokens" in said and "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")
    elif "chat_template_kwargs" in said and "chat_template_kwargs" in body:
        del body["chat_template_kwargs"]
    elif re.search("(?i)reasoning|thinking", said) and body.pop("reasoning_effort", "") == "none":
        body["reasoning_effort"] = "low"
    return body


def _seconds(retry_after: str | None) -> float | None:
    """The wait that a Retry-After header asks for, in seconds or as a date."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        if retry_after and re.fullmatch(r"[\d.]+", retry_after.strip()):
            return min(float(retry_after), _LONGEST_WAIT)
        until = parsedate_to_datetime(retry_after or "").timestamp()
        return min(max(0, until - time.time()), _LONGEST_WAIT)
    return None


def _read(data: bytes, request: Request, key: str) -> ModelReply:
    if len(data) > _LARGEST_REPLY:
        return failure("bad reply", "the reply was too long")
    try:
        completion = msgspec.json.decode(data, type=_Completion)
    except (ValueError, RecursionError):
        said = data.decode(errors="replace")
        # A gateway may report its provider's error with a status of 200.
        if re.match(r'\s*\{.*"error"', said, re.DOTALL):
            code = re.search(r'"code": *(\d{3})\b', said)
            return failure(trouble_of(int(code[1]) if code else None, said), said, 0, [key])
        return failure("setup", "the endpoint did not answer with a chat completion", 0)
    usage, choice = completion.usage or _Usage(), completion.choices[0]
    tokens = usage.prompt_tokens + usage.completion_tokens or None
    ending, content = choice.finish_reason, choice.message.content or ""
    if choice.message.refusal or ending == "content_filter":
        return failure("refused", choice.message.refusal or "a content filter stopped it", tokens)
    if ending == "error":
        return failure("unreachable", "the provider failed during the reply", tokens)
    is_full = ending == "length" and _is_window_size(tokens or 0)
    if is_full or _was_cut(len(request.system + request.prompt), usage.prompt_tokens):
        cause = f"the server's context window holds only about {usage.prompt_tokens:,} tokens"
        return failure("overflow", cause, tokens)
    if ending == "length":
        return failure("bad reply", "the reply was too long", tokens)
    if isinstance(content, list):
        content = "".join(str(part.get("text", "")) for part in content)
    return read_answer(content, tokens)


def _was_cut(characters: int, tokens_read: int) -> bool:
    """Whether the server read too few tokens for the prompt. Ollama drops its start unannounced."""
    most_per_token = 3 if _is_window_size(tokens_read) else 8
    return tokens_read >= _SMALLEST_WINDOW and characters > most_per_token * tokens_read


def _is_window_size(tokens: int) -> bool:
    """Whether this is a power of two, give or take a chat template's few tokens."""
    return tokens >= _SMALLEST_WINDOW and abs(tokens - (1 << round(math.log2(tokens)))) <= 8


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
