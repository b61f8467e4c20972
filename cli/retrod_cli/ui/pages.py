"""Render each page. None of them changes anything."""

import time
from typing import Any

from starlette.responses import Response

from retrod_cli import log_reader
from retrod_cli.install import checks
from retrod_cli.ui.request import PageRequest
from retrod_common import frontmatter
from retrod_daemon import calls
from retrod_daemon.api import own_hub

_FILTERS = ("kind", "scope", "severity")
_LOG_LINES = 40


def first(request: PageRequest) -> Response:
    return review(request) if request.frame["proposals"] else lessons(request)


def frame(request: PageRequest) -> Response:
    """Only what is around every page, for a tab to keep current."""
    return request.page("frame")


def review(request: PageRequest, error: str = "") -> Response:
    found = request.call(calls.page_review(request.caller, name=request["id"]))
    written = found["proposal"] and _as_written(request, found["proposal"])
    return request.page("review", 400 if error else 200, error=error, written=written, **found)


def lessons(request: PageRequest) -> Response:
    wanted = {name: request[name] for name in _FILTERS if request[name]}
    number = int(request["page"][:9]) if request["page"].isdecimal() else 1
    found = request.call(
        calls.page_listing(request.caller, request["which"], request["q"], number, **wanted)
    )
    filters = wanted | {"q": request["q"]}
    place = {"which": request["which"], "page": request["page"]}
    request.site.searches[request.folder] = filters | place
    return request.page("lessons", filters=filters, **found)


def lesson(request: PageRequest, error: str = "") -> Response:
    found = request.call(calls.page_lesson(request.caller, name=request["id"]))
    shown = {"lesson": found, "written": _as_written(request, found), "search": request.search}
    return request.page("lesson", 400 if error else 200, error=error, **shown)


def prompt(request: PageRequest) -> Response:
    found = request.call(
        calls.page_preview(
            request.caller, prompt=request["prompt"].strip(), path=request["path"].strip()
        )
    )
    return request.page("prompt", preview=found)


def activity(request: PageRequest) -> Response:
    records = log_reader.latest(request.site.home.log)
    # A queued job has a row of its own while it waits, and an event when it ends.
    events = [e for e in reversed(records) if e["level"] != "debug" and e["event"] != "job.queued"]
    found = request.call(calls.page_activity())
    return request.page(
        "activity", events=events[:_LOG_LINES], problems=_problems(request), **found
    )


def trends(request: PageRequest) -> Response:
    return request.page("trends", **request.call(calls.page_trends(request.caller)))


def missing(request: PageRequest) -> Response:
    return request.failure("There is no page at this address.", 404)


def _as_written(request: PageRequest, lesson: dict[str, Any]) -> str:
    """The text to edit. It has the private parts, which saving would otherwise drop."""
    if not lesson["has_private"]:
        return str(lesson["text"])
    return frontmatter.split(
        request.call(calls.lessons_source(request.caller, name=lesson["id"]))["text"]
    )[1].strip()


def _problems(request: PageRequest) -> list[dict[str, Any]]:
    """The problems that `retrod status` lists.

    Asking is slow, so it gets a twentieth of the time.
    """
    if (start := time.monotonic()) >= request.site.problems[0]:
        report = request.call(calls.health_status(own_hub()))
        # Not the backlog of a stopped daemon: every page says that, and with no delay.
        found = checks.plugin_problems(request.site.home) + report["problems"]
        # A job's own row says what is wrong with it.
        found = [each for each in found if "queue retry" not in each["fix"]]
        request.site.problems = start + 20 * (time.monotonic() - start), found
    return request.site.problems[1]
