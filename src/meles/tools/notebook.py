"""Plans the change of the NotebookEdit tool to one cell of a Jupyter notebook."""

import os
import re

from meles.core.errors import ToolError
from meles.core.messages import Json
from meles.tools.change import FileChange
from meles.tools.editing import CellType, EditMode
from meles.tools.ipynb import cell_ids, dump_notebook, parse_notebook
from meles.tools.paths import locate, require_exists, show
from meles.workspace import edits

FIRST_MINOR_VERSION_WITH_IDS = 5
KEYS_OF_EVERY_CELL_TYPE = ("id", "metadata", "source")
LINE_WITH_ENDING = re.compile(r".*\n|.+")


def plan_notebook_edit(
    notebook_path: str,
    cell_id: str = "",
    new_source: str | None = None,
    cell_type: CellType | None = None,
    edit_mode: EditMode = "replace",
) -> FileChange:
    path = locate(notebook_path, to_write=True)
    require_exists(path)
    change = FileChange(path)
    notebook = parse_notebook(change.before)
    if notebook is None:
        raise ToolError(f"{show(path)} is not a valid notebook. Mend its JSON with Edit.")

    cells = notebook["cells"]
    if edit_mode == "insert":
        index = _index_after(notebook, cell_id)
        cells.insert(index, _empty_cell(notebook))  # it is filled in below, like a cell that is replaced
    else:
        index = _find_cell(notebook, cell_id)
    change.summary = f"Cell {cell_ids(notebook)[index]}: {edit_mode} done."

    if edit_mode == "delete":
        del cells[index]
    elif new_source is None:
        raise ToolError("Missing: new_source, the whole text of the cell. Nothing was changed.")
    else:
        cell = cells[index]
        _set_source(cell, new_source)
        cells[index] = _convert_cell(cell, cell_type or cell.get("cell_type", "code"))

    change.after = edits.rewrite(change.before, dump_notebook(notebook, change.before))
    return change


def _find_cell(notebook: Json, cell_id: str) -> int:
    ids = cell_ids(notebook)
    if cell_id not in ids:
        raise ToolError(f"There is no cell {cell_id!r}. The cells are: {', '.join(ids)}.")
    return ids.index(cell_id)


def _index_after(notebook: Json, cell_id: str) -> int:
    """Return the index after the cell with this id, or the first index if no id is given."""
    if not cell_id:
        return 0
    return _find_cell(notebook, cell_id) + 1


def _empty_cell(notebook: Json) -> Json:
    cell: Json = {"metadata": {}}
    if notebook.get("nbformat_minor", 0) >= FIRST_MINOR_VERSION_WITH_IDS:
        cell["id"] = os.urandom(4).hex()
    return cell


def _set_source(cell: Json, source: str) -> None:
    """Store the source in the form that the cell already uses: one string, or else a list of lines."""
    if isinstance(cell.get("source"), str):
        cell["source"] = source
    else:
        cell["source"] = LINE_WITH_ENDING.findall(source)


def _convert_cell(cell: Json, cell_type: str) -> Json:
    """Return the cell with this type, and with only the keys that the type allows."""
    if cell_type == cell.get("cell_type"):
        return cell
    converted = {key: value for key, value in cell.items() if key in KEYS_OF_EVERY_CELL_TYPE}
    converted["cell_type"] = cell_type
    if cell_type == "code":
        converted["execution_count"] = None
        converted["outputs"] = []
    return dict(sorted(converted.items()))  # Jupyter writes the keys in this order
