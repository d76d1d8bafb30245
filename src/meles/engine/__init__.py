"""The engine. A surface uses only the names here: it makes a Conversation, drives it, and shows its events."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from meles.engine.conversation import Conversation
from meles.engine.host import Grant, Host
from meles.engine.mentions import mentioned
from meles.engine.meter import Meter
from meles.engine.runtimes import RUNTIME_NAMES, Health, check_runtime
from meles.engine.turn import Turn

if TYPE_CHECKING:
    from meles.engine.changed_files import ChangedFile
    from meles.engine.status import Status

__all__ = [
    "RUNTIME_NAMES",
    "ChangedFile",
    "Conversation",
    "Grant",
    "Health",
    "Host",
    "Meter",
    "Status",
    "Turn",
    "check_runtime",
    "mentioned",
]
# A one-shot run needs none of these, so each is imported from its module when it is first used.
_MODULES = {"ChangedFile": "meles.engine.changed_files", "Status": "meles.engine.status"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'meles.engine' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
