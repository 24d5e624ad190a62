"""Choose the compiled form of an RBM, by its layers and the device."""

from logz.diagnostics import InputError, option
from logz.models.layers import BINARY
from logz.models.rbm.coding import Coding, Parts
from logz.models.rbm.compiled import CompiledRBM, Fused
from logz.models.rbm.layered import Layered
from logz.models.rbm.on_device import OnDevice
from logz.numerics.device import Device


def compile_rbm(
    parts: Parts, coding: Coding, given: float | None = None, device: Device | None = None
) -> CompiledRBM:
    """Return the quickest RBM that has these layers."""
    if device is None and parts.visible is parts.hidden is BINARY:
        return Fused(*parts[:3], coding, given)
    if device and not (parts.visible.levels and parts.hidden.levels):
        raise InputError(
            f"{option('device')} serves binary, spin and Potts units. Leave it out for real ones."
        )
    return OnDevice(parts, coding, given, device) if device else Layered(parts, coding, given)
