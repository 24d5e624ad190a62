"""The contract of a family: what estimating, storing, training and the report need of a model.

The defaults serve any `Model`, through its public contract alone. To be stored and trained too, a
family gives its `name`, `model_class` and `arrays`, a `first_model` and the `gradient`, and is
registered in `families`. The rest it overrides only to be faster, or because it is a deep model.
"""

import copy
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from logz.checks import DRAWS
from logz.diagnostics import Code, Doubt, InputError, option, worded
from logz.models import enumeration
from logz.models.backend import Backend
from logz.models.base import Model, parameters_of
from logz.models.checked import Checked, form_of
from logz.models.conditional import Conditional
from logz.models.couplings import mean_couplings
from logz.models.learner import GradientLearner, Learner, Task, refuse_pairwise_settings
from logz.models.powers import Powers
from logz.models.visible import DrawnVisible, Visible
from logz.numerics.device import Device
from logz.rows.columns import Alphabet, Names
from logz.settings import DEFAULT_FAMILY, Settings

T = TypeVar("T")

TRACKED_BOUND = "tracked_likelihood"


class Known(NamedTuple):
    """An estimate of log Z that came with a model."""

    log_z: float
    sd: float
    warnings: list[str]


class Filters(NamedTuple):
    """Weights to draw, as (filter, site), or for Potts units (filter, site, state)."""

    weights: np.ndarray
    noun: str  # what one filter is, such as "hidden unit"
    key: str = ""  # a sentence on how to read them


