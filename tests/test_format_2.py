"""Files of format 2, as tests/format_2/make.py once wrote them, must open whole and go on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from test_format_1 import assert_whole

import logz
from logz.training import resuming

STORED = Path(__file__).parent / "format_2"
ROWS = dict(np.load(STORED / "rows.npz"))
TOTALS = json.loads((STORED / "totals.json").read_text())


@pytest.mark.filterwarnings("ignore:still-improving", "ignore:overfitting")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("potts", {"rows": ROWS["potts"], "row_weights": np.arange(60.0)}),
        ("real", {"rows": ROWS["real"]}),
        ("tuned", {"rows": ROWS["tuned"][:40], "valid": ROWS["tuned"][40:]}),
    ],
)
def test_a_run_opens_whole_and_resumes(tmp_path, name, options):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert_whole(old := logz.open_run(folder).load(), name, TOTALS)
    np.testing.assert_allclose(logz.filter_log(old).log_z, old.log_z, atol=0.05)
    run = logz.train(out=folder, resume=True, updates=80, **options)
    truth = logz.load_model(folder / "final.nc").exact_log_z()
    assert run.step[-1] == 80
    assert run.log_z[-1] == pytest.approx(truth, abs=max(4 * float(run.log_z_sd[-1]), 0.3))


def test_only_a_run_without_weights_is_known_to_have_had_no_sequence_weights():
    assert resuming.stored(STORED / "real")["settings"]["sequence_weights"] is False
    assert resuming.stored(STORED / "potts")["settings"]["sequence_weights"] is None


def test_a_model_opens_with_its_log_z():
    found = logz.score(STORED / "potts/model.nc", ROWS["potts"]).attrs
    assert found["log_z"] == TOTALS["potts"]["best_log_z"][2]
    assert logz.load_model(STORED / "potts/model.nc").exact_log_z() == pytest.approx(found["log_z"])


def test_a_net_opens_whole():
    assert_whole((net := logz.load_model(STORED / "net")).history, "net", TOTALS)
    assert net.log_z == pytest.approx(net.layers[1].exact_log_z())


def test_a_tracker_opens_whole_and_goes_on():
    assert_whole((tracker := logz.Tracker.load(STORED / "tracker.nc")).history, "tracker", TOTALS)
    tracker.update(model := tracker.estimate().model)
    assert tracker.estimate().log_z == pytest.approx(model.exact_log_z(), abs=0.05)
