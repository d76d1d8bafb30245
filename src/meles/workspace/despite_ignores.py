"""What a search looks at although an ignore rule covers it: a folder that was asked for, and tracked files."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from meles.core.places import Places
from meles.workspace.ignores import is_path_ignored
from meles.workspace.repository import git_root

if TYPE_CHECKING:
    from meles.workspace.snapshots.git import Repository

ANY_NAME = "any-file-at-all"  # only a rule that covers a whole folder ignores this


def is_ignored_folder(folder: Path, workspace: Path) -> bool:
    """Return whether a rule ignores the folder or all that is in it, as `build/` and `build/*` do."""
    if workspace.is_relative_to(folder) or not folder.is_dir():
        return False
    top = workspace
    if not folder.is_relative_to(workspace):
        top = git_root(folder) or folder
    if git_root(folder) == folder:  # a clone in an ignored folder has rules of its own
        return False
    return is_path_ignored(folder / ANY_NAME, top)


def tracked_ignored_files(folder: Path, places: Places) -> list[Path]:
    """Return the files below a folder that git tracks and its rules ignore, except those that `.ignore` hides."""
    from meles.workspace.snapshots.git import GitFailed, Repository  # here, to keep it out of start-up

    repository = Repository.find(folder, places)
    if repository is None or not folder.is_dir():
        return []
    try:
        names = _tracked_and_ignored(repository, "--exclude-standard")
        if names:
            names -= _tracked_and_ignored(repository, "--exclude-per-directory=.ignore")
    except GitFailed:
        return []
    files = [folder / name for name in sorted(names)]
    return [file for file in files if os.path.isfile(file) and os.path.realpath(file) == str(file)]  # no links


def _tracked_and_ignored(repository: "Repository", rules: str) -> set[str]:
    output = repository.run("ls-files", "-z", "--cached", "--ignored", rules)
    return {os.fsdecode(name) for name in output.split(b"\0") if name}
