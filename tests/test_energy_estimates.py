"""Estimates and samples of a `logz.Energy`, against closed forms, quadrature and enumeration."""

import itertools
import math
from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from tiny_energies import NORMAL, ROWS, TURN, assert_holds, funnel, slow, square, torch

import logz
from logz.models import families
from logz.models.energy.moves import Hamiltonian
from logz.models.energy.references import Students

# The function, its shape, its options, and its log Z.
KNOWN = {
    "far and badly scaled": (
        lambda x: square((x - 1e5) @ TURN / torch.logspace(-3, 1, 5, dtype=x.dtype)) + 1e7,
        5,
        {},
        5 * NORMAL - 5 * math.log(10) - 1e7,
    ),
    "each kind of bound": (
        lambda x: (x[:, 0] * (1 - x[:, 0])).log() / 2 + 1e3 * x[:, 1] - x[:, 2] + x[:, 3] ** 2 / 2,
        4,
        {"bounds": ([0, 0, -np.inf, -np.inf], [1, np.inf, 2, np.inf])},
        math.log(math.pi / 1e3) + 2 + NORMAL,
    ),
    "cauchy": (lambda x: torch.log1p(x * x).sum(1), 3, {}, 3 * math.log(math.pi)),
    "a wall": (
        lambda x: torch.where(x.norm(dim=1) < 2, 0, torch.inf),
        2,
        {},
        math.log(4 * math.pi),
    ),
    "an overflow far away": (lambda x: square(x) - x.cosh().log().sum(1), 2, {}, 2 * NORMAL + 1),
    "wide": (lambda x: square(x / 1e7), (2, 2), {}, 4 * (NORMAL + math.log(1e7))),
    "a banana": (
        lambda x: x[:, 0] ** 2 / 200 + (x[:, 1] + x[:, 0] ** 2 / 10 - 10) ** 2 / 2,
        2,
        {},
        2 * NORMAL + math.log(10),
    ),
    "many decades": (
        lambda x: -torch.distributions.LogNormal(0.0, 6.0).log_prob(x).sum(1),
        2,
        {"bounds": (0, None)},
        0.0,
    ),
    "a broad mode far from a narrow one": (
        lambda x: -torch.logaddexp(-square(x), -square((x - 30) / 10) - 10 * math.log(10)),
        10,
        {},
        10 * NORMAL + math.log(2),
    ),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[slow] * (i != 1)) for i, n in enumerate(KNOWN)]
)
def test_a_known_log_z(name):
    function, shape, options, truth = KNOWN[name]
    budget = 16_000 if name in [*KNOWN][:2] else None
    assert_holds(logz.estimate_log_z(logz.Energy(function, shape, **options), budget=budget), truth)


@slow
def test_the_intervals_hold_on_the_funnel():
    found = [logz.estimate_log_z(logz.Energy(funnel, 10), seed=seed) for seed in range(6)]
    for each in found:
        assert_holds(each, 0.0, 0.05)
    assert abs(np.mean([each.log_z for each in found])) < 0.02


@slow
def test_a_correlated_gaussian_of_200_coordinates():
    scales = np.geomspace(0.2, 6, 200)
    whitening = torch.tensor(stats.ortho_group.rvs(200, random_state=0) / scales)
    found = logz.estimate_log_z(logz.Energy(lambda x: square(x @ whitening), 200), budget=200_000)
    assert_holds(found, 200 * NORMAL + np.log(scales).sum(), 0.3)


def test_rows_in_a_hopeless_mode_do_not_mislead_the_pilot():
    model = logz.Energy(lambda x: torch.minimum(square(x), 1e5 + square(x - 1e3)), 2)
    _, compiled = families.compiled(families.adopt(model), np.vstack([ROWS, ROWS + 1e3]))
    assert abs(compiled.tuning.points.states).max() < 6
    assert abs(compiled.plausible_rows()).max() < 6


def test_a_reference_follows_a_curved_ridge():
    rng = np.random.default_rng(0)
    along, across = rng.normal(size=(2, 2000))
    states = np.c_[3 * along, 9 * along**2 + 0.3 * across]
    truth = stats.norm.logpdf([along, across]).sum(axis=0) - math.log(0.9)
    *_, fit, _ = Students.fitters(states[:1000], Hamiltonian(np.ones(2)))
    log_q, gradient = (fitted := fit(np.ones(1000))).evaluate(states[1000:])
    assert 0 < np.mean(truth[1000:] - log_q) < 0.5
    nudged = [fitted.log_q(np.add(states[1000:], [each, 0])) for each in (1e-5, -1e-5)]
    np.testing.assert_allclose(np.subtract(*nudged) / 2e-5, gradient[:, 0], 1e-3, 1e-3)
    x, y = (draws := fitted.draw(10_000, rng)).T
    weights = stats.norm.pdf(x, 0, 3) * stats.norm.pdf(y, x**2, 0.3) / np.exp(fitted.log_q(draws))
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights) < 0.1


