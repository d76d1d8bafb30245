"""Starts a hook's command, in its folder and with its variables."""

import asyncio
import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from meles.core.messages import Json
from meles.core.places import Places
from meles.engine.hooks.definitions import Group, Hook
from meles.library.plugins import plugin_variables, with_variables
from meles.workspace.processes import end_group, find_bash
from meles.workspace.shell import Shell

MAX_OUTPUT_BYTES = 2**20
NOT_STARTED_STATUS = 127


class HookExit(Struct):
    status: int | None  # None if it timed out
    stdout: str
    stderr: str


async def execute(hook: Hook, hook_input: Json, places: Places, shell: Shell, more_env: Mapping[str, str]) -> HookExit:
    """Run one hook. It reads and writes files, so that nothing that it leaves running can hold a pipe open."""
    from tempfile import TemporaryFile

    assert hook.handler
    variables = _variables(hook.group, places)
    env = {**shell.env, **variables, **more_env}
    if hook.handler.args is None:
        argv = [find_bash(env), "-c", hook.handler.command]
    else:
        argv = [with_variables(word, variables) for word in (hook.handler.command, *hook.handler.args)]

    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(json.dumps(hook_input, default=msgspec.to_builtins).encode())
        stdin.seek(0)
        try:
            if hook.group.plugin_root:
                Path(variables["CLAUDE_PLUGIN_DATA"]).mkdir(parents=True, exist_ok=True)
            child = await shell.processes.start(
                argv,
                env=env,
                cwd=Path(variables["CLAUDE_PROJECT_DIR"]),
                stdin=stdin.fileno(),
                stdout=stdout.fileno(),
                stderr=stderr.fileno(),
            )
        except (OSError, ValueError) as error:
            return HookExit(NOT_STARTED_STATUS, "", str(error))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(hook.seconds):
                    await child.wait()
        finally:
            status = child.returncode
            if status is None:
                await end_group(child.pid)
        return HookExit(status, _read_output(stdout.fileno()), _read_output(stderr.fileno()))


def for_another_program(entry: Json, places: Places) -> Json:
    """Return a group whose commands set their own folder and variables, since only Meles knows where it came from."""
    if not entry.keys() & {"projectDir", "pluginRoot"}:
        return entry
    group = Group([], project_dir=str(entry.get("projectDir", ".")), plugin_root=str(entry.get("pluginRoot", "")))
    variables = _variables(group, places)
    exports = shlex.join(f"{name}={value}" for name, value in variables.items())
    handlers = []
    for written in entry.get("hooks") or []:
        if isinstance(written, dict) and "command" in written:
            written = dict(written)
            line = written["command"]
            if "args" in written:
                line = shlex.join(with_variables(str(word), variables) for word in (line, *written.pop("args")))
            written["command"] = f'export {exports}; cd "$MELES_PROJECT_DIR" || exit\n{line}'
        handlers.append(written)
    return {"matcher": entry.get("matcher") or "", "hooks": handlers}


def _variables(group: Group, places: Places) -> dict[str, str]:
    folder = os.path.normpath(places.workspace / group.project_dir)
    variables = {"CLAUDE_PROJECT_DIR": folder, "MELES_PROJECT_DIR": folder}
    if group.plugin_root:
        variables |= plugin_variables(Path(group.plugin_root))
    return variables


def _read_output(descriptor: int) -> str:
    return os.pread(descriptor, MAX_OUTPUT_BYTES, 0).decode(errors="replace").strip()
