"""The tools that change files.

Every start imports this file, so each tool plans its change in a module that its first call imports. A preview and
the call itself make the same plan.
"""

from typing import TYPE_CHECKING, Any, Literal

from meles.core.messages import Json
from meles.permissions.access import Access
from meles.tools.paths import PATH_ALIASES, file_access, locate, show
from meles.tools.tool import Output, deferred_tool, tool

if TYPE_CHECKING:
    from meles.tools.change import FileChange
    from meles.tools.patch import PatchPlan

CellType = Literal["code", "markdown", "raw"]
EditMode = Literal["replace", "insert", "delete"]


def _plan_write(file_path: str, content: str) -> "FileChange":
    from meles.tools.write import plan_write

    return plan_write(file_path, content)


def _plan_edit(file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> "FileChange":
    from meles.tools.write import plan_edit

    return plan_edit(file_path, old_string, new_string, replace_all)


def _preview_notebook_edit(**arguments: Any) -> str:
    from meles.tools.notebook import plan_notebook_edit

    return plan_notebook_edit(**arguments).diff()


def _plan_patch(text: str) -> "PatchPlan":
    from meles.tools.patch import PatchPlan

    return PatchPlan(text)


def _patch_access(arguments: Json) -> Access:
    from meles.workspace.patches import parse_patch

    paths = []
    labels = []
    for section in parse_patch(arguments["input"]):
        paths.append(locate(section.path, to_write=True))
        label = show(paths[-1])
        if section.action == "delete":
            label = f"delete {label}"
        if section.move_to:
            paths.append(locate(section.move_to, to_write=True))
            label = f"move {label} to {show(paths[-1])}"
        labels.append(label)
    return Access.edit_of(list(dict.fromkeys(paths)), ", ".join(dict.fromkeys(labels)))


@tool(
    name="Write",
    aliases=["WriteFile", "write_file"],
    argument_aliases=PATH_ALIASES,
    access=file_access("edit"),
    preview=lambda **arguments: _plan_write(**arguments).diff(),
)
def write(file_path: str, content: str) -> Output:
    """Create a file, or replace one that you have read whole."""
    return _plan_write(file_path, content).apply()


@tool(
    name="Edit",
    aliases=["EditFile", "edit_file"],
    argument_aliases=PATH_ALIASES,
    access=file_access("edit"),
    preview=lambda **arguments: _plan_edit(**arguments).diff(),
)
def edit(file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> Output:
    """Replace exact text in a file. old_string must be unique unless replace_all is set. Leave out line numbers."""
    return _plan_edit(file_path, old_string, new_string, replace_all).apply()


@deferred_tool(
    aliases=["ApplyPatch"],
    argument_aliases={"patch": "input", "patchText": "input", "file_path": "description"},  # hooks add `file_path`
    access=_patch_access,
    preview=lambda input: _plan_patch(input).diff(),
)
def apply_patch(input: str) -> Output:
    """Change files with a patch, which applies wholly or not at all. Between the lines "*** Begin Patch" and
    "*** End Patch", give for each file "*** Add File: PATH" and its + lines, or "*** Delete File: PATH", or
    "*** Update File: PATH", optionally "*** Move to: PATH", and hunks. A hunk is "@@" or "@@ an earlier line", then
    lines that start with a space, - or +. Give about 3 lines of context, and no line numbers."""
    return _plan_patch(input).apply()


@deferred_tool(
    name="NotebookEdit",
    argument_aliases={"path": "notebook_path", "file_path": "notebook_path"},
    access=file_access("edit", "notebook_path"),
    preview=_preview_notebook_edit,
)
def notebook_edit(
    notebook_path: str,
    cell_id: str = "",
    new_source: str | None = None,
    cell_type: CellType | None = None,
    edit_mode: EditMode = "replace",
) -> Output:
    """Replace, insert or delete a cell of a Jupyter notebook. An insert goes after cell_id, or first without one."""
    from meles.tools.notebook import plan_notebook_edit

    return plan_notebook_edit(notebook_path, cell_id, new_source, cell_type, edit_mode).apply()


FILE_TOOLS = (write, edit, apply_patch, notebook_edit)
