"""Health checks. A check is written as an http(s) URL, `port:[HOST:]N`, `unit:NAME`, or a shell command."""

import asyncio
import re
import ssl
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec import Struct

from meles.core.errors import UsageError
from meles.core.text import one_line
from meles.system import systemd
from meles.system.commands import run_shell

NETWORK_SECONDS = 5
COMMAND_SECONDS = 30
DEFAULT_PORTS = {"http": 80, "https": 443}
HEALTHY_UNIT_STATES = ("active", "reloading")


class CheckResult(Struct, frozen=True):
    passed: bool
    problem: str = ""


PASSED = CheckResult(passed=True)


class _Address(Struct):
    host: str
    port: int


class _CheckFailed(Exception):
    """The check ran and did not pass. The message says why."""


def is_command(spec: str) -> bool:
    return not spec.startswith(("http://", "https://", "port:", "unit:"))


def validate(spec: str) -> None:
    """Raise UsageError if a check is malformed."""
    if not spec.strip() or "\0" in spec:
        raise UsageError("A check is an http(s) URL, port:[HOST:]N, unit:NAME or a shell command.")
    if spec.startswith("unit:"):
        systemd.unit_name(spec.removeprefix("unit:"))
    elif not is_command(spec):
        _parse_address(spec)


async def run_check(spec: str, *, cwd: Path, env: Mapping[str, str]) -> CheckResult:
    """Run a check once. A malformed check fails."""
    try:
        validate(spec)
    except UsageError as error:
        return CheckResult(passed=False, problem=str(error))
    try:
        if is_command(spec):
            await _check_command(spec, cwd, env)
        elif spec.startswith("unit:"):
            await _check_unit(spec.removeprefix("unit:"), env)
        else:
            await _check_server(spec, env)
    except _CheckFailed as failure:
        return CheckResult(passed=False, problem=f"{one_line(spec)}: {failure}")
    return PASSED


async def check(spec: str, *, cwd: Path, env: Mapping[str, str]) -> str:
    """Run a check once, and return only the `problem` of its result."""
    result = await run_check(spec, cwd=cwd, env=env)
    return result.problem


async def _check_command(command: str, cwd: Path, env: Mapping[str, str]) -> None:
    result = await run_shell(command, env, cwd=cwd, timeout=COMMAND_SECONDS)
    if not result.succeeded:
        raise _CheckFailed(result.describe())


async def _check_unit(name: str, env: Mapping[str, str]) -> None:
    state = await systemd.unit_state(env, name)
    if state not in HEALTHY_UNIT_STATES:
        raise _CheckFailed(state)


async def _check_server(spec: str, env: Mapping[str, str]) -> None:
    try:
        async with asyncio.timeout(NETWORK_SECONDS):
            await _probe(spec, env)
    except TimeoutError:
        raise _CheckFailed(f"no answer in {NETWORK_SECONDS} s") from None
    except ConnectionRefusedError:
        raise _CheckFailed("connection refused") from None
    except (OSError, ValueError, EOFError, asyncio.LimitOverrunError) as error:
        if str(error):
            raise _CheckFailed(str(error)) from None


async def _probe(spec: str, env: Mapping[str, str]) -> None:
    """Connect to the server itself, through no proxy. For a URL, also send a GET and read as far as the status."""
    tls = None
    if spec.startswith("https:"):
        tls = ssl.create_default_context(cafile=env.get("SSL_CERT_FILE"))
    address = _parse_address(spec)
    reader, writer = await asyncio.open_connection(address.host, address.port, ssl=tls)
    with closing(writer):
        if spec.startswith("port:"):
            return
        writer.write(_get_request(spec))
        status = await _read_status(reader)
    if status >= 400:
        raise _CheckFailed(f"HTTP {status}")


def _get_request(url: str) -> bytes:
    parts = urlsplit(url)
    target = parts.path or "/"
    if parts.query:
        target += f"?{parts.query}"
    target = quote(target, safe="%/?:@!$&'()*+,;=")
    host = parts.netloc.encode("idna").decode()
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: meles\r\nConnection: close\r\n\r\n".encode()


async def _read_status(reader: asyncio.StreamReader) -> int:
    """Return the status of the final response, skipping interim ones such as 103 Early Hints."""
    line = await reader.readline()
    while True:
        match = re.match(rb"HTTP/\d\.\d (\d{3})", line)
        if not match:
            raise _CheckFailed("the answer is not HTTP")
        status = int(match[1])
        is_interim = 100 <= status < 200
        if not is_interim:
            return status
        await reader.readuntil(b"HTTP/")
        line = b"HTTP/" + await reader.readline()


def _parse_address(spec: str) -> _Address:
    """Return the host and port of a URL or a `port:` check."""
    url = spec
    if spec.startswith("port:"):
        address = spec.removeprefix("port:")
        url = f"//localhost:{address}" if address.isdigit() else f"//{address}"

    refusal = f"Bad check {spec!r}. Write port:8080, port:HOST:8080, or a URL with no spaces or password."
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise UsageError(refusal) from None
    if port is None:
        port = DEFAULT_PORTS.get(parts.scheme)
    has_password = "@" in parts.netloc
    has_spaces = re.search(r"\s", spec) is not None
    if not parts.hostname or not port or has_password or has_spaces:
        raise UsageError(refusal)
    return _Address(parts.hostname, port)
