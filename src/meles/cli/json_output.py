"""Events as json and stream-json, in the shapes that scripts written for `claude -p` parse."""

import json
import sys
import uuid
from datetime import UTC, datetime

from meles import __version__
from meles.core.events import (
    Event,
    Replied,
    Retrying,
    SubagentCall,
    TextDelta,
    ThinkingDelta,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)
from meles.core.messages import Block, Json, Message, Text, Thinking, ToolCall, ToolResult, Usage
from meles.core.report import Report, json_line, stop_reason, token_counts
from meles.core.text import well_formed
from meles.engine import Conversation
from meles.library.plugins import installed

SERVER_STATUSES = {"connecting": "pending"}


class JsonOutput:
    """Writes the result of each turn for "json", and every message too for "stream-json"."""

    def __init__(self, conversation: Conversation, output_format: str, *, partial: bool) -> None:
        self._conversation = conversation
        self._format = output_format
        self._includes_deltas = partial
        self._report = Report()
        self._call_ids: set[str] = set()  # of the last reply; the result of any other call is left out
        self._block_kinds: list[str] = []  # of the blocks begun in the reply that is streaming
        self._message_id = _new_message_id()  # of the next reply
        self._retries = 0  # since the last reply

    def begin(self, model: str) -> None:
        """Start the report of a turn."""
        self._report = Report(model)
        if self._format == "stream-json":
            self._write("system", subtype="init", model=model, **_describe(self._conversation))

    def replay(self, line: Json) -> None:
        """Write a line of streamed input back, to acknowledge it."""
        own_id = {"uuid": line["uuid"]} if "uuid" in line else {}
        message = json.loads(well_formed(json.dumps(line["message"], ensure_ascii=False)))
        self._write_message("user", message, isReplay=True, **own_id)

    def handle(self, event: Event) -> None:
        """Take in any event but the last of a turn, which goes to `finish`."""
        self._report.handle(event)
        if self._format == "stream-json":
            self._stream(event)

    def finish(self, end: TurnEnded, more_fields: Json | None = None) -> None:
        self._write("result", **self._report.result(end) | (more_fields or {}))

    def _stream(self, event: Event) -> None:
        match event:
            case TextDelta(text) if self._includes_deltas:
                self._write_delta("text", text)
            case ThinkingDelta(text) if self._includes_deltas:
                self._write_delta("thinking", text)
            case Retrying(reason, delay):
                self._block_kinds = []
                self._retries += 1
                delay_ms = round(delay * 1000)
                self._write("system", subtype="api_retry", attempt=self._retries, error=reason, retry_delay_ms=delay_ms)
            case Replied(message):
                self._call_ids = {call.id for call in message.calls}
                self._write_reply(message)
            case ToolFinished(call, result) if call.id in self._call_ids:
                self._write_message("user", _result_message(call, result))
            case SubagentCall(parent, ToolStarted(call)):
                reply = _reply_message(Message("assistant", [call]), _new_message_id())
                self._write_message("assistant", reply, parent_tool_use_id=parent)
            case SubagentCall(parent, ToolFinished(call, result)):
                self._write_message("user", _result_message(call, result), parent_tool_use_id=parent)

    def _write_reply(self, reply: Message) -> None:
        if self._includes_deltas:
            for call in reply.calls:
                self._write_call_deltas(call)
        message = _reply_message(reply, self._message_id)
        self._write_message("assistant", message)
        if self._block_kinds:
            self._end_block()
            delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
            self._write_stream_event("message_delta", delta=delta, usage=message["usage"])
            self._write_stream_event("message_stop")
        self._block_kinds = []
        self._message_id = _new_message_id()
        self._retries = 0

    def _write_delta(self, kind: str, text: str) -> None:
        if self._block_kinds[-1:] != [kind]:
            self._begin_block({"type": kind, kind: ""})
        delta = {"type": f"{kind}_delta", kind: text}
        self._write_stream_event("content_block_delta", index=self._block_index, delta=delta)

    def _write_call_deltas(self, call: ToolCall) -> None:
        self._begin_block({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        self._write_stream_event("content_block_delta", index=self._block_index, delta=delta)

    @property
    def _block_index(self) -> int:
        return len(self._block_kinds) - 1

    def _begin_block(self, block: Json) -> None:
        if self._block_kinds:
            self._end_block()
        else:
            empty = _reply_message(Message("assistant", [], self._report.model or ""), self._message_id)
            self._write_stream_event("message_start", message=empty | {"stop_reason": None})
        self._block_kinds.append(block["type"])
        self._write_stream_event("content_block_start", index=self._block_index, content_block=block)

    def _end_block(self) -> None:
        self._write_stream_event("content_block_stop", index=self._block_index)

    def _write_stream_event(self, kind: str, **fields: object) -> None:
        self._write("stream_event", event={"type": kind, **fields}, parent_tool_use_id=None)

    def _write_message(self, kind: str, message: Json, parent_tool_use_id: str | None = None, **fields: object) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        self._write(kind, message=message, parent_tool_use_id=parent_tool_use_id, timestamp=now, **fields)

    def _write(self, kind: str, **fields: object) -> None:
        line = {"type": kind, **fields, "session_id": self._conversation.session_id}
        line.setdefault("uuid", str(uuid.uuid4()))
        sys.stdout.buffer.write(json_line(line))
        sys.stdout.buffer.flush()


def _describe(conversation: Conversation) -> Json:
    """Return what the first line of a turn says about the set-up."""
    from meles.commands.registry import available  # this imports every command

    extensions = conversation.extensions
    servers = [
        {"name": server.name, "status": SERVER_STATUSES.get(server.status, server.status)}
        for server in extensions.mcp_servers
    ]
    plugins = [
        {"name": well_formed(path.name), "path": well_formed(str(path))} for path in installed(conversation.places)
    ]
    return {
        "cwd": well_formed(str(conversation.places.workspace)),
        "tools": list(extensions.tools),
        "mcp_servers": servers,
        "permissionMode": conversation.status().mode,
        "slash_commands": [well_formed(name) for name in available(conversation)],
        "agents": [well_formed(name) for name in extensions.subagent_types],
        "skills": [well_formed(name) for name in extensions.skills],
        "plugins": plugins,
        "output_style": "default",
        "meles_version": __version__,
    }


def _new_message_id() -> str:
    return f"msg_{uuid.uuid4()}"


def _reply_message(reply: Message, message_id: str) -> Json:
    return {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "model": reply.model,
        "content": _content(reply.blocks),
        "stop_reason": stop_reason(reply),
        "stop_sequence": None,
        "usage": token_counts(reply.usage or Usage()),
    }


def _result_message(call: ToolCall, result: ToolResult) -> Json:
    block = {"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.is_error}
    return {"role": "user", "content": [block]}


def _content(blocks: list[Block]) -> list[Json]:
    content: list[Json] = []
    for block in blocks:
        match block:
            case Text(text) if text:
                content.append({"type": "text", "text": text})
            case Thinking(text, original):
                content.append({"type": "thinking", "thinking": text, "signature": original.get("signature", "")})
            case ToolCall(id, name, arguments):
                content.append({"type": "tool_use", "id": id, "name": name, "input": arguments})
    return content
