"""A plugin's `.claude-plugin/plugin.json`, which may say where its parts are."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from meles.core.errors import ToolError, UsageError
from meles.core.messages import Json
from meles.core.unused import Unused
from meles.library.plugins import MANIFEST
from meles.workspace.files import read_text

MAX_MANIFEST_BYTES = 2**22
PART_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers")
ONLY_LISTED_SKILLS = "onlyListedSkills"  # Meles sets this for one of several plugins that share a `skills/` folder
LABELS = {
    *("$schema", "name", "displayName", "version", "description", "author", "homepage", "repository"),
    *("license", "keywords", "category", "tags", "metadata"),
}
REASONS = {
    "userConfig": "Meles asks for no plugin options. Set CLAUDE_PLUGIN_OPTION_NAME in `env`",
    "dependencies": "add each of these plugins yourself",
    "lspServers": "Meles runs no language servers",
    ".lsp.json": "Meles runs no language servers",
    "bin": "it is not added to PATH",
}
UNSUPPORTED_PARTS = ("bin", ".lsp.json", "output-styles", "monitors", "themes", "workflows", "settings.json")


def read_object(file: Path) -> Json:
    """Return the JSON object in a file, or an empty one if there is no file. Raise UsageError if it is bad."""
    try:
        value = json.loads(read_text(file, MAX_MANIFEST_BYTES))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ToolError, ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    if not isinstance(value, dict):
        raise UsageError(f"{file} must hold a JSON object.")
    return value


def is_inside(path: Path, folder: Path) -> bool:
    return "\0" not in str(path) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


class Manifest:
    """A manifest that cannot be read counts as empty, and `unused` says why."""

    def __init__(self, plugin: Path) -> None:
        self._plugin = plugin
        self.file = plugin / MANIFEST
        self._problem = ""
        try:
            self.content = read_object(self.file)
        except UsageError as error:
            self.content = {}
            self._problem = str(error)

    def listed(self, key: str) -> list[Path]:
        """Return the files and folders of the plugin that a key names."""
        return [self._plugin / name for name in self._names(key) if self._has(name)]

    def inline(self, key: str) -> list[Json]:
        """Return the hooks or the servers that are written in the manifest itself."""
        return [item for item in self._items(key) if isinstance(item, dict)]

    def locations(self, key: str) -> list[Path]:
        """Return where the skills, commands or agents are. Listed skills add to `skills/`; other lists replace."""
        default = [entry for entry in self._plugin.iterdir() if entry.name.lower() == key]
        if key != "skills":
            return self.listed(key) if key in self.content else default
        if self.content.get(ONLY_LISTED_SKILLS):
            return self.listed(key)
        if not default and (self._plugin / "SKILL.md").exists():
            default = [self._plugin]
        return default + self.listed(key)

    def unused(self) -> Iterator[Unused]:
        if self._problem:
            yield Unused(self.file, "the manifest", self._problem, important=True)
        for key in self.content:
            if key not in (*PART_KEYS, *LABELS, ONLY_LISTED_SKILLS):
                yield Unused(self.file, f"`{key}`", REASONS.get(key, "Meles has nothing like it"))
        for key in PART_KEYS:
            for name in self._names(key):
                if not self._has(name):
                    yield Unused(self.file, f"`{name}` in `{key}`", "the plugin has no such file", important=True)
        for key in ("skills", "commands", "agents"):
            if self.inline(key):
                yield Unused(self.file, f"an object in `{key}`", "Meles takes only paths there")
        for name in UNSUPPORTED_PARTS:
            if (self._plugin / name).exists():
                yield Unused(self._plugin, f"`{name}`", REASONS.get(name, "Meles has nothing like it"))

    def _items(self, key: str) -> list[object]:
        value = self.content.get(key)
        return value if isinstance(value, list) else [value]

    def _names(self, key: str) -> list[str]:
        return [item for item in self._items(key) if isinstance(item, str)]

    def _has(self, name: str) -> bool:
        return is_inside(self._plugin / name, self._plugin) and os.path.exists(self._plugin / name)
