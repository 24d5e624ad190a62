"""Tests of whether a density of real states has a finite Z.

A sampler cannot tell: it weighs the region that it has reached, with a small variance. So these
tests look far beyond that region. None is a proof.
"""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from logz.diagnostics import Code, Doubt
from logz.models.energy.function import Function
from logz.models.energy.moves import Hamiltonian, in_frame, spread_of, times
from logz.models.energy.spaces import Reals
from logz.models.energy.tuning import Tuning
from logz.models.moves import LogDensity

_RAYS, _DECADES = 16, np.arange(3, 16)
_SAMPLES, _CLIMBS = 16, 80  # states that a test starts from; iterations of an ascent
_SCALES = 1e4, 1e6  # of the samples' distance from their centre
_DECAY = 0.88  # of a step of the ascent
_RADII = np.array([3, 6, 60, 120, 1200, 2400, 24000, 48000])  # in units of the samples' own reach
_BALLS, _IN_BALL = (1e-2, 1e-3), 3000  # radii, in the same units; and the states in each
_STEEP = 0.8  # of a pole; 1, less the noise of its estimate
_MUCH, _FALL = np.log(0.03), 1.0  # a log ratio of masses; the nats by which a mass must fall
_ROUNDINGS, _MOST_AT_BOUND = 100, 0.02  # that resolve a distance; a share of the states
_RUN_AWAY, _MANY_DECADES = 1e22, 3.0  # a value; an sd of the log of the distance from a bound


def no_finite_z(reason: str) -> Doubt:
    """Word why a density is refused, and what would mend it."""
    return Code.DIVERGED(
        f"the density exp(-energy) seems to have no finite Z: {reason}. Check the energy's sign, "
        "add a term that confines the states, such as a multiple of their square, or give bounds."
    )


def escapes_along_rays(function: Function, space: Reals) -> bool:
    """Say whether ``log q + d log r`` has stopped falling on some ray, out to r = 10¹⁵.

    This takes one call and no samples, so a tracker can afford it at each update.
    """
    if space.boxed.all():
        return False
    starts = space.rows_of(space.first_states(_RAYS, np.random.default_rng(0)))[0]
    factors = np.where(space.boxed, 1, 10.0 ** _DECADES[:, None, None])
    rows = space.edge + factors * (starts - space.edge)
    log_q = function.log_q(rows.reshape(-1, space.width)).reshape(-1, _RAYS)
    masses = log_q + np.log(factors).sum(axis=2)
    known = [ray[~np.isnan(ray)] for ray in masses.T]  # an overflow shows nothing
    return any(len(ray) > 1 and ray[-1] > ray[-2] - _FALL for ray in known)


def faults(function: Function, space: Reals, beta: float, pilot: Tuning) -> Iterator[str]:
    """Yield each reason to doubt that ``q^β`` has a finite Z. The pilot gives rough samples."""
    rows, move = space.rows_of(pilot.points.states)[0], cast(Hamiltonian, pilot.move)
    rng, precision = np.random.default_rng(0), function.precision

    def log_q(states: np.ndarray) -> np.ndarray:
        return beta * np.nan_to_num(function.log_q(states), nan=-np.inf, neginf=-np.inf)

    gaps = (abs(rows - each) / space.gap(each, precision) for each in (space.low, space.high))
    if (np.minimum(*gaps) < _ROUNDINGS).mean(axis=0).max() > _MOST_AT_BOUND:
        yield f"its mass lies nearer to a bound than {precision.dtype} can resolve"
    if (abs(rows) > _RUN_AWAY).mean(axis=0).max() > _MOST_AT_BOUND:
        yield "its states run away without limit"
    # Chains cross the decades above a bound as easily as any other distance. Where they have spread
    # over many, scaling stays among the samples, and a tail that is too heavy lets them run away.
    free = ~space.boxed & ~(space.halved & (spread_of(pilot.points.states) > _MANY_DECADES))
    samples = rows[:_SAMPLES]
    centre = np.where(space.halved, space.edge, np.median(rows, axis=0))
    # Chains run along a ridge until rounding stops them, so their spread needs far more room.
    sizes = 2 * abs(samples) + _ROUNDINGS * abs(samples - np.median(rows, axis=0))
    rounded = samples + float(precision.eps) * sizes * rng.choice([-1, 1], samples.shape)
    if np.median(abs(log_q(rounded) - log_q(samples))) > 1:
        yield f"its states lie so far out that {precision.dtype} cannot resolve the energy"
    if _gains_when_scaled(log_q, samples, centre, free):
        yield "it falls too slowly far from its samples, or not at all"
    reach = np.maximum(abs(rows - centre).max(axis=0), spread_of(rows))
    # Ascent is quick in the frame of the move, but with bounds that is not a frame of the rows.
    frame = reach if (space.boxed | space.halved).any() else move.frame
    if free.any() and _rises_on_spheres(function, space, beta, rows, centre, frame, free):
        yield "it has a ridge on which it falls too slowly, or rises"
    peaks, heights = _ascent(
        lambda y: _scaled(function, y, centre, reach), (samples - centre) / reach
    )
    peak = centre + reach * peaks[heights.argmax()]
    inside = (np.minimum(peak - space.low, space.high - peak) > _BALLS[0] * reach).all()
    if inside and _has_pole(log_q, peak, reach, rng):
        yield "it rises without limit towards some states"


