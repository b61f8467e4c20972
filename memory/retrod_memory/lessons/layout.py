"""The folders and names of lesson files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from retrod_common import checkouts, files
from retrod_memory.lessons.vocabulary import LessonStatus
from retrod_memory.projects import Registry

SHARED_FOLDER = Path(".claude/lessons")
OPERATOR_FOLDER = "operator"
FOLDERS: dict[LessonStatus, str] = {
    "active": "lessons",
    "proposed": "proposals",
    "approved": "approved",
    "rejected": "rejected",
    "forgotten": "forgotten",
}
_LONGEST_SLUG = 50
_MADE_ID = "[a-z2-7]{8}"
_READABLE = re.compile(rf".+--({_MADE_ID})")


def id_of(file: files.AnyPath) -> str:
    """A lesson's id is its file's name, less the words that `readable_name` put before it."""
    stem, _ = os.path.splitext(os.path.basename(file))
    return found[1] if "--" in stem and (found := _READABLE.fullmatch(stem)) else stem


def readable_name(lesson_id: str, title: str) -> str:
    """The name of a shared file. An id that a person chose is readable already."""
    words = re.findall(r"[^\W_]+", title.lower().replace("'", ""))
    slug = "-".join(words)
    if len(slug) > _LONGEST_SLUG:
        slug = slug[: _LONGEST_SLUG + 1].rsplit("-", 1)[0]
    is_made = re.fullmatch(_MADE_ID, lesson_id)
    return f"{slug}--{lesson_id}.md" if slug and is_made else f"{lesson_id}.md"


def is_lesson(name: str) -> bool:
    name = name.lower()
    return name.endswith(".md") and not name.startswith(".") and name != "readme.md"


def lesson_files(state: Path, folder: Path, statuses: Sequence[LessonStatus]) -> dict[str, Path]:
    """The files that a folder sees, by id, from their names alone. It takes no lock."""
    root, worktree, _ = checkouts.locate(folder)
    registry = Registry(state)
    scopes = [state / OPERATOR_FOLDER]
    if project := registry.at(root):
        scopes.append(registry.folder(project))
    sources = [local / FOLDERS[status] for status in statuses for local in scopes]
    if "active" in statuses and files.is_inside(worktree / SHARED_FOLDER, worktree):
        sources.append(worktree / SHARED_FOLDER)
    found = (file for source in reversed(sources) for file in source.rglob("*"))
    return {id_of(file): file for file in found if is_lesson(file.name)}
