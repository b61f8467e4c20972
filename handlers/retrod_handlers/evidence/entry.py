"""One entry of evidence, and its draft. Child processes import this, so it stays light."""

import hashlib
from typing import Any, Literal

import msgspec

from retrod_common.redact import without_private
from retrod_common.redact_broadly import redact_broadly
from retrod_common.text import clip, flat
from retrod_handlers.evidence.kinds import Kind

LONGEST_TITLE = 500
LONGEST_TEXT = 8000
STRONG = 0.5
"""The score of an entry that is as likely as not to matter."""

EvidenceState = Literal["pending", "set_aside", "resolved"]

_LONGEST_DRAFT = 4000
_MOST_PATHS = 8


class Evidence(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    title: str
    """The one line that a model skims."""
    text: str
    """What it is shown if it asks for more."""
    when: float = 0
    key: str = ""
    """Entries of one kind that share a key are the same words or error, and are skimmed as one."""
    commits: tuple[str, ...] = ()
    """Full hashes, the oldest first."""
    paths: tuple[str, ...] = ()
    score: float = STRONG
    """From 0 to 1: how likely it is to hold a lesson."""
    requires: Literal["", "lesson", "severe"] = ""
    """`lesson`: one, or an explicit reason for none. `severe`: one of high or critical severity."""
    about: dict[str, str] = {}
    """Where it came from, such as `session`, `branch`, `executor`, `category` or `task`."""
    state: EvidenceState = "pending"
    reason: str = ""
    """Why it was set aside, or what came of it."""

    @property
    def occasion(self) -> str:
        """The session or commit in which it happened. Recurrence counts distinct occasions."""
        return self.about.get("session") or (self.commits[-1] if self.commits else self.id)

    @property
    def is_from_git(self) -> bool:
        return self.kind == "commit" and bool(self.commits) and "source" not in self.about


def evidence_id(source: str) -> str:
    """Derive an entry's id from its source, so that adding it twice is harmless."""
    return "e" + hashlib.sha256(source.encode(errors="replace")).hexdigest()[:11]


def prepare(source: str, kind: Kind, title: str, text: str, **fields: Any) -> Evidence:
    """Evidence that is safe to store."""
    title, text = clean(title, LONGEST_TITLE), clean(text, LONGEST_TEXT)
    return Evidence(id=evidence_id(source), kind=kind, title=title, text=text, **fields)


def clean(text: str, limit: int) -> str:
    """Remove secrets and private text, and only then clip: clipping could disguise them."""
    return clip(redact_broadly(without_private(text)), limit)


class EvidenceDraft(msgspec.Struct, omit_defaults=True):
    """An entry while its session is still being read. Everything in it has been scrubbed."""

    source: str
    """The same for every copy of the records that it comes from."""
    kind: Kind
    title: str
    sections: dict[str, str]
    """The parts of its text, by their labels."""
    key: str = ""
    score: float = STRONG
    requires: Literal["", "lesson", "severe"] = ""
    paths: list[str] = []
    about: dict[str, str] = {}
    when: float = 0

    def evidence(self, **about: str) -> Evidence:
        return Evidence(
            id=evidence_id(self.source),
            kind=self.kind,
            # Joining lines could put a secret next to its label for the first time.
            title=clean(flat(self.title), LONGEST_TITLE),
            text=_fit({label: text for label, text in self.sections.items() if text}),
            when=self.when,
            key=self.key,
            paths=tuple(self.paths[:_MOST_PATHS]),
            score=self.score,
            requires=self.requires,
            about={name: value for name, value in (self.about | about).items() if value},
        )


def _fit(sections: dict[str, str]) -> str:
    """Join the sections, shortening the longest so that the last, the explanation, is kept."""
    longest = _LONGEST_DRAFT
    while True:
        text = "\n\n".join(
            f"{label}:\n{body[:longest]}{'…' * (len(body) > longest)}"
            for label, body in sections.items()
        )
        if len(text) <= _LONGEST_DRAFT:
            return text
        longest = longest * 9 // 10
