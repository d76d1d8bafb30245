"""What to leave out of a request that a service has refused, so that the session can go on."""

import re
from collections.abc import Callable

from msgspec import Struct

from meles.core.messages import Json, Message
from meles.providers.errors import ProviderError
from meles.providers.wires.wire import Option, Wire

BAD_REQUEST_STATUSES = (200, 400, 415, 422)  # the status is 200 if the error came inside the stream
TEXT_ONLY = (
    r"(?i)support.{0,40}(image|vision|multi-?modal)|(image|vision|multi-?modal).{0,60}(support|not enabled)"
    r"|unknown variant.{1,3}image|not a (multi-?modal|vision|vlm)|content must be a string"
)
ONE_BAD_IMAGE = r"(?i)unsupported image|format|dimension|pixel|media.type|mime|too (many|large)|at most [1-9]|up to \d"
OUTPUT_LIMIT = r"max_tokens: \d+ > (\d+)|at most (\d+) completion tokens|maximum tokens .* model limit of (\d+)"


class Remedy(Struct, frozen=True):
    """A change that has been made to all further requests."""

    notice: str
    undo: Callable[[], None]


class Sent(Struct, frozen=True):
    """A request as it was sent. Another, such as a subagent's, may have brought a remedy since."""

    body: Json
    messages: list[Message]
    saw_images: bool
    refused_images: frozenset[int]

    def images(self) -> set[int]:
        if not self.saw_images:
            return set()
        return {hash(image.data) for message in self.messages for image in message.images} - self.refused_images


def apply_remedy(error: ProviderError, wire: Wire, sent: Sent) -> Remedy | None:
    """Change what is sent to the model so as to avoid this error. Return None if nothing could help."""
    is_bad_request = error.status in BAD_REQUEST_STATUSES and error.kind in ("fatal", "stale_thinking")
    if is_bad_request:
        remedy = _lower_output_limit(error, wire) or _drop_option(error, wire, sent.body)
        if remedy:
            return remedy

    model = wire.model
    images = sent.images()
    if not images or error.kind not in ("fatal", "transient"):
        return None
    if re.search(TEXT_ONLY, error.detail) and not re.search(ONE_BAD_IMAGE, error.detail):
        return _drop_all_images(wire)
    if is_bad_request:  # many services do not say that it is an image that they cannot take
        model.refused_images |= images
        notice = f"{model.name} refused the images so far, so it gets a note in their place. {error}"
        return Remedy(notice, lambda: model.refused_images.difference_update(images))
    return None


def without_options(body: Json, options: set[Option]) -> Json:
    for option in options:
        parent = _parent(body, option)
        if parent is not None:
            del parent[option.path[-1]]
    return body


def _parent(body: Json, option: Option) -> Json | None:
    """Return the object in the body that holds the option, or None if the body lacks the option."""
    parent = body
    for key in option.path[:-1]:
        child = parent.get(key) or {}
        parent = child[0] if isinstance(child, list) else child
    return parent if option.path[-1] in parent else None


def _drop_option(error: ProviderError, wire: Wire, body: Json) -> Remedy | None:
    for option in wire.options:
        if _parent(body, option) is not None and re.search(option.wording, error.detail, re.IGNORECASE):
            break
    else:
        return None
    wire.refused.add(option)
    notice = f"{wire.model.name} does not take {option.label}, so Meles goes on without. {error}"
    return Remedy(notice, lambda: wire.refused.discard(option))


def _drop_all_images(wire: Wire) -> Remedy:
    def undo() -> None:
        wire.model.sees_images = True

    wire.model.sees_images = False
    return Remedy(f"{wire.model.name} cannot see images, so it gets a note in place of each.", undo)


def _lower_output_limit(error: ProviderError, wire: Wire) -> Remedy | None:
    found = re.search(OUTPUT_LIMIT, error.detail)
    if found is None:
        return None
    model = wire.model
    limit = int(found[found.lastindex or 0])
    before = model.max_output

    def undo() -> None:
        model.max_output = before

    model.max_output = limit
    return Remedy(f"{model.name} writes at most {limit:,} tokens in a reply, so Meles asks for no more.", undo)
