"""The PyTorch back end, on the CPU. The model contract covers it too."""

import numpy as np
import pytest
import tiny_layers as tiny
from cli_session import answer, refusal
from training_tools import assert_same_run, paper

import logz
from logz.models.families import target_of
from logz.models.paths import even_schedule
from logz.numerics.device import DeviceArray, device_of
from logz.samplers.swarm import Swarm

torch = pytest.importorskip("torch")
PAIRS = [("binary", "binary"), ("potts", "binary"), ("spin", "spin")]
QUICK = {"n_hidden": 4, "updates": 100, "eval_every": 50, "batch_size": 20, "chains": 10}


@pytest.fixture(autouse=True)
def _strays_fail():
    """A tensor that is not put on the device explicitly lands where it cannot meet the others."""
    with torch.device("meta"):
        yield


def wide(visible, blocks=8):
    """Return tiny RBMs side by side, with too many hidden units for a census; and their log Z."""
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
def test_a_wide_model_is_tracked(visible, tmp_path):
    model, rows, exact = wide(visible)
    tracker = logz.Tracker(rows, device="cpu", eval_every=100, tolerance=0.06)
    for step in range(20, 201, 20):
        scaled = {name: step / 200 * each for name, each in model.parameters().items()}
        tracker.update(model.rebuild(scaled), step)
        if step == 120:
            found = tracker.estimate()
            assert found.log_z == pytest.approx(exact(0.6), abs=4 * found.sd)
            tracker.save(tmp_path / "t.nc")
            tracker = logz.Tracker.load(tmp_path / "t.nc", device="cpu")
    for found in tracker.estimate(), logz.estimate_log_z(model, budget=60_000, device="cpu"):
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
def test_training_learns_and_is_tracked(pair, options):
    rows, kinds = tiny.two_clusters(pair[0], 200), {"visible": pair[0], "hidden": pair[1]}
    run = logz.train(rows, device="cpu", **kinds, **QUICK, **options)
    error = run["log_z"][-1] - logz.load_model(run, step=100).exact_log_z()
    assert abs(error) < min(4 * run["log_z_sd"][-1] + 1e-4, 0.3)
    assert run["train_likelihood"][-1] > run["train_likelihood"][0] + 0.3


def test_the_papers_observers_follow_a_slow_run():
    init, source = (tiny.random_model("potts", "binary", seed) for seed in (0, 1))
    options = QUICK | {"n_hidden": 3, "learning_rate": 0.02, "observers": paper()}
    run = logz.train(tiny.draw(source, 200), init=init, device="cpu", **options)
    assert run["log_z"][-1] == pytest.approx(logz.load_model(run, step=100).exact_log_z(), abs=0.15)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    rows, options = tiny.two_clusters("binary", 100), QUICK | {"checkpoint_every": 50}
    logz.train(rows, out=tmp_path / "whole", device="cpu", **options).close()
    logz.train(rows, out=tmp_path / "parts", device="cpu", **options | {"updates": 50}).close()
    logz.train(rows, out=tmp_path / "parts", device="cpu", resume=True, updates=100).close()
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


@pytest.mark.parametrize("visible", ["binary", "potts"])
def test_only_log_weights_come_back_and_not_at_each_sweep(visible, monkeypatch):
    (model, rows, _), rng, sizes = wide(visible), np.random.default_rng(0), []
    target, fetch = target_of(model, rows, device_of("cpu")), DeviceArray.__array__
    reference = target.reference(None)
    states, path = reference.draw(64, rng), target.tempering(reference)

    def counted(self, *arguments, **options):
        sizes.append(self.size)
        return fetch(self, *arguments, **options)

    monkeypatch.setattr(DeviceArray, "__array__", counted)
    ends = path.anneal(states, even_schedule(200), rng)[0]
    assert len(sizes) < 6
    (swarm := Swarm(ends, 0.0)).anneal(target.line_to(target.copy()), 100, rng)
    assert len(sizes) < 30
    assert max(sizes) <= 3 * 64
    assert isinstance(swarm.states, DeviceArray)


def test_a_users_low_precision_does_not_reach_log_q():
    model, rows, _ = wide("binary")
    target, flags = target_of(model, rows, device_of("cpu")), torch.backends.mkldnn.matmul
    before, flags.fp32_precision = flags.fp32_precision, "bf16"
    try:
        with torch.autocast("cpu"):
            found = target.log_q(rows.astype("u1"))
        assert flags.fp32_precision == "bf16"
    finally:
        flags.fp32_precision = before
    np.testing.assert_allclose(found, model.log_q(rows), atol=1e-4)


def test_an_absent_device_and_real_units_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logz.save_model(tiny.random_model("binary", "binary"), "m.nc")
    for name in "cuda:99", "abacus":
        assert f"--device is '{name}'" in refusal(f"evaluate m.nc --device {name}")
    assert answer("evaluate m.nc --device cpu --method ais --budget 2000")["log_z_sd"] > 0
    with pytest.raises(logz.InputError, match="binary, spin and Potts"):
        logz.estimate_log_z(tiny.random_model("spin", "drelu"), method="ais", device="cpu")
