"""Make a trap from what a person gave, and save it where the project routes traps."""

from datetime import date

from retrod_common.errors import RetrodError
from retrod_common.redact import without_private
from retrod_common.text import flat
from retrod_memory.formats.workflow_skills import trap_writing
from retrod_memory.formats.workflow_skills.trap_store import TrapFolder
from retrod_memory.formats.workflow_skills.traps import (
    StoredTrap,
    Trap,
    as_lesson,
    parse_traps,
    stored_trap,
    trap_fields,
    trap_slug,
)
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import TRAP_AUTHOR, Lesson


def draft(given: dict[str, str], old: Lesson | None) -> Trap:
    """From the given fields, and those of the private lesson that it takes the place of."""
    if old and (old.scope, old.status) != ("project", "active"):
        raise RetrodError(f"{old.id} is not an active, private lesson. See `retrod list`.")
    given = (_fields_of(old) if old else {}) | given
    values = {name: flat(without_private(value)) for name, value in given.items()}
    values["severity"] = values.get("severity", "medium").capitalize()
    [trap] = parse_traps(Trap(date=date.today().isoformat(), **values).render())
    if not (trap.title and trap.do_not and trap.instead):
        raise RetrodError(
            "A trap needs a title and both halves. Give TITLE, --do-not and --instead."
        )
    as_lesson(trap, "", "")
    return trap


def save(
    trap: Trap, old: Lesson | None, place: TrapFolder, memory: Memory
) -> tuple[Lesson, StoredTrap]:
    """Give it a file, or with files off a private lesson, and remove the `old` one."""
    filed = stored_trap(trap, "", is_alone=False)
    if place.workflow.routing.files:
        for other in place.read().traps:
            if other.heading == filed.heading and other.block != filed.block:
                cause = f"{other.file} has this title already. Edit it, or choose another."
                raise RetrodError(cause)
        file = trap_writing.write_trap(place, trap_slug(trap), filed.block)
        place.files.refresh([file.name])
        filed = stored_trap(trap, str(file), is_alone=True)
        saved = as_lesson(trap, file.stem, str(file))
    else:
        # Hooks never read the vault, and it may be turned off, so a copy is kept here.
        copy = as_lesson(trap, "", "")
        kept = {name: getattr(copy, name) for name in ("title", "paths", "tags", "severity")}
        saved = memory.add(copy.text, author=TRAP_AUTHOR, **kept).lesson
    if old and old.id != saved.id:
        with memory.intake("move to a trap") as intake:
            intake.remove(old)
    return saved, filed


def _fields_of(old: Lesson) -> dict[str, str]:
    known = {"title": old.title, "severity": old.severity, "path_pattern": ", ".join(old.paths)}
    return known | (trap_fields(old) if old.is_trap else {"scenario": old.text})
