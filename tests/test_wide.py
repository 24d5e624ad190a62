"""Each part of the default tracking, on models that are wide in both layers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, logsumexp
from test_default_tracking import jittered
from test_estimation import joined, random_rbm
from test_plan import planned
from tiny_models import log_joint, marginal, sampled_form, states

import logz
from logz.models.families import compiled
from logz.models.rbm.bias_paths import Rounded, weight_preserving_path
from logz.models.rbm.mean_field import Modes
from logz.models.rbm.search import WideSearch
from logz.samplers import plan
from logz.sampling import rounds
from logz.sampling.pooling import mean_of
from logz.sampling.regions import Covered
from logz.sampling.routes import Run
from logz.sampling.schedule import Schedule
from logz.sampling.smc import Particles
from logz.tracking.presets import filter_for

PARTS = [random_rbm(16, 14, 0.8, seed) for seed in range(3)]
NO_ROWS = np.zeros((0, 100), np.uint8)
SPARSE = np.random.default_rng(0).random((200, 100)) < 0.12


def two_modes(lead, weight=0.3, n_hidden=48):
    """A broad mode with no hidden unit on, and a needle at all ones, about `lead` nats heavier."""
    on = np.arange(n_hidden + 1)
    ways = gammaln(n_hidden + 1) - gammaln(on + 1) - gammaln(n_hidden - on + 1)
    visible = 100 * np.logaddexp(0, -2 + weight * on)
    bias = np.float32((visible[0] + lead - visible[-1]) / n_hidden)
    rbm = logz.RBM(np.full((100, n_hidden), weight), np.full(100, -2.0), np.full(n_hidden, bias))
    return rbm, logsumexp(ways + visible + bias * on)


def measured(rbm, sweeps, seed, rows=NO_ROWS):
    backend, model = compiled(rbm)
    rows = rows[:, : rbm.n_visible]
    search = backend.search(rows, np.random.default_rng(seed))
    return rounds.Estimator(search).round(model, sweeps, rows)


@pytest.fixture(scope="module")
def slow_history():
    """The refinements of a model that hardly changes, beside the truth about the last."""
    rng = np.random.default_rng(0)
    tracker = logz.Tracker(rng.random((200, 48)) < 0.5, chain_log=True, eval_every=100)
    for step in range(0, 601, 100):
        rbm, truth = joined(jittered(PARTS, 1.0, rng))
        tracker.update(rbm, step)
    return tracker.history, truth


def test_the_trajectory_carries_old_levels_forward(slow_history):
    history, _ = slow_history
    levels = 1 / (1 / history.level_variance + 1 / history.level_variance_averaged)
    sds = history.log_z_averaged_sd.sel(step=history.level_step)
    assert np.median((sds / levels**0.5)[3:]) < 0.9  # and 1 or more without it


def test_the_gap_ties_the_live_model_to_the_averaged(slow_history):
    history, truth = slow_history
    sds = history.log_z_sd.sel(step=history.level_step).values
    assert np.median(sds / history.level_variance.values**0.5) < 0.9  # and 1 or more without it
    assert abs(history.log_z[-1] - truth) < 3 * history.log_z_sd[-1]


def test_later_levels_repair_the_steps_before_them():
    (rbm, truth), ratios = two_modes(lead=0), []
    for seed in range(5):  # now and then the first level is already as good as the later ones
        tracker = logz.Tracker(SPARSE, chain_log=True, eval_every=100, seed=seed)
        for step in range(0, 401, 100):
            tracker.update(rbm, step)
        history, smoothed = tracker.history, logz.filter_log(tracker.history, smooth=True)
        ratios.append(smoothed.log_z_averaged_sd[0] / history.log_z_averaged_sd[0])
        assert abs(smoothed.log_z_averaged[0] - truth) < 3 * smoothed.log_z_averaged_sd[0]
    assert np.median(ratios) < 0.7


@pytest.mark.parametrize(("lead", "weight", "most"), [(0, 0.3, 0.1), (-2, 0.5, 0.5)])
def test_the_fitted_path_weighs_the_main_mode(lead, weight, most):
    """In the second case plain tempering ends in the needle, and misses four fifths of Z."""
    rbm, truth = two_modes(lead, weight)
    found = [measured(rbm, 300_000, seed) for seed in range(4)]
    for each in found:
        (run,) = each.replicas
        assert abs(run.log_z - truth) < min(3 * run.variance**0.5, 0.3)
    assert np.median([each.replicas[0].variance for each in found]) < 0.1**2
    assert np.median([each.missed for each in found]) < most


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("entry", ["log_z", "log_z_averaged"])
def test_sure_particles_give_way_to_a_rough_level_that_has_a_mode_more(entry, seed):
    """The mode is worth one nat, which is too little for the two estimates to clash."""
    rbm, truth = two_modes(lead=0)
    tracker = logz.Tracker(SPARSE, averaging=1 if "averaged" in entry else 10**6, seed=seed)
    tracker.update(two_modes(lead=-30)[0], 10**6)
    tracker.update(rbm, 10**6 + 1)
    found = tracker.estimate(averaged="averaged" in entry)
    assert abs(found.log_z - truth) < min(3 * found.sd, 1.2)
    assert found.sd < 0.5


def test_the_check_adds_a_mode_that_the_path_does_not_reach(monkeypatch):
    monkeypatch.setattr(rounds, "_interleaved", lambda *_: SPARSE.view(np.uint8))
    rbm, truth = two_modes(lead=4)
    for seed in range(3):
        found = measured(rbm, 30_000, seed)
        assert found.missed > 0.9
        assert abs(found.replicas[0].log_z - truth) < min(
            0.3, 3 * found.replicas[0].variance ** 0.5
        )


def rugged():
    """A model whose heaviest mode only one row in a hundred leads to, with the rows and log Z."""
    rbm, truth = two_modes(lead=8)
    other, more = two_modes(lead=-8)
    rng = np.random.default_rng(0)
    w = np.kron(np.eye(2), rbm.weights)
    b, c = np.tile(rbm.visible_bias, 2), np.concatenate([rbm.hidden_bias, other.hidden_bias])
    # Half of the units swap 0 and 1, so that no start of even density is near a mode.
    v, h = rng.random(len(b)) < 0.5, rng.random(len(c)) < 0.5
    sign_v, sign_h = 1 - 2 * v, 1 - 2 * h
    rbm = logz.RBM(sign_v[:, None] * w * sign_h, sign_v * (b + w @ h), sign_h * (c + v @ w))
    density = np.where(np.arange(300)[:, None] % 100, [0.1, 1], [1, 0.1]).repeat(100, axis=1)
    rows = (rng.random(density.shape) < density) ^ v
    return rbm, rows.view(np.uint8), truth + more - (b @ v + c @ h + v @ w @ h)


@pytest.mark.parametrize("seed", range(3))
def test_a_sharp_mode_that_few_chains_find_is_weighed_by_itself(monkeypatch, seed):
    rbm, rows, truth = rugged()
    monkeypatch.setattr(rounds, "_interleaved", lambda *_: np.tile(rows[1:100], (8, 1)))
    monkeypatch.setattr(rounds.Estimator, "_with_path", lambda _, runs, *__: runs)
    tracker = logz.Tracker(rows, seed=seed)
    tracker.update(rbm)
    fixed, tracked = logz.estimate_log_z(rbm, rows, seed=seed, budget=400_000), tracker.estimate()
    assert abs(fixed.log_z - truth) < min(0.25, 4 * fixed.sd)
    assert abs(tracked.log_z - truth) < 0.25
    assert any("sharp modes" in each for each in tracked.warnings)


def test_a_rugged_model_is_searched_harder_from_then_on(monkeypatch):
    rbm, rows, _ = rugged()
    counts, explore = [], WideSearch.explore
    monkeypatch.setattr(WideSearch, "explore", lambda *a: counts.append(a[3]) or explore(*a))
    backend, model = compiled(rbm)
    search = backend.search(rows, np.random.default_rng(0))
    estimator = rounds.Estimator(search)
    for _ in range(2):
        estimator.round(model, 150_000, rows[:0])
    assert counts[0] == 0
    assert counts[1] > 1000
    easy = planned(ruggedness=search.ruggedness, **dict.fromkeys(plan.ROUTES, 0.1))
    assert easy.sweeps["averaged"] > 10 * plan.LEAST


@given(st.integers(0, 1000), st.floats(0, 3))
def test_a_mean_field_bound_is_below_log_z_and_tight_for_weak_weights(seed, scale):
    rbm = random_rbm(9, 7, scale, seed)
    starts = (np.random.default_rng(seed).random((20, 9)) < 0.5).view(np.uint8)
    shortfall = rbm.exact_log_z() - Modes.of(sampled_form(rbm), starts).bounds
    assert -1e-4 < shortfall.min() < np.square(rbm.weights).sum() / 16 + 1e-4


def test_the_check_is_quiet_on_a_model_with_one_mode():
    assert not any(measured(joined(PARTS)[0], 10_000, seed).missed for seed in range(20))


def test_renewed_particles_follow_the_mode_that_they_had_missed():
    tracker = logz.Tracker(SPARSE, averaging=1, chain_log=True)
    tracker.update(two_modes(lead=-30)[0])
    tracker.update(two_modes(lead=8)[0], 200)
    tracker.estimate()
    assert tracker.history.level_renewed[-1] > 0.9
    rbm, truth = two_modes(lead=12)  # the broad mode stays as it was
    tracker.update(rbm, 300)
    assert float(tracker.history.log_z_averaged[-1]) == pytest.approx(truth, abs=0.15)


def walked(model, schedule, seed, count=400, steps=48):
    rng = np.random.default_rng(seed)
    starts = model.gibbs((rng.random((64, model.n_visible)) < 0.5).view(np.uint8), rng, 20)
    path = weight_preserving_path(Rounded(model), starts, 2, None, rng)[0]
    particles = Particles(path.reference.draw(count, rng), path.reference.log_z)
    return particles.anneal(path, schedule.positions(steps), rng), particles


def test_a_short_budget_gives_an_interval_that_holds_or_none():
    def estimates(scale):
        rbm, truth = joined([random_rbm(16, 14, scale, seed) for seed in range(4)])
        return truth, [logz.estimate_log_z(rbm, budget=3000, seed=seed) for seed in range(12)]

    assert not any(each.warnings for each in estimates(0.2)[1])
    truth, rough = estimates(1.2)
    for each in rough:
        assert bool(each.warnings) == (each.sd == np.inf)
        assert abs(each.log_z - truth) < 4 * each.sd


def test_steps_go_where_an_earlier_path_had_its_variance():
    model = sampled_form(joined([random_rbm(16, 14, 4.0, seed) for seed in range(3)])[0])
    even, shared = [], []
    for seed in range(24):
        profile, particles = walked(model, Schedule.even(), seed)
        even.append(particles.variance)
        shared.append(walked(model, Schedule.measured([profile]), seed)[1].variance)
    assert np.mean(shared) < 0.85 * np.mean(even)


def test_rounded_weights_leave_no_bias(monkeypatch):
    """Rounding far coarser than the real one moves log Z, and the last reweighting undoes that."""
    rbm, truth = joined(PARTS)
    model = sampled_form(rbm)
    coarse = [
        logz.RBM(np.floor(part.weights * 50) / 50, part.visible_bias, part.hidden_bias)
        for part in PARTS
    ]
    assert joined(coarse)[1] < truth - 1
    rounded = sampled_form(joined(coarse)[0]).rounded()
    monkeypatch.setattr(type(model), "rounded", lambda _: rounded)
    found = [walked(model, Schedule.even(), seed, steps=200)[1].log_z for seed in range(4)]
    assert np.mean(found) == pytest.approx(truth, abs=0.08)


def test_nor_do_they_in_plain_ais_between_any_two_temperatures(monkeypatch):
    monkeypatch.setattr("logz.kernels.machine._FEWEST_ROUNDED", 0)
    rbm, rng = random_rbm(6, 5, 1.0), np.random.default_rng(0)
    (backend, model), coarse = compiled(rbm), sampled_form(rbm)
    coarse.weights[:] = np.floor(coarse.weights * 4) / 4
    coarse.changed()
    rounded = coarse.rounded()
    monkeypatch.setattr(type(model), "rounded", lambda _: rounded)
    starts = states(6)[rng.choice(64, 50_000, p=marginal(rbm, 0.5))]
    path = backend.tempering(model.reference(None), model)
    log_weights = path.ais(starts, np.linspace(0.5, 1, 20), rng)[1]
    truth, wrong = (
        logsumexp(log_joint(each)) - logsumexp(log_joint(each, 0.5))
        for each in (rbm, backend.public(coarse))
    )
    assert abs(wrong - truth) > 0.2
    assert logsumexp(log_weights, b=1 / len(starts)) == pytest.approx(truth, abs=0.015)


def test_a_level_that_looks_surer_than_those_before_it_is_doubted():
    stepper = filter_for([logz.LevelObserver()])
    for step, variance in enumerate([0.04, 0.04, 1e-6]):
        fields = {"log_z": 0.0, "variance": variance, "floor": -np.inf, "sweeps": 1000, "missed": 0}
        fields |= {f"{name}_averaged": value for name, value in fields.items()}
        outcome = stepper.step(logz.Record(step, level=fields))
    assert outcome.estimate("log_z")[1] == pytest.approx(0.02**0.5, rel=0.01)


@pytest.mark.parametrize("borrowed", [0, 100])
def test_the_filter_learns_the_bias_of_particles_that_training_borrows(borrowed):
    """Log Z stays at 0, but the particles lose 0.4 nat in 1,000 updates and look sure of it."""
    stepper = filter_for([logz.TrajectoryObserver(), logz.LevelObserver()])
    rng, found = np.random.default_rng(0), []
    move = {"log_ratio": -0.04, "variance": 1e-4, "reference_log_z": 0.0, "borrowed": borrowed}
    for step in range(100, 40_001, 100):
        record = logz.Record(step, trajectory=move)
        if step % 500 == 0:
            fields = {"log_z": rng.normal(0, 0.2), "variance": 0.04, "floor": -np.inf}
            fields |= {"sweeps": 1000, "missed": 0, "unseen": 0}
            record["level"] = fields | {f"{name}_averaged": each for name, each in fields.items()}
        found.append((outcome := stepper.step(record)).estimate("log_z_averaged"))
    errors, sds = np.transpose(found)
    assert (np.mean(abs(errors) < 2 * sds) > 0.9) == bool(borrowed)
    if borrowed:
        assert abs(errors.mean()) < 0.07
        assert outcome.estimate("trajectory_bias")[0] > 0


@pytest.mark.parametrize("sampler", ["ptt", "pcd"])
def test_only_trajectory_tempering_has_that_bias(sampler):
    rows = np.random.default_rng(0).random((50, 6)) < 0.3
    run = logz.train(rows, n_hidden=3, updates=60, eval_every=30, sampler=sampler)
    assert run.trajectory_borrowed.sum() == 60 * (sampler == "ptt")
    assert ("trajectory_bias" in run) == (run.gap_variance > 1).all() == (sampler == "ptt")


def test_a_plan_gives_levels_the_sweeps_that_biased_routes_would_waste():
    made = planned(live=1e5, averaged=1e5)
    assert made.sweeps["gap"] > plan.LEAST
    made = planned(borrowed=True, live=1e5, averaged=1e5)
    assert made.sweeps["gap"] == plan.LEAST
    assert min(made.sweeps["live"], made.sweeps["averaged"]) > made.sweeps["trajectory"]


def test_a_collapsed_pilot_spoils_only_levels_that_are_as_bad():
    def sd(*variances):
        particles = Particles(np.zeros((1, 1)), 0.0)
        pairs = zip(variances, (10_000, 190_000), strict=True)
        return mean_of([Run(particles, v, n) for v, n in pairs]).variance ** 0.5

    assert sd(0.19, 0.01) == pytest.approx(0.0095**0.5)
    assert sd(0.19, 0.01) < sd(400, 0.01) < 0.11
    assert sd(400, 100) > 4  # each variance counts up to 1 / (1 − its share)


@given(st.integers(0, 100), st.floats(0.1, 0.9))
def test_joined_particles_keep_each_sides_mass(seed, share):
    rng = np.random.default_rng(seed)
    zeros, ones = (
        Particles(np.full((count, 1), side), rng.normal(), rng.normal(size=count))
        for side, count in enumerate((7, 30))
    )
    both = Particles.joined([zeros, ones], [1 - share, share])
    mass = np.exp(both.log_z + both.log_weights) / len(both.states)
    assert mass[7:].sum() == pytest.approx(share * np.exp(ones.log_z))
    assert mass[:7].sum() == pytest.approx((1 - share) * np.exp(zeros.log_z))
    assert len(set(both.ancestors)) == 37


def test_a_probe_that_looks_surer_than_those_before_it_is_doubted():
    rng = np.random.default_rng(0)
    tracker = logz.Tracker(rng.random((200, 48)) < 0.5, averaging=10**6, eval_every=10**6)
    tracker.update(still := joined(PARTS)[0], 10**5)
    for step in range(1, 100):
        tracker.update(joined(jittered(PARTS, 3.0, rng))[0], 10**5 + step)
    tracker.update(still)
    history = tracker.history
    assert history.log_z_sd[-1] > 0.7 * history.log_z_sd[-10:-1].median()


def test_a_wide_gap_is_doubted_beyond_what_its_particles_show():
    rng = np.random.default_rng(0)
    tracker = logz.Tracker(rng.random((200, 48)) < 0.5, averaging=10**6, chain_log=True)
    tracker.update(joined(PARTS)[0], 10**6)
    tracker.update(joined(jittered(PARTS, 1.5, rng))[0], 10**6 + 1)
    tracker.estimate()
    gap = tracker._monitor.recorder.samplers["gap"]
    assert tracker.history.probe_spread[-1] > 2
    assert tracker.history.gap_variance[-1] > 2 * gap.particles.variance


def test_a_lucky_trial_of_the_modes_does_not_reach_the_estimate(monkeypatch):
    covered, calls = Covered.of, []

    def lucky(modal, trial, rng):
        trial.log_z += 12
        calls.append(trial)
        return covered(modal, trial, rng)

    monkeypatch.setattr(Covered, "of", lucky)
    rbm, truth = two_modes(lead=0)
    assert logz.estimate_log_z(rbm, budget=100_000).log_z == pytest.approx(truth, abs=0.7)
    assert calls
