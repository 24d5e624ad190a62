"""Update rules: from a gradient to new parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.algebra import step
from logz.models.learner import Negative, signs_of, step_constants
from logz.models.rbm.compiled import CompiledRBM, Fused
from logz.models.rbm.training import shapes
from logz.models.rbm.training.curvature import Curvature, Draw
from logz.models.rbm.training.objectives import (
    Gradient,
    ascend,
    contrast,
    likelihood_gradient,
)
from logz.settings import Settings

OFFSET_RATE = 0.01
_BIAS_RATE = 10  # times that of the weights, in the natural gradient, as its authors have it


class UpdateRule:
    """SGD, momentum or Adam (Kingma and Ba 2015), plain or centred; or the natural gradient.

    Centring (Melchior, Fischer and Wiskott 2016) writes the energy with ``(v − μ) W (h − λ)``, for
    the units' means μ and λ. The whole rule acts on that form's parameters: were Adam to rescale a
    gradient that had been carried back to the plain ones, the biases would no longer make up for
    the weights' step, and training would diverge.

    Only the natural gradient calls `draw`. `follow` keeps the `uncoupled` blocks of the weights
    at 0.
    """

    def __init__(
        self,
        settings: Settings,
        model: CompiledRBM,
        rows: np.ndarray,
        draw: Draw,
        uncoupled: Sequence[tuple[slice, slice]] = (),
    ) -> None:
        self._uncoupled = uncoupled
        self.settings, self.steps, self.centered = settings, 0, settings.centered
        self.rule = "momentum" if settings.optimizer == "sgd" else settings.optimizer
        natural, contrastive = self.rule == "natural", settings.sampler == "cd"
        self.curvature = Curvature(model, rows, draw, contrastive) if natural else None
        dtype, placed = model.weights.dtype, model.placed
        self.visible_offset = placed(rows.mean(axis=0).astype(dtype)[:, None] * self.centered)
        self.hidden_offset = placed(np.full(model.n_hidden, 0.5 * bool(model.hidden.levels), dtype))
        self.buffer = np.zeros_like(model.weights)  # for the gradient; each step clears it
        # Both moments of the weights, and of the biases as one row.
        self._weights = [placed(np.zeros(model.weights.shape, dtype)) for _ in range(2)]
        self._biases = [placed(np.zeros((1, len(model.biases)), dtype)) for _ in range(2)]
        of_hidden = self.hidden_offset[None]  # a view, which follows it
        self._offsets = of_hidden if self.centered else 0 * of_hidden, self.visible_offset
        zeros = placed(np.zeros(len(model.biases) + 1, dtype))
        self.most_precision = shapes.most_precision(rows) if model.visible.shape else np.zeros(0)
        self._uncentred = zeros, (zeros[None, 1:], zeros[None, :1])

    def apply(
        self,
        model: CompiledRBM,
        batch: np.ndarray,
        negative: Negative,
        rate: float,
        l1: float = 0.0,
    ) -> None:
        """Move the model in place, up the likelihood."""
        settings = self.settings
        more = self.centered or settings.weight_decay or l1 or settings.real
        if settings.optimizer == "sgd" and not more:
            self.steps += 1
            ascend(model, contrast(model, batch, negative), rate)  # never forms the gradient
        elif (
            self.rule == "momentum"
            and isinstance(model, Fused)
            and model.updatable
            and not negative.foreign  # the kernel finds the fields itself
        ):
            self.steps += 1
            rows = np.concatenate([batch, negative.states]), signs_of(batch, negative)
            memory = self._weights[0], self._biases[0], *self._offsets
            model.update(
                *rows,
                memory,
                step_constants(self.settings, self.steps, rate, l1),
                OFFSET_RATE * self.centered,
            )
        else:
            phases = contrast(model, batch, negative)
            self.follow(model, likelihood_gradient(phases, self.buffer), rate, l1)

    def follow(self, model: CompiledRBM, gradient: Gradient, rate: float, l1: float) -> None:
        """Move the model in place, along any gradient."""
        self.steps += 1
        weights, biases, phases, _ = gradient
        if model.visible.shape:  # before the step, which clears the gradient
            shapes.scale_visible(
                model, shapes.precision_slope(model, gradient), rate, self.most_precision
            )
            # A unit that is held wider than its data has that much more curvature.
            damping = np.minimum(self.most_precision, 1)
            weights *= damping[:, None]
            biases[: model.n_visible] *= damping
        if model.hidden.shape:
            shapes.shape_hidden(model, gradient, rate)
        constants, for_biases = step_constants(self.settings, self.steps, rate, l1)
        arrays: tuple[np.ndarray, ...]
        if curvature := self.curvature:
            curvature.take(model, phases, self.steps)
            arrays = model.weights, weights, weights, curvature.scales
            model.biases -= step(self.rule, arrays, biases, curvature.slopes, constants)
            model.biases += np.float32(_BIAS_RATE * rate) * (curvature.inverse @ biases)
        else:
            if self.centered:
                mean = np.maximum(phases.signs, 0) @ phases.hidden
                self.hidden_offset += OFFSET_RATE * (mean - self.hidden_offset)
            arrays = model.weights, weights, *self._weights
            model.biases -= step(self.rule, arrays, biases, self._offsets, constants)
            arrays = model.biases[None], biases[None], *self._biases
            step(self.rule, arrays, *self._uncentred, for_biases)
        for block in self._uncoupled:
            _undo(model, block, curvature.slopes if curvature else self._offsets)
        model.changed()

    def state(self) -> dict[str, Any]:
        """Return the moving averages, and the number of updates."""
        if self.curvature:
            return {"curvature": self.curvature.state(), "steps": self.steps}
        first, second = self._moment(0), self._moment(1) if self.rule == "adam" else []
        return {
            "hidden_offset": self.hidden_offset,
            "first": first,
            "second": second,
            "steps": self.steps,
        }

    def restore(self, state: dict[str, Any]) -> None:
        *saved, self.steps = unpack(state, "the update rule", *self.state())
        if self.curvature:
            self.curvature.restore(*saved)
            return
        self.hidden_offset[:], *moments = saved
        for order, moment in enumerate(moments):
            for own, array in zip(self._moment(order), moment, strict=False):
                own[:] = array

    def _moment(self, order: int) -> list[np.ndarray]:
        """Return views of one moment of the weights, the visible bias and the hidden bias."""
        biases, split = self._biases[order][0], len(self.buffer)
        return [self._weights[order], biases[:split], biases[split:]]


def _undo(model: CompiledRBM, block: tuple[slice, slice], offsets: Sequence[np.ndarray]) -> None:
    """Take back the step of some weights that were 0, and what the biases did to make up for it."""
    p, q = (np.broadcast_to(each, model.weights.shape)[block] for each in offsets)
    change = model.weights[block]
    model.visible_bias[block[0]] += np.einsum("ij,ij->i", change, p)
    model.hidden_bias[block[1]] += np.einsum("ij,ij->j", change, q)
    change[:] = 0
