"""The daemon's socket: one request per connection, each on a thread of its own."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from select import select
from typing import Any

from retrod_common.logs import log
from retrod_daemon import hook, locks
from retrod_daemon.home import Home

LARGEST_REQUEST = hook.LARGEST_PAYLOAD + (1 << 16)
FINISH_SECONDS = 3


class Connection(socketserver.StreamRequestHandler):
    timeout = 30
    server: "Server"

    def handle(self) -> None:
        with suppress(ConnectionError, TimeoutError):
            self.server.answer(self.rfile.read(LARGEST_REQUEST), self)

    def send(self, data: bytes) -> bool:
        """Send data. False if the other side has hung up, as a hook does when its time is over."""
        try:
            self.connection.sendall(data)
        except OSError:
            return False
        return True

    def finish_with(self, data: bytes) -> bool:
        """Send, and let the other side go on while this thread does its bookkeeping."""
        was_sent = not data or self.send(data)
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
        return was_sent


class Server(socketserver.ThreadingUnixStreamServer):
    """Answers requests in the background for as long as the process lives."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, home: Home, answer: Callable[[bytes, Connection], None]) -> None:
        self.answer = answer
        self._socket_file = home.socket
        self._open: set[object] = set()
        home.socket.unlink(missing_ok=True)
        with home.socket_address() as address:
            super().__init__(address, Connection)
        home.socket.chmod(0o600)
        threading.Thread(target=self.serve_forever, args=[None], name="accept", daemon=True).start()

    def finish(self, leave_socket: bool) -> None:
        """Take no more requests, and give those under way a moment to be answered."""
        if not leave_socket:
            self._socket_file.unlink(missing_ok=True)
        locks.poll(lambda: not self._open and not select([self], [], [], 0)[0], FINISH_SECONDS)

    def process_request(self, request: Any, client_address: Any) -> None:
        self._open.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        super().close_request(request)
        self._open.discard(request)

    def handle_error(self, *_: object) -> None:
        log.exception("request.failed")
