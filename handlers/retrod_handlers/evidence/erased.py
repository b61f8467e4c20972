"""What the user has erased, kept only as salted hashes, so that it is not read in again."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from retrod_common import files
from retrod_common.text import flat

EVERY_PROJECT = ""

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|([nrt])|(?=[\"/]))")
_HINT_BYTES = 12
_PARITY = bytes(b"01"[byte.bit_count() % 2] for byte in range(256))


class _Text(msgspec.Struct, frozen=True):
    project: str
    size: int
    hint: str
    """One bit for each of its first bytes, so that few places in a text need to be hashed."""
    digest: str


class _Record(msgspec.Struct):
    salt: str = msgspec.field(default_factory=lambda: os.urandom(16).hex())
    texts: list[_Text] = []
    entries: set[str] = set()


def comparable(text: str | bytes) -> bytes:
    """The same bytes whatever the text's letter case, spacing, Unicode form and JSON escapes."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    text = unicodedata.normalize("NFKC", unescaped(text))
    return flat(text.casefold()).encode(errors="replace")


def unescaped(text: str) -> str:
    """The text without JSON's escapes, however often it was encoded."""
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(_character, text).replace("\\", "")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " " if escape[2] else ""


def _bits(data: bytes) -> str:
    return data.translate(_PARITY).decode()


class Erased:
    """Recognises erased texts and entries by their hashes."""

    def __init__(self, file: Path) -> None:
        self._file = file
        is_there = file.exists()
        self._record = files.read_json(file, _Record, 256 * files.MIB) if is_there else _Record()

    def add(self, project: str, texts: Iterable[str], entries: Iterable[tuple[str, str]]) -> None:
        """`entries` are pairs of a project and the id of an entry of its evidence."""
        record = self._record
        new = {
            _Text(project, len(data), _bits(data[:_HINT_BYTES]), self._of(data))
            for data in map(comparable, texts)
        }
        hashes = {self._of(":".join(entry).encode()) for entry in entries}
        record = _Record(record.salt, list({*record.texts, *new}), record.entries | hashes)
        files.replace_json(self._file, record)
        self._record = record

    def has_entry(self, project: str, entry_id: str) -> bool:
        entries = self._record.entries
        return bool(entries) and self._of(f"{project}:{entry_id}".encode()) in entries

    def is_in(self, project: str, text: str | bytes) -> bool:
        """Whether the text holds anything that was erased from this project."""
        return bool(self._record.texts) and any(self._spans(project, comparable(text)))

    def mask(self, project: str, text: str) -> str:
        """The text with a mark in place of each line that holds any part of anything erased."""
        if not self.is_in(project, text):
            return text
        lines, start = text.split("\n"), 0
        parts = list(map(comparable, lines))
        spans = list(self._spans(project, b" ".join(filter(None, parts))))
        for number, part in enumerate(parts):
            if any(first < start + len(part) and start < last for first, last in spans):
                lines[number] = "[erased]"
            start += len(part) + bool(part)
        return "\n".join(lines)

    def _spans(self, project: str, data: bytes) -> Iterator[tuple[int, int]]:
        bits = _bits(data)
        for erased in self._record.texts:
            start = bits.find(erased.hint) if erased.project in (project, EVERY_PROJECT) else -1
            while start >= 0:
                if self._of(data[start : start + erased.size]) == erased.digest:
                    yield start, start + erased.size
                start = bits.find(erased.hint, start + 1)

    def _of(self, data: bytes) -> str:
        return hashlib.sha256(self._record.salt.encode() + data).hexdigest()[:32]
