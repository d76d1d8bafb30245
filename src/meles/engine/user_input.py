"""What the user says, on its way into the session: hooks screen it, and the files that it mentions are read."""

from meles.core.errors import MelesError
from meles.core.events import Emit, Heard, Notice
from meles.core.messages import Message, Note, Text
from meles.engine.harness import Harness
from meles.engine.mentions import attach, mentioned


class Blocked(MelesError):
    """A hook keeps what the user said from the model."""


async def screen(harness: Harness, text: str, emit: Emit) -> list[Note]:
    """Run the hooks that come before a request, and return the notes that they add. Raise Blocked if one blocks it."""
    session = harness.session
    if harness.started_session_id != session.id:
        sources = ["startup"]
        if session.turns:
            sources = ["resume"]
        elif harness.started_session_id:
            sources = ["clear", "startup"]
        harness.started_session_id = session.id
        if text_for_model := await harness.hooks.start_session(emit, *sources):
            session.tell(text_for_model, "SessionStart")

    submitted = await harness.hooks.run("UserPromptSubmit", emit, prompt=text)
    if submitted.block:
        raise Blocked(f"A hook blocked this request: {submitted.block}")
    return [Note(submitted.context)] if submitted.context else []


async def deliver_queued(harness: Harness, emit: Emit) -> bool:
    """Add to the session what the user has said during the turn, and return whether there was anything."""
    delivered = False
    while harness.queued:
        text = harness.queued.pop(0)
        emit(Heard(text))
        try:
            notes = await screen(harness, text, emit)
        except Blocked as blocked:
            emit(Notice(str(blocked)))
            continue
        files = await attach(mentioned(text, harness.places), harness, emit)
        harness.session.add(Message("user", [*notes, *files, Text(text)]))
        delivered = True
    return delivered
