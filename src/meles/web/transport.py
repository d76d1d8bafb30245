"""How the HTTP library is set up, for model services and for the web alike."""

import os
import re
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from pyreqwest.client import Client, ClientBuilder

from meles import __version__

if TYPE_CHECKING:
    from pyreqwest.request import RequestBuilder, StreamRequest
    from pyreqwest.response import Response

CONNECT_SECONDS = 30
KEEPALIVE_SECONDS = 30
LOOPBACK_HOST = r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1"
PLAIN_PROXY_VARIABLES = ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy")


def new_client(url: str, address: str | None = None, connect_seconds: float = CONNECT_SECONDS) -> Client:
    """Return a client for the URL's scheme and host. It obeys SSL_CERT_FILE, HTTPS_PROXY and NO_PROXY.

    If an `address` is given, it connects to that and does not look the host up.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    builder = (
        ClientBuilder()
        .user_agent(f"meles/{__version__}")
        .follow_redirects(False)  # a redirect could carry a key to another host, or lead to a private address
        .http2(True)
        .http1_lower_case_headers()
        .connect_timeout(timedelta(seconds=connect_seconds))
        .tcp_keepalive_interval(timedelta(seconds=KEEPALIVE_SECONDS))
    )
    if address:
        builder = builder.resolve(host, address, 0)  # port 0 stands for the URL's
    if parts.scheme == "http":
        is_local = re.fullmatch(LOOPBACK_HOST, host)
        if is_local:
            builder = builder.no_proxy()
        if is_local or not _has_tls_proxy():
            # This client will meet no certificate. The library has no other way to skip loading the trusted ones,
            # which fails on a machine that has none.
            builder = builder.danger_accept_invalid_certs(True)
    return builder.build()


def _has_tls_proxy() -> bool:
    """Return whether plain HTTP may go through a proxy that is itself reached over TLS."""
    return any("https:" in os.environ.get(name, "").lower() for name in PLAIN_PROXY_VARIABLES)


def streamed(builder: "RequestBuilder") -> "StreamRequest":
    """Return a request whose response is passed on as it comes. By default, the library waits for 64 KiB of it."""
    return builder.streamed_read_buffer_limit(0).build_streamed()


def read_headers(response: "Response") -> dict[str, str]:
    """Return a response's headers, without those that the library refuses to read because they are not ASCII."""
    headers = {}
    for name in response.headers:
        with suppress(ValueError):
            headers[name] = response.get_header(name) or ""
    return headers


def describe_error(error: Exception) -> str:
    """Return the root cause of an error, such as "Connection refused". The other causes can hold the URL."""
    from pyreqwest.exceptions import DetailedPyreqwestError

    if isinstance(error, DetailedPyreqwestError) and error.details["causes"]:
        return error.details["causes"][-1]["message"]
    return str(error)
