"""Find Claude Code's instruction files and auto memory, and work out when it loads each."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from retrod_agents.base import AgentAdapter, read_settings
from retrod_agents.claude_code import locations, markdown
from retrod_agents.claude_code.locations import INSTRUCTION_FILES, settings_files
from retrod_common import files, frontmatter, globs
from retrod_common.cache import FileCache, Stamps
from retrod_common.errors import BadFile, RetrodError
from retrod_common.redact import redact, without_private
from retrod_common.repository import Repository

Loaded = Literal["start", "path", "never"]

INDEX = "MEMORY.md"
EXPORT_MARK = "retrod_export"
INDEX_LINES = 200
INDEX_CHARACTERS = 25_000
MAX_FILES = 2000
MAX_TEXT = 4 * files.MIB

_OUR_VIEW = "project_rules.md"
_IMPORT_DEPTH = 4
_MOST_IMPORTS = 200
_MOST_NESTED = 200
_DEEPEST = 32  # Resolving a path takes time in the square of its depth.
_PROSE = ("", ".md", ".markdown", ".mdc", ".mdx", ".rst", ".txt")
_AGENTS_FILES = ("AGENTS.md", ".claude/AGENTS.md")
_RULES = ".claude/rules"
_ANYWHERE = Path("/")
_LINK = re.compile(r"\]\(([^()\s]++)\)")


class Document(NamedTuple):
    file: Path
    body: str
    header: dict[str, Any]
    loaded: Loaded
    paths: tuple[str, ...] = ()
    is_fact: bool = False


def nested_files(worktree: Path, *, untracked: bool) -> list[str]:
    """The instruction files in subfolders. Git lists tracked ones without walking the tree."""
    # Tools keep their state in these, which can be thousands of folders.
    skipped = ("--exclude=/.claude/", "--exclude=/.dynos/")
    walk = ("--others", "--exclude-standard", "--exclude=!CLAUDE.local.md", *skipped)
    others = walk if untracked else ()
    wanted = ("*/CLAUDE.md", "*/CLAUDE.local.md", "*/AGENTS.md", f"*/{_RULES}/*.md")
    try:
        listed = Repository(worktree).listed("--cached", *others, "--", *wanted)
    except RetrodError:
        return []
    names = {name for name in listed if not name.startswith(".claude/")}
    return sorted(name for name in names if name.count("/") <= _DEEPEST)[:_MOST_NESTED]


class Excludes:
    """The files that the `claudeMdExcludes` of any settings file keeps from Claude Code."""

    def __init__(self, settings: Iterable[Path]) -> None:
        lists = (read_settings(file).get("claudeMdExcludes") for file in settings)
        patterns = (each for some in lists if isinstance(some, list) for each in some[:MAX_FILES])
        # They are matched against whole, absolute paths. The last segment marks the end.
        self._globs = [
            glob._replace(segments=(*glob.segments, "\0"))
            for pattern in patterns
            if isinstance(pattern, str) and pattern.startswith(("/", "**/"))
            for glob in globs.parse(pattern)
        ]

    def __contains__(self, file: Path) -> bool:
        return any(glob.matches((*file.parts[1:], "\0")) for glob in self._globs)


class Scan:
    """One reading of the files. `stamps` covers every path whose change could alter the result."""

    def __init__(self, worktree: Path, config: Path | None = None) -> None:
        self.documents: list[Document] = []
        self.problems: dict[str, str] = {}
        self.stamps = Stamps()
        self._worktree, self._config = worktree, config or locations.config_folder()
        self._excluded = Excludes(map(self._watch, settings_files(worktree, config)))
        self._seen: set[Path] = set()
        self._room = MAX_TEXT

    def instructions(self) -> None:
        worktree, config = self._worktree, self._config
        # A file is read once, so those that Claude Code loads come first.
        self._folder(worktree)
        # The user's own files may link anywhere and import anything, as from a dotfiles repository.
        self._follow(self._read(config / "CLAUDE.md", _ANYWHERE, "start"), _ANYWHERE)
        for file in self._markdown_under(config / "rules", _ANYWHERE):
            self._follow(self._read(file, _ANYWHERE, "start", is_rule=True), _ANYWHERE)
        for parent in worktree.parents:
            self._folder(parent)
        is_replaced = self._has_claude_md(worktree)
        for folder in [worktree] if is_replaced else [worktree, *worktree.parents]:
            for name in _AGENTS_FILES:
                agents = self._read(folder / name, folder, "never" if is_replaced else "start")
                self._follow(agents, worktree)
        self._read(worktree / ".claude/MEMORIES.md", worktree, "never")

    def nested(self, names: Iterable[str]) -> None:
        """Read the subfolders' files, which Claude Code loads when an agent touches the folder."""
        worktree = self._worktree
        for name in names:
            folder, is_rule, _ = name.partition(f"/{_RULES}/")
            folder = folder if is_rule else name.rpartition("/")[0].removesuffix("/.claude")
            is_agents = not is_rule and name.endswith("/AGENTS.md")
            if is_agents and self._has_claude_md(worktree / folder):
                continue
            first = len(self.documents)
            document = self._read(worktree / name, worktree, "start", is_rule=bool(is_rule))
            self._follow(document, worktree)
            self.documents[first:] = [_below(folder, each) for each in self.documents[first:]]

    def auto_memory(self, folder: Path) -> None:
        """Read the auto memory folder.

        What we exported is left out: it is a copy, and the lesson may be retired by now.
        """
        place, ours = len(self.documents), {_OUR_VIEW}
        index = self._read(folder / INDEX, _ANYWHERE, "start")
        for file in self._markdown_under(folder, _ANYWHERE, skip=_OUR_VIEW):
            if fact := self._read(file, _ANYWHERE, "never"):
                self.documents[-1] = fact._replace(is_fact=True)
                if EXPORT_MARK in fact.header:
                    ours.add(self.documents.pop().file.name)
        if index:
            self.documents[place : place + 1] = _split_index(index, ours)

    def as_loaded_by(self, adapter: AgentAdapter) -> None:
        """Add another agent's instruction files, and say when that agent loads each document."""
        worktree, rules = self._worktree, self._worktree / _RULES
        own = adapter.instruction_files(worktree)
        for file in own:
            self._read(file, worktree if file.is_relative_to(worktree) else _ANYWHERE, "start")
        at_start = set(map(self._watch, own))

        def when(document: Document) -> Loaded:
            file, loaded = document.file, document.loaded
            if self._watch(file) in at_start:
                return "start"
            if loaded == "start" and adapter.loads_project_rules and file.is_relative_to(rules):
                return "start"
            is_nested = loaded == "path" and file.name in adapter.subfolder_instructions
            return "path" if is_nested else "never"

        self.documents = [each._replace(loaded=when(each)) for each in self.documents]

    def _watch(self, path: Path) -> Path:
        """Note the path and what it links to, and return the latter."""
        real = Path(os.path.realpath(path))
        for each in {str(path), str(real)} - self.stamps.keys():
            self.stamps.note(each)
        return real

    def _folder(self, folder: Path) -> None:
        """Read one folder's instruction files and rules.

        An import from outside the worktree waits for a consent that we cannot see.
        """
        for name in INSTRUCTION_FILES:
            self._follow(self._read(folder / name, folder, "start"), self._worktree)
        for file in self._markdown_under(folder / _RULES, folder, skip="retrod"):
            self._follow(self._read(file, folder, "start", is_rule=True), self._worktree)

    def _has_claude_md(self, folder: Path) -> bool:
        """Whether a CLAUDE.md other than the user's own applies here, and so replaces AGENTS.md."""
        found = {each / name for each in (folder, *folder.parents) for name in INSTRUCTION_FILES}
        found.discard(self._config / "CLAUDE.md")
        return any(os.path.exists(file) and file not in self._excluded for file in found)

    def _markdown_under(self, top: Path, within: Path, skip: str = "") -> Iterator[Path]:
        folders, visited, count = [top], set(), 0
        while folders:
            real = self._watch(folder := folders.pop())
            if real in visited or not os.path.isdir(real) or not self._allowed(folder, within):
                continue
            visited.add(real)
            if len(folder.parts) - len(top.parts) > _DEEPEST:
                self.problems[str(top)] = f"has folders over {_DEEPEST} deep. Move their files up."
                continue
            try:
                children = sorted(set(folder.iterdir()) - {top / skip})
            except OSError as error:
                self.problems[str(folder)] = (
                    f"cannot be read ({error.strerror}). Check its permissions."
                )
                continue
            if (count := count + len(children)) > MAX_FILES:
                self.problems[str(top)] = f"holds over {MAX_FILES:,} files. Remove some."
            for child in children[: max(0, MAX_FILES - count + len(children))]:
                if os.path.isdir(child):
                    folders.append(child)
                elif child.suffix == ".md":
                    yield child

    def _follow(self, document: Document | None, within: Path) -> None:
        """Read what a document imports, the nearest first."""
        queue = [(document, 0)] if document else []
        for importer, depth in queue:
            if depth == _IMPORT_DEPTH:
                break
            loaded: Loaded = "never" if importer.loaded == "never" else "start"
            folder = Path(os.path.realpath(importer.file)).parent
            for target in islice(markdown.imports(importer.body), _MOST_IMPORTS):
                if target.count("/") > _DEEPEST or len(self.stamps) > 2 * MAX_FILES:
                    continue
                name = os.path.expanduser(target) if target.startswith("~/") else target
                file = Path(os.path.normpath(folder / name))
                if not _is_prose(file) or not files.is_inside(file, within) or os.path.isdir(file):
                    continue
                if imported := self._read(file, within, loaded, is_rule=loaded == "start"):
                    queue.append((imported, depth + 1))

    def _allowed(self, path: Path, within: Path) -> bool:
        if not (inside := files.is_inside(path, within)):
            self.problems[str(path)] = "links outside the repository. Put the file itself there."
        return inside

    def _read(
        self, file: Path, within: Path, loaded: Loaded, *, is_rule: bool = False
    ) -> Document | None:
        real = self._watch(file)
        if real in self._seen or not self.stamps[str(real)] or file in self._excluded:
            return None
        if not self._allowed(file, within):
            return None
        self._seen.add(real)
        try:
            if not _is_prose(real):
                raise BadFile(file, "links to a file that is not a document. Correct the link.")
            if self._room <= 0:
                raise BadFile(file, f"is past {MAX_TEXT // files.MIB} MiB of memory. Remove some.")
            text = files.read_text(real)
        except FileNotFoundError:
            return None
        except BadFile as problem:
            self.problems[str(file)] = problem.cause
            return None
        self._room -= len(text)
        raw, body = frontmatter.split(text)
        try:
            header = frontmatter.load(raw or "", file) if raw else {}
        except BadFile as problem:
            self.problems[str(file)], header = problem.cause, {}
        paths: tuple[str, ...] = ()
        if is_rule and raw:
            loaded, paths = _scope(raw, header)
        body = redact(without_private(markdown.without_comments(body)))
        self.documents.append(document := Document(file, body, header, loaded, paths))
        return document


