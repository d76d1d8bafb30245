"""What `doctor` checks. No request goes to a paid model."""

import os
import platform
import shutil
from typing import Literal

from msgspec import Struct

from meles import __version__
from meles.config.layers import Config
from meles.core.errors import MelesError, UsageError, missing_extra
from meles.core.places import Places
from meles.engine.tool_context import find_doubtful_settings, new_toolbox
from meles.permissions.policy import Policy
from meles.providers import embedded
from meles.providers.client import Client
from meles.sandbox import Sandbox

PROGRAMS = {
    "bash": "commands run in /bin/sh instead. Install bash.",
    "git": "/review, plugins from a URL and batch patches need it. Install git.",
    "rg": "searches work, but slowly. Install ripgrep.",
}


class Check(Struct):
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str


async def check_health(places: Places, config: Config, *, is_live: bool = False) -> list[Check]:
    """Return the checks. `is_live` says that the caller will go on to contact the model."""
    checks = [
        Check("meles", "ok", f"{__version__} on Python {platform.python_version()}, {platform.system()}"),
        _check_state(places),
        *_check_settings(places, config),
        await _check_model(places, config, is_live),
    ]
    if embedded.is_installed():
        checks.append(Check("local", "ok", "installed"))
    else:
        checks.append(Check("local", "warn", str(missing_extra("A model on this machine", "local"))))
    checks += _check_sandbox(places, config)
    for program, advice in PROGRAMS.items():
        found = shutil.which(program, path=places.env.get("PATH"))
        if found:
            checks.append(Check(program, "ok", found))
        else:
            checks.append(Check(program, "warn", f"not found: {advice}"))
    return checks


def _check_settings(places: Places, config: Config) -> list[Check]:
    checks = [Check("settings", "ok", ", ".join(map(str, config.files)) or "the defaults")]
    toolbox = new_toolbox(config.settings, can_ask=True)
    for warning in [*config.warnings, *find_doubtful_settings(places, config.settings, toolbox)]:
        checks.append(Check("settings", "warn", warning))
    for file, keys in config.ignored.items():
        checks.append(Check("trust", "warn", f"{file} waits for `meles trust`: {', '.join(keys)}"))
    return checks


def _check_state(places: Places) -> Check:
    try:
        if not os.access(places.folder(), os.W_OK):
            return Check("state", "fail", f"{places.state} cannot be written. Set MELES_HOME to a folder that can.")
    except OSError as error:
        return Check("state", "fail", f"{error}. Set MELES_HOME to a folder that can be written.")
    if places.state.stat().st_mode & 0o077:
        return Check("state", "warn", f"others can enter {places.state}. Run: chmod 700 {places.state}")
    return Check("state", "ok", str(places.state))


def _check_sandbox(places: Places, config: Config) -> list[Check]:
    settings = config.settings.sandbox
    try:
        sandbox = Sandbox(settings, Policy.of(places, config.settings.permissions, {}), places)
    except UsageError as error:
        return [Check("sandbox", "fail", str(error))]
    is_missing = settings.enabled is None and sandbox.problem
    checks = [Check("sandbox", "warn" if is_missing else "ok", sandbox.summary())]
    for name, limit in sandbox.limits().items():
        checks.append(Check(name.lower(), "ok", limit))
    return checks


async def _check_model(places: Places, config: Config, is_live: bool) -> Check:
    try:
        client = Client(config.settings, places)
        try:
            model = await client.choose()
        finally:
            await client.close()
    except MelesError as error:
        return Check("model", "fail", str(error))
    if model.is_embedded:
        return Check("model", "ok", model.name)
    where = f"{model.name} at {model.url}"
    return Check("model", "ok", where if is_live else f"{where} (not contacted)")
