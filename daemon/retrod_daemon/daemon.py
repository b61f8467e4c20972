"""The daemon's main loop: take the locks, catch up with the disk, then wait for work."""

import os
import signal
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Literal

import retrod_daemon
from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_common.times import HOUR
from retrod_daemon import (
    call_replies,
    client,
    control,
    environment,
    events,
    hook,
    locks,
    server,
    upkeep,
)
from retrod_daemon.app import Core
from retrod_daemon.home import Home
from retrod_daemon.hook_replies import HookReplies
from retrod_daemon.restart_checks import Reason, RestartChecks
from retrod_daemon.watcher import LESSONS, Watcher
from retrod_daemon.watches import FolderChange, Watches
from retrod_handlers import jobs

TICK_SECONDS = 20
SCANS_PER_INTERVAL = 50
SCANS_PER_TURN = 50
FIRST_SEARCH_SECONDS, LAST_SEARCH_SECONDS = 5, 300
# A long spool is read in turns with everything else, such as a request to stop.
DRAIN_SECONDS = 2
# Lets a writer finish a small file, and gathers the several events of one write.
GATHER_SECONDS = 0.002
# git fills in a new worktree a moment after it makes the folder that tells us about it.
SECOND_LOOK_SECONDS = 1.0

Message = FolderChange | Literal["look", "stop"]
_RESTARTS = ("upgraded", "reconfigured", "damaged")


def run(home: Home) -> None:
    """Run until told to stop. After an upgrade, new settings or damage, start over."""
    home.create()
    # Someone asking whether a daemon runs holds this lock for an instant.
    lock = locks.poll(lambda: locks.try_lock(home.daemon_lock), 0.5)
    if lock is None:
        pid = control.running_pid(home)
        raise RetrodError(f"A daemon is already running (pid {pid}). To end it, run: retrod stop")
    locks.sign(lock)
    while locks.poll(lambda: locks.try_lock(home.writer_lock), TICK_SECONDS) is None:
        _notify_systemd(f"EXTEND_TIMEOUT_USEC={2 * TICK_SECONDS * 10**6}")
    variables = os.environ | environment.kept()
    os.environ.update(variables)  # Paths are absolute now, so the folder can change.
    os.chdir(home.state)
    # A hook's request must not wait long for a job's thread to let go of the interpreter.
    sys.setswitchinterval(0.0005)
    if Daemon(home).run() in _RESTARTS:
        os.execve(sys.executable, control.command(), variables | {hook.UNATTENDED: "1"})


def _is_unattended() -> bool:
    """Whether nobody is there to read an error. It is then better to go on giving lessons."""
    is_service = "NOTIFY_SOCKET" in os.environ or "retrod" in os.environ.get("XPC_SERVICE_NAME", "")
    return is_service or hook.UNATTENDED in os.environ


