"""The estimates and error bars, against exact answers."""

import json
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from tempering_logs import (
    BOXED_LOG_EVIDENCE,
    answer,
    boxed_log_likelihoods,
    codes,
    correlated_normals,
    gaussian_energies,
    gaussian_log_z,
    ising_log_z,
    ising_tempering,
    long_table,
    oscillator_energies,
    reduced_potentials,
)

from logz import InputError
from logz.tempering_logs import filter_tempering_log
from logz.tempering_logs.bennett.series import autocorrelation_time, covariance_of_sums

BETAS = np.linspace(1, 0, 6)
TRUTH = gaussian_log_z(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def estimate(energy, betas=BETAS, smooth=True, **options):
    axes = ("step", "rung", "chain")[: energy.ndim]
    log = {"energy": energy, "beta": betas}
    return filter_tempering_log(log, axes=axes, smooth=smooth, **options)


def assert_holds(result, truth, largest_sd, warnings=frozenset()):
    log_z, sd = answer(result)
    assert abs(log_z - truth) < 3 * sd < 3 * largest_sd
    assert codes(result) == warnings


def coverage(results, truth):
    log_z, sd = np.transpose([answer(result) for result in results])
    return np.mean(abs(log_z - truth) < 1.96 * sd)


def test_every_rung_matches_its_exact_log_z(rng):
    result = estimate(gaussian_energies(rng, BETAS, 20_000, 0.5))
    assert_holds(result, TRUTH, 0.04)
    assert (abs(result.rung_log_z - gaussian_log_z(BETAS)) <= 3 * result.rung_log_z_sd).all()
    assert all("long_name" in variable.attrs for variable in result.variables.values())
    assert "coldest rung, 0 (beta=1), minus log Z of the hottest" in result.attrs["quantity"]


@given(st.integers(0, 99), st.integers(3, 60), st.integers(3, 60), st.floats(0.01, 3))
def test_bridge_solves_bennetts_equation(seed, cold, hot, gap):
    energy = gaussian_energies(np.random.default_rng(seed), [gap, 0], 60, spread=2)
    energy[cold:, 0] = energy[hot:, 1] = np.nan

    def excess(log_ratio):
        shift = log_ratio - np.log(cold / hot)
        from_hot = special.expit(-gap * energy[:hot, 1] - shift).sum()
        return from_hot - special.expit(gap * energy[:cold, 0] + shift).sum()

    log_z, _ = answer(estimate(energy, [gap, 0], skip_nan=True))
    assert log_z == pytest.approx(optimize.brentq(excess, -200, 200), abs=1e-7)


@given(st.floats(-1e7, 1e7), st.floats(1e-3, 1e3))
def test_energy_offset_and_units_act_as_they_should(offset, unit):
    energy = gaussian_energies(np.random.default_rng(0), BETAS, 200)
    log_z, sd = answer(estimate(energy))
    moved = answer(estimate((energy + offset) * unit, BETAS / unit))
    assert moved == pytest.approx((log_z - offset, sd), abs=1e-5)


def test_intervals_hold_on_slow_chains(rng):
    results = [estimate(gaussian_energies(rng, BETAS, 2000, 0.95)) for _ in range(200)]
    assert 0.90 <= coverage(results, TRUTH) <= 0.99
    assert sum(bool(codes(result)) for result in results) <= 4


def test_error_bar_allows_for_shared_samples_and_correlated_rungs(rng):
    # On a fine ladder the estimate is the trapezoid rule, whose variance is known.
    betas = np.linspace(0.1, 0, 11)
    trapezoid = 0.01 * np.r_[0.5, np.ones(9), 0.5]
    apart = gaussian_energies(rng, betas, 20_000)
    together = 5 * correlated_normals(rng, (20_000, 1), 0) - 25 * betas
    for energy, weight in (apart, np.linalg.norm(trapezoid)), (together, trapezoid.sum()):
        _, sd = answer(estimate(energy, betas))
        assert sd == pytest.approx(5 * weight / np.sqrt(20_000), rel=0.17)


def test_diagnostics_match_theory(rng):
    result = estimate(gaussian_energies(rng, BETAS, 30_000, 0.8, chains=3))
    assert result.autocorrelation_time.values == pytest.approx(9, rel=0.25)
    assert result.effective_sample_size.values == pytest.approx(10_000, rel=0.25)
    assert (result.samples == 90_000).all()
    work = np.linspace(-8, 8, 1601)  # Normal, with sd 1 and mean 1/2.
    overlap = 2 * np.average(special.expit(-work), weights=np.exp(-((work - 0.5) ** 2) / 2))
    assert result.overlap.values == pytest.approx(overlap, abs=0.015)


def test_series_estimates_match_theory(rng):
    series = correlated_normals(rng, (2048, 300), 0.8).T
    series -= series.mean(axis=1, keepdims=True)
    assert np.mean([autocorrelation_time(one) for one in series]) == pytest.approx(9, rel=0.06)
    covariance, _ = covariance_of_sums(series, 9)
    assert covariance.diagonal().mean() == pytest.approx(9 * 2048, rel=0.06)


def test_ising_tempering_matches_the_transfer_matrix(rng):
    spins = (1 - 2 * (np.arange(512)[:, None] >> np.arange(9) & 1)).reshape(-1, 3, 3)
    bonds = (spins * (np.roll(spins, 1, 1) + np.roll(spins, 1, 2))).sum(axis=(1, 2))
    assert ising_log_z(3, 0.4) == pytest.approx(special.logsumexp(0.4 * bonds))
    betas = np.linspace(0.8, 0, 8)
    energy = ising_tempering(rng, 4, betas, 2000)[0]
    result = estimate(energy, betas, burn_in=100, reference_log_z=16 * np.log(2))
    assert_holds(result, ising_log_z(4, 0.8), 0.07)
    assert result.attrs["quantity"].startswith("absolute")


def test_each_step_uses_the_log_up_to_it_and_smoothing_uses_all(rng):
    energy = gaussian_energies(rng, BETAS, 3000, 0.5)
    result, smooth = estimate(energy, smooth=False), estimate(energy)
    assert result.step[-1] == 2999
    assert 5 < result.sizes["step"] < 20
    earlier = result.isel(step=slice(-3))
    assert answer(earlier) == pytest.approx(answer(estimate(energy[: earlier.step.item(-1) + 1])))
    assert smooth.step.equals(result.step)
    assert (smooth.log_z == result.log_z[-1].item()).all()


@pytest.mark.parametrize("impossible", [-np.inf, -1e30, -1.7e308])
def test_forbidden_states_count_in_the_prior(rng, impossible):
    betas = np.array([1, 0.3, 0.1, 0])
    log_likelihood = np.maximum(boxed_log_likelihoods(rng, betas, 5000), impossible)
    result = estimate(-log_likelihood, betas, smooth=False)
    assert_holds(result, BOXED_LOG_EVIDENCE, 0.03)  # Dropping them would add 0.6.


def test_a_prior_with_no_allowed_sample_is_not_trusted(rng):
    energy = gaussian_energies(rng, BETAS, 500)
    energy[:, -1] = np.inf
    result = estimate(energy, smooth=False)
    assert "no-overlap" in codes(result)
    assert 10 < answer(result)[1] < np.inf


def test_intervals_hold_with_very_unequal_samples(rng):
    logs = [gaussian_energies(rng, BETAS[:3], 4000) for _ in range(100)]
    for energy in logs:
        energy[100:, 1] = np.nan
    results = [estimate(energy, BETAS[:3], skip_nan=True) for energy in logs]
    assert 0.89 <= coverage(results, TRUTH - gaussian_log_z(BETAS[2])) <= 0.99


@pytest.mark.parametrize("in_rounds", [False, True])
def test_a_moving_ladder_is_reweighted_to_its_last_betas(rng, in_rounds):
    left = np.exp(-np.arange(6000) // (1500 if in_rounds else 1) / (1 if in_rounds else 3000))
    ladder = (
        np.geomspace(1, 0.05, 7) ** (1 - left[:, None]) * np.linspace(1, 0.05, 7) ** left[:, None]
    )
    result = estimate(oscillator_energies(rng, ladder, 6000), ladder, smooth=False)
    assert_holds(result, 5 * np.log(0.05), 0.05)
    assert result.beta.values == pytest.approx(ladder[-1])
    exact = -5 * np.log(ladder[-1] / ladder[-1, -1])
    assert (abs(result.rung_log_z - exact) <= 3 * result.rung_log_z_sd).all()
    assert result.samples.sum() > 0.95 * ladder.size


def test_a_moving_ladder_keeps_the_prior_apart(rng):
    ladder = np.array([1, 0.3, 0.1, 0]) ** np.linspace(2, 1, 3000)[:, None]
    energy = -boxed_log_likelihoods(rng, ladder, 3000)
    assert_holds(estimate(energy, ladder), BOXED_LOG_EVIDENCE, 0.04)


def test_weights_that_rest_on_one_sample_are_flagged(rng):
    ladder = BETAS * np.linspace(0.9, 1, 1000)[:, None]
    energy = gaussian_energies(rng, ladder, 1000)
    energy[10, 0] -= 100
    result = estimate(energy, ladder)
    assert "heavy-tails" in codes(result)
    assert answer(result)[1] > 1


@pytest.mark.parametrize("spread", [15, 100, 1e4])
def test_a_gap_without_overlap_is_named_and_wide(rng, spread):
    betas = np.array([1, 1 - 1 / spread, 1 / spread, 0])
    result = estimate(gaussian_energies(rng, betas, 1000, spread=spread), betas, smooth=False)
    assert_holds(result, gaussian_log_z(1, spread), np.inf, {"no-overlap"})
    (warning,) = json.loads(result.attrs["warnings"])
    assert f"rungs 1 (beta={betas[1]:.6g}) and 2 (beta={betas[2]:.6g})" in warning
    assert answer(result)[1] > 5
    assert result.rung_log_z_sd[2] < 0.05  # The rungs on the hot side are still known well.


@pytest.mark.parametrize("steps", [1, 2, 5, 1000])
def test_a_log_too_short_for_its_autocorrelation_is_wide(rng, steps):
    result = estimate(gaussian_energies(rng, BETAS, steps, 0.999), smooth=False)
    assert "too-short" in codes(result)
    assert 2 < answer(result)[1] < np.inf


def test_a_transient_is_flagged_until_it_is_dropped(rng):
    energy = gaussian_energies(rng, BETAS, 4000, 0.5) + 15 * np.exp(-np.arange(4000) / 100)[:, None]
    assert_holds(estimate(energy), TRUTH, 2, {"transient"})
    for result in estimate(energy), estimate(energy, burn_in=50):
        advice = int(re.search(r"burn_in=(\d+)", result.attrs["warnings"])[1])
        assert_holds(estimate(energy, burn_in=advice), TRUTH, 0.12)


def test_chains_stuck_in_their_own_modes_widen_the_error_bar(rng):
    wobble = correlated_normals(rng, (500, 6, 20), 0)
    energy = 0.3 * 5 * wobble + 0.954 * 5 * rng.standard_normal((6, 20)) - 25 * BETAS[:, None]
    result = estimate(energy)
    assert "chains-disagree" in codes(result)
    assert answer(result)[1] > 0.3


@pytest.mark.parametrize("factor", [-1, 0.002, 0.5, 2, 500])
def test_a_wrong_sign_or_unit_is_refused(rng, factor):
    energy = factor * gaussian_energies(rng, BETAS, 2000, 0.5)
    with pytest.raises(InputError, match="do not follow"):
        estimate(energy)
    assert "mismatch" in codes(estimate(energy, own_samples=True))


def test_one_rung_that_is_off_its_density_widens_the_error_bar(rng):
    energy = gaussian_energies(rng, BETAS, 2000, 0.5)
    energy[:, 2] += 4
    assert_holds(estimate(energy), TRUTH, 20, {"mismatch"})


def test_frozen_rungs_give_the_exact_ratio():
    assert_holds(estimate(np.full((1000, 2), -8.0), [3, 2]), 8, 0.002)


@pytest.mark.parametrize("form", ["arrays", "table", "u_kn"])
def test_working_memory_does_not_grow_with_the_log(rng, form):
    peaks = []
    for steps in 40_000, 400_000:  # Both are past two chunks, which are all that is held.
        energy = gaussian_energies(rng, BETAS[:3], steps)
        log = (
            long_table(energy, BETAS) if form == "table" else reduced_potentials(energy, BETAS[:3])
        )
        tracemalloc.start()
        estimate(energy, BETAS[:3]) if form == "arrays" else filter_tempering_log(log, smooth=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
