"""Runs each check before and after a change, with whatever earlier runs the cache can spare."""

from collections.abc import Sequence
from contextlib import suppress

from meles.core.errors import MelesError
from meles.proof.affected import find_affected_units
from meles.proof.bench import TestBench
from meles.proof.cache import Cache, content_id, content_ids, digest_files
from meles.proof.change import Change
from meles.proof.checks import Check, CheckPair, Report, Selection
from meles.proof.comparison import compare
from meles.proof.findings import Findings, count_tests
from meles.proof.runners import find_runner
from meles.proof.runs import MIN_PATIENCE_SECONDS, PATIENCE_FACTOR, Runs
from meles.proof.site import Setup
from meles.workspace.copies import room_for_copies

SLOW_SECONDS = 60
RUNNING = "Running the tests"


async def run_checks(change: Change, checks: Sequence[CheckPair], setup: Setup) -> list[Findings]:
    cache = Cache(setup.places, change.root, is_sandboxed=setup.is_sandboxed)
    with room_for_copies(cache.name[:12]) as folder:
        bench = TestBench(change, setup, cache, folder)
        try:
            findings = await Prover(bench, setup, cache).judge_all(checks)
        finally:
            await bench.close()
    cache.prune()
    return findings


class Prover:
    def __init__(self, bench: TestBench, setup: Setup, cache: Cache) -> None:
        self._bench = bench
        self._change = bench.change
        self._setup = setup
        self._cache = cache
        self._old_content = ""  # empty if the project cannot be listed, and so nothing can be cached
        self._new_content = ""

    async def judge_all(self, checks: Sequence[CheckPair]) -> list[Findings]:
        with suppress(MelesError):
            digests = await digest_files(self._change.root, self._setup.places)
            self._bench.sources = digests.keys()
            self._old_content, self._new_content = content_ids(digests, self._change)
        findings = [await self._judge(pair) for pair in checks]
        await self._cache_results(findings)
        return findings

    async def _judge(self, pair: CheckPair) -> Findings:
        check = pair.new
        if not self._change.files:
            return Findings(check, await self._bench.run_in_project(check, RUNNING))
        before = self._load_before(pair.old)
        seconds = 0.0
        if before and not check.is_explicit:  # so that an endless loop need not wait for the full time limit
            seconds = max(MIN_PATIENCE_SECONDS, PATIENCE_FACTOR * before.seconds)

        if early := await self._find_early_failure(pair, before, seconds):
            return early
        after = await self._bench.run_in_project(check, RUNNING, seconds=seconds)
        runs = Runs(self._bench, check, pair.old, after)
        findings = await compare(runs, before)
        if runs.before is not before:
            self._save(pair.old, self._old_content, runs.before)
        return findings

    async def _find_early_failure(self, pair: CheckPair, before: Report | None, seconds: float) -> Findings | None:
        """In a slow suite, run the tests that the change can affect. Return their findings if one is broken."""
        check = pair.new
        latest = self._cache.latest(check)
        if latest is None or latest.seconds < SLOW_SECONDS or not find_runner(check.runner).can_select(check):
            return None
        self._setup.show_progress("Finding the tests that the change can affect…")
        units = await find_affected_units(self._change, check, latest, self._setup)
        others = [test for test in latest.tests.values() if test.unit not in units]
        saves_little = len(others) < 3 * len(latest.tests) / 4
        if not units or saves_little:
            return None

        selection = Selection(tuple(sorted(units)))
        after = await self._bench.run_in_project(check, "Running the affected tests first", selection, seconds)
        if after.is_complete and not after.with_outcome("failed"):
            return None
        if before:
            before = Report(
                {key: test for key, test in before.tests.items() if test.unit in units}, seconds=before.seconds
            )
        findings = await compare(Runs(self._bench, check, pair.old, after, selection), before)
        if not findings.broken:
            return None
        findings.is_partial = True
        left_out = count_tests(len(others), "that does not import the change was", "that do not import the change were")
        findings.notes.append(f"{left_out} not run.")
        return findings

    async def _cache_results(self, findings: list[Findings]) -> None:
        """Keep the reports under the project's content, both as it was judged and with what the checks have written."""
        contents = {self._new_content}
        with suppress(MelesError):
            digests = await digest_files(self._change.root, self._setup.places)
            if all(path in digests for path, file in self._change.files.items() if file.new):
                contents.add(content_id(digests))
        for found in findings:
            if not found.is_partial and not found.flaky:
                for content in contents:
                    self._save(found.check, content, found.after)

    def _load_before(self, check: Check) -> Report | None:
        return self._cache.load(check, self._old_content) if self._old_content else None

    def _save(self, check: Check, content: str, report: Report) -> None:
        if content and report.is_complete and report.tests:
            self._cache.save(check, content, report)
