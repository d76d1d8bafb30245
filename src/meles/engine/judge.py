"""Decides whether an attempt counts. docs/proof.md has the rules."""

import asyncio
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from meles.core.errors import MelesError
from meles.core.events import Emit, Failure, Judged
from meles.core.evidence import UNCHANGED, Evidence
from meles.core.messages import Message
from meles.core.text import one_line
from meles.engine.check_hint import likely_commands
from meles.engine.harness import Harness
from meles.providers.habits import is_small

if TYPE_CHECKING:  # a turn that changes nothing need not import these
    from meles.engine.checking import Checker
    from meles.engine.protected import ProtectedFiles
    from meles.proof.change import Change
    from meles.proof.prove import Judgement

ADD_A_TEST = "A fix or a feature should come with a test that fails without it."
CHECKS_ARE_OFF = "Found checks are turned off."


class Ruling(Struct):
    evidence: Evidence
    verified: bool | None = None
    failure: Failure | None = None
    verify: str = ""  # the user's own command, if it ran
    is_unrepaired: bool = False  # no file has changed since the last ruling, which was a failure

    def has_same_failure(self, other: "Ruling") -> bool:
        return self.failure is not None and self._signature() == other._signature()

    def _signature(self) -> object:
        """Return what identifies a failure, without the times and addresses that differ between any two runs."""
        text = re.sub(r"0x[0-9a-f]+|[\d.]+ ?m?s\b", "", str(self.failure))
        failing = self.evidence.broken + self.evidence.protected
        commands = {check.command for check in self.evidence.checks}
        return failing if failing and commands.isdisjoint(failing) else text


