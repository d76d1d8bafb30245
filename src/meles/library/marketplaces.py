"""A marketplace is a folder whose `.claude-plugin/marketplace.json` lists plugins. Meles keeps a copy of each."""

import json
from pathlib import Path
from typing import Any

from meles.core.errors import UsageError
from meles.core.messages import Json
from meles.core.places import Places
from meles.library import sources
from meles.library.manifest import ONLY_LISTED_SKILLS, PART_KEYS, is_inside, read_object
from meles.library.plugins import MANIFEST, folders_in

LISTING = ".claude-plugin/marketplace.json"
GIT_SOURCES = ("github", "url", "git-subdir")


class Marketplace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listing = read_object(folder / LISTING)
        entries = self._listing.get("plugins")
        if not isinstance(entries, list):
            raise UsageError(f"{folder / LISTING} must have a list of `plugins`.")
        self.name = sources.folder_name(str(self._listing.get("name") or folder.name))
        self.entries: dict[str, Json] = {}
        for entry in entries:
            if not isinstance(entry, dict) or not entry.get("name"):
                raise UsageError(f"{folder / LISTING}: each of the `plugins` must be an object with a `name`.")
            self.entries[sources.folder_name(str(entry["name"]))] = entry

    async def fetch(self, name: str, scratch: Path, places: Places) -> Path:
        """Copy a listed plugin into `scratch`, with its entry merged into its manifest, and return it."""
        entry = self.entries[name]
        source = entry.get("source")
        if isinstance(source, str):
            top = self.folder
            origin = top / self._relative_path(source)
        elif isinstance(source, dict) and source.get("source") in GIT_SOURCES:
            top = scratch / "clone"
            url = sources.git_url(str(source.get("url") or source.get("repo")))
            if url is None:
                raise UsageError(f"The marketplace {self.name} gives no git URL for {name}.")
            await sources.clone(url, str(source.get("sha") or source.get("ref") or "HEAD"), top, places)
            origin = top / str(source.get("path", "."))
        else:
            raise UsageError(f"{name} comes from {json.dumps(source)}. Meles adds plugins only from folders and git.")
        if not is_inside(origin, top) or not origin.is_dir():
            raise UsageError(f"The source of {name}, {json.dumps(source)}, is no folder in its repository.")

        plugin = scratch / "plugins" / name
        await sources.copy(origin, plugin, shared=top)
        _merge_entry(plugin, entry, is_whole_marketplace=origin.samefile(self.folder))
        return plugin

    def _relative_path(self, source: str) -> Path:
        metadata = self._listing.get("metadata")
        if isinstance(metadata, dict) and not source.startswith("."):
            return Path(str(metadata.get("pluginRoot", "."))) / source
        return Path(source)


def is_marketplace(folder: Path) -> bool:
    return (folder / LISTING).is_file()


def known(places: Places) -> dict[str, Path]:
    return {folder.name: folder for folder in folders_in(places.state / "marketplaces")}


def _merge_entry(plugin: Path, entry: Json, *, is_whole_marketplace: bool) -> None:
    file = plugin / MANIFEST
    if not is_inside(file, plugin):
        raise UsageError(f"The manifest of {plugin.name} is a link that leads out of the plugin.")
    manifest = read_object(file)
    for key, value in entry.items():
        if key in PART_KEYS and key in manifest:
            manifest[key] = [*_as_list(manifest[key]), *_as_list(value)]
        elif key not in ("source", "strict"):
            manifest.setdefault(key, value)
    if is_whole_marketplace and entry.get("skills"):
        manifest[ONLY_LISTED_SKILLS] = True
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(manifest, indent=2) + "\n")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
