"""The PyTorch back end, on the CPU and on any GPU. The model contract covers it too."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tiny_layers as tiny
from cli_session import answer, refusal
from tiny_models import sampled_form
from training_tools import assert_same_run, paper

import logz
from logz.models.families import compiled
from logz.models.paths import even_schedule
from logz.models.rbm.on_device import _Chains
from logz.numerics.device import Device, DeviceArray, device_of
from logz.numerics.weights import log_mean_exp, relative_variance
from logz.sampling.smc import Particles
from logz.settings import Settings
from logz.training.trainer import Inputs, Trainer

torch = pytest.importorskip("torch")
TorchDispatchMode = pytest.importorskip("torch.utils._python_dispatch").TorchDispatchMode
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


class Watching(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False  # skipping it would import it, which takes seconds


class Waits(Watching):
    """Notes the size of all that the host would wait for, were the tensors on a GPU."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.sizes, fetch = [], DeviceArray.__array__

        def counted(array, *arguments, **options):
            self.sizes.append(array.size)
            return fetch(array, *arguments, **options)

        monkeypatch.setattr(DeviceArray, "__array__", counted)

    def __torch_dispatch__(self, function, types, given=(), options=None):
        name = function.overloadpacket.__name__
        indices = given[1] if name in ("index", "index_put_") else ()
        masked = any(each is not None and each.dtype == torch.bool for each in indices)
        if masked or name in ("_local_scalar_dense", "nonzero", "masked_select", "equal"):
            self.sizes.append(1)
        return function(*given, **options or {})


@pytest.mark.parametrize("visible", ["binary", "potts"])
def test_only_log_weights_come_back_and_not_at_each_sweep(visible, monkeypatch, device):
    (model, rows, _), rng = wide(visible), np.random.default_rng(0)
    backend, machine = compiled(model, rows, device_of(device))
    reference = machine.reference(None)
    states, path = reference.draw(64, rng), backend.tempering(reference, machine)
    with Waits(monkeypatch) as waits:
        ends = path.ais(states, even_schedule(200), rng)[0]
        assert len(waits.sizes) < 6
        particles = Particles(ends, 0.0)
        particles.anneal(backend.path(machine, machine.copy()), even_schedule(100), rng)
    assert len(waits.sizes) < 30
    assert max(waits.sizes) <= 3 * 64
    assert isinstance(particles.states, DeviceArray)


@pytest.mark.parametrize(
    ("options", "each"),
    [
        ({"sampler": "pcd"}, []),
        ({"sampler": "fpcd"}, []),
        ({"sampler": "ptt"}, []),
        ({"sampler": "apt"}, [4 * 100]),
        ({"sampler": "apt", "recycle": True}, [2 * 40, 4 * 100]),
    ],
    ids=["pcd", "fpcd", "ptt", "apt", "recycling"],
)
def test_an_update_of_spins_waits_only_for_a_ladders_log_q(options, each, monkeypatch, device):
    settings = Settings(**QUICK | options, visible="spin", hidden="spin")
    trainer = Trainer(tiny.two_clusters("spin", 50), settings, Inputs(device=device_of(device)))
    records = trainer.records()
    next(records), next(records)
    with Waits(monkeypatch) as waits:
        next(records), next(records)
        assert waits.sizes == 2 * each
        waits.sizes.clear()
        trainer.model.log_q(np.zeros((7, 6), "u1")), trainer.family.divergence(trainer.model)
        assert waits.sizes == [7, 1]


class TensorCores(Watching):
    """Rounds the factors of float32 products as the settings allow, which few processors do."""

    def __init__(self, device):
        super().__init__()
        self.setting = (torch.backends.mkldnn if device == "cpu" else torch.backends.cuda).matmul
        self.seen = set()

    def __torch_dispatch__(self, function, types, given=(), options=None):
        if function.overloadpacket.__name__ in ("mm", "bmm", "addmm", "mv", "addmv", "dot"):
            self.seen.add(setting := self.setting.fp32_precision)
            if given[-1].dtype == torch.float32 and (lost := {"tf32": 13, "bf16": 16}.get(setting)):
                factors = (each.view(torch.int32) & -(2**lost) for each in given[-2:])
                given = *given[:-2], *(each.view(torch.float32) for each in factors)
        return function(*given, **options or {})


