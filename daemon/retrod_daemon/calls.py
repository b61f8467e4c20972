"""The table of calls that commands, the page and the MCP server can make. No other is answered.

`calls.queue_retry(ids)` describes a call of `retry` in `api/queue.py`, for `client.call` to send.
mypy checks it against that function, which only the side that answers imports.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")
Plain = TypeVar("Plain", bound=str | int | list[str] | dict[str, Any] | list[dict[str, Any]] | None)

NAMES: set[str] = set()


class Call(Generic[T]):
    """A function's name and arguments. `T` is the type of the reply."""

    def __init__(self, method: str, arguments: object, parameters: object) -> None:
        self.method, self.arguments, self.parameters = method, arguments, parameters

    def __bytes__(self) -> bytes:
        return json.dumps(vars(self)).encode()


class _Name:
    """Stands for the API when the program runs: `api.queue.retry` only spells out its own name."""

    def __init__(self, *parts: str) -> None:
        self.parts = parts

    def __getattr__(self, part: str) -> _Name:
        return _Name(*self.parts, part)


if TYPE_CHECKING:
    import retrod_daemon.api.erase
    import retrod_daemon.api.evidence
    import retrod_daemon.api.guards
    import retrod_daemon.api.health
    import retrod_daemon.api.ids
    import retrod_daemon.api.learn
    import retrod_daemon.api.lessons
    import retrod_daemon.api.mcp
    import retrod_daemon.api.model
    import retrod_daemon.api.page
    import retrod_daemon.api.projects
    import retrod_daemon.api.queue
    import retrod_daemon.api.recall
    import retrod_daemon.api.recipes
    import retrod_daemon.api.stats
    import retrod_daemon.api.timesheet
    import retrod_daemon.api.traps
    from retrod_daemon.app import Core

    api = retrod_daemon.api
else:
    api = _Name()


def _encoded(function: Callable[Concatenate[Core, P], object]) -> Callable[P, Call[Any]]:
    """A call whose reply changes type on the way: a struct arrives as a dict, a path as text."""
    NAMES.add(method := ".".join(cast(_Name, function).parts))
    return lambda *arguments, **parameters: Call(method, arguments, parameters)


def _plain(function: Callable[Concatenate[Core, P], Plain]) -> Callable[P, Call[Plain]]:
    return _encoded(function)


erase_run = _plain(api.erase.run)
evidence_capture = _plain(api.evidence.capture)
evidence_dismiss = _plain(api.evidence.dismiss)
evidence_pending = _plain(api.evidence.pending)
guards_approve = _encoded(api.guards.approve)
guards_arm = _encoded(api.guards.arm)
guards_backtest = _plain(api.guards.backtest)
guards_disarm = _encoded(api.guards.disarm)
guards_listing = _encoded(api.guards.listing)
guards_show = _encoded(api.guards.show)
health_denied_folders = _plain(api.health.denied_folders)
health_identity = _plain(api.health.identity)
health_next_step = _plain(api.health.next_step)
health_ping = _plain(api.health.ping)
health_proposals_elsewhere = _plain(api.health.proposals_elsewhere)
health_status = _encoded(api.health.status)
health_still_loaded = _plain(api.health.still_loaded)
ids_show = _plain(api.ids.show)
learn_begin_call = _encoded(api.learn.begin_call)
learn_finish_call = _plain(api.learn.finish_call)
learn_quote = _plain(api.learn.quote)
learn_read = _encoded(api.learn.read)
lessons_add = _plain(api.lessons.add)
lessons_approve = _encoded(api.lessons.approve)
lessons_edit = _encoded(api.lessons.edit)
lessons_export = _encoded(api.lessons.export)
lessons_forget = _encoded(api.lessons.forget)
lessons_last_change = _plain(api.lessons.last_change)
lessons_listing = _plain(api.lessons.listing)
lessons_note_reviewed = _plain(api.lessons.note_reviewed)
lessons_note_shown = _plain(api.lessons.note_shown)
lessons_pin = _encoded(api.lessons.pin)
lessons_proposals = _plain(api.lessons.proposals)
lessons_reject = _encoded(api.lessons.reject)
lessons_restore = _encoded(api.lessons.restore)
lessons_share = _encoded(api.lessons.share)
lessons_shareable = _encoded(api.lessons.shareable)
lessons_source = _plain(api.lessons.source)
lessons_undo = _plain(api.lessons.undo)
mcp_call = _plain(api.mcp.call)
model_configure = _plain(api.model.configure)
model_report = _plain(api.model.report)
model_retry = _plain(api.model.retry)
model_settings = _encoded(api.model.settings)
page_activity = _plain(api.page.activity)
page_frame = _plain(api.page.frame)
page_lesson = _plain(api.page.lesson)
page_listing = _plain(api.page.listing)
page_preview = _plain(api.page.preview)
page_review = _plain(api.page.review)
page_trends = _plain(api.page.trends)
page_warm_up = _plain(api.page.warm_up)
projects_identify = _plain(api.projects.identify)
projects_move = _plain(api.projects.move)
projects_policy = _plain(api.projects.policy)
projects_set_state = _plain(api.projects.set_state)
queue_drop = _plain(api.queue.drop)
queue_jobs = _plain(api.queue.jobs)
queue_retry = _plain(api.queue.retry)
queue_wait = _plain(api.queue.wait)
recall_ask = _plain(api.recall.ask)
recall_explain = _plain(api.recall.explain)
recall_history = _plain(api.recall.history)
recall_match_diff = _plain(api.recall.match_diff)
recall_match_paths = _plain(api.recall.match_paths)
recall_search = _encoded(api.recall.search)
recipes_listing = _plain(api.recipes.listing)
recipes_prune = _plain(api.recipes.prune)
recipes_record = _plain(api.recipes.record)
recipes_retrieve = _plain(api.recipes.retrieve)
stats_lesson = _plain(api.stats.lesson)
stats_overview = _plain(api.stats.overview)
timesheet_activity = _plain(api.timesheet.activity)
traps_add = _plain(api.traps.add)
traps_compile_index = _plain(api.traps.compile_index)
traps_import_to_vault = _plain(api.traps.import_to_vault)
traps_write_patterns = _plain(api.traps.write_patterns)
