"""A pairwise model as the samplers work on it: in float32, over the numbers of its states."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from logz.kernels.pairwise import sweeps
from logz.kernels.pairwise.layout import Layout, potts_layout, spin_layout
from logz.models.base import IMPOSSIBLE, Model, Reference
from logz.models.pairwise.tables import VALUES, Tables

_SURELY = 45.0  # nats; the kernels never draw a state that is so much less likely than another
_RUN = 4  # sites over which a state must hold itself, if its runs are to be slow to form


@dataclass(eq=False)
class CompiledPairwise(Model):
    """The parameters of a `Pairwise`. Training changes them in place, and then calls `changed`.

    Attributes
    ----------
    allowed : ndarray of bool, of shape (site, state)
    forbids : bool
        Whether a coupling is −inf.
    """

    units: str
    pairs: np.ndarray
    couplings: np.ndarray
    fields: np.ndarray
    constant: float | None
    allowed: np.ndarray
    forbids: bool

    def __post_init__(self) -> None:
        self.levels: int = self.allowed.shape[1]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # replicas on threads only read it, and it may be large

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def changed(self) -> None:
        """Note that the parameters were written to."""
        for name in "tables", "softened", "layout", "_potts_layout":
            vars(self).pop(name, None)

    @cached_property
    def tables(self) -> Tables:
        """Its tables, without the constant."""
        return Tables.of(self.units, self.pairs, self.couplings, self.fields)

    @cached_property
    def softened(self) -> Tables:
        """Its tables with a finite penalty for each forbidden pair, so that chains can anneal.

        The penalty outweighs all that one site can gain, so a sweep at β = 1 breaks no constraint.
        """
        if not self.forbids:
            return self.tables
        pairs, blocks, fields = self.tables
        barred = np.isinf(blocks)
        blocks = np.where(barred, 0, blocks)
        gains = np.ptp(np.where(self.allowed, fields, 0), axis=1).astype(float)
        np.add.at(gains, pairs, np.ptp(blocks, axis=(1, 2))[:, None])
        barred &= self.allowed[pairs[:, 0], :, None] & self.allowed[pairs[:, 1], None, :]
        blocks[barred] = -gains.max() - _SURELY
        return Tables(pairs, blocks, fields)

    @property
    def as_spins(self) -> bool:
        """Whether the kernel of two-valued sites serves it."""
        return are_spins(self.allowed)

    @cached_property
    def layout(self) -> Layout:
        """The softened tables and the constant, as the sweeps read them."""
        pairs, blocks, fields = self.softened
        layout = (spin_layout if self.as_spins else potts_layout)(pairs, blocks, fields[None])
        return layout._replace(constants=layout.constants + (self.constant or 0.0))

    @cached_property
    def _potts_layout(self) -> Layout:
        pairs, blocks, fields = self.softened
        return potts_layout(pairs, blocks, fields[None]) if self.as_spins else self.layout

    def uncoupled_layout(self, fields: np.ndarray) -> Layout:
        """Return the layout of models with no couplings, from fields as (model, site, state)."""
        blocks = np.zeros((0, self.levels, self.levels), np.float32)
        return (spin_layout if self.as_spins else potts_layout)(self.pairs[:0], blocks, fields)

    def parameters(self) -> dict[str, np.ndarray]:
        given = {} if self.constant is None else {"constant": np.array(self.constant)}
        return {"pair_couplings": self.couplings, "fields": self.fields} | given

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        couplings, fields = (np.asarray(parameters[n], "f4") for n in ("pair_couplings", "fields"))
        constant = None if self.constant is None else float(parameters["constant"])
        return replace(self, couplings=couplings, fields=fields, constant=constant)

    def interpolate(self, other: Self, fraction: float) -> Self:
        goal, between = other.parameters(), {}
        for name, value in self.parameters().items():
            with np.errstate(invalid="ignore"):  # both are −inf at the same places
                between[name] = moved = np.asarray(goal[name] - value)
                moved *= fraction
                moved += value
            if self.forbids or name == "fields":
                moved[np.isinf(value)] = -np.inf
        return self.rebuild(between)

    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return log q. It is finite, but has the term `IMPOSSIBLE` if the state is forbidden."""
        return self.soft_log_q(states) + self.barrier(states)

    def soft_log_q(self, states: np.ndarray) -> np.ndarray:
        """Return log q under the softened tables."""
        log_q = self.softened.log_q(states) + (self.constant or 0.0)
        return np.where(np.isinf(log_q), IMPOSSIBLE, log_q)  # for data, in a state that is lacking

    def barrier(self, states: np.ndarray) -> Any:
        """Return what `log_q` has beyond `soft_log_q`."""
        return np.where(np.isinf(self.tables.log_q(states)), IMPOSSIBLE, 0) if self.forbids else 0.0

    def local_fields(self, states: np.ndarray) -> np.ndarray:
        """Return the logits of each site's states given the others, as (row, site, state)."""
        return sweeps.local_fields(states, self._potts_layout, self.levels)

    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.gibbs(states, rng, 1)

    def gibbs(self, states: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return the states after so many sweeps."""
        start = self.uncoupled_layout(np.zeros((1, *self.allowed.shape)))
        for done in range(0, count, 64):  # the kernel reports on every sweep
            ones = np.ones((min(count - done, 64), 1))
            states = sweeps.sweep(states, start, self.layout, self.levels, ones, rng)[0]
        return states

    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return independent sites, whose frequencies are the rows' with one more of each state.

        A state that holds itself in a run, as gaps do, is raised towards even odds. A run then
        weighs about as much as what it replaces all along the path, so none has to nucleate late.
        """
        counts = self._counts(rows)
        if rows is not None:
            staying = softmax(self.local_fields(self.runs()), axis=2).diagonal(0, 0, 2)
            others = counts.sum(axis=1, keepdims=True) - counts
            counts = np.maximum(counts, others * staying**_RUN)
        return self._independent(counts)

    def plain_reference(self, rows: np.ndarray | None) -> Reference:
        """Return the same with no state raised, which does not depend on the parameters."""
        return self._independent(self._counts(rows))

    def _counts(self, rows: np.ndarray | None) -> np.ndarray:
        counts = np.ones(self.allowed.shape)
        if rows is not None:
            counts += np.stack([np.count_nonzero(rows == n, axis=0) for n in range(self.levels)], 1)
        return counts

    def runs(self) -> np.ndarray:
        """Return the rows that repeat one state. Gaps, for one, can make such a row a mode."""
        return np.arange(self.levels, dtype=np.uint8)[:, None].repeat(len(self.fields), 1)

    def _independent(self, counts: np.ndarray) -> Reference:
        """Return independent sites whose frequencies go as these positive counts."""
        logits = np.where(self.allowed, np.log(counts), -np.inf)
        logits -= np.logaddexp.reduce(logits, axis=1, keepdims=True)
        if self.units in VALUES:
            logits = np.diff(logits)[:, 0] / np.ptp(VALUES[self.units])
        start = replace(
            self,
            pairs=self.pairs[:0],
            couplings=self.couplings[:0].copy(),
            fields=logits.astype(np.float32),
            constant=None if self.constant is None else 0.0,
            forbids=False,
        )
        log_z = np.logaddexp.reduce(start.tables.fields.astype(float), axis=1).sum()
        return Reference(start, float(log_z), partial(_draw, start))


def are_spins(allowed: np.ndarray) -> bool:
    """Say whether every site has exactly two states, from those allowed as (site, state)."""
    return allowed.shape[1] == 2 and bool(allowed.all())


def _draw(independent: CompiledPairwise, count: int, rng: np.random.Generator) -> np.ndarray:
    return independent.move(np.zeros((count, len(independent.fields)), np.uint8), rng)
