"""Reading what is at one path."""

import os
import re
import stat
from collections.abc import Callable

from meles.workspace.snapshots.records import NOTHING, Entry
from meles.workspace.snapshots.store import Store, digest

MAX_KEPT_BYTES = 200 * 2**20  # for a file that a tool writes, or that outgrows the scan's limit
# These names appear in no listing, so their coming and going is no change.
UNLISTED = re.compile(rb"__pycache__|\.(mypy|pytest|ruff)_cache|\.meles-\w+\.tmp")
# A file system whose times are all multiples of ROUND_TIME_NS is taken to have a coarse clock.
ROUND_TIME_NS = 10_000_000
FINE_TICK_NS = 20_000_000
COARSE_TICK_NS = 2_000_000_000


def clock_tick_ns(file_time_ns: int) -> int:
    """Return how far a file's time may lag behind the moment when it was set."""
    return COARSE_TICK_NS if file_time_ns % ROUND_TIME_NS == 0 else FINE_TICK_NS


class EntryReader:
    """Reads absolute paths. Nothing is seen through a link.

    It remembers the folders that it has found to be real, so that a deep tree costs no more than a flat one.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._real_folders = {b"/"}

    def is_real_folder(self, path: bytes) -> bool:
        """Return whether a path is a folder, and is reached through no link."""
        unchecked = []
        while path not in self._real_folders:
            unchecked.append(path)
            path = os.path.dirname(path)
        for folder in reversed(unchecked):
            if os.path.islink(folder) or not os.path.isdir(folder):
                return False
            self._real_folders.add(folder)
        return True

    def forget(self, folder: bytes) -> None:
        self._real_folders.discard(folder)

    def read(self, path: bytes) -> Entry:
        """Return what is at a path now, without saving it."""
        return self._read(path, digest)

    def save(self, path: bytes) -> Entry:
        """Save and return what is at a path now."""
        return self._read(path, self._store.put)

    def _read(self, path: bytes, key_for: Callable[[bytes], bytes]) -> Entry:
        if not self.is_real_folder(os.path.dirname(path)):
            return NOTHING
        return read_entry(path, key_for, MAX_KEPT_BYTES)


def read_entry(path: bytes, key_for: Callable[[bytes], bytes], limit: int) -> Entry:
    """Return what is at a path. A file of up to `limit` bytes is read, and `key_for` turns its content into a key."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return Entry(stat.S_IFLNK, os.readlink(path))
    except OSError:
        return NOTHING
    mode = status.st_mode
    if stat.S_ISDIR(mode):
        return Entry(mode)
    if not stat.S_ISREG(mode):
        return Entry(mode, unsaved="it is a pipe, socket or device")
    if status.st_size > limit:
        return _unsaved_file(status, f"it is over {limit // 2**20} MB")
    try:
        # The flags guard against a link or a pipe that has taken the file's place since the lstat.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with open(descriptor, "rb", buffering=0) as file:
            content = file.read()
    except OSError:
        return _unsaved_file(status, "it could not be read")
    if status.st_nlink > 1:
        return Entry(mode, key_for(content), status.st_ino)
    return Entry(mode, key_for(content))


def _unsaved_file(status: os.stat_result, reason: str) -> Entry:
    """Return an entry whose time and size stand in for the content, so that a change is still noticed."""
    return Entry(status.st_mode, b"%d %d" % (status.st_mtime_ns, status.st_size), unsaved=reason)
