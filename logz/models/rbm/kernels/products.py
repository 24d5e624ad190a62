"""Building blocks for products with binary states, which are sums of the selected matrix rows.

A matrix is packed into *panels* of shape (panels, height, width): a few vectors' worth of columns
each, so that the running sums of one state stay in registers. A panel ends with a row of zeros and
the bias. The columns that pad the last panel hold arbitrary values, which are never used.

Panels of *shorts* hold two int16 in the place of each float, and so take half the time to sum.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from logz.models.rbm.kernels.compiler import scratch
from logz.models.rbm.kernels.vectors import (
    F32,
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
_PANEL_VECTORS = (8,) if WIDE else (7, 4)  # how many may be summed at once, the best first
_CACHED_FLOATS = 8192  # a block of a panel that stays in the L1 cache
_WEAVES = [
    [lane // 4 * 4 + half + lane % 4 // 2 + lane % 2 * LANES for lane in range(LANES)]
    for half in (0, 2)
]
_POSITIONS = b"".join(
    bytes(bit for bit in range(8) if byte >> bit & 1).ljust(8, b"\0") for byte in range(256)
)
_SIGNS = struct.pack("2f4h", -1, 1, -1, -1, 1, 1)  # of a flip to 0 and to 1; the same for shorts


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


def pack_transposed(matrix: Array, panels: Array, start: Value, stop: Value) -> None:
    """Copy rows `start` (a multiple of 16) to `stop` of a matrix into the panels, as columns."""
    columns, (_, height, width) = matrix.shape[1], panels.shape
    for first in loop(start, stop, LANES):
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

    The results, bias included, are in ``fields.row(index)``. Every sum runs in an order that is
    fixed by the shapes alone, so a row's result does not depend on the rows beside it.
    """

    def __init__(self, panels: Array, length: Value, tile: Any, shorts: bool = False) -> None:
        self._shorts = shorts
        self._panels, self._length, self._chunks = panels, length, ceiling(length, CHUNK)
        stride = panels.shape[0] * panels.shape[2]
        self.fields = Array(scratch(stride * tile, F32).pointer, F32, (tile, stride))
        # The positions of the ones, row after row, and where each chunk of each row starts.
        self._ones = scratch(length * tile + 16, I32)
        self._starts = scratch(self._chunks * tile + 1, I64)

    def of_rows(self, states: Array, rows: Value) -> None:
        """Multiply consecutive rows of states."""

        def chunk(row: Value, first: Value, mask: Mask | None) -> Callable[[Any], Value]:
            states_here = states.load(row * self._length + first, mask, CHUNK)
            bits = states_here.differs(0).view(I64, 0)
            return lambda byte: (bits >> byte * 8) & 255

        self._multiply(rows, self._list_ones(rows, chunk))

    def of_columns(self, states: Array, first: Value, count: Value, bits: Array) -> None:
        """Multiply up to `CHUNK` columns of a matrix of states; `bits` is working memory."""
        mask = Mask(count, CHUNK)
        for row in loop(0, self._length, 8):
            byte = constant(0, I8, CHUNK)
            for bit in range(8):
                source = states.row(minimum(row + bit, self._length - 1))
                worth = select(row + bit < self._length, 1 << bit, 0).to(I8)
                byte = byte | select(source.load(first, mask, CHUNK).differs(0), worth, 0)
            bits.store(row * 8, byte)

        def chunk(column: Value, row: Value, mask: Mask | None) -> Callable[[Any], Value]:
            return lambda byte: bits[row * 8 + byte * CHUNK + column].to(I64)

        self._multiply(count, self._list_ones(count, chunk))

    def follow(self, states: Array, new: Array, rows: Value) -> None:
        """Replace the rows last multiplied; only the units that flip change their fields."""

        def chunk(row: Value, first: Value, mask: Mask | None) -> Callable[[Any], Value]:
            at = row * self._length + first
            drawn = new.load(at, mask, CHUNK)
            bits = states.load(at, mask, CHUNK).differs(drawn).view(I64, 0)
            states.store(at, drawn, mask)
            return lambda byte: (bits >> byte * 8) & 255

        self._multiply(rows, self._list_ones(rows, chunk), new)

    def _list_ones(self, rows: Value, chunk: Callable[..., Callable[[Any], Value]]) -> Value:
        """List the ones, eight states at a time by table and without a branch; count them."""
        positions = table("positions", _POSITIONS)
        found, slot = Variable(constant(0)), Variable(constant(0))
        for row in loop(0, rows):
            origin = Variable(constant(0, I32, 8))
            for first, mask in spans(0, self._length, CHUNK):
                self._starts[slot] = found
                slot.set(slot + 1)
                read = chunk(row, first, mask)
                for byte in range(8) if mask is None else loop(0, ceiling(self._length - first, 8)):
                    bits = read(byte)
                    self._ones.store(found, positions.load(bits * 8, lanes=8).to(I32) + origin)
                    found.set(found + call("ctpop", bits))
                    origin.set(origin + 8)
        self._starts[slot] = found
        return found

    def _multiply(self, rows: Value, ones: Value, new: Array | None = None) -> None:
        width = self._panels.shape[2]
        for vectors in range(1, max(_PANEL_VECTORS) + 1):
            with when(width.equals(vectors * LANES)):
                if vectors <= 2 and new is None and not self._shorts:
                    self._narrow(rows, vectors)
                else:
                    self._wide(rows, vectors, ones, new)

    def _narrow(self, rows: Value, vectors: int) -> None:
        """Sum four interleaved series, because one would wait on the latency of each addition."""
        height, width = self._panels.shape[1], vectors * LANES
        for row in loop(0, rows):
            sums = [Variable(constant(0.0, F32, width)) for _ in range(4)]
            start, stop = self._starts[row * self._chunks], self._starts[(row + 1) * self._chunks]
            whole = stop - (stop - start) % 4
            for index in loop(start, whole, 4):
                for offset, total in enumerate(sums):
                    unit = self._ones[index + offset].to(I64)
                    total.set(total + self._panels.load(unit * width, lanes=width))
            for offset, total in enumerate(sums[:3]):
                unit = select(whole + offset < stop, self._ones[whole + offset].to(I64), height - 2)
                total.set(total + self._panels.load(unit * width, lanes=width))
            bias = self._panels.load((height - 1) * width, lanes=width)
            self.fields.store(row * width, (sums[0] + sums[1]) + (sums[2] + sums[3]) + bias)

    def _wide(self, rows: Value, vectors: int, ones: Value, new: Array | None) -> None:
        """Sum panel by panel; dense states go in blocks that are reused from the L1 cache.

        With `new` states, the listed units have flipped, and are added to or taken from the sums.
        """
        signs = Array(table("signs", _SIGNS).pointer, F32) + 2 * self._shorts
        (count, height, _), width, chunks = self._panels.shape, vectors * LANES, self._chunks
        block = max(_CACHED_FLOATS // (CHUNK * width), 1)
        step = select((ones * 12 > rows * self._length) & (rows > 7), block, chunks)
        for panel in loop(0, count):
            matrix = self._panels + panel * height * width
            for first in loop(0, chunks, step):
                last = minimum(first + step, chunks)
                # The first block starts from the bias, and the others from the sums so far.
                target = self.fields + panel * width
                begun = first > (0 if new is None else -1)
                source = (matrix + (height - 1) * width).unless(begun, target)
                source_stride = select(begun, self.fields.shape[1], 0)
                for row in loop(0, rows):
                    offsets = range(0, width, LANES)
                    sums = {at: Variable(source.load(row * source_stride + at)) for at in offsets}
                    starts = self._starts + row * chunks
                    for index in loop(starts[first], starts[last]):
                        unit = self._ones[index].to(I64)
                        weights = matrix + unit * width
                        sign = signs[1 if new is None else new[row * self._length + unit]]
                        for at, total in sums.items():
                            total.set(self._added(total, weights.load(at), sign))
                    for at, total in sums.items():
                        target.store(row * self.fields.shape[1] + at, total)

    def _added(self, total: Value, weights: Value, sign: Value) -> Value:
        if not self._shorts:
            return fma(weights, sign, total)
        total, weights, sign = (
            x.spread(LANES).view(I16, 2 * LANES) for x in (total, weights, sign)
        )
        return (total + weights * sign).view(F32, LANES)


class Widened(Array):
    """Sums of shorts, read as the float32 fields ``scale * sums + bias``."""

    def __init__(self, sums: Array, scale: Value, bias: Array) -> None:
        super().__init__(sums.pointer, I16)
        self._scale, self._bias = scale.to(F32), bias

    def load(self, index: Any, mask: Mask | None = None, lanes: int = LANES) -> Value:
        """Read a vector of fields."""
        sums = super().load(index, mask, lanes).to(F32)
        return fma(sums, self._scale, self._bias.load(index, mask, lanes))
