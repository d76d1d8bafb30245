"""The asynchronous face of snapshots. The work is done in a thread, one job at a time, under the store's lock."""

import asyncio
import fcntl
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.workspace.ignores import may_hold_rules
from meles.workspace.snapshots.compare import show_path, summarize
from meles.workspace.snapshots.git import GitFailed, Repository
from meles.workspace.snapshots.locks import hold_lock
from meles.workspace.snapshots.prune import prune_if_due
from meles.workspace.snapshots.recorder import Recorder, new_turn_id
from meles.workspace.snapshots.records import (
    Change,
    Changes,
    Entry,
    FileChange,
    FileVersions,
    GitPlan,
    GitState,
    Originals,
    Plan,
    SavedFile,
    SnapshotsOff,
    Turn,
    Window,
    WindowKind,
)
from meles.workspace.snapshots.selection import only_file, without_files
from meles.workspace.snapshots.store import Store
from meles.workspace.threads import in_thread

if TYPE_CHECKING:  # most turns are never taken back
    from meles.workspace.snapshots.git_restore import GitRestorer
    from meles.workspace.snapshots.planner import Planner

T = TypeVar("T")

PRUNE_LOCK = "prune.lock"  # shared by all who use the store, and exclusive while it is pruned
APPLY_LOCK = "apply.lock"  # exclusive while files are restored
QUICK_INDEX_BYTES = 150_000  # about 5,000 files, which take 40 ms to scan


