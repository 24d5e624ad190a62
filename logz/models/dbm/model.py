"""The deep Boltzmann machine that users hold: checked and immutable."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from logz.checks import DRAWS, whole
from logz.diagnostics import InputError
from logz.models.arguments import names, parameter
from logz.models.base import Model
from logz.models.dbm.coding import DeepCoding, axes_of
from logz.models.rbm.arguments import linear
from logz.models.rbm.model import RBM
from logz.models.visible import Visible
from logz.rows.columns import Names
from logz.rows.units import Units

if TYPE_CHECKING:
    from logz.models.dbm.posterior import Clamped


class DBM(Model):
    """A deep Boltzmann machine of 0/1 units (Salakhutdinov and Hinton 2012).

    With the rows as layer ``h_0``, it has ``log q = Σ_n b_n·h_n + Σ_n h_{n−1} W_n h_n``. The
    parameters are copied, keep their precision, and are read-only.

    Parameters
    ----------
    weights : sequence of array_like
        At least two matrices, from the visible layer up. The first is visible × first hidden.
    biases : sequence of array_like
        One for each layer, the visible first.
    columns : sequence of str, optional
        The names of the visible units. Rows that name their columns are then matched by name.

    Attributes
    ----------
    weights, biases : tuple of numpy.ndarray
    n_visible : int
    n_hidden : tuple of int
    columns : tuple of str or None

    Raises
    ------
    InputError
        If the shapes do not fit together, or a value is not finite.
    """

    levels = 2
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    n_visible: int
    n_hidden: tuple[int, ...]
    columns: Names | None

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        *,
        columns: Sequence[str] | None = None,
    ) -> None:
        matrices, vectors = ([*each] if np.iterable(each) else [] for each in (weights, biases))
        if len(matrices) < 2 or len(vectors) != len(matrices) + 1:
            raise InputError(
                "A DBM needs a list of at least two weight matrices, and a list of one more bias: "
                "logz.DBM([w1, w2], [b0, b1, b2]). With one hidden layer, use logz.RBM."
            )
        layers = [_layer(n, each, *vectors[n - 1 : n + 1]) for n, each in enumerate(matrices, 1)]
        n_visible = len(layers[0][1])
        vars(self).update(
            weights=tuple(each[0] for each in layers),
            biases=(layers[0][1], *(each[2] for each in layers)),
            n_visible=n_visible,
            n_hidden=tuple(len(each[2]) for each in layers),
            columns=None if columns is None else names(columns, n_visible),
        )

    def __setattr__(self, name: str, value: Any) -> None:
        # Trackers and estimates keep the model that they were given, so it must stay as it was.
        raise AttributeError(f"A DBM's {name} cannot be changed. Make a new logz.DBM.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in self.parameters().values():
            array.flags.writeable = False  # NumPy's copies are writeable

    def __repr__(self) -> str:
        return f"<DBM: {form_of(self)}>"

    def parameters(self) -> dict[str, np.ndarray]:
        """Return ``weights_1``, ``weights_2`` and so on, and ``bias_0``, ``bias_1`` and so on."""
        return dict(zip(axes_of(len(self.weights)), self.weights + self.biases, strict=True))

    def rebuild(self, parameters: Mapping[str, Any]) -> Self:
        """Return a machine with other parameters, and the same columns."""
        return type(self)(*lists_of(parameters), columns=self.columns)

    def log_q(self, states: ArrayLike, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
        """Return each row's log-likelihood plus log Z, with the hidden layers summed out.

        That is exact if the odd or the even hidden layers have at most ten units. Otherwise it is
        the logarithm of an unbiased estimate, by annealing from the mean-field solution, and so
        on average a little low.

        Parameters
        ----------
        states : array_like of shape (rows, visible)
        draws : int
            The sweeps of annealing for each row. What it falls short by shrinks in proportion.
        seed : int
        """
        rows, rng = _rows(self, states), np.random.default_rng([whole(seed, "seed", 0), 8])
        return _clamped(self).log_q(rows, whole(draws, "draws"), rng)

    def mean_field_log_q(self, rows: ArrayLike) -> np.ndarray:
        """Return the mean-field lower bound on each row's `log_q`, which tracking uses.

        The odd hidden layers are independent in it, and the even ones are summed out. It is a mean
        over draws of the former, so it is a bound on average, and one row's may be too high.
        """
        return _clamped(self).bound(_rows(self, rows))

    def hidden_probabilities(self, rows: ArrayLike) -> list[np.ndarray]:
        """Return the mean-field ``p(h = 1 | row)`` of each hidden layer, as (rows, units)."""
        rows, places = _rows(self, rows), coding_of(self).places
        even, odd = _clamped(self).means(rows)
        sides = np.hstack([rows, even]), odd
        return [sides[n % 2][:, place] for n, place in enumerate(places) if n]

    def exact_log_z(self) -> float:
        """Return log Z by summing over the odd or the even layers, which may have 32 units."""
        return bipartite(self).exact_log_z()

    def move(self, states: Any, rng: Any) -> NoReturn:
        """Refuse: the state of a chain has hidden layers too, so a row alone cannot be moved."""
        raise InputError("A chain of a DBM needs its hidden layers too. Use logz.sample(model).")

    def reference(self, rows: Any) -> NoReturn:
        """Refuse, as `move` does."""
        self.move(rows, None)


def _layer(number: int, weights: Any, below: Any, above: Any) -> list[np.ndarray]:
    given = {f"weights_{number}": weights, f"bias_{number - 1}": below, f"bias_{number}": above}
    weights, below, above = arrays = [parameter(value, name) for name, value in given.items()]
    try:
        return linear(weights, below, above, potts=False)
    except InputError:
        shapes = ", ".join(str(each.shape) for each in arrays)
        raise InputError(
            f"weights_{number} must be a matrix from the layer of bias_{number - 1} to that of "
            f"bias_{number}, but the three have the shapes {shapes}."
        ) from None


def lists_of(parameters: Mapping[str, Any]) -> tuple[list[Any], list[Any]]:
    """Return the weights and the biases among named parameters, each from the visible layer up."""
    depth = len(parameters) // 2
    arrays = [parameters[name] for name in axes_of(depth)]
    return arrays[:depth], arrays[depth:]


def coding_of(model: DBM) -> DeepCoding:
    """Return how its layers make up one RBM."""
    return DeepCoding(sizes=(model.n_visible, *model.n_hidden))


def bipartite(model: DBM) -> RBM:
    """Return the RBM between its even and its odd layers, which has its partition function."""
    return RBM(*coding_of(model).folded(model.parameters())[:3], visible="binary")


def form_of(model: DBM) -> str:
    """Word its sizes."""
    return "-".join(map(str, coding_of(model).sizes))


def visible_of(model: DBM) -> Visible:
    """Return the rows that it takes."""
    return Visible(Units(), model.n_visible, model.columns)


def _rows(model: DBM, data: Any) -> np.ndarray:
    return visible_of(model).rows(data, "the data")


def _clamped(model: DBM) -> "Clamped":
    from logz.models.dbm.posterior import Clamped  # slow to import

    return Clamped(coding_of(model).folded(model.parameters()), model.n_visible)
