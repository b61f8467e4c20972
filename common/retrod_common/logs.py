"""Structured logs: one JSON object per line, with a stable event name, rotated by size.

structlog is imported for the first event, since most commands log nothing.
"""

import io
import json
import os
import threading
from collections.abc import Callable, Mapping, MutableMapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from retrod_common import files
from retrod_common.redact import redact

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

job_fields: ContextVar[Mapping[str, object]] = ContextVar("job_fields")
"""What names the job that this thread runs. Each of its events carries them."""


class _LazyLogger:
    def __init__(self) -> None:
        self.setup: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def __getattr__(self, level: str) -> Any:
        import structlog

        with self._lock:
            if self.setup:
                self.setup()
                self.setup = None
        return getattr(structlog.get_logger(), level)


_logger = _LazyLogger()
log = cast("FilteringBoundLogger", _logger)


def start(file: Path, level: str, megabytes: float, older_files: int) -> ExitStack:
    """Send events to the file. Only the holder of the writer lock may. Close the result."""
    opened, size = ExitStack(), int(megabytes * files.MIB)
    _logger.setup = partial(_configure, opened, file, level, size, older_files)
    return opened


def _configure(opened: ExitStack, file: Path, level: str, size: int, older_files: int) -> None:
    import logging.handlers

    import structlog

    class PrivateFile(logging.handlers.RotatingFileHandler):
        def _open(self) -> io.TextIOWrapper:
            files.make_private_folder(file.parent)
            return open(file, "a", opener=partial(os.open, mode=0o600))

    handler = PrivateFile(file, maxBytes=size, backupCount=older_files, delay=True)
    opened.callback(handler.close)
    logger = logging.Logger("retrod")
    logger.addHandler(handler)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", key="time"),
            structlog.processors.format_exc_info,
            _render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: logger,
    )


def _render(_logger: object, _method: str, fields: MutableMapping[str, Any]) -> str:
    line = {key: fields.pop(key) for key in ("time", "level", "event")}
    for key, value in {**job_fields.get({}), **fields}.items():
        if value is not None:
            line[key] = redact(value) if isinstance(value, str) else value
    return json.dumps(line, default=str)
