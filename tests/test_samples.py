"""Samples have the weights of the model's modes, or say that they may not."""

import re

import numpy as np
import pytest
from cli_session import command
from hard_models import Switch, magnet_sums, needles, spin_glass
from own_parts import Ising
from scipy.special import expit, softmax
from test_own_models import COVARIANCE, MEAN, ThreeOfTen, correlated

import logz

KINDS = "binary", "spin", "potts", "gaussian"
MAGNET = 0.6 * (1 - np.eye(9)), np.r_[0.5, -0.2, np.full(7, 0.04)]


def assert_share(found, chances):
    """Compare events with their chances, to 4 sd of independent draws."""
    chances = np.broadcast_to(chances, len(found))
    assert abs(np.sum(found - chances)) <= 4 * np.sqrt(np.sum(chances * (1 - chances)))


@pytest.mark.parametrize("idle", [0, 44], ids=["narrow", "wide"])
@pytest.mark.parametrize("visible", KINDS)
def test_modes_that_no_chain_leaves_have_their_weights(visible, idle):
    switch = Switch(visible, idle)
    drawn = logz.sample(switch.rbm, 1000, sweeps=3)
    assert_share(switch.chance(drawn) > 0.5, expit(1))
    assert_share(switch.chance(drawn[:300]) > 0.5, expit(1))  # they come in no order


def test_needles_have_their_weights():
    rbm, rows, _ = needles(leads := [1.0, 0.0, -1.0])
    on = rbm.hidden_probabilities(logz.sample(rbm, 2000, rows, sweeps=3))[:, :3] > 0.5
    for found, chance in zip(on.T, softmax([*leads, 0]), strict=False):
        assert_share(found, chance)


def test_samples_are_as_varied_as_independent_draws():
    """Twelve blocks have two like modes each, so 300 draws hold about 289 of the 4,096 patterns."""
    weights = np.kron(np.eye(12), np.full((4, 4), 6.0))
    drawn = logz.sample(logz.RBM(weights, -weights.sum(1) / 2, -weights.sum(0) / 2), 300, sweeps=3)
    assert len(np.unique(drawn.reshape(300, 12, 4).mean(2) > 0.5, axis=0)) > 260


@pytest.mark.parametrize("way", ["one row", "copies", "distinct rows"])
@pytest.mark.parametrize("visible", KINDS)
def test_given_rows_tip_the_modes(visible, way):
    switch = Switch(visible)
    cues = switch.cues(40)
    least = cues[[switch.chance(cues).argmin()]]
    given, count = {
        "one row": (least, 1000),
        "copies": (least.repeat(3000, 0), 1),
        "distinct rows": (cues, 25),
    }[way]
    drawn, given = logz.sample(switch.rbm, count, given=given, sweeps=3), given.repeat(count, 0)
    assert (np.asarray(drawn)[:, : Switch.CUES] == given[:, : Switch.CUES]).all()
    on, chances = switch.chance(drawn) > 0.5, switch.chance(given)
    for half in chances <= np.median(chances), chances >= np.median(chances):
        assert_share(on[half], chances[half])


def test_distinct_rows_tip_the_modes_of_a_wide_model():
    rbm, rows, _ = needles([1.0], width=90)
    given, free = np.full((12, 90), np.nan), 87
    given[:, free:] = np.arange(12)[:, None] >> np.arange(3) & 1
    logits = rbm.weights[free:, 0]
    gains = given[:, free:] @ logits - (np.logaddexp(0, logits) - np.log(2)).sum()
    drawn = logz.sample(rbm, 50, rows, given=given, sweeps=3)
    on, chances = rbm.hidden_probabilities(drawn)[:, 0] > 0.5, expit(1 + gains).repeat(50)
    for half in chances < 0.5, chances > 0.5:
        assert_share(on[half], chances[half])


@pytest.mark.parametrize("known", [(), (-1, 1), (1, -1)])
def test_a_users_model_has_its_modes_weights(known):
    given = np.r_[known, np.full(9 - len(known), np.nan)] if known else None
    drawn = logz.sample(Ising(*MAGNET), 400, given=given, sweeps=2, budget=150_000)
    assert (drawn[:, : len(known)] == known).all()
    assert_share(drawn.sum(1) > 0, magnet_sums(*MAGNET, known))


def test_a_users_model_fills_in_several_rows_and_a_single_unit():
    given = np.full((4, 9), np.nan)
    given[:2, :2], given[2:] = [[-1, 1], [1, -1]], np.resize([1, -1], 9)
    given[2, -1] = np.nan
    drawn = logz.sample(Ising(*MAGNET), 300, given=given, sweeps=2, budget=100_000)
    drawn = drawn.reshape(4, 300, 9)
    for row, some in zip(given[:3], drawn, strict=False):
        assert_share(some.sum(1) > 0, magnet_sums(*MAGNET, row[row == row]))
    assert (drawn[3] == given[3]).all()


def test_a_constraint_is_kept_and_a_row_that_breaks_it_is_refused():
    class Strict(ThreeOfTen):
        def log_q(self, states):
            return np.where(states.sum(axis=1) == 3, states @ self.fields, -np.inf)

    model, options = Strict(np.zeros(10)), {"sweeps": 1, "budget": 30_000}
    assert (logz.sample(model, 5, given=[1, *[None] * 5, 0, 0, 0, 0], **options).sum(1) == 3).all()
    with pytest.raises(logz.InputError, match="completion"):
        logz.sample(model, given=[1, 1, 1, 1, *[None] * 6], **options)


def test_a_users_model_of_real_values_follows_its_conditional():
    drawn = logz.sample(correlated(), 1000, given=[2.0, None, None], sweeps=5)[:, 1:]
    slopes = COVARIANCE[0, 1:] / COVARIANCE[0, 0]
    means, variances = MEAN[1:] + slopes * (2 - MEAN[0]), np.diag(COVARIANCE)[1:]
    sds = np.sqrt(variances - slopes * COVARIANCE[0, 1:])
    assert (abs(drawn.mean(0) - means) < 4 * sds / 1000**0.5).all()
    assert drawn.std(0) == pytest.approx(sds, rel=0.1)


@pytest.mark.parametrize("visible", KINDS)
def test_a_single_free_unit(visible):
    switch = Switch(visible)
    given = np.r_[np.nan, np.ones(Switch.WIDTH - 1)]  # which leaves no doubt that the unit is on
    drawn = np.asarray(logz.sample(switch.rbm, 2000, given=given, sweeps=1))[:, 0]
    if visible == "gaussian":
        assert_share(drawn > switch.on[0], 0.5)
    else:
        fields = switch.on[0] if visible == "potts" else switch.on[0] * np.array(switch.values)
        assert_share(drawn == 1, softmax(fields)[1])


@pytest.mark.parametrize("given", [None, [1, *[None] * 47]])
def test_too_small_a_budget_gives_the_effective_number(given):
    with pytest.warns(UserWarning, match="independent ones") as caught:
        logz.sample(spin_glass(0.3)[0], 5000, given=given, sweeps=1, budget=20_000)
    effective = re.search(r"about ([\d,]+) of 5,000 independent ones", str(caught[0].message))
    assert 30 < int(effective[1].replace(",", "")) < 1000  # there are no more particles than that


def test_the_command_warns_too(tmp_path):
    logz.save_model(spin_glass(3)[0], model := tmp_path / "m.nc")
    ended = command(f"sample {model} --count 500 --sweeps 1 --budget 1000 --out {tmp_path}/s.npy")
    assert ended.status == 0
    assert "larger" in ended.err
    assert "independent" in ended.err