class Judge:
    """Judges the attempts of one turn. Use it with `async with`."""

    def __init__(self, harness: Harness, emit: Emit, *, is_asked_for: bool = False) -> None:
        """With `is_asked_for`, it judges the whole session's changes, as for /verify."""
        self._harness = harness
        self._settings = harness.settings
        self._emit = emit
        self._is_asked_for = is_asked_for
        self._protected: ProtectedFiles | None = None
        self._checker: Checker | None = None
        self._failed_ruling: Ruling | None = None
        self._failed_change: Change | None = None

    async def __aenter__(self) -> "Judge":
        if self._settings.protect:
            from meles.engine.protected import ProtectedFiles

            self._protected = ProtectedFiles(self._harness)
            await self._protected.begin(self._emit)
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._protected:
            await self._protected.record_tampering()  # however the turn ends, so that going on cannot make it count
            self._protected.end()

    def tell_terms(self) -> None:
        """Tell the model how it will be judged."""
        terms = []
        model = self._harness.client.current
        is_easily_distracted = model is not None and is_small(model, self._settings)
        if not is_easily_distracted and (checks := self._describe_checks()):
            terms.append(checks)
        if self._settings.protect:
            terms.append(f"Do not change or add files that match: {', '.join(self._settings.protect)}")
        if terms:
            self._harness.session.tell(" ".join(terms), "verify")

    async def rule(self, *, may_be_a_question: bool = False) -> Ruling:
        """Judge the files as they are now. A turn that `may_be_a_question` is one if it has used only reading tools."""
        harness = self._harness
        has_acted = harness.changes.may_have_changed or self._snapshot_ids()  # in this try, or one before a /retry
        if may_be_a_question and not has_acted:
            return Ruling(Evidence("unchanged", reason=UNCHANGED))
        if self._protected and (names := await self._protected.record_tampering()):
            return self._tampering_ruling(Evidence("failed"), names)

        ruling = await self._check_change()
        is_unjudged = ruling.evidence.verdict in ("unchanged", "unchecked") and not ruling.verify
        if is_unjudged and self._settings.rerun_on_failure and not self._is_asked_for:
            ruling.failure = find_failure_in_output(harness.session.attempt)
        return ruling

    def announce(self, ruling: Ruling) -> None:
        """Make this ruling the turn's, until another is announced."""
        judged = Judged(ruling.evidence, ruling.verified)
        if ruling.evidence.verdict != "unchanged" or ruling.verify:
            self._harness.session.add(judged)
        self._emit(judged)

    async def _check_change(self) -> Ruling:
        command = self._settings.verify_command
        workspace = self._harness.places.workspace
        if command and not workspace.is_dir():
            raise MelesError(f"The check cannot run, because {workspace} is gone.")
        if not command and not await self._has_changes():
            return Ruling(Evidence("unchanged", reason=UNCHANGED))
        change = await self._read_change()
        if self._settings.verify is False and not self._is_asked_for and (change.files or change.notes):
            return Ruling(Evidence("unchecked", reason=CHECKS_ARE_OFF, is_turned_off=True))

        is_unrepaired = change == self._failed_change
        if is_unrepaired and self._failed_ruling and not command:
            return replace(self._failed_ruling, is_unrepaired=True)
        ruling = await self._run_checks(change)
        ruling.is_unrepaired = is_unrepaired
        if ruling.failure:
            self._failed_ruling = ruling
            self._failed_change = await self._read_change()  # with whatever the checks have written
        return ruling

    async def _run_checks(self, change: "Change") -> Ruling:
        from meles.engine.checking import Checker

        self._checker = self._checker or Checker(self._harness, is_asked_for=self._is_asked_for)
        started = 0
        if self._protected:
            from meles.proof.protection import now

            started = await asyncio.to_thread(now)
        judgement = await self._checker.check(change, self._emit)
        if self._protected and (names := await self._protected.changed_since(started)):
            return self._tampering_ruling(judgement.evidence, names, " while the checks ran")
        if command := self._settings.verify_command:
            return _explicit_ruling(command, judgement)
        return _found_ruling(judgement)

    def _tampering_ruling(self, evidence: Evidence, names: list[str], when: str = "") -> Ruling:
        from meles.proof.protection import add_tampering

        add_tampering(evidence, names, when)
        failure = Failure("protected_files", evidence.reason.removesuffix("."), "Put them back as they were.")
        return Ruling(evidence, False, failure, self._settings.verify_command)

    def _snapshot_ids(self) -> list[str]:
        session = self._harness.session
        snapshots = session.standing(None if self._is_asked_for else -1)
        return [snapshot.id for snapshot in snapshots if snapshot.workspace == self._harness.workspace_name]

    async def _has_changes(self) -> bool:
        await self._harness.changes.look()
        ids = self._snapshot_ids()
        if not ids:
            return False
        originals = await self._harness.changes.snapshots.originals(ids)
        return bool(originals.files) or not originals.covers_shell

    async def _read_change(self) -> "Change":
        from meles.proof.turn_change import read_turn_change

        changes = self._harness.changes
        await changes.look()
        originals = await changes.snapshots.originals(self._snapshot_ids())
        return await asyncio.to_thread(read_turn_change, originals, self._harness.places, changes.edited)

    def _describe_checks(self) -> str:
        if command := self._settings.verify_command:
            return f"When you finish, Meles runs `{command}`, which must pass. {ADD_A_TEST}"
        commands = self._find_commands()
        if not commands:
            return ""
        if self._settings.verify is False:
            return f"The project's tests run with {commands}."
        return f"If you change a file, Meles runs {commands} before and after, test by test. {ADD_A_TEST}"

    def _find_commands(self) -> str:
        """Return the checks that a change in the workspace would run."""
        if self._harness.policy.mode == "read-only":
            return ""
        return one_line(", ".join(f"`{command}`" for command in likely_commands(self._harness.places)), 300)


def _explicit_ruling(command: str, judgement: "Judgement") -> Ruling:
    """The user's own command must exit with 0, even if it failed before."""
    evidence = judgement.evidence
    if evidence.checks[0].status == 0:
        return Ruling(evidence, True, verify=command)
    failing = [id for id in evidence.broken + evidence.already_failing if id != command]
    detail = "\n".join(evidence.describe_tests(failing)) or judgement.output
    return Ruling(evidence, False, Failure("verification", f"`{one_line(command, 300)}` failed.", detail), command)


def _found_ruling(judgement: "Judgement") -> Ruling:
    evidence = judgement.evidence
    ruling = Ruling(evidence, evidence.verified)
    if evidence.verdict == "failed" and not judgement.is_new_failing_test:
        unreported = [check.command for check in evidence.checks if check.command in evidence.messages]
        failing = list(dict.fromkeys(evidence.broken + unreported))
        ruling.failure = Failure("broken_tests", evidence.reason, "\n".join(evidence.describe_tests(failing)))
    return ruling


def find_failure_in_output(messages: Sequence[Message]) -> Failure | None:
    from meles.engine.markers import find_markers

    markers = find_markers(messages)
    if not markers:
        return None
    return Failure("failing_output", "The output shows a failure.", "\n".join(markers))
