"""The five-mode data of Desjardins, Courville and Bengio (2010), on which plain SML fails."""

from collections.abc import Callable

import numpy as np

from logz.checks import whole

WEIGHTS = np.array([0.3314, 0.2262, 0.0812, 0.0254, 0.3358])
FLIP_RATES = np.array([0.0001, 0.0137, 0.0215, 0.0223, 0.0544])


def five_modes(seed: int = 0) -> Callable[[np.random.Generator, int], np.ndarray]:
    """Return a source of noisy copies of five random 28 × 28 images.

    Its entropy is 78.83 nats, so no model's expected log-likelihood exceeds −78.83.

    Parameters
    ----------
    seed : int
        Chooses the five images.

    Returns
    -------
    callable
        ``source(rng, count)`` draws `count` rows of 784 pixels. `train` takes it in place of rows.
    """
    prototypes = np.random.default_rng(whole(seed, "seed", 0)).random((5, 784)) < 0.5
    edges = WEIGHTS.cumsum()[:-1]

    def source(rng: np.random.Generator, count: int) -> np.ndarray:
        modes = edges.searchsorted(rng.random(count))
        return (prototypes[modes] ^ (rng.random((count, 784)) < FLIP_RATES[modes, None])).view("u1")

    return source
