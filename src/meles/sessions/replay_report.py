"""How a session that was run again differed from its recording."""

from msgspec import Struct


class Difference(Struct):
    step: int
    call: str
    recorded: str
    replayed: str


class ReplayReport(Struct):
    steps: int = 0
    calls: int = 0
    differences: list[Difference] = []
