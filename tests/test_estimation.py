"""Log Z of one fixed model, and the samplers behind it, against enumeration."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import comb, logsumexp

import logz
from logz.models.families import compiled
from logz.models.paths import even_schedule, thesis_schedule
from logz.models.rbm import horvitz_thompson
from logz.sampling.smc import Particles
from logz.statespace.gating import blame_on_belief


def random_rbm(n_visible, n_hidden, scale, seed=0):
    rng = np.random.default_rng(seed)
    weights = rng.normal(0, scale, (n_visible, n_hidden))
    return logz.RBM(weights, rng.normal(size=n_visible) - weights.sum(1) / 2, -weights.sum(0) / 2)


def joined(parts):
    return logz.RBM(
        block_diag(*(part.weights for part in parts)),
        np.concatenate([part.visible_bias for part in parts]),
        np.concatenate([part.hidden_bias for part in parts]),
    ), sum(part.exact_log_z() for part in parts)


def hidden_mode(lead):
    """A broad mode near all zeros, and a needle at all ones that is `lead` nats heavier."""
    n_visible, n_hidden, bias = 60, 12, -2.0
    weights = np.full((n_visible, n_hidden), 1.0)
    broad = n_visible * np.logaddexp(0, bias)
    own = (broad + lead - n_visible * np.logaddexp(0, bias + n_hidden)) / n_hidden
    return logz.RBM(weights, np.full(n_visible, bias), np.full(n_hidden, own))


@pytest.mark.parametrize("method", ["combined", "ais", "reverse-ais"])
@pytest.mark.parametrize("shape", ["narrow hidden", "narrow visible", "wide"])
def test_error_bars_are_calibrated(method, shape):
    sizes = {"narrow hidden": [(40, 18)], "narrow visible": [(18, 40)], "wide": [(16, 14)] * 3}
    rbm, truth = joined([random_rbm(*size, 0.5, seed) for seed, size in enumerate(sizes[shape])])
    found = [logz.estimate_log_z(rbm, None, method, seed, budget=10_000) for seed in range(20)]
    # The checks for convergence raise a false alarm in about one estimate in 200.
    found = [each for each in found if not each.warnings]
    assert len(found) >= 19
    errors, sds = np.array([(each.log_z - truth, each.sd) for each in found]).T
    assert sds.mean() < 0.08
    assert 0.4 < np.sqrt(np.mean((errors / sds) ** 2)) < 1.4
    assert abs(errors.mean()) < 3.5 * errors.std() / np.sqrt(20)


def test_a_mode_that_annealing_misses_is_found_or_flagged():
    rbm, rows = hidden_mode(lead=5), np.random.default_rng(0).random((200, 60)) < 0.12
    truth = rbm.exact_log_z()
    combined = logz.estimate_log_z(rbm, rows, "combined", budget=20_000)
    assert combined.log_z == pytest.approx(truth, abs=0.01)
    assert not combined.warnings
    annealed = logz.estimate_log_z(rbm, rows, "ais", budget=20_000)
    assert annealed.log_z < truth - 4
    assert annealed.warnings[0].startswith("disagreement")
    assert annealed.sd == np.inf


@pytest.mark.parametrize("seed", range(3))
def test_more_modes_than_the_search_can_hold_are_never_silent(seed):
    weights = np.kron(np.eye(6), np.full((8, 8), 100.0))
    rbm = logz.RBM(weights, -weights.sum(1) / 2, -weights.sum(0) / 2)
    found = logz.estimate_log_z(rbm, seed=seed, budget=50_000)
    assert found.warnings or abs(found.log_z - 6 * np.log(2)) < max(4 * found.sd, 0.5)


def test_auto_enumerates_only_when_that_is_quick():
    small, large = random_rbm(30, 10, 0.3), random_rbm(50, 45, 0.1)
    assert logz.estimate_log_z(small).log_z == small.exact_log_z()
    assert logz.estimate_log_z(large, budget=2000).method == "combined"
    with pytest.raises(logz.InputError, match="at most 32 units"):
        logz.estimate_log_z(large, method="exact")


def test_the_thesis_schedule_has_its_proportions():
    betas = thesis_schedule(21_000)
    assert betas[[0, 1000, 11_000, 21_000]] == pytest.approx([0, 0.5, 0.9, 1])
    rbm = random_rbm(30, 10, 0.5)
    found = logz.estimate_log_z(rbm, method="ais", schedule="thesis", budget=100_000)
    assert found.log_z == pytest.approx(rbm.exact_log_z(), abs=0.06)


def test_samples_give_each_mode_its_mass():
    samples = logz.sample(hidden_mode(lead=1), 2000, sweeps=5)
    assert (samples.mean(axis=1) > 0.8).mean() == pytest.approx(1 / (1 + np.exp(-1)), abs=0.02)


def test_carried_particles_estimate_z_without_bias_through_resampling():
    rbm, rng = random_rbm(12, 6, 1.2), np.random.default_rng(0)
    backend, model = compiled(rbm)
    start, log_z, draw = model.reference(None)
    systems = [Particles(draw(32, rng), log_z) for _ in range(1000)]
    for each in systems:
        each.anneal(backend.path(start, model), even_schedule(6), rng)
    found = logsumexp([each.log_z for each in systems]) - np.log(1000)
    assert found == pytest.approx(rbm.exact_log_z(), abs=0.05)
    assert np.std([each.log_z for each in systems]) > 0.2
    assert sum(len(set(each.ancestors)) < 32 for each in systems) > 100  # so they did resample


def summed(search, model, draws):
    starts = search.explore(model, 192, 0, search.rows[:0], False).states
    return search.propose("sum", model, starts, draws)[0](draws, 8, search.rng)


def test_the_sum_over_a_narrow_layer_samples_and_does_not_enumerate(monkeypatch):
    rbm, seen = random_rbm(30, 24, 0.2), []
    backend, model = compiled(rbm)
    log_q = model.log_q_hidden
    monkeypatch.setattr(model, "log_q_hidden", lambda h: seen.append(len(h)) or log_q(h))
    none = np.zeros((0, 30), np.uint8)
    found = summed(backend.search(none, np.random.default_rng(0)), model, 14_000)
    assert found.log_z == pytest.approx(rbm.exact_log_z(), abs=0.05)
    assert 0 < sum(seen) < 20_000


@pytest.mark.parametrize("seed", range(4))
def test_the_sum_finds_the_mode_that_one_row_in_thousands_leads_to(seed):
    """Fourteen units hold it up, if ten others are all off. Random states never manage that."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(2, size=(4000, 200), dtype=np.uint8)
    weights = np.outer(2.0 * rows[7] - 1, [0.3] * 14 + [-2.0] * 10)
    hidden_bias = np.repeat([-20.1, -400], [14, 10]) - weights.sum(axis=0) / 2
    backend, model = compiled(logz.RBM(weights, np.zeros(200), hidden_bias))
    on = np.arange(15)
    exact = logsumexp(200 * np.log(2 * np.cosh(0.15 * on)) - 20.1 * on, b=comb(14, on))
    assert exact > 200 * np.log(2) + 2  # so that mode holds most of the mass
    found = summed(backend.search(rows, rng), model, 5000)
    assert found.log_z == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_the_sum_climbs_from_a_state_that_lies_near_a_better_one(seed):
    """Two flips from a peak lies the foot of a higher one, and all else is far below."""
    peak, foot, slope, top = (np.arange(40) < ones for ones in (0, 2, 3, 4))

    def score(states):
        found = [(states == each).all(axis=1) for each in (peak, foot, slope, top)]
        return np.select(found, [0.0, -2.0, -1.0, 2.0], -100.0 - states.sum(axis=1))

    count = horvitz_thompson.estimate(
        score, np.array([peak, foot], "u1"), 500, np.random.default_rng(seed)
    )
    assert count.log_z == pytest.approx(logsumexp([0, -2, -1, 2]), abs=1e-6)


def test_a_clash_is_blamed_on_the_lower_side():
    assert blame_on_belief(0.2, 0.01, 0.01) is None
    assert blame_on_belief(+8, 0.01, 0.01) == 1
    assert blame_on_belief(-8, 0.01, 0.01) == 0
    assert 0.1 < blame_on_belief(0.05, 1e-4, 1e-4) < 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "guess"}, "method must be one of"),
        ({"budget": 10}, "budget must be"),
        ({"rows": np.ones((3, 4))}, "4"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(logz.InputError, match=message):
        logz.estimate_log_z(random_rbm(5, 3, 1), **options)


def test_the_model_that_misleads_other_annealers(real_data):
    rbm = logz.load_model(real_data / "models" / "sklearn_mushrooms_epoch200.npz")
    found = logz.estimate_log_z(rbm, logz.load_data(real_data / "mushrooms.npz"), "combined")
    assert found.log_z == pytest.approx(281.8989, abs=0.05)
    assert not found.warnings
