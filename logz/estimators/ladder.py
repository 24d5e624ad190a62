"""Sampling from a model that no longer changes: draws, and an adapted ladder."""

from typing import Any

import numpy as np
import xarray as xr

from logz.checks import fits, one_of, whole
from logz.estimators.bennett import filter_tempering_log
from logz.estimators.fixed_model import machine_of
from logz.models.rbm.kernels import Machine, bernoulli, dot_rows
from logz.models.rbm.model import RBM, as_rbm
from logz.numerics.threads import limit
from logz.rows import as_rows
from logz.samplers.ladder import Ladder
from logz.samplers.reference import data_logits
from logz.samplers.scout import scout_for
from logz.samplers.swaps import SCHEDULES
from logz.tracking.log import Log
from logz.training.settings import MAX_RUNGS


def sample(
    rbm: RBM,
    count: int = 100,
    rows: Any = None,
    *,
    sweeps: int = 1000,
    seed: int = 0,
    threads: int | None = None,
) -> np.ndarray:
    """Draw visible states from a model.

    A Gibbs chain rarely leaves the mode that it starts in. So a search first weighs the modes, and
    each chain starts in one with that probability.

    Parameters
    ----------
    rbm : RBM or fitted sklearn.neural_network.BernoulliRBM
    count : int
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the search where to look.
    sweeps : int
        Gibbs sweeps of each chain.
    seed : int
    threads : int, optional

    Returns
    -------
    ndarray of uint8, of shape (count, visible)
    """
    model, count, sweeps = machine_of(as_rbm(rbm)), whole(count, "count"), whole(sweeps, "sweeps")
    fits(12 * count * (model.n_visible + model.n_hidden), f"Drawing {count:,} samples")
    rng = np.random.default_rng([whole(seed, "seed", 0), 3])
    rows = (
        np.zeros((0, model.n_visible), "u1")
        if rows is None
        else as_rows(rows, "rows", model.n_visible)
    )
    with limit(threads):
        scout = scout_for(model, rows, rng)
        hints = scout.weigh(model, 30_000, rows[:0], 64).visible
        return model.gibbs(scout.weigh(model, 150_000, hints, count).visible, rng, sweeps)


def tune_ladder(
    rbm: RBM,
    rows: Any = None,
    *,
    rungs: int = 10,
    max_rungs: int | None = None,
    chains: int = 10,
    steps: int = 100,
    rounds: int = 6,
    swaps: str = "deo",
    seed: int = 0,
    threads: int | None = None,
) -> xr.Dataset:
    """Adapt a temperature ladder to a fixed model, and then estimate log Z along it.

    This is offline adaptive parallel tempering (Desjardins 2013, Algorithm 7). After each round the
    βs move towards a linear ``f_up``, and a rung is added if swaps were rare. Tempering cannot
    weigh a mode that it never visits; `estimate_log_z` is the safer way to log Z.

    Parameters
    ----------
    rbm : RBM or fitted sklearn.neural_network.BernoulliRBM
    rows : array_like of shape (rows, visible), optional
        Their means are the reference at β = 0. Without them it is uniform.
    rungs, max_rungs : int
        The size of the ladder at the start, and its limit; by default 50, or `rungs` if more.
    chains : int
        Per rung.
    steps, rounds : int
        The first round has `steps` sweeps, and each later one twice as many as the last.
    swaps : {"deo", "seo", "rnn", "ape"}
    seed : int
    threads : int, optional

    Returns
    -------
    xarray.Dataset
        What `filter_log` gives for one more round on the final ladder, whose βs are ``beta``. The
        ``round_*`` variables, along ``round``, describe the ladder during each earlier round.
        The attribute ``ladder_capped`` is 1 if swaps were still rare at `max_rungs`.
    """
    model = machine_of(as_rbm(rbm))
    reference = np.zeros(model.n_visible, np.float32)
    if rows is not None:
        reference = data_logits(as_rows(rows, "rows", model.n_visible))
    rungs, chains = whole(rungs, "rungs", 2, MAX_RUNGS), whole(chains, "chains")
    max_rungs = whole(max_rungs or max(rungs, 50), "max_rungs", rungs, MAX_RUNGS)
    steps, rounds = whole(steps, "steps", 20), whole(rounds, "rounds", 1, 30)
    last, size = steps << (rounds - 1), min(max_rungs, rungs + rounds) * chains
    fits(size * (40 * last + 16 * (model.n_visible + model.n_hidden)), "Tuning this ladder")
    rng = np.random.default_rng([whole(seed, "seed", 0), 4])
    ladder = Ladder(
        reference,
        model.n_hidden,
        rng,
        rungs=rungs,
        chains=chains,
        max_rungs=max_rungs,
        swaps=one_of(swaps, "swaps", SCHEDULES),
    )
    log = Log()
    with limit(threads):
        for number, diagnostics in enumerate(ladder.tune(model, steps, rounds)):
            log.note("tempering", number, diagnostics)
        energies = np.array([_sweep(ladder, model) for _ in range(last)])
    result = filter_tempering_log(
        {"energy": energies, "beta": ladder.betas},
        axes="step,rung,chain",
        burn_in=last // 10,
        reference_log_z=ladder.reference_log_z,
    )
    history = log.flush()
    history = history.pad(rung=(0, len(ladder.betas) - history.sizes["rung"]), keep_attrs=True)
    for name in ("beta", "f_up", "swap_rate", "return_time"):
        each = history[name]
        result[f"round_{name}"] = ("round", *each.dims[1:]), each.values, each.attrs
    return result.assign_attrs(ladder_capped=int(ladder.capped))


def _sweep(ladder: Ladder, model: Machine) -> np.ndarray:
    """Sweep; return energies, of both layers together, whose density is ``exp(−β energy)``."""
    ladder.sweep(model)
    fields = model.hidden_fields(ladder.visible)
    hidden = bernoulli(fields, ladder.rng, ladder.betas.repeat(ladder.chains))
    linear = dot_rows(ladder.visible, model.visible_bias - ladder.reference.astype(np.float64))
    return -(linear + (hidden * fields).sum(axis=1, dtype=np.float64)).reshape(-1, ladder.chains)
