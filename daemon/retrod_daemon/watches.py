"""Watch single folders for changes, with a fixed number of threads however many there are."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from watchdog import events

from retrod_common.logs import log

if TYPE_CHECKING:
    from watchdog.observers.api import BaseObserver, ObservedWatch
    from watchdog.observers.inotify_c import InotifyEvent, InotifyFD, WatchDescriptor


MOST_STREAMS = 8

_KINDS: list[type[events.FileSystemEvent]] = [
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.FileModifiedEvent,
    events.EventsLostEvent,
]


class FolderChange(NamedTuple):
    owner: str
    path: Path | None
    """None when the kernel dropped events, and anything may have changed."""
    is_folder: bool


OnChange = Callable[[FolderChange], None]


class Watches:
    """Reports changes to each folder's own entries, and the loss of the folder itself."""

    def __init__(self, report: OnChange, platform: str = sys.platform) -> None:
        self._source = _Inotify(report) if platform == "linux" else _Streams(report)
        self._inodes: dict[Path, int] = {}
        self._refused: set[Path] = set()

    def add(self, owner: str, folder: Path) -> None:
        """Watch the folder that is at this path now, if there is one."""
        try:
            inode = os.lstat(folder).st_ino
            if self._inodes.get(folder) != inode:
                self.remove(folder)
                if folder.is_dir() and not folder.is_symlink():
                    self._source.add(owner, folder)
                    self._inodes[folder] = inode
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            self.remove(folder)
        except (OSError, RuntimeError) as error:
            # Out of watches or threads. The timed scan still finds every change.
            if folder not in self._refused:
                self._refused.add(folder)
                log.warning("watch.refused", folder=str(folder), error=str(error))

    def is_refused(self, folder: Path) -> bool:
        return folder in self._refused and folder not in self._inodes

    def remove(self, folder: Path) -> None:
        if self._inodes.pop(folder, None) is not None:
            self._source.remove(folder)

    def is_alive(self) -> bool:
        return self._source.is_alive()


class _Inotify:
    """watchdog's shared inotify instance, without its observer, which takes a thread per folder."""

    def __init__(self, report: OnChange) -> None:
        self._report = report
        self._instance: InotifyFD | None = None
        self._callbacks: dict[Path, _Callback] = {}

    def add(self, owner: str, folder: Path) -> None:
        from watchdog.observers.inotify_c import CallbackId, InotifyFD, Mask
        from watchdog.observers.inotify_c import InotifyConstants as flags

        # Without the events that our own reads cause.
        entries = flags.IN_CREATE | flags.IN_DELETE | flags.IN_MOVE | flags.IN_CLOSE_WRITE
        mask = Mask(entries | flags.IN_DELETE_SELF | flags.IN_MOVE_SELF | flags.IN_DONT_FOLLOW)
        self._instance = InotifyFD.get_instance()
        callback = _Callback(owner, folder, self._report)
        callback.descriptor = self._instance.add_callback(
            bytes(folder), mask, callback, CallbackId(id(callback))
        )
        self._callbacks[folder] = callback

    def remove(self, folder: Path) -> None:
        from watchdog.observers.inotify_c import CallbackId

        callback = self._callbacks.pop(folder)
        if self._instance and callback.descriptor is not None:
            with suppress(OSError):  # The kernel has dropped it with its folder.
                self._instance.remove_callbacks([(callback.descriptor, CallbackId(id(callback)))])

    def is_alive(self) -> bool:
        return self._instance is None or self._instance.is_alive()


class _Callback:
    """Passes on one folder's events, and does no more: an exception would end watchdog's thread."""

    def __init__(self, owner: str, folder: Path, report: OnChange) -> None:
        self._owner, self._folder, self._report = owner, folder, report
        self.descriptor: WatchDescriptor | None = None

    def on_event(self, event: "InotifyEvent") -> None:
        path = self._folder / os.fsdecode(event.name)
        self._report(FolderChange(self._owner, path, event.is_directory))

    def on_watch_deleted(self, wd: "WatchDescriptor") -> None:
        self.descriptor = None

    def on_queue_overflow(self) -> None:
        """Do nothing: no watch is recursive, so none needs repair."""

    def on_events_lost(self) -> None:
        self._report(FolderChange(self._owner, None, True))


class _Streams(events.FileSystemEventHandler):
    """A few recursive streams that cover all the folders, for macOS.

    FSEvents is recursive anyway, and watchdog tells a non-recursive watch of no child folder.
    """

    def __init__(self, report: OnChange) -> None:
        from watchdog.observers import Observer

        self._report = report
        self._owners: dict[Path, str] = {}
        self._streams: dict[Path, ObservedWatch] = {}
        self._observer: BaseObserver = Observer()
        self._observer.start()

    def add(self, owner: str, folder: Path) -> None:
        self._cover(folder)
        self._owners[folder] = owner

    def remove(self, folder: Path) -> None:
        del self._owners[folder]
        if folder in self._streams:  # A stream ends when its own folder goes.
            self._close(folder)
            for inner in [each for each in self._owners if each.is_relative_to(folder)]:
                with suppress(OSError, RuntimeError):
                    self._cover(inner)

    def is_alive(self) -> bool:
        return self._observer.is_alive()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            for each in set(self._owners.copy().values()):
                self._report(FolderChange(each, None, True))
            return
        for path in map(Path, map(os.fsdecode, filter(None, (event.src_path, event.dest_path)))):
            for owner in {self._owners.get(path), self._owners.get(path.parent)}:
                if owner:
                    self._report(FolderChange(owner, path, event.is_directory))

    def _cover(self, folder: Path) -> None:
        if any(map(folder.is_relative_to, self._streams)):
            return
        if len(self._streams) >= MOST_STREAMS:
            shared = (os.path.commonpath([folder, top]) for top in self._streams)
            folder = Path(max(shared, key=len))
        stream = self._observer.schedule(self, str(folder), recursive=True, event_filter=_KINDS)
        for top in [top for top in self._streams if top.is_relative_to(folder)]:
            self._close(top)
        self._streams[folder] = stream

    def _close(self, top: Path) -> None:
        with suppress(KeyError):
            self._observer.unschedule(self._streams.pop(top))
