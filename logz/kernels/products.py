"""Building blocks for products with binary states, which are sums of the selected matrix rows.

A matrix is packed into *panels* of shape (panels, height, width): a few vectors' worth of columns
each, so that the running sums of one state stay in registers. A panel ends with a row of zeros and
the bias. The columns that pad the last panel hold arbitrary values, which are never used.

Loading the rows is what takes the time. So four states at once may share their loads: each unit
goes into the *bucket* of those among the four that have it on, and is summed once. The buckets are
taken in Gray code, so that between two of them just one state starts or stops gaining from the
running sum.

Panels of *shorts* hold two int16 in the place of each float, and so take half the time to sum.
"""

import operator
import struct
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

from logz.kernels.compiler import scratch
from logz.kernels.vectors import (
    F32,
    I1,
    I8,
    I16,
    I32,
    I64,
    LANES,
    WIDE,
    Array,
    Mask,
    Value,
    Variable,
    call,
    ceiling,
    constant,
    fma,
    loop,
    minimum,
    select,
    spans,
    table,
    when,
)

CHUNK = 64  # states whose bits fill one integer
_PANEL_VECTORS = (8, 5) if WIDE else (7, 5, 4)  # how many may be summed at once, the best first
GROUP = 4  # states that share their loads; more would need too many buckets
_GRAY = [n ^ n >> 1 for n in range(1, 2**GROUP)]
_SORTING, _BUCKETS = 4, 64  # buckets cost about a load for so many units, and so many more loads
_WEAVES = [
    [lane // 4 * 4 + half + lane % 4 // 2 + lane % 2 * LANES for lane in range(LANES)]
    for half in (0, 2)
]
_POSITIONS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)
_SIGNS = struct.pack("2f4h", -1, 1, -1, -1, 1, 1)  # of a flip to 0 and to 1; the same for shorts
_CHANGED = [(now ^ then).bit_length() - 1 for now, then in pairwise([*_GRAY, 0])]
# For each bucket: its pattern, the state that then changes, if it stops, and if it has begun.
_TURNS = b"".join(
    bytes([now, row, now >> row & 1, row in _CHANGED[:turn]])
    for turn, (now, row) in enumerate(zip(_GRAY, _CHANGED, strict=True))
)


@lru_cache(maxsize=256)
def panel_width(columns: int) -> int:
    """Return the width of the panels that hold these columns with the least padding."""
    vectors = ceiling(columns, LANES)
    widths = (ceiling(vectors, ceiling(vectors, most)) * LANES for most in _PANEL_VECTORS)
    return min(widths, key=lambda width: ceiling(columns, width) * width)


def panel_shape(rows: Any, columns: Any, width: Any) -> tuple[Any, Any, Any]:
    """Return the packed shape of a matrix, for Python integers or compiled ones."""
    return ceiling(columns, width), ceiling(rows, LANES) * LANES + 2, width


def pack_row(source: Array, columns: Value, panels: Array, row: Value) -> None:
    """Copy one row of a matrix into the panels."""
    count, height, width = panels.shape
    for panel in loop(0, count):
        target, first = panels.row(panel * height + row), panel * width
        for index, mask in spans(first, minimum(first + width, columns)):
            target.store(index - first, source.load(index, mask))


