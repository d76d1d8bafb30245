"""A session: the state that its records add up to."""

import time
import uuid
from collections import defaultdict
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from meles.core.events import AttemptEnded, Judged
from meles.core.messages import Block, Image, Message, Note, Prefix, Text, Thinking, ToolResult, Usage
from meles.core.places import Places
from meles.core.text import one_line, well_formed
from meles.sessions.log import Log, read_records
from meles.sessions.records import (
    VERSION,
    Cleared,
    Compaction,
    Delegated,
    Header,
    Protected,
    Record,
    Restart,
    Restored,
    Rewind,
    RuntimeSession,
    Seen,
    Shortened,
    Snapshot,
    Spent,
    Tampered,
    Todo,
    Todos,
    Turn,
)


class TurnStart(Struct):
    """A turn's request, and how the session stood when the turn began."""

    prompt: str
    read_only: bool
    prefix: Prefix | None
    messages: list[Message]  # shared with the session, which only appends to it
    message_count: int
    notes: dict[str, str]
    todos: list[Todo]
    snapshot_count: int
    request: list[Block] = []  # with its attachments, and what the user added later

    @property
    def blocks(self) -> list[Block]:
        """The request, as it is put again for another attempt."""
        return list(self.request) or [Text(self.prompt)]


class Session:
    """Every change goes through `add`, so that reading the log again gives the same state."""

    def __init__(self, places: Places, *, save: bool = True) -> None:
        self.id = str(uuid.uuid4())
        self.saves = save
        self.warnings: list[str] = []
        self.unwritten: list[Record] = []  # the records, while there is no log

        # The model's context.
        self.prefix: Prefix | None = None
        self.messages: list[Message] = []  # only appended to, or replaced whole
        self.notes: dict[str, str] = {}  # the latest note on each topic
        self.todos: list[Todo] = []
        self.seen: dict[str, Seen] = {}
        self.model = ""
        self.runtime_session: RuntimeSession | None = None
        self.usage = Usage()

        # The turns, and the state of the latest one.
        self.turns: list[TurnStart] = []
        self.request: list[Block] = []  # what the user has said in this turn
        self.request_answered = False  # whether the model has replied since
        self.attempt: list[Message] = []  # since the turn began or restarted, whatever was compacted
        self.failure = ""  # of this turn's last attempt
        self.tampered: dict[str, tuple[str, str]] = {}
        self.protected: Protected | None = None
        self.protected_digests: dict[str, str] = {}
        self._is_repeating = False  # the next request is an earlier one, put again

        # File changes.
        self.snapshots: list[Snapshot] = []
        self.taken_back: set[str] = set()
        self.files_taken_back: dict[str, set[str]] = defaultdict(set)  # one by one, by the id of their snapshot
        self.snapshot_turns: dict[str, TurnStart] = {}  # the turn that made each, even if it has been rewound
        self.altered_tests: dict[str, list[str]] = {}  # by the id of the snapshot that altered or silenced them
        self._applied: list[str] = []  # the ids of the snapshots, each time that it was made or redone
        self.redoable: list[Restored] = []  # each undo or discard, the latest last

        self._places = places
        self._log: Log | None = None
        self._forked_from: str | None = None
        self._inherited_count = 0

    @classmethod
    def resume(cls, places: Places, path: Path, *, fork: bool = False, save: bool = True) -> "Session":
        """Open the session in a log. A fork has the same history, and a new id and log."""
        session = cls(places, save=save)
        if save and not fork:
            session._log = Log(path)
        try:
            records, damaged = read_records(path)
        except BaseException:
            session.close()
            raise
        for record in records:
            session._apply(record)
        if damaged:
            lines = ", ".join(map(str, damaged[:10]))
            session.warnings.append(f"Skipped damaged records in {path} (line {lines}). The rest is intact.")
        if fork:
            session._forked_from = path.stem
            session.unwritten = [record for record in records if not isinstance(record, Header)]
            session._inherited_count = len(session.unwritten)
        else:
            session.id = path.stem
        if session._is_repeating:  # it was killed between two attempts, before the request was put again
            session.add(Message("user", session.turns[-1].blocks))
        return session

    @property
    def path(self) -> Path | None:
        """The log, once there is one."""
        return self._log.path if self._log else None

    def standing(self, turn: int | None = None) -> list[Snapshot]:
        """Return the snapshots that have not been taken back: all of them, or those from a turn on."""
        first = 0 if turn is None else self.turns[turn].snapshot_count
        return [snapshot for snapshot in self.snapshots[first:] if snapshot.id not in self.taken_back]

    def undoable(self) -> list[Snapshot]:
        """Return the standing snapshots in the order to undo them: the one that was made or redone last comes first."""
        positions = {id: position for position, id in enumerate(self._applied)}
        return sorted(self.standing(), key=lambda snapshot: positions[snapshot.id], reverse=True)

    def successor(self, path: Path | None = None) -> "Session":
        """Return a new session, or the one at `path`, that is saved if this one would be."""
        if path:
            return Session.resume(self._places, path, save=self.saves)
        return Session(self._places, save=self.saves)

    def branch(self, places: Places) -> "Session":
        """Return an unsaved session that goes on from where this turn began, in another workspace."""
        start = self.turns[-1]
        branch = Session(places, save=False)
        branch.messages = start.messages[: start.message_count]
        branch.todos = start.todos
        return branch

    def begin_turn(self, prompt: str, *, read_only: bool = False) -> None:
        """Record the start of a turn. The log is made here, so that a session with no request leaves no file."""
        prompt = well_formed(prompt)
        if self.saves and not self._log:
            self._log = Log(self._places.folder("sessions") / f"{self.id}.jsonl")
            cwd = well_formed(str(self._places.workspace))
            header = Header(VERSION, self.id, cwd, time.time(), one_line(prompt))
            header.forked_from = self._forked_from
            header.inherited = self._inherited_count
            self._log.append([header, *self.unwritten])
            self.unwritten = []
        self.add(Turn(prompt, time.time(), read_only))

    def add(self, record: Record) -> None:
        if self._log:
            self._log.append([record])
        else:
            self.unwritten.append(record)
        self._apply(record)

    def tell(self, text: str, topic: str = "") -> None:
        """Give the model a note, unless it is already the latest word on its topic."""
        note = Note(text, topic)
        if not topic or self.notes.get(note.topic) != note.text:
            self.add(Message("user", [note]))

    def shorten_unanswered(self) -> bool:
        """Cut short the long, unanswered requests of earlier turns, and return whether there were any."""
        if self._shortened_messages() == self.messages:
            return False
        self.add(Shortened())
        return True

    def _shortened_messages(self) -> list[Message]:
        from meles.sessions.unanswered import shorten_unanswered

        current = self.turns[-1].request if self.turns else []
        earlier = [block for turn in self.turns[:-1] for block in turn.request if block not in current]
        return shorten_unanswered(self.messages, earlier)

    def close(self) -> None:
        """Close the log, so that another process may open it."""
        if self._log:
            self._log.close()

    def reopen(self) -> "Session":
        """Undo `close`. Return this session, or one read afresh if the log has changed meanwhile."""
        if self._log is None or not self._log.is_closed:
            return self
        if not self._log.path.exists():
            return self.successor()
        log = Log(self._log.path)
        if log.size != self._log.size:
            log.close()
            return self.successor(log.path)
        self._log = log
        return self

    def _apply(self, record: Record) -> None:
        match record:
            case Message():
                self._apply_message(record)
            case Prefix():
                self.prefix = record
                self.messages = [without_thinking(message) for message in self.messages]
            case Delegated() | Spent():
                self.usage += record.usage
            case RuntimeSession():
                self.runtime_session = record
            case AttemptEnded():
                self.failure = record.failure
            case Turn():
                self._apply_turn(record)
            case Seen():
                self.seen[record.path] = record
            case Todos():
                self.todos = record.items
            case Compaction():
                self._apply_compaction(record)
            case Cleared():
                self._apply_cleared(record)
            case Shortened():
                self.messages = self._shortened_messages()
            case Restart() if self.turns:
                self._go_back(self.turns[-1])
                self._is_repeating = True
            case Protected():
                self.protected = record
                if record.files is not None:
                    self.protected_digests = record.files
            case Tampered(files):
                self.tampered = files
            case Rewind(turn) if turn < len(self.turns):
                self._go_back(self.turns[turn])
                del self.turns[turn:]
                self._is_repeating = False
                self.runtime_session = None  # that session remembers the turns that are gone
            case Snapshot():
                self.snapshots.append(record)
                self._applied.append(record.id)
                if self.turns:
                    self.snapshot_turns[record.id] = self.turns[-1]
            case Judged(evidence) if self.snapshots and (evidence.altered or evidence.silenced):
                self.altered_tests[self.snapshots[-1].id] = evidence.altered + evidence.silenced
            case Restored():
                self._apply_restored(record)

    def _apply_message(self, message: Message) -> None:
        self.messages.append(message)
        self.attempt.append(message)
        self.notes |= _notes_by_topic(message)
        if message.usage:
            self.usage += message.usage
        if message.role == "assistant":
            self.request_answered = True
            is_native = "/" in message.model  # another runtime's reply has its name there, with no provider
            if is_native:
                self.model = message.model
                self.runtime_session = None  # that session lacks this reply
            return

        said = [block for block in message.blocks if isinstance(block, Text | Image)]
        if said:
            self.request += said
            self.request_answered = False
            if self.turns and not self._is_repeating:
                self.turns[-1].request += message.blocks
            self._is_repeating = False

    def _apply_turn(self, turn: Turn) -> None:
        self.request = []
        self.attempt = []
        self.failure = ""
        self._is_repeating = False
        start = TurnStart(
            prompt=turn.prompt,
            read_only=turn.read_only,
            prefix=self.prefix,
            messages=self.messages,
            message_count=len(self.messages),
            notes=dict(self.notes),
            todos=self.todos,
            snapshot_count=len(self.snapshots),
        )
        self.turns.append(start)

    def _apply_compaction(self, compaction: Compaction) -> None:
        self.messages = list(compaction.messages)
        self.usage += compaction.usage
        self.notes = _notes_by_topic(compaction.messages[0])
        # The model no longer has the text of any file, but an edit still notices that one has changed.
        self.seen = {path: Seen(path, seen.digest) for path, seen in self.seen.items()}

    def _apply_cleared(self, cleared: Cleared) -> None:
        def shorten(block: Block) -> Block:
            if isinstance(block, ToolResult) and block.call_id in cleared.pointers:
                return replace(block, text=cleared.pointers[block.call_id], images=[])
            return block

        messages = []
        has_changed = False
        for message in self.messages:
            has_changed |= any(result.call_id in cleared.pointers for result in message.results)
            if has_changed:  # its usage counted a larger context
                message = replace(message, blocks=[shorten(block) for block in message.blocks], usage=None)
            if has_changed and cleared.drops_thinking:
                message = without_thinking(message)
            messages.append(message)
        self.messages = messages
        for path in self.seen.keys() & cleared.files:
            self.seen[path] = Seen(path, self.seen[path].digest)

    def _apply_restored(self, restored: Restored) -> None:
        if restored.how == "redo":
            if restored.file:
                for id in restored.snapshots:
                    self.files_taken_back[id].discard(restored.file)
            else:
                self.taken_back -= set(restored.snapshots)
                self._applied += restored.snapshots
            if not restored.is_partial:
                self.redoable = self.redoable[:-1]
            return
        if restored.file:
            for id in restored.snapshots:
                self.files_taken_back[id].add(restored.file)
        elif not restored.is_partial:
            self.taken_back |= set(restored.snapshots)
        last = self.redoable[-1] if self.redoable else None
        is_second_try = last and (last.snapshots, last.file) == (restored.snapshots, restored.file)
        if is_second_try:
            restored = replace(restored, paths=self.redoable.pop().paths + restored.paths)
        self.redoable.append(restored)

    def _go_back(self, start: TurnStart) -> None:
        self.messages = start.messages[: start.message_count]
        if start.prefix is not self.prefix:
            self.messages = [without_thinking(message) for message in self.messages]
        self.notes = dict(start.notes)
        self.todos = start.todos
        self.seen = {}
        self.request = []
        self.attempt = []
        self.failure = ""


def _notes_by_topic(message: Message) -> dict[str, str]:
    return {block.topic: block.text for block in message.blocks if isinstance(block, Note) and block.topic}


def without_thinking(message: Message) -> Message:
    """Return the message without its thinking, which is signed for one prefix and cannot be sent after another."""
    return replace(message, blocks=[block for block in message.blocks if not isinstance(block, Thinking)])
