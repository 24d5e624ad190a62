"""Adapt a ladder to one fixed model, and take Bennett's estimate along it."""

from typing import Any

import numpy as np
import xarray as xr

from logz.checks import MAX_RUNGS, fits, one_of, whole
from logz.diagnostics import InputError
from logz.estimators.given import ModelLike, model_of
from logz.models import families
from logz.models.base import Model
from logz.models.paths import TemperedPath
from logz.numerics.progress import swept, working
from logz.numerics.threads import limit
from logz.sampling.ladder import DIAGNOSTICS, Ladder
from logz.sampling.swaps import SCHEDULES
from logz.tempering_logs import filter_tempering_log


class _GeometricLadder(Ladder):
    """A ladder for one fixed model, on a path whose samples have energies."""

    _path: TemperedPath | None = None

    def path(self, model: Model) -> TemperedPath:
        self._path = self._path or self.backend.geometric(self.reference, model)
        return self._path


def tune_ladder(
    rbm: ModelLike,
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

    This is offline adaptive parallel tempering (Desjardins's proposal, Algorithm 7). After each
    round the βs move towards a linear ``f_up``, and a rung is added if swaps were rare. Tempering
    cannot weigh a mode that it never visits; `estimate_log_z` is the safer way to log Z.

    Parameters
    ----------
    rbm : RBM, Pairwise, Model, run, path or fitted sklearn.neural_network.BernoulliRBM
    rows : array_like of shape (rows, visible), optional
        They fit the reference at β = 0: for an RBM it has their means, or without them is uniform.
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
    visible = families.visible_of(public := families.adopt_density(model_of(rbm)))
    rows = None if rows is None else visible.rows(rows, "rows")
    rungs, chains = whole(rungs, "rungs", 2, MAX_RUNGS), whole(chains, "chains")
    max_rungs = whole(max_rungs or max(rungs, 50), "max_rungs", rungs, MAX_RUNGS)
    steps, rounds = whole(steps, "steps", 20), whole(rounds, "rounds", 1, 30)
    last, size = steps << (rounds - 1), min(max_rungs, rungs + rounds) * chains
    fits(size * (40 * last + 16 * families.units_of(public)), "Tuning this ladder")
    rng = np.random.default_rng([whole(seed, "seed", 0), 4])
    swaps, threads = (
        one_of(swaps, "swaps", SCHEDULES),
        None if threads is None else whole(threads, "threads"),
    )
    backend, model = families.compiled(public, rows)
    if doubt := backend.divergence(model, thorough=True):
        raise InputError(doubt)
    reference = model.reference(None if rows is None else backend.encode(rows))
    ladder = _GeometricLadder(
        backend,
        reference,
        rng,
        rungs=rungs,
        chains=chains,
        max_rungs=max_rungs,
        swaps=swaps,
    )
    with limit(threads), working("tuning the ladder", 3 * last * chains):
        history = ladder.tune(model, steps, rounds)
        energies = np.array([_sweep(ladder, model) for _ in range(last)])
    result = filter_tempering_log(
        {"energy": energies, "beta": ladder.betas},
        axes="step,rung,chain",
        burn_in=last // 10,
        reference_log_z=reference.log_z,
        own_samples=True,
    )
    for name in ("beta", "f_up", "swap_rate", "return_time"):
        (dims, meaning), values = DIAGNOSTICS[name], [each[name] for each in history]
        if dims:  # earlier rounds may have had fewer rungs
            values = [np.append(v, [np.nan] * (len(ladder.betas) - len(v))) for v in values]
        result[f"round_{name}"] = ("round", *dims.split()), values, {"long_name": meaning}
    return result.assign_attrs(ladder_capped=int(ladder.capped))


def _sweep(ladder: Ladder, model: Model) -> np.ndarray:
    """Sweep; return the energies of each rung's chains."""
    ladder.sweep(model)
    swept(ladder.chains)
    betas, path = ladder.betas.repeat(ladder.chains), ladder.path(model)
    return path.energies(ladder.states, betas, ladder.rng).reshape(-1, ladder.chains)
