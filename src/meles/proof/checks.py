"""A check, one run of it, and the report of that run."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

Outcome = Literal["passed", "failed", "skipped"]
WHOLE_CHECK = ""  # the unit of a failure that kept every test from running


class Check(Struct, frozen=True):
    runner: str
    folder: str  # where it runs, relative to the project's root
    command: str  # as people know it, and as the permission rules judge it
    source: str
    words: tuple[str, ...] = ()  # the runner's own command line, to which the flags for a report are added
    prefix: str = ""  # shell text that goes before those words, such as `tsc && ` or `TZ=UTC `
    is_explicit: bool = False  # the user gave it, so its arguments may choose tests and must stay as they are
    suffix: str = ""  # a shell command that follows a whole run that passed, such as `tsd`


class CheckPair(Struct, frozen=True):
    """A check as the project has it now, and as it had it before. Usually they are the same."""

    new: Check
    old: Check


class Selection(Struct, frozen=True):
    """The tests to run, where not all are wanted. A runner may run more of them, but no fewer.

    A unit is what is loaded or compiled as one: a path, relative to the check's folder, of a test file or a package.
    """

    units: tuple[str, ...]
    ids: tuple[str, ...] = ()  # if there are any, only these tests of the units are wanted


class Run(Struct, frozen=True):
    check: Check
    root: Path  # of the project, or of a copy of it
    original_root: Path
    scratch: Path  # an empty folder that the command can write to
    cache: Path  # a folder that it can write to, and that is kept for later runs in this project
    is_sandboxed: bool = False  # if so, it cannot write to the caches in the home folder
    selection: Selection | None = None

    @property
    def folder(self) -> Path:
        return self.root / self.check.folder

    @property
    def is_in_copy(self) -> bool:
        return self.root != self.original_root


class Exit(Struct, frozen=True):
    status: int | None  # None if it timed out
    output: str


class TestResult(Struct, frozen=True):
    """A test, or a unit that could not be loaded or compiled."""

    id: str
    unit: str
    outcome: Outcome
    message: str = ""
    is_load_error: bool = False
    is_doctest: bool = False
    is_outside_tests: bool = False  # an error such as that of a hook, which is reported only while it lasts


class Report(Struct):
    """A runner fills in the first two fields, and `output` if what the command printed would not help."""

    tests: dict[str, TestResult] = {}  # by a key that stays the same while the test does; usually its id
    is_complete: bool = True  # False if the run ended without reporting all its tests
    status: int | None = 0
    seconds: float = 0
    output: str = ""  # its end

    def add(self, test: TestResult, key: str = "") -> None:
        """Add a result. If a test is reported twice, as for an error in its teardown, a failure wins."""
        key = key or test.id
        earlier = self.tests.get(key)
        if earlier is None or earlier.outcome != "failed":
            self.tests[key] = test

    def with_outcome(self, outcome: Outcome) -> dict[str, TestResult]:
        return {key: test for key, test in self.tests.items() if test.outcome == outcome}

    @property
    def load_errors(self) -> dict[str, TestResult]:
        """The units that could not be loaded."""
        return {test.unit: test for test in self.tests.values() if test.is_load_error}
