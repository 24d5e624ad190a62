"""Every pair of layers, against enumeration, quadrature and finite differences."""

import numpy as np
import pytest
import tiny_layers as tiny
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from tiny_layers import IDS, PAIRS, random_model
from training_tools import assert_same_run, paper

import logz
from logz.models import algebra
from logz.models.families import compiled
from logz.models.learner import Negative
from logz.models.rbm.training import shapes
from logz.models.rbm.training.objectives import contrast, likelihood_gradient, score_gradient
from logz.models.real_layers import DReLU, Gaussian, SpikeAndSlab

every_pair = pytest.mark.parametrize("pair", PAIRS, ids=IDS)
# Between them, each kind of layer and each class of compiled RBM.
SOME = [("spin", "spin"), ("potts", "binary"), ("potts", "drelu"), ("gaussian", "spin")]
SOME += [("binary", "gaussian"), ("binary", tiny.SLAB)]
some_pairs = pytest.mark.parametrize("pair", SOME, ids="-".join)


@every_pair
def test_log_z_densities_and_conditionals(pair):
    model = random_model(*pair)
    every, _, log_z = tiny.marginal(model)
    assert model.exact_log_z() == pytest.approx(log_z, abs=1e-7)
    rows = tiny.draw(model, 20)
    np.testing.assert_allclose(model.log_q(rows), tiny.log_q(model, rows), atol=1e-7)
    hidden = tiny.points(model.hidden, model.n_hidden)[0]
    wanted = softmax(tiny.log_joint(model, rows), axis=1) @ (
        hidden > 0 if model.hidden == "spin" else hidden
    )
    np.testing.assert_allclose(model.hidden_probabilities(rows), wanted, atol=1e-7)
    some = np.flatnonzero(abs(hidden).max(axis=1) < 2)[::7]
    logs = tiny.log_joint(model, every)[:, some].T + tiny.points(pair[0], model.n_visible)[1]
    values = every > 0 if pair[0] == "spin" else tiny.features(model, every)
    found = model.visible_probabilities(hidden[some]).reshape(len(some), -1)
    np.testing.assert_allclose(found, softmax(logs, axis=1) @ values, atol=1e-7)


@every_pair
def test_sweeps_samples_and_the_reference_have_their_distributions(pair):
    model, rng = random_model(*pair), np.random.default_rng(0)
    before = tiny.draw(model, 20_000)
    tiny.assert_samples(after := model.move(before, rng), model)
    assert (after != before).any(axis=1).mean() > 0.2
    tiny.assert_samples(logz.sample(model, 4000, sweeps=30), model)
    reference = model.reference(before[:50])
    assert reference.log_z == pytest.approx(tiny.marginal(reference.model)[2], abs=1e-4)
    tiny.assert_samples(reference.draw(20_000, rng), reference.model)


@every_pair
@pytest.mark.parametrize("method", ["combined", "ais", "reverse-ais"])
def test_every_method_finds_log_z(pair, method):
    model = random_model(*pair)
    found = logz.estimate_log_z(model, tiny.draw(model, 50), method, budget=20_000)
    assert found.sd < 0.05
    assert found.log_z == pytest.approx(tiny.marginal(model)[2], abs=4 * found.sd + 1e-4)


def slopes(function, backend, machine, step=1e-3):
    """Return central differences in each parameter of a compiled RBM, under its public model."""
    found, arrays = {}, {n: np.array(each, float) for n, each in machine.parameters().items()}
    for name, array in arrays.items():
        found[name] = np.zeros(array.shape)
        for index in np.ndindex(array.shape):
            for sign in 1, -1:
                moved = array.copy()
                moved[index] += sign * step
                value = function(backend.public(machine.rebuild(arrays | {name: moved})))
                found[name][index] += sign * value / (2 * step)
    return found


@every_pair
def test_the_gradient_is_that_of_the_likelihood(pair):
    model = random_model(*pair)
    rows, (every, chances, _) = tiny.draw(random_model(*pair, seed=1), 30), tiny.marginal(model)
    backend, machine = compiled(model, rows := model_rows(model, rows))
    states = backend.encode(model_rows(model, every))
    negative = Negative(states, (machine.hidden_fields(states),), chances)
    phases = contrast(machine, backend.encode(rows), negative)
    gradient = likelihood_gradient(phases, np.zeros_like(machine.weights))
    wanted = slopes(lambda each: each.log_q(rows).mean() - each.exact_log_z(), backend, machine)
    np.testing.assert_allclose(gradient.weights, wanted["weights"], atol=1e-3)
    biases = np.r_[wanted["visible_bias"], wanted["hidden_bias"]]
    np.testing.assert_allclose(gradient.biases, biases, atol=1e-3)
    for name, each in machine.hidden.slopes(phases.fields).items():
        found = np.tensordot(phases.signs, each, 1)
        np.testing.assert_allclose(found, wanted[f"hidden_{name}"], atol=1e-3)
    if pair[0] == "gaussian":
        found = shapes.precision_slope(machine, gradient)
        np.testing.assert_allclose(found, along_log_precision(machine, wanted), atol=1e-3)


