"""Running a child that downloads or serves a model, and passing on its reports."""

import asyncio
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal

import msgspec

from meles.core.errors import MelesError, UsageError
from meles.core.events import Notice, Progress
from meles.core.text import one_line
from meles.providers.embedded.child import Job, Report, Server
from meles.workspace.processes import Processes, end_group

SILENCE_SECONDS = 600
ERROR_MARK = " E "  # in llama.cpp's log, between an error's time and its text


async def run_step(
    step: Literal["download", "serve"],
    job: Job,
    log: Path,
    env: Mapping[str, str],
    processes: Processes,
    emit: Callable[[Notice | Progress], None],
) -> Server | None:
    """Run the module `step` as a child. If it reports a server, return that and leave the child running."""
    with log.open("ab") as log_file:
        child = await processes.start(
            [sys.executable, "-P", "-m", f"meles.providers.embedded.{step}"],
            env=env,
            cwd=log.parent,  # not the project: llama.cpp looks for libraries in its working folder
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log_file.fileno(),
        )
    assert child.stdin and child.stdout
    failed = f"Could not {step} {job.model.name}"
    server = None
    try:
        child.stdin.write(msgspec.json.encode(job))
        child.stdin.close()
        server = await _read_reports(child.stdout, emit)
        if server is None:
            async with asyncio.timeout(SILENCE_SECONDS):
                exit_code = await child.wait()
            if exit_code != 0:
                raise MelesError(f"{failed}: {_explain_exit(exit_code, log)}\nThe log is {log}.")
        return server
    except TimeoutError:
        raise MelesError(f"{failed}: no progress in {SILENCE_SECONDS} seconds. The log is {log}.") from None
    finally:
        if server is None:
            await end_group(child.pid)
            processes.forget_ended()


async def _read_reports(stdout: asyncio.StreamReader, emit: Callable[[Notice | Progress], None]) -> Server | None:
    """Emit the child's notices and progress until it reports a server or an error, or closes its output."""
    while line := await _next_line(stdout):
        report = msgspec.json.decode(line, type=Report)
        if report.error:
            if report.is_usage_error:
                raise UsageError(report.error)
            raise MelesError(report.error)
        if report.server:
            return report.server
        if report.notice:
            emit(report.notice)
        elif report.progress:
            emit(report.progress)
    return None


async def _next_line(stdout: asyncio.StreamReader) -> bytes:
    async with asyncio.timeout(SILENCE_SECONDS):
        return await stdout.readline()


def _explain_exit(exit_code: int, log: Path) -> str:
    """Return why a child died: llama.cpp's first error, which is its most exact, or else the log's last line."""
    if exit_code == -signal.SIGKILL:
        return "it was killed, most likely for lack of memory. Choose a smaller model or context window."
    lines = log.read_text(errors="replace").strip().splitlines()
    if not lines:
        return f"it ended with status {exit_code}."
    for line in lines:
        if ERROR_MARK in line:
            return one_line(line.partition(ERROR_MARK)[2], 300)
    return one_line(lines[-1], 300)
