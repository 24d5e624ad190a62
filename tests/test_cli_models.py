"""logz evaluate and logz sample."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cli_session import answer, command, log_q, parameters, refusal, splits, true_log_z
from scipy.special import expit

import logz
from logz.cli import evaluate
from logz.estimators import fixed_model as estimation

ROWS, MODEL = splits(), parameters()
EXAMPLE = Path(__file__).parents[1] / "data" / "five-modes.nc"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **ROWS)
    np.savez("model.npz", **MODEL)


def write_archive(models):
    with h5py.File("archive.h5", "w") as file:
        file["model_type"] = "BBRBM"
        for step, model in models.items():
            for name, array in zip(
                ("weight_matrix", "vbias", "hbias"), model.values(), strict=True
            ):
                file[f"update_{step}/params/{name}"] = array


def test_the_choices_are_the_librarys():
    assert set(evaluate.SCHEDULES) == set(estimation.SCHEDULES)


def test_every_split_is_scored_with_both_uncertainties():
    found = answer("evaluate model.npz --data data.npz")
    assert (found["method"], found["log_z_sd"], found["step"]) == ("exact", 0, None)
    assert found["log_z"] == pytest.approx(true_log_z(**MODEL))
    assert found["likelihood"].keys() == ROWS.keys()
    for split, rows in ROWS.items():
        values = log_q(rows, **MODEL) - true_log_z(**MODEL)
        error = values.std(ddof=1) / len(values) ** 0.5
        wanted = {"mean": values.mean(), "log_z_sd": 0, "sample_sd": error}
        assert found["likelihood"][split] == pytest.approx(wanted)
        assert f"{values.mean():.3f}" in command("evaluate model.npz --data data.npz").out
    only = answer("evaluate model.npz --data data.npz --split test")["likelihood"]
    assert only == {"test": found["likelihood"]["test"]}


def test_the_infinite_error_of_one_row_is_null():
    np.save("one.npy", ROWS["test"][:1])
    assert answer("evaluate model.npz --data one.npy")["likelihood"]["data"]["sample_sd"] is None


def test_the_flags_and_the_train_split_reach_the_samplers():
    flags = "--method ais --budget 3000 --schedule thesis --seed 5 --threads 1"
    found = answer(f"evaluate model.npz --data data.npz {flags}")
    rbm = logz.RBM(**MODEL)
    wanted = logz.estimate_log_z(rbm, ROWS["train"], "ais", 5, budget=3000, schedule="thesis")
    assert (found["log_z"], found["log_z_sd"]) == (wanted.log_z, wanted.sd)
    assert found["likelihood"]["test"]["log_z_sd"] == wanted.sd > 0


def test_models_that_cannot_be_used_are_refused():
    np.savez("wide.npz", **parameters(784, 500))
    assert "at most 32 units" in refusal("evaluate wide.npz --method exact")
    assert "has 8 columns, but 784" in refusal("evaluate wide.npz --data data.npz")


def test_an_archive_gives_a_curve_that_survives_a_diverged_checkpoint():
    models = {step: parameters(seed=step) for step in (1, 9, 10)}
    write_archive(models | {5: MODEL | {"hidden_bias": np.full(4, 1e9)}})
    found = answer("evaluate archive.h5 --data data.npz --out curve.nc")
    truth = [true_log_z(**models[1]), None, true_log_z(**models[9]), true_log_z(**models[10])]
    assert [each["log_z"] for each in found["checkpoints"]] == pytest.approx(truth)
    assert (found["step"], found["log_z"]) == (10, pytest.approx(truth[-1]))
    (warning,) = found["warnings"]
    assert warning.startswith("diverged") and warning.endswith("(update 5)")

    curve = xr.load_dataset("curve.nc")
    assert curve.step.values.tolist() == [1, 5, 9, 10]
    assert curve.test_likelihood.item(-1) == found["likelihood"]["test"]["mean"]
    assert all("long_name" in each.attrs for each in curve.variables.values())
    assert f"{truth[2]:.3f}" in command("evaluate archive.h5 --data data.npz").out
    assert answer("evaluate archive.h5 --step 9")["log_z"] == pytest.approx(truth[2])


def test_a_run_gives_its_recommended_model_or_that_of_a_step():
    run = logz.open_run(EXAMPLE)
    assert answer(f"evaluate '{EXAMPLE}'")["log_z"] == pytest.approx(run.best_log_z.item())
    found = answer(f"evaluate '{EXAMPLE}' --step 200")
    assert found["log_z"] == pytest.approx(logz.load_model(run, step=200).exact_log_z())


def test_the_curve_of_a_real_archive_without_enumeration(real_data):
    archive, rows = real_data / "models/rbms_mushrooms.h5", real_data / "mushrooms.npz"
    answer(f"evaluate '{archive}' --data '{rows}' --method combined --budget 100000 --out c.csv")
    curve, exact = pd.read_csv("c.csv"), pd.read_csv(real_data / "models/rbms_mushrooms_exact.csv")
    ours = curve[["step", "log_z", "train_likelihood", "valid_likelihood", "test_likelihood"]]
    np.testing.assert_allclose(ours, exact, rtol=0, atol=0.05)


@pytest.mark.parametrize(
    "line", ["evaluate absent.npz --out old.csv", "sample absent.npz --out old.csv"]
)
def test_the_output_is_checked_before_any_work(line):
    Path("old.csv").write_text("precious")
    assert "old.csv already exists" in refusal(line)
    assert Path("old.csv").read_text() == "precious"
    answer(line.replace("absent", "model") + " --overwrite")
    assert Path("old.csv").read_text() != "precious"


@pytest.mark.parametrize("name", ["new/samples.npy", "samples.NPZ", "samples.csv"])
def test_samples_follow_the_model_and_can_be_read_back(name):
    np.savez("free.npz", **MODEL | {"weights": np.zeros((8, 4))})
    found = answer(f"sample free.npz --count 2000 --sweeps 2 --data data.npz --out {name}")
    assert (found["log_z"], found["out"]) == (None, name)
    samples = logz.load_data(name)
    assert samples.shape == (2000, 8)
    np.testing.assert_allclose(samples.mean(axis=0), expit(MODEL["visible_bias"]), atol=0.045)


def test_samples_as_a_picture():
    answer("sample model.npz --count 6 --sweeps 2 --shape 2x4 --out samples.png")
    assert Path("samples.png").read_bytes().startswith(b"\x89PNG")
