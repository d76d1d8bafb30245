"""The tools that new agents are offered: the built-in ones, and those that installed packages declare."""

import os
import sys
from contextlib import suppress
from functools import cache

from meles.tools.ask import ask_user
from meles.tools.bash import bash
from meles.tools.deferred import tool_search, use_tool
from meles.tools.delegate import agent
from meles.tools.editing import apply_patch, edit, notebook_edit, write
from meles.tools.graph import GRAPH_TOOLS
from meles.tools.host import HOST_TOOLS
from meles.tools.jobs import jobs
from meles.tools.read import read
from meles.tools.remember import remember
from meles.tools.search import glob, grep
from meles.tools.skill import skill
from meles.tools.todo import todo_write
from meles.tools.tool import Tool, tool
from meles.tools.web import web_fetch, web_search

ENTRY_POINT_GROUP = "meles.tools"

# A model is sent the tools in this order.
BUILT_IN_TOOLS = [
    bash,
    read,
    write,
    edit,
    apply_patch,
    glob,
    grep,
    todo_write,
    agent,
    skill,
    tool_search,
    use_tool,
    jobs,
    ask_user,
    web_fetch,
    web_search,
    notebook_edit,
    remember,
    *HOST_TOOLS,
    *GRAPH_TOOLS,
]
TOOL_REGISTRY: dict[str, Tool] = {built_in.name: built_in for built_in in BUILT_IN_TOOLS}


@cache
def load_entry_points() -> tuple[str, ...]:
    """Add the tools of installed packages to the registry, once. Return a warning for each that failed to load."""
    # Asking importlib would take a fifth of the start-up time, so first see whether there is anything to find.
    if not any(_declares_tools(folder) for folder in sys.path):
        return ()
    from importlib.metadata import entry_points

    warnings = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = point.load()
            if not isinstance(loaded, Tool):
                loaded = tool(name=point.name)(loaded)
            TOOL_REGISTRY.setdefault(loaded.name, loaded)
        except Exception as error:
            warnings.append(f"The tool {point.name} ({point.value}) is skipped: {type(error).__name__}: {error}")
    return tuple(warnings)


def _declares_tools(folder: str) -> bool:
    """Return whether a package that is installed in this folder of `sys.path` mentions the entry point group."""
    folder = folder or os.curdir
    if not os.path.isdir(folder):
        return False
    for name in os.listdir(folder):
        if not name.endswith("-info"):  # NAME.dist-info or NAME.egg-info
            continue
        with suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb", buffering=0) as file:
            if ENTRY_POINT_GROUP.encode() in file.read():
                return True
    return False
