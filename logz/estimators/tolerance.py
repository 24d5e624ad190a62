"""Working to a tolerance: its check, its progress bar, and the warning if it is not reached."""

from typing import Any, Self

from tqdm import tqdm

from logz.checks import number
from logz.diagnostics import Alarm, Code

_PATIENCE = 2.0  # seconds before a bar appears


def checked_tolerance(tolerance: Any) -> float | None:
    """Return a positive number of nats, or None."""
    return None if tolerance is None else number(tolerance, "tolerance", positive=True)


def over_budget(sd: float, tolerance: float | None, sweeps: float) -> list[Alarm]:
    """Say what it would take, if so many sweeps have left the sd above the tolerance."""
    if tolerance is None or sd <= tolerance:
        return []
    return [
        Code.OVER_BUDGET(
            f"after {sweeps:,.0f} sweeps the sd is {sd:.2g}, above the tolerance of {tolerance:g}. "
            f"Evaluate this model with a budget of about {sweeps * (sd / tolerance) ** 2:.1e}."
        )
    ]


class Closing:
    """A bar that shows how much of the work is done, which goes as the inverse of the variance."""

    def __init__(self, tolerance: float | None) -> None:
        self.tolerance, self.bar = tolerance, None
        if tolerance:
            shape = "{percentage:3.0f}%|{bar}| {remaining}{postfix}"
            self.bar = tqdm(total=1.0, bar_format=shape, delay=_PATIENCE, leave=False, miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def show(self, sd: float) -> None:
        """Take in the sd so far."""
        if self.bar is not None and self.tolerance:
            self.bar.set_postfix_str(f"sd {sd:.3g}, to be {self.tolerance:g}", refresh=False)
            self.bar.update((self.tolerance / max(sd, self.tolerance)) ** 2 - self.bar.n)
