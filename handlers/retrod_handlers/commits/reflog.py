"""Find the commits that the user made during a span of a session.

The reflog says how each commit came to be here, so this works long after the session is over,
and whether the commit came from `git commit -q`, a script or a merge.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from retrod_common import checkouts
from retrod_common.git import git
from retrod_common.repository import Repository
from retrod_handlers.jobs import MadeCommit, SessionSpan

_FIRST_PAGE = 64
_REFLOGS = ("--walk-reflogs", "--format=%gD%x00%H%x00%ae%x00%gs")
_COMMITS_AS_MOVES = "--format=log@{%ct}%x00%H%x00%ae%x00commit"
# Moves to a commit that was made elsewhere or earlier. A rebase only copies work that is known.
_NOT_MADE_HERE = re.compile(
    r"(checkout|reset|clone|branch|fetch|push|rebase|initial pull)\b"
    r"|pull[^:]*\((?:start|pick|finish|continue|abort)\)"
    r"|(?:pull|merge|cherry-pick).*: fast-forward",
    re.IGNORECASE,
)


class _Move(NamedTuple):
    ref: str
    time: int
    hash: str
    author: str
    action: str


def made_during(span: SessionSpan, root: Path) -> list[MadeCommit]:
    is_gone = not os.path.isdir(span.worktree)
    folder = root if is_gone else Path(span.worktree)
    git_dir = checkouts.locate(folder).git_dir
    if git_dir is None:
        return []
    moves = _pages(folder, span.since, *_REFLOGS)
    if is_gone or not moves:
        # The reflog went with its worktree, or is turned off. The commits' dates must do.
        dated = _pages(folder, span.since, _COMMITS_AS_MOVES)
        moves += [move for move in dated if move.time >= int(span.since)]
    made: dict[str, tuple[str, MadeCommit]] = {}
    tips: dict[str, str] = {}
    for move in reversed(moves):
        # A script's update-ref gives no reason. Nor does the first entry of a new worktree.
        is_making = not _NOT_MADE_HERE.match(move.action) if move.action else move.ref in tips
        if is_making and _was_written_during(span, move, git_dir):
            amends = tips.get(move.ref) if move.action.startswith("commit (amend)") else None
            if amends or move.hash not in made:
                made[move.hash] = move.author, MadeCommit(move.hash, amends)
        tips[move.ref] = move.hash
    if not made:
        return []
    configured = Repository(folder).setting("user.email")
    own = {email.lower() for email in (configured, span.email) if email}
    return [commit for author, commit in made.values() if author.lower() in own or not own]


def _pages(folder: Path, since: float, *options: str) -> list[_Move]:
    """The moves of HEAD and the branches, the newest first, back to before `since`."""
    page = _FIRST_PAGE
    while len(moves := _log(folder, page, *options)) == page and moves[-1].time >= since - 1:
        page *= 8
    return moves


def _log(folder: Path, count: int, *options: str) -> list[_Move]:
    refs = ("--ignore-missing", "HEAD", "--branches", "--")
    moves = []
    for line in git(folder, "log", f"-{count}", "--date=unix", *options, *refs).split("\n")[:-1]:
        selector, commit, author, action = line.split("\0", 3)
        ref, _, time = selector.removesuffix("}").rpartition("@{")
        moves.append(_Move(ref, int(time), commit, author, action))
    return moves


def _was_written_during(span: SessionSpan, move: _Move, git_dir: Path) -> bool:
    try:
        # Finer than the reflog's whole seconds, and true even under GIT_COMMITTER_DATE.
        written = (git_dir / "objects" / move.hash[:2] / move.hash[2:]).stat().st_mtime
    except OSError:
        return int(span.since) <= move.time <= span.until
    return span.since <= written <= span.until
