"""A whole update in one call, for hidden layers so narrow that calls cost as much as the work."""

from logz.kernels import learning, rowwise
from logz.kernels.compiler import (
    FloatRows,
    Floats,
    Integer,
    Kernel,
    Panels,
    Real,
    States,
    scratch,
)
from logz.kernels.products import CHUNK
from logz.kernels.vectors import (
    F32,
    I64,
    LANES,
    Array,
    Value,
    Variable,
    call,
    ceiling,
    constant,
    fma,
    loop,
    maximum,
    spans,
    when,
)

MOST_HIDDEN = 2 * LANES  # whose fields stay in registers on any processor


def _zeros(rows: Value | int, columns: Value) -> Array:
    memory = scratch(rows * columns + LANES, F32)
    for index in loop(0, rows * columns, LANES):
        memory.store(index, constant(0.0, F32, LANES))
    return Array(memory.pointer, F32, (rows, columns))


@Kernel
def update(
    states: States,
    signs: Floats,
    weights: FloatRows,
    biases: Floats,
    upward: Panels,
    downward: Panels,
    moment: FloatRows,
    bias_moment: FloatRows,
    hidden_offset: FloatRows,
    visible_offset: FloatRows,
    constants: FloatRows,
    drift: Real,
    start: Integer,
    stop: Integer,
) -> None:
    """Do what `Machine.update` says, as one part."""
    (rows, columns), (_, height, width) = weights.shape, upward.shape
    units, count, blocks = scratch(rows, I64), rows + columns, ceiling(rows, CHUNK)
    # The weights' gradient, then the hidden bias's, then the hidden means of the data.
    sums, of_biases = _zeros(rows + 2, width), _zeros(1, count)
    gradient, shifts, zeros = _zeros(rows, columns), _zeros(blocks, count), _zeros(1, count + 1)

    def add(row: Value, values: Value) -> None:
        sums.store(row * values.lanes, sums.load(row * values.lanes, lanes=values.lanes) + values)

    for lanes in LANES, MOST_HIDDEN:
        with when(width.equals(lanes)):
            for row in loop(0, states.shape[0]):
                fields = Variable(upward.load((height - 1) * lanes, lanes=lanes))
                found, sign = Variable(constant(0)), signs[row]
                for first, mask in spans(0, rows, CHUNK):
                    bits = Variable(
                        states.row(row).load(first, mask, CHUNK).differs(0).view(I64, 0)
                    )
                    for _ in loop(0, call("ctpop", bits)):
                        units[found] = unit = first + call("ctpop", ~bits & (bits - 1))
                        fields.set(fields + upward.load(unit * lanes, lanes=lanes))
                        bits.set(bits & (bits - 1))
                        found.set(found + 1)
                means = rowwise.sigmoid(fields)
                add(rows + 1, means * maximum(sign, 0.0))
                add(rows, signed := means * sign)
                for index in loop(0, found):
                    add(unit := units[index], signed)
                    of_biases[unit] += sign

    for index, mask in spans(0, columns):
        for row in loop(0, rows):
            gradient.row(row).store(index, sums.row(row).load(index), mask)
        of_biases.store(rows + index, sums.row(rows).load(index), mask)
        offset = hidden_offset.load(index, mask)
        gap = sums.row(rows + 1).load(index) - offset
        hidden_offset.store(index, fma(gap, drift.to(F32), offset), mask)

    step, zero = learning.STEPS["momentum"].body, constant(0)
    offsets = hidden_offset, visible_offset
    step(weights, gradient, moment, moment, of_biases, *offsets, constants, shifts, zero, rows)
    for block in loop(0, blocks):
        for index, mask in spans(0, count):
            biases.store(
                index, biases.load(index, mask) - shifts.row(block).load(index, mask), mask
            )
    # The biases step as one uncentred row.
    arrays = Array(biases.pointer, F32, (zero + 1, count)), of_biases, bias_moment, bias_moment
    step(*arrays, zeros, zeros, zeros, constants.row(1), _zeros(1, count + 1), zero, zero + 1)
    sides = Array(biases.pointer, F32, [rows]), Array((biases + rows).pointer, F32, [columns])
    learning.pack.body(weights, *sides, upward, downward, zero, rows)
