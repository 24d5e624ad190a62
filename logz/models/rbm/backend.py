"""The back end of RBMs: compiled kernels, paths between parameters, and fitted searches."""

from typing import Any, Self

import numpy as np

from logz.diagnostics import InputError
from logz.models.backend import FLOAT32, FLOAT64, Backend
from logz.models.base import Reference
from logz.models.layers import BINARY
from logz.models.paths import Path, TemperedPath
from logz.models.rbm.coding import Coding
from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.compiling import compile_rbm
from logz.models.rbm.model import RBM, coding_of, divergence_of, surely_binary
from logz.models.rbm.paths import Between, Tempering
from logz.models.rbm.search import NarrowSearch, WideSearch, narrow_layer
from logz.models.search import ModeSearch
from logz.numerics.device import Device

_UNIT_SECONDS, _LAYERED_SECONDS, _WEIGHT_SECONDS = 1.2e-9, 1e-8, 5e-12  # in a sweep


class RBMBackend(Backend[CompiledRBM]):
    """Serves RBMs of so many visible and hidden units in this coding, on a device or the CPU."""

    def __init__(self, coding: Coding, shape: tuple[int, int], device: Device | None) -> None:
        self.coding, self.device, self.log_jacobian = coding, device, coding.log_jacobian
        self.breadth = device.breadth if device else 1
        # The constant of real visible units can be a small difference of large terms.
        self.rounding = FLOAT64 if coding.units.kind == "gaussian" else FLOAT32
        self.threaded, cells = device is None, shape[0] * (coding.units.states or 1)
        fused = all(layer is BINARY for layer in coding.layers())
        of_units = (_UNIT_SECONDS if fused else _LAYERED_SECONDS) * (cells + shape[1])
        self.sweep_seconds = of_units + _WEIGHT_SECONDS * cells * shape[1]
        self.narrow = narrow_layer(*coding.layers(), *shape) is not None

    @classmethod
    def of(cls, rbm: RBM, rows: np.ndarray | None, device: Device | None = None) -> Self:
        """Return the back end of a public model, unless it can no longer be sampled."""
        if doubt := divergence_of(rbm):
            raise InputError(doubt)
        return cls(coding_of(rbm, rows), (rbm.n_visible, rbm.n_hidden), device)

    def compile(self, model: RBM) -> CompiledRBM:
        parts = self.coding.folded(model.parameters())
        return compile_rbm(parts, self.coding, model.constant, self.device)

    def public(self, model: CompiledRBM) -> RBM:
        units, arrays = self.coding.units, model.public_parameters()
        kinds: Any = {"visible": units.kind, "hidden": self.coding.hidden}
        return surely_binary(RBM(**arrays, **kinds, alphabet=units.alphabet))

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return self.coding.encode(rows)

    def decode(self, states: np.ndarray) -> np.ndarray:
        return self.coding.decode(states)

    def constant(self, model: CompiledRBM) -> float:
        return model.constant

    def log_ratio(self, model: CompiledRBM, other: CompiledRBM, states: np.ndarray) -> np.ndarray:
        return model.placed_log_q(states) - other.placed_log_q(states)

    def sweep(
        self, model: CompiledRBM, states: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> np.ndarray:
        return model.gibbs(states, rng, sweeps)

    def path(self, start: CompiledRBM, end: CompiledRBM) -> Path:
        return Between(start, end)

    def tempering(self, reference: Reference, model: CompiledRBM) -> TemperedPath:
        return Tempering(reference.model, model)

    geometric = tempering  # over both layers

    def search(self, rows: np.ndarray, rng: np.random.Generator) -> ModeSearch[CompiledRBM]:
        return (NarrowSearch if self.narrow else WideSearch)(self, rows, rng)
