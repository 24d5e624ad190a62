"""What every family must do, against sums over all states."""

import numpy as np
import pytest
import xarray as xr
from own_parts import random_ising
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare
from tiny_dbm import enumerated_log_q, random_dbm
from tiny_models import numbers_of, random_rbm, states, three_modes
from toy_family import Toy, ToyFamily

import logz
from logz.models import families

WIDTH = 6
BITS = states(WIDTH)
ROWS, VALID = np.split(three_modes(400, WIDTH), [300])
TRAINED = {"rbm": {"n_hidden": 4}, "toy": {}, "pairwise": {}, "dbm": {"n_hidden": [4, 3]}}


@pytest.fixture(autouse=True)
def _with_the_toy_family(monkeypatch):
    monkeypatch.setattr(families, "_FAMILIES", dict(families._FAMILIES))  # for this test alone
    families.register(ToyFamily())


def toy(seed):
    ising = random_ising(WIDTH, 1.0, seed)
    return Toy(ising.couplings, ising.fields)


def pairwise(seed):
    return logz.Pairwise(toy(seed).couplings, toy(seed).fields, "binary")


def net(seed):
    return logz.DBN([random_rbm(WIDTH, 4, 0.7, seed), random_rbm(4, 3, 1.0, seed + 9)])


def net_log_q(model):
    """Sum ``p(v | h) q_top(h)`` over the hidden layer."""
    lower, top = model.layers
    fields = states(4) @ lower.weights.T + lower.visible_bias
    given = BITS @ fields.T - np.logaddexp(0, fields).sum(axis=1)
    return logsumexp(given + top.log_q(states(4)), axis=1)


# How to make a model from a seed, its every row, and their log q.
FAMILIES = {
    "rbm": (lambda seed: random_rbm(WIDTH, 4, 0.7, seed), BITS, lambda m: m.log_q(BITS)),
    "dbn": (net, BITS, net_log_q),
    "dbm": (lambda seed: random_dbm([WIDTH, 4, 3], seed), BITS, enumerated_log_q),
    "pairwise": (pairwise, BITS, lambda m: Toy(m.couplings, m.fields).log_q(BITS)),
    "toy": (toy, BITS, lambda m: m.log_q(BITS)),
    "": (lambda s: random_ising(WIDTH, 0.3, s), 2.0 * BITS - 1, lambda m: m.log_q(2.0 * BITS - 1)),
}


def each(*leave_out):
    return pytest.mark.parametrize("name", [name for name in FAMILIES if name not in leave_out])


def case(name, seed=0):
    make, rows, log_q = FAMILIES[name]
    return (model := make(seed)), rows, log_q(model)


def assert_drawn_from(samples, log_q):
    counts = np.bincount(numbers_of((np.asarray(samples) > 0).astype(int)), minlength=len(log_q))
    possible = np.isfinite(log_q)
    assert not counts[~possible].any()
    assert chisquare(counts[possible], len(samples) * softmax(log_q)[possible]).pvalue > 1e-3


def test_every_family_is_covered():
    assert {family.name for family in families.registered()} <= FAMILIES.keys()


@each()
@pytest.mark.parametrize("method", ["exact", "combined", "ais"])
def test_log_z(name, method):
    model, _, log_q = case(name)
    found = logz.estimate_log_z(model, method=method, budget=30_000)
    assert found.sd < 0.03
    assert found.log_z == pytest.approx(logsumexp(log_q), abs=4 * found.sd + 1e-9)


@each()
def test_scores_and_comparison(name):
    (a, rows, of_a), (b, _, of_b) = case(name), case(name, 1)
    of_a, of_b, slack = (
        of_a - logsumexp(of_a),
        of_b - logsumexp(of_b),
        0.05 * (name == "dbn") + 1e-9,
    )
    np.testing.assert_allclose(logz.score(a, rows, draws=50_000).log_likelihood, of_a, atol=slack)
    found = logz.compare(a, b, rows, draws=5000)
    assert found.difference == pytest.approx((of_a - of_b).mean(), abs=slack)


@each()
def test_samples(name):
    model, _, log_q = case(name)
    assert_drawn_from(logz.sample(model, 10_000, sweeps=30), log_q)


