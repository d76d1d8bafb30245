"""What `doctor --live` checks: one small request to the configured model, which is asked to call a tool."""

import asyncio
import time

from msgspec.structs import replace

from meles.core.errors import MelesError
from meles.core.events import Emit, Event, Notice
from meles.core.messages import Message, Prefix, Text, ToolSpec
from meles.core.places import Places
from meles.core.settings import Settings
from meles.core.text import one_line
from meles.engine.doctor import Check
from meles.providers.chain import choose_model
from meles.providers.connection import Connection
from meles.providers.errors import OK, ProviderError
from meles.providers.http import Http
from meles.providers.models import Model, find_model

REPLY_SECONDS = 120
SHORTEST_KEY = 8  # hiding a shorter one would garble ordinary words
# The task is like an agent's real work, because a small model fails at an artificial one. Nothing is read.
PATH = "config.txt"
TOOL = ToolSpec(
    "Read",
    "Read a file.",
    {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]},
)
PREFIX = Prefix("You are a coding agent.", [TOOL])
REQUEST = Message("user", [Text(f'Call {TOOL.name} with path "{PATH}"')])
CLOUD_PERMISSIONS = {
    "bedrock": "The account needs access to this model in this region, and bedrock:InvokeModelWithResponseStream.",
    "mantle": "The account needs access to this model on Bedrock's Mantle endpoint, in this region.",
    "vertex": "The project needs Vertex AI and this model enabled, and the account aiplatform.endpoints.predict.",
    "azure": "The account needs a role that may use this resource's models, and the resource must admit this network.",
}


async def check_live(places: Places, settings: Settings, emit: Emit) -> list[Check]:
    """Ask the model once, with no retries and no fallback. `emit` gets the progress of a download."""
    http = Http()
    try:
        model = find_model(await choose_model(settings, places, http), settings, places.env)
        connection = Connection(model, settings, places, http)
        try:
            checks = await _check_connection(connection, emit)
        finally:
            await connection.close()
    except MelesError:
        return [Check("request", "fail", "not sent, because no model is set up")]  # the `model` check says why
    finally:
        await http.close()
    if len(model.key) < SHORTEST_KEY:
        return checks
    return [replace(check, detail=check.detail.replace(model.key, "[the key]")) for check in checks]


async def _check_connection(connection: Connection, emit: Emit) -> list[Check]:
    model = connection.model
    warnings: list[Check] = []

    def note_remedy(event: Event) -> None:
        if isinstance(event, Notice):
            warnings.append(Check("request", "warn", event.text))

    try:
        await connection.open(emit)
        started = time.monotonic()
        async with asyncio.timeout(REPLY_SECONDS):
            reply = await connection.ask(PREFIX, [REQUEST], note_remedy)
    except TimeoutError:
        return _failure(f"No whole reply came within {REPLY_SECONDS} s.", _reachability(model))
    except ProviderError as error:
        return _failure(str(error), _advice(error, model))
    except MelesError as error:
        return _failure(str(error))

    seconds = time.monotonic() - started
    answered = Check("request", "ok", f"answered in {seconds:.1f} s, in the {model.api} format, {_credentials(model)}")
    return [answered, *warnings, _check_call(reply), _check_window(model), _check_cost(reply)]


def _failure(what: str, advice: str = "") -> list[Check]:
    checks = [Check("request", "fail", what)]
    if advice:  # a row of its own, which a long message from the service cannot push out of sight
        checks.append(Check("advice", "fail", advice))
    return checks


def _advice(error: ProviderError, model: Model) -> str:
    if error.kind == "sign_in":
        return ""  # the message names the cure
    if error.kind == "credentials":
        return f"The request was sent {_credentials(model)}, so that is what to check."
    if error.kind == "quota":
        return "The key is good, but its account has no credit or quota left."
    if error.status is None:
        return _reachability(model) if error.kind == "transient" else ""
    if error.status == 403:
        permission = CLOUD_PERMISSIONS.get(model.cloud or "", "Its account may not use this model from here.")
        return f"The request was sent {_credentials(model)}. {permission}"
    if error.status == 404:
        return f"Meles asked for {model.id!r} in the {model.api} format."
    if error.status == 429:
        return "The service was reached, but limits this account's requests. Try again later."
    if error.kind == "transient":
        return "The fault is the service's. Try again later."
    if error.status == OK or 300 <= error.status < 400:
        return f"The base URL may not be that of a server for the {model.api} format, or a sign-in page is in the way."
    return f"The service refuses a request for {model.id!r} with one tool, in the {model.api} format."


def _reachability(model: Model) -> str:
    return f"Check the base URL, HTTPS_PROXY, and that the server speaks the {model.api} format."


def _credentials(model: Model) -> str:
    """Return how the request proved who sent it, as the end of a sentence."""
    if model.uses_cloud_credentials:
        return "with the credentials that the cloud's library found"
    if model.is_embedded:
        return "on this machine"
    sources = []
    if model.key:
        sources.append(f"the key in {model.key_variable}" if model.key_variable else "the key from apiKeyCommand")
    if model.headers:
        sources.append(f"the headers {', '.join(model.headers)}")
    return f"with {' and '.join(sources) or 'no key'}"


def _check_call(reply: Message) -> Check:
    if reply.stop == "refusal":
        return Check("tool call", "fail", "The model refused a harmless request. A content filter may be in the way.")
    if reply.stop == "length":
        return Check("tool call", "fail", "The reply hit the output limit. Raise maxOutputTokens, or lower the effort.")
    if not reply.calls:
        said = f"said {one_line(reply.text)!r}" if reply.text.strip() else "gave an empty reply"
        return Check(
            "tool call", "fail", f"The model {said} and called no tool. Use a model and a server that can call tools."
        )
    call = reply.calls[0]
    if call.problem:
        return Check("tool call", "fail", call.problem.partition("\n")[0])
    if call.name != TOOL.name or PATH not in str(call.arguments.get("file_path")):
        made = one_line(f"{call.name}({call.arguments})")
        return Check("tool call", "fail", f"The model called {made}, and not {TOOL.name} with the path {PATH!r}.")
    return Check("tool call", "ok", "made as asked")


def _check_window(model: Model) -> Check:
    if model.is_window_known:
        return Check("window", "ok", f"{model.window:,} tokens")
    return Check(
        "window", "warn", f"unknown, so {model.window:,} tokens are assumed. Set contextWindow under `models`."
    )


def _check_cost(reply: Message) -> Check:
    usage = reply.usage
    if usage is None or not usage.prompt:
        return Check("cost", "warn", "the service gave no token counts, so costs are unknown and sizes are estimated")
    tokens = f"{usage.prompt:,} tokens in, {usage.output:,} out"
    if usage.cost is None:
        return Check("cost", "warn", f"{tokens}, at an unknown price. Set inputPrice and outputPrice under `models`.")
    return Check("cost", "ok", f"{tokens}, ${usage.cost:.4f}")
