"""The entries of the state that hold the log Z of the live and the averaged model."""

import math

from logz.models.backend import FLOAT32
from logz.samplers.record import SUFFIXES, Record
from logz.sampling.pooling import with_rounding
from logz.statespace.model import Belief

LIVE, AVERAGED = "log_z", "log_z_averaged"
# What the names of each one's fields and variables end in.
SUFFIX = {LIVE: SUFFIXES["live"], AVERAGED: SUFFIXES["averaged"]}
DIFFERENCE = (LIVE, AVERAGED), [[1.0, -1.0]]  # as the entries and the matrix of a measurement


def mean_and_sd(belief: Belief, entry: str, rounding: float = FLOAT32) -> tuple[float, float]:
    """Return an entry as reported. The sd of a log Z includes the samplers' relative `rounding`."""
    mean, variance = belief.marginal(entry)
    sd = math.sqrt(variance)
    return mean, with_rounding(mean, sd, rounding) if entry in SUFFIX else sd


def rounding_of(record: Record) -> float:
    """Return a step's relative rounding: the model's if it has a fresh estimate, else float32's."""
    return record.get("data", {}).get("rounding", FLOAT32) if "level" in record else FLOAT32