class Daemon:
    """Joins the core, the watcher and the socket, and runs the loop that reacts to them."""

    def __init__(self, home: Home) -> None:
        self._inbox: SimpleQueue[Message] = SimpleQueue()
        self._watches = Watches(self._inbox.put)
        self._watcher = Watcher(self._watches)
        wake = partial(self._inbox.put, "look")
        core = self._core = Core(home, self._watcher, wake, tolerates_bad_config=_is_unattended())
        self._restart_checks = RestartChecks(core)
        self._scans_due: dict[str, float] = {}
        self._missed_since: dict[str, float] = {}
        self._tidy_due = 0.0
        self._answers = HookReplies(core, self._watcher.events_at)

    def run(self) -> Reason:
        core, home = self._core, self._core.home
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: self._inbox.put("stop"))
        core.workers.start()
        self._watches.add("config", Path(os.path.realpath(home.config)).parent)
        listener = server.Server(home, self._answer)
        home.starting.unlink(missing_ok=True)
        home.stopped.unlink(missing_ok=True)
        log.info("daemon.started", pid=os.getpid(), version=retrod_daemon.__version__)
        _notify_systemd("READY=1")

        messages: list[Message] = []
        while not (reason := "stopped" if "stop" in messages else self._restart_checks.change()):
            try:
                self._step(messages)
            except Exception:
                # Most likely a full disk. The spool stays, and scans find what the hints were for.
                log.exception("daemon.step_failed")
                self._scans_due.clear()
                time.sleep(1)
            self._heartbeat()
            messages = self._receive()

        if reason == "stopped":
            _notify_systemd("STOPPING=1")
        elif reason in _RESTARTS and (starting := locks.try_lock(home.starting)) is not None:
            os.set_inheritable(starting, True)  # Hooks wait for whoever holds this.
        log.info("daemon.stopping", reason=reason)
        listener.finish(leave_socket=reason == "displaced")
        core.close()
        return reason

    def _answer(self, request: bytes, connection: server.Connection) -> None:
        try:
            if request.startswith(events.PREFIX):
                connection.send(hook.WORKING)
                self._answers.answer(request, connection.finish_with)
            elif self._core.is_capture_blocked() and not self._core.config_file.problem():
                connection.finish_with(client.RESTARTING)
            elif request:
                connection.finish_with(call_replies.answer(self._core, request, connection.send))
        finally:
            self._inbox.put("look")

    def _step(self, messages: list[Message]) -> None:
        core, now = self._core, time.monotonic()
        self._react([message for message in messages if isinstance(message, FolderChange)])
        if not core.spool_consumer.drain(DRAIN_SECONDS):
            self._inbox.put("look")
        core.model.queue_due()
        self._scan_due_projects(now)
        if now >= self._tidy_due:
            self._tidy_due = now + HOUR
            upkeep.tidy(core)

    def _scan_due_projects(self, now: float) -> None:
        """Scan some of the projects that are due.

        At a start all are, and other work must not wait.
        """
        core = self._core
        projects = {project.id: project for project in core.registry.all()}
        for forgotten in self._scans_due.keys() - projects.keys():
            del self._scans_due[forgotten]
        due = [each for each in projects.values() if now >= self._scans_due.get(each.id, 0)]
        core.registry.record_identities(due[:SCANS_PER_TURN])
        for project in due[:SCANS_PER_TURN]:
            if project.is_there:
                self._missed_since.pop(project.id, None)
                self._scans_due[project.id] = self._book_scan(now)
                core.scan(project, jobs.TIMER_EVENT)
            else:
                # No watch can say when it is back, so it is looked for, less and less often.
                missed = now - self._missed_since.setdefault(project.id, now)
                wait = min(max(missed, FIRST_SEARCH_SECONDS), LAST_SEARCH_SECONDS)
                self._scans_due[project.id] = now + wait
        if due[SCANS_PER_TURN:]:
            self._inbox.put("look")

    def _book_scan(self, now: float) -> float:
        """The time of a project's next scan. Scans are spaced, so that idle work has a ceiling."""
        interval = self._core.config.scan_seconds
        gap, soonest = interval / SCANS_PER_INTERVAL, now + interval
        free = max(self._scans_due.values(), default=0) + gap
        return min(max(soonest, free), soonest + gap * len(self._scans_due))

    def _react(self, changes: list[FolderChange]) -> None:
        by_owner = defaultdict(list)
        for change in changes:
            by_owner[change.owner].append(change)
        for folder, names in self._watcher.lesson_files(by_owner.pop(LESSONS, [])).items():
            self._core.library.refresh(folder, names)
            if compiles := self._core.trap_indexes.jobs_for(folder, names):
                self._core.submit(*compiles)
        for owner, own_changes in by_owner.items():
            if project := self._core.registry.get(owner):
                new_jobs = self._watcher.jobs_for(project, own_changes)
                if new_jobs is None:
                    self._scans_due[owner] = time.monotonic() + SECOND_LOOK_SECONDS
                    self._core.scan(project)
                elif new_jobs:
                    self._core.submit(*new_jobs)

    def _receive(self) -> list[Message]:
        """Wait for a message or for the next timer, and return all that has arrived."""
        next_scan = min(self._scans_due.values(), default=float("inf")) - time.monotonic()
        seconds = min(TICK_SECONDS, _watchdog_seconds() or TICK_SECONDS, next_scan)
        messages: list[Message] = []
        with suppress(Empty):
            messages.append(self._inbox.get(timeout=max(seconds, 0)))
            time.sleep(GATHER_SECONDS)
        return messages + [self._inbox.get() for _ in range(self._inbox.qsize())]

    def _heartbeat(self) -> None:
        if self._core.workers.is_alive() and self._watches.is_alive():
            _notify_systemd("WATCHDOG=1")


def _notify_systemd(state: str) -> None:
    """Tell systemd how the daemon is doing. Without systemd, nothing is sent."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def _watchdog_seconds() -> float | None:
    """How often systemd must hear from us, with room to spare."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    return int(microseconds) / 3e6 if microseconds.isdigit() else None
