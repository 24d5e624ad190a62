"""References for an energy: normalised mixtures that are fitted to some states."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import scipy  # its submodules load on first use

from logz.models import mixture
from logz.models.base import Reference
from logz.models.energy.moves import spread_of, times
from logz.numerics.weights import far_apart, squared_distances

_DEFENCE = 0.06  # the weight of one broad component, for what the states do not show
_FREEDOM = 6.0  # the fewest degrees of the other components; the broad one has 1, as Cauchy's
_ITERATIONS, _MARGIN = 12, 0.02  # of EM; the least chance of either value of a bit
_COMPONENTS = 4, 16, 64  # of the mixtures that are tried
_MOST_TILTED = 8  # coordinates; with more, a component has too few states for a full covariance
_PER_COORDINATE, _MOST_BLOCKS = 3, 256  # where each coordinate has components of its own


class Fitted(ABC):
    """A density whose log Z is 0.

    Attributes
    ----------
    precision : ndarray or None
        A root R of a typical component's precision ``R Rᵀ``, or the vector of its diagonal.
    factors : int
        How many independent mixtures it is the product of.
    """

    precision: np.ndarray | None = None
    factors = 1

    @classmethod
    @abstractmethod
    def fitters(cls, states: np.ndarray, move: Any) -> Iterator["Fitter"]:
        """Yield ways to fit these states. The first has one component, and needs them alone."""

    @abstractmethod
    def evaluate(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density and its gradient."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return independent samples."""

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return the log density."""
        return self.evaluate(states)[0]

    def as_reference(self) -> Reference:
        """Return it as the start of a path."""
        return Reference(self, 0.0, self.draw)


Fitter = Callable[[np.ndarray], Fitted]  # from the weights of the states


class Bernoullis(Fitted):
    """A mixture of independent bits, over the clusters of some weighted states."""

    def __init__(self, states: np.ndarray, clusters: int, weights: np.ndarray) -> None:
        states, weights = states[weights > 0], weights[weights > 0] / weights.max()
        shares = _clusters(states, clusters) == np.c_[:clusters]
        for _ in range(_ITERATIONS // 3):
            fit = mixture.fit(states, shares * weights, _MARGIN)
            shares = fit.explain(states)[1]
        whole = mixture.fit(states, weights[None], _MARGIN)
        self._mixture = fit.blended(whole, _DEFENCE)

    @classmethod
    def fitters(cls, states: np.ndarray, move: Any) -> Iterator[Fitter]:
        return (partial(cls, states, clusters) for clusters in (1, *_COMPONENTS))

    def evaluate(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_q, shares = self._mixture.explain(states)
        return log_q, shares.T @ self._mixture.logits

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self._mixture.draw(count, rng)[0].astype(np.uint8))


class _Blocks:
    """Independent blocks of coordinates, each a mixture of Student's t distributions.

    The arrays have the axes (block, component, coordinate), and points (block, coordinate, point).
    A component's variances are along the columns of its `axes`, if it has any, or else along the
    coordinates.
    """

    def __init__(
        self, weights: np.ndarray, means: np.ndarray, variances: np.ndarray, axes: Any, freedom: Any
    ) -> None:
        self.weights = weights / weights.sum(axis=1, keepdims=True)
        self.means, self.variances, self.axes, self.freedom = means, variances, axes, freedom
        if axes is None:
            self._precisions, self._pulls = 1 / variances, means / variances
        else:
            precisions = axes / variances[:, :, None] @ axes.swapaxes(2, 3)
            self._precisions = precisions.reshape(*means.shape[:2], -1)
            self._pulls = (precisions @ means[..., None])[..., 0]
        self._offsets = freedom + (means * self._pulls).sum(axis=2, keepdims=True)
        self._powers = (freedom + means.shape[2]) / 2
        gammaln = scipy.special.gammaln
        self._peaks = np.log(self.weights) + gammaln(self._powers) - gammaln(freedom / 2)
        self._peaks += freedom / 2 * np.log(freedom)
        self._peaks -= np.log(np.pi * variances).sum(axis=2, keepdims=True) / 2

    def explain(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each point's log density, each component's share r of it, and ``r u``.

        Here ``u = (ν + d) / (ν + δ²)``, with δ the point's Mahalanobis distance.
        """
        products = _products(points, self.axes is not None)
        squares = self._precisions @ products - 2 * self._pulls @ points + self._offsets
        logs = self._peaks - self._powers * np.log(squares)
        shares = np.exp(np.maximum(logs - (top := logs.max(axis=1, keepdims=True)), -60))
        shares /= (total := shares.sum(axis=1, keepdims=True))
        return (top + np.log(total)).sum(axis=(0, 1)), shares, shares * (2 * self._powers / squares)

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's log density, and its gradient ``Σ r u P (mean − point)``."""
        log_q, _, pulls = self.explain(points)
        towards, away = (each.swapaxes(1, 2) @ pulls for each in (self._pulls, self._precisions))
        if self.axes is None:
            return log_q, towards - away * points
        matrices = away.reshape(len(points), -1, *points.shape[1:])
        return log_q, towards - (matrices * points[:, None]).sum(axis=2)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return independent samples, as (sample, block, coordinate)."""
        blocks, edges = np.arange(len(self.means)), self.weights.cumsum(axis=1)[:, :-1]
        chosen = (edges < rng.random((len(blocks), 1, count))).sum(axis=1).T
        means, freedom = self.means[blocks, chosen], self.freedom[chosen]
        scales = np.sqrt(self.variances[blocks, chosen] * freedom / rng.chisquare(freedom))
        shifts = scales * rng.standard_normal(means.shape)
        if self.axes is None:
            return means + shifts
        return means + (self.axes[blocks, chosen] @ shifts[..., None])[..., 0]

    @classmethod
    def fitted(cls, points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> Self:
        """Fit each block by EM, from these first clusters of its points; add a broad component."""
        shares, width = 1.0 * (labels[:, None] == np.unique(labels)[:, None]), points.shape[1]
        pulls = shares / (1 + np.square(points).mean(axis=1, keepdims=True) / _FREEDOM)
        freedom = _FREEDOM + width / 8  # or the radius alone would make a long path
        for _ in range(_ITERATIONS):
            members = shares.sum(axis=2, keepdims=True)
            means, variances, axes = _moments(points, pulls * weights + 1e-30, members)
            sizes = (shares @ weights)[..., None] + 1e-9
            _, shares, pulls = cls(sizes, means, variances, axes, freedom).explain(points)
        broad = np.ones_like(means[:, :1])
        sizes = np.hstack([sizes, weights.sum() * _DEFENCE / len(points) * broad[..., :1]])
        means, variances = np.hstack([means, 0 * broad]), np.hstack([variances, broad])
        axes = None if axes is None else np.hstack([axes, broad[..., None] * np.eye(width)])
        freedoms = np.append(np.full(shares.shape[1], freedom), 1)[:, None]
        return cls(sizes, means, variances, axes, freedoms)


def _products(points: np.ndarray, mixed: bool) -> np.ndarray:
    """Return the squares of the coordinates, or if `mixed`, the products of all pairs of them."""
    if not mixed:
        return points**2
    return (points[:, :, None] * points[:, None]).reshape(len(points), -1, points.shape[2])


def _moments(
    points: np.ndarray, weights: np.ndarray, members: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Any]:
    """Return the components' means, variances and axes. Only in a narrow block have they axes.

    Those let a mixture follow a curved ridge. A component of few members takes its variances from
    the others, and each further axis needs one more member.
    """
    width, weights = points.shape[1], weights / weights.sum(axis=2, keepdims=True)
    tilted, means = 1 < width <= _MOST_TILTED, weights @ points.swapaxes(1, 2)
    seconds = weights @ _products(points, tilted).swapaxes(1, 2)
    if tilted:
        covariances = seconds.reshape(*means.shape, width) - means[..., None] * means[:, :, None]
        variances, axes = np.linalg.eigh(covariances)
        members, sizes = members - np.arange(width)[::-1], (means**2).sum(axis=2, keepdims=True)
    else:
        variances, axes, sizes = seconds - means**2, None, means**2
    logs = np.log(np.maximum(variances, 1e-11 * (1 + sizes)))
    trust = np.broadcast_to(np.maximum(members - 1.5, 1e-9), logs.shape)
    usual = np.maximum(logs, np.average(logs, 1, trust, keepdims=True))
    return means, np.exp(usual + (logs - usual) * trust / (trust + 2)), axes


class Students(Fitted):
    """Mixtures of Student's t distributions, in the coordinates ``y = (x − centre) W``.

    Either one mixture covers all the coordinates, or each has its own. Their heavy tails keep the
    importance weights bounded where the states were too few.
    """

    def __init__(
        self, states: np.ndarray, whitening: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> None:
        self._centre, self._whitening, self.factors = np.median(states, 0), whitening, len(labels)
        points = self._points(states[used := weights > 0])
        self._blocks = fit = _Blocks.fitted(points, weights[used], labels[:, used])
        dense = whitening.ndim == 2
        self._colouring = np.linalg.inv(whitening) if dense else 1 / whitening
        self._log_volume = np.linalg.slogdet(whitening)[1] if dense else np.log(whitening).sum()
        logs = np.log(fit.variances)
        if fit.axes is not None:  # along a coordinate, the precision is a mean over the axes
            logs = -np.log((fit.axes**2 / fit.variances[:, :, None]).sum(axis=3))
        log_variances = (fit.weights * logs).sum(axis=1).ravel()
        self.precision = whitening * np.exp(-log_variances / 2)

    @classmethod
    def fitters(cls, states: np.ndarray, move: Any) -> Iterator[Fitter]:
        """Start EM from several kinds of cluster.

        Those in space suit separate modes and curved ridges. Those of each coordinate suit a
        density whose coordinates are all but independent.
        """
        (count, width), centred = states.shape, states - np.median(states, axis=0)
        whitening, spread = _whitening(states), spread_of(states)
        yield partial(cls, states, whitening, np.zeros((1, count)))
        if move.frame.ndim == 2:  # it whitens a Gaussian better than so few states can
            yield partial(cls, states, np.linalg.inv(move.frame).T, np.zeros((1, count)))
        points = np.arcsinh(times(centred, whitening))
        for size in _COMPONENTS:
            if size * (4 + width / 32) < count:
                yield partial(cls, states, whitening, _clusters(points, size)[None])
        if 1 < width <= _MOST_BLOCKS:
            columns = np.arcsinh(centred / spread).T[..., None]
            labels = np.array([_clusters(column, _PER_COORDINATE) for column in columns])
            yield partial(cls, states, 1 / spread, labels)

    def evaluate(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_q, gradient = self._blocks.evaluate(self._points(states))
        gradient = gradient.reshape(states.T.shape).T
        return log_q + self._log_volume, times(gradient, self._whitening.T)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        points = self._blocks.draw(count, rng).reshape(count, -1)
        return self._centre + times(points, self._colouring)

    def _points(self, states: np.ndarray) -> np.ndarray:
        points = times(states - self._centre, self._whitening)
        return np.ascontiguousarray(points.T).reshape(self.factors, -1, len(states))


def _whitening(states: np.ndarray) -> np.ndarray:
    """Return a matrix that whitens the states; a diagonal, unless their correlations are clear."""
    (count, width), spread = states.shape, spread_of(states)
    if count < 3 * width:
        return 1 / spread
    points = (states - np.median(states, axis=0)) / spread
    weights = (_FREEDOM + width) / (_FREEDOM + np.square(points).sum(axis=1))  # tame the outliers
    points = (points - np.average(points, 0, weights)) * np.sqrt(weights / count)[:, None]
    _, roots, axes = np.linalg.svd(points, full_matrices=False)
    if roots.min() < 1e-12:
        return 1 / spread
    gain = np.log(np.linalg.norm(points, axis=0)).sum() - np.log(roots).sum()
    return axes.T / spread[:, None] / roots if gain > 0.1 + width**2 / count else 1 / spread


def _clusters(points: np.ndarray, count: int) -> np.ndarray:
    """Return the cluster of each point. Most start far apart, so that a lone mode gets its own."""
    seeds = [*far_apart(points, 0, count - count // 3)[0], *range(1, 1 + count // 3)]
    return squared_distances(points, points[seeds]).argmin(axis=1)
