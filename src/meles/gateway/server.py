"""The web application, and the work that goes on behind it."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from meles.core.errors import MelesError
from meles.core.text import well_formed
from meles.gateway.authenticator import Authenticator
from meles.gateway.chat import Chat
from meles.gateway.errors import MAX_BODY_BYTES, Refusal, as_refusal
from meles.gateway.hub import Hub
from meles.gateway.routes import Routes
from meles.gateway.routines import Routines
from meles.gateway.sockets import Socket
from meles.gateway.webhooks import beat
from meles.system import switch

STATIC = Path(__file__).with_name("static")
GRAPH_SECONDS = 1800
SHUTDOWN_SECONDS = 5  # for the open requests. A turn must first stop its command and close its snapshot.
HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-cache"),
]
log = logging.getLogger(__name__)


def as_json(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def refuse(refusal: Refusal) -> Response:
    return as_json({"error": refusal.code, "message": well_formed(str(refusal)), **refusal.details}, refusal.status)


def routes(hub: Hub, routines: Routines, authenticator: Authenticator) -> list[BaseRoute]:
    def route(line: str, handler: Callable[[Request], Awaitable[Any]]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                reply = await handler(request)
                return reply if isinstance(reply, Response) else as_json(reply)
            except (MelesError, ValueError, RecursionError, OSError) as error:
                return refuse(as_refusal(error))

        method, path = line.split()
        return Route(path, endpoint, methods=[method])

    async def health(request: Request) -> dict[str, str]:
        return {"status": "ok"}

    async def login(request: Request) -> Response:
        token = request.query_params.get("token", "").strip()
        if not authenticator.accepts(token):
            return RedirectResponse("/?signin=failed", 303)
        response = RedirectResponse("/", 303)
        response.set_cookie(
            authenticator.cookie,
            token,
            365 * 86400,
            secure=request.url.scheme == "https",
            httponly=True,
            samesite="strict",
        )
        return response

    async def page(request: Request) -> Response:
        return Response((STATIC / "index.html").read_bytes(), media_type="text/html")

    async def talk(websocket: WebSocket) -> None:
        await Socket(hub, websocket).serve()

    table = {"GET /health": health, **Routes(hub, routines).table}
    pages = [Route("/", page), Route("/login", login), Mount("/static", StaticFiles(directory=STATIC))]
    return [*(route(line, handler) for line, handler in table.items()), *pages, WebSocketRoute("/ws", talk)]


def make_app(hub: Hub, authenticator: Authenticator) -> ASGIApp:
    routines = Routines(hub)

    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return as_json({"error": error.detail.lower().replace(" ", "_"), "message": error.detail}, error.status_code)

    async def work_until_stopped() -> None:
        chores = [
            every(1, hub.tidy),
            every(1, routines.tick),
            every(60, lambda: asyncio.to_thread(switch.recover, hub.places)),
            every(GRAPH_SECONDS, lambda: refresh_graphs(hub), delay=30),
        ]
        settings = hub.settings.gateway
        if settings.heartbeat_url:
            chores.append(every(settings.heartbeat_seconds, lambda: beat(settings.heartbeat_url)))
        tasks = [asyncio.create_task(chore) for chore in chores]
        await hub.stopping.wait()
        for task in tasks:
            task.cancel()
        await routines.close()
        await hub.stop_turns()

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        work = asyncio.create_task(work_until_stopped())
        yield
        hub.stopping.set()
        await work
        await hub.close()

    app = Starlette(
        routes=routes(hub, routines, authenticator), exception_handlers={HTTPException: no_route}, lifespan=lifespan
    )
    return guarded(app, authenticator)


def guarded(app: ASGIApp, authenticator: Authenticator) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *HEADERS]
            await send(message)

        try:
            if scope["type"] != "lifespan":
                is_open = scope["path"] in ("/", "/health", "/login") or scope["path"].startswith("/static/")
                authenticator.check(HTTPConnection(scope), needs_token=not is_open)
        except Refusal as refusal:
            if scope["type"] == "http":
                await refuse(refusal)(scope, receive, send)
            else:
                await send({"type": "websocket.close"})
        else:
            await app(scope, receive, send_with_headers)

    return guard


async def every(seconds: float, chore: Callable[[], Awaitable[object]], delay: float = 0) -> None:
    await asyncio.sleep(delay)
    while True:
        try:
            await chore()
        except Exception:
            log.exception("A chore failed")
        await asyncio.sleep(seconds)


async def refresh_graphs(hub: Hub) -> None:
    from meles.codegraph import refresh

    roots = [live.chat.cwd for live in hub.chats.values() if not live.chat.archived]
    for root in dict.fromkeys(map(hub.places.locate, [*roots, *hub.settings.gateway.graph_roots])):
        with suppress(MelesError):  # such as a folder that is too large
            async with hub.open_conversation(Chat("graph", "", str(root), 0)) as conversation:
                if conversation.settings.codegraph:
                    await refresh(conversation.places, conversation.hidden)


class Server(uvicorn.Server):
    """Sets `stopping` before it waits for the open requests, so that one which waits for a turn gets its result."""

    def __init__(self, config: uvicorn.Config, stopping: asyncio.Event) -> None:
        super().__init__(config)
        self._stopping = stopping

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._stopping.set()
        await super().shutdown(sockets)


def serve(app: ASGIApp, listener: socket.socket, stopping: asyncio.Event) -> None:
    config = uvicorn.Config(
        app,
        ws="websockets-sansio",
        ws_max_size=MAX_BODY_BYTES,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        log_level="warning",
        server_header=False,
    )
    Server(config, stopping).run([listener])
