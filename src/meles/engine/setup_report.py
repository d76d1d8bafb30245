"""The set-up, file by file: what Meles takes from each, and what it does not and why. Nothing is run."""

import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from meles.config.layers import Config
from meles.core.errors import ToolError, UsageError
from meles.core.messages import Json
from meles.core.places import Places
from meles.core.text import count, one_line, printable
from meles.core.unused import Unused
from meles.engine.hooks.definitions import HookReader
from meles.engine.instructions import Instructions
from meles.engine.limits import ToolLists
from meles.engine.subagents import PARENT_ONLY_TOOLS
from meles.engine.tool_context import new_toolbox
from meles.library.documents import Document
from meles.library.keys import is_for_the_model, is_read_only, unused_keys
from meles.library.library import Library, look_up, qualified_name
from meles.library.trust import waits_for_trust
from meles.mcp.entry import unknown_keys
from meles.permissions.policy import Policy
from meles.permissions.rules import Rule, Rules
from meles.tools.toolbox import is_mcp_name
from meles.workspace.repository import possible_packages, project_folders

COMMON_FROM = 4  # what is said of this many files is said once
IMPORT_IT = "to use it, import it from AGENTS.md with @PATH"
# Files of other agents that Meles does not read, each with what to do about it.
UNREAD_IN_PROJECT = {
    ".codex/config.toml": "put its settings and MCP servers in .meles/settings.json",
    ".codex/rules": "write its rules as `permissions` in .meles/settings.json",
    ".codex/hooks.json": "copy its `hooks` to .meles/settings.json",
    ".codex/agents": "write each subagent as .meles/agents/NAME.md",
    ".codex/skills": "move the skills to .agents/skills",
    ".claude/output-styles": "put the text in `appendSystemPrompt`",
    ".claude/workflows": "Meles has nothing like it",
    ".cursor/rules": "save each rule as .meles/rules/NAME.md",
    ".cursorignore": "write its patterns as Read deny rules",
    ".cursorrules": IMPORT_IT,
    ".github/copilot-instructions.md": IMPORT_IT,
    "GEMINI.md": IMPORT_IT,
}
UNREAD_AT_HOME = {
    ".claude.json": "add its MCP servers with `meles mcp add`",
    ".claude/plugins": "add each plugin with /plugin add",
    ".codex/config.toml": "put its settings and MCP servers in Meles's own settings",
    ".codex/rules": "write its rules as `permissions` in Meles's own settings",
    ".codex/prompts": "copy the files to the `commands` folder of MELES_HOME",
}


class FileReport(Struct):
    file: Path
    taken: list[str] = []
    not_taken: list[str] = []  # each says what, and why


def report_on_setup(places: Places, config: Config, built_in_commands: Collection[str]) -> list[FileReport]:
    survey = _Survey(places, config, built_in_commands)
    survey.add_settings()
    survey.add_instructions()
    survey.add_library()
    survey.add_unread_files()
    return list(survey.reports.values())


def describe_setup(reports: list[FileReport], places: Places) -> str:
    if not reports:
        return "The set-up has no files: no settings, instructions, skills, commands, subagents or plugins."
    times = Counter(text for report in reports for text in report.not_taken)
    common = [text for text in times if times[text] >= COMMON_FROM]
    lines = [f"The set-up has {count(len(reports), 'file')}. A ! marks what Meles does not use."]
    # The last lines stay on the screen, so the files with a mark go there.
    for report in sorted(reports, key=lambda report: any(text not in common for text in report.not_taken)):
        lines.append(f"{_shown(report.file, places)}: {'; '.join(report.taken) or 'nothing is taken'}")
        lines += [f"    ! {text}" for text in report.not_taken if text not in common]
    if common:
        lines.append("Several files have each of these. `meles doctor --json` names them.")
        lines += [f"    ! {text} ({times[text]} files)" for text in common]
    return "\n".join(printable(line.replace("\n", " ")) for line in lines)


