"""Samples of one fixed model, with its modes in proportion."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from logz.checks import fits, whole, within
from logz.diagnostics import InputError
from logz.estimators.fixed_model import checked_budget
from logz.estimators.given import ModelLike, model_of
from logz.estimators.methods import DEFAULT_SD, default_cap, none_allowed
from logz.estimators.onward import Onward, checked_beta
from logz.estimators.partial_rows import partial_rows
from logz.models import families
from logz.models.base import IMPOSSIBLE, Model
from logz.models.conditional import Conditional
from logz.models.families import AnyModel, family_of
from logz.numerics.progress import counting, working
from logz.numerics.threads import limit
from logz.rows.columns import remembered
from logz.sampling.convergence import FIRST, REPLICAS, Result, converge
from logz.sampling.rounds import Estimator
from logz.sampling.routes import Run
from logz.sampling.runners import runner_for

# Effective particles for each sample. The error of a mode's share is then about 1.15 binomial sd.
_SURPLUS, _FEWEST_EFFECTIVE = 3, 16
_MOST_PATIENCE = 8  # times an estimate's default effort, for thousands of samples
_LIGHT = 4000  # the fewest sweeps of a first round, where many given rows share the effort
_GUIDING = 2000  # rows that guide the search for each given row


class Drawn(NamedTuple):
    """Samples, and their effective sample size as a share of their number."""

    rows: np.ndarray
    worth: float


def sample(
    rbm: ModelLike,
    count: int | None = None,
    rows: Any = None,
    *,
    beta: float = 1.0,
    given: Any = None,
    sweeps: int = 1000,
    budget: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> np.ndarray:
    """Draw visible states from a model.

    A Gibbs chain rarely leaves the mode that it starts in. So the estimator of `estimate_log_z`
    runs first, until its particles are worth more independent samples than are wanted, and each
    chain starts from one of them. If the budget ends first, a warning gives their effective number.

    Parameters
    ----------
    rbm : RBM, Pairwise, Energy, Model, DBM, DBN, run, path or fitted BernoulliRBM
    count : int, optional
        The default is 100; with `given` it is the number for each row, by default 1.
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the search where to look.
    beta : float
        The inverse temperature, from 0 to 1,000: rows are drawn in proportion to ``p(v)^β``. Above
        1 they are more probable and less varied than the model's own.
    given : array_like of shape (visible,) or (rows, visible), optional
        Rows whose values are clamped, with NaN or None for the units to draw. The result has
        `count` completions of the first row, then of the second, and so on, with the columns in
        the model's order.
    sweeps : int
        Moves of each chain.
    budget : int, optional
        The most sweeps of the estimator, for the model or for each distinct given row. The default
        is about a CPU-minute for each, and up to eight for thousands of samples.
    seed : int
    threads : int, optional

    Returns
    -------
    ndarray of shape (count, visible)
        Rows as the model takes them. Those of Potts units have its ``alphabet``, if it has one.
        Those of an `Energy` have its shape.
    """
    count = whole((100 if given is None else 1) if count is None else count, "count")
    with limit(threads):
        drawn, worth = draw(model := model_of(rbm), count, rows, sweeps, budget, seed, given, beta)
    if worth < 1:
        which = "The samples" if given is None else "For some given rows, the samples"
        effective = f"are worth about {max(worth * count, 1):,.0f}" if worth else "may be worth 1"
        warnings.warn(
            f"{which} {effective} of {count:,} independent ones, and the weights of the modes have "
            "not converged. Give a larger budget, and the training rows if there are any.",
            stacklevel=2,
        )
    return families.visible_of(model).shaped(drawn)


def draw(
    model: AnyModel,
    count: int,
    rows: Any,
    sweeps: int,
    budget: int | None,
    seed: int,
    given: Any = None,
    beta: float = 1.0,
) -> Drawn:
    """Do as `sample`, but return the effective sample size instead of warning of it."""
    family, rng = family_of(model), np.random.default_rng([whole(seed, "seed", 0), 3])
    visible, top = family.visible(model), family.undirected(model)
    sweeps, budget = whole(sweeps, "sweeps"), checked_budget(budget)
    beta = 1.0 if beta == 1 else checked_beta(beta, "beta", model)
    rows = families.visible_of(top).guide(family.lift(model, rows, rng))
    if given is None:
        fits(12 * count * families.units_of(top), f"Drawing {count:,} samples")
        with working("sampling", 4 * FIRST + count * sweeps):
            drawn, worth = _drawn(top, beta, rows, count, sweeps, budget, FIRST, rng)
        return Drawn(
            remembered(family.lower(model, drawn, rng), None, False, visible.units.alphabet), worth
        )

    given, known = partial_rows(visible, given)
    total = count * len(given)
    fits(12 * total * families.units_of(top), f"Drawing {total:,} samples")
    drawn, worth = np.asarray(given)[:, None].repeat(count, 1), math.inf
    keys = np.hstack([np.where(known, np.asarray(given), 0), known])
    firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]
    members = np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum()[:-1])
    rows, first = rows[:: 1 + len(rows) // _GUIDING], within(4 * FIRST / len(firsts), _LIGHT, FIRST)
    conditional = family.conditionals(model)
    with counting("sampling", [*zip(firsts, members, strict=True)]) as cases:
        for row, same in cases:
            if (free := ~known[row]).any():
                rest = conditional(np.asarray(given)[row], known[row])
                effort = count * len(same), sweeps, budget, first
                found = _drawn(rest, beta, rows[:, free], *effort, rng)
                if isinstance(rest, Conditional) and (rest.log_q(found.rows) <= IMPOSSIBLE).any():
                    raise InputError(
                        f"No completion of given row {row + 1:,} was found that the model allows."
                    )
                drawn[np.ix_(same, np.arange(count), free)] = found.rows.reshape(
                    len(same), count, -1
                )
                worth = min(worth, found.worth)
    drawn = drawn.reshape(-1, visible.width)
    return Drawn(remembered(drawn, visible.columns, False, visible.units.alphabet), worth)


def _drawn(
    public: Model,
    beta: float,
    rows: np.ndarray,
    count: int,
    sweeps: int,
    budget: int | None,
    first: int,
    rng: np.random.Generator,
) -> Drawn:
    """Sample ``q^β``. The estimator's `first` round has so many sweeps; if few, in one replica."""
    powers = family_of(public).powers(*families.compiled(public, rows))
    backend, anchor = powers.backend, powers.anchor(beta)
    rows, wanted = backend.encode(rows), max(_SURPLUS * count, _FEWEST_EFFECTIVE)
    replicas = REPLICAS[0] if first == FIRST else 1, max(REPLICAS[1], count // 500)
    slowdown = 1 if anchor == beta else powers.slowdown(beta)
    # The default cap is for an sd that stands for 400 effective particles.
    patience = min(max(wanted * DEFAULT_SD**2, 1), _MOST_PATIENCE)
    most = budget or patience * default_cap(backend) / slowdown + count * sweeps

    def weighed(estimator: Estimator, model: Model, budget: float) -> Result:
        start = max(first / slowdown, min(first, _LIGHT))
        return converge(estimator, model, budget, lambda run: wanted / _worth(run), start, replicas)

    with runner_for(backend) as runner:
        search, model = powers.search(beta, rows, rng)
        if anchor == beta:
            run, _, doubt = weighed(Estimator(search, runner), model, most)
        else:
            # From the model, whose modes are well searched for; and from the reference, for those
            # that matter only at this β. Each errs low, if at all.
            onward = Onward(powers, anchor, [beta], rows, runner, rng, pausing=False)
            one = weighed(onward, onward.model, most)
            other = weighed(Estimator(search, runner), model, one.sweeps / 4)
            if _lead(other.run, one.run) > 3:
                one = weighed(Estimator(search, runner), model, most)
            run, _, doubt = one
    states = rng.permutation(np.asarray(run.particles.resampled(count, rng).states))
    if not backend.allows(model, states):
        raise none_allowed()
    worth = 0.0 if doubt else _worth(run) / count
    return Drawn(backend.decode(search.backend.sweep(model, states, rng, sweeps)), worth)


def _lead(run: Run, other: Run) -> float:
    """Return by how many sd one estimate of log Z, or its lower bound, lies above another."""
    sd = math.sqrt(min(run.variance, 1) + min(other.variance, 1) + 1e-6)
    return (max(run.log_z, run.lower_bound) - other.log_z) / sd


def _worth(run: Run) -> float:
    """Return the effective sample size: of the ancestors, and at most 1 / var(log Z)."""
    return min(run.particles.effective_ancestors, 1 / max(run.variance, 1e-12))
