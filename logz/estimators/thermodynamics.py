"""Log Z, energy, entropy and heat capacity along β, from one annealing run.

With ``E = −log q`` and means under ``q^β / Z(β)``:

    energy = mean(E)        entropy = log Z + β mean(E)        heat capacity = β² var(E)

Annealing cannot weigh a mode that it never visits. So a shorter run checks it: that starts at the
far end, with a search for modes, and comes back. Where it finds more of Z, its figures stand. Where
they are in different phases and both matter, as at a first-order transition, there is no interval.
"""

import json
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from logz.checks import whole
from logz.diagnostics import Code, Doubt, InputError, option, worded
from logz.estimators.fixed_model import checked_budget
from logz.estimators.given import ModelLike, model_of
from logz.estimators.methods import DEFAULT_SD, default_cap, none_allowed
from logz.estimators.moments import mean_over
from logz.estimators.onward import CALM, Onward, checked_beta
from logz.models import families
from logz.models.families import AnyModel, family_of
from logz.models.powers import Powers
from logz.numerics.progress import working
from logz.numerics.threads import limit
from logz.sampling.convergence import FIRST, converge
from logz.sampling.pooling import mean_of, with_rounding
from logz.sampling.routes import Run
from logz.sampling.runners import Runner, runner_for

QUANTITIES = {
    "log_z": "log Z",
    "energy": "mean energy, −log q",
    "entropy": "entropy",
    "heat_capacity": "heat capacity, β² var(E)",
}
_MOST_BETAS = 1000
_AIM = 0.008  # the sd of a heat capacity that the default works for: a share of it, or of 1
_REPLICAS = 16, 16
_CHECK, _LEAST_CHECK = 0.15, 20_000  # the run back: its share of the other's sweeps, and its least


class _Point(NamedTuple):
    """The figures at one β, each with its sd."""

    log_z: tuple[float, float]
    energy: tuple[float, float]
    entropy: tuple[float, float]
    heat_capacity: tuple[float, float]
    sweeps: float
    doubt: Doubt | None = None


