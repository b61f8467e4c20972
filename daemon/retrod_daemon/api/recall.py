"""Search the lessons as a hook would, or list every one that matches some paths."""

from collections import defaultdict
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import msgspec

from retrod_common.errors import BadFile, RetrodError
from retrod_common.repository import changed_files
from retrod_daemon.api import Caller, lesson_details, projects
from retrod_daemon.app import Core
from retrod_memory.formats.workflow_skills.traps import index_rank
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project
from retrod_memory.recall import wording
from retrod_services.delivery.preview import Preview, RecallVerdict
from retrod_services.delivery.recipients import Recipient

_MOST_FROM_VAULT = 10
_FROM_VAULT = "it is in the vault, which hooks do not read"


class RecallRequest(msgspec.Struct):
    query: str = ""
    paths: list[str] = []
    before: date | None = None
    k: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 5


def search(
    core: Core, caller: Caller, queries: list[dict[str, Any]], session: str = ""
) -> list[list[dict[str, Any]]]:
    """Ranked lessons for each query. With a session, what it has been shown counts too."""
    hooks = _preview(core, caller, session)
    return [_verdicts(hooks, query)[: query.k] for query in map(_checked, queries)]


def explain(core: Core, caller: Caller, query: dict[str, Any], session: str = "") -> dict[str, Any]:
    """The text that hooks would give at each moment, and the reason for each lesson near it."""
    hooks, asked = _preview(core, caller, session), _checked(query)
    lines = hooks.lines(asked.query, asked.paths)
    return {
        "given": {moment: wording.block(some) for moment, some in lines.items()},
        "hits": _verdicts(hooks, asked)
        + _passed_over(core, caller, asked.query, hooks.files(asked.paths), asked.k),
    }


def _preview(core: Core, caller: Caller, session: str) -> Preview:
    """A preview of the hooks for the caller's folder. `session` is an id or its start."""
    lesson_details.git_verdicts(core, caller)
    root, worktree, _ = core.registry.locate(Path(caller.folder))
    project = core.registry.find(root) or Project("", str(root))
    known = core.recipients.history(project.id, 1, session=session) if session else []
    return Preview(
        core.dispatcher,
        project,
        worktree,
        projects.visible_to(core, caller).knowledge(),
        core.recipients.get(known[0]["session"], "") if known else Recipient(),
    )


