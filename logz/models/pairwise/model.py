"""The pairwise model that users hold: checked and immutable."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import ArrayLike

from logz.checks import fits, one_of, whole
from logz.diagnostics import InputError
from logz.models.arguments import names, parameter
from logz.models.base import Model, Reference
from logz.models.pairwise.arguments import checked_couplings, checked_fields, zero_fields
from logz.models.pairwise.tables import Tables, numbers_of, rows_of
from logz.models.visible import Visible
from logz.rows.columns import Alphabet, Names
from logz.rows.units import Units, checked_alphabet

if TYPE_CHECKING:
    from logz.models.pairwise.compiled import CompiledPairwise

UNITS = "potts", "spin", "binary"


class Pairwise(Model):
    """A Boltzmann machine with no hidden units: a Potts model, an Ising model or a random field.

    For Potts units, ``log q(s) = Σ_i h_i(s_i) + Σ_{i<j} J_ij(s_i, s_j)``, and for two-valued ones
    ``log q(s) = Σ_i h_i s_i + Σ_{i<j} J_ij s_i s_j``. The parameters are copied, keep their
    precision, and are read-only. Except with spins, a field of −inf marks a state that a site
    lacks, and a coupling of −inf a pair of states that is forbidden.

    Parameters
    ----------
    couplings : array_like of shape (site, state, site, state) or (site, site), or sparse matrix
        J, which is symmetric and 0 on the diagonal. With `pairs`, those of each pair alone, as
        (pair, state, state) or (pair,).
    fields : array_like of shape (site, state) or (site,), optional
        By default they are 0. They are needed with `pairs`, which do not show the number of sites.
    units : {"potts", "spin", "binary"}
        Rows hold the numbers of states, from 0; −1 and 1; or 0 and 1.
    pairs : array_like of shape (pair, 2), optional
        The sites that are coupled, counting from 0, with each pair once.
    constant : float, optional
        Added to log q and so to log Z.
    alphabet : str or sequence, optional
        The labels of Potts states: letters, a list, or a list for each site.
    columns : sequence of str, optional
        The names of the sites. Rows that name their columns are then matched by name.
    positions : sequence of int, optional
        The number of each site's residue in the protein that the alignment was built around.
    target : str, optional
        That protein's letter at each site.
    frequencies : array_like of shape (site, state), optional
        Those of the states in the training rows. `contacts` weighs the couplings by them.

    Attributes
    ----------
    couplings, fields : numpy.ndarray
        `couplings` is built when it is read. It is a SciPy sparse array for two-valued units whose
        graph lacks some pairs.
    pairs, pair_couplings : numpy.ndarray
        The graph, with ``i < j`` and in order, and each pair's couplings. A dense array of
        couplings gives every pair.
    n_visible : int
        The number of sites.
    units, constant, alphabet, columns, positions, target, frequencies
        As given.

    Raises
    ------
    InputError
        If the shapes do not fit together, the couplings are not symmetric, or a value is NaN.
    """

    def __init__(
        self,
        couplings: Any,
        fields: ArrayLike | None = None,
        units: str = "potts",
        *,
        pairs: ArrayLike | None = None,
        constant: float | None = None,
        alphabet: str | Sequence[Any] | None = None,
        columns: Sequence[str] | None = None,
        positions: Sequence[int] | None = None,
        target: str | None = None,
        frequencies: ArrayLike | None = None,
    ) -> None:
        self.units = one_of(units, "units", UNITS)
        fields = zero_fields(couplings, pairs, units) if fields is None else fields
        self.fields = checked_fields(fields, units)
        self.pairs, self.pair_couplings = checked_couplings(
            couplings, pairs, self.fields.shape, units
        )
        self.n_visible = sites = len(self.fields)
        self.levels: int = self.fields.shape[1] if units == "potts" else 2
        self.constant = None if constant is None else _constant(constant)
        if alphabet is not None and units != "potts":
            raise InputError("Only Potts units have an alphabet.")
        self.alphabet: Alphabet | None = (
            None if alphabet is None else checked_alphabet(alphabet, sites, self.levels)
        )
        self.columns: Names | None = None if columns is None else names(columns, sites)
        self.positions = None if positions is None else _positions(positions, sites)
        if not (target is None or (isinstance(target, str) and len(target) == sites)):
            raise InputError(f"target must be a string of {sites} letters, one for each site.")
        self.target = target
        self.frequencies = None if frequencies is None else parameter(frequencies, "frequencies")
        if self.frequencies is not None and not (
            self.frequencies.shape == (sites, self.levels) and self.frequencies.min() >= 0
        ):
            raise InputError(f"frequencies must be {sites} × {self.levels} numbers of at least 0.")

    def __setattr__(self, name: str, value: Any) -> None:
        # Trackers and estimates keep the model that they were given, so it must stay as it was.
        if name in vars(self) or name == "couplings":
            raise AttributeError(f"A model's {name} cannot be changed. Make a new logz.Pairwise.")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for array in self.pairs, self.pair_couplings, self.fields:
            array.flags.writeable = False  # NumPy's copies are writeable

    def __repr__(self) -> str:
        return f"<Pairwise: {form_of(self)}, {self.pair_couplings.dtype}>"

    @property
    def couplings(self) -> Any:
        """J, as (site, state, site, state) or (site, site)."""
        (first, second), values, sites = self.pairs.T, self.pair_couplings, self.n_visible
        if self.units != "potts" and 2 * len(values) < sites * (sites - 1):
            ends = np.append(first, second), np.append(second, first)
            return scipy.sparse.csr_array((np.tile(values, 2), ends), (sites, sites))
        fits(self.fields.size**2 * values.itemsize, "Unlike pair_couplings, the dense couplings")
        dense = np.zeros(self.fields.shape * 2, values.dtype)
        by_sites = np.moveaxis(dense, self.fields.ndim, 1)
        by_sites[first, second] = values
        by_sites[second, first] = values.swapaxes(1, -1) if self.units == "potts" else values
        dense.flags.writeable = False
        return dense

    def parameters(self) -> dict[str, np.ndarray]:
        """Return `pair_couplings`, `fields` and any `constant`, by name."""
        given = {} if self.constant is None else {"constant": np.array(self.constant)}
        return {"pair_couplings": self.pair_couplings, "fields": self.fields} | given

    def rebuild(self, parameters: Mapping[str, Any]) -> Self:
        """Return a model with other parameters, and the same graph, units and names."""
        rebuilt, constant = copy.copy(self), parameters.get("constant")
        for name in "pair_couplings", "fields":
            array = parameter(parameters[name], name, forbidding=self.units != "spin")
            if array.shape != (shape := getattr(self, name).shape):
                raise InputError(f"{name} must have shape {shape}, not {array.shape}.")
            vars(rebuilt)[name] = array
        vars(rebuilt)["constant"] = None if constant is None else _constant(constant)
        return rebuilt

    def log_q(self, states: ArrayLike) -> np.ndarray:
        """Return the unnormalised log probability of each row; −inf if it is forbidden."""
        return tables_of(self).log_q(self._numbers(states)) + (self.constant or 0.0)

    def move(self, states: ArrayLike, rng: np.random.Generator) -> np.ndarray:
        """Return each row after one sweep of single-site Gibbs sampling."""
        return self.gibbs(states, 1, rng)

    def gibbs(
        self, states: ArrayLike, sweeps: int = 1, seed: int | np.random.Generator | None = None
    ) -> np.ndarray:
        """Run single-site Gibbs sampling from each row, and return the new rows."""
        numbers, sweeps = self._numbers(states), whole(sweeps, "sweeps", 0)
        moved = compiled_of(self).gibbs(numbers, np.random.default_rng(seed), sweeps)
        return rows_of(moved if sweeps else moved.copy(), self.units)

    def reference(self, rows: ArrayLike | None) -> Reference:
        """Return independent sites, with the rows' frequencies or else uniform."""
        numbers = None if rows is None else self._numbers(rows)
        start, log_z, draw = compiled_of(self).reference(numbers)
        model = public_of(start, labels_of(self))
        return Reference(model, log_z, lambda count, rng: rows_of(draw(count, rng), self.units))

    def exact_log_z(self) -> float:
        """Return log Z by variable elimination, if the graph is thin enough."""
        from logz.models.pairwise.elimination import log_z_of

        return log_z_of(tables_of(self)) + (self.constant or 0.0)

    @cached_property
    def _tables(self) -> Tables:
        arrays = self.pair_couplings, self.fields  # numba has no float16
        wide = (each.astype(np.promote_types(each.dtype, "f4"), copy=False) for each in arrays)
        return Tables.of(self.units, self.pairs, *wide)

    def _numbers(self, states: ArrayLike) -> np.ndarray:
        return numbers_of(visible_of(self).rows(states, "states"), self.units)


