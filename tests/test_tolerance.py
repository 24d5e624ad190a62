"""Working to a tolerance, and the routes that a model's history opens."""

import re

import numpy as np
import pytest
from cli_session import answer, refusal
from test_cli_models import write_archive
from test_estimation import joined, random_rbm
from training_tools import PARAMETERS, codes

import logz
from logz.samplers import plan
from logz.sampling.rounds import Estimator

PARTS = [random_rbm(16, 14, 2.0, seed) for seed in range(3)]
MODEL, TRUTH = joined(PARTS)
ROWS = np.random.default_rng(0).random((200, 48)) < np.random.default_rng(1).random((200, 1))
WIDE = {"n_hidden": 44, "updates": 300, "eval_every": 150, "learning_rate": 0.01}


def scaled(scale):
    return joined([logz.RBM(*(scale * getattr(p, name) for name in PARAMETERS)) for p in PARTS])


@pytest.fixture
def sweeps(monkeypatch):
    """The sweeps of each round that a fixed model gets, and of each addition to one."""
    spent, run, extend = [], Estimator.round, Estimator.extended

    def extended(estimator, last, count):
        spent.append(count * last.replicas[0].sweeps)
        return extend(estimator, last, count)

    monkeypatch.setattr(Estimator, "round", lambda *a, **k: spent.append(a[2]) or run(*a, **k))
    monkeypatch.setattr(Estimator, "extended", extended)
    return spent


def test_work_ends_soon_after_the_tolerance_is_met(sweeps):
    totals = []
    for wanted in 0.05, 0.005:
        found = logz.estimate_log_z(MODEL, tolerance=wanted)
        assert not found.warnings
        assert found.sd <= wanted
        assert abs(found.log_z - TRUTH) < 3 * found.sd
        totals.append(sum(sweeps) - sum(totals))
    assert found.sd > 0.5 * wanted
    assert totals[1] > 2 * totals[0]


def test_the_budget_that_a_warning_names_is_about_enough():
    named = []
    for seed in range(9):  # a short try measures its own sd only roughly
        short = logz.estimate_log_z(MODEL, tolerance=0.01, budget=200_000, seed=seed)
        (warning,) = short.warnings
        assert warning.code == "over-budget"
        assert short.sd > 0.01
        named.append(int(float(re.search(r"about (\S+)\.$", warning)[1])))
    budget = int(np.median(named))
    reached = [logz.estimate_log_z(MODEL, budget=budget, seed=seed).sd for seed in range(5)]
    assert np.median(reached) == pytest.approx(0.01, rel=0.3)


def test_a_tracker_meets_its_tolerance_for_both_models_and_in_the_audit():
    tracker = logz.Tracker(ROWS, tolerance=0.012)
    for step in range(0, 301, 100):
        rbm, truth = scaled(step / 300)
        tracker.update(rbm, step)
    live = tracker.estimate()
    assert abs(live.log_z - truth) < 3 * live.sd
    for found in live, tracker.estimate(averaged=True), tracker.best():
        assert found.sd <= 0.012
        assert not found.warnings


def test_a_tracker_and_a_run_say_when_their_budget_ends_first(monkeypatch):
    monkeypatch.setattr(plan, "_ASKED_BUDGET", 30_000)
    tracker = logz.Tracker(ROWS, tolerance=0.01)
    tracker.update(MODEL)
    assert codes(tracker.estimate()) == {"over-budget"}
    run = logz.train(ROWS, ROWS, tolerance=0.005, **WIDE | {"learning_rate": 0.03})
    assert codes(run) == {"over-budget"}
    assert run.best_log_z_sd <= 0.005


