"""Where training starts: the coding of the units, and the first model."""

import numpy as np

from logz.diagnostics import InputError, option
from logz.models.rbm.coding import Coding, Parts
from logz.models.rbm.model import RBM
from logz.rows.units import Units

INITIAL_SD = 0.01
_NO_STATE = -30.0  # the bias of a Potts state that a column has no label for


def coding_for(units: Units, hidden: str, rows: np.ndarray) -> Coding:
    """Return the coding of a model of these rows."""
    if units.kind == "gaussian" and not (ranges := np.ptp(rows, axis=0)).all():
        raise InputError(
            f"Column {ranges.argmin()} (counting from 0) of the training data has one value only, "
            "so its density would be infinite. Leave it out."
        )
    return Coding(units, hidden).standardised(rows)


def first_model(
    coding: Coding, states: np.ndarray, n_hidden: int, init: RBM | None, rng: np.random.Generator
) -> Parts:
    """Return the user's model, or else one with small weights and the states' own means."""
    sites = states.shape[1] // (coding.units.states or 1)
    if init is None:
        visible, hidden = coding.layers()
        visible, bias = visible.fitted(states, states.shape[1])
        if isinstance(labels := coding.units.alphabet, tuple):
            unused = np.arange(coding.units.states)[:, None] >= [*map(len, labels)]
            bias[unused.ravel()] = _NO_STATE
        hidden, zeros = hidden.fitted(None, n_hidden)
        return Parts(rng.normal(0, INITIAL_SD, (len(bias), n_hidden)), bias, zeros, visible, hidden)
    if (init.n_visible, init.n_hidden) != (sites, n_hidden):
        raise InputError(
            f"{option('init')} has {init.n_visible} × {init.n_hidden} weights, but the "
            f"data and {option('n_hidden')} call for {sites} × {n_hidden}."
        )
    return coding.folded(init.parameters())
