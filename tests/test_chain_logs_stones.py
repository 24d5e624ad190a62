"""Stones that were run one after another, and logs of few autocorrelation times."""

import re

import numpy as np
import pandas as pd
import pytest
from tempering_logs import (
    STONE_LOG_EVIDENCE,
    answer,
    codes,
    gaussian_energies,
    gaussian_log_z,
    reduced_potentials,
    stone_betas,
    stone_log_likelihoods,
    stone_table,
)

from logz import InputError
from logz.tempering_logs import filter_tempering_log

BETAS = stone_betas(12)
LOGL = stone_log_likelihoods(np.random.default_rng(0), BETAS, 100)
SERIAL = stone_table(LOGL, BETAS)


def read(log, **options):
    return filter_tempering_log(log, smooth=True, **options)


def of_array(logl, betas):
    return read({"logl": logl, "beta": betas}, axes="step,rung")


FORMS = {
    "steps run on": SERIAL,
    "steps start again": SERIAL.assign(state=SERIAL.state % 10_000),
    "a step is shared": SERIAL.assign(state=SERIAL.state - 100 * (SERIAL.index // 100)),
    "from the prior up": stone_table(LOGL[:, ::-1], BETAS[::-1]),
    "shuffled": SERIAL.sample(frac=1, random_state=0),
    "BEAST": pd.DataFrame(
        {
            "state": SERIAL.state,
            "pathLikelihood.delta": SERIAL.likelihood,
            "pathLikelihood.source": SERIAL.likelihood - 9,
            "pathLikelihood.theta": SERIAL.power,
        }
    ),
}


@pytest.mark.parametrize("table", FORMS.values(), ids=FORMS)
def test_burn_in_applies_within_each_stone(table):
    result = read(table, burn_in=30)
    assert result.samples.values.tolist() == [70] * 12
    assert answer(result) == pytest.approx(answer(of_array(LOGL[30:], BETAS)))
    assert abs(answer(result)[0] - STONE_LOG_EVIDENCE) < 3 * answer(result)[1] < 1
    with pytest.raises(InputError, match="leaves nothing"):
        read(table, burn_in=100)


def test_a_burn_in_that_was_meant_for_the_whole_log_is_refused_with_its_share():
    with pytest.raises(InputError, match=r"100 of the log's 1,200.*give burn_in=10$"):
        read(SERIAL, burn_in=120)


def test_each_stone_may_have_its_own_length():
    table = SERIAL.drop(range(20, 100))
    assert read(table, burn_in=5).samples.values.tolist() == [15] + [95] * 11
    with pytest.raises(InputError, match="nothing of the stone at beta = 1"):
        read(table, burn_in=20)


def test_burn_in_takes_no_end_off_any_ladder():
    in_pairs = SERIAL.assign(state=SERIAL.index % 100 + 100 * (SERIAL.index // 200))
    short_start = FORMS["steps start again"].drop(range(20, 100))
    for table, burn_in in (in_pairs, 100), (short_start, 20):
        with pytest.raises(InputError, match="nothing of the rung at beta = 1"):
            read(table, burn_in=burn_in)
    potentials = reduced_potentials(-LOGL, BETAS)
    potentials = {"u_kn": potentials["u_kn"][:, 80:], "N_k": [20] + [100] * 11}
    with pytest.raises(InputError, match="nothing of state 0, which has 20"):
        read(potentials, burn_in=20)


def test_a_lag_at_the_start_of_every_stone_is_found_and_dropped():
    table = stone_table(LOGL + 3 * np.exp(-np.arange(100) / 4)[:, None] / (BETAS + 0.02), BETAS)
    result = read(table)
    assert "transient" in codes(result)
    settled = read(table, burn_in=int(re.search(r"burn_in=(\d+)", result.warnings)[1]))
    assert not codes(settled)
    for log_z, sd in answer(result), answer(settled):
        assert abs(log_z - STONE_LOG_EVIDENCE) < 3 * sd


def test_many_long_stones_are_not_taken_for_short_ones():
    betas = stone_betas(250)
    logl = stone_log_likelihoods(np.random.default_rng(0), betas, 200)
    assert not codes(read(stone_table(logl, betas)))


def assert_honest(results, truth, widest):
    """The 95% intervals hold, and the sd is at most `widest` times the actual error."""
    assert all("too-short" in codes(result) for result in results)
    log_z, sd = np.transpose([answer(result) for result in results])
    assert np.mean(abs(log_z - truth) < 1.96 * sd) >= 0.85
    assert np.median(sd) < widest * np.sqrt(np.mean((log_z - truth) ** 2))


@pytest.mark.parametrize("lag_one", [0, 0.9])
def test_short_stones_have_an_honest_sd(lag_one):
    rng, betas = np.random.default_rng(0), stone_betas(30)
    logs = [stone_log_likelihoods(rng, betas, 7, lag_one) for _ in range(50)]
    assert_honest([of_array(logl, betas) for logl in logs], STONE_LOG_EVIDENCE, 2.5)


@pytest.mark.parametrize(("lag_one", "widest"), [(0.95, 3), (0.999, 7)])
def test_chains_that_hardly_move_have_an_honest_sd(lag_one, widest):
    rng, betas = np.random.default_rng(0), np.linspace(1, 0, 6)
    logs = [-gaussian_energies(rng, betas, 30, lag_one) for _ in range(60)]
    assert_honest([of_array(logl, betas) for logl in logs], gaussian_log_z(1), widest)


def test_a_wrong_sign_is_refused_even_in_short_stones():
    betas = stone_betas(50)
    logl = stone_log_likelihoods(np.random.default_rng(0), betas, 15)
    with pytest.raises(InputError, match="do not follow"):
        read(stone_table(logl, betas), columns="energy=likelihood")


@pytest.mark.parametrize(("name", "largest_sd"), [("b20", 0.4), ("bsmall", 1.5)])
@pytest.mark.parametrize("burn_in", [0, 10])
def test_real_logs_of_beast(real_data, name, largest_sd, burn_in):
    log_z, sd = answer(read(real_data / "logs" / f"{name}.mle.log", burn_in=burn_in))
    assert abs(log_z + 33.775) < 2 * sd < 2 * largest_sd
