"""Single-site Gibbs sweeps at ``log q_t = (1 − t) log q_start + t log q_end``.

Both ends are pairwise models, so one kernel serves tempering from independent sites, the way from
one trained model to the next, and plain sampling. A site's field is summed over the neighbours that
this sweep has visited, and then over the rest. The first sum, at the state that is drawn, counts
each pair once, so ``log q_end − log q_start`` after each sweep costs no further pass.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy import ascontiguousarray as contiguous

from logz.kernels import functions
from logz.kernels.compiler import (
    DoubleRows,
    Floats,
    Integer,
    Integers,
    Kernel,
    Panels,
    Real,
    States,
    scratch,
)
from logz.kernels.functions import require
from logz.kernels.pairwise.layout import WIDTH, Layout
from logz.kernels.potts import odds_of
from logz.kernels.rowwise import LOG2_E, Random, odds_against
from logz.kernels.sharing import share
from logz.kernels.vectors import (
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    LANES,
    Array,
    Value,
    Variable,
    constant,
    fma,
    loop,
    minimum,
    select,
    when,
)
from logz.numerics.progress import swept

_SPIN_LANES = 2 * LANES  # chains; two vectors hide some of the wait for the site before
_BLOCK = 16 * LANES  # Potts chains that go site by site together, while its couplings are in cache
_SUMMED = 16  # sites whose terms of log q are added in float32
_CALL_COST = 1e8  # nanoseconds in one kernel call, after which Python can see a Ctrl-C


class _End(NamedTuple):
    """The arrays of a `Layout`, inside a kernel."""

    fields: Array
    bounds: Array
    neighbours: Array
    couplings: Array

    def slots(self, site: Value, later: int) -> Iterator[Value]:
        """Loop over the slots of a site's earlier neighbours, or of its later ones."""
        return loop(self.bounds[2 * site + later], self.bounds[2 * site + later + 1])


def _positions(positions: Array, sweep: Value, first: Value, count: int, out: Array) -> None:
    """Write the position of so many chains, of which there may be one for all."""
    for lane in loop(0, count):
        out[lane] = positions.row(sweep)[minimum(first + lane, positions.shape[1] - 1)].to(F32)


