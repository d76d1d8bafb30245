"""Keep agents running on this machine, for a browser, a phone or `meles attach`. The flags apply to its chats."""

import argparse
import socket
import sys
from copy import copy
from urllib.parse import quote

from meles.cli.options import add_options, configured
from meles.config.layers import Config
from meles.core.errors import MelesError
from meles.core.places import Places
from meles.gateway.authenticator import LOOPBACK, Authenticator
from meles.gateway.hub import Hub
from meles.gateway.server import make_app, serve
from meles.gateway.token import find_token


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=5176, help="default 5176; 0 picks a free one")
    add_options(parser)


def run(args: argparse.Namespace) -> int:
    places, config = configured(args)

    def config_in(folder: Places) -> Config:
        flags = copy(args)
        flags.cwd = folder.workspace
        flags.trust = args.trust and folder.workspace == places.workspace
        _, folders_config = configured(flags)
        return folders_config

    hub = Hub(places, config_in)
    if args.permission_mode or args.profile:
        hub.find("main").chat.permission_mode = config.settings.permissions.default_mode
    listener = _listen(args.host, args.port)
    port = listener.getsockname()[1]
    token = find_token(places, make=True)
    app = make_app(hub, Authenticator(token, args.host, port, config.settings.gateway.allowed_hosts))

    link = f"http://{_host_in_url(args.host)}:{port}/login?token={quote(token)}"
    print(f"Meles is serving. Sign in at {link}", flush=True)
    if args.host not in LOOPBACK:
        print("meles: this is plain HTTP. Beyond a network that you trust, put a TLS proxy in front.", file=sys.stderr)
    serve(app, listener, hub.stopping)
    return 0


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise MelesError(f"Cannot listen on {host}:{port}: {error}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _host_in_url(host: str) -> str:
    if host in ("0.0.0.0", "::"):
        return "localhost"
    return f"[{host}]" if ":" in host else host