def pack_transposed(matrix: Array, panels: Array, first: Value, stop: Value) -> None:
    """Copy up to 16 rows of a matrix, from a multiple of 16, into the panels as columns."""
    columns, (_, height, width) = matrix.shape[1], panels.shape
    target = panels.row(first // width * height) + first % width
    rows = [matrix.row(minimum(first + row, stop - 1)) for row in range(LANES)]
    for column, mask in spans(0, columns, 4):
        fours = [row.load(column, mask, 4) for row in rows]
        # Four 4 × 4 blocks side by side, so that no shuffle crosses a 128-bit boundary.
        block = [
            fours[n].join(fours[n + 4]).join(fours[n + 8].join(fours[n + 12])) for n in range(4)
        ]
        for _ in range(2):
            block = [block[n].shuffle(half, block[n + 2]) for n in range(2) for half in _WEAVES]
        for row, vector in enumerate(block):
            target.store((column + row) * width, vector)


class Product:
    """Multiplies a tile of at most `tile` binary rows of `length` states by packed panels.

    The results, bias included, are in ``fields.row(index)``. `tile` is a multiple of `GROUP`, and
    the rounding of a row's result depends on its own group alone.
    """

    def __init__(self, panels: Array, length: Value, tile: Any, shorts: bool = False) -> None:
        self._shorts = shorts
        self._panels, self._length, self._chunks = panels, length, ceiling(length, CHUNK)
        self._is_narrow = (panels.shape[2] < 3 * LANES) & (not shorts)
        stride = panels.shape[0] * panels.shape[2]
        self.fields = Array(scratch(stride * tile, F32).pointer, F32, (tile, stride))
        # The states as bits, and those of them that differ from what the fields now hold.
        self._bits, self._flips = (scratch(self._chunks * tile, I64) for _ in range(2))
        # The units to sum; where each row or bucket of a group starts; and if it has buckets.
        self._units = scratch(length * tile + 2 * LANES, I32)
        self._starts, self._shared = (
            scratch(constant(GROUP) * tile, I64),
            scratch(constant(1) * tile, I64),
        )
        self._buckets = scratch((length + LANES) * 2**GROUP, I32)
        self._ends, self._patterns = scratch(constant(2**GROUP), I64), scratch(length + 8, I8)

    def of_rows(
        self, states: Array, rows: Value, follow: Value | None = None, needed: Any = None
    ) -> None:
        """Multiply consecutive rows, or zeros in place of any that is not ``needed(row)``.

        To `follow` the last rows, only the flips may be summed.
        """

        def word(row: Value, first: Value, mask: Mask | None) -> Value:
            bits = states.load(row * self._length + first, mask, CHUNK).differs(0).view(I64, 0)
            return select(needed and needed(row), bits, 0)

        self._multiply(rows, word, None if follow is None else (follow & ~self._is_narrow, states))

    def of_columns(self, states: Array, first: Value, count: Value, bits: Array) -> None:
        """Multiply up to `CHUNK` columns of a matrix of states; `bits` is working memory."""
        for row in loop(0, self._chunks * CHUNK, 8):
            byte = constant(0, I8, CHUNK)
            with when(row >= self._length):
                bits.store(row * 8, byte)
            with when(row < self._length):
                for bit in range(8):
                    source = states.row(minimum(row + bit, self._length - 1))
                    on = source.load(first, Mask(count, CHUNK), CHUNK).differs(0)
                    byte |= select(on, select(row + bit < self._length, 1 << bit, 0).to(I8), 0)
                bits.store(row * 8, byte)

        def word(column: Value, row: Value, mask: Mask | None) -> Value:
            return _union(bits[(row + at) * 8 + column].to(I64) << at for at in range(0, CHUNK, 8))

        self._multiply(count, word, None)

    def _multiply(self, rows: Value, word: Callable[..., Value], follow: Any) -> None:
        found = Variable(constant(0))
        for first in loop(0, rows, GROUP):
            for row in loop(first, first + GROUP):
                for unit, mask in spans(0, self._length, CHUNK):
                    at, bits = (
                        row * self._chunks + unit // CHUNK,
                        word(minimum(row, rows - 1), unit, mask),
                    )
                    bits = select(row < rows, bits, 0)
                    self._flips[at] = (
                        select(follow[0], bits ^ self._bits[at], bits) if follow else bits
                    )
                    self._bits[at] = bits
            self._list_group(first, found)
        for vectors in range(1, max(_PANEL_VECTORS) + 1):
            with when(self._panels.shape[2].equals(vectors * LANES)):
                if vectors <= 2 and not self._shorts:
                    self._narrow(rows, vectors)
                else:
                    self._wide(rows, vectors, follow)

    def _list_group(self, first: Value, found: Variable) -> None:
        """List a group's units row by row, or in buckets if that spares enough loads."""
        starts, chunks = self._starts + first * GROUP, self._chunks
        bits, flips = (
            [a + (first + n) * chunks for n in range(GROUP)] for a in (self._bits, self._flips)
        )
        alone, shared = Variable(constant(0)), Variable(constant(0))
        for at in loop(0, chunks):
            alone.set(alone + sum(call("ctpop", row[at]) for row in flips))
            shared.set(shared + call("ctpop", _union(row[at] for row in bits)))
        worth = (alone > shared + shared // _SORTING + _BUCKETS) & ~self._is_narrow
        self._shared[first], starts[0] = worth.to(I64), found
        with when(~worth):
            for row in loop(0, GROUP):
                self._list([flips[0] + row * chunks], found)
                starts[row + 1] = found
        with when(worth):
            self._list(bits, found)
            for bucket in loop(0, 2**GROUP):
                self._ends[bucket] = bucket * (self._length + LANES)
            for index in loop(starts[0], found):
                bucket = self._patterns[self._units[index]]
                self._buckets[self._ends[bucket]] = self._units[index]
                self._ends[bucket] += 1
            for turn in loop(0, len(_GRAY)):
                bucket = table("turns", _TURNS)[4 * turn].to(I64)
                begin = bucket * (self._length + LANES)
                count = self._ends[bucket] - begin
                for index in loop(0, count, LANES):
                    self._units.store(starts[turn] + index, self._buckets.load(begin + index))
                starts[turn + 1] = starts[turn] + count

    def _list(self, rows: list[Array], found: Variable) -> None:
        """List the units that any of these rows has on: eight at a time, with no branch."""
        origin = Variable(constant(0, I32, 8))
        for at in loop(0, ceiling(self._length, 8)):
            each = [Array(row.pointer, I8)[at] for row in rows]
            if len(rows) > 1:
                spread = (byte.view(I1, 8).to(I8) << n for n, byte in enumerate(each))
                self._patterns.store(at * 8, _union(spread))
            bits = _union(each).to(I64)
            positions = table("positions", _POSITIONS).load(bits * 8, lanes=8)
            self._units.store(found, positions.to(I32) + origin)
            found.set(found + call("ctpop", bits))
            origin.set(origin + 8)

    def _narrow(self, rows: Value, vectors: int) -> None:
        """Sum four interleaved series, because one would wait on the latency of each addition."""
        height, width = self._panels.shape[1], vectors * LANES
        for row in loop(0, rows):
            sums = [Variable(constant(0.0, F32, width)) for _ in range(4)]
            starts = self._starts + (row // GROUP * GROUP**2 + row % GROUP)
            whole = (stop := starts[1]) - (stop - starts[0]) % 4
            for index in loop(starts[0], whole, 4):
                for offset, total in enumerate(sums):
                    unit = self._units[index + offset].to(I64)
                    total.set(total + self._panels.load(unit * width, lanes=width))
            for offset, total in enumerate(sums[:3]):
                unit = select(
                    whole + offset < stop, self._units[whole + offset].to(I64), height - 2
                )
                total.set(total + self._panels.load(unit * width, lanes=width))
            bias = self._panels.load((height - 1) * width, lanes=width)
            self.fields.store(row * width, (sums[0] + sums[1]) + (sums[2] + sums[3]) + bias)

    def _wide(self, rows: Value, vectors: int, follow: Any) -> None:
        """Sum panel by panel. Each turn is a row's ones or flips, or else a bucket."""
        signs = Array(table("signs", _SIGNS).pointer, F32) + 2 * self._shorts
        (count, height, _), width = self._panels.shape, vectors * LANES
        offsets, turns = range(0, width, LANES), table("turns", _TURNS)
        for panel in loop(0, count):
            matrix = self._panels + panel * height * width
            for first in loop(0, rows, GROUP):
                starts, shared = self._starts + first * GROUP, self._shared[first] > 0
                sums = {at: Variable(constant(0.0, F32, LANES)) for at in offsets}
                for turn in loop(0, select(shared, len(_GRAY), minimum(rows - first, GROUP))):
                    row = first + select(shared, turns[4 * turn + 1].to(I64), turn)
                    target = self.fields.row(row) + panel * width
                    begun = turns[4 * turn + 3] > 0
                    begun = select(shared, begun, follow[0]) if follow else shared & begun
                    source = (matrix + (height - 1) * width).unless(begun, target)
                    with when(~shared):
                        for at, total in sums.items():
                            total.set(source.load(at))
                    for index in loop(starts[turn], starts[turn + 1]):
                        unit, on = self._units[index].to(I64), 1
                        if follow:
                            on = follow[1][
                                select(shared, 0, row * self._length + unit)
                            ] | shared.to(I8)
                        for at, total in sums.items():
                            total.set(self._added(total, matrix.load(unit * width + at), signs[on]))
                    sign = signs[turns[4 * turn + 2]]
                    for at, total in sums.items():
                        target.store(
                            at, select(shared, self._added(source.load(at), total, sign), total)
                        )

    def _added(self, total: Value, weights: Value, sign: Value) -> Value:
        if not self._shorts:
            return fma(weights, sign, total)
        total, weights, sign = (
            x.spread(LANES).view(I16, 2 * LANES) for x in (total, weights, sign)
        )
        return (total + weights * sign).view(F32, LANES)


def _union(values: Iterable[Value]) -> Value:
    return reduce(operator.or_, values)


class Widened(Array):
    """Sums of shorts, read as the float32 fields ``scale * sums + bias``."""

    def __init__(self, sums: Array, scale: Value, bias: Array) -> None:
        super().__init__(sums.pointer, I16)
        self._scale, self._bias = scale.to(F32), bias

    def load(self, index: Any, mask: Mask | None = None, lanes: int = LANES) -> Value:
        """Read a vector of fields."""
        sums = super().load(index, mask, lanes).to(F32)
        return fma(sums, self._scale, self._bias.load(index, mask, lanes))
