"""Keep `rules.jsonl` in step with the rules that a person has approved."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from retrod_common import files
from retrod_common.logs import log
from retrod_common.text import flat
from retrod_handlers.contract import Context
from retrod_memory.formats.ds_crew import rows
from retrod_memory.formats.ds_crew.rows import words
from retrod_memory.formats.ds_crew.store import RecipeStore
from retrod_memory.lessons.model import Lesson

_MOST_SOURCES = 10


class _Written(msgspec.Struct):
    place: str
    line: str
    """Empty if the file had the rule already."""


def carry_out(
    approved: list[Lesson], context: Context, ledger: Path, places: Collection[str]
) -> None:
    """Append each approved rule once, and take back one whose approval was undone."""
    root = context.project.root
    written: dict[str, _Written] = {}
    with suppress(FileNotFoundError):
        written = files.read_json(ledger, dict[str, _Written], 16 * files.MIB)
    for name in sorted(written.keys() - {request.id for request in approved}):
        _take_back(root, written.pop(name))
        files.replace_json(ledger, written)
    for request in approved:
        about = next((each for each in request.evidence if "family" in each), None)
        if about and request.id not in written:
            # The rule outlives a worktree that was removed while it waited.
            place = about["store"] if about.get("store") in places else "."
            line = _append(RecipeStore(root / place), flat(request.text), about)
            written[request.id] = _Written(place, line)
            files.replace_json(ledger, written)
            log.info("recipes.advised", lesson=request.id, family=about["family"])


def _append(store: RecipeStore, text: str, about: dict[str, str]) -> str:
    family = words(about["family"])
    if any((rule.text, rule.words) == (text, family) for rule in store.rules.read().rows):
        return ""
    support = int(about["support"]) if about.get("support", "").isdecimal() else 0
    sources = {each.fingerprint for each in store.recipes.read().rows if family <= each.words}
    line = rows.encode(
        {
            "rule": text,
            "task_signature_family": about["family"],
            "support": support,
            "confidence": "high" if support >= 10 else "medium" if support >= 5 else "low",
            "derived_from": rows.scrub(sorted(sources - {""})[:_MOST_SOURCES]),
            "timestamp": rows.now(),
        }
    )
    store.rules.append(line)
    return line.decode()


def _take_back(root: Path, written: _Written) -> None:
    rules, ours = RecipeStore(root / written.place).rules, written.line.encode()
    if any(rule.line == ours for rule in rules.read().rows):
        rules.rewrite(lambda lines: [line for line in lines if line.strip() != ours])
