"""The services that a provider's name can mean: their addresses, formats, keys and headers."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from meles.core.errors import UsageError
from meles.core.settings import Api, Provider, Settings

Cloud = Literal["bedrock", "mantle", "vertex", "azure"]


class Service(Struct):
    """How to reach a provider."""

    api: Api | None = None
    url: str = ""
    # Each variable that may hold the key, with the header that carries it. "" is the format's usual header.
    key_variables: dict[str, str] = {}
    needs_key: bool = True
    key_command: str = ""
    key_header: str = ""  # for a key that comes from the command, or from a variable that the user names
    headers: dict[str, str] = {}
    cloud: Cloud | None = None
    region: str = ""
    project: str = ""

    def key_variable(self, env: Mapping[str, str]) -> str:
        """Return the first of its variables that is set, or else ""."""
        for variable in self.key_variables:
            if env.get(variable, "").strip():
                return variable
        return ""

    def has_key(self, env: Mapping[str, str]) -> bool:
        return bool(self.key_command or self.key_variable(env) or KEY_HEADERS & self.headers.keys())


def _compatible(url: str, key_variable: str) -> Service:
    return Service("chat", url, {key_variable: ""})


BEARER = "authorization"
KEY_HEADERS = {BEARER, "x-api-key", "api-key", "x-goog-api-key"}
OLLAMA_PORT = 11434
BUILT_IN = {
    "anthropic": Service("anthropic", "https://api.anthropic.com", {"ANTHROPIC_API_KEY": ""}),
    "openai": Service(None, "https://api.openai.com/v1", {"OPENAI_API_KEY": ""}),  # `_choose_api` picks its format
    "openrouter": _compatible("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": Service("ollama", f"http://127.0.0.1:{OLLAMA_PORT}"),
    "gemini": Service(
        "gemini", "https://generativelanguage.googleapis.com", {"GOOGLE_API_KEY": "", "GEMINI_API_KEY": ""}
    ),
    "cerebras": _compatible("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "deepseek": _compatible("https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "fireworks": _compatible("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "groq": _compatible("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "lmstudio": Service("chat", "http://localhost:1234/v1", {"LM_API_TOKEN": ""}, needs_key=False),
    "mistral": _compatible("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "moonshot": _compatible("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "together": _compatible("https://api.together.ai/v1", "TOGETHER_API_KEY"),
    "xai": _compatible("https://api.x.ai/v1", "XAI_API_KEY"),
    "zai": _compatible("https://api.z.ai/api/paas/v4", "ZAI_API_KEY"),
}
CLOUDS = ("bedrock", "vertex", "azure")  # `clouds.py` has their addresses, which depend on the model
URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL", "gemini": "GOOGLE_GEMINI_BASE_URL"}
OPENAI_HOST = r"https://([a-z]+\.)?api\.openai\.com(/|$)"
AZURE_OPENAI_URL = r"https://[\w.-]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)/openai/v1$"
COMPATIBLE_PATH = r"/(v1|openai|openapi)/*$"
HEADER_NAME = r"[\w!#$%&'*+.^`|~-]+"
VARIABLE_IN_HEADER = r"\$\{(\w+)\}"


def provider_names(settings: Settings) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *CLOUDS, *settings.providers]))


def is_own_provider(name: str, settings: Settings) -> bool:
    """Return whether the settings define the provider from scratch.

    That is so even under the name of a cloud or `gemini`, if the entry gives the address of a compatible server.
    """
    if name not in (*CLOUDS, "gemini"):
        return name not in BUILT_IN
    entry = settings.providers.get(name)
    if entry is None or not entry.base_url or (name == "gemini" and entry.api == "gemini"):
        return False
    if entry.api:
        return True
    has_own_key = entry.api_key_env or entry.api_key_command
    if name == "azure" and "/openai/v1" in entry.base_url and not has_own_key:
        return False
    return re.search(COMPATIBLE_PATH, entry.base_url) is not None


def find_service(name: str, settings: Settings, env: Mapping[str, str]) -> Service:
    """Return a provider that is no cloud. Settings override the environment, which overrides the built-in values."""
    entry = settings.providers.get(name, Provider())
    if is_own_provider(name, settings):
        service = Service(url=entry.base_url.rstrip("/"))
    else:
        service = replace(BUILT_IN[name])
        url = (entry.base_url or _url_from_environment(name, env) or service.url).rstrip("/")
        if url.removesuffix("/v1") != service.url.removesuffix("/v1"):
            service.needs_key = False  # a proxy may add the key
        service.url = url
    service.api = entry.api or service.api or _choose_api(name, service.url, env)
    if service.api in ("anthropic", "ollama"):
        service.url = service.url.removesuffix("/v1")  # these formats' paths start at the server's root

    if name == "anthropic":
        service.headers = anthropic_headers(env)
        token = read_key("ANTHROPIC_AUTH_TOKEN", env)
        if token and not (entry.api_key_env or entry.bearer):
            service.headers.setdefault(BEARER, f"Bearer {token}")
    return apply_entry(service, name, entry, env)


def apply_entry(service: Service, name: str, entry: Provider, env: Mapping[str, str]) -> Service:
    """Return the service with the key and the headers that its entry in the settings gives."""
    service = replace(service, key_command=entry.api_key_command, headers=dict(service.headers))
    if entry.api_key_env:
        service.key_variables = {entry.api_key_env: service.key_header}
    if entry.bearer:
        service.key_header = BEARER
        service.key_variables = dict.fromkeys(service.key_variables, BEARER)
    source = f"providers.{name}.headers"
    for header, value in entry.headers.items():
        for variable in re.findall(VARIABLE_IN_HEADER, value):
            if not env.get(variable):
                raise UsageError(f"{source} uses the variable {variable}, which is not set.")
        value = re.sub(VARIABLE_IN_HEADER, lambda found: env[found[1]], value)
        _add_header(service.headers, header, value, source)
    return service


def anthropic_headers(env: Mapping[str, str]) -> dict[str, str]:
    """Return the headers that the environment asks for on each of Anthropic's routes."""
    headers: dict[str, str] = {}
    if env.get("ANTHROPIC_BETAS", "").strip():
        _add_header(headers, "anthropic-beta", env["ANTHROPIC_BETAS"], "ANTHROPIC_BETAS")
    for line in env.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines():
        if not line.strip():
            continue
        header, colon, value = line.partition(":")
        if not colon:
            raise UsageError("Each line of ANTHROPIC_CUSTOM_HEADERS must have the form `Name: value`.")
        _add_header(headers, header, value, "ANTHROPIC_CUSTOM_HEADERS")
    return headers