def model_rows(model, rows):
    return rows.astype({"gaussian": float, "spin": np.int8}.get(model.visible, np.uint8))


def along_log_precision(machine, slope):
    """A unit's precision, bias and weights grow together, so its conditional mean stays."""
    own = machine.visible.precision * slope["visible_precision"]
    own += machine.visible_bias * slope["visible_bias"]
    return own + (machine.weights * slope["weights"]).sum(axis=1)


@pytest.mark.parametrize("hidden", ["binary", "spin"])
def test_score_matching_descends_its_objective(hidden):
    rows = tiny.draw(random_model("gaussian", hidden, seed=1), 30)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)

    def gain(model, step=1e-2):
        up, down = (np.array([model.log_q(rows + s * e) for e in np.eye(2)]) for s in (step, -step))
        first, second = (up - down) / (2 * step), (up + down - 2 * model.log_q(rows)) / step**2
        return -(first**2 / 2 + second).sum(axis=0).mean()

    backend, machine = compiled(random_model("gaussian", hidden), rows)
    gradient = score_gradient(machine, backend.encode(rows), np.zeros_like(machine.weights))
    wanted = slopes(gain, backend, machine)
    np.testing.assert_allclose(gradient.weights, wanted["weights"], atol=2e-3)
    biases = np.r_[wanted["visible_bias"], wanted["hidden_bias"]]
    np.testing.assert_allclose(gradient.biases, biases, atol=2e-3)
    found = shapes.precision_slope(machine, gradient)
    np.testing.assert_allclose(found, along_log_precision(machine, wanted), atol=2e-3)


@given(st.integers(1, 40), st.integers(2, 23), st.floats(0.1, 60), st.integers(0, 9))
def test_the_potts_kernels_equal_their_definitions(sites, states, scale, seed):
    rng = np.random.default_rng(seed)
    fields = rng.normal(0, scale, (5, sites * states)).astype("f4")
    for function in algebra.softmax, algebra.log_sum_exps:
        wanted = function(fields.astype(float), states)
        np.testing.assert_allclose(function(fields, states), wanted, rtol=1e-5, atol=1e-5)
    drawn = algebra.categorical(fields, states, rng).reshape(5, states, sites)
    assert (drawn.sum(axis=1) == 1).all()


@given(st.floats(-300, 300), st.floats(-40, 40))
def test_drelu_units_stay_sound_far_out(field, kink):
    layer, fields = DReLU(np.array([[1.0], [4.0]]), np.array([kink])), np.full((4000, 1), field)
    drawn, mean = layer.draw(fields, np.random.default_rng(0)), layer.mean(fields)[0, 0]
    slope = np.diff(layer.log_partition(np.array([[field - 1e-6], [field + 1e-6]])))[0] / 2e-6
    assert mean == pytest.approx(slope, rel=1e-4, abs=1e-4)
    assert drawn.mean() == pytest.approx(mean, abs=5 * drawn.std() / 63 + 0.02)


def trained(pair, **options):
    rows = tiny.two_clusters(pair[0], 400)
    settings = {"n_hidden": 3, "updates": 200, "eval_every": 100, "batch_size": 20, "chains": 10}
    kinds = {"visible": pair[0], "hidden": pair[1]}
    return logz.train(rows[:300], rows[300:], **kinds, **settings | options), rows[300:]


def assert_tracked(run, most, sds=4.5):
    steps = run["model_step"].values
    exact = [logz.load_model(run, step=int(step)).exact_log_z() for step in steps]
    errors, sd = (run["log_z"].sel(step=steps) - exact).values, run["log_z_sd"].sel(step=steps)
    assert (abs(errors) < np.minimum(sds * (sd + 1e-4), most)).all()


@every_pair
def test_training_learns_and_is_tracked(pair):
    run, valid = trained(pair, learning_rate=0.3 if {*pair} <= {"binary", "spin"} else 0.1)
    assert_tracked(run, 0.1)
    best = logz.load_model(run)
    assert (best.visible, best.hidden) == pair
    truth = best.log_q(valid).mean() - best.exact_log_z()
    assert run["best_valid_likelihood"].item() == pytest.approx(truth, abs=1e-6)
    tracked = max(run["valid_likelihood"].max(), run["valid_likelihood_averaged"].max())
    assert tracked == pytest.approx(truth, abs=0.15)
    assert run["train_likelihood"][-1] > run["train_likelihood"][0] + 0.3


