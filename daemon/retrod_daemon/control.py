"""Start and stop the daemon from another process."""

import os
import signal
import sys
from contextlib import suppress

from retrod_common.errors import RetrodError
from retrod_daemon import calls, client, environment, hook, locks
from retrod_daemon.home import Home

START_SECONDS = 60
STOP_SECONDS = 15


def command() -> list[str]:
    return [sys.executable, "-P", "-m", "retrod_cli", "run"]


def launch_record(home: Home) -> bytes:
    """How to start the daemon, in the form that the hook script reads from `home.launch`."""
    variables = [f"{name}={value}" for name, value in environment.kept().items()]
    parts = [str(home.crash_log), "\0".join(command()), "\0".join(variables)]
    return os.fsencode("\0\0".join(parts))


def running_pid(home: Home) -> int | None:
    return locks.holder(home.daemon_lock)


def is_ready(home: Home) -> bool:
    try:
        return client.ask_daemon(home, bytes(calls.health_ping()), 5) is not None
    except RetrodError:
        return False


def start(home: Home) -> int:
    """Start a detached daemon unless one runs, and return its process id once it is ready."""
    home.create()
    child = None if running_pid(home) else hook.spawn(launch_record(home))

    def settled() -> bool:
        nonlocal child
        if child and os.waitpid(child, os.WNOHANG)[0]:
            child = None
        return is_ready(home) or not (child or running_pid(home))

    if locks.poll(settled, START_SECONDS) and (pid := running_pid(home)):
        return pid
    last_words = home.crash_log.read_text().strip() if home.crash_log.exists() else ""
    if not last_words and not os.statvfs(home.state).f_bavail:
        last_words = f"The disk of {home.state} has no space left. Make room on it."
    raise RetrodError(f"The daemon did not start. {last_words or 'To see why, run: retrod run'}")


def stop(home: Home) -> int | None:
    """End the daemon, gracefully if it will, and return the process id that it had."""
    home.create()
    home.stopped.touch(0o600)
    pid = running_pid(home)
    if pid is not None:
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.kill(pid, signal_number)
            if locks.poll(lambda: running_pid(home) != pid, STOP_SECONDS):
                break
    return pid
