"""Opens the session that --resume, --continue and their like ask for."""

import argparse

from meles.core.errors import UsageError
from meles.core.places import Places
from meles.sessions.session import Session


def open_session(args: argparse.Namespace, places: Places) -> Session:
    if args.session_id is None:
        return _find_or_make_session(args, places)
    session_id = str(args.session_id)
    if (args.resume or args.latest) and not args.fork_session:
        raise UsageError("--session-id names a new session. With --resume or --continue, it needs --fork-session.")
    from meles.sessions.store import session_exists

    if session_exists(places, session_id):
        raise UsageError(f"The session {session_id} exists already. To go on with it, use --resume.")
    session = _find_or_make_session(args, places)
    session.id = session_id  # its log is not made until the first turn
    return session


def _find_or_make_session(args: argparse.Namespace, places: Places) -> Session:
    save = not args.no_save
    if args.resume == "":
        raise UsageError("--resume got an empty id.")
    if args.resume or args.latest:
        from meles.sessions.store import find_session

        return Session.resume(places, find_session(places, args.resume), fork=args.fork_session, save=save)
    if args.fork_session:
        raise UsageError("--fork-session needs --resume ID or --continue.")
    return Session(places, save=save)
