"""Files of format 3, as tests/format_3/make.py once wrote them, must open whole and go on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from test_format_1 import assert_whole

import logz

STORED = Path(__file__).parent / "format_3"
ROWS = {name: np.split(rows, [40]) for name, rows in dict(np.load(STORED / "rows.npz")).items()}
TOTALS = json.loads((STORED / "totals.json").read_text())
FAMILIES = {"rbm": logz.RBM, "pairwise": logz.Pairwise, "dbm": logz.DBM}
RUNS = {
    "rbm": "letters",
    "pairwise": "letters",
    "dbm": "binary",
    "rbm_stopped": "wide",
    "pairwise_stopped": "binary",
    "dbm_stopped": "binary",
}


def log_z_of(model):
    """Return the exact log Z; or of the wide RBM, whose weights are small, a plain weighting."""
    if not isinstance(model, logz.RBM) or model.n_hidden < 41:
        return model.exact_log_z()
    rng, chances = np.random.default_rng(0), np.clip(ROWS["wide"][0].mean(axis=0), 0.05, 0.95)
    states = rng.random((100_000, 41)) < chances
    log_weights = model.log_q(states) - np.log(np.where(states, chances, 1 - chances)).sum(axis=1)
    assert log_weights.std() < 1.5
    return np.logaddexp.reduce(log_weights) - np.log(len(states))


@pytest.mark.filterwarnings("ignore:still-improving", "ignore:overfitting")
@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_and_resumes(tmp_path, name):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert_whole(old := logz.open_run(folder).load(), name, TOTALS)
    status = "finished" if name in FAMILIES else "unfinished"
    assert (old.format_version, old.status) == (3, status)
    np.testing.assert_allclose(logz.filter_log(old).log_z, old.log_z, atol=0.05)

    run = logz.train(*ROWS[RUNS[name]], out=folder, resume=True, updates=60)
    assert run.step.values.tolist() == list(range(61))
    xr.testing.assert_identical(run.log_z[: old.sizes["step"]], old.log_z)
    truth = log_z_of(logz.load_model(folder / "final.nc"))
    assert run.log_z[-1] == pytest.approx(truth, abs=max(4 * float(run.log_z_sd[-1]), 0.1))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_model_opens_with_its_log_z_and_its_likelihood(name):
    path, stored = STORED / name / "model.nc", TOTALS[name]
    assert type(model := logz.load_model(path)) is FAMILIES[name]
    found = logz.score(path, ROWS[RUNS[name]][1]).attrs
    assert found["log_z"] == stored["best_log_z"][2]
    assert found["log_z"] == pytest.approx(model.exact_log_z())
    assert found["mean"] == pytest.approx(stored["best_valid_likelihood"][2])


@pytest.mark.parametrize("name", FAMILIES)
def test_a_tracker_opens_whole_and_goes_on(name):
    tracker = logz.Tracker.load(STORED / f"{name}_tracker.nc")
    assert_whole(history := tracker.history, f"{name}_tracker", TOTALS)
    np.testing.assert_allclose(logz.filter_log(history).log_z, history.log_z, atol=0.05)
    tracker.update(model := logz.load_model(STORED / name, step=40), 40)
    assert tracker.estimate().log_z == pytest.approx(model.exact_log_z(), abs=0.05)


def test_a_net_opens_whole():
    assert_whole((net := logz.load_model(STORED / "net")).history, "net", TOTALS)
    assert net.log_z == pytest.approx(net.layers[1].exact_log_z())


def test_a_filtered_log_opens_whole():
    assert_whole(logz.open_run(STORED / "log.nc"), "log", TOTALS)
