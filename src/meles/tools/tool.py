"""The Tool class, and the `tool` decorator that makes one from a typed function."""

import asyncio
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypedDict, Unpack, overload

import msgspec

from meles.core.errors import ToolError
from meles.core.messages import Image, Json, LineCounts, ShellStatus, ToolSpec
from meles.core.text import one_line
from meles.permissions.access import Access
from meles.tools.schema import argument_types, arguments_schema

Handler = Callable[..., Any]
PYTHON_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}
MAX_SUMMARY_CHARACTERS = 200


class Output(msgspec.Struct):
    """A result that is more than text. A handler may also return a string or any JSON value."""

    text: str
    is_error: bool = False
    images: list[Image] = []
    diff: str = ""
    value: Any = None  # what a Python caller gets in place of the text
    shell: ShellStatus | None = None  # if this is the output of a shell command
    line_counts: LineCounts | None = None  # of the diff
    warnings: list[str] = []  # for the user, on what the call left broken


class Options(TypedDict, total=False):
    """The optional keyword arguments of `Tool` and `tool`."""

    aliases: Sequence[str]  # other names for the tool
    argument_aliases: Mapping[str, str]  # maps another name for an argument to its own name
    unlisted: Sequence[str]  # arguments that are accepted, but left out of the schema that each request carries
    deferred: bool  # the model finds the tool through ToolSearch, and is not sent it with every request
    access: Callable[[Json], Access]  # tells the policy what a call touches; without it, every call needs approval
    preview: Handler  # takes the handler's arguments and returns the diff that the call would make


class Tool:
    """Something that a model can call. `parameters` is a JSON Schema, or just its properties."""

    def __init__(
        self, name: str, description: str, parameters: Json, handler: Handler | None = None, **options: Unpack[Options]
    ) -> None:
        self.name = name
        self.description = description
        self._given_parameters = parameters
        self.handler = handler
        self.aliases = options.get("aliases", ())
        self.argument_aliases = options.get("argument_aliases", {})
        self.unlisted = options.get("unlisted", ())
        self.deferred = options.get("deferred", False)
        self.access = options.get("access", _unknown_access)
        self.preview = options.get("preview")

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    @cached_property
    def parameters(self) -> Json:
        return _as_object_schema(self._given_parameters)

    @cached_property
    def types(self) -> dict[str, Any]:
        """The Python type of each argument, if the tool was made from a function."""
        return {}

    @property
    def spec(self) -> ToolSpec:
        """What a request says of the tool."""
        parameters = self.parameters
        if self.unlisted:
            listed = {name: schema for name, schema in parameters["properties"].items() if name not in self.unlisted}
            parameters = parameters | {"properties": listed}
        return ToolSpec(self.name, self.description, parameters)

    def check(self, given: Json) -> Json:
        """Return the arguments under their own names and converted to their types.

        Raise a ToolError that shows the schema if an argument is unknown, missing or of the wrong type.
        """
        properties = self.parameters.get("properties") or {}
        required = self.parameters.get("required") or []
        accepts_any_name = self.parameters.get("additionalProperties", "properties" not in self.parameters)

        arguments = {}
        for given_name, value in given.items():
            name = given_name
            if name not in properties:
                name = self.argument_aliases.get(given_name, given_name)
            is_left_out = value is None and name not in required
            is_caption = name == "description"  # models often add one to a tool that takes none
            if name in properties and not is_left_out:
                arguments[name] = self._convert(name, value, properties[name])
            elif accepts_any_name:
                arguments[name] = value
            elif value is not None and not is_caption:
                raise self._argument_error(f"There is no argument {given_name!r}")

        missing = [name for name in required if name not in arguments]
        if missing:
            raise self._argument_error(f"Missing: {', '.join(missing)}")
        return arguments

    async def run(self, arguments: Json) -> Any:
        """Call the handler and return its result. A handler that is not async runs in a thread."""
        if self.handler is None:
            raise NotImplementedError(f"The tool {self.name} has no handler.")
        try:
            if inspect.iscoroutinefunction(self.handler):
                return await self.handler(**arguments)
            result = await asyncio.to_thread(self.handler, **arguments)
            if inspect.isawaitable(result):  # as from a lambda that calls an async function
                return await result
            return result
        except SystemExit as error:  # argparse and click exit on bad input, and that must not end Meles
            raise ToolError(f"The tool exited with {error.code}.") from None

    def _convert(self, name: str, value: Any, schema: Any) -> Any:
        """Convert one argument to its type, leniently: "2" is accepted as a number, and JSON text as a list."""
        json_type = ""
        if isinstance(schema, dict):
            json_type = str(schema.get("type"))
        if json_type in ("array", "object") and isinstance(value, str):
            with suppress(ValueError):
                value = json.loads(value)
        if json_type == "number" and type(value) is int and name not in self.types:
            return value  # nothing asks for a float, so do not turn 2 into 2.0

        python_type = self.types.get(name) or PYTHON_TYPES.get(json_type, Any)
        try:
            return msgspec.convert(value, python_type, strict=False)
        except msgspec.ValidationError as error:
            raise self._argument_error(f"Bad {name}: {error}") from None

    def _argument_error(self, problem: str) -> ToolError:
        schema = json.dumps(self.parameters, separators=(",", ":"))
        return ToolError(f"{problem}. Nothing was run. Call {self.name} again with arguments that fit: {schema}")


class FunctionTool(Tool):
    """A tool made from a typed function. Its schema is derived when it is first needed."""

    def __init__(self, function: Handler, name: str, options: Options) -> None:
        description = " ".join((function.__doc__ or "").split())
        super().__init__(name or function.__name__, description, {}, function, **options)
        self._function = function

    @cached_property
    def parameters(self) -> Json:
        return arguments_schema(self._function, self.types)

    @cached_property
    def types(self) -> dict[str, Any]:
        return argument_types(self._function)


def _as_object_schema(parameters: Json) -> Json:
    is_whole_schema = parameters.get("type") == "object" or isinstance(parameters.get("required"), list)
    if is_whole_schema:
        return {"type": "object", **parameters}
    return {"type": "object", "properties": parameters}


@overload
def tool(function: Handler, /) -> Tool: ...
@overload
def tool(*, name: str = "", **options: Unpack[Options]) -> Callable[[Handler], Tool]: ...
def tool(function: Handler | None = None, /, *, name: str = "", **options: Unpack[Options]) -> Any:
    """Make a Tool of a typed function, as `@tool` or `@tool(name=…)`. The function's docstring is the description."""

    def make_tool(function: Handler) -> Tool:
        new_tool = FunctionTool(function, name, options)
        _ = new_tool.parameters  # so that a type which has no schema is an error where it is written
        return new_tool

    if function is None:
        return make_tool
    return make_tool(function)


def deferred_tool(*, name: str = "", **options: Unpack[Options]) -> Callable[[Handler], Tool]:
    """Make a built-in tool that the model finds through ToolSearch. Most runs never need its schema."""
    options["deferred"] = True
    return lambda function: FunctionTool(function, name, options)


def summarize(arguments: Json) -> str:
    """Return the values of a call's arguments on one short line, for the user to see."""
    return one_line(" ".join(str(value) for value in arguments.values()), MAX_SUMMARY_CHARACTERS)


def harmless(arguments: Json) -> Access:
    """Return the access of a call that changes nothing by itself. Pass this function as a tool's `access`."""
    return Access("read", summarize(arguments))


def _unknown_access(arguments: Json) -> Access:
    return Access("other", summarize(arguments))
