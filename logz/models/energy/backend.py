"""The back end of energies, and their powers."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from logz.diagnostics import Code, Doubt, InputError
from logz.models.backend import FLOAT32, FLOAT64, Backend
from logz.models.base import Model, Reference, size_of
from logz.models.energy.compiled import CompiledEnergy, GradientPath
from logz.models.energy.model import Energy, function_of, public_of
from logz.models.energy.moves import spread_of
from logz.models.energy.search import EnergySearch
from logz.models.energy.spaces import LARGEST
from logz.models.paths import Path, TemperedPath
from logz.models.powers import ClosedPowers
from logz.models.search import ModeSearch

# Rough costs of one gradient of one state.
_STATE_SECONDS, _COORDINATE_SECONDS, _PARAMETER_SECONDS = 4e-6, 1e-7, 3e-10
_LEAST_EFFORT = 0.1
_WATCHED = 32  # rows, at which a tracker looks for an overflow at every update


class EnergyBackend(Backend[CompiledEnergy]):
    """Serves energies with the states of this one. A sweep is one evaluation with its gradient."""

    curved, least_cap = False, 300_000

    def __init__(self, model: Energy, rows: np.ndarray | None) -> None:
        function = function_of(model)
        self._space = space = function.space
        self._rows = self.encode(np.zeros((0, space.width), np.uint8) if rows is None else rows)
        self._like = CompiledEnergy(function, self._rows)
        self.rounding = FLOAT32 if function.precision.bits < 64 else FLOAT64
        self.sweep_seconds = (
            _STATE_SECONDS + _COORDINATE_SECONDS * space.width + _PARAMETER_SECONDS * size_of(model)
        )
        self.effort = max(math.sqrt(_STATE_SECONDS / self.sweep_seconds), _LEAST_EFFORT)

    def compile(self, model: Energy) -> CompiledEnergy:
        if (function := function_of(model)) is self._like.function:
            return self._like  # whose pilot need not be run twice
        return CompiledEnergy(function, self._rows)

    def public(self, model: CompiledEnergy) -> Energy:
        return public_of(model.function)

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return self._space.states_of(rows)

    def decode(self, states: np.ndarray) -> np.ndarray:
        return self._space.rows_of(states)[0]

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        """Standardise real states, and draw in their tails."""
        if self._space.levels:
            return states
        centre, spread = self._standard
        return np.arcsinh((states - centre) / spread)

    @cached_property
    def _standard(self) -> tuple[np.ndarray, np.ndarray]:
        states = self._like.tuning.points.states
        return np.median(states, axis=0), spread_of(states)

    def divergence(self, model: CompiledEnergy, thorough: bool) -> Doubt | None:
        if len(self._rows) and not (model.log_q(self._rows[:_WATCHED]) > -LARGEST).any():
            return Code.DIVERGED("the energy is not finite at the rows. Lower the learning rate.")
        try:
            if thorough:
                model.check()
        except InputError as error:
            return Code.DIVERGED(str(error).removeprefix(f"{Code.DIVERGED}: "))
        return None

    def score(self, model: CompiledEnergy, states: np.ndarray) -> np.ndarray:
        return model.beta * model.function.log_q(self.decode(states))

    def sweep(
        self, model: CompiledEnergy, states: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> np.ndarray:
        return model.sweep(states, rng, sweeps)

    def path(self, start: CompiledEnergy, end: CompiledEnergy) -> Path:
        return GradientPath(start, end)

    def tempering(self, reference: Reference, model: CompiledEnergy) -> TemperedPath:
        return GradientPath(reference.model, model)

    geometric = tempering

    def search(self, rows: np.ndarray, rng: np.random.Generator) -> ModeSearch[CompiledEnergy]:
        return EnergySearch(self, rows, rng)


class EnergyPowers(ClosedPowers):
    """A power of an energy is an energy, with its own move, search and check of the tails."""

    def at(self, beta: float) -> Model:
        return CompiledEnergy(self.model.function, self.model.rows, beta)

    def log_q(self, states: np.ndarray) -> np.ndarray:
        return self.backend.score(self.model, states)

    def path(self, start: Any, end: Any) -> TemperedPath:
        return GradientPath(start, end)
