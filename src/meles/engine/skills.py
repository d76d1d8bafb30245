"""Puts a skill or a command to use, whether the user typed it, the model loaded it or a subagent starts with it."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from meles.core.errors import ToolError
from meles.core.events import Emit, Notice
from meles.core.messages import Json, ToolResult
from meles.engine.harness import Harness
from meles.engine.limits import ToolLists
from meles.engine.side_calls import relay
from meles.library.documents import Document
from meles.library.templates import Template
from meles.library.trust import waits_for_trust
from meles.permissions.paths import real
from meles.tools.context import CURRENT, current

RunTool = Callable[[str, Json], Awaitable[ToolResult]]


class Opened(Struct):
    text: str
    outputs: list[str]  # one for each command in the text
    subagent_type: str  # if it is to run in a subagent

    @property
    def whole(self) -> str:
        return "\n\n".join([self.text, *self.outputs])


async def open_document(harness: Harness, document: Document, args: str, run_tool: RunTool, emit: Emit) -> Opened:
    """Fill in the text and run its commands, each as a call. From then on the document's limits and hooks hold."""
    assert document.path
    limit = ToolLists(document).limit(harness.places, harness.toolbox)
    let_model_read_files(harness, document)
    template = Template(document, args, variables(harness, document))
    outputs = []
    for command in template.commands():
        if harness.settings.disable_inline_commands:
            outputs.append(f"The settings kept this command from running:\n$ {command}")
            continue
        result = await run_tool("Bash", {"command": command})
        has_run = result.tool and not result.denial
        heading = "This command has been run for you" if has_run else "This command could not be run"
        outputs.append(f"{heading}:\n$ {command}\n{result.text}")

    if limit.never.rules:
        harness.limits.append(limit)
    add_hooks(harness, document, emit)

    text = template.text()
    if document.kind == "skill":
        text = f"This skill's files are in {document.path.parent}.\n\n{text}"
    is_forked = document.text("context").lower() == "fork" and "Agent" in harness.toolbox.tools
    subagent_type = document.text("agent") or "general"
    return Opened(text, outputs, subagent_type if is_forked else "")


def add_hooks(harness: Harness, document: Document, emit: Emit) -> None:
    """Add the hooks of a document's front matter. A project's need trust, like those of its settings."""
    if not document.path or not document.hooks:
        return
    trusted = harness.config.trusting or not waits_for_trust(document, harness.places)
    for warning in harness.hooks.add_document(document, trusted=trusted):
        emit(Notice(f"{harness.places.show(document.path)}: {warning}"))


def variables(harness: Harness, document: Document) -> dict[str, str]:
    """Return what `${CLAUDE_SKILL_DIR}` and its like stand for in a document."""
    project = document.home if document.scope == "project" else harness.places.workspace
    return {
        "CLAUDE_SKILL_DIR": str(document.path.parent) if document.path else "",
        "CLAUDE_PROJECT_DIR": str(project),
        "CLAUDE_SESSION_ID": harness.session.id,
        "CLAUDE_EFFORT": harness.settings.effort or "",
    }


def let_model_read_files(harness: Harness, document: Document) -> None:
    """Let the model read the plugin that a document belongs to, and a skill's own folder."""
    folders = []
    if document.scope == "plugin" and document.home:
        folders.append(real(document.home))
    if document.kind == "skill" and document.path:
        folders.append(real(document.path.parent))
    harness.policy.readable += [folder for folder in folders if folder not in harness.policy.readable]


async def load_for_the_model(harness: Harness, document: Document, args: str) -> str:
    """Return a skill's text, or the report of the subagent that it runs in."""
    context = current()
    emit = relay(context.emit, context.progress)

    async def run_tool(name: str, arguments: Json) -> ToolResult:
        try:
            return await harness.gate.run_side_call(name, arguments, emit)
        finally:
            CURRENT.set(context)

    opened = await open_document(harness, document, args, run_tool, emit)
    if not opened.subagent_type:
        return opened.whole
    report = await run_tool("Agent", {"prompt": opened.whole, "subagent_type": opened.subagent_type})
    if report.is_error:
        raise ToolError(report.text)
    return f"A subagent has carried out this skill. Its report:\n{report.text}"
