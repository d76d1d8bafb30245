"""The one turn. Every surface and every runtime goes through `take_turn`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from meles.core.errors import MelesError, UsageError
from meles.core.events import Changed, Emit, Event, Notice, Replied, TurnEnded, ask
from meles.core.messages import Block, Json, Message, Note, Text, ToolResult
from meles.engine import requests
from meles.engine.attempts import restart_after_failure, run_unjudged, run_until_passed
from meles.engine.harness import Harness, Request
from meles.engine.judge import Judge, find_failure_in_output
from meles.engine.mentions import mentioned
from meles.engine.meter import Stopped
from meles.engine.runtimes.native import make_loop
from meles.library.documents import Document
from meles.sessions.records import Record, TurnEnd
from meles.workspace.shell_state import Scope, Sharing

if TYPE_CHECKING:
    from meles.sessions.replay_report import ReplayReport

SHELL_SECONDS = 1800
CHANGES_REMAIN = "An earlier try at the request below was cut short. What it changed is still in the files."

# The work of a turn. It returns the final answer.
Work = Callable[["Turn"], Awaitable[str]]


async def take_turn(harness: Harness, work: Work, emit: Emit) -> TurnEnded:
    """Do some work as one turn. However it ends, its snapshot is closed and its outcome is recorded."""
    end = TurnEnded("success")

    def watch(event: Event) -> None:
        end.take_in(event)
        emit(event)

    harness.meter.begin_turn()
    try:
        end.text = await work(Turn(harness, watch))
    except asyncio.CancelledError:
        end.outcome = "interrupted"
        end.error = "Interrupted."
    except Stopped as stop:
        end.outcome = stop.outcome
        end.error = str(stop)
        end.text = stop.answer
    except (MelesError, OSError) as error:
        end.outcome = "error"
        end.error = str(error)

    harness.interruptible = None  # what follows must not be cut short
    if not harness.parent:
        harness.limits.clear()
    if not harness.is_subagent:
        await harness.changes.end()
    harness.session.add(TurnEnd(end.outcome, end.error))
    end.steps = harness.meter.steps
    end.usage = harness.meter.turn
    end.usage_by_model = dict(harness.meter.turn_by_model)
    end.model_seconds = harness.meter.model_seconds
    return end


class Turn:
    """What the work of a turn can do. Most work is one `request`; a slash command may combine several steps."""

    def __init__(self, harness: Harness, emit: Emit) -> None:
        self._harness = harness
        self.emit = emit

    @property
    def output_limit(self) -> int:
        """How many characters of a tool's output the model is given."""
        return self._harness.context.output_limit

    async def request(self, prompt: str, attached: Sequence[Path | Block] = (), *, verify: bool = True) -> str:
        """Put a request to the model, and return its answer. Without `verify`, it gets one unjudged attempt."""
        await requests.begin(self._harness, Request(prompt, attached), self.emit)
        if verify:
            return await self._make_attempts()
        return await run_unjudged(self._harness, self.emit)

    async def request_read_only(self, prompt: str, attached: Sequence[Path | Block] = ()) -> str:
        """Put a request that may change nothing, and return the answer."""
        with self.read_only():
            await requests.begin(self._harness, Request(prompt, attached, read_only=True), self.emit)
            return await self._explore()

    async def retry(self) -> str:
        """Put the last request again, as it was."""
        harness = self._harness
        if unsent := harness.unsent_request:
            put = self.request_read_only if unsent.read_only else self.request
            return await put(unsent.prompt, unsent.attached)
        if not harness.session.turns:
            raise UsageError("There is no turn to run again yet.")
        if harness.session.turns[-1].read_only:
            with self.read_only():
                await requests.restart(harness, [], self.emit)
                return await self._explore()

        preface: list[Block] = []
        if harness.session.standing(-1):
            preface.append(Note(CHANGES_REMAIN))
        await requests.restart(harness, preface, self.emit)
        return await self._make_attempts()

    async def rerun(self, advice: str = "") -> str:
        """Start the last turn afresh, with what is known about its failure and the user's advice."""
        session = self._harness.session
        if self._harness.unsent_request or not session.turns:
            return await self.retry()
        failure = str(session.failure or find_failure_in_output(session.attempt) or "The user asked for another.")
        if advice:
            failure += f"\nThe user says: {advice}"
        await restart_after_failure(self._harness, failure, self.emit)
        return await run_until_passed(self._harness, self.emit)

    async def verify(self) -> str:
        """Judge all that the session has changed, tell the model, and return the details."""
        self._harness.changes.begin(self.emit)
        async with Judge(self._harness, self.emit, is_asked_for=True) as judge:
            ruling = await judge.rule()
            judge.announce(ruling)
        details = ruling.evidence.details()
        self._harness.session.tell(f"The user had this session's changes checked:\n{details}")
        if ruling.failure:
            raise Stopped("unverified", f"Not verified: {ruling.failure.summary}")
        return "" if ruling.evidence.is_worth_showing else details

    async def delegate(self, subagent_type: str, task: str) -> str:
        """Hand a request to a subagent in place of the model, and return its report."""
        await requests.begin(self._harness, Request(task), self.emit)
        report = await self.call("Agent", {"prompt": task, "subagent_type": subagent_type})
        if report.is_error:
            raise MelesError(report.text)
        reply = Message("assistant", [Text(report.text)])
        self._harness.session.add(reply)
        self.emit(Replied(reply))
        return report.text

    async def run_document(self, document: Document, args: str) -> str:
        """Put the text of a skill or a command as the request."""
        from meles.engine.skills import open_document

        opened = await open_document(self._harness, document, args, self.call, self.emit)
        if opened.subagent_type:
            return await self.delegate(opened.subagent_type, opened.whole)
        files = mentioned(opened.text, self._harness.places)
        return await self.request(opened.text, [*map(Note, opened.outputs), *files])

    async def call(self, tool: str, arguments: Json, *, in_workspace: bool = False) -> ToolResult:
        """Run a tool under the model's permissions. With `in_workspace`, the shell first goes back to its root."""
        from meles.engine.side_calls import run_tool

        harness = self._harness
        if in_workspace:
            harness.shell.folder = harness.places.workspace
        harness.changes.begin(self.emit)
        return await run_tool(harness.gate, tool, arguments, self.emit)

    async def shell(self, command: str) -> None:
        """Run a command that the user typed, with no permission check, and tell the model of it."""
        from meles.engine.side_calls import run_shell

        harness = self._harness
        folder = harness.shell.next_folder
        sharing = Sharing(reads=Scope.APPROVED, writes=Scope.APPROVED)
        result = await run_shell(
            harness.context, "Shell", command, self.emit, seconds=SHELL_SECONDS, folder=folder, sharing=sharing
        )
        self.emit(Changed("Shell", command, not result.is_error, is_shell=True))
        harness.session.tell(f"The user ran this command:\n$ {command}\n{result.text}")

    async def load_model(self) -> None:
        """Make the model ready. A local one is downloaded and started."""
        await self._harness.client.open(self.emit)

    async def compact(self, focus: str = "") -> None:
        await self.load_model()
        await make_loop(self._harness).compact(self.emit, focus, "manual")

    async def replay(self, records: list[Record], report: "ReplayReport") -> None:
        """Run the calls of a recorded session again, with no model. `report` is filled in as they run."""
        from meles.engine.replay import Replay

        await Replay(self._harness, records, report, self.emit).run()

    async def ask(self, question: str, options: Sequence[str] = ()) -> int | str:
        """Return the index of the option that the user chooses, or their own words."""
        return await ask(self.emit, question, options)

    def notify(self, text: str) -> None:
        self.emit(Notice(text))

    @contextmanager
    def read_only(self) -> Iterator[None]:
        """Switch to read-only mode, and back again unless the user has chosen another mode meanwhile."""
        policy = self._harness.policy
        mode_before = policy.mode
        policy.mode = "read-only"
        try:
            yield
        finally:
            if policy.mode == "read-only":
                policy.mode = mode_before

    async def _make_attempts(self) -> str:
        if self._harness.settings.attempts > 1:
            from meles.engine.race import race

            return await race(self._harness, self.emit)
        return await run_until_passed(self._harness, self.emit)

    async def _explore(self) -> str:
        """Work unjudged. Going on past the step limit is offered here, while the mode is still read-only."""
        while True:
            try:
                return await run_unjudged(self._harness, self.emit)
            except Stopped as stop:
                if stop.outcome != "max_steps" or not self._harness.can_ask:
                    raise
                if await self.ask(f"{stop} Go on looking?", ["Yes", "No"]) != 0:
                    raise MelesError(str(stop)) from None
