"""Follows one turn, and keeps those of the changes that are the agent's.

With a watcher, Meles looks at the changed folders whenever a call begins or ends, so it knows who did what. Without
one, and for whatever the watcher missed, it scans at the end and compares the files' times with those of the calls.

Some calls need no scan, because it is known beforehand which files they can change. While a turn makes no other, it
watches just the files that its tools write.
"""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.core.text import well_formed
from meles.workspace.snapshots.compare import compare_trees, find_entry, show_path
from meles.workspace.snapshots.entries import UNLISTED, EntryReader
from meles.workspace.snapshots.file_watcher import FileWatcher
from meles.workspace.snapshots.git import GitFailed, Repository
from meles.workspace.snapshots.ownership import find_window, was_moved_in
from meles.workspace.snapshots.records import (
    CancelCheck,
    Change,
    Changes,
    GitChange,
    GitState,
    SnapshotsOff,
    Tree,
    Turn,
    Window,
)
from meles.workspace.snapshots.store import Store

if TYPE_CHECKING:  # a turn with no scan need not import these
    from meles.workspace.snapshots.area import Area
    from meles.workspace.snapshots.watcher import Watcher

NEW_FILES_NOT_COVERED = "Some new files are not covered."


class Tracker:
    def __init__(
        self, turn: Turn, windows: list[Window], places: Places, store: Store, check_cancelled: CancelCheck
    ) -> None:
        self.turn = turn
        self.windows = windows
        self._places = places
        self._root = bytes(places.workspace)
        self._store = store
        self._check_cancelled = check_cancelled
        self._watcher: Watcher | None = None
        self._file_watcher: FileWatcher | None = None  # until the first scan
        self.needs_scan = False  # a call could have changed any file
        self._areas: list[Area] = []
        self._repository = Repository.find(places.workspace, places)
        self._git_stamp: object = None
        self._checked_at = turn.began  # what changed before this has been looked at, as far as the watcher knows
        self._scanned_at = turn.began
        self._just_kept: set[bytes] = set()

    def begin_without_scan(self) -> None:
        """Follow only the paths that `keep` is given, until `begin` is called."""
        self._file_watcher = FileWatcher(self._root)

    def begin(self) -> None:
        """Save the state of the folders. Raise SnapshotsOff if one as a whole cannot be saved."""
        from meles.workspace.snapshots.watcher import Watcher

        if self._file_watcher:
            self.look()
            self._file_watcher = None
        self._watcher = Watcher.create(UNLISTED.fullmatch)
        self._begin_git()
        problems = []
        for area in self._make_areas():
            try:
                tree = area.scan()
            except SnapshotsOff as error:
                problems.append(str(error))
                continue
            area.keep_covering(tree)
            area.save_index()
            self._areas.append(area)
            self.turn.tree |= tree
        if problems:
            raise SnapshotsOff(" ".join(problems))

    def resume(self) -> None:
        """Take up a turn whose process has died."""
        self.needs_scan = True
        for area in self._make_areas():
            if any(map(area.holds, self.turn.tree)):
                area.keep_covering(self.turn.tree)
                self._areas.append(area)

    def give_up(self) -> None:
        """Cover only what tools write, from now on."""
        self._areas = []
        self.turn.tree = {}
        self.turn.git_state = None
        self.close()

    def close(self) -> None:
        if self._watcher:
            self._watcher.close()
            self._watcher = None

    @property
    def has_news(self) -> bool:
        """Whether `look` has anything to do. This is cheap."""
        watcher = self._file_watcher or self._complete_watcher
        watcher_has_news = watcher is not None and watcher.has_news()
        return watcher_has_news or bool(self._just_kept) or self._has_git_news()

    @property
    def has_worked_since_scan(self) -> bool:
        """Whether the agent has been at work since the last scan."""
        return any(window.end >= self._scanned_at for window in self.windows)

    def note_quiet(self) -> None:
        """Note that there has been no news up to now."""
        self._checked_at = time.time_ns()

    def add_job_window(self, busy_until: int) -> Window | None:
        """Note that a background job has run until this moment, and return the window if that is news."""
        if busy_until <= self._checked_at:
            return None
        self.windows.append(Window(self._checked_at, busy_until, "job"))
        return self.windows[-1]

    def look(self) -> None:
        """Take in what the watcher, the file tools and git show to have changed."""
        now = time.time_ns()
        recent = [window for window in self.windows if window.end >= self._checked_at]
        calls = [window for window in recent if window.kind != "job"]
        changes = self._read_watched_changes()
        if changes is None:
            self._take_in_by_time(self._with_direct_reads({}, self._just_kept), self.windows, self._scanned_at)
        elif calls:  # calls begin and end with a look, so these have lasted since the last one
            self._take_in(dict.fromkeys(changes, calls), changes)
        else:
            self._take_in_by_time(changes, recent, self._checked_at)
        self._just_kept.clear()
        # A commit that appears while only a job runs, such as a server, is far more likely the user's.
        self._look_at_git(is_agents=any(window.kind == "call" for window in recent))
        self._checked_at = now

    def scan(self) -> None:
        """Take in all that has changed."""
        self.look()
        now = time.time_ns()
        has_seen_all = not self.needs_scan and self._complete_watcher is not None
        scanned = {} if has_seen_all else self._scan(None)
        changes = self._with_direct_reads(scanned, self.turn.kept.keys())
        self._take_in_by_time(changes, self.windows, self._scanned_at)
        self._scanned_at = now
        for area in self._areas:
            area.save_index()

    def keep(self, path: Path) -> None:
        """Save a path that a tool is about to write, wherever it is, and the folders that lead to it."""
        reader = EntryReader(self._store)
        keys = [self._key_for(affected) for affected in self._paths_affected_by_writing(path)]
        if self._file_watcher:
            self._file_watcher.add(key for key in keys if key not in self.turn.kept)
        for key in keys:
            if key not in self.turn.kept:
                is_listed = not any(UNLISTED.fullmatch(name) for name in key.split(b"/"))
                entry = find_entry(self._store, self.turn.tree, key) if is_listed else None
                if entry is None or not entry.is_saved or path.is_relative_to(self._places.state):
                    entry = reader.save(self._absolute(key))
                self.turn.kept[key] = entry
        self._take_in_by_time(self._with_direct_reads({}, keys), self.windows, self._scanned_at)
        self._just_kept.update(keys)

    def find_uncovered(self) -> list[Path]:
        """Return the folders and files, within those that are scanned, whose content is not saved."""
        keys = []
        for folder, listing in self.turn.tree.items():
            for name, entry in self._store.get_listing(listing).items():
                if not entry.is_saved and (entry.is_file or entry.is_folder):
                    keys.append(os.path.join(folder, name))
        for area in self._areas:
            keys += area.folders_with_untracked_files()
        return [Path(os.fsdecode(self._absolute(key))) for key in keys]

    # Finding changes

    @property
    def _complete_watcher(self) -> "Watcher | None":
        return self._watcher if self._watcher and self._watcher.is_complete else None

    def _read_watched_changes(self) -> Changes | None:
        """Return what has changed since the last look, or None if nothing is watching."""
        if self._file_watcher:
            return self._with_direct_reads({}, self._just_kept | self._file_watcher.take())
        if watcher := self._complete_watcher:
            folders = watcher.take()
            scanned = self._scan(folders) if folders != set() else {}
            return self._with_direct_reads(scanned, self._just_kept)
        return None

    def _make_areas(self) -> "list[Area]":
        from meles.workspace.snapshots.area import Area

        roots = [self._places.workspace, *(Path(os.fsdecode(root)) for root in self.turn.other_roots)]
        return [Area(root, self._places, self._store, self._watcher, self._check_cancelled) for root in roots]

    def _scan(self, folders: Collection[bytes] | None) -> Changes:
        """Return what has changed since the last scan, in these folders or in all."""
        tree: Tree = {}
        for area in self._areas:
            untracked_before = area.folders_with_untracked_files()
            try:
                tree |= area.scan(folders)
            except SnapshotsOff as error:
                self._note(f"{NEW_FILES_NOT_COVERED} {error}", is_loss=True)
                tree |= area.scan_known_paths(self.turn.tree)
            if self.has_worked_since_scan:
                for folder in untracked_before - area.folders_with_untracked_files():
                    self._note(
                        f"The untracked files in the ignored folder {show_path(folder)}/ are gone.", is_loss=True
                    )
        old_tree = self.turn.tree
        self.turn.tree = tree
        try:
            comparison = compare_trees(self._store, old_tree, tree)
        except MelesError as error:  # the store is damaged, and the scan has just mended that part of it
            self._note(f"Some changes are not covered. {error}", is_loss=True)
            return {}
        for note in comparison.notes:
            self._note(note)
        return comparison.changes

    def _with_direct_reads(self, scanned: Changes, more: Collection[bytes]) -> Changes:
        """Return the changes, with those to files that tools wrote, or that outgrew the scan's limit, read directly."""
        kept = self.turn.kept
        for path, change in scanned.items():
            if change.old.is_file and change.old.is_saved and not change.new.is_saved:
                kept.setdefault(path, change.old)
        changes = dict(scanned)
        reader = EntryReader(self._store)
        for path in {*more, *(scanned.keys() & kept.keys())}:
            self._check_cancelled()
            changes[path] = Change(kept[path], reader.save(self._absolute(path)))
            kept[path] = changes[path].new
        return {path: change for path, change in changes.items() if not change.old.matches(change.new)}

    # Deciding whose they are

    def _take_in_by_time(self, changes: Changes, windows: Sequence[Window], since: int) -> None:
        windows_by_path = {}
        for path, change in changes.items():
            fitting = [window for window in windows if self._covers(window, path)]
            window = find_window(self._absolute(path), change, fitting, since)
            windows_by_path[path] = [window] if window else []
        self._take_in(windows_by_path, changes)

    def _take_in(self, windows_by_path: dict[bytes, list[Window]], changes: Changes) -> None:
        """Take in some changes, given the windows in which each may have been made."""
        turn = self.turn
        for path, change in changes.items():
            windows = [window for window in windows_by_path[path] if self._covers(window, path)]
            earlier = turn.changes.get(path)
            if earlier and earlier.old.matches(change.new):  # it is as it was, whoever has put it back
                del turn.changes[path]
            elif not windows or _is_only_ignored_or_not(change):
                continue
            elif earlier and earlier.new.matches(change.old):
                turn.changes[path] = Change(earlier.old, change.new)
            elif not earlier and was_moved_in(self._absolute(path), change, changes, turn.began):
                turn.moved_in.append(path)
            else:
                if earlier:
                    self._note(f"{show_path(path)} was also edited by someone else, and goes back only to that edit.")
                turn.changes[path] = change
            if windows and all(window.is_doubtful for window in windows) and path in turn.changes:
                turn.doubtful.add(path)

    def _covers(self, window: Window, path: bytes) -> bool:
        if window.kind == "copy":
            return os.path.isabs(path)
        if window.kind == "check":  # it may format the agent's files, but a person often works on while it runs
            return path in self.turn.changes
        return True

    def _note(self, text: str, *, is_loss: bool = False) -> None:
        text = well_formed(text)
        if text not in self.turn.unsaved:
            self.turn.unsaved.append(text)
            if is_loss:
                self.turn.lost.append(text)

    # Git

    def _begin_git(self) -> None:
        if self._repository:
            try:
                self._git_stamp = self._repository.stamp()
                self.turn.git_state = self._repository.read_state(self._store)
            except GitFailed:  # git is missing, or does not take this for a repository
                self._repository = None

    def _has_git_news(self) -> bool:
        if self._repository is None or self.turn.git_state is None:
            return False
        with suppress(GitFailed):
            return self._repository.stamp() != self._git_stamp
        return False

    def _look_at_git(self, is_agents: bool) -> None:
        old = self.turn.git_state
        if not (self._repository and old and self._has_git_news()):
            return
        with suppress(MelesError):  # such as for a repository that has been deleted
            self._git_stamp = self._repository.stamp()
            new = self._repository.read_state(self._store)
            self.turn.git_state = new
            if is_agents and not self._is_same_state(old, new):
                self.turn.git.append(GitChange.between(old, new))

    def _is_same_state(self, old: GitState, new: GitState) -> bool:
        assert self._repository
        has_same_refs = old.head == new.head and old.branches == new.branches
        return has_same_refs and self._repository.is_staged_alike(old, new, self._store)

    # Paths

    def _paths_affected_by_writing(self, path: Path) -> Iterator[Path]:
        """Yield the file that a write reaches, and then the folders that the write would create."""
        file = Path(os.path.realpath(self._places.workspace / path))
        if file != self._places.workspace:
            yield file
        for folder in file.parents:
            if os.path.lexists(folder):
                return
            yield folder

    def _key_for(self, path: Path) -> bytes:
        if path.is_relative_to(self._places.workspace):
            return bytes(path.relative_to(self._places.workspace))
        return bytes(path)

    def _absolute(self, key: bytes) -> bytes:
        return os.path.join(self._root, key)


def _is_only_ignored_or_not(change: Change) -> bool:
    """Return whether a folder only seems to have changed, because the rules began or ceased to ignore it."""
    return change.old.is_folder and change.new.is_folder and not (change.old.is_saved and change.new.is_saved)
