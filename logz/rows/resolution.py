"""The step to which a column of real values was rounded."""

import numpy as np

_COVERED = 0.9  # of the rows; the others may have been recorded with more digits
_DIGITS = 6  # of a column's range; values that agree in these differ by float error alone


def resolutions(rows: np.ndarray) -> np.ndarray:
    """Return each column's smallest gap between its common values; 0 if no value recurs.

    Those are its commonest value, and the fewest others that cover 90% of the remaining rows. So
    the step need not be a power of ten, and a heap at one value does not pass for rounding.
    """
    return np.array([_resolution(column) for column in rows.T])


def _resolution(column: np.ndarray) -> float:
    if not (span := np.ptp(column)):
        return 0.0
    values, counts = np.unique(((column - column.min()) / span).round(_DIGITS), return_counts=True)
    if counts.max() == 1:
        return 0.0
    order = np.argsort(-counts, kind="stable")
    covered = counts[order[1:]].cumsum()
    common = order[: 2 + covered.searchsorted(_COVERED * covered[-1])]
    return float(span * np.diff(np.sort(values[common])).min())
