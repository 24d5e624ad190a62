"""The checks of a refinement's estimates against the data."""

import math
from collections.abc import Iterator

from logz.diagnostics import Code, Doubt
from logz.observers.entries import SUFFIX, mean_and_sd, rounding_of
from logz.samplers.record import Record
from logz.sampling.doubts import above_one
from logz.statespace.model import Belief


def check_data(record: Record, belief: Belief) -> Iterator[Doubt]:
    """Warn if the data's total probability is above 1, or their likelihood far below uniform."""
    if not (data := record.get("data")):
        return
    levels = data["levels"]
    for entry, suffix in SUFFIX.items():
        if entry not in belief.names:
            continue
        log_z, sd = mean_and_sd(belief, entry, rounding_of(record))
        yield from (Doubt(text, entry) for text in above_one(data[f"bound{suffix}"], log_z, sd))
        likelihood = data[f"train{suffix}"] - log_z
        uniform = -data["n_visible"] * math.log(levels) if levels else -math.inf
        if likelihood + 3 * sd < 2 * uniform - 100:
            text = Code.DIVERGED(
                f"the training log-likelihood is {likelihood:.0f}, far below the {uniform:.0f} of "
                "guessing. Lower the learning rate."
            )
            yield Doubt(text, entry)
