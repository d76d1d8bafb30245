"""Rules: `Tool` or `Tool(pattern)`, where the pattern is a path, a command, a domain or another target."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct
from msgspec.structs import replace

from meles.core.errors import UsageError
from meles.permissions.paths import Place, WorkspaceCopy, anchor_pattern, parse_path_pattern, real, within

__all__ = ["Place", "Rule", "Rules", "host", "real", "within"]

RULE_SYNTAX = r"(?s)(?P<tool>[\w.*-]+)(?:\((?P<pattern>.*\S.*)\))?"
WRITING_TOOLS = ("edit", "write", "multiedit", "notebookedit", "apply_patch")
READING_TOOLS = ("read", "grep", "glob")
# The aliases of those tools. Settings are read before the tools are, and a test keeps this list in step with them.
FILE_TOOL_ALIASES = (
    *("readfile", "read_file", "list_dir", "globsearch", "list_files", "grepsearch", "search"),
    *("writefile", "write_file", "editfile", "edit_file", "applypatch"),
)


class Rule(Struct):
    text: str
    tool: str  # lower case
    pattern: str = ""  # a rule without a pattern covers every call of its tool
    places: list[Place] = []  # what the pattern covers, if it is a path
    ignores_case: bool = False

    def is_about(self, tool: str) -> bool:
        """Return whether the rule applies to this tool. `mcp__SERVER` applies to each tool of that server."""
        tool = tool.lower()
        if "*" in self.tool:
            return fnmatchcase(tool, self.tool)
        if self.tool == tool:
            return True
        names_a_server = self.tool.startswith("mcp__") and self.tool.count("__") == 1
        return names_a_server and tool.startswith(f"{self.tool}__")

    def covers(self, path: Path) -> bool:
        return any(place.covers(path) for place in self.places)

    def matches_text(self, text: str) -> bool:
        r"""Match a command or other text: `*` is any text, `\*` is a star, and a final ` *` may match nothing."""
        pattern = self.pattern
        if self.ignores_case:
            pattern = pattern.lower()
            text = text.lower()
        if self.tool == "bash" and pattern.endswith(":*"):
            pattern = pattern.removesuffix(":*") + " *"
        # fnmatch has no escape character. It reads a special character literally inside brackets.
        pattern = re.sub(r"\\\*|[?\[]", lambda match: f"[{match[0][-1]}]", pattern)
        if fnmatchcase(text, pattern):
            return True
        return pattern.endswith(" *") and fnmatchcase(text, pattern.removesuffix(" *"))

    def matches_url(self, url: str) -> bool:
        return fnmatchcase(f"domain:{host(url)}", self.pattern.lower())

    def extended_to(self, copy: WorkspaceCopy) -> "Rule":
        """Return a rule that covers the same files, both in the workspace and in its copy."""
        copied = [place.in_copy(copy) for place in self.places]
        return replace(self, places=[*self.places, *copied])


class Rules:
    """One list of rules: the allow, ask or deny rules. Those that restrict are read broadly, and the rest narrowly."""

    def __init__(
        self, texts: Iterable[str], workspace: Path, home: Path, names: Mapping[str, str], *, restrict: bool
    ) -> None:
        self._workspace = workspace
        self._home = home
        self._tool_names = names  # from other names for a tool, in lower case, to its own
        self._restrict = restrict
        self.all: list[Rule] = []
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        """Add a rule, or raise UsageError if it is malformed."""
        try:
            self.all.append(self._parse(text))
        except (ValueError, re.error) as error:
            raise UsageError(f"Bad permission rule {text!r}: {error}") from None

    def _parse(self, text: str) -> Rule:
        match = re.fullmatch(RULE_SYNTAX, text.strip())
        if not match:
            raise ValueError("write Tool or Tool(pattern), such as Bash(npm test *)")
        tool = self._tool_names.get(match["tool"].lower(), match["tool"]).lower()
        pattern = match["pattern"] or ""
        rule = Rule(match[0], tool, pattern)

        if pattern and tool in READING_TOOLS + WRITING_TOOLS:
            rule.places = parse_path_pattern(pattern, self._workspace, self._home, restrict=self._restrict)
            if tool in WRITING_TOOLS:
                rule.tool = "edit"
        elif pattern in ("*", ":*"):
            rule.pattern = ""
        elif tool in ("agent", "skill") and self._restrict:
            rule.ignores_case = True  # as the names of subagent types and skills do
        elif pattern and tool == "webfetch" and not re.fullmatch(r"domain:[^\s/]+", pattern):
            raise ValueError("write WebFetch(domain:HOST)")
        return rule

    def of(self, *tools: str) -> list[Rule]:
        """Return the rules that are about any of these tools."""
        return [rule for rule in self.all if any(rule.is_about(tool) for tool in tools)]

    def find_for_path(self, tools: Iterable[str], *paths: Path) -> Rule | None:
        """Return the first rule about these tools that covers any of the paths."""
        for rule in self.of(*tools):
            if not rule.pattern or any(rule.covers(path) for path in paths):
                return rule
        return None

    def find_for_target(self, tool: str, *targets: str) -> Rule | None:
        """Return the first rule about this tool that matches any of the commands, URLs or other targets."""
        for rule in self.of(tool):
            matches = rule.matches_url if tool.lower() == "webfetch" else rule.matches_text
            if not rule.pattern or any(matches(target) for target in targets):
                return rule
        return None


def anchor_rule(text: str, folder: Path, workspace: Path, *, restrict: bool) -> list[str]:
    """Return rules that cover, for a workspace below `folder`, what this one covers in that folder."""
    match = re.fullmatch(RULE_SYNTAX, text.strip())
    if not match or not match["pattern"]:
        return [text]
    if match["tool"].lower() not in READING_TOOLS + WRITING_TOOLS + FILE_TOOL_ALIASES:
        return [text]
    patterns = anchor_pattern(match["pattern"], folder, workspace, restrict=restrict)
    return [f"{match['tool']}({pattern})" for pattern in patterns]


def host(url: str) -> str:
    """Return a URL's host name in lower case, or an empty string if it has none."""
    url = url.strip().replace("\\", "/")  # browsers read a backslash as a slash
    try:
        name = urlsplit(url).hostname or ""
    except ValueError:
        return ""
    return unquote(name).lower().rstrip(".")
