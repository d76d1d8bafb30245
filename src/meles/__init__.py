"""A light coding agent that verifies its work and loses nothing. docs/python.md describes these names."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False  # as in `typing`, which is slow to import before garbage collection is paused
if TYPE_CHECKING:
    from typing import Any

    from meles.api.agent import Agent as Agent
    from meles.api.dispatch import dispatch_tool as dispatch_tool
    from meles.api.dispatch import dispatch_tool_async as dispatch_tool_async
    from meles.api.task import Task as Task
    from meles.api.task import TaskResult as TaskResult
    from meles.commands.command import Command as Command
    from meles.commands.registry import COMMAND_REGISTRY as COMMAND_REGISTRY
    from meles.commands.registry import run_command as run_command
    from meles.commands.registry import run_command_async as run_command_async
    from meles.config.layers import load_config as load_config
    from meles.core.errors import MelesError as MelesError
    from meles.core.errors import ToolError as ToolError
    from meles.core.messages import Image as Image
    from meles.core.places import Places as Places
    from meles.inventory import Module as Module
    from meles.inventory import PortManifest as PortManifest
    from meles.inventory import Subsystem as Subsystem
    from meles.inventory import build_manifest as build_manifest
    from meles.inventory import render_summary as render_summary
    from meles.permissions.access import Access as Access
    from meles.tools.context import current as current
    from meles.tools.registry import TOOL_REGISTRY as TOOL_REGISTRY
    from meles.tools.tool import Output as Output
    from meles.tools.tool import Tool as Tool
    from meles.tools.tool import harmless as harmless
    from meles.tools.tool import tool as tool

# The module of each public name. A name is imported when it is first used, so that Meles starts quickly.
_MODULES = {
    "Agent": "meles.api.agent",
    "dispatch_tool": "meles.api.dispatch",
    "dispatch_tool_async": "meles.api.dispatch",
    "Task": "meles.api.task",
    "TaskResult": "meles.api.task",
    "Command": "meles.commands.command",
    "COMMAND_REGISTRY": "meles.commands.registry",
    "run_command": "meles.commands.registry",
    "run_command_async": "meles.commands.registry",
    "load_config": "meles.config.layers",
    "MelesError": "meles.core.errors",
    "ToolError": "meles.core.errors",
    "Image": "meles.core.messages",
    "Places": "meles.core.places",
    "Module": "meles.inventory",
    "PortManifest": "meles.inventory",
    "Subsystem": "meles.inventory",
    "build_manifest": "meles.inventory",
    "render_summary": "meles.inventory",
    "Access": "meles.permissions.access",
    "current": "meles.tools.context",
    "TOOL_REGISTRY": "meles.tools.registry",
    "Output": "meles.tools.tool",
    "Tool": "meles.tools.tool",
    "harmless": "meles.tools.tool",
    "tool": "meles.tools.tool",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> "Any":
    if name not in _MODULES:
        raise AttributeError(f"module 'meles' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
