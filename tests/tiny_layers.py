"""Tiny RBMs of every pair of layers, by sums over all states and quadrature in plain NumPy."""

import itertools

import numpy as np
from scipy.special import logsumexp, softmax

import logz

DISCRETE, SLAB = ("binary", "spin", "potts"), "spike-and-slab"
PAIRS = [*itertools.product(DISCRETE, ("binary", "spin", "gaussian", "drelu"))]
PAIRS += [("binary", SLAB), ("spin", SLAB), ("potts", SLAB)]
PAIRS += [("gaussian", "binary"), ("gaussian", "spin")]
IDS = ["-".join(pair) for pair in PAIRS]
STATES = 3


def random_model(visible, hidden, seed=0, scale=0.7):
    rng = np.random.default_rng(seed)
    sites = {"potts": (3, STATES), "gaussian": (2,)}.get(visible, (4,))
    n_hidden, shapes = 3 if hidden in DISCRETE else 2, {}
    if visible == "gaussian":
        shapes["visible_precision"] = rng.uniform(0.7, 2, sites)
    if hidden not in DISCRETE:
        shapes["hidden_precision"] = rng.uniform(1.5, 3, (2, 2) if hidden == "drelu" else 2)
    if hidden == "drelu":
        shapes["hidden_kink"] = rng.normal(0, 0.7, 2)
    if hidden == SLAB:
        shapes["hidden_spike"] = rng.normal(1, 0.7, 2)
    arrays = (rng.normal(0, scale, shape) for shape in ((*sites, n_hidden), sites, n_hidden))
    return logz.RBM(*arrays, visible=visible, hidden=hidden, **shapes)


def points(kind, units):
    """Return every state of a layer, or the nodes of a quadrature, and their log measure."""
    if kind in DISCRETE:
        values = {"binary": (0, 1), "spin": (-1, 1), "potts": range(STATES)}[kind]
        every = np.array([*itertools.product(values, repeat=units)])
        return every, np.zeros(len(every))
    nodes, sizes = np.polynomial.legendre.leggauss(36)
    nodes, sizes = 7 * np.r_[-1 - nodes, 1 + nodes], 7 * np.r_[sizes, sizes]  # apart at the kink
    if kind == SLAB:
        nodes, sizes = np.r_[nodes, 0], np.r_[sizes, 1]  # the spike
    every, sizes = (np.array([*itertools.product(each, repeat=units)]) for each in (nodes, sizes))
    return every, np.log(sizes).sum(axis=1)


def features(model, rows):
    rows = np.asarray(rows)
    return np.eye(STATES)[rows].reshape(len(rows), -1) if model.visible == "potts" else 1.0 * rows


def log_joint(model, rows):
    """Return log q of these rows with each hidden point, times that point's measure."""
    v, (h, measure) = features(model, rows), points(model.hidden, model.n_hidden)
    below, above = v @ model.visible_bias.ravel(), h @ model.hidden_bias + measure
    if model.visible == "gaussian":
        below -= v**2 @ model.visible_precision / 2
    if model.hidden in ("gaussian", SLAB):
        above -= h**2 @ model.hidden_precision / 2
    if model.hidden == SLAB:
        above += (h == 0) @ model.hidden_spike
    if model.hidden == "drelu":
        precision = np.where(h > 0, *model.hidden_precision)
        above += abs(h) @ model.hidden_kink - (precision * h**2).sum(axis=1) / 2
    coupling = v @ model.weights.reshape(v.shape[1], -1) @ h.T
    return below[:, None] + above + coupling + (model.constant or 0)


def log_q(model, rows):
    return logsumexp(log_joint(model, rows), axis=1)


def marginal(model):
    """Return the visible points, their probabilities, and log Z."""
    every, measure = points(model.visible, model.n_visible)
    logs = log_q(model, every) + measure
    return every, softmax(logs), logsumexp(logs)


def draw(model, count, seed=0):
    """Return exact samples; real ones are drawn given the hidden layer, and are not nodes."""
    rng, (every, chances, _) = np.random.default_rng(seed), marginal(model)
    if model.visible != "gaussian":
        return every[rng.choice(len(every), count, p=chances)]
    hidden = points(model.hidden, model.n_hidden)[0]
    hidden = hidden[rng.choice(len(hidden), count, p=chances @ softmax(log_joint(model, every), 1))]
    fields, precision = model.visible_bias + hidden @ model.weights.T, model.visible_precision
    return rng.normal(fields / precision, precision**-0.5)


def two_clusters(visible, count, width=6, seed=0):
    """Return noisy copies of two opposite rows."""
    rng = np.random.default_rng(seed)
    side = np.broadcast_to(rng.integers(2, size=(count, 1)), (count, width))
    if visible == "gaussian":
        return rng.normal(3 * side)
    noise = rng.integers(STATES if visible == "potts" else 2, size=side.shape)
    rows = np.where(rng.random(side.shape) < 0.15, noise, side)
    return 2 * rows - 1 if visible == "spin" else rows


def assert_samples(found, model, every=None, chances=None):
    """Compare the first and second moments with the truth, to 4.5 standard errors."""
    if every is None:
        every, chances, _ = marginal(model)

    def moments(rows):
        v = np.c_[np.ones(len(rows)), features(model, rows)]
        return (v[:, :, None] * v[:, None]).reshape(len(v), -1)

    mean, square = chances @ moments(every), chances @ moments(every) ** 2
    error = np.sqrt(np.maximum(square - mean**2, 0) / len(found))
    assert (abs(moments(found).mean(axis=0) - mean) <= 4.5 * error + 1e-9).all()
