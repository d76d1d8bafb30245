"""The Bash tool, and the helpers that watch a running command and report on it."""

import os
import shlex
import signal
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from meles.core.errors import ToolError
from meles.core.events import Notice
from meles.core.messages import Json, ShellStatus
from meles.permissions.access import Access
from meles.tools.context import current
from meles.tools.paths import locate
from meles.tools.sharing import carry_over, choose_sharing, notes_on_withheld
from meles.tools.tool import Output, tool
from meles.workspace.shell import Shell

if TYPE_CHECKING:
    from meles.sandbox.confined import Confined
    from meles.workspace.command import Command

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 1_800_000
MAX_JOBS = 16
POLL_SECONDS = 0.1
RESERVED_FOR_NOTES = 1000  # characters of a result that the command's output may not use
ARGUMENT_ALIASES = {"cmd": "command", "cwd": "workdir", "timeout_ms": "timeout"}

Milliseconds = Annotated[int, Meta(description="ms")]


def _shell_access(arguments: Json) -> Access:
    context = current()
    sandbox_is_on = context.sandbox.is_on
    wants_outside = bool(arguments.get("outside_sandbox"))
    command = arguments["command"]
    if workdir := _other_folder(arguments.get("workdir", "")):
        command = f"cd {shlex.quote(str(workdir))}; {command}"  # so that the rules and the user see where it runs
    return Access(
        "shell",
        command,
        context.shell.next_folder,
        sandboxed=sandbox_is_on and not wants_outside,
        leaves_sandbox=sandbox_is_on and wants_outside,
    )


def _other_folder(workdir: str) -> Path | None:
    """Return the folder that `workdir` names, unless the shell is there already."""
    if not workdir:
        return None
    folder = Path(os.path.realpath(locate(workdir)))
    return None if folder == current().shell.next_folder else folder


@tool(name="Bash", access=_shell_access, argument_aliases=ARGUMENT_ALIASES, unlisted=["workdir"])
async def bash(
    command: str,
    timeout: Milliseconds = DEFAULT_TIMEOUT_MS,
    run_in_background: bool = False,
    outside_sandbox: bool = False,
    workdir: str = "",
) -> Output:
    """Run a shell command, with no input or terminal. The folder and variables persist between calls.
    The default timeout is 2 minutes. Run servers and long builds in the background."""
    context = current()
    shell = context.shell
    notes = []

    folder = shell.next_folder
    if folder != shell.folder:
        notes.append(f"{shell.folder} is gone, so this ran in the workspace.")
        shell.folder = folder
    folder = _other_folder(workdir) or folder
    if not folder.is_dir():
        raise ToolError(f"Nothing was run: the workdir {folder} is not a folder.")
    if run_in_background and _count_running_jobs(shell) >= MAX_JOBS:
        raise ToolError(f"{MAX_JOBS} jobs are running already. Stop one with Jobs.")

    confinement = None
    if context.sandbox.is_on and not outside_sandbox:
        confinement = await _prepare_sandbox(folder, "" if run_in_background else command)
    sharing = choose_sharing(context, sandboxed=confinement is not None)
    notes += notes_on_withheld(shell, sharing)
    running = await shell.start(command, context.output_limit - RESERVED_FOR_NOTES, folder, confinement, sharing)

    if run_in_background:
        job_id = shell.add_job(running)
        notes.append(f"Started job {job_id}. You will be told when it ends.")
        if shell.ends_with_the_answer:
            notes.append("Your final answer stops it, so if it must finish, wait for it first.")
        notes.append(f'To read its output, call Jobs with id={job_id}; action may also be "wait" or "stop".')
        return Output(" ".join(notes), shell=ShellStatus(command, "running", job_id))

    seconds = _timeout_in_seconds(timeout)
    try:
        finished = await _wait_or_stop(running, seconds)
    finally:
        not_kept = await confinement.keep_git_changes() if confinement else []
    for note in not_kept:
        context.emit(Notice(note))
        notes.append(f"{note} If the task needs this, call Bash with outside_sandbox=true, which asks the user.")
    if not finished:
        notes.append(f"Timed out after {seconds:g} s and was stopped. Raise timeout (ms), or use run_in_background.")
    elif running.status:
        notes.append(f"{describe_status(running).capitalize()}.")

    if finished:
        notes += carry_over(shell, running, sharing)
    last_folder = running.last_folder()
    if last_folder and last_folder != folder:
        shell.folder = last_folder
        notes.append(f"The shell is now in {last_folder}.")

    output = take_output(running)
    status = ShellStatus(command, "stopped", is_silent=not output)
    if finished:
        status.state = "succeeded" if running.status == 0 and not not_kept else "failed"
    return Output(_format_result(output, notes), is_error=status.state != "succeeded", shell=status)


