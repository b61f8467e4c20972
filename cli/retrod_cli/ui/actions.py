"""Carry out what a button asks, with the same call as the command of that name."""

from typing import Any

from starlette.responses import Response

from retrod_cli import lesson_text
from retrod_cli.install import lifecycle
from retrod_cli.ui import pages
from retrod_cli.ui.request import PageChange, PageRequest
from retrod_common.errors import RetrodError
from retrod_common.text import count
from retrod_daemon import calls

_FIELDS = ("title", "text", "kind", "severity", "paths", "tags")
_LISTS = ("paths", "tags")
_UNCHANGED = "Nothing was changed."


def approve(request: PageRequest) -> Response:
    reach = request["reach"] if request["reach"] in ("project", "operator") else None
    changes = _edits(request) | ({"replaces": request["replaces"]} if request["replaces"] else {})
    is_shown = bool(request["version"])  # and with it the guard
    changes |= {"scope": reach, "shows_guards": is_shown, "seen": _seen(request)}
    [lesson] = request.call(calls.lessons_approve(request.caller, [request["id"]], **changes))
    return request.go("review", _did(request, "Approved", lesson), id=request["next"])


def reject(request: PageRequest) -> Response:
    [lesson] = request.call(
        calls.lessons_reject(request.caller, [request["id"]], request["reason"], _seen(request))
    )
    return request.go("review", _did(request, "Rejected", lesson), id=request["next"])


def edit(request: PageRequest) -> Response:
    call = calls.lessons_edit(request.caller, request["id"], seen=_seen(request), **_edits(request))
    return _change(request, "Saved", call)


def pin(request: PageRequest) -> Response:
    pinned = bool(request["pinned"])
    call = calls.lessons_pin(request.caller, request["id"], pinned, _seen(request))
    return _change(request, "Pinned" if pinned else "Unpinned", call)


def share(request: PageRequest) -> Response:
    lesson = _as_seen(request)
    report = request.call(calls.lessons_share(request.caller, names=[request["id"]]), patience=None)
    said = _did(request, "Shared", lesson) if report["shared"] else _UNCHANGED
    return request.go("lesson", " ".join(report["problems"]) or said, id=request["id"])


def forget(request: PageRequest) -> Response:
    call = calls.lessons_forget(request.caller, [request["id"]], request["reason"], _seen(request))
    said = _did(request, "Forgot", request.call(call)[0])
    notice = " ".join(request.call(calls.health_still_loaded(request.caller))) or said
    return request.go("lessons", notice, **request.search)


def restore(request: PageRequest) -> Response:
    lesson = request.call(calls.lessons_restore(request.caller, name=_as_seen(request)["id"]))
    return request.go("lesson", _did(request, "Brought back", lesson), id=lesson["id"])


def undo(request: PageRequest) -> Response:
    if not (name := request["change"]):
        raise RetrodError("This names no change to undo. Run: retrod undo")
    # Dropped first, so that one that cannot be undone does not stand in the way of the rest.
    request.done[:] = [each for each in request.done if each.name != name]
    change = request.call(calls.lessons_undo(request.caller, change_name=name))
    change["titles"] = {lesson: f"“{title}”" for lesson, title in change["titles"].items()}
    page = "review" if change["action"] in ("approval", "rejection") else "lesson"
    return request.go(page, " ".join(lesson_text.undone(change)), id=request["id"])


def retry(request: PageRequest) -> Response:
    if request["job"] and not (request["job"].isdecimal() and len(request["job"]) < 19):
        raise RetrodError("That is not a job's number. Choose a job on the Activity page.")
    jobs = request.call(calls.queue_retry(ids=[int(request["job"])] if request["job"] else None))
    return request.go("activity", f"{count(len(jobs), 'job')} will run again.")


def start(request: PageRequest) -> Response:
    lifecycle.start(request.site.home)
    return request.go("activity")


def refused(request: PageRequest, error: str) -> Response:
    """Show the lesson again with the error, and with what the person typed."""
    status = request.call(calls.page_lesson(request.caller, name=request["id"]))["status"]
    return (pages.review if status == "proposed" else pages.lesson)(request, error)


def _edits(request: PageRequest) -> dict[str, Any]:
    """Only the fields that the person changed, so that the rest stay as they are written."""
    sent = (name for name in _FIELDS if name in request.given)
    edited = {name: request[name] for name in sent if request[name] != request[f"was.{name}"]}
    return edited | {name: edited[name].splitlines() for name in _LISTS if name in edited}


def _seen(request: PageRequest) -> dict[str, str]:
    """The versions that the form was drawn from: the lesson's, and that of one it replaces."""
    named = {request["id"]: request["version"], request["replaced"]: request["replaced_version"]}
    return {name: version for name, version in named.items() if version}


def _as_seen(request: PageRequest) -> Any:
    lesson = request.call(calls.page_lesson(request.caller, name=request["id"]))
    if request["version"] not in ("", lesson["version"]):
        raise RetrodError(f"{lesson['id']} has changed since you saw it, so nothing was done.")
    return lesson


def _change(request: PageRequest, verb: str, call: calls.Call[Any]) -> Response:
    """Make the call, and offer to undo it if it changed anything."""
    before = request.call(calls.page_lesson(request.caller, name=request["id"]))
    after = request.call(call)
    is_same = all(before[name] == value for name, value in after.items())
    return request.go(
        "lesson", _UNCHANGED if is_same else _did(request, verb, after), id=request["id"]
    )


def _did(request: PageRequest, verb: str, lesson: dict[str, Any]) -> str:
    name = request.call(calls.lessons_last_change(request.caller, name=lesson["id"]))
    request.done.append(change := PageChange(name, verb, lesson["id"], lesson["title"]))
    return change.said
