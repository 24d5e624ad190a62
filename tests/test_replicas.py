"""The parts of the estimator of a fixed model: schedules, pooling, regions and budgets."""

from types import SimpleNamespace

import numpy as np
import pytest
import tiny_layers as tiny
from hard_models import needles, spin_glass
from hypothesis import given
from hypothesis import strategies as st
from own_parts import ising_log_z, random_ising
from scipy.linalg import block_diag
from scipy.special import logsumexp
from test_estimation import joined
from tiny_models import marginal, numbers_of, random_rbm, states
from training_tools import bits, true_log_z

import logz
from logz.io.state import load_state
from logz.models.families import compiled
from logz.models.paths import Through
from logz.models.rbm.mean_field import Modes
from logz.models.search import Proposal
from logz.numerics import progress
from logz.numerics.weights import normalised
from logz.sampling.comparing import shows_something
from logz.sampling.pooling import mean_of, sum_of
from logz.sampling.regions import Unvisited, part_of
from logz.sampling.rounds import Estimator
from logz.sampling.routes import Annealing, Run
from logz.sampling.schedule import Profile, Schedule
from logz.sampling.smc import Particles


@pytest.mark.parametrize("scale", [0.3, 3, 30, 300])
def test_a_spin_glass_is_right_from_hot_to_frozen(scale):
    rbm, truth = spin_glass(scale)
    found = logz.estimate_log_z(rbm, budget=2_000_000, tolerance=0.15)
    assert not found.warnings
    assert abs(found.log_z - truth) < 3.5 * found.sd


def test_with_no_budget_it_works_to_an_sd_of_a_twentieth():
    rbm, truth = spin_glass(3)
    found = logz.estimate_log_z(rbm)
    assert not found.warnings
    assert abs(found.log_z - truth) < 3.5 * found.sd
    assert 0.01 < found.sd <= 0.05


@given(st.floats(1e-3, 0.1), st.integers(20, 500))
def test_steps_go_where_the_length_is(end, steps):
    ends = np.array([end, 0.5, 1])
    positions = Schedule.measured([Profile(ends, np.array([9.0, 0, 1]))]).positions(steps)
    assert positions[[0, -1]].tolist() == [0, 1]
    assert (np.diff(positions) > 0).all()
    assert np.mean(positions <= end) == pytest.approx(0.9 * 3 / 4, abs=0.06)


def run_of(log_z, variance, sweeps=1.0, state=0):
    return Run(Particles(np.full((2, 1), state), log_z), variance, sweeps)


def draws_of(rng, log_z, variance, count):
    """Return the logs of unbiased estimates of Z with this relative variance."""
    return log_z + np.log(rng.gamma(1 / variance, variance, count))


SWEEPS = st.lists(st.floats(1, 10), min_size=2, max_size=6)


@pytest.mark.parametrize("stated", [0, 1], ids=["by scatter alone", "with their own"])
@given(SWEEPS, st.floats(-2000, 2000))
def test_a_mean_is_unbiased_and_its_variance_is_its_scatter(stated, sweeps, log_z):
    rng, cost, count = np.random.default_rng(0), 0.1, 120
    draws = np.transpose([draws_of(rng, log_z, cost / n, count) for n in sweeps])
    means = [
        mean_of([run_of(each, stated * cost / n, n) for each, n in zip(row, sweeps, strict=True)])
        for row in draws
    ]
    ratios, best = np.exp([each.log_z - log_z for each in means]), cost / sum(sweeps)
    assert ratios == pytest.approx(np.average(np.exp(draws - log_z), 1, sweeps))
    assert abs(ratios.mean() - 1) < 4 * np.sqrt(best / count)
    # The larger of two unbiased variances is too large by up to a half, for two runs.
    assert 0.6 < np.mean([each.variance for each in means]) / best < 1.5 + 0.4 * stated


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(0.001, 0.05)), min_size=1, max_size=4))
def test_a_sum_is_unbiased_and_its_variance_is_its_scatter(parts):
    rng, count, truth = np.random.default_rng(0), 120, logsumexp([log_z for log_z, _ in parts])
    draws = np.transpose([draws_of(rng, *part, count) for part in parts])
    sums = [sum_of([run_of(x, p[1]) for x, p in zip(row, parts, strict=True)]) for row in draws]
    ratios = np.exp([each.log_z - truth for each in sums])
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(count)
    assert 0.6 < np.mean([each.variance for each in sums]) / ratios.var() < 1.6


