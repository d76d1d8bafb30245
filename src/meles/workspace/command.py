"""A shell command that has been started: its output, its exit status, and the folder and state that it ended with."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from meles.workspace.output import Capture
from meles.workspace.processes import end_group
from meles.workspace.shell_state import State, parse_state

READ_BYTES = 65_536
MAX_REPORT_BYTES = 4 * 2**20
SANDBOX_EXIT_SECONDS = 0.1
STOP_SECONDS = 5
# bash writes its report line by line. Most reports fit in the pipe, and are read at once when the command has ended.
REPORT_DELAY_SECONDS = 0.02
AT_EXIT = b"\0at exit\0"  # begins what the shell reports as it exits


class Confinement(Protocol):
    """A sandbox, made ready for one command."""

    argv: list[str]  # what goes before the shell on the command line
    env: dict[str, str]

    def on_host(self, path: Path) -> Path:
        """Return where a path that the command saw really is."""

    def explain(self, output: str) -> str:
        """Return what the sandbox stopped, if this output shows that it stopped something."""

    def release(self) -> None:
        """Free what the sandbox holds. This is called once the last process of the command has ended."""


class Command:
    """A started command, which owns the reading ends of two pipes and closes each as soon as it can.

    The output pipe is read for as long as the command, or anything that it left running, holds it open.
    On the report pipe, the shell prints its state as it starts, and its folder and state as it exits.
    """

    def __init__(
        self,
        text: str,
        process: asyncio.subprocess.Process,
        output_pipe: int,
        report_pipe: int,
        output: Capture,
        confinement: Confinement | None = None,
    ) -> None:
        self.text = text
        self.output = output
        self.confinement = confinement
        self.started = time.monotonic()
        self._last_alive_ns = 0
        self._has_exited = False
        self._process = process
        self._output_pipe = output_pipe
        self._output_closed = asyncio.Event()
        self._report_pipe = os.fdopen(report_pipe, "rb", buffering=0)
        self._report = bytearray()
        self._exit = asyncio.create_task(process.wait())
        self._exit.add_done_callback(lambda _: self._on_exit())
        loop = asyncio.get_running_loop()
        loop.add_reader(output_pipe, self._read_output)
        self._report_timer = loop.call_later(REPORT_DELAY_SECONDS, loop.add_reader, report_pipe, self._read_report)

    @property
    def status(self) -> int | None:
        """The shell's exit code, the negated signal that ended it, or None while it runs."""
        return self._process.returncode

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_output_closed(self) -> bool:
        return self._output_closed.is_set()

    @property
    def busy_until(self) -> int:
        """The last moment, in nanoseconds, at which it or something that it left holding its output was running."""
        if self.status is None or not self.is_output_closed:
            return time.time_ns()
        return self._last_alive_ns

    def last_folder(self) -> Path | None:
        """Return the folder that the shell was in when it exited, or None if it has reported none."""
        _, name, _ = self._report_parts()
        if not name.startswith(b"/"):
            return None
        folder = Path(os.fsdecode(name))
        if self.confinement:
            return self.confinement.on_host(folder)
        return folder

    def states(self) -> tuple[State, State] | None:
        """Return the shell's state before and after the command, or None if it is the same or was not reported."""
        first, _, last = self._report_parts()
        before = parse_state(first)
        after = parse_state(last)
        if before is None or after is None or before == after:
            return None
        return before, after

    async def wait(self, seconds: float | None = None) -> bool:
        """Wait for the shell to exit, and return whether it did so in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._process.wait()
        if self.confinement and self.status is not None:
            # The sandbox ends a moment after its shell, unless something is left running in it.
            with suppress(TimeoutError):
                async with asyncio.timeout(SANDBOX_EXIT_SECONDS):
                    await self._output_closed.wait()
        self._read_output()
        if self.status is None:
            return False
        # Settle `busy_until` now. If it moved on later, undo would think that a job had been running.
        self._read_output()
        self._on_exit()
        return True

    async def stop(self) -> None:
        """End the command and everything that it started."""
        await end_group(self._process.pid)
        await self.wait(STOP_SECONDS)

    def close(self) -> None:
        """Stop reading output, and release the sandbox."""
        if self.is_output_closed:
            return
        asyncio.get_running_loop().remove_reader(self._output_pipe)
        os.close(self._output_pipe)
        self._output_closed.set()
        self._last_alive_ns = time.time_ns()
        if self.confinement:
            self.confinement.release()

    def _on_exit(self) -> None:
        if not self._has_exited:
            self._has_exited = True
            self._last_alive_ns = time.time_ns()
        self._close_report()

    def _read_output(self) -> None:
        if self.is_output_closed:
            return
        try:
            data = os.read(self._output_pipe, READ_BYTES)
        except BlockingIOError:
            return
        if data:
            self.output.add(data)
        else:
            self.close()

    def _read_report(self) -> bool:
        """Read what has arrived on the report pipe, and return whether there may be more."""
        data = self._report_pipe.read(READ_BYTES)
        if data == b"":
            asyncio.get_running_loop().remove_reader(self._report_pipe.fileno())
        if data and len(self._report) < MAX_REPORT_BYTES:
            self._report += data
            return True
        return False

    def _close_report(self) -> None:
        if self._report_pipe.closed:
            return
        while self._read_report():
            pass
        self._report_timer.cancel()
        asyncio.get_running_loop().remove_reader(self._report_pipe.fileno())
        self._report_pipe.close()

    def _report_parts(self) -> tuple[bytes, bytes, bytes]:
        """Return the first state, the last folder and the last state, as they were printed."""
        if self.status is not None:
            self._close_report()
        first, _, at_exit = bytes(self._report).partition(AT_EXIT)
        folder, _, last = at_exit.partition(b"\n\0")
        return first, folder, last
