"""The HTTP library on loopback. It reads the process's environment, so most of these run the real command."""

import asyncio
import select
import socket
import ssl
import threading
from contextlib import ExitStack, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
import trustme

from meles.core.events import TextDelta
from meles.providers.client import RETRIES
from meles.testing import Reply, call


def relay(client, address, first=b""):
    with client, socket.create_connection(address) as server, suppress(OSError):
        server.sendall(first)
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(2**20)):
                    return
                (server if source is client else client).sendall(data)


@pytest.fixture
def listen():
    """Serves each connection with a function, and returns the address."""
    with ExitStack() as stack:

        def listen(serve):
            handler = type("Handler", (BaseRequestHandler,), {"handle": lambda self: serve(self.request)})
            server = stack.enter_context(ThreadingTCPServer(("127.0.0.1", 0), handler))
            server.daemon_threads = True
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return server.server_address

        yield listen


class Network:
    """The scripted service behind TLS, and a proxy that leads only to it."""

    def __init__(self, meles, listen):
        authority, self.context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("localhost", "models.test").configure_cert(self.context)
        self.trusted = str(meles.file("ca.pem", authority.cert_pem.bytes()))
        self.other = str(meles.file("other.pem", trustme.CA().cert_pem.bytes()))
        self.handshakes, self.proxied = 0, []
        self.plain, self.secure = meles.service.server_address, listen(self.serve_tls)
        self.proxy = f"http://127.0.0.1:{listen(self.serve_proxy)[1]}"

    def serve_tls(self, client):
        self.handshakes += 1
        with suppress(OSError):
            relay(self.context.wrap_socket(client, server_side=True), self.plain)

    def serve_proxy(self, client):
        head = client.recv(2**20)
        self.proxied.append(head.partition(b" HTTP/")[0].decode())
        if head.startswith(b"CONNECT"):
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(client, self.secure)
        else:
            relay(client, self.plain, head.replace(b"http://models.test", b"", 1))


@pytest.fixture
def network(meles, listen):
    return Network(meles, listen)


@pytest.mark.parametrize(
    ("url", "env", "proxied"),
    [
        ("https://localhost:{tls}", {}, []),
        ("https://models.test", {"HTTPS_PROXY": "{proxy}"}, ["CONNECT models.test:443"]),
        ("https://localhost:{tls}", {"HTTPS_PROXY": "{proxy}"}, ["CONNECT localhost:{tls}"]),
        ("https://localhost:{tls}", {"HTTPS_PROXY": "{proxy}", "NO_PROXY": "a.test,localhost"}, []),
        ("http://127.0.0.1:{plain}", {"HTTP_PROXY": "{proxy}", "ALL_PROXY": "{proxy}"}, []),
        ("http://localhost:{plain}", {"http_proxy": "{proxy}"}, []),
        (
            "http://models.test",
            {"HTTP_PROXY": "{proxy}", "SSL_CERT_FILE": "/dev/null"},  # as on a machine with no certificates
            ["POST http://models.test/v1/messages"],
        ),
    ],
)
def test_certificates_and_proxies(meles, network, url, env, proxied):
    values = {"tls": network.secure[1], "plain": network.plain[1], "proxy": network.proxy}
    meles.env["SSL_CERT_FILE"] = network.trusted
    meles.env |= {name: value.format(**values) for name, value in (env | {"ANTHROPIC_BASE_URL": url}).items()}
    done = meles.run("Hello.")
    assert done.stdout == "Hello.\n", done.stderr
    assert network.proxied == [line.format(**values) for line in proxied]


@pytest.mark.parametrize(("host", "store"), [("localhost", None), ("localhost", "other"), ("127.0.0.1", "trusted")])
def test_a_bad_certificate_is_a_clear_error_with_no_retry(meles, network, host, store):
    meles.env["ANTHROPIC_BASE_URL"] = f"https://{host}:{network.secure[1]}"
    meles.env |= {"SSL_CERT_FILE": getattr(network, store)} if store else {}
    done = meles.run()
    assert done.returncode == 1 and "certificate" in done.stderr and "SSL_CERT_FILE" in done.stderr
    assert network.handshakes <= 1 and not meles.service.requests


def test_interrupting_a_stream_closes_its_connection(meles, listen):
    closed = threading.Event()
    _, port = listen(lambda client: (relay(client, meles.service.server_address), closed.set()))
    meles.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{port}"
    meles.service.script = [Reply("Half", fault="stall")]

    async def main():
        async with meles.agent() as agent:
            async for event in agent.turn("Go."):
                if isinstance(event, TextDelta):
                    assert not closed.is_set()
                    agent.interrupt()
            assert event.outcome == "interrupted"
            assert await asyncio.to_thread(closed.wait, 30)
            assert [event async for event in agent.turn("Again.")][-1].text == "Done."

    asyncio.run(main())


def test_a_refused_connection_is_a_clear_error(meles, waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        meles.env["ANTHROPIC_BASE_URL"] = f"http://user:password@{host}"
        error = meles.events()[-1].error
    assert f"The connection to {host} failed" in error and "refused" in error and "password" not in error
    assert len(waits) == RETRIES


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"nonsense\r\n\r\n",
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n9\r\ndata",
        b"HTTP/1.1 503 Busy\r\nserver: caf\xe9\r\ncontent-length: 0\r\nconnection: close\r\n\r\n",
        None,
    ],
)
def test_a_broken_or_silent_server_is_retried(meles, listen, waits, sent):
    def serve(client):
        if waits:
            relay(client, meles.service.server_address)
        while client.fileno() >= 0 and client.recv(2**20) and sent is None:
            pass
        with suppress(OSError):
            client.sendall(sent or b"")

    meles.env["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{listen(serve)[1]}"
    assert meles.events(streamIdleSeconds=1)[-1].text == "Done." and waits


@pytest.mark.parametrize("url", ["http://127.0.0.1:99999", "http://[::1"])
def test_a_malformed_url_is_a_clear_error(meles, waits, url):
    meles.env["ANTHROPIC_BASE_URL"] = url
    assert "No request can be sent" in meles.events()[-1].error and not waits


@pytest.mark.parametrize("store", ["trusted", "other"])
def test_plain_http_checks_the_certificate_of_a_proxy_behind_tls(meles, network, listen, store):
    def serve(client):
        with suppress(OSError):
            network.serve_proxy(network.context.wrap_socket(client, server_side=True))

    meles.env["ANTHROPIC_BASE_URL"] = "http://models.test"
    meles.env["HTTP_PROXY"] = f"https://localhost:{listen(serve)[1]}"
    meles.env["SSL_CERT_FILE"] = getattr(network, store)
    done = meles.run("Hello.")
    if store == "trusted":
        assert done.stdout == "Hello.\n", done.stderr
    else:
        assert "certificate" in done.stderr and not network.proxied


def test_https_with_no_certificates_on_the_machine_is_a_clear_error(meles, network):
    meles.env |= {"ANTHROPIC_BASE_URL": f"https://localhost:{network.secure[1]}", "SSL_CERT_FILE": "/dev/null"}
    done = meles.run()
    assert done.returncode == 1 and "No CA certificates" in done.stderr and "SSL_CERT_FILE" in done.stderr


def test_the_setting_for_the_http_library_does_not_reach_commands(meles):
    meles.run(call("Bash", command="env | grep -c MIMALLOC"), flags=["--permission-mode", "yolo"])
    assert meles.service.requests[-1].results[-1].startswith("0\n")
