"""HTTP requests to model services. The other modules of this package do not use the HTTP library directly."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec
from pyreqwest.client import Client

from meles.core.messages import Json
from meles.providers.errors import OK, ProviderError, error_from_response
from meles.web.transport import describe_error, new_client, read_headers, streamed

if TYPE_CHECKING:
    from pyreqwest.request import StreamRequest
    from pyreqwest.response import Response

MAX_ERROR_BYTES = 65536
CERTIFICATE_HINT = "SSL_CERT_FILE can name a file of certificates to trust."
HEADERS = {"content-type": "application/json"}

Body = Json | bytes | None  # bytes are JSON that is already encoded


class Http:
    """A pool of connections, with one client for each scheme and host."""

    def __init__(self) -> None:
        self._clients: dict[str, Client] = {}

    async def stream(self, url: str, headers: dict[str, str], body: Body, idle: float) -> AsyncGenerator[bytes]:
        """POST `body`, or GET if it is None, and yield the response in chunks.

        `idle` is the longest silence allowed, in seconds. Every failure raises ProviderError.
        """
        try:
            request = _build_request(self._client(url), url, headers, body)
            async with AsyncExitStack() as stack:
                async with asyncio.timeout(idle):
                    response = await stack.enter_async_context(request)
                if response.status != OK:
                    raise await _read_error(response, idle)
                while (chunk := await _read_chunk(response, idle)) is not None:
                    yield chunk
        except Exception as error:
            if failure := _as_provider_error(error, _host_for_messages(url), idle):
                raise failure from None
            raise

    async def json(self, url: str, headers: dict[str, str], body: Json | None, idle: float) -> Json:
        """Send a request as `stream` does, and return the JSON object that answers it."""
        async with aclosing(self.stream(url, headers, body, idle)) as stream:
            try:
                chunks = [chunk async for chunk in stream]
                return dict(json.loads(b"".join(chunks)))
            except (ValueError, TypeError):
                raise ProviderError(f"{url} did not answer with a JSON object.", "fatal") from None

    async def close(self) -> None:
        while self._clients:
            _, client = self._clients.popitem()
            await client.close()

    def _client(self, url: str) -> Client:
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc}"
        if origin not in self._clients:
            self._clients[origin] = new_client(url)
        return self._clients[origin]


def _as_provider_error(error: Exception, host: str, idle: float) -> ProviderError | None:
    """Return the error in the user's words, or None if it is not about the connection."""
    from pyreqwest.exceptions import ConnectTimeoutError, RequestError

    if isinstance(error, ConnectTimeoutError):
        return ProviderError(f"The connection to {host} timed out.")
    if isinstance(error, TimeoutError):
        return ProviderError(f"{host} was silent for {idle:g} s.")
    if not isinstance(error, RequestError | ValueError):
        return None
    reason = describe_error(error)
    message = f"The connection to {host} failed: {reason}"
    if "certificate" in reason:  # the library has no error class for this
        return ProviderError(f"{message}. {CERTIFICATE_HINT}", "fatal")
    if isinstance(error, ValueError):
        return ProviderError(f"No request can be sent to {host}: {reason}", "fatal")
    return ProviderError(message)


def _host_for_messages(url: str) -> str:
    """Return the URL's host and port, without a password. Unlike `urlsplit`, this accepts a malformed URL."""
    _, _, after_scheme = url.partition("://")
    authority, _, _ = after_scheme.partition("/")
    _, _, host = authority.rpartition("@")
    return host


def _build_request(client: Client, url: str, headers: dict[str, str], body: Body) -> "StreamRequest":
    if body is None:
        builder = client.get(url)
    elif isinstance(body, bytes):
        builder = client.post(url).body_bytes(body)
    else:
        builder = client.post(url).body_bytes(msgspec.json.encode(body))
    return streamed(builder.headers(HEADERS | headers))


async def _read_chunk(response: "Response", idle: float) -> bytes | None:
    """Return the next chunk of the body, or None at its end."""
    async with asyncio.timeout(idle):
        chunk = await response.body_reader.read_chunk()
    if chunk is None:
        return None
    return bytes(chunk)


async def _read_error(response: "Response", idle: float) -> ProviderError:
    body = b""
    while len(body) < MAX_ERROR_BYTES:
        chunk = await _read_chunk(response, idle)
        if chunk is None:
            break
        body += chunk
    return error_from_response(response.status, read_headers(response), body.decode(errors="replace"))
