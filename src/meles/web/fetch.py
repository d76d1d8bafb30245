"""One GET request, limited in size, to an address that has been checked."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from email.message import Message
from urllib.parse import urljoin, urlsplit

from msgspec import Struct
from pyreqwest.exceptions import ConnectError, ConnectTimeoutError, RequestError
from pyreqwest.response import Response

from meles.core.addresses import is_public
from meles.core.errors import ToolError
from meles.web.transport import CONNECT_SECONDS, describe_error, new_client, read_headers, streamed

MAX_BYTES = 5 * 2**20
SECONDS_PER_ADDRESS = 2  # to connect, while the host has another address to try
HEADERS = {"accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
NON_ASCII_BYTES = bytes(range(128, 256))


class Page(Struct):
    url: str
    status: int
    media_type: str = ""
    charset: str | None = None
    body: bytes = b""
    is_truncated: bool = False
    redirect: str | None = None  # an absolute URL


async def checked_addresses(url: str, allow_private: Sequence[str]) -> list[str]:
    """Return the addresses of the URL's host. Raise ToolError if any is private.

    A host that the user has listed in `allow_private` is not looked up, and the result is empty.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    allowed = {name.strip().lower() for name in allow_private}
    if host in allowed or parts.netloc in allowed:
        return []

    addresses = await resolve(host)
    for address in addresses:
        if not is_public(address):
            raise ToolError(
                f"{host} has the private address {address}, so it was not fetched. "
                f'The user can add "{parts.netloc}" to the setting web.allowPrivate.'
            )
    return addresses


async def resolve(host: str) -> list[str]:
    try:
        entries = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise ToolError(f"The host {host} was not found: {error.strerror}. Check the URL.") from None
    return [str(socket_address[0]) for *_, socket_address in entries]


async def get(url: str, addresses: Sequence[str] = ()) -> Page:
    """Fetch the URL without following a redirect.

    If `addresses` are given, the host is not looked up again, so DNS cannot answer differently after the check.
    """
    try:
        for address in addresses[:-1]:
            with suppress(ConnectError, ConnectTimeoutError):
                return await _get_from(url, address, SECONDS_PER_ADDRESS)
        return await _get_from(url, addresses[-1] if addresses else None, CONNECT_SECONDS)
    except (RequestError, ValueError) as error:
        raise ToolError(f"The request to {urlsplit(url).hostname} failed: {describe_error(error)}") from None


async def _get_from(url: str, address: str | None, connect_seconds: float) -> Page:
    async with new_client(url, address, connect_seconds) as client:
        request = streamed(client.get(url).headers(HEADERS))
        async with request as response:
            return await _read_page(url, response)


async def _read_page(url: str, response: Response) -> Page:
    page = Page(url, response.status)
    headers = read_headers(response)
    if response.status in REDIRECT_STATUSES:
        location = headers.get("location")
        if not location:
            raise ToolError(f"{url} redirects, but its Location header is missing or not ASCII. Try curl with Bash.")
        page.redirect = urljoin(url, location)
        return page

    content_type = headers.get("content-type")
    if content_type:
        header = Message()  # the standard library's parser of this header
        header["content-type"] = content_type
        page.media_type = header.get_content_type()
        page.charset = header.get_content_charset()

    body = bytearray()
    while (chunk := await response.body_reader.read_chunk()) is not None:
        body += bytes(chunk)
        if len(body) > MAX_BYTES:
            page.is_truncated = True
            # Half a character at the end would make the encoding undetectable.
            body = body[:MAX_BYTES].rstrip(NON_ASCII_BYTES)
            break
    page.body = bytes(body)
    return page
