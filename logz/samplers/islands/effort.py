"""How the tracking on islands shares out its sweeps."""

from typing import NamedTuple

from logz.models.target import Target


class Effort(NamedTuple):
    """Particles on each island, and the sweeps of one refinement."""

    island: int
    link: int
    scout: int  # for each of the two models


def effort_for(model: Target) -> Effort:
    """Return the effort that suits a model of this size."""
    size = model.size
    if model.narrow:  # its search nearly settles log Z by itself
        return Effort(64, 5_000, 14_000 if size < 10_000 else 9_000)
    scout = min(max(10**9 // size, 7_000), 40_000)  # here it mostly raises alarms
    # Sweeps of the largest models are dear, so they get fewer.
    return Effort(256, 72_000, scout) if size < 200_000 else Effort(144, 24_000, scout)
