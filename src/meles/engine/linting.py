"""Runs the project's linters before and after an edit, and tells the model of the errors that the edit has added."""

import asyncio
import os
from contextlib import closing, suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from meles.core.errors import MelesError
from meles.core.events import Emit, Notice
from meles.core.messages import ToolResult
from meles.core.text import one_line, well_formed
from meles.engine.gate import AfterEdit, Gate
from meles.permissions.paths import real
from meles.proof.checks import Exit
from meles.proof.linters import LintError, LintJob, LintReport, added_errors, find_jobs
from meles.proof.project import Project, project_root
from meles.sandbox import Sandbox
from meles.tools.context import Context

SECONDS = 5.0  # that one run may take
FIRST_RUN_SECONDS = 10.0  # for a linter that may have to build its cache
MAX_OUTPUT_BYTES = 16 * 2**20
MAX_ERRORS_TOLD = 10
ADVICE = (
    "The edit was made. An error that your next edits will resolve, such as an import that you are about to use, "
    "needs no action. Fix the others before you finish."
)

Stamp = tuple[int, int]  # a file's size, and the second in which it was last changed


class Linting:
    """Lints one edit. `works` holds, for the whole session, whether each linter that has been run may run again."""

    def __init__(self, context: Context, gate: Gate, works: dict[str, bool], emit: Emit) -> None:
        self._context = context
        self._gate = gate
        self._works = works
        self._emit = emit
        self._root = project_root(context.places)
        self._before: dict[LintJob, LintReport] = {}

    async def before_edit(self, path: Path) -> AfterEdit | None:
        """Note the errors that the file has now. Return what to call after the edit, if any linter applies."""
        path = real(path)
        jobs = await self._permitted_jobs(path)
        if not jobs:
            return None
        stamp = _stamp(path)
        if stamp:
            self._before = await self._run_all(jobs)
        else:
            self._before = {job: LintReport([]) for job in jobs}
        return partial(self._after_edit, path, stamp)

    async def _after_edit(self, path: Path, old_stamp: Stamp | None, result: ToolResult) -> None:
        if not path.exists():
            return
        if any(job.linter.builds_cache for job in self._before) and _stamp(path) == old_stamp:
            # mypy would take the file for unchanged, and answer from its cache.
            await asyncio.sleep(1)
            with suppress(OSError):
                os.utime(path)
        reports = await self._run_all(list(self._before))
        added = {job.linter.name: added_errors(self._before[job], after) for job, after in reports.items()}
        if errors := _list_errors(added):
            heading = well_formed(f"New errors in {self._context.places.show(path)}, from the project's linters:")
            warning = "\n".join([heading, *errors])
            result.warnings.append(warning)
            result.text += f"\n[{warning}\n{ADVICE}]"

    async def _permitted_jobs(self, path: Path) -> list[LintJob]:
        if not path.is_relative_to(self._root):
            return []
        project = Project(self._root, self._context.shell.env)
        permitted = []
        for job in find_jobs(project, path.relative_to(self._root).as_posix()):
            if self._works.get(job.linter.name) is False:
                continue
            try:
                command = job.command(self._cache)
            except OSError as error:
                self._drop(job, f"could not start: {error}")
                continue
            if await self._gate.allows_unasked(command, job.folder, self._emit):
                permitted.append(job)
        return permitted

    async def _run_all(self, jobs: list[LintJob]) -> dict[LintJob, LintReport]:
        """Run the linters side by side, and return the reports of those that worked."""
        async with asyncio.TaskGroup() as group:
            tasks = {job: group.create_task(self._run(job)) for job in jobs}
        return {job: report for job, task in tasks.items() if (report := task.result())}

    async def _run(self, job: LintJob) -> LintReport | None:
        seconds = SECONDS
        if job.linter.builds_cache and job.linter.name not in self._works:
            seconds = FIRST_RUN_SECONDS
        try:
            ended = await self._execute(job, seconds)
        except (OSError, MelesError) as error:
            self._drop(job, f"could not start: {error}")
            return None
        report = job.read(ended)
        if ended.status is None:
            self._drop(job, f"took more than {seconds:g} s")
        elif report is None:
            self._drop(job, f"failed with exit code {ended.status}. {ended.output}")
        else:
            self._works.setdefault(job.linter.name, True)
        return report

    async def _execute(self, job: LintJob, seconds: float) -> Exit:
        """Run a linter as a Bash call would be run, except that the sandbox lets it write to its cache."""
        context = self._context
        settings = context.settings.sandbox
        settings = replace(settings, writable=[*settings.writable, str(self._cache)])
        text = f"PYTHONDONTWRITEBYTECODE=1 {job.command(self._cache)}"  # a plugin may be part of the project
        with closing(Sandbox(settings, context.policy, context.places, context.sandbox)) as sandbox:
            confinement = None
            if context.sandbox.is_on:
                confinement = await sandbox.confine(job.folder)
            command = await context.shell.start(text, MAX_OUTPUT_BYTES, job.folder, confinement)
            try:
                await command.wait(seconds)
                return Exit(command.status, command.output.take())
            finally:
                if command.status is None:
                    await command.stop()

    @cached_property
    def _cache(self) -> Path:
        """The folder, outside the project, in which linters keep their caches from one session to the next."""
        from meles.proof.cache import Cache

        folder = Cache(self._context.places, self._root, is_sandboxed=self._context.sandbox.is_on).builds
        folder.mkdir(0o700, exist_ok=True)
        return folder

    def _drop(self, job: LintJob, reason: str) -> None:
        name = job.linter.name
        if self._works.get(name) is not False:  # another attempt may have just dropped it
            self._works[name] = False
            self._emit(Notice(f"{name} will not check edits in this session: it {one_line(reason, 300)}"))


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, int(status.st_mtime)


def _list_errors(added: dict[str, list[LintError]]) -> list[str]:
    """Return a line for each error. The linters share the lines, so that one cannot crowd out another."""
    added = {name: errors for name, errors in added.items() if errors}
    if not added:
        return []
    share = MAX_ERRORS_TOLD // len(added)
    lines = []
    for name, errors in added.items():
        lines += [f"{name}, line {error.line}: {one_line(error.message, 300)}" for error in errors[:share]]
        if len(errors) > share:
            lines.append(f"{name}: {len(errors) - share} more")
    return lines
