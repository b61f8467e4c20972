"""Turn commits into entries of evidence. It writes nothing, and child processes import it."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from posixpath import dirname

from msgspec.structs import replace

from retrod_common.git import GitError
from retrod_common.repository import Commit, Repository
from retrod_common.text import clip, first_few
from retrod_handlers.commits import diffs, messages, ranking
from retrod_handlers.commits.definitions import declared
from retrod_handlers.commits.diffs import Role, role
from retrod_handlers.commits.messages import Templates
from retrod_handlers.commits.ranking import PatchShape
from retrod_handlers.evidence.entry import Evidence, evidence_id
from retrod_handlers.evidence.scope import CaptureScope, RepositoryScrubber, safe_name

MOST_KEPT = 2000
"""Of one reading of the history."""
RECENT_COMMITS = 10_000
"""How far back the history is read when no date is given."""
_MOST_PATCHES = 3000
_WIDEST_PATCH = 200
_LINES_A_FILE = 20
"""The guess for a patch that is not read."""
_FOR_TEMPLATES = 200
_LONGEST_SUBJECT = 110
_LONGEST_MESSAGE = 2000
_MOST_PATHS = 20
_FILES_NAMED = 5
_WITH_FILES = ("--no-walk=unsorted", "--raw", "-c", "--no-renames")


@dataclass
class _Candidate:
    commit: Commit
    noise: str
    merit: float
    reverts: str = ""
    digest: str = ""
    hint: str = ""
    """What its patch has in common with others, which its subject may not say."""
    hint_blobs: tuple[str, ...] = ()
    """The file that the hint quotes, before and after."""


def of_history(
    scope: CaptureScope, revisions: Sequence[str], since: float | None
) -> list[Evidence]:
    """The best of the commits that `revisions` reach."""
    repository = Repository(scope.project.root)
    if since is None:
        hashes = repository.hashes(revisions, f"--max-count={RECENT_COMMITS}")
    else:
        # Not git's `--since`, which stops at the first commit with a wrong clock.
        dated = repository.hashes(revisions, "--timestamp")
        pairs = zip(dated[::2], dated[1::2], strict=True)
        hashes = [name for date, name in pairs if int(date) >= int(since)]
    return _entries(scope, hashes, MOST_KEPT) if hashes else []


def of_commits(scope: CaptureScope, hashes: Sequence[str], is_new: bool = False) -> list[Evidence]:
    """An entry for each of these commits that the repository has, and that may be kept.

    `is_new` says that they were written while capture was on, which is finer than their dates.
    """
    return _entries(scope, hashes, len(hashes), is_new)


def entry(commit: Commit, scrubber: RepositoryScrubber, templates: Templates) -> Evidence:
    """What the message and the file names give."""
    changed = [change.path for change in commit.changes]
    paths = sorted((path for path in changed if not scrubber.hides(path)), key=role)
    paths = [path for path in paths if role(path) < Role.CHANGELOG] or paths
    message = scrubber.text(commit.message.replace("\r\n", "\n"), 4 * _LONGEST_MESSAGE, changed)
    subject = messages.subject(message) or "(no message)"
    shown = tuple(map(safe_name, paths[:_MOST_PATHS]))
    files = f"Files: {first_few([*shown, *paths[_MOST_PATHS:]], _FILES_NAMED)}" if shown else ""
    said = clip(f"{subject}\n{templates.body(message)}".strip(), _LONGEST_MESSAGE)
    return Evidence(
        id=evidence_id(commit.hash),
        kind="commit",
        title=clip(templates.headline(message), _LONGEST_SUBJECT),
        text=f"{said}\n{files}".strip(),
        when=commit.written,
        key=evidence_id(repr((commit.identity, sorted(changed)))),
        commits=(commit.hash,),
        paths=shown,
    )


def _entries(
    scope: CaptureScope, hashes: Sequence[str], most: int, is_new: bool = False
) -> list[Evidence]:
    repository, scrubber = Repository(scope.project.root), RepositoryScrubber(scope.exclude)
    latest = list(repository.log(["HEAD"], f"--max-count={_FOR_TEMPLATES}"))
    allowed = (c for c in _read(repository, hashes) if _is_allowed(c, scope, is_new))
    found = _candidates(repository, allowed, scrubber, latest[0].committed if latest else 0)
    best = heapq.nlargest(max(most, _MOST_PATCHES), found, key=lambda each: each.merit)
    templates = Templates([*latest, *(each.commit for each in best)])
    best = _with_reverts(repository, best, scope)
    _weigh(repository, best, scrubber, templates)
    kept = heapq.nlargest(most, best, key=lambda each: each.merit)
    public = diffs.public_blobs(repository, (blob for each in kept for blob in each.hint_blobs))
    entries = []
    for each in kept:
        plain = entry(each.commit, scrubber, templates)
        has_hint = each.hint and public.issuperset(each.hint_blobs)
        hint = f" [{scrubber.text(each.hint, _LONGEST_SUBJECT)}]" if has_hint else ""
        entries.append(
            replace(
                plain,
                title=plain.title + hint,
                key=each.digest or plain.key,
                score=ranking.score(each.merit),
                about={"reverts": each.reverts} if each.reverts else {},
                state="set_aside" if each.noise else "pending",
                reason=each.noise,
            )
        )
    return entries


def _read(repository: Repository, hashes: Collection[str]) -> Iterator[Commit]:
    """The commits with their files, where this clone can tell: it may be shallow or partial."""
    left, cut = dict.fromkeys(hashes), repository.shallow_ends()
    # If the cause of a failure is not a missing tree, the next call fails too.
    with suppress(GitError):
        for commit in repository.log([name for name in left if name not in cut], *_WITH_FILES):
            left.pop(commit.hash, None)
            yield commit
    if left:
        yield from repository.log(left, "--no-walk=unsorted")


def _is_allowed(commit: Commit, scope: CaptureScope, is_new: bool) -> bool:
    """A message can tell of any of its files, so one in a folder that was off is enough."""
    times = {commit.written, commit.committed}
    if not scope.allows_commit(*times):
        return is_new
    folders = {dirname(change.path) for change in commit.changes}
    return all(scope.is_on(f"./{folder}", when) for folder in folders for when in times)


def _candidates(
    repository: Repository, commits: Iterable[Commit], scrubber: RepositoryScrubber, now: int
) -> Iterator[_Candidate]:
    names_now = {path.rpartition("/")[2] for path in repository.files()}
    for commit in commits:
        paths = [change.path for change in commit.changes if not scrubber.hides(change.path)]
        noise = ranking.noise(commit, paths)
        merit = 0 if noise else ranking.merit(commit, paths, names_now, now)
        yield _Candidate(commit, noise, merit)


def _with_reverts(
    repository: Repository, candidates: list[_Candidate], scope: CaptureScope
) -> list[_Candidate]:
    """Note what each reverts. The revert of a commit from a pause would repeat it, and goes."""
    named = [messages.reverted(each.commit.message) for each in candidates]
    full = repository.resolve(set(filter(None, named)))
    undone = {c.hash: c for c in repository.log(full.values(), "--no-walk")} if full else {}
    paused = {name for name, c in undone.items() if not scope.allows_commit(c.written, c.committed)}
    for each, name in zip(candidates, named, strict=True):
        each.reverts = full.get(name, "")
        each.merit *= ranking.UNDONE if each.commit.hash in undone else 1
    return [each for each in candidates if each.reverts not in paused]


def _weigh(
    repository: Repository,
    candidates: list[_Candidate],
    scrubber: RepositoryScrubber,
    templates: Templates,
) -> None:
    """Read the candidates' patches, and correct their merits."""
    commits = (each.commit for each in candidates if each.merit)
    narrow = [commit.hash for commit in commits if 0 < len(commit.changes) <= _WIDEST_PATCH]
    shapes = {
        name: ranking.shape(hunks) for name, hunks in diffs.read(repository, narrow, scrubber)
    }
    calls = ranking.recurring(shapes.values())
    # The project's own helpers tell of a convention. A library's seldom do.
    helpers = declared(repository, calls)
    for each in candidates:
        commit = each.commit
        shape = shapes.get(commit.hash) or PatchShape(lines=_LINES_A_FILE * len(commit.changes))
        if shape.replacement:
            each.hint = f"{shape.replacement} in {len(shape.replaced_in)} files"
            each.hint_blobs = shape.replaced_in[0].blobs
        elif shared := sorted(helpers.intersection(shape.called)):
            helper = max(shared, key=calls.__getitem__)
            each.hint, each.hint_blobs = f"+{helper}", shape.called[helper].blobs
        is_vague = templates.is_vague(templates.headline(commit.message))
        each.merit *= ranking.weight(shape, recurs=bool(each.hint), is_vague=is_vague)
        each.digest = shape.digest
        # git lists the files that both sides of a merge changed, even if they merged cleanly.
        if commit.is_merge and commit.hash in shapes and not shape.digest:
            each.noise, each.merit = ranking.EMPTY_MERGE, 0
