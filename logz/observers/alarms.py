"""The warnings about an estimate. Each is ``"code: what is wrong, and what to change"``."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from logz.samplers.record import LIVE

# The bits of the variable `warning`. An observer's own codes count as "other".
CODES = (
    "no-overlap",
    "collapsed-weights",
    "disagreement",
    "probability-above-1",
    "diverged",
    "other",
)
MAX_PARAMETER = 1e4  # beyond this, float32 fields no longer give log q to a small part of a nat


def flags(warnings: Iterable[str]) -> int:
    """Return the bits that stand for these warnings."""
    codes = {text.partition(":")[0] for text in warnings}
    return sum({1 << CODES.index(code if code in CODES else "other") for code in codes})


def has_diverged(model: Any) -> bool:
    """Say whether a parameter of an `RBM` or a sampler's model is too large, or not a number."""
    parameters = model.weights, model.visible_bias, model.hidden_bias
    return not all(-MAX_PARAMETER <= p.min() <= p.max() <= MAX_PARAMETER for p in parameters)


def diverged() -> str:
    """Return the warning for parameters that cannot be sampled."""
    return (
        f"diverged: a parameter is beyond ±{MAX_PARAMETER:,.0f}, so log Z cannot be estimated. "
        "Lower the learning rate."
    )


def no_winner() -> str:
    """Return the warning for a run in which no estimate could be trusted."""
    return (
        "no-winner: every estimate had a warning, so the recommended model is just the last one. "
        "Lower the learning rate, or evaluate it on its own."
    )


def disagreement(who: str, gap: float) -> str:
    """Return the warning for a clash that could not be settled."""
    return (
        f"disagreement: the {who} estimate is {abs(gap):,.2f} nats "
        f"{'above' if gap > 0 else 'below'} the others, and it is unclear which is right. Evaluate "
        "this model with a larger budget."
    )


def above_one(bound: float, log_z: float, sd: float) -> Iterator[str]:
    """Warn if distinct rows, whose total log q is `bound`, get more than all the probability."""
    if bound > log_z + 3 * sd + 1e-3:
        yield (
            f"probability-above-1: the data rows alone show that log Z is at least {bound:.2f}, "
            f"so {log_z:.2f} is too low. Use the default tracking, or the combined method."
        )


def check_data(data: dict[str, Any], entry: str, log_z: float, sd: float) -> Iterator[str]:
    """Yield the warnings that the data record raises against an estimate."""
    suffix = entry.removeprefix(LIVE)
    yield from above_one(data[f"bound{suffix}"], log_z, sd)
    likelihood, uniform = data[f"train{suffix}"] - log_z, -data["n_visible"] * math.log(2)
    if likelihood + 3 * sd < 2 * uniform - 100:
        yield (
            f"diverged: the training log-likelihood is {likelihood:.0f}, far below the "
            f"{uniform:.0f} of guessing. Lower the learning rate."
        )
