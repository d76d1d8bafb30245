"""Attempts side by side, each in its own copy of the workspace. The best that passes is applied, or none."""

import asyncio
from contextlib import AsyncExitStack
from copy import copy
from pathlib import Path

import msgspec
from msgspec.structs import replace

from meles.core.errors import MelesError, UsageError
from meles.core.events import OUTRUN, Changed, Emit, Event, Failure, Outcome, ToolFinished, ToolOutput
from meles.core.evidence import UNCHANGED, Evidence
from meles.core.messages import Message, Note, ToolCall, ToolResult, Usage
from meles.core.text import well_formed
from meles.engine.attempts import Attempt, run_judged
from meles.engine.harness import Harness, Request
from meles.engine.judge import Judge, Ruling
from meles.engine.meter import Stopped
from meles.engine.requests import begin
from meles.engine.side_calls import announce, relay
from meles.permissions.access import Access
from meles.proof.discovery import checks_near
from meles.sessions.records import Delegated, Record, Restart, RuntimeSession, SideCall, Todos
from meles.sessions.session import without_thinking
from meles.workspace.copies import make_copy, room_for_copies

IN_A_COPY = "You work in a copy of the project. Only changes to files that are not ignored go back, so do not commit."
VERDICTS_BEST_FIRST = ["proved", "passed", "still_failing", "unchecked", "altered", "failed", "unchanged"]
UNFINISHED = Failure("unfinished", "It was stopped before it finished.")


def require_checks(harness: Harness) -> None:
    if not harness.settings.verify_command and not checks_near(harness.places):
        raise UsageError("--attempts needs checks to choose among them, and none were found. Add --verify CMD.")


async def race(harness: Harness, emit: Emit) -> str:
    """Run `settings.attempts` attempts at the recorded request, and return the answer of the one that was applied."""
    await harness.toolbox.wait_for_mcp_tools()
    async with Judge(harness, emit) as judge, AsyncExitStack() as cleanup:
        root = cleanup.enter_context(room_for_copies())
        racers = [Racer(number, harness, root / str(number)) for number in range(1, harness.settings.attempts + 1)]
        tasks = [asyncio.create_task(racer.run(cleanup, emit)) for racer in racers]
        winner = None
        try:
            winner = await _apply_best(tasks, judge, emit)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            _record_all(racers, winner, emit)
            if harness.session.runtime_session:  # the runtime's own session has heard of none of this
                harness.session.add(RuntimeSession("", "", ""))
        if winner and winner.attempt.ruling:
            judge.announce(winner.attempt.ruling)
            return winner.attempt.answer

        shown = max(racers, key=lambda racer: (racer.has_changes, racer.number)).attempt
        assert shown.failure
        judge.announce(
            Ruling(shown.ruling.evidence if shown.ruling else Evidence("unchanged", reason=UNCHANGED), False)
        )

    harness.meter.check()
    harness.session.tell("None of that was applied: it was done in a copy, and did not pass.")
    outcome: Outcome = "max_steps" if all(racer.attempt.step_limit for racer in racers) else "unverified"
    message = f"None of {len(racers)} attempts passed, so the workspace is as it was: {shown.failure.summary}"
    if harness.changes.id and await harness.changes.snapshots.changes(harness.changes.id):
        message += " They changed files outside it, which undo takes back."
    raise Stopped(outcome, message, shown.answer)


async def _apply_best(tasks: "list[asyncio.Task[Racer]]", judge: Judge, emit: Emit) -> "Racer | None":
    """Apply the first attempt that is proved. If none is, wait for them all, and apply the best that holds."""
    finished = []
    for next_to_finish in asyncio.as_completed(tasks):
        racer = await next_to_finish
        finished.append(racer)
        if racer.verdict == "proved" and await racer.apply(judge, emit):
            return racer

    has_changes = any(racer.has_changes for racer in finished)
    for racer in sorted(finished, key=lambda racer: VERDICTS_BEST_FIRST.index(racer.verdict)):
        if has_changes and not racer.has_changes and racer.attempt.failure is None:
            racer.attempt.failure = Failure("no_change", "It changed nothing, and another attempt did.")
        elif await racer.apply(judge, emit):
            return racer
    return None


def _record_all(racers: "list[Racer]", winner: "Racer | None", emit: Emit) -> None:
    """Record every attempt. The winner comes last, so that the model's context ends with its work."""
    in_order = [racer for racer in racers if racer is not winner]
    for loser in in_order:
        if loser.attempt.failure in (None, UNFINISHED):
            loser.attempt.failure = Failure("outrun", OUTRUN) if winner else UNFINISHED
    if winner:
        in_order.append(winner)
    for racer in in_order:
        racer.record(emit, is_first=racer is in_order[0])


