"""Extreme models, data and settings get a right answer or a warning, and never a NaN.

pytest turns any RuntimeWarning into a failure.
"""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import expit
from training_tools import ROWS, codes, kept_model, paper, train, true_log_z

import logz


def assert_honest(log_z, sd, warned, truth):
    assert np.isfinite(log_z)
    assert 0 <= sd < np.inf
    assert warned or abs(log_z - truth) <= max(4 * sd, 0.5)


def assert_honest_estimate(estimate, truth):
    if estimate.sd == np.inf:  # a lower bound, which is 3 nats too high one time in twenty at most
        assert "lower bound" in estimate.warnings[0]
        assert -np.inf < estimate.log_z < truth + 3
        return
    # That the rows are improbable says nothing about log Z, so it is no excuse here.
    assert_honest(estimate.log_z, estimate.sd, codes(estimate) - {"diverged"}, truth)


def random_model(shape, size, seed=0):
    rng = np.random.default_rng(seed)
    biases = (rng.normal(size=units) for units in shape)
    return logz.RBM(rng.choice([-size, size], shape), *biases)


def magnet(shape):
    """Two equal modes, with a barrier of hundreds of nats."""
    weights = np.full(shape, 100.0)
    return logz.RBM(weights, -weights.sum(axis=1) / 2, -weights.sum(axis=0) / 2)


BLOCKS = {  # independent parts, whose log Z add up
    "±100": [random_model((24, 10), 100)],
    "±100, more hidden than visible": [random_model((8, 50), 100)],
    "±100, both layers wide": [random_model((8, 8), 100, seed) for seed in range(6)],
    "±9,999": [random_model((12, 8), 9999)],
    "two modes": [magnet((24, 10))],
    "no weights": [random_model((12, 8), 0)],
    "one hidden unit": [random_model((24, 1), 100)],
    "one visible unit": [random_model((1, 9), 100)],
    "one of each": [random_model((1, 1), 3)],
}


@pytest.fixture(params=BLOCKS)
def hard(request):
    """A model, its log Z, and one row that has nothing to do with it."""
    blocks = BLOCKS[request.param]
    model = logz.RBM(
        block_diag(*(block.weights for block in blocks)),
        np.concatenate([block.visible_bias for block in blocks]),
        np.concatenate([block.hidden_bias for block in blocks]),
    )
    return model, sum(map(true_log_z, blocks)), np.tile(ROWS, 2)[:1, : model.n_visible]


@pytest.mark.parametrize("method", ["auto", "combined", "ais", "reverse-ais"])
def test_estimating_a_hard_model(hard, method):
    model, truth, row = hard
    for rows in row, None:
        assert_honest_estimate(logz.estimate_log_z(model, rows, method, budget=10_000), truth)


@pytest.mark.parametrize("observers", [None, paper()], ids=["default", "paper"])
def test_tracking_a_hard_model(hard, observers):
    model, truth, row = hard
    tracker = logz.Tracker(row, row, observers=observers)
    for refine in True, False, True:
        tracker.update(model)
        assert_honest_estimate(tracker.estimate(refine=refine), truth)


@pytest.mark.parametrize("refine", [True, False], ids=["refined", "running"])
def test_a_sudden_jump_is_not_silent(refine):
    tracker, tame, wild = logz.Tracker(ROWS), random_model((24, 10), 0.1), magnet((24, 10))
    for model in tame, wild, wild, tame, random_model((24, 10), 100):
        tracker.update(model)
        assert_honest_estimate(tracker.estimate(refine=refine), true_log_z(model))
        tracker.estimate()


def test_samples_cross_a_barrier_in_proportion():
    model = magnet((24, 10))
    tilted = logz.RBM(model.weights, model.visible_bias + 1 / 24, model.hidden_bias)
    samples = logz.sample(tilted, 400, sweeps=2)
    assert set(samples.sum(axis=1)) == {0, 24}
    assert samples.mean() == pytest.approx(expit(1), abs=4 * 0.5 / 400**0.5)


def test_samples_of_the_smallest_model():
    model = logz.RBM([[100.0]], [-100.0], [0.0])  # q(0) = 2 and q(1) = 1
    assert logz.sample(model, 400, [[1]], sweeps=2).mean() == pytest.approx(1 / 3, abs=0.1)


