"""Runs the project's checks for a conversation: with its permission, in its sandbox, and shown as one call."""

import asyncio
import os
from collections.abc import Sequence

from msgspec.structs import replace

from meles.core.events import ApprovalRequest, Emit, Event, ToolFinished, ToolOutput
from meles.core.evidence import Evidence
from meles.core.messages import Denial, ToolResult
from meles.core.text import well_formed
from meles.engine.authorizer import Denied
from meles.engine.harness import Harness
from meles.engine.side_calls import announce
from meles.permissions.access import Access
from meles.proof.change import Change
from meles.proof.checks import Check, CheckPair
from meles.proof.prove import Judgement, choose_checks, prove
from meles.proof.site import Setup
from meles.sessions.records import SideCall

SKIPPED = "You skipped the checks. /verify runs them."


class Checker:
    """With `is_asked_for`, the user has asked for the checks, so only a deny rule or a hook keeps one from running."""

    def __init__(self, harness: Harness, *, is_asked_for: bool = False) -> None:
        self._harness = harness
        self._is_asked_for = is_asked_for
        self._approved: set[Check] = set()

    async def check(self, change: Change, emit: Emit) -> Judgement:
        harness = self._harness
        places = replace(harness.places, env=harness.shell.env)
        settings = harness.settings
        setup = Setup(places, harness.policy, settings.sandbox, settings.verify_seconds, original=harness.sandbox)
        pairs = await asyncio.to_thread(choose_checks, change, places, settings.verify_command)
        if not pairs:
            return await prove(change, pairs, setup)
        try:
            for pair in pairs:
                await self._authorize(pair.new, change, emit)
                await self._authorize(pair.old, change, emit)
        except Denied as denied:
            return Judgement(Evidence("unchecked", reason=_explain_denial(pairs, denied.denial)))
        # Of what the checks change, only files that the agent has already changed count, so they need no scan.
        async with harness.changes.acting(Access("shell"), "check", needs_scan=False):
            return await self._run(change, pairs, setup, emit)

    async def _authorize(self, check: Check, change: Change, emit: Emit) -> None:
        def say_whose_it_is(event: Event) -> None:
            if isinstance(event, ApprovalRequest):
                event.reason = f"Meles wants to check the change, and {event.reason}"
            emit(event)

        if check.is_explicit or check in self._approved:
            return
        folder = change.root / check.folder
        gate = self._harness.gate
        await gate.authorize_command(check.command, folder, say_whose_it_is, preapproved=self._is_asked_for)
        self._approved.add(check)

    async def _run(self, change: Change, pairs: Sequence[CheckPair], setup: Setup, emit: Emit) -> Judgement:
        harness = self._harness
        target = well_formed(", ".join(_describe(pair.new) for pair in pairs))
        call = announce("Verify", {"command": target}, target, emit)
        setup = replace(setup, show_progress=lambda text: emit(ToolOutput(call, text)))
        proving = asyncio.create_task(prove(change, pairs, setup))
        if not pairs[0].new.is_explicit:
            harness.skippable = proving

        result = ToolResult(call.id, "[Interrupted.]", is_error=True, target=target)
        try:
            await asyncio.wait([proving])
            if proving.cancelled():
                judgement = Judgement(Evidence("unchecked", reason=SKIPPED))
            else:
                judgement = proving.result()
            result = _as_result(call.id, target, judgement, pairs[0].new.is_explicit)
            return judgement
        finally:
            harness.skippable = None
            proving.cancel()
            await asyncio.wait([proving])
            harness.session.add(SideCall(call, result))
            emit(ToolFinished(call, result))


def _describe(check: Check) -> str:
    if check.folder and not check.is_explicit:
        return f"{check.command} (in {os.path.join(check.folder, '')})"
    return check.command


def _as_result(call_id: str, target: str, judgement: Judgement, is_explicit: bool) -> ToolResult:
    evidence = judgement.evidence
    if not is_explicit:
        text = "\n".join(check.tally for check in evidence.checks)
        return ToolResult(call_id, text, is_error=evidence.verdict == "failed", target=target)
    status = evidence.checks[0].status
    output = judgement.output
    if status:
        output += f"\n[Exit code {status}.]"
    return ToolResult(call_id, output.lstrip("\n"), is_error=status != 0, target=target)


def _explain_denial(pairs: Sequence[CheckPair], denial: Denial) -> str:
    commands = ", ".join(f"`{pair.new.command}`" for pair in pairs)
    if denial.cause == "user":
        return f"You declined to run {commands}. /verify runs the checks."
    if denial.cause != "unattended":
        return f"{commands} may not run: {denial.reason}."
    flags = " ".join(f"--allow '{rule}'" for rule in denial.rules) or "--verify"
    return f"{commands} needs approval. Add {flags}, or use --permission-mode auto with the sandbox."
