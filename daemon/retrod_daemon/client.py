"""Make a call: through the socket when a daemon runs, and in this process when none does.

Every command imports this, so it loads nothing heavy until it has to stand in for the daemon.
"""

import _socket
import contextlib
import errno
import json
import os
from collections.abc import Callable
from typing import TypeVar, cast

from retrod_common.errors import RetrodError
from retrod_daemon import locks
from retrod_daemon.calls import Call
from retrod_daemon.home import Home

T = TypeVar("T")

PATIENCE = 30.0
BUSY_SECONDS = 60.0
RESTARTING = b"restarting\n"
"""The answer of a daemon that must take up new settings first."""

OnProgress = Callable[[bytes], object]
"""Takes each line of progress that comes before the answer."""


def stand_in_here(home: Home, request: bytes, report: OnProgress) -> bytes | None:
    """Answer in the daemon's place; None while someone else holds the writer lock."""
    home.create()
    if (lock := locks.try_lock(home.writer_lock)) is None:
        return None
    try:
        from retrod_daemon import call_replies
        from retrod_daemon.app import Core

        with contextlib.closing(Core(home)) as core:
            return call_replies.answer(core, request, report)
    finally:
        os.close(lock)


def stand_in_elsewhere(home: Home, request: bytes, report: OnProgress) -> bytes | None:
    """Answer in a short-lived child process, for a caller that lives long and must stay small."""
    from retrod_common import child

    return child.call(stand_in_here, home, request, len)


def call(
    home: Home,
    call: Call[T],
    patience: float | None = PATIENCE,
    on_progress: Callable[..., None] = lambda **_: None,
    stand_in: Callable[[Home, bytes, OnProgress], bytes | None] = stand_in_here,
) -> T:
    """The call's result as plain JSON values. `patience` limits the wait for a daemon's reply."""
    request = bytes(call)

    def report(line: bytes) -> None:
        on_progress(**json.loads(line)["progress"])

    try:
        answer = locks.poll(
            lambda: ask_daemon(home, request, patience, report) or stand_in(home, request, report),
            BUSY_SECONDS,
        )
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EACCES, errno.EROFS):
            raise
        raise RetrodError(
            f"{home.state} cannot be used ({error.strerror}). In an agent's sandbox, run the"
            " command from your own terminal; otherwise check the folder's permissions."
        ) from None
    if answer is None:
        raise RetrodError("Another retrod command is still at work. Try again when it is done.")
    reply = json.loads(answer)
    if "error" in reply:
        raise RetrodError(reply["error"])
    return cast(T, reply["result"])


def ask_daemon(
    home: Home, request: bytes, patience: float | None, report: OnProgress = len
) -> bytes | None:
    """The daemon's answer; None when no daemon is listening."""
    received = bytearray()
    with contextlib.closing(_socket.socket(_socket.AF_UNIX)) as connection:
        connection.settimeout(patience)
        try:
            with home.socket_address() as address:
                connection.connect(address)
            connection.sendall(request)
            connection.shutdown(_socket.SHUT_WR)
            while chunk := connection.recv(1 << 18):
                received += chunk
                while received.startswith(b'{"progress"') and (end := received.find(b"\n") + 1):
                    report(bytes(received[:end]))
                    del received[:end]
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            return None
        except (TimeoutError, BlockingIOError):
            step = "Run: retrod stop; retrod start"
            raise RetrodError(f"The daemon does not answer. {step}") from None
        except ConnectionError:
            received.clear()
    if not received.endswith(b"\n"):
        raise RetrodError("The daemon stopped before it answered. Run the command again.")
    return None if received == RESTARTING else bytes(received)
