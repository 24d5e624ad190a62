import os
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
from scipy.special import logsumexp

from logz.diagnostics import InputError, StoreError
from logz.io.files import write_dataset
from logz.io.models import load_checkpoints, load_model, save_model
from logz.models.rbm.model import RBM


def parameters(visible=4, hidden=3, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(dtype) for shape in ((visible, hidden), visible, hidden)]


def assert_is(rbm, arrays):
    for found, expected in zip(
        (rbm.weights, rbm.visible_bias, rbm.hidden_bias), arrays, strict=True
    ):
        np.testing.assert_array_equal(found, expected, strict=True)


def archive(path, steps, model_type="BBRBM"):
    with h5py.File(path, "a") as file:
        file["model_type"] = model_type
        for step in steps:
            arrays = parameters(3, 3, "float32", step)
            for name, array in zip(("weight_matrix", "vbias", "hbias"), arrays, strict=True):
                file[f"update_{step}/params/{name}"] = array
    return path


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(4, 3), (3, 3), (1, 1)])
def test_a_saved_model_comes_back_exactly(tmp_path, shape, dtype):
    arrays, path = parameters(*shape, dtype), tmp_path / "model.nc"
    save_model(RBM(*arrays), path)
    assert_is(load_model(path), arrays)
    assert_is(load_model(tmp_path), arrays)
    assert list(load_checkpoints(path)) == [0]
    assert xr.load_dataset(path).weights.dims == ("visible", "hidden")


def test_our_own_files_are_guarded(tmp_path):
    rbm, path = RBM(*parameters()), tmp_path / "model.nc"
    with pytest.raises(InputError, match=r"no model\.nc"):
        load_model(tmp_path)
    save_model(rbm, path)
    with pytest.raises(InputError, match="already exists"):
        save_model(rbm, path)
    with pytest.raises(InputError, match="one model"):
        load_model(path, step=5)
    weights = rbm.weights.tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))
    with pytest.raises(StoreError, match=r"model\.nc is damaged"):
        load_model(path)
    write_dataset(xr.Dataset(), path, "segment", overwrite=True)
    with pytest.raises(InputError, match="segment file, not a model"):
        load_model(path)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_dimension_names_orient_a_square_netcdf_model(tmp_path, form):
    w, b, c = arrays = parameters(3, 3)
    model = {"weights": (("j", "i"), w.T), "visible_bias": ("i", b), "hidden_bias": ("j", c)}
    xr.Dataset(model).to_netcdf(tmp_path / "a.nc", format=form)
    assert_is(load_model(tmp_path / "a.nc"), arrays)


@pytest.mark.parametrize(
    ("names", "hidden", "transposed"),
    [
        ("W b c", 3, False),
        ("W b c", 3, True),
        ("w a b", 3, False),
        ("weights visible_bias hidden_bias", 3, False),
        ("components_ intercept_visible_ intercept_hidden_", 4, True),
        ("vishid visbiases hidbiases", 4, False),
    ],
)
def test_npz_is_oriented_by_shapes_or_names(tmp_path, names, hidden, transposed):
    w, b, c = arrays = parameters(4, hidden)
    stored = dict(zip(names.split(), (w.T if transposed else w, b[None], c[:, None]), strict=True))
    np.savez_compressed(tmp_path / "a.npz", **stored, notes=np.array([{}]))
    assert_is(load_model(tmp_path / "a.npz"), arrays)


W, B, C = parameters()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"W": W[:3], "b": C, "c": C}, "square"),
        ({"W": W, "b": B, "c": B}, "clash"),
        ({"W": W, "b": B.reshape(2, 2), "c": C}, "clash"),
        ({"vishid": W.T, "visbiases": B, "hidbiases": C}, "clash"),
        ({"W": W, "a": B, "b": B, "c": C}, "more than one way"),
        ({"train": W}, r"no model among its arrays \(train\)"),
        ({"W": W * np.nan, "b": B, "c": C}, "NaN|finite"),
        ({"W": W * 1j, "b": B, "c": C}, "real numbers"),
        ({"W": W.astype(object), "b": B, "c": C}, "unpickled"),
    ],
)
def test_a_doubtful_npz_is_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=rf"a\.npz.*({message})"):
        load_model(tmp_path / "a.npz")


