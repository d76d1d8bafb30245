"""What a snapshot needs of git: the tracked files, and where HEAD, the branches and the index stand."""

import bisect
import os
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.core.text import one_line
from meles.workspace.git_env import without_repository
from meles.workspace.repository import git_root
from meles.workspace.snapshots.records import GitState
from meles.workspace.snapshots.store import Store

GIT_SECONDS = 60
RUN_NO_PROGRAM = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")  # whatever the repository says
STAMPED_FILES = ("HEAD", "index", "logs/HEAD", "reftable")
STAMPED_SHARED_FILES = ("refs/heads", "packed-refs", "reftable")


class GitFailed(MelesError):
    pass


class Repository:
    """The repository around a folder. Paths are relative to that folder."""

    def __init__(self, folder: Path, top: Path, env: Mapping[str, str]) -> None:
        self.folder = folder
        self.top = top
        self._env = {**without_repository(env), "GIT_OPTIONAL_LOCKS": "0"}

    @classmethod
    def find(cls, folder: Path, places: Places) -> "Repository | None":
        top = git_root(folder)
        return cls(folder, top, places.own_env) if top else None

    def run(self, *arguments: str, input: str | BinaryIO = "", env: Mapping[str, str] | None = None) -> bytes:
        try:
            done = subprocess.run(
                ["git", *RUN_NO_PROGRAM, *arguments],
                cwd=self.folder,
                env=self._env | dict(env or {}),
                input=os.fsencode(input) if isinstance(input, str) else None,
                stdin=None if isinstance(input, str) else input,
                capture_output=True,
                timeout=GIT_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitFailed(f"git could not run: {error}") from None
        if done.returncode:
            raise GitFailed(f"git {arguments[0]} failed: {one_line(done.stderr.decode(errors='replace'), 300)}")
        return done.stdout

    def lines(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.run(*arguments)).splitlines()

    @cached_property
    def git_folders(self) -> tuple[Path, Path]:
        """This worktree's own git folder, and the one that it shares with the others."""
        if (self.top / ".git").is_dir():
            return self.top / ".git", self.top / ".git"
        own, shared = self.lines("rev-parse", "--git-dir", "--git-common-dir")
        return self.folder / own, self.folder / shared

    @property
    def index_path(self) -> Path:
        return self.git_folders[0] / "index"

    # Tracked files

    @cached_property
    def _tracked(self) -> list[bytes]:
        with suppress(GitFailed):
            return sorted(self.run("ls-files", "-z", "--recurse-submodules").split(b"\0"))
        return []

    def tracks(self, path: bytes) -> bool:
        position = bisect.bisect_left(self._tracked, path)
        return self._tracked[position : position + 1] == [path]

    def tracked_names(self, folder: bytes) -> list[bytes]:
        """Return the names in a folder that are tracked files, or that lead to any."""
        prefix = folder + b"/"
        first = bisect.bisect_left(self._tracked, prefix)
        last = bisect.bisect_left(self._tracked, folder + b"0")  # the character after the slash
        return sorted({path.removeprefix(prefix).partition(b"/")[0] for path in self._tracked[first:last]})

    # State

    def stamp(self) -> list[tuple[int, int]]:
        """Return something cheap that changes whenever the state may have."""
        own, shared = self.git_folders
        stamps = []
        for folder, names in ((own, STAMPED_FILES), (shared, STAMPED_SHARED_FILES)):
            for name in names:
                with suppress(OSError):
                    status = os.stat(f"{folder}/{name}")
                    stamps.append((status.st_ctime_ns, status.st_ino))
        return stamps

    def read_state(self, store: Store) -> GitState:
        state = GitState()
        for line in self.lines("for-each-ref", "--format=%(HEAD)%(objectname) %(refname)", "refs/heads"):
            commit, _, branch = line[1:].partition(" ")
            state.branches[branch] = commit
            if line.startswith("*"):
                state.head = branch
        if not state.head:  # it is detached, or its branch has no commit yet
            try:
                [state.head] = self.lines("symbolic-ref", "HEAD")
            except GitFailed:
                [state.head] = self.lines("rev-parse", "HEAD")
        with suppress(FileNotFoundError):
            state.index = store.put(self.index_path.read_bytes())
        return state

    def is_staged_alike(self, first: GitState, second: GitState, store: Store) -> bool:
        """Return whether two indexes stage the same files. Even `git status` rewrites an index, with new file times."""
        return first.index == second.index or self._list_staged(first, store) == self._list_staged(second, store)

    def _list_staged(self, state: GitState, store: Store) -> bytes:
        if not state.index:
            return b""
        return self.list_index(store.get(state.index))

    def list_index(self, index: bytes) -> bytes:
        """Return the entries of an index file, as `git ls-files -z --stage` prints them."""
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(index)
            return self.run("ls-files", "-z", "--stage", "--full-name", ":/", env={"GIT_INDEX_FILE": file.name})
