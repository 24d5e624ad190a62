"""Files of format 1, as tests/format_1/make.py once wrote them, must open whole and go on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from tiny_models import random_rbm
from training_tools import PARAMETERS, true_log_z

import logz
from logz.io.state import load_state, save_state

STORED = Path(__file__).parent / "format_1"
DATA = np.split(np.load(STORED / "rows.npy"), [40])
TOTALS = json.loads((STORED / "totals.json").read_text())


def assert_whole(dataset, name, totals=TOTALS):
    for variable, (dims, shape, total) in totals[name].items():
        found = dataset[variable]
        assert (found.dims, found.shape) == (tuple(dims), tuple(shape))
        assert np.nansum(found.values, dtype=float) == pytest.approx(total, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("name", ["finished", "unfinished"])
def test_a_run_opens_whole_and_resumes(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    old = logz.open_run(folder).load()
    assert (old.status, old.format_version) == (name, 1)
    assert_whole(old, name)
    assert logz.filter_log(old).sizes["step"] == old.sizes["step"]

    run = logz.train(*DATA, out=folder, resume=True, updates=60)
    assert run.step.values.tolist() == list(range(61))
    xr.testing.assert_identical(run.log_z[: old.sizes["step"]], old.log_z)
    assert run.best_step > 0
    truth = true_log_z(logz.load_model(folder / "final.nc"))
    assert run.log_z[-1] == pytest.approx(truth, abs=max(4 * float(run.log_z_sd[-1]), 0.1))


def test_a_model_opens():
    model, run = logz.load_model(STORED / "finished/model.nc"), logz.open_run(STORED / "finished")
    assert np.array_equal(model.weights, run.weights)
    assert true_log_z(model) == pytest.approx(TOTALS["finished"]["best_log_z"][2], abs=1e-6)


def test_a_tracker_opens_whole_and_goes_on():
    tracker = logz.Tracker.load(STORED / "tracker.nc")
    # Its last step is filtered afresh, by today's observers.
    assert set(TOTALS["tracker"]) <= set(tracker.history.variables)
    assert tracker.history.step.values.tolist() == [0, 20, 40]
    assert tracker.history.log_z.sum() == pytest.approx(TOTALS["tracker"]["log_z"][2], abs=0.05)
    tracker.update(logz.load_model(STORED / "finished/model.nc"))
    for estimate in tracker.estimate(), tracker.estimate(averaged=True), tracker.best():
        assert not estimate.warnings
        assert estimate.log_z == pytest.approx(true_log_z(estimate.model), abs=0.05)


def test_a_program_that_names_the_default_observers_goes_on(tmp_path):
    tracker = logz.Tracker.load(STORED / "tracker.nc", observers=logz.default_observers())
    assert "TrajectoryObserver" in tracker.history.observers
    folder, observers = (
        shutil.copytree(STORED / "finished", tmp_path / "a"),
        logz.default_observers(True),
    )
    run = logz.train(*DATA, out=folder, resume=True, updates=60, observers=observers)
    assert run.trajectory_step[-1] == 60


def test_a_tracker_goes_on_under_todays_tracking(tmp_path):
    tracker = logz.Tracker.load(STORED / "tracker.nc")
    start, end = tracker.estimate().model, random_rbm(*tracker.estimate().model.weights.shape, 0.5)
    for step in range(50, 241, 10):
        tracker.update(start.interpolate(end, (step - 40) / 200), step)
        if step == 120:
            tracker.save(tmp_path / "t.nc")
            tracker = logz.Tracker.load(tmp_path / "t.nc")
    named = [each["class"] for each in json.loads(tracker.history.observers)]
    assert sorted(named) == sorted(type(each).__name__ for each in logz.default_observers())
    for found in tracker.estimate(), tracker.estimate(averaged=True):
        assert found.sd < 0.02
        assert found.log_z == pytest.approx(true_log_z(found.model), abs=4 * found.sd + 1e-4)


def test_a_run_filters_to_its_log_z_before_and_after_it_is_extended(tmp_path):
    folder = shutil.copytree(STORED / "finished", tmp_path / "run")

    def assert_right(run, step):
        model = logz.RBM(*(run[f"final_{each}"].values for each in PARAMETERS))
        for found in run, logz.filter_log(run):
            found = found.sel(step=step)
            assert found.log_z_sd < 0.1
            assert abs(found.log_z - true_log_z(model)) < 4 * found.log_z_sd + 1e-4

    assert_right(old := logz.open_run(folder).load(), end := old.step[-1].item())
    run = logz.train(*DATA, out=folder, resume=True, updates=200)
    assert run.level_step[0] > end
    assert_right(run, 200)
    again = logz.filter_log(run)
    np.testing.assert_allclose(again.log_z[: end + 1], logz.filter_log(old).log_z, atol=1e-9)
    np.testing.assert_allclose(again.log_z, run.log_z, atol=0.05)


def test_state_under_an_unknown_name_is_not_dropped_silently(tmp_path):
    state = load_state(STORED / "tracker.nc", "tracker")
    state["monitor"]["recorder"]["generator"] = state["monitor"]["recorder"].pop("rng")
    save_state(state, tmp_path / "renamed.nc", "tracker")
    with pytest.raises(logz.InputError, match="lacks 'rng' and has 'generator'"):
        logz.Tracker.load(tmp_path / "renamed.nc")