class Snapshots:
    """Saves one workspace before and after each turn, and takes turns back.

    `files_taken_back` names, by the id of a turn, the files that no longer count among its changes.
    """

    def __init__(self, places: Places, files_taken_back: Mapping[str, Collection[str]] | None = None) -> None:
        self._places = places
        self._files_taken_back = files_taken_back or {}
        self._store = Store(places)
        self._recorder = Recorder(places, self._store, self._check_cancelled)
        self._busy = asyncio.Lock()
        self._cancelled = threading.Event()

    def new_id(self) -> str:
        """Return the id for the next turn, and forget what was disowned in the last."""
        self._recorder.clear_disowned()
        return new_turn_id()

    def is_quick_to_scan(self, other_roots: Sequence[Path]) -> bool:
        """Return whether these folders and the workspace have been saved before, and hold few files."""
        total = 0
        for root in (self._places.workspace, *other_roots):
            size = self._store.index_size(root)
            if size is None:
                return False
            total += size
        return total <= QUICK_INDEX_BYTES

    def must_scan_before_writing(self, path: Path) -> bool:
        """Return whether a write to a file would change what a later scan saves of other files."""
        if may_hold_rules(path):
            return True
        with suppress(OSError):
            return os.stat(path).st_nlink > 1
        return False

    async def begin_without_scan(self, id: str) -> None:
        """Start a turn that covers only what `keep` is given. Await `begin` too before any call that needs a scan."""
        await self._run(lambda: self._recorder.begin_without_scan(id), then_prune=True)

    async def begin(self, id: str, other_roots: Sequence[Path] = ()) -> None:
        """Scan the folders, and save them as they are now. Raise SnapshotsOff if one as a whole cannot be saved."""
        try:
            await self._run(lambda: self._recorder.begin(id, other_roots), then_prune=True)
        except SnapshotsOff:
            raise
        except MelesError as error:
            with suppress(OSError):  # the workspace itself may be gone
                self._recorder.give_up(id)
            raise SnapshotsOff(str(error)) from None

    async def look(self, id: str, busy_until: int = 0) -> None:
        """Take in what has changed. A background job has been running until the moment `busy_until`."""
        async with self._busy:
            has_news = self._recorder.has_news(id, busy_until)
        if has_news:
            await self._run(lambda: self._recorder.look(id))

    async def keep(self, id: str, path: Path) -> None:
        """Save a path that a tool is about to write, wherever it is."""
        await self._run(lambda: self._recorder.keep(id, path))

    def open_window(self, id: str, kind: WindowKind = "call", *, needs_scan: bool = True) -> Window:
        """Count what changes from now on as the agent's. Call `look` before this, and after `close_window`."""
        return self._recorder.open_window(id, kind, needs_scan)

    def close_window(self, id: str, window: Window) -> None:
        self._recorder.close_window(id, window)

    def disown(self, paths: Sequence[Path]) -> None:
        """Leave paths that the user has just changed out of the running turn, unless they change again."""
        self._recorder.disown(paths)

    async def end(self, id: str) -> list[str]:
        """Save the state after a turn. Return a sentence on each of its changes that undo cannot take back."""
        return await self._run(lambda: self._recorder.end(id).lost)

    def losses(self, id: str) -> list[str]:
        """Return those sentences as far as `look` has found them."""
        return self._recorder.losses(id)

    async def find_uncovered(self, id: str) -> list[Path]:
        """Return the ignored folders and the large files that a running turn could not bring back."""
        return await self._run(lambda: self._recorder.find_uncovered(id))

    async def forget(self, id: str) -> None:
        """Drop a turn that was begun and then changed nothing."""
        await self._run(lambda: self._recorder.forget(id))

    async def changes(self, id: str) -> list[FileChange]:
        """Return what a turn changed, or has changed so far."""
        return await self._run(lambda: summarize(self._load(id).changes))

    async def diff(self, ids: Sequence[str]) -> str:
        """Return one unified diff of what some turns changed together. The oldest id comes first."""
        from meles.workspace.snapshots.diff import unified_diff

        return await self._run(lambda: unified_diff(self._store, self._combine(ids), self._check_cancelled))

    async def versions(self, ids: Sequence[str], only: str = "") -> list[FileVersions]:
        """Return each file that some turns changed together, or just the one named `only`."""
        return await self._run(lambda: self._versions(ids, only))

    async def find_ended(self, ids: Sequence[str]) -> list[str]:
        """Return the ids without those of turns that are running, or have been pruned."""
        return await self._run(lambda: [id for id in ids if self._recorder.has_ended(id)])

    async def is_running(self, id: str) -> bool:
        return await self._run(lambda: self._recorder.is_running(id))

    async def originals(self, ids: Sequence[str]) -> Originals:
        """Return the files as they were before some turns changed them. The oldest id comes first."""
        return await self._run(lambda: self._originals(ids))

    async def plan(self, ids: Sequence[str], *, forward: bool = False) -> Plan:
        """Return how to take turns back or, with `forward`, to do them again. Either way the oldest id comes first."""
        return await self._run(lambda: self._plan(ids, forward))

    async def plan_file(self, ids: Sequence[str], name: str, *, forward: bool = False) -> Plan:
        """Do as `plan` does, for one file."""
        return await self._run(lambda: self._plan_file(ids, name, forward))

    async def plan_from(self, other: "Snapshots", id: str) -> Plan:
        """Return how to do here what a turn did in a copy, which must have the same state folder."""
        turn = await other._run(lambda: other._recorder.load(id))
        inside = {path: change for path, change in turn.changes.items() if not os.path.isabs(path)}
        plan = await self._run(lambda: self._planner().plan([inside], turn.unsaved))
        for path, step in plan.steps.items():
            # The copy's inodes mean nothing here. A file is to keep the hard links that it has in this workspace.
            inode = step.old.inode if step.new.is_file else 0
            plan.steps[path] = Change(step.old, replace(step.new, inode=inode))
        return plan

    async def apply(self, plan: Plan) -> None:
        """Change the files as a plan says. Raise MelesError if some could not be restored."""
        await self._run(lambda: self._apply(plan))

    async def discard(self) -> None:
        """Forget every turn of this workspace."""
        await self._run(self._recorder.forget_all)

    def _load(self, id: str) -> Turn:
        turn = self._recorder.load(id)
        return replace(turn, changes=without_files(turn.changes, self._files_taken_back.get(id, ())))

    def _combine(self, ids: Sequence[str]) -> Changes:
        combined: Changes = {}
        for id in ids:
            for path, change in self._load(id).changes.items():
                earliest = combined.get(path, change)
                combined[path] = Change(earliest.old, change.new)
        return combined

    def _versions(self, ids: Sequence[str], only: str) -> list[FileVersions]:
        from meles.workspace.snapshots.diff import read_versions

        files = []
        for path, change in sorted(self._combine(ids).items()):
            self._check_cancelled()
            if only in ("", show_path(path)) and (versions := read_versions(self._store, path, change)):
                files.append(versions)
        return files

    def _originals(self, ids: Sequence[str]) -> Originals:
        originals = Originals()
        for id in ids:
            turn = self._recorder.load(id)
            originals.covers_shell = originals.covers_shell and turn.covers_shell
            for path, change in turn.changes.items():
                if path not in originals.files:
                    originals.files[path] = self._read(change.old)
        return originals

    def _read(self, entry: Entry) -> SavedFile | None:
        if not entry.exists or entry.is_folder:
            return None
        return SavedFile(self._store.get(entry.data) if entry.is_file else entry.data, entry.mode)

    def _plan(self, ids: Sequence[str], forward: bool) -> Plan:
        turns = [self._load(id) for id in ids]
        change_sets = [turn.changes for turn in turns]
        git_changes = list(chain.from_iterable(turn.git for turn in turns))
        if not forward:
            change_sets = [_inverse(changes) for changes in reversed(change_sets)]
            git_changes = [change.inverse() for change in reversed(git_changes)]

        notes = chain.from_iterable(turn.unsaved for turn in turns)
        plan = self._planner().plan(change_sets, list(dict.fromkeys(notes)))
        plan.lost = list(dict.fromkeys(chain.from_iterable(turn.lost for turn in turns)))
        if git_changes:
            try:
                plan.git = self._git_restorer().plan(git_changes)
            except GitFailed as error:
                plan.git = GitPlan(GitState(), GitState(), left=[f"git is as it was: {error}"])
        return plan

    def _plan_file(self, ids: Sequence[str], name: str, forward: bool) -> Plan:
        change_sets = [only_file(self._recorder.load(id).changes, name) for id in ids]
        if not forward:
            change_sets = [_inverse(changes) for changes in reversed(change_sets)]
        return self._planner().plan(change_sets, [])

    def _apply(self, plan: Plan) -> None:
        from meles.workspace.snapshots.restore import Restorer

        with hold_lock(self._store.path / APPLY_LOCK, fcntl.LOCK_EX, self._check_cancelled):
            if plan.git and plan.git.goal != plan.git.current:
                self._git_restorer().apply(plan.git)
            Restorer(bytes(self._places.workspace), self._store, self._check_cancelled).apply(plan.steps)

    def _planner(self) -> "Planner":
        from meles.workspace.snapshots.planner import Planner

        return Planner(bytes(self._places.workspace), self._store, self._check_cancelled)

    def _git_restorer(self) -> "GitRestorer":
        from meles.workspace.snapshots.git_restore import GitRestorer

        repository = Repository.find(self._places.workspace, self._places)
        if repository is None:
            raise GitFailed("the repository is gone.")
        return GitRestorer(repository, self._store)

    async def _run(self, work: Callable[[], T], *, then_prune: bool = False) -> T:
        """Run `work` in a thread while no one prunes the store. An OSError becomes a MelesError."""

        def work_under_lock() -> T:
            self._store.create_folders()
            with hold_lock(self._store.path / PRUNE_LOCK, fcntl.LOCK_SH, self._check_cancelled) as lock:
                result = work()
                if then_prune:
                    with suppress(OSError):
                        prune_if_due(self._store, lock, self._check_cancelled)
                return result

        async with self._busy:
            self._cancelled.clear()
            try:
                return await in_thread(work_under_lock, self._cancelled)
            except OSError as error:
                message = f"Snapshots failed: {error}. Check the space and rights in {self._store.path}."
                raise MelesError(message) from None

    def _check_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise asyncio.CancelledError


def _inverse(changes: Changes) -> Changes:
    return {path: change.inverse() for path, change in changes.items()}
