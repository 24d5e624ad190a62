"""Which column is which: by name wherever there are names, and by one index base in libsvm."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import tiny_models
import xarray as xr
from cli_session import QUICK, answer, command, log_q, parameters, refusal, true_log_z

import logz
from logz.io.data import load_splits

NAMES = ("q0", "q1", "q2", "q10", "q11", "größe")
ROWS = (np.random.default_rng(0).random((40, 6)) < np.linspace(0.1, 0.9, 6)).astype("u1")
FRAME = pd.DataFrame(ROWS, columns=NAMES)
MOVED = FRAME[[*NAMES[2:], *NAMES[:2]]]  # not its own inverse
ARRAYS = parameters(6, 3)
MODEL = logz.RBM(**ARRAYS, columns=NAMES)
UNTRACKED = {"updates": 20, "tracking": None, "sampler": "pcd"}


def likelihood(arrays, rows=ROWS):
    return log_q(rows, **arrays).mean() - true_log_z(**arrays)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_csv(frame, encoding="utf-8"):
    frame.to_csv("rows.csv", index=False, encoding=encoding)
    return logz.load_data("rows.csv")


def from_netcdf(frame):
    coords = {"item": list(frame.columns)}
    xr.Dataset({"x": (("item", "example"), frame.to_numpy().T)}, coords).to_netcdf("rows.nc")
    return logz.load_data("rows.nc")


TABLES = {
    "DataFrame": lambda: MOVED,
    "other case": lambda: MOVED.rename(columns=lambda name: f" {name.title()}"),
    "DataArray": lambda: xr.DataArray(MOVED),
    "CSV": lambda: from_csv(MOVED),
    "CSV of Windows": lambda: from_csv(MOVED, "cp1252"),
    "netCDF": lambda: from_netcdf(MOVED),
    "copies": lambda: pickle.loads(pickle.dumps(from_csv(MOVED)[np.arange(40)].copy())).astype("f"),
    "deep copy": lambda: copy.deepcopy(from_csv(MOVED)),
    "no names": lambda: ROWS,
    "default names": lambda: pd.DataFrame(ROWS),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_model_matches_rows_by_name(kind):
    table = TABLES[kind]()
    np.testing.assert_allclose(MODEL.log_q(table), log_q(ROWS, **ARRAYS))
    np.testing.assert_array_equal(
        MODEL.hidden_probabilities(table), MODEL.hidden_probabilities(ROWS)
    )
    found = logz.estimate_log_z(MODEL, table).likelihood(table)
    assert found.mean == pytest.approx(likelihood(ARRAYS))


def test_rows_forget_their_names_when_columns_may_have_moved():
    rows = from_csv(FRAME)
    assert rows.columns == rows[:5].columns == NAMES
    for changed in rows[:, ::-1], np.roll(rows, 1, axis=1), rows.take([1, 0], axis=1), rows.T:
        assert getattr(changed, "columns", None) is None
    assert type(rows.sum()) is np.uint64


def test_other_columns_are_named():
    with pytest.warns(UserWarning, match="left out the column 'remark'"):
        np.testing.assert_allclose(MODEL.log_q(MOVED.assign(remark="x")), log_q(ROWS, **ARRAYS))
    with pytest.raises(logz.InputError, match=r"lacks the column 'q11'.* 'label' instead"):
        MODEL.log_q(FRAME.rename(columns={"q11": "label"}))
    with pytest.raises(logz.InputError, match="'q0' is repeated"):
        MODEL.log_q(FRAME[[*NAMES, "q0"]])
    with pytest.raises(logz.InputError, match="list of 6 names"):
        logz.RBM(**ARRAYS, columns="abcdef")


def test_names_are_saved_with_a_model():
    logz.save_model(MODEL, "a.nc")
    np.savez("a.npz", **ARRAYS, columns=NAMES)
    dataset = xr.load_dataset("a.nc")
    for source in "a.nc", "a.npz", dataset, dataset.drop_attrs():
        assert logz.load_model(source).columns == NAMES


def test_a_run_matches_its_held_out_rows_and_names_all_its_models():
    run = tiny_models.train(FRAME, valid=MOVED, test=from_csv(MOVED), out="run", updates=20)
    right = likelihood(logz.load_model(run).parameters())
    assert run.best_valid_likelihood == pytest.approx(right, abs=1e-4)
    assert run.best_test_likelihood == pytest.approx(right, abs=1e-4)
    for source in run, "run", "run/run.nc", "run/final.nc", "run/averaged.nc":
        assert logz.load_model(source).columns == NAMES
    assert logz.load_model("run", step=20).columns == NAMES


def test_batches_a_first_model_and_a_resumed_run_are_matched():
    def weights(rows, **options):
        run = logz.train(rows, **UNTRACKED | options)
        return logz.load_model(run).columns, run.weights.values.tolist()

    assert weights(iter([FRAME, MOVED] * 10)) == (NAMES, weights(iter([ROWS] * 20))[1])
    assert weights(MOVED, init=MODEL) == weights(ROWS, init=MODEL)
    weights(FRAME, out="run", updates=10, decay_after=100)
    assert weights(MOVED, out="run", resume=True) == weights(FRAME, decay_after=100)


@pytest.mark.parametrize(("rows", "columns"), [(FRAME, None), (MOVED, NAMES)])
def test_a_tracker_matches_by_name(rows, columns):
    tracker = logz.Tracker(rows, FRAME[list(NAMES[::-1])], observers=[logz.ExactObserver()])
    tracker.save("new.nc")
    tracker = logz.Tracker.load("new.nc")
    tracker.update(logz.RBM(**ARRAYS, columns=columns))
    tracker.save("started.nc")
    for each in tracker, logz.Tracker.load("started.nc"):
        found = each.estimate()
        assert found.train_likelihood == pytest.approx(likelihood(ARRAYS), abs=1e-4)
        assert found.valid_likelihood == pytest.approx(likelihood(ARRAYS), abs=1e-4)
        assert found.model.columns == each.best().model.columns == NAMES
        with pytest.raises(logz.InputError, match=r"'größe' where .* 'q0'"):
            each.update(logz.RBM(**ARRAYS, columns=NAMES[::-1]))


def test_a_sweep_matches_by_name(no_cluster):
    quick = {"n_hidden": 3, "updates": 20, "sampler": "pcd"}
    ranking = logz.sweep(FRAME, MOVED, {"seed": [0]}, test=MOVED, out="sweep", **quick)
    right = likelihood(logz.load_model(ranking).parameters())
    assert ranking.best_valid_likelihood == pytest.approx(right, abs=1e-4)
    assert ranking.best_test_likelihood == pytest.approx(right, abs=1e-4)
    for source in ranking, "sweep", Path("sweep", ranking.folder.item()):
        assert logz.load_model(source).columns == NAMES


def test_scikit_learn_passes_on_its_names():
    networks = pytest.importorskip("sklearn.neural_network")
    fitted = networks.BernoulliRBM(2, n_iter=1, random_state=0).fit(FRAME)
    assert logz.RBM.from_sklearn(fitted).columns == NAMES


def test_commands_match_by_name():
    FRAME.assign(label=1).to_csv("train.csv", index=False)
    MOVED.assign(label=0)[["label", *MOVED]].to_csv("valid.csv", index_label="id")
    MOVED.to_csv("test.csv", index=False)
    line = f"train train.csv --drop-column label {QUICK} --out run"
    trained = answer(f"{line} --valid valid.csv --test test.csv")["likelihood"]
    right = likelihood(logz.load_model("run").parameters())
    found = [trained["valid"], trained["test"], answer("evaluate run --data test.csv")]
    found[2] = found[2]["likelihood"]["data"]
    assert [each["mean"] for each in found] == pytest.approx([right] * 3, abs=1e-4)
    FRAME.rename(columns={"q11": "age"}).to_csv("other.csv", index=False)
    for words in f"{line}2 --valid other.csv", "evaluate run --data other.csv":
        message = refusal(words)
        assert "'q11'" in message and "'age'" in message and "remove the header" in message


def write_libsvm(path, rows, base):
    lines = ("1 " + " ".join(f"{n + base}:1" for n in np.flatnonzero(row)) for row in rows)
    Path(path).write_text("\n".join(lines))


@pytest.mark.parametrize("shows_it", ["train", "valid"])
def test_libsvm_files_of_one_job_share_their_base(shows_it):
    rows = {role: ROWS * (np.arange(6) > 0) for role in ("train", "valid")} | {shows_it: ROWS}
    for role, each in rows.items():
        write_libsvm(role, each, 0)
    np.testing.assert_equal(load_splits("train", held_out={"valid": "valid"}, width=6), rows)


@pytest.mark.parametrize("base", [0, 1])
def test_a_base_that_would_shift_the_columns_is_not_guessed(base):
    rows = ROWS * [0, 1, 1, 1, 1, 0]
    write_libsvm("rows.svm", rows, base)
    logz.save_model(MODEL, "a.nc")
    assert "pass --index-base 0" in refusal("evaluate a.nc --data rows.svm")
    line = f"evaluate a.nc --data rows.svm --index-base {base}"
    assert command(line).err == ""
    assert answer(line)["likelihood"]["data"]["mean"] == pytest.approx(likelihood(ARRAYS, rows))


def test_matlab_images_in_either_order():
    images = ROWS.reshape(40, 2, 3)
    scipy.io.savemat("a.mat", {"images": np.moveaxis(images, 0, -1)})
    with pytest.raises(logz.InputError, match=r"row by row.*pixel_order='columns'"):
        logz.load_data("a.mat", width=6)
    np.testing.assert_array_equal(logz.load_data("a.mat", width=6, pixel_order="rows"), ROWS)
    by_columns = [image.ravel(order="F") for image in images]  # MATLAB's image(:)
    np.testing.assert_array_equal(
        logz.load_data("a.mat", width=6, pixel_order="columns"), by_columns
    )
