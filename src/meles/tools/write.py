"""Plans the changes of the Write and Edit tools."""

from pathlib import Path

from meles.core.errors import ToolError
from meles.core.text import count
from meles.tools.change import FileChange
from meles.tools.paths import last_seen, locate, require_exists, show
from meles.workspace import edits


def plan_write(file_path: str, content: str) -> FileChange:
    path = locate(file_path, to_write=True)
    change = FileChange(path)
    if not change.model_knows_content:
        raise ToolError(
            f"{show(path)} exists and you have read {_describe_part_read(path)}. "
            "Nothing was written. Read it first, or use Edit."
        )
    change.after = edits.rewrite(change.before, content)
    verb = "Replaced" if change.exists else "Created"
    length = count(len(content.splitlines()), "line")
    change.summary = f"{verb} {show(path)} ({length})."
    return change


def _describe_part_read(path: Path) -> str:
    seen = last_seen(path)
    if seen and seen.lines:
        return f"only up to line {seen.lines}"
    return "none of it as it is now"


def plan_edit(file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> FileChange:
    path = locate(file_path, to_write=True)
    if not old_string:  # this creates a file, or fills an empty one
        if path.exists() and path.stat().st_size > 0:
            raise ToolError("old_string is empty. To insert text, replace a line nearby with itself plus the new text.")
        return plan_write(file_path, new_string)

    require_exists(path)
    change = FileChange(path, accepts_news=True)
    if change.news:
        _require_same_target(change, old_string, replace_all)
    edited = edits.replace(change.before, old_string, new_string, everywhere=replace_all)
    change.after = edited.text
    line_numbers = ", ".join(str(number) for number in edited.lines)
    if edited.count > 1:
        change.summary = f"Edited {show(path)} at {edited.count} places (lines {line_numbers})."
    else:
        change.summary = f"Edited {show(path)} at line {line_numbers}."
    if not edited.exact:
        change.summary += " old_string differed in white space or quotes; the file's own style was kept."
    return change


def _require_same_target(change: FileChange, old_string: str, replace_all: bool) -> None:
    """Refuse an edit of a file that something else has changed, unless it replaces only what the model meant."""
    places_now = edits.count_exact(change.before, old_string)
    if places_now == 0:
        raise ToolError(f"old_string is not in the file as it is now. Nothing was written. {change.news}")
    if replace_all and places_now > edits.count_exact(change.as_last_seen, old_string):
        raise ToolError(f"old_string is now in more places. Nothing was written. Read it again first. {change.news}")