def test_pooled_particles_weigh_as_their_runs_do():
    runs = [run_of(np.log(3), 0.01, 1, state=1), run_of(0.0, 0.01, 2)]
    for pooled, share in (sum_of(runs), 3 / 4), (mean_of(runs), 3 / 5):
        particles = pooled.particles
        assert normalised(particles.log_weights) @ particles.states == pytest.approx(share)


@given(st.integers(0, 1000))
def test_the_parts_of_a_run_add_up_to_it(seed):
    rng = np.random.default_rng(seed)
    run = Run(Particles(np.zeros((50, 1)), 7.0, weights := rng.normal(size=50)), 0.01, 1)
    logits = rng.normal(0, 5, 50)
    inside, outside = part_of(run, logits), part_of(run, -logits)
    assert np.exp(inside.log_z - 7) == pytest.approx(
        normalised(weights) @ (1 / (1 + np.exp(-logits)))
    )
    assert sum_of([inside, outside]).log_z == pytest.approx(7)


def test_only_another_mode_counts_as_unvisited():
    rng = np.random.default_rng(0)

    def mode(*densities):
        return Particles(rng.random((1000, 60)) < np.resize(densities, (1000, 1)), 0.0)

    region = Unvisited.of(mode(0.1), np.asarray, rng)
    assert region.share_of(mode(0.1), rng) < 0.01
    assert region.share_of(mode(0.1, 0.1, 0.9), rng) == pytest.approx(1 / 3, abs=0.08)


def test_a_collapsed_trial_counts_only_if_it_is_surely_higher():
    def run(log_z, variance):
        return Run(Particles(np.zeros((1, 1)), log_z), variance, 1000)

    leader = run(0.0, 0.1)
    assert not shows_something(run(-1.0, 0.5), leader)
    assert shows_something(run(4.0, 0.5), leader)
    assert shows_something(run(0.0, 0.01), leader)


@pytest.mark.parametrize(("second", "leader"), [(0.0, "weight-preserving"), (3.0, "plain")])
def test_one_lucky_trial_does_not_take_the_lead(second, leader):
    rng = np.random.default_rng(0)

    def run(log_z):
        return Run(Particles(rng.integers(2, size=(300, 50), dtype=np.uint8), log_z), 0.01, 1000)

    rbm = logz.RBM(np.zeros((50, 50)), np.zeros(50), np.zeros(50))
    estimator = Estimator(compiled(rbm)[0].search(np.zeros((0, 50), np.uint8), rng))
    estimator._schedules["plain"] = Schedule.even()
    route = SimpleNamespace(run=lambda *_: run(second))
    estimator._challenge(run(0.0), {"plain": (route, run(3.0))}, 1000)
    assert estimator._leader == leader


@pytest.mark.parametrize(("behind", "leader"), [(0.0, "plain"), (0.5, "weight-preserving")])
def test_a_trial_that_looks_precise_does_not_lead_if_it_is_low(behind, leader):
    rng = np.random.default_rng(0)

    def run(log_z, variance, sweeps):
        states = rng.integers(2, size=(300, 50), dtype=np.uint8)
        return Run(Particles(states, log_z), variance, sweeps)

    rbm = logz.RBM(np.zeros((50, 50)), np.zeros(50), np.zeros(50))
    estimator = Estimator(compiled(rbm)[0].search(np.zeros((0, 50), np.uint8), rng))
    estimator._schedules["plain"] = Schedule.even()
    runs = {"weight-preserving": run(0.0, 0.04, 200_000), "plain": run(-behind, 0.05, 45_000)}
    assert estimator._elected(runs, 900_000) == leader


