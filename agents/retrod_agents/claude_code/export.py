"""Write lessons in the format of Claude Code's auto memory."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from retrod_agents.claude_code.memory_files import EXPORT_MARK, INDEX
from retrod_common import files, frontmatter, markdown, worktree_files
from retrod_common.errors import BadFile
from retrod_common.text import clip, flat
from retrod_memory.lessons.model import Lesson

_LONGEST_LABEL = 100
_WRITERS = 8
_OUR_LINE = re.compile(r"- \[[^\]]*+\]\((retrod-[^()\s]++)\)")


def export(lessons: Iterable[Lesson], folder: Path, project_id: str = "") -> list[Path]:
    """Write a fact file for each lesson and list it in MEMORY.md. Returns the fact files.

    A lesson that was exported before is brought up to date, or removed if it is no longer among
    these. Everything else in the folder stays, as does what another project exported.
    """
    by_name = {f"retrod-{quote(lesson.id, safe='')}.md": lesson for lesson in lessons}
    owner = f"project {project_id}".strip()
    others = (file for file in folder.glob("retrod-*.md") if file.name not in by_name)
    stale = {file.name for file in others if _owner(file) in (owner, "operator")}
    if not by_name and not stale:
        return []
    index = Path(os.path.realpath(folder)) / INDEX
    markdown.decode(worktree_files.read(index) or b"", index)  # Refused before any write.
    facts = {folder / name: _fact(lesson, owner).encode() for name, lesson in by_name.items()}
    try:
        _write_all(facts)
        markdown.edit(index, lambda text: _with_lines(text, by_name, stale), new_mode=0o600)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        cause = f"cannot be written ({error.strerror}). Choose another folder."
        raise BadFile(folder, cause) from None
    return list(facts)


def _write_all(facts: dict[Path, bytes]) -> None:
    """Write in several threads, as the disk then syncs their files together."""
    new = {file: data for file, data in facts.items() if not files.holds(file, data)}
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(files.replace, new, new.values()))


def _owner(file: Path) -> object:
    """Whose lesson this file was exported from. None for a file that we did not write."""
    try:
        raw, _ = frontmatter.split(files.read_text(file))
        return frontmatter.load(raw, file).get(EXPORT_MARK) if raw else None
    except (FileNotFoundError, BadFile):
        return None


def _fact(lesson: Lesson, owner: str) -> str:
    if lesson.scope == "operator":
        kind, owner = "user", "operator"
    else:
        kind = "feedback" if lesson.kind in ("rule", "preference") else "project"
    name = frontmatter.entry("name", _title(lesson))
    header = f"{name}description{name.removeprefix('name')}"
    paths = ", ".join(f"`{path}`" for path in lesson.paths)
    body = lesson.text + (f"\n\nApplies to {paths}." if paths else "")
    return frontmatter.join(header + _marks(kind, owner), body)


@lru_cache(maxsize=16)
def _marks(kind: str, owner: str) -> str:
    """The front matter that lessons have in common. Writing YAML is most of an export's time."""
    return frontmatter.entry("metadata", {"type": kind}) + frontmatter.entry(EXPORT_MARK, owner)


def _with_lines(index: str, by_name: dict[str, Lesson], stale: set[str]) -> str:
    newline = markdown.newline_of(index)
    ours = {name: _line(name, lesson) + newline for name, lesson in by_name.items()}
    linked = ((line, _OUR_LINE.match(line)) for line in markdown.lines_of(index))
    lines = [
        ours.pop(link[1], line) if link else line
        for line, link in linked
        if not link or link[1] not in stale
    ]
    if ours and lines and not lines[-1].endswith(("\n", "\r")):
        lines.append(newline)
    return "".join([*lines, *ours.values()])


def _line(name: str, lesson: Lesson) -> str:
    title = _title(lesson).translate(str.maketrans("[]", "()", "\\"))
    return f"- [{_short(title)}]({name}) — {_short(lesson.text)}".replace("<!--", "&lt;!--")


def _title(lesson: Lesson) -> str:
    return flat(lesson.title) or _short(lesson.text)


def _short(text: str) -> str:
    return clip(flat(text), _LONGEST_LABEL)
