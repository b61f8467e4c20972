"""The jobs that turn commits into evidence: those of the history, and those of a session."""

from functools import partial

import msgspec

from retrod_common import checkouts, child
from retrod_common.errors import RetrodError
from retrod_common.repository import Repository
from retrod_handlers import jobs
from retrod_handlers.commits import entries, reflog
from retrod_handlers.commits.store import CommitStore
from retrod_handlers.contract import Context, Effect, HandlerDeps
from retrod_handlers.jobs import MadeCommit, SessionSpan
from retrod_queue.jobs import Job, NewJob

_WORTH_A_PROCESS = 20
"""Fewer commits are read in less time than a child process takes to start."""


class History:
    """Reads every author's commits on the current branch, less those of earlier readings."""

    kind = "history"

    def __init__(self, deps: HandlerDeps, commits: CommitStore) -> None:
        self._deps, self._commits = deps, commits

    def learn(self, context: Context, since: float | None) -> list[NewJob]:
        return [jobs.history(context.project, since)]

    def run(self, job: Job, context: Context) -> Effect | None:
        project, since = context.project, job.payload["since"]
        if project.state != "watched" or checkouts.locate(project.root).git_dir is None:
            return None
        known = [f"^{tip}" for tip in self._commits.tips(project.id, since)]
        repository = Repository(project.root)
        if not (new := repository.hashes(["HEAD", *known], f"--max-count={_WORTH_A_PROCESS}")):
            return None
        read = partial(entries.of_history, self._deps.scope(project), [new[0], *known], since)
        found = read() if len(new) < _WORTH_A_PROCESS else child.call(read.func, *read.args)
        self._commits.add(project.id, found)
        if repository.shallow_ends():
            return None  # It may be deepened.
        return partial(self._commits.note_tip, project.id, new[0], since)


class CommitReader:
    """Records one commit that was made in a session."""

    kind = "commit"

    def __init__(self, deps: HandlerDeps, commits: CommitStore) -> None:
        self._deps, self._commits = deps, commits

    def run(self, job: Job, context: Context) -> None:
        made, project = msgspec.convert(job.payload, MadeCommit), context.project
        if self._commits.unread(project.id, [made.hash]):
            commit = next(Repository(project.root).log([made.hash], "--no-walk"), None)
            if commit is None:
                cause = f"Commit {made.hash} cannot be read in {project.root}."
                raise RetrodError(f"{cause} Is the folder there?")
            # An amend or a cherry-pick can carry work that was done during a pause.
            is_new = not made.amends and commit.written == commit.committed
            found = entries.of_commits(self._deps.scope(project), [made.hash], is_new)
            self._commits.add(project.id, found)
        if made.amends:
            self._commits.replace(project.id, made.amends, made.hash)


class Diffs:
    """Clears a kind of job that may still be queued from before diffs were read on demand."""

    kind = "diffs"

    def run(self, job: Job, context: Context) -> None:
        return None


class SessionCommits:
    """Finds the commits that the user made during a session, and queues a job for each."""

    kind = "session-commits"

    def __init__(self, submit: jobs.Submit) -> None:
        self._submit = submit

    def run(self, job: Job, context: Context) -> Effect:
        span = msgspec.convert(job.payload, SessionSpan)
        made = reflog.made_during(span, context.project.root)
        return lambda: self._submit(*(jobs.commit(context.project, m, job.event_id) for m in made))
