"""The couplings that any discrete model has in effect, from its log q alone."""

from collections.abc import Iterator

import numpy as np

from logz.checks import within
from logz.diagnostics import InputError
from logz.models.base import Model
from logz.models.checked import Checked

_STATES = 2e6  # that are scored in all, unless one background alone takes more


def mean_couplings(model: Model, backgrounds: np.ndarray) -> Iterator[np.ndarray]:
    """Yield log q with each pair of sites in each pair of states, averaged over some backgrounds.

    That is ``J_ij(a, b)``, up to terms in a or in b alone.
    """
    checked, sites = Checked(model, zeros=True), backgrounds.shape[1]
    if (values := checked.values()) is None:
        raise InputError(f"The reference of this {type(model).__name__} must draw all its levels.")
    backgrounds = backgrounds[: within(2 * _STATES / (sites * len(values)) ** 2, 1, 64)]
    shape = len(backgrounds), len(values), len(values)
    for first in range(sites - 1):
        blocks = []
        for second in range(first + 1, sites):
            states = np.broadcast_to(backgrounds[:, None, None], (*shape, sites)).copy()
            states[..., first], states[..., second] = values[:, None], values
            blocks.append(checked.log_q(states.reshape(-1, sites)).reshape(shape).mean(axis=0))
        yield np.array(blocks)
