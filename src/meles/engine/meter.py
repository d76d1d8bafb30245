"""What a conversation spends, and the limits that stop it."""

from collections.abc import Callable

from meles.core.errors import MelesError
from meles.core.events import Outcome
from meles.core.messages import Usage
from meles.core.text import count, dollars
from meles.sessions.records import Spent


class Stopped(MelesError):
    """The work ended without an answer that counts."""

    def __init__(self, outcome: Outcome, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.outcome = outcome
        self.answer = answer


def step_limit_reached(max_steps: int) -> Stopped:
    return Stopped("max_steps", f"Stopped at the limit of {count(max_steps, 'step')}.")


class Meter:
    """What has been spent so far, against a cap in USD if there is one.

    A meter `within` another also counts towards that one, and stops at its cap. `record` writes to the session's log.
    """

    def __init__(
        self, cap: float | None = None, within: "Meter | None" = None, record: Callable[[Spent], None] | None = None
    ) -> None:
        self.cap = cap
        self.total = Usage()  # since the meter was made
        self.turn = Usage()
        self.last_model_turn = Usage()  # unlike `turn`, it stays through a turn that asks no model, such as `!ls`
        self.steps = 0
        self.turn_by_model: dict[str, Usage] = {}
        self.model_seconds = 0.0  # of this turn
        self._within = within
        self._record = record

    def begin_turn(self) -> None:
        self.turn = Usage()
        self.steps = 0
        self.turn_by_model = {}
        self.model_seconds = 0

    def add_wait(self, seconds: float) -> None:
        """Count the time that a model took to reply."""
        self.model_seconds += seconds
        if self._within:
            self._within.add_wait(seconds)

    def add(self, usage: Usage, model: str = "") -> None:
        """Count usage that is in the session's log already."""
        self.total += usage
        self.turn += usage
        self.last_model_turn = self.turn
        self.turn_by_model[model] = self.turn_by_model.get(model, Usage()) + usage
        if self._within:
            self._within.add_and_record(usage, model)

    def add_and_record(self, usage: Usage, model: str) -> None:
        """Count usage that is not in the session's log, and write it there at once, so that a crash cannot lose it."""
        self.add(usage, model)
        if self._record and usage != Usage():
            self._record(Spent(model, usage))

    def check(self) -> None:
        """Raise Stopped if no more may be spent."""
        if self._within:
            self._within.check()
        if not self.cap:
            return
        if self.total.cost is None:
            raise Stopped("max_budget", "Stopped: the provider reported no usage, so the budget cannot be kept.")
        if self.total.cost >= self.cap:
            raise self.budget_reached()

    def budget_reached(self) -> Stopped:
        spent = dollars(self.total.cost)
        return Stopped("max_budget", f"Stopped at the budget of {dollars(self.cap)}: spent {spent}.")