def test_a_run_meets_its_tolerance():
    run = logz.train(ROWS, ROWS, tolerance=0.004, **WIDE)
    refined = run.sel(step=run.eval_step)
    assert max(refined.log_z_sd.max(), refined.log_z_averaged_sd.max(), run.best_log_z_sd) <= 0.004
    assert not codes(run)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logz.estimate_log_z(MODEL, tolerance=0), "tolerance must be"),
        (lambda: logz.estimate_log_z(MODEL, tolerance=np.nan), "tolerance must be"),
        (lambda: logz.estimate_log_z(MODEL, None, "ais", tolerance=1), "not ais"),
        (lambda: logz.Tracker(ROWS, tolerance=-1), "tolerance must be"),
        (lambda: logz.train(ROWS, tolerance=0.1, tracking="paper"), "default tracking"),
    ],
)
def test_a_tolerance_that_cannot_be_worked_to_is_refused(call, message):
    with pytest.raises(logz.InputError, match=message):
        call()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide") / "run"
    logz.train(ROWS, ROWS, out=folder, **WIDE)
    return folder


def test_estimates_of_a_run_are_independent_of_each_other_and_of_its_audit(run):
    with logz.open_run(run) as stored:
        audit, sd = stored.best_log_z.item(), stored.best_log_z_sd.item()
        found = [logz.estimate_log_z(stored, ROWS, seed=n, budget=10_000) for n in range(12)]
    values, sds = np.array([(each.log_z, each.sd) for each in found]).T
    mean, precision = np.average(values, weights=sds**-2, returned=True)
    # Estimates that shared the audit would scatter far less than they say.
    assert 0.5 < np.sqrt(np.sum(((values - mean) / sds) ** 2) / 11) < 1.6
    assert abs(mean - audit) < 3 * np.sqrt(1 / precision + sd**2)
    same_seed = answer(f"evaluate {run} --budget 50000")  # the audit's own seed and budget
    assert same_seed["log_z"] != audit


def test_a_runs_checkpoints_are_a_second_route(run, monkeypatch):
    readings, tried = [], Estimator._tried

    def watched(self, name, route, sweeps):
        trial = tried(self, name, route, sweeps)
        if name == "checkpoints":
            assert len(route.proposal.path._models) >= 4  # with the reference and the model
            readings.append(trial.route.run(50_000, np.random.default_rng(0)))
        return trial

    monkeypatch.setattr(Estimator, "_tried", watched)
    alone = logz.estimate_log_z(logz.load_model(run), budget=200_000)
    assert not readings
    logz.estimate_log_z(run, ROWS, budget=200_000)
    assert readings[0].variance < 0.05**2
    assert abs(readings[0].log_z - alone.log_z) < 3 * np.hypot(
        readings[0].variance ** 0.5, alone.sd
    )


def test_an_archive_is_evaluated_as_a_trajectory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models, truths = zip(*(scaled(scale) for scale in np.linspace(0.9, 1, 8)), strict=True)
    write_archive({10 * n: {p: getattr(m, p) for p in PARAMETERS} for n, m in enumerate(models, 1)})
    curve = answer("evaluate archive.h5 --budget 30000")["checkpoints"]
    assert {each["method"] for each in curve} == {"trajectory"}
    errors = np.array([each["log_z"] for each in curve]) - truths
    sds = np.array([each["log_z_sd"] for each in curve])
    assert (abs(errors) < 3 * sds).all()

    close = answer("evaluate archive.h5 --tolerance 0.02")
    assert max(each["log_z_sd"] for each in close["checkpoints"]) <= 0.02
    assert "--tolerance needs" in refusal("evaluate archive.h5 --tolerance 1 --method ais")

    def first_variance():
        lines = [f"evaluate archive.h5 --budget 30000 --seed {seed}" for seed in range(5)]
        return np.median([answer(line)["checkpoints"][0]["log_z_sd"] for line in lines]) ** 2

    # Even the first model gains from those after it.
    among_eight = first_variance()
    write_archive({10 * n: {p: getattr(models[n - 1], p) for p in PARAMETERS} for n in (1, 2)})
    assert among_eight < 0.75 * first_variance()
