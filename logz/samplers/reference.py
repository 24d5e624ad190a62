"""The distribution at β = 0, whose log Z is known: independent visible units with logits `a`."""

import math

import numpy as np

from logz.models.rbm.kernels import Machine, bernoulli


def data_logits(rows: np.ndarray) -> np.ndarray:
    """Return the logits of the data's means, smoothed so that a constant column stays finite."""
    means = (rows.sum(axis=0, dtype=np.int64) + 1) / (len(rows) + 2)
    return (np.log(means) - np.log1p(-means)).astype(np.float32)


def reference_log_z(logits: np.ndarray, n_hidden: int) -> float:
    """Return log Z at β = 0."""
    return float(np.logaddexp(0, logits, dtype=np.float64).sum() + n_hidden * math.log(2))


def reference_machine(logits: np.ndarray, n_hidden: int) -> Machine:
    """Return the reference as an RBM without weights."""
    return Machine(np.zeros((len(logits), n_hidden)), logits, np.zeros(n_hidden))


def draw_reference(logits: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return exact samples of the reference."""
    return bernoulli(np.tile(logits, (count, 1)), rng)
