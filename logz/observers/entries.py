"""The entries of the state that hold the log Z of the live and the averaged model."""

import math

from logz.samplers.record import SUFFIXES
from logz.statespace.model import Belief

LIVE, AVERAGED = "log_z", "log_z_averaged"
# What the names of each one's fields and variables end in.
SUFFIX = {LIVE: SUFFIXES["live"], AVERAGED: SUFFIXES["averaged"]}
DIFFERENCE = (LIVE, AVERAGED), [[1.0, -1.0]]  # as the entries and the matrix of a measurement


def mean_and_sd(belief: Belief, entry: str) -> tuple[float, float]:
    """Return an entry as reported. The sd of a log Z includes the samplers' float32 rounding."""
    mean, variance = belief.marginal(entry)
    rounding = 1e-5 + 3e-7 * abs(mean) if entry in SUFFIX else 0.0
    return mean, math.sqrt(variance + rounding**2)
