"""A model under training, with the rule that updates it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from logz.checks import unpack
from logz.diagnostics import InputError, option, passing
from logz.models import algebra
from logz.models.backend import Backend
from logz.models.base import Model, Reference, parameters_of, size_of
from logz.models.unlearning import Unlearning
from logz.models.visible import Visible
from logz.numerics.device import Device
from logz.settings import L1_KNEE, Settings

MILD_PENALTY = 0.01  # on a few rows, more would hold the first small weights at 0
_ADAM_DECAY, _ADAM_EPSILON = 0.999, 1e-8


class Negative(NamedTuple):
    """The negative phase of one update.

    Attributes
    ----------
    states : ndarray
        Samples of the model.
    cache : tuple of ndarray
        What the tempering path has cached for them, if the sampler has that anyway.
    weights : ndarray or None
        Their normalised weights, if those are not equal.
    foreign : bool
        Whether the cache is of other parameters than the model's.
    """

    states: np.ndarray
    cache: tuple[np.ndarray, ...] = ()
    weights: np.ndarray | None = None
    foreign: bool = False


class Task(NamedTuple):
    """What a family's learner starts from.

    Attributes
    ----------
    visible : Visible
    rows : ndarray
        Checked training rows.
    shares : ndarray or None
        Their normalised weights; None if they are only a sample of a stream.
    settings : Settings
    init : Model or None
    graph : array_like or None
        The units that may be coupled, as the user gave them.
    device : Device or None
    rng : numpy.random.Generator
    row_count : int
        The effective number of rows.
    """

    visible: Visible
    rows: np.ndarray
    shares: np.ndarray | None
    settings: Settings
    init: Any
    graph: Any
    device: Device | None
    rng: np.random.Generator
    row_count: int


class Pace(NamedTuple):
    """How a tuned run moves the penalty and the rate. The defaults were chosen on RBMs.

    Attributes
    ----------
    first_penalty, least_penalty : float
        The L1 penalty, times the number of rows.
    most_first : float
        The most that the first penalty may be.
    gradual : bool
        Whether the penalty rises from 0 in the first stage. Hidden units that meet all of it at
        once, while their weights are small, may never grow.
    factor : float
        By which one stage changes the penalty.
    slack : float
        It eases after any gain, until the training rows' lead has grown by so many nats.
    negligible : float
        A gain in a stage that is too small to go on for, as a share of the likelihood.
    halvings : int
        Of the rate.
    confirming : bool
        Whether it goes back only two stages after the best, and eases only at a new best whose
        gain is over half of the last.
    distance : float
        The nats that the live model may be from the averaged one.
    haste : float
        The most that the natural gradient's rate may be, as a multiple of its default.
    """

    first_penalty: float
    least_penalty: float
    most_first: float = MILD_PENALTY
    gradual: bool = True
    factor: float = 2**0.5
    slack: float = 1.0  # rows that are favoured by less than a factor of e are not yet modes
    negligible: float = 0.0
    halvings: int = 5  # the last still gains a tenth of a nat where modes are sharp
    confirming: bool = False
    distance: float = 4.0  # from further, annealing across to the live model misses many modes
    haste: float = 4.0


def pace_of(weights: int, rows: float) -> Pace:
    """Return the usual pace: the more weights there are for each row, the stronger the penalty."""
    least = math.sqrt(weights / rows)  # less makes modes sharp
    return Pace(2 * least, least)


class Resumable(Protocol):
    """A part of a run that goes into its checkpoints."""

    def state(self) -> dict[str, Any]:
        """Return all that changes as it runs."""

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave."""


class NegativeSampler(Resumable, Protocol):
    """Chains that give the negative phase."""

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Return samples of the model, to set against this batch."""


class Learner(ABC):
    """A compiled model, and its update rule.

    Attributes
    ----------
    backend : Backend
    model : Model
        An update may change it in place, or replace it.
    states : ndarray
        The training rows, encoded.
    weight_count : int
        The number of parameters that couple units.
    pace : Pace
    """

    backend: Backend
    model: Any
    states: np.ndarray
    weight_count: int
    pace: Pace

    def choices(self, given: set[str]) -> dict[str, Any]:
        """Return its own sampler and stages for a tuned run, if the usual ones do not suit it."""
        return {}

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return the run's reference.

        It must not depend on the parameters, since a resumed run no longer has its first model.
        """
        return self.model.reference(rows)

    @abstractmethod
    def update(self, batch: np.ndarray, negative: Negative | None, rate: float, l1: float) -> None:
        """Take one step. An objective other than the likelihood has no negative phase."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return the memory of the update rule."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Go on from what `state` gave."""

    def with_fast_weights(self, chains: NegativeSampler, rate: float) -> NegativeSampler:
        """Return persistent chains as fast PCD runs them."""
        raise unsupported("sampler", "fpcd")

    def mode_screen(self, rng: np.random.Generator) -> Unlearning:
        """Return the screen that ``unlearn`` uses."""
        raise unsupported("unlearn", True)


