"""The binary Restricted Boltzmann Machine that users hold: checked, immutable, in float64."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from logz.diagnostics import Code, InputError
from logz.models.base import Model, Reference
from logz.models.rbm.reference import independent
from logz.rows import as_rows
from logz.rows.columns import Names

AXES = {"weights": "visible hidden", "visible_bias": "visible", "hidden_bias": "hidden"}
MAX_PARAMETER = 1e4  # beyond this, float32 fields no longer give log q to a small part of a nat
_BLOCK = 4096  # rows at a time, so that memory does not grow with the data
_FIXED = (*AXES, "n_visible", "n_hidden", "columns")
MAY_BE_SPINS = Code.UNSTATED_UNITS(
    "the data are ±1 spins, and the model does not state its units. It was read as 0/1: if it too "
    "is ±1, log Z and every likelihood are wrong. Convert it to 0/1 units first; if it has them, "
    "give the data as 0/1."
)
AnyModel = TypeVar("AnyModel", bound=Model)
AnyRBM = TypeVar("AnyRBM", bound="RBM")


class RBM(Model):
    """A Restricted Boltzmann Machine with 0/1 units: ``log q(v, h) = b·v + c·h + v W h``.

    The parameters are copied, keep their precision, and are read-only.

    Parameters
    ----------
    weights : array_like of shape (visible, hidden)
    visible_bias : array_like of shape (visible,)
    hidden_bias : array_like of shape (hidden,)
        Arrays or tensors, which may require gradients.
    columns : sequence of str, optional
        The names of the visible units. Rows that name their columns are then matched by name.

    Attributes
    ----------
    weights, visible_bias, hidden_bias : numpy.ndarray
    n_visible, n_hidden : int
    columns : tuple of str or None

    Raises
    ------
    InputError
        If the shapes do not fit together, or a value is not finite.
    """

    levels = 2
    columns: Names | None = None
    _surely_binary = False  # the parameters of a ±1 model look just the same

    def __init__(
        self,
        weights: ArrayLike,
        visible_bias: ArrayLike,
        hidden_bias: ArrayLike,
        *,
        columns: Sequence[str] | None = None,
    ) -> None:
        self.weights = _parameter(weights, "weights")
        self.visible_bias = _vector(_parameter(visible_bias, "visible_bias"))
        self.hidden_bias = _vector(_parameter(hidden_bias, "hidden_bias"))
        shape = self.weights.shape
        if len(shape) != 2 or 0 in shape:
            raise InputError(f"weights must be a visible × hidden matrix, not of shape {shape}.")
        biases = self.visible_bias.shape + self.hidden_bias.shape
        if biases != shape or self.visible_bias.ndim != 1:
            hint = " Transpose them." if biases == shape[::-1] else ""
            raise InputError(
                f"weights must be visible × hidden, but have shape {shape} beside biases of shapes "
                f"{self.visible_bias.shape} and {self.hidden_bias.shape}.{hint}"
            )
        self.n_visible, self.n_hidden = shape
        self.columns = None if columns is None else _names(columns, self.n_visible)

    def __setattr__(self, name: str, value: Any) -> None:
        # Trackers and estimates keep the model that they were given, so it must stay as it was.
        if name in _FIXED and name in vars(self):
            raise AttributeError(f"An RBM's {name} cannot be changed. Make a new logz.RBM.")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in self.weights, self.visible_bias, self.hidden_bias:
            array.flags.writeable = False  # NumPy's copies are writeable

    def __repr__(self) -> str:
        return f"<RBM: {self.n_visible} visible × {self.n_hidden} hidden, {self.weights.dtype}>"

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

        estimator = BernoulliRBM(n_components=self.n_hidden, **options)
        estimator.components_ = np.array(self.weights.T, order="F")
        estimator.intercept_visible_ = self.visible_bias.copy()
        estimator.intercept_hidden_ = self.hidden_bias.copy()
        estimator.n_features_in_, estimator._n_features_out = self.weights.shape
        return estimator

    def parameters(self) -> dict[str, np.ndarray]:
        """Return the weights and both biases, by name."""
        return {name: getattr(self, name) for name in AXES}

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return a model with other parameters, and the same columns."""
        return named(super().rebuild(parameters), self.columns)

    def log_q(self, states: ArrayLike) -> np.ndarray:
        """Return the unnormalised log probability of each row of visible states."""
        return -self.free_energy(states)

    def move(self, states: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """Return each row of visible states after one sweep of block Gibbs sampling."""
        return self.gibbs(states, 1, rng)

    def reference(self, rows: ArrayLike | None) -> Reference:
        """Return independent visible units, at the rows' means or else uniform."""
        rows = None if rows is None else visible_rows(self, rows, "rows")
        return independent(RBM, self.weights.shape, rows)

    def hidden_probabilities(self, visible: ArrayLike) -> np.ndarray:
        """Return ``p(h_j = 1 | v)`` for each row of visible states."""
        return expit(visible_rows(self, visible) @ self._wide + self.hidden_bias)

    def visible_probabilities(self, hidden: ArrayLike) -> np.ndarray:
        """Return ``p(v_i = 1 | h)`` for each row of hidden states."""
        return expit(as_rows(hidden, "hidden", self.n_hidden) @ self._wide.T + self.visible_bias)

    def free_energy(self, visible: ArrayLike) -> np.ndarray:
        """Return ``-log q(v)`` for each row; its log-likelihood is ``-free_energy - log Z``."""
        rows, weights = visible_rows(self, visible), self._wide
        energy = np.empty(len(rows))
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK].astype(np.float64)
            softplus = np.logaddexp(0, block @ weights + self.hidden_bias)
            energy[start : start + _BLOCK] = -(block @ self.visible_bias + softplus.sum(axis=1))
        return energy

    def gibbs(
        self, visible: ArrayLike, sweeps: int = 1, seed: int | np.random.Generator | None = None
    ) -> np.ndarray:
        """Run block Gibbs sampling from each row of visible states, and return the new rows."""
        from logz.checks import whole
        from logz.models.rbm.kernels import Machine

        rows = visible_rows(self, visible)
        machine = Machine(self.weights, self.visible_bias, self.hidden_bias)
        return machine.gibbs(rows, np.random.default_rng(seed), whole(sweeps, "sweeps", 0))

    def exact_log_z(self) -> float:
        """Return log Z by summing over the smaller layer, which may have at most 32 units."""
        from logz.models.rbm.exact import exact_log_z

        return exact_log_z(self.weights, self.visible_bias, self.hidden_bias)

    @property
    def _wide(self) -> np.ndarray:
        return self.weights.astype(np.float64, copy=False)


