"""Ratio matching, the natural gradient and the L1 penalty, against formulas in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from tiny_models import random_rbm, sampled_form, three_modes, train
from training_tools import PARAMETERS, true_likelihood

import logz
from logz.models.learner import Negative
from logz.models.rbm.training.objectives import ratio_gradient
from logz.models.rbm.training.updates import UpdateRule
from logz.settings import Settings


def ratio_loss(parameters, batch):
    w, b, c = parameters
    flips = batch[:, None] ^ np.eye(len(b), dtype=np.uint8)
    own, other = (v @ b + np.logaddexp(0, v @ w + c).sum(-1) for v in (batch, flips))
    return np.square(expit(other - own[:, None])).sum(axis=1).mean()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 9), st.integers(0, 99))
def test_ratio_matching_descends_its_loss(n_visible, n_hidden, count, seed):
    rbm, rng = random_rbm(n_visible, n_hidden, 0.5, seed), np.random.default_rng(seed)
    model, batch = sampled_form(rbm), rng.integers(2, size=(count, n_visible), dtype=np.uint8)
    weights, biases, *_ = ratio_gradient(model, batch, np.zeros_like(model.weights))
    start = [getattr(rbm, name) for name in PARAMETERS]
    for which, found in enumerate([weights, *np.split(biases, [n_visible])]):
        step = [1e-5 * rng.normal(size=each.shape) * (n == which) for n, each in enumerate(start)]
        up, down = (
            ratio_loss(list(map(move, start, step)), batch) for move in (np.add, np.subtract)
        )
        assert (found * step[which]).sum() == pytest.approx((down - up) / 2, rel=1e-3, abs=1e-9)


def one_step(rbm, rows, samples, **chosen):
    """Return the change in the weights and in both biases."""
    model = sampled_form(rbm).copy()
    rule = UpdateRule(Settings(**chosen), model, rows, None)
    rule.apply(model, rows[:50], Negative(samples), 0.01, chosen.get("l1", 0))
    w, b, c = (getattr(model, name) - getattr(rbm, name) for name in PARAMETERS)
    return w, np.concatenate([b, c])


def test_the_natural_gradient_follows_its_formula():
    rbm, rows, samples = random_rbm(12, 5, 0.5), three_modes(), three_modes(30, seed=1) ^ 1

    def units(visible):
        return np.hstack([visible, expit(visible @ rbm.weights + rbm.hidden_bias)])

    up, down, every = units(rows[:50]), units(samples), units(rows)
    gradient, products = up.mean(0) - down.mean(0), up.T @ up / 50 - down.T @ down / 30
    means, second = every.mean(0), every.T @ every / len(every)
    np.fill_diagonal(second, means)
    covariance = second - np.outer(means, means) + 0.01 * np.eye(17)
    weights, biases = np.zeros((12, 5)), 0.1 * np.linalg.solve(covariance, gradient)
    for i, j in np.ndindex(12, 5):
        pair, both = [i, 12 + j], second[i, 12 + j]
        cross = both * (1 - means[pair])
        slopes = np.linalg.solve(covariance[np.ix_(pair, pair)], cross)
        rest = both * (1 - both) + 0.01 - slopes @ cross
        weights[i, j] = 0.01 * (products[i, 12 + j] - slopes @ gradient[pair]) / rest
        biases[pair] -= weights[i, j] * slopes
    found = one_step(rbm, rows, samples, optimizer="natural")
    assert abs(weights).max() > 0.005
    np.testing.assert_allclose(found[0], weights, atol=1e-5)
    np.testing.assert_allclose(found[1], biases, atol=1e-4)


def test_the_l1_penalty_pulls_equally_on_all_but_the_smallest_weights():
    rbm, rows = random_rbm(12, 40, 0.3), three_modes()
    plain, penalised = (one_step(rbm, rows, rows[50:90], optimizer="sgd", l1=l1) for l1 in (0, 0.5))
    pull = -0.01 * 0.5 * np.clip(rbm.weights / 0.1, -1, 1)
    np.testing.assert_allclose(penalised[0] - plain[0], pull, atol=1e-6)
    np.testing.assert_allclose(penalised[1], plain[1], atol=1e-6)


@pytest.mark.parametrize(
    "chosen",
    [
        {"objective": "ratio-matching", "learning_rate": 0.3},
        {"objective": "ratio-matching", "optimizer": "natural", "learning_rate": 0.02},
        {"optimizer": "natural", "learning_rate": 0.01, "l1": 1e-3},
        {"recycle": True},
    ],
)
def test_each_method_learns_and_is_tracked(chosen):
    run = train(tracking="default", updates=400, batch_size=50, **chosen)
    model = logz.load_model(run, step=400)
    # Independent units reach −7.8 on this data, and its entropy is 3.5.
    assert true_likelihood(model, three_modes(500, seed=1)) > -5.2
    assert float(run.log_z[-1]) == pytest.approx(model.exact_log_z(), abs=0.05)


@pytest.mark.parametrize(
    ("chosen", "words"),
    [
        ({"recycle": True, "sampler": "pcd"}, "needs a ladder"),
        ({"unlearn": True, "sampler": "cd"}, "unlearn needs"),
        ({"unlearn": True, "objective": "ratio-matching"}, "unlearn needs"),
        ({"optimizer": "natural", "centering": False}, "always centred"),
        ({"optimizer": "natural", "l1": 0.2}, "weights flip"),
        ({"tune": True, "tracking": "paper"}, "default tracking"),
        ({"hold_out": 1}, "hold_out"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(chosen, words):
    with pytest.raises(logz.InputError, match=words):
        logz.train(three_modes(), **chosen)
