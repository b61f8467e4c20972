"""Choose and word the ds-crew recipe that goes with a prompt."""

import hashlib
import json
from pathlib import Path

from retrod_common.errors import BadFile
from retrod_memory import gate
from retrod_memory.formats.ds_crew import rows
from retrod_memory.formats.ds_crew.rows import WordSet, readings, without_stop_words
from retrod_memory.formats.ds_crew.store import nearest
from retrod_memory.recall.query import ends
from retrod_memory.recall.wording import Line, one_line

_RECIPES_TRIED = 5
_MOST_RULES = 2
_SHARE_ASKED = 0.6
_PROMPT_END = 1000
_FIELDS = {"data_fingerprint": 80, "plan": 400, "assumptions": 150}
_RECIPE = (
    "A verified recipe answered a similar question. It is a suggestion, so verify it on this data"
    " (`retrod recipes retrieve` has it in full)."
)


def lines_for(prompt: str, folder: Path) -> list[Line]:
    """The ds-crew recipe that answered a question like the prompt, and its rules."""
    prompt = ends(prompt, _PROMPT_END, _PROMPT_END)
    try:
        if not (store := nearest(folder)).recipes.read().rows:
            return []
        asked = frozenset().union(*readings(prompt))
        recipes = [
            r for r in store.retrieve(prompt, "", _RECIPES_TRIED) if _is_asked(r.words, asked)
        ]
        rules = store.rules_for(prompt)[:_MOST_RULES] if recipes else []
    except BadFile:
        return []  # `status` reports it.
    texts = [_recipe_text(recipe.line) for recipe in recipes[:1]]
    texts += [f"Earlier runs of this kind suggest: {one_line(rule.text, 200)}" for rule in rules]
    # The store is the repository's, and no person has reviewed it.
    return [Line(_recipe_id(text), text) for text in texts if not gate.unsafe(text)]


def _is_asked(words: WordSet, asked: WordSet) -> bool:
    subject = without_stop_words(words)
    return len(subject & asked) >= max(2, _SHARE_ASKED * len(subject))


def _recipe_text(line: bytes) -> str:
    row = rows.suggestion(line)
    shown = {"question": one_line(str(row.get("question") or row.get("task_signature")), 150)}
    shown |= {key: one_line(str(row[key]), most) for key, most in _FIELDS.items() if row.get(key)}
    return f"{_RECIPE} {json.dumps(shown, ensure_ascii=False)}"


def _recipe_id(text: str) -> str:
    return "@recipe-" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
