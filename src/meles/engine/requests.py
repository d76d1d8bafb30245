"""The start of an attempt: the request is recorded, a snapshot is begun, and the runtime is made ready."""

from pathlib import Path

from meles.core.errors import MelesError
from meles.core.events import Emit
from meles.core.messages import Block, Message, Note, Text
from meles.engine.harness import Harness, Request
from meles.engine.mentions import attach
from meles.engine.runtimes import find_runtime
from meles.engine.user_input import screen
from meles.sessions.records import Restart

MAX_UNRESTORED_LISTED = 20


async def begin(harness: Harness, request: Request, emit: Emit) -> None:
    """Start a turn. The request is recorded even if the model cannot be reached, so that it can be retried."""
    harness.unsent_request = request  # a hook may block it, or the user may stop it while one runs
    notes = await _screen_request(harness, request, emit)
    harness.session.begin_turn(request.prompt, read_only=request.read_only)
    harness.unsent_request = None
    harness.carried_before_turn = harness.shell.carried
    attachments = [item for item in request.attached if not isinstance(item, Path)]
    try:
        await _prepare(harness, emit)
        attachments = await attach(request.attached, harness, emit)
    finally:
        harness.session.add(Message("user", [*notes, *attachments, Text(request.prompt)]))


async def restart(harness: Harness, preface: list[Block], emit: Emit, *, clean: bool = False) -> None:
    """Forget this turn's attempt, and put its request again after `preface`. With `clean`, restore its files too."""
    session = harness.session
    unrestored = []
    if clean:
        unrestored = await harness.changes.discard(emit)
    session.add(Restart(clean))
    harness.shell.folder = harness.places.workspace
    harness.shell.carried = harness.carried_before_turn
    try:
        await _prepare(harness, emit)
    finally:
        if unrestored:
            session.tell(f"These could not be restored: {'; '.join(unrestored[:MAX_UNRESTORED_LISTED])}")
        session.add(Message("user", [*preface, *session.turns[-1].blocks]))


async def _screen_request(harness: Harness, request: Request, emit: Emit) -> list[Note]:
    """Return the notes that hooks and the host add to a request. A child's request has been screened already."""
    if harness.parent:
        return []
    notes = await screen(harness, request.prompt, emit)
    if harness.host.notes:
        notes += map(Note, await harness.host.notes())
    return notes


async def _prepare(harness: Harness, emit: Emit) -> None:
    runtime = find_runtime(harness.runtime.name)
    if reason := runtime.refusal(harness):
        raise MelesError(reason)
    if not harness.is_subagent:
        harness.changes.begin(emit)
        harness.library.load()
    await runtime.prepare(harness, emit)
    if harness.shell.startup:
        harness.shell.startup.read_soon()
