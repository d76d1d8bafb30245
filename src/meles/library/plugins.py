"""A plugin is a folder in MELES_HOME/plugins that bundles skills, commands, subagents, hooks and MCP servers."""

import re
from collections.abc import Mapping
from pathlib import Path

from meles.core.places import Places

MANIFEST = ".claude-plugin/plugin.json"
PARTS = ("skills", "SKILL.md", "commands", "agents", "hooks", ".mcp.json", MANIFEST)


def installed(places: Places) -> list[Path]:
    return folders_in(places.state / "plugins")


def folders_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if path.is_dir() and not path.name.startswith("."))


def is_plugin(folder: Path) -> bool:
    return any((folder / part).exists() for part in PARTS)


def plugin_variables(root: Path) -> dict[str, str]:
    """Return the variables that name a plugin's folder, and the folder for its data, which outlasts the plugin."""
    data = root.parent.with_name("plugin-data") / root.name
    variables = {}
    for prefix in ("CLAUDE", "MELES"):
        variables[f"{prefix}_PLUGIN_ROOT"] = str(root)
        variables[f"{prefix}_PLUGIN_DATA"] = str(data)
    return variables


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """Return the text with each of these variables in place of `${NAME}` and `$NAME`."""
    return re.sub(r"\$\{(\w+)\}|\$(\w+)", lambda match: variables.get(match[1] or match[2], match[0]), text)
