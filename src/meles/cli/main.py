"""The entry point."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from meles import __version__
from meles.core.errors import MelesError, UsageError
from meles.core.text import printable

GC_THRESHOLD = 20_000  # new objects between collections; the usual 700 slows what is imported later
HELP_WIDTH = 80  # without one, argparse imports shutil at every start to ask the terminal
SUBCOMMANDS = {
    "sessions": "list, show, search, cost, share or delete sessions",
    "verify": "judge the working tree's change by the project's tests, before and after",
    "undo": "take back the last turn's file changes",
    "redo": "bring back what was undone",
    "replay": "run a recorded session again, with no model",
    "trust": "let this project's settings run code and widen access",
    "doctor": "check the installation",
    "models": "list the models that can be used",
    "completion": "print a script that completes meles in bash, zsh or fish",
    "mcp": "list, add or remove MCP servers, or serve Meles's tools",
    "acp": "serve an editor over the Agent Client Protocol",
    "graph": "query the code graph",
    "serve": "run the gateway and its dashboard",
    "attach": "talk to a gateway's chat from this terminal",
    "spawn": "install the gateway on a server, or upgrade it there",
    "system": "look at this machine, and manage its services",
    "switch": "make a guarded change, which rolls back unless its checks hold",
    "ledger": "list or verify the record of changes",
    "batch": "run many tasks, here or through Temporal",
    "worker": "serve batch tasks from Temporal",
    "mock-service": "serve a scripted model, for tests",
}
INVENTORY = {
    "summary": "describe this installation in Markdown",
    "manifest": "list every subsystem and module",
    "subsystems": "list the subsystems",
    "commands": "list the slash commands",
    "tools": "list the tools",
    "parity": "compare the agent with a declared schema",
    "parity-audit": "compare the package with an archived one",
}
SUBCOMMANDS |= INVENTORY


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def build_parser(subcommand: str = "") -> Parser:
    """Return the parser of one subcommand, or with none that of `meles` itself. Only its module is imported."""
    module = importlib.import_module(_module_name(subcommand))
    parser = Parser(
        prog=f"meles {subcommand}".strip(),
        description=module.__doc__,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=HELP_WIDTH),
        allow_abbrev=False,
    )
    if not subcommand:
        parser.epilog = _list_subcommands()
        parser.add_argument("-v", "--version", action="version", version=f"meles {__version__}")
    module.configure(parser)
    parser.set_defaults(run=module.run)
    return parser


def _module_name(subcommand: str) -> str:
    if not subcommand:
        return "meles.cli.start"
    if subcommand in INVENTORY:
        return "meles.cli.subcommands.inventory"
    return "meles.cli.subcommands." + subcommand.replace("-", "_")


def _list_subcommands() -> str:
    lines = [f"  {name:22}{purpose}" for name, purpose in SUBCOMMANDS.items()]
    return "\n".join(["commands:", *lines])


@contextmanager
def importing() -> Iterator[None]:
    """Pause garbage collection, since imports make many objects and no garbage."""
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    gc.enable()


def dispatch(argv: list[str]) -> int:
    """Run the command that the arguments name, and return its exit code."""
    subcommand = ""
    if argv and argv[0] in SUBCOMMANDS:
        subcommand = argv[0]
        argv = argv[1:]
    with importing():
        args = build_parser(subcommand).parse_args(argv)
    return int(args.run(args))


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = dispatch(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = 130
    except BrokenPipeError:
        # Python flushes standard output again as it exits, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    except (MelesError, OSError) as error:
        print(f"meles: {printable(str(error))}", file=sys.stderr)
        code = error.exit_code if isinstance(error, MelesError) else 1
    sys.exit(code)
