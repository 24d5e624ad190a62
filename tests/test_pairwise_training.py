"""Training and tracking pairwise models, against sums over all their states."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import logsumexp, softmax
from tiny_pairwise import every_row, random_pairwise
from training_tools import assert_same_run

import logz
from logz.cli.main import main
from logz.io.data.graphs import load_graph
from logz.models.pairwise.arguments import all_pairs
from logz.models.pairwise.features import Features
from logz.models.pairwise.natural import NaturalStep
from logz.models.pairwise.prior import Prior
from logz.sweeping.folder import SweepFolder
from logz.sweeping.grid import Grid

PLAIN = {"model": "pairwise", "sampler": "pcd", "tracking": None, "batch_size": 200}


def source(kind, count=20_000):
    """Return a model's every row, their probabilities, and rows drawn from them."""
    rows = every_row(model := random_pairwise(kind))
    chances = softmax(model.log_q(rows))
    return rows, chances, rows[np.random.default_rng(1).choice(len(rows), count, p=chances)]


def divergence(chances, model, rows):
    log_q = model.log_q(rows)[(possible := chances > 0)]
    return chances[possible] @ (np.log(chances[possible]) - log_q) + model.exact_log_z()


@pytest.mark.parametrize("kind", ["potts", "spin", "binary"])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "natural"},
        {"optimizer": "natural", "objective": "pseudo-likelihood"},
        {"optimizer": "natural", "sampler": "cd", "sweeps": 3},
        {"optimizer": "adam", "learning_rate": 0.02},
        {"optimizer": "momentum", "learning_rate": 0.5},
        {"optimizer": "sgd", "learning_rate": 0.5},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_every_rule_finds_the_source(kind, options):
    rows, chances, data = source(kind)
    run = logz.train(data, visible=kind, updates=1200, **PLAIN | options)
    averaged = logz.load_model(run).rebuild(
        {n: run[f"averaged_{n}"] for n in ("pair_couplings", "fields")}
    )
    assert divergence(chances, averaged, rows) < 0.01  # independent sites have over 0.2


def test_weights_count_as_copies_and_a_stream_serves_too():
    rows, chances, data = source("potts")
    options = PLAIN | {
        "visible": "potts",
        "optimizer": "natural",
        "updates": 800,
        "decay_after": 100,
    }
    weighted = logz.train(np.tile(rows, (100, 1)), row_weights=np.tile(chances, 100), **options)
    streamed = logz.train(lambda rng, count: rng.choice(data, count), **options)
    assert max(divergence(chances, logz.load_model(r), rows) for r in (weighted, streamed)) < 0.02


@pytest.mark.parametrize("kind", ["potts", "spin"])
def test_weight_decay_balances_the_gradient(kind):
    rows, _, data = source(kind)
    options = PLAIN | {
        "optimizer": "natural",
        "decay_after": 50,
        "learning_rate": 0.01,
        "chains": 1000,
    }
    model = logz.load_model(
        logz.train(data, visible=kind, weight_decay=0.2, updates=1500, **options)
    )
    values = np.eye(3)[rows].reshape(len(rows), -1) if kind == "potts" else rows
    shares = (data[:, None] == rows).all(axis=2).mean(axis=0) - softmax(model.log_q(rows))
    slopes = ((values.T * shares) @ values).reshape(model.couplings.shape)
    coupled = model.couplings != 0
    assert np.abs(slopes[coupled]).max() > 0.02
    np.testing.assert_allclose(slopes[coupled], 0.2 * model.couplings[coupled], atol=0.006)


def test_the_prior_has_the_gradient_of_its_formula():
    rng, pairs = np.random.default_rng(0), all_pairs(4)
    prior = Prior(rng.dirichlet(np.ones(3), 4))
    couplings = rng.normal(size=(6, 3, 3)) * np.array([0.1, 0.1, 0.2, 0.2, 0.5, 3])[:, None, None]

    def norms(flat):
        weights = prior._weights[pairs[:, 0], :, None] * prior._weights[pairs[:, 1], None, :]
        scaled = (flat / (1 + 4 * flat**2) ** 0.25).reshape(6, 3, 3) * weights
        return np.trace(scaled @ prior._inverse @ scaled.swapaxes(1, 2) @ prior._inverse, 0, 1, 2)

    knee = 9 * np.median(norms(couplings.ravel()))
    slopes = approx_fprime(couplings.ravel(), lambda x: knee / 2 * np.log1p(norms(x) / knee).sum())
    np.testing.assert_allclose(prior.slopes(pairs, couplings).ravel(), slopes, atol=1e-4)


