"""What every model and every path must do, against sums over all states."""

from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest
from own_parts import Ising, ising_log_z, random_ising
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare
from tiny_models import numbers_of, random_rbm, states

import logz
from logz.models.families import adopt, compiled
from logz.models.paths import StepwisePath, even_schedule
from logz.models.rbm.search import WideSearch
from logz.numerics.device import device_of
from logz.numerics.weights import log_mean_exp, relative_variance
from logz.sampling.smc import Particles

UNITS = 5
DEVICES = {"compiled": None, "torch": "cpu"}
FAMILIES = {
    "rbm": (partial(random_rbm, UNITS, 4, 1.0), states(UNITS)),
    "ising": (partial(random_ising, UNITS, 0.5), 2.0 * states(UNITS) - 1),
}


FORMS = [*product(FAMILIES, ("public", "compiled")), ("rbm", "torch")]


def backend_of(model, form):
    if form == "torch":
        pytest.importorskip("torch")
    return compiled(model, None, device_of(DEVICES[form]))[0]


def in_form(model, form):
    return model if form == "public" else backend_of(model, form).compile(model)


@pytest.fixture(params=FORMS, ids=" ".join)
def models(request):
    """Two models of a family, and all their states."""
    make, every = FAMILIES[request.param[0]]
    return *(in_form(make(seed), request.param[1]) for seed in (0, 1)), every


def log_z_of(model, every):
    return logsumexp(np.asarray(model.log_q(every), float))


def draw(model, every, count, rng):
    return every[rng.choice(len(every), count, p=softmax(np.asarray(model.log_q(every), float)))]


def assert_samples(found, model, every):
    counts = np.bincount(numbers_of((np.asarray(found) > 0).astype(int)), minlength=len(every))
    expected = len(found) * softmax(np.asarray(model.log_q(every), float))
    assert chisquare(counts, expected).pvalue > 1e-3


def test_a_move_keeps_the_density_and_goes_somewhere(models):
    (model, _, every), rng = models, np.random.default_rng(0)
    before = draw(model, every, 40_000, rng)
    after = model.move(before.copy(), rng)
    assert_samples(after, model, every)
    assert (np.asarray(after) != before).any(axis=1).mean() > 0.3


@pytest.mark.parametrize("rows", [False, True])
def test_the_reference_is_what_it_says(models, rows):
    (model, _, every), rng = models, np.random.default_rng(0)
    reference = model.reference(draw(model, every, 50, rng) if rows else None)
    assert reference.log_z == pytest.approx(log_z_of(reference.model, every), abs=1e-5)
    assert_samples(reference.draw(40_000, rng), reference.model, every)


def test_parameters_decide_the_density_and_interpolation_joins_two(models):
    model, other, every = models
    ends = model.rebuild(other.parameters()), model.interpolate(other, 1.0)
    for found in ends:
        np.testing.assert_allclose(found.log_q(every), other.log_q(every), atol=1e-5)
    np.testing.assert_allclose(
        model.interpolate(other, 0.0).log_q(every), model.log_q(every), atol=1e-5
    )
    for name, value in model.interpolate(other, 0.25).parameters().items():
        wanted = 0.75 * model.parameters()[name] + 0.25 * other.parameters()[name]
        np.testing.assert_allclose(value, wanted, atol=1e-6)


def path_to(backend, model, other, every, kind, rng):
    """Return a path to the model, and its start."""
    if kind == "line":
        return backend.path(other, model), other
    if kind == "tempering":
        return backend.tempering(reference := model.reference(None), model), reference.model
    search = WideSearch(backend, every, rng) if backend.narrow else backend.search(every, rng)
    reference, path = search.propose(search.path_names[-1], model, every, 3000)[0]
    assert reference.log_z == pytest.approx(log_z_of(reference.model, every), abs=1e-4)
    assert_samples(reference.draw(20_000, rng), reference.model, every)
    return path, reference.model


