"""The bias and scale of a rough estimate's errors, from exponentially weighted past errors."""

import math

_MEMORY = 0.9  # per comparison


def unlearned() -> list[float]:
    """Return the initial statistics: the errors' weighted count, sum and sum of squares."""
    return [0.0, 0.0, 0.0]


def learn(errors: list[float], error: float) -> None:
    """Take in one more error, in units of the rough estimate's nominal sd."""
    for power in range(3):
        errors[power] = _MEMORY * errors[power] + error**power


def bias_and_scale(errors: list[float], prior_scale: float) -> tuple[float, float]:
    """Return the mean and the sd to expect of the next error, widened as for Student's t."""
    count, total, squares = errors
    bias = total / (count + 2)  # the prior counts as two errors, of mean 0
    variance = (squares - bias * total + 2 * prior_scale**2) / (count + 2)
    return bias, math.sqrt(variance) * (1 + 2 / (count + 2))
