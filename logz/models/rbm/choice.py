"""Choose the target that serves an RBM, by its layers and the device."""

import numpy as np

from logz.diagnostics import InputError, option
from logz.models.layers import BINARY
from logz.models.rbm.coding import Coding, Parts
from logz.models.rbm.layered import Layered
from logz.models.rbm.model import RBM, units_of
from logz.models.rbm.on_device import OnDevice
from logz.models.rbm.target import AnyRBMTarget, RBMTarget
from logz.numerics.device import Device


def target_of(rbm: RBM, rows: np.ndarray | None, device: Device | None = None) -> AnyRBMTarget:
    """Return a user's model as a target. Real units are standardised by the checked rows."""
    coding = Coding(units_of(rbm), rbm.hidden)
    if rows is not None and len(rows):
        coding = coding.standardised(rows)
    elif rbm.visible_precision is not None:  # as if the hidden units were fair coins
        shifts, spins = rbm.weights / rbm.visible_precision[:, None], rbm.hidden == "spin"
        centre = rbm.visible_bias / rbm.visible_precision + (not spins) * shifts.sum(axis=1) / 2
        variance = 1 / rbm.visible_precision + np.square(shifts).sum(axis=1) / (1 if spins else 4)
        coding = Coding(
            coding.units, rbm.hidden, centre.astype(float), np.sqrt(variance, dtype=float)
        )
    return target_from(coding.folded(rbm.parameters()), coding, rbm.constant, device)


def target_from(
    parts: Parts, coding: Coding, given: float | None = None, device: Device | None = None
) -> AnyRBMTarget:
    """Return the quickest target that has these layers."""
    if device is None and parts.visible is parts.hidden is BINARY:
        return RBMTarget(*parts[:3], coding, given)
    if device and not (parts.visible.levels and parts.hidden.levels):
        raise InputError(
            f"{option('device')} serves binary, spin and Potts units. Leave it out for real ones."
        )
    return OnDevice(parts, coding, given, device) if device else Layered(parts, coding, given)
