"""Beginning, storing and ending the turns of one workspace."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.core.text import well_formed
from meles.workspace.files import clear_drafts
from meles.workspace.snapshots.compare import name_some, separate_unsaved, show_path
from meles.workspace.snapshots.entries import EntryReader
from meles.workspace.snapshots.prune import KEEP_DAYS
from meles.workspace.snapshots.records import STILL_OPEN, CancelCheck, Entry, SnapshotsOff, Turn, Window, WindowKind
from meles.workspace.snapshots.store import OPEN_TURNS, Store
from meles.workspace.snapshots.tracker import Tracker

# This starts the ids that this process makes. Their turns cannot have been abandoned, so they need not be read.
OWN_ID_PREFIX = os.urandom(4).hex()

SHELL_NOT_COVERED = "Shell changes were not covered."


def new_turn_id() -> str:
    return OWN_ID_PREFIX + os.urandom(6).hex()


class Recorder:
    """Its methods block, and need the store's lock, except where they say otherwise."""

    def __init__(self, places: Places, store: Store, check_cancelled: CancelCheck) -> None:
        self._places = places
        self._root = bytes(places.workspace)
        self._store = store
        self._check_cancelled = check_cancelled
        self._running: dict[str, Tracker] = {}
        self._disowned: dict[bytes, Entry] = {}

    def begin_without_scan(self, id: str) -> None:
        """Start a turn that covers only what tools write. Call `begin` too before any call that needs a scan."""
        if id not in self._running:
            self._end_abandoned_turns()
            tracker = self._tracker(id)
            tracker.begin_without_scan()
            self._store.save_turn(id, tracker.turn)

    def begin(self, id: str, other_roots: Sequence[Path]) -> None:
        """Save the workspace and the other roots. If that fails, note it in the turn and raise SnapshotsOff."""
        self._end_abandoned_turns()
        tracker = self._tracker(id)
        turn = tracker.turn
        turn.other_roots = [bytes(root) for root in other_roots]
        try:
            with self._store.removing_new_objects_on_failure():
                tracker.begin()
        except MelesError as error:
            turn.unsaved.append(well_formed(f"{SHELL_NOT_COVERED} {error}"))
            turn.covers_shell = b"" in turn.tree
            raise SnapshotsOff(well_formed(str(error))) from None
        except OSError:
            self.give_up(id)
            raise
        finally:
            self._store.save_turn(id, turn)

    def give_up(self, id: str) -> None:
        """Cover only what tools write, since the store has failed. This needs no lock."""
        tracker = self._tracker(id)
        tracker.give_up()
        if tracker.turn.covers_shell:
            tracker.turn.covers_shell = False
            tracker.turn.unsaved.append(SHELL_NOT_COVERED)

    def has_news(self, id: str, busy_until: int) -> bool:
        """Return whether `look` is needed. This is quick, and needs no lock. A job has run until `busy_until`."""
        tracker = self._tracker(id)
        if window := tracker.add_job_window(busy_until):
            self._store.add_window(id, window)
        if tracker.has_news:
            return True
        tracker.note_quiet()
        return False

    def look(self, id: str) -> None:
        tracker = self._tracker(id)
        tracker.look()
        self._store.save_turn(id, tracker.turn)

    def losses(self, id: str) -> list[str]:
        """Return the notes on what a running turn has destroyed so far. This needs no lock."""
        turn = self._tracker(id).turn
        unsaved = {path: change for path, change in list(turn.changes.items()) if not change.old.is_saved}
        return turn.lost + separate_unsaved(unsaved).lost

    def find_uncovered(self, id: str) -> list[Path]:
        return self._tracker(id).find_uncovered()

    def keep(self, id: str, path: Path) -> None:
        tracker = self._tracker(id)
        tracker.keep(path)
        self._store.save_turn(id, tracker.turn)

    def open_window(self, id: str, kind: WindowKind, needs_scan: bool) -> Window:
        """Note that a call starts now. This and `close_window` are quick, and need no lock."""
        window = Window(time.time_ns(), STILL_OPEN, kind)
        tracker = self._tracker(id)
        tracker.windows.append(window)
        if needs_scan:
            tracker.needs_scan = True
        self._store.add_window(id, window)
        return window

    def close_window(self, id: str, window: Window) -> None:
        window.end = time.time_ns()
        self._store.add_window(id, window)

    def disown(self, paths: Sequence[Path]) -> None:
        disowned = dict(self._disowned)  # a copy, since another thread may be reading the original
        for path in paths:
            key = bytes(path.relative_to(self._places.workspace))
            disowned[key] = EntryReader(self._store).read(bytes(path))
        self._disowned = disowned

    def clear_disowned(self) -> None:
        self._disowned = {}

    def end(self, id: str) -> Turn:
        """End a turn, unless it has ended already, and return it."""
        tracker = self._running.get(id)
        if tracker is None:
            turn = self._find(id)
            if turn.ended:
                return turn
            tracker = self._take_up(id, turn)
        try:
            ended = self._as_ended(tracker)
            self._store.save_turn(id, ended)
        finally:
            tracker.close()
            self._running.pop(id, None)
        return ended

    def load(self, id: str) -> Turn:
        """Return a turn with its changes. One that is running here stays open, and gives its changes so far."""
        if id in self._running:
            return self._as_ended(self._running[id])
        return self.end(id)

    def has_ended(self, id: str) -> bool:
        """Return whether a turn of this workspace is still stored, and no longer runs."""
        try:
            self._find(id)
        except MelesError:
            return False
        return not self.is_running(id)

    def is_running(self, id: str) -> bool:
        """Return whether a live process has the turn open. To load it elsewhere would end it."""
        turn = self._store.load_turn(id)
        return turn is not None and not turn.ended and _is_alive(turn.pid)

    def forget(self, id: str) -> None:
        self._store.delete_open_turn(id)
        if tracker := self._running.pop(id, None):
            tracker.close()

    def forget_all(self) -> None:
        for id in list(self._running):
            self.forget(id)
        self._store.delete_workspace()

    def _find(self, id: str) -> Turn:
        """Return a stored turn. Raise MelesError if it is missing or belongs to another workspace."""
        turn = self._store.load_turn(id)
        if turn is None:
            raise MelesError(f"There is no snapshot {id}. Snapshots are pruned after {KEEP_DAYS} days or when large.")
        if turn.workspace != self._root and turn.inode != os.stat(self._root).st_ino:
            raise MelesError(f"That turn ran in {show_path(turn.workspace)}. Run the command there.")
        return turn

    def _tracker(self, id: str) -> Tracker:
        """Return the tracker of a running turn, which is made if the turn is new."""
        if id not in self._running:
            turn = Turn(self._root, os.stat(self._root).st_ino, os.getpid(), began=time.time_ns())
            self._running[id] = Tracker(turn, [], self._places, self._store, self._check_cancelled)
        return self._running[id]

    def _take_up(self, id: str, turn: Turn) -> Tracker:
        """Return a tracker for a turn that another process left open."""
        if not _is_alive(turn.pid):
            for folder in {os.path.dirname(os.path.join(self._root, path)) for path in turn.kept}:
                clear_drafts(Path(os.fsdecode(folder)), turn.pid)  # the half-written files of its tools
        windows = self._store.load_windows(id)
        if not turn.began:  # release 0.1.0 recorded no windows
            windows = [Window(0, STILL_OPEN, "call")]
        for window in windows:
            window.was_cut_short = window.end == STILL_OPEN
        tracker = Tracker(turn, windows, self._places, self._store, self._check_cancelled)
        tracker.resume()
        return tracker

    def _end_abandoned_turns(self) -> None:
        """End the turns whose process has died, before a new turn's changes could be taken for theirs."""
        for id in self._store.turn_ids(OPEN_TURNS):
            if id.startswith(OWN_ID_PREFIX):
                continue
            turn = self._store.load_turn(id)
            if turn and turn.workspace == self._root and not _is_alive(turn.pid):
                with suppress(MelesError):  # it stays open, and its undo will say why
                    self.end(id)

    def _as_ended(self, tracker: Tracker) -> Turn:
        """Return a copy of an open turn as it would be if it ended now."""
        if tracker.has_worked_since_scan:
            tracker.scan()
        turn = tracker.turn
        changes = dict(turn.changes)
        for path, entry in self._disowned.items():
            if path in changes and changes[path].new.matches(entry):
                del changes[path]
        saved = separate_unsaved(changes)

        notes = turn.unsaved + saved.notes
        if doubtful := sorted(turn.doubtful & saved.changes.keys()):
            notes.append(
                "Meles cannot tell who changed these, since a job was running or the turn was cut short, "
                f"so they count as the agent's: {name_some(doubtful)}."
            )
        if turn.moved_in:
            notes.append(
                f"These stay, since they were moved from a place that undo does not cover: {name_some(turn.moved_in)}."
            )
        lost = turn.lost + saved.lost
        return replace(
            turn, tree={}, kept={}, git_state=None, changes=saved.changes, unsaved=notes, lost=lost, ended=True
        )


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
