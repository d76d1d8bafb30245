"""A view of a project's files, as they are now or as they were before a change."""

import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from meles.core.errors import ToolError
from meles.core.places import Places
from meles.proof.change import Change, Version
from meles.workspace.files import read_text
from meles.workspace.repository import git_root


def project_root(places: Places) -> Path:
    """Return the repository around the workspace. One in the home folder holds dotfiles, and is no project."""
    root = git_root(places.workspace)
    if root is None or root == places.user_home.resolve():
        return places.workspace
    return root


def workspace_folder(places: Places, root: Path) -> str:
    """Return the workspace as a path in the project."""
    return "/".join(places.workspace.relative_to(root).parts)


class Project:
    """Paths are relative to `root`, with forward slashes. The root itself is the empty path.

    It lists each folder only once, so make a new one after files have come or gone.
    """

    def __init__(self, root: Path, env: Mapping[str, str], overlay: Mapping[str, Version | None] | None = None) -> None:
        self.root = root
        self.env = env
        self._overlay = overlay or {}
        self._overlaid_names = {os.path.basename(path) for path in self._overlay}
        self._listings: dict[str, dict[str, os.DirEntry[str]]] = {}
        self._subfolders: dict[str, list[str]] = {}

    def before(self, change: Change) -> "Project":
        old = Project(self.root, self.env, {path: file.old for path, file in change.files.items()})
        old._listings = self._listings
        old._subfolders = self._subfolders
        return old

    def exists(self, path: str) -> bool:
        if path in self._overlay:
            return self._overlay[path] is not None
        return os.path.exists(os.path.join(self.root, path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(os.path.join(self.root, path))

    def read(self, path: str) -> str:
        """Return the text of a file, or nothing if it is missing or not text."""
        if path in self._overlay:
            version = self._overlay[path]
            return version.data.decode("utf-8-sig", "replace") if version else ""
        with suppress(OSError, ToolError):
            return read_text(self.root / path) if self.exists(path) else ""
        return ""

    def names(self, folder: str) -> list[str]:
        """Return the names in a folder, in order."""
        names = set(self._listing(folder))
        for path, version in self._overlay.items():
            parent, _, name = path.rpartition("/")
            if parent == folder and version:
                names.add(name)
            elif parent == folder:
                names.discard(name)
        return sorted(names)

    def has_any(self, folder: str, names: Collection[str]) -> bool:
        """Return whether a folder holds any of these names. This is quicker than to list them all in order."""
        if not self._overlaid_names.isdisjoint(names):
            return any(name in names for name in self.names(folder))
        return not self._listing(folder).keys().isdisjoint(names)

    def subfolders(self, folder: str) -> list[str]:
        """Return the names of the folders in a folder, in order."""
        if folder not in self._subfolders:
            self._subfolders[folder] = sorted(name for name, entry in self._listing(folder).items() if entry.is_dir())
        return self._subfolders[folder]

    def find_upward(self, folder: str, name: str) -> str | None:
        """Return the path of `name` in this folder or in the nearest one above it."""
        for ancestor in self_and_ancestors(folder):
            if self.exists(os.path.join(ancestor, name)):
                return os.path.join(ancestor, name)
        return None

    def has_program(self, name: str) -> bool:
        return shutil.which(name, path=self.env.get("PATH")) is not None

    def _listing(self, folder: str) -> "dict[str, os.DirEntry[str]]":
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError), os.scandir(os.path.join(self.root, folder)) as entries:
                self._listings[folder] = {entry.name: entry for entry in entries}
        return self._listings[folder]


def self_and_ancestors(folder: str) -> list[str]:
    """Return a relative folder and those above it, ending with the empty path."""
    folders = [folder]
    while folder:
        folder = os.path.dirname(folder)
        folders.append(folder)
    return folders
