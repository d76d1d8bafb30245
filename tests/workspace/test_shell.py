"""What a Shell holds once its commands have ended."""

import asyncio
import os
import subprocess
import time

import pytest

from meles.workspace.shell import Shell


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path.resolve(), {"PATH": os.defpath}, tmp_path / "spill")


def descriptors():
    return len(os.listdir("/dev/fd"))


def children():
    with subprocess.Popen(["pgrep", "-P", str(os.getpid())], stdout=subprocess.PIPE) as pgrep:
        return {int(pid) for pid in pgrep.stdout} - {pgrep.pid}


async def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        await asyncio.sleep(0.02)


def run(shell, steps):
    """Run the steps, giving them a function that says whether everything taken since has been given back."""

    async def main():
        descriptors_before = descriptors()
        children_before = children()
        try:
            await steps(lambda: descriptors() <= descriptors_before and children() <= children_before)
        finally:
            await shell.close()

    asyncio.run(main())


def test_finished_jobs_hold_nothing_and_keep_their_output(shell):
    async def steps(holds_nothing):
        for number in range(1, 41):
            shell.add_job(await shell.start(f"echo job {number}", 1000))
        await until(holds_nothing)
        for number, job in shell.jobs.items():
            assert job.output.take() == f"job {number}\n"
            assert await job.wait(5)
            assert job.status == 0
            assert job.last_folder() == shell.workspace

    run(shell, steps)


def test_finished_jobs_hold_nothing_while_another_runs(shell):
    async def steps(_):
        shell.add_job(await shell.start("sleep 60", 1000))
        before = descriptors()
        for _ in range(20):
            shell.add_job(await shell.start("true", 1000))
        await until(lambda: descriptors() <= before)
        assert shell.jobs[1].status is None

    run(shell, steps)


@pytest.mark.parametrize("redirection", ["", ">/dev/null 2>&1"])
def test_a_leftover_process_is_owned_until_it_ends(shell, redirection):
    async def steps(holds_nothing):
        job = await shell.start(f"until test -e go; do sleep 0.02; done {redirection} &", 1000)
        assert await job.wait(20)
        assert not holds_nothing()
        (shell.workspace / "go").touch()
        await until(holds_nothing)

    run(shell, steps)


def test_a_command_that_closes_its_output_still_reports_its_folder(shell):
    async def steps(holds_nothing):
        command = await shell.start("exec >/dev/null 2>&1; sleep 0.1; mkdir sub; cd sub", 1000)
        await until(holds_nothing)
        assert await command.wait(5)
        assert command.last_folder() == shell.workspace / "sub"

    run(shell, steps)


def test_a_command_that_cannot_start_leaves_nothing(shell):
    async def steps(holds_nothing):
        with pytest.raises(FileNotFoundError):
            await shell.start("true", 1000, shell.workspace / "missing")
        assert holds_nothing()

    run(shell, steps)


def test_a_command_that_starts_as_another_ends_has_a_reaper(shell):
    async def steps(_):
        before = children()
        starting = asyncio.create_task(shell.start("exec sleep 60", 1000))
        await asyncio.sleep(0)
        shell.processes.forget_ended()
        await starting
        assert len(children() - before) == 2

    run(shell, steps)


def test_a_command_is_busy_no_longer_once_it_has_been_waited_for(shell):
    async def steps(is_released):
        for _ in range(20):
            command = await shell.start("echo done", 1000)
            await command.wait()
            ended = shell.busy_until
            await asyncio.sleep(0.005)
            assert shell.busy_until == ended

    run(shell, steps)