class Racer:
    """One attempt in a copy of the original's workspace."""

    def __init__(self, number: int, original: Harness, folder: Path) -> None:
        self.attempt = Attempt(failure=UNFINISHED)
        self.number = number
        self._original = original
        self._folder = folder
        self._harness: Harness | None = None

    @property
    def verdict(self) -> str:
        return self.attempt.ruling.evidence.verdict if self.attempt.ruling else "unchanged"

    @property
    def has_changes(self) -> bool:
        return self.verdict != "unchanged"

    async def run(self, cleanup: AsyncExitStack, emit: Emit) -> "Racer":
        call = announce("Attempt", {}, str(self.number), emit)
        try:
            self._harness = await self._open_copy(cleanup)
            self.attempt = await self._work(self._harness, _relay_from_copy(call, emit))
        except (MelesError, OSError) as error:
            summary, _, detail = str(error).partition("\n")
            self.attempt.failure = Failure("error", summary, detail)
        finally:
            if self._harness:
                self.attempt.usage = self._harness.meter.total
                self._original.meter.steps += self._harness.meter.steps
            emit(ToolFinished(call, ToolResult(call.id, "", is_error=self.attempt.failure is not None)))
        return self

    async def _open_copy(self, cleanup: AsyncExitStack) -> Harness:
        original = self._original
        try:
            places = await make_copy(original.places, self._folder)
        except MelesError as error:
            raise MelesError(f"{error} Run without --attempts.") from None
        harness = original.child(places, original.session.branch(places), copy(original.toolbox))
        cleanup.push_async_callback(harness.close)
        cleanup.push_async_callback(harness.changes.snapshots.discard)
        return harness

    async def _work(self, harness: Harness, emit: Emit) -> Attempt:
        start = self._original.session.turns[-1]
        attachments = start.request[:-1]
        await begin(harness, Request(start.prompt, [Note(IN_A_COPY), *attachments]), emit)
        async with Judge(harness, emit) as judge:
            attempt = await run_judged(harness, judge, emit)
        if attempt.step_limit and attempt.failure is None:
            attempt.failure = Failure("step_limit", str(attempt.step_limit))
        return attempt

    async def apply(self, judge: Judge, emit: Emit) -> bool:
        """Bring the copy's changes into the workspace, and return whether they pass there. If not, take them back."""
        if self.attempt.failure or not self.has_changes:
            return self.attempt.failure is None
        assert self._harness
        changes = self._original.changes
        snapshot_id = self._harness.changes.id
        await self._harness.changes.end()
        await changes.wait_for_snapshot()
        plan = await changes.snapshots.plan_from(self._harness.changes.snapshots, snapshot_id)
        if plan.conflicts:
            summary = f"It passed, but these files have changed meanwhile: {', '.join(plan.conflicts)}"
            self.attempt.failure = Failure("not_applied", summary)
            return False
        if self._original.policy.mode == "read-only" and plan.changes:
            self.attempt.failure = Failure("not_applied", "It passed, but the mode is now read-only.")
            return False

        failure: Failure | None = UNFINISHED
        try:
            async with changes.acting(Access("other")):
                for change in plan.changes:
                    await changes.keep(self._original.places.locate(change.path))
                await changes.snapshots.apply(plan)
            self.attempt.ruling = await judge.rule()
            failure = self.attempt.ruling.failure
        finally:
            if failure:
                summary = f"It passed in its copy, but not in the workspace. {failure.summary}"
                self.attempt.failure = Failure("not_applied", summary, failure.detail)
                await changes.discard(emit)
                changes.begin(emit)
        if failure:
            return False
        for change in plan.changes:
            emit(Changed("Apply", change.path, ok=True))
        return True

    def record(self, emit: Emit, *, is_first: bool) -> None:
        """Copy the attempt into the real session, as if it had been made there."""
        original = self._original
        if not is_first:
            original.session.add(Restart(clean=True))
            original.session.add(Message("user", original.session.turns[-1].blocks))
        for record in self._records_from_first_reply():
            if isinstance(record, Message | Todos | Delegated | SideCall):
                original.session.add(self._as_if_in_workspace(record))
        self.attempt.report(self.number, original.settings.attempts, original, emit)

    def _records_from_first_reply(self) -> list[Record]:
        records = self._harness.session.unwritten if self._harness else []
        for index, record in enumerate(records):
            if isinstance(record, Message) and record.role == "assistant":
                return records[index:]
        return []

    def _as_if_in_workspace(self, record: Record) -> Record:
        assert self._harness
        if isinstance(record, Message):
            record = without_thinking(record)
            if record.usage:  # the original's meter has recorded it already
                record = replace(record, usage=Usage())
        in_copy = _as_json_fragment(self._harness.places.workspace)
        in_workspace = _as_json_fragment(self._original.places.workspace)
        moved = msgspec.json.encode(record).replace(in_copy, in_workspace)
        return msgspec.json.decode(moved, type=type(record))


def _relay_from_copy(call: ToolCall, emit: Emit) -> Emit:
    pass_on = relay(emit, lambda tail: emit(ToolOutput(call, tail)))

    def mark_and_pass_on(event: Event) -> None:
        if isinstance(event, Changed):
            event = replace(event, in_copy=True)
        pass_on(event)

    return mark_and_pass_on


def _as_json_fragment(path: Path) -> bytes:
    """Return a path as it is spelt inside a JSON string."""
    return msgspec.json.encode(well_formed(str(path)))[1:-1]