@each("dbn")
def test_samples_given_some_units(name):
    model, rows, log_q = case(name)
    given = np.where(np.arange(WIDTH) < 2, rows[37], np.nan)
    possible = (rows[:, :2] == rows[37, :2]).all(axis=1)
    assert_drawn_from(
        logz.sample(model, 4000, given=given, sweeps=20), np.where(possible, log_q, -np.inf)
    )


@each("dbn")
def test_a_tuned_ladder_gives_log_z(name):
    model, _, log_q = case(name)
    found = logz.tune_ladder(model, rungs=4, steps=50, rounds=3)
    sd = found.log_z_sd[-1].item()
    assert sd < 0.05
    assert found.log_z[-1].item() == pytest.approx(logsumexp(log_q), abs=4 * sd)


@each("dbn")
def test_tracking_by_enumeration(name):
    model, rows, log_q = case(name)
    tracker = logz.Tracker(rows, observers=[logz.ExactObserver()])
    tracker.update(model)
    assert tracker.estimate().log_z == pytest.approx(logsumexp(log_q), abs=1e-4)


@each("")
def test_a_saved_model_comes_back_with_its_log_z(name, tmp_path):
    model, rows, log_q = case(name)
    logz.save_model(
        found := logz.estimate_log_z(model, method="ais", budget=5000), tmp_path / "m.nc"
    )
    loaded = logz.load_model(tmp_path / "m.nc")
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(FAMILIES[name][2](loaded), log_q)
    assert logz.score(loaded, rows).attrs["log_z"] == found.log_z
    assert logz.compare(found, loaded, rows).verdict == "A and B are the same model."


@pytest.mark.parametrize("name", TRAINED)
def test_a_run_learns_and_is_tracked_resumed_and_reported(name, tmp_path):
    settings = {"model": name, "eval_every": 100, "batch_size": 20, "rungs": 3, **TRAINED[name]}
    settings |= {"learning_rate": 0.5, "tune": False}
    whole = logz.train(ROWS, VALID, updates=200, **settings)
    logz.train(ROWS, VALID, updates=100, out=tmp_path, **settings).close()
    run = logz.train(ROWS, VALID, updates=200, out=tmp_path, resume=True)
    xr.testing.assert_identical(run.log_z, whole.log_z)

    truth = logsumexp(logz.load_model(tmp_path / "final.nc").log_q(BITS))
    assert run.log_z_sd[-1] < 0.03
    assert run.log_z[-1] == pytest.approx(truth, abs=4 * run.log_z_sd[-1].item())
    assert logz.filter_log(run, [logz.ExactObserver()]).log_z[-1] == pytest.approx(truth, abs=1e-4)
    # Independent units have -3.8 on these rows, and their source -2.3.
    assert logz.score(run, VALID).log_likelihood.mean() == pytest.approx(run.best_valid_likelihood)
    assert run.best_valid_likelihood > -2.9

    page = logz.report(tmp_path, rows=ROWS, valid=VALID).read_text(encoding="utf-8")
    assert all(title in page for title in ("Weights", "Samples against held-out rows"))


@pytest.mark.parametrize("sampler", ["pcd", "cd", "ptt"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_family_needs_only_its_gradient_to_learn(sampler, optimizer):
    options = {"sampler": sampler, "optimizer": optimizer, "learning_rate": 0.1, "tracking": None}
    model = logz.load_model(logz.train(ROWS, model="toy", updates=300, **options))
    assert (model.log_q(VALID) - logsumexp(model.log_q(BITS))).mean() > -2.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "toy", "n_hidden": 3}, "n_hidden cannot be 3 for this kind of model"),
        ({"model": "toy", "sampler": "fpcd"}, "sampler cannot be fpcd for this kind of model"),
        ({"model": "dbn"}, "by stack"),
        ({"model": "nothing"}, "model must be one of 'rbm'"),
        ({"model": "rbm", "init": toy(0)}, "is of the family toy"),
        ({"init": random_ising(WIDTH)}, "Use a Tracker"),
    ],
)
def test_what_a_family_cannot_do_is_refused(options, words):
    with pytest.raises(logz.InputError, match=words):
        logz.train(ROWS, updates=10, **options)
