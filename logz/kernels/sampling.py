"""The kernels that sample and score states. Each works on rows `start` to `stop`."""

import operator
from collections.abc import Iterator
from functools import partial, reduce

from logz.kernels import rowwise
from logz.kernels.compiler import (
    DoubleRows,
    Doubles,
    FloatRows,
    Floats,
    Integer,
    Integers,
    Kernel,
    Panels,
    Real,
    States,
    scratch,
)
from logz.kernels.products import Product, Widened
from logz.kernels.rowwise import STREAM_ROWS, Random, tempered_softplus
from logz.kernels.vectors import (
    F64,
    I8,
    I64,
    Array,
    Value,
    ceiling,
    constant,
    loop,
    maximum,
    minimum,
    select,
    spans,
    when,
)


def _tile(panels: Array, start: Value, stop: Value) -> Value:
    """Choose how many rows to take at once.

    Few keep their fields in the L1 cache, but a large matrix needs many to repay loading it.
    """
    count, height, width = panels.shape
    rows = maximum(stop - start, 1)
    tiles = ceiling(rows, select(count * height * width > 40_000, 128, 16))
    return ceiling(rows, tiles * STREAM_ROWS) * STREAM_ROWS


def _tiles(start: Value, stop: Value, tile: Value) -> Iterator[tuple[Value, Value]]:
    for first in loop(start, stop, tile):
        yield first, minimum(stop - first, tile)


