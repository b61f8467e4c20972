"""Look up how an identifier or a file is defined and used at HEAD."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from retrod_common.repository import Repository
from retrod_common.text import count
from retrod_handlers.commits.diffs import Role, role
from retrod_handlers.evidence.scope import (
    CaptureScope,
    RepositoryScrubber,
    has_private_part,
    is_private_file,
    safe_name,
)

_LONGEST_DEFINITION = 600
_LONGEST_NAME = 200
_MOST_OUTPUT = 2 << 20
_MOST_TRIED = 5
_COMMENT_LINES, _CODE_LINES = 5, 12
_COMMENT = re.compile(r"\s*(?:#|//|/?\*|--|@)")
_IMPORT = re.compile(r"(?:import|from|use|#include) ")
_DECLARES = (
    r"\b(?:def|fn|fun|func|function\*?|sub|proc|class|struct|enum|trait|interface|type|module|object"
    r"|const|let|var|val|static|define|macro_rules!)\s+(?:\([^()]*\)\s*|self\.)?"
)
_FUNCTION = (
    r"((def|fn|fun|func|function) (\([^()]*\) )?|^(export )?const |^[a-z][a-z0-9_ ]* \**)"
    r"[A-Za-z0-9_]{5,}"
)


class _Line(NamedTuple):
    path: str
    number: int
    text: str


def definitions(worktree: Path, names: Iterable[str], scope: CaptureScope) -> dict[str, str]:
    """For each identifier or file: how many files use it at HEAD, and how it is defined there."""
    repository, scrubber = Repository(worktree), RepositoryScrubber(scope.exclude, scope)
    files = repository.files()
    visible = {
        p: blob for p, blob in files.items() if role(p) < Role.CHANGELOG and not scrubber.hides(p)
    }
    found = {}
    for name in names if files else ():
        bare = name.strip("` ").removesuffix("()").removeprefix("./")
        if not bare.isprintable() or not 0 < len(bare) <= _LONGEST_NAME or scrubber.hides(bare):
            continue
        said = _file(repository, bare, files, visible) or _identifier(repository, bare, visible)
        found[name] = scrubber.text(said, _LONGEST_DEFINITION)
    return found


def declared(repository: Repository, names: Collection[str]) -> set[str]:
    """Those of the names that are declared as functions, or at the top of a file, at HEAD."""
    if not names:
        return set()
    found = repository.search("HEAD", "-ohE", "-e", _FUNCTION, limit=8 * _MOST_OUTPUT)
    return set(re.findall(r"\w+$", found, re.MULTILINE)).intersection(names)


def _file(repository: Repository, name: str, files: Iterable[str], visible: dict[str, str]) -> str:
    if "/" not in name and "." not in name:
        return ""
    if paths := [path for path in files if f"/{path}".endswith(f"/{name}")]:
        shown = next((path for path in paths if path in visible), "")
        lines = _lines_of(repository, shown, visible)[:_CODE_LINES]
        opening = _excerpt(line for line in lines if not _IMPORT.match(line))
        return f"The file {safe_name(shown) or name} exists.\n{opening}".strip()
    inside = sum(f"/{name.strip('/')}/" in f"/{path}" for path in visible)
    return f"A folder of {count(inside, 'file')}." if inside else ""


def _identifier(repository: Repository, name: str, visible: dict[str, str]) -> str:
    *owners, last = re.split(r"\.|::|->|#", name)
    uses = _search(repository, name, visible)
    # `Cart.total` is defined as `total`, and may never be spelled in full.
    lines = _search(repository, last, visible) if owners and last.isidentifier() else uses
    defining = _defining(lines, last)
    if owners:
        owner = owners[-1].lower().replace("_", "")
        owned = [line for line in defining if owner in line.path.lower().replace("_", "")]
        defining = owned if owned or uses else defining
    if not (uses or defining):
        return "Not found in the repository today."
    used = f"In {count(len({line.path for line in uses or lines}), 'file')}"
    used += "" if uses else f", as {last}"
    for line in (defining or sorted(uses, key=_prominence))[:_MOST_TRIED]:
        if not (content := _lines_of(repository, line.path, visible)):
            continue
        if not defining:
            example = _excerpt([line.text])
            return f"{used}; no definition found. In {safe_name(line.path)}:\n{example}"
        # Copies that must be kept alike are a common cause of repeated fixes.
        others = list(dict.fromkeys(s.path for s in defining if s.path != line.path))
        also = f" (and {', '.join(map(safe_name, others[:2]))})" if others else ""
        block = _excerpt(_block(content, line.number - 1))
        return f"{used}. Defined in {safe_name(line.path)}{also}:\n{block}"
    return f"{used}."


def _defining(lines: list[_Line], name: str) -> list[_Line]:
    """The lines that look like a definition, the likeliest first."""
    declares = rf"{_DECLARES}{re.escape(name)}\b"
    # At the margin: an assignment, or a function of C's kind.
    opens = rf"^(?:\w[\w<>\[\]*&: ]* [*&]*)?{re.escape(name)}\s*(?:[=:]\s|\(.*[^;]$)"
    method = rf"^\s+(?:public|private|protected|internal) [^=(]* {re.escape(name)}\("
    pattern = re.compile(f"{declares}|{opens}|{method}")
    found = (line for line in lines if _is_code(line) and pattern.search(line.text))
    return sorted((line for line in found if "require(" not in line.text), key=_prominence)


def _is_code(line: _Line) -> bool:
    is_prose = role(line.path) == Role.PROSE or line.path.endswith(".md")
    return not is_prose and (line.text.startswith("#define") or not _COMMENT.match(line.text))


def _prominence(line: _Line) -> tuple[int, ...]:
    is_public = line.text.startswith(("export ", "pub "))
    is_stub, is_nested = line.text.endswith("..."), line.text[:1].isspace()
    depth = line.path.count("/"), len(line.path)
    return not _is_code(line), role(line.path), is_nested, not is_public, is_stub, *depth


def _search(repository: Repository, name: str, visible: dict[str, str]) -> list[_Line]:
    printed = repository.search("HEAD", "-znwF", "--full-name", "-e", name, limit=_MOST_OUTPUT)
    found = re.findall(r"HEAD:([^\0]*)\0(\d+)\0(.*)\n", printed)
    return [_Line(p, int(number), s) for p, number, s in found if p in visible and len(s) < 500]


def _lines_of(repository: Repository, path: str, visible: dict[str, str]) -> list[str]:
    """None of a file that holds anything private."""
    if path not in visible or is_private_file(repository.worktree, path):
        return []
    for _, content in repository.blobs([visible[path]]):
        if not has_private_part(content) and b"\0" not in content:
            return content.decode(errors="replace").split("\n")
    return []


def _block(lines: list[str], at: int) -> list[str]:
    """The start of the comment above a line, and the line with what is indented below it."""
    start, end = at, at + 1
    while start > 0 and _COMMENT.match(lines[start - 1]):
        start -= 1
    indent = lines[at][: -len(lines[at].lstrip())]
    inside = re.compile(rf"{indent}[\s){{]|\s*$")
    while end < min(len(lines), at + _CODE_LINES) and inside.match(lines[end]):
        end += 1
    return lines[start:at][:_COMMENT_LINES] + lines[at:end]


def _excerpt(lines: Iterable[str]) -> str:
    return "\n".join(line.strip() for line in lines if line.strip())
