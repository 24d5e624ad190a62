"""Read libsvm text: on each line a label, which is dropped, then ``index:value`` pairs."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from logz.diagnostics import InputError, passing
from logz.io.data.cells import Cells, Columns
from logz.rows.memory import MAX_WIDTH, check_size, narrowed

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LABELS = rf"{_NUMBER}(?:,{_NUMBER})*+(?!\S)"
_LINE = re.compile(rf"(?:{_LABELS})?(?:\s*qid:\d+)?((?:(?:^|[ \t]+)[0-9]+:(?>{_NUMBER}))*+)")
_STATED_BASE = re.compile(r"\s*# Column indices are (zero|one)-based")  # by scikit-learn


def _uncommented(line: str) -> str:
    return line.partition("#")[0].strip()


def is_libsvm(lines: list[str]) -> bool:
    """Tell libsvm from a table, whose title may well hold a time such as 12:30."""
    spread = lines[:: max(1, len(lines) // 100)]
    texts = [text for line in spread if (text := _uncommented(line))]
    matches = [_LINE.fullmatch(text) for text in texts]
    pairs = sum(bool(match and match[1]) for match in matches)
    # A row of a CSV file also passes for several labels and no pairs.
    others = sum(not match or (not match[1] and "," in match[0]) for match in matches)
    return pairs > 0 and pairs >= others


@dataclass
class Pairs:
    """A libsvm file, whose width and index base are not settled yet."""

    name: str
    blocks: list[Any] = field(default_factory=list)  # sparse, with a column for each index
    lines: list[int] = field(default_factory=list)
    base: int | None = None  # if the file shows it
    highest: tuple[int, int] = (0, 0)  # the index, and its line

    def dense(self, base: int, width: int) -> Cells:
        """Return `width` columns, of which the first has the index `base`."""
        index, line = self.highest
        if base and self.base == 0:
            raise InputError(f"{self.name} counts from 0. Pass {passing('index_base', 0)}.")
        if index - base >= width:
            raise InputError(
                f"{self.name} has index {index} at line {line}, counting from {base}, but the "
                f"width is {width}."
            )
        dtype = np.result_type(*(block.dtype for block in self.blocks))
        check_size(len(self.lines) * width * dtype.itemsize, self.name)
        values, start = np.zeros((len(self.lines), width), dtype), 0
        while self.blocks:
            block = self.blocks.pop(0).tocoo()
            values[start + block.row, block.col - base] = block.data
            start += block.shape[0]
        columns = Columns(self.name, width, kept=list(range(width)))
        return Cells(columns, values, "libsvm", np.array(self.lines))


def parse_libsvm(blocks: Iterable[list[str]], name: str) -> Pairs:
    """Read the blocks of a file's lines."""
    found, numbers = Pairs(name), count(1)
    for lines in blocks:
        rows = []
        for line, number in zip(lines, numbers, strict=False):
            if text := _uncommented(line):
                if not (match := _LINE.fullmatch(text)):
                    raise InputError(
                        f"{name}: line {number} ({text[:40]!r}) is not a label followed by "
                        "index:value pairs. Mend the line, or start it with # if it is not a row."
                    )
                rows.append(match[1])
                found.lines.append(number)
            elif stated := _STATED_BASE.match(line):
                found.base = ("zero", "one").index(stated[1])
        if rows:
            _add_block(found, rows)
    return found


def _add_block(found: Pairs, rows: list[str]) -> None:
    from scipy.sparse import coo_array

    text = " ".join(filter(None, rows)).replace(":", " ")
    index, values = np.fromstring(text, sep=" ").reshape(-1, 2).T
    row = np.repeat(np.arange(len(rows), dtype=np.int32), [each.count(":") for each in rows])
    if len(index):
        line = found.lines[row[index.argmax()] - len(rows)]
        if index.max() > MAX_WIDTH:
            raise InputError(
                f"{found.name} has index {index.max():.0f} at line {line}, over the limit of "
                f"{MAX_WIDTH:,} columns."
            )
        if index.max() > found.highest[0]:
            found.highest = int(index.max()), line
        found.base = 0 if index.min() == 0 else found.base
    shape = len(rows), MAX_WIDTH + 1
    block = coo_array((values, (row, index.astype(np.int32))), shape=shape).tocsr()
    block.data = narrowed(block.data)
    found.blocks.append(block)


def settle(files: list[Pairs], width: int | None, base: int | None) -> list[Cells]:
    """Give files that are read together one index base, and `width` or else the least that fits."""
    names, shown = " or ".join(each.name for each in files), {each.base for each in files} - {None}
    if (width or 0) > MAX_WIDTH:
        raise InputError(f"The width of {names} is over the limit of {MAX_WIDTH:,} columns.")
    highest = max(each.highest[0] for each in files)
    # With no width, base 0 would only put a column of zeros in front, and shift nothing.
    if base is None and not shown and width is not None and 0 < highest < width:
        raise InputError(
            f"Neither index 0 nor {width} occurs in {names}, so its first column may be 0 or 1. "
            f"For LIBSVM's files pass {passing('index_base', 1)}, and for scikit-learn's pass "
            f"{passing('index_base', 0)}."
        )
    shared = 0 if 0 in shown else 1
    bases = [next(n for n in (base, each.base, shared) if n is not None) for each in files]
    found = width or max(1, *(f.highest[0] + 1 - n for f, n in zip(files, bases, strict=True)))
    settled = [each.dense(start, found) for each, start in zip(files, bases, strict=True)]
    if width is None:
        front = f"; for one at index 0, pass {passing('index_base', 0)}" * (
            base is None and not shown
        )
        warnings.warn(
            f"{files[0].name} was read as {found} columns, from index {bases[0]} to its highest. "
            f"For columns of zeros after them, pass {passing('width', 'N')}{front}.",
            stacklevel=2,
        )
    return settled
