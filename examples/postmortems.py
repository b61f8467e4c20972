"""An example handler: it turns each file in a repository's `postmortems/` into evidence.

To use it, copy it to `handlers/retrod_handlers/`, and add this to `Parts` in
`daemon/retrod_daemon/wiring.py`:

    @_handler("postmortems")
    def _postmortems_handler(self) -> Handler:
        from retrod_handlers.postmortems import Postmortems

        return Postmortems(self.deps)

Then, with a scratch RETROD_HOME, run `retrod learn` and `retrod pending` in a repository that has
a postmortem. `retrod_handlers/contract.py` says what a handler must promise. Handlers share a
process with the answers to hooks, so do heavy work through `child.call`. For tables of your own,
call `deps.db.migrate(owner, steps)`, and only ever append to `steps`.
"""

from retrod_common import files
from retrod_common.errors import BadFile
from retrod_handlers.contract import Context, Effect, HandlerDeps
from retrod_handlers.evidence.entry import prepare
from retrod_queue.jobs import Job, NewJob


class Postmortems:
    kind = "postmortems"

    def __init__(self, deps: HandlerDeps) -> None:
        self._deps = deps

    def scan(self, context: Context, event_id: str | None) -> list[NewJob]:
        # Every watched project is scanned on a timer, so queue nothing where this is not used.
        if not (context.project.root / "postmortems").is_dir():
            return []
        lane = self.kind
        return [NewJob(context.project.id, lane, self.kind, coalesce_key="", event_id=event_id)]

    def run(self, job: Job, context: Context) -> Effect:
        # The scope knows the pauses, the unwatched folders and `exclude`.
        root, scope = context.project.root, self._deps.scope(context.project)
        entries, problems = [], {}
        for file in root.glob("postmortems/*.md"):
            name = file.relative_to(root).as_posix()
            if not (files.is_inside(file, root) and scope.allows(name, file.lstat().st_mtime)):
                continue
            try:
                # This removes secrets. The id comes from `name`, so a second run adds no entry.
                # With `paths`, it is erased if the file is excluded later.
                text = files.read_text(file)
                entries.append(prepare(name, "session", file.stem, text, paths=(name,)))
            except BadFile as error:  # A link, a FIFO or a huge file: `retrod status` lists it.
                problems[error.path] = error.cause

        def store() -> None:
            self._deps.problems.report(job.project, self.kind, problems)
            for entry in entries:
                self._deps.evidence.put(job.project, entry)

        return store
