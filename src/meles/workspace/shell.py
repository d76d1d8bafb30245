"""Running a model's commands: no input to wait on, bounded output, and a folder and variables that persist."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from meles.core.errors import ToolError
from meles.workspace.processes import Processes, find_bash
from meles.workspace.shell_state import PRINT_STATE, Carried, Sharing, State, refused_variables
from meles.workspace.startup_file import StartupFile

if TYPE_CHECKING:
    from meles.workspace.command import Command, Confinement

MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument

# Variables that keep programs from waiting on a pager, an editor or a prompt.
NOTHING_TO_WAIT_ON = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "HGEDITOR": "true",
    "SVN_EDITOR": "true",
    "JJ_EDITOR": "true",
    "GH_EDITOR": "true",
    "KUBE_EDITOR": "true",
    "SUDO_EDITOR": "true",
    "SYSTEMD_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}


class Shell:
    """Starts commands, and remembers the current folder, what commands have set, and the background jobs.

    No command gets the variables named in `secrets`. While nothing that it started is running, it holds no descriptor
    and no child process.
    """

    def __init__(self, workspace: Path, env: Mapping[str, str], spill: Path, secrets: Collection[str] = ()) -> None:
        self.workspace = workspace
        self.folder = workspace
        self.env = {name: value for name, value in env.items() if name not in secrets} | NOTHING_TO_WAIT_ON
        self.carried = Carried()
        self.startup: StartupFile | None = None
        self.ends_with_the_answer = False  # so no job is still running when the model is next asked
        self.processes = Processes()
        self.jobs: dict[int, Command] = {}
        self.unreported: set[int] = set()  # jobs whose end the model has not heard of
        self._never_kept = {*secrets, *NOTHING_TO_WAIT_ON}
        self._spill_folder = spill
        self._open_commands: list[Command] = []

    @property
    def next_folder(self) -> Path:
        """The folder in which the next command runs: the current one, unless that is gone."""
        if self.folder.is_dir():
            return self.folder
        return self.workspace

    @property
    def busy_until(self) -> int:
        """The last moment, in nanoseconds, at which one of its commands or jobs was running."""
        return max((command.busy_until for command in [*self._open_commands, *self.jobs.values()]), default=0)

    def hide(self, secrets: Collection[str]) -> None:
        """Keep these variables, too, from all further commands."""
        for name in secrets:
            self.env.pop(name, None)
        self._never_kept.update(secrets)

    async def startup_state(self) -> State:
        """Return what the user's start-up file defines, once it has been read."""
        if self.startup is None:
            return State()
        return await self.startup.state()

    async def start(
        self,
        text: str,
        limit: int,
        folder: Path | None = None,
        confinement: Confinement | None = None,
        sharing: Sharing | None = None,
    ) -> Command:
        """Start a command, of whose output `limit` bytes are kept in memory.

        Without `sharing`, it gets nothing from earlier commands or from the start-up file.
        """
        from meles.workspace.command import Command
        from meles.workspace.output import Capture

        output_reader, output_writer = os.pipe()
        report_reader, report_writer = os.pipe()
        start_reader, start_writer = os.pipe()
        passed = [report_writer]
        os.set_blocking(output_reader, False)
        os.set_blocking(report_reader, False)
        try:
            setup = b""
            reports_state = False
            if sharing:
                sandbox_variables = confinement.env if confinement else {}
                startup = await self.startup_state()
                setup = self.carried.script(text, sharing.reads, startup, sandbox_variables)
                reports_state = self.carried.may_change(text, sharing.reads, startup)
            setup_file = None
            if setup:
                setup_file = _unnamed_file(setup)
                passed.append(setup_file)
            script = _script_for(text, report_writer, setup_file, reports_state=reports_state)
            argv = [self._bash, "-c", script, "bash"]
            env = self.env
            if confinement:
                argv = confinement.argv + argv
                env = env | confinement.env
            process = await self.processes.start(
                argv,
                env=env,
                cwd=folder or self.next_folder,
                stdin=start_reader,
                stdout=output_writer,
                stderr=output_writer,
                pass_fds=passed,
            )
            os.write(start_writer, b"\n")
        except BaseException:
            os.close(output_reader)
            os.close(report_reader)
            if confinement:
                confinement.release()
            raise
        finally:
            for descriptor in (output_writer, start_reader, start_writer, *passed):
                os.close(descriptor)
        output = Capture(limit, self._spill_folder)
        command = Command(text, process, output_reader, report_reader, output, confinement)
        self._open_commands = [other for other in self._open_commands if self._is_open(other)]
        self._open_commands.append(command)
        return command

    def carry(self, command: Command, sharing: Sharing) -> list[str]:
        """Keep what an ended command has set, for later ones. Return the exported variables that cannot be kept."""
        states = command.states()
        if states is None:
            return []
        before, after = states
        self.carried = self.carried.after(before, after, sharing.writes, self._never_kept)
        return refused_variables(before, after, self._never_kept)

    def still_running(self) -> list[Command]:
        """Return the jobs that are running, and the commands that have left something running."""
        self.processes.forget_ended()
        return [command for command in self._open_commands if self.processes.is_running(command.pid)]

    def add_job(self, command: Command) -> int:
        """Keep a command as a background job, and return the job's number."""
        number = len(self.jobs) + 1
        self.jobs[number] = command
        self.unreported.add(number)
        return number

    def newly_ended(self) -> dict[int, Command]:
        """Return the jobs that have ended and were not yet reported, and count them as reported."""
        ended = {}
        for number in sorted(self.unreported):
            job = self.jobs[number]
            if job.status is not None:
                ended[number] = job
                self.unreported.remove(number)
        return ended

    async def close(self) -> None:
        """End everything that is still running, and forget the jobs."""
        await self.processes.close()
        for command in self._open_commands:
            command.close()
        self.jobs.clear()

    @cached_property
    def _bash(self) -> str:
        return find_bash(self.env)

    def _is_open(self, command: Command) -> bool:
        return not command.is_output_closed or self.processes.has(command.pid)


