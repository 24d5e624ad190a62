"""Models that defeat plain sampling, and whose log Z and modes are known all the same."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp, softmax
from tiny_models import states

import logz


def spin_glass(scale, blocks=6, seed=0):
    """Return blocks of 8 × 8 spins side by side, as a 0/1 RBM that is wide, and its log Z."""
    rng, spins = np.random.default_rng(seed), 2.0 * states(8) - 1
    parts = scale * rng.normal(size=(blocks, 8, 8))
    log_z = sum(logsumexp(spins @ part @ spins.T) for part in parts)
    w = block_diag(*parts)
    return logz.RBM(4 * w, -2 * w.sum(1), -2 * w.sum(0)), log_z - w.sum()


def needles(leads, width=80, idle=44, seed=0):
    """Return a broad mode and a needle for each lead, rows from all of them, and log Z.

    A needle is that many nats heavier than the broad mode. Idle hidden units make the model wide.
    """
    rng = np.random.default_rng(seed)
    logits = 4 * rng.choice([-1.0, 1.0], (width, len(leads)))
    own = width * np.log(2) - np.logaddexp(0, logits).sum(0) + leads
    hidden = states(len(leads))
    log_z = logsumexp(hidden @ own + np.logaddexp(0, hidden @ logits.T).sum(1)) + idle * np.log(2)
    chances = expit(np.vstack([logits.T, np.zeros(width)]))[np.arange(200) % (len(leads) + 1)]
    weights, biases = np.hstack([logits, np.zeros((width, idle))]), np.r_[own, np.zeros(idle)]
    rows = (rng.random(chances.shape) < chances).view(np.uint8)
    return logz.RBM(weights, np.zeros(width), biases), rows, log_z


class Switch:
    """One hidden unit that no chain flips. The first `CUES` sites tip it, and the rest show it."""

    CUES, WIDTH = 6, 30

    def __init__(self, visible, idle=0):
        self.visible, sizes = visible, np.r_[np.full(self.CUES, 0.5), np.full(24, 4.0)]
        self.values = {"spin": [-1, 1], "potts": [0, 1, 2]}.get(visible, [0, 1])
        self.on = np.outer(sizes, [-0.5, 0.5, 0]) if visible == "potts" else sizes
        self.off = 0 * self.on if visible == "potts" else -self.on / 2
        self.on = self.on + self.off
        self.bias = 1 + self._log_z(self.off).sum() - self._log_z(self.on).sum()
        weights = np.stack([self.on - self.off, *[0 * self.on] * idle], -1)
        self.rbm = logz.RBM(weights, self.off, [self.bias, *[0] * idle], visible=visible)

    def _log_z(self, fields):
        if self.visible == "gaussian":
            return fields**2 / 2
        return logsumexp(fields if self.visible == "potts" else np.outer(fields, self.values), 1)

    def _log_p(self, fields, rows):
        """Return the log probability of each site's value, up to a term that both modes share."""
        if self.visible == "potts":
            return fields[np.arange(self.WIDTH), rows.astype(int)] - self._log_z(fields)
        return fields * rows - self._log_z(fields)

    def chance(self, rows):
        """Return the probability that the unit is on, given the sites that are not NaN."""
        rows = np.atleast_2d(np.asarray(rows, float))
        on, off = (self._log_p(each, np.nan_to_num(rows)) for each in (self.on, self.off))
        return expit(1 + ((on - off) * ~np.isnan(rows)).sum(1))

    def cues(self, count, seed=0):
        """Return rows in which only the cues are known."""
        rows = np.full((count, self.WIDTH), np.nan)
        rows[:, : self.CUES] = np.random.default_rng(seed).choice(self.values, (count, self.CUES))
        return rows


def magnet_sums(couplings, fields, known=()):
    """Return the probability of a positive sum of spins, given the first few, by enumeration."""
    spins = 2.0 * states(len(fields)) - 1
    spins = spins[(spins[:, : len(known)] == known).all(1)]
    return softmax(spins @ fields + ((spins @ couplings) * spins).sum(1) / 2) @ (spins.sum(1) > 0)
