"""How a conversation stands, as values that a surface can show."""

from collections import Counter
from pathlib import Path

from msgspec import Struct

from meles.core.messages import Block, Message, Note, ToolCall, ToolResult, Usage
from meles.core.settings import Effort
from meles.core.text import one_line
from meles.engine.harness import Harness
from meles.engine.window import tokens, tokens_used, usable
from meles.providers.models import Model
from meles.sessions.records import Todo
from meles.tools.bash import describe_status


class Job(Struct, frozen=True):
    number: int
    command: str
    is_running: bool
    state: str  # such as "running for 3 s" or "exit code 1"


class Status(Struct, frozen=True):
    """What changes from moment to moment. It is cheap to make."""

    runtime: str
    model: Model | None  # None until one has been chosen
    effort: Effort | None
    mode: str
    tokens_used: int
    todos: list[Todo]
    jobs: list[Job]
    session_usage: Usage
    turn_usage: Usage
    run_usage: Usage  # since the conversation was opened, which is what the budget limits
    budget: float | None

    @property
    def running_jobs(self) -> int:
        return len([job for job in self.jobs if job.is_running])


class Permissions(Struct, frozen=True):
    """What the model may reach. Making this may test the sandbox, which takes a moment."""

    roots: list[Path]
    allow: list[str]
    ask: list[str]
    deny: list[str]
    sandbox_is_on: bool
    sandbox: str  # what it enforces, in full


class ContextUsage(Struct, frozen=True):
    window: int
    used: int
    compacts_at: int
    parts: list[tuple[str, float]]  # each kind of content with its share, largest first


def read_status(harness: Harness) -> Status:
    shell = harness.shell
    return Status(
        runtime=harness.runtime.name,
        model=harness.client.current,
        effort=harness.settings.effort,
        mode=harness.policy.mode,
        tokens_used=tokens_used(harness.session),
        todos=harness.session.todos,
        jobs=[Job(number, job.text, job.status is None, describe_status(job)) for number, job in shell.jobs.items()],
        session_usage=harness.session.usage,
        turn_usage=harness.meter.last_model_turn,
        run_usage=harness.meter.total,
        budget=harness.meter.cap,
    )


def read_permissions(harness: Harness) -> Permissions:
    policy = harness.policy
    return Permissions(
        roots=list(policy.roots),
        allow=[rule.text for rule in policy.allowed.all],
        ask=[rule.text for rule in policy.asked.all],
        deny=[rule.text for rule in policy.denied.all],
        sandbox_is_on=harness.sandbox.is_on,
        sandbox=harness.sandbox.describe(),
    )


def read_context_usage(harness: Harness, model: Model) -> ContextUsage:
    window = model.window
    session = harness.session
    prefix = session.prefix or harness.prompt.prefix(model)
    sizes = Counter({"System prompt": tokens(prefix.system), "Tools": tokens(prefix) - tokens(prefix.system)})
    tool_names: dict[str, str] = {}  # by call id
    for message in session.messages:
        for call in message.calls:
            tool_names[call.id] = call.name
        for block in message.blocks:
            sizes[_label(message, block, tool_names)] += tokens(block)
    total = sizes.total()
    parts = [(label, size / total) for label, size in sizes.most_common()]
    return ContextUsage(window, tokens_used(session) or total, usable(window), parts)


def _label(message: Message, block: Block, tool_names: dict[str, str]) -> str:
    match block:
        case ToolResult():
            return f"{one_line(tool_names.get(block.call_id, 'Tool'), 20)} results"
        case ToolCall():
            return "Tool calls"
        case Note():
            return "Notes, attachments"
    return "Your messages" if message.role == "user" else "Replies"
