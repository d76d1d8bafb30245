"""A coding agent that verifies its work and loses nothing."""

import argparse
import os
import sys
import uuid
from functools import partial

from meles import __version__
from meles.cli.claude_flags import add_claude_flags, translate_claude_flags
from meles.cli.main import importing
from meles.cli.options import add_options, configured, read_json_flag
from meles.config.layers import Config
from meles.core.errors import UsageError
from meles.core.places import Places
from meles.core.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "meles [options] ['FIRST REQUEST']\n       meles -p PROMPT [options]\n       meles COMMAND ..."
    parser.add_argument("words", nargs="?", help=argparse.SUPPRESS)
    add = parser.add_argument_group("one task").add_argument
    add("-p", "--print", dest="prompt", nargs="?", const="-", help="run this task and exit; alone, read it from stdin")
    add("--output-format", choices=["text", "json", "stream-json"], default="text")
    add("--input-format", choices=["text", "stream-json"], default="text")
    add("--include-partial-messages", action="store_true", help="add each streamed piece to stream-json")
    add("--replay-user-messages", action="store_true", help="write each streamed input message to stream-json too")
    add("--json-schema", metavar="FILE_OR_JSON", help="have the answer be JSON that fits this schema")
    add("--verbose", action="store_true", help="show progress on stderr even when it is not a terminal")

    group = parser.add_argument_group("sessions")
    which = group.add_mutually_exclusive_group()
    which.add_argument("-r", "--resume", metavar="ID", help="go on with a session; a unique prefix is enough")
    which.add_argument("-c", "--continue", dest="latest", action="store_true", help="go on with this folder's latest")
    group.add_argument("--fork-session", action="store_true", help="go on in a copy, leaving the original as it is")
    group.add_argument("--session-id", type=uuid.UUID, metavar="UUID", help="the id of the new session")
    group.add_argument("--no-save", "--no-session-persistence", action="store_true", help="write no session log")
    group.add_argument("-w", "--worktree", metavar="NAME", help="work in a git worktree and branch of this name")
    add_options(parser)
    add_claude_flags(parser)


def run(args: argparse.Namespace) -> int:
    if args.words and args.prompt == "-":  # as in `meles -p --model haiku "task"`
        args.prompt = args.words
        args.words = None
    if args.words and (args.prompt or " " not in args.words):
        raise UsageError(f"{args.words!r} is not a command. To run a task: meles -p 'TASK'. See `meles --help`.")
    if args.replay_user_messages and {args.input_format, args.output_format} != {"stream-json"}:
        raise UsageError("--replay-user-messages needs stream-json as both --input-format and --output-format.")
    if args.json_schema and _is_interactive(args):
        raise UsageError("--json-schema needs -p.")
    translate_claude_flags(args, is_interactive=_is_interactive(args))
    places, config = configured(args)
    if args.worktree is None:
        return _run_in(places, config, args)
    return _run_in_worktree(places, config, args)


def _run_in_worktree(places: Places, config: Config, args: argparse.Namespace) -> int:
    import asyncio

    from meles.workspace.worktree import Worktree

    worktree = Worktree(places, args.worktree)
    places = asyncio.run(worktree.open())
    try:
        _tell(f"Working in {places.workspace}, the worktree {worktree.name}.", *worktree.notes)
        return _run_in(places, config, args)
    finally:
        _tell(worktree.close())


def _tell(*lines: str) -> None:
    for line in filter(None, lines):
        print(printable(line), file=sys.stderr)


def _is_interactive(args: argparse.Namespace) -> bool:
    uses_json = args.output_format != "text" or args.input_format != "text"
    return args.prompt is None and not uses_json and os.isatty(0)


def _run_in(places: Places, config: Config, args: argparse.Namespace) -> int:
    if _is_interactive(args):
        return _run_interactive(args, places)
    if args.prompt is None:
        args.prompt = args.words or "-"
    return _run_one_shot(args, places, config)


def _run_interactive(args: argparse.Namespace, places: Places) -> int:
    def read_config() -> Config:
        _, config = configured(args)
        return config

    with importing():
        import asyncio

        from meles.cli.session_flags import open_session
        from meles.terminal.greeting import greet
    session = open_session(args, places)
    greet(f"Meles {__version__}", _short_workspace_name(places), places.env)
    with importing():
        from meles.cli.resume_command import resume_command
        from meles.terminal.start import run_prompt
    return asyncio.run(run_prompt(places, read_config, session, partial(resume_command, args), args.words or ""))


def _run_one_shot(args: argparse.Namespace, places: Places, config: Config) -> int:
    with importing():
        from meles.workspace.git_status import GitStatusReader

        git = GitStatusReader(places)  # git works while the rest is imported
        import asyncio

        from meles.cli.one_shot import OneShot
        from meles.cli.session_flags import open_session
        from meles.engine import Conversation
    schema = None
    if args.json_schema:
        from meles.cli.answer_schema import AnswerSchema  # its library is slow to import

        schema = AnswerSchema(read_json_flag("--json-schema", args.json_schema))
    conversation = Conversation(places, config, open_session(args, places), git=git)
    return asyncio.run(OneShot(conversation, args, schema).run())


def _short_workspace_name(places: Places) -> str:
    """Return the path of the workspace, with ~ for the user's home."""
    workspace = str(places.workspace)
    home = str(places.user_home)
    if workspace == home or workspace.startswith(f"{home}/"):
        return "~" + workspace.removeprefix(home)
    return workspace
