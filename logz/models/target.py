"""A model as the samplers hold it: a private copy, with its paths and its search for modes.

The defaults need only the public contract. A family with fused kernels overrides them.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from logz.checks import unpack
from logz.models.base import Model, Reference
from logz.models.paths import Line, Path, even_schedule
from logz.numerics.weights import (
    distinct_rows,
    log_mean_exp,
    log_sum_exp,
    relative_variance,
    resample_groups,
)

_BLOCK = 2048  # rows scored at a time, so that memory does not grow with the data
SURVIVORS = 32
SEARCH_SWEEPS = 5  # enough for a chain to fall into the nearest mode

FLOAT32, FLOAT64 = 3e-7, 1e-12  # the relative errors that each leaves in a log Z


class Target(Model):
    """A working copy of a model."""

    narrow = False  # whether its search all but settles log Z, so that annealing needs few sweeps
    rounding = FLOAT32
    breadth = 1  # times the usual number of particles, that it moves in about the same time

    @property
    def constant(self) -> float:
        """What log q is known to have besides the terms in the states."""
        return 0.0

    @abstractmethod
    def public(self) -> Model:
        """Return it as a model that users may keep."""

    @abstractmethod
    def like(self, model: Any) -> Self:
        """Return another model of this form as a target, with the same states and device."""

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return checked rows of the public model as states."""
        return rows

    def decode(self, states: np.ndarray) -> np.ndarray:
        """Return states as rows of the public model."""
        return states

    def shown(self, reference: Reference) -> Reference:
        """Return its reference as users' samplers get it: a public model, whose draws are rows."""

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            return self.decode(reference.draw(count, rng))

        return Reference(reference.model.public(), reference.log_z, draw)

    def recorded(self) -> dict[str, np.ndarray]:
        """Return the arrays that a run keeps of it."""
        return {name: np.array(value) for name, value in self.public().parameters().items()}

    @property
    def size(self) -> int:
        """The rough cost of moving one state, in multiplications."""
        return sum(value.size for value in self.parameters().values())

    def axes(self) -> dict[str, str]:
        """Return the names of those arrays' dimensions, with spaces between."""
        return {
            name: " ".join(f"model_{name}_axis_{axis}" for axis in range(value.ndim))
            for name, value in self.parameters().items()
        }

    def copy(self) -> Self:
        """Return a copy that later training leaves alone."""
        return self.rebuild({name: value.copy() for name, value in self.parameters().items()})

    def restored(self, parameters: Any) -> Self:
        """Return a model like this one, with the parameters that a checkpoint holds."""
        unpack(parameters, "a model", *self.parameters())
        return self.rebuild(parameters)

    def sweep(self, states: np.ndarray, rng: np.random.Generator, sweeps: int) -> np.ndarray:
        """Return the states after several moves."""
        for _ in range(sweeps):
            states = self.move(states, rng)
        return states

    def score(self, rows: np.ndarray) -> np.ndarray:
        """Return the public model's log q of any number of encoded rows, a block at a time."""
        blocks = range(0, len(rows), _BLOCK)
        return np.concatenate([self.log_q(rows[i : i + _BLOCK]) for i in blocks])

    def line_to(self, end: Self) -> Path:
        """Return the path from this model to another."""
        return Line(self, end)

    def tempering(self, reference: Reference) -> Line:
        """Return the path from the reference, at β = 0, to this model."""
        return Line(reference.model, self)

    def search(self, rows: np.ndarray, rng: np.random.Generator) -> "Search":
        """Return a search for the modes of this model and its like; `rows` may be empty."""
        return AnnealingSearch(rows, rng)


class Finding(NamedTuple):
    """An estimate of log Z, and samples of the model."""

    log_z: float
    variance: float
    states: np.ndarray  # resampled, so unweighted
    floor: float  # a sure lower bound


class Explorers(NamedTuple):
    """The ends of short chains, which start all over the space."""

    states: np.ndarray
    favoured: np.ndarray  # states of the modes that look heaviest
    floor: float  # a sure lower bound on log Z
    rare: bool = False  # whether the heaviest modes have basins that few chains fall into


