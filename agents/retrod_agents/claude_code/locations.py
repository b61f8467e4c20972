"""The paths of Claude Code's settings, transcripts and auto memory."""

import re
import string
import struct
from pathlib import Path

from retrod_agents.base import named_folder, read_settings
from retrod_agents.claude_code import CONFIG_VARIABLE, USUAL_CONFIG
from retrod_common.repository import Repository
from retrod_memory.projects import Project

INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
LONGEST_SLUG = 200
"""A longer one is cut here, and ends in a hash of the whole path."""
_LOCAL_SETTINGS = ".claude/settings.local.json"


def config_folder() -> Path:
    return named_folder(CONFIG_VARIABLE, USUAL_CONFIG)


def settings_files(worktree: Path, config: Path | None = None) -> list[Path]:
    """The settings files that apply in a worktree. Each overrules those after it."""
    local = [worktree / _LOCAL_SETTINGS, worktree / ".claude/settings.json"]
    return [*local, (config or config_folder()) / "settings.json"]


def slug(folder: Path) -> str:
    """Claude Code's name for a folder. Like JavaScript, it counts in UTF-16 code units."""
    encoded = str(folder).encode("utf-16-le", "replace")
    units = [unit for (unit,) in struct.iter_unpack("<H", encoded)]
    name = re.sub("[^A-Za-z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= LONGEST_SLUG:
        return name
    digest = 0
    for unit in units:
        digest = (digest * 31 + unit) % 2**32
    return f"{name[:LONGEST_SLUG]}-{_base36(min(digest, 2**32 - digest))}"


def memory_folder(project: Project, config: Path | None = None) -> Path:
    """The project's auto memory folder.

    Settings that came with the repository are ignored: a clone must not choose where we write.
    """
    config = config or config_folder()
    chosen = read_settings(project.root / _LOCAL_SETTINGS).get("autoMemoryDirectory")
    if not chosen or _came_with_repository(project.root):
        chosen = read_settings(config / "settings.json").get("autoMemoryDirectory")
    if isinstance(chosen, str) and chosen.startswith(("/", "~/")):
        return Path(chosen).expanduser()
    return config / "projects" / (project.claude_name or slug(project.root)) / "memory"


def _came_with_repository(root: Path) -> bool:
    return Repository(root).listed("--others", "--", _LOCAL_SETTINGS) != [_LOCAL_SETTINGS]


def _base36(number: int) -> str:
    rest, digit = divmod(number, 36)
    return (_base36(rest) if rest else "") + (string.digits + string.ascii_lowercase)[digit]
