"""The warnings that several observers raise, and the checks of an estimate against the data."""

import math
from collections.abc import Iterator

import numpy as np

from logz.diagnostics import Alarm, Code
from logz.observers.base import Doubt
from logz.observers.entries import SUFFIX, mean_and_sd, rounding_of
from logz.samplers.record import Record
from logz.statespace.model import Belief

COLLAPSED_SD = 0.5
_MOSTLY = 0.5  # of Z; as much again could then hide, which would be 0.7 nat


def collapsed(entry: str) -> Doubt:
    """Return the warning that stands if no observer has pinned this entry down."""
    alarm = Code.COLLAPSED_WEIGHTS(
        "a few samples hold all the importance weight, so log Z may be far too low. Lower the "
        "learning rate, prefer the averaged model, or evaluate this one with a larger budget."
    )
    return Doubt(alarm, entry, outvoted_below=COLLAPSED_SD)


def hidden_modes(missed: float) -> Iterator[Alarm]:
    """Warn if annealing missed this share of Z, and it is most: where one mode hid, more may."""
    if missed > _MOSTLY:
        yield Code.COLLAPSED_WEIGHTS(
            "most of Z lies in sharp modes that annealing missed and a search found. There may be "
            "more, so log Z may be far too low. Lower the learning rate, or evaluate this model "
            "with a larger budget."
        )


def above_one(bound: float, log_z: float, sd: float) -> Iterator[Alarm]:
    """Warn if distinct rows, whose total log q is `bound`, get more than all the probability."""
    if bound > log_z + 3 * sd + 1e-3:
        yield Code.PROBABILITY_ABOVE_1(
            f"the data rows alone show that log Z is at least {bound:.2f}, so {log_z:.2f} is too "
            "low. Use the default tracking, or the combined method."
        )


def check_data(record: Record, belief: Belief) -> Iterator[Doubt]:
    """Yield the warnings that the data raise against the estimates of a refinement."""
    if not (data := record.get("data")):
        return
    levels = np.nan_to_num(data.get("levels", 2), nan=2)  # format 1 had binary units alone
    for entry, suffix in SUFFIX.items():
        if entry not in belief.names:
            continue
        log_z, sd = mean_and_sd(belief, entry, rounding_of(record))
        yield from (Doubt(alarm, entry) for alarm in above_one(data[f"bound{suffix}"], log_z, sd))
        likelihood = data[f"train{suffix}"] - log_z
        uniform = -data["n_visible"] * math.log(levels) if levels else -math.inf
        if likelihood + 3 * sd < 2 * uniform - 100:
            alarm = Code.DIVERGED(
                f"the training log-likelihood is {likelihood:.0f}, far below the {uniform:.0f} of "
                "guessing. Lower the learning rate."
            )
            yield Doubt(alarm, entry)