def _is_prose(file: Path) -> bool:
    """Whether the file is a document.

    Neither an import nor a link may pass off `.env` or `.git/config` as memory.
    """
    hidden = file.name.startswith(".") and not file.name.endswith(("rules", ".md"))
    return file.suffix.lower() in _PROSE and not hidden and ".git" not in file.parts


def _scope(raw: str, header: dict[str, Any]) -> tuple[Loaded, tuple[str, ...]]:
    """When Claude Code loads a rule with this front matter, and the paths that it is about."""
    # It reads `paths` whatever is wrong with other keys, and takes the last if there are two.
    entries = re.findall(r"(?m)^paths:.*\n(?:\n*+[ \t-].*\n)*+", raw.expandtabs(2))
    with suppress(BadFile):
        paths = _patterns(frontmatter.load(entries[-1], "")["paths"]) if entries else ()
        # It ignores `globs`, and gives up on a list item that starts with a bare `*`.
        if re.search(r"(?m)^[ \t]*+- +\*", raw) or set(paths) <= {"**", "**/**"}:
            return "start", tuple(p for p in paths or _patterns(header.get("globs")) if p != "**")
        if all(path.startswith("./") for path in paths):
            return "never", paths
        # It drops a final `/**`, so that a single folder name matches at any depth.
        return "path", tuple(re.sub(r"^(?=[^/!]+/\*\*$)", "**/", path) for path in paths)
    return "never", ()


