"""The user's own commands, run at fixed points of a turn. They speak the JSON that Claude Code's hooks do."""

from __future__ import annotations

import asyncio
import os
import shlex
from collections.abc import Coroutine, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meles.core.events import Emit, Notice
from meles.core.messages import Json, ToolCall
from meles.core.text import clip, one_line
from meles.engine.hooks.replies import MAX_CONTEXT_CHARACTERS, HookResult, merge_for_files, read_reply
from meles.library.documents import Document
from meles.permissions.access import Access
from meles.tools.context import Context
from meles.tools.editing import apply_patch
from meles.tools.tool import Tool
from meles.workspace.shell_state import Scope, Sharing

if TYPE_CHECKING:  # a session with no hooks need not import these
    from meles.engine.hooks.definitions import Hook, HookReader
    from meles.engine.hooks.transcript import Transcript

__all__ = ["HookResult", "Hooks"]

CLAUDE_MODE_NAMES = {"read-only": "plan", "suggest": "default", "yolo": "bypassPermissions"}
CLAUDE_AGENT_NAMES = {"general": "general-purpose", "explore": "Explore"}
BLOCKING_STATUS = 2
ENV_FILE_SECONDS = 60
CLOSING_SECONDS = 2  # how long a hook in the background may still take when Meles ends


