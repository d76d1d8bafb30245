"""Finds the linters that a project has set up for a file, and reads which errors an edit has added."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from meles.proof.checks import Exit
from meles.proof.project import Project, self_and_ancestors


class LintError(Struct, frozen=True):
    line: int
    message: str  # with the name of the rule
    source: str = ""  # the text of the line


class LintReport(Struct, frozen=True):
    errors: list[LintError]
    is_cut_short: bool = False  # the linter stopped early, as at a syntax error, so there may be more


class Linter(ABC):
    """A `folder` is relative to the project's root, and a `file` to the folder."""

    name: str
    suffixes: tuple[str, ...]
    builds_cache = False  # its first run takes much longer than the rest

    @abstractmethod
    def is_configured(self, project: Project, folder: str) -> bool:
        """Return whether this very folder holds a configuration for the linter."""

    @abstractmethod
    def options(self, cache: Path) -> list[str]:
        """Return options with which it writes only to `cache`, whatever the project's configuration says."""

    @abstractmethod
    def read(self, ended: Exit, file: str) -> LintReport | None:
        """Return the errors in the file, or None if the linter did not do its job."""

    def covers(self, project: Project, folder: str, file: str) -> bool:
        """Return whether the project checks this file. Most linters can be left to decide that."""
        return True

    def installed_path(self, project: Project, folder: str) -> str | None:
        """Return where the project's environment would have the program. `uv run` is no way: it may install things."""
        from meles.proof.runners.python import find_environment

        bin_folder = find_environment(project, folder).bin_folder
        return os.path.join(bin_folder, self.name) if bin_folder else None


class RuffLocation(Struct):
    row: int


class RuffMessage(Struct):
    code: str | None
    message: str
    location: RuffLocation


class Ruff(Linter):
    name = "ruff"
    suffixes = (".py", ".pyi")

    def is_configured(self, project: Project, folder: str) -> bool:
        has_own_file = project.has_any(folder, {"ruff.toml", ".ruff.toml"})
        return has_own_file or _tool_table(project, folder, "ruff") is not None

    def options(self, cache: Path) -> list[str]:
        no_writing = ["--no-fix", "--no-fix-only", "--no-cache"]
        return ["check", *no_writing, "--force-exclude", "--quiet", "--output-format=json"]

    def read(self, ended: Exit, file: str) -> LintReport | None:
        if ended.status not in (0, 1):
            return None
        try:
            messages = msgspec.json.decode(ended.output, type=list[RuffMessage])
        except msgspec.DecodeError:
            return None
        errors = [LintError(each.location.row, _with_rule(each.message, each.code)) for each in messages]
        has_syntax_error = any(each.code in (None, "invalid-syntax", "E999") for each in messages)  # by version
        return LintReport(errors, has_syntax_error)


class MypyScope(Struct):
    """The settings that say which files mypy checks."""

    files: str | list[str] = []
    packages: str | list[str] = []
    modules: str | list[str] = []
    exclude: str | list[str] = []

    def includes(self, file: str) -> bool:
        excluded = [self.exclude] if isinstance(self.exclude, str) else self.exclude
        if any(re.search(pattern.strip(), file) for pattern in excluded if pattern):
            return False
        patterns = []
        for path in _as_list(self.files):
            relative = path.replace("$MYPY_CONFIG_FILE_DIR", ".")
            patterns.append(os.path.normpath(f"/{relative}"))
        for module in _as_list(self.packages) + _as_list(self.modules):
            path = module.replace(".", "/")
            patterns += [f"**/{path}/", f"**/{path}.py"]
        if not patterns or "/" in patterns:
            return True
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(patterns).match_file(file)


class Mypy(Linter):
    name = "mypy"
    suffixes = (".py", ".pyi")
    builds_cache = True

    ERROR = r"(?m)^(?P<file>.+?):(?P<line>\d+)(?::\d+)*: error: (?P<message>.*)"
    STOPPED_EARLY = 2

    def is_configured(self, project: Project, folder: str) -> bool:
        return self._settings(project, folder) is not None

    def covers(self, project: Project, folder: str, file: str) -> bool:
        """mypy checks any file that it is given, even one that its configuration leaves out."""
        try:
            return msgspec.convert(self._settings(project, folder), MypyScope).includes(file)
        except (ValueError, re.error):
            return True  # mypy will say what is wrong with the settings

    def options(self, cache: Path) -> list[str]:
        no_writing = [f"--cache-dir={cache}", "--junit-xml=", "--no-install-types", "--interactive"]
        return [*no_writing, "--no-pretty", "--hide-absolute-path", "--no-error-summary"]

    def read(self, ended: Exit, file: str) -> LintReport | None:
        matches = list(re.finditer(self.ERROR, ended.output))
        has_crashed = ended.status != 0 and not matches
        if ended.status is None or has_crashed or "INTERNAL ERROR" in ended.output:
            return None
        errors = []
        for match in matches:
            if os.path.normpath(match["file"]) == file:  # it reports on the imported modules too
                errors.append(LintError(int(match["line"]), match["message"]))
        return LintReport(errors, ended.status == self.STOPPED_EARLY)

    def _settings(self, project: Project, folder: str) -> dict[str, Any] | None:
        """Return the section that mypy would read in this folder."""
        candidates = [
            _ini_section(project, folder, "mypy.ini", "mypy"),
            _ini_section(project, folder, ".mypy.ini", "mypy"),
            _tool_table(project, folder, "mypy"),
            _ini_section(project, folder, "setup.cfg", "mypy"),
        ]
        return next((settings for settings in candidates if settings is not None), None)


