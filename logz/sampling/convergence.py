"""Rounds of growing effort on one model, until the estimate is precise and has passed its checks.

The last round is pooled with those before it, as far back as they agree with it. It has converged
if its replicas' log Z scatter by less than a nat, it did not rise above the round before,
neither a lower bound nor the trial of another path lies above it, and no heavy mode was left
unweighed. Otherwise it is only a lower bound: the log of an unbiased estimate of Z is too high by k
with probability at most ``exp(−k)``.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from logz.diagnostics import Code, Doubt
from logz.models.base import Model
from logz.sampling.pooling import mean_of, with_long_tail
from logz.sampling.regions import SAMPLES
from logz.sampling.rounds import Estimator, Round
from logz.sampling.routes import Run

REPLICAS = 8, 32  # the fewest and the most of a round
FIRST = 100_000  # sweeps of the first round, so that the search has had a chance
_MOST_SCATTER = 1.0  # above it, the replicas' mean has a long tail, which they do not show
_MOST_SD = 0.5  # of the pooled estimate; above it, a replica or two hold all the weight
_GROWTH = 3.0  # of the sweeps, from one round to the next
_AGREES, _CLASHES = 2.0, 3.0  # sd

# By what factor the pooled replicas fall short of the precision that is wanted.
Need = Callable[[Run], float]


class Result(NamedTuple):
    """The pooled replicas, the sweeps of all rounds, and any reason why it has not converged."""

    run: Run
    sweeps: float
    doubt: Doubt | None


def converge(
    estimator: Estimator,
    model: Model,
    budget: float,
    need: Need,
    first: float = FIRST,
    replicas: tuple[int, int] = REPLICAS,
) -> Result:
    """Run rounds until one has converged and the `need` is met, or the budget of sweeps is spent.

    With a single replica in each round, one round may do.
    """
    rounds: list[Round] = []
    hints, rng, spent = estimator.search.rows[:0], estimator.rng, 0.0
    sweeps = min(first * estimator.search.backend.breadth, max(budget / 13, min(budget / 4, 5000)))
    more = 0
    while True:
        if more:
            spent += more * rounds[-1].replicas[0].sweeps
            rounds[-1] = estimator.extended(rounds[-1], more)
        else:
            spent += sweeps
            rounds.append(estimator.round(model, sweeps, hints, replicas, again=bool(rounds)))
        pooled = _pooled(rounds)
        doubt, checked = _doubt(rounds, pooled), len(rounds) > 1 or replicas[0] == 1
        short, left = math.inf if doubt else need(pooled), budget - spent
        if (checked and short <= 1) or left < 1:
            return Result(pooled, spent, doubt)
        lacking = pooled.sweeps * (short - 1)
        if more := checked and _more_replicas(rounds[-1], lacking, left - sweeps, replicas[1]):
            continue
        hints = rng.permutation(pooled.particles.resampled(2 * SAMPLES, rng).states)
        # Aim a little beyond the need, since the pilot takes its share.
        sweeps = min(max(1.6 * lacking, sweeps if checked else 2 * sweeps), _GROWTH * sweeps)
        sweeps = left if 2 * sweeps > left else sweeps


def _more_replicas(last: Round, lacking: float, spare: float, most: int) -> int:
    """Return how many replicas to add to a round for these sweeps; 0 if a new round is better.

    They at most double it, since one heavy weight makes the need look greater than it is. They
    take only `spare` sweeps, so that a failed check can still be followed by a whole round.
    """
    each, count = last.replicas[0].sweeps, len(last.replicas)
    if not last.route or lacking > each * most:
        return 0
    more = min(2 * math.ceil(lacking / each / 2), count, most - count)  # pairs suit two threads
    return more if more * each <= spare else 0


def _pooled(rounds: list[Round]) -> Run:
    runs = rounds[-1].replicas
    whole = mean_of(runs)
    for earlier in reversed(rounds[:-1]):
        if earlier.scatter > _MOST_SCATTER or _rise(earlier, whole) > _AGREES:
            break
        whole = mean_of(runs := runs + earlier.replicas)
    variance = with_long_tail(whole.variance)
    return whole._replace(variance=variance, lower_bound=max(each.lower_bound for each in rounds))


def _doubt(rounds: list[Round], pooled: Run) -> Doubt | None:
    last, sd = rounds[-1], math.sqrt(pooled.variance)
    if last.scatter > _MOST_SCATTER:
        return Code.COLLAPSED_WEIGHTS(f"independent estimates scatter by {last.scatter:.1f} nats")
    if sd > _MOST_SD:
        return Code.COLLAPSED_WEIGHTS("a few samples hold all the importance weight")
    if not last.complete:
        return Code.DISAGREEMENT("there seem to be more heavy modes than could be weighed")
    if len(rounds) > 1 and _rise(rounds[-2], mean_of(last.replicas)) > _CLASHES:
        return Code.DISAGREEMENT("the estimate was still rising with the effort")
    if pooled.lower_bound > pooled.log_z + min(_CLASHES * sd, _MOST_SD / 2) + 1e-3:
        return Code.DISAGREEMENT("a search found modes that annealing did not")
    if last.outdone > _AGREES * sd:
        return Code.DISAGREEMENT("the trial of another path came out higher")
    return None


def _rise(earlier: Round, later: Run) -> float:
    """Return by how many sd an estimate lies above an earlier round's."""
    before = mean_of(earlier.replicas)
    return (later.log_z - before.log_z) / math.sqrt(before.variance + later.variance + 1e-6)