class GradientLearner(Learner):
    """SGD, momentum or Adam (Kingma and Ba 2015) up the likelihood, from a family's gradient.

    The gradient is ``E_data[∂ log q / ∂θ] − E_model[∂ log q / ∂θ]``. The penalties act on the
    parameters that have two or more axes.
    """

    def __init__(
        self,
        backend: Backend,
        model: Model,
        rows: np.ndarray,
        gradient: Callable[[Any, np.ndarray, np.ndarray], Mapping[str, Any]],
        task: Task,
    ) -> None:
        refuse_rbm_settings(settings := task.settings)
        if settings.optimizer == "natural":
            raise unsupported("optimizer", "natural")
        self.backend, self.gradient, self.settings, self.steps = backend, gradient, settings, 0
        self.model = backend.compile(model)
        self.states, self.weight_count = backend.encode(rows), size_of(model)
        self.pace = pace_of(self.weight_count, task.row_count)
        self._moments = {n: np.zeros((2, 1, p.size)) for n, p in parameters_of(model).items()}

    def update(self, batch: np.ndarray, negative: Negative | None, rate: float, l1: float) -> None:
        assert negative is not None
        self.steps += 1
        model, states = self.backend.public(self.model), np.concatenate([batch, negative.states])
        slopes = self.gradient(model, self.backend.decode(states), signs_of(batch, negative))
        rule = "adam" if self.settings.optimizer == "adam" else "momentum"
        penalised, plain = step_constants(self.settings, self.steps, rate, l1)
        moved = {}
        for name, value in parameters_of(model).items():
            row, slope = (np.array(each, float).reshape(1, -1) for each in (value, slopes[name]))
            uncentred = np.zeros(row.size + 1), (np.zeros((1, 1)), np.zeros((1, 1)))
            constants = penalised if value.ndim > 1 else plain
            algebra.step(rule, (row, slope, *self._moments[name]), *uncentred, constants)
            moved[name] = row.reshape(value.shape)
        self.model = self.backend.compile(model.rebuild(moved))

    def state(self) -> dict[str, Any]:
        return {"moments": self._moments, "steps": self.steps}

    def restore(self, state: dict[str, Any]) -> None:
        self._moments, self.steps = unpack(state, "the update rule", "moments", "steps")


def step_constants(
    settings: Settings, steps: int, rate: float, l1: float
) -> tuple[tuple[float, ...], ...]:
    """Return what `algebra.step` takes for weights, and for biases, which have no penalty."""
    memory = settings.momentum * (settings.optimizer != "sgd")
    if settings.optimizer == "adam":
        rate *= math.sqrt(1 - _ADAM_DECAY**steps) / (1 - memory**steps)
    rest = 1 / L1_KNEE, settings.taper, 1 - memory, 1 - _ADAM_DECAY, _ADAM_EPSILON
    return (rate, settings.weight_decay, l1, *rest), (rate, 0, 0, *rest)


def signs_of(batch: np.ndarray, negative: Negative) -> np.ndarray:
    """Return each row's weight in the gradient: the data's, and then the samples'."""
    signs = _even_signs(len(batch), len(negative.states))
    if negative.weights is not None:
        signs = signs.copy()
        signs[len(batch) :] = -negative.weights
    return signs


def refuse_rbm_settings(settings: Settings, *objectives: str) -> None:
    """Refuse hidden units, and any objective but the likelihood and these."""
    for name in "objective", "hidden", "n_hidden":
        if (value := getattr(settings, name)) not in (getattr(Settings, name), *objectives):
            raise unsupported(name, value)


def refuse_pairwise_settings(task: Task) -> None:
    """Refuse a graph, and the pseudo-likelihood."""
    if task.graph is not None or task.settings.objective == "pseudo-likelihood":
        name = "graph" if task.graph is not None else "objective"
        raise InputError(f"That {option(name)} needs {passing('model', 'pairwise', 'pairwise')}.")


def unsupported(name: str, value: Any) -> InputError:
    """Return the error for a setting that this family has no use for."""
    return InputError(f"{option(name)} cannot be {value} for this kind of model. Leave it out.")


@lru_cache(maxsize=4)
def _even_signs(rows: int, chains: int) -> np.ndarray:
    return np.repeat(np.array([1 / rows, -1 / chains], np.float32), [rows, chains])
