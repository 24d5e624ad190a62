"""Untempered samplers of the gradient's negative phase.

Each has ``negative(model, batch)``, which returns visible states and their hidden fields.
"""

import numpy as np

from logz.models.rbm.kernels import Machine, column_sums, sigmoid
from logz.samplers.reference import draw_reference, reference_machine

_FAST_DECAY = 0.95


class Contrastive:
    """CD-k: chains that start at the batch (Hinton 2002)."""

    saved: tuple[str, ...] = ()

    def __init__(self, sweeps: int, rng: np.random.Generator) -> None:
        self.sweeps, self.rng = sweeps, rng

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the chains away from the batch."""
        visible = model.gibbs(batch, self.rng, self.sweeps)
        return visible, model.hidden_fields(visible)


class Persistent:
    """SML, or PCD-k: chains that carry on from update to update (Younes 1999; Tieleman 2008)."""

    saved: tuple[str, ...] = ("visible",)

    def __init__(
        self, reference: np.ndarray, chains: int, sweeps: int, rng: np.random.Generator
    ) -> None:
        self.sweeps, self.rng = sweeps, rng
        self.visible = draw_reference(reference, chains, rng)

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the chains on."""
        self.visible = model.gibbs(self.visible, self.rng, self.sweeps)
        return self.visible, model.hidden_fields(self.visible)


class FastPersistent:
    """Fast PCD: quickly decaying extra weights push the chains on (Tieleman and Hinton 2009)."""

    saved = ("chains", "fast")

    def __init__(self, chains: Persistent, n_hidden: int, rate: float) -> None:
        self.chains, self.rate = chains, rate
        self.fast = reference_machine(np.zeros(chains.visible.shape[1]), n_hidden)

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