def test_more_replicas_of_a_round_need_no_search_and_add_their_precision(monkeypatch):
    parts = [random_rbm(16, 14, 0.8, seed) for seed in range(3)]
    (rbm, truth), none = joined(parts), np.zeros((0, 48), np.uint8)
    backend, model = compiled(rbm)
    estimator = Estimator(search := backend.search(none, np.random.default_rng(0)))
    first = estimator.round(model, 100_000, none, (8, 32))
    monkeypatch.setattr(search, "explore", None)
    more = estimator.extended(first, 24)
    assert len({run.log_z for run in more.replicas}) == 32
    before, after = mean_of(first.replicas), mean_of(more.replicas)
    assert after.sweeps == pytest.approx(4 * before.sweeps)
    assert after.variance < 0.5 * before.variance
    assert abs(after.log_z - truth) < 3 * after.variance**0.5


@pytest.mark.parametrize(("variance", "particles"), [(0.002, 45), (0.2, 127)])
def test_replicas_have_few_particles_only_if_the_chains_mix(variance, particles):
    backend, model = compiled(random_rbm(5, 4, 0.4, 0))
    start = model.reference(None)
    proposal = Proposal(start, backend.tempering(start, model))
    route = Annealing(proposal, Schedule.even()._replace(length=30.0), 1)
    route = route.for_replicas(8, run_of(0.0, variance, 1_000_000))
    assert len(route.run(100_000, np.random.default_rng(0)).particles.states) == particles


def test_a_fixed_model_is_searched_around_its_heaviest_modes_even_if_they_are_common(monkeypatch):
    calls, neighbours = [], Modes.neighbours
    monkeypatch.setattr(Modes, "neighbours", lambda *a: calls.append(a) or neighbours(*a))
    rbm = logz.RBM(np.full((50, 50), 0.01), np.zeros(50), np.zeros(50))
    backend, model = compiled(rbm, none := np.zeros((0, 50), np.uint8))
    for thorough in False, True:
        search = backend.search(none, np.random.default_rng(0))
        assert not search.explore(model, 192, 0, none, thorough).rare
        assert bool(calls) == thorough


def test_recombination_joins_needles_that_no_one_state_has():
    one, rows, log_z = needles([8.0], width=40, idle=0)
    biases = np.tile(one.visible_bias, 6), np.tile(one.hidden_bias, 6)
    rbm = logz.RBM(block_diag(*[one.weights] * 6), *biases)
    starts = np.hstack([rows[np.arange(1, 13, 2) - (np.arange(6) == n)] for n in range(6)])
    found = Modes.of(model := compiled(rbm, starts)[1], starts)
    assert found.bounds.max() == pytest.approx(6 * log_z - 40, abs=0.5)
    joined = found.recombined(model, 200, np.random.default_rng(0))
    assert joined.bounds.max() == pytest.approx(6 * log_z, abs=0.5)


def test_a_mixture_over_a_few_of_many_modes_gives_no_interval():
    rbm, truth = spin_glass(3)
    for seed in range(12):
        found = logz.estimate_log_z(rbm, budget=20_000, seed=seed)
        assert abs(found.log_z - truth) < 4 * found.sd


def test_z_adds_up_over_needles_that_annealing_misses():
    rbm, rows, truth = needles([1.0, 0.0, -1.0])
    plain = logz.estimate_log_z(rbm, rows, "ais", budget=40_000)
    assert plain.log_z < truth - 1
    assert plain.sd == np.inf
    found = [logz.estimate_log_z(rbm, rows, seed=seed, budget=100_000) for seed in range(6)]
    errors, sds = np.array([(each.log_z - truth, each.sd) for each in found]).T
    assert np.median(sds) < 0.03
    assert (abs(errors) < 3.5 * sds).all()
    assert abs(np.median(errors)) < 0.035  # the least of the modes is worth 0.075


