"""Write workflow-skills' traps, their index and their page."""

from typing import Any

from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_daemon.api import Caller, projects
from retrod_daemon.app import Core
from retrod_handlers.contract import Context
from retrod_handlers.traps import adding, index_handler
from retrod_memory.formats.workflow_skills import trap_store
from retrod_memory.formats.workflow_skills.trap_store import TrapFolder
from retrod_memory.formats.workflow_skills.traps import StoredTrap


def compile_index(core: Core, caller: Caller, temp: str, adopt: bool) -> dict[str, Any]:
    place = _find(core, caller)
    routing = place.workflow.routing
    reply = {"routing": routing.name, "index": None, "entries": 0, "changed": False}
    if not routing.files or not _keeps_traps(place):
        return reply | {"kept": [], "problems": []}
    result = core.trap_indexes.compile(_context(core, caller.folder), place, temp, adopt)
    log.info("traps.compiled", index=str(place.index_file), entries=result.entries)
    return reply | {
        "index": place.index_file,
        "entries": result.entries,
        "changed": result.changed,
        "kept": result.kept,
        "problems": [str(problem) for problem in result.problems],
    }


def add(
    core: Core, caller: Caller, source: str | None, paths: list[str], given: dict[str, str]
) -> dict[str, Any]:
    """Write a trap where the project routes them. `source` is a private lesson to turn into it."""
    place = _find(core, caller)
    routing = place.workflow.routing
    if not _keeps_traps(place):
        raise RetrodError("This project keeps no traps. Save a lesson instead with: retrod add")
    old = projects.visible_to(core, caller).memory.get(source) if source else None
    if paths:
        given["path_pattern"] = ", ".join(_pattern(path, caller.folder, place) for path in paths)
    trap = adding.draft(given, old)
    reply = {"routing": routing.name, "id": None, "file": None}
    if not any(routing):
        return reply
    context = _context(core, caller.folder)
    saved, filed = adding.save(trap, old, place, projects.visible_to(core, caller).memory)
    if routing.vault:
        _send(core, context, place, [filed])
    core.submit(*core.trap_indexes.scan(context, None))
    core.wait_for_jobs(10, context.project, core.trap_indexes.kind)
    log.info("traps.added", trap=saved.id, routing=routing.name)
    return reply | {"id": saved.id, "file": saved.file, "waiting": core.vault.status(context)}


def import_to_vault(core: Core, caller: Caller) -> dict[str, Any]:
    """Queue every trap of the files, which stay. The vault edits in place a slug that it has."""
    place = _find(core, caller)
    found = place.read()
    if not place.workflow.routing.vault:
        raise RetrodError(
            'The vault is off here. Set "enableSpecMemoIntegration": true in '
            f"{place.workflow.config_file or place.workflow.hub / 'config.json'}"
        )
    context, traps = _context(core, caller.folder), found.traps if found.is_store else ()
    return {
        "queued": _send(core, context, place, list(traps)),
        "waiting": core.vault.status(context),
        "problems": [str(problem) for problem in trap_store.trap_problems(traps)],
    }


def write_patterns(core: Core, caller: Caller) -> dict[str, Any]:
    place = _find(core, caller)
    found = place.read()
    workflow, file = place.workflow, index_handler.patterns_file(place.workflow)
    if not (workflow.routing.files and found.is_store):
        return {"file": None, "changed": False, "why": "this project keeps no trap files"}
    create = workflow.patterns_frontend or workflow.patterns_backend
    changed = index_handler.write_patterns(workflow, found.traps, create=create)
    if not (create or changed):
        return {"file": None, "changed": False, "why": "the config turns both sides off"}
    return {"file": file, "changed": changed}


def _find(core: Core, caller: Caller) -> TrapFolder:
    return core.library.traps(projects.worktree_of(caller.folder), caller.hub).find()


def _keeps_traps(place: TrapFolder) -> bool:
    return place.has_traps() or place.workflow.config_file is not None


def _context(core: Core, folder: str) -> Context:
    return core.context(projects.register(core, folder))


def _send(core: Core, context: Context, place: TrapFolder, traps: list[StoredTrap]) -> int:
    queued = core.vault.send(context, traps, place.workflow.shared_dir)
    core.submit(*core.vault.scan(context, None))
    if not core.is_daemon:
        core.wait_for_jobs(None, context.project, core.vault.kind)
    return queued


def _pattern(path: str, folder: str, place: TrapFolder) -> str:
    """Make a path relative: an absolute one would match nothing, and is not for the repository."""
    if path.startswith(("/", "./", "../")):
        path = projects.from_top(path, folder, place.workflow.root)
    if path.startswith("../"):
        raise RetrodError(f"{path} is outside the working tree. Give a --path inside it.")
    return path
