"""The Restricted Boltzmann Machine that users hold: checked, immutable, in float64."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from logz.checks import HIDDEN, REAL, VISIBLE, check_pair, one_of, whole
from logz.diagnostics import Code, Doubt, InputError, worded
from logz.models.arguments import names
from logz.models.base import MAX_PARAMETER, Model, Reference
from logz.models.rbm import arguments
from logz.models.rbm.coding import AXES, Coding, Parts, axes_of
from logz.models.visible import Visible
from logz.numerics.progress import counting
from logz.rows.columns import Alphabet, Names
from logz.rows.units import Units, checked_alphabet

if TYPE_CHECKING:
    from logz.models.rbm.compiled import CompiledRBM

_BLOCK = 4096  # rows at a time, so that memory does not grow with the data
_SHAPES = "visible_precision", "hidden_precision", "hidden_kink", "hidden_spike"
_FIXED = (
    *AXES,
    *_SHAPES,
    *["n_visible", "n_hidden", "columns", "visible", "hidden", "constant", "alphabet"],
)
OF_RBMS = {"BBRBM": ("binary", "binary"), "IIRBM": ("spin", "spin"), "PBRBM": ("potts", "binary")}
AnyRBM = TypeVar("AnyRBM", bound="RBM")


class RBM(Model):
    """A Restricted Boltzmann Machine: ``log q(v, h) = b·v + c·h + v W h``, for discrete units.

    A real-valued unit u adds ``−precision u² / 2``, and a dReLU unit ``kink |u|`` too. A
    spike-and-slab unit is exactly 0 with the weight ``exp(spike)``, and otherwise Gaussian. The
    parameters are copied, keep their precision, and are read-only.

    Parameters
    ----------
    weights : array_like of shape (visible, hidden), or for Potts units (visible, state, hidden)
    visible_bias : array_like of shape (visible,), or for Potts units (visible, state)
    hidden_bias : array_like of shape (hidden,)
        Arrays or tensors, which may require gradients.
    visible : {"binary", "spin", "potts", "gaussian"}, optional
        Rows hold 0 and 1; −1 and 1; the numbers of states, from 0; or real values. If it is
        left out, the units are binary and ±1 data are refused, since the model might be ±1 too.
    hidden : {"binary", "spin", "gaussian", "drelu", "spike-and-slab"}
        At most one layer may be real-valued.
    visible_precision, hidden_precision : array_like, optional
        Of each real-valued unit; by default 1. For dReLU units, a row for ``u ≥ 0`` and one for
        ``u < 0``.
    hidden_kink : array_like of shape (hidden,), optional
        Of dReLU units; by default 0.
    hidden_spike : array_like of shape (hidden,), optional
        Of spike-and-slab units; by default 0. The larger it is, the more often the unit is 0.
    constant : float, optional
        Added to log q and so to log Z, as when offsets have been folded into the biases.
    alphabet : str or sequence, optional
        The labels of Potts states: letters, a list, or a list for each site.
    columns : sequence of str, optional
        The names of the visible units. Rows that name their columns are then matched by name.

    Attributes
    ----------
    weights, visible_bias, hidden_bias : numpy.ndarray
    n_visible, n_hidden : int
    visible, hidden : str
    visible_precision, hidden_precision, hidden_kink, hidden_spike, constant, alphabet, columns
        As given, or None if the model has no such thing.

    Raises
    ------
    InputError
        If the shapes do not fit together, or a value is not finite.
    """

    levels: int | None = 2
    visible = hidden = "binary"
    visible_precision: np.ndarray | None = None
    hidden_precision: np.ndarray | None = None
    hidden_kink: np.ndarray | None = None
    hidden_spike: np.ndarray | None = None
    constant: float | None = None
    alphabet: Alphabet | None = None
    columns: Names | None = None
    _surely_binary = False  # the parameters of a ±1 model look just the same

    def __init__(
        self,
        weights: ArrayLike,
        visible_bias: ArrayLike,
        hidden_bias: ArrayLike,
        *,
        visible: str | None = None,
        hidden: str = "binary",
        visible_precision: ArrayLike | None = None,
        hidden_precision: ArrayLike | None = None,
        hidden_kink: ArrayLike | None = None,
        hidden_spike: ArrayLike | None = None,
        constant: float | None = None,
        alphabet: str | Sequence[Any] | None = None,
        columns: Sequence[str] | None = None,
    ) -> None:
        self._surely_binary = visible is not None
        self.visible = visible = one_of(
            "binary" if visible is None else visible, "visible", VISIBLE
        )
        self.hidden = one_of(hidden, "hidden", HIDDEN)
        check_pair(visible, hidden)
        arrays = arguments.linear(weights, visible_bias, hidden_bias, potts := visible == "potts")
        self.weights, self.visible_bias, self.hidden_bias = arrays
        self.n_visible, self.n_hidden = len(self.weights), len(self.hidden_bias)
        self.levels = self.weights.shape[1] if potts else None if visible == "gaussian" else 2
        sizes, axes = (
            {"visible": self.n_visible, "hidden": self.n_hidden, "side": 2},
            axes_of(visible, hidden),
        )
        given = visible_precision, hidden_precision, hidden_kink, hidden_spike
        for name, value in zip(_SHAPES, given, strict=True):
            if name in axes:
                shape = tuple(sizes[each] for each in axes[name].split())
                value = arguments.shape_parameter(value, name, shape)
            elif value is not None:
                raise InputError(f"A model of {visible} × {hidden} units has no {name}.")
            setattr(self, name, value)
        if constant is not None:
            constant = float(arguments.shape_parameter(constant, "constant", ()))
        if alphabet is not None:
            if not potts:
                raise InputError("Only Potts units have an alphabet. Pass visible='potts'.")
            alphabet = checked_alphabet(alphabet, *self.visible_bias.shape)
        self.constant, self.alphabet = constant, alphabet
        self.columns = None if columns is None else names(columns, self.n_visible)

    def __setattr__(self, name: str, value: Any) -> None:
        # Trackers and estimates keep the model that they were given, so it must stay as it was.
        if name in _FIXED and name in vars(self):
            raise AttributeError(f"An RBM's {name} cannot be changed. Make a new logz.RBM.")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in self.parameters().values():
            array.flags.writeable = False  # NumPy's copies are writeable

    def __repr__(self) -> str:
        return f"<RBM: {form_of(self)}, {self.weights.dtype}>"

    @classmethod
    def from_sklearn(cls, estimator: Any) -> Self:
        """Copy the parameters of a fitted ``sklearn.neural_network.BernoulliRBM``."""
        if not hasattr(estimator, "intercept_visible_"):
            raise InputError(f"A fitted BernoulliRBM is needed, not this {estimator!r:.60}.")
        arrays = estimator.components_.T, estimator.intercept_visible_, estimator.intercept_hidden_
        return surely_binary(cls(*arrays, columns=getattr(estimator, "feature_names_in_", None)))

    def to_sklearn(self, **options: Any) -> Any:
        """Return a fitted ``BernoulliRBM`` with these parameters; `options` go to its class."""
        from sklearn.neural_network import BernoulliRBM

        if (self.visible, self.hidden) != ("binary", "binary"):
            raise InputError(f"BernoulliRBM has 0/1 units, but this is {form_of(self)}.")
        estimator = BernoulliRBM(n_components=self.n_hidden, **options)
        estimator.components_ = np.array(self.weights.T, order="F")
        estimator.intercept_visible_ = self.visible_bias.copy()
        estimator.intercept_hidden_ = self.hidden_bias.copy()
        estimator.n_features_in_, estimator._n_features_out = self.weights.shape
        return estimator

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the weights, both biases and whatever else its layers have, by name."""
        axes = axes_of(self.visible, self.hidden, self.constant is not None)
        return {name: np.asarray(getattr(self, name)) for name in axes}

    def rebuild(self, parameters: Mapping[str, Any]) -> Self:
        """Return a model with other parameters, and the same units and columns."""
        kinds = {name: getattr(self, name) for name in ("visible", "hidden", "alphabet")}
        said = {name: each for name, each in kinds.items() if each not in (None, "binary")}
        rebuilt = type(self)(**parameters, **said)
        vars(rebuilt).update(columns=self.columns, _surely_binary=self._surely_binary)
        return rebuilt

    def log_q(self, states: ArrayLike) -> np.ndarray:
        """Return the unnormalised log probability of each row of visible states."""
        return -self.free_energy(states)

    def move(self, states: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """Return each row of visible states after one sweep of block Gibbs sampling."""
        return self.gibbs(states, 1, rng)

    def reference(self, rows: ArrayLike | None) -> Reference:
        """Return independent visible units, like the rows or else featureless."""
        rows = None if rows is None else visible_rows(self, rows, "rows")
        coding = (compiled := _compiled(self, rows)).coding
        start, log_z, draw = compiled.reference(None if rows is None else coding.encode(rows))
        model = surely_binary(self.rebuild(start.public_parameters()))
        return Reference(model, log_z, lambda count, rng: coding.decode(draw(count, rng)))

    def hidden_probabilities(self, visible: ArrayLike) -> np.ndarray:
        """Return ``p(h_j = 1 | v)`` for each row of visible states; for real units, their means."""
        coding, parts = folded(self)
        states = coding.encode(visible_rows(self, visible))
        return parts.hidden.mean(states @ parts.weights + parts.hidden_bias)

    def visible_probabilities(self, hidden: ArrayLike) -> np.ndarray:
        """Return ``p(v_i = 1 | h)`` for each row of hidden states; for real units, their means.

        For Potts units it has the probability of each state, as (rows, visible, state).
        """
        coding, parts = folded(self)
        own = Coding(Units("gaussian" if self.hidden in REAL else self.hidden))
        states = own.encode(own.units.rows(hidden, "hidden", self.n_hidden))
        means = parts.visible.mean(states @ parts.weights.T + parts.visible_bias)
        if count := coding.units.states:
            return means.reshape(len(means), count, -1).swapaxes(1, 2)
        return means

    def free_energy(self, visible: ArrayLike) -> np.ndarray:
        """Return ``-log q(v)`` for each row; its log-likelihood is ``-free_energy - log Z``."""
        rows, (coding, parts) = visible_rows(self, visible), folded(self)
        energy = np.empty(len(rows))
        with counting("scoring", range(0, len(rows), _BLOCK)) as starts:
            for start in starts:
                block = coding.encode(rows[start : start + _BLOCK]).astype(np.float64)
                energy[start : start + _BLOCK] = -parts.log_q(block)
        return energy - constant_of(self)

    def gibbs(
        self, visible: ArrayLike, sweeps: int = 1, seed: int | np.random.Generator | None = None
    ) -> np.ndarray:
        """Run block Gibbs sampling from each row of visible states, and return the new rows."""
        coding = (compiled := _compiled(self, None)).coding
        states, rng = coding.encode(visible_rows(self, visible)), np.random.default_rng(seed)
        return coding.decode(compiled.gibbs(states, rng, whole(sweeps, "sweeps", 0)))

    def exact_log_z(self) -> float:
        """Return log Z by summing over a discrete layer.

        That may have 2**32 states if both layers are two-valued, and otherwise 2**24.
        """
        from logz.models.rbm.exact import log_z_of

        return log_z_of(folded(self)[1]) + constant_of(self)


def _compiled(rbm: RBM, rows: np.ndarray | None) -> "CompiledRBM":
    from logz.models.rbm.compiling import compile_rbm  # slow to import

    coding = coding_of(rbm, rows)
    return compile_rbm(coding.folded(rbm.parameters()), coding, rbm.constant)


def coding_of(rbm: RBM, rows: np.ndarray | None) -> Coding:
    """Return the coding in which to sample it. Checked rows set the scale of real units."""
    coding = Coding(units_of(rbm), rbm.hidden)
    if rows is not None and len(rows):
        return coding.standardised(rows)
    if rbm.visible_precision is None:
        return coding
    # The mean and variance of each unit, were the hidden units fair coins.
    shifts, spins = rbm.weights / rbm.visible_precision[:, None], rbm.hidden == "spin"
    centre = rbm.visible_bias / rbm.visible_precision + (not spins) * shifts.sum(axis=1) / 2
    variance = 1 / rbm.visible_precision + np.square(shifts).sum(axis=1) / (1 if spins else 4)
    return Coding(coding.units, rbm.hidden, centre.astype(float), np.sqrt(variance, dtype=float))


def units_of(rbm: RBM) -> Units:
    """Return its kind of visible unit."""
    return Units(rbm.visible, rbm.weights.shape[1] * (rbm.visible == "potts"), rbm.alphabet)


def form_of(rbm: RBM) -> str:
    """Word its sizes and kinds of unit."""
    visible = f"{rbm.levels}-state Potts" if rbm.visible == "potts" else rbm.visible
    visible, hidden = ("" if each == "binary" else f" {each}" for each in (visible, rbm.hidden))
    return f"{rbm.n_visible}{visible} visible × {rbm.n_hidden}{hidden} hidden"


def folded(rbm: RBM) -> tuple[Coding, Parts]:
    """Return it in float64, with spins as 0/1 and Potts states one-hot."""
    coding = Coding(units_of(rbm), rbm.hidden)
    wide = {name: each.astype(np.float64, copy=False) for name, each in rbm.parameters().items()}
    return coding, coding.folded(wide)


def constant_of(rbm: RBM) -> float:
    """Return what log q has, beyond that of its `folded` form."""
    coding, parts = folded(rbm)
    return float(coding.constant(parts)) + (rbm.constant or 0.0)


def visible_of(rbm: RBM) -> Visible:
    """Return the rows that it takes."""
    unstated = rbm.visible == "binary" and not rbm._surely_binary
    return Visible(units_of(rbm), rbm.n_visible, rbm.columns, _may_be_spins() if unstated else "")


def _may_be_spins() -> str:
    remedy = worded(
        "Give load_model units='spin' or units='binary', or give logz.RBM its visible and hidden",
        "Pass --model-units spin or --model-units binary, whichever it was trained with",
    )
    return f"and the model does not say whether its own units are ±1 or 0/1. {remedy}."


def visible_rows(rbm: RBM, data: Any, name: str = "visible") -> np.ndarray:
    """Return checked rows, with their columns in the model's order."""
    return visible_of(rbm).rows(data, name)


def surely_binary(rbm: AnyRBM) -> AnyRBM:
    """Mark a new model whose source says that its units are 0/1."""
    rbm._surely_binary = True
    return rbm


def divergence_of(model: "RBM | CompiledRBM") -> Doubt | None:
    """Return a warning if a parameter is too large to sample with, or is not a number."""
    arrays, every = [model.weights, model.visible_bias, model.hidden_bias], model.parameters()
    finite = True
    if (precision := every.get("visible_precision")) is not None:
        # The data's units may be any. Only the weights have a scale of their own: the sd.
        finite = all(np.isfinite(each).all() for each in every.values())
        arrays = [arrays[0] / np.sqrt(precision)[:, None]] if finite else []
    extremes = [end for each in arrays for end in (each.min(), each.max())]
    if finite and float(abs(np.stack(extremes)).max()) <= MAX_PARAMETER:  # one wait for a device
        return None
    return Code.DIVERGED(
        f"a parameter is beyond ±{MAX_PARAMETER:,.0f}, so log Z cannot be estimated. "
        "If it is being trained, lower the learning rate."
    )


def from_other_package(model: Any) -> RBM | None:
    """Return a fitted ``BernoulliRBM``, or a model of the `rbms` package, as an `RBM`."""
    if hasattr(model, "intercept_visible_"):
        return RBM.from_sklearn(model)
    if hasattr(model, "weight_matrix") and hasattr(model, "name"):
        visible, hidden = kinds_in_rbms(model.name)
        arrays = model.weight_matrix, model.vbias, model.hbias
        return surely_binary(RBM(*arrays, visible=visible, hidden=hidden))
    return None


def as_rbm(model: object) -> RBM:
    """Accept an `RBM`, or what `from_other_package` does."""
    if rbm := model if isinstance(model, RBM) else from_other_package(model):
        return rbm
    raise InputError(
        f"The model must be a logz.RBM, not {type(model).__name__}. Use "
        "logz.RBM(weights, visible_bias, hidden_bias), or logz.load_model(path)."
    )


def kinds_in_rbms(name: str) -> tuple[str, str]:
    """Return the layers of the class that the `rbms` package calls so."""
    if name not in OF_RBMS:
        unsound = "That package samples another model than it scores, so it has no one log Z. "
        raise InputError(
            f"its model type is {name}. {unsound * (name in ('BGRBM', 'IGRBM'))}logz reads "
            f"{', '.join(OF_RBMS)}."
        )
    return OF_RBMS[name]
