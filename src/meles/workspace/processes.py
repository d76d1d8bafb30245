"""Child processes. Each leads a session and a process group of its own, and neither outlives its owner."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

GRACE_SECONDS = 0.5
GRACE_CHECKS = 50  # how often, within the grace period, to look whether a group has ended
FIRST_LOOK_SECONDS = 0.2  # a look for leftovers searches /proc, so commands in quick succession share one
LEFTOVER_POLL_SECONDS = 1

# Each line on its input lists the live groups. Input ends when the owner dies, even by SIGKILL.
REAPER_SCRIPT = f"""
while read -r line; do groups=$line; done
[ -n "$groups" ] || exit
end() {{ for group in $groups; do kill -s $1 -- $group; pkill -$1 -s ${{group#-}}; done; }}
end TERM; sleep {GRACE_SECONDS}; end KILL
"""


class Reaper:
    """A small shell that waits on a pipe, and ends some process groups if Meles is killed."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", REAPER_SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        assert self._process.stdin
        self._input = self._process.stdin

    def set_groups(self, groups: Sequence[int]) -> None:
        line = " ".join(f"-{group}" for group in groups) + "\n"
        with suppress(BrokenPipeError):
            self._input.write(line.encode())

    def stop(self) -> None:
        """End the reaper and leave the groups alone."""
        self._process.kill()  # first, since the end of its input would set it off
        self._process.wait()
        self._input.close()


def find_sessions() -> dict[int, int]:
    """Return the leader of each process's session. Where there is no /proc, none are known."""
    try:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    except OSError:
        return {}
    leaders = {}
    for pid in pids:
        with suppress(OSError):
            leaders[pid] = os.getsid(pid)
    return leaders


def processes_in_session(leader: int) -> list[int]:
    return [pid for pid, its_leader in find_sessions().items() if its_leader == leader]


def groups_in_session(leader: int) -> set[int]:
    """Return the leader's group and the others in its session, such as `timeout` and job control start."""
    groups = {leader}
    for pid in processes_in_session(leader):
        with suppress(OSError):
            groups.add(os.getpgid(pid))
    return groups


def only_zombies_remain(leader: int) -> bool:
    """Return whether a session's processes have all ended. In a container, init may be slow to collect them."""
    members = processes_in_session(leader)
    for pid in members:
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            state = file.read().rpartition(b")")[2].split()[:1]
            if state != [b"Z"]:
                return False
    return bool(members)


def signal_group(leader: int, signal_number: int) -> bool:
    """Signal every group in the leader's session, and return whether any process was left to signal."""
    reached = False
    for group in groups_in_session(leader):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal_number)
            reached = True
    return reached


def group_exists(leader: int) -> bool:
    """Return whether any process is left in the leader's group or session."""
    return _has_members(leader) or signal_group(leader, 0)  # the first needs no search of /proc


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


async def end_group(group: int) -> None:
    """Send SIGTERM, then SIGKILL to whatever is still there after the grace period."""
    try:
        signal_group(group, signal.SIGTERM)
        for _ in range(GRACE_CHECKS):
            if not signal_group(group, 0) or only_zombies_remain(group):
                return
            await asyncio.sleep(GRACE_SECONDS / GRACE_CHECKS)
    finally:
        signal_group(group, signal.SIGKILL)


class Processes:
    """The owner of some child processes. While none of them runs, it holds no descriptor and no reaper."""

    def __init__(self) -> None:
        self._children: list[asyncio.subprocess.Process] = []
        self._watchers: set[asyncio.Task[None]] = set()
        self._starts_under_way = 0
        self._reaper: Reaper | None = None

    async def start(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path | None = None,
        stdin: int = subprocess.DEVNULL,
        stdout: int = subprocess.DEVNULL,
        stderr: int = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
    ) -> asyncio.subprocess.Process:
        """Start a program with no terminal. Its pid is also its group's id."""
        if self._reaper is None:
            self._reaper = Reaper()
        self._starts_under_way += 1
        try:
            child = await asyncio.create_subprocess_exec(
                *argv,
                env=env,
                cwd=cwd,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=pass_fds,
                start_new_session=True,
            )
            self._children.append(child)
        finally:
            self._starts_under_way -= 1
            self._update_reaper()
        watcher = asyncio.create_task(self._forget_when_ended(child))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        return child

    def has(self, group: int) -> bool:
        """Return whether this is a child's group, and was there at the last look."""
        return any(child.pid == group for child in self._children)

    def is_running(self, group: int) -> bool:
        """Return whether a child, or something that it started, is still running."""
        return self.has(group) and group_exists(group) and not only_zombies_remain(group)

    def forget_ended(self) -> None:
        """Drop the groups that are gone, before the system can give their ids to others."""
        doubtful = [child for child in self._children if not _has_members(child.pid)]
        leaders = set(find_sessions().values()) if doubtful else set()
        for child in doubtful:
            if child.pid not in leaders or not group_exists(child.pid):
                self._children.remove(child)
        self._update_reaper()

    def _update_reaper(self) -> None:
        if self._reaper is None:
            return
        if self._children or self._starts_under_way:
            self._reaper.set_groups([child.pid for child in self._children])
        else:
            self._reaper.stop()
            self._reaper = None

    async def close(self) -> None:
        """End every child and whatever it started."""
        self.forget_ended()
        await asyncio.gather(*(end_group(child.pid) for child in self._children))
        await asyncio.gather(*(child.wait() for child in self._children))
        self._children = []
        self.forget_ended()
        for watcher in self._watchers:
            watcher.cancel()

    async def _forget_when_ended(self, child: asyncio.subprocess.Process) -> None:
        await child.wait()
        await asyncio.sleep(FIRST_LOOK_SECONDS)
        if child in self._children:
            self.forget_ended()
        # What the child left running is no child of ours, so nothing tells us when it ends.
        while child in self._children:
            await asyncio.sleep(LEFTOVER_POLL_SECONDS)
            self.forget_ended()


def find_bash(env: Mapping[str, str]) -> str:
    """Return the path of bash, or of the system's shell where there is no bash."""
    import shutil  # here, to keep it out of start-up

    return shutil.which("bash", path=env.get("PATH")) or "/bin/sh"
