"""The family of energies. It has no name, since the code of a model cannot be stored."""

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from logz.checks import DRAWS
from logz.diagnostics import Doubt, InputError, option
from logz.models.backend import Backend
from logz.models.base import Model
from logz.models.energy.backend import EnergyBackend, EnergyPowers
from logz.models.energy.model import Energy, function_of, public_of, visible_of
from logz.models.energy.spaces import Reals
from logz.models.energy.tails import escapes_along_rays, no_finite_z
from logz.models.family import Family
from logz.models.powers import Powers
from logz.models.visible import Visible
from logz.numerics.device import Device


class EnergyFamily(Family[Energy]):
    """Models that a PyTorch module or function gives."""

    model_class = Energy

    def frozen(self, model: Energy) -> Energy:
        return public_of(function_of(model))

    def form(self, model: Energy) -> str:
        space = function_of(model).space
        kind = "binary" if model.levels else "real"
        if not model.levels and np.isfinite(bounds := np.array([space.low, space.high])).any():
            kind = f"bounded (checksum {zlib.crc32(bounds.data):08x})"
        return f"{super().form(model)}, of {kind} states of shape {model.shape}"

    def check_successor(self, first: Energy, model: Energy) -> None:
        function_of(first).check_followed_by(function_of(model))

    def visible(self, model: Energy) -> Visible:
        return visible_of(model)

    def divergence(self, model: Energy) -> Doubt | None:
        if doubt := super().divergence(model):
            return doubt
        function = function_of(model)
        if isinstance(function.space, Reals) and escapes_along_rays(function, function.space):
            return no_finite_z("far away, it falls too slowly or not at all")
        return None

    def log_q(self, model: Any, rows: np.ndarray, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
        return model.log_q(rows)

    def conditionals(self, model: Energy) -> Callable[[np.ndarray, np.ndarray], Model]:
        return lambda row, known: public_of(function_of(model).given(row, known))

    def exact_seconds(self, model: Energy) -> float:
        return super().exact_seconds(model) if model.levels else math.inf

    def backend(self, model: Energy, rows: np.ndarray | None, device: Device | None) -> Backend:
        if device:
            raise InputError(
                f"An Energy runs on its module's device. Leave out {option('device')}."
            )
        return EnergyBackend(model, rows)

    def powers(self, backend: Backend, compiled: Model) -> Powers:
        return EnergyPowers(backend, compiled)