@pytest.mark.parametrize("steps", [2, 9, 50])  # over several legs at once, on their ends, and many
@pytest.mark.parametrize("family", ["rbm", "own"])
def test_the_path_through_checkpoints_has_the_right_weights(family, steps):
    make, exact = {
        "rbm": (lambda seed: random_rbm(5, 4, 0.4, seed), true_log_z),
        "own": (lambda seed: random_ising(5, 0.2, seed), ising_log_z),
    }[family]
    (backend, last), rng = compiled(make(0)), np.random.default_rng(0)
    start = last.reference(None)
    path = Through(backend.path, [start.model, *map(backend.compile, map(make, (1, 2))), last])
    every, chances = states(5), marginal(make(0)) if family == "rbm" else None
    if chances is None:
        chances = normalised(make(0).log_q(2.0 * every - 1))
    for _ in range(2):  # replicas walk one path in turn
        particles = Particles(start.draw(10_000, rng), start.log_z)
        particles.anneal(path, np.linspace(0, 1, steps + 1), rng)
        assert abs(particles.log_z - exact(make(0))) < 4 * particles.variance**0.5 < 0.15
        places = numbers_of((particles.states > 0).astype(int))
        shares = np.bincount(places, normalised(particles.log_weights), 32)
        assert (
            abs(shares - chances) < 4.5 * np.sqrt(chances / particles.effective_ancestors)
        ).all()


@pytest.mark.parametrize("budget", [10_000, 200_000])
@pytest.mark.parametrize("kind", ["glass", "needles", "own"])
def test_a_budget_is_spent_and_not_much_more(kind, budget, monkeypatch):
    counts = []
    monkeypatch.setattr(progress._Task, "advance", lambda _, sweeps: counts.append(sweeps))
    if kind == "own":
        model, rows = random_ising(6), None
        move = type(model).move
        monkeypatch.setattr(type(model), "move", lambda *a: own.append(len(a[1])) or move(*a))
    else:
        model, rows = (spin_glass(3)[0], None) if kind == "glass" else needles([1.0, 0.0])[:2]
    own = []
    logz.estimate_log_z(model, rows, "combined", budget=budget, threads=1)
    assert 0.6 * budget < sum(own or counts) < 1.2 * budget + 8000  # the least that searches take


ODD = {
    "one unit in each layer": logz.RBM([[2.0]], [-1.0], [0.5]),
    "one visible unit": random_rbm(1, 50),
    "one hidden unit": random_rbm(50, 1),
    "no weights": logz.RBM(np.zeros((45, 45)), np.zeros(45), np.zeros(45)),
    "one state": logz.RBM(np.zeros((45, 45)), np.full(45, -50.0), np.full(45, 50.0)),
}


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("name", ODD)
def test_odd_shapes_on_the_least_budget(name, rows):
    rbm = ODD[name]
    biases = np.r_[rbm.visible_bias, rbm.hidden_bias]
    truth = true_log_z(rbm) if rbm.weights.any() else np.logaddexp(0, biases).sum()
    rows = np.ones((1, rbm.n_visible)) if rows else None
    found = logz.estimate_log_z(rbm, rows, "combined", budget=1000)
    assert abs(found.log_z - truth) < 4 * found.sd < 1
    assert logz.sample(rbm, 1, rows, sweeps=1).shape == (1, rbm.n_visible)


@pytest.mark.parametrize("pair", tiny.PAIRS, ids=tiny.IDS)
def test_plain_tempering_is_right_for_every_pair_of_layers(pair, monkeypatch):
    monkeypatch.setattr("logz.models.rbm.search.NarrowSearch.path_names", ("plain",))
    model = tiny.random_model(*pair)
    found = logz.estimate_log_z(model, None, "combined", budget=20_000)
    assert abs(found.log_z - tiny.marginal(model)[2]) < 4 * found.sd < 0.2


def test_a_tracker_of_a_rugged_model_goes_on_bit_for_bit(tmp_path):
    rows = needles([0.0, 0.0])[1]
    whole, broken = (logz.Tracker(rows, eval_every=10, tolerance=0.2) for _ in range(2))
    for step in range(4):
        for tracker in whole, broken:
            tracker.update(needles([step, 1.0])[0], 10 * step)
        broken.save(tmp_path / "broken.nc")
        broken = logz.Tracker.load(tmp_path / "broken.nc")
    assert broken.best(10_000) == whole.best(10_000)
    whole.save(tmp_path / "whole.nc")
    broken.save(tmp_path / "broken.nc")
    one, other = (load_state(tmp_path / f"{name}.nc", "tracker") for name in ("whole", "broken"))
    assert bits(one) == bits(other)
