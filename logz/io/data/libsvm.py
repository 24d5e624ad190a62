"""Read libsvm text: on each line a label, which is dropped, then ``index:value`` pairs."""

import re
import warnings

import numpy as np

from logz.diagnostics import InputError
from logz.io.parsing.arrays import densify
from logz.rows import MAX_WIDTH, check_size

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_LABELS = rf"{_NUMBER}(?:,{_NUMBER})*+(?!\S)"
_LINE = re.compile(rf"(?:{_LABELS})?(?:\s*qid:\d+)?((?:(?:^|[ \t]+)[0-9]+:(?>{_NUMBER}))*+)")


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


def parse_libsvm(lines: list[str], name: str, width: int | None) -> tuple[np.ndarray, list[int]]:
    """Return the dense values, and the line number of each row."""
    from scipy.sparse import coo_array

    pairs, numbers = [], []
    for number, line in enumerate(lines, 1):
        if text := _uncommented(line):
            match = _LINE.fullmatch(text)
            if not match:
                raise InputError(
                    f"{name}: line {number} ({text[:40]!r}) is not a label followed by "
                    "index:value pairs. Mend the line, or start it with # if it is not a row."
                )
            pairs.append(match[1])
            numbers.append(number)
    counts = [text.count(":") for text in pairs]
    check_size(16 * sum(counts), name)
    index, values = np.fromstring(" ".join(pairs).replace(":", " "), sep=" ").reshape(-1, 2).T
    row = np.repeat(np.arange(len(pairs)), counts)

    # scikit-learn counts from 0 by default, and may say so in a comment.
    first = 0 if index.min() == 0 or any("are zero-based" in line for line in lines[:5]) else 1
    needed = int(min(index.max(), 1e18)) + 1 - first
    highest = f"index {index.max():.0f} at line {numbers[row[index.argmax()]]}"
    if max(needed, width or 0) > MAX_WIDTH:
        cause = f"has {highest}" if needed > MAX_WIDTH else f"was given width={width}"
        raise InputError(f"{name} {cause}, over the limit of {MAX_WIDTH:,} columns.")
    if width is not None and needed > width:
        raise InputError(f"{name} has {highest}, counting from {first}, but the width is {width}.")
    shape = (len(pairs), width or needed)
    dense = densify(coo_array((values, (row, index.astype(int) - first)), shape=shape), name)
    if width is None:
        warnings.warn(
            f"{name} was read as {needed} columns, up to its highest index, counting from {first}. "
            "libsvm files do not record their width: if it is larger, pass width=N (--width N).",
            UserWarning,
            stacklevel=2,
        )
    return dense, numbers
