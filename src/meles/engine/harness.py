"""The parts that one conversation works with, and how they are wired together. They are private to the engine."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from meles.config.layers import LOCAL_FILE, Config, save_locally
from meles.core.events import Emit, ignore
from meles.core.messages import Block, Denial, Json, Usage
from meles.core.places import Places
from meles.core.text import well_formed
from meles.engine.changes import Changes
from meles.engine.hooks import Hooks
from meles.engine.host import Grant, Host
from meles.engine.meter import Meter
from meles.engine.prompt import SystemPrompt
from meles.engine.tool_context import new_context, new_shell, new_startup_file, new_toolbox
from meles.library.documents import Document
from meles.mcp.servers import Servers
from meles.permissions.access import Access
from meles.permissions.paths import real, within
from meles.permissions.policy import PROTECTED
from meles.providers.client import Client
from meles.sandbox import Sandbox
from meles.sessions.records import Spent
from meles.sessions.session import Session
from meles.tools.bash import bash
from meles.tools.context import Context
from meles.tools.editing import FILE_TOOLS
from meles.tools.tool import Tool
from meles.tools.toolbox import Toolbox
from meles.workspace.shell_state import Carried

if TYPE_CHECKING:
    from meles.engine.authorizer import Authorizer
    from meles.engine.gate import AfterEdit, Gate
    from meles.engine.limits import Limit


class Request(Struct):
    """What the user asks for in one turn."""

    prompt: str
    attached: Sequence[Path | Block] = ()
    read_only: bool = False


class RuntimeChoice(Struct, frozen=True):
    """What does the work of each attempt."""

    name: str = "native"
    model: str = ""  # for another runtime than the native one; empty for its own default


class Harness:
    """A harness with a `parent` is a subagent's, or that of an attempt in a copy of the parent's workspace."""

    def __init__(
        self,
        context: Context,
        config: Config,
        *,
        can_ask: bool,
        host: Host,
        runtime: RuntimeChoice,
        parent: "Harness | None" = None,
    ) -> None:
        self.context = context
        self.config = config
        self.can_ask = can_ask
        self.host = host
        self.runtime = runtime
        self.parent = parent
        self.is_subagent = parent is not None and parent.context.places is context.places

        self.places = context.places
        self.workspace_name = well_formed(str(context.places.workspace))  # as the log spells it
        self.settings = context.settings
        self.policy = context.policy
        self.sandbox = context.sandbox
        self.shell = context.shell
        self.toolbox = context.toolbox
        self.library = context.library

        self.client: Client = self._make_client()
        self.meter: Meter = self._make_meter()
        self.changes: Changes = self._make_changes()
        self.servers: Servers = self._make_servers()
        self.toolbox.wait_for_servers = self._wait_for_servers
        context.load_skill = self._load_skill
        if not self.is_subagent:
            context.delegate = self._run_subagent
        self.prompt: SystemPrompt = SystemPrompt(context, parent.prompt.servers if parent else self.servers)
        self.hooks: Hooks = Hooks(context, parent.hooks if parent else None)
        # What the subagent type forbids, and the skills that this turn has used.
        self.limits: list[Limit] = list(parent.limits) if parent else []
        self.linter_works: dict[str, bool] = parent.linter_works if parent else {}  # for each linter that has been run

        self.interruptible: asyncio.Task[Any] | None = None  # runs the turn, while it may be interrupted
        self.skippable: asyncio.Task[Any] | None = None  # runs the found checks
        self.queued: list[str] = []  # what the user said during a turn; the model gets it at its next step
        self.unsent_request: Request | None = None  # the last request, if it ended before the session recorded it
        self.carried_before_turn = Carried()  # where an attempt that starts afresh goes back to
        self.started_session_id = ""  # of the session that the SessionStart hooks have run for
        self.further_warnings: list[str] = []  # from outside the engine
        self._warnings_given: set[str] = set()

    @classmethod
    def create(
        cls, places: Places, config: Config, session: Session, *, can_ask: bool, host: Host, runtime: RuntimeChoice
    ) -> "Harness":
        permissions = config.settings.permissions
        if permissions.default_mode in permissions.disabled_modes:
            config.warnings.append(f"The settings disable {permissions.default_mode} mode, so the mode is suggest.")
            permissions.default_mode = "suggest"
        toolbox = new_toolbox(config.settings, can_ask=can_ask)
        context = new_context(places, config.settings, session, toolbox)
        context.shell.startup = new_startup_file(context)
        toolbox.update(host.tools)
        return cls(context, config, can_ask=can_ask, host=host, runtime=runtime)

    def child(self, places: Places, session: Session, toolbox: Toolbox, *, read_only: bool = False) -> "Harness":
        """Return a harness under this one's model, mode, rules and budget, in this workspace or in a copy of it."""
        if places is self.places:
            context = replace(self.context, session=session, toolbox=toolbox, shell=new_shell(places, self.settings))
            context.shell.carried = self.shell.carried
            context.shell.ends_with_the_answer = True
            context.settings = replace(self.settings)  # a subagent type may have a step limit of its own
            if read_only:
                context.policy = copy(self.policy)
                context.policy.mode = "read-only"
        else:
            context = new_context(places, self.settings, session, toolbox)
            context.policy.follow(self.policy)
            context.sandbox = Sandbox(
                self.settings.sandbox, context.policy, places, self.sandbox, shares_localhost=False
            )
            if self.shell.carried != context.shell.carried:  # its paths would lead back to the original
                session.tell("Variables that your earlier commands set are gone, and no environment is activated.")
        context.shell.startup = self.shell.startup
        return Harness(context, self.config, can_ask=self.can_ask, host=Host(), runtime=self.runtime, parent=self)

    @property
    def session(self) -> Session:
        return self.context.session

    @cached_property
    def authorizer(self) -> "Authorizer":
        from meles.engine.authorizer import Authorizer

        return Authorizer(
            self.policy,
            can_ask=self.can_ask,
            on_ask=self.hooks.notify_of_question,
            on_always=self.allow_always,
            on_hosts=self.allow_hosts_always,
            find_danger=self.find_danger,
        )

    @cached_property
    def gate(self) -> "Gate":
        from meles.engine.gate import Gate

        return Gate(
            self.context,
            self.hooks,
            self.authorizer,
            on_file=self.prompt.after_file,
            acting=self._acting_for,
            before_edit=self._before_edit,
            limits=self.limits,
        )

    def switch(self, session: Session) -> None:
        """Go on with another session. The mode, the model and the background jobs stay."""
        self.session.close()
        self.context.session = session
        self.changes.session = session
        self.shell.carried = Carried()
        self.prompt.forget_git()
        self.hooks.forget_documents()
        self.meter.last_model_turn = Usage()
        self.unsent_request = None

    @asynccontextmanager
    async def acting(self, access: Access, needs_scan: bool = True) -> AsyncIterator[None]:
        """Make what a call changes undoable. Raise Denied if an attempt in a copy would edit the original."""
        await self.shell.startup_state()  # it runs unconfined, so it must not run anything that a call has written
        for path in access.edited_paths:
            self._expect(path)
        if access.edited_paths and all(self.policy.is_scratch(real(path)) for path in access.edited_paths):
            yield  # these go when the session ends
            return
        parent = self.parent
        if parent is None:
            async with self.changes.acting(access, needs_scan=needs_scan):
                yield
        elif self.is_subagent:
            async with parent.acting(access, needs_scan):
                yield
        else:
            # What it changes outside its copy is changed for good, so the original's snapshot must have that.
            inside, outside = self._split_access(access, parent)
            async with self.changes.acting(inside), parent.changes.acting(outside, "copy"):
                yield

    def _acting_for(self, tool: Tool, access: Access) -> AbstractAsyncContextManager[None]:
        return self.acting(access, self.changes.always_scans or self._needs_scan(tool, access))

    def _needs_scan(self, tool: Tool, access: Access) -> bool:
        """Return whether a call could change other files than those that its access names."""
        if self.hooks.follows_calls_of(tool):
            return True
        if tool is bash:  # a variable or a function that an earlier command has set can make it do anything
            return self.shell.carried != Carried() or not self.policy.writes_no_file(access)
        return tool not in FILE_TOOLS

    def _split_access(self, access: Access, original: "Harness") -> tuple[Access, Access]:
        """Return what a call of an attempt touches in its copy, and what it touches elsewhere."""
        inside = [path for path in access.edited_paths if within(real(path), self.places.workspace)]
        outside = [path for path in access.edited_paths if path not in inside]
        if any(within(real(path), original.places.workspace) for path in outside):
            from meles.engine.authorizer import Denied

            raise Denied(Denial("policy", f"that is the original. Work in the copy, {self.places.workspace}"))
        return Access.edit_of(inside), Access.edit_of(outside)

    async def find_danger(self, access: Access) -> str:
        """Return why a command needs a question even in auto mode, or nothing."""
        if re.search(r"\b(rm|clean|shred)\b", access.target):
            from meles.engine.destruction import find_loss

            if loss := await find_loss(access, self.changes, self.places):
                return f"it deletes {loss}, which undo cannot bring back"
        if re.search(r"\bgit\b", access.target):
            from meles.engine.git_risks import find_git_risk

            return await find_git_risk(access, self.policy, self.changes, self.places)
        return ""

    def allow_always(self, rules: Sequence[str]) -> None:
        for rule in rules:
            self.policy.allow(rule)
        if self.parent:
            self.parent.allow_always(rules)
        else:
            self._save_locally({"permissions": {"allow": list(rules)}})
        if self.host.on_grant:
            self.host.on_grant(Grant(rules=rules))

    def allow_hosts_always(self, hosts: Sequence[str]) -> None:
        if self.parent:
            self.parent.allow_hosts_always(hosts)
        else:
            self._save_locally({"sandbox": {"allowedDomains": list(hosts)}})
        if self.host.on_grant:
            self.host.on_grant(Grant(hosts=hosts))

    def _save_locally(self, settings: Json) -> None:
        self._expect(self.places.project / LOCAL_FILE)
        with suppress(OSError):  # in a read-only project they last for this run
            self.changes.snapshots.disown(save_locally(self.places, settings))

    def _expect(self, path: Path) -> None:
        """Keep sandboxes from taking a protected file that the user has approved for the work of a command."""
        for each in (path, *path.parents):
            if each.name in PROTECTED and not os.path.lexists(each):
                from meles.sandbox.new_names import expect

                expect(self.places, real(each))

    def new_warnings(self) -> list[str]:
        """Return the warnings about the set-up that no earlier call has returned."""
        if self.parent:
            return []
        new = [warning for warning in dict.fromkeys(self._all_warnings()) if warning not in self._warnings_given]
        self._warnings_given.update(new)
        return new

    async def close(self) -> None:
        if self.started_session_id:
            await self.hooks.run("SessionEnd", ignore, reason="other")
        await self.hooks.close()
        await asyncio.gather(self.shell.close(), self.client.close(), self.servers.close())
        if self.shell.startup and not self.parent:
            await self.shell.startup.close()
        if self.is_subagent:
            self.changes.shells.remove(self.shell)
        else:
            self.sandbox.close()
        self.session.close()

    async def _before_edit(self, path: Path, emit: Emit) -> "AfterEdit | None":
        if self.settings.verify is False:
            return None
        from meles.engine.linting import Linting  # a session that edits nothing need not import this

        return await Linting(self.context, self.gate, self.linter_works, emit).before_edit(path)

    async def _load_skill(self, document: Document, args: str) -> str:
        from meles.engine.skills import load_for_the_model

        return await load_for_the_model(self, document, args)

    async def _run_subagent(self, definition: Document, prompt: str) -> str:
        from meles.engine.subagents import run_subagent

        return await run_subagent(self, definition, prompt)

    def _all_warnings(self) -> list[str]:
        warnings = [*self.config.warnings, *self.further_warnings]
        warnings += [str(unused) for unused in self.config.unused if unused.important]
        for file, keys in self.config.ignored.items():
            warnings.append(f"Ignored in {self.places.show(file)} until you run `meles trust`: {', '.join(keys)}.")
        for part in (self.session, self.toolbox, self.library, self.hooks, self.servers):
            warnings += part.warnings
        if self.policy.mode == "auto" and self.settings.sandbox.enabled is None and not self.sandbox.is_on:
            warnings.append(self.sandbox.describe())
        if self.shell.startup:
            warnings += self.shell.startup.warnings
        warnings += self.prompt.instructions.warnings.values()
        return warnings

    def _make_client(self) -> Client:
        if self.parent:
            return self.parent.client.for_subagent()
        last_model = self.session.model if self.host.resumes_model else ""
        return Client(self.settings, self.places, last_model, self.host.embedded_models, self.host.rate_limits)

    def _make_meter(self) -> Meter:
        def record(spent: Spent) -> None:
            self.session.add(spent)

        if self.parent:
            return Meter(within=self.parent.meter, record=record)
        return Meter(self.settings.max_budget_usd, within=self.host.meter, record=record)

    def _make_changes(self) -> Changes:
        if self.parent and self.is_subagent:
            self.parent.changes.shells.append(self.shell)
            return self.parent.changes
        return Changes(self.places, self.session, self.shell, [] if self.parent else self.policy.roots)

    def _make_servers(self) -> Servers:
        entries = {} if self.parent else self.settings.mcp_servers  # a child is given its parent's MCP tools
        return Servers(entries, self.places, self.shell.env, self.toolbox.update, can_ask=self.can_ask)

    async def _wait_for_servers(self) -> None:
        self.servers.start()
        await self.servers.wait_briefly()