class Family(Generic[T]):
    """A kind of model.

    Attributes
    ----------
    name : str
        As in files and in ``train(model=...)``. It is empty for a user's own model.
    model_class : type
    arrays : dict
        The dimensions of each parameter in a file, with spaces between.
    optional : tuple of str
        The parameters that a model may lack.
    fixed : dict
        The dimensions of each array that training never changes, such as a graph.
    label_names : tuple of str
        The names of all that `labels` may give.
    bounded : bool
        Whether `log_q` may be only a lower bound. `approximates` says if it is for one model.
    tracked_bound : str
        If `log_q` is too slow to track, the name of the bound that the back end scores instead.
        `log_q` then closes that bound's gap by sampling, so it is all but exact.
    exact_within : float
        The seconds that exact log Z may take and still be the default.
    needs_tuning : bool
        Whether no fixed rate and penalty serve it, so that a run is tuned even if its length is
        given.
    """

    name = ""
    model_class: Any = Model
    arrays: Mapping[str, str] = {}
    optional: tuple[str, ...] = ()
    fixed: Mapping[str, str] = {}
    label_names: tuple[str, ...] = ()
    bounded = False
    tracked_bound = ""
    exact_within = 3.0
    needs_tuning = False

    # The model.

    def converted(self, given: Any) -> T | None:
        """Return another package's object as a model of this family, if it is one."""
        return None

    def frozen(self, model: Any) -> T:
        """Return the model, or if it could be changed, a copy."""
        given = Checked(model)
        kept = given.frozen()
        if not self.divergence(kept.model):
            given.check_copy(kept)
        return self.knowing(kept.model, self.known(model))

    def form(self, model: Any) -> str:
        """Word all that training must not change: the class, the shapes and the kinds of unit."""
        return form_of(model)

    def check_successor(self, first: Any, model: Any) -> None:
        """Refuse a model of the first one's form that differs in more than its parameters.

        A tracker's averaged model keeps the settings of the first.
        """
        Checked(model).check_copy(Checked(first).rebuild(parameters_of(model)))

    def visible(self, model: T) -> Visible:
        """Return the rows that it takes."""
        return DrawnVisible(Checked(model))

    def named(self, model: T, columns: Names | None, alphabet: Alphabet | None = None) -> T:
        """Return the model with these names of its columns and states, where it has none."""
        return model

    def divergence(self, model: Any) -> Doubt | None:
        """Return a warning if a model, public or compiled, can no longer be sampled."""
        if all(np.isfinite(each).all() for each in parameters_of(model).values()):
            return None
        return Code.DIVERGED(
            "a parameter is not finite, so log Z cannot be estimated. Lower the learning rate."
        )

    def same(self, one: Any, other: Any) -> bool:
        """Say whether two models of this family are equal."""
        if not self.name:  # settings that logz cannot see may decide the density
            return one is other
        return self.visible(one) == self.visible(other) and (
            self.checksum(one) == self.checksum(other)
            and all(map(np.array_equal, *(parameters_of(m).values() for m in (one, other))))
        )

    # The likelihood of data.

    def log_q(self, model: Any, rows: np.ndarray, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
        """Return the log-likelihood of checked rows plus log Z. A bound takes so many draws."""
        return Checked(model).log_q(rows)

    def approximates(self, model: T) -> bool:
        """Say whether this model's `log_q` falls short of the true one, on average."""
        return self.bounded

    def check_allowed(self, model: T, rows: np.ndarray | None, name: str) -> None:
        """Refuse to train or track on checked rows that no model of this form could give."""

    def conditionals(self, model: Any) -> Callable[[np.ndarray, np.ndarray], Model]:
        """Return a function from a checked row, and its known units, to a model of the rest."""
        return partial(Conditional, Checked(model), Backend(model).metropolis)

    def hidden_means(self, model: T, rows: np.ndarray) -> np.ndarray:
        """Return the means of the hidden units, given each row."""
        name = type(model).__name__
        raise InputError(f"{worded('hidden', '--hidden')} needs an RBM or a DBM, not a {name}.")

    def undirected(self, model: Any) -> Model:
        """Return the model whose partition function this one has. Only a deep model differs."""
        return model

    def lift(self, model: T, rows: Any, rng: np.random.Generator) -> Any:
        """Return rows of the `undirected` model that are like these rows of data."""
        return rows

    def lower(self, model: T, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a row of data from each sample of the `undirected` model."""
        return rows

    def likelihood_attrs(self) -> dict[str, str]:
        """Return the attribute by which a run says that its tracked likelihoods are bounds."""
        return {TRACKED_BOUND: self.tracked_bound} if self.tracked_bound else {}

    # Log Z.

    def exact_seconds(self, model: T) -> float:
        """Return a rough cost of `exact_log_z` on one core; infinite if it would be refused."""
        return enumeration.seconds(Checked(model))

    def exact_log_z(self, model: T) -> float:
        """Return log Z without sampling, or raise `NotEnumerableError`."""
        return enumeration.log_z_of(Checked(model))

    def backend(self, model: Any, rows: np.ndarray | None, device: Device | None) -> Backend:
        """Return how to sample models of this one's form, which go with these checked rows."""
        if device:
            name = type(model).__name__
            raise InputError(f"{option('device')} serves RBMs. A {name} computes where it likes.")
        return Backend(model)

    def known(self, model: T) -> Known | None:
        """Return the estimate that came with a model, unless its parameters have since changed."""
        known, checksum = vars(model).get("_logz_known", (None, None))
        return known if known and checksum == self.checksum(model) else None

    def knowing(self, model: T, known: Known | None) -> T:
        """Return the model, carrying this estimate."""
        if known:
            vars(model := copy.copy(model))["_logz_known"] = known, self.checksum(model)
        return model

    # Temperatures, contacts and mutations.

    def powers(self, backend: Backend, compiled: Model) -> Powers:
        """Return how to sample ``q(v)^β``. A family with its own `backend` must override this."""
        return Powers(backend, compiled)

    def couplings(self, model: Any, typical: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
        """Yield each site's couplings to the later ones, as (later site, state, its state).

        They may be in any gauge. Those that depend on the other sites are means over typical rows.
        """
        return mean_couplings(model, typical())

    def residues(self, model: T) -> tuple[tuple[int, ...] | None, str | None]:
        """Return each site's residue number and letter in the protein that it was built around."""
        return None, None

    # Storing.

    def labels(self, model: T) -> dict[str, str]:
        """Return the texts that decide the density beside the parameters, such as kinds of unit."""
        return {}

    def fixed_arrays(self, model: T) -> dict[str, np.ndarray]:
        """Return those of the `fixed` arrays that it has."""
        return {}

    def axes(self, labels: Mapping[str, str]) -> Mapping[str, str]:
        """Return the `arrays` of a model with these labels."""
        return self.arrays

    def build(self, parameters: Mapping[str, np.ndarray], labels: Mapping[str, str]) -> T:
        """Return the model that a file describes. The `parameters` include any `fixed` arrays."""
        return self.model_class(**parameters, **labels)

    def checksum(self, model: Any) -> str:
        """Return that of the parameters and the labels."""
        crc = 0
        for values in parameters_of(model).values():
            crc = zlib.crc32(np.ascontiguousarray(values, "<f8").data, crc)
        return f"crc32 {zlib.crc32(self._checked_text(model).encode(), crc):08x}"

    def _checked_text(self, model: T) -> str:
        return " ".join(self.labels(model).values())

    # Training.

    def settings_of(self, model: T) -> dict[str, Any]:
        """Return the settings of a run that starts from this model."""
        return {"model": self.name or DEFAULT_FAMILY, "visible": self.visible(model).units.kind}

    def first_model(self, visible: Visible, rows: np.ndarray, rng: np.random.Generator) -> T:
        """Return the model that training on these rows starts from."""
        raise self._untrainable()

    def gradient(self, model: T, states: np.ndarray, weights: np.ndarray) -> Mapping[str, Any]:
        """Return ``Σ_n weights_n ∂ log q(states_n) / ∂θ`` for each parameter θ."""
        raise self._untrainable()

    def tuned(self, settings: Settings, visible: Visible, rows: int, given: set[str]) -> Settings:
        """Return the settings with its own choices for a tuned run on so many rows."""
        return settings

    def check_memory(self, settings: Settings, visible: Visible) -> None:
        """Refuse a run that could not fit in memory. By default, all pairs of units are coupled."""
        settings.check_memory(visible.cells**2, visible.cells, f"{visible.cells:,} units")

    def learner(self, task: Task) -> Learner:
        """Return a first model with its update rule."""
        refuse_pairwise_settings(task)
        model: Any = task.init or self.first_model(task.visible, task.rows, task.rng)
        rows = self.visible(model).rows(task.rows, "the training data")
        backend = self.backend(model, rows, task.device)
        return GradientLearner(backend, model, rows, self.gradient, task)

    def _untrainable(self) -> InputError:
        return InputError(f"train cannot fit a model of the family {self.name!r}.")

    # The report.

    def filters(self, model: T) -> Filters | None:
        """Return the weights that the report shows, if any."""
        return None
