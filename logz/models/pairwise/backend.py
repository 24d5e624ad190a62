"""The back end of pairwise models."""

import numpy as np

from logz.diagnostics import InputError, option
from logz.kernels.pairwise.sweeps import sweep_cost
from logz.models.backend import Backend
from logz.models.base import Reference
from logz.models.layers import Potts
from logz.models.pairwise.compiled import CompiledPairwise, are_spins
from logz.models.pairwise.model import Pairwise, compiled_of, labels_of, public_of, tables_of
from logz.models.pairwise.paths import Linear
from logz.models.pairwise.search import PairwiseSearch
from logz.models.pairwise.tables import numbers_of, rows_of
from logz.models.paths import Path, TemperedPath
from logz.models.search import ModeSearch
from logz.numerics.device import Device

# Refinements take about the same time at any size: that of the usual sweeps, at this cost for one.
_USUAL_SECONDS, _LEAST_EFFORT, _MOST_EFFORT = 4.5e-6, 0.25, 4.0


class PairwiseBackend(Backend[CompiledPairwise]):
    """Serves models with the graph, the units and the forbidden states of this one."""

    threaded, curved = True, False

    def __init__(self, model: Pairwise, device: Device | None) -> None:
        if device:
            raise InputError(f"{option('device')} serves RBMs. A pairwise model runs on the CPU.")
        pairs, _, fields = tables_of(model)
        self._units, self._levels, self._labels = model.units, model.levels, labels_of(model)
        spins = are_spins(np.isfinite(fields))
        self.sweep_seconds, whole = (
            1e-9 * sweep_cost(len(fields), len(each), model.levels, spins)
            for each in (pairs, model.pairs)  # training may couple any pair of its graph
        )
        self.effort = min(max(_USUAL_SECONDS / whole, _LEAST_EFFORT), _MOST_EFFORT)

    def compile(self, model: Pairwise) -> CompiledPairwise:
        return compiled_of(model)

    def public(self, model: CompiledPairwise) -> Pairwise:
        return public_of(model, self._labels)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return numbers_of(rows, self._units)

    def decode(self, states: np.ndarray) -> np.ndarray:
        return rows_of(states, self._units)

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        return states if self._levels == 2 else Potts(self._levels).one_hot(states)

    def constant(self, model: CompiledPairwise) -> float:
        return model.constant or 0.0

    def allows(self, model: CompiledPairwise, states: np.ndarray) -> bool:
        return not np.all(model.barrier(states))

    def sweep(
        self, model: CompiledPairwise, states: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> np.ndarray:
        return model.gibbs(states, rng, sweeps)

    def path(self, start: CompiledPairwise, end: CompiledPairwise) -> Path:
        return Linear(start, end)

    def tempering(self, reference: Reference, model: CompiledPairwise) -> TemperedPath:
        return Linear(reference.model, model)

    geometric = tempering

    def search(self, rows: np.ndarray, rng: np.random.Generator) -> ModeSearch[CompiledPairwise]:
        return PairwiseSearch(self, rows, rng)
