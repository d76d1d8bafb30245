"""Decides which commands get a shadow of the git folder."""

import hashlib
import itertools
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.sandbox.layout import Layout
from meles.sandbox.protected import git_folders
from meles.workspace.repository import git_root

if TYPE_CHECKING:
    from meles.sandbox.git.intent import GitCall
    from meles.sandbox.git.shadow import Shadow

GITLINK_IN_INDEX = (0o160000).to_bytes(4)  # the mode of a submodule's entry
BORROWED = ("objects", "lfs")  # a shadow starts without these, and reads the real ones


class GitAccess:
    """The git side of one sandbox. Shadows are made in `shadows`."""

    def __init__(self, places: Places, shadows: Path) -> None:
        self._places = places
        self._shadows = shadows
        self._numbers = itertools.count(1)
        self._submodules: list[Path] = []
        self._submodules_stamp = (0, 0)

    def add_to(self, layout: Layout, line: str, folder: Path) -> "Shadow | None":
        """Return a shadow, which is then in the layout, if this command line needs one and can have one."""
        found = _find_git_folders(layout.repository)
        if not found:
            return None
        own, shared = found
        alias = self._alias_of(shared)
        shadow = None
        # With git-lfs even `git status` writes, and any script may run that.
        uses_lfs = bool(line) and _uses_lfs(layout.repository, shared)
        if uses_lfs or re.search(r"\bgit\b", line):
            from meles.sandbox.git.intent import find_calls

            calls = list(find_calls(line, folder, self._places.user_home))
            if calls or uses_lfs:
                shadow = self._make_shadow(layout, own, shared, calls)
        for name in BORROWED:
            if os.path.isdir(alias / name) and layout.kind(shared / name) != "hidden":
                layout.show(alias / name, "read", source=shared / name)
        return shadow

    def _make_shadow(self, layout: Layout, own: Path, shared: Path, calls: "list[GitCall]") -> "Shadow | None":
        from meles.sandbox.git.checkout import refuse_partial_checkout
        from meles.sandbox.git.intent import intent_of
        from meles.sandbox.git.shadow import Shadow, can_shadow
        from meles.sandbox.git.state import GitFolders
        from meles.workspace.snapshots.git import Repository

        real = GitFolders(own, shared)
        if not can_shadow(real, layout):
            return None
        top = layout.repository
        env = self._places.own_env
        if calls and calls[0].folder and git_root(calls[0].folder) == top:  # a later one may start from another commit
            refuse_partial_checkout(Repository(top, top, env), calls[0], layout.kinds)
        alias = self._alias_of(shared)
        self._places.folder("sandbox", "objects")
        with suppress(FileExistsError):
            alias.symlink_to(shared)
        return Shadow.make(self._shadows / str(next(self._numbers)), real, alias, layout, intent_of(calls), env)

    def _alias_of(self, shared: Path) -> Path:
        """Return the path at which a shadow finds the real objects.

        Outside the sandbox it is a link, because a clone of the shadow goes on borrowing from there.
        """
        return self._places.state / "sandbox" / "objects" / hashlib.sha256(bytes(shared)).hexdigest()[:32]

    def submodule_pointers(self, repository: Path) -> list[Path]:
        """Return the `.git` of each submodule in the index, whether or not it exists. `git status` obeys them."""
        found = _find_git_folders(repository)
        if not found or not os.path.isfile(index := found[0] / "index"):
            return []
        status = index.stat()
        if (status.st_ino, status.st_ctime_ns) != self._submodules_stamp:
            self._submodules_stamp = (status.st_ino, status.st_ctime_ns)
            self._submodules = []
            if GITLINK_IN_INDEX in index.read_bytes():
                self._submodules = self._list_submodules(repository)
        return [path / ".git" for path in self._submodules]

    def _list_submodules(self, top: Path) -> list[Path]:
        from meles.workspace.snapshots.git import Repository

        with suppress(MelesError):
            listing = Repository(top, top, self._places.own_env).run("ls-files", "-z", "--stage")
            entries = os.fsdecode(listing).split("\0")
            return [top / entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]
        return []


def _find_git_folders(repository: Path) -> tuple[Path, Path] | None:
    """Return a worktree's own git folder, and the one that it shares with the others."""
    dot_git = repository / ".git"
    if linked := git_folders(dot_git):
        return linked[0], linked[-1]
    if os.path.isfile(dot_git / "HEAD") and not dot_git.is_symlink():
        return dot_git, dot_git
    return None


def _uses_lfs(repository: Path, shared: Path) -> bool:
    attributes = repository / ".gitattributes"
    if os.path.isdir(shared / "lfs"):
        return True
    with suppress(OSError):
        return attributes.is_file() and b"filter=lfs" in attributes.read_bytes()
    return False
