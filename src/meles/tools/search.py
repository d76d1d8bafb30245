"""The Glob and Grep tools, which find files by their names and by their content.

Every start imports this file, so the work is in `search_calls`, which the first call imports.
"""

from collections.abc import Callable
from typing import Literal

from meles.core.errors import ToolError
from meles.core.messages import Json
from meles.permissions.access import Access
from meles.tools.paths import locate, show
from meles.tools.tool import Output, tool

DEFAULT_GREP_RESULTS = 200
MAX_GREP_RESULTS = 2000
MAX_CONTEXT_LINES = 50

GREP_ARGUMENT_ALIASES = {
    "-i": "ignore_case",
    "-C": "context",
    "-A": "after",
    "-B": "before",
    "-n": "description",  # lines are always numbered, and `Tool.check` drops an argument of this name
    "head_limit": "limit",
    "include": "glob",
}


def _search_access(glob_argument: str) -> Callable[[Json], Access]:
    """Return the `access` function for a search tool that takes its glob in this argument."""

    def access(arguments: Json) -> Access:
        from meles.tools.search_calls import SearchScope

        path = arguments.get("path", "")
        target = arguments["pattern"]
        if path:
            target += f" in {show(locate(path))}"
        scope = SearchScope(path, arguments.get(glob_argument, ""))
        return Access("read", target, scope.base)

    return access


@tool(name="Glob", aliases=["GlobSearch", "list_files"], access=_search_access("pattern"))
async def glob(pattern: str, path: str = "") -> Output:
    """List the files that match a glob such as src/**/*.{ts,tsx}."""
    from meles.tools.search_calls import SearchScope, find_files

    return await find_files(SearchScope(path, pattern))


@tool(
    name="Grep",
    aliases=["GrepSearch", "search"],
    argument_aliases=GREP_ARGUMENT_ALIASES,
    unlisted=["type", "multiline", "before", "after", "offset"],
    access=_search_access("glob"),
)
async def grep(
    pattern: str,
    path: str = "",
    glob: str = "",
    ignore_case: bool = False,
    context: int = 0,
    output_mode: Literal["content", "files_with_matches", "count"] = "content",
    limit: int = DEFAULT_GREP_RESULTS,
    type: str = "",
    multiline: bool = False,
    before: int | None = None,
    after: int | None = None,
    offset: int = 0,
) -> str:
    """Search files line by line for a regular expression. Returns path:line:text."""
    from meles.tools.search_calls import SearchScope, find_matches
    from meles.workspace.search import Query

    if "\0" in pattern:
        raise ToolError("A pattern cannot hold a NUL.")
    if "\n" in pattern and not multiline:
        raise ToolError("A pattern matches within one line, so it cannot hold a line break, unless multiline is true.")
    scope = SearchScope(path, glob, type)
    if limit <= 0:
        limit = DEFAULT_GREP_RESULTS
    query = Query(pattern, ignore_case, multiline)
    if output_mode == "content":
        query.before = _lines_of_context(before, context)
        query.after = _lines_of_context(after, context)
    return await find_matches(query, scope, output_mode, max(offset, 0), min(limit, MAX_GREP_RESULTS))


def _lines_of_context(on_this_side: int | None, on_both_sides: int) -> int:
    wanted = on_both_sides if on_this_side is None else on_this_side
    return min(max(wanted, 0), MAX_CONTEXT_LINES)