CONSTANT = np.hstack([0 * ROWS[:, :5], 0 * ROWS[:, :4] + 1, ROWS[:, 9:]])
ODD = {
    "constant columns": {"rows": CONSTANT},
    "all zeros": {"rows": 0 * ROWS},
    "one row": {"rows": ROWS[:1]},
    "one visible unit": {"rows": ROWS[:, :1]},
    "one hidden unit": {"n_hidden": 1},
    "one chain": {"chains": 1, "batch_size": 1},
    "two rungs": {"rungs": 2, "max_rungs": 2},
    "one update": {"updates": 1},
    "no averaging": {"averaging": 1},
    "rate 0": {"learning_rate": 0},
}
DIVERGING = {
    f"{optimizer} at {rate:g}": {"optimizer": optimizer, "learning_rate": rate}
    for optimizer in ("sgd", "momentum", "adam")
    for rate in (10, 1000, 1e6)
} | {
    "cd": {"sampler": "cd", "learning_rate": 100},
    "fpcd": {"sampler": "fpcd", "fast_rate": 1e6},
    "from ±100": {"init": random_model((24, 6), 100)},
}


def hard_run(rows=ROWS, **options):
    run = train(rows, rows[:1], test=rows[:2], keep_models=True, **options)
    for name in "log_z", "log_z_sd", "valid_likelihood", "best_log_z", "best_test_likelihood":
        assert np.isfinite(run[name]).all()
    assert (run.log_z_sd > 0).all()
    assert run.best_log_z == pytest.approx(true_log_z(logz.load_model(run)), abs=1e-4)
    return run


@pytest.mark.parametrize("case", ODD | DIVERGING)
def test_hard_training(case):
    run = hard_run(**(ODD | DIVERGING)[case])
    excuses = sum(run.warning.flag_masks) - 16  # any but "diverged"
    for step in run.eval_step.values:
        for suffix in "", "_averaged":
            at, truth = run.sel(step=step), true_log_z(kept_model(run, step, suffix))
            warned = int(at[f"warning{suffix}"]) & excuses
            assert_honest(at[f"log_z{suffix}"], at[f"log_z{suffix}_sd"], warned, truth)
    if case in ODD:
        assert not codes(run)
    elif DIVERGING[case].get("learning_rate", 0) >= 1000:
        assert "diverged" in codes(run)


@pytest.mark.parametrize("case", [*ODD, "sgd at 10", "adam at 1000", "from ±100"])
def test_hard_training_with_the_papers_tracking(case):
    """Its curve can be silently low, as published. The recommended model's figures cannot."""
    hard_run(tracking="paper", **(ODD | DIVERGING)[case])


def test_at_rate_0_nothing_moves():
    run = train(learning_rate=0, optimizer="adam")
    assert np.array_equal(run.final_weights, run.model_weights[0])
    error = run.log_z - true_log_z(logz.load_model(run))
    assert abs(error).max() < 0.01


@pytest.mark.parametrize("tracking", ["default", None])
def test_a_run_that_overflows_stops_and_is_stored(tmp_path, tracking):
    run = train(learning_rate=1e6, tracking=tracking, out=tmp_path)
    assert (run.stopped, codes(run), run.step[-1]) == ("diverged", {"diverged"}, 0)
    assert logz.load_model(tmp_path / "final.nc").n_hidden == 6


LARGE = logz.RBM(np.zeros((784, 500)), np.zeros(784), np.zeros(500))
BEYOND = random_model((3, 2), 1e5)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: logz.estimate_log_z(LARGE, method="exact"), "at most 32 units"),
        (lambda: logz.estimate_log_z(LARGE, budget=10**12), "budget"),
        (lambda: logz.estimate_log_z(BEYOND, method="combined"), "beyond ±10,000"),
        (lambda: logz.sample(BEYOND), "beyond ±10,000"),
        (lambda: logz.sample(LARGE, 10**9), "GiB"),
        (lambda: logz.tune_ladder(LARGE, rungs=501), "rungs"),
        (lambda: logz.tune_ladder(LARGE, rounds=30), "GiB"),
    ],
)
def test_requests_past_the_limits_are_refused(call, named):
    with pytest.raises(logz.InputError, match=named):
        call()


def test_enumeration_has_no_limit_on_the_weights():
    assert logz.estimate_log_z(BEYOND).log_z == pytest.approx(true_log_z(BEYOND))
