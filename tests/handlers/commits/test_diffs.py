import pytest

from retrod_common.repository import Repository
from retrod_handlers.commits import diffs
from retrod_handlers.evidence.scope import RepositoryScrubber


@pytest.mark.parametrize("block", [1, 7, 100, 2500, 1 << 16])
def test_hunks_are_the_same_wherever_a_block_ends(repo, monkeypatch, block):
    monkeypatch.setattr(diffs, "_BLOCK", block)
    lines = ["naïve = 1", "x" * 1998, "y" * 1999, "z" * 9000, "last = 2"]
    first = repo.commit("First", {"a.py": "\n".join(lines)})
    second = repo.commit("Second", {"b.py": "b = 1\n"})
    found = diffs.read(Repository(repo.path), [first, second], RepositoryScrubber(()))
    assert [(name, hunk.path, hunk.side("+")) for name, hunks in found for hunk in hunks] == [
        (first, "a.py", [*lines[:2], "[long line]", "[long line]", lines[-1]]),
        (second, "b.py", ["b = 1"]),
    ]