@pytest.mark.parametrize("kind", ["potts", "binary"])
@pytest.mark.parametrize("kept", [slice(None), slice(1, None, 2)])
def test_the_natural_step_solves_its_equation(kind, kept):
    data, rng = source(kind, 512)[2].astype(np.uint8), np.random.default_rng(0)
    features = Features(
        pairs := all_pairs(data.shape[1])[kept], data.shape[1], 3 * (kind == "potts")
    )
    means = features.of(data).mean(axis=0)
    slopes = rng.normal(size=features.zeros().products.shape).astype(np.float32)
    natural = NaturalStep(features, means, data, np.full(512, 1 / 512))
    steps = natural.steps(0 * means, slopes.copy(), 0.02, 0.0)[1]

    centred, variances = features.of(data) - means, means * (1 - means) + 0.06
    products = (centred[:, pairs[:, 0], :, None] * centred[:, pairs[:, 1], None]).reshape(512, -1)
    diagonal = (variances[pairs[:, 0], :, None] * variances[pairs[:, 1], None]).ravel() / 0.2
    curvature = np.diag(diagonal) + np.cov(products.T, bias=True)
    np.testing.assert_allclose(curvature @ steps.ravel(), slopes.ravel(), atol=1e-3)


def test_a_subfamily_keeps_its_share_though_no_chain_can_reach_it():
    rng = np.random.default_rng(0)
    founders = rng.integers(8, size=(2, 30))[(rng.random(1200) < 0.08).astype(int)]
    rows = np.where(
        rng.random(founders.shape) < 0.25, rng.integers(8, size=founders.shape), founders
    )
    options = {"model": "pairwise", "visible": "potts", "tune": True, "updates": 900}
    run = logz.train(rows[:900], rows[900:], **options)
    # The source has -33.3, and independent sites -39.2.
    assert run.best_valid_likelihood > -34.5


def test_a_run_with_no_settings_chooses_a_penalty_and_stops():
    rows, chances, data = source("potts", 600)
    run = logz.train(data[:300], data[300:], model="pairwise", visible="potts")
    model, free = (
        logz.load_model(run),
        logz.train(data[:300], visible="potts", **PLAIN, optimizer="natural", updates=3000),
    )
    assert run.step[-1] < 5000
    assert len(set(run.tuning_l1.values)) > 1
    assert divergence(chances, model, rows) < 0.8 * divergence(chances, logz.load_model(free), rows)
    assert run.attrs["audit"] == "exact"
    exact = logz.filter_log(run, [logz.LevelObserver(), logz.ExactObserver()])
    tracked, exact = logz.evaluations(run), logz.evaluations(exact)
    errors = (tracked.log_z_averaged - exact.log_z_averaged) / tracked.log_z_averaged_sd
    assert tracked.log_z_averaged_sd.max() < 0.02
    assert abs(errors).max() < 4


@pytest.mark.parametrize(
    ("given", "ridge"), [({}, 0.0014), ({"l1": 0.01}, 0), ({"weight_decay": 0.02}, 0.02)]
)
def test_a_given_penalty_replaces_the_tuned_ridge(given, ridge):
    options = {"model": "pairwise", "visible": "potts", "tune": True, "updates": 1, "hold_out": 0}
    run = logz.train(source("potts", 300)[2], **options, **given)
    assert json.loads(run.attrs["settings"])["weight_decay"] == pytest.approx(ridge)


def test_the_papers_observers_follow_sml_with_adaptive_tempering():
    options = {"model": "pairwise", "visible": "spin", "optimizer": "sgd", "learning_rate": 0.05}
    run = logz.train(source("spin", 500)[2], updates=600, tracking="paper", rungs=4, **options)
    truth = logz.load_model(run, step=600).exact_log_z()
    assert abs(truth - run.log_z[0]) > 0.3  # there is something to follow
    assert run.log_z[-1] == pytest.approx(truth, abs=0.06)


@pytest.mark.parametrize("kind", ["spin", "forbidding"])
def test_a_tracker_follows_a_loop_from_zero_couplings_and_is_saved(kind, tmp_path):
    goal, data = random_pairwise(kind), source(kind, 300)[2]
    tracker = logz.Tracker(data)
    for step in range(200):
        couplings = np.where(
            np.isinf(goal.couplings), -np.inf, np.nan_to_num(goal.couplings) * (step / 200)
        )
        tracker.update(model := logz.Pairwise(couplings, goal.fields, goal.units))
        if step == 120:
            tracker.save(tmp_path / "t.nc")
            tracker = logz.Tracker.load(tmp_path / "t.nc")
    found = tracker.estimate()
    assert found.sd < 0.03
    assert found.log_z == pytest.approx(logsumexp(model.log_q(every_row(model))), abs=4 * found.sd)


