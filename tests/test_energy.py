"""`logz.Energy`, against closed forms, quadrature and enumeration."""

import copy
import itertools
import math
from collections import namedtuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import logz
from logz.models import families
from logz.models.energy.moves import Hamiltonian
from logz.models.energy.references import Students

torch = pytest.importorskip("torch")
nn = torch.nn

NORMAL = math.log(2 * math.pi) / 2  # log Z of one standard normal coordinate
ROWS = np.random.default_rng(0).normal(size=(300, 2))
TURN = torch.tensor(stats.ortho_group.rvs(5, random_state=0))
slow = pytest.mark.slow


def square(x):
    return x.flatten(1).square().sum(1) / 2


def funnel(x):
    normal = torch.distributions.Normal
    return -normal(0, 3).log_prob(x[:, 0]) - normal(0, (x[:, :1] / 2).exp()).log_prob(x[:, 1:]).sum(
        1
    )


class Net(nn.Module):
    """It has all that a copy could get wrong."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            first, second, tied, last = map(nn.Linear, (2, 8, 8, 8), (8, 8, 8, 1))
        tied.weight = second.weight
        self.layers = nn.Sequential(
            first, nn.BatchNorm1d(8), nn.Dropout(), second, nn.Tanh(), tied, last
        )
        self.register_buffer("stiffness", torch.tensor([1.5, 1.5]))
        self.register_buffer("order", torch.tensor([1, 0]))
        self.temperature = 1.0

    def forward(self, x):
        self.latest = self.layers(x[:, self.order])  # a cached result, with a graph
        return (self.latest + (x.mul_(1) ** 2 @ self.stiffness)[:, None] / 2) / self.temperature


def in_eval(net, rows):
    vars(net).pop("latest", None)
    with torch.no_grad():
        return copy.deepcopy(net).eval()(torch.tensor(rows, dtype=torch.float32)).numpy()[:, 0]


def quadrature(net):
    grid = np.array([*itertools.product(np.linspace(-8, 8, 81), repeat=2)])
    return logsumexp(-in_eval(net, grid)) + 2 * math.log(0.2)


def assert_holds(found, truth, most=0.1):
    assert not found.warnings
    assert found.sd < most
    assert abs(found.log_z - truth) < 4 * found.sd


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


def test_a_module_in_training_is_scored_and_left_alone():
    net, rows = Net(), torch.tensor(ROWS, dtype=torch.float32)
    net(rows.clone()).sum().backward()
    tensors = [*net.state_dict().values(), *(each.grad for each in net.parameters())]
    before, generator = [each.clone() for each in tensors], torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        table = logz.score(logz.Energy(net, 2), rows, budget=12_000)
    assert all(map(torch.equal, tensors, before))
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(each.training for each in net.modules())
    assert torch.distributions.Distribution._validate_args
    assert table.attrs["log_z_sd"] < 0.05
    truth = -in_eval(net, ROWS) - quadrature(net)
    np.testing.assert_allclose(table.log_likelihood, truth, atol=4 * table.attrs["log_z_sd"])


def test_a_module_that_trains_in_place_is_tracked_and_resumed():
    net = Net()
    model, tracker = logz.Energy(net, 2), logz.Tracker(ROWS, tolerance=0.1)

    def train(*trackers):
        with torch.no_grad():
            net(torch.tensor(ROWS, dtype=torch.float32))  # moves the batch norm's statistics
            net.stiffness *= 1.1
            net.layers[3].weight *= 1.2
        for each in trackers:
            each.update(model)

    for _ in range(3):
        train(tracker)
    resumed = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    train(tracker, resumed)
    assert resumed.estimate(refine=False) == tracker.estimate(refine=False)
    truth = quadrature(net)
    train()  # after the last update that the tracker has seen
    assert_holds(tracker.estimate(), truth)
    averaged = tracker.estimate(averaged=True)
    assert_holds(averaged, quadrature(averaged.model.function))

    net.temperature = 2.0
    with pytest.raises(logz.InputError, match="something that has changed"):
        tracker.update(model)
    with pytest.raises(logz.InputError, match="but the tracker follows"):
        tracker.update(logz.Energy(net, 2, bounds=(-9, 9)))
    net.temperature, net.stiffness = 1.0, -net.stiffness
    tracker.update(model)
    assert math.isinf((bound := tracker.estimate()).sd)
    assert "no finite Z" in bound.warnings[0]


def test_a_checkpoint_with_no_finite_z_does_not_end_the_tracking():
    stiffness = torch.tensor([1.0, 0.0])  # no ray shows that one coordinate is flat
    model, tracker = logz.Energy(lambda x: square(x * stiffness), 2), logz.Tracker(ROWS)

    def warning_after(*values):
        stiffness[:] = torch.tensor(values)
        tracker.update(model)
        found = tracker.estimate()
        assert found.sd == -found.log_z == math.inf
        assert found.warnings[0].code == "diverged"
        return found.warnings[0]

    assert "no finite Z" in warning_after(1, 0)
    tracker = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    stiffness[1] = 1
    tracker.update(model)
    assert math.isinf(tracker.estimate(refine=False).sd)
    assert_holds(tracker.estimate(), 2 * NORMAL)
    assert "no finite Z" in warning_after(0, 1)


@slow
def test_the_tracking_goes_on_after_an_overflow():
    scale = nn.Parameter(torch.ones(()))
    model, tracker = logz.Energy(lambda x: square(x * scale), 2), logz.Tracker(ROWS)
    for value in 1, 1e30, 1:
        scale.data.fill_(value)
        tracker.update(model)
        assert math.isinf(tracker.estimate().sd) == (value > 1)
    assert_holds(tracker.estimate(), 2 * NORMAL)


@slow
def test_replicas_on_a_cluster_give_the_same_estimate():
    distributed = pytest.importorskip("distributed")
    centre = torch.tensor([1.0, 2.0])
    estimate = partial(logz.estimate_log_z, logz.Energy(lambda x: (x - centre).abs().sum(1), 2))
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        assert estimate(budget=8000, scheduler=client) == estimate(budget=8000, threads=2)


GLOBAL = Net()


def of_a_global(x):
    return GLOBAL(x)


class Trainer:
    def __init__(self, net):
        self.net = net

    def energy(self, x):
        return self.net(x)


Pair = namedtuple("Pair", "net other")
WAYS = {
    "closure": lambda net: lambda x: net(x).squeeze(),
    "global": lambda _: of_a_global,
    "default": lambda net: lambda x, net=net: net(x),
    "partial": lambda net: partial(Net.forward, net),
    "method": lambda net: Trainer(net).energy,
    "decorated": lambda net: torch.no_grad()(lambda x: net(x)),
    "namespace": lambda net: partial(lambda x, its: its.net(x), its=SimpleNamespace(net=net)),
    "nested object": lambda net: partial(
        lambda x, its: its.inner.net(x), its=SimpleNamespace(inner=Trainer(net))
    ),
    "named tuple": lambda net: partial(lambda x, its: its.net(x), its=Pair(net, 1)),
    "data parallel": nn.DataParallel,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_copy_outlasts_training(way):
    kept = families.adopt(model := logz.Energy(WAYS[way](GLOBAL), 2))
    before = -in_eval(GLOBAL, ROWS)
    with torch.no_grad():
        GLOBAL.layers[0].weight += 0.1
    np.testing.assert_allclose(kept.log_q(ROWS), before, atol=1e-5)
    for later in model, kept.rebuild(model.parameters()):
        np.testing.assert_allclose(later.log_q(ROWS), -in_eval(GLOBAL, ROWS), atol=1e-5)
    assert GLOBAL.layers[1].num_batches_tracked == 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_dtypes_and_normalised_weights(dtype):
    net = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 1))).to(dtype)
    truth = -copy.deepcopy(net).double()(torch.tensor(ROWS)).detach()[:, 0]
    tolerance = 1e-12 if dtype == torch.float64 else 1e-5
    np.testing.assert_allclose(logz.Energy(net, 2).log_q(ROWS), truth, atol=tolerance)


def test_a_module_in_training_that_no_copy_can_reach_is_never_called():
    class Hidden:
        net = Net()

    with pytest.raises(logz.InputError, match="in training mode"):
        logz.estimate_log_z(logz.Energy(lambda x: Hidden.net(x), 2))
    assert Hidden.net.layers[1].num_batches_tracked == 0


def test_only_the_loose_tensors_that_the_energy_reads_are_followed():
    class Loop:
        def __init__(self):
            self.scale, self.data, self.losses = torch.ones(2), torch.zeros(999), []

        def __call__(self, x):
            self.latest = square(x * self.scale)
            return self.latest

    model, tracker = logz.Energy(loop := Loop(), 2), logz.Tracker(ROWS, tolerance=0.1)
    for _ in range(2):
        loop.scale *= 1.2
        loop.losses.append(loop(torch.ones(5, 2)).mean())
        tracker.update(model)
    assert [*model.parameters()] == ["scale"]
    assert_holds(tracker.estimate(), 2 * NORMAL - 4 * math.log(1.2))


def test_what_no_copy_can_reach_is_refused_once_it_changes():
    class Hidden:
        scale = 1.0

    kept = families.adopt(logz.Energy(lambda x: Hidden.scale * square(x), 2))
    Hidden.scale = 1.01
    for use in kept.log_q, partial(logz.estimate_log_z, kept):
        with pytest.raises(logz.InputError, match="something that has changed"):
            use(ROWS)


def test_a_series_is_one_column():
    assert logz.Energy(square, 1).log_q(pd.Series([1.0, 2.0])).tolist() == [-0.5, -2]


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


with torch.random.fork_rng([]):
    torch.manual_seed(0)  # one such network in ten happens to rise in every direction
    RELU = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))

IMPROPER = {
    "a flat coordinate": (lambda x: x[:, 0] ** 2, 2, None),
    "a flat direction": (lambda x: square(x @ TURN[:, 1:].float()), 5, None),
    "a sharp flat ridge": (lambda x: (x @ TURN[1:].T).abs().sum(1), 5, None),
    "linear": (lambda x: x.sum(1), 2, None),
    "relu": (RELU, 2, None),
    "1/|x|": (lambda x: x.abs().log1p(), 1, None),
    "1/|x| one way": (lambda x: (x @ TURN[0]).abs().log1p() + square(x @ TURN[1:].T), 5, None),
    "1/r² in a plane": (lambda x: square(x[:, :2]).log1p() + square(x[:, 2:]), 4, None),
    "turns down": (lambda x: square(x) - 1e-10 * (x**4).sum(1), 2, None),
    "a pole": (lambda x: square(x) + (x - 0.3).abs().log().sum(1), 1, None),
    "a pole along a line": (lambda x: square(x) + (x[:, 0] - x[:, 1]).abs().log(), 2, None),
    "a pole on a circle": (lambda x: square(x) + (x.norm(dim=1) - 1).abs().log(), 2, None),
    "two particles": (lambda x: square(x) + 3 * (x[:, :3] - x[:, 3:]).norm(dim=1).log(), 6, None),
    "Coulomb": (lambda x: square(x) - 1 / (x[:, :3] - x[:, 3:]).norm(dim=1), 6, None),
    "a pole at a bound": (lambda x: (1 - x).log(), 1, (0, 1)),
    "1/x above a bound": (lambda x: x.log1p(), 1, (0, None)),
    "1/x above one bound of two": (lambda x: x[:, 0].log1p() + x[:, 1], 2, (0, None)),
    "1/r² in a quadrant": (lambda x: square(x[:, :2]).log1p() + x[:, 2], 3, (0, None)),
    "1/r² in a half plane": (
        lambda x: square(x[:, :2]).log1p() + square(x[:, 2:]),
        3,
        ([0, -np.inf, -np.inf], None),
    ),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[slow] * ("sharp" in n)) for n in IMPROPER])
def test_a_density_with_no_finite_z_is_refused(name):
    function, shape, bounds = IMPROPER[name]
    with pytest.raises(logz.InputError, match="no finite Z"):
        logz.estimate_log_z(logz.Energy(function, shape, bounds=bounds))


def test_a_ladder_refuses_it_too():
    with pytest.raises(logz.InputError, match="no finite Z"):
        logz.tune_ladder(logz.Energy(lambda x: x[:, 0] ** 2, 2), rungs=4, steps=40, rounds=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: square(x) + (x[:, 0] - x[:, 1]).abs().log() / 2,
        lambda x: square(x) + 2 * (x[:, :3] - x[:, 3:]).norm(dim=1).log(),
        lambda x: 1e3 * x.abs().sum(1),
        funnel,
    ],
)
def test_a_peak_that_can_be_integrated_is_not_refused(function):
    backend, compiled = families.compiled(families.adopt(logz.Energy(function, 6)))
    assert backend.divergence(compiled, True) is None


@pytest.mark.parametrize(("shape", "power"), [(0.1, 1), (0.2, 0.2)], ids=["Gamma", "Weibull"])
def test_a_density_over_many_decades_is_not_refused(shape, power):
    model = logz.Energy(lambda x: (x**power + (1 - shape) * x.log()).sum(1), 2, bounds=(0, None))
    backend, compiled = families.compiled(families.adopt(model), abs(ROWS))
    assert backend.divergence(compiled, True) is None


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: square(x) + x.sqrt().sum(1), "NaN or -inf at the state"),
        (lambda x: square(x) + 0 * (3.5 - x).sqrt().sum(1), "NaN or -inf at the state"),
        (lambda x: square(x) + torch.inf, r"\+inf at every state"),
        (lambda x: square(x) + x[:, :1], r"one number for each state.*shape \(12, 12\)"),
        (lambda x: square(x + torch.randn_like(x)), "draws random numbers"),
        (lambda x: square(x - x.mean(0)), "the other states in its batch"),
        (nn.Linear(3, 1), r"failed on a float32 tensor of shape \(12, 2\)"),
    ],
)
def test_a_faulty_function_is_named(function, words):
    generator = torch.get_rng_state()
    with pytest.raises(logz.InputError, match=words):
        logz.estimate_log_z(logz.Energy(function, 2))
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: logz.Energy(Net, 2), "function must be"),
        (lambda: logz.Energy(square, (2, 0)), "shape must be"),
        (lambda: logz.Energy(square, 2, bounds=(1, 0)), "low below"),
        (lambda: logz.Energy(square, 2, bounds=([0, 0, 0], 1)), "bounds must be a pair"),
        (lambda: logz.Energy(square, 2, bounds=(0, 1), binary=True), "not both"),
        (lambda: logz.score(logz.Energy(square, 2, bounds=(0, 9)), ROWS), "within the bounds"),
        (lambda: logz.score(logz.Energy(square, (2, 3)), np.zeros((5, 3, 2))), "states of shape"),
        (lambda: logz.estimate_log_z(Net()), r"logz.Energy\(module, shape\)"),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises(logz.InputError, match=words):
        call()
