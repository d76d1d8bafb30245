"""Keeps the native runtime's model up to date: a frozen prefix, then a note for each thing that changes."""

from pathlib import Path

from meles.core.messages import Message, Note, Prefix, ToolSpec
from meles.core.text import one_line
from meles.engine import small_models
from meles.engine.instructions import MAX_CHARACTERS, Instructions
from meles.engine.prompt_text import ROLE, current_facts, describe_git_status, quote_server, system_prompt
from meles.library.documents import Document
from meles.mcp.servers import Servers
from meles.permissions.paths import real
from meles.providers.habits import is_small, is_trained_on_patches
from meles.providers.models import Model
from meles.tools.bash import describe_status, shell_status
from meles.tools.context import MAX_OUTPUT_CHARACTERS, Context
from meles.tools.skill import model_skills
from meles.tools.toolbox import is_mcp_name
from meles.workspace.git_status import GitStatusReader

MAX_CATALOGUE_CHARACTERS = 16_000


class SystemPrompt:
    def __init__(self, context: Context, servers: Servers) -> None:
        self._context = context
        self.servers = servers  # those that this agent's MCP tools come from
        self.instructions = Instructions(context.places, context.policy, context.settings.excluded_instructions)
        self._window = 0  # of the model in this turn
        self.git: GitStatusReader | None = None  # read once for each session that is opened
        self._git_note = ""

    async def read_git(self) -> None:
        self.git = self.git or GitStatusReader(self._context.places)
        await self.git.wait_briefly()

    def forget_git(self) -> None:
        self.git = None
        self._git_note = ""

    def prefix(self, model: Model) -> Prefix:
        """Return the session's prefix, or a new one if the user has asked for other tools or another system prompt."""
        context = self._context
        settings = context.settings
        frozen = context.session.prefix
        tools = self._tools_for(model)
        if frozen:
            has_same_tools = [spec.name for spec in frozen.tools] == [spec.name for spec in tools]
            has_same_text = settings.system_prompt in frozen.system and settings.append_system_prompt in frozen.system
            if has_same_tools and has_same_text:
                return frozen
        role = small_models.ROLE if is_small(model, settings) else ROLE
        return Prefix(system_prompt(settings, context.policy, self.instructions.standing().values(), role), tools)

    def _tools_for(self, model: Model) -> list[ToolSpec]:
        context = self._context
        if not is_small(model, context.settings):
            return context.toolbox.specs_to_send(model.window, prefers_patch=is_trained_on_patches(model))
        set_up_by_user = ["Skill"] if model_skills(context) else []
        if context.settings.mcp_servers:
            set_up_by_user += ["ToolSearch", "UseTool"]
        return context.toolbox.specs_for_small_model(set_up_by_user)

    def before_turn(self, model: Model) -> None:
        context = self._context
        window = model.window
        context.output_limit = min(MAX_OUTPUT_CHARACTERS, window // 2)
        self.instructions.limit = min(MAX_CHARACTERS, window // 2)

        prefix = self.prefix(model)
        if prefix is context.session.prefix:
            self._tell_instructions(self.instructions.standing())
        else:
            context.session.add(prefix)

        self._window = window
        self._tell_catalogues()
        self.before_step()

    def before_step(self) -> None:
        context = self._context
        context.session.tell(current_facts(context.policy, context.sandbox), "facts")
        self._tell_git_status()
        self._tell_deferred_tools()
        self._tell_server_instructions()
        self.tell_ended_jobs()

    def after_file(self, path: Path) -> None:
        path = real(path)
        packages = self.instructions.packages_around(path)
        self._tell_instructions(self.instructions.near(path, packages))
        for package in packages:
            self.instructions.warn_of_settings(package)
        if self._context.library.reach(packages) and self._window:
            self._tell_catalogues()

    def tell_ended_jobs(self) -> None:
        for number, job in self._context.shell.newly_ended().items():
            text = f"Job {number} ({one_line(job.text)}) ended: {describe_status(job)}.\n{job.output.tail()}"
            self._context.session.add(Message("user", [Note(text.strip(), shell=shell_status(job, number))]))

    def _tell_git_status(self) -> None:
        if not self._git_note and self.git and self.git.status:
            self._git_note = describe_git_status(self.git.status, self._context.policy)
        if self._git_note:
            self._context.session.tell(self._git_note, "git")

    def _sent_tool_names(self) -> list[str]:
        prefix = self._context.session.prefix
        return [spec.name for spec in prefix.tools] if prefix else []

    def _tell_deferred_tools(self) -> None:
        context = self._context
        sent = self._sent_tool_names()
        deferred = [name for name in context.toolbox.tools if name not in sent]
        if "ToolSearch" not in sent or not deferred:
            return
        findable = [name for name in deferred if not is_mcp_name(name)]
        findable += [f"the tools of the MCP server {name}" for name in context.settings.mcp_servers]
        context.session.tell(f"ToolSearch can find: {one_line(', '.join(findable), 1500)}.", "tools")

    def _tell_catalogues(self) -> None:
        context = self._context
        users_agents = {name: agent for name, agent in context.library.agents.items() if agent.path}
        self._tell_catalogue("Skill", "Skills", model_skills(context), self._window)
        self._tell_catalogue("Agent", "More subagent types", users_agents, self._window)

    def _tell_server_instructions(self) -> None:
        """Pass on what each MCP server says about using it, if this agent has any of its tools."""
        context = self._context
        for server in self.servers.all:
            has_tools = any(tool.name in context.toolbox.tools for tool in server.tools)
            if has_tools and server.instructions.strip():
                note = quote_server(server.name, server.instructions, self._window // 8)
                context.session.tell(note, f"mcp:{server.name}")

    def _tell_catalogue(self, tool: str, heading: str, documents: dict[str, Document], window: int) -> None:
        """List the documents that a tool can use. The more there are, the less is said of each."""
        session = self._context.session
        if tool not in self._sent_tool_names():
            return
        if documents:
            width = max(40, min(window // 8, MAX_CATALOGUE_CHARACTERS) // len(documents))
            lines = [f"- {name}: {one_line(document.description, width)}" for name, document in documents.items()]
            session.tell("\n".join([f"{heading}, for the {tool} tool:", *lines]), tool)
        elif tool in session.notes:
            session.tell(f"{heading}, for the {tool} tool: none.", tool)

    def _tell_instructions(self, files: dict[Path, str]) -> None:
        session = self._context.session
        system = session.prefix.system if session.prefix else ""
        for path, text in files.items():
            if str(path) in session.notes or text not in system:
                session.tell(text, str(path))
