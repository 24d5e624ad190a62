"""A pairwise model of any kind of unit, as tables over the numbers of its states."""

from typing import NamedTuple, Self

import numpy as np

from logz.models.base import MAX_PARAMETER

# The value of each state of a two-valued unit. A Potts unit's rows hold the numbers themselves.
VALUES = {"binary": np.array([0, 1], np.uint8), "spin": np.array([-1, 1], np.int8)}
_CELLS = 2**22  # of the states that are scored at a time


def numbers_of(rows: np.ndarray, units: str) -> np.ndarray:
    """Return checked rows as the numbers of their states."""
    return (np.asarray(rows) > 0).view(np.uint8) if units == "spin" else np.asarray(rows)


def rows_of(numbers: np.ndarray, units: str) -> np.ndarray:
    """Return the rows that have these states."""
    return VALUES[units][numbers] if units == "spin" else numbers


def out_of_range(values: np.ndarray) -> bool:
    """Say whether a parameter is NaN or too large to sample. One of −inf only forbids a state."""
    if (least := values.min(initial=0)) == -np.inf:
        least = values.min(initial=0, where=values != -np.inf)
    return not -MAX_PARAMETER <= least <= values.max(initial=0) <= MAX_PARAMETER


class Tables(NamedTuple):
    """``log q(s) = Σ_i fields[i, s_i] + Σ_n blocks[n, s_i, s_j]``, with ``(i, j) = pairs[n]``.

    The pairs are sorted, and each has ``i < j``. An entry may be −inf.
    """

    pairs: np.ndarray
    blocks: np.ndarray
    fields: np.ndarray

    @classmethod
    def of(cls, units: str, pairs: np.ndarray, couplings: np.ndarray, fields: np.ndarray) -> Self:
        """Return a model's tables. If most of its pairs are not coupled, those are left out."""
        from logz.kernels.pairwise.pairs import coupled  # slow to import

        used = coupled(couplings.reshape(len(pairs), fields[0].size ** 2))
        if used.sum() < len(pairs) / 2:
            pairs, couplings = pairs[used], couplings[used]
        if units in VALUES:
            values = VALUES[units]
            couplings, fields = _times(couplings, np.outer(values, values)), _times(fields, values)
        return cls(pairs, couplings, fields)

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return log q of each row of checked numbers, summed in float64."""
        from logz.kernels.pairwise.pairs import add_couplings, field_sums

        totals, size = field_sums(self.fields, states), min(_CELLS // len(self.fields) + 16, 2048)
        for start in range(0, len(states) if len(self.pairs) else 0, size):
            some = np.ascontiguousarray(states[start:][:size].T)
            add_couplings(some, self.pairs, self.blocks, totals[start:][:size])
        return totals

    def given(self, states: np.ndarray, known: np.ndarray) -> tuple[Self, float]:
        """Return the tables of the other sites, and the rest of log q, if some sites are known."""
        (first, second), fields = self.pairs.T, self.fields.astype(float)
        left, right = known[first], known[second]
        rows, columns = np.flatnonzero(left), np.flatnonzero(right & ~left)
        np.add.at(fields, second[rows], self.blocks[rows, states[first[rows]]])
        np.add.at(fields, first[columns], self.blocks[columns, :, states[second[columns]]])
        free, renumbered = ~(left | right), (np.cumsum(~known) - 1).astype(self.pairs.dtype)
        rest = type(self)(renumbered[self.pairs[free]], self.blocks[free], fields[~known])
        return rest, float(fields[known, states[known]].sum())


def _times(parameters: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return their outer product, in which 0 times −inf is 0."""
    table = np.zeros((len(parameters), *values.shape), parameters.dtype)
    table[:, values != 0] = parameters[:, None] * values[values != 0]
    return table
