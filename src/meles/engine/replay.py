"""Runs a session's recorded replies through the real tools and permissions, with no model."""

import re

import msgspec

from meles.core.events import AttemptEnded, Emit, Heard, Notice, Replied
from meles.core.messages import Message, ToolCall, ToolResult
from meles.engine.harness import Harness
from meles.sessions.records import Delegated, Header, Record, Restart, Restored, Turn, TurnEnd
from meles.sessions.replay_report import Difference, ReplayReport
from meles.tools.tool import summarize

# What differs between any two runs: durations, addresses, and the names of spill files.
NOISE = re.compile(r"\d+(\.\d+)? ?m?s\b|0x[0-9a-f]{6,}|\S*/spill/\w+\.txt")
SKIPPED_TOOLS = {"askuser", "agent", "task", "delegate"}  # they need a person or a model


class Replay:
    def __init__(self, harness: Harness, records: list[Record], report: ReplayReport, emit: Emit) -> None:
        self._harness = harness
        self._records = move_to_workspace(records, harness.workspace_name)
        self._report = report
        self._emit = emit

    async def run(self) -> None:
        results = _results_by_call([record for record in self._records if isinstance(record, Message)])
        self._harness.changes.begin(self._emit)
        for record in self._records:
            match record:
                case Turn(prompt):
                    await self._begin_turn(prompt)
                case Message(role="assistant"):
                    await self._replay_reply(record, results)
                case Delegated(messages=messages):
                    subagents_results = _results_by_call(messages)
                    for message in messages:
                        if message.calls:
                            await self._replay_reply(message, subagents_results)
                case AttemptEnded():
                    await self._replay_verification(record)
                case Restart() if self._harness.session.turns:
                    await self._restart(record)
                case Restored("undo" | "redo" as how):
                    self._emit(Notice(f"The recording's {how} is not replayed, so later results may differ."))

    async def _begin_turn(self, prompt: str) -> None:
        harness = self._harness
        await harness.changes.end()
        if harness.session.turns:
            harness.session.add(TurnEnd("success"))
        harness.session.begin_turn(f"Replay: {prompt}")
        harness.changes.begin(self._emit)
        self._emit(Heard(prompt))

    async def _restart(self, restart: Restart) -> None:
        harness = self._harness
        if restart.clean:
            await harness.changes.discard(self._emit)
            harness.changes.begin(self._emit)
        harness.session.add(restart)
        harness.shell.folder = harness.places.workspace

    async def _replay_reply(self, reply: Message, recorded_results: dict[str, ToolResult]) -> None:
        self._report.steps += 1
        self._harness.session.add(Message("assistant", reply.blocks))
        self._emit(Replied(reply))
        calls = [call for call in reply.calls if call.name.lower() not in SKIPPED_TOOLS]
        results = await self._harness.gate.run_all(calls, self._emit)
        for call, result in zip(calls, results, strict=True):
            self._report.calls += 1
            recorded = recorded_results.get(call.id)
            if recorded and _without_noise(recorded) != _without_noise(result):
                self._add_difference(_describe_call(call), recorded.text, result.text)

    async def _replay_verification(self, attempt: AttemptEnded) -> None:
        """Run the verify command, if it decided the attempt. It comes from a file here, so it passes the gate."""
        harness = self._harness
        if attempt.verify and attempt.failure_kind in (None, "verification"):
            harness.shell.folder = harness.places.workspace
            result = await harness.gate.run_side_call("Bash", {"command": attempt.verify}, self._emit)
            if result.denial or result.is_error != bool(attempt.failure):
                replayed = result.text if result.is_error else "passed"
                self._add_difference(f"Verify {attempt.verify}", attempt.failure or "passed", replayed)
                return
        self._emit(attempt)

    def _add_difference(self, call: str, recorded: str, replayed: str) -> None:
        self._report.differences.append(Difference(self._report.steps, call, recorded, replayed))


def move_to_workspace(records: list[Record], workspace: str) -> list[Record]:
    """Return the records as if they had been made in this workspace."""
    header = records[0] if records else None
    if not isinstance(header, Header) or header.cwd in ("/", "", workspace):
        return records
    old = msgspec.json.encode(header.cwd)[1:-1]
    new = msgspec.json.encode(workspace)[1:-1]
    # The path must stand whole: not inside a longer name, though it may follow an escaped line break.
    whole_path = rb"(?:(?<![\w/.-])|(?<=\\n))" + re.escape(old) + rb"(?![\w.-])"
    moved = re.sub(whole_path, lambda _: new, msgspec.json.encode(records))
    return msgspec.json.decode(moved, type=list[Record])


def _results_by_call(messages: list[Message]) -> dict[str, ToolResult]:
    results = {}
    for message in messages:
        for result in message.results:
            results[result.call_id] = result
    return results


def _without_noise(result: ToolResult) -> tuple[bool, str]:
    return result.is_error, NOISE.sub("", result.text)


def _describe_call(call: ToolCall) -> str:
    first_argument = dict(list(call.arguments.items())[:1])
    return f"{call.name} {summarize(first_argument)}"
