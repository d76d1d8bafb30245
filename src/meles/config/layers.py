"""Layered settings: each layer overrides the ones before it, and rule lists add up."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from meles.config.bundles import plugin_layers, read_servers
from meles.config.claude import OWN_SANDBOX, disables_hooks, read_claude_layer
from meles.config.files import merge, read_json, validate_layer
from meles.core.errors import UsageError
from meles.core.messages import Json
from meles.core.places import Places
from meles.core.settings import PROFILES, Settings, find_mode
from meles.core.unused import Unused
from meles.library.plugins import installed
from meles.permissions import trust
from meles.permissions.rules import Rules
from meles.workspace.files import write_bytes
from meles.workspace.repository import main_checkout, project_folders

LOCAL_FILE = ".meles/settings.local.json"
PROJECT_FILES = (
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".meles/settings.json",
    LOCAL_FILE,
)
# Release 0.1.0 did not read these, so the trust that it recorded does not cover them.
KEYS_SINCE_FIRST_RELEASE = ("env", "excludedInstructions")
FALSE_WORDS = ("0", "false", "off", "no")


class Config(msgspec.Struct):
    settings: Settings
    files: list[Path]  # the files that held settings
    untrusted: dict[Path, Json]  # for each project file that waits for trust, the settings to agree to
    warnings: list[str]
    layers: dict[Path, Json] = {}  # what was taken from each file
    ignored: dict[Path, list[str]] = {}  # the keys of each file that were left out for lack of trust
    unused: list[Unused] = []
    trusting: bool = False  # the whole project is trusted for this run


def load_config(places: Places, given: Sequence[Json] = (), *, trusting: bool = False) -> Config:
    """Load the settings for a workspace.

    `given` holds the layers that override the files, such as --settings. Its last layer is taken to be the flags,
    which also override the environment.
    """
    config = Config(Settings(), [], {}, [], trusting=trusting)
    _add_user_layers(config, places)
    for file, folder in project_files(places).items():
        _add_project_layer(config, places, file, folder)
    config.files = [file for file, layer in config.layers.items() if layer]

    given_layers = [validate_layer(layer, "Settings", config.warnings) for layer in given]
    layers = [*config.layers.values(), *given_layers[:-1], _environment_layer(places.env), *given_layers[-1:]]
    config.settings = _build_settings(layers)
    if config.settings.sandbox.enabled is not None:  # the user has chosen, and needs no more reminders
        config.unused = [replace(each, important=False) if each.why is OWN_SANDBOX else each for each in config.unused]
    return config


def _user_file(places: Places) -> Path:
    return places.state / "settings.json"


def _claude_user_file(places: Places) -> Path:
    return places.user_home / ".claude/settings.json"


def _add_user_layers(config: Config, places: Places) -> None:
    """Add the layers that apply in every workspace, lowest first."""
    user_file = _user_file(places)
    users_own = _with_valid_rules(read_layer(user_file, config.warnings, config.unused), user_file, places, config)

    claude_file = _claude_user_file(places)
    restricting, others = _split_claude_user_layer(read_claude_layer(claude_file, config.warnings, config.unused))
    config.layers[claude_file] = _with_valid_rules(restricting, claude_file, places, config)
    for key, value in others.items():
        is_lost_guard = key == "hooks" and "PreToolUse" in value and "PreToolUse" not in users_own.get("hooks", {})
        why = f"only what restricts is taken from this file. Copy the rest to {user_file}"
        config.unused.append(Unused(claude_file, f"`{key}`", why, important=is_lost_guard))

    for plugin in installed(places):
        config.layers.update(plugin_layers(plugin, config.warnings, config.unused))
    config.layers[user_file] = users_own


def _split_claude_user_layer(layer: Json) -> tuple[Json, Json]:
    """Return what restricts, and the rest. The parts of `permissions` in the rest have keys of their own."""
    restricting, others = trust.split(layer)
    for key, value in others.pop("permissions", {}).items():
        others[f"permissions.{key}"] = value
    return {key: value for key, value in restricting.items() if value}, others


def project_files(places: Places) -> dict[Path, Path]:
    """Return the project's settings files, lowest first, each with the folder that its paths start from.

    If the workspace is the home folder, the user's own files are left out.
    """
    folders = project_folders(places.project, places.user_home)
    checkout = main_checkout(folders[0])
    anchors = [places.workspace, *places.workspace.parents]  # in a worktree, these are not the folders of the files
    files = {}
    for depth, folder in enumerate(folders):
        anchor = anchors[len(folders) - 1 - depth]
        for name in PROJECT_FILES:
            if checkout and ".local." in name:  # git does not bring these into a worktree
                files[checkout / folder.relative_to(folders[0]) / name] = anchor
            files[folder / name] = anchor
    user_files = (_user_file(places).resolve(), _claude_user_file(places).resolve())
    return {file: anchor for file, anchor in files.items() if file.resolve() not in user_files}


def _add_project_layer(config: Config, places: Places, file: Path, folder: Path) -> None:
    layer = read_layer(file, config.warnings, config.unused)
    safe, risky = trust.split(layer)
    if not config.trusting and not trust.is_trusted(places, file, risky):
        config.untrusted[file] = risky
        older = {key: value for key, value in risky.items() if key not in KEYS_SINCE_FIRST_RELEASE}
        if older and trust.is_trusted(places, file, older):
            config.ignored[file] = [key for key in risky if key not in older]
            layer = {key: value for key, value in layer.items() if key not in KEYS_SINCE_FIRST_RELEASE}
        else:
            config.ignored[file] = list(risky)
            layer = safe

    if "hooks" in layer and file.parent.name == ".claude":
        claude_files = [
            _claude_user_file(places),
            file.with_name("settings.json"),
            file.with_name("settings.local.json"),
        ]
        if disables_hooks(claude_files):
            del layer["hooks"]
            config.unused.append(Unused(file, "`hooks`", "`disableAllHooks` is set"))

    layer = _with_valid_rules(layer, file, places, config)
    if folder != places.workspace:
        from meles.config.ancestors import seen_from_below

        layer = seen_from_below(layer, folder, places)
    config.layers[file] = layer


def _with_valid_rules(layer: Json, file: Path, places: Places, config: Config) -> Json:
    """Return the layer without its malformed allow rules. To skip any other rule would widen access, so that raises."""
    permissions = dict(layer.get("permissions", {}))
    for kind in permissions.keys() & {"allow", "ask", "deny"}:
        rules = Rules([], places.workspace, places.user_home, {}, restrict=kind != "allow")
        valid = []
        for text in permissions[kind]:
            try:
                rules.add(text)
            except UsageError as error:
                if kind != "allow":
                    raise UsageError(f"{file}: {error}") from None
                config.warnings.append(f"{file}: an allow rule is skipped. {error}")
            else:
                valid.append(text)
        permissions[kind] = valid
    return layer | {"permissions": permissions} if permissions else layer


def _environment_layer(env: Mapping[str, str]) -> Json:
    layer: Json = {}
    if env.get("MELES_MODEL"):
        layer["model"] = env["MELES_MODEL"]
    if env.get("MELES_CODEGRAPH"):
        layer["codegraph"] = env["MELES_CODEGRAPH"].lower() not in FALSE_WORDS
    return layer


def _build_settings(layers: list[Json]) -> Settings:
    merged: Json = {}
    for layer in layers:
        profile = PROFILES.get(layer.get("profile", ""), {})
        merged = merge(merged, profile)
        merged = merge(merged, layer)
    settings = msgspec.convert(merged, Settings, strict=False)
    settings.permissions.default_mode = find_mode(settings.permissions.default_mode)
    for name in settings.mcp_servers.keys() & settings.disabled_mcp_servers:
        settings.mcp_servers[name] = settings.mcp_servers[name] | {"disabled": True}
    if settings.attempts > 1 and settings.verify is False:
        raise UsageError("--attempts needs checks, to choose among them. Leave out --no-verify.")
    return settings


def read_layer(file: Path, warnings: list[str], unused: list[Unused]) -> Json:
    """Read and validate a settings file of any of the kinds in `PROJECT_FILES`."""
    if file.name == ".mcp.json":
        return read_servers(file, warnings, unused)
    if file.parent.name == ".claude":
        return read_claude_layer(file, warnings, unused)
    return validate_layer(read_json(file), str(file), warnings)


def save_locally(places: Places, settings: Json) -> list[Path]:
    """Add to the local settings, and return the paths written. An untrusted file stays untrusted."""
    file = places.project / LOCAL_FILE
    was_trusted = trust.is_trusted(places, file, _risky_settings(file))
    is_new_folder = not any(file.parent.glob("*"))

    content = read_json(file) or {"version": 1}
    content = merge(content, settings)
    write_bytes(file, json.dumps(content, indent=2).encode() + b"\n")
    written = [file]
    if is_new_folder:
        ignore_file = file.with_name(".gitignore")
        write_bytes(ignore_file, f"{file.name}\n.gitignore\n".encode())
        written = [file.parent, file, ignore_file]
    if was_trusted:
        trust.grant(places, file, _risky_settings(file))
    return written


def save_default_mode(places: Places, mode: str) -> Path:
    """Write the mode to the user's settings, and return that file."""
    file = _user_file(places)
    content = read_json(file) or {"version": 1}
    content = merge(content, {"permissions": {"defaultMode": mode}})
    places.folder()
    write_bytes(file, json.dumps(content, indent=2, ensure_ascii=False).encode() + b"\n")
    return file


def _risky_settings(file: Path) -> Json:
    _, risky = trust.split(read_layer(file, [], []))
    return risky
