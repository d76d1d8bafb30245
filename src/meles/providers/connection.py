"""A connection to one model: its set-up, and single requests, which are sent again only in another form."""

import asyncio
from contextlib import aclosing

from meles.core.errors import MelesError
from meles.core.events import Emit, Notice, Retrying
from meles.core.messages import Json, Message, Prefix, Text
from meles.core.places import Places
from meles.core.settings import Settings
from meles.providers.errors import OK, ProviderError
from meles.providers.habits import is_small
from meles.providers.history import History
from meles.providers.http import Http
from meles.providers.models import Model, chosen_window
from meles.providers.recovery import Remedy, Sent, apply_remedy, without_options
from meles.providers.routes import route_for
from meles.providers.wires import wire_for
from meles.providers.wires.wire import DeltaEmitter
from meles.workspace.processes import Processes

MAX_REMEDIES = 5
CUT_OFF = (
    "The reply hit the output limit before this call was complete. Nothing was run. "
    "Send it again in smaller parts, such as a short Write followed by Edits."
)


class Connection:
    def __init__(self, model: Model, settings: Settings, places: Places, http: Http) -> None:
        self.model = model
        self._settings = settings
        self._places = places
        self._http = http
        self._wire = wire_for(model)
        self._history = History(self._wire)
        self._processes = Processes()
        self._route = route_for(self._wire, places, self._processes)
        self._is_open = False
        self._opening = asyncio.Lock()

    async def open(self, emit: Emit) -> None:
        """Do the slow set-up, once. Afterwards the model's context window is known."""
        async with self._opening:
            if self._is_open:
                return
            await self._route.open()
            if self.model.is_embedded:
                await self._start_embedded_server(emit)
            await self._wire.prepare(self._http, chosen_window(self.model.name, self._settings))
            self._is_open = True

    async def ask(self, prefix: Prefix, messages: list[Message], emit: Emit) -> Message:
        """Send one request, emit the reply's text as it arrives, and return the whole reply."""
        await self.open(emit)
        reply = await self._request_with_remedies(prefix, messages, emit)
        reply.model = self.model.name
        loosely = is_small(self.model, self._settings)
        if not reply.calls and (reply.stop == "end" or (loosely and reply.stop == "length")):
            _recover_written_calls(reply, prefix, loosely=loosely)
        if reply.stop == "length" and reply.calls:
            reply.calls[-1].problem = CUT_OFF
        return reply

    async def close(self) -> None:
        await self._processes.close()

    async def _request_with_remedies(self, prefix: Prefix, messages: list[Message], emit: Emit) -> Message:
        """Send the request. If the service refuses a part that can be left out, send it again without."""
        remedies: list[Remedy] = []
        while True:
            body = self._wire.body(prefix, self._history.encode(messages), self._settings.effort)
            body = without_options(body, self._wire.refused)
            sent = Sent(body, messages, self.model.sees_images, frozenset(self.model.refused_images))
            try:
                reply = await self._request_with_fresh_credentials(body, emit)
            except ProviderError as error:
                remedy = None
                if len(remedies) < MAX_REMEDIES:
                    remedy = apply_remedy(error, self._wire, sent)
                if remedy is None:
                    self._settle(remedies, emit, have_helped=error.kind in ("overflow", "stale_thinking"))
                    raise
                if error.status == OK:  # part of a reply may have been shown
                    emit(Retrying(str(error), 0))
                remedies.append(remedy)
                self._history.clear_cache()
            except (MelesError, asyncio.CancelledError):
                self._settle(remedies, emit, have_helped=False)
                raise
            else:
                self._settle(remedies, emit, have_helped=True)
                return reply

    def _settle(self, remedies: list[Remedy], emit: Emit, *, have_helped: bool) -> None:
        """Tell the user of the remedies, or take them back if the request has failed all the same."""
        if have_helped:
            for remedy in remedies:
                emit(Notice(remedy.notice))
            return
        for remedy in reversed(remedies):
            remedy.undo()
            self._history.clear_cache()

    async def _request_with_fresh_credentials(self, body: Json, emit: Emit) -> Message:
        try:
            return await self._request(body, emit)
        except ProviderError as error:
            if error.kind != "credentials" or not self._route.can_renew:
                raise
        self._route.expire()
        return await self._request(body, emit)

    async def _request(self, body: Json, emit: Emit) -> Message:
        await self._route.sign_in()
        chunks = self._http.stream(*self._route.request(body), self._settings.stream_idle_seconds)
        async with aclosing(chunks):
            try:
                return await self._wire.read(self._route.parse_events(chunks), DeltaEmitter(emit))
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise ProviderError(f"The reply is not in the {self.model.api} format ({error!r}).") from error

    async def _start_embedded_server(self, emit: Emit) -> None:
        from meles.providers import embedded

        server = await embedded.start(
            self.model.name,
            home=self._places.folder(),
            cwd=self._places.workspace,
            env=self._places.env,
            window=chosen_window(self.model.name, self._settings),
            processes=self._processes,
            emit=emit,
        )
        self.model.url = f"{server.url}/v1"
        self.model.key = server.key
        self.model.window = server.window
        self.model.is_window_known = True


def _recover_written_calls(reply: Message, prefix: Prefix, *, loosely: bool) -> None:
    """If the model wrote tool calls as text, replace that text with real calls."""
    if not loosely and "{" not in reply.text and "<" not in reply.text:  # a call is JSON or XML
        return
    from meles.providers.wires.written_calls import recover_calls

    names = [tool.name for tool in prefix.tools]
    recovered = recover_calls(reply.text, names)
    if loosely and not recovered:
        from meles.providers.wires.loose_calls import find_first_call

        recovered = find_first_call(reply.text, names)
    if recovered:
        other_blocks = [block for block in reply.blocks if not isinstance(block, Text)]
        reply.blocks = [*other_blocks, *recovered]
        if not reply.calls[-1].problem:
            reply.stop = "end"  # the call is whole, even if the prose after it was cut off
