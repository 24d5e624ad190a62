"""The PyTorch back end, on the CPU and on any GPU. The model contract covers it too."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny_layers as tiny
from cli_session import answer, refusal
from tiny_models import sampled_form
from training_tools import assert_same_run, paper

import logz
from logz.models.families import compiled
from logz.models.paths import even_schedule
from logz.numerics.device import DeviceArray, device_of
from logz.numerics.weights import log_mean_exp, relative_variance
from logz.sampling.smc import Particles

torch = pytest.importorskip("torch")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
PAIRS = [("binary", "binary"), ("potts", "binary"), ("spin", "spin")]
QUICK = {"n_hidden": 4, "updates": 100, "eval_every": 50, "batch_size": 20, "chains": 10}


@pytest.fixture(autouse=True)
def _strays_fail():
    """A tensor that is not put on the device explicitly lands where it cannot meet the others."""
    with torch.device("meta"):
        yield


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


def wide(visible, blocks=8):
    """Return tiny RBMs side by side, with too many hidden units to sum over; and their log Z."""
    parts = [tiny.random_model(visible, "binary", seed, 1.2) for seed in range(2 * blocks)]
    weights = np.zeros((len(parts), *parts[0].weights.shape[:-1], len(parts), 3))
    for number, part in enumerate(parts):
        weights[number, ..., number, :] = part.weights
    biases = [
        np.concatenate([getattr(p, n) for p in parts]) for n in ("visible_bias", "hidden_bias")
    ]
    model = logz.RBM(weights.reshape(*biases[0].shape, -1), *biases, visible=visible)
    rows = np.hstack([tiny.draw(part, 200, seed) for seed, part in enumerate(parts)])

    def exact(scale):
        scaled = (p.rebuild({n: scale * a for n, a in p.parameters().items()}) for p in parts)
        return sum(tiny.marginal(each)[2] for each in scaled)

    return model, rows, exact


@pytest.mark.parametrize("visible", ["binary", "potts"])
def test_a_wide_model_is_tracked(visible, tmp_path, device):
    model, rows, exact = wide(visible)
    tracker = logz.Tracker(rows, device=device, eval_every=100, tolerance=0.06)
    for step in range(20, 201, 20):
        scaled = {name: step / 200 * each for name, each in model.parameters().items()}
        tracker.update(model.rebuild(scaled), step)
        if step == 120:
            found = tracker.estimate()
            assert found.log_z == pytest.approx(exact(0.6), abs=4 * found.sd)
            tracker.save(tmp_path / "t.nc")
            tracker = logz.Tracker.load(tmp_path / "t.nc", device=device)
    for found in tracker.estimate(), logz.estimate_log_z(model, budget=60_000, device=device):
        assert found.sd < 0.08
        assert found.log_z == pytest.approx(exact(1), abs=4 * found.sd)


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "natural", "sampler": "ptt", "unlearn": True, "learning_rate": 0.03},
        {"optimizer": "adam", "learning_rate": 0.03, "recycle": True},
    ],
    ids=["natural", "adam"],
)
def test_training_learns_and_is_tracked(pair, options, device):
    rows, kinds = tiny.two_clusters(pair[0], 200), {"visible": pair[0], "hidden": pair[1]}
    run = logz.train(rows, device=device, **kinds, **QUICK, **options)
    error = run["log_z"][-1] - logz.load_model(run, step=100).exact_log_z()
    assert abs(error) < min(4 * run["log_z_sd"][-1] + 1e-4, 0.3)
    assert run["train_likelihood"][-1] > run["train_likelihood"][0] + 0.3


def test_the_papers_observers_follow_a_slow_run(device):
    init, source = (tiny.random_model("potts", "binary", seed) for seed in (0, 1))
    options = QUICK | {"n_hidden": 3, "learning_rate": 0.02, "observers": paper()}
    run = logz.train(tiny.draw(source, 200), init=init, device=device, **options)
    assert run["log_z"][-1] == pytest.approx(logz.load_model(run, step=100).exact_log_z(), abs=0.15)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, device):
    rows, options = tiny.two_clusters("binary", 100), QUICK | {"checkpoint_every": 50}
    logz.train(rows, out=tmp_path / "whole", device=device, **options).close()
    logz.train(rows, out=tmp_path / "parts", device=device, **options | {"updates": 50}).close()
    logz.train(rows, out=tmp_path / "parts", device=device, resume=True, updates=100).close()
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("visible", ["binary", "potts"])
def test_only_log_weights_come_back_and_not_at_each_sweep(visible, monkeypatch, device):
    (model, rows, _), rng, sizes = wide(visible), np.random.default_rng(0), []
    (backend, machine), fetch = compiled(model, rows, device_of(device)), DeviceArray.__array__
    reference = machine.reference(None)
    states, path = reference.draw(64, rng), backend.tempering(reference, machine)

    def counted(self, *arguments, **options):
        sizes.append(self.size)
        return fetch(self, *arguments, **options)

    monkeypatch.setattr(DeviceArray, "__array__", counted)
    ends = path.ais(states, even_schedule(200), rng)[0]
    assert len(sizes) < 6
    particles = Particles(ends, 0.0)
    particles.anneal(backend.path(machine, machine.copy()), even_schedule(100), rng)
    assert len(sizes) < 30
    assert max(sizes) <= 3 * 64
    assert isinstance(particles.states, DeviceArray)


def test_a_users_low_precision_does_not_reach_log_q(device):
    model, rows, _ = wide("binary")
    machine, zeros = sampled_form(model, rows, device_of(device)), np.zeros(len(model.weights))
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device):
            found = machine.log_q(states := rows.astype("u1"))
            bases = zeros, np.zeros(model.n_hidden)
            ends, walked = machine.walk(states, *bases, [1, 1], np.random.default_rng(0))
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    np.testing.assert_allclose([found, walked.first], [model.log_q(rows)] * 2, atol=1e-4)
    np.testing.assert_allclose(walked.last, model.log_q(np.asarray(ends)), atol=1e-4)


def dense(scale, device):
    rng = np.random.default_rng(0)
    arrays = scale * rng.standard_t(5, (784, 500)), rng.normal(size=784), rng.normal(size=500)
    return sampled_form(logz.RBM(*arrays), None, device_of(device)), rng.random((300, 784)) < 0.5


@pytest.mark.parametrize("scale", [1e-6, 0.3])
def test_rounded_weights_leave_tensor_cores_nothing_to_round(scale, device):
    machine, states = dense(scale, device)
    weights = (rounded := machine.rounded()).weights.tensor
    with machine.device.precision(exact_in_tf32=True):
        found = machine.device.tensor(states).float() @ weights
    np.testing.assert_array_equal(found.cpu(), states @ np.asarray(rounded.weights, float))
    assert not (np.asarray(rounded.weights).view("u4") % 2**13).any()
    np.testing.assert_allclose(rounded.weights, machine.weights, 2**-10, 2e-4 * scale + 1e-7)


def test_weights_too_large_to_round_are_kept(device):
    machine = dense(100, device)[0]
    np.testing.assert_array_equal(machine.rounded().weights, machine.weights)


def test_a_step_of_a_walk_weighs_as_its_definition(device):
    (machine, states), rng = dense(0.3, device), np.random.default_rng(1)
    rounded, bases = machine.rounded(), (rng.normal(size=784), rng.normal(size=500))
    weights, visible, hidden = (np.asarray(each, float) for each in rounded.parts[:3])

    def height(beta):
        fields = beta * (states @ weights + hidden) + (1 - beta) * bases[1]
        return beta * states @ (visible - bases[0]) + np.logaddexp(0, fields).sum(axis=1)

    found = rounded.walk(states.view("u1"), *bases, [0.25, 0.75], rng)[1]
    np.testing.assert_allclose(found.first, height(0.25), atol=1e-4)
    np.testing.assert_allclose(found.log_weights, height(0.75) - height(0.25), atol=3e-4)


@pytest.mark.parametrize("visible", ["binary", "potts"])
def test_a_walk_is_unbiased(visible, device):
    model, rng = tiny.random_model(visible, "binary", 0, 1.2), np.random.default_rng(0)
    backend, machine = compiled(model, None, device_of(device))
    start = machine.reference(backend.encode(tiny.draw(model, 20)))
    log_weights = backend.tempering(start, machine).ais(
        start.draw(50_000, rng), even_schedule(4), rng
    )[1]
    assert (sd := relative_variance(log_weights) ** 0.5) < 0.01
    found = start.log_z + log_mean_exp(log_weights)
    assert found == pytest.approx(tiny.marginal(model)[2], abs=4 * sd)


def test_sweeps_follow_the_seed_alone_in_any_mode_or_thread(device):
    machine, states = dense(0.1, device)

    def swept(seed):
        return np.asarray(machine.gibbs(states[:170].view("u1"), np.random.default_rng(seed), 3))

    with torch.inference_mode():
        first = swept(0)
    with ThreadPoolExecutor(2) as pool:
        again, other, *more = pool.map(swept, [0, 1] * 4)
    np.testing.assert_array_equal([again, *more], [first, *[first, other] * 3])
    assert (first != other).mean() > 0.2


def test_sweeps_outlast_those_of_other_models_that_are_dropped(device):
    machine, states = dense(0.1, device)

    def swept():
        return np.asarray(machine.gibbs(states.view("u1"), np.random.default_rng(0), 3))

    first = swept()
    for width in range(1, 40):
        other = logz.RBM(np.zeros((5, width)), np.zeros(5), np.zeros(width))
        other = sampled_form(other, None, device_of(device))
        other.gibbs(np.zeros((3, 5), "u1"), np.random.default_rng(0))
        torch.cuda.empty_cache()
        np.testing.assert_array_equal(swept(), first)


def test_an_absent_device_and_real_units_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logz.save_model(tiny.random_model("binary", "binary"), "m.nc")
    for name in "cuda:99", "abacus":
        assert f"--device is '{name}'" in refusal(f"evaluate m.nc --device {name}")
    assert answer("evaluate m.nc --device cpu --method ais --budget 2000")["log_z_sd"] > 0
    with pytest.raises(logz.InputError, match="binary, spin and Potts"):
        logz.estimate_log_z(tiny.random_model("spin", "drelu"), method="ais", device="cpu")
