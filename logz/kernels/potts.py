"""The kernels of Potts units. A row has a block of columns for each state, so lanes hold sites."""

import operator
from typing import Any

import numpy as np
from numpy import ascontiguousarray as contiguous

from logz.kernels.compiler import (
    Doubles,
    FloatRows,
    Integer,
    Integers,
    Kernel,
    Real,
    States,
    scratch,
)
from logz.kernels.functions import ELEMENT_COST, F32, U8, require, tempering
from logz.kernels.rowwise import LOG2_E, STREAM_ROWS, Random, exp2
from logz.kernels.sharing import share
from logz.kernels.vectors import F32 as FLOAT
from logz.kernels.vectors import (
    F64,
    I8,
    LANES,
    Array,
    Mask,
    Value,
    Variable,
    call,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    select,
    spans,
    when,
)


def odds_of(room: Array, states: Value) -> tuple[Value, Value]:
    """Turn a vector of fields for each state into odds; return the largest field and their sum."""
    top, total = Variable(room.load(0)), Variable(constant(0.0, FLOAT, LANES))
    for state in loop(1, states):
        top.set(maximum(room.load(state * LANES), top))
    for state in loop(0, states):
        odds = exp2(maximum((room.load(state * LANES) - top) * LOG2_E, -60.0))
        room.store(state * LANES, odds)
        total.set(total + odds)
    return top, total


def _gather(row: Array, sites: Value, states: Value, mask: Mask | None, room: Array) -> None:
    for state in loop(0, states):
        room.store(state * LANES, row.load(state * sites, mask))


@Kernel
def _softmax(
    fields: FloatRows, states: Integer, out: FloatRows, start: Integer, stop: Integer
) -> None:
    sites, room = fields.shape[1] // states, scratch(states * LANES, FLOAT)
    for row in loop(start, stop):
        for site, mask in spans(0, sites):
            _gather(fields.row(row) + site, sites, states, mask, room)
            scale = 1.0 / odds_of(room, states)[1]
            for state in loop(0, states):
                out.row(row).store(state * sites + site, room.load(state * LANES) * scale, mask)


@Kernel
def _log_sum_exps(
    fields: FloatRows, states: Integer, out: Doubles, start: Integer, stop: Integer
) -> None:
    sites, room = fields.shape[1] // states, scratch(states * LANES, FLOAT)
    for row in loop(start, stop):
        out[row] = 0.0
        for site, mask in spans(0, sites):
            _gather(fields.row(row) + site, sites, states, mask, room)
            top, total = odds_of(room, states)
            product = select(mask, total, 1.0).to(F64).reduce(operator.mul)
            out[row] += top.to(F64).reduce(operator.add) + call("log", product)


@Kernel
def _categorical(
    fields: FloatRows,
    states: Integer,
    betas: Doubles,
    base: FloatRows,
    component: Integers,
    seed: Real,
    out: States,
    start: Integer,
    stop: Integer,
) -> None:
    sites, room, random = fields.shape[1] // states, scratch(states * LANES, FLOAT), Random(seed)
    for row in loop(start, stop):
        with when((row % STREAM_ROWS).equals(0)):
            random.start(row // STREAM_ROWS)
        beta = betas[minimum(row, betas.shape[0] - 1)].to(FLOAT)
        logits = base.row(component[minimum(row, component.shape[0] - 1)])
        for site, mask in spans(0, sites):
            for state in loop(0, states):
                at = state * sites + site
                field = Variable(fields.row(row).load(at, mask) * beta)
                with when(base.shape[0] > 0):
                    field.set(fma(logits.load(at, mask), 1.0 - beta, field))
                room.store(state * LANES, field)
            # Below the total, which the running sum reaches exactly: one state takes each site.
            point = ((random.bits() >> 9) | 1).to(FLOAT) * 2.0**-23 * odds_of(room, states)[1]
            before = Variable(constant(0.0, FLOAT, LANES))
            for state in loop(0, states):
                after = before + room.load(state * LANES)
                chosen = (before < point) & (after >= point)
                out.row(row).store(state * sites + site, chosen.to(I8), mask)
                before.set(after)


def _checked(fields: np.ndarray, states: int) -> np.ndarray:
    require(states > 0 and fields.shape[1] % states == 0, "a column for each state of each site")
    return contiguous(fields, F32)


def softmax(fields: np.ndarray, states: int) -> np.ndarray:
    """Return the probability of each state of each site."""
    out = np.empty(fields.shape, F32)
    share(_softmax, (_checked(fields, states), states, out), len(out), out.shape[1] * ELEMENT_COST)
    return out


def log_sum_exps(fields: np.ndarray, states: int) -> np.ndarray:
    """Sum the sites' log partition functions along each row."""
    out, cost = np.empty(len(fields)), fields.shape[1] * ELEMENT_COST
    share(_log_sum_exps, (_checked(fields, states), states, out), len(out), cost)
    return out


def categorical(
    fields: np.ndarray,
    states: int,
    rng: np.random.Generator,
    beta: Any = 1.0,
    base: np.ndarray | None = None,
    component: np.ndarray | None = None,
) -> np.ndarray:
    """Draw one-hot states with logits ``beta * fields + (1 - beta) * base[component]``."""
    out, mixing = np.empty(fields.shape, U8), tempering(beta, base, component, *fields.shape)
    arguments = _checked(fields, states), states, *mixing, rng.random(), out
    share(_categorical, arguments, len(out), 2 * out.shape[1] * ELEMENT_COST, STREAM_ROWS)
    return out
