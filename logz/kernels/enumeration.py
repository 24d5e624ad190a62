"""The kernel of exact log Z; `logz.models.rbm.exact` explains the method and builds the tables."""

import math

from logz.kernels.compiler import DoubleRows, Integer, Integers, Kernel, scratch
from logz.kernels.vectors import (
    F64,
    I64,
    WIDE,
    Value,
    Variable,
    constant,
    fma,
    loop,
    maximum,
    spans,
)

LOW_UNITS = 5
_LOW = 2**LOW_UNITS
_LANES, _ROWS = (32, 4) if WIDE else (8, 4)  # the block of states whose products fill the registers
_ROUND = 1.5 * 2**52
_MANTISSA, _ONE = 2**52 - 1, 1023 << 52


def _exp(value: Value) -> Value:
    """Return exp of float64 lanes that are at most 0, with a relative error near 1e-15."""
    value = maximum(value, -600.0)
    shifted = fma(value, 1 / math.log(2), _ROUND)
    rest = fma(shifted - _ROUND, -math.log(2), value)
    result = constant(1 / math.factorial(12), F64)
    for power in reversed(range(12)):
        result = fma(result, rest, 1 / math.factorial(power))
    return (result.view(I64) + (shifted.view(I64) << 52)).view(F64)


@Kernel
def enumerate_states(
    low: DoubleRows,
    middle: DoubleRows,
    high: DoubleRows,
    cuts: Integers,
    peaks: DoubleRows,
    sums: DoubleRows,
    start: Integer,
    stop: Integer,
) -> None:
    """Sum q over the middle states, as ``sums * exp(peaks)`` for each high and low state.

    `low` is (columns, states); the other tables are (states, columns). The columns before
    ``cuts[-1]`` hold exponentials of fields, in runs between cuts whose product cannot overflow.
    Then come plain fields, for units whose exponentials might; the last is the linear term.
    """
    columns, tame = low.shape[0], cuts[cuts.shape[0] - 1]
    upper = scratch(_ROWS * columns, F64)
    logs, products = scratch(constant(_ROWS * _LANES), F64), scratch(constant(_ROWS * _LANES), F64)
    places = range(0, _ROWS * _LANES, _LANES)
    for top in loop(start, stop):
        for first in loop(0, middle.shape[0], _ROWS):
            for row in loop(0, _ROWS):
                left, right, target = high.row(top), middle.row(first + row), upper + row * columns
                for index, mask in spans(0, tame):
                    target.store(index, left.load(index, mask) * right.load(index, mask), mask)
                for index in loop(tame, columns):
                    target[index] = left[index] + right[index]
            for lane in loop(0, _LOW, _LANES):
                block = [Variable(constant(1.0, F64, _LANES)) for _ in range(_ROWS)]
                for at in places:
                    logs.store(at, constant(0.0, F64, _LANES))
                for run in loop(1, cuts.shape[0]):
                    for unit in loop(cuts[run - 1], cuts[run]):
                        lower = low.load(unit * _LOW + lane, lanes=_LANES)
                        for state, product in enumerate(block):
                            product.set(product * fma(lower, upper[state * columns + unit], 1.0))
                    for at, product in zip(places, block, strict=True):
                        logs.store(at, logs.load(at, lanes=_LANES) + _take_exponent(product))
                for at, product in zip(places, block, strict=True):
                    products.store(at, product)

                for row in loop(0, _ROWS):
                    for part in loop(0, _LANES, 8):
                        lows, uppers = low + (lane + part), upper + row * columns
                        product = Variable(products.load(row * _LANES + part, lanes=8))
                        twos = Variable(logs.load(row * _LANES + part, lanes=8))
                        last = columns - 1
                        log = Variable(lows.load(last * _LOW, lanes=8) + uppers[last])
                        for unit in loop(tame, last):
                            field = lows.load(unit * _LOW, lanes=8) + uppers[unit]
                            log.set(log + maximum(field, 0.0))
                            product.set(fma(product, _exp(0.0 - abs(field)), product))
                            twos.set(twos + _take_exponent(product))
                        log.set(fma(twos, math.log(2), log))
                        place = top * _LOW + lane + part
                        before, total = peaks.load(place, lanes=8), sums.load(place, lanes=8)
                        peak = maximum(log, before)
                        total = fma(total, _exp(before - peak), product * _exp(log - peak))
                        peaks.store(place, peak)
                        sums.store(place, total)


def _take_exponent(product: Variable) -> Value:
    """Scale a positive product into [1, 2), and return the power of two taken out."""
    bits = product.view(I64)
    product.set(((bits & _MANTISSA) | _ONE).view(F64))
    return ((bits >> 52) | (1075 << 52)).view(F64) - (2.0**52 + 1023)