def _shown(file: Path, places: Places) -> str:
    if not file.is_relative_to(places.workspace) and file.is_relative_to(places.user_home):
        return f"~/{file.relative_to(places.user_home)}"
    return places.show(file)


class _Survey:
    def __init__(self, places: Places, config: Config, built_in_commands: Collection[str]) -> None:
        self._places = places
        self._config = config
        self._built_in_commands = built_in_commands
        self._toolbox = new_toolbox(config.settings, can_ask=True)
        self._policy = Policy.of(places, config.settings.permissions, self._toolbox.names)
        self._packages = possible_packages(places.workspace)
        self.reports: dict[Path, FileReport] = {}

    def add_settings(self) -> None:
        config = self._config
        for file, layer in config.layers.items():
            if layer or os.path.isfile(file):
                self._add_layer(self._report(file), layer)
        for file, keys in config.ignored.items():
            self._report(file).not_taken.append(f"{', '.join(keys)}: these wait for `meles trust`")
        self._add_unused(config.unused)

    def add_instructions(self) -> None:
        instructions = Instructions(self._places, self._policy, self._config.settings.excluded_instructions)
        for file in instructions.standing():
            self._report(file).taken.append("instructions")
        for package in self._packages:
            instructions.warn_of_settings(package)
            for file in instructions.in_package(package):
                if file not in self.reports:
                    self._report(file).taken.append(f"instructions, once work reaches {self._places.show(package)}")
        for rule in instructions.rules:
            assert rule.document.path
            report = self._report(Path(os.path.realpath(rule.document.path)))
            if rule.globs:
                report.taken.append(f"instructions for {', '.join(rule.globs)}")
            report.not_taken += map(_explain, unused_keys(rule.document))
        for file, why in (instructions.left_out | instructions.warnings).items():
            self._report(file).not_taken.append(why)

    def add_library(self) -> None:
        library = Library(self._places, self._policy.hides)
        library.reach(self._packages)
        for document in library.documents:
            assert document.path
            report = self._report(document.path)
            if document.kind == "subagent":
                self._add_subagent(report, document, library)
            else:
                self._add_skill_or_command(report, document, library)
            if document.scope == "project" and document.home in self._packages:
                report.taken.append(f"offered once work reaches {self._places.show(document.home)}")
            self._add_tool_lists(report, document)
            reader = HookReader(self._places, self._toolbox.names)
            reader.read_document(document, trusted=self._config.trusting or not waits_for_trust(document, self._places))
            _add_hooks(report, reader)
        self._add_unused(library.unused)

    def add_unread_files(self) -> None:
        places = self._places
        unread: dict[Path, str] = {}
        for folder in project_folders(places.workspace, places.user_home):
            unread |= {folder / name: advice for name, advice in UNREAD_IN_PROJECT.items()}
        unread |= {places.user_home / name: advice for name, advice in UNREAD_AT_HOME.items()}
        for file, advice in unread.items():
            if os.path.exists(file) and Path(os.path.realpath(file)) not in self.reports:
                self._report(file).not_taken.append(f"Meles does not read it: {advice}")

    def _report(self, file: Path) -> FileReport:
        return self.reports.setdefault(file, FileReport(file))

    def _add_unused(self, unused: list[Unused]) -> None:
        for each in unused:
            self._report(each.file).not_taken.append(_explain(each))

    def _add_layer(self, report: FileReport, layer: Json) -> None:
        for key, value in layer.items():
            if key == "permissions":
                self._add_permissions(report, value)
            elif key == "hooks":
                reader = HookReader(self._places, self._toolbox.names)
                reader.read(value)
                _add_hooks(report, reader)
            elif key == "mcpServers":
                self._add_servers(report, value)
            elif key == "env":
                self._add_variables(report, value)
            else:
                report.taken.append(key)

    def _add_permissions(self, report: FileReport, permissions: Json) -> None:
        for name, value in permissions.items():
            if name not in ("allow", "ask", "deny"):
                report.taken.append(name)
            elif value:
                rules = Rules(
                    value, self._places.workspace, self._places.user_home, self._toolbox.names, restrict=False
                )
                about_no_tool = [rule.text for rule in rules.all if not self._has_tool_for(rule)]
                if usable := len(rules.all) - len(about_no_tool):
                    report.taken.append(count(usable, f"{name} rule"))
                if about_no_tool:
                    report.not_taken.append(f"{', '.join(about_no_tool)} in `{name}`: Meles has no such tool")

    def _has_tool_for(self, rule: Rule) -> bool:
        return is_mcp_name(rule.tool) or any(map(rule.is_about, self._toolbox.names))

    def _add_servers(self, report: FileReport, entries: Json) -> None:
        for name, entry in entries.items():
            if name in self._config.settings.disabled_mcp_servers:
                report.not_taken.append(f"the MCP server {name}: the settings disable it")
                continue
            report.taken.append(f"the MCP server {name}")
            report.not_taken += [
                f"`{key}` of the server {name}: a server has no such key" for key in unknown_keys(entry)
            ]

    def _add_variables(self, report: FileReport, variables: Json) -> None:
        report.taken.append(f"{count(len(variables), 'variable')} for commands")
        for_the_agent = [name for name in variables if name.startswith(("ANTHROPIC_", "CLAUDE_", "OPENAI_", "MELES_"))]
        if for_the_agent:
            report.not_taken.append(f"{', '.join(for_the_agent)}: `env` does not configure Meles itself")

    def _add_skill_or_command(self, report: FileReport, document: Document, library: Library) -> None:
        name = document.name
        if not document.flag("user-invocable", True):
            report.taken.append(f"the {document.kind} {name}, for the model only")
        elif document.kind == "command" and name in library.skills:
            report.not_taken.append(f"the command: a skill is also named {name}")
        elif name in self._built_in_commands:
            report.taken.append(f"the {document.kind} /{qualified_name(document)}")
            report.not_taken.append(f"the name /{name}: a built-in command has it")
        else:
            report.taken.append(f"the {document.kind} /{name}")
        if not is_for_the_model(document):
            report.taken.append("kept from the model")

    def _add_subagent(self, report: FileReport, document: Document, library: Library) -> None:
        tool_lists = ToolLists(document)
        taken = f"the subagent {document.name}"
        if tool_lists.allowed is not None:
            kept = tool_lists.kept_names(self._toolbox)
            if "*" not in tool_lists.allowed:
                report.not_taken += [f"{name}: no subagent has this tool" for name in sorted(kept & PARENT_ONLY_TOOLS)]
            names = sorted(kept - PARENT_ONLY_TOOLS)
            names += [entry for entry in tool_lists.allowed if is_mcp_name(entry)]
            taken += f", with {one_line(', '.join(names)) or 'no tools'}"
        elif tool_lists.forbidden:
            taken += f", without {one_line(', '.join(tool_lists.forbidden))}"
        report.taken.append(taken)
        if is_read_only(document):
            report.taken.append("read-only")
        skills = {name: skill for name, skill in library.skills.items() if is_for_the_model(skill)}
        for name in document.words("skills"):
            try:
                look_up(skills, name, "skill")
            except ToolError:
                report.not_taken.append(f"{name} in `skills`: the model has no such skill")

    def _add_tool_lists(self, report: FileReport, document: Document) -> None:
        tool_lists = ToolLists(document)
        report.not_taken += [f"{name}: Meles has no such tool" for name in tool_lists.unknown(self._toolbox)]
        try:
            tool_lists.limit(self._places, self._toolbox)
        except UsageError as error:
            report.not_taken.append(f"it cannot be run. {error}")


def _explain(unused: Unused) -> str:
    return f"{unused.what}: {unused.why}"


def _add_hooks(report: FileReport, reader: HookReader) -> None:
    events = [hook.event for hook in reader.hooks if hook.handler]
    if events:
        report.taken.append(f"{count(len(events), 'hook')} ({', '.join(dict.fromkeys(events))})")
    report.not_taken += [*reader.warnings, *reader.remarks]
