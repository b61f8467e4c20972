"""Make evidence, every ten tasks, that asks an agent to read the most used libraries' guides."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from retrod_common import files, keys
from retrod_common.errors import BadFile, RetrodError
from retrod_common.redact import redact
from retrod_common.repository import Repository
from retrod_common.text import flat
from retrod_handlers.contract import Effect, HandlerDeps
from retrod_handlers.evidence.entry import STRONG, evidence_id, prepare
from retrod_handlers.evidence.scope import RepositoryScrubber
from retrod_handlers.retrospectives.rounds import Round, Rounds
from retrod_handlers.retrospectives.rules_file import plain
from retrod_handlers.retrospectives.sources import Sources

KIND = "docs"
EVERY = 10
LIBRARIES = 3
SCORE = STRONG - 0.05  # A background model is sent only strong evidence, and cannot read a guide.

_TEXT = """\
The libraries that this project uses most:
{libraries}
Read the official best-practice or upgrade guide of each, and compare it with the existing
lessons. Where current advice differs, propose a modernization rule. If no guide can be read,
resolve this with that reason."""
FILES_SAMPLED = 200
_LARGEST_SOURCE = 256 * 1024
_NAME = re.compile(r"(?:@[a-z0-9][\w.-]{0,39}/)?[A-Za-z0-9][\w.-]{0,59}", re.ASCII)
_LOCAL = ("file:", "link:", "portal:", "workspace:", ".", "/")
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){20}""")


class LibrariesEvidence:
    def __init__(self, deps: HandlerDeps, rounds: Rounds) -> None:
        self._evidence = deps.evidence
        self._rounds = rounds
        self._scrubber = RepositoryScrubber(deps.exclude)

    def gather(self, project: str, tasks: int, current_task: str, sources: Sources) -> Effect:
        last, due = self._rounds.of(project, KIND).get("", Round()).number, tasks // EVERY
        libraries = most_used(sources, self._scrubber, LIBRARIES) if due > last else []
        if not libraries:
            return lambda: None
        listed = "\n".join(f"- `{each.name}`, from {each.manifest}" for each in libraries)
        entry = prepare(
            f"{KIND}:{due}",
            "docs",
            f"Check the guides of {', '.join(each.name for each in libraries)}",
            _TEXT.format(libraries=listed),
            paths=tuple(dict.fromkeys(each.manifest for each in libraries)),
            score=SCORE,
            about={"category": "modernization", "executor": "", "task": plain(current_task)},
        )

        def store() -> None:
            self._evidence.withdraw(project, evidence_id(f"{KIND}:{last}"))
            self._evidence.put(project, entry)
            self._rounds.save(project, KIND, "", Round(due))

        return store


class Dependency(NamedTuple):
    name: str
    manifest: str


class _Ecosystem(NamedTuple):
    parse: Callable[[str], Any]
    tables: tuple[str, ...]
    suffixes: tuple[str, ...]
    imports: str


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)  # Strings, lists and maps, with nothing expanded.
    except yaml.YAMLError as error:
        raise ValueError(flat(str(error))) from None


def _toml(text: str) -> Any:
    import tomllib

    # The parser's memory grows with the square of a dotted key's length.
    if _DEEP_KEY.search(text):
        raise ValueError("a key is nested more than 20 deep")
    return tomllib.loads(text)


_ECOSYSTEMS = {
    "package.json": _Ecosystem(
        json.loads,
        ("dependencies", "peerDependencies", "devDependencies"),
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".vue", ".svelte"),
        r"""(?:from |import[ (]|require\()["']((?:@[\w.-]+/)?[\w.-]+)""",
    ),
    "pubspec.yaml": _Ecosystem(_yaml, ("dependencies",), (".dart",), r"package:(\w+)/"),
    "Cargo.toml": _Ecosystem(
        _toml,
        ("dependencies", "workspace.dependencies"),
        (".rs",),
        r"\b(?:use|extern crate) (\w+)",
    ),
    "pyproject.toml": _Ecosystem(
        _toml,
        ("project.dependencies", "tool.poetry.dependencies"),
        (".py",),
        r"(?m)^ {0,8}(?:from|import) (\w+)",
    ),
}


def most_used(sources: Sources, scrubber: RepositoryScrubber, how_many: int) -> list[Dependency]:
    """The libraries that most files import. Ties are in the manifests' order."""
    manifests = (name for name in _ECOSYSTEMS if not scrubber.hides(name))
    found = list(dict.fromkeys(each for name in manifests for each in _declared(name, sources)))
    if len(found) > how_many:
        uses = _imports(sources.root, {each.manifest for each in found}, scrubber)
        found.sort(key=lambda each: -uses[each.manifest, _module(each.name)])
    return found[:how_many]


def _declared(manifest: str, sources: Sources) -> Iterator[Dependency]:
    path, ecosystem = sources.root / manifest, _ECOSYSTEMS[manifest]
    sources.seen.note(path)
    try:
        content = ecosystem.parse(files.read_text(path))
    except FileNotFoundError:
        return
    except BadFile as error:
        return sources.skip(error)
    except (ValueError, RecursionError) as error:
        return sources.skip(BadFile(path, f"is not valid ({redact(str(error))}). Correct it."))
    for table in ecosystem.tables:
        for name in _names(reduce(keys.get, table.split("."), content)):
            is_library = name != "python" and not name.startswith("@types/")
            if is_library and _NAME.fullmatch(name) and redact(name) == name:
                yield Dependency(name, manifest)


def _names(table: object) -> list[str]:
    """The names in a list of requirements or a table of versions, less local packages."""
    if isinstance(table, list):
        return [re.split(r"[\[<>=!~;@(]", r)[0].strip() for r in table if isinstance(r, str)]
    if not isinstance(table, dict):
        return []
    return [name for name, source in table.items() if not _is_local(source)]


def _is_local(source: object) -> bool:
    if isinstance(source, dict):
        return keys.get(source, "path") is not None
    return isinstance(source, str) and source.startswith(_LOCAL)


def _imports(
    root: Path, manifests: set[str], scrubber: RepositoryScrubber
) -> Counter[tuple[str, str]]:
    """Count the imports in an even sample of the tracked files."""
    owners = {suffix: name for name in manifests for suffix in _ECOSYSTEMS[name].suffixes}
    tracked: list[str] = []
    with suppress(RetrodError):
        tracked = [name for name in Repository(root).tracked() if name.endswith(tuple(owners))]
    uses: Counter[tuple[str, str]] = Counter()
    for name in tracked[:: len(tracked) // FILES_SAMPLED + 1]:
        if not scrubber.hides(name) and files.is_inside(root / name, root):
            manifest = owners["." + name.rpartition(".")[2]]
            with suppress(FileNotFoundError, BadFile):
                head = files.read_text(root / name, _LARGEST_SOURCE)[:4000]
                modules = re.findall(_ECOSYSTEMS[manifest].imports, head)
                uses.update({(manifest, _module(each)) for each in modules})
    return uses


def _module(name: str) -> str:
    return name.lower().replace("-", "_")