def compiled_of(model: Pairwise) -> "CompiledPairwise":
    """Return it as the samplers work on it. It shares any parameters that are float32."""
    from logz.models.pairwise.compiled import CompiledPairwise  # slow to import

    couplings, fields = (np.asarray(each, "f4") for each in (model.pair_couplings, model.fields))
    allowed, forbids = np.isfinite(tables_of(model).fields), couplings.min(initial=0) == -np.inf
    rest = model.constant, allowed, bool(forbids)
    return CompiledPairwise(model.units, model.pairs, couplings, fields, *rest)


def public_of(model: "CompiledPairwise", labels: Mapping[str, Any]) -> Pairwise:
    """Return a copy of a compiled model that users may keep."""
    given = {"pairs": model.pairs, "constant": model.constant, **labels}
    return Pairwise(model.couplings, model.fields, model.units, **given)


def labels_of(model: Pairwise) -> dict[str, Any]:
    """Return what it knows of its states and its residues."""
    return {
        name: getattr(model, name) for name in ("alphabet", "positions", "target", "frequencies")
    }


def tables_of(model: Pairwise) -> Tables:
    """Return it as tables over the numbers of its states, without its constant."""
    return model._tables


def visible_of(model: Pairwise) -> Visible:
    """Return the rows that it takes."""
    units = Units(model.units, model.levels * (model.units == "potts"), model.alphabet)
    return Visible(units, model.n_visible, model.columns)


def form_of(model: Pairwise) -> str:
    """Word its sizes and kind of unit."""
    kind = f"{model.levels}-state Potts" if model.units == "potts" else model.units
    return f"{model.n_visible:,} {kind} sites, {len(model.pairs):,} pairs"


def _constant(value: Any) -> float:
    if (array := parameter(value, "constant")).shape:
        raise InputError(f"constant must be a number, not an array of shape {array.shape}.")
    return float(array)


def _positions(given: Any, sites: int) -> tuple[int, ...]:
    array = np.asarray(given)
    if array.shape != (sites,) or array.dtype.kind not in "iu" or len({*array.tolist()}) < sites:
        raise InputError(f"positions must be {sites} different whole numbers, one for each site.")
    return tuple(array.tolist())