def _has_pole(
    log_q: LogDensity, peak: np.ndarray, reach: np.ndarray, rng: np.random.Generator
) -> bool:
    """Say whether q has a pole at this state that cannot be integrated.

    At the distance δ from a point, a line or a surface of codimension k, let ``q ∝ δ^−a``. In a
    ball of any radius, the highest values of log q then exceed their threshold by ``a / k`` on
    average, and Z is infinite if that is 1 or more. At a smooth peak it shrinks with the ball.
    """
    points = rng.standard_normal((_IN_BALL, len(peak) + 2))
    points = reach * (points / np.linalg.norm(points, axis=1, keepdims=True))[:, 2:]
    excesses = []
    for radius in _BALLS:
        highest = np.sort(log_q(peak + radius * points))[-_IN_BALL // 20 :]
        if np.isinf(highest[0]) or (excess := (highest - highest[0]).mean()) < _STEEP:
            return False
        excesses.append(excess)
    return bool(excesses[1] > excesses[0] / 2)


def _gains_when_scaled(
    log_q: LogDensity, samples: np.ndarray, centre: np.ndarray, free: np.ndarray
) -> bool:
    """Say whether the samples keep their mass when some coordinates are scaled far out.

    If T scales k coordinates by s, ``q(T x) s^k / q(x)`` has the mean 1 under any density that has
    a finite Z. For an extreme s it must then be tiny at nearly all samples. This tries each
    coordinate alone, and then the k that gained most, for each k.
    """
    base = log_q(samples)

    def gains(masks: np.ndarray, factor: float) -> np.ndarray:
        scaled = (np.where(mask, centre + factor * (samples - centre), samples) for mask in masks)
        found = log_q(np.concatenate([*scaled])).reshape(len(masks), -1) - base
        return np.quantile(found, 0.75, axis=1, method="lower") + masks.sum(axis=1) * np.log(factor)

    if not len(masks := np.eye(len(free), dtype=bool)[free]):
        return False
    masks = masks[np.argsort(-gains(masks, _SCALES[0]))].cumsum(axis=0, dtype=bool)
    if not (kept := (first := gains(masks, _SCALES[0])) > _MUCH).any():
        return False
    # Rough samples may lie in a light mode, but what they gain from that does not last.
    return bool((gains(masks[kept], _SCALES[1]) > first[kept] - _FALL).any())


def _rises_on_spheres(
    function: Function,
    space: Reals,
    beta: float,
    rows: np.ndarray,
    centre: np.ndarray,
    frame: np.ndarray,
    free: np.ndarray,
) -> bool:
    """Say whether ``max log q + log r`` is as high on far spheres as on nearer ones.

    Ascent on each sphere finds a ridge that no ray would hit.
    """
    samples = rows[:_SAMPLES]
    starts = np.tile(in_frame(samples - centre, frame), (len(_RADII), 1))
    radii = _RADII.repeat(len(samples))[:, None]
    radii = radii * np.linalg.norm(starts[:, free], axis=1).max()
    inward = np.where(np.isfinite(space.low), 1, -1)

    def on_sphere(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        units, signs = directions / lengths, np.where(space.halved, inward * np.sign(directions), 1)
        points = np.where(free, radii * units * signs, starts)
        log_q, gradient = _scaled(function, points, centre, frame)
        gradient *= signs * free
        gradient -= units * (gradient * units).sum(axis=1, keepdims=True)
        return log_q, gradient * radii / lengths

    # Half start in the direction in which the samples have spread most, and half at random.
    widest = np.linalg.svd((rows - centre) * free, full_matrices=False)[2][:1]
    directions = np.random.default_rng(0).standard_normal(starts.shape)
    led = np.c_[: len(starts)] % 4 < 2
    directions = (
        np.where(led, in_frame(widest, frame) * np.sign(directions[:, :1]), directions) * free
    )
    heights = _ascent(on_sphere, directions / np.linalg.norm(directions, axis=1, keepdims=True))[1]
    masses = beta * heights.reshape(len(_RADII), -1).max(axis=1) + np.log(_RADII)
    least = beta * function.log_q(samples).min() + 2 * _MUCH  # a mass that could matter
    pairs = masses.reshape(-1, 2).min(axis=1)  # one sphere alone may cut through a far mode
    return bool((pairs[1:] > np.maximum(pairs[:-1] - _FALL, least)).any())


def _scaled(
    function: Function, points: np.ndarray, centre: np.ndarray, frame: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    log_q, gradient = function.evaluate(centre + times(points, frame.T))
    return np.where(np.isnan(log_q), -np.inf, log_q), times(gradient, frame)


def _ascent(
    height: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Climb from each point; return where it ends, and the height there.

    Half take a step only if it gains, and size it by the parabola that the last one showed. That
    would stall on a sharp crest, so the others take every step, each shorter by a fixed factor.
    """
    (values, slopes), lengths = height(points), np.full((len(points), 1), 0.5)
    bold = np.c_[: len(points)] % 2 == 1
    with np.errstate(all="ignore"):
        for _ in range(_CLIMBS):
            steps = np.nan_to_num(lengths * slopes / np.linalg.norm(slopes, axis=1, keepdims=True))
            new_values, new_slopes = height(points + steps)
            bend = ((slopes - new_slopes) * steps).sum(axis=1, keepdims=True) / lengths**2
            to_top = np.linalg.norm(new_slopes, axis=1, keepdims=True) / bend
            longer = np.where(to_top > 0, np.clip(to_top, lengths / 10, 4 * lengths), 2 * lengths)
            taken = new_values[:, None] > np.where(bold, -np.inf, values[:, None])
            lengths = np.select([bold, taken], [_DECAY * lengths, longer.clip(max=1)], lengths / 4)
            points, slopes = points + taken * steps, np.where(taken, new_slopes, slopes)
            values = np.where(taken[:, 0], new_values, values)
    return points, values