@some_pairs
def test_the_papers_tracking_follows_and_its_log_replays(pair):
    run = trained(pair, tracking="paper")[0]
    assert_tracked(run, 0.3, sds=np.inf)  # the published method's sd is known to be too small
    np.testing.assert_allclose(logz.filter_log(run, paper())["log_z"], run["log_z"], atol=1e-9)


@some_pairs
@pytest.mark.parametrize("sampler", ["ptt", "fpcd"])
def test_other_samplers_train_too(pair, sampler):
    assert_tracked(trained(pair, sampler=sampler, updates=100, unlearn=sampler == "ptt")[0], 0.1)


@some_pairs
def test_a_resumed_run_equals_an_unbroken_one_and_is_reported(pair, tmp_path):
    trained(pair, out=tmp_path / "whole", checkpoint_every=100)[0].close()
    trained(pair, out=tmp_path / "parts", checkpoint_every=100, updates=100)[0].close()
    trained(pair, out=tmp_path / "parts", resume=True)[0].close()
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    if pair[1] == "spin" or pair == ("potts", "drelu"):
        page = logz.report(tmp_path / "whole").read_text()
        assert 'alt="Weights' in page
        assert 'alt="Samples' in page


@some_pairs
@pytest.mark.parametrize("observers", [None, paper], ids=["default", "paper"])
def test_the_hook_follows_and_is_saved(pair, observers, tmp_path):
    first, last = random_model(*pair, scale=0.1), random_model(*pair, seed=1)
    rows = tiny.draw(last, 200)
    tracker = logz.Tracker(rows, observers=observers and observers(), eval_every=100)
    for step in range(2, 201, 2):
        tracker.update(first.interpolate(last, step / 200), step)
        if step == 120:
            tracker.save(tmp_path / "t.nc")
            tracker = logz.Tracker.load(tmp_path / "t.nc")
    found, truth = tracker.estimate(), tiny.marginal(last)[2]
    assert found.log_z == pytest.approx(truth, abs=min(4 * found.sd + 1e-4, 0.4))
    assert found.train_likelihood + found.log_z == pytest.approx(
        tiny.log_q(last, rows).mean(), abs=1e-4
    )


def test_a_density_is_in_the_datas_own_units_and_variances_are_learnt():
    rng = np.random.default_rng(0)
    rows = rng.choice([-2, 2], (2000, 1)) + rng.normal(0, [0.5, 1], (2000, 2))
    truth = np.log(0.5) - np.log(0.5 * 2 * np.pi * np.e)
    for objective in "likelihood", "score-matching":
        options = {"visible": "gaussian", "n_hidden": 2, "updates": 3000, "objective": objective}
        options["observers"] = [logz.ExactObserver()]
        run = logz.train(rows * [1000, 0.1] + [1e5, 0], learning_rate=0.1, **options)
        assert run["best_train_likelihood"] + np.log(100) == pytest.approx(truth, abs=0.1)
        sds = logz.load_model(run).visible_precision ** -0.5
        np.testing.assert_allclose(sds, [500, 0.1], rtol=0.15)


def test_a_sweep_runs_over_kinds_of_hidden_unit(tmp_path):
    rows = tiny.draw(random_model("potts", "binary"), 100)
    options = {"visible": "potts", "n_hidden": 2, "updates": 20, "workers": 1}
    result = logz.sweep(rows, rows, {"hidden": ["binary", "drelu"]}, out=tmp_path / "s", **options)
    assert np.isfinite(result["best_valid_likelihood"]).all()
    assert logz.load_model(result).visible == "potts"


def test_spins_stay_binary_unless_asked_for():
    rows = tiny.draw(random_model("spin", "spin"), 50)
    with pytest.warns(UserWarning, match="-1|−1|±1"):
        run = logz.train(rows, n_hidden=2, updates=5)
    model = logz.load_model(run)
    assert (model.visible, model.hidden) == ("binary", "binary")
    np.testing.assert_allclose(
        model.hidden_probabilities(rows > 0),
        expit((rows > 0) @ model.weights + model.hidden_bias),
        atol=1e-6,
    )