def _count_running_jobs(shell: Shell) -> int:
    return len([job for job in shell.jobs.values() if job.status is None])


def _timeout_in_seconds(milliseconds: int) -> float:
    if milliseconds <= 0:
        milliseconds = DEFAULT_TIMEOUT_MS
    return min(milliseconds, MAX_TIMEOUT_MS) / 1000


async def _prepare_sandbox(folder: Path, line: str) -> "Confined":
    """Return the sandbox for one command. Raise ToolError if the command could not see its own folder in it."""
    context = current()
    confinement = await context.sandbox.confine(folder, line)
    if not confinement.layout.shows(folder):
        confinement.release()
        await confinement.keep_git_changes()
        context.shell.folder = context.shell.workspace
        raise ToolError(f"Nothing was run: the sandbox hides {folder}. The shell is now in the workspace.")
    return confinement


async def _wait_or_stop(command: "Command", seconds: float) -> bool:
    """Return whether the command ended in time. Stop it on a timeout, or if this call is cancelled."""
    context = current()
    try:
        return await stream_output(command, seconds)
    finally:
        if command.status is None:
            await command.stop()
            context.progress(command.output.tail())


def _format_result(output: str, notes: list[str]) -> str:
    lines = [f"[{note}]" for note in notes]
    if output:
        lines.insert(0, output)
    return "\n".join(lines) or "(no output; exit code 0)"


def take_output(command: "Command") -> str:
    """Return the output that has not been read yet, with a note on each thing that the sandbox stopped."""
    output = command.output.take().rstrip()
    if not command.confinement:
        return output
    notes = current().sandbox.take_notes(since=command.started)
    for note in notes:
        current().emit(Notice(note))
    if not notes and (hint := command.confinement.explain(output)) and _may_have_been_stopped(command):
        notes.append(hint)
    return "\n".join([output, *(f"[{note}]" for note in notes)]).lstrip("\n") if notes else output


def _may_have_been_stopped(command: "Command") -> bool:
    """Many programs exit with 0 after an error. But one that only reads may just have printed an old log."""
    if command.status != 0:
        return True
    context = current()
    return not context.policy.only_reads(Access("shell", command.text, context.shell.next_folder))


async def stream_output(command: "Command", seconds: float) -> bool:
    """Show the command's output as progress for up to `seconds`, and return whether it ended in that time.

    Meanwhile the user is asked about each new host that the sandbox is to reach. The time that takes does not count.
    """
    context = current()
    ask = context.ask_for_hosts if command.confinement else None
    deadline = time.monotonic() + seconds
    shown = ""
    with context.sandbox.hosts.listening() if ask else nullcontext():
        while not await command.wait(min(POLL_SECONDS, deadline - time.monotonic())):
            tail = command.output.tail()
            if tail != shown:
                shown = tail
                context.progress(tail)
            if ask:
                asked_at = time.monotonic()
                await context.sandbox.hosts.ask_waiting(ask)
                deadline += time.monotonic() - asked_at
            if time.monotonic() >= deadline:
                return False
    return True


def shell_status(job: "Command", number: int) -> ShellStatus:
    """Return how a background job stands."""
    if job.status is None:
        return ShellStatus(job.text, "running", number)
    if job.status < 0:
        return ShellStatus(job.text, "stopped", number)
    return ShellStatus(job.text, "succeeded" if job.status == 0 else "failed", number)


def describe_status(command: "Command") -> str:
    """Return the command's state as a phrase, such as "running for 3 s" or "exit code 1"."""
    if command.status is None:
        return f"running for {time.monotonic() - command.started:.0f} s"
    if command.status < 0:
        signal_number = -command.status
        return f"ended by signal {signal_number} ({signal.strsignal(signal_number)})"
    return f"exit code {command.status}"
