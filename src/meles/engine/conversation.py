"""The one door to the engine."""

import asyncio
import os
from collections.abc import AsyncGenerator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from meles.config.layers import Config, load_config
from meles.core.errors import UsageError
from meles.core.events import Emit, Event, TurnEnded, ignore, stream
from meles.core.messages import Block, Json, ToolResult
from meles.core.places import Places
from meles.core.settings import Effort, find_mode
from meles.engine.harness import Harness, RuntimeChoice
from meles.engine.host import Grant, Host
from meles.engine.runtimes import find_runtime
from meles.engine.turn import Turn, Work, take_turn
from meles.permissions.access import Access
from meles.permissions.paths import Place, real
from meles.providers.models import Model
from meles.sessions.session import Session
from meles.workspace.git_status import GitStatusReader

if TYPE_CHECKING:
    from meles.engine.extensions import Extensions
    from meles.engine.history import History
    from meles.engine.status import ContextUsage, Permissions, Status

JOB_ENDED = "A background job has ended."


class Conversation:
    """A session, a workspace and a model. Use it with `async with`, so that its processes end.

    With `can_ask`, the caller must answer each ApprovalRequest and Question. Without it, what would ask is denied.
    `runtime` names what does the work of each attempt. `runtime_model` is the model for any but the native one.
    A caller whose first turn follows at once can save time by making the `git` reader early.
    """

    def __init__(
        self,
        places: Places | None = None,
        config: Config | None = None,
        session: Session | None = None,
        *,
        can_ask: bool = False,
        host: Host | None = None,
        runtime: str = "native",
        runtime_model: str = "",
        git: GitStatusReader | None = None,
    ) -> None:
        self.places = places or Places.find()
        self.config = config or load_config(self.places)
        self.settings = self.config.settings
        self.can_ask = can_ask
        self._harness = Harness.create(
            self.places,
            self.config,
            session or Session(self.places),
            can_ask=can_ask,
            host=host or Host(),
            runtime=RuntimeChoice(runtime, runtime_model),
        )
        self._harness.prompt.git = git
        if self.settings.attempts > 1:
            from meles.engine.race import require_checks

            require_checks(self._harness)
        self.added_folders: list[Path] = []  # by `add_folder`
        self._is_busy = False
        self._is_interrupted = False  # the task cannot tell: a timeout that is expiring also counts as cancelling it

    @cached_property
    def history(self) -> "History":
        from meles.engine.history import History

        return History(self._harness)

    @cached_property
    def extensions(self) -> "Extensions":
        from meles.engine.extensions import Extensions

        return Extensions(self._harness)

    # Turns

    def send(self, prompt: str, attached: Sequence[Path | Block] = (), *, verify: bool = True) -> AsyncGenerator[Event]:
        """Work on a request until an attempt counts, or none is left. Without `verify`, make one unjudged attempt."""

        async def work(turn: Turn) -> str:
            return await turn.request(prompt, attached, verify=verify)

        return self.run(work)

    def run(self, work: Work) -> AsyncGenerator[Event]:
        """Do any work as the next turn, and yield its events. The last is always TurnEnded."""

        async def run_alone(emit: Emit) -> TurnEnded:
            if self._is_busy:
                return TurnEnded("error", error="This agent is in the middle of a turn. Wait for its end.")
            self._is_busy = True
            self._is_interrupted = False
            self._harness.interruptible = asyncio.current_task()
            try:
                return await take_turn(self._harness, work, emit)
            finally:
                self._harness.interruptible = None
                self._is_busy = False

        return stream(run_alone)

    def interrupt(self) -> bool:
        """Stop the running turn, and return whether there was one. The conversation is kept."""
        task = self._harness.interruptible
        if task and not self._is_interrupted:  # a second one would cut the clean-up short
            self._is_interrupted = True
            task.cancel()
        return task is not None

    def skip_checks(self) -> bool:
        """Stop the found checks and let the turn end unchecked. Return whether any were running."""
        task = self._harness.skippable
        self._harness.skippable = None
        return task is not None and task.cancel()

    def steer(self, text: str) -> None:
        """Say something during a turn. The model gets it at its next step."""
        self._harness.queued.append(text)

    @property
    def unheard(self) -> list[str]:
        """What `steer` was given and the model has not yet got."""
        return list(self._harness.queued)

    def take_unheard(self) -> list[str]:
        """Return what the model has not yet got, and keep it from ever getting it."""
        unheard = self.unheard
        self._harness.queued.clear()
        return unheard

    async def wait_for_job(self) -> None:
        """Wait until a background job has ended. If there is none, wait for ever."""
        shell = self._harness.shell
        waits = [asyncio.ensure_future(shell.jobs[number].wait()) for number in shell.unreported]
        for_ever: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        try:
            await asyncio.wait([for_ever, *waits], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    @property
    def has_job_news(self) -> bool:
        """Whether a background job has ended that the model has not heard of."""
        shell = self._harness.shell
        return any(shell.jobs[number].status is not None for number in shell.unreported)

    def take_job_news(self) -> str | None:
        """If a background job has ended, tell the model, and return a prompt that wakes it."""
        if not self.has_job_news:
            return None
        self._harness.prompt.tell_ended_jobs()
        return JOB_ENDED

    def expect_no_more_turns(self) -> None:
        """Have the model told, when it starts a background job, that the job will not outlast its answer."""
        self._harness.shell.ends_with_the_answer = True

    @property
    def running_commands(self) -> list[str]:
        """The background jobs, and the commands that have left something running. `close` stops them all."""
        return [command.text for command in self._harness.shell.still_running()]

    async def call_tool(self, name: str, arguments: Json) -> ToolResult:
        """Run one tool under the model's permissions, outside any turn."""
        return await self._harness.gate.run_side_call(name, arguments, ignore)

    # Choices

    def set_mode(self, mode: str) -> None:
        mode = find_mode(mode)
        if mode in self.settings.permissions.disabled_modes:
            raise UsageError(f"The settings disable {mode} mode.")
        self._harness.policy.mode = mode

    def allow(self, grant: Grant) -> None:
        """Follow what the user has allowed in another conversation since this one read the project's settings."""
        for rule in grant.rules:
            self._harness.policy.allow(rule)
        for host in grant.hosts:
            self._harness.sandbox.hosts.allowed.append(host)

    def add_folder(self, folder: Path) -> Path:
        """Let a folder count as inside the workspace from the next turn on, and return its real path."""
        if not os.path.isdir(folder):
            raise UsageError(f"{folder} is not a folder.")
        folder = real(folder)
        if not self._harness.policy.is_in_roots(folder):
            self._harness.policy.add_root(folder)
            self.settings.permissions.additional_directories.append(str(folder))  # for attempts in copies
            self.added_folders.append(folder)
        return folder

    async def set_model(self, name: str = "") -> Model:
        """Switch to the named model. With no name, keep the chosen one, or else choose the default."""
        return await self._harness.client.choose(name)

    def set_effort(self, effort: Effort | None) -> None:
        self.settings.effort = effort

    def set_budget(self, dollars: float | None) -> None:
        """Let this much more be spent from now on. None brings back the budget of the settings."""
        meter = self._harness.meter
        if dollars is None:
            meter.cap = self.settings.max_budget_usd
        else:
            meter.cap = (meter.total.cost or 0) + dollars

    # How things stand

    @property
    def session_id(self) -> str:
        return self._harness.session.id

    def status(self) -> "Status":
        from meles.engine.status import read_status

        return read_status(self._harness)

    def permissions(self) -> "Permissions":
        from meles.engine.status import read_permissions

        return read_permissions(self._harness)

    async def context_usage(self) -> "ContextUsage":
        model = self._harness.client.current or await self.set_model()
        from meles.engine.status import read_context_usage

        return read_context_usage(self._harness, model)

    def can_confine(self) -> bool:
        """Return whether auto mode would run commands in a sandbox."""
        return self.settings.sandbox.enabled is not False and not self._harness.sandbox.problem

    def hides(self, path: Path) -> bool:
        """Return whether a rule keeps this file from the model."""
        return self._harness.policy.hides(path)

    @property
    def hidden(self) -> list[Place]:
        """The files and folders that rules keep from the model."""
        return self._harness.policy.hidden

    def only_reads(self, command: str) -> bool:
        """Return whether a shell command is known to change nothing."""
        return self._harness.policy.only_reads(Access("shell", command, self.places.workspace))

    def new_warnings(self) -> list[str]:
        """Return the warnings about the set-up that have not been given yet. A turn gives them as notices."""
        return self._harness.new_warnings()

    def runtime_refusal(self) -> str:
        """Return why the runtime cannot honour this conversation's settings, or nothing if it can."""
        return find_runtime(self._harness.runtime.name).refusal(self._harness)

    # Resources

    async def rest(self) -> None:
        """Let go of the log and of network connections until `wake`. Background jobs and MCP servers go on."""
        self._harness.session.close()
        await self._harness.client.disconnect()

    def wake(self) -> None:
        """Take the log again, with whatever was added to it meanwhile. Raise InUse if another process has it."""
        session = self._harness.session.reopen()
        if session is not self._harness.session:
            self._harness.switch(session)

    async def close(self) -> None:
        await self._harness.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