ROWS = np.array([[0, 1, 2], [2, 1, 0], [1, 1, 1]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: random_model("gaussian", "drelu"), "finite"),
        (lambda: logz.train(ROWS, visible="gaussian", hidden="gaussian"), "finite"),
        (lambda: logz.train(ROWS, visible="gaussian"), "one value only"),
        (lambda: logz.train(ROWS / 4, visible="potts"), "whole numbers .* has 0.25"),
        (lambda: logz.train(ROWS, visible="spin"), "only -1 and 1"),
        (lambda: logz.train(ROWS, visible="potts", objective="score-matching"), "gaussian"),
        (lambda: random_model("potts", "binary").log_q(ROWS + 1), "from 0 to 2"),
        (lambda: random_model("gaussian", "spin").log_q([[0, np.nan]]), "missing"),
        (lambda: logz.RBM(np.ones((3, 3, 2)), np.ones((3, 3)), [0, 0]), "visible='potts'"),
        (lambda: logz.RBM([[1]], [0], [0], visible="gaussian", visible_precision=0), "above 0"),
        (lambda: logz.RBM([[1]], [0], [0], hidden_kink=1), "no hidden_kink"),
        (lambda: random_model("spin", "spin").to_sklearn(), "0/1"),
    ],
)
def test_refusals_name_their_cause(call, words):
    with pytest.raises(logz.InputError, match=words):
        call()


def test_real_data_far_from_zero_keep_a_small_and_honest_sd():
    rows = tiny.two_clusters("gaussian", 200) + 2000  # as years do, which makes log Z millions
    run = logz.train(rows, visible="gaussian", n_hidden=3, updates=100, eval_every=100)
    model = logz.load_model(run, step=100)
    assert (exact := model.exact_log_z()) > 1e6
    found = logz.estimate_log_z(model, rows, method="combined", budget=20_000)
    for log_z, sd in (found.log_z, found.sd), (run["log_z"][-1], run["log_z_sd"][-1]):
        assert abs(log_z - exact) < 4 * sd < 0.1


def test_log_z_may_move_by_millions_between_two_updates():
    model = random_model("gaussian", "binary")
    tracker, truth = logz.Tracker(tiny.draw(model, 100), eval_every=2), tiny.marginal(model)[2]
    for step, constant in enumerate([-1e6, 3e6, 2e4, -2e6, 5e5], 1):
        arrays = model.parameters() | {"constant": constant}
        tracker.update(logz.RBM(**arrays, visible="gaussian"), step)
        found = tracker.estimate(refine=step < 5)
        assert not found.warnings
        assert abs(found.log_z - constant - truth) < 4 * found.sd < (0.2 if step < 5 else 2)


@pytest.mark.parametrize("columns", [1, 7, 2500])
def test_float64_softplus_sums_are_exact_for_any_field_and_beta(columns):
    rng = np.random.default_rng(0)
    fields = rng.normal(size=(5, columns)) * np.array([0, 1e-3, 1, 50, 1e6])[:, None]
    betas = rng.normal(size=(5, 3))
    wanted = np.logaddexp(0, fields[:, None] * betas[..., None]).sum(axis=2)
    np.testing.assert_allclose(algebra.softplus_sums(fields, betas), wanted, 1e-12, 1e-9)
    np.testing.assert_allclose(
        algebra.softplus_sums(fields, betas[:, 0]), wanted[:, 0], 1e-12, 1e-9
    )


@pytest.mark.parametrize("kind", [Gaussian, DReLU, SpikeAndSlab])
@pytest.mark.parametrize("heights", [(4, 2, 2), (1, 3, 2), (6,)])
def test_each_row_may_have_its_own_shape(kind, heights):
    rng, fractions = np.random.default_rng(0), np.repeat([1, 0.3, 0][: len(heights)], heights)
    start = kind.fitted(None, None, 3)[0]
    end = start.reshaped({name: rng.uniform(0.3, 3, v.shape) for name, v in start.shape.items()})
    fields, layers = (
        rng.normal(size=(len(fractions), 3)),
        [start.towards(end, f) for f in fractions],
    )
    wanted = [layer.log_partition(row[None])[0] for layer, row in zip(layers, fields, strict=True)]
    np.testing.assert_allclose(start.towards(end, fractions).log_partition(fields), wanted)
    means = [layer.mean(row[None] / 2)[0] for layer, row in zip(layers, fields, strict=True)]
    drawn = start.towards(end, fractions.repeat(5000)).draw(fields.repeat(5000, 0), rng, 0.5)
    drawn = drawn.reshape(len(fields), -1, 3)
    assert (abs(drawn.mean(axis=1) - means) < 5 * drawn.std(axis=1) / 5000**0.5).all()


def test_a_spike_far_below_the_slab_costs_float32_no_precision():
    precision, fields = np.array([0.7, 1.3]), np.array([[0.3, -2]], np.float32)
    found = SpikeAndSlab(precision, np.full(2, -1e6)).log_partition(fields)
    assert found == pytest.approx(Gaussian(precision).log_partition(fields), abs=1e-5)
