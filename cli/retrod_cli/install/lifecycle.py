"""Start and stop the daemon, through the service manager where that runs it."""

import json
from contextlib import suppress
from typing import Any

import retrod_daemon
from retrod_cli.install import services
from retrod_common.errors import RetrodError
from retrod_daemon import calls, client, control, locks
from retrod_daemon.home import Home

ANSWER_SECONDS = 5


def start(home: Home) -> int:
    """Start the daemon, replacing one of another version, and return its id once it is ready."""
    from retrod_daemon import config

    if pid := control.running_pid(home):
        if identity_once_ready(home).get("version") == retrod_daemon.__version__:
            return pid
        stop(home)
    service = services.in_charge(home)
    if service is None:
        return control.start(home)
    config.load(home.config)  # A manager would only say that the service failed.
    home.create()
    service.start()
    if locks.poll(lambda: control.is_ready(home), control.START_SECONDS) and (
        pid := control.running_pid(home)
    ):
        return pid
    raise RetrodError("The daemon did not start. To see why, run: retrod doctor")


def stop(home: Home) -> int | None:
    """End the daemon, and return the process id that it had."""
    pid = control.running_pid(home)
    if service := services.in_charge(home):
        service.stop()
    return (control.stop(home) if home.state.is_dir() else None) or pid


def identity(home: Home) -> dict[str, Any]:
    """The running daemon's `environment.identity()`; empty if it does not say."""
    with suppress(RetrodError, OSError):
        answer = client.ask_daemon(home, bytes(calls.health_identity()), ANSWER_SECONDS)
        return dict(json.loads(answer or b"{}").get("result", {}))
    return {}


def identity_once_ready(home: Home) -> dict[str, Any]:
    # A daemon opens its socket last.
    locks.poll(lambda: home.socket.exists() or not control.running_pid(home), control.START_SECONDS)
    locks.poll(lambda: not control.running_pid(home) or control.is_ready(home), ANSWER_SECONDS)
    return identity(home)