class Search(ABC):
    """Estimates log Z afresh each time; only where it starts to search is remembered."""

    fit_share = 0.0  # of a level's sweeps, that `approach` can make use of

    def __init__(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.survivors: list[np.ndarray] = []  # of the last outings, since modes come back
        self.heights = np.zeros(0)  # log q of the first few, when they were found
        self.fit: dict[str, np.ndarray] = {}  # of the last path, from which the next one's starts
        self.rugged = 0.0  # about what share of Z has lately been in modes that are hard to find

    @abstractmethod
    def weigh(
        self, model: Any, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too.

        The samples come in `groups` equal runs that are independent of each other.
        """

    def approach(
        self, model: Any, starts: np.ndarray, sweeps: float, again: bool
    ) -> tuple[Reference, Path]:
        """Return the best path to a model that so many sweeps can find, and where it begins.

        `starts` are states in the model's modes, the most useful first. With `again`, the path
        may build on the last such path, which led to a model like this one.
        """
        reference = model.reference(self.rows if len(self.rows) else starts)
        return reference, model.tempering(reference)

    def explore(self, model: Any, count: int, more: int) -> Explorers:
        """Run about `count` short chains, and spend `more` on finding rare modes."""
        rng, rows = self.rng, self.rows
        starts = [*self.survivors, model.reference(None).draw(count // 2, rng)]
        starts.append(rows[rng.integers(len(rows), size=count // 2)] if len(rows) else starts[-1])
        ends = model.sweep(np.concatenate(starts), rng, SEARCH_SWEEPS)
        return Explorers(ends, ends, self.floor(model, ends))

    def around(
        self, model: Any, starts: np.ndarray, sweeps: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return importance samples from the modes of these states, with log weights, if able."""
        return None

    def floor(self, model: Any, states: np.ndarray) -> float:
        """Return a sure lower bound on log Z: the total q of the distinct states among these."""
        distinct = states[distinct_rows(states)]
        return float(log_sum_exp(model.log_q(distinct))) if model.levels else -np.inf

    def remember(self, model: Any, states: np.ndarray) -> None:
        """Start some of the next chains from these samples of the model, since modes come back."""
        self.survivors = [states[:: 1 + len(states) // SURVIVORS]]

    def glance(self, model: Any) -> tuple[float, float]:
        """Return a lower bound on a nearby model's log Z, and how unevenly the peaks moved."""
        return -np.inf, 0.0

    def state(self) -> dict[str, Any]:
        """Return what it remembers."""
        return {name: getattr(self, name) for name in ("survivors", "heights", "fit", "rugged")}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        stored = unpack(state, "the search", *self.state())
        self.survivors, self.heights, self.fit, self.rugged = stored


def chains_for(sweeps: int, breadth: int) -> int:
    """Return how many chains share a search's sweeps: enough for a variance, and then longer."""
    return min(max(round((sweeps * breadth) ** 0.5 / 2), 48), 256 * breadth)


class AnnealingSearch(Search):
    """AIS from the reference. Chains from the data and the hints show mass that it has missed."""

    def weigh(
        self, model: Target, sweeps: int, hints: np.ndarray, samples: int, groups: int = 1
    ) -> Finding:
        """Estimate log Z in about `sweeps` sweeps of one chain, searching from `hints` too."""
        rng, chains = self.rng, chains_for(sweeps, model.breadth)
        reference = model.reference(self.rows if len(self.rows) else None)
        betas = even_schedule(max(sweeps // chains, 2))
        path = model.tempering(reference)
        states, log_weights = path.anneal(reference.draw(chains, rng), betas, rng)
        log_z = reference.log_z + float(log_mean_exp(log_weights))
        variance, floor = float(relative_variance(log_weights)), -np.inf
        if model.levels:
            data = self.rows[rng.permutation(len(self.rows))[:chains]]
            ends = model.sweep(np.concatenate([states, hints, data]), rng, SEARCH_SWEEPS)
            floor = self.floor(model, ends)
        return Finding(
            log_z, variance, states[resample_groups(log_weights, samples, groups, rng)], floor
        )
