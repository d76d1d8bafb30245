"""The evidence for a change, and how it is put into words. docs/proof.md says how a verdict is reached."""

from typing import Literal

from msgspec import Struct

from meles.core.text import count, one_line

Verdict = Literal["unchanged", "unchecked", "failed", "altered", "proved", "still_failing", "passed"]

MARKS = {"proved": "✓", "passed": "✓", "failed": "✗", "unchanged": "·"}  # the others need a person's judgement
VERIFIED = {"proved": True, "passed": True, "failed": False}
MAX_LISTED = 20
UNCHANGED = "No file changed."


class CheckResult(Struct):
    """One check, as it ran on the changed code."""

    command: str
    source: str  # the file in which it was found, or "verify" if the user gave it
    passed: int = 0
    failed: int = 0
    seconds: float = 0
    skipped: int = 0
    folder: str = ""  # where it ran, relative to the project's root
    status: int | None = None  # its exit status; None if it timed out

    @property
    def tally(self) -> str:
        return f"{self.passed:,} passed, {self.failed:,} failed, {self.seconds:.1f} s"


class Evidence(Struct):
    """What running the checks before and after a change has shown. The lists hold test ids."""

    verdict: Verdict
    proof: list[str] = []  # pass with the change, and not without it
    broken: list[str] = []  # fail now, and passed before or are new
    already_failing: list[str] = []
    altered: list[str] = []  # passed before, and would fail now if the change had left them alone
    checks: list[CheckResult] = []
    reason: str = ""
    silenced: list[str] = []  # failed before, and would still fail if the change had left them alone
    flaky: list[str] = []  # both passed and failed on the same code, so they count for nothing
    protected: list[str] = []  # the protected files that changed
    messages: dict[str, str] = {}  # why each failing test fails
    notes: list[str] = []  # what was not run, and what could not be told
    is_turned_off: bool = False  # it is unchecked because the user wants no checks

    @property
    def is_worth_showing(self) -> bool:
        return self.verdict != "unchanged" and not self.is_turned_off

    @property
    def verified(self) -> bool | None:
        return VERIFIED.get(self.verdict)

    @property
    def title(self) -> str:
        return self.verdict.replace("_", " ").capitalize()

    @property
    def summary(self) -> str:
        """The verdict in one line."""
        parts = [f"{MARKS.get(self.verdict, '?')} {self.title}: {self.reason}", self._tally(), *self.notes]
        return one_line(" ".join(part for part in parts if part), 600)

    @property
    def sections(self) -> dict[str, list[str]]:
        """The lists that are not empty, by heading, with what most needs attention first."""
        sections = {
            "Protected files that changed": self.protected,
            "Broken": self.broken,
            "Altered": self.altered,
            "Silenced": self.silenced,
            "Proof": self.proof,
            "Already failing": self.already_failing,
            "Flaky": self.flaky,
        }
        return {heading: ids for heading, ids in sections.items() if ids}

    def details(self) -> str:
        """Return the summary, then each list with its messages, then the checks that ran."""
        lines = [self.summary]
        for heading, ids in self.sections.items():
            lines += ["", f"{heading}:", *self.describe_tests(ids)]
        if self.checks:
            lines += ["", "Checks:"]
        for check in self.checks:
            place = f" in {check.folder}" if check.folder else ""
            lines.append(f"  {one_line(check.command, 200)}{place} (from {check.source}): {check.tally}")
        return "\n".join(lines)

    def describe_tests(self, ids: list[str]) -> list[str]:
        """Return indented lines that name the tests, each followed by its message if it has one."""
        lines = []
        previous: list[str] = []
        for id in ids[:MAX_LISTED]:
            lines.append(f"  {one_line(id, 300)}")
            message = self.messages.get(id, "").splitlines()
            if len(message) > 1 and message == previous:
                lines.append("    The same error.")
            else:
                lines += [f"    {line}" for line in message]
            previous = message
        if len(ids) > MAX_LISTED:
            lines.append(f"  and {len(ids) - MAX_LISTED:,} more")
        return lines

    def _tally(self) -> str:
        parts = []
        if passed := sum(check.passed for check in self.checks):
            parts.append(f"{passed:,} passes" if passed == 1 else f"{passed:,} pass")
        if self.already_failing and self.verdict != "still_failing":
            verb = "was" if len(self.already_failing) == 1 else "were"
            parts.append(f"{len(self.already_failing):,} {verb} already failing")
        if self.flaky:
            parts.append(count(len(self.flaky), "flaky test"))
        return f"{'; '.join(parts)}." if parts else ""