def _random_rows(random: Random, first: Value, rows: Value, stream: Value | int) -> Iterator[Value]:
    """Loop over a tile's rows with the generator set to each group's own stream."""
    for group in loop(0, rows, STREAM_ROWS):
        random.start((first + group) // STREAM_ROWS + stream)
        yield from loop(group, minimum(group + STREAM_ROWS, rows))


def _draw_tempered(
    fields: Array, row: Value, tempering: tuple[Array, Array, Array], random: Random, out: Array
) -> None:
    """Draw one row; `betas` and `component` have an entry per row, or one for all."""
    betas, base, component = tempering
    count, beta = out.shape[1], betas[minimum(row, betas.shape[0] - 1)]
    plain = beta.equals(1.0) | base.shape[0].equals(0)
    with when(plain):
        rowwise.draw(fields, count, beta, None, random, out.row(row))
    with when(~plain):
        logits = base.row(component[minimum(row, component.shape[0] - 1)])
        rowwise.draw(fields, count, beta, logits, random, out.row(row))


@Kernel
def bernoulli(
    fields: FloatRows,
    betas: Doubles,
    base: FloatRows,
    component: Integers,
    seed: Real,
    out: States,
    start: Integer,
    stop: Integer,
) -> None:
    """Draw states from their fields."""
    random = Random(seed)
    for row in _random_rows(random, start, stop - start, 0):
        _draw_tempered(fields.row(start + row), start + row, (betas, base, component), random, out)


@Kernel
def sigmoid(fields: Floats, out: Floats, start: Integer, stop: Integer) -> None:
    """Turn logits into probabilities."""
    for index, mask in spans(start, stop):
        out.store(index, rowwise.sigmoid(fields.load(index, mask)), mask)


@Kernel
def softplus_sums(
    fields: FloatRows, betas: DoubleRows, out: DoubleRows, start: Integer, stop: Integer
) -> None:
    """Sum ``softplus(beta * fields)`` along each row, for each of that row's betas."""
    count = fields.shape[1]
    for row in loop(start, stop):
        positive = rowwise.positive_sum(fields.row(row), count)
        row_betas = betas.row(minimum(row, betas.shape[0] - 1))
        for index in loop(0, betas.shape[1]):
            total = rowwise.softplus_sum(fields.row(row), count, row_betas[index], positive)
            out.row(row)[index] = total


@Kernel
def dot_rows(states: States, vector: Doubles, out: Doubles, start: Integer, stop: Integer) -> None:
    """Multiply states by a vector."""
    for row in loop(start, stop):
        out[row] = rowwise.dot(states.row(row), states.shape[1], vector)


@Kernel
def fields(states: States, panels: Panels, out: FloatRows, start: Integer, stop: Integer) -> None:
    """Compute the other layer's fields."""
    tile = _tile(panels, start, stop)
    product = Product(panels, states.shape[1], tile)
    for first, rows in _tiles(start, stop, tile):
        product.of_rows(states.row(first), rows)
        for row in loop(0, rows):
            for index, mask in spans(0, out.shape[1]):
                out.row(first + row).store(index, product.fields.row(row).load(index), mask)


@Kernel
def log_q(
    states: States,
    panels: Panels,
    bias: Doubles,
    count: Integer,
    out: Doubles,
    start: Integer,
    stop: Integer,
) -> None:
    """Compute log q of one layer's states, with the `count` units of the other summed out."""
    tile = _tile(panels, start, stop)
    product = Product(panels, states.shape[1], tile)
    for first, rows in _tiles(start, stop, tile):
        product.of_rows(states.row(first), rows)
        for row in loop(0, rows):
            out[first + row] = (
                rowwise.dot(states.row(first + row), states.shape[1], bias)
                + rowwise.positive_sum(product.fields.row(row), count)
                + rowwise.softplus_remainder(product.fields.row(row), count, constant(1.0, F64))
            )


@Kernel
def sample(
    states: States,
    panels: Panels,
    betas: Doubles,
    base: FloatRows,
    component: Integers,
    seed: Real,
    out: States,
    start: Integer,
    stop: Integer,
) -> None:
    """Draw the other layer's states."""
    tile, random = _tile(panels, start, stop), Random(seed)
    product = Product(panels, states.shape[1], tile)

    for first, rows in _tiles(start, stop, tile):
        product.of_rows(states.row(first), rows)
        for row in _random_rows(random, first, rows, 0):
            tempering = betas, base, component
            _draw_tempered(product.fields.row(row), first + row, tempering, random, out)


@Kernel
def temper(
    visible: States,
    fields: FloatRows,
    out: DoubleRows,
    upward: Panels,
    downward: Panels,
    base: Floats,
    slope: Doubles,
    rise: Real,
    betas: DoubleRows,
    seeds: Doubles,
    start: Integer,
    stop: Integer,
) -> None:
    """Do what `Machine.temper` says, with two seeds for each sweep."""
    n_visible, n_hidden, tile = visible.shape[1], fields.shape[1], _tile(upward, start, stop)
    up, down = Product(upward, n_visible, tile), Product(downward, n_hidden, tile)
    hidden = Array(scratch(tile * n_hidden, I8).pointer, I8, (tile, n_hidden))

    def needed(first: Value, row: Value) -> Value:
        # The hottest rung has the densest states, and no use for their product.
        return betas.row(first + row)[1].differs(0.0)

    for first, rows in _tiles(start, stop, tile):
        for seed in loop(0, seeds.shape[0] + 1, 2):
            up.of_rows(visible.row(first), rows)
            ended = seed.equals(seeds.shape[0])
            for row in loop(0, select(ended | seed.equals(0), rows, 0)):
                at, sums = first + row, up.fields.row(row)
                linear = rowwise.dot(visible.row(at), n_visible, slope) + rise
                positive = rowwise.positive_sum(sums, n_hidden)
                for side in loop(select(ended, 0, 1), select(ended, 3, 2)):
                    beta = betas.row(at)[side]
                    softplus = rowwise.softplus_sum(sums, n_hidden, beta, positive)
                    out.row(at)[select(ended, side, 3)] = beta * linear + softplus
                for index, mask in spans(0, select(ended, n_hidden, 0)):
                    fields.row(at).store(index, sums.load(index), mask)
            with when(~ended):
                for row in _random_rows(random := Random(seeds[seed]), first, rows, 0):
                    beta = betas.row(first + row)[1]
                    rowwise.draw(up.fields.row(row), n_hidden, beta, None, random, hidden.row(row))
                down.of_rows(hidden, rows, None, partial(needed, first))
                for row in _random_rows(random := Random(seeds[seed + 1]), first, rows, 0):
                    beta, target = betas.row(first + row)[1], visible.row(first + row)
                    rowwise.draw(down.fields.row(row), n_visible, beta, base, random, target)


def _walk(shorts: bool) -> Kernel:
    """Return the kernel for panels of floats, or of shorts in units of its `scale`."""

    def walk(
        visible: States,
        upward: Panels,
        downward: Panels,
        scale: Real,
        visible_bias: Floats,
        hidden_bias: Floats,
        reference: Floats,
        hidden_reference: Floats,
        bias_gap: Doubles,
        out: DoubleRows,
        betas: Doubles,
        done: Integer,
        count: Integer,
        seed: Real,
        start: Integer,
        stop: Integer,
    ) -> None:
        """Reweight and sweep in place at the next `count` betas. Equal betas only sweep.

        The rows of `out`, unless they are empty, get log q at the first beta, gain the log weights,
        and get log q at the last. Log q lacks the visible reference's term.
        """
        n_visible, tile, random = visible.shape[1], _tile(upward, start, stop), Random(seed)
        n_hidden, weighed = hidden_bias.shape[0], out.shape[1] > 0
        up = Product(upward, n_visible, tile, shorts)
        down = Product(downward, n_hidden, tile, shorts)
        hidden = Array(scratch(tile * n_hidden, I8).pointer, I8, (tile, n_hidden))
        streams, last = ceiling(visible.shape[0], STREAM_ROWS), betas.shape[0] - 1

        def fields(product: Product, row: Value) -> Array:
            sums, bias = product.fields.row(row), hidden_bias if product is up else visible_bias
            return Widened(sums, scale, bias) if shorts else sums

        def log_q(row: Value, state: Array, *betas: Value) -> Value:
            linear = reduce(operator.sub, betas) * rowwise.dot(state, n_visible, bias_gap)
            return linear + tempered_softplus(fields(up, row), n_hidden, hidden_reference, *betas)

        for first, rows in _tiles(start, stop, tile):
            for step in loop(0, count + (weighed & (done + count).equals(last)).to(I64)):
                up.of_rows(visible.row(first), rows, step > 0)
                before, beta = betas[done + step], betas[minimum(done + step + 1, last)]
                for row in loop(0, select(weighed, rows, 0)):
                    state, at = visible.row(first + row), first + row
                    with when(((done + step) % last).equals(0)):
                        out.row(select(done + step > 0, 2, 0))[at] = log_q(row, state, before)
                    with when(beta.differs(before)):
                        out.row(1)[at] += log_q(row, state, beta, before)
                with when(step < count):
                    for row in _random_rows(random, first, rows, (2 * step + 2) * streams):
                        target = hidden.row(row)
                        rowwise.draw(
                            fields(up, row), n_hidden, beta, hidden_reference, random, target
                        )
                    down.of_rows(hidden, rows, step > 0)
                    for row in _random_rows(random, first, rows, (2 * step + 3) * streams):
                        target = visible.row(first + row)
                        rowwise.draw(fields(down, row), n_visible, beta, reference, random, target)

    walk.__name__ += "_shorts" * shorts
    return Kernel(walk)


walk, walk_shorts = _walk(False), _walk(True)
