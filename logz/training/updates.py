"""Update rules: from the statistics of both phases to new parameters."""

import math
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.rbm.kernels import Machine, adam_step, add_outer, column_sums, momentum_step
from logz.models.rbm.model import parameters
from logz.training.chains import ascend
from logz.training.settings import Settings

_OFFSET_RATE = 0.01
_ADAM_DECAY, _ADAM_EPSILON = 0.999, 1e-8


class UpdateRule:
    """SGD, momentum or Adam (Kingma and Ba 2015), on the plain or the centred gradient.

    Centring (Melchior, Fischer and Wiskott 2016) writes the energy with ``(v − μ) W (h − λ)``, for
    the units' means μ and λ. The whole rule acts on that form's parameters: were Adam to rescale a
    gradient that had been carried back to the plain ones, the biases would no longer make up for
    the weights' step, and training would diverge.
    """

    def __init__(self, settings: Settings, model: Machine, rows: np.ndarray) -> None:
        self.settings, self.steps = settings, 0
        plain = settings.optimizer == "sgd"
        self.centered = settings.centered
        self.visible_offset = rows.mean(axis=0).astype(np.float32)
        self.hidden_offset = np.full(model.n_hidden, 0.5, np.float32)
        self.first = [np.zeros_like(p) for p in parameters(model) if not plain]
        self.second = [np.zeros_like(p) for p in self.first if settings.optimizer == "adam"]
        self._buffer = np.empty_like(model.weights)

    def apply(
        self, model: Machine, visible: np.ndarray, hidden: np.ndarray, signs: np.ndarray
    ) -> None:
        """Update the model in place, from the stacked phases that `contrast` returns."""
        settings, rate = self.settings, self.settings.rate(self.steps)
        self.steps += 1
        if settings.optimizer == "sgd" and not self.centered and not settings.weight_decay:
            ascend(model, visible, hidden, signs, rate)  # never forms the gradient
            return
        gradients = self._gradients(visible, hidden, signs)
        before = self._shifts(model) if self.centered else None
        for i, parameter in enumerate(parameters(model)):
            self._move(i, parameter, gradients[i], rate, settings.weight_decay if i == 0 else 0.0)
        if before:
            # The step was one of the centred biases; the model holds the plain ones.
            after = self._shifts(model)
            model.visible_bias -= after[0] - before[0]
            model.hidden_bias -= after[1] - before[1]
        model.changed()

    def state(self) -> dict[str, Any]:
        """Return the moving averages, and the number of updates."""
        return {
            "hidden_offset": self.hidden_offset,
            "first": self.first,
            "second": self.second,
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        saved = unpack(state, "the update rule", *self.state())
        self.hidden_offset, self.first, self.second, self.steps = saved

    def _shifts(self, model: Machine) -> tuple[np.ndarray, np.ndarray]:
        """Return the centred biases less the plain ones."""
        return model.weights @ self.hidden_offset, self.visible_offset @ model.weights

    def _gradients(
        self, visible: np.ndarray, hidden: np.ndarray, signs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the gradients of the weights, the visible bias and the hidden bias."""
        of_visible, of_hidden = column_sums(visible, signs), signs @ hidden
        of_weights = self._buffer  # fresh memory of this size costs more than the product
        if self.centered:
            mean = np.maximum(signs, 0) @ hidden
            self.hidden_offset += _OFFSET_RATE * (mean - self.hidden_offset)
            hidden = hidden - self.hidden_offset
            np.einsum("i,j->ij", self.visible_offset, -of_hidden, out=of_weights)
        else:
            of_weights.fill(0)
        add_outer(visible, hidden * signs[:, None], of_weights, np.zeros_like(of_hidden))
        return of_weights, of_visible, of_hidden

    def _move(
        self, i: int, parameter: np.ndarray, gradient: np.ndarray, rate: float, decay: float
    ) -> None:
        momentum = self.settings.momentum
        if self.second:
            rate *= math.sqrt(1 - _ADAM_DECAY**self.steps) / (1 - momentum**self.steps)
            moments = self.first[i], self.second[i]
            adam_step(
                parameter, gradient, *moments, rate, momentum, _ADAM_DECAY, _ADAM_EPSILON, decay
            )
            return
        if self.first:  # a moving average, so that the rate means what it does without momentum
            momentum_step(parameter, gradient, self.first[i], rate, momentum, decay)
            return
        if decay:
            gradient -= decay * parameter
        parameter += rate * gradient
