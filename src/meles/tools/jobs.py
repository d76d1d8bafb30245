"""The Jobs tool, for the commands that Bash leaves running in the background."""

from typing import Literal

from meles.core.errors import ToolError
from meles.core.text import one_line
from meles.tools.bash import (
    DEFAULT_TIMEOUT_MS,
    MAX_TIMEOUT_MS,
    Milliseconds,
    describe_status,
    shell_status,
    stream_output,
    take_output,
)
from meles.tools.context import current
from meles.tools.tool import Output, deferred_tool, harmless
from meles.workspace.shell import Shell


@deferred_tool(name="Jobs", access=harmless, argument_aliases={"job": "id", "job_id": "id"})
async def jobs(
    action: Literal["list", "read", "wait", "stop"] = "read", id: int = 0, timeout: Milliseconds = DEFAULT_TIMEOUT_MS
) -> str | Output:
    """List background commands, read one's new output, wait for it to end, or stop it."""
    shell = current().shell
    if action == "list" or (action == "read" and not id):
        return _list_jobs(shell) or "There are no jobs."
    if id not in shell.jobs:
        listing = _list_jobs(shell) or "There are none."
        raise ToolError(f"Give the id of a job of this run.\n{listing}")

    job = shell.jobs[id]
    if action == "stop":
        await job.stop()
    seconds = 0.0
    if action == "wait":
        seconds = min(timeout, MAX_TIMEOUT_MS) / 1000
    await stream_output(job, seconds)

    if job.status is not None:
        shell.unreported.discard(id)  # this result tells the model that the job has ended
    output = take_output(job) or "(no new output)"
    return Output(f"{output}\n[Job {id}: {describe_status(job)}.]", shell=shell_status(job, id))


def _list_jobs(shell: Shell) -> str:
    return "\n".join(
        f"Job {job_id}: {describe_status(job)}: {one_line(job.text)}" for job_id, job in shell.jobs.items()
    )
