"""Weighted particles that follow a slowly moving model, by annealing with resampling.

They live on islands that never exchange particles, so that the islands' errors are independent.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from logz.models.rbm.kernels import Machine, bernoulli, dot_rows, softplus_sums
from logz.numerics.weights import log_mean_exp, resample, shares
from logz.samplers.reference import draw_reference, reference_log_z, reference_machine

ISLANDS = 8


class Carried(NamedTuple):
    """Particles at the end of a path, and each island's estimate of the log ratio of its ends."""

    visible: np.ndarray
    log_weights: np.ndarray  # (island, particle); each island's mean weight is 1
    log_ratio: np.ndarray
    variance: float  # of the mean of log_ratio, were the particles independent


def carry(
    visible: np.ndarray,
    log_weights: np.ndarray,
    start: Machine,
    end: Machine,
    steps: int,
    rng: np.random.Generator,
) -> Carried:
    """Anneal weighted samples of `start` to `end`, along the straight line between them."""
    islands, size = log_weights.shape
    log_ratio, variance = np.zeros(islands), np.zeros(islands)
    here = start
    for left in range(steps, 0, -1):
        there = end
        if left > 1:
            there = here.copy()
            there.move_towards(end, 1 / left)
        fields = there.hidden_fields(visible)
        change = dot_rows(visible, there.visible_bias.astype(np.float64) - here.visible_bias)
        change += softplus_sums(fields) - softplus_sums(here.hidden_fields(visible))
        log_weights = log_weights + change.reshape(islands, size)
        gain = log_mean_exp(log_weights)
        log_ratio += gain
        log_weights -= gain[:, None]

        unevenness = np.exp(2 * log_weights).mean(axis=1) - 1
        for island in np.flatnonzero(unevenness > 1):  # the effective sample size has halved
            own = fields[island * size : (island + 1) * size]
            own[:] = own[resample(log_weights[island], size, rng)]
            variance[island] += unevenness[island]
            log_weights[island] = unevenness[island] = 0
        visible, here = there.sample_visible(bernoulli(fields, rng), rng), there
    return Carried(visible, log_weights, log_ratio, (variance + unevenness).mean() / len(visible))


class Population:
    """Samples of `model`, which starts as the reference and then moves with the average."""

    saved = ("model", "visible", "log_weights", "probes", "probe_log_q", "moves")

    def __init__(
        self, reference: np.ndarray, n_hidden: int, island: int, rng: np.random.Generator
    ) -> None:
        self.rng, self.moves = rng, 0
        self.reference_log_z = reference_log_z(reference, n_hidden)
        self.model = reference_machine(reference, n_hidden)
        self.adopt(draw_reference(reference, ISLANDS * island, rng))

    @property
    def island(self) -> int:
        """The number of particles on each island."""
        return len(self.visible) // ISLANDS

    def move(self, target: Machine) -> dict[str, Any]:
        """Carry the particles to a new model; return the population record."""
        spread = self.probe(target)["spread"]
        steps = (
            _within(2 * spread + spread**2 / 2, 2, 60)
            if self.moves
            else _within(10 * spread, 2, 300)
        )
        target, self.moves = target.copy(), self.moves + 1
        carried = carry(self.visible, self.log_weights, self.model, target, steps, self.rng)
        self.model = target
        self.adopt(carried.visible, carried.log_weights)
        return {
            "log_ratio": carried.log_ratio,
            "spread": spread,
            "steps": steps,
            "reference_log_z": self.reference_log_z,
        }

    def adopt(self, visible: np.ndarray, log_weights: np.ndarray | None = None) -> None:
        """Take these samples of the model as the particles."""
        self.visible = visible
        self.log_weights = np.zeros((ISLANDS, self.island)) if log_weights is None else log_weights
        # Probes are reweighted at every update, so large models get few.
        count = _within(5e5 / self.model.weights.size, 32, 128)
        self.probes = self.sample(count)
        self.probe_log_q = self.model.log_q_visible(self.probes)

    def sample(self, count: int) -> np.ndarray:
        """Return unweighted particles."""
        return self.visible[resample(self.log_weights.ravel(), count, self.rng)]

    def probe(self, live: Machine) -> dict[str, Any]:
        """Reweight a few particles to another model in one step; return the probe record."""
        change = live.log_q_visible(self.probes) - self.probe_log_q
        count, top = len(change), change.max()
        change -= top
        mean = change.sum() / count
        return {
            "log_ratio": top + math.log(np.exp(change).sum() / count),
            "spread": math.sqrt(max(change @ change / count - mean * mean, 0)),
            "particles": count,
        }

    def link(self, live: Machine, sweeps: int) -> tuple[dict[str, Any], np.ndarray]:
        """Anneal a copy of the particles to another model; return the link record and samples."""
        spread = self.probe(live)["spread"]
        steps = _within(4 + max(4, sweeps / 6000) * spread**2, 4, sweeps // (24 * ISLANDS))
        size = min(self.island, sweeps // (ISLANDS * steps))  # a long path takes fewer
        visible = self.visible.reshape(ISLANDS, self.island, -1)
        log_weights = self.log_weights
        if size < self.island:
            chosen = [resample(island, size, self.rng) for island in log_weights]
            visible = visible[np.arange(ISLANDS)[:, None], chosen]
            log_weights = np.zeros((ISLANDS, size))
        rows = visible.reshape(ISLANDS * size, -1)
        carried = carry(rows, log_weights, self.model, live, steps, self.rng)
        record = {"log_ratio": carried.log_ratio, "variance": carried.variance, "steps": steps}
        overall = shares(carried.log_weights.ravel())
        return record, carried.visible[self.rng.choice(len(overall), 256, p=overall)]


def _within(value: float, least: int, most: int) -> int:
    return math.ceil(min(max(value, least), most))
