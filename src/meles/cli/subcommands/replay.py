"""Run a session's recorded replies through the real tools and permissions, with no model, and report what differs."""

import argparse
import asyncio
import difflib
from pathlib import Path

from meles.cli.options import add_options, configured
from meles.cli.printing import print_json
from meles.cli.progress import ProgressLines
from meles.core.errors import MelesError, UsageError
from meles.core.events import TurnEnded
from meles.core.places import Places
from meles.core.text import count, printable
from meles.engine import Conversation, Turn
from meles.sessions import records
from meles.sessions.log import read_records
from meles.sessions.replay_report import ReplayReport
from meles.sessions.store import find_session

SHOWN_LINES = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="ID_OR_FILE")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_options(parser)


def run(args: argparse.Namespace) -> int:
    places, config = configured(args)
    path = _find_log(args.source, places)
    recording, damaged = read_records(path)
    if not any(isinstance(record, records.Turn) for record in recording):
        raise UsageError(f"{path} is not a session log with a turn in it.")
    if damaged:
        skipped = count(len(damaged), "damaged record")
        config.warnings.append(f"Skipped {skipped} in {path}, the first on line {damaged[0]}.")

    # With no model, no key is needed.
    config.settings.model = ""
    config.settings.fallback_model = ""
    progress = ProgressLines(verbose=not args.json, with_messages=not args.json)
    report = asyncio.run(_replay(Conversation(places, config), recording, progress))

    if args.json:
        print_json(report)
    else:
        _print_report(report)
    return 1 if report.differences else 0


def _find_log(source: str, places: Places) -> Path:
    is_path = Path(source).is_file() or "/" in source or "." in source
    if is_path:
        return Path(source)
    return find_session(places, source or "?")  # an empty id would find the latest session


async def _replay(conversation: Conversation, recording: list[records.Record], progress: ProgressLines) -> ReplayReport:
    report = ReplayReport()

    async def work(turn: Turn) -> str:
        await turn.replay(recording, report)
        return ""

    async with conversation:
        async for event in conversation.run(work):
            progress.handle(event)
            if isinstance(event, TurnEnded) and event.error:
                raise MelesError(event.error)
    return report


def _print_report(report: ReplayReport) -> None:
    for difference in report.differences:
        recorded = difference.recorded.splitlines()
        replayed = difference.replayed.splitlines()
        diff = list(difflib.unified_diff(recorded, replayed, "recorded", "now", lineterm="", n=1))
        heading = f"Step {difference.step}, {difference.call}:"
        print(printable("\n  ".join([heading, *diff[:SHOWN_LINES]])))
    done = f"{count(report.calls, 'call')} in {count(report.steps, 'step')}"
    print(f"Replayed {done}: {count(len(report.differences), 'difference')}.")
