"""Finds skills, commands and subagents. The project's win over the user's, and those over a plugin's."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from meles.core.errors import ToolError
from meles.core.places import Places
from meles.core.unused import Unused
from meles.library.documents import MAX_DOCUMENT_BYTES, Document, read_document
from meles.library.keys import unused_keys
from meles.library.plugins import installed, plugin_variables, with_variables
from meles.workspace.files import read_text
from meles.workspace.repository import project_folders

Kind = Literal["skill", "command", "subagent"]
Scope = Literal["user", "project", "plugin"]

FOLDERS = (".claude", ".agents", ".meles")
KINDS: dict[str, Kind] = {"skills": "skill", "commands": "command", "agents": "subagent"}
MAX_DEPTH = 5
MAX_NAME_LENGTH = 64
MAX_NAMES_IN_ERROR = 60
EXPLICIT_ONLY = r"""(?im)^\s*allow_implicit_invocation\s*:\s*["']?false"""  # in Codex's `agents/openai.yaml`
REPORT = "You work for another agent, which sees only your last message. Make that a short, complete report."
BUILT_IN = [
    Document("general", "Any task, with every tool", REPORT, aliases=["general-purpose"]),
    Document(
        "explore",
        "Finds and reads code; changes nothing",
        f"You search and read code, and change nothing. Give exact paths and lines. {REPORT}",
        fields={"tools": "Read, Glob, Grep, codegraph_explore"},
    ),
]


class Contents(Struct):
    """What one reading of the folders has found."""

    skills: dict[str, Document] = {}
    commands: dict[str, Document] = {}
    agents: dict[str, Document] = field(default_factory=lambda: {agent.name: agent for agent in BUILT_IN})
    warnings: list[str] = []
    unused: list[Unused] = []
    roots: set[Path] = set()


class Library:
    """It reads the folders when it is first asked, and again at each `load`."""

    def __init__(self, places: Places, hides: Callable[[Path], bool]) -> None:
        self._places = places
        self._hides = hides
        self._packages: list[Path] = []  # the folders with files of their own that work has reached

    @cached_property
    def _contents(self) -> Contents:
        self.load()  # which sets this attribute
        return self._contents

    @property
    def skills(self) -> dict[str, Document]:
        return self._contents.skills

    @property
    def commands(self) -> dict[str, Document]:
        return self._contents.commands

    @property
    def agents(self) -> dict[str, Document]:
        return self._contents.agents

    @property
    def warnings(self) -> list[str]:
        return self._contents.warnings

    @property
    def unused(self) -> list[Unused]:
        return self._contents.unused

    def load(self) -> None:
        """Read every document again. A later one replaces an earlier one of the same name."""
        places = self._places
        self._contents = Contents()
        for plugin in installed(places):
            self.load_plugin(plugin)
        for root in (places.user_home / ".claude", places.user_home / ".agents", places.user_home / ".codex"):
            self._load_root(root, "user")
        self._load_root(places.state, "user")
        for folder in [*project_folders(places.workspace, places.user_home), *self._packages]:
            for name in FOLDERS:
                self._load_root(folder / name, "project")

    def reach(self, folders: Iterable[Path]) -> bool:
        """Add the documents of the packages in these folders. Return whether any package was new."""
        count_before = len(self._packages)
        for folder in folders:
            if folder not in self._packages and any(os.path.isdir(folder / name) for name in FOLDERS):
                self._packages.append(folder)
                for name in FOLDERS:
                    self._load_root(folder / name, "project")
        return len(self._packages) > count_before

    @property
    def documents(self) -> list[Document]:
        """Every skill, command and subagent type that comes from a file."""
        every = [*self.skills.values(), *self.commands.values(), *self.agents.values()]
        return [document for document in every if document.path]

    def load_plugin(self, plugin: Path) -> None:
        from meles.library.manifest import Manifest

        manifest = Manifest(plugin)
        self._note(manifest.unused())
        for key, kind in KINDS.items():
            for location in manifest.locations(key):
                for document in self._read_all(location, kind, "plugin", plugin):
                    document.name = f"{plugin.name}:{document.name}"
                    document.aliases = [f"{plugin.name}:{alias}" for alias in document.aliases]
                    document.body = with_variables(document.body, plugin_variables(plugin))
                    self._add(document)

    def _load_root(self, root: Path, scope: Scope) -> None:
        if root in self._contents.roots:  # the workspace may be the home folder
            return
        self._contents.roots.add(root)
        for folder in _entries(root):
            if kind := KINDS.get(folder.name.lower()):
                for document in self._read_all(folder, kind, scope, root.parent):
                    self._add(document)

    def _add(self, document: Document) -> None:
        assert document.path and document.home
        documents = {"skill": self.skills, "command": self.commands, "subagent": self.agents}[document.kind]
        earlier = documents.get(document.name)
        if earlier and earlier.path and os.path.realpath(earlier.path) == os.path.realpath(document.path):
            return  # one folder is often a link to another
        if earlier and earlier.home != document.home and document.home in self._packages:
            document.name = f"{_clean(document.home.name)}:{document.name}"  # the rest of the project keeps its own
        elif earlier and earlier.path:
            replacement = self._places.show(document.path)
            self._note([Unused(earlier.path, f"the {document.kind}", f"{replacement} has the same name")])
        documents[document.name] = document
        self._note(unused_keys(document))

    def _note(self, unused: Iterable[Unused]) -> None:
        for each in unused:
            self.unused.append(each)
            if each.important:
                self.warnings.append(str(each))

    def _read_all(self, location: Path, kind: Kind, scope: Scope, home: Path) -> Iterator[Document]:
        """Yield the documents in a folder, or the one in a file."""
        is_file = os.path.isfile(location)
        for path in [location] if is_file else find_documents(location, skills=kind == "skill"):
            file_name = _name_from_path(path, location.parent if is_file else location, kind)
            document = self._read(path, file_name)
            if not document:
                continue
            document.kind = kind
            document.scope = scope
            document.home = home
            given_name = document.text("name") if kind != "command" else ""  # a command is named after its file
            document.name = _clean(given_name or file_name)
            other_names = {_clean(file_name), document.name.replace(".", "-")}
            document.aliases = sorted(other_names - {document.name})
            if kind == "skill" and _is_explicit_only(path):
                document.fields["disablemodelinvocation"] = "true"
            yield document

    def _read(self, path: Path, name: str) -> Document | None:
        """Return the document, or note a warning and return None."""
        try:
            if self._hides(path) or not os.path.realpath(path).lower().endswith(".md"):
                raise ToolError("it is under a Read deny rule, or links to a file that is not Markdown.")
            return read_document(path, name)
        except OSError as error:
            reason = error.strerror
        except ToolError as error:
            reason = str(error)
        self.warnings.append(f"Skipped {self._places.show(path)}: {reason}")
        self.unused.append(Unused(path, "the file", str(reason)))
        return None


def look_up(documents: dict[str, Document], name: str, kind: str) -> Document:
    """Return the document with this name or alias, in any letter case and with or without its plugin's name."""
    name = name.strip().rpartition("/")[2].lower()  # it may be written as a command, or with its folders
    if name in documents:
        return documents[name]
    for document in documents.values():
        if name in names_of(document):
            return document
    known = ", ".join(list(documents)[:MAX_NAMES_IN_ERROR]) or "none"
    raise ToolError(f"There is no {kind} {name!r}. There are: {known}.")


def names_of(document: Document) -> list[str]:
    """Return every name that a document answers to: `kit:git:sync` is also `git:sync` and `sync`."""
    names = []
    for name in (document.name, *document.aliases):
        parts = name.split(":")
        names += [":".join(parts[start:]) for start in range(len(parts))]
    return list(dict.fromkeys(names))


def qualified_name(document: Document) -> str:
    """Return the name that runs a command or a skill whose own name belongs to a built-in command."""
    return f"{document.scope}:{document.name}"


def find_documents(folder: Path, *, skills: bool = False, depth: int = 1) -> Iterator[Path]:
    """Yield the Markdown files below a folder, or with `skills`, each SKILL.md."""
    entries = _entries(folder)
    documents = [path for path in entries if _is_document(path.name.lower(), skills)]
    yield from documents
    if skills and documents:  # the rest of a skill's folder is that skill's own material
        return
    if depth < MAX_DEPTH:
        for entry in entries:
            is_loop = entry.is_symlink() and folder.resolve().is_relative_to(os.path.realpath(entry))
            if not is_loop:
                yield from find_documents(entry, skills=skills, depth=depth + 1)


def _clean(name: str) -> str:
    return re.sub(r"[^\w:.-]+", "-", name.lower())[:MAX_NAME_LENGTH]


def _name_from_path(path: Path, folder: Path, kind: Kind) -> str:
    """Return `release` for `skills/release/SKILL.md`, and `git:sync` for `commands/git/sync.md`."""
    if kind == "skill":
        return path.parent.name
    return ":".join(path.relative_to(folder).with_suffix("").parts)


def _is_explicit_only(skill_file: Path) -> bool:
    with suppress(OSError, ToolError):
        return bool(re.search(EXPLICIT_ONLY, read_text(skill_file.parent / "agents/openai.yaml", MAX_DOCUMENT_BYTES)))
    return False


def _is_document(name: str, skills: bool) -> bool:
    if skills:
        return name == "skill.md"
    return name.endswith(".md") and name != "readme.md"


def _entries(folder: Path) -> list[Path]:
    """Return a folder's entries without the hidden ones, or nothing if it is no readable folder."""
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []
