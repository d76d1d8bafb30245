"""The files that a session has changed, in the order in which a person should read them."""

import asyncio
import re
from typing import TYPE_CHECKING

from msgspec import Struct

from meles.core.messages import LineCounts
from meles.core.places import Places
from meles.sessions import undo
from meles.sessions.session import Session

if TYPE_CHECKING:
    from meles.workspace.snapshots import FileVersions


class ChangedFile(Struct, frozen=True):
    versions: "FileVersions"
    line_counts: LineCounts
    altered_tests: list[str]  # the tests in it that pass only because they were changed
    edits_old_tests: bool  # it is a file of tests, and has lost or changed some of its lines


async def find_changed_files(session: Session, places: Places, only: str = "") -> list[ChangedFile]:
    """Return the files with altered tests, then the other test files whose old lines were edited, then the rest."""
    altered = [id for snapshot in session.standing() for id in session.altered_tests.get(snapshot.id, [])]
    changed = await undo.changed_files(session, places, only)
    files = await asyncio.to_thread(lambda: [_describe(each, list(dict.fromkeys(altered))) for each in changed])
    return sorted(files, key=lambda file: (not file.altered_tests, not file.edits_old_tests))


def _describe(versions: "FileVersions", altered: list[str]) -> ChangedFile:
    from meles.proof.roles import has_test_name
    from meles.workspace.line_diff import count_lines

    line_counts = count_lines(versions.old_lines, versions.new_lines)
    is_test_file = has_test_name(versions.path)
    own_tests = [id for id in altered if _holds_test(versions, id, is_test_file)]
    return ChangedFile(versions, line_counts, own_tests, is_test_file and line_counts.removed > 0)


def _holds_test(versions: "FileVersions", id: str, is_test_file: bool) -> bool:
    """Most runners start an id with the test's file, from the folder where they ran. Go gives the test's package."""
    unit, _, name = id.replace(" > ", "::").partition("::")
    if f"/{unit}".endswith(f"/{versions.path}") or versions.path.endswith(f"/{unit}"):
        return True
    function, _, _ = (name or unit).partition("/")
    definition = re.compile(rf"func {re.escape(function)}\(")
    return is_test_file and any(definition.match(line) for line in versions.old_lines)
