"""A model file is understood whole, or refused."""

import itertools
import json
import warnings

import h5py
import netCDF4
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
import xarray as xr
from cli_session import answer, command, parameters, refusal, true_log_z
from scipy.special import logsumexp

import logz
from logz import InputError, load_model
from logz.models.rbm.model import AXES

ARRAYS = parameters(5, 3)
W, B, C = ARRAYS.values()
LOG_Z = true_log_z(**ARRAYS)
SPINS = np.random.default_rng(0).choice([-1, 1], (20, 5))


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_hdf5(path, arrays, **attrs):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attrs)


def as_dataset(arrays):
    return xr.Dataset(
        {
            name: (AXES.get(name, f"{name}_axis" * np.ndim(values)).split(), values)
            for name, values in arrays.items()
        }
    )


WRITERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "a.mat": scipy.io.savemat,
    "a.h5": write_hdf5,
    "groups.h5": lambda path, arrays: write_hdf5(path, {f"rbm/{k}": v for k, v in arrays.items()}),
    "a.nc": lambda path, arrays: as_dataset(arrays).to_netcdf(path),
    "a.safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_harmless_extras_load(name):
    extras = {"log_z": np.array(1.5), "epoch": np.array(3), "train_loss": np.ones(4)}
    WRITERS[name](name, ARRAYS | extras)
    assert load_model(name).exact_log_z() == pytest.approx(LOG_Z)


@pytest.mark.parametrize("name", WRITERS)
def test_other_arrays_are_named_and_the_remedy_works(name):
    WRITERS[name](name, ARRAYS | {"ov": B / 9, "sigma": np.array(2.0)})
    message = refusal(f"evaluate {name}")
    assert "ov" in message and "sigma" in message and message.count(name) == 1
    remedy = message.partition(" pass ")[2].rstrip(".")
    assert answer(f"evaluate {name} {remedy}")["log_z"] == pytest.approx(LOG_Z)


def test_a_dataset_is_understood_whole_too():
    dataset = as_dataset(ARRAYS | {"offset": B})
    with pytest.raises(InputError, match="ignore_arrays='offset'"):
        load_model(dataset)
    assert load_model(dataset, ignore_arrays=["offset"]).exact_log_z() == pytest.approx(LOG_Z)


@pytest.mark.parametrize(
    "attrs",
    [{"visible_type": "Gaussian"}, {"model_type": "IIRBM"}, {"units": "spin"}, {"sigma": 2}],
)
def test_attributes_that_make_it_another_model(attrs):
    write_hdf5("a.h5", ARRAYS, **attrs)
    with pytest.raises(InputError, match=f"ignore_arrays='{next(iter(attrs))}'"):
        load_model("a.h5")
    load_model("a.h5", ignore_arrays=list(attrs))


@pytest.mark.parametrize("mark", ["missing_value", "_FillValue", None])
def test_a_missing_weight_is_no_number(mark):
    gap = np.arange(15).reshape(5, 3) == 7
    value = -999.0 if mark else netCDF4.default_fillvals["f8"]
    dataset = as_dataset(ARRAYS | {"weights": np.where(gap, value, W)})
    dataset.weights.encoding = {"_FillValue": None} | ({mark: value} if mark else {})
    dataset.to_netcdf("a.nc")
    with pytest.raises(InputError, match=r"weights\[2, 1\] is NaN, or is marked as missing"):
        load_model("a.nc")


def likelihood_of_spins(visible, hidden):
    """Return the mean log-likelihood of `SPINS`, were the units of these kinds."""
    values = {"binary": [0, 1], "spin": [-1, 1]}
    v, h = (
        np.array(list(itertools.product(values[k], repeat=n)))
        for k, n in zip((visible, hidden), W.shape, strict=True)
    )

    def log_q(rows):
        return logsumexp((rows @ B)[:, None] + h @ C + rows @ W @ h.T, axis=1)

    return log_q(np.where(SPINS > 0, 1, values[visible][0])).mean() - logsumexp(log_q(v))


@pytest.mark.parametrize("units", ["binary", "spin", "spin,binary", "binary,spin"])
def test_stated_units_give_the_likelihood_of_spins(units):
    np.savez("a.npz", **ARRAYS)
    np.savetxt("spins.txt", SPINS, "%d")
    kinds = {"visible": units.split(",")[0], "hidden": units.split(",")[-1]}
    truth = pytest.approx(likelihood_of_spins(**kinds))
    for line in "evaluate a.npz --data spins.txt", "score a.npz spins.txt":
        (found,) = answer(f"{line} --model-units {units}")["likelihood"].values()
        assert found["mean"] == truth
    logz.save_model(logz.RBM(**ARRAYS), "ours.nc")
    found = answer(f"compare a.npz ours.nc --data spins.txt --model-units {units}")
    assert found["a"]["mean"] == truth
    assert found["b"]["mean"] == pytest.approx(likelihood_of_spins("binary", "binary"))
    for model in load_model("a.npz", units=units), logz.RBM(**ARRAYS, **kinds):
        with warnings.catch_warnings(action="ignore"):  # that -1 was read as 0
            assert logz.score(model, SPINS).log_likelihood.mean() == truth


