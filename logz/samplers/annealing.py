"""Annealed importance sampling (Neal 2001) of one fixed model."""

import itertools

import numpy as np

from logz.models.rbm.kernels import Machine, bernoulli, dot_rows
from logz.models.rbm.mixture import Mixture


def even_schedule(steps: int) -> np.ndarray:
    """Return evenly spaced βs from 0 to 1."""
    return np.linspace(0, 1, steps + 1)


def thesis_schedule(steps: int) -> np.ndarray:
    """Return βs in the proportions of Desjardins et al. (2011): 1 : 10 : 10, cut at 0.5 and 0.9."""
    return np.interp(np.linspace(0, 21, steps + 1), [0, 1, 11, 21], [0, 0.5, 0.9, 1])


SCHEDULES = {"even": even_schedule, "thesis": thesis_schedule}


def anneal_from_mixture(
    model: Machine, mixture: Mixture, chains: int, steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Anneal from a mixture over both layers; return visible states, log weights and origins.

    The path is ``q(x)^β Σ_k w_k m_k(x)^(1−β)``, for ``x = (v, h)``. A chain stays in the mode of
    its component, so it needs no passage between modes, and no mode is counted twice.
    """
    split = model.n_visible
    visible_base, hidden_base = map(np.ascontiguousarray, np.hsplit(mixture.logits, [split]))
    log_prior = np.log(mixture.weights)[:, None]
    states, origin = mixture.draw(chains, rng)
    visible, hidden = map(np.ascontiguousarray, np.hsplit(states, [split]))
    log_weights = np.zeros(chains)
    for before, beta in itertools.pairwise(even_schedule(steps)):
        fields = model.hidden_fields(visible)
        log_q = dot_rows(visible, model.visible_bias) + (hidden * fields).sum(1, dtype=np.float64)
        log_m = mixture.log_components(np.concatenate([visible, hidden], 1, dtype=np.float32))
        both = log_prior + np.array([1 - before, 1 - beta])[:, None, None] * log_m
        top = both.max(axis=1)
        running = np.exp(both - top[:, None]).cumsum(axis=1)
        old, new = top + np.log(running[:, -1])
        log_weights += (beta - before) * log_q + new - old

        component = (running[1, :-1] < rng.random(chains) * running[1, -1]).sum(axis=0)
        hidden = bernoulli(fields, rng, beta, hidden_base, component)
        visible = model.sample_visible(hidden, rng, beta, visible_base, component)
    return visible, log_weights, origin
