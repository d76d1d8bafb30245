"""Hooks and MCP servers that come in files of their own: `.mcp.json`, and those of a plugin."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from meles.config.files import merge, read_json, validate_layer
from meles.core.errors import UsageError
from meles.core.messages import Json
from meles.core.unused import Unused
from meles.library.plugins import plugin_variables, with_variables

if TYPE_CHECKING:
    from meles.library.manifest import Manifest

SERVERS_KEYS = ("mcpservers", "servers")
LABELS = ("$schema", "description")


def servers_layer(content: Json, source: str) -> Json:
    """Return a settings layer for the content of an MCP file, which may leave out the `mcpServers` wrapper."""
    servers = content
    for key, value in content.items():
        if key.lower() in SERVERS_KEYS:
            servers = value
            break
    if not servers:
        return {}
    return validate_layer({"mcpServers": servers}, source, [])


def read_servers(file: Path, warnings: list[str], unused: list[Unused]) -> Json:
    """Read an MCP file as a settings layer. A bad file is skipped with a warning."""
    if file.is_dir():  # the sandbox of Meles 0.1.0 puts one there while a command runs
        return {}
    try:
        content = read_json(file)
        layer = servers_layer(content, str(file))
    except UsageError as error:
        warnings.append(f"Skipped: {error}")
        return {}
    if any(key.lower() in SERVERS_KEYS for key in content):
        others = [key for key in content if key.lower() not in (*SERVERS_KEYS, *LABELS)]
        unused += [Unused(file, f"`{key}`", "only servers are read from this file") for key in others]
    return layer


def plugin_layers(plugin: Path, warnings: list[str], unused: list[Unused]) -> dict[Path, Json]:
    """Return a layer for each file of the plugin that has hooks or MCP servers."""
    from meles.library.manifest import Manifest

    manifest = Manifest(plugin)
    layers = {}
    for file in dict.fromkeys([plugin / ".mcp.json", *manifest.listed("mcpServers")]):
        layers[file] = read_servers(file, warnings, unused)
    for file in dict.fromkeys([plugin / "hooks/hooks.json", *manifest.listed("hooks")]):
        layers[file] = _read_hooks(file, warnings, unused)
    try:
        layers[manifest.file] = _inline_layer(manifest, warnings)
    except UsageError as error:
        warnings.append(f"Skipped: {error}")
    return {file: _tie_to_plugin(layer, plugin) for file, layer in layers.items() if layer}


def _read_hooks(file: Path, warnings: list[str], unused: list[Unused]) -> Json:
    try:
        content = read_json(file)
        layer = _hooks_layer(content, str(file), warnings)
    except UsageError as error:
        warnings.append(f"Skipped: {error}")
        return {}
    if "hooks" in content:
        others = [key for key in content if key not in ("hooks", *LABELS)]
        unused += [Unused(file, f"`{key}`", "only hooks are read from this file") for key in others]
    return layer


def _hooks_layer(content: Json, source: str, warnings: list[str]) -> Json:
    """Return a settings layer for some hooks, which may leave out the `hooks` wrapper."""
    hooks = content.get("hooks", {key: value for key, value in content.items() if key not in LABELS})
    return validate_layer({"hooks": hooks} if hooks else {}, source, warnings)


def _inline_layer(manifest: "Manifest", warnings: list[str]) -> Json:
    layer: Json = {}
    for hooks in manifest.inline("hooks"):
        layer = merge(layer, _hooks_layer(hooks, str(manifest.file), warnings))
    for servers in manifest.inline("mcpServers"):
        layer = merge(layer, servers_layer(servers, str(manifest.file)))
    return layer


def _tie_to_plugin(layer: Json, plugin: Path) -> Json:
    """Replace the plugin's variables in every string of the layer, and tell its hooks where they come from."""
    # The values lose their quotes, since they go inside JSON strings.
    escaped = {name: json.dumps(value)[1:-1] for name, value in plugin_variables(plugin).items()}
    tied: Json = json.loads(with_variables(json.dumps(layer), escaped))
    for groups in tied.get("hooks", {}).values():
        for group in groups:
            group["pluginRoot"] = str(plugin)
    return tied