def _patterns(value: object) -> tuple[str, ...]:
    """A list of globs, or one text in which commas outside braces part them."""
    listed = value if isinstance(value, list) else [value]
    texts = [each for each in listed if isinstance(each, str)]
    found = (part.strip() for text in texts for part in re.findall(r"(?:\{[^{}]*+\}|[^,])+", text))
    return tuple(filter(None, found))


def _below(folder: str, document: Document) -> Document:
    """A subfolder's document, whose patterns start from that folder."""
    if document.loaded != "path":
        loaded: Loaded = "path" if document.loaded == "start" else "never"
        return document._replace(loaded=loaded, paths=(f"{folder}/**",))
    paths = (
        "!" * glob.negated + "/".join((folder, *glob.segments))
        for pattern in document.paths
        for glob in globs.parse(pattern)
    )
    return document._replace(paths=tuple(paths))


def _split_index(index: Document, ours: set[str]) -> list[Document]:
    """The part of MEMORY.md that Claude Code loads and the rest, without lines about our files."""
    lines = index.body.strip().split("\n")
    fitting = index.body.strip()[: INDEX_CHARACTERS + 1]
    whole_lines = fitting.count("\n") + (len(fitting) <= INDEX_CHARACTERS)
    cut = min(INDEX_LINES, whole_lines)
    head, tail = (
        "\n".join(line for line in part if ours.isdisjoint(_LINK.findall(line)))
        for part in (lines[:cut], lines[cut:])
    )
    return [index._replace(body=head), index._replace(body=tail, loaded="never")]


class _LoadedFiles:
    """Which of a worktree's files are loaded, kept up to date for the price of a stat each."""

    def __init__(self, worktree: Path) -> None:
        self._worktree, settings = worktree, settings_files(worktree)
        self.excluded = FileCache(list(map(os.path.realpath, settings)), lambda: Excludes(settings))
        self._last: tuple[Stamps, list[Path]] | None = None

    def at_start(self) -> list[Path]:
        if self._last is None or self._last[0].have_changed():
            scan = Scan(self._worktree)
            scan.instructions()
            found = [each.file.resolve() for each in scan.documents if each.loaded == "start"]
            self._last = scan.stamps, found
        return self._last[1]


loaded_in = lru_cache(maxsize=32)(_LoadedFiles)
