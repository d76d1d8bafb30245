"""Every request here goes to a server that the test starts on loopback. ddgs is replaced, never called."""

import gzip
import io
import json
import os
import re
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from ddgs.exceptions import DDGSException
from PIL import Image

from meles.core.addresses import is_public
from meles.core.errors import ToolError
from meles.testing import call
from meles.web.urls import normalise_url

HTML = {"content-type": "text/html"}
LOCAL = {"allowPrivate": ["127.0.0.1", "LOCALHOST"]}


class Site(ThreadingHTTPServer):
    def __init__(self, host, port):
        super().__init__((host, port), Handler)
        self.pages, self.asked, self.released = {}, [], threading.Event()
        self.url = f"http://{host}:{self.server_port}"

    def redirect(self, path, to):
        self.pages[path] = (302, {"location": to}, b"")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, HTML, b"<p>No such page"))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.send_header("content-length", 1 if body is None else len(body))
        self.end_headers()
        if body is None:
            self.server.released.wait(10)
        else:
            self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:

        def start(host="127.0.0.1", port=0, tls=None):
            site = stack.enter_context(Site(host, port))
            if tls:
                site.socket = tls.wrap_socket(site.socket, server_side=True)
            threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(site.shutdown)
            stack.callback(site.released.set)
            return site

        yield start


@pytest.fixture
def site(serve):
    return serve()


def fetch(meles, url, offset=0, web=LOCAL, **settings):
    return meles.results(call("WebFetch", url=url, offset=offset), web=web, **settings)[0]


def test_a_page_becomes_markdown(meles, site):
    page = """<html><head><meta charset="windows-1252"><title>Guide</title><style>p{}</style></head><body>
    <nav>Menu</nav><script>track()</script><h2>Café</h2><a href="../api">max_steps</a><pre>a = 1</pre>
    <img alt="logo" src="data:image/png;base64,AAAA"></body></html>"""
    site.pages["/docs/guide"] = (200, HTML, page.encode("cp1252"))
    text = fetch(meles, f"{site.url}/docs/guide#top").text
    assert "# Guide" in text and "## Café" in text and f"[max_steps]({site.url}/api)" in text
    assert "```\na = 1\n```" in text
    assert not re.search(r"Menu|track|AAAA|p\{", text)


@pytest.mark.parametrize(
    "status, kind, body, expected",
    [
        (200, "application/json", '{"a": "<b>→</b>"}'.encode(), '{"a": "<b>→</b>"}'),
        (200, "text/plain; charset=KOI8-R", "привет".encode("koi8-r"), "привет"),
        (200, "text/plain; charset=nonsense", b"plain", "plain"),
        (200, "", b"<!DOCTYPE html><h1>Bare</h1>", "# Bare"),
        (200, "text/html", b"<b>deep " * 1500, "deep\ndeep"),
        (200, "text/html", b"", "(empty page)"),
        (200, "text/plain", b"", "(empty page)"),
        (200, "application/zip", b"PK\3\4\0\0\0", "not text but application/zip"),
        (503, "text/html", b"<p>Come back later", "HTTP 503. Come back later"),
    ],
    ids=range(9),
)
def test_kinds_of_content(meles, site, status, kind, body, expected):
    site.pages["/"] = (status, {"content-type": kind}, body)
    assert expected in fetch(meles, site.url).text


def test_an_image_is_shown(meles, site):
    Image.new("RGB", (3, 2)).save(data := io.BytesIO(), "png")
    site.pages["/"] = (200, {"content-type": "image/png"}, data.getvalue())
    result = fetch(meles, site.url)
    assert len(result.images) == 1 and "3x2" in result.text


def test_pages_add_up_to_the_whole(meles, site):
    whole = "".join(f"line {number}\n" for number in range(5000))
    site.pages["/"] = (200, {"content-type": "text/plain"}, whole.encode())
    first, _, hint = fetch(meles, site.url).text.partition("\n")[2].rpartition("\n")
    offset = int(re.search(r"offset=(\d+)", hint)[1])
    assert first + fetch(meles, site.url, offset).text.partition("\n")[2] == whole
    assert "Use a lower offset" in fetch(meles, site.url, len(whole)).text


def test_the_size_limit_counts_unpacked_bytes(meles, site, monkeypatch):
    monkeypatch.setattr("meles.web.fetch.MAX_BYTES", 1000)
    site.pages["/"] = (200, {"content-encoding": "gzip"}, gzip.compress("é ".encode() * 20_000))
    text = fetch(meles, site.url).text
    assert text.count("é") == 333 and "Only the first 1,000 bytes" in text


def test_the_time_limit(meles, site, monkeypatch):
    monkeypatch.setattr("meles.tools.web.TIMEOUT_SECONDS", 0.3)
    site.pages["/"] = (200, HTML, None)
    assert "took more than 0.3 s" in fetch(meles, site.url).text


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_private_address_is_refused_even_in_yolo(meles, site, host):
    result = fetch(meles, f"http://{host}:{site.server_port}", web={})
    assert result.is_error and "web.allowPrivate" in result.text and not site.asked


def test_a_redirect_is_checked_for_its_address(meles, serve):
    first, second = serve(), serve()
    first.redirect("/", second.url)
    result = fetch(meles, first.url, web={"allowPrivate": [f"127.0.0.1:{first.server_port}"]})
    assert "private address" in result.text and first.asked and not second.asked


