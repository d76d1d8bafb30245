"""Take back the file changes of a session's last turn. Files that have changed since are left alone."""

import argparse
import asyncio

from meles.cli.printing import print_json
from meles.core.errors import UsageError
from meles.core.places import Places
from meles.core.text import printable
from meles.sessions.log import InUse
from meles.sessions.session import Session
from meles.sessions.store import find_session
from meles.sessions.undo import NothingToRestore, is_changing_files, plan_redo, plan_undo


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", help="the session (default: this workspace's latest)")
    parser.add_argument("--cwd", metavar="DIR", help="the workspace (default: the current folder)")
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list what would change")
    parser.add_argument("--skip", action="store_true", help="leave files in conflict, and count the turn as done")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace, how: str = "undo") -> int:
    if args.id == "":
        raise UsageError("The session id is empty. See `meles sessions list`.")
    places = Places.find(args.cwd)
    try:
        session = Session.resume(places, find_session(places, args.id), save=not args.dry_run)
    except InUse:
        raise InUse(f"That session is open in another process. Use /{how} there.") from None
    try:
        return asyncio.run(_restore(how, session, places, args))
    except NothingToRestore as error:
        if args.id:
            raise
        raise NothingToRestore(f"{error} For an earlier one, give its id from `meles sessions list`.") from None


async def _restore(how: str, session: Session, places: Places, args: argparse.Namespace) -> int:
    if args.dry_run and await is_changing_files(session, places):  # a dry run takes no lock that would say so
        raise InUse("That session is in the middle of a turn. Try again when it has ended.")
    if how == "undo":
        restore = await plan_undo(session, places, skip=args.skip)
    else:
        restore = await plan_redo(session, places, skip=args.skip)

    plan = restore.plan
    if args.json:
        report = {"changes": plan.changes, "conflicts": plan.conflicts, "unsaved": plan.unsaved, "lost": plan.lost}
        print_json(report | {"git": plan.git_lines, "git_left": plan.git_left})
    else:
        print(printable(restore.describe()), flush=True)
        if args.dry_run:
            print("This was a dry run: nothing changed.")
    if not args.dry_run:
        await restore.apply(session)
    return 0 if restore.is_complete else 1
