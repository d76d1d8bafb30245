"""Which variables and functions of earlier commands a Bash call gets, and what the model is told of the others."""

from typing import TYPE_CHECKING

from meles.core.text import one_line
from meles.tools.context import Context
from meles.workspace.shell import Shell
from meles.workspace.shell_state import Scope, Sharing

if TYPE_CHECKING:
    from meles.workspace.command import Command

MAX_NAMES_CHARACTERS = 100


def choose_sharing(context: Context, *, sandboxed: bool) -> Sharing:
    """Return the scopes of the running call.

    A variable such as PATH can make any command do anything. So a command gets what an unasked one has set only if it
    could have done anything itself, and nothing that was set in the sandbox leaves it.
    """
    may_do_anything = context.policy.allows_any_command(sandboxed=sandboxed)
    if sandboxed and (may_do_anything or context.user_approved):
        return Sharing(reads=Scope.SANDBOXED, writes=Scope.SANDBOXED)
    if sandboxed:
        return Sharing(reads=Scope.APPROVED, writes=Scope.SANDBOXED)
    if may_do_anything:
        return Sharing(reads=Scope.UNASKED, writes=Scope.UNASKED)
    if context.user_approved:
        return Sharing(reads=Scope.APPROVED, writes=Scope.APPROVED)
    return Sharing(reads=Scope.APPROVED, writes=Scope.UNASKED)


def notes_on_withheld(shell: Shell, sharing: Sharing) -> list[str]:
    """Return a note if the command does not get some variables that the model has exported."""
    names = shell.carried.withheld_from(sharing.reads)
    if not names:
        return []
    return [
        f"This ran without your earlier change to {_listed(names)}, which was made unasked or in the sandbox. "
        "If it is needed, repeat it in the same command."
    ]


def carry_over(shell: Shell, command: "Command", sharing: Sharing) -> list[str]:
    """Keep what the command has set, and return a note if some of it cannot be kept."""
    names = shell.carry(command, sharing)
    if not names:
        return []
    return [f"Later commands will not get {_listed(names)}. Set that in the command that needs it."]


def _listed(names: list[str]) -> str:
    return one_line(", ".join(names), MAX_NAMES_CHARACTERS)
