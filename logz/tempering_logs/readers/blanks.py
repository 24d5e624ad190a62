"""The parts of a log that hold no sample: NaN that is skipped, and room that was never filled.

ptemcee, emcee and Eryn make room for a whole run at once, as zeros. An interrupted run leaves them
at the end, or in the middle if it is then taken up again.
"""

from collections.abc import Iterable

import numpy as np
from scipy import special

from logz.diagnostics import Code, InputError
from logz.tempering_logs.readers.samples import Rung, row_blocks


def refuse_uneven_skips(rungs: list[Rung], absent: Iterable[np.ndarray]) -> None:
    """Refuse a log in which some rung lost more samples than a binomial test allows.

    The lost states are then likely of one kind, and a rung that lost the share f of its samples
    has its Z too low by the factor 1 − f. `absent` marks each rung's NaN, in steps × chains.
    """
    lost, drawn = np.transpose([_holes(each) for each in absent])
    if not lost.any():
        return
    chance = special.bdtrc(lost - 1, int(lost.sum()), drawn / drawn.sum())  # of losing as many
    if chance.min() * len(rungs) < 1e-3:
        share = lost / np.maximum(drawn, 1)
        raise InputError(
            f"the samples that are NaN or blank are not random: they are {share.max():.1%} of rung "
            f"{rungs[share.argmax()]} and {share.min():.1%} of rung {rungs[share.argmin()]}, so "
            "skipping them could bias log Z. If they stand for zero likelihood, write a "
            "log-likelihood of -inf, or an energy of inf. If a rung was just logged less often, "
            "use a long table without those rows"
        )


def _holes(absent: np.ndarray) -> tuple[int, int]:
    """Count a rung's missing samples, and all of them. Padding at either end is in neither."""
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
