"""Saving the workspace as it is now. Only files whose status has changed since the last scan are read."""

import os
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from msgspec import Struct

from meles.core.errors import MelesError
from meles.workspace.ignores import Rules
from meles.workspace.snapshots.entries import UNLISTED, clock_tick_ns, read_entry
from meles.workspace.snapshots.git import Repository
from meles.workspace.snapshots.records import (
    CancelCheck,
    Entry,
    Folder,
    Index,
    Listing,
    SnapshotsOff,
    Subfolder,
    Tree,
)
from meles.workspace.snapshots.store import Store

MAX_FILES = 100_000
MAX_TOTAL_BYTES = 500 * 2**20
MAX_FILE_BYTES = 20 * 2**20
MAX_IGNORED_BYTES = 2**20
FIRST_SECONDS = 2
LATER_SECONDS = 20

# These folders appear in their parent's listing, but what they hold is not saved.
VERSION_CONTROL_FOLDERS = {b".git", b".hg", b".jj", b".svn"}
ALWAYS_IGNORED = {b".venv", b"node_modules"}
IGNORED_FOLDER = Entry(stat.S_IFDIR, unsaved="it is an ignored folder")

ROOT = b""  # the workspace's own path
STAMPED_FIELDS = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size")
NO_STAMP = 0
INDEX_VERSION = b"2"  # a folder from a scan of another version is read again

SizeLimits = dict[bytes, int]  # for each name in a folder, the most bytes to save; ignored folders are left out


class ScanTarget(Struct):
    """A folder to scan, and what is covered in it in spite of the ignore rules."""

    root: Path
    state_folder: Path  # this is never covered
    repository: Repository | None  # its tracked files are
    covered: set[bytes] = set()  # and so are these folders
    on_enter: Callable[[bytes], None] = lambda path: None  # is told of each folder, before it is read


class Visit(Struct):
    """A folder that is yet to be looked at."""

    path: bytes
    stamp: int
    outer_rules: Rules
    is_partial: bool = False