def ask(core: Core, caller: Caller, query: dict[str, Any], session: str = "") -> dict[str, Any]:
    """One search for someone who can wait, so that the vault is read too."""
    asked = _checked(query)
    # The vault gives no dates to hold `before` against.
    words = [] if asked.before else [asked.query, *asked.paths]
    remote, problems = _search_vault(core, caller, words, asked.k)
    [hits] = search(core, caller, [query], session)
    first = [_described(RecallVerdict(lesson, 0.0, False, "", _FROM_VAULT)) for lesson in remote]
    # The vault comes first, but leaves the local lessons half of the places.
    first = first[: max(asked.k - len(hits), asked.k // 2)]
    return {"lessons": [*first, *hits][: asked.k], "problems": problems}


def history(core: Core, folder: str, limit: int, session: str = "") -> list[dict[str, Any]]:
    project = projects.find(core, folder)
    return core.recipients.history(project.id, limit, session=session) if project else []


def _checked(given: dict[str, Any]) -> RecallRequest:
    try:
        return msgspec.convert(
            {k: v for k, v in given.items() if v not in (None, "")}, RecallRequest
        )
    except msgspec.ValidationError as error:
        raise RetrodError(f"{error}. Send query, paths, k, and before as YYYY-MM-DD.") from None


def _verdicts(hooks: Preview, query: RecallRequest) -> list[dict[str, Any]]:
    before = query.before.isoformat() if query.before else None
    found = hooks.verdicts(query.query, query.paths, query.k, before)
    return list(map(_described, found))


def _passed_over(
    core: Core, caller: Caller, text: str, paths: list[str], k: int
) -> list[dict[str, Any]]:
    """Lessons that fit the query but are withheld, or not active."""
    visible, marks = projects.visible_to(core, caller), lesson_details.git_verdicts(core, caller)
    memory = visible.memory
    withheld = [each for each in memory.active() if each.id in marks and marks[each.id]["withheld"]]
    inactive = [each for each in memory.proposals() + memory.retired() if not each.action]
    found = []
    for lesson, score, _, _ in visible.index_of("withheld", withheld).search(text, paths, k):
        why = f"It is withheld: {marks[lesson.id]['withheld']}"
        found.append(_described(RecallVerdict(lesson, score, False, "", why)) | marks[lesson.id])
    for lesson, score, fits, _ in visible.index_of("inactive", inactive).search(text, paths):
        why = "It waits for review." if lesson.status == "proposed" else f"It was {lesson.status}."
        if fits:
            found.append(_described(RecallVerdict(lesson, score, False, "", why)))
    return found


def _described(verdict: RecallVerdict) -> dict[str, Any]:
    lesson, score, inject, moment, why = verdict
    decision = {"score": round(score, 3), "inject": inject, "moment": moment, "why": why}
    return msgspec.structs.asdict(lesson) | decision


def match_paths(core: Core, caller: Caller, paths: list[str]) -> dict[str, Any]:
    top = projects.worktree_of(caller.folder)
    names = [projects.from_top(path, caller.folder, top) for path in paths]
    remote, unread = _search_vault(core, caller, names, _MOST_FROM_VAULT)
    found = _matching(core, caller, names)
    found["lessons"][:0] = [_with_matches(lesson, []) for lesson in remote]
    found["problems"] += unread
    return found


def match_diff(core: Core, caller: Caller, revision: str) -> dict[str, Any]:
    top = projects.worktree_of(caller.folder)
    return _matching(core, caller, changed_files(top, revision))


def _matching(core: Core, caller: Caller, paths: list[str]) -> dict[str, Any]:
    """The lessons whose paths match, in the order of the traps' index. Agents' own are left out."""
    visible = projects.visible_to(core, caller)
    index = visible.knowledge().index
    lessons: dict[str, Lesson] = {}
    matched = defaultdict(list)
    for path in dict.fromkeys(paths):
        for lesson in index.for_path(path):
            if lesson.scope != "native":
                lessons[lesson.id] = lesson
                matched[lesson.id].append(path)
    ordered = sorted(lessons.values(), key=lambda each: each.file)
    ordered.sort(key=lambda each: index_rank(each.created, each.title), reverse=True)
    return {
        "lessons": [_with_matches(lesson, matched[lesson.id]) for lesson in ordered],
        "problems": [str(problem) for problem in visible.memory.problems()],
    }


def _with_matches(lesson: Lesson, matched: list[str]) -> dict[str, Any]:
    return msgspec.structs.asdict(lesson) | {"matched": matched}


def uses_vault(core: Core, caller: Caller) -> bool:
    traps = core.library.traps(projects.worktree_of(caller.folder), caller.hub)
    try:
        return traps.workflow().routing.vault
    except BadFile:
        return False  # The config is among the lessons' own problems.


def _search_vault(
    core: Core, caller: Caller, words: list[str], limit: int
) -> tuple[list[Lesson], list[str]]:
    """The traps that only the vault has, and why it could not be read if it could not."""
    query = " ".join(words).strip()
    if not (query and limit > 0 and uses_vault(core, caller)):
        return [], []
    try:
        found = core.vault.search(projects.worktree_of(caller.folder), query, limit)
    except RetrodError as error:
        return [], [f"The vault was not read: {error}"]
    memory = projects.visible_to(core, caller).memory
    known = [each for each in (*memory.active(), *memory.retired()) if each.is_trap]
    names = {name for each in known for name in (each.id, each.title)}
    return [each for each in found if names.isdisjoint((each.id, each.title))], []
