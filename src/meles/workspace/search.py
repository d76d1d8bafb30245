"""Listing and searching files, with ripgrep or else with a slower stand-in that prints the same."""

import asyncio
import os
import re
import subprocess
import sys
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path

from msgspec import Struct

from meles.core.errors import ToolError
from meles.workspace.processes import Processes, end_group
from meles.workspace.repository import git_root

SEARCH_SECONDS = 30
READ_BYTES = 65_536
MAX_ERROR_CHARACTERS = 500

COMMON_FLAGS = (
    "--null",
    "--hidden",
    "--glob=!.git",
    "--sort=path",
    "--no-config",
    "--no-ignore-global",
    "--no-messages",
)
SEARCH_FLAGS = (
    "--line-number",
    "--with-filename",
    "--crlf",
    "--engine=auto",
    "--max-columns=2000",
    "--max-columns-preview",
)
# A line of ripgrep's output. The separator is ":" for a match and "-" for a line of context.
OUTPUT_LINE = re.compile(rb"(?P<path>/.*)\0(?P<number>\d+)(?P<separator>[:-])(?P<text>.*)", re.DOTALL)


class Query(Struct):
    """What a search looks for, and how many lines it shows before and after each match."""

    pattern: str  # a regular expression
    ignore_case: bool = False
    multiline: bool = False  # a match may span lines, and a dot matches a line break
    before: int = 0
    after: int = 0


class Hit(Struct):
    """A line that matched, or a line of context around one."""

    path: Path
    line: int
    text: str
    is_context: bool


async def list_files(
    root: Path, env: Mapping[str, str], processes: Processes, *, with_ignored: bool = False
) -> AsyncGenerator[Path]:
    """Yield the files below `root` in order, except links and, by default, what ignore files exclude."""
    flags = ["--files", "--no-ignore"] if with_ignored else ["--files"]
    async with aclosing(_run_ripgrep(flags, [root], b"\0", env, processes)) as names:
        async for name in names:
            yield Path(os.fsdecode(name))


async def search(
    query: Query, roots: Sequence[Path], env: Mapping[str, str], processes: Processes, *, with_ignored: bool = False
) -> AsyncGenerator[Hit]:
    """Yield the lines that match, and the lines of context around them. `roots` is one folder, or any files."""
    flags = [f"--regexp={query.pattern}", f"--before-context={query.before}", f"--after-context={query.after}"]
    if query.ignore_case:
        flags.append("--ignore-case")
    if query.multiline:
        flags += ["--multiline", "--multiline-dotall"]
    if with_ignored:
        flags.append("--no-ignore")
    flags.extend(SEARCH_FLAGS)
    async with aclosing(_run_ripgrep(flags, roots, b"\n", env, processes)) as lines:
        async for line in lines:
            match = OUTPUT_LINE.fullmatch(line)
            if match:
                yield Hit(
                    path=Path(os.fsdecode(match["path"])),
                    line=int(match["number"]),
                    text=match["text"].decode(errors="replace").removesuffix("\r"),
                    is_context=match["separator"] == b"-",
                )


async def _run_ripgrep(
    flags: list[str], roots: Sequence[Path], separator: bytes, env: Mapping[str, str], processes: Processes
) -> AsyncGenerator[bytes]:
    """Yield the records that ripgrep prints.

    The stand-in runs in a child process too, where a deadline can stop even a pattern that backtracks for ever.
    """
    argv = _command_line(flags, roots, env)
    child = await processes.start(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert child.stdout and child.stderr
    reading_errors = asyncio.create_task(child.stderr.read())
    deadline = asyncio.get_running_loop().time() + SEARCH_SECONDS
    unfinished = b""
    try:
        while True:
            async with asyncio.timeout_at(deadline):
                chunk = await child.stdout.read(READ_BYTES)
            if not chunk:
                break
            *records, unfinished = (unfinished + chunk).split(separator)
            for record in records:
                yield record
        if await child.wait() != 0:
            errors = await reading_errors
            if errors:  # otherwise the status only says that nothing matched
                raise _search_error(errors)
    except TimeoutError:
        raise ToolError(f"The search took over {SEARCH_SECONDS} s. Narrow the path or simplify the pattern.") from None
    finally:
        if child.returncode is None:
            await end_group(child.pid)
        await child.stdout.read()
        await reading_errors
        processes.forget_ended()


def _command_line(flags: list[str], roots: Sequence[Path], env: Mapping[str, str]) -> list[str]:
    import shutil  # here, to keep it out of start-up

    program = [sys.executable, "-P", "-m", "meles.workspace.slow_search"]
    if ripgrep := shutil.which("rg", path=env.get("PATH")):
        program = [ripgrep]
    argv = [*program, *flags, *COMMON_FLAGS]
    if git_root(roots[0]) is None:
        argv += ["--no-require-git", "--no-ignore-parent"]
    return [*argv, *map(str, roots)]


def _search_error(errors: bytes) -> ToolError:
    reason = errors.decode(errors="replace").strip("~\n")[:MAX_ERROR_CHARACTERS]
    if b"regex" in errors.lower():
        return ToolError(f"The pattern is not a valid regular expression. Escape ( [ {{ with a backslash.\n{reason}")
    return ToolError(f"The search failed. Use find or grep in Bash.\n{reason}")
