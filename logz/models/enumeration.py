"""Exact log Z of any small discrete model, by a sum over all its states."""

import math

import numpy as np
import scipy  # its submodules load on first use

from logz.diagnostics import NotEnumerableError
from logz.models.base import size_of
from logz.models.checked import Checked
from logz.numerics.progress import counting

_MOST_BITS, _BLOCK = 24, 2**14
_PARAMETER_SECONDS, _STATE_SECONDS = 2e-9, 1e-6  # rough costs of one state's log q


def seconds(model: Checked) -> float:
    """Return a rough cost of enumeration on one core; infinite if it would be refused."""
    if (values := model.values()) is None:
        return math.inf
    bits = model.trial_states().shape[1] * math.log2(len(values))
    each = _STATE_SECONDS + size_of(model) * _PARAMETER_SECONDS
    return 2**bits * each if bits <= _MOST_BITS else math.inf


def log_z_of(model: Checked) -> float:
    """Return ``log Σ_x q(x)``, over every combination of the values that a unit takes.

    The same sum for the reference must give its log Z. If not, the states are constrained in a way
    that log q does not show, and the sum would be of another model.
    """
    name, values = type(model.model).__name__, model.values()
    if values is None or seconds(model) == math.inf:
        raise NotEnumerableError(
            f"Exact log Z needs a model with levels and at most 2**{_MOST_BITS} states, which "
            f"this {name} is not."
        )
    reference, width = model.reference(None), model.trial_states().shape[1]
    densities = [Checked(each.model, zeros=True) for each in (model, reference.model)]
    count, places = len(values) ** width, len(values) ** np.arange(width)
    totals = np.full(2, -np.inf)
    with counting("enumerating", range(0, count, _BLOCK)) as starts:
        for start in starts:
            numbers = np.arange(start, min(start + _BLOCK, count))
            states = values[numbers[:, None] // places % len(values)]
            totals = np.logaddexp(
                totals, [scipy.special.logsumexp(each.log_q(states)) for each in densities]
            )
    if not math.isclose(totals[1], reference.log_z, rel_tol=1e-5, abs_tol=1e-4):
        raise NotEnumerableError(
            f"This {name} cannot be enumerated: its reference states a log Z of "
            f"{reference.log_z:.6g}, but its sum over all states is {totals[1]:.6g}. If the states "
            "are constrained, log_q must be -inf outside the constraint."
        )
    return float(totals[0])
