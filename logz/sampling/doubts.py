"""The warnings about an estimate of log Z that several estimators share."""

from collections.abc import Iterator

from logz.diagnostics import Code, Doubt

COLLAPSED_SD = 0.5
_MOSTLY = 0.5  # of Z; as much again could then hide, which would be 0.7 nat


def collapsed(entry: str = "log_z", outvoted_below: float = COLLAPSED_SD) -> Doubt:
    """Return the warning that stands if nothing has brought this entry's sd below the bound."""
    text = Code.COLLAPSED_WEIGHTS(
        "a few samples hold all the importance weight, so log Z may be far too low. Lower the "
        "learning rate, prefer the averaged model, or evaluate this one with a larger budget."
    )
    return Doubt(text, entry, outvoted_below)


def hidden_modes(missed: float) -> Iterator[Doubt]:
    """Warn if annealing missed this share of Z, and it is most: where one mode hid, more may."""
    if missed > _MOSTLY:
        yield Code.COLLAPSED_WEIGHTS(
            "most of Z lies in sharp modes that annealing missed and a search found. There may be "
            "more, so log Z may be far too low. Lower the learning rate, or evaluate this model "
            "with a larger budget."
        )


def above_one(bound: float, log_z: float, sd: float) -> Iterator[Doubt]:
    """Warn if distinct rows, whose total log q is `bound`, get more than all the probability."""
    if bound > log_z + 3 * sd + 1e-3:
        yield Code.PROBABILITY_ABOVE_1(
            f"the data rows alone show that log Z is at least {bound:.2f}, so {log_z:.2f} is too "
            "low. Use the default tracking."
        )
