"""What a confined command can see and change, worked out afresh for each command."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from meles.permissions.paths import Place, real
from meles.permissions.policy import Policy
from meles.sandbox.denied import find_denied
from meles.sandbox.protected import git_folders, nested_protected_paths, protected_paths
from meles.workspace.repository import git_root

Kind = Literal["write", "read", "hidden", "temporary"]  # the last shows the session's temporary folder instead

ROOT = Path("/")


class Layout:
    """Gives each path a kind. A path that is not listed in `kinds` has the kind of its nearest listed ancestor.

    A new layout only has the right folders in view. `protect_configuration` and `apply_deny_rules` finish it.
    """

    def __init__(
        self,
        policy: Policy,
        writable: Sequence[Path],
        temporary: Path,
        system: dict[Path, Kind],
        program_folders: Sequence[Path] = (),
    ) -> None:
        self.policy = policy
        self.temporary = temporary
        self.kinds: dict[Path, Kind] = {ROOT: "read", **system}
        self.sources: dict[Path, Path] = {}  # the folders that are shown in the place of others
        self.pinned: set[Path] = set()  # moving one of these folders would carry a path out from under its rule
        self.writable = [path for path in (*policy.roots, *writable) if os.path.exists(path) and real(path) == path]
        self.repository = git_root(policy.workspace) or policy.workspace
        self._linked_git_folders = git_folders(self.repository / ".git")
        self.needed = [*self.writable, *policy.readable, real(policy.home), *program_folders, *self._linked_git_folders]

        # The order matters, because each step overrides those before it.
        for path in (*self.needed, self.repository):
            self._keep_visible(path)
        for path in program_folders:
            if self.kind(path) == "hidden" and path not in system and os.path.isdir(path):  # as under /run
                self.kinds[path] = "read"
        self._hide_state()
        self._make_writable([*self.writable, temporary])

    def protect_configuration(self, submodule_pointers: Sequence[Path] = ()) -> None:
        """Make what configures git or Meles read-only."""
        for path in (*protected_paths(self.policy), *self._linked_git_folders):
            self.restrict(path, "read")
        for root in self.writable:
            for path in nested_protected_paths(root):
                self.restrict(path, "read", pin_parents=False)
        for path in filter(os.path.exists, submodule_pointers):
            self.restrict(real(path), "read", pin_parents=False)
        self._make_writable(self.writable)  # a setting may name what is protected

    def apply_deny_rules(self) -> None:
        policy = self.policy
        read_only = []
        for rule in policy.denied.of("Edit"):
            read_only += rule.places or [Place(policy.workspace)]  # a plain `Edit` covers the workspace
        for path in find_denied(read_only, policy, self.writable):
            self.restrict(path, "read")

        for path in find_denied(policy.hidden, policy, self.writable):
            # A rule such as Read(.env) covers the name in any folder, so moving the folder uncovers nothing.
            stays_hidden_if_moved = policy.hides(policy.workspace / "moved" / path.name)
            self.restrict(path, "hidden", pin_parents=not stays_hidden_if_moved)

    def kind(self, path: Path) -> Kind:
        return self.kinds[self._nearest_listed(path)]

    def in_order(self) -> list[tuple[Path, Kind]]:
        """Return the listed paths, with each folder before what it holds."""
        return sorted(self.kinds.items())

    def on_host(self, path: Path) -> Path:
        """Return where a path under the sandbox's /tmp really is. Any other path is returned as it is."""
        if self.kind(path) == "temporary":
            return self.temporary / path.relative_to(self._nearest_listed(path))
        return path

    def shows(self, path: Path) -> bool:
        path = real(path)
        listed = self._nearest_listed(path)
        if listed in self.sources and not os.path.exists(self.sources[listed] / path.relative_to(listed)):
            return False
        return self.kinds[listed] in ("read", "write")

    def show(self, path: Path, kind: Literal["read", "write"], source: Path | None = None) -> None:
        """Give access to a path, or to another folder in its place."""
        self.kinds[path] = kind
        if source:
            self.sources[path] = source

    def restrict(self, path: Path, kind: Literal["read", "hidden"], *, pin_parents: bool = True) -> None:
        """Take access away from a path and from all below it. This never gives any."""
        wider_kinds = ("write",) if kind == "read" else ("write", "read")
        for listed, listed_kind in list(self.kinds.items()):
            if listed_kind in wider_kinds and path in listed.parents:
                self.kinds[listed] = kind
        if self.kind(path) in wider_kinds:
            self.kinds[path] = kind
            if pin_parents:
                self.pinned.update(path.parents)

    def pinned_in(self, root: Path) -> list[Path]:
        """Return the folders in a listed one that may not be moved, the deepest first."""
        folders = [folder for folder in self.pinned if folder != root and self._nearest_listed(folder) == root]
        return sorted(filter(os.path.isdir, folders), reverse=True)

    def _nearest_listed(self, path: Path) -> Path:
        while path not in self.kinds and path != path.parent:
            path = path.parent
        return path if path in self.kinds else ROOT

    def _keep_visible(self, path: Path) -> None:
        """Keep a path under /tmp in view with its surroundings, read-only: for /tmp/a/b, that is all of /tmp/a."""
        if self.kind(path) != "temporary" or path in self.kinds or not os.path.exists(path):
            return
        replaced = self._nearest_listed(path)
        first_name = path.relative_to(replaced).parts[0]
        self.kinds[replaced / first_name] = "read"

    def _hide_state(self) -> None:
        """Hide MELES_HOME, except for what the model may read there."""
        self.restrict(self.policy.state, "hidden")
        for path in self.policy.readable:
            if self.kind(path) == "hidden" and os.path.exists(path):
                self.kinds[path] = "read"

    def _make_writable(self, paths: list[Path]) -> None:
        for path in sorted(paths):
            if self.kind(path) != "write":
                self.kinds[path] = "read" if path == self.policy.state else "write"