@pytest.mark.parametrize("hidden", [1, 3, 4])
def test_both_matlab_formats(tmp_path, hidden):
    w, b, c = arrays = parameters(4, hidden)
    variables = {"vishid": w, "visbiases": b[None], "hidbiases": c[None]}
    scipy.io.savemat(tmp_path / "5.mat", variables | {"note": "x"}, do_compression=True)
    with h5py.File(tmp_path / "7.mat", "w", userblock_size=512) as file:
        file.update({name: array.T for name, array in variables.items()})
    with open(tmp_path / "7.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_is(load_model(tmp_path / "5.mat"), arrays)
    assert_is(load_model(tmp_path / "7.mat"), arrays)


def test_pickles_are_refused(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(parameters()))
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as file:
        file.write(tmp_path / "a.pkl", "a/data.pkl")
    for name in "a.pkl", "a.pt":
        with pytest.raises(InputError, match="Nothing is ever unpickled"):
            load_model(tmp_path / name)


def test_oversize_arrays_are_refused_from_their_headers(tmp_path):
    shapes = {"vishid": (10**6, 10**6), "visbiases": (10**6,), "hidbiases": (10**6,)}
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as npz, h5py.File(tmp_path / "a.h5", "w") as hdf:
        for name, shape in shapes.items():
            hdf.create_dataset(name, shape, "f8", chunks=True)
            with npz.open(f"{name}.npy", "w") as member:
                header = {"descr": "<f8", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(member, header)
    for name in "a.npz", "a.h5":
        with pytest.raises(InputError, match="the limit is"):
            load_model(tmp_path / name)


def test_truncated_files_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", W=W, b=B, c=C)
    scipy.io.savemat(tmp_path / "a.mat", {"b": B, "c": C, "W": W})
    xr.Dataset({"W": (("v", "h"), W), "b": ("v", B), "c": ("h", C)}).to_netcdf(
        tmp_path / "a.nc", format="NETCDF3_CLASSIC"
    )
    archive(tmp_path / "a.h5", [1])
    for path in list(tmp_path.iterdir()):
        path.write_bytes(path.read_bytes()[:-9])
        with pytest.raises((InputError, StoreError), match=path.name):
            load_model(path)


def test_an_archive_is_read_in_numeric_order(tmp_path):
    path = archive(tmp_path / "a.h5", [1, 10, 9])
    models = load_checkpoints(path)
    assert list(models) == [1, 9, 10]
    for step, rbm in [*models.items(), (10, load_model(path)), (9, load_model(path, step=9))]:
        assert_is(rbm, parameters(3, 3, "float32", step))
    with pytest.raises(InputError, match=r"no checkpoint at step 8.*\[1, 9, 10\]"):
        load_model(path, step=8)


def test_other_units_are_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"BGRBM.*samples another model"):
        load_model(archive(tmp_path / "a.h5", [1], "BGRBM"))


@pytest.mark.parametrize("declared", [False, True])
def test_a_half_written_last_checkpoint_is_left_out(tmp_path, declared):
    path = archive(tmp_path / "a.h5", [1, 2, 3])
    with h5py.File(path, "a") as file:
        del file["update_3/params/hbias"]
        if declared:
            file.create_dataset("update_3/params/hbias", (3,), "f4")
    with pytest.warns(UserWarning, match="step 3"):
        assert list(load_checkpoints(path)) == [1, 2]
    with pytest.raises(InputError, match="step 3 is incomplete"):
        load_model(path, step=3)


TRAINER = """
import sys, h5py
for line in sys.stdin:
    with h5py.File(sys.argv[1], "a") as file:
        file.copy("update_1", line.strip())
        file.flush()
        print("holding", flush=True)
        input()
    print("closed", flush=True)
"""


def test_reading_neither_needs_nor_takes_the_trainers_lock(tmp_path, monkeypatch):
    path, read = archive(tmp_path / "a.h5", [1]), h5py.Dataset.__getitem__
    command = [sys.executable, "-c", TRAINER, path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as trainer:

        def tell(line):
            print(line, file=trainer.stdin, flush=True)
            return trainer.stdout.readline().strip()

        def save_during_a_read(*arguments, **options):
            monkeypatch.undo()
            replies.extend([tell("update_3"), tell("")])
            return read(*arguments, **options)

        replies = [tell("update_2")]
        assert list(load_checkpoints(path)) == [1, 2]
        replies.append(tell(""))
        monkeypatch.setattr(h5py.Dataset, "__getitem__", save_during_a_read)
        assert_is(load_model(path), parameters(3, 3, "float32", 1))
    assert (replies, trainer.returncode) == (["holding", "closed"] * 2, 0)
    assert list(load_checkpoints(path)) == [1, 2, 3]


def test_published_models(real_data):
    folder = real_data / "models"
    rbm = load_model(folder / "mnistvh.mat")
    hidden = (np.arange(2**15)[:, None] >> np.arange(15)) & 1
    log_q = [
        h @ rbm.hidden_bias + np.logaddexp(0, h @ rbm.weights.T + rbm.visible_bias).sum(axis=1)
        for h in np.split(hidden, 32)
    ]
    assert logsumexp(log_q) == pytest.approx(215.138405525, abs=1e-8)
    assert load_model(folder / "mnistvh_CD25.mat").weights.shape == (784, 500)
    assert load_model(folder / "sklearn_mushrooms_epoch200.npz").weights.shape == (112, 20)
    assert list(load_checkpoints(folder / "rbms_mushrooms.h5")) == [1, *range(1000, 10001, 1000)]


@pytest.mark.skipif(os.sep != "/", reason="a backslash separates folders here")
def test_a_backslash_in_a_path_is_named(tmp_path):
    with pytest.raises(InputError, match="backslash"):
        save_model(RBM(*parameters()), tmp_path / "a\\b" / "model.nc")
    assert not list(tmp_path.iterdir())
