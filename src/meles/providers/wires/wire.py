"""What the wire formats have in common."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from msgspec import Struct

from meles.core.events import Emit, TextDelta, ThinkingDelta
from meles.core.messages import Block, Json, Message, Note, Prefix, Text, ToolCall, Usage
from meles.core.settings import Effort
from meles.core.text import one_line, well_formed
from meles.providers.errors import ProviderError
from meles.providers.http import Http
from meles.providers.models import Model
from meles.providers.prices import FREE, priced
from meles.providers.services import BEARER
from meles.providers.wires.framing import server_sent_events

LOOK_UP_SECONDS = 3
SMALLEST_WINDOW = 2048


class Option(Struct, frozen=True):
    """A field that a request can do without, if the service refuses it."""

    label: str
    path: tuple[str, ...]  # its keys in the body; a list stands for its first item
    wording: str  # a pattern for the errors that are about it


class UnfinishedStream(ProviderError):
    def __init__(self) -> None:
        super().__init__("The stream ended before the reply was finished.")


class DeltaEmitter:
    """Emits streamed text. If a piece ends with the first half of a surrogate pair, that half waits for the next."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._held_back = ""

    def text(self, piece: str) -> None:
        self._send(TextDelta, piece)

    def thinking(self, piece: str) -> None:
        self._send(ThinkingDelta, piece)

    def _send(self, event_class: type[TextDelta | ThinkingDelta], piece: str) -> None:
        text = self._held_back + piece
        self._held_back = ""
        if text and "\ud800" <= text[-1] <= "\udbff":
            self._held_back = text[-1]
            text = text[:-1]
        if text:
            self._emit(event_class(well_formed(text)))


class Wire(ABC):
    """Translates between Meles's messages and one API."""

    path: str  # appended to the provider's base URL
    key_header = BEARER
    options: tuple[Option, ...] = ()  # the more specific first

    def __init__(self, model: Model) -> None:
        self.model = model
        self.refused: set[Option] = set()

    async def prepare(self, http: Http, window: int | None) -> None:  # noqa: B027
        """Ask the service about the model, if the API offers that. `window` is the user's `contextWindow`."""

    async def ask_about_model(self, http: Http, path: str) -> Json:
        """Return what the service says at this path, if the model's window is unknown. Any failure gives {}."""
        if self.model.is_window_known or self.model.cloud:  # the clouds keep their lists elsewhere
            return {}
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                return await http.json(self.model.url + path, self.headers(), None, LOOK_UP_SECONDS)
        except (ProviderError, TimeoutError):
            return {}

    def learn_window(self, tokens: object) -> None:
        if isinstance(tokens, int) and tokens >= SMALLEST_WINDOW:
            self.model.window = tokens
            self.model.is_window_known = True

    def headers(self) -> dict[str, str]:
        model = self.model
        if not model.key:
            return dict(model.headers)
        name = model.key_header or self.key_header
        value = f"Bearer {model.key}" if name == BEARER else model.key
        return {name: value} | model.headers

    def parse_events(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[Json]:
        """Split the response's bytes into the events that `read` takes."""
        return server_sent_events(chunks)

    @abstractmethod
    def encode(self, message: Message) -> list[Json]:
        """Return one valid message as items of the request's history."""

    @abstractmethod
    def body(self, prefix: Prefix, history: list[Json], effort: Effort | None) -> Json:
        """Return the body of a streaming request."""

    @abstractmethod
    async def read(self, events: AsyncIterator[Json], deltas: DeltaEmitter) -> Message:
        """Emit the text as it arrives and return the whole reply. Raise UnfinishedStream if it has no last event."""

    def add_cost(self, usage: Usage) -> Usage:
        """Return the usage with its cost. A reply with no counts has an unknown cost, unless the model is free."""
        has_counts = usage.prompt or usage.output
        if has_counts or self.model.rates == FREE:
            return priced(usage, self.model.rates)
        return priced(usage, rates=())


def parse_call(call_id: str, name: str, arguments: str) -> ToolCall:
    """Build a tool call. If the arguments are not a JSON object, the call gets a `problem` and will not run."""
    name = well_formed(name)
    try:
        value = json.loads(arguments.strip() or "{}")
        if not isinstance(value, dict):
            raise ValueError("not an object")
        return ToolCall(call_id, name, well_formed_json(value))
    except (ValueError, RecursionError) as error:
        problem = (
            f"The arguments are not a valid JSON object ({error}): {one_line(arguments, 200)}\n"
            "Nothing was run. Send the call again with valid JSON."
        )
        return ToolCall(call_id, name, {}, problem)


def well_formed_json(value: Any) -> Any:
    """Return a JSON value with no lone surrogates in its strings. Raise ValueError if it holds NaN or infinity."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return json.loads(well_formed(text))


def render_text(block: Text | Note) -> str:
    """Return the text that the model sees. Tags set Meles's own notes apart from the user's words."""
    if isinstance(block, Note):
        return f"<system-reminder>\n{block.text}\n</system-reminder>"
    return block.text


def join_text(blocks: list[Block]) -> str:
    return "\n\n".join(render_text(block) for block in blocks if isinstance(block, Text | Note))


def function_schemas(prefix: Prefix) -> list[Json]:
    """Return the tools in the shape that OpenAI's formats and Ollama share."""
    return [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in prefix.tools
    ]
