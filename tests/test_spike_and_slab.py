"""What only spike-and-slab units have. `test_layers.py` tests them as it does every kind."""

from itertools import product

import numpy as np
import pytest
import tiny_layers as tiny
from cli_session import QUICK, answer
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from tiny_layers import SLAB

import logz
from logz.models.families import compiled
from logz.models.learner import Negative
from logz.models.paths import even_schedule
from logz.models.rbm.search import WideSearch
from logz.models.rbm.training import shapes
from logz.models.rbm.training.objectives import contrast, likelihood_gradient
from logz.models.real_layers import SpikeAndSlab
from logz.numerics.weights import log_mean_exp, relative_variance


def test_a_unit_is_a_binary_spike_times_a_normal_slab():
    """The conversion in docs/units.md, against a sum over h and an integral over s."""
    rng, every = np.random.default_rng(0), tiny.points("binary", 4)[0]
    weights, b, mu, alpha = rng.normal(size=(4, 1)), -0.7, 1.3, 2.5
    s, step = np.linspace(-12, 12, 481, retstep=True)
    on = logsumexp(b + every @ weights * s + norm.logpdf(s, mu, alpha**-0.5), axis=1) + np.log(step)
    spike = alpha * mu**2 / 2 + np.log(2 * np.pi / alpha) / 2 - b
    shape = {"hidden_precision": alpha, "hidden_spike": spike, "constant": -spike}
    model = logz.RBM(weights, np.zeros(4), [alpha * mu], hidden=SLAB, **shape)
    np.testing.assert_allclose(model.log_q(every), np.logaddexp(0, on), atol=1e-9)


@pytest.mark.parametrize("spike", [-800, -2, 1, 30, 800])
def test_fields_are_found_from_means_and_stay_sound_far_out(spike):
    layer = SpikeAndSlab(np.array([2.0]), np.array([spike], float))
    fields = np.array([[-300], [-57], [-11], [-0.5], [0], [2], [56.5], [1e4]])
    slope = (layer.log_partition(fields + 1e-5) - layer.log_partition(fields - 1e-5)) / 2e-5
    np.testing.assert_allclose((means := layer.mean(fields))[:, 0], slope, 1e-5, 1e-6)
    np.testing.assert_allclose(layer.mean(layer.natural(means)), means, 1e-2, 1e-6)


@pytest.mark.parametrize("spike", [1.0, 12.0], ids=["often-on", "seldom-on"])
def test_rescaling_changes_no_likelihood(spike):
    model = tiny.random_model("binary", SLAB)
    model = model.rebuild(model.parameters() | {"hidden_spike": spike})
    (every, chances, _), (backend, machine) = tiny.marginal(model), compiled(model)
    rows = every.astype("u1")
    for _ in range(300):  # both phases are the same, so nothing is learned
        phases = contrast(machine, rows, Negative(rows))
        shapes.shape_hidden(machine, likelihood_gradient(phases, 0 * machine.weights), 0.1)
        machine.changed()
    moved = backend.public(machine)
    assert (abs(np.log(moved.hidden_precision / model.hidden_precision)) > 0.2).any()
    np.testing.assert_allclose(softmax(moved.log_q(every)), chances, rtol=1e-3)


def test_the_spike_is_learned():
    """Aligned rows among fair coins are no pairwise model, so a Gaussian unit cannot fit them."""
    shape = {"hidden_precision": 1, "hidden_spike": 6}
    source = logz.RBM(np.full((6, 1), 0.6), np.zeros(6), [0], visible="spin", hidden=SLAB, **shape)
    every, chances, _ = tiny.marginal(source)
    rows, found = tiny.draw(source, 4000), {"gaussian": 0.0, SLAB: 0.0}
    options = {"visible": "spin", "n_hidden": 1, "sampler": "pcd", "sweeps": 3, "tracking": None}
    for hidden, seed in product(found, range(8)):  # one seed's divergence varies threefold
        run = logz.train(rows, hidden=hidden, updates=800, learning_rate=0.2, seed=seed, **options)
        model = logz.load_model(run)
        found[hidden] += chances @ (np.log(chances) - model.log_q(every)) + model.exact_log_z()
    assert found[SLAB] < found["gaussian"] / 2


def test_the_path_from_a_mixture_over_both_layers_is_unbiased():
    model, rng = tiny.random_model("binary", SLAB), np.random.default_rng(0)
    backend, machine = compiled(model)
    rows = tiny.draw(model, 100).astype("u1")
    path = WideSearch(backend, rows, rng).mixture(machine, rows, 1000, rng)
    log_weights = path.ais(path.draw(10_000, rng), even_schedule(8), rng)[1]
    assert (sd := relative_variance(log_weights) ** 0.5) < 0.02
    assert log_mean_exp(log_weights) == pytest.approx(tiny.marginal(model)[2], abs=4 * sd)


def test_the_command_line_trains_evaluates_and_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", tiny.two_clusters("binary", 60))
    answer(f"train rows.npy {QUICK} --hidden 2 --hidden-units {SLAB} --out run")
    model = logz.load_model("run")
    assert model.hidden == SLAB
    assert answer("evaluate run")["log_z"] == pytest.approx(tiny.marginal(model)[2], abs=1e-5)
    answer("sample run --count 2000 --out drawn.npy")
    tiny.assert_samples(np.load("drawn.npy"), model)


def test_another_programs_file_must_have_the_spike(tmp_path):
    arrays = (model := tiny.random_model("binary", SLAB)).parameters()
    np.savez(tmp_path / "whole.npz", **arrays, hidden_type=SLAB)
    np.testing.assert_equal(logz.load_model(tmp_path / "whole.npz").parameters(), arrays)
    del arrays["hidden_spike"]
    np.savez(tmp_path / "lacking.npz", **arrays, hidden_type=model.hidden)
    with pytest.raises(logz.InputError, match="hidden_spike"):
        logz.load_model(tmp_path / "lacking.npz")


def test_nothing_is_stacked_on_them_and_they_need_discrete_visible_units():
    model, above = tiny.random_model("binary", SLAB), tiny.random_model("gaussian", "binary")
    with pytest.raises(logz.InputError, match="mass at 0"):
        logz.DBN([model, above])
    with pytest.raises(logz.InputError, match="mass at 0"):
        logz.stack(model, tiny.draw(model, 20), init=above)
    with pytest.raises(logz.InputError, match="finite"):
        tiny.random_model("gaussian", SLAB)
