"""Make a command's process start sooner and hold less memory."""

import atexit
import gc
import importlib
import sys
import threading
from importlib.util import find_spec
from types import ModuleType

_M_ARENA_MAX = -8
# Many modules import these, structlog and platformdirs among them, and few commands use them.
_SELDOM_USED = ("asyncio", "difflib", "plistlib", "shutil", "subprocess", "tempfile")


def tune_process(arguments: list[str]) -> None:
    """Spare this process the time and memory that its libraries would spend for nothing."""
    # structlog loads these if it can, for features that we never use.
    unused = ["rich", "greenlet"]
    if "ui" not in arguments:
        unused.append("ssl")  # A model is called from a child process.
    if arguments == ["run"]:
        _share_one_heap()
        if any(map(find_spec, ["_sha2", "_sha256"])):
            unused.append("_hashlib")  # Python's own SHA-256 spares us OpenSSL's megabytes.
    for name in unused:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    for name in _SELDOM_USED:
        _import_on_use(name)
    # Tasks and lessons are many long-lived objects, which each collection would walk again.
    is_server = not {"run", "ui", "mcp"}.isdisjoint(arguments)
    gc.set_threshold(20_000 if is_server else 200_000)
    atexit.register(gc.freeze)


def _import_on_use(name: str) -> None:
    """Defer a module's import. Any later `import` would set off importlib's LazyLoader."""

    def load(attribute: str) -> object:
        with lock:
            if sys.modules.get(name) is placeholder:
                del sys.modules[name]
        return getattr(importlib.import_module(name), attribute)

    placeholder, lock = ModuleType(name), threading.Lock()
    vars(placeholder)["__getattr__"] = load
    sys.modules.setdefault(name, placeholder)


def _share_one_heap() -> None:
    """Have all threads use one heap: each of glibc's stays as large as its largest job."""
    import ctypes

    if hasattr(libc := ctypes.CDLL(None), "gnu_get_libc_version"):
        libc.mallopt(_M_ARENA_MAX, 1)
