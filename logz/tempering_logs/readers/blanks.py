"""The parts of a log that hold no sample: NaN that is skipped, and room that was never filled.

ptemcee, emcee and Eryn make room for a whole run at once, as zeros. An interrupted run leaves them
at the end, or in the middle if it is then taken up again.
"""

import numpy as np

from logz.diagnostics import Code
from logz.tempering_logs.readers.samples import row_blocks


def holes_in(absent: np.ndarray) -> tuple[int, int]:
    """Count a rung's missing samples, and all, in steps × chains. Padding at an end is neither."""
    rows = np.flatnonzero(~absent.all(axis=1))
    inner = absent[rows[0] : rows[-1] + 1] if len(rows) else absent[:0]
    return int(inner.sum()), inner.size


def unwritten_steps(values: np.ndarray, betas: np.ndarray) -> np.ndarray:
    """Return the steps of an array of steps × rungs × chains that are zeros, and not by chance."""
    found, zeros = [np.empty(0, int)], 0
    for rows in row_blocks(len(values), values[:1].size):
        zero = values[rows] == 0
        zeros += int(np.count_nonzero(zero))
        found.append(rows.start + np.flatnonzero(zero.all(axis=(1, 2))))
    blank = np.concatenate(found)
    if zeros == values[:1].size * len(blank) < values.size:  # no other sample is ever 0
        return blank
    return blank[~np.broadcast_to(betas, values.shape)[blank].any(axis=(1, 2))]


def unwritten_rows(step: np.ndarray, beta: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Mark the rows of a long table whose whole step, as long as any, is zeros, βs included."""
    zero = (beta == 0) & (values == 0)
    if not zero.any():
        return zero
    steps, counts = np.unique(step[zero], return_counts=True)
    others, widths = np.unique(step[~zero], return_counts=True)
    return np.isin(step, np.setdiff1d(steps[counts >= widths.max(initial=2).clip(2)], others))


def unwritten_warning(count: int, first: str) -> str:
    """Say that steps of zeros are left out."""
    return Code.UNWRITTEN(
        f"{count:,} steps hold only zeros, as an interrupted run leaves them, and are left out; "
        f"the first is at {first}"
    )
