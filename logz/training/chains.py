"""The samplers of the gradient's negative phase.

Each has ``negative(model, batch)``, which returns visible states and their hidden fields.
"""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Reference
from logz.models.rbm.kernels import Machine, column_sums, sigmoid
from logz.models.rbm.target import RBMTarget
from logz.samplers.tempering import Ladder

_FAST_DECAY = 0.95


class Contrastive:
    """CD-k: chains that start at the batch (Hinton 2002)."""

    def __init__(self, sweeps: int, rng: np.random.Generator) -> None:
        self.sweeps, self.rng = sweeps, rng

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the chains away from the batch."""
        visible = model.gibbs(batch, self.rng, self.sweeps)
        return visible, model.hidden_fields(visible)

    def state(self) -> dict[str, Any]:
        """Return nothing."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back nothing."""
        unpack(state, "the chains")


class Persistent:
    """SML, or PCD-k: chains that carry on from update to update (Younes 1999; Tieleman 2008)."""

    def __init__(
        self, reference: Reference, chains: int, sweeps: int, rng: np.random.Generator
    ) -> None:
        self.sweeps, self.rng = sweeps, rng
        self.visible = reference.draw(chains, rng)

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the chains on."""
        self.visible = model.gibbs(self.visible, self.rng, self.sweeps)
        return self.visible, model.hidden_fields(self.visible)

    def state(self) -> dict[str, Any]:
        """Return the chains."""
        return {"visible": self.visible}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        (self.visible,) = unpack(state, "the chains", "visible")


class FastPersistent:
    """Fast PCD: quickly decaying extra weights push the chains on (Tieleman and Hinton 2009)."""

    def __init__(self, chains: Persistent, n_hidden: int, rate: float) -> None:
        self.chains, self.rate = chains, rate
        zeros = np.zeros((chains.visible.shape[1], n_hidden))
        self.fast = RBMTarget(zeros, zeros[:, 0], zeros[0])

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the chains under the sum of both sets of weights, then update the fast set."""
        fast = self.fast
        both = Machine(
            model.weights + fast.weights,
            model.visible_bias + fast.visible_bias,
            model.hidden_bias + fast.hidden_bias,
        )
        visible, fields = self.chains.negative(both, batch)
        for parameter in (fast.weights, fast.visible_bias, fast.hidden_bias):
            parameter *= _FAST_DECAY
        fast.changed()
        ascend(fast, *contrast(batch, model.hidden_fields(batch), visible, fields), self.rate)
        return visible, fields

    def state(self) -> dict[str, Any]:
        """Return the chains and the fast weights."""
        return {"chains": self.chains.state(), "fast": self.fast.parameters()}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        chains, fast = unpack(state, "the chains", "chains", "fast")
        self.chains.restore(chains)
        self.fast = self.fast.restored(fast)


class Tempered(Ladder):
    """SML with parallel tempering. The trainer advances it after each update."""

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cold chains, with the fields that their last sweep left."""
        return self.cold.states, self.cold.work[0]


def contrast(
    batch: np.ndarray, batch_fields: np.ndarray, visible: np.ndarray, fields: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stack both phases: visible states, hidden means, and each row's weight in the gradient."""
    signs = np.empty(len(batch) + len(visible), np.float32)
    signs[: len(batch)], signs[len(batch) :] = 1 / len(batch), -1 / len(visible)
    return np.concatenate([batch, visible]), sigmoid(np.concatenate([batch_fields, fields])), signs


def ascend(
    model: Machine, visible: np.ndarray, hidden: np.ndarray, signs: np.ndarray, rate: float
) -> None:
    """Take one plain step along the gradient that `contrast` describes."""
    signs = signs * np.float32(rate)
    model.visible_bias += column_sums(visible, signs)
    model.add_outer(visible, hidden * signs[:, None])
