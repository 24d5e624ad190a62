"""How the tuning moves the rate and the penalty, on scores that are made up."""

import numpy as np
import pytest
from tuning_tools import chosen

from logz.models.learner import Pace, pace_of
from logz.training.tuning import Score, Tuning, best_of

pytestmark = pytest.mark.filterwarnings("ignore:(still-improving|overfitting)")

CONFIRMING = Pace(8, 0.1, gradual=False, factor=2, slack=np.inf, confirming=True)


def after(scores, pace, **given):
    """Return the tuning after stages that end with these training and validation likelihoods."""
    tuning, seen = Tuning(chosen(stage=100, **given), 1000, pace), []
    tuning.throttle = 1.0
    for stage, pair in enumerate(scores, 1):
        for score in Score(100 * stage - 50, -999, -999, 0), Score(100 * stage, *pair, 0.01):
            seen.append(score)  # the first is spoilt, so it does not count
            tuning.consider(score, best_of(seen))
    return tuning


def schedule(*gains, **given):
    return after(np.cumsum([(-50, -50), *gains], axis=0), pace_of(2250, 1000), **given)


def test_the_penalty_rises_from_nothing_in_the_first_stage():
    tuning = schedule()
    assert [tuning.values(step)[1] for step in (0, 50, 100, 900)] == [0, 0.0015, 0.003, 0.003]


def test_the_penalty_follows_the_validation_rows():
    first = schedule().l1
    assert schedule((40, 39.5)).l1 < first
    assert schedule((4, 2)).l1 == first
    # A small lead of the training rows is harmless, until it has added up.
    assert schedule((1.2, 0.6), (1.2, 0.6)).l1 == schedule((1.2, 0.6)).l1 < first
    assert schedule((1, -0.2), (1, 1), (1, 1)).l1 == schedule((1, -0.2)).l1 > first
    assert schedule(*[(1, 1)] * 15).l1 == schedule(*[(1, 1)] * 10).l1 == first / 2


def test_a_penalty_that_started_too_low_is_tightened_on_trial_while_that_gains():
    def few_rows(*gains, **given):
        scores = np.cumsum([(-50, -90), *gains], axis=0)
        return after(scores, Pace(25, 12.5, 0.01), **given)  # it calls for 0.025

    assert few_rows((1, 0.5)).l1 == 0.01
    tried = few_rows((0, 0))
    assert (tried.l1, tried.halvings) == (pytest.approx(0.01 * 2**0.5), 0)
    assert few_rows((0, 0), (-5, 2)).l1 == few_rows((0, 0), (-5, 2), (-5, 2)).l1
    assert few_rows((0, 0), (-5, 2), (-5, 2), (0, 0)).l1 == pytest.approx(0.02)
    lost = few_rows((0, 0), (-5, 2), (-5, -2))
    assert (lost.l1, lost.setback) == (pytest.approx(tried.l1), 400)
    assert few_rows((0, 0), (0, 0), (0, 0), (0, 0)).l1 == pytest.approx(0.01)
    assert few_rows((0, 0), l1=0.001).halvings == 1
    collapsed = few_rows((1, 0.5), (-14, -14))
    assert (collapsed.l1, collapsed.setback) == (0.01, 300)
    unvalidated = after([(-50, -50)] * 2, Pace(25, 12.5, 0.01))
    assert (unvalidated.l1, unvalidated.halvings) == (0.01, 1)


def test_a_clear_loss_is_a_setback_and_ends_the_easing():
    assert schedule((1, 0.5), (0, -0.02)).setback == -1
    lost = schedule((4, 2), (-1, -1))
    assert (lost.setback, lost.halvings, lost.l1) == (300, 1, schedule().l1)
    # The next stage is measured against the model that training went back to.
    assert schedule((4, 2), (-1, -1), (1.5, 1.5)).l1 == lost.l1
    assert schedule((4, 2), (-1, -1), (0.99, 0.99)).halvings == 2
    assert schedule((4, 2), (-1, -1), learning_rate=0.1).setback == -1


def test_the_rate_halves_when_nothing_is_gained_and_at_the_end():
    assert schedule((1, 1)).values(200)[0] == 0.01
    assert schedule((1, 0), (1, 1), (1, -1)).values(400)[0] == 0.0025
    assert [schedule().values(step)[0] for step in (1499, 1500, 1999)] == [0.01, 0.005, 0.01 / 32]
    assert not schedule(*[(0, 0)] * 5).finished
    assert schedule(*[(0, 0)] * 6).finished


@pytest.mark.parametrize("noise", [50, 1e3, 1e5, 1e7])
@pytest.mark.parametrize("halvings", [0, 2])
def test_the_rate_settles_where_the_live_model_is_as_far_as_is_allowed(noise, halvings):
    tuning = schedule(*[(0, 0)] * halvings)
    for _ in range(3000):  # as in stochastic gradients, the squared distance follows the rate
        tuning.follow(500, np.sqrt(noise * tuning.values(500)[0]))
    assert tuning.values(500)[0] == pytest.approx(min(16 / noise, 0.04) / 2**halvings, rel=1e-3)


def test_mass_that_the_particles_lack_lowers_the_highest_rate():
    tuning, rates = schedule(), []
    for lag, distance in (8, 4), (0.9, 0.1), *[(8, 1)] * 4:
        tuning.check(lag, distance)
        for _ in range(1000):
            tuning.follow(500, 1.0)
        rates.append(tuning.values(500)[0])
    assert rates == pytest.approx([0.04, 0.04, 0.02, 0.01, 0.01, 0.01])


@pytest.mark.parametrize(
    ("last", "factor"),
    [((-70, -100), 2), ((-70, -80), 0.5), ((-130, -150), 1)],
    ids=["overfit", "better", "spoilt again"],
)
def test_a_confirming_pace_sees_through_a_spoilt_stage(last, factor):
    scores = [(-150, -96), (-83, -87), (-129, -155)]
    before, found = (after(each, CONFIRMING, sampler="pcd") for each in (scores, [*scores, last]))
    assert found.l1 == pytest.approx(factor * before.l1)
    assert (before.setback, found.setback) == (-1, -1 if factor < 1 else 400)


@pytest.mark.parametrize(("valid", "factor"), [(-85, 0.5), (-89, 1)])
def test_a_confirming_pace_stops_easing_once_the_gains_have_halved(valid, factor):
    scores = [(-150, -150), (-90, -96), (-80, -90), (-70, valid)]
    before, found = (after(each, CONFIRMING, sampler="pcd") for each in (scores[:-1], scores))
    assert found.l1 == pytest.approx(factor * before.l1)