def test_a_graph_is_kept_and_needs_no_repeating_on_resume(tmp_path):
    data, pairs = source("potts", 500)[2], np.array([[0, 1], [1, 2], [2, 4]])
    options = {
        "model": "pairwise",
        "visible": "potts",
        "sampler": "pcd",
        "eval_every": 50,
        "l1": 0.01,
        "tune": False,
    }
    matrix = sparse.coo_array((np.ones(3), pairs.T), (5, 5))
    whole = logz.train(data, graph=matrix + matrix.T, updates=100, **options)
    logz.train(data, graph=pairs[::-1, ::-1], updates=50, out=tmp_path, **options).close()
    with pytest.raises(logz.InputError, match="graph is not that"):
        logz.train(data, graph=[[0, 1], [1, 2], [2, 3]], updates=100, out=tmp_path, resume=True)
    run = logz.train(data, updates=100, out=tmp_path, resume=True)
    xr.testing.assert_identical(run.log_z, whole.log_z)
    np.testing.assert_array_equal(logz.load_model(tmp_path).pairs, pairs)


def test_a_resumed_run_keeps_its_reference_though_a_state_has_come_to_hold_itself(tmp_path):
    rows = np.random.default_rng(0).integers(2, size=(200, 8))
    rows[:20] = 2  # as a run of gaps does
    options = {"model": "pairwise", "visible": "potts", "sampler": "pt", "rungs": 3}
    options |= {"learning_rate": 0.5, "eval_every": 50, "resume": True, "tune": False}
    for name, updates in ("whole", 100), ("parts", 50), ("parts", 100):
        logz.train(rows, out=tmp_path / name, updates=updates, **options).close()
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def test_the_command_takes_a_graph_that_counts_from_one(tmp_path):
    np.save(tmp_path / "rows.npy", source("binary", 200)[2])
    (tmp_path / "graph.csv").write_text("i,j,score\n1,2,0.5\n7,3,0.1\n")
    flags = ["--model", "pairwise", "--updates", "20", "--graph", str(tmp_path / "graph.csv")]
    assert main(["train", str(tmp_path / "rows.npy"), "--out", str(tmp_path / "run"), *flags]) == 0
    assert logz.load_model(tmp_path / "run").pairs.tolist() == [[0, 1], [2, 6]]


def test_columns_with_fewer_labels_lack_the_other_states():
    rng = np.random.default_rng(0)
    table = np.stack([rng.choice([*letters], 200) for letters in ("ab", "cdef", "xyz")], axis=1)
    model = logz.load_model(logz.train(table, visible="potts", updates=50, **PLAIN))
    assert np.isfinite(model.fields).sum(axis=1).tolist() == [2, 4, 3]
    assert logz.score(model, table).log_likelihood.mean() == pytest.approx(-np.log(24), abs=0.05)


def test_training_goes_on_from_a_model_with_forbidden_pairs():
    rows, chances, data = source("forbidding")
    goal = random_pairwise("forbidding")
    init = goal.rebuild({n: np.where(np.isinf(p), p, 0) for n, p in goal.parameters().items()})
    options = {"sampler": "pcd", "optimizer": "natural", "l1": 1e-5, "chains": 200}
    run = logz.train(data, init=init, updates=600, hold_out=0, **options)
    model = logz.load_model(run)
    assert divergence(chances, model, rows) < 0.02
    np.testing.assert_array_equal(np.isinf(model.couplings), np.isinf(goal.couplings))
    assert not json.loads(run.attrs["warnings"])


@pytest.mark.filterwarnings("ignore:still-improving")
def test_a_run_of_a_given_length_is_still_tuned():
    rows, chances, data = source("potts", 400)
    given = {"model": "pairwise", "visible": "potts", "updates": 300}
    tuned, plain = (logz.train(data[:300], data[300:], tune=t, **given) for t in (None, False))
    assert json.loads(tuned.settings)["tune"]
    assert tuned.step[-1] == 300
    errors = [divergence(chances, logz.load_model(run), rows) for run in (tuned, plain)]
    assert errors[0] < errors[1]


def test_only_the_pairwise_runs_of_a_sweep_are_tuned():
    grid = Grid({"model": ["rbm", "pairwise"], "tracking": ["default", "paper"]}, {})
    assert [grid.given(cell)["tune"] for cell in range(4)] == [False, False, True, False]


def test_a_tuned_sweep_refuses_a_setting_that_was_left_to_the_tuning(tmp_path):
    first, second = ({"model": "pairwise"} | more for more in ({}, {"batch_size": 16}))
    with SweepFolder(tmp_path, Grid({"l1": [0.01]}, first), {}):
        pass
    with SweepFolder(tmp_path, Grid({"l1": [0.01, 0.1]}, first), {}):
        pass
    with pytest.raises(logz.InputError, match=r"batch_size.* was not given, and is now 16"):
        SweepFolder(tmp_path, Grid({"l1": [0.01]}, second), {}).__enter__()


