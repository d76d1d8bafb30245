"""The client that the agent loop talks to. It chooses a model, retries failed requests and falls back to another."""

import asyncio
import os
import time
from contextlib import suppress
from copy import copy

from meles.core.errors import MelesError, UsageError
from meles.core.events import Emit, Notice, Retrying
from meles.core.messages import Message, Prefix
from meles.core.places import Places
from meles.core.settings import Settings
from meles.core.text import sentence
from meles.providers.call_ids import CallIds
from meles.providers.connection import Connection
from meles.providers.errors import ProviderError
from meles.providers.http import Http
from meles.providers.models import Model, find_model

RETRIES = 6
RETRIES_BEFORE_FALLBACK = 2
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
RATE_LIMIT_STATUSES = (429, 529)  # too many requests, and Anthropic's "overloaded"


class Client:
    def __init__(
        self,
        settings: Settings,
        places: Places,
        last_used: str = "",
        embedded: dict[str, Connection] | None = None,
        rate_limited_until: dict[str, float] | None = None,
    ) -> None:
        """Make a client. Nothing is sent or started yet.

        `last_used` is the model of a resumed session, which is kept unless the settings name another.
        Clients that are given the same `embedded` dict share their embedded models' servers. The caller closes those.
        """
        self._settings = settings
        self._places = places
        self._http = Http()
        self._connections: dict[str, Connection] = {}
        self._shared_embedded = embedded
        self._owns_connections = True
        self._call_ids = CallIds()  # shared with subagents, whose calls are shown beside these

        # The monotonic time at which each rate-limited model may be asked again. Clients that share it wait together.
        self.rate_limited_until = {} if rate_limited_until is None else rate_limited_until

        self._chosen: Connection | None = None
        self._fallback: Connection | None = None
        if settings.model:
            self._chosen = self._connect(settings.model)
        if settings.fallback_model:
            self._fallback = self._connect(settings.fallback_model)
        if last_used and not self._chosen:
            with suppress(MelesError):  # its provider may no longer be set up
                self._chosen = self._connect(last_used)
        self._active = self._chosen  # or the fallback, for the rest of a turn in which the chosen model failed

    @property
    def model(self) -> Model:
        """Return the model in use. One must have been chosen."""
        return self._connection.model

    @property
    def current(self) -> Model | None:
        """Return the model in use, or None if none has been chosen yet."""
        if self._active is None:
            return None
        return self._active.model

    def for_subagent(self) -> "Client":
        """Return a client that shares these connections but chooses its own model. Closing it closes none of them."""
        borrowed = copy(self)
        borrowed._owns_connections = False
        return borrowed

    async def choose(self, name: str = "") -> Model:
        """Switch to the named model, or else keep the chosen one, or else follow the provider chain."""
        if name:
            self._chosen = self._connect(name)
        elif not self._chosen:
            from meles.providers.chain import choose_model

            default = await choose_model(self._settings, self._places, self._http)
            self._chosen = self._connect(default)
        self._active = self._chosen
        return self.model

    async def open(self, emit: Emit) -> Model:
        """Start a turn on the chosen model, even if the last turn fell back."""
        await self.choose()
        try:
            await self._connection.open(emit)
        except ProviderError as error:
            await self._fall_back(error, emit)
        return self.model

    async def reply(self, prefix: Prefix, messages: list[Message], emit: Emit) -> Message:
        """Return the model's next message. Raise ProviderError if the retries and the fallback all fail."""
        while True:
            try:
                reply = await self._ask_with_retries(prefix, messages, emit)
                self._call_ids.make_unique(reply, messages)
                return reply
            except ProviderError as error:
                if error.kind in ("overflow", "stale_thinking"):
                    raise  # the caller can repair the history and ask again
                await self._fall_back(error, emit)

    async def disconnect(self) -> None:
        """Close the idle network connections. The next request opens new ones."""
        await self._http.close()

    async def close(self) -> None:
        if not self._owns_connections:
            return
        for connection in self._connections.values():
            await connection.close()
        await self._http.close()

    @property
    def _connection(self) -> Connection:
        assert self._active, "choose() comes first"
        return self._active

    def _unused_fallback(self) -> Connection | None:
        if self._fallback is self._active:
            return None
        return self._fallback

    async def _ask_with_retries(self, prefix: Prefix, messages: list[Message], emit: Emit) -> Message:
        name = self.model.name
        max_retries = RETRIES_BEFORE_FALLBACK if self._unused_fallback() else RETRIES
        retries = 0
        while True:
            await self._wait_for_rate_limit(name)
            try:
                return await self._connection.ask(prefix, messages, emit)
            except ProviderError as error:
                if error.kind != "transient" or retries == max_retries:
                    raise
                delay = _retry_delay(error, retries)
                if delay > LONGEST_WAIT_SECONDS:
                    raise ProviderError(f"{sentence(str(error))} It asks for a wait of {delay:,.0f} s.") from None
                if error.status in RATE_LIMIT_STATUSES:
                    self.rate_limited_until[name] = max(self.rate_limited_until.get(name, 0), time.monotonic() + delay)
                emit(Retrying(str(error), delay))
                await asyncio.sleep(delay)
                retries += 1

    async def _wait_for_rate_limit(self, name: str) -> None:
        while True:  # another client may extend the pause meanwhile
            remaining = self.rate_limited_until.get(name, 0) - time.monotonic()
            if remaining <= 0:
                return
            await asyncio.sleep(remaining * _jitter(1, 1.1))

    async def _fall_back(self, error: ProviderError, emit: Emit) -> None:
        """Switch to the fallback model. If there is none left, raise the error with the model's name."""
        fallback = self._unused_fallback()
        if fallback is None:
            raise ProviderError(f"{self.model.name}: {error}", error.kind) from None
        emit(Retrying(str(error), 0))
        emit(Notice(f"{self.model.name} failed. Going on with {fallback.model.name}."))
        self._active = fallback
        await fallback.open(emit)

    def _connect(self, name: str) -> Connection:
        model = find_model(name, self._settings, self._places.env)
        if self._settings.max_budget_usd and not model.rates:
            raise UsageError(
                f"The price of {model.name} is unknown, so --max-budget-usd cannot be enforced. "
                "Give its inputPrice and outputPrice in the `models` setting."
            )
        pool = self._connections
        if model.is_embedded and self._shared_embedded is not None:
            pool = self._shared_embedded
        if model.name not in pool:
            pool[model.name] = Connection(model, self._settings, self._places, self._http)
        return pool[model.name]


def _retry_delay(error: ProviderError, retries: int) -> float:
    """Return the wait that the service asked for, or else an exponential backoff."""
    if error.retry_after is not None:
        return error.retry_after
    return FIRST_WAIT_SECONDS * 2.0**retries * _jitter(0.75, 1)


def _jitter(low: float, high: float) -> float:
    fraction = os.urandom(1)[0] / 255
    return low + (high - low) * fraction
