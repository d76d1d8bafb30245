"""The branch, the changed files and the last commits, read in the background so that no request waits long for them."""

import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from meles.core.places import Places
from meles.workspace.git_env import without_repository
from meles.workspace.repository import git_root

COMMITS = 5
PATIENCE_SECONDS = 0.5
GIT_SECONDS = 30
# The folder may have come in an archive, so git must run no program that the repository's settings name.
RUN_NO_PROGRAM = ("-c", "core.fsmonitor=false", "-c", "log.showSignature=false")
GIT_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "MELES_EMPTY": ""}
STATUS = ("status", "--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=dirty")


class GitStatus(Struct):
    branch: str  # as git words it, such as "main...origin/main" or "HEAD (no branch)"
    changes: list[tuple[str, Path]]  # git's two letters, and the file or new folder
    commits: list[str]  # the short id and subject of each, the latest first


class GitStatusReader:
    """Starts to read when it is made, with or without an event loop. `status` is None until git has answered."""

    def __init__(self, places: Places) -> None:
        self.status: GitStatus | None = None
        self._folder = places.workspace
        self._env = without_repository(places.own_env) | GIT_VARIABLES
        self._deadline = time.monotonic() + PATIENCE_SECONDS
        top = git_root(places.workspace)
        self._thread = threading.Thread(target=self._read, args=[top], daemon=True)
        if top:
            self._thread.start()

    async def wait_briefly(self) -> None:
        """Wait for the status, unless the repository is so large that it is better to go on without."""
        import asyncio  # so that git can start before this slow import

        remaining = self._deadline - time.monotonic()
        if self._thread.is_alive() and remaining > 0:
            await asyncio.to_thread(self._thread.join, remaining)

    def _read(self, top: Path) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            filters = self._git("config", "-z", "--name-only", "--get-regexp", r"^filter\.")
            without_filters = [f"--config-env={key}=MELES_EMPTY" for key in filters]
            if entries := self._git(*without_filters, *STATUS, "--untracked-files=normal", "."):
                branch, *files = entries
                changes = [(entry[:2], top / entry[3:]) for entry in files]
                commits = self._git("log", "-z", f"-{COMMITS}", "--encoding=UTF-8", "--format=%h %s")
                self.status = GitStatus(branch.removeprefix("## "), changes, commits)

    def _git(self, *arguments: str) -> list[str]:
        """Return the entries that git prints, each ended by a NUL. If git fails, there are none."""
        done = subprocess.run(
            ["git", *RUN_NO_PROGRAM, *arguments],
            cwd=self._folder,
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=GIT_SECONDS,
        )
        if done.returncode:
            return []
        return os.fsdecode(done.stdout).split("\0")[:-1]