def test_a_sweep_ranks_penalties(tmp_path, no_cluster):
    data = source("binary", 400)[2]
    options = {"model": "pairwise", "sampler": "pcd", "updates": 100, "optimizer": "natural"}
    found = logz.sweep(data[:300], data[300:], {"l1": [0.001, 0.09]}, out=tmp_path, **options)
    best = logz.load_model(found)
    assert np.abs(best.couplings).max() > 0.5  # the strong penalty leaves under 0.1
    assert logz.score(best, data[300:]).log_likelihood.mean() == pytest.approx(
        found.best_valid_likelihood.max()
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"graph": [[0, 1]]}, "graph needs model='pairwise'"),
        ({"objective": "pseudo-likelihood"}, "objective needs model='pairwise'"),
        ({"model": "pairwise", "n_hidden": 3}, "cannot be 3 for this kind of model"),
        ({"model": "pairwise", "objective": "ratio-matching"}, "for this kind of model"),
        ({"model": "pairwise", "visible": "gaussian"}, "not gaussian"),
        ({"model": "pairwise", "graph": [[0, 1], [2]]}, "graph must hold two whole numbers"),
        ({"model": "pairwise", "graph": [[0, 7]]}, "graph must join two different sites"),
    ],
)
def test_what_does_not_fit_is_refused(options, words):
    with pytest.raises(logz.InputError, match=words):
        logz.train(source("binary", 50)[2], updates=10, **options)


def test_a_run_too_large_for_memory_is_refused_at_once():
    rows = np.random.default_rng(0).integers(21, size=(30, 3000))
    with pytest.raises(logz.InputError, match="GiB"):
        logz.train(rows, model="pairwise", visible="potts", updates=1)


@pytest.mark.parametrize("kind", ["forbidding", "lacking", "hard-core"])
def test_rows_that_the_model_forbids_are_not_trained_or_tracked_on(kind):
    rows = every_row(model := random_pairwise(kind))
    allowed = rows[np.isfinite(model.log_q(rows))][:9]
    mixed = np.r_[allowed, rows[np.isinf(model.log_q(rows))][:1]]
    for name, data in ("training", (mixed, allowed)), ("validation", (allowed, mixed)):
        with pytest.raises(logz.InputError, match=f"forbids 1 of the 10 {name} rows"):
            logz.train(*data, init=model, updates=2)
        with pytest.raises(logz.InputError, match=f"forbids 1 of the 10 {name} rows"):
            logz.Tracker(*data).update(model)


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n2,3\n3,4\n",
        "# a chain\n 1  2 0.5\n2\t3\t0.1\r\n3.0e0 4 0.2\n\n",
        "i,j,kind\n1,2,a\n2,3,\n3,4,b",
        '"","i","j"\n"4",1,2\n"3",2,3\n"2",3,4\n',
        ",0,1\n0,1,2\n1,2,3\n2,3,4\n",
    ],
)
def test_a_graph_is_read_as_people_write_it(tmp_path, text):
    (path := tmp_path / "graph.txt").write_text(text)
    pairs = load_graph(path, 4)
    assert pairs.tolist() == [[0, 1], [1, 2], [2, 3]]
    np.save(tmp_path / "graph.npy", pairs + 1)
    np.testing.assert_array_equal(load_graph(tmp_path / "graph.npy", 4), pairs)


@pytest.mark.parametrize("row", ["0,1", "1,5", "2,2", "1.5,2", "3", "a,b"])
def test_a_wrong_pair_in_a_graph_is_named_as_the_file_counts(tmp_path, row):
    (path := tmp_path / "graph.txt").write_text(f"1,2\n{row}\n")
    with pytest.raises(logz.InputError, match="from 1 to 4, but row 2 does not"):
        load_graph(path, 4)


@pytest.mark.parametrize("text", ["", "i,j\n", "i j\n1 2 3\n"])
def test_a_graph_with_no_pairs_or_too_few_headings_is_refused(tmp_path, text):
    (path := tmp_path / "graph.txt").write_text(text)
    with pytest.raises(logz.InputError, match=r"each pair|every column|empty"):
        load_graph(path, 4)


def test_a_run_keeps_the_constant_of_its_first_model(tmp_path):
    init = logz.Pairwise(np.zeros((7, 7)), np.zeros(7), "spin", constant=7)
    rows = source("spin", 50)[2]
    logz.train(rows, init=init, updates=4, tune=False, sampler="pcd", out=tmp_path)
    run = logz.train(rows, updates=8, out=tmp_path, resume=True)
    model = logz.load_model(run, step=8)
    assert model.constant == logz.load_model(run).constant == 7
    assert run.log_z[-1].item() == pytest.approx(model.exact_log_z(), abs=0.1)
