"""AGENTS.md, CLAUDE.md, MEMORY.md and rule files, with the files that they import."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from meles.core.errors import ToolError
from meles.core.places import Places
from meles.core.text import clip
from meles.library.library import FOLDERS, find_documents
from meles.permissions.policy import Policy
from meles.workspace.files import read_text
from meles.workspace.repository import DEPENDENCY_FOLDERS, git_root, main_checkout, project_folders

if TYPE_CHECKING:
    from meles.library.rules import RuleFile

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
OVERRIDE = "AGENTS.override.md"  # as in Codex, it takes the place of the AGENTS.md beside it
MAX_IMPORT_DEPTH = 4
MAX_IMPORTS = 50
MAX_CHARACTERS = 40_000
CODE = r"^ *(```|~~~).*?(^ *\1|\Z)|`[^`\n]*`"
IMPORT = r"(?<!\S)@(\S*[^\s.,;:!?)])"
ANYWHERE = Path("/")


class Source(Struct):
    file: Path
    boundary: Path  # the folder outside which it may not link to or import anything
    text: str | None = None  # if it has been read already


class Instructions:
    def __init__(self, places: Places, policy: Policy, excluded: Sequence[str] = ()) -> None:
        self._places = places
        self._policy = policy
        self._excluded = excluded
        self._rules: dict[Path | None, list[RuleFile]] = {}  # as `rules_of` returns them; read once a turn
        self._above = _folders_above(places.workspace)
        self._top = project_folders(places.workspace, places.user_home)[0]
        self.limit = MAX_CHARACTERS
        self.warnings: dict[Path, str] = {}
        self.left_out: dict[Path, str] = {}  # the files that the set-up itself leaves out, and how

    def standing(self) -> dict[Path, str]:
        """Return the texts of the user's own files, then those of the workspace and its ancestors, root first."""
        places = self._places
        self._rules.clear()
        users_own = [
            places.user_home / ".claude/CLAUDE.md",
            self._agents_file(places.user_home / ".codex"),
            places.state / "AGENTS.md",
            places.state / "MEMORY.md",
        ]
        sources = [Source(file, ANYWHERE) for file in users_own]
        for folder in [None, *self._above]:
            sources += self._sources_in(folder)
        return self._load(sources)

    def near(self, path: Path, packages: Sequence[Path]) -> dict[Path, str]:
        """Return the texts of the files in the packages around a real path, and of the rules that name it."""
        sources: list[Source] = []
        for folder in packages:
            sources += self._sources_in(folder)
        for owner in [None, *self._above, *packages]:
            base = owner or self._top
            if self.rules_of(owner) and path.is_relative_to(base):
                relative = str(path.relative_to(base))
                sources += [self._rule_source(rule, owner) for rule in self.rules_of(owner) if rule.covers(relative)]
        return self._load(sources)

    def in_package(self, package: Path) -> dict[Path, str]:
        """Return the texts that any work in this folder brings."""
        return self._load(self._sources_in(package))

    def packages_around(self, path: Path) -> list[Path]:
        """Return the folders of the project that lead to a real path, without those that lead to the workspace."""
        if not path.is_relative_to(self._top):
            return []
        folders = []
        folder = self._top
        for name in path.relative_to(self._top).parts:
            folder /= name
            if folder in self._above:
                continue
            if folder.name in DEPENDENCY_FOLDERS or not os.path.isdir(folder):
                break
            folders.append(folder)
        return folders

    def warn_of_settings(self, package: Path) -> None:
        """Say that a package's own settings do not apply, because Meles was started outside it."""
        for name in (".claude/settings.json", ".meles/settings.json"):
            file = package / name
            if os.path.isfile(file) and not os.path.exists(package / ".git"):
                self.warnings[file] = f"{self._places.show(file)} applies only when Meles starts in its folder."

    def rules_of(self, folder: Path | None) -> list[RuleFile]:
        """Return the rule files of a folder of the project, or with None, the user's own."""
        if folder not in self._rules:
            self._rules[folder] = self._find_rules(folder)
        return self._rules[folder]

    def _find_rules(self, folder: Path | None) -> list[RuleFile]:
        users_roots = [self._places.user_home / ".claude", self._places.user_home / ".agents", self._places.state]
        roots = users_roots
        if folder:
            roots = [folder / name for name in FOLDERS if folder / name not in users_roots]
        rules: list[RuleFile] = []
        for root in filter(os.path.isdir, roots):
            rules += self._read_rules(root / "rules", self._boundary(folder))
        return rules

    @property
    def rules(self) -> list[RuleFile]:
        """The rule files that have been read in this turn."""
        return [rule for rules in self._rules.values() for rule in rules]

    def _sources_in(self, folder: Path | None) -> Iterator[Source]:
        if folder:
            for name in NAMES:
                file = self._agents_file(folder) if name == "AGENTS.md" else folder / name
                if os.path.isfile(file):
                    yield Source(file, self._boundary(folder))
        for rule in self.rules_of(folder):
            if not rule.globs:
                yield self._rule_source(rule, folder)

    def _agents_file(self, folder: Path) -> Path:
        if not os.path.isfile(folder / OVERRIDE) or not os.path.getsize(folder / OVERRIDE):
            return folder / "AGENTS.md"
        if os.path.isfile(folder / "AGENTS.md"):
            self.left_out[folder / "AGENTS.md"] = f"{OVERRIDE} takes its place"
        return folder / OVERRIDE

    def _boundary(self, folder: Path | None) -> Path:
        if folder is None:
            return ANYWHERE
        return git_root(folder) or min(folder, self._places.workspace)

    def _rule_source(self, rule: RuleFile, folder: Path | None) -> Source:
        assert rule.document.path
        text = rule.document.body
        if rule.globs:
            text = f"For files that match {', '.join(rule.globs)}:\n{text}"
        return Source(rule.document.path, self._boundary(folder), text)

    def _read_rules(self, folder: Path, boundary: Path) -> Iterator[RuleFile]:
        for file in find_documents(folder):
            if self._may_load(file, boundary):
                from meles.library.rules import read_rule

                try:
                    yield read_rule(file, self.warnings)
                except (OSError, ToolError) as error:
                    self.warnings[file] = f"Skipped {self._places.show(file)}: {error}"

    def _may_load(self, file: Path, boundary: Path) -> bool:
        path = Path(os.path.realpath(file))
        if not os.path.isfile(path):
            return False
        if self._policy.hides(file):
            self.left_out[file] = "it is under a Read deny rule"
        elif self._excluded and self._is_excluded(file, path):
            self.left_out[file] = "the settings exclude it"
        elif not path.is_relative_to(boundary):
            self.warnings[path] = f"{file} is left out of the instructions: it lies outside {boundary}."
        else:
            return True
        return False

    def _is_excluded(self, *spellings: Path) -> bool:
        from meles.workspace.globs import compile_glob

        return any(compile_glob(glob).fullmatch(str(path)) for glob in self._excluded for path in spellings)

    def _load(self, sources: Iterable[Source]) -> dict[Path, str]:
        found: dict[Path, str] = {}
        imported: list[Path] = []
        for source in sources:
            self._add(found, imported, source, 0)
        loaded = {}
        seen_texts = set()  # one file is often a copy of another
        for path, text in found.items():
            if text in seen_texts:
                self.left_out[path] = "it is a copy of another instruction file"
            elif text:
                seen_texts.add(text)
                loaded[path] = f"# Instructions from {path}\n{text}"
        return loaded

    def _add(self, found: dict[Path, str], imported: list[Path], source: Source, depth: int) -> None:
        path = Path(os.path.realpath(source.file))
        if path in found or not self._may_load(source.file, source.boundary):
            return
        if depth > MAX_IMPORT_DEPTH or (depth and len(imported) >= MAX_IMPORTS):
            self.left_out[path] = f"imports go {MAX_IMPORT_DEPTH} deep, and reach {MAX_IMPORTS} files in all"
            return
        if depth:
            imported.append(path)
        try:
            text = source.text or read_text(path).strip()
        except (OSError, ToolError) as error:
            self.warnings[path] = f"Instructions left out: {error}"
            return
        if len(text) > self.limit:
            self.warnings[path] = f"{path} is longer than {self.limit:,} characters, so its middle is left out."
        found[path] = clip(text, self.limit)
        if "@" not in text:
            return
        prose = re.sub(CODE, "", found[path].replace("\0", ""), flags=re.M | re.S)
        for name in re.findall(IMPORT, prose):
            file = self._places.locate(name) if name.startswith("~/") else path.parent / name
            self._add(found, imported, Source(file, source.boundary), depth + 1)


def _folders_above(workspace: Path) -> list[Path]:
    """Return the workspace's ancestors and itself. Those of a checkout around a worktree hold another branch."""
    folders = [*reversed(workspace.parents), workspace]
    top = git_root(workspace)
    checkout = main_checkout(top) if top else None
    if top is None or checkout is None:
        return folders
    return [folder for folder in folders if folder.is_relative_to(top) or not folder.is_relative_to(checkout)]
