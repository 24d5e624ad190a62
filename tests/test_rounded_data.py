"""Gaussian units on rounded data, whose likelihood the entropy of the rounded values bounds."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy, norm

import logz
from logz.rows.resolution import resolutions

EXACTLY = {"visible": "gaussian", "observers": [logz.ExactObserver()], "sampler": "pcd"}


@pytest.mark.parametrize("step", [1, 0.1, 0.25, 1 / 255, 3e4])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_step_is_found_at_any_scale_though_some_rows_have_more_digits(step, dtype):
    values = np.random.default_rng(0).normal(7, 3, (500, 1))
    rows = 0.37 * step + step * np.where(np.arange(500)[:, None] % 50, values.round(), values)
    assert resolutions(rows.astype(dtype).astype(float)) == pytest.approx([step], rel=1e-3)


def test_a_heap_or_a_clipped_range_is_no_rounding():
    values = np.random.default_rng(0).normal(size=2000)
    rows = np.stack([values, values.clip(1.8, None), values.clip(-0.3, 0.3)], axis=1)
    assert (resolutions(rows) < 1e-3).all()


def test_the_steps_of_real_measurements(real_data):
    """Acidity, chlorides, sulphur dioxide, pH and alcohol, as the file prints most of them."""
    table = pd.read_csv(real_data / "other" / "winequality-white.csv", header=None)
    found = resolutions(table.to_numpy()[:, [0, 1, 4, 5, 8, 10, 11]])
    assert found == pytest.approx([0.1, 0.01, 0.001, 1, 0.01, 0.1, 1], rel=1e-3)


@pytest.mark.parametrize("objective", ["likelihood", "score-matching"])
def test_the_likelihood_cannot_pass_the_entropy_of_the_rounded_values(objective):
    """A density times the step is the probability of a cell, so this is Gibbs' inequality."""
    rng, step = np.random.default_rng(0), 0.2
    side = rng.integers(2, size=2000)
    rows = np.stack([5 + step * side, rng.normal(6 * side)], axis=1)
    run = logz.train(rows, n_hidden=2, updates=6000, objective=objective, **EXACTLY)
    most = -entropy(np.bincount(side)) - np.log(step) + norm.logpdf(rows[:, 1], 6 * side).mean()
    # A unit whose sd is half a step gives 79% of its mass to the nearest value.
    assert most + np.log(0.79) - 0.1 < run.best_train_likelihood < most
    sds = logz.load_model(run).visible_precision ** -0.5
    np.testing.assert_allclose(sds, [step / 2, 1], rtol=0.1)


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_a_column_that_is_almost_constant_gains_nothing_even_untrained(optimizer):
    rng = np.random.default_rng(0)
    rows = np.stack([np.arange(2000) < 2, rng.normal(size=2000)], axis=1)
    run = logz.train(rows, n_hidden=2, updates=500, eval_every=100, optimizer=optimizer, **EXACTLY)
    most = norm.logpdf(rows[:, 1]).mean()
    assert (run.train_likelihood < most).all()
    assert run.best_train_likelihood > most + np.log(0.79) - 0.05
