"""Energies whose log Z is known. Each works on tensors, and on arrays when `xp` is NumPy."""

import numpy as np
import scipy.special
import torch
from scipy.integrate import quad

MEANS = np.random.default_rng(0).uniform(-40, 40, (40, 2))
SD = 1.3


def funnel(x, xp=torch):
    """Neal's funnel: v is normal with an sd of 3, and the rest have the variance exp(v)."""
    v, rest, width = x[:, 0], x[:, 1:], x.shape[1]
    constant = np.log(3) + width / 2 * np.log(2 * np.pi)
    return v**2 / 18 + (rest**2).sum(1) * xp.exp(-v) / 2 + (width - 1) * v / 2 + constant


def many_well(x, xp=torch):
    squares = x * x
    wells = squares[:, ::2] * (squares[:, ::2] - 6) - x[:, ::2] / 2
    return (wells + squares[:, 1::2] / 2).sum(1)


def mixture(x, xp=torch):
    squares = (x[:, :1] - xp.asarray(MEANS[:, 0])) ** 2 + (x[:, 1:] - xp.asarray(MEANS[:, 1])) ** 2
    logsumexp = torch.logsumexp if xp is torch else scipy.special.logsumexp
    return np.log(len(MEANS) * 2 * np.pi * SD**2) - logsumexp(-squares / (2 * SD**2), 1)


def mixture_rows(rng, count=2000):
    return rng.choice(MEANS, count) + SD * rng.standard_normal((count, 2))


_WELL = quad(lambda x: np.exp(-(x**4) + 6 * x**2 + x / 2), -6, 6)[0]

# The energy, its width, its log Z, and how to draw its rows, if it has any.
TARGETS = {
    "funnel": (funnel, 10, 0.0, None),
    "many-well": (many_well, 32, 16 * np.log(_WELL * np.sqrt(2 * np.pi)), None),
    "mixture": (mixture, 2, 0.0, mixture_rows),
}
