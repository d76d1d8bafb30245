"""The functions that the user's shell defines as it starts, such as `nvm` and `conda`."""

import asyncio
import os
import re
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from meles.workspace.processes import Processes, find_bash
from meles.workspace.shell_state import PRINT_STATE, State, parse_state

DELAY_SECONDS = 0.5  # by then the first request has been sent
TIME_LIMIT_SECONDS = 10
MAX_STATE_BYTES = 4 * 2**20

# Commands run in bash, so of zsh's functions only those that are written for both shells are taken.
PRINT_ZSH_STATE = r"""
emulate -R zsh
for name in ${(k)parameters[(R)scalar*]}; do
    if [[ $parameters[$name] == *export* ]]; then flags=-x; else flags=--; fi
    [[ $parameters[$name] == *special* ]] || print -r -- "declare $flags $name=${(qq)${(P)name}}"
done
printf '\0'
for name in ${(k)functions[(I)(|__)(nvm|conda|mamba|micromamba|fnm|pyenv|rbenv|nodenv)(|_*)]}; do
    printf '%s\0' $name; functions -- $name; printf '\0'
done
printf '\0'
"""
# The permission check and Meles's own script count on what these names mean.
RESERVED_FUNCTIONS = {"cd", "pushd", "popd", "pwd", "builtin", "eval", "trap", "exit", "command_not_found_handle"}


def find_startup_file(env: Mapping[str, str], home: Path) -> Path:
    """Return the file that the user's interactive shell reads. Any shell but zsh counts as bash."""
    if _uses_zsh(env):
        return Path(env.get("ZDOTDIR") or home) / ".zshrc"
    profile = home / ".bash_profile"
    if profile.exists() and not (home / ".bashrc").exists():  # as is usual on macOS
        return profile
    return home / ".bashrc"


def _uses_zsh(env: Mapping[str, str]) -> bool:
    return os.path.basename(env.get("SHELL", "")).startswith("zsh")


class StartupFile:
    """Runs the file once, in an interactive shell with no terminal, and keeps the functions that it defines.

    Of its variables, it keeps those that the functions name and that are not among `known_variables`.
    """

    def __init__(self, path: Path, env: Mapping[str, str], known_variables: Collection[str]) -> None:
        self.warnings: list[str] = []
        self._path = path
        self._env = env
        self._known_variables = known_variables
        self._timer: asyncio.TimerHandle | None = None
        self._reading: asyncio.Task[State] | None = None

    def read_soon(self) -> None:
        """Have the file read while the model is at work, so that no command needs to wait for it."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(DELAY_SECONDS, self._begin)

    async def state(self) -> State:
        """Return what the file defines. The first call may have to wait for it."""
        reading = self._begin()
        if reading.done():
            return reading.result()
        return await asyncio.shield(reading)

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._reading and not self._reading.done():
            self._reading.cancel()
            await asyncio.wait([self._reading])
            self._reading = None

    def _begin(self) -> asyncio.Task[State]:
        if self._reading is None:
            self._reading = asyncio.create_task(self._read())
        return self._reading

    async def _read(self) -> State:
        state = None
        reason = "it ended or replaced its shell"
        try:
            state = parse_state(await self._run())
        except TimeoutError:
            reason = f"it took more than {TIME_LIMIT_SECONDS} s"
        except OSError as error:
            reason = str(error)
        if state is None:
            self.warnings.append(f"Commands cannot use the functions of {self._path}: {reason}.")
            return State()

        functions = {name: code for name, code in state.functions.items() if name not in RESERVED_FUNCTIONS}
        named = set(re.findall(r"\w+", b"\n".join(functions.values()).decode("latin-1")))
        wanted = named.difference(self._known_variables)
        return State({name: code for name, code in state.variables.items() if name in wanted}, functions)

    async def _run(self) -> bytes:
        """Return what the shell prints of its state. It goes to a file, which the start-up file's daemons may hold."""
        import tempfile

        processes = Processes()
        with tempfile.TemporaryFile() as report:
            if _uses_zsh(self._env):
                shell = [self._env["SHELL"]]
                print_state = PRINT_ZSH_STATE
            else:
                shell = [find_bash(self._env), "--rcfile", str(self._path)]
                print_state = PRINT_STATE
            # With no HISTFILE, the shell leaves the user's history alone as it exits.
            script = f"unset HISTFILE; \\unalias -a; eval {shlex.quote(print_state)} >| /dev/fd/{report.fileno()}"
            try:
                process = await processes.start(
                    [*shell, "-i", "-c", script], env=self._env, cwd=self._path.parent, pass_fds=[report.fileno()]
                )
                async with asyncio.timeout(TIME_LIMIT_SECONDS):
                    await process.wait()
            finally:
                await processes.close()
            report.seek(0)
            return report.read(MAX_STATE_BYTES)