def test_units_that_are_unknown_or_contradict_the_file_are_refused():
    logz.save_model(logz.RBM(**ARRAYS), "ours.nc")
    assert "Leave out --model-units" in refusal("evaluate ours.nc --model-units spin")
    assert "must be binary or spin" in refusal("evaluate ours.nc --model-units gaussian")
    assert load_model("ours.nc", units="binary").visible == "binary"


def test_spins_are_refused_beside_a_model_of_unstated_units():
    np.savez("a.npz", **ARRAYS)
    np.savetxt("spins.txt", SPINS, "%d")
    np.savetxt("gaps.csv", np.where(np.eye(*SPINS.shape, 1), np.nan, SPINS), "%.0f", ",")
    for line in (
        "evaluate a.npz --data spins.txt",
        "score a.npz spins.txt",
        "compare a.npz a.npz --data spins.txt",
        "sample a.npz --data spins.txt --out s.npy",
        "sample a.npz --given gaps.csv --out s.npy",
        "train spins.txt --init a.npz --updates 5 --out run",
        "stack a.npz spins.txt --updates 5 --out net",
    ):
        assert "Pass --model-units spin or" in command(line).err, line
    with pytest.warns(UserWarning, match="holds ±1 spins"):
        converted = logz.load_data("spins.txt")
    for rows, model in itertools.product(
        (SPINS, converted), (load_model("a.npz"), logz.RBM(**ARRAYS))
    ):
        for use in logz.estimate_log_z, logz.score, lambda m, r: logz.Tracker(r).update(m):
            with warnings.catch_warnings(action="ignore"), pytest.raises(InputError) as caught:
                use(model, rows)
            assert caught.value.code == "unstated-units"

    np.savez("stated.npz", **ARRAYS, visible_type="binary")
    logz.save_model(logz.RBM(**ARRAYS), "ours.nc")
    for name in "stated.npz", "ours.nc":
        assert answer(f"evaluate {name} --data spins.txt")["warnings"] == []
        with warnings.catch_warnings(action="error"):
            load_model(name).log_q(converted)


def test_the_documented_conversion_of_a_spin_model():
    v, h = (np.array(list(itertools.product([-1, 1], repeat=n))) for n in W.shape)
    right = logsumexp((v @ B)[:, None] + h @ C + v @ W @ h.T)
    rbm = logz.RBM(4 * W, 2 * (B - W.sum(1)), 2 * (C - W.sum(0)))
    assert rbm.exact_log_z() + W.sum() - B.sum() - C.sum() == pytest.approx(right)


def test_safetensors_in_bfloat16():
    rounded = {name: (each.astype("<f4").view("<u4") >> 16) for name, each in ARRAYS.items()}
    header, content = {}, b""
    for name, each in rounded.items():
        span = [len(content), len(content) + 2 * each.size]
        header[name] = {"dtype": "BF16", "shape": each.shape, "data_offsets": span}
        content += each.astype("<u2").tobytes()
    text = json.dumps(header).encode()
    with open("a.safetensors", "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text + content)
    np.testing.assert_allclose(load_model("a.safetensors").weights, W, rtol=2**-7)


def julia(weights, visible, hidden, **changes):
    """Write RestrictedBoltzmannMachines.jl's layout as h5py sees it."""
    about = {"rbm_hdf5_file_format_version": "1.0.0", "rbm_type": "RBM"}
    about |= {"visible_type": "Binary", "hidden_type": "Binary"}
    arrays = {"weights": weights.T, "visible_par": visible[:, None], "hidden_par": hidden[:, None]}
    write_hdf5("a.h5", about | arrays | changes)
    return "a.h5"


@pytest.mark.parametrize("hidden", [3, 5])
def test_julia(hidden):
    arrays = parameters(5, hidden)
    assert load_model(julia(*arrays.values())).exact_log_z() == pytest.approx(true_log_z(**arrays))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_type": "ReLU"}, "hidden_type is ReLU.*never negative"),
        ({"rbm_type": "CenteredRBM", "offset_v": B}, "CenteredRBM"),
        ({"hidden_par": np.ones((3, 2))}, "not the shapes"),
        ({"scale_v": B}, "scale_v"),
    ],
)
def test_julias_other_models_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        load_model(julia(W, B, C, **changes))


@pytest.mark.parametrize("dtype", ["float16", "longdouble", ">f8"])
@pytest.mark.parametrize("name", ["a.npz", "a.h5"])
def test_every_precision_is_evaluated_and_saved(name, dtype):
    arrays = {key: each.astype(dtype) for key, each in ARRAYS.items()}
    WRITERS[name](name, arrays)
    right = true_log_z(**{key: each.astype(float) for key, each in arrays.items()})
    for rbm in load_model(name), logz.RBM(**arrays):
        logz.save_model(rbm, "a.nc", overwrite=True)
        assert rbm.exact_log_z() == pytest.approx(right) == load_model("a.nc").exact_log_z()