def test_bits_agree_with_enumeration():
    couplings = torch.tensor(np.random.default_rng(0).normal(size=(10, 10)))
    model = logz.Energy(lambda x: ((x @ couplings) * x).sum(1) / 2, 10, binary=True)
    every = np.array([*itertools.product([0.0, 1], repeat=10)])
    truth = logsumexp(-((every @ couplings.numpy()) * every).sum(1) / 2)
    assert logz.estimate_log_z(model).log_z == pytest.approx(truth)
    assert_holds(logz.estimate_log_z(model, method="combined", budget=12_000), truth)


@pytest.mark.parametrize("binary", [False, True])
def test_the_moves_of_a_path_keep_its_density(binary):
    """Exact samples of independent coordinates, under an energy whose gradient misleads."""
    model = logz.Energy(lambda x: (2 * x * x - 1.5 * x.detach() ** 2).sum(1), 3, binary=binary)
    backend, compiled = families.compiled(families.adopt(model))
    rng, chance = np.random.default_rng(0), 1 / (1 + math.exp(0.5))
    draws = np.uint8(rng.random((4000, 3)) < chance) if binary else rng.normal(size=(4000, 3))
    moved = backend.tempering(compiled.reference(None), compiled).ais(draws, np.ones(25), rng)[0]
    assert (moved != draws).any(axis=1).mean() > 0.5
    if binary:
        assert stats.binomtest(int(moved.sum()), moved.size, chance).pvalue > 1e-3
    else:
        assert stats.kstest(moved.ravel(), "norm").pvalue > 1e-3


@slow
def test_replicas_on_a_cluster_give_the_same_estimate():
    distributed = pytest.importorskip("distributed")
    centre = torch.tensor([1.0, 2.0])
    estimate = partial(logz.estimate_log_z, logz.Energy(lambda x: (x - centre).abs().sum(1), 2))
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert estimate(budget=8000, scheduler=client) == estimate(budget=8000, threads=2)


def test_samples_have_the_shape_and_the_distribution():
    model = logz.Energy(lambda x: square(x - 3), (1, 2, 2))
    drawn = logz.sample(model, 300, 3 + ROWS.reshape(-1, 1, 2, 2), beta=4, sweeps=20, budget=16_000)
    assert drawn.shape == (300, 1, 2, 2)
    assert stats.kstest(drawn.ravel(), "norm", (3, 0.5)).pvalue > 1e-3


@slow
def test_samples_given_some_coordinates():
    model = logz.Energy(
        lambda x: square(x[:, :1]) + square(x[:, 1:] - x[:, :1]), 2, bounds=(1, None)
    )
    drawn = logz.sample(model, 500, given=[20, np.nan], sweeps=20)
    assert (drawn[:, 0] == 20).all()
    assert stats.kstest(drawn[:, 1], "norm", (20, 1)).pvalue > 1e-3


@slow
def test_the_other_uses_of_a_model():
    model, wider = logz.Energy(square, 2), logz.Energy(lambda x: square(x / 2), 2)
    found = logz.compare(model, wider, ROWS)
    truth = (stats.norm.logpdf(ROWS) - stats.norm.logpdf(ROWS, scale=2)).sum(axis=1).mean()
    assert abs(found.difference - truth) < 4 * found.log_z_sd
    assert found.verdict.startswith("A is better")
    assert abs(found.a.entropy - 2 * NORMAL - 1) < 4 * found.a.entropy_sd
    assert_holds(logz.estimate_log_z(model, ROWS, "ais", budget=100_000), 2 * NORMAL)
    curve = logz.thermodynamics(model, [0.5, 2], budget=200_000)
    assert (abs(curve.log_z - 2 * NORMAL + np.log([0.5, 2])) < 4 * curve.log_z_sd).all()
    paper = logz.Tracker(ROWS, observers=[logz.AISObserver(), logz.BridgeObserver()])
    for _ in range(100):
        paper.update(model)
    assert abs(paper.estimate().log_z - 2 * NORMAL) < 0.1
    reference = logz.Energy(square, 2, bounds=(-5, 5)).reference(ROWS)
    draws = reference.draw(20_000, np.random.default_rng(0))
    weights = stats.norm.logpdf(draws).sum(axis=1) - reference.model.log_q(draws)
    assert np.exp(weights).mean() == pytest.approx(1, abs=0.02)
    assert model.move(ROWS, np.random.default_rng(0)).shape == ROWS.shape
