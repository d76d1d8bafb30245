"""Running a program to its end, in bounded time and memory."""

import asyncio
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from meles.workspace.output import as_shown
from meles.workspace.processes import Processes, find_bash

READ_BYTES = 2**20
PROGRAM_OUTPUT_BYTES = 4 * 2**20
SHELL_OUTPUT_BYTES = 4096
QUOTED_OUTPUT_CHARACTERS = 1500


class CommandResult(Struct):
    output: str  # standard output and standard error together
    exit_code: int | None  # None if the program did not start, or ran out of time
    outcome: str  # how it ended, in words

    @property
    def succeeded(self) -> bool:
        return self.exit_code == 0

    def describe(self) -> str:
        """Return how the program ended and the end of its output, for an error message."""
        if not self.output:
            return self.outcome
        return f"{self.outcome}: {self.output[-QUOTED_OUTPUT_CHARACTERS:]}"


class _DetachableProcesses(Processes):
    def detach(self) -> None:
        """Give up the processes that are still running, so that `close` does not end them."""
        self._children = []


class _OutputPipe:
    """A pipe that the event loop reads, keeping only the last `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.read_end, self.write_end = os.pipe()
        self.kept = bytearray()
        self._limit = limit
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self.read_end, False)
        self._loop.add_reader(self.read_end, self.read_available)

    def read_available(self) -> None:
        try:
            data = os.read(self.read_end, READ_BYTES)
        except BlockingIOError:
            return
        self.kept.extend(data)
        del self.kept[: -self._limit]
        if not data:
            self._loop.remove_reader(self.read_end)

    def discard_the_rest(self) -> None:
        """Hand the pipe to a detached `cat`. A server left running would die of SIGPIPE if nothing read its output."""
        os.set_blocking(self.read_end, True)
        subprocess.run(
            ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"],
            stdin=self.read_end,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            timeout=10,
        )

    def close(self) -> None:
        self._loop.remove_reader(self.read_end)
        os.close(self.read_end)


async def run_program(
    argv: Sequence[str],
    env: Mapping[str, str],
    *,
    timeout: float,
    cwd: Path = Path("/"),
    leave_daemons: bool = False,
    output_limit: int = PROGRAM_OUTPUT_BYTES,
) -> CommandResult:
    """Run a program and return how it ended, with the last `output_limit` bytes of its output.

    If this process dies first, the program dies with it. What the program leaves in the background is ended when it
    exits, unless `leave_daemons` is set.
    """
    pipe = _OutputPipe(output_limit)
    processes = _DetachableProcesses()
    try:
        try:
            child = await processes.start(argv, env=env, cwd=cwd, stdout=pipe.write_end, stderr=pipe.write_end)
        finally:
            os.close(pipe.write_end)
        async with asyncio.timeout(timeout):
            exit_code = await child.wait()
        outcome = f"exit code {exit_code}"
        pipe.read_available()
        if leave_daemons:
            processes.detach()
            pipe.discard_the_rest()
    except TimeoutError:
        exit_code = None
        outcome = f"no end after {timeout:g} s"
    except (OSError, ValueError) as error:
        exit_code = None
        outcome = f"could not start ({error})"
    finally:
        pipe.close()
        await processes.close()
    return CommandResult(as_shown(pipe.kept).strip(), exit_code, outcome)


async def run_shell(
    command: str, env: Mapping[str, str], *, cwd: Path, timeout: float, leave_daemons: bool = False
) -> CommandResult:
    argv = [find_bash(env), "-c", "--", command]
    return await run_program(
        argv, env, cwd=cwd, timeout=timeout, leave_daemons=leave_daemons, output_limit=SHELL_OUTPUT_BYTES
    )
