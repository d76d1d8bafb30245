"""Taking a session's file changes back, and bringing them back again."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.core.text import count, well_formed
from meles.sessions.records import Restored, Snapshot
from meles.sessions.session import Session

if TYPE_CHECKING:  # every run imports this module, and few need snapshots before their first request
    from meles.workspace.snapshots import FileVersions, Plan, Snapshots

VERBS = {"created": "restore", "changed": "rewrite", "deleted": "delete"}
MAX_LISTED = 40


How = Literal["undo", "redo", "discard"]


class NothingToRestore(MelesError):
    """The session has no turn to undo, or none to redo."""


class Restore(Struct):
    """An undo, a redo or the discarding of an attempt, which is planned and can be described or applied."""

    how: How
    snapshot_ids: list[str]
    plan: "Plan"
    store: "Snapshots"
    skips_conflicts: bool = False  # or else a conflict leaves the turn to be tried again
    file: str = ""  # if it is for this file alone

    @property
    def is_complete(self) -> bool:
        """Whether it brings back everything, so that the user has nothing to see to."""
        return not (self.plan.conflicts or self.plan.git_left or (self.plan.lost and self.how != "redo"))

    def describe(self) -> str:
        plan = self.plan
        lines = [f"{self.how.capitalize()}: {count(len(plan.changes), 'file')}."]
        lines += _as_list([f"{VERBS[change.kind]:8}{change.path}" for change in plan.changes])
        if plan.git_lines or plan.git_left:
            lines += ["In git:", *_as_list(plan.git_lines + plan.git_left)]
        if plan.conflicts:
            lines += ["Changed since, and so left alone:", *_as_list(plan.conflicts)]
        if plan.conflicts and not self.skips_conflicts:
            lines.append(
                f"The next {self.how} tries this turn again. Put your own edits aside first, "
                "or add --skip to leave these as they are."
            )
        if plan.unsaved:
            lines += ["Not covered in full:", *_as_list(plan.unsaved)]
        return "\n".join(lines)

    async def apply(self, session: Session) -> str:
        """Change the files, tell the model unless it is to forget the attempt anyway, and return a report."""
        await self.store.apply(self.plan)
        paths = [well_formed(change.path) for change in self.plan.changes]
        is_partial = bool(self.plan.conflicts) and not self.skips_conflicts
        session.add(Restored(self.how, self.snapshot_ids, paths, is_partial, self.file))
        report = self.describe()
        if self.how != "discard":
            session.tell(f"The user changed files with {self.how}. Read them again before you edit them.\n{report}")
        return report


async def plan_undo(session: Session, places: Places, *, skip: bool = False) -> Restore:
    """Plan to take back the latest turn that changed something. With `skip`, a conflict does not hold it open."""
    for snapshot in session.undoable():
        restore = await plan_restore("undo", [snapshot], session, places, skip=skip)
        plan = restore.plan
        if plan.unsaved or plan.git or await restore.store.changes(snapshot.id):
            return restore
    raise NothingToRestore("There is nothing to undo in this session.")


async def plan_undo_file(session: Session, places: Places, file: str) -> Restore:
    """Plan to take back all that the session has changed in one file. Git's index and branches stay as they are."""
    snapshots = [each for each in session.standing() if file not in session.files_taken_back[each.id]]
    if snapshots:
        store, ids = _find_store(snapshots, session, places)
        ids = await store.find_ended(ids)
        plan = await store.plan_file(ids, file)
        if plan.conflicts:
            raise MelesError(f"{file} was left alone, because it also holds changes that are not this session's.")
        if plan.changes:
            return Restore("undo", ids, plan, store, file=file)
    raise MelesError(f"This session has no change to {file} to take back.")


async def plan_redo(session: Session, places: Places, *, skip: bool = False) -> Restore:
    """Plan to bring back what the latest undo, rewind or discarded attempt took back."""
    if not session.redoable:
        raise NothingToRestore("There is nothing to redo in this session.")
    undone = session.redoable[-1]
    snapshots = [snapshot for snapshot in session.snapshots if snapshot.id in undone.snapshots]
    if undone.file:
        store, ids = _find_store(snapshots, session, places)
        plan = await store.plan_file(ids, undone.file, forward=True)
        return Restore("redo", ids, plan, store, skips_conflicts=skip, file=undone.file)
    restore = await plan_restore("redo", snapshots, session, places, skip=skip)
    if undone.paths or undone.is_partial:  # a file that the undo left alone is no conflict now
        restore.plan.conflicts = [path for path in restore.plan.conflicts if path in undone.paths]
    return restore


async def plan_restore(
    how: How, snapshots: Sequence[Snapshot], session: Session, places: Places, *, skip: bool = False
) -> Restore:
    store, ids = _find_store(snapshots, session, places)
    plan = await store.plan(ids, forward=how == "redo")
    return Restore(how, ids, plan, store, skips_conflicts=skip or how == "discard")


async def diff(snapshots: Sequence[Snapshot], session: Session, places: Places) -> str:
    if not snapshots:
        return ""
    store, ids = _find_store(snapshots, session, places)
    return await store.diff(ids)


async def changed_files(session: Session, places: Places, only: str = "") -> "list[FileVersions]":
    """Return the files that the session's ended turns have changed, or just the one named `only`."""
    snapshots = session.standing()
    if not snapshots:
        return []
    store, ids = _find_store(snapshots, session, places)
    return await store.versions(await store.find_ended(ids), only)


async def is_changing_files(session: Session, places: Places) -> bool:
    """Return whether the session's latest snapshot is still open in a running program."""
    latest = session.snapshots[-1:]
    if not latest:
        return False
    store, ids = _find_store(latest, session, places)
    return await store.is_running(ids[0])


def _find_store(snapshots: Sequence[Snapshot], session: Session, places: Places) -> "tuple[Snapshots, list[str]]":
    """Return the store of the latest snapshot, and the ids of those in it. A session can move between folders."""
    from meles.workspace.snapshots import Snapshots

    folder = Path(snapshots[-1].workspace)
    if folder.is_dir():  # or else it has been renamed, and the workspace is taken for it
        places = replace(places, workspace=folder)
    ids = [snapshot.id for snapshot in snapshots if Path(snapshot.workspace) == folder]
    return Snapshots(places, session.files_taken_back), ids


def _as_list(lines: list[str]) -> list[str]:
    shown = lines[:MAX_LISTED]
    if len(lines) > MAX_LISTED:
        shown.append(f"and {len(lines) - MAX_LISTED:,} more")
    return [f"  {line}" for line in shown]
