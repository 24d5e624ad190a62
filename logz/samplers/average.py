"""The moving average of the parameters: a better model, and one that moves slowly."""

from typing import Any

from logz.checks import unpack
from logz.models.base import Model, copied, restored

_STRIDE = 10  # updates; the parameters hardly change in fewer
_WARM_UP = 8  # early on, average over an eighth of the updates so far


class Average:
    """An exponential moving average with a time constant in updates.

    `model` is replaced and never changed, so others may keep it.
    """

    def __init__(self, model: Model, time_constant: int) -> None:
        self.model, self.time_constant, self.step = copied(model), time_constant, -_STRIDE

    def follow(self, model: Model, step: int, now: bool = False) -> None:
        """Take in the model after `step` updates, if it is time to or `now` is set."""
        if step - self.step >= (1 if now else _STRIDE):
            memory = min(self.time_constant, 1 + step / _WARM_UP)
            self.model = self.model.interpolate(model, 1 - (1 - 1 / memory) ** (step - self.step))
            self.step = step

    def state(self) -> dict[str, Any]:
        """Return the average, and the step that it has reached."""
        return {"model": self.model.parameters(), "step": self.step}

    def restore(self, state: dict[str, Any]) -> None:
        parameters, self.step = unpack(state, "the averaged model", "model", "step")
        self.model = restored(self.model, parameters)