def visible_rows(rbm: RBM, data: Any, name: str = "visible") -> np.ndarray:
    """Return checked rows, with their columns in the model's order."""
    return as_rows(data, name, rbm.n_visible, columns=rbm.columns, if_spins=doubt_of_spins(rbm))


def doubt_of_spins(rbm: RBM | None) -> str:
    """Return the warning that ±1 data call for beside this model, or nothing."""
    return "" if rbm is None or rbm._surely_binary else MAY_BE_SPINS


def surely_binary(rbm: AnyRBM) -> AnyRBM:
    """Mark a new model whose source says that its units are 0/1."""
    rbm._surely_binary = True
    return rbm


def named(model: AnyModel, columns: Names | None) -> AnyModel:
    """Return an `RBM` with these columns, unless it has its own; any other model as it is."""
    if columns is not None and isinstance(model, RBM) and model.columns is None:
        model = copy.copy(model)
        vars(model)["columns"] = columns
    return model


def parameters(model: Any) -> list[np.ndarray]:
    """Return the weights and both biases of an `RBM` or a sampler's model, without copying."""
    return [model.weights, model.visible_bias, model.hidden_bias]


def has_diverged(model: Any) -> bool:
    """Say whether a parameter of an `RBM` or a sampler's RBM is too large, or not a number."""
    return not all(-MAX_PARAMETER <= p.min() <= p.max() <= MAX_PARAMETER for p in parameters(model))


def as_rbm(model: Any) -> RBM:
    """Accept an `RBM` or a fitted ``BernoulliRBM``."""
    if isinstance(model, RBM):
        return model
    if hasattr(model, "intercept_visible_"):
        return RBM.from_sklearn(model)
    raise InputError(
        f"The model must be a logz.RBM, not {type(model).__name__}. Use "
        "logz.RBM(weights, visible_bias, hidden_bias), or logz.load_model(path)."
    )


def _parameter(value: Any, name: str) -> np.ndarray:
    if hasattr(value, "detach"):  # torch; NumPy has no bfloat16
        value = value.detach().cpu()
        value = (value.float() if value.element_size() == 2 else value).numpy()
    try:
        array = np.array(value, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind in "biu" or array.dtype.char == "g":  # nothing computes in long double
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    if array.dtype.kind != "f":
        raise InputError(f"{name} must hold real numbers, not values of {array.dtype}.")
    if not np.isfinite(array).all():
        raise InputError(
            f"{name} has NaN or infinite values. If training diverged, lower the learning rate."
        )
    array.flags.writeable = False
    return array


def _names(columns: Any, count: int) -> Names:
    if np.shape(columns) != (count,):
        raise InputError(f"columns must be a list of {count} names, one for each visible unit.")
    return tuple(str(name).strip() for name in columns)


def _vector(array: np.ndarray) -> np.ndarray:
    """Flatten the row or column that MATLAB makes of a bias."""
    return array.reshape(-1) if array.size == max(array.shape, default=1) else array