@pytest.mark.parametrize(
    "rules, expected",
    [
        ({"allow": ["WebFetch(domain:127.0.0.1)"]}, "needs approval. To go on, fetch http://localhost"),
        ({"allow": ["WebFetch"], "deny": ["WebFetch(domain:localhost)"]}, "deny rule"),
        ({"allow": ["WebFetch"]}, "arrived"),
    ],
)
def test_a_redirect_is_checked_against_the_rules(meles, site, rules, expected):
    site.redirect("/", "/next")
    site.redirect("/next", f"http://LocalHost.:{site.server_port}/end")
    site.pages["/end"] = (200, HTML, b"arrived")
    assert expected in fetch(meles, site.url, mode="suggest", permissions=rules).text
    if expected == "arrived":
        assert site.asked == ["/", "/next", "/end"]
    else:
        assert site.asked == ["/", "/next"]


@pytest.mark.parametrize(
    "to, expected",
    [
        ("/", "more than 10 times"),
        ("file:///notes.txt", "must start with http"),
        ("/café", "Location header is missing or not ASCII"),
    ],
)
def test_bad_redirects(meles, site, to, expected):
    site.redirect("/", to)
    assert expected in fetch(meles, site.url).text


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize("addresses", [["127.0.0.2"], ["127.0.0.3", "127.0.0.2"], ["127.0.0.2", "127.0.0.3"]])
def test_the_connection_goes_to_a_checked_address_that_answers(meles, serve, monkeypatch, addresses):
    async def resolve(host):
        return addresses

    usual = serve()
    checked = serve("127.0.0.2", usual.server_port)
    monkeypatch.setattr("meles.web.fetch.resolve", resolve)
    monkeypatch.setattr("meles.web.fetch.is_public", lambda address: address in addresses)
    fetch(meles, f"http://localhost:{usual.server_port}", web={})
    assert checked.asked == ["/"] and not usual.asked


def test_a_header_that_is_not_ascii_does_not_stop_a_page(meles, site):
    site.pages["/"] = (200, {"content-type": "text/plain; title=caf\xe9"}, b"the page")
    assert "the page" in fetch(meles, site.url).text


def test_certificates_are_checked(meles, serve, monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    site = serve(tls=tls)
    site.pages["/"] = (200, HTML, b"secure")
    assert "secure" in fetch(meles, f"localhost:{site.server_port}").text
    assert "certificate" in fetch(meles, f"127.0.0.1:{site.server_port}").text


def test_public_and_private_addresses():
    public = "8.8.8.8 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808"
    private = """0.0.0.0 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.192 198.18.0.1
    224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1
    64:ff9b:1::1 2002:a00:1:: 2001::1"""
    assert list(filter(is_public, [*public.split(), *private.split()])) == public.split()


@pytest.mark.parametrize(
    "given, plain",
    [
        (" HTTP://Example.COM.:8080?q=1#top ", "http://example.com:8080/?q=1"),
        ("example.com/a", "https://example.com/a"),
        ("https://bücher.example", "https://xn--bcher-kva.example/"),
        ("https://\uff45xample.com", "https://example.com/"),
        ("http://[0:0::1]:80", "http://[::1]:80/"),
    ],
)
def test_a_host_has_one_spelling(given, plain):
    assert normalise_url(given) == plain


@pytest.mark.parametrize(
    "url",
    [
        *("", "ftp://a.example", "http://", "http://a.example:x", "http://me@a.example", "http://a.example\\b.example"),
        *("http://%61.example", "http://127.1", "http://0x7f000001", "http://2130706433", "http://010.0.0.1"),
    ],
)
def test_unclear_urls_are_refused(url):
    with pytest.raises(ToolError, match="Bad URL"):
        normalise_url(url)


@pytest.fixture
def without_search_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ddgs", None)  # importing it now fails


def test_search_without_its_extra_gives_both_ways_to_set_it_up(meles, without_search_extra):
    [result] = meles.results(call("WebSearch", query="badgers"))
    assert result.is_error
    assert f"{sys.executable} -m pip install 'meles[search]'" in result.text
    assert "web.searxngUrl" in result.text


@pytest.mark.parametrize(
    "status, body, expected",
    [
        (200, {"results": [{"url": "https://a.example", "title": "A", "content": None}]}, "- [A](https://a.example)"),
        (200, {"results": []}, "No results"),
        (200, {"results": [], "unresponsive_engines": [["brave", "timeout"]]}, "engines failed: brave timeout"),
        (200, "a login page", "web.searxngUrl"),
        (403, "", "search.formats"),
    ],
)
def test_searxng_needs_no_extra(meles, site, without_search_extra, status, body, expected):
    site.pages["/search"] = (status, {}, json.dumps(body).encode())
    assert expected in meles.results(call("WebSearch", query="a & b"), web={"searxngUrl": f"{site.url}/"})[0].text
    assert site.asked == ["/search?q=a+%26+b&format=json"]


@pytest.mark.parametrize(
    "outcome, expected",
    [
        ([{"title": "A", "href": "https://a.example", "body": "Two\nlines"}], "- [A](https://a.example)\n  Two lines"),
        (DDGSException("No results found."), "No results"),
        (DDGSException("rate limit"), "The search failed: rate limit"),
    ],
)
def test_ddgs_is_the_default(meles, monkeypatch, outcome, expected):
    class Replacement:
        def text(self, query, max_results):
            assert query == "badgers"
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    monkeypatch.setattr("ddgs.DDGS", Replacement)
    assert expected in meles.results(call("WebSearch", query="badgers"))[0].text


def test_importing_the_tools_loads_none_of_their_libraries(meles):
    code = "import sys, meles.tools.web; print({'pyreqwest', 'ddgs', 'bs4', 'markdownify'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=meles.env, text=True) == "set()\n"