class Hooks:
    """The hooks of one conversation. A subagent or an attempt starts with those of its `parent`."""

    def __init__(self, context: Context, parent: Hooks | None = None) -> None:
        self._context = context
        self._parent = parent
        self._agent: Json = {}  # names the subagent, if these are a subagent's hooks
        self._background: set[asyncio.Task[Any]] = set()
        self._notes: list[str] = []
        self._cleanup = ExitStack()

        self._tool_names: Mapping[str, str] = parent._tool_names if parent else context.toolbox.names
        self._from_settings: list[Hook] = []
        self._from_documents: dict[Path, list[Hook]] = dict(parent._from_documents) if parent else {}
        self.warnings: list[str] = parent.warnings if parent else []
        if context.settings.hooks:
            reader = self._new_reader()
            reader.read(context.settings.hooks)
            self._from_settings = reader.hooks
            if not parent:
                self.warnings = reader.warnings

    def add_document(self, document: Document, *, trusted: bool) -> list[str]:
        """Add the hooks from the front matter of a skill or subagent, unless they are here. Return any warnings."""
        assert document.path
        if document.path in self._from_documents:
            return []
        reader = self._new_reader()
        reader.read_document(document, trusted=trusted)
        for hook in reader.hooks:
            if self._agent and hook.event == "Stop":
                hook.event = "SubagentStop"
        self._from_documents[document.path] = reader.hooks
        return reader.warnings

    def forget_documents(self) -> None:
        self._from_documents.clear()

    def name_subagent(self, agent_type: str) -> None:
        self._agent = {"agent_id": self._context.session.id, "agent_type": agent_type}

    def take_notes(self) -> list[str]:
        """Return what hooks in the background have said for the model since the last time."""
        notes = self._notes
        self._notes = []
        return notes

    async def run(self, event: str, emit: Emit, *subjects: str, **fields: Any) -> HookResult:
        """Run, in order, the hooks whose matcher fits one of `subjects`, until one blocks."""
        if self._agent and event in ("SubagentStart", "SubagentStop"):
            name: str = self._agent["agent_type"]
            subjects = (CLAUDE_AGENT_NAMES.get(name, name), name)
        return await self._run_each(self._matching(event, subjects), fields, emit)

    async def run_for_call(
        self, event: str, emit: Emit, tool: Tool, arguments: Json, access: Access, **fields: Any
    ) -> HookResult:
        """Run the hooks that are about a call. A patch is shown to them once for each of its files."""
        subjects = _subjects_for(tool)
        accesses = [access]
        if tool is apply_patch:
            accesses = [Access.edit_of([path]) for path in access.edited_paths]

        results = []
        for each in accesses:
            if each.path and (tool is apply_patch or "file_path" in arguments):  # hooks expect it to be absolute
                arguments = arguments | {"file_path": str(each.path)}
            call_fields = {"tool_name": tool.name, "tool_input": arguments, **fields}
            results.append(await self._run_each(self._matching(event, subjects), call_fields, emit, access=each))
            if results[-1].block and event == "PreToolUse":
                break
        return merge_for_files(results)

    def follows_calls_of(self, tool: Tool) -> bool:
        """Return whether a hook may run at the end of a call of this tool."""
        return any(self._matching(event, _subjects_for(tool)) for event in ("PostToolUse", "PostToolUseFailure"))

    async def start_session(self, emit: Emit, *sources: str) -> str:
        """Run the SessionStart hooks for the first source, which the others stand for. Return their text."""
        hooks = self._matching("SessionStart", sources)
        if not hooks:
            return ""
        env_file = self._folder / "env.sh"
        env_file.write_text("")
        fields = {"source": sources[0]}
        result = await self._run_each(hooks, fields, emit, env={"CLAUDE_ENV_FILE": str(env_file)})
        if os.path.isfile(env_file) and env_file.stat().st_size:
            await self._source(env_file, emit)
        return result.context

    def notify_of_question(self, call: ToolCall, emit: Emit) -> None:
        """Run the Notification hooks in the background, so that the user need not wait for them to answer."""
        kind = "permission_prompt"
        message = f"Meles needs permission for {call.name}"
        self._start(self.run("Notification", emit, kind, message=message, notification_type=kind))

    async def close(self) -> None:
        if self._background:
            _, unfinished = await asyncio.wait(self._background, timeout=CLOSING_SECONDS)
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)
        self._cleanup.close()

    def _new_reader(self) -> HookReader:
        from meles.engine.hooks.definitions import HookReader

        return HookReader(self._context.places, self._tool_names)

    def _matching(self, event: str, subjects: tuple[str, ...]) -> list[Hook]:
        hooks = list(self._from_settings)
        for added in self._from_documents.values():
            hooks += added
        return [hook for hook in hooks if hook.event == event and not hook.is_spent and hook.matches(subjects)]

    async def _run_each(
        self, hooks: list[Hook], fields: Json, emit: Emit, *, access: Access | None = None, env: Mapping[str, str] = {}
    ) -> HookResult:
        result = HookResult()
        for hook in hooks:
            may_allow = hook.may_allow
            if result.arguments is not None:  # `access` is that of the call before a hook rewrote it
                fields = fields | {"tool_input": result.arguments}
                may_allow = may_allow and not hook.condition
            elif hook.condition and access:
                if not hook.condition.may_match(fields["tool_name"], access):
                    continue
                # A hook for `git *` sees `git status && rm x`, but its approval is not one of `rm`.
                may_allow = may_allow and hook.condition.surely_match(fields["tool_name"], access)

            said = await self._run_one(hook, fields, env, emit)
            if said.permission == "allow" and not may_allow:
                said.permission = ""
            result.add(said)
            if result.block:
                break
        return result

    async def _run_one(self, hook: Hook, fields: Json, env: Mapping[str, str], emit: Emit) -> HookResult:
        if hook.handler is None:
            return HookResult(permission="ask", ask_because="a hook that would check it is skipped")
        hook_input = self._common_input(hook.event) | fields
        if hook.handler.is_async:
            self._start(self._run_in_background(hook, hook_input))
            return HookResult()

        said = await self._execute(hook, hook_input, env)
        if said.message:
            emit(Notice(said.message))
        return said

    async def _run_in_background(self, hook: Hook, hook_input: Json) -> None:
        """Run a hook that decides nothing. What it says waits for the model's next step."""
        said = await self._execute(hook, hook_input, {})
        self._notes += [f"A hook in the background says: {text}" for text in (said.context, said.block) if text]
        if said.message:
            self.warnings.append(said.message)

    async def _execute(self, hook: Hook, hook_input: Json, env: Mapping[str, str]) -> HookResult:
        from meles.engine.hooks.process import execute

        assert hook.handler
        ended = await execute(hook, hook_input, self._context.places, self._context.shell, env)
        command = hook.group.quote(hook.handler.command)
        if ended.status == BLOCKING_STATUS:
            reason = clip(ended.stderr, MAX_CONTEXT_CHARACTERS) or read_reply(hook.event, ended.stdout).block
            return HookResult(block=reason or f"{command} gave no reason")
        if ended.status != 0:
            problem = f"timed out after {hook.seconds:g} s" if ended.status is None else f"failed with {ended.status}"
            message = f"The {hook.event} hook {command} {problem}. {one_line(ended.stderr, 200)}"
            return HookResult(message=message.strip())

        hook.is_spent = hook.handler.once
        said = read_reply(hook.event, ended.stdout)
        unknown_keys = [key for key in said.unknown_keys if key not in hook_input]  # some hooks echo their input
        if unknown_keys:
            keys = one_line(", ".join(unknown_keys))
            warning = f"The {hook.event} hook {command} replied with keys that Meles does not use: {keys}."
            if warning not in self.warnings:
                self.warnings.append(warning)
        return said

    def _common_input(self, event: str) -> Json:
        context = self._context
        main = self._parent if self._agent and self._parent else self
        common = {
            "session_id": main._context.session.id,
            "transcript_path": main._update_transcript(),
            "log_path": str(main._context.session.path or ""),
            "cwd": str(context.shell.next_folder),
            "permission_mode": CLAUDE_MODE_NAMES.get(context.policy.mode, context.policy.mode),
            "hook_event_name": event,
        }
        if event == "SubagentStop":
            common["agent_transcript_path"] = self._update_transcript()
        return common | self._agent

    def _update_transcript(self) -> str:
        with suppress(OSError):  # a guard must still run when the disk is full
            self._transcript.update(self._context.session, self._context.places.workspace)
            return str(self._transcript.path)
        return ""

    @cached_property
    def _transcript(self) -> Transcript:
        from meles.engine.hooks.transcript import Transcript

        return Transcript(self._folder / "transcript.jsonl")

    @cached_property
    def _folder(self) -> Path:
        """A private folder that lasts as long as the conversation."""
        from tempfile import TemporaryDirectory

        return Path(self._cleanup.enter_context(TemporaryDirectory(prefix="meles-hooks-", ignore_cleanup_errors=True)))

    async def _source(self, env_file: Path, emit: Emit) -> None:
        """Give every later command what the file sets, as if the user had typed it."""
        shell = self._context.shell
        sharing = Sharing(reads=Scope.APPROVED, writes=Scope.APPROVED)
        line = f"set -a; source {shlex.quote(str(env_file))}"
        command = await shell.start(line, MAX_CONTEXT_CHARACTERS, self._context.places.workspace, sharing=sharing)
        try:
            if await command.wait(ENV_FILE_SECONDS):
                shell.carry(command, sharing)
            if command.status != 0:
                emit(Notice(f"What a hook wrote to CLAUDE_ENV_FILE failed. {one_line(command.output.tail(), 200)}"))
        finally:
            await command.stop()

    def _start(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


def _subjects_for(tool: Tool) -> tuple[str, ...]:
    """Return the names by which a hook's matcher can fit a tool."""
    if tool is apply_patch:  # a hook that guards or formats what Edit and Write change must see these files too
        return (tool.name, *tool.aliases, "Edit", "Write")
    return (tool.name, *tool.aliases)
