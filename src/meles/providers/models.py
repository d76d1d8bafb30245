"""Model names: which service a name means, and what is known of the model."""

import re
from collections.abc import Mapping

from msgspec import Struct

from meles.core.errors import MelesError, UsageError
from meles.core.settings import Api, ModelSettings, Provider, Settings
from meles.providers.figures import find_rates, known_window, usual_window
from meles.providers.identity import base_id
from meles.providers.prices import FREE, Rate
from meles.providers.services import (
    BUILT_IN,
    CLOUDS,
    VARIABLE_IN_HEADER,
    Cloud,
    Service,
    find_service,
    is_own_provider,
    provider_names,
    read_key,
)

ALIASES = {
    "opus": "anthropic/claude-opus-5-5",
    "sonnet": "anthropic/claude-sonnet-5-5",
    "haiku": "anthropic/claude-haiku-5-5",
}
# The providers at the head of the provider chain, in its order, with their default models.
DEFAULTS = {
    "anthropic": ALIASES["sonnet"],
    "openai": "openai/gpt-6.2-sol",
    "openrouter": "openrouter/anthropic/claude-sonnet-5.5",
}
GEMINI_DEFAULT = "gemini/gemini-4-hydrogen"
UNKNOWN_WINDOW = 128_000

OTHER_SECRETS = {
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "ANTHROPIC_FOUNDRY_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "MELES_GATEWAY_TOKEN",
}
# These open a whole cloud account. They are hidden only where they are a model's key, because a command that loses
# them may go on with another account's default credentials.
ACCOUNT_SECRETS = {
    "bedrock": {
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_SECURITY_TOKEN",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    },
    "vertex": {"GOOGLE_APPLICATION_CREDENTIALS"},
    "azure": {"AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_PASSWORD"},
}
SOUNDS_SECRET = r"(?i)key|token|secret|pass|auth|credential"


class Model(Struct):
    name: str  # provider/id
    id: str
    api: Api
    url: str
    key: str = ""
    key_command: str = ""
    window: int = UNKNOWN_WINDOW  # the context window, in tokens
    rates: tuple[Rate, ...] = ()  # empty if the price is unknown
    sees_images: bool = True

    base: str = ""  # the id as the model's maker spells it, from which its abilities follow
    is_window_known: bool = False  # otherwise `window` is a guess
    max_output: int | None = None  # the most tokens to ask for in a reply, if the user or the service has said
    refused_images: set[int] = set()  # the hashes of images that the service would not take

    key_variable: str = ""  # where the key came from
    key_header: str = ""  # the header for the key, if it is not the format's usual one
    headers: dict[str, str] = {}
    cloud: Cloud | None = None
    uses_cloud_credentials: bool = False
    region: str = ""
    project: str = ""

    def __post_init__(self) -> None:
        self.base = self.base or base_id(self.id)

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def is_embedded(self) -> bool:
        return self.provider == "local"

    def __repr__(self) -> str:
        return f"Model({self.name!r})"  # the default would show the key


class MissingKey(MelesError):
    def __init__(self, model_name: str, variable: str) -> None:
        super().__init__(f"{model_name} needs a key. Set {variable}.")
        self.variable = variable


def full_name(name: str) -> str:
    """Expand an alias, or a bare Anthropic, OpenAI or Gemini id, to `provider/id`. Return any other name as it is."""
    name = name.strip()
    name = ALIASES.get(name.lower(), name)
    if name.startswith("claude-"):
        return f"anthropic/{name}"
    if re.match(r"gpt-|o\d($|-)", name):
        return f"openai/{name}"
    if name.startswith("gemini-") and "/" not in name:
        return f"gemini/{name}"
    return name


def find_model(name: str, settings: Settings, env: Mapping[str, str]) -> Model:
    """Return the model that a name means. Raise MelesError if its provider is unknown or not set up."""
    name = full_name(name)
    provider_name, _, model_id = name.partition("/")
    given = model_settings(name, settings)
    if provider_name == "local":
        # The URL, key and window are filled in when its server starts.
        return Model(
            name, model_id or "local", "chat", url="", rates=FREE, sees_images=False, max_output=given.max_output_tokens
        )
    if provider_name not in provider_names(settings) or not model_id:
        raise UsageError(
            f"Unknown model {name!r}. Use {', '.join(ALIASES)}, local, "
            f"or PROVIDER/ID with one of: {', '.join(provider_names(settings))}."
        )

    base = base_id(given.base_model or model_id)
    service = _find_service(name, base, settings, env)
    lacks_key = service.needs_key and not service.has_key(env)
    if lacks_key and service.key_variables and not service.cloud:
        raise MissingKey(name, " or ".join(service.key_variables))
    if service.api == "gemini":
        model_id = model_id.removeprefix("models/")

    key_variable = service.key_variable(env)
    window = chosen_window(name, settings) or known_window(name, base)
    rates = find_rates(name, base, given, service.region)
    if service.api == "ollama" and not model_id.endswith("cloud") and given.input_price is None:
        rates = FREE
    return Model(
        name,
        model_id,
        api=service.api or "chat",
        url=_versioned_url(service, model_id, env),
        key=read_key(key_variable, env),
        key_command=service.key_command,
        window=window or usual_window(base) or UNKNOWN_WINDOW,
        rates=rates,
        sees_images=given.images,
        base=base,
        is_window_known=window is not None,
        max_output=given.max_output_tokens,
        key_variable=key_variable,
        key_header=service.key_variables.get(key_variable, service.key_header),
        headers=service.headers,
        cloud=service.cloud,
        uses_cloud_credentials=lacks_key and service.cloud is not None,
        region=service.region,
        project=service.project,
    )


def model_settings(name: str, settings: Settings) -> ModelSettings:
    """Return what the `models` setting says of the model with this full name."""
    for given_name, given in settings.models.items():
        if full_name(given_name) == name:
            return given
    return ModelSettings()


def chosen_window(name: str, settings: Settings) -> int | None:
    """Return the context window that the user has set for this model, or for all models."""
    return model_settings(name, settings).context_window or settings.context_window


def secret_names(settings: Settings) -> set[str]:
    """Return the environment variables that a model's commands must not inherit."""
    names = set(OTHER_SECRETS)
    for service in BUILT_IN.values():
        names.update(service.key_variables)
    for entry in settings.providers.values():
        names.add(entry.api_key_env)
        for variable in re.findall(VARIABLE_IN_HEADER, " ".join(entry.headers.values())):
            if re.search(SOUNDS_SECRET, variable):
                names.add(variable)
    for name in [settings.model, settings.fallback_model, *settings.models, *settings.providers]:
        names |= account_secrets(name)
    return names


def account_secrets(model_name: str) -> set[str]:
    """Return the variables that may hold the credentials of the cloud that the model is on."""
    return ACCOUNT_SECRETS.get(model_name.strip().partition("/")[0], set())


def without_secrets(env: Mapping[str, str], settings: Settings) -> dict[str, str]:
    secrets = secret_names(settings)
    return {name: value for name, value in env.items() if name not in secrets}


def _find_service(name: str, base: str, settings: Settings, env: Mapping[str, str]) -> Service:
    provider_name, _, model_id = name.partition("/")
    if provider_name in CLOUDS and not is_own_provider(provider_name, settings):
        from meles.providers.clouds import find_cloud_service

        entry = settings.providers.get(provider_name, Provider())
        service = find_cloud_service(provider_name, model_id, base, entry, env)
    else:
        service = find_service(provider_name, settings, env)
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", service.url):
        raise UsageError(f"The base URL of {provider_name} must start with http:// or https://; it is {service.url!r}.")
    return service


def _versioned_url(service: Service, model_id: str, env: Mapping[str, str]) -> str:
    """Return the service's URL. Gemini's gets the version of the API that has the model, unless it names one."""
    if service.api != "gemini" or re.search(r"/v\d\w*$", service.url):
        return service.url
    version = env.get("GOOGLE_GENAI_API_VERSION", "").strip()
    if version == "beta" or (not version and model_id.endswith("-latest")):
        version = "v1beta"
    return f"{service.url}/{version or 'v1'}"
