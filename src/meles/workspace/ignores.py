"""Which paths are ignored. The rules are git's, read without git so that no one's git settings apply."""

import codecs
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from meles.core.errors import ToolError
from meles.workspace.files import read_bytes, read_path_text
from meles.workspace.ignore_patterns import parse
from meles.workspace.repository import git_root

IGNORE_FILE_NAMES = (".gitignore", ".ignore")
RULE_SOURCES = (b".git", b".gitignore", b".ignore")  # the names by which a folder can add rules


class FolderRules(Struct, frozen=True):
    """The text of one folder's ignore files, which is parsed only if it is needed."""

    folder: bytes  # with its closing slash
    text: bytes
    spared: bytes = b""  # a subfolder; the patterns that ignore it do not count

    def decide(self, path: bytes, is_folder: bool) -> bool | None:
        """Return whether the last line that matches a path ignores it, or None if no line matches."""
        relative = path.removeprefix(self.folder)
        name = os.path.basename(path)
        for pattern in reversed(parse(self.text)):
            if not pattern.matches(relative, name, is_folder):
                continue
            if pattern.is_negated:
                return False
            if not self.spared or not pattern.matches(self.spared, os.path.basename(self.spared), is_folder=True):
                return True
        return None


class Rules(Struct, frozen=True):
    """The ignore rules that hold in a folder."""

    levels: tuple[FolderRules, ...] = ()  # git's, the innermost first
    search_levels: tuple[FolderRules, ...] = ()  # from .ignore files, which override all of git's, as in ripgrep
    is_for_search: bool = False  # whether .ignore files are read
    key: bytes = b""  # a digest, which changes when any of the rules does

    @classmethod
    def above(cls, workspace: Path, *, for_search: bool = False) -> "Rules":
        """Return the rules from the folders above the workspace, if a repository holds it.

        A search obeys .ignore files too. It drops the patterns that ignore the workspace as a whole, since the user
        asked for that folder by name.
        """
        rules = cls(is_for_search=for_search)
        for folder in _folders_above(workspace):
            rules = rules.within(bytes(folder), rule_sources_in(folder))
        if not for_search:
            return rules
        levels = _sparing(workspace, rules.levels)
        return replace(rules, levels=levels, search_levels=_sparing(workspace, rules.search_levels))

    def within(self, folder: bytes, names: Collection[bytes]) -> "Rules":
        """Return the rules for a subfolder that holds these names. If it adds none, return this very object."""
        is_repository = b".git" in names and _is_repository(Path(os.fsdecode(folder)))
        has_git_rules = is_repository or b".gitignore" in names
        has_search_rules = self.is_for_search and b".ignore" in names
        if not has_git_rules and not has_search_rules:
            return self

        path = Path(os.fsdecode(folder))
        prefix = os.path.join(folder, b"")
        levels = self.levels
        search_levels = self.search_levels
        text = b""
        if is_repository:
            levels = ()  # a repository inherits none of git's rules
            text = _read(exclude_file(path))
        if has_git_rules:
            if not os.path.islink(path / ".gitignore"):  # git does not follow one
                text += _read(path / ".gitignore")
            levels = (FolderRules(prefix, text), *levels)
        if has_search_rules:
            search_levels = (FolderRules(prefix, _read(path / ".ignore")), *search_levels)
        return Rules(levels, search_levels, self.is_for_search, _digest(search_levels + levels))

    def ignores(self, path: bytes, *, is_folder: bool) -> bool:
        """Return whether an absolute path in this folder is ignored. The innermost file that mentions it decides."""
        for level in self.search_levels + self.levels:
            is_ignored = level.decide(path, is_folder)
            if is_ignored is not None:
                return is_ignored
        return False


def rule_sources_in(folder: Path) -> list[bytes]:
    """Return the names to give `Rules.within` for a folder that has not been listed."""
    return [name for name in RULE_SOURCES if os.path.lexists(folder / os.fsdecode(name))]


def is_path_ignored(path: Path, root: Path) -> bool:
    """Return whether a search of `root` leaves out a file below it, by itself or with a folder that holds it."""
    if not path.is_relative_to(root):
        return False
    rules = Rules.above(root, for_search=True)
    current = root
    for name in path.relative_to(root).parts:
        rules = rules.within(bytes(current), rule_sources_in(current))
        current = current / name
        if rules.ignores(bytes(current), is_folder=current != path):
            return True
    return False


def ignore_files_for(path: Path, root: Path) -> list[Path]:
    """Return the files whose rules could apply to a path below `root`, whether or not they exist."""
    top = git_root(root) or root
    files = []
    for folder in path.parents:
        if folder.is_relative_to(top):
            files += ignore_files_of(folder)
    return files


def ignore_files_of(folder: Path) -> list[Path]:
    """Return the files from which a folder could add rules, whether or not they exist."""
    return [exclude_file(folder), *(folder / name for name in IGNORE_FILE_NAMES)]


def may_hold_rules(path: Path) -> bool:
    """Return whether writing to a path could change what git ignores. It errs towards yes."""
    for spelling in (str(path), os.path.realpath(path)):
        *folders, name = spelling.lower().split("/")
        if ".git" in folders or name in (".git", ".gitignore", "exclude"):
            return True
    return False


def exclude_file(repository: Path) -> Path:
    """Return a repository's info/exclude. A submodule keeps it elsewhere, and a linked worktree shares it."""
    git_folder = repository / ".git"
    if os.path.isfile(git_folder):
        git_folder = repository / _read_pointer(git_folder).removeprefix("gitdir: ")
    if os.path.isfile(git_folder / "commondir"):
        git_folder = git_folder / _read_pointer(git_folder / "commondir")
    return git_folder / "info/exclude"


def _read_pointer(file: Path) -> str:
    return read_path_text(file).partition("\0")[0].rstrip("\r\n")


def _is_repository(folder: Path) -> bool:
    return git_root(folder) == folder


def _folders_above(workspace: Path) -> list[Path]:
    """Return the folders from the top of the workspace's repository down to the workspace's parent."""
    top = git_root(workspace)
    if top is None:
        return []
    return [folder for folder in reversed(workspace.parents) if folder.is_relative_to(top)]


def _sparing(workspace: Path, levels: tuple[FolderRules, ...]) -> tuple[FolderRules, ...]:
    return tuple(replace(level, spared=bytes(workspace).removeprefix(level.folder)) for level in levels)


def _read(file: Path) -> bytes:
    try:
        return read_bytes(file).removeprefix(codecs.BOM_UTF8) + b"\n"
    except (OSError, ToolError):
        return b""


def _digest(levels: tuple[FolderRules, ...]) -> bytes:
    return hashlib.sha256(b"\0".join(level.folder + b"\0" + level.text for level in levels)).digest()
