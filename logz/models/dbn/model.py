"""A deep belief net: an RBM on top of directed layers (Desjardins's proposal, section 2.5).

A lower RBM gives both ``p(v | h)`` and the proposal ``Q(h | v)``, whose ratio is ``q(v) / q(h)`` in
its two unnormalised marginals. So each draw up through the net has the importance weight

    Π_layers q(below) / q(above) × q_top(top) / Z_top

Its mean is p(v). The logarithm of a mean over draws is therefore a lower bound, in expectation.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from logz.checks import DRAWS, REAL, number, whole
from logz.diagnostics import Doubt, InputError
from logz.models.likelihood import Likelihood, likelihood_of
from logz.models.rbm.model import RBM, as_rbm, form_of, visible_rows
from logz.numerics.progress import counting

if TYPE_CHECKING:
    from logz.models.rbm.backend import RBMBackend
    from logz.models.rbm.compiled import CompiledRBM

BLOCK = 2048  # rows at a time, so that memory does not grow with the data


class DBN:
    """A deep belief net, as `stack` makes it.

    Parameters
    ----------
    layers : sequence of RBM
        At least two, from the bottom. Each one's visible units are the hidden units of the one
        below; Gaussian ones stand for any real-valued kind.
    log_z, log_z_sd : float, optional
        Of the top RBM. Without them, take likelihoods from ``estimate_log_z(net, rows)``.
    warnings : sequence of str
        Those of that estimate.
    history : xarray.Dataset, optional
        The bound as it was tracked while the top was trained.

    Attributes
    ----------
    layers : tuple of RBM
    log_z, log_z_sd, warnings, history
        As given.
    """

    def __init__(
        self,
        layers: Sequence[RBM],
        *,
        log_z: float | None = None,
        log_z_sd: float | None = None,
        warnings: Sequence[str] = (),
        history: Any = None,
    ) -> None:
        self._layers = tuple(map(as_rbm, layers)) if np.iterable(layers) else ()
        if len(self.layers) < 2:
            raise InputError("A DBN needs a list of at least two RBMs, from the bottom.")
        for lower, upper in pairwise(self.layers):
            if (upper.n_visible, upper.visible) != (lower.n_hidden, kind_above(lower)):
                raise InputError(
                    f"An RBM of {form_of(upper)} cannot lie on one of {form_of(lower)}: it needs "
                    f"{lower.n_hidden} {kind_above(lower)} visible units."
                )
        if (log_z is None) != (log_z_sd is None):
            raise InputError("Give both log_z and log_z_sd, or neither.")
        self.log_z = None if log_z is None else float(log_z)
        self.log_z_sd = log_z_sd if log_z_sd in (None, math.inf) else number(log_z_sd, "log_z_sd")
        self.warnings, self.history = list(map(Doubt, warnings)), history

    @property
    def layers(self) -> tuple[RBM, ...]:
        """The RBMs, from the bottom. They cannot be replaced, since `log_z` belongs to the top."""
        return self._layers

    def __repr__(self) -> str:
        sizes = [self.layers[0].n_visible, *(layer.n_hidden for layer in self.layers)]
        return f"<DBN: {'-'.join(map(str, sizes))}>"

    def log_q(self, rows: Any, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
        """Return, for each row, a stochastic lower bound on its log-likelihood plus `log_z`.

        Parameters
        ----------
        rows : array_like of shape (rows, visible)
        draws : int
            Of the hidden layers, for each row. One gives the variational bound, and more tighten
            it towards the likelihood.
        seed : int
        """
        rows, draws = visible_rows(self.layers[0], rows, "the data"), whole(draws, "draws")
        rng = np.random.default_rng([whole(seed, "seed", 0), 8])
        lower = Directed(self.layers[:-1], rows)
        backend, top = _compiled(self.layers[-1])
        totals, size = np.full(len(rows), -np.inf), max(BLOCK // draws, 1)
        with counting("scoring", range(0, len(rows), size)) as starts:
            for first in starts:
                block = slice(first, first + size)
                for done in range(0, draws, BLOCK):
                    above, logs = lower.up(rows[block], rng, count := min(draws - done, BLOCK))
                    logs = (logs + backend.score(top, backend.encode(above))).reshape(-1, count)
                    totals[block] = np.logaddexp(totals[block], np.logaddexp.reduce(logs, axis=1))
        return totals - math.log(draws)

    def likelihood(
        self, rows: Any, row_weights: Any = None, *, draws: int = DRAWS, seed: int = 0
    ) -> Likelihood:
        """Return the lower bound on the mean log-likelihood of these rows: see `log_q`."""
        if self.log_z is None or self.log_z_sd is None:
            raise InputError(
                "This net has no log Z. Use logz.estimate_log_z(net).likelihood(rows)."
            )
        return likelihood_of(self.log_q(rows, draws, seed), row_weights, self.log_z, self.log_z_sd)


class Directed:
    """The layers below a top RBM. Checked `rows` set the scale of real visible units."""

    def __init__(self, layers: Iterable[RBM], rows: np.ndarray | None = None) -> None:
        first, *rest = layers
        self._layers = [_compiled(first, rows)[1], *(_compiled(each)[1] for each in rest)]

    def up(
        self, rows: np.ndarray, rng: np.random.Generator, draws: int = 1, weigh: bool = True
    ) -> tuple[np.ndarray, Any]:
        """Draw the top's rows, so many for each row in turn; return them and ``log p / Q``."""
        logs: Any = 0.0
        for model in self._layers:
            states = model.coding.encode(rows)
            hidden = model.hidden.draw(model.hidden_fields(states).repeat(draws, 0), rng)
            if weigh:
                logs += model.log_q_visible(states).repeat(draws) - model.log_q_hidden(hidden)
                logs -= model.coding.log_jacobian
            spins, draws = model.coding.hidden == "spin", 1
            rows = 2 * hidden.view(np.int8) - 1 if spins else hidden
        return rows, logs

    def down(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a visible row from each row of the top."""
        for model in reversed(self._layers):
            hidden = (rows > 0).view(np.uint8) if model.hidden.levels else rows
            rows = model.coding.decode(model.sample_visible(hidden, rng))
        return rows


def kind_above(rbm: RBM) -> str:
    """Return the kind of visible unit that models this RBM's hidden units."""
    if rbm.hidden == "spike-and-slab":  # the bound would compare a density with a probability
        raise InputError(
            "No RBM can lie on spike-and-slab units, since no visible unit has a mass at 0. They "
            "may be the hidden units of the top RBM only."
        )
    return "gaussian" if rbm.hidden in REAL else rbm.hidden


def _compiled(rbm: RBM, rows: np.ndarray | None = None) -> "tuple[RBMBackend, CompiledRBM]":
    from logz.models.rbm.backend import RBMBackend  # slow to import

    return (backend := RBMBackend.of(rbm, rows)), backend.compile(rbm)
