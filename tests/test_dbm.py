"""Deep Boltzmann machines, against sums over all their states."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax, xlogy
from tiny_dbm import enumerated_log_q, random_dbm
from tiny_models import states, three_modes

import logz
from logz.cli.main import main
from logz.models import families
from logz.models.dbm.learner import gradient, posterior_samples
from logz.models.dbm.model import bipartite, coding_of
from logz.models.learner import Negative
from logz.models.rbm.coding import Parts
from logz.models.rbm.training.objectives import contrast
from logz.settings import Settings
from logz.sweeping.grid import Grid
from logz.training.trainer import Trainer

DEPTHS = pytest.mark.parametrize("sizes", [[5, 4, 3], [5, 3, 4, 2], [4, 2, 3, 3, 2]])
ROWS, VALID = np.split(three_modes(400, 6), [300])
WIDE = [[6, 11, 11], [6, 5, 11, 6]]  # neither side of the posterior is narrow enough to sum over


@DEPTHS
def test_log_z_and_likelihoods_agree_with_enumeration(sizes):
    model = random_dbm(sizes)
    log_q = enumerated_log_q(model)
    assert model.exact_log_z() == pytest.approx(logsumexp(log_q), abs=1e-9)
    np.testing.assert_allclose(model.log_q(states(sizes[0])), log_q, atol=1e-9)
    found = logz.estimate_log_z(model, states(sizes[0]), "combined", budget=30_000)
    assert found.sd < 0.02
    assert found.log_z == pytest.approx(logsumexp(log_q), abs=4 * found.sd)
    assert found.entropy is None


def test_a_narrow_top_layer_is_summed_over_beside_a_wide_one():
    model = random_dbm([4, 40, 3], scale=0.3)
    (w1, w2), (b0, b1, b2) = model.weights, model.biases
    fields = (states(4) @ w1 + b1)[:, None] + states(3) @ w2.T
    truth = states(4) @ b0 + logsumexp(states(3) @ b2 + np.logaddexp(0, fields).sum(2), axis=1)
    np.testing.assert_allclose(model.log_q(states(4)), truth, atol=1e-4)


def test_log_z_of_a_wide_machine_by_sampling():
    """Copies of a small machine side by side have the sum of their log Z."""
    parts = [random_dbm([5, 4, 4], seed, 1.2) for seed in range(12)]
    weights = [block_diag(*layer) for layer in zip(*(each.weights for each in parts), strict=True)]
    biases = [np.concatenate(layer) for layer in zip(*(each.biases for each in parts), strict=True)]
    rows = np.random.default_rng(0).integers(2, size=(50, 60))
    found = logz.estimate_log_z(logz.DBM(weights, biases), rows)
    assert found.method == "combined"
    assert found.sd <= 0.05
    truth = sum(logsumexp(enumerated_log_q(each)) for each in parts)
    assert found.log_z == pytest.approx(truth, abs=4 * found.sd)


@DEPTHS
def test_the_bound_sums_the_even_layers_out_of_independent_odd_ones(sizes):
    model, rows = random_dbm(sizes, scale=1.5), states(sizes[0])[[3, 12, 13]]
    machine, means = bipartite(model), np.hstack(model.hidden_probabilities(rows)[::2])
    odd, width = states(means.shape[1]), sizes[0]
    log_r = xlogy(odd[:, None], means).sum(2) + xlogy(1 - odd[:, None], 1 - means).sum(2)
    fields = odd @ machine.weights.T + machine.visible_bias
    log_q = (odd @ machine.hidden_bias + np.logaddexp(0, fields[:, width:]).sum(1))[:, None]
    expected = (np.exp(log_r) * (log_q + fields[:, :width] @ rows.T - log_r)).sum(0)
    found = model.mean_field_log_q(rows.repeat(2000, 0)).reshape(3, -1).mean(1)
    np.testing.assert_allclose(found, expected, atol=0.04)
    assert (expected < enumerated_log_q(model, rows)).all()


@pytest.mark.parametrize("sizes", WIDE)
def test_annealing_closes_the_gap_of_the_mean_field_bound(sizes):
    model, rows = random_dbm(sizes), states(6)
    truth = enumerated_log_q(model)
    assert 0.05 < (gap := (truth - model.mean_field_log_q(rows)).mean()) < 0.3
    assert (model.log_q(rows) - truth).mean() == pytest.approx(0, abs=gap / 3)
    np.testing.assert_allclose(model.log_q(rows, draws=10_000), truth, atol=0.08)


def test_annealing_is_unbiased_even_in_one_step():
    model, rows = random_dbm(WIDE[0], scale=0.4), states(6)[[9] * 20_000]
    for draws in 1, 3:
        found = logsumexp(model.log_q(rows, draws)) - np.log(len(rows))
        assert found == pytest.approx(enumerated_log_q(model, rows[:1])[0], abs=0.015)


@pytest.mark.parametrize("on", [0, 1])
def test_mean_field_is_not_caught_in_a_poor_optimum(on):
    """Both hidden layers are all on or all off, and one of the two weighs 24 nats more."""
    lean = np.full(12, (2 * on - 1.0) - 12)
    model = logz.DBM([np.zeros((2, 12)), np.full((12, 12), 2.0)], [np.zeros(2), lean, lean])
    truth = enumerated_log_q(model, states(2))
    np.testing.assert_allclose(model.mean_field_log_q(states(2)), truth, atol=0.01)
    for layer in model.hidden_probabilities(states(2)):
        np.testing.assert_allclose(layer, on, atol=0.01)


@DEPTHS
def test_the_gradient_is_that_of_the_enumerated_likelihood(sizes):
    model, rng = random_dbm(sizes), np.random.default_rng(0)
    rows, coding = states(sizes[0])[[3, 12, 13]].astype(np.uint8), coding_of(model)
    compiled, even = families.compiled(model)[1], states(coding.shape[0]).astype(np.uint8)
    chances = softmax(bipartite(model).log_q(even))
    negative = Negative(even[rng.choice(len(even), 200_000, p=chances)])
    batch = rows.repeat(60_000, 0)
    samples = posterior_samples(compiled, batch, coding.encode(batch), 20, rng)
    phases, zeros = contrast(compiled, samples, negative), np.zeros(coding.shape, np.float32)
    weights, biases, *_ = gradient(compiled, phases, zeros, rng)
    slopes = coding.unfolded(Parts(weights, *np.split(biases, coding.shape[:1])))

    def likelihood(name, index, step):
        moved = {n: each.copy() for n, each in model.parameters().items()}
        moved[name][index] += step
        other = model.rebuild(moved)
        return enumerated_log_q(other, rows).mean() - logsumexp(enumerated_log_q(other))

    for name, slope in slopes.items():
        expected = [
            (likelihood(name, index, 0.02) - likelihood(name, index, -0.02)) / 0.04
            for index in np.ndindex(slope.shape)
        ]
        np.testing.assert_allclose(slope.ravel(), expected, atol=0.008, err_msg=name)


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam", "natural"])
def test_three_hidden_layers_learn_and_only_adjacent_ones_are_coupled(optimizer):
    rate = {"sgd": 0.3, "momentum": 0.3}.get(optimizer, 0.02)
    settings = Settings(
        model="dbm", n_hidden=[5, 4, 3], optimizer=optimizer, learning_rate=rate, updates=500
    )
    trainer = Trainer(ROWS, settings)
    assert len([*trainer.records()]) == 501
    assert not trainer.model.weights[:6, 5:].any()
    log_q = enumerated_log_q(model := trainer.public())
    # Independent units have -3.8 on these rows, and their source -2.3.
    assert enumerated_log_q(model, VALID).mean() - logsumexp(log_q) > -2.8


def test_a_run_tracks_the_bound_audits_the_likelihood_and_says_which(tmp_path, capsys):
    np.savez(tmp_path / "rows.npz", train=ROWS, valid=VALID)
    logz.save_model(first := random_dbm(WIDE[0], scale=1.3), tmp_path / "first.nc")
    flags = f"--init {tmp_path}/first.nc --updates 4 --learning-rate 1e-6 --out {tmp_path}/run"
    assert main(f"train --hidden 11 11 {tmp_path}/rows.npz {flags}".split()) == 0
    assert "tracked ones are the mean-field bound" in capsys.readouterr().out

    with logz.open_run(tmp_path / "run") as run:
        assert json.loads(run.attrs["settings"])["n_hidden"] == [11, 11]
        curve, log_z = logz.evaluations(run), first.exact_log_z()
        assert curve.attrs == {"tracked_likelihood": "mean-field bound"}
        assert "entropy" not in curve
        assert "best_entropy" not in run
        bound = first.mean_field_log_q(VALID).mean() - log_z
        assert curve.valid_likelihood[-1] == pytest.approx(bound, abs=0.05)
        for name, rows in ("train", ROWS), ("valid", VALID):
            truth = enumerated_log_q(first, rows).mean() - log_z
            assert run[f"best_{name}_likelihood"] == pytest.approx(truth, abs=0.05)
        assert truth > bound + 0.3
    assert "by annealing" in logz.report(tmp_path / "run").read_text(encoding="utf-8")
    assert main(f"score {tmp_path}/run {tmp_path}/rows.npz --split valid".split()) == 0
    assert "annealed from the mean-field bound" in capsys.readouterr().out


def test_a_tracker_follows_the_bound_and_its_audit_closes_the_gap(tmp_path):
    model, weights = random_dbm(WIDE[1]), np.arange(len(VALID)) % 3.0
    tracker, log_z = logz.Tracker(ROWS, VALID, valid_weights=weights), model.exact_log_z()
    tracker.update(model)
    bound = np.average(model.mean_field_log_q(VALID), weights=weights) - log_z
    assert tracker.estimate().valid_likelihood == pytest.approx(bound, abs=0.05)
    assert tracker.history.attrs["tracked_likelihood"] == "mean-field bound"
    tracker.save(tmp_path / "tracker.nc")
    best = logz.Tracker.load(tmp_path / "tracker.nc").best()
    truth = np.average(enumerated_log_q(model, VALID), weights=weights) - log_z
    assert best.valid_likelihood == pytest.approx(truth, abs=0.05)


def test_a_run_with_no_setting_chooses_two_layers():
    with pytest.warns(UserWarning):
        run = logz.train(ROWS, model="dbm")
    model = logz.load_model(run)
    assert model.n_hidden == (32, 64)
    assert logz.score(model, VALID).attrs["mean"] > -2.8


def test_a_comparison_gives_a_verdict_against_an_annealed_likelihood():
    model = random_dbm(WIDE[0])
    even = logz.RBM(np.zeros((6, 1)), np.zeros(6), np.zeros(1))
    found = logz.compare(even, model, VALID)
    assert found.verdict.startswith("A is better")
    assert "B's likelihood is annealed" in found.verdict


@pytest.mark.parametrize("sizes", [[6, 10, 11], [6, 11, 10], [6, 5, 11, 5], *WIDE])
def test_only_an_annealed_likelihood_is_said_to_err_low(sizes):
    model, annealed = random_dbm(sizes), sizes in WIDE
    assert np.array_equal(*(model.log_q(VALID, seed=seed) for seed in (0, 1))) != annealed
    assert ("errs low" in logz.compare(random_dbm([6, 2, 2]), model, VALID).verdict) == annealed
    assert logz.score(model, VALID).attrs["lower_bound"] == annealed


def test_no_command_calls_an_exact_sum_annealed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("rows.npz", train=ROWS, valid=VALID)
    for line in (
        "train rows.npz --model dbm --hidden 3 --updates 4 --out run",
        "score run rows.npz --split valid",
        "evaluate run --data rows.npz",
    ):
        assert main(line.split()) == 0
    for text in capsys.readouterr().out, logz.report("run").read_text(encoding="utf-8"):
        assert "exact sums over each row" in text
        assert "a little low" not in text


def test_columns_are_matched_by_name_and_kept(tmp_path):
    plain, names = random_dbm([3, 2, 2, 2]), ["a", "b", "c"]
    logz.save_model(logz.DBM(plain.weights, plain.biases, columns=names), tmp_path / "m.nc")
    table = pd.DataFrame(states(3), columns=names)[names[::-1]]
    scores = logz.score(tmp_path / "m.nc", table, hidden=True)
    np.testing.assert_allclose(scores.log_likelihood, plain.log_q(states(3)) - plain.exact_log_z())
    assert list(scores)[1:] == [f"hidden_{n}" for n in range(6)]


def test_a_machine_cannot_be_changed():
    model = random_dbm([3, 2, 2])
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        with pytest.raises(ValueError, match="read-only"):
            each.weights[0][0] = 0
        with pytest.raises(AttributeError, match="cannot be changed"):
            each.weights = ()


@pytest.mark.parametrize("depth", ["3", "1", "99999999", "two"])
def test_a_file_with_the_wrong_depth_is_refused(depth, tmp_path):
    logz.save_model(random_dbm([3, 2, 2]), tmp_path / "m.nc")
    with pytest.raises(logz.InputError, match=r"hidden_layers|weights_3"):
        logz.load_model(xr.load_dataset(tmp_path / "m.nc").assign(hidden_layers=depth))


def test_a_sweep_can_vary_the_layers():
    grid = Grid({"n_hidden": [[4, 3], (4, 3, 2), 5]}, {"model": "dbm"})
    assert [cell.layers for cell in grid.cells] == [[4, 3], [4, 3, 2], [5, 5]]
    assert grid.coordinates()["n_hidden"][1].tolist() == ["4-3", "4-3-2", "5"]


W, B = [np.zeros((3, 2)), np.zeros((2, 4))], [np.zeros(3), np.zeros(2), np.zeros(4)]


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: logz.DBM(W[:1], B[:2]), "at least two"),
        (lambda: logz.DBM(W, B[:2]), "one more bias"),
        (lambda: logz.DBM([W[0], W[1].T], B), "weights_2 must be a matrix"),
        (lambda: logz.DBM(W, [*B[:2], B[2] * np.nan]), "bias_2 has NaN"),
        (lambda: logz.score(logz.DBM(W, B), [[2, 1, 1]]), "0 and 1"),
        (lambda: logz.sample(logz.DBM(W, B), beta=2), "cannot be tempered"),
        (lambda: logz.contacts(logz.DBM(W, B)), "has a bound"),
        (lambda: logz.DBM(W, B).move(states(3), None), "logz.sample"),
        (lambda: logz.train(ROWS, n_hidden=[4, 3]), "Several hidden layers need"),
        (lambda: logz.train(ROWS, model="dbm", n_hidden=[4, 0]), "n_hidden"),
        (lambda: logz.train(ROWS, VALID, model="dbm", sampler="cd"), "cd for this kind of"),
        (lambda: logz.train(ROWS, VALID, model="dbm", unlearn=True), "True for this kind of"),
        (lambda: logz.train(2 * ROWS - 1.0, model="dbm", visible="spin"), "has 0/1 units"),
        (lambda: logz.train(ROWS, VALID, init=random_dbm([6, 2, 4]), n_hidden=3), "layers 6-2-4"),
    ],
)
def test_bad_input_is_refused(attempt, words):
    with pytest.raises(logz.InputError, match=words):
        attempt()


def test_the_plain_path_starts_from_the_rows_of_its_own_round():
    """A resumed run has only those, so any other start would make it differ."""
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(100, 30), dtype=np.uint8)
    model = logz.load_model(
        logz.train(rows, model="dbm", n_hidden=[50, 30], updates=5, tracking=None)
    )
    backend, machine = families.compiled(model, rows)
    search = backend.search(backend.encode(rows), rng)
    for _ in range(2):
        found = search.explore(machine, 64, 0, search.rows[:0], False)
        reference = search.propose("plain", machine, found.states, 1000)[0].reference
        expected = machine.reference(search.rows).model.visible_bias
        np.testing.assert_allclose(reference.model.visible_bias, expected, atol=1e-6)
