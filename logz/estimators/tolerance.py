"""Working to a tolerance: its check, and the warning if it is not reached."""

from typing import Any

from logz.checks import number
from logz.diagnostics import Code, Doubt


def checked_tolerance(tolerance: Any) -> float | None:
    """Return a positive number of nats, or None."""
    return None if tolerance is None else number(tolerance, "tolerance", positive=True)


def over_budget(
    sd: float, tolerance: float | None, sweeps: float, used: float = 1.0
) -> list[Doubt]:
    """Warn if the sd is above the tolerance, and give the budget that would reach it.

    `used` is the share of the sweeps that went into the estimate, and not into its pilots.
    """
    if tolerance is None or sd <= tolerance:
        return []
    needed = sweeps * (1 + used * ((sd / tolerance) ** 2 - 1))
    return [
        Code.OVER_BUDGET(
            f"after {sweeps:,.0f} sweeps the sd is {sd:.2g}, above the tolerance of {tolerance:g}. "
            f"Evaluate this model with a budget of about {rounded(needed)}."
        )
    ]


def rounded(sweeps: float) -> str:
    """Round a budget to two digits, in a form that both Python and the command line take."""
    return f"{int(float(f'{sweeps:.1e}')):_}"
