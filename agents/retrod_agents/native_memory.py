"""Read the agents' own instruction and memory files as lessons, and again when they change.

Every agent can be given Claude Code's files. Its adapter says which it loads by itself.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from retrod_agents import adapters
from retrod_agents.base import read_settings
from retrod_agents.claude_code import locations, markdown
from retrod_agents.claude_code.memory_files import Document, Loaded, Scan, nested_files
from retrod_agents.event import Profile
from retrod_common.cache import FileCache, Stamps
from retrod_common.redact import redact
from retrod_common.text import flat
from retrod_memory import gate
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project

_LONGEST_TITLE = 120


class NativeEntry(NamedTuple):
    lesson: Lesson
    loaded: Loaded
    """When the agent itself loads it. At `start`, every subagent gets it but the bare ones."""


class NativeMemory:
    """The entries of one worktree's instruction and memory files, as one agent sees them."""

    def __init__(self, project: Project, worktree: Path, profile: Profile | None = None) -> None:
        self._agent, self._config = profile or Profile()
        self.problems: dict[str, str] = {}
        self._project, self._worktree = project, worktree
        self._entries: tuple[NativeEntry, ...] = ()
        self._stamps = Stamps()
        self._nested: list[str] | None = None
        self._settings = list(
            map(os.path.realpath, locations.settings_files(project.root, self._config))
        )
        self._folder = FileCache(self._settings, self._memory_folder)  # Finding it may run git.

    def entries(self) -> tuple[NativeEntry, ...]:
        """The entries as they are now: the same tuple until they change."""
        if not self._stamps or self._stamps.have_changed():
            self._read()
        return self._entries

    def look_for_new_files(self) -> None:
        """Search the subfolders for instruction files, which is too slow for every `entries()`."""
        if (nested := nested_files(self._worktree, untracked=True)) != self._nested:
            self._nested, self._stamps = nested, Stamps()

    def _read(self) -> None:
        if self._nested is None:
            self._nested = nested_files(self._worktree, untracked=False)
        scan = Scan(self._worktree, self._config)
        for file in self._settings:
            scan.stamps.note(file)
        scan.instructions()
        if folder := self._folder.get():
            scan.auto_memory(folder)
        scan.nested(self._nested)
        if self._agent != adapters.DEFAULT:
            scan.as_loaded_by(adapters.get(self._agent))
        found: dict[str, NativeEntry] = {}
        for document in scan.documents:
            for lesson in _lessons(document, self._worktree):
                if reason := _unsafe(f"{lesson.title}\n{lesson.text}"):
                    scan.problems[lesson.file] = f"has an entry that is left out: {reason}."
                else:
                    found.setdefault(lesson.id, NativeEntry(lesson, document.loaded))
        if (entries := tuple(found.values())) != self._entries:
            self._entries = entries
        self.problems, self._stamps = scan.problems, scan.stamps

    def _memory_folder(self) -> Path | None:
        """The auto memory folder, or None when auto memory is off."""
        choices = (read_settings(Path(f)).get("autoMemoryEnabled") for f in self._settings)
        is_on = next((choice for choice in choices if choice is not None), True)
        return locations.memory_folder(self._project, self._config) if is_on else None


_unsafe = lru_cache(maxsize=4096)(gate.unsafe)


def _lessons(document: Document, worktree: Path) -> Iterator[Lesson]:
    file, body = document.file, document.body.strip()
    # Relative, so that an entry has one id in every worktree.
    place = file.relative_to(worktree) if file.is_relative_to(worktree) else file
    label = document.header.get("description") or document.header.get("name")
    label = redact(label) if isinstance(label, str) else ""
    if document.is_fact and document.header and len(body) <= markdown.LONGEST_ITEM:
        items = [markdown.MarkdownItem(label, body or label)]
    else:
        items = list(markdown.items(document.body))
    for heading, text in items:
        if not re.search(r"\w", text) or re.fullmatch(r"(?:@\S++\s*+)+", text.strip()):
            continue
        digest = hashlib.sha256(os.fsencode(place) + f"\0{heading}\0{text}".encode())
        date = re.search(r"\((\d{4}-\d\d-\d\d)\b", heading)
        yield Lesson(
            id=f"n{digest.hexdigest()[:11]}",
            text=text.strip(),
            title=_shortened(heading or label or file.name),
            kind="decision" if text.startswith("**Decision") else "pattern",
            paths=document.paths,
            created=date[1] if date else "",
            file=str(file),
            scope="native",
        )


def _shortened(title: str) -> str:
    """Cut a title from the front, as the nearest heading says the most."""
    title = flat(title)
    return title if len(title) <= _LONGEST_TITLE else "…" + title[1 - _LONGEST_TITLE :]
