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
    Integer,
    Integers,
    Kernel,
    Panels,
    Real,
    States,
    scratch,
)
from logz.kernels.functions import require
from logz.kernels.pairwise.layout import MOST_TWINNED, TWIN_ROWS, WIDTH, Layout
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
_BLOCK = 32 * LANES  # Potts chains that go site by site together, while its couplings are in cache
_TILE = 64  # sites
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

    def blocks(
        self, site: Value, later: int, levels: Value, may_twin: bool
    ) -> Iterator[tuple[Array, Value]]:
        """Loop over the couplings in those slots, each with the number of its neighbour."""
        _, rows, width = self.couplings.shape
        if may_twin:  # twins come in order and are of one size, which saves a quarter of the loads
            with when(rows > levels):
                shift = self.fields.shape[1] - self.bounds[2 * site]
                for slot in self.slots(site, later):
                    yield self.couplings + slot * (TWIN_ROWS * WIDTH), slot + shift
        with when(rows.equals(levels)):
            for slot in self.slots(site, later):
                yield self.couplings + slot * (rows * width), self.neighbours[slot]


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
    start_couplings: Panels,
    end_fields: Panels,
    end_bounds: Integers,
    end_neighbours: Integers,
    end_couplings: Panels,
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
    spins, own = scratch(sites * lanes, F32), scratch(select(several, sites * lanes, 0), F32)
    room, sums = scratch(constant(lanes), F32), scratch(constant(lanes), F64)
    for first in loop(start, stop, lanes):
        random.start(first // lanes)
        count = minimum(stop - first, lanes)
        for lane, tile in _tiles(constant(lanes), sites):
            row = minimum(first + lane, stop - 1)
            for site in loop(*tile):
                spins[site * lanes + lane] = (2 * states.row(row)[site] - 1).to(F32)
            with when(several):
                for site in loop(*tile):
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
                    spins.store(site * lanes, spin := select(up, constant(1.0, F32), -1.0))
                    gap.set(fma(visited, spin, gap))
                sums.store(0, sums.load(0, lanes=lanes) + gap.to(F64))
            for lane in loop(0, count):
                out.row(sweep)[first + lane] = sums[lane]
        for lane, tile in _tiles(count, sites):
            for site in loop(*tile):
                states.row(first + lane)[site] = (spins[site * lanes + lane] > 0).to(I8)


def _tiles(lanes: Value, sites: Value) -> Iterator[tuple[Value, tuple[Value, Value]]]:
    """Loop over each lane with a range of sites, so that a transposition stays in the cache."""
    for first in loop(0, sites, _TILE):
        for lane in loop(0, lanes):
            yield lane, (first, minimum(first + _TILE, sites))


def _add_spins(
    fields: list[Variable], ends: list[_End], site: Value, later: int, spins: Array
) -> None:
    for field, end in zip(fields, ends, strict=True):
        for slot in end.slots(site, later):
            neighbour = spins.load(end.neighbours[slot] * field.lanes, lanes=field.lanes)
            field.set(fma(neighbour, end.couplings[slot], field))


@Kernel
def _potts_sweeps(
    states: States,
    start_fields: Panels,
    start_bounds: Integers,
    start_neighbours: Integers,
    start_couplings: Panels,
    end_fields: Panels,
    end_bounds: Integers,
    end_neighbours: Integers,
    end_couplings: Panels,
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
    # After the sites come their twins: see `Layout`.
    places = sites + (sites + 1) // 2
    offsets = scratch(places * _BLOCK, I16)
    generators, late = scratch(constant(4 * _BLOCK), I32), scratch(constant(_BLOCK), F32)
    own, sums = scratch(constant(_BLOCK), I64), scratch(constant(_BLOCK), F64)
    # A group's fields under each end, as (chain, state): from the visited sites, and from all.
    fields = [[scratch(width * LANES, F32) for _ in range(2)] for _ in ends]
    logits, only = scratch(width * LANES, F32), scratch(constant(LANES), I64)
    only.store(0, constant(0, I64, LANES))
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
                    offsets[group * places + site * LANES + lane] = offset.to(I16)
            for site in loop(0, sites, 2):
                _join_twins(offsets + group * places, site, sites, levels)
        for sweep in loop(0, out.shape[0]):
            for group in loop(0, count, LANES):
                _positions(positions, sweep, first + group, LANES, late + group)
                sums.store(group, constant(0.0, F64, LANES))
            for site in loop(0, sites):
                for group in loop(0, count, LANES):
                    chains = offsets + group * places
                    for end, models, out_fields in zip(
                        ends, (own + group, only), fields, strict=True
                    ):
                        _potts_fields(end, site, levels, chains, models, out_fields)
                    _mix(fields[0][1], fields[1][1], width, late + group, logits)
                    random.load(generators + 4 * group)
                    drawn.store(0, state := _categories(logits, levels, random))
                    random.save(generators + 4 * group)
                    chains.store(site * LANES, (state * (width // 2).to(I32)).to(I16))
                    _join_twins(chains, site, sites, levels)
                    for lane in loop(0, LANES):
                        at = lane * width + drawn[lane].to(I64)
                        sums[group + lane] += (fields[1][0][at] - fields[0][0][at]).to(F64)
            for lane in loop(0, count):
                out.row(sweep)[first + lane] = sums[lane]
        for chain in loop(0, count):
            mine = offsets + (chain - chain % LANES) * places + chain % LANES
            for site in loop(0, sites):
                state = mine[site * LANES].to(I32) // (width // 2).to(I32)
                states.row(first + chain)[site] = state.to(I8)


def _join_twins(offsets: Array, site: Value, sites: Value, levels: Value) -> None:
    """Write the offsets of the joint state of a site and its twin."""
    first, second = (offsets.load(n * LANES) for n in (site & -2, minimum(site | 1, sites - 1)))
    offsets.store((sites + site // 2) * LANES, first * levels.to(I16) + second)


def _potts_fields(
    end: _End, site: Value, levels: Value, offsets: Array, models: Array, out: list[Array]
) -> None:
    """Sum a site's fields for a group of chains. Loads bound this, so each offset serves much."""
    width = end.fields.shape[2]
    wide = width - width % (3 * WIDTH)
    for chains, lanes, first, last in (4, 3 * WIDTH, 0, wide), (8, WIDTH, wide, width):
        for state in loop(first, last, lanes):
            for lane in loop(0, LANES, chains):
                own = end.fields + (site * width + state)
                parts = [
                    (chain, part) for chain in range(chains) for part in range(0, lanes, WIDTH)
                ]
                sums = [Variable(own.load(models[lane + c] + p, lanes=WIDTH)) for c, p in parts]
                for later in range(2):
                    for block, place in end.blocks(site, later, levels, lanes == WIDTH):
                        rows = Array((block + state).pointer, F64)
                        fours = Array((offsets + (place * LANES + lane)).pointer, I64)
                        for (chain, part), total in zip(parts, sums, strict=True):
                            row = rows + (fours[chain // 4] >> 16 * (chain % 4) & 0xFFFF)
                            total.set(total + Array(row.pointer, F32).load(part, lanes=WIDTH))
                    for (chain, part), total in zip(parts, sums, strict=True):
                        out[later].store((lane + chain) * width + state + part, total)


def _mix(start: Array, end: Array, width: Value, late: Array, logits: Array) -> None:
    """Write ``(1 − t) start + t end`` of a group of chains as (state, chain)."""
    for lane in loop(0, LANES, WIDTH):
        for state in loop(0, width, WIDTH):
            rows = []
            for chain in (lane + number for number in range(WIDTH)):
                one, other = (
                    each.load(chain * width + state, lanes=WIDTH) for each in (start, end)
                )
                rows.append(fma(other, late[chain], one * (1.0 - late[chain])))
            for number, column in enumerate(_transposed(rows)):
                logits.store((state + number) * LANES + lane, column)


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
    couplings: Panels,
    levels: Integer,
    out: Panels,
    start: Integer,
    stop: Integer,
) -> None:
    sites, width = out.shape[1:]
    count = sites + (sites + 1) // 2
    places = scratch((stop - start) * count, I8)
    for row in loop(start, stop):
        own = places + (row - start) * count
        for site in loop(0, sites):
            own[site] = states.row(row)[site]
        for site in loop(0, sites, 2):
            own[sites + site // 2] = own[site] * levels.to(I8) + own[minimum(site + 1, sites - 1)]
    for site in loop(0, sites):
        for row in loop(start, stop):
            own = places + (row - start) * count
            for state in loop(0, width, WIDTH):
                field = Variable(fields.load(site * width + state, lanes=WIDTH))
                for slot in loop(bounds[2 * site], bounds[2 * site + 2]):
                    at = (slot * couplings.shape[1] + own[neighbours[slot]].to(I64)) * width + state
                    field.set(field + couplings.load(at, lanes=WIDTH))
                out.store((row * sites + site) * width + state, field)


def sweep_cost(sites: int, pairs: int, levels: int, spins: bool) -> float:
    """Return the rough nanoseconds that one sweep of one chain takes."""
    if spins:
        return 0.7 * sites + 0.05 * pairs
    return -(-levels // WIDTH) * (6 * sites + (0.4 if levels <= MOST_TWINNED else 0.9) * pairs)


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
