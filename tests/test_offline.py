import numpy as np
import pytest
import xarray as xr
from tiny_models import random_rbm, three_modes, train

import logz

PAPER = logz.AISObserver(), logz.BridgeObserver()
# The ladder gains a rung at updates 499 and 999; blocks and checkpoints fall elsewhere.
GROWING = {
    "rows": three_modes(width=60),
    "valid": three_modes(50, width=60, seed=1),
    "rungs": 2,
    "updates": 1100,
    "learning_rate": 0.03,
    "eval_every": 275,
    "checkpoint_every": 300,
}


@pytest.fixture(scope="module", params=["paper", "default"])
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param) / "run"
    run = train(out=folder, tracking=request.param, **GROWING).load()
    assert run.sizes["rung"] == 4
    return folder, run


def test_filtering_a_saved_log_gives_the_online_estimates(saved):
    folder, run = saved
    result = logz.filter_log(folder)
    assert {"log_z", "log_z_sd", "valid_likelihood", "warning"} <= set(result)
    xr.testing.assert_allclose(result, run[list(result)], rtol=0, atol=1e-6)


def test_smoothing_keeps_the_filtered_estimates_and_only_narrows_them(saved):
    _, run = saved
    result = logz.filter_log(run, smooth=True)
    np.testing.assert_allclose(result["log_z_filtered"], run["log_z"], 0, 1e-6)
    np.testing.assert_allclose(result["log_z"][-1], run["log_z"][-1], 0, 1e-6)
    assert (result["log_z_sd"] <= run["log_z_sd"] + 1e-6).all()
    assert result["log_z_sd"].mean() < run["log_z_sd"].mean()


@pytest.mark.parametrize("tracking", [None, "default"])
def test_a_log_filtered_with_the_papers_observers_equals_tracking_with_them(tracking):
    # This also shows that tracking leaves training alone.
    result = logz.filter_log(train(tracking=tracking), PAPER)
    np.testing.assert_allclose(result["log_z"], train(tracking="paper")["log_z"], 0, 1e-6)


@pytest.mark.parametrize("tracking", ["paper", "default"])
def test_the_same_seed_gives_the_same_run(tracking):
    first, again, other = (train(tracking=tracking, updates=100, seed=seed) for seed in (3, 3, 4))
    xr.testing.assert_identical(first, again)
    assert (first["log_z"] != other["log_z"])[1:].all()


def test_filtering_leaves_the_callers_observers_as_they_were():
    run = train(init=random_rbm(12, 4), updates=30)
    xr.testing.assert_identical(logz.filter_log(run, PAPER), logz.filter_log(run, PAPER))


@pytest.mark.parametrize(
    ("settings", "observer", "kind"),
    [
        ({}, logz.LevelObserver(), "level"),
        ({}, logz.TrajectoryObserver(), "trajectory"),
        ({"keep_models": False}, logz.ExactObserver(), "model"),
        ({"chain_log": False}, logz.BridgeObserver(), "ladder"),
        ({"sampler": "pcd", "tracking": "default"}, logz.AISObserver(), "ladder"),
    ],
)
def test_a_missing_kind_of_record_is_named(settings, observer, kind):
    run = train(updates=5, **settings)
    with pytest.raises(logz.InputError, match=f"{type(observer).__name__} needs '{kind}'"):
        logz.filter_log(run, [observer])


def test_without_a_chain_log_the_estimates_are_the_same():
    with_log, without = (train(updates=50, chain_log=on) for on in (True, False))
    xr.testing.assert_identical(with_log["log_z"], without["log_z"])
    assert "ladder_to_hotter" in with_log
    assert "ladder_to_hotter" not in without


def cut(run, *bounds):
    return run.sel({dim: slice(*bounds) for dim in run.dims if dim.endswith("step")})


@pytest.fixture(scope="module")
def short():
    return train(tracking="default", updates=120, eval_every=40)


@pytest.mark.parametrize("steps", [slice(80), slice(30, 80), slice(None, None, 7)])
def test_a_slice_of_the_steps_gives_those_steps(short, steps):
    part = short.sel(step=steps)
    xr.testing.assert_allclose(logz.filter_log(part)["log_z"], part["log_z"], rtol=0, atol=1e-6)


def test_axes_are_found_by_name_in_any_precision(short):
    wanted = logz.filter_log(short, PAPER)["log_z"]
    for same in short.transpose(..., "chain", "rung"), short.astype(float):
        xr.testing.assert_allclose(logz.filter_log(same, PAPER)["log_z"], wanted, 0, 1e-6)


@pytest.mark.parametrize(
    ("edit", "observers", "message"),
    [
        (lambda run: cut(run, 50, None), None, "start cannot be cut off"),
        (lambda run: cut(run, None, None, 10), PAPER, "no step can be left out"),
        (lambda run: cut(run, None, None, -1), PAPER, "out of order"),
        (lambda run: run.isel(rung=slice(3)), PAPER, "all its rungs"),
        (lambda run: run.isel(rung=[0, 2, 4]), PAPER, "all its rungs"),
        (lambda run: run.isel(chain=0), PAPER, "has the dimensions"),
        (lambda run: run.drop_vars("level_floor"), None, "lacks the variable level_floor"),
        (lambda run: run.drop_vars("level_step"), None, "level_step is missing"),
    ],
)
def test_an_edit_that_would_change_the_answer_is_refused(short, edit, observers, message):
    with pytest.raises(logz.InputError, match=message):
        logz.filter_log(edit(short), observers)


def test_things_that_are_no_run_are_refused(short):
    with pytest.raises(logz.InputError, match="a result of filtering"):
        logz.filter_log(logz.filter_log(short))
    for read in logz.open_run, logz.load_model:
        with pytest.raises(logz.InputError, match="not NoneType"):
            read(None)