def _unnamed_file(data: bytes) -> int:
    """Return a descriptor from which the data can be read. An argument would be too small, and show in `ps`."""
    file: BinaryIO
    if sys.platform == "linux":  # in memory, so that commands still run when the disk is full
        file = open(os.memfd_create("setup"), "r+b")  # noqa: SIM115
    else:
        import tempfile

        file = tempfile.TemporaryFile()  # noqa: SIM115
    with file:
        file.write(data)
        file.seek(0)
        return os.dup(file.fileno())


def _script_for(text: str, report: int, setup: int | None, *, reports_state: bool) -> str:
    """Return the script that runs a command, given the descriptors for its report and of its setup code.

    Raise ToolError if it cannot be passed as an argument.
    """
    # Until Processes has noted the group, killing Meles would leave the command running.
    steps = ["read -r _ || exit", "exec </dev/null"]
    if setup is not None:
        steps.append(f'read -r -d "" -u {setup}; exec {setup}<&-; eval "$REPLY" 2>/dev/null; unset REPLY')
    at_exit = r"printf '\0at exit\0'; pwd -P; printf '\0'"
    if reports_state:
        steps.append(f"{{ {PRINT_STATE}; }} 2>/dev/null >&{report}")
        at_exit += f"; {PRINT_STATE}"
    steps.append("trap " + shlex.quote(f"{{ set +eux; {at_exit}; }} 2>/dev/null >&{report}") + " EXIT")
    steps.append(f"eval {shlex.quote(text)}")
    if len(steps[-1].encode()) > MAX_COMMAND_BYTES or "\0" in text:
        raise ToolError(f"A command may hold {MAX_COMMAND_BYTES:,} bytes and no NUL. Write it to a file first.")
    return "; ".join(steps)
