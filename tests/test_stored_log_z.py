"""A stored log Z serves only the parameters that it was measured on."""

import gc
import shutil
from pathlib import Path

import pytest
import xarray as xr
from cli_session import answer
from scipy.special import logsumexp
from tiny_models import log_joint, random_rbm, three_modes

import logz
from logz.estimators.scoring import estimate_for
from logz.io.files import read_dataset, write_dataset

ROWS, TESTS = three_modes(60, 6), Path(__file__).parent
QUICK = {"n_hidden": 3, "updates": 20, "sampler": "pcd"}


def stored_log_z(model):
    """Return the log Z that `score` uses, and whether it was the stored one."""
    found = estimate_for(model, None, {})
    return found.log_z, found.method == "stored"


def truth(model):
    return pytest.approx(logsumexp(log_joint(getattr(model, "layers", [model])[-1])), abs=1e-5)


def edit(path, name):
    """Change a parameter with xarray, in memory and in the file."""
    edited = xr.load_dataset(path)
    edited[name] = edited[name] + 1
    edited.to_netcdf(path)
    return edited


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_run():
    run = logz.train(ROWS, out="run", **QUICK).load()
    for source in run, "run", "run/run.nc":
        assert stored_log_z(source) == (run.best_log_z, True)
    shutil.copy("run/run.nc", "copy.nc")
    for source in edit("copy.nc", "weights"), "copy.nc", run.assign(weights=run.weights + 1):
        model = logz.load_model(source)
        assert stored_log_z(source) == (truth(model), False)
        found = logz.estimate_log_z(source, method="combined", budget=5000)
        assert found.log_z == pytest.approx(model.exact_log_z(), abs=1e-3)
        assert not found.warnings
    assert answer("report copy.nc")["log_z"] != run.best_log_z


def test_a_run_that_was_only_saved_again_keeps_its_log_z():
    (run := logz.train(ROWS, **QUICK)).to_netcdf("again.nc")
    assert stored_log_z("again.nc") == (run.best_log_z, True)


def test_a_net():
    logz.save_model(logz.estimate_log_z(logz.DBN([random_rbm(6, 4), random_rbm(4, 3)])), "net.nc")
    edit("net.nc", "layer0_visible_bias")  # which leaves the top's log Z as it was
    assert stored_log_z("net.nc") == (truth(logz.load_model("net.nc")), True)
    edit("net.nc", "layer1_hidden_bias")
    net = logz.load_model("net.nc")
    assert stored_log_z("net.nc") == (truth(net), False)
    with pytest.raises(AttributeError):
        net.layers = net.layers[::-1]


def test_a_sweep_and_its_stored_results():
    def sweep():
        return logz.sweep(ROWS, ROWS, {"seed": [0, 1]}, out="sweep", workers=1, **QUICK)

    first = sweep()
    assert stored_log_z(first) == (first.best_log_z, True)
    edited = first.assign(weights=first.weights + 1)
    assert stored_log_z(edited) == (truth(logz.load_model(edited)), False)
    for result in Path("sweep/results").glob("*.nc"):
        edit(result, "visible_bias")
    xr.testing.assert_equal(sweep(), first)


@pytest.mark.parametrize("name", ["format_1/finished", "format_2/potts", "format_2/real"])
def test_an_older_run_is_trusted_only_while_it_is_sealed(name):
    folder = shutil.copytree(TESTS / name, "run")
    run = logz.open_run(folder).load()
    for source in run, "run/run.nc":
        assert stored_log_z(source) == (run.best_log_z, True)
    shutil.copy("run/run.nc", "copy.nc")
    moved = run.assign(hidden_bias=run.hidden_bias + 1)
    for source in edit("copy.nc", "hidden_bias"), "copy.nc", moved:
        assert stored_log_z(source) == (logz.load_model(source).exact_log_z(), False)


def test_a_run_that_was_saved_again_can_be_opened_while_it_is_open():
    xr.load_dataset(TESTS / "format_2/potts/run.nc").to_netcdf("copy.nc")
    first = logz.open_run("copy.nc").load()
    for _ in range(3):
        xr.testing.assert_identical(logz.open_run("copy.nc"), first)
        gc.collect()


def test_an_older_net_is_trusted_only_while_it_is_sealed():
    shutil.copy(TESTS / "format_2/net/model.nc", "net.nc")
    assert stored_log_z("net.nc") == (truth(logz.load_model("net.nc")), True)
    edit("net.nc", "layer1_visible_bias")
    assert stored_log_z("net.nc") == (truth(logz.load_model("net.nc")), False)


def test_an_older_sweep_is_trusted_only_while_it_is_sealed():
    summary = xr.load_dataset(TESTS / "format_1/finished/run.nc")
    write_dataset(
        summary[["weights", "visible_bias", "hidden_bias", "best_log_z", "best_log_z_sd"]],
        "s.nc",
        "sweep",
    )
    assert stored_log_z(read_dataset("s.nc")) == (summary.best_log_z, True)
    edit("s.nc", "weights")
    old = read_dataset("s.nc")
    assert stored_log_z(old) == (truth(logz.load_model(old)), False)
