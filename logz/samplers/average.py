"""The moving average of the parameters: a better model, and one that moves slowly."""

from logz.models.rbm.kernels import Machine

_STRIDE = 10  # updates; the parameters hardly change in fewer
_WARM_UP = 8  # early on, average over an eighth of the updates so far


class Average:
    """An exponential moving average with a time constant in updates."""

    saved = ("model", "step")

    def __init__(self, model: Machine, time_constant: int) -> None:
        self.model, self.time_constant, self.step = model.copy(), time_constant, 0

    def follow(self, model: Machine, step: int, now: bool = False) -> None:
        """Take in the model after `step` updates, if it is time to or `now` is set."""
        if step - self.step >= (1 if now else _STRIDE):
            memory = min(self.time_constant, 1 + step / _WARM_UP)
            self.model.move_towards(model, 1 - (1 - 1 / memory) ** (step - self.step))
            self.step = step
