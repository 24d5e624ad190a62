"""Small RBMs and data, and their distributions by brute force in plain NumPy."""

import itertools

import numpy as np
from scipy.special import logsumexp

import logz
from logz.models.families import compiled


def states(units):
    return np.array(list(itertools.product([0, 1], repeat=units)), np.uint8)


def numbers_of(rows):
    """Return each row's place in `states`."""
    return rows @ (1 << np.arange(rows.shape[-1]))[::-1]


def random_rbm(n_visible, n_hidden, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    shapes = (n_visible, n_hidden), n_visible, n_hidden
    return logz.RBM(*(rng.normal(0, scale, shape) for shape in shapes))


def sampled_form(model, rows=None, device=None):
    """Return a model as the samplers work on it."""
    return compiled(model, rows, device)[1]


def log_joint(rbm, beta=1.0, reference=None):
    """Return the tempered log q of every visible state (rows) with every hidden state."""
    v, h = states(rbm.n_visible).astype(float), states(rbm.n_hidden).astype(float)
    full = (v @ rbm.visible_bias)[:, None] + h @ rbm.hidden_bias + v @ rbm.weights @ h.T
    base = 0 if reference is None else (v @ reference)[:, None]
    return beta * full + (1 - beta) * base


def marginal(rbm, beta=1.0, reference=None):
    log_q = logsumexp(log_joint(rbm, beta, reference), axis=1)
    return np.exp(log_q - logsumexp(log_q))


def three_modes(count=300, width=12, seed=0):
    """Return noisy copies of three patterns."""
    patterns = np.arange(width) % 3 == np.arange(3)[:, None]
    rng = np.random.default_rng(seed)
    return (patterns[rng.integers(3, size=count)] ^ (rng.random((count, width)) < 0.05)).view("u1")


def train(rows=None, **settings):
    """Train briefly, with no setting left to a default that may be tuned."""
    plain = {
        "n_hidden": 4,
        "updates": 300,
        "batch_size": 10,
        "learning_rate": 0.1,
        "decay_after": 1e12,
        "optimizer": "sgd",
        "weight_decay": 0.0,
        "sampler": "apt",
        "sweeps": 1,
        "chains": 10,
        "rungs": 5,
        "beta_rate": 1e-3,
        "reference": "data",
        "tracking": "paper",
        "eval_every": 100,
        "chain_log": True,
        "keep_models": True,
    }
    return logz.train(three_modes() if rows is None else rows, **plain | settings)


def errors(run, result=None):
    """Return the tracked log Z less the exact, at each step whose model the run kept."""
    steps = run["model_step"].values
    exact = [logz.load_model(run, step=int(step)).exact_log_z() for step in steps]
    return (run if result is None else result)["log_z"].sel(step=steps).values - exact
