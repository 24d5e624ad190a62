"""The examples of docs/own-loop.md, run with the real libraries and checked by enumeration."""

import re
from pathlib import Path

import numpy as np
import pytest
from training_tools import ROWS, trajectory, true_likelihood, true_log_z

import logz

PAGE = (Path(__file__).parents[1] / "docs/own-loop.md").read_text(encoding="utf-8")


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Run the page's first block and then that under a heading; return their variables."""
    monkeypatch.chdir(tmp_path)

    def run(heading):
        names = {}
        for text in PAGE, PAGE.partition(f"\n## {heading}\n")[2]:
            exec(re.search(r"```py(?:thon)?\n(.*?)```", text, re.DOTALL)[1], names)
        return names

    return run


def assert_tracked(names, model):
    """The tracker's latest estimate is that of this model."""
    estimate = names["tracker"].estimate()
    assert not estimate.warnings
    assert estimate.sd < 0.05
    assert estimate.log_z == pytest.approx(true_log_z(model), abs=4 * estimate.sd)
    truth = true_likelihood(model, names["valid"])
    assert estimate.valid_likelihood == pytest.approx(truth, abs=4 * estimate.sd + 1e-3)


def test_numpy(example):
    names = example("NumPy")
    assert_tracked(names, logz.RBM(names["W"], names["b"], names["c"]))
    history, best = names["tracker"].history, names["best"]
    truth = true_likelihood(logz.load_model("best.nc"), names["valid"])
    assert best.valid_likelihood == pytest.approx(truth, abs=1e-3)
    assert truth > history.valid_likelihood.max() - 0.05
    assert history.step[-1] == best.step + 300 < 10_000


def test_scikit_learn(example):
    pytest.importorskip("sklearn")
    names = example("scikit-learn")
    assert_tracked(names, names["tracker"].estimate().model)
    assert names["tracker"].history.step[-1] == 250
    # scikit-learn's own free energy, so that a transposed or exchanged parameter would show.
    best, model = names["tracker"].best(), names["model"]
    theirs = -model._free_energy(names["valid"].astype(float)).mean() - true_log_z(best.model)
    assert best.valid_likelihood == pytest.approx(theirs, abs=1e-3)


def test_scikit_learn_trains_alike_with_and_without_a_tracker():
    network = pytest.importorskip("sklearn.neural_network")
    weights, tracker = [], logz.Tracker(ROWS)
    for hook in tracker.update, id:
        np.random.seed(0)  # noqa: NPY002
        model = network.BernoulliRBM(24)  # square, and on the global generator
        for batch in np.split(ROWS[:100], 10):
            model.partial_fit(batch)
            hook(model)
        weights.append(model.components_)
    assert np.array_equal(*weights)
    assert np.array_equal(tracker.estimate(refine=False).model.weights, model.components_.T)


def test_pytorch(example):
    pytest.importorskip("torch")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    names = example("PyTorch")
    logged = EventAccumulator("logs").Reload().Scalars("valid_likelihood")[-1]
    assert (logged.step, logged.value) == (
        300,
        pytest.approx(names["tracker"].estimate().valid_likelihood),
    )
    assert names["W"].requires_grad
    assert names["tracker"].history.step[-1] == 300
    assert_tracked(names, logz.RBM(*(names[name].detach().numpy() for name in "Wbc")))


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_tensors_are_copied_and_torchs_generator_is_left_alone(dtype):
    torch = pytest.importorskip("torch")
    model = trajectory(200)[-1]
    arrays = model.weights.T, model.visible_bias, model.hidden_bias
    tensors = [torch.tensor(a, dtype=getattr(torch, dtype), requires_grad=True) for a in arrays]
    weights, *biases = tensors
    truth = true_log_z(logz.RBM(*(each.double().tolist() for each in (weights.T, *biases))))
    before = torch.get_rng_state()
    tracker = logz.Tracker(torch.tensor(ROWS))
    for _ in range(2):
        tracker.update(logz.RBM(weights.T, *biases))
    with torch.no_grad():
        for each in tensors:
            each.zero_()
    assert tracker.estimate().log_z == pytest.approx(truth, abs=0.01)
    assert torch.equal(torch.get_rng_state(), before)
    assert weights.grad is None


def test_a_dataloader_feeds_train():
    torch = pytest.importorskip("torch")
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.tensor(ROWS)), 10)
    with pytest.raises(logz.InputError, match="DataLoader"):
        logz.train(iter(loader), n_hidden=3)
    run = logz.train((batch[0] for batch in loader), n_hidden=3)
    assert (run.step[-1], run.sizes["visible"]) == (11, 24)
