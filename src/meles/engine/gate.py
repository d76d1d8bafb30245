"""The one way to run a tool of Meles: validate, authorize, run, cap the output, record."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from meles.core.errors import MelesError, ToolError
from meles.core.events import Changed, Emit, ToolFinished, ToolOutput, ToolStarted
from meles.core.messages import Denial, Json, Message, ShellStatus, ToolCall, ToolResult
from meles.core.text import well_formed
from meles.engine.authorizer import Authorizer, Denied
from meles.engine.hooks import HookResult, Hooks
from meles.engine.reach import reached_paths
from meles.permissions.access import Access
from meles.tools.bash import bash
from meles.tools.context import CURRENT, Context
from meles.tools.tool import Output, Tool, summarize
from meles.tools.toolbox import is_mcp_name
from meles.workspace.output import capped

if TYPE_CHECKING:
    from meles.engine.limits import Limit

MAX_CONCURRENT_CALLS = 8

OnResult = Callable[[ToolCall, ToolResult], None]
AfterEdit = Callable[[ToolResult], Awaitable[None]]  # adds to the edit's result


class ValidCall(Struct):
    """A call that names a real tool and fits its schema."""

    tool: Tool
    arguments: Json
    access: Access


class CallState(Struct):
    """How far a call has come, so that it gets the right result however it ends."""

    call: ToolCall
    is_from_model: bool
    valid: ValidCall | None = None
    is_running: bool = False
    latest_output: str = ""

    @property
    def target(self) -> str:
        return self.valid.access.target if self.valid else summarize(self.call.arguments)


class Gate:
    """`acting` is entered for each call that may change something, and `on_file` is told of each file.

    `before_edit` is awaited before the model edits a file, and what it returns is awaited if the edit succeeds.
    Its owner may add to `limits` at any time.
    """

    def __init__(
        self,
        context: Context,
        hooks: Hooks,
        authorizer: Authorizer,
        *,
        on_file: Callable[[Path], None],
        acting: Callable[[Tool, Access], AbstractAsyncContextManager[None]],
        before_edit: Callable[[Path, Emit], Awaitable[AfterEdit | None]],
        limits: "Sequence[Limit]",
    ) -> None:
        self.context = context
        self._hooks = hooks
        self._authorizer = authorizer
        self._on_file = on_file
        self._acting = acting
        self._before_edit = before_edit
        self._limits = limits
        self._slots = asyncio.Semaphore(MAX_CONCURRENT_CALLS)

    async def run_all(self, calls: list[ToolCall], emit: Emit) -> list[ToolResult]:
        """Run the model's calls in order, with neighbours that only read side by side. Each gets a recorded result."""
        results: dict[str, ToolResult] = {}

        def record(call: ToolCall, result: ToolResult) -> None:
            results[call.id] = result
            self.context.session.add(Message("user", [result]))
            emit(finished_event(call, result))

        async def run(call: ToolCall) -> None:
            async with self._slots:
                await self._run(call, emit, record, is_from_model=True)

        def can_run_together(call: ToolCall) -> bool:
            return len(calls) > 1 and self._only_reads(call)

        CURRENT.set(self.context)
        try:
            for together, group in groupby(calls, can_run_together):
                if together:
                    await asyncio.gather(*map(run, group), return_exceptions=True)
                else:
                    for call in group:
                        await run(call)
        finally:
            for call in calls:
                if call.id not in results:
                    record(call, ToolResult(call.id, "Not run: the turn was interrupted first.", is_error=True))
        return [results[call.id] for call in calls]

    async def run_side_call(
        self, name: str, arguments: Json, emit: Emit, on_result: OnResult | None = None
    ) -> ToolResult:
        """Run a call that the model did not make. Its result stays out of the model's context."""
        results = []

        def keep(call: ToolCall, result: ToolResult) -> None:
            results.append(result)
            if on_result:
                on_result(call, result)
            emit(finished_event(call, result))

        await self._run(ToolCall(new_call_id(), name, arguments), emit, keep)
        return results[0]

    async def authorize_command(self, command: str, folder: Path, emit: Emit, *, preapproved: bool = False) -> None:
        """Decide a command that Meles itself will run as it would a Bash call. Raise Denied if it may not run."""
        call, valid = self._as_bash_call(command, folder)
        hooks_said = await self._run_hooks("PreToolUse", call, valid, emit)
        self._keep_ask_rules(hooks_said, valid)
        if preapproved:
            hooks_said.permission = "allow"
        await self._authorize(call, valid, hooks_said, emit)

    async def allows_unasked(self, command: str, folder: Path, emit: Emit) -> bool:
        """Return whether a Bash call with this command would run without a question to the user."""
        call, valid = self._as_bash_call(command, folder)
        hooks_said = await self._run_hooks("PreToolUse", call, valid, emit)
        self._keep_ask_rules(hooks_said, valid)
        if hooks_said.block or hooks_said.permission == "ask":
            return False
        verdict = self.context.policy.decide(call.name, valid.access).verdict
        return verdict == "allow" or (verdict == "ask" and hooks_said.permission == "allow")

    def _as_bash_call(self, command: str, folder: Path) -> tuple[ToolCall, ValidCall]:
        arguments = {"command": command}
        access = Access("shell", command, folder, sandboxed=self.context.sandbox.is_on)
        return ToolCall(new_call_id(), bash.name, arguments), ValidCall(bash, arguments, access)

    async def _run(self, call: ToolCall, emit: Emit, on_result: OnResult, *, is_from_model: bool = False) -> None:
        state = CallState(call, is_from_model)

        def show_progress(tail: str) -> None:
            state.latest_output = tail
            emit(ToolOutput(state.call, tail))

        def finish(result: ToolResult) -> None:
            result.target = state.target
            if state.valid:
                result.tool = state.valid.tool.name
            on_result(state.call, result)

        loop = asyncio.get_running_loop()
        CURRENT.set(replace(self.context, progress=show_progress, emit=emit, loop=loop, call_id=call.id))
        try:
            result = await self._execute(state, emit)
        except asyncio.CancelledError:
            if state.is_running:
                text = f"{state.latest_output}\n[Interrupted. It may have partly run.]".lstrip()
                result = ToolResult(call.id, text, is_error=True)
                if state.valid and state.valid.access.kind == "shell":
                    result.shell = ShellStatus(state.target, "stopped")
                finish(result)
            raise
        except Denied as denied:
            finish(ToolResult(call.id, str(denied), is_error=True, denial=denied.denial))
        except Exception as error:
            finish(ToolResult(call.id, _explain(error), is_error=True))
        else:
            finish(result)
            assert state.valid
            access = state.valid.access
            for path in reached_paths(access, self.context.shell.next_folder):
                self._on_file(path)

    async def _execute(self, state: CallState, emit: Emit) -> ToolResult:
        try:
            before = await self._prepare(state, emit)
        finally:
            emit(ToolStarted(state.call, state.target))
        call = state.call
        valid = state.valid
        assert valid

        self._apply_limits(valid, before)
        CURRENT.get().user_approved = await self._authorize(call, valid, before, emit)
        if self._authorizer.can_ask:
            CURRENT.get().ask_for_hosts = partial(self._authorizer.ask_for_hosts, call, valid.access, emit)
        after_edits = []
        if state.is_from_model:
            after_edits = [await self._before_edit(path, emit) for path in valid.access.edited_paths]
        async with AsyncExitStack() as stack:
            if valid.access.kind != "read":
                await stack.enter_async_context(self._acting(valid.tool, valid.access))
            state.is_running = True
            output, after = await self._run_with_hooks(call, valid, emit)

        text = output.text if after.output is None else after.output
        text = capped(text, self.context.output_limit, self.context.places.spill)
        for remark in (before.context, after.block, after.context):
            if remark:
                text += f"\n[A hook says: {remark}]"
        result = ToolResult(call.id, text, output.is_error, output.images, output.diff, shell=output.shell)
        result.line_counts = output.line_counts
        result.warnings = [well_formed(warning) for warning in output.warnings]
        for after_edit in after_edits:  # after the hooks, one of which may have formatted the file
            if after_edit and not output.is_error:
                await after_edit(result)
        return result

    async def _prepare(self, state: CallState, emit: Emit) -> HookResult:
        """Validate the call, and run the hooks that may block it or change its arguments."""
        call = state.call
        if is_mcp_name(call.name) or is_mcp_name(str(call.arguments.get("name"))):
            await self.context.toolbox.wait_for_mcp_tools()
        state.valid = self._validate(call)
        before = await self._run_hooks("PreToolUse", call, state.valid, emit)
        if before.arguments is not None:
            state.call = replace(call, name=state.valid.tool.name, arguments=before.arguments)
            state.valid = self._validate(state.call)
        state.call = replace(state.call, name=state.valid.tool.name)
        self._keep_ask_rules(before, state.valid)
        return before

    def _validate(self, call: ToolCall) -> ValidCall:
        if call.problem:
            raise ToolError(call.problem)
        tool = self.context.toolbox.find(call.name)
        arguments = tool.check(call.arguments)
        if tool.name == "UseTool":
            tool = self.context.toolbox.find(arguments["name"])
            arguments = tool.check(arguments.get("arguments", {}))
        access = tool.access(arguments)
        if self.context.policy.restricts(tool.name):
            access = replace(access, names=(*access.names, *_argument_names(arguments, access)))
        return ValidCall(tool, arguments, access)

    def _only_reads(self, call: ToolCall) -> bool:
        try:
            return self.context.policy.only_reads(self._validate(call).access)
        except Exception:
            return False  # running it will say what is wrong

    async def _run_hooks(self, event: str, call: ToolCall, valid: ValidCall, emit: Emit, **fields: Any) -> HookResult:
        return await self._hooks.run_for_call(
            event, emit, valid.tool, valid.arguments, valid.access, tool_use_id=call.id, **fields
        )

    def _apply_limits(self, valid: ValidCall, hooks_said: HookResult) -> None:
        for limit in self._limits:
            if reason := limit.refusal(valid.tool.name, valid.access):
                raise Denied(Denial("policy", reason))
            if limit.asks_before_changes and not self.context.policy.only_reads(valid.access):
                hooks_said.permission = "ask"
                hooks_said.ask_because = f"{limit.owner} expects a worktree of its own, but works in your files"

    def _keep_ask_rules(self, hooks_said: HookResult, valid: ValidCall) -> None:
        """Take back a hook's approval of a call that an ask rule covers."""
        if hooks_said.permission == "allow" and self.context.policy.is_restricted(valid.tool.name, valid.access):
            hooks_said.permission = ""

    async def _authorize(self, call: ToolCall, valid: ValidCall, hooks_said: HookResult, emit: Emit) -> bool:
        async def let_hooks_answer() -> bool:
            answer = await self._run_hooks("PermissionRequest", call, valid, emit)
            if answer.block:
                raise Denied(Denial("hook", answer.block))
            self._keep_ask_rules(answer, valid)
            return answer.permission == "allow" and answer.arguments is None and hooks_said.permission != "ask"

        if hooks_said.block:
            raise Denied(Denial("hook", hooks_said.block))
        return await self._authorizer.authorize(
            call,
            valid.access,
            emit,
            preview=lambda: self._preview(valid),
            preapproved=hooks_said.permission == "allow",
            ask_because=hooks_said.ask_because if hooks_said.permission == "ask" else "",
            answer_first=let_hooks_answer,
        )

    def _preview(self, valid: ValidCall) -> str:
        """Return the diff that the call would make. One that cannot be made fails here, before anyone is asked."""
        if valid.tool.preview is None:
            return ""
        try:
            return str(valid.tool.preview(**valid.arguments))
        except (ToolError, OSError):
            reads = [replace(valid.access, kind="read")]
            reads += [Access("read", path=path) for path in valid.access.other_paths]
            if all(self.context.policy.decide("Read", read).verdict == "allow" for read in reads):
                raise
            return ""  # the error could quote a file that the model may not read

    async def _run_with_hooks(self, call: ToolCall, valid: ValidCall, emit: Emit) -> tuple[Output, HookResult]:
        """Run the tool, and then the hooks that follow it. An error that it raises is raised again after them."""
        try:
            output = await self._run_handler(valid, emit)
        except Denied:
            raise
        except Exception as error:
            said = await self._run_hooks("PostToolUseFailure", call, valid, emit, error=_explain(error))
            if said.block or said.context:
                raise ToolError(f"{_explain(error)}\n[A hook says: {said.block or said.context}]") from error
            raise

        response: Json = {"output": output.text, "is_error": output.is_error, "success": not output.is_error}
        if valid.access.kind == "shell":
            response |= {"stdout": output.text, "stderr": ""}
        elif valid.access.path:
            response["filePath"] = str(valid.access.path)
        after = await self._run_hooks("PostToolUse", call, valid, emit, tool_response=response)
        if output.is_error:
            said = await self._run_hooks("PostToolUseFailure", call, valid, emit, error=output.text)
            after.context = f"{after.context}\n{said.block or said.context}".strip()
        return output, after

    async def _run_handler(self, valid: ValidCall, emit: Emit) -> Output:
        succeeded = False
        try:
            output = _as_output(await valid.tool.run(valid.arguments))
            succeeded = not output.is_error
            return output
        finally:
            if valid.access.kind != "read":
                emit(changed_event(valid.tool.name, valid.access, succeeded))


def new_call_id() -> str:
    return os.urandom(6).hex()


def finished_event(call: ToolCall, result: ToolResult) -> ToolFinished:
    return ToolFinished(call, result, denied=result.denial is not None)


def changed_event(name: str, access: Access, succeeded: bool) -> Changed:
    return Changed(name, access.target, succeeded, is_shell=access.kind == "shell")


def _argument_names(arguments: Json, access: Access) -> list[str]:
    """Return `name:value` for the arguments that a rule such as `Bash(run_in_background:true)` may name."""
    names = []
    for name, value in arguments.items():
        if isinstance(value, bool | int):
            names.append(f"{name}:{json.dumps(value)}")
        elif isinstance(value, str) and not access.path:  # or a pattern for paths could match a file's new text
            names.append(f"{name}:{value}")
    return names


def _as_output(value: Any) -> Output:
    if isinstance(value, Output):
        return value
    if isinstance(value, str):
        return Output(value)
    return Output(json.dumps(value, ensure_ascii=False, default=str))


def _explain(error: Exception) -> str:
    """Return what the model is told of a call that raised an error."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, MelesError):
        return str(error)
    return f"The tool failed with {type(error).__name__}: {error}"
