"""The work behind the Glob and Grep tools."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from pathlib import Path

from meles.core.errors import ToolError
from meles.tools.context import current
from meles.tools.paths import locate, require_exists, show
from meles.tools.tool import Output
from meles.workspace.despite_ignores import is_ignored_folder, tracked_ignored_files
from meles.workspace.file_types import has_type
from meles.workspace.globs import compile_glob, split_glob
from meles.workspace.look_alikes import as_typed
from meles.workspace.search import Hit, Query, list_files, search

MAX_GLOB_RESULTS = 200
MAX_LINE_CHARACTERS = 300
FILES_PER_COMMAND = 500  # few enough for the length of a command line
SKIPPED_FILES_NOTE = "Links and ignored files are skipped. To look in an ignored folder or file, give it as path."


class SearchScope:
    """The place where a search starts, and the files there that it may report.

    A glob that starts with `!` excludes the files that it matches. Any other glob selects them, and the search starts
    in the folder that it begins with: for `src/**/*.py`, that is `src`.
    """

    def __init__(self, path: str, glob: str, file_type: str = "") -> None:
        self._is_negated = glob.startswith("!")
        folder, pattern = split_glob(glob.removeprefix("!") or "*")
        if self._is_negated:  # the files that are wanted lie outside the glob's folder too
            pattern = folder + pattern
            folder = ""
        else:
            folder, pattern = _enter_named_folders(path, folder, pattern)
        self.base = locate(os.path.join(path, folder))
        self._real_base = Path(os.path.realpath(self.base))
        self._pattern = compile_glob(as_typed(pattern))
        self._file_type = file_type
        self._policy = current().policy
        self._included: dict[Path, bool] = {}  # Grep asks about a file once for each line that matches

    def resolve_base(self) -> Path:
        """Return the base with its links followed. Raise ToolError if it is not a file or a folder."""
        require_exists(self.base)
        if not self.base.is_dir() and not self.base.is_file():
            raise ToolError(f"{show(self.base)} is neither a file nor a folder.")
        return self.base.resolve()

    def includes(self, file: Path) -> bool:
        """Return whether the glob selects this file, and no deny rule hides it."""
        included = self._included.get(file)
        if included is None:
            included = self._decide(file)
            self._included[file] = included
        return included

    def _decide(self, file: Path) -> bool:
        if not file.is_relative_to(self._real_base):
            return False  # a name with a line break in it arrives in pieces, and this is a later piece
        relative = file.relative_to(self._real_base)
        is_named_by_path = file == self._real_base
        if not is_named_by_path and not self._glob_selects(relative):
            return False
        return not self._policy.hides(self.base / relative)

    def _glob_selects(self, relative: Path) -> bool:
        if self._file_type and not has_type(relative, self._file_type):
            return False
        matches = self._pattern.fullmatch(as_typed(str(relative))) is not None
        if self._is_negated:
            return not matches
        return matches


def _enter_named_folders(path: str, folder: str, pattern: str) -> tuple[str, str]:
    """Move the pattern's first names to its folder, while a folder has that very name, as `[lang]` may."""
    while True:
        name, slash, rest = pattern.partition("/")
        if not slash or "*" in name or not os.path.isdir(locate(os.path.join(path, folder, name))):
            return folder, pattern
        folder += name + slash
        pattern = rest or "**"


async def _list(scope: SearchScope) -> AsyncGenerator[Path]:
    """Yield the files below the scope's base. Those that git tracks under an ignore rule come last."""
    places = current().places
    base = scope.resolve_base()
    with_ignored = await asyncio.to_thread(is_ignored_folder, base, places.workspace)
    listed = set()
    async with aclosing(
        list_files(base, places.own_env, current().shell.processes, with_ignored=with_ignored)
    ) as files:
        async for file in files:
            listed.add(file)
            yield file
    for file in await asyncio.to_thread(tracked_ignored_files, base, places):
        if file not in listed:
            yield file


async def _search(query: Query, scope: SearchScope) -> AsyncGenerator[Hit]:
    """Yield the hits in the files that `_list` yields."""
    places = current().places
    processes = current().shell.processes
    base = scope.resolve_base()
    with_ignored = await asyncio.to_thread(is_ignored_folder, base, places.workspace)
    reported = set()
    async with aclosing(search(query, [base], places.own_env, processes, with_ignored=with_ignored)) as hits:
        async for hit in hits:
            reported.add(hit.path)
            yield hit

    tracked = await asyncio.to_thread(tracked_ignored_files, base, places)
    files = [file for file in tracked if file not in reported and scope.includes(file)]
    for start in range(0, len(files), FILES_PER_COMMAND):
        async with aclosing(search(query, files[start : start + FILES_PER_COMMAND], places.own_env, processes)) as hits:
            async for hit in hits:
                yield hit


async def find_files(scope: SearchScope) -> Output:
    files = _list(scope)
    names: list[str] = []
    async with aclosing(files):
        async for file in files:
            if not scope.includes(file):
                continue
            if len(names) == MAX_GLOB_RESULTS:
                return Output("\n".join([*names, "[There are more. Narrow the pattern or path.]"]), value=names)
            names.append(show(file))
    return Output("\n".join(names) or f"No file matches. {SKIPPED_FILES_NOTE}", value=names)


async def find_matches(query: Query, scope: SearchScope, output_mode: str, offset: int, limit: int) -> str:
    """Return up to `limit` lines of results, after the first `offset`."""
    end = offset + limit
    hits = _search(query, scope)
    async with aclosing(hits):
        if output_mode == "content":
            lines = await _collect_lines(hits, scope, end)
        elif output_mode == "count":
            counts = await _count_hits_by_file(hits, scope, end)
            lines = [f"{show(file)}:{number}" for file, number in counts.items()]
        else:
            counts = await _count_hits_by_file(hits, scope, end)
            lines = [show(file) for file in counts]

    if len(lines) > end:
        lines = [*lines[:end], "[There are more. Narrow the pattern, path or glob, or raise limit.]"]
    if lines and len(lines) <= offset:
        return f"The offset is past the last of the {len(lines)} results."
    return "\n".join(lines[offset:]) or f"No matches outside binary files. {SKIPPED_FILES_NOTE}"


async def _collect_lines(hits: AsyncIterator[Hit], scope: SearchScope, limit: int) -> list[str]:
    """Return a line for each hit. Stop at one more than the limit, which shows that there are more."""
    lines = []
    async for hit in hits:
        if scope.includes(hit.path):
            lines.append(_format_hit(hit))
            if len(lines) > limit:
                break
    return lines


async def _count_hits_by_file(hits: AsyncIterator[Hit], scope: SearchScope, limit: int) -> Counter[Path]:
    """Return the number of hits in each file. Stop at one file more than the limit."""
    counts: Counter[Path] = Counter()
    async for hit in hits:
        if scope.includes(hit.path):
            counts[hit.path] += 1
            if len(counts) > limit:
                break
    return counts


def _format_hit(hit: Hit) -> str:
    """Return `path:line:text` for a match and `path-line-text` for a line of context, as grep prints them."""
    separator = "-" if hit.is_context else ":"
    text = hit.text
    if len(text) > MAX_LINE_CHARACTERS:
        text = text[:MAX_LINE_CHARACTERS] + "…"
    return separator.join([show(hit.path), str(hit.line), text])