class EslintMessage(Struct, rename="camel"):
    message: str
    rule_id: str | None = None
    line: int = 1
    fatal: bool = False


class EslintFile(Struct):
    messages: list[EslintMessage]


class Eslint(Linter):
    name = "eslint"
    suffixes = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte")

    CONFIG_FILE = r"eslint\.config\.[cm]?[jt]s|\.eslintrc(\.(c?js|json|ya?ml))?"

    def is_configured(self, project: Project, folder: str) -> bool:
        return any(re.fullmatch(self.CONFIG_FILE, name) for name in project.names(folder))

    def installed_path(self, project: Project, folder: str) -> str | None:
        path = project.find_upward(folder, "node_modules/.bin/eslint")
        return os.path.relpath(project.root / path, project.root / folder) if path else None

    def options(self, cache: Path) -> list[str]:
        # A run without --cache deletes the cache file, which by default is the project's own.
        return ["--quiet", "--format=json", f"--cache-location={cache}"]

    def read(self, ended: Exit, file: str) -> LintReport | None:
        if ended.status not in (0, 1):
            return None
        for line in ended.output.split("\n"):  # Node and plugins print warnings around the report
            try:
                files = msgspec.json.decode(line, type=list[EslintFile])
            except msgspec.DecodeError:
                continue
            messages = files[0].messages if files else []
            errors = [LintError(each.line, _with_rule(each.message, each.rule_id)) for each in messages]
            return LintReport(errors, any(each.fatal for each in messages))
        return None


LINTERS = (Ruff(), Mypy(), Eslint())


class LintJob(Struct, frozen=True):
    """A linter that is set up for a file. It runs in `folder`, to which `program` and `file` are relative."""

    linter: Linter
    folder: Path
    program: str
    file: str

    def command(self, cache: Path) -> str:
        own_cache = cache / self.linter.name
        return shlex.join([self.program, *self.linter.options(own_cache), f"./{self.file}"])

    def read(self, ended: Exit) -> LintReport | None:
        """Return the report of a run that has just ended, or None if the linter did not do its job."""
        report = self.linter.read(ended, self.file)
        if report is None:
            return None
        text = Project(self.folder, {}).read(self.file)
        sources = dict(enumerate(text.split("\n"), start=1))
        errors = [LintError(each.line, each.message, sources.get(each.line, "").strip()) for each in report.errors]
        return LintReport(errors, report.is_cut_short)


def find_jobs(project: Project, path: str) -> list[LintJob]:
    """Return a job for each linter that is configured for this file of the project, and installed."""
    jobs = []
    for linter in LINTERS:
        if path.endswith(linter.suffixes) and (job := _find_job(linter, project, path)):
            jobs.append(job)
    return jobs


def added_errors(before: LintReport, after: LintReport) -> list[LintError]:
    """Return the errors that an edit has added, wherever it has moved the old ones."""
    if before.is_cut_short and not after.is_cut_short:
        return []  # these may all have been there, behind the syntax error
    # Pairing by the line's text first tells which of several errors with one message is the new one.
    old, new = _unpaired(before.errors, after.errors, lambda error: (_without_line_numbers(error), error.source))
    _, new = _unpaired(old, new, _without_line_numbers)
    return new


def _unpaired(
    old: list[LintError], new: list[LintError], key: Callable[[LintError], Hashable]
) -> tuple[list[LintError], list[LintError]]:
    """Pair old and new errors that have the same key, and return what is left of each list."""

    def subtract(errors: list[LintError], others: list[LintError]) -> list[LintError]:
        available = Counter(map(key, others))
        left = []
        for error in errors:
            if available[key(error)]:
                available[key(error)] -= 1
            else:
                left.append(error)
        return left

    return subtract(old, new), subtract(new, old)


def _without_line_numbers(error: LintError) -> str:
    """Some messages name another line, as in "already defined on line 3"."""
    return re.sub(r"\bline \d+", "line", error.message)


def _find_job(linter: Linter, project: Project, path: str) -> LintJob | None:
    for folder in self_and_ancestors(os.path.dirname(path)):
        if linter.is_configured(project, folder):
            file = os.path.relpath(project.root / path, project.root / folder)
            program = _find_program(linter, project, folder)
            if program and linter.covers(project, folder, file):
                return LintJob(linter, project.root / folder, program, file)
            return None
    return None


def _find_program(linter: Linter, project: Project, folder: str) -> str | None:
    path = linter.installed_path(project, folder)
    if path and project.exists(os.path.join(folder, path)):
        return path
    return linter.name if project.has_program(linter.name) else None


def _tool_table(project: Project, folder: str, tool: str) -> dict[str, Any] | None:
    text = project.read(os.path.join(folder, "pyproject.toml"))
    if tool not in text:
        return None
    import tomllib

    try:
        table = tomllib.loads(text)["tool"][tool]
    except (tomllib.TOMLDecodeError, KeyError, TypeError):
        return None
    return table if isinstance(table, dict) else None


def _ini_section(project: Project, folder: str, name: str, section: str) -> dict[str, Any] | None:
    text = project.read(os.path.join(folder, name))
    if section not in text:
        return None
    import configparser

    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
        return dict(parser.items(section))
    except configparser.Error:
        return None


def _as_list(value: str | list[str]) -> list[str]:
    """Return the items of a mypy setting, which is a list or a string with commas."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _with_rule(message: str, rule: str | None) -> str:
    return f"{message} [{rule}]" if rule else message
