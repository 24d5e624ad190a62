"""An RBM's visible distribution at any temperature.

With ``x = c + vW`` and ``K(x)`` the hidden layer's log partition function,

    β log q(v) = β (b·v + log base(v)) + β K(x)

For a whole β that is an RBM with β copies of the hidden layer, which block Gibbs samples. Otherwise
``m = ⌈β⌉`` copies with fields ``s x`` stand in for them, and leave the remainder

    r(v) = β K(x) − m K(s x)

A sweep draws the copies given v, and proposes all visible units given the copies. It then accepts
the proposal one block of units at a time, with ``min(1, exp(r(v′) − r(v)))``, which is Metropolis
within Gibbs. ``s = β / m`` keeps r bounded for discrete hidden units, and ``s = √(β / m)`` makes it
constant for Gaussian ones.
"""

import math
from typing import Any

import numpy as np

from logz.models.layers import Potts
from logz.models.paths import Chains, Geometric, TemperedPath
from logz.models.powers import Power, Powers
from logz.models.rbm.compiled import CompiledRBM
from logz.models.real_layers import Gaussian
from logz.numerics.progress import swept


class RBMPowers(Powers):
    """Powers of q(v), with the hidden layer summed out. Those of the joint are other models."""

    def slowdown(self, beta: float) -> float:
        return 4 + beta

    def log_q(self, states: np.ndarray) -> np.ndarray:
        return self.model.log_q(states) - self.backend.log_jacobian

    def path(self, start: Any, end: Power) -> TemperedPath:
        return _ToPower(start, end)


class _ToPower(Geometric):
    """To a power, from another or from independent visible units."""

    def __init__(self, start: Any, end: Power) -> None:
        self.start, self.end, self._rbm = start, end, end.powers.model
        self._reference = None if isinstance(start, Power) else start
        self._betas = start.beta if self._reference is None else 0.0, end.beta

    def move(self, chains: Chains, position: Any, rng: np.random.Generator) -> Chains:
        rbm, states = self._rbm, chains.states
        beta = float((1 - position) * self._betas[0] + position * self._betas[1])
        copies, fields = max(math.ceil(beta - 1e-9), 1), rbm.hidden_fields(states)
        scale = (beta / copies) ** (1 if rbm.hidden.levels else 0.5)

        logits = (beta - copies * scale) * rbm.visible_bias  # each copy adds the bias again
        for _ in range(copies):
            logits = logits + scale * rbm.visible_fields(rbm.hidden.draw(fields, rng, scale))
        shape = {name: beta * each for name, each in rbm.visible.shape.items()}
        if (reference := self._reference) is not None:
            logits += float(1 - position) * reference.visible_bias
            shape = {n: shape[n] + (1 - position) * reference.visible.shape[n] for n in shape}
        proposed = rbm.visible.reshaped(shape).draw(logits, rng)
        swept(len(states))
        if scale == 1 or isinstance(rbm.hidden, Gaussian):
            return Chains(proposed)
        return Chains(_accepted(rbm, states, proposed, fields, (beta, copies, scale), rng))


def _accepted(
    rbm: CompiledRBM,
    states: np.ndarray,
    proposed: np.ndarray,
    fields: np.ndarray,
    constants: tuple[float, int, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Accept or refuse each block. More hidden units make r vary more, so they get more blocks."""
    (beta, copies, scale), partition = constants, rbm.hidden.log_partition
    count, levels = len(states), rbm.visible.levels if isinstance(rbm.visible, Potts) else 1
    old, new = (each.reshape(count, levels, -1) for each in (states, proposed))
    weights, sites = rbm.weights.reshape(levels, -1, rbm.n_hidden), old.shape[2]
    size = math.ceil(sites / math.ceil(math.sqrt(rbm.n_hidden) / 2))
    remainder = beta * partition(fields) - copies * partition(scale * fields)
    for block in (slice(first, first + size) for first in range(0, sites, size)):
        change = np.subtract(new[..., block], old[..., block], dtype=fields.dtype)
        moved = change.reshape(count, -1) @ weights[:, block].reshape(-1, rbm.n_hidden)
        moved += fields
        offered = beta * partition(moved) - copies * partition(scale * moved)
        refused = offered < remainder - rng.standard_exponential(count)
        new[refused, :, block], moved[refused] = old[refused, :, block], fields[refused]
        fields, remainder = moved, np.where(refused, remainder, offered)
    return new.reshape(states.shape)
