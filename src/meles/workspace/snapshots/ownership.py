"""Whose change it is. A change is the agent's if it appeared while one of its calls or jobs ran."""

import os
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress

from meles.workspace.snapshots.entries import clock_tick_ns
from meles.workspace.snapshots.records import Change, Changes, Window

# From <sys/stat.h>, for statx.
CURRENT_FOLDER = -100
NO_FOLLOW = 0x100
WANT_BIRTH = 0x800
STATX_BYTES = 256
BIRTH_OFFSET = 80


def find_window(path: bytes, change: Change, windows: Sequence[Window], since: int) -> Window | None:
    """Return the window in which a change at an absolute path was made, to judge by the times on disk.

    The path was last looked at, and found unchanged, at the moment `since`.
    """
    moment = _find_moment(path, change, since)
    for window in windows:
        if window.start - clock_tick_ns(moment) <= moment <= window.end:
            return window

    # A folder's time shows only the last name to come or go, so it may hide an earlier change. It is safer to take
    # that for the agent's: undo then brings a deleted file back, and removes a new folder only if it is empty.
    if not change.new.exists or change.new.is_folder:
        for window in windows:
            if since <= window.end <= moment:
                return window
    return None


def _find_moment(path: bytes, change: Change, since: int) -> int:
    """Return when a path last changed. One that is gone, or came with its folder, has that folder's time."""
    while True:
        with suppress(OSError):
            changed_at = os.lstat(path).st_ctime_ns
            if changed_at >= since - clock_tick_ns(changed_at) or path == b"/":
                return changed_at
        path = os.path.dirname(path)


def was_moved_in(path: bytes, change: Change, neighbours: Changes, turn_began: int) -> bool:
    """Return whether a new file is one that existed before the turn, in a place that the snapshot does not cover.

    Deleting it would then delete the only copy. `neighbours` are the changes that were found together with it.
    """
    if change.old.exists or not change.new.is_file:
        return False
    try:
        status = os.lstat(path)
    except OSError:
        return False
    earliest_in_turn = turn_began - clock_tick_ns(status.st_ctime_ns)
    if status.st_nlink > 1 or (_birth_time(path) or status.st_mtime_ns) >= earliest_in_turn:
        return False
    sources = [other for other in neighbours.values() if other.old.is_file and other.old.is_saved]
    if status.st_mtime_ns < earliest_in_turn:
        return all(source.old.data != change.new.data for source in sources)
    return all(source.new.exists for source in sources)  # it has been edited too, so any deleted file may be it


def _birth_time(path: bytes) -> int | None:
    """Return when a file was created. Unlike its other times, an archive or `cp -p` cannot set this."""
    if sys.platform != "linux":
        return int(os.lstat(path).st_birthtime * 1e9)
    import ctypes

    buffer = ctypes.create_string_buffer(STATX_BYTES)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if statx is None or statx(CURRENT_FOLDER, path, NO_FOLLOW, WANT_BIRTH, buffer) != 0:
        return None
    [known_fields] = struct.unpack_from("I", buffer)
    seconds, nanoseconds = struct.unpack_from("qI", buffer, BIRTH_OFFSET)
    return seconds * 10**9 + nanoseconds if known_fields & WANT_BIRTH else None
