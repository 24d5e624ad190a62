"""The search for modes. It only proposes: starts for chains, paths, and lower bounds on log Z.

Annealing cannot weigh a mode that it never visits. So short chains start from data rows, from the
reference, and from the modes of earlier models. This search needs only the public contract; a
family may have a better one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from logz.checks import unpack
from logz.models.base import M, Model, Reference
from logz.models.paths import Path
from logz.numerics.weights import distinct_rows, far_apart, log_sum_exp

_Compiled = TypeVar("_Compiled", bound=Model, contravariant=True)

PLAIN = "plain"  # the path that every model has: tempering from its reference
CACHED = 32  # states that are kept of one estimate
_CACHED_SETS = 6  # the modes and the samples of both models, and of one before
FAVOURED = 256  # states; as many as the samples that they are weighed beside
SEARCH_SWEEPS = 5  # enough for a chain to fall into the nearest mode


class Found(NamedTuple):
    """What a search has found.

    Attributes
    ----------
    states : ndarray
        The ends of its chains.
    favoured : ndarray
        States of the modes that look heaviest.
    lower_bound : float
        On log Z.
    rare : bool
        Whether the heaviest modes have basins that few chains fall into.
    slack : float
        The most nats by which the bound of a mode that holds much of Z may fall short of log Z.
        It is infinite if the search has no bound for a mode.
    lone : bool
        Whether at most one chain came to so heavy a mode from a fresh start. Heavier ones are then
        likely to be left, as in a frozen glass.
    """

    states: np.ndarray
    favoured: np.ndarray
    lower_bound: float
    rare: bool = False
    slack: float = 0.0
    lone: bool = False


class Proposal(NamedTuple):
    """A path to a model, and the reference at its start."""

    reference: Reference
    path: Path


class Summed(NamedTuple):
    """An estimate of log Z from a sum over states, with unweighted samples and the best states."""

    log_z: float
    variance: float
    states: np.ndarray
    modes: np.ndarray
    lower_bound: float


# Sums over the states of a narrow layer with so many draws, and gives so many samples.
Summation = Callable[[int, int, np.random.Generator], Summed]


class Modal(ABC):
    """A mixture m over some modes of a model, with the path from it. Its states may be extended."""

    @property
    @abstractmethod
    def proposal(self) -> Proposal:
        """The path from the mixture, which is normalised."""

    @abstractmethod
    def log_ratios(self, extended: np.ndarray) -> np.ndarray:
        """Return ``log q − log m`` of extended states."""

    def completed(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Extend states of the model, by a draw from its conditional distribution."""
        return states

    def visible(self, extended: np.ndarray) -> np.ndarray:
        """Return the model's states in extended ones."""
        return extended

    @abstractmethod
    def reweighted(self, extended: np.ndarray, weights: np.ndarray) -> Self:
        """Return the mixture with more weight on the components that hold these weighted states."""


class Sampling(Protocol[_Compiled]):
    """What a search and an independent estimate need of a back end."""

    breadth: int
    narrow: bool
    threaded: bool

    @property
    def sweep_seconds(self) -> float:
        """A rough cost of one move of one chain."""

    def sweep(
        self, model: _Compiled, states: np.ndarray, rng: np.random.Generator, sweeps: int
    ) -> Any:
        """Return the states after several moves."""

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        """Return the states as points, between which distances have a meaning."""

    def tempering(self, reference: Reference, model: _Compiled) -> Path:
        """Return the path from the reference to the model."""


class ModeSearch(Generic[M]):
    """Looks for the modes of a series of models. Only where it starts is remembered.

    Attributes
    ----------
    path_names : tuple of str
        What it can `propose`, in the order in which to try them. The last leads at first.
    cached_modes : list of ndarray
        States from the last few estimates, the latest first, since modes come back.
    cached_log_q : ndarray
        That of the first few of them, when they were found.
    fit : dict of ndarray
        Of the last path, from which the next one's starts.
    ruggedness : float
        About what share of Z has lately been in modes that are hard to find.
    """

    path_names: tuple[str, ...] = (PLAIN,)

    def __init__(self, backend: Sampling[M], rows: np.ndarray, rng: np.random.Generator) -> None:
        self.backend, self.rows, self.rng = backend, rows, rng
        self.cached_modes: list[np.ndarray] = []
        self.cached_log_q = np.zeros(0)
        self.fit: dict[str, np.ndarray] = {}
        self.ruggedness = 0.0

    def explore(self, model: M, count: int, more: int, hints: np.ndarray, thorough: bool) -> Found:
        """Run about `count` short chains, and spend `more` on finding rare modes.

        `thorough` says that no earlier or later model shares the search.
        """
        rng, rows = self.rng, self.rows
        starts = [*self.cached_modes, model.reference(None).draw(count // 2, rng)]
        starts.append(rows[rng.integers(len(rows), size=count // 2)] if len(rows) else starts[-1])
        ends = self.backend.sweep(model, np.concatenate(starts), rng, SEARCH_SWEEPS)
        return Found(ends, ends, self.lower_bound(model, ends))

    def propose(
        self, name: str, model: M, starts: np.ndarray, sweeps: float
    ) -> tuple[Proposal | Summation, float]:
        """Return a way to a model that is to get so many sweeps, and those spent on fitting it.

        `starts` are states in the model's modes, the most useful first.
        """
        reference = model.reference(self.rows if len(self.rows) else None)
        return Proposal(reference, self.backend.tempering(reference, model)), 0.0

    def mixture(
        self, model: M, starts: np.ndarray, sweeps: float, rng: np.random.Generator
    ) -> Modal | None:
        """Return a mixture over the modes of these states, for so many sweeps, if it can."""
        return None

    def lower_bound(self, model: M, states: np.ndarray) -> float:
        """Return ``log Σ q(x)`` over the distinct states among these, if they are discrete."""
        distinct = states[distinct_rows(states)]
        return float(log_sum_exp(model.log_q(distinct))) if model.levels else -np.inf

    def remember(self, model: M, states: np.ndarray, modes: np.ndarray | None) -> None:
        """Start some of the next chains from these samples, or from the modes of a `Summation`.

        It keeps the most probable state, and then each time the one farthest from those kept.
        """
        first, places = int(model.log_q(states).argmax()), self.backend.coordinates(states)
        self._keep(states[np.unique(far_apart(places.reshape(len(states), -1), first, CACHED)[0])])

    def _keep(self, states: np.ndarray) -> None:
        self.cached_modes = [states, *self.cached_modes][:_CACHED_SETS]

    def reweigh_cached(self, model: M) -> tuple[float, float]:
        """Return the cached modes' log mass under a nearby model, and the sd of its changes."""
        return -np.inf, 0.0

    def state(self) -> dict[str, Any]:
        """Return what it remembers."""
        names = "cached_modes", "cached_log_q", "fit", "ruggedness"
        return {name: getattr(self, name) for name in names}

    def restore(self, state: dict[str, Any]) -> None:
        stored = unpack(state, "the search", *self.state())
        self.cached_modes, self.cached_log_q, self.fit, self.ruggedness = stored
