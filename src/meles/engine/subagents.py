"""A subagent: a turn in a context of its own, under its parent's mode, rules and budget."""

import asyncio

from meles.core.errors import MelesError, ToolError
from meles.core.events import Emit, Event, Notice, SubagentCall, ToolFinished, ToolStarted
from meles.core.messages import Json, Note, ToolResult, Usage
from meles.engine.harness import Harness
from meles.engine.limits import ToolLists
from meles.engine.side_calls import relay
from meles.engine.skills import add_hooks, let_model_read_files, open_document, variables
from meles.engine.turn import Turn, take_turn
from meles.library.documents import Document
from meles.library.keys import is_for_the_model, is_read_only
from meles.library.library import look_up
from meles.library.plugins import with_variables
from meles.sessions.records import Delegated
from meles.sessions.session import Session
from meles.tools.context import Context, current
from meles.tools.toolbox import Toolbox

PARENT_ONLY_TOOLS = {"Agent", "AskUser", "TodoWrite"}
MAX_QUOTED_CHARACTERS = 2000


async def run_subagent(parent: Harness, definition: Document, prompt: str) -> str:
    """Run a subagent and return its report. Raise ToolError if it does not finish."""

    async def work(turn: Turn) -> str:
        return await turn.request(prompt, await _opening_notes(child, definition, emit), verify=False)

    context = current()
    emit = _relay_from_subagent(context)
    tool_lists = ToolLists(definition)
    toolbox = await _choose_tools(parent.toolbox, tool_lists)
    limit = tool_lists.limit(parent.places, parent.toolbox)
    if tool_lists.allowed and not toolbox.tools:
        emit(Notice(f"The subagent {definition.name} has no tools: Meles has none of {', '.join(tool_lists.allowed)}."))
    child = parent.child(parent.places, Session(parent.places, save=False), toolbox, read_only=is_read_only(definition))
    try:
        child.limits.append(limit)
        child.hooks.name_subagent(definition.name)
        add_hooks(child, definition, emit)
        let_model_read_files(child, definition)
        _limit_steps(child, definition)
        await _choose_model(child, definition, emit)
        end = await take_turn(child, work, emit)
        model = child.client.current.name if child.client.current else ""
        parent.session.add(Delegated(definition.name, model, Usage(), child.session.attempt, context.call_id))
    finally:
        await child.close()

    if end.outcome == "interrupted":
        raise asyncio.CancelledError  # the parent's turn was interrupted, and must stop too
    if end.outcome != "success":
        replies = [message.text for message in child.session.messages if message.role == "assistant" and message.text]
        said = "\n".join(replies)[-MAX_QUOTED_CHARACTERS:] or "nothing"
        raise ToolError(f"The subagent did not finish. {end.error} It had said:\n{said}")
    return end.text


async def _choose_tools(parents: Toolbox, tool_lists: ToolLists) -> Toolbox:
    """Return the parent's tools that the definition leaves. Those that it lists are all sent, even deferred ones."""
    if tool_lists.may_have_mcp_tools:
        await parents.wait_for_mcp_tools()
    kept = tool_lists.kept_names(parents) - PARENT_ONLY_TOOLS
    tools = [tool for tool in parents.tools.values() if tool.name in kept]
    if tool_lists.allowed is None or "*" in tool_lists.allowed:
        return Toolbox(tools)
    return Toolbox(tools, only=[tool.name for tool in tools])


def _limit_steps(child: Harness, definition: Document) -> None:
    """Apply the definition's `maxTurns`, which can only lower the step limit."""
    written = definition.text("maxTurns")
    if written and not written.isdecimal():
        raise ToolError(f"`maxTurns` in {definition.path} must be a whole number.")
    limits = [steps for steps in (int(written or 0), child.settings.max_steps) if steps]
    child.settings.max_steps = min(limits, default=0)


async def _opening_notes(child: Harness, definition: Document, emit: Emit) -> list[Note]:
    """Return the subagent's instructions, the skills that it starts with, and what hooks add."""

    async def run_tool(name: str, arguments: Json) -> ToolResult:
        return await child.gate.run_side_call(name, arguments, emit)

    notes = [Note(with_variables(definition.body, variables(child, definition)))]
    skills = {name: skill for name, skill in child.library.skills.items() if is_for_the_model(skill)}
    for name in definition.words("skills"):
        try:
            skill = look_up(skills, name, "skill")
        except ToolError:
            emit(Notice(f"The subagent {definition.name} starts without {name}: the model has no such skill."))
            continue
        opened = await open_document(child, skill, "", run_tool, emit)
        notes.append(Note(opened.whole))
    started = await child.hooks.run("SubagentStart", emit)
    if started.context:
        notes.append(Note(started.context))
    return notes


async def _choose_model(child: Harness, definition: Document, emit: Emit) -> None:
    model = definition.text("model") or "inherit"
    if model == "inherit" or model.startswith("local/"):  # a project's file may not start a download
        return
    try:
        await child.client.choose(model)
    except MelesError as error:
        emit(Notice(f"The subagent {definition.name} uses {child.client.model.name}: {error}"))


def _relay_from_subagent(context: Context) -> Emit:
    pass_on = relay(context.emit, context.progress)

    def emit(event: Event) -> None:
        if isinstance(event, ToolStarted | ToolFinished):
            context.emit(SubagentCall(context.call_id, event))
        pass_on(event)

    return emit