@pytest.mark.parametrize("way", ["fused", "step by step", "smc"])
@pytest.mark.parametrize("kind", ["line", "tempering", "fitted"])
@pytest.mark.parametrize(("family", "form"), [each for each in FORMS if "public" not in each])
def test_a_path_leads_to_its_model_with_the_right_weights(family, form, kind, way):
    (make, every), rng = FAMILIES[family], np.random.default_rng(0)
    model, other = in_form(make(0), form), in_form(make(1), form)
    path, start = path_to(backend_of(make(0), form), model, other, every, kind, rng)
    found, truth = draw(start, every, 20_000, rng), log_z_of(model, every) - log_z_of(start, every)
    if way == "smc":
        smc = Particles(found, 0.0)
        smc.anneal(path, even_schedule(33), rng)
        log_ratio = smc.log_z
        found, log_weights, variance = smc.states, smc.log_weights, smc.variance
    else:
        if way == "fused":
            found, log_weights = path.ais(found, even_schedule(33), rng)
        else:
            log_weights, chains = 0, path.place(found)
            advance = StepwisePath.advance if isinstance(path, StepwisePath) else type(path).advance
            for ends in pairwise(even_schedule(33)):
                chains, change = advance(path, chains, np.array(ends), rng)
                log_weights = log_weights + change
            found = chains.states
        log_ratio, variance = log_mean_exp(log_weights), relative_variance(log_weights)
    assert variance < 0.02**2
    assert log_ratio == pytest.approx(truth, abs=4 * variance**0.5)
    means = softmax(model.log_q(every)) @ every
    np.testing.assert_allclose(softmax(log_weights) @ np.asarray(found), means, atol=0.05)


class Normal(logz.Model):
    def __init__(self, mean, precision):
        self.mean, self.precision = mean, precision

    def parameters(self):
        return {"mean": self.mean, "precision": self.precision}

    def log_q(self, states):
        return -0.5 * np.square(states - self.mean) @ self.precision

    def move(self, states, rng):
        noise = rng.normal(size=states.shape) / np.sqrt(self.precision)
        return self.mean + 0.6 * (states - self.mean) + 0.8 * noise

    def reference(self, rows):
        standard = Normal(np.zeros(3), np.ones(3))
        return logz.Reference(standard, 1.5 * np.log(2 * np.pi), lambda n, g: g.normal(size=(n, 3)))


def test_a_model_of_real_values_is_tracked_saved_and_audited(tmp_path):
    rows = np.random.default_rng(0).normal(2, 0.2, (100, 3))
    model = Normal(np.zeros(3), np.ones(3))
    tracker = logz.Tracker(rows, like=model, eval_every=100)
    for step in range(10, 201, 10):
        model.mean += 0.1
        model.precision += 1
        tracker.update(model, step)
        if step == 100:
            tracker.save(tmp_path / "t.nc")
            with pytest.raises(logz.InputError, match="Pass one, as like="):
                logz.Tracker.load(tmp_path / "t.nc")
            tracker = logz.Tracker.load(tmp_path / "t.nc", like=model)
    for found in tracker.estimate(), tracker.estimate(averaged=True), tracker.best(500_000):
        truth = 0.5 * np.log(2 * np.pi / found.model.precision).sum()
        assert found.sd < 0.1
        assert found.log_z == pytest.approx(truth, abs=4 * found.sd)
        assert not found.warnings


@pytest.mark.parametrize("method", ["combined", "ais", "reverse-ais"])
def test_an_own_model_gets_every_method_that_samples(method):
    model = random_ising(10)
    found = logz.estimate_log_z(model, method=method, budget=30_000)
    assert found.sd < 0.05
    assert found.log_z == pytest.approx(ising_log_z(model), abs=4 * found.sd)


@pytest.mark.parametrize(
    ("method", "broken"),
    [
        ("log_q", lambda self, states: np.zeros((len(states), 1))),
        ("log_q", lambda self, states: np.full(len(states), -np.inf)),
        ("move", lambda self, states, rng: None),
        ("move", lambda self, states, rng: states[:, 1:]),
        ("reference", lambda self, rows: (self, 0.0, None)),
        ("parameters", lambda self: [self.couplings, self.fields]),
    ],
)
def test_a_broken_contract_is_named(method, broken):
    faulty = type("Faulty", (Ising,), {method: broken})
    if method != "reference":
        faulty.reference = lambda self, rows: (found := Ising.reference(self, rows))._replace(
            model=faulty(**Ising.parameters(found.model))
        )
    with pytest.raises(logz.InputError, match=rf"Faulty\.{method} must return") as caught:
        logz.estimate_log_z(faulty(**random_ising(4).parameters()), None, "combined", budget=1000)
    assert caught.value.code == "broken-contract"


def test_a_model_is_copied_so_that_it_may_go_on_changing():
    model = random_ising(4)
    kept, before = adopt(model), ising_log_z(model)
    model.fields += 1
    assert ising_log_z(kept) == before
