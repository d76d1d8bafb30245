"""The engine. A surface uses only the names here: it makes a Conversation, drives it, and shows its events."""

from meles.engine.changed_files import ChangedFile
from meles.engine.conversation import Conversation
from meles.engine.host import Grant, Host
from meles.engine.mentions import mentioned
from meles.engine.meter import Meter
from meles.engine.runtimes import RUNTIME_NAMES, Health, check_runtime
from meles.engine.status import Status
from meles.engine.turn import Turn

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