class Scan:
    """One pass over a folder. It measures the whole tree first, to refuse a huge one before any copying.

    If `changed` is given, all other folders are taken to be as `old_index` has them. With `only`, no path is looked at
    that this tree lacks, and no limit holds.
    """

    def __init__(
        self,
        target: ScanTarget,
        store: Store,
        old_index: Index,
        check_cancelled: CancelCheck,
        *,
        changed: Collection[bytes] | None = None,
        only: Tree | None = None,
    ) -> None:
        self._target = target
        self._root = os.path.join(bytes(target.root), b"")
        self._state_folder = bytes(target.state_folder)
        self._store = store
        self._check_cancelled = check_cancelled
        self._changed = changed
        self._only = only
        self._old_index = old_index
        self._new_index: Index = {}
        self._changed_folders: dict[bytes, SizeLimits] = {}
        self._started_ns = time.time_ns()
        self._allowed_seconds = LATER_SECONDS if old_index else FIRST_SECONDS
        self._deadline = time.monotonic() + self._allowed_seconds
        self._file_count = 0
        self._total_bytes = 0

    @property
    def has_found_changes(self) -> bool:
        return bool(self._changed_folders)

    def run(self) -> Index:
        """Save what has changed, and return the new index. Raise SnapshotsOff if the folder is past a limit."""
        self._measure_tree()
        if ROOT not in self._new_index and self._only is None:
            raise self._snapshots_off("cannot be read")
        for path, limits in self._changed_folders.items():
            self._save_folder(path, limits)
        return self._new_index

    def _measure_tree(self) -> None:
        pending = []
        with suppress(OSError):
            pending.append(Visit(ROOT, self._stamp(os.stat(self._root)), Rules.above(self._target.root)))
        while pending:
            visit = pending.pop()
            try:
                folder, rules = self._reuse_folder(visit) or self._measure_folder(visit)
            except OSError:  # it is gone or unreadable, so it has no listing
                continue
            self._new_index[visit.path] = folder
            self._file_count += len(folder.names)
            self._total_bytes += folder.size
            self._check_limits()
            for child in folder.children:
                is_ignored = folder.is_partial or folder.names[child.position] in folder.ignored
                is_partial = is_ignored and child.path not in self._target.covered
                pending.append(Visit(child.path, folder.stamps[child.position], rules, is_partial))

    def _reuse_folder(self, visit: Visit) -> tuple[Folder, Rules] | None:
        """Return the last scan's record of a folder, and the rules in it, or None if anything there has changed."""
        path = visit.path
        old = self._old_index.get(path)
        if old is None or visit.stamp != old.stamp or visit.is_partial != old.is_partial:
            return None
        if self._changed is None:
            self._target.on_enter(path)
            if visit.stamp == NO_STAMP or not self._has_same_stamps(path, old):
                return None
        elif path in self._changed or (visit.stamp == NO_STAMP and os.path.dirname(path) in self._changed_folders):
            return None

        rules = visit.outer_rules
        if old.has_rules:
            rules = rules.within(self._root + path, old.names)
        covered_anyway = [name for name in old.ignored if self._is_covered_anyway(os.path.join(path, name))]
        if self._key(visit, rules) != old.rules or covered_anyway != old.covered_anyway or self._only is not None:
            return None
        return old, rules

    def _has_same_stamps(self, path: bytes, old: Folder) -> bool:
        """Nearly all the time of a turn's scans is spent here."""
        lstat = os.lstat  # looked up once, not once for each file
        descriptor = os.open(self._root + path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return [hash(STAMPED_FIELDS(lstat(name, dir_fd=descriptor))) for name in old.names] == old.stamps
        except FileNotFoundError:
            return False
        finally:
            os.close(descriptor)

    def _measure_folder(self, visit: Visit) -> tuple[Folder, Rules]:
        """Return a new record of a folder, and the rules in it. Its listing is saved later."""
        path = visit.path
        self._target.on_enter(path)
        statuses = self._list_folder(visit)
        rules = visit.outer_rules.within(self._root + path, statuses)
        folder = Folder(stamp=visit.stamp, rules=self._key(visit, rules), names=sorted(statuses))
        folder.has_rules = rules is not visit.outer_rules
        folder.is_partial = visit.is_partial
        folder.has_untracked = visit.is_partial and self._holds_more_than(path, statuses)
        limits: SizeLimits = {}
        for position, name in enumerate(folder.names):
            status = statuses[name]
            folder.stamps.append(self._stamp(status))
            is_folder = stat.S_ISDIR(status.st_mode)
            # A small file is saved whether or not it is ignored, so it need not be matched against the rules.
            may_be_left_out = (is_folder or status.st_size > MAX_IGNORED_BYTES) and not visit.is_partial
            is_left_out = may_be_left_out and self._is_left_out(folder, os.path.join(path, name), rules, is_folder)
            if is_folder and not is_left_out:
                folder.children.append(Subfolder(os.path.join(path, name), position))
                limits[name] = MAX_FILE_BYTES
            elif not is_folder:
                limits[name] = MAX_IGNORED_BYTES if is_left_out else MAX_FILE_BYTES
                if status.st_size <= limits[name]:
                    folder.size += status.st_size
        self._changed_folders[path] = limits
        return folder, rules

    def _is_left_out(self, folder: Folder, path: bytes, rules: Rules, is_folder: bool) -> bool:
        """Return whether a path in a folder is ignored and not covered anyway, and note that in the folder."""
        name = os.path.basename(path)
        if is_folder and name in VERSION_CONTROL_FOLDERS:
            return True
        is_ignored = (is_folder and name in ALWAYS_IGNORED) or rules.ignores(self._root + path, is_folder=is_folder)
        if not is_ignored:
            return False
        folder.ignored.append(name)
        if not self._is_covered_anyway(path):
            return True
        folder.covered_anyway.append(name)
        return False

    def _is_covered_anyway(self, path: bytes) -> bool:
        repository = self._target.repository
        if path in self._target.covered:
            return True
        return repository is not None and (repository.tracks(path) or bool(repository.tracked_names(path)))

    def _key(self, visit: Visit, rules: Rules) -> bytes:
        """Return something that changes with whatever decides which names of a folder are saved."""
        return INDEX_VERSION + rules.key + b"/".join(self._names_to_list(visit) or [])

    def _names_to_list(self, visit: Visit) -> list[bytes] | None:
        """Return the only names to look at in a folder, or None for all."""
        if self._only is not None:
            return list(self._store.get_listing(self._only.get(visit.path)))
        if visit.is_partial and self._target.repository:
            return self._target.repository.tracked_names(visit.path)
        return None

    def _list_folder(self, visit: Visit) -> dict[bytes, os.stat_result]:
        full_path = os.path.join(self._root, visit.path, b"")
        names = self._names_to_list(visit)
        statuses = {}
        with os.scandir(full_path) as entries:
            for name in (entry.name for entry in entries) if names is None else names:
                if UNLISTED.fullmatch(name) or full_path + name == self._state_folder:
                    continue
                with suppress(FileNotFoundError):
                    statuses[name] = os.lstat(full_path + name)
                self._check_limits(uncounted_files=len(statuses))
        return statuses

    def _holds_more_than(self, path: bytes, names: Collection[bytes]) -> bool:
        with os.scandir(self._root + path) as entries:
            return any(entry.name not in names and not UNLISTED.fullmatch(entry.name) for entry in entries)

    def _save_folder(self, path: bytes, limits: SizeLimits) -> None:
        """Save a folder's listing, and the files in it that have changed."""
        folder = self._new_index[path]
        unchanged = self._unchanged_entries(path, folder)
        prefix = os.path.join(self._root, path, b"")
        listing = {}
        for name in folder.names:
            self._check_cancelled()
            if name not in limits:
                listing[name] = IGNORED_FOLDER
            elif name in unchanged:
                listing[name] = unchanged[name]
            else:
                listing[name] = read_entry(prefix + name, self._store.put, limits[name])
        folder.listing = self._store.put_listing(listing)

    def _unchanged_entries(self, path: bytes, folder: Folder) -> Listing:
        """Return the entries from the last scan of a folder that still hold."""
        old = self._old_index.get(path)
        if old is None or (old.rules, old.covered_anyway) != (folder.rules, folder.covered_anyway):
            return {}
        try:
            old_listing = self._store.get_listing(old.listing)
        except MelesError:  # it is damaged, so every file is read again
            return {}
        old_stamps = dict(zip(old.names, old.stamps, strict=True))
        unchanged = {}
        for name, stamp in zip(folder.names, folder.stamps, strict=True):
            if stamp != NO_STAMP and stamp == old_stamps.get(name):
                unchanged[name] = old_listing[name]
        return unchanged

    def _stamp(self, status: os.stat_result) -> int:
        """Return a hash of a file's status, or NO_STAMP if the status cannot be trusted.

        A file that changed within the last tick of the file system's clock could change again and keep its status.
        """
        if status.st_ctime_ns >= self._started_ns - clock_tick_ns(status.st_ctime_ns):
            return NO_STAMP
        return hash(STAMPED_FIELDS(status))

    def _check_limits(self, uncounted_files: int = 0) -> None:
        self._check_cancelled()
        if self._only is not None:
            return
        if self._file_count + uncounted_files > MAX_FILES:
            raise self._snapshots_off(f"has over {MAX_FILES:,} files")
        if self._total_bytes > MAX_TOTAL_BYTES:
            raise self._snapshots_off(f"has over {MAX_TOTAL_BYTES // 2**20} MB of files")
        if time.monotonic() > self._deadline:
            raise self._snapshots_off(f"takes over {self._allowed_seconds} s to list")

    def _snapshots_off(self, reason: str) -> SnapshotsOff:
        return SnapshotsOff(
            f"Snapshots are off: {self._target.root} {reason}. "
            "Start in a project's folder, or name the big folders in .gitignore."
        )
