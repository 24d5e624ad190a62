"""Logs whose rungs, the stones, were run one after another, as by BEAST."""

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.tempering_logs.readers.hints import setting


def steps_within_stones(step: np.ndarray, beta: np.ndarray, burn_in: int) -> np.ndarray:
    """Count the steps from 0 within each stone, if each β ends before the next begins.

    The stones then lie side by side like the rungs of any ladder, and burn-in applies to each.
    Any other log keeps its steps.
    """
    known = np.isfinite(step) & ~np.isnan(beta)
    if not known.any() or np.ptp(beta[known & (step == step[known].min())]) > 0:
        return step
    stones = pd.Series(np.where(known, step, np.nan)).groupby(np.where(known, beta, np.nan))
    spans = stones.agg(["min", "max", "nunique"]).sort_values("min")
    first, last, lengths = spans.to_numpy().T
    # One step may be logged twice, at the end of a stone and at the start of the next.
    if len(spans) < 2 or (last[:-1] > first[1:]).any() or (first[:-1] == first[1:]).any():
        return step
    if burn_in >= (shortest := int(lengths.min())):
        same_share = int(burn_in * shortest / lengths.sum())
        advice = f". To drop the same share of each, give {setting('burn_in', same_share)}"
        raise InputError(
            f"{setting('burn_in', burn_in)} leaves nothing of the stone at beta = "
            f"{spans.index[lengths.argmin()]:.6g}. The stones were run one after another, so it "
            f"counts logged steps within each, and this one has {shortest:,} of the log's "
            f"{lengths.sum():,.0f}" + advice * (0 < same_share < shortest)
        )
    within = stones.rank("dense").to_numpy() - 1
    return within.astype(int) if known.all() else within