def read_key(variable: str, env: Mapping[str, str]) -> str:
    key = env.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds characters that no key has. Copy it again.")
    return key


def is_on(variable: str, env: Mapping[str, str]) -> bool:
    return env.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def ollama_url(settings: Settings, env: Mapping[str, str]) -> str:
    return find_service("ollama", settings, env).url


def _add_header(headers: dict[str, str], name: str, value: str, source: str) -> None:
    """Add a header, or raise UsageError. The message leaves out what may be a secret."""
    name = name.strip().lower()
    value = value.strip()
    if not re.fullmatch(HEADER_NAME, name, re.ASCII):
        raise UsageError(f"{source} has a header name with a space or another character that HTTP does not allow.")
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{source}: the value of {name} must be one line of ASCII text.")
    headers[name] = value


def _choose_api(provider_name: str, url: str, env: Mapping[str, str]) -> Api:
    """Return the format for a provider that names none."""
    if provider_name == "openai":
        requested = env.get("MELES_OPENAI_API")
        if requested == "responses":
            return "responses"
        if requested == "chat":
            return "chat"
        if requested:
            raise UsageError(f"MELES_OPENAI_API is {requested!r}; use responses or chat.")
        if re.match(AZURE_OPENAI_URL, url):
            return "responses"
    if re.match(OPENAI_HOST, url):
        return "responses"
    return "chat"


def _url_from_environment(name: str, env: Mapping[str, str]) -> str:
    if name == "ollama":
        return _complete_ollama_host(env.get("OLLAMA_HOST", ""))
    if name in URL_VARIABLES:
        return env.get(URL_VARIABLES[name], "")
    return ""


def _complete_ollama_host(host: str) -> str:
    """Turn the value of OLLAMA_HOST, which may leave out the scheme, the host or the port, into a URL."""
    if not host or "://" in host:
        return host
    address, slash, path = host.partition("/")
    hostname, colon, port = address.partition(":")
    if hostname in ("", "0.0.0.0"):
        address = f"127.0.0.1{colon}{port}"
    if not re.search(r":\d+$", address):
        address += f":{OLLAMA_PORT}"
    return f"http://{address}{slash}{path}"
