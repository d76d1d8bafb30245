"""Plans and applies a patch, which changes several files in one call: all of them, or none."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meles.core.errors import ToolError
from meles.core.messages import LineCounts
from meles.permissions.paths import real
from meles.tools.change import FileChange
from meles.tools.context import current
from meles.tools.paths import locate, require_exists, show
from meles.tools.tool import Output
from meles.tools.write import plan_write
from meles.workspace import edits
from meles.workspace.files import write_bytes
from meles.workspace.patches import FilePatch, apply_hunks, parse_patch


class PatchPlan:
    """The changes that a patch makes. The constructor raises ToolError if any part of the patch does not fit."""

    def __init__(self, text: str) -> None:
        self._changes: dict[Path, FileChange] = {}  # by real path, since a patch may name a file twice
        self._deleted: set[Path] = set()
        self._modes: dict[Path, int] = {}  # of the files that are deleted, and of those that a move creates
        self._new_data: dict[Path, bytes] = {}
        for section in parse_patch(text):
            with _blaming(section.path):
                self._plan_section(section)
        for path, change in self._changes.items():
            if path not in self._deleted:
                with _blaming(show(path)):
                    self._new_data[path] = change.encode()

    def diff(self) -> str:
        return "".join(change.diff() for change in self._changes.values())

    def apply(self) -> Output:
        """Write the files, and then delete those that go. If the system refuses one, put the others back."""
        touched = []
        try:
            for path, data in self._new_data.items():
                write_bytes(path, data)
                touched.append(path)
                if path in self._modes:
                    path.chmod(self._modes[path])
            for path in self._deleted:
                path.unlink(missing_ok=True)  # the same patch may have added it
                touched.append(path)
        except OSError as error:
            self._put_back(touched)
            raise ToolError(f"No file was changed, because of {show(path)}: {error.strerror}.") from None

        reports = []
        warnings = []
        for path, change in self._changes.items():
            reports.append(change.report(self._new_data[path]) if path in self._new_data else change.summary)
            warnings += change.warnings
        text = "\n".join(filter(None, reports))
        return Output(text, diff=self.diff(), line_counts=self._line_counts(), warnings=warnings)

    def _line_counts(self) -> LineCounts:
        counts = [change.line_counts() for change in self._changes.values()]
        return LineCounts(sum(each.added for each in counts), sum(each.removed for each in counts))

    def _plan_section(self, section: FilePatch) -> None:
        path = locate(section.path, to_write=True)
        if section.action == "add":
            self._add(path, section.content)
            return
        change = self._existing(path)
        if section.action == "delete":
            self._delete(path, change)
            return
        try:
            change.after = apply_hunks(change.after, section.hunks)
        except ToolError as error:
            raise ToolError(f"{error}\n{change.news}".rstrip()) from None
        change.summary = f"Updated {show(path)}."
        if section.move_to and real(locate(section.move_to, to_write=True)) != real(path):
            self._move(path, change, locate(section.move_to, to_write=True))

    def _existing(self, path: Path) -> FileChange:
        """Return the change of a file that is there, as the earlier sections of the patch have left it."""
        if real(path) in self._deleted:
            raise ToolError("The patch has deleted or moved it already.")
        if real(path) not in self._changes:
            require_exists(path)
            self._changes[real(path)] = FileChange(path, accepts_news=True)
        return self._changes[real(path)]

    def _add(self, path: Path, content: str) -> None:
        if real(path) in self._deleted:  # models delete a file and add it again in order to rewrite it
            self._deleted.remove(real(path))
            change = self._changes[real(path)]
            change.after = edits.rewrite(change.before, content)
            change.summary = f"Replaced {show(path)}."
            change.model_knows_content = True
        elif real(path) in self._changes:
            raise ToolError("The patch has added or changed it already.")
        else:
            self._changes[real(path)] = plan_write(str(path), content)

    def _delete(self, path: Path, change: FileChange) -> None:
        if path.is_symlink():
            raise ToolError("It is a link. Use Bash to delete or move it.")
        if change.news:
            raise ToolError(f"Read it again before you delete or move it. {change.news}")
        if change.exists:
            self._modes.setdefault(real(path), stat.S_IMODE(path.stat().st_mode))
        change.after = ""
        change.summary = f"Deleted {show(path)}."
        self._deleted.add(real(path))

    def _move(self, path: Path, change: FileChange, destination: Path) -> None:
        if destination.exists() or destination.is_symlink() or real(destination) in self._changes:
            raise ToolError(f"It cannot be moved to {show(destination)}, which exists.")
        if current().policy.restriction(path, "Read").verdict != "allow":
            raise ToolError("A rule restricts reading it, and would not hold under its new name. Use Bash to move it.")
        moved = change.copy_to(destination)
        moved.summary = f"Moved {show(path)} to {show(destination)}."
        self._changes[real(destination)] = moved
        self._delete(path, change)
        change.summary = ""
        if real(path) in self._modes:
            self._modes[real(destination)] = self._modes[real(path)]

    def _put_back(self, paths: list[Path]) -> None:
        for path in paths:
            change = self._changes[path]
            with suppress(OSError):
                if not change.exists:
                    path.unlink()
                    continue
                write_bytes(path, change.old_data)
                if path in self._modes:
                    path.chmod(self._modes[path])


@contextmanager
def _blaming(file_name: str) -> Iterator[None]:
    """Say in an error which of the patch's files caused it."""
    try:
        yield
    except ToolError as error:
        raise ToolError(f"No file was changed, because of {file_name}: {error}") from None