def thermodynamics(
    model: ModelLike,
    betas: Any,
    rows: Any = None,
    *,
    budget: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> xr.Dataset:
    """Estimate log Z, the mean energy, the entropy and the heat capacity at each β.

    The distribution at β is ``q(x)^β / Z(β)``, and the energy is ``E = −log q``. For an RBM, q is
    that of the visible units. Figures are of the whole system, with Boltzmann's constant 1.

    Parameters
    ----------
    model : Pairwise, RBM, Model, run or path
    betas : float or sequence of float
        Inverse temperatures, from 0 to 1,000. The model itself is at 1.
    rows : array_like of shape (rows, visible), optional
        Data like the model's training set. It shows the samplers where to look.
    budget : int, optional
        Sweeps of the run, over all chains. Its check takes 15% more, and as many again if it finds
        more of Z but has not converged. By default the run works until each log Z has an sd of 0.05
        and each heat capacity one of 0.8%, for up to about a CPU-minute.
    seed : int
    threads : int, optional

    Returns
    -------
    xarray.Dataset
        ``log_z``, ``energy``, ``entropy`` and ``heat_capacity`` along ``beta``, in rising order,
        each with its ``_sd``. Where it has not converged, every sd is infinite and ``log_z`` is
        only a lower bound. The attribute ``warnings`` then says why, as does a Python warning.
    """
    density = model_of(model)
    betas = _checked(betas, density)
    budget, rng = checked_budget(budget), np.random.default_rng([whole(seed, "seed", 0), 10])
    rows = families.visible_of(density).guide(rows)
    with limit(threads):
        powers = family_of(density).powers(*families.compiled(density, rows))
        most = budget or default_cap(powers.backend) / powers.slowdown(betas[-1])
        anchor, points = powers.anchor(betas[0]), dict[float, _Point]()
        sides = [[b for b in betas[::-1] if b < anchor], [b for b in betas if b >= anchor]]
        with runner_for(powers.backend) as runner, working("annealing", most):
            curve = _Curve(powers, powers.backend.encode(rows), runner, rng)
            for side in filter(None, sides):
                share = most / (2 if all(sides) else 1)
                found = curve.checked(anchor, side, share, 0.0 if budget else _AIM)
                points |= dict(zip(side, found, strict=True))
    result = _as_dataset(betas, [points[beta] for beta in betas])
    for text in json.loads(result.attrs["warnings"]):
        warnings.warn(text, stacklevel=2)
    return result


def _checked(betas: Any, model: AnyModel) -> list[float]:
    given = np.ravel(np.array(betas, object)).tolist()
    if not 0 < len(given) <= _MOST_BETAS:
        raise InputError(f"{option('betas')} must hold from 1 to {_MOST_BETAS:,} numbers.")
    return sorted({checked_beta(each, "betas", model) for each in given})


class _Curve(NamedTuple):
    """Runs along β for one model. The βs of each lead away from its anchor."""

    powers: Powers
    rows: np.ndarray
    runner: Runner
    rng: np.random.Generator

    def checked(self, anchor: float, betas: list[float], budget: float, aim: float) -> list[_Point]:
        """Run out from the anchor, and check that by a shorter run back from the far end."""
        out = self.run(anchor, betas, budget, aim)
        if betas == [anchor]:
            return out
        sweeps = max(_CHECK * out[0].sweeps, _LEAST_CHECK)
        back = self.run(betas[-1], betas[::-1], sweeps, 0.0)[::-1]
        needed = any(b.doubt and _higher(o, b) is b for o, b in zip(out, back, strict=True))
        if needed and sweeps < out[0].sweeps:  # its figures are to stand, so it is no mere check
            back = self.run(betas[-1], betas[::-1], out[0].sweeps, 0.0)[::-1]
        return _judged(np.array(betas), out, back)

    def run(self, anchor: float, betas: list[float], budget: float, aim: float) -> list[_Point]:
        """Work until the heat capacities have this relative sd; with 0, for the whole budget."""
        onward = Onward(self.powers, anchor, betas, *self[1:], pausing=True)

        def need(pooled: Run) -> float:
            points = self._points(onward, betas, pooled.sweeps)
            errors = np.array([p.heat_capacity[1] / max(p.heat_capacity[0], 1) for p in points])
            # Pause longer where the energy decorrelates slowly, as near a transition.
            costs = onward.pauses * (errors.clip(1e-9, 1) ** 2 + 0.1 * errors.clip(0, 1).max() ** 2)
            onward.pauses = costs / costs.sum()
            rough = (errors.max() / aim if aim else math.inf), points[-1].log_z[1] / DEFAULT_SD
            return max(rough) ** 2

        first = FIRST * min(len(betas), 10) if aim else budget
        pooled, _, doubt = converge(onward, onward.model, budget, need, first, _REPLICAS)
        if not self.powers.backend.allows(onward.model, pooled.particles.states):
            raise none_allowed()
        points = self._points(onward, betas, pooled.sweeps)
        if not doubt:
            return points
        latest = [[stop.log_z for stop in stops] for stops in onward.stops[-_REPLICAS[0] :]]
        sound = np.logical_and.accumulate(np.std(latest, axis=0) < CALM)
        # Replicas that agree all the way do not show where the fault lies. Those of a mixture
        # agree at the anchor too, whatever modes it lacks.
        sound &= not sound[-1] and onward.anchored
        return [p if ok else p._replace(doubt=doubt) for p, ok in zip(points, sound, strict=True)]

    def _points(self, onward: Onward, betas: Sequence[float], sweeps: float) -> list[_Point]:
        """Return the figures at each β, pooled over the latest replicas that add up to `sweeps`."""
        behind = np.cumsum([stops[0].sweeps for stops in onward.stops[::-1]])
        replicas = onward.stops[-int((behind <= sweeps * (1 + 1e-9)).sum()) :]
        rounding = self.powers.backend.rounding
        return [_point(b, [each[n] for each in replicas], rounding) for n, b in enumerate(betas)]


def _point(beta: float, runs: list[Run], rounding: float) -> _Point:
    pooled, sizes = mean_of(runs), [len(run.particles.states) for run in runs]
    (first, second, looks), replicas = pooled.particles.states.T, np.arange(len(runs)).repeat(sizes)
    energy, energy_sd = mean_over(pooled.particles, first, replicas)
    variance, sd = mean_over(pooled.particles, second - energy * (2 * first - energy), replicas)
    # A state too rare to have been seen in n looks lies about log n above the others, in βE.
    gap, count = math.log(looks.sum()), looks.sum()
    energy_sd = with_rounding(energy, math.hypot(energy_sd, gap / count / max(beta, 1)), rounding)
    log_z_sd = with_rounding(pooled.log_z, math.sqrt(pooled.variance), rounding)
    return _Point(
        (pooled.log_z, log_z_sd),
        (energy, energy_sd),
        (pooled.log_z + beta * energy, math.hypot(log_z_sd, beta * energy_sd)),
        (beta**2 * max(variance, 0), math.hypot(beta**2 * sd, min(beta, 1) * gap**2 / count)),
        pooled.sweeps,
    )


def _higher(out: _Point, back: _Point) -> _Point:
    """Return the outward run's figures, unless the backward one has a clearly higher log Z."""
    sds = 3 if not out.doubt else 0 if back.doubt else -3
    return back if back.log_z[0] - out.log_z[0] > sds * _sd_between(out, back) else out


def _sd_between(one: _Point, other: _Point) -> float:
    return math.hypot(min(one.log_z[1], 1), min(other.log_z[1], 1))


def _judged(betas: np.ndarray, outward: list[_Point], backward: list[_Point]) -> list[_Point]:
    """Take the higher run at each β, and doubt it where another phase may matter.

    Two phases show as different energies of the runs at one β, or on the two sides of a place where
    the backward run takes over. ``d log Z / dβ = −E`` then gives the lighter one's share s at every
    β. It would add ``s (β ΔE)²`` to the heat capacity, which must be within the sd.
    """
    points, pairs = [*map(_higher, outward, backward)], []
    for n, (out, back) in enumerate(zip(outward, backward, strict=True)):
        if abs(back.energy[0] - out.energy[0]) > 4 * math.hypot(back.energy[1], out.energy[1]):
            pairs.append((n, n))
        if n and points[n] is back and points[n - 1] is outward[n - 1]:
            pairs.append((n - 1, n))
    log_z, unseen = np.array([point.log_z[0] for point in points]), np.zeros(len(betas))
    for one, other in pairs:
        out, back = outward[one], backward[other]
        gap = back.energy[0] - out.energy[0]
        phases = (out, betas[one]), (back, betas[other])
        # Within one phase, the energy changes with β by its variance.
        variance = min((p.heat_capacity[0] / at**2 for p, at in phases if at), default=0.0)
        jumps = abs(gap) > 3 * variance * abs(betas[other] - betas[one])
        if jumps and (betas[other] * gap) ** 2 > min(back.heat_capacity[0], out.heat_capacity[0]):
            lighter = np.minimum(*(p.log_z[0] - (betas - at) * p.energy[0] for p, at in phases))
            shares = np.exp(np.minimum(lighter + 2 * _sd_between(out, back) - log_z, 0))
            unseen = np.maximum(unseen, shares * (betas * gap) ** 2)
    doubt = Code.DISAGREEMENT("cooling and heating end in different phases")
    return [
        point._replace(doubt=doubt) if added > point.heat_capacity[1] else point
        for point, added in zip(points, unseen, strict=True)
    ]


def _as_dataset(betas: list[float], points: list[_Point]) -> xr.Dataset:
    variables, doubtful = {}, np.array([point.doubt is not None for point in points])
    for name, meaning in QUANTITIES.items():
        values, sds = np.array([getattr(point, name) for point in points]).T
        variables[name] = "beta", values, {"long_name": meaning}
        sds = np.where(doubtful, np.inf, sds)
        variables[f"{name}_sd"] = "beta", sds, {"long_name": f"sd of {name}"}
    doubts = []
    if cause := next((point.doubt for point in points if point.doubt), None):
        failed = np.array(betas)[doubtful]
        where = f"{len(failed)} βs from {failed[0]:g} to {failed[-1]:g}"
        doubts = [
            f"{cause}, so at {where if len(failed) > 1 else f'β = {failed[0]:g}'} log Z is only a "
            "lower bound, and no figure has an interval. Give a larger budget, and any training "
            f"rows ({worded('rows', '--data')})."
        ]
    beta = "beta", betas, {"long_name": "inverse temperature"}
    return xr.Dataset(variables, {"beta": beta}, {"warnings": json.dumps(doubts)})
