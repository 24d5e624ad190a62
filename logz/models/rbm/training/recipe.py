"""What a tuned run chooses for an RBM: its width, its penalty, its update rule, and to unlearn.

The constants were chosen on the validation rows of the data sets in docs/training.md.
"""

import math

from logz.models.learner import Pace
from logz.models.visible import Visible
from logz.settings import Settings

_PER_ROOT = 2.35  # hidden units for the cube root of the data's cells
_PER_ROW = 1 / 8  # hidden units, up to one for each visible unit, if that is more
_NARROWEST, _WIDEST = 16, 800  # a wider model would get too few updates
_MOST_NATURAL = 3000  # units; with more, inverting their covariance would be most of the work
_TAPER = 2.5  # a unit then prefers a few large weights to many small ones, which store single rows
# Sequence weights already keep a clade from being stored, so the penalty may be far weaker.
BY_SEQUENCE = Pace(3.0, 0.35, gradual=False, slack=math.inf)


def width_for(visible: Visible, rows: int) -> int:
    """Return the number of hidden units for so many such rows. Each Potts state is a cell."""
    width = max(_PER_ROOT * math.cbrt(rows * visible.cells), min(visible.width, _PER_ROW * rows))
    return min(max(_NARROWEST * round(width / _NARROWEST), _NARROWEST), _WIDEST)


def with_rule(settings: Settings, units: int, given: set[str]) -> Settings:
    """Return the settings with the update rule for so many units, unless one is `given`."""
    return settings.naturally(given) if units <= _MOST_NATURAL else settings


def with_taper(settings: Settings, visible: Visible, rows: int, given: set[str]) -> Settings:
    """Return the settings with a tapered penalty, if that suits the data and none is `given`."""
    # On rare Potts states, or with fewer rows than units, a few large weights would store a row.
    storable = visible.units.kind == "potts" or rows < visible.width
    if storable or not given.isdisjoint({"l1", "weight_decay"}):
        return settings
    return settings.choosing(given, taper=_TAPER)


def tuned(settings: Settings, visible: Visible, rows: int, given: set[str]) -> Settings:
    """Return the settings with these choices, but for those that are `given`."""
    own = {"n_hidden": width_for(visible, rows), "unlearn": settings.can_unlearn}
    settings = with_taper(settings.choosing(given, **own), visible, rows, given)
    return with_rule(settings, visible.cells + settings.width, given)
