"""Which folders above and below a workspace belong to its project."""

import os
from contextlib import suppress
from pathlib import Path

from meles.workspace.files import read_path_text

DEPENDENCY_FOLDERS = {"node_modules", "site-packages"}  # their files instruct those who work on the dependency
MAX_PACKAGE_DEPTH = 4
MAX_FOLDERS = 3000


def git_root(path: Path) -> Path | None:
    """Return the top folder of the repository that holds a path.

    An empty `.git` does not count, as it does not for git.
    """
    for folder in (path, *path.parents):
        git = folder / ".git"
        with suppress(OSError):
            if git.is_file() or os.listdir(git):
                return folder
    return None


def project_folders(folder: Path, home: Path) -> list[Path]:
    """Return the folders from the top of the repository down to this one.

    A repository that holds the user's home, as one for dotfiles does, is not a project.
    """
    top = git_root(folder)
    if top is None or home.resolve().is_relative_to(top):
        return [folder]
    return [each for each in [*reversed(folder.parents), folder] if each.is_relative_to(top)]


def main_checkout(top: Path) -> Path | None:
    """If this folder is the top of a linked worktree, return the top of the checkout that it was made from."""
    pointer = read_path_text(top / ".git").strip()
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return None
    own_folder = Path(os.path.realpath(top / pointer.removeprefix("gitdir: ")))
    if own_folder.parts[-3:-1] != (".git", "worktrees"):  # a submodule, or a worktree of a bare repository
        return None
    named_worktree = read_path_text(own_folder / "gitdir").strip()
    if os.path.realpath(own_folder / named_worktree) != os.path.realpath(top / ".git"):
        return None  # any folder can claim to be a worktree, so the checkout must agree
    return own_folder.parents[2]


def possible_packages(workspace: Path) -> list[Path]:
    """Return the folders near the top of the workspace, each of which may have a set-up of its own."""
    found: list[Path] = []
    for folder, names, _ in os.walk(workspace):
        names[:] = sorted(name for name in names if not name.startswith(".") and name not in DEPENDENCY_FOLDERS)
        found += [Path(folder, name) for name in names]
        if len(found) >= MAX_FOLDERS:
            break
        if len(Path(folder).relative_to(workspace).parts) + 1 >= MAX_PACKAGE_DEPTH:
            names.clear()
    return found
