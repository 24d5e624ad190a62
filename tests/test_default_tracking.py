"""The default tracking, along paths of models whose log Z is known."""

import numpy as np
import pytest
from test_estimation import hidden_mode, joined, random_rbm

import logz


def jittered(parts, scale, rng):
    return [
        logz.RBM(
            scale * part.weights + rng.normal(0, 0.03, part.weights.shape),
            scale * part.visible_bias,
            scale * part.hidden_bias,
        )
        for part in parts
    ]


@pytest.mark.parametrize("sizes", [[(40, 16)], [(16, 14)] * 3], ids=["narrow", "wide"])
def test_running_and_refined_intervals_hold(sizes):
    parts = [random_rbm(*size, 0.6, seed) for seed, size in enumerate(sizes)]
    rng = np.random.default_rng(0)
    tracker = logz.Tracker(rng.random((200, sum(v for v, _ in sizes))) < 0.5, eval_every=100)
    found = {"running": [], "refined": []}
    for step in range(0, 3001, 25):
        rbm, truth = joined(jittered(parts, step / 3000, rng))
        tracker.update(rbm, step)
        estimate = tracker.estimate(refine=False)
        assert not estimate.warnings
        found[estimate.method].append((estimate.log_z - truth, estimate.sd))
    for method, most in (("running", 0.2), ("refined", 0.04)):
        errors, sds = np.array(found[method]).T
        assert np.sqrt(np.mean(errors**2)) < most
        assert sds.mean() < 1.5 * most
        assert np.mean(abs(errors) <= 1.96 * sds) >= 0.85


def test_every_update_has_a_running_estimate():
    rows = np.random.default_rng(0).random((100, 20)) < 0.3
    run = logz.train(rows, n_hidden=4, updates=120, learning_rate=0.01, optimizer="sgd")
    assert float(run.log_z_sd.max()) < 0.1


def test_a_fresh_search_outvotes_particles_that_missed_a_mode():
    rows = np.random.default_rng(0).random((200, 60)) < 0.12
    tracker = logz.Tracker(rows, chain_log=True)
    tracker.update(hidden_mode(lead=-30))
    tracker.update(rbm := hidden_mode(lead=8), 200)
    running, refined = tracker.estimate(refine=False), tracker.estimate()
    assert refined.log_z == pytest.approx(rbm.exact_log_z(), abs=0.01)
    assert not refined.warnings
    assert abs(running.log_z - rbm.exact_log_z()) < 2 * running.sd
    assert float(tracker.history.level_unseen[-1]) > 3


def test_rows_with_more_than_all_the_probability_raise_a_warning():
    class Low(logz.Observer):
        def observe(self, record, belief):
            yield logz.Measurement("log_z", -5.0, 1e-4)

    tracker = logz.Tracker(np.eye(6), observers=[Low()])
    tracker.update(random_rbm(6, 3, 0.1))
    assert tracker.estimate().warnings[0].startswith("probability-above-1")


def test_a_model_passed_over_for_a_warning_wins_if_its_audit_has_none():
    class Nervous(logz.Observer):
        def observe(self, record, belief):
            if record.step:
                yield from (
                    logz.Doubt("collapsed-weights: made up", entry) for entry in belief.names
                )

    rows = np.repeat(np.random.default_rng(0).random((3, 20)) < 0.5, 50, axis=0)
    observers = [*logz.default_observers(), Nervous()]
    run = logz.train(rows, rows, n_hidden=5, updates=600, eval_every=200, observers=observers)
    assert int(run.best_step) == 600
    assert run.warnings == "[]"
    assert float(run.best_log_z) == logz.load_model(run).exact_log_z()
