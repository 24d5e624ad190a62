"""Working to a tolerance, and the routes that a model's history opens."""

import re

import numpy as np
import pytest
from cli_session import answer, refusal
from test_cli_models import write_archive
from test_estimation import joined, random_rbm
from training_tools import PARAMETERS, codes

import logz
from logz.estimators import routes
from logz.samplers import plan

PARTS = [random_rbm(16, 14, 2.0, seed) for seed in range(3)]
MODEL, TRUTH = joined(PARTS)
ROWS = np.random.default_rng(0).random((200, 48)) < np.random.default_rng(1).random((200, 1))
WIDE = {"n_hidden": 44, "updates": 300, "eval_every": 150, "learning_rate": 0.01}


def scaled(scale):
    return joined([logz.RBM(*(scale * getattr(p, name) for name in PARAMETERS)) for p in PARTS])


@pytest.fixture
def sweeps(monkeypatch):
    """The sweeps of each replica that a fixed model gets."""
    spent, replicate = [], routes.replicate
    monkeypatch.setattr(routes, "replicate", lambda *a: spent.append(a[2]) or replicate(*a))
    return spent


def test_work_ends_soon_after_the_tolerance_is_met(sweeps):
    totals = []
    for wanted in 0.05, 0.01:
        found = logz.estimate_log_z(MODEL, tolerance=wanted)
        assert not found.warnings
        assert found.sd <= wanted
        assert abs(found.log_z - TRUTH) < 3 * found.sd
        totals.append(sum(sweeps) - sum(totals))
    assert found.sd > 0.5 * wanted
    assert totals[1] > 2 * totals[0]


def test_the_budget_that_a_warning_names_is_about_enough():
    short = logz.estimate_log_z(MODEL, tolerance=0.01, budget=200_000)
    (warning,) = short.warnings
    assert warning.code == "over-budget"
    assert short.sd > 0.02
    budget = int(float(re.search(r"about (\S+)\.$", warning)[1]))
    assert logz.estimate_log_z(MODEL, budget=budget).sd == pytest.approx(0.01, rel=0.3)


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


def test_evaluating_a_run_starts_from_its_audit(run):
    with logz.open_run(run) as stored:
        audit, sd = stored.best_log_z.item(), stored.best_log_z_sd.item()
    found, alone = (answer(f"evaluate {p} --budget 1000") for p in (run, run / "model.nc"))
    assert found["log_z_sd"] <= 1.05 * sd < alone["log_z_sd"] / 2
    assert found["log_z"] == pytest.approx(audit, abs=2 * sd)


def test_a_runs_checkpoints_are_a_second_route(run, monkeypatch):
    readings, trajectory = [], routes.Routes.trajectory

    def watched(self, checkpoints, sweeps):
        assert len(checkpoints) >= 2
        readings.append(trajectory(self, checkpoints, sweeps))
        return readings[-1]

    monkeypatch.setattr(routes.Routes, "trajectory", watched)
    logz.estimate_log_z(run, ROWS, budget=200_000)
    (reading,), alone = readings, logz.estimate_log_z(logz.load_model(run), budget=200_000)
    assert reading.variance < 0.05**2
    assert abs(reading.log_z - alone.log_z) < 3 * np.hypot(reading.variance**0.5, alone.sd)


def test_an_archive_is_evaluated_as_a_trajectory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models, truths = zip(*(scaled(scale) for scale in np.linspace(0.9, 1, 8)), strict=True)
    write_archive({10 * n: {p: getattr(m, p) for p in PARAMETERS} for n, m in enumerate(models, 1)})
    curve = answer("evaluate archive.h5 --budget 30000")["checkpoints"]
    assert {each["method"] for each in curve} == {"trajectory"}
    errors = np.array([each["log_z"] for each in curve]) - truths
    sds = np.array([each["log_z_sd"] for each in curve])
    assert (abs(errors) < 3 * sds).all()
    # Even the first model gains from those after it.
    alone = (answer(f"evaluate archive.h5 --step 10 --budget 30000 --seed {n}") for n in range(6))
    assert sds[0] ** 2 < 0.5 * np.mean([each["log_z_sd"] ** 2 for each in alone])

    close = answer("evaluate archive.h5 --tolerance 0.02")
    assert max(each["log_z_sd"] for each in close["checkpoints"]) <= 0.02
    assert "--tolerance needs" in refusal("evaluate archive.h5 --tolerance 1 --method ais")
