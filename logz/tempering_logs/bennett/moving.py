"""Carry the samples of a ladder that moved over to its final βs.

A sample drawn at a nearby β gets the importance weight ``exp(−(β_final − β) E)``. Every average is
self-normalised, so any further factor that depends on β alone leaves it consistent. That factor
need not be the unknown ``Z(β)``: a Gaussian guess serves, and fades out the distant samples.
"""

from dataclasses import replace

import numpy as np

from logz.diagnostics import InputError
from logz.tempering_logs.readers.samples import Rung


def reweight(rung: Rung) -> Rung:
    """Weight a rung's samples to its final β, and drop those drawn too far from it."""
    if rung.drawn_at is None or rung.steps is None or (rung.drawn_at == rung.beta).all():
        return rung
    offset, energy = rung.beta - rung.drawn_at, rung.sign * rung.values[:, 0]
    # Further than this the weights can have infinite variance, for energies unbounded above.
    keep = np.abs(offset) <= rung.beta / 2
    if not keep.any():
        raise InputError(f"the ladder moved, and rung {rung} has no samples near its last beta")
    weights = np.ones(keep.sum())
    if rung.beta > 0:
        distance = np.abs(offset)
        rank = min(max(30, keep.sum() // 10), keep.sum()) - 1
        nearest = energy[distance <= np.partition(distance, rank)[rank]]
        mean, sd = nearest.mean(), nearest.std()
        keep &= (distance == distance.min()) | ((distance * sd <= 1.5) & (nearest.size >= 10))
        log_weights = -offset[keep] * (energy[keep] - mean) - (offset[keep] * sd) ** 2 / 2
        weights = np.exp(np.maximum(log_weights - log_weights.max(), -300))
        weights *= weights.sum() / (weights @ weights)  # Now they add up to their effective number.
    return replace(
        rung,
        values=rung.values[keep],
        steps=rung.steps[keep],
        chains=None if rung.chains is None else rung.chains[keep],
        drawn_at=None,
        weights=weights,
    )