@contextmanager
def lowered(way):
    """Lower the precision of products in one of PyTorch's ways, and then restore its defaults."""
    backends = torch.backends
    try:
        if way == "inherited":
            backends.fp32_precision = "tf32"
        elif way == "allow_tf32":
            backends.cuda.matmul.allow_tf32 = True
        else:
            torch.set_float32_matmul_precision(way)
        yield
    finally:
        torch.set_float32_matmul_precision("highest")
        for setting in backends, backends.cuda.matmul, backends.mkldnn.matmul:
            setting.fp32_precision = "none"


@pytest.mark.filterwarnings("ignore:Please use the new API")  # of PyTorch 2.9
@pytest.mark.parametrize("way", ["inherited", "allow_tf32", "high", "medium"])
def test_a_users_low_precision_neither_reaches_logz_nor_is_changed(way, device):
    model, rows, _ = wide("binary")
    machine = sampled_form(model, rows, device_of(device))
    bases = np.zeros(len(model.weights)), np.zeros(model.n_hidden)
    with lowered(way), torch.autocast(device), TensorCores(device) as cores:
        before = cores.setting.fp32_precision
        found = machine.log_q(states := rows.astype("u1"))
        ends, walked = machine.walk(states, *bases, [1, 1], np.random.default_rng(0))
        squares = np.einsum("ij,ij->i", machine.weights, machine.weights)
        assert cores.seen == {before}  # so other threads never meet another
        if way == "inherited":
            torch.backends.fp32_precision = "ieee"
            assert cores.setting.fp32_precision == "ieee"
    np.testing.assert_allclose([found, walked.first], [model.log_q(rows)] * 2, atol=1e-4)
    np.testing.assert_allclose(walked.last, model.log_q(np.asarray(ends)), atol=1e-4)
    np.testing.assert_allclose(squares, np.square(model.weights).sum(axis=1), rtol=1e-6)


def dense(scale, device):
    rng = np.random.default_rng(0)
    arrays = scale * rng.standard_t(5, (784, 500)), rng.normal(size=784), rng.normal(size=500)
    return sampled_form(logz.RBM(*arrays), None, device_of(device)), rng.random((300, 784)) < 0.5


@pytest.mark.parametrize("scale", [1e-6, 0.3])
def test_rounded_weights_leave_tensor_cores_nothing_to_round(scale, device):
    machine, states = dense(scale, device)
    weights = (rounded := machine.rounded()).weights.tensor
    with lowered("inherited"), TensorCores(device):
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

    with lowered("inherited"), TensorCores(device):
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


def test_a_draw_is_not_changed_by_another_that_interrupts_it(device):
    def drawn(seed):
        return np.asarray(device_of(device).uniform((50,), np.random.default_rng(seed)))

    class Interrupting(Watching):
        def __torch_dispatch__(self, function, types, given=(), options=None):
            drawn(1)  # as another thread might, between the seeding and the draw
            return function(*given, **options or {})

    with Interrupting():
        found = drawn(0)
    np.testing.assert_array_equal(found, drawn(0))


def test_a_recorded_sweep_draws_no_random_number(monkeypatch, device):
    """Only then does a graph need no generator, which releases of PyTorch register differently."""
    tags = []

    class Tags(Watching):
        def __torch_dispatch__(self, function, types, given=(), options=None):
            tags.extend(function.tags)
            return function(*given, **options or {})

    def recorded(self, work):
        with Tags():
            work()

    monkeypatch.setattr(Device, "recorded", recorded)
    for states in 0, 3:
        _Chains(device_of(device), (4, 6, 2), states, True, torch.float32)
    assert tags
    assert torch.Tag.nondeterministic_seeded not in tags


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
