"""Tracking on islands, which is how the runs of release 1.0 go on."""

import numpy as np
import pytest
from test_default_tracking import ISLANDS
from test_estimation import hidden_mode, joined, random_rbm

import logz
from logz.tracking.presets import filter_for


def on_islands(rows, **options):
    return logz.Tracker(rows, observers=[cls() for cls in ISLANDS], chain_log=True, **options)


def test_reseeded_particles_follow_the_mode_that_they_had_missed():
    tracker = on_islands(np.random.default_rng(0).random((200, 60)) < 0.12, averaging=1)
    tracker.update(hidden_mode(lead=-30))
    tracker.update(hidden_mode(lead=8), 200)
    tracker.estimate()
    assert tracker.history.scout_surplus[-1] > 7
    assert tracker.history.scout_reseeded[-1] == 1
    tracker.update(rbm := hidden_mode(lead=12), 300)  # the broad mode stays as it was
    assert float(tracker.history.log_z_averaged[-1]) == pytest.approx(rbm.exact_log_z(), abs=0.05)


def test_a_rescue_restores_the_level_once_the_islands_have_drifted_apart():
    rng = np.random.default_rng(0)
    tracker = on_islands(rng.random((200, 120)) < 0.5, averaging=1, eval_every=10**6)
    for step in range(6):  # unrelated models, so each move is a long jump
        rbm, truth = joined([random_rbm(30, 14, 1.3, 4 * step + part) for part in range(4)])
        tracker.update(rbm, 400 * step)
    estimate, history = tracker.estimate(averaged=True), tracker.history
    print(
        estimate,
        truth,
        history.scout_variance_averaged.values,
        history.population_log_ratio.sum("population_step").std(),
    )
    assert history.scout_rescued.values.tolist() == [0, 1]
    assert estimate.log_z == pytest.approx(truth, abs=0.2)
    assert estimate.sd < 0.1


def test_a_link_without_its_population_is_refused():
    with pytest.raises(logz.InputError, match="add PopulationObserver"):
        logz.Tracker(np.eye(6), observers=[logz.LinkObserver()])


def test_islands_that_take_turns_to_lead_do_not_raise_the_estimate():
    """Each island's gains sum to 0, so the estimate of each, and of any mix of them, is 0."""
    stepper = filter_for([logz.PopulationObserver()])
    for step in range(200):
        gains = np.tile([3.0, -3.0], 4) * (-1) ** step
        record = logz.Record(step, population={"log_ratio": gains, "reference_log_z": 0.0})
        outcome = stepper.step(record)
    assert outcome.estimate("log_z_averaged")[0] == pytest.approx(0, abs=0.01)
    assert outcome.warnings("log_z_averaged")[0].startswith("collapsed-weights")
