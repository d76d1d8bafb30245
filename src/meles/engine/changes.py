"""A snapshot around each turn that may change files."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from meles.core.errors import MelesError
from meles.core.events import Emit, Notice, ignore
from meles.core.places import Places
from meles.core.text import well_formed
from meles.permissions.access import Access
from meles.sessions.records import Snapshot
from meles.sessions.session import Session
from meles.workspace.shell import Shell

if TYPE_CHECKING:
    from meles.workspace.snapshots import Snapshots, WindowKind

HEAD_START_SECONDS = 0.2  # the snapshot waits this long, so that it does not delay the first request


class Changes:
    """The snapshot of the running turn. It is kept only if a call may have changed something.

    `folders` are those that count as the workspace, of which any outside it are covered too.
    """

    def __init__(self, places: Places, session: Session, shell: Shell, folders: Sequence[Path]) -> None:
        self.session = session
        self.shells = [shell]  # whose background jobs may change files
        self.id = ""  # of the open snapshot, once the session has a record of it
        self.may_have_changed = False
        self.edited: set[Path] = set()  # the files that file tools have written, in any turn
        self._places = places
        self._folders = folders
        self.workspace = well_formed(str(places.workspace))
        self._timer: asyncio.TimerHandle | None = None  # set from `begin` to `end`
        self._opening: asyncio.Task[None] | None = None  # begins the snapshot without a scan
        self._taking: asyncio.Task[None] | None = None  # scans
        self.always_scans = False  # once a call has needed it, since that call may have left something running
        self._taking_id = ""
        self._emit: Emit = ignore
        self._reported: set[str] = set()

    @cached_property
    def snapshots(self) -> "Snapshots":
        from meles.workspace.snapshots import Snapshots

        return Snapshots(self._places)

    def begin(self, emit: Emit) -> None:
        """Arrange for the snapshot to begin while the model thinks. Until `end`, a second call adds nothing."""
        self._emit = emit
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(HEAD_START_SECONDS, self._start)

    async def wait_for_snapshot(self) -> None:
        """Wait until whatever happens next can be taken back."""
        await asyncio.shield(self._start_taking())
        self._record()

    @asynccontextmanager
    async def acting(
        self, access: Access, kind: "WindowKind" = "call", *, needs_scan: bool = True
    ) -> AsyncIterator[None]:
        """Count what changes during the block as the agent's, so that it can be taken back. Outside a turn, do not.

        Without `needs_scan`, only changes to files that a file tool has named are sure to be covered.
        """
        if needs_scan:
            self.always_scans = True
        if self._timer is None:
            yield
            return
        if any(self.snapshots.must_scan_before_writing(path) for path in access.edited_paths):
            self.always_scans = True
        await asyncio.shield(self._start())
        self._record()
        id = self.id
        self.may_have_changed = True
        await self.look()
        for path in access.edited_paths:
            await self.keep(path)
        window = self.snapshots.open_window(id, kind, needs_scan=self.always_scans)
        try:
            yield
        finally:
            self.snapshots.close_window(id, window)
            task = asyncio.current_task()
            if not (task and task.cancelling()):  # or else `end` looks
                await self.look()

    async def keep(self, path: Path) -> None:
        """Cover a file that is about to be written, even if it is ignored or outside the workspace."""
        self.edited.add(Path(os.path.realpath(path)))
        await self.snapshots.keep(self.id, path)

    async def look(self) -> None:
        """Take in what has changed so far, and say at once if something is lost."""
        if not self.id:
            return
        try:
            await self.snapshots.look(self.id, max(shell.busy_until for shell in self.shells))
        except MelesError as error:
            self._report(str(error))
        self._report_losses(self.snapshots.losses(self.id))

    async def find_uncovered(self) -> list[Path]:
        """Return the ignored folders and the large files that undo could not bring back."""
        if self._timer is None:
            return []
        await asyncio.shield(self._start_taking())
        with suppress(MelesError):
            return await self.snapshots.find_uncovered(self._taking_id)
        return []

    async def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        if tasks := [task for task in (self._opening, self._taking) if task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self.look()
        snapshot_id = self._taking_id
        was_used = bool(self.id)
        self._timer = None
        self._opening = None
        self._taking = None
        self._taking_id = ""
        self.id = ""
        self.may_have_changed = False

        if not snapshot_id:
            return
        try:
            if was_used:
                self._report_losses(await self.snapshots.end(snapshot_id))
            else:
                await self.snapshots.forget(snapshot_id)
        except (MelesError, OSError) as error:  # undo ends it later, or says why it cannot
            self._report(str(error))

    async def discard(self, emit: Emit) -> list[str]:
        """Take back what this turn has changed. Return a line on each thing that stays."""
        await self.end()
        snapshots = [snapshot for snapshot in self.session.standing(-1) if snapshot.workspace == self.workspace]
        if not snapshots:
            return []
        from meles.sessions.undo import plan_restore

        restore = await plan_restore("discard", snapshots, self.session, self._places)
        await restore.apply(self.session)
        plan = restore.plan
        unrestored = [f"{path} was edited since" for path in plan.conflicts] + plan.git_left + plan.unsaved
        for line in unrestored:
            emit(Notice(f"Not restored: {line}"))
        return unrestored

    def _can_put_off_scan(self) -> bool:
        """Return whether the scan can wait for a call that needs it. A slow one is made while the model thinks."""
        if self.always_scans or self._taking:
            return False
        return self._opening is not None or self.snapshots.is_quick_to_scan(self._other_roots())

    def _start(self) -> "asyncio.Task[None]":
        """Begin the snapshot, with a scan unless that can be put off."""
        if not self._can_put_off_scan():
            return self._start_taking()
        if self._opening is None:
            self._taking_id = self.snapshots.new_id()
            self._opening = asyncio.create_task(self._open(self._taking_id))
        return self._opening

    def _start_taking(self) -> "asyncio.Task[None]":
        if self._taking is None:
            self._taking_id = self._taking_id or self.snapshots.new_id()
            self._taking = asyncio.create_task(self._take(self._taking_id))
        return self._taking

    async def _open(self, id: str) -> None:
        try:
            await self.snapshots.begin_without_scan(id)
        except MelesError:  # the scan will fail too, and say why
            await self._start_taking()

    def _record(self) -> None:
        if not self.id:
            self.id = self._taking_id
            self.session.add(Snapshot(self.id, self.workspace))

    async def _take(self, id: str) -> None:
        try:
            await self.snapshots.begin(id, self._other_roots())
        except (MelesError, OSError) as error:
            self._report(str(error))

    def _other_roots(self) -> list[Path]:
        """Return the folders to scan besides the workspace, without any that holds it or lies in it."""
        roots = [self._places.workspace]
        for folder in sorted(self._folders):
            if not any(folder.is_relative_to(root) or root.is_relative_to(folder) for root in roots):
                roots.append(folder)
        return roots[1:]

    def _report_losses(self, losses: list[str]) -> None:
        for loss in losses:
            self._report(f"Undo cannot take this back: {loss}")

    def _report(self, text: str) -> None:
        if text not in self._reported:
            self._reported.add(text)
            self._emit(Notice(text))