@Kernel
def _spin_sweeps(
    states: States,
    start_fields: Panels,
    start_bounds: Integers,
    start_neighbours: Integers,
    start_couplings: Floats,
    end_fields: Panels,
    end_bounds: Integers,
    end_neighbours: Integers,
    end_couplings: Floats,
    levels: Integer,
    component: Integers,
    positions: DoubleRows,
    seed: Real,
    out: DoubleRows,
    start: Integer,
    stop: Integer,
) -> None:
    """Each lane is a chain."""
    ends = [
        _End(start_fields, start_bounds, start_neighbours, start_couplings),
        _End(end_fields, end_bounds, end_neighbours, end_couplings),
    ]
    lanes, sites, random = _SPIN_LANES, states.shape[1], Random(seed)
    several = start_fields.shape[0] > 1
    spins, own = scratch(sites * lanes, I8), scratch(select(several, sites * lanes, 0), F32)
    room, sums = scratch(constant(lanes), F32), scratch(constant(lanes), F64)
    for first in loop(start, stop, lanes):
        random.start(first // lanes)
        count = minimum(stop - first, lanes)
        for lane in loop(0, lanes):
            row = minimum(first + lane, stop - 1)
            for site in loop(0, sites):
                spins[site * lanes + lane] = 2 * states.row(row)[site] - 1
            with when(several):
                for site in loop(0, sites):
                    own[site * lanes + lane] = start_fields[component[row] * sites + site]
        for sweep in loop(0, out.shape[0]):
            _positions(positions, sweep, first, lanes, room)
            late = room.load(0, lanes=lanes) * (-2 * LOG2_E)
            sums.store(0, constant(0.0, F64, lanes))
            for some in loop(0, sites, _SUMMED):
                gap = Variable(constant(0.0, F32, lanes))
                for site in loop(some, minimum(some + _SUMMED, sites)):
                    fields = [Variable(each.fields[site].spread(lanes)) for each in ends]
                    with when(several):
                        fields[0].set(own.load(site * lanes, lanes=lanes))
                    _add_spins(fields, ends, site, 0, spins)
                    visited = fields[1] - fields[0]
                    _add_spins(fields, ends, site, 1, spins)
                    power = fma(fields[1] - fields[0], late, fields[0] * (-2 * LOG2_E))
                    uniform = ((random.bits().join(random.bits()) >> 8) | 1).to(F32)
                    up = fma(uniform, odds_against(power), uniform) < 2.0**24
                    spins.store(site * lanes, select(up, constant(1, I8), -1))
                    gap.set(gap + select(up, visited, 0.0 - visited))
                sums.store(0, sums.load(0, lanes=lanes) + gap.to(F64))
            for lane in loop(0, count):
                out.row(sweep)[first + lane] = sums[lane]
        for lane in loop(0, count):
            for site in loop(0, sites):
                states.row(first + lane)[site] = (spins[site * lanes + lane] > 0).to(I8)


def _add_spins(
    fields: list[Variable], ends: list[_End], site: Value, later: int, spins: Array
) -> None:
    for field, end in zip(fields, ends, strict=True):
        for slot in end.slots(site, later):
            neighbour = spins.load(end.neighbours[slot] * field.lanes, lanes=field.lanes)
            field.set(fma(neighbour.to(F32), end.couplings[slot], field))


@Kernel
def _potts_sweeps(
    states: States,
    start_fields: Panels,
    start_bounds: Integers,
    start_neighbours: Integers,
    start_couplings: Floats,
    end_fields: Panels,
    end_bounds: Integers,
    end_neighbours: Integers,
    end_couplings: Floats,
    levels: Integer,
    component: Integers,
    positions: DoubleRows,
    seed: Real,
    out: DoubleRows,
    start: Integer,
    stop: Integer,
) -> None:
    """Lanes hold a site's states while its field is summed, and chains while it is drawn."""
    ends = [
        _End(start_fields, start_bounds, start_neighbours, start_couplings),
        _End(end_fields, end_bounds, end_neighbours, end_couplings),
    ]
    sites, width, random = states.shape[1], end_fields.shape[2], Random(seed)
    # For each group of chains, and each site: where its state's row starts, in pairs of floats.
    offsets = scratch(sites * _BLOCK, I16)
    generators, late = scratch(constant(4 * _BLOCK), I32), scratch(constant(_BLOCK), F32)
    own, sums = scratch(constant(_BLOCK), I64), scratch(constant(_BLOCK), F64)
    logits, visited = scratch(width * LANES, F32), scratch(width * LANES, F32)
    drawn = scratch(constant(LANES), I32)
    for first in loop(start, stop, _BLOCK):
        count = minimum(stop - first, _BLOCK)
        for group in loop(0, count, LANES):
            random.start((first + group) // LANES)
            random.save(generators + 4 * group)
            for lane in loop(0, LANES):
                row = minimum(first + group + lane, stop - 1)
                own[group + lane] = component[row] * sites * width
                for site in loop(0, sites):
                    offset = states.row(row)[site].to(I64) * (width // 2)
                    offsets[group * sites + site * LANES + lane] = offset.to(I16)
        for sweep in loop(0, out.shape[0]):
            for group in loop(0, count, LANES):
                _positions(positions, sweep, first + group, LANES, late + group)
                sums.store(group, constant(0.0, F64, LANES))
            for site in loop(0, sites):
                for group in loop(0, count, LANES):
                    chains = offsets + group * sites, own + group, late + group
                    _potts_logits(ends, site, levels, *chains, logits, visited)
                    random.load(generators + 4 * group)
                    drawn.store(0, state := _categories(logits, levels, random))
                    random.save(generators + 4 * group)
                    chains[0].store(site * LANES, (state * (width // 2).to(I32)).to(I16))
                    for lane in loop(0, LANES):
                        sums[group + lane] += visited[lane * width + drawn[lane].to(I64)].to(F64)
            for lane in loop(0, count):
                out.row(sweep)[first + lane] = sums[lane]
        for chain in loop(0, count):
            mine = offsets + (chain - chain % LANES) * sites + chain % LANES
            for site in loop(0, sites):
                state = mine[site * LANES].to(I32) // (width // 2).to(I32)
                states.row(first + chain)[site] = state.to(I8)


def _potts_logits(
    ends: list[_End],
    site: Value,
    levels: Value,
    offsets: Array,
    own: Array,
    late: Array,
    logits: Array,
    visited: Array,
) -> None:
    """Write a group's logits as (state, chain), and its terms of the gap as (chain, state)."""
    width, chains = ends[1].fields.shape[2], range(WIDTH)

    def add(fields: list[Variable], end: _End, later: int, lane: Value, state: Value) -> None:
        for slot in end.slots(site, later):
            rows = Array((end.couplings + (slot * levels * width + state)).pointer, F64)
            neighbour = offsets + (end.neighbours[slot] * LANES + lane)
            for chain, field in enumerate(fields):
                row = Array((rows + neighbour[chain]).pointer, F32)
                field.set(field + row.load(0, lanes=WIDTH))

    for lane in loop(0, LANES, WIDTH):
        for state in loop(0, width, WIDTH):
            at = site * width + state
            gaps = [visited + ((lane + chain) * width + state) for chain in chains]
            spare = [logits + ((state + chain) * LANES + lane) for chain in chains]
            fields = [
                Variable(ends[0].fields.load(own[lane + c] + at, lanes=WIDTH)) for c in chains
            ]
            for later, places in enumerate([gaps, spare]):
                add(fields, ends[0], later, lane, state)
                for place, field in zip(places, fields, strict=True):
                    place.store(0, field)
            fields = [Variable(ends[1].fields.load(at, lanes=WIDTH)) for _ in chains]
            add(fields, ends[1], 0, lane, state)
            for place, field in zip(gaps, fields, strict=True):
                place.store(0, field - place.load(0, lanes=WIDTH))
            add(fields, ends[1], 1, lane, state)
            mixed = [
                fma(field, late[lane + c], place.load(0, lanes=WIDTH) * (1.0 - late[lane + c]))
                for c, place, field in zip(chains, spare, fields, strict=True)
            ]
            for place, column in zip(spare, _transposed(mixed), strict=True):
                place.store(0, column)


def _transposed(rows: list[Value]) -> list[Value]:
    """Transpose eight vectors of eight, with shuffles that cross the halves only at the end."""
    for apart, low, high in (
        (1, (0, 8, 2, 10, 4, 12, 6, 14), (1, 9, 3, 11, 5, 13, 7, 15)),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
    ):
        rows = [
            rows[n & ~apart].shuffle(high if n & apart else low, rows[n | apart]) for n in range(8)
        ]
    return rows


def _categories(logits: Array, levels: Value, random: Random) -> Value:
    """Draw a state in each lane."""
    # Below the total, which the running sum reaches exactly.
    point = ((random.bits() >> 9) | 1).to(F32) * 2.0**-23 * odds_of(logits, levels)[1]
    running, state = Variable(constant(0.0, F32, LANES)), Variable(constant(0, I32, LANES))
    for level in loop(0, levels - 1):
        running.set(running + logits.load(level * LANES))
        state.set(state + (running < point).to(I32))
    return state


@Kernel
def _local_fields(
    states: States,
    fields: Panels,
    bounds: Integers,
    neighbours: Integers,
    couplings: Floats,
    levels: Integer,
    out: Panels,
    start: Integer,
    stop: Integer,
) -> None:
    sites, width = out.shape[1:]
    for site in loop(0, sites):
        for row in loop(start, stop):
            for state in loop(0, width, WIDTH):
                field = Variable(fields.load(site * width + state, lanes=WIDTH))
                for slot in loop(bounds[2 * site], bounds[2 * site + 2]):
                    other = states.row(row)[neighbours[slot]].to(I64)
                    at = (slot * levels + other) * width + state
                    field.set(field + couplings.load(at, lanes=WIDTH))
                out.store((row * sites + site) * width + state, field)


def sweep_cost(sites: int, pairs: int, levels: int, spins: bool) -> float:
    """Return the rough nanoseconds that one sweep of one chain takes."""
    vectors = -(-levels // WIDTH)
    return 0.5 * sites + 0.08 * pairs if spins else vectors * (5 * sites + 0.6 * pairs)


def sweep(
    states: np.ndarray,
    start: Layout,
    end: Layout,
    levels: int,
    positions: np.ndarray,
    rng: np.random.Generator,
    component: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Sweep once at each row of `positions`, which has one for all chains or one for each.

    Returns the states, and ``log q_end − log q_start`` after each sweep as (sweep, chain). Where
    the `start` is several models, each chain has that of its `component`.
    """
    states, (rows, sites) = _checked(states, end, levels).copy(), states.shape
    component = np.zeros(rows, int) if component is None else contiguous(component, functions.I64)
    require(start.fields.shape[1:] == end.fields.shape[1:], "ends of one form")
    require(positions.shape[1] in (1, rows) and len(component) == rows, "one for each chain")
    constants, spins = end.constants[0] - start.constants[component], end.fields.shape[2] == 1
    kernel, lanes = (_spin_sweeps, _SPIN_LANES) if spins else (_potts_sweeps, LANES)
    cost = sweep_cost(sites, (len(start.neighbours) + len(end.neighbours)) // 2, levels, spins)
    gaps, most = np.empty((len(positions), rows)), int(_CALL_COST / (cost * rows + 1)) + 1
    for done in range(0, len(positions) if rows else 0, most):
        some = contiguous(positions[done : done + most], functions.F64)
        rest: tuple[Any, ...] = levels, component, some, rng.random(), gaps[done : done + most]
        share(kernel, (states, *start[:4], *end[:4], *rest), rows, cost * len(some), lanes)
        swept(rows * len(some))
    return states, gaps + constants


def local_fields(states: np.ndarray, model: Layout, levels: int) -> np.ndarray:
    """Return each site's logits given the others, as (chain, site, state), from a Potts layout."""
    out = np.empty((len(states), *model.fields.shape[1:]), functions.F32)
    cost = 2 * sweep_cost(out.shape[1], len(model.neighbours) // 2, levels, False)
    arguments = _checked(states, model, levels), *model[:4], levels, out
    share(_local_fields, arguments, len(out), cost)
    return out[..., :levels]


def _checked(states: np.ndarray, model: Layout, levels: int) -> np.ndarray:
    states = contiguous(states, functions.U8)
    require(states.shape[1] == model.fields.shape[1], "a state for each site")
    require(states.max(initial=0) < levels, "states of the model")
    return states
