import gzip
import io
import pickle
import struct
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
from scipy import sparse

from logz.diagnostics import InputError
from logz.io.data import load_data, load_splits

ROWS = np.random.default_rng(0).integers(0, 2, (9, 6), dtype=np.uint8)


def assert_rows(rows, expected=ROWS):
    assert rows.flags.c_contiguous and rows.flags.writeable
    np.testing.assert_array_equal(rows, expected, strict=True)


def write_idx(path, values):
    header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
    path.write_bytes(header + values.tobytes())


def write_netcdf(path, values, dims=("a", "b"), **options):
    xr.Dataset({"v": (dims, values)}, coords={"t": [1, 2]}).to_netcdf(path, **options)


def write_matlab_73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        if sparse.issparse(values):
            item = file.create_group("x")
            item.update(data=values.data, ir=values.indices, jc=values.indptr)
            item.attrs["MATLAB_sparse"] = values.shape[0]
        else:
            item = file.create_dataset("x", data=values.T)
        item.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


WRITERS = {
    "a.npy": lambda path: np.save(path, ROWS.astype(bool).reshape(9, 2, 3)),
    "a.npz": lambda path: np.savez_compressed(path, x=ROWS, y=np.eye(9), seed=3),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(ROWS * 1.0)),
    "a.nc": lambda path: write_netcdf(path, ROWS),
    "classic.nc": lambda path: write_netcdf(path, ROWS * 1.0, format="NETCDF3_CLASSIC"),
    "named-axes.nc": lambda path: write_netcdf(path, ROWS.T, ("visible", "example")),
    "a.mat": lambda path: scipy.io.savemat(path, {"X": ROWS * 1.0, "digit": np.ones(9), "s": "a"}),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"X": sparse.csc_array(ROWS * 1.0)}),
    "v73.mat": lambda path: write_matlab_73(path, ROWS * 1.0),
    "sparse-v73.mat": lambda path: write_matlab_73(path, sparse.csc_array(ROWS * 1.0)),
    "idx3-ubyte": lambda path: write_idx(path, ROWS.reshape(9, 2, 3)),
    "a.amat": lambda path: np.savetxt(path, ROWS),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_plain_and_gzipped(tmp_path, name):
    path, packed = tmp_path / name, tmp_path / "packed.gz"
    WRITERS[name](path)
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert_rows(load_data(path))
    assert_rows(load_data(str(packed), "train"))
    assert list(load_splits(path)) == ["train"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=name):
        load_data(path)


def test_netcdf_white_is_not_missing_but_a_fill_value_is(tmp_path):
    write_netcdf(tmp_path / "grey.nc", ROWS * 255)
    assert_rows(load_data(tmp_path / "grey.nc", threshold=127))
    write_netcdf(tmp_path / "gap.nc", ROWS * 9, encoding={"v": {"_FillValue": 9}})
    with pytest.raises(InputError, match="missing value"):
        load_data(tmp_path / "gap.nc", threshold=0)


@pytest.mark.parametrize(
    "names",
    [
        ("train", "valid", "test"),
        ("train_data", "val_data", "test_data"),
        ("X_train", "X_validation", "X_test"),
        ("trainX", "Xval", "testdata"),
    ],
)
def test_splits(tmp_path, names):
    path, parts = tmp_path / "splits.npz", [ROWS[:4], ROWS[4:7], ROWS[7:]]
    np.savez(path, **dict(zip(names, parts, strict=True)), train_labels=np.eye(4), other=1 - ROWS)
    splits = load_splits(path)
    assert list(splits) == ["train", "valid", "test"]
    for split, part in zip(splits, parts, strict=True):
        assert_rows(splits[split], part)
        assert_rows(load_data(path, split), part)
    assert_rows(load_data(path), parts[0])
    assert_rows(load_splits(path, "other")["train"], 1 - ROWS)


@pytest.mark.parametrize(
    ("arrays", "split", "message"),
    [
        ({"a": ROWS, "b": ROWS}, None, r"a \(9, 6\), b \(9, 6\).*split='a' \(--split a\)"),
        ({"train0": ROWS, "train1": ROWS}, None, "more than one 'train'"),
        ({"valid": ROWS}, "train", "no 'train' split"),
        ({"train": ROWS}, "test", "no 'test' split"),
        ({"train": ROWS, "test": ROWS[:, 1:]}, None, "differ in width"),
        ({"train": ROWS, "valid": ROWS[0]}, None, "one row per example"),
    ],
)
def test_unclear_splits(tmp_path, arrays, split, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_splits(tmp_path / "a.npz", split)


def test_a_lone_array_is_not_passed_off_as_another_split(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    with pytest.raises(InputError, match="holds one array"):
        load_data(tmp_path / "a.npy", "valid")


def test_matlab_examples_along_other_axes(tmp_path):
    path = tmp_path / "a.mat"
    scipy.io.savemat(path, {"images": ROWS.T.reshape(2, 3, 9)})
    with pytest.raises(InputError, match=r"width=6 \(--width 6\)"):
        load_data(path)
    assert_rows(load_data(path, width=6, pixel_order="rows"))
    scipy.io.savemat(path, {"batchdata": np.dstack(np.split(ROWS, 3))})
    assert_rows(load_data(path, width=6))
    scipy.io.savemat(path, {"data": np.tile(ROWS.T, 200)})
    with pytest.raises(InputError, match="If each column is an example, pass width=6"):
        load_data(path)
    assert_rows(load_data(path, width=6)[:9])


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[Trap()]]))
    np.savez(tmp_path / "a.npz", train=np.array([[Trap()]]))
    (tmp_path / "a.pkl.gz").write_bytes(gzip.compress(pickle.dumps(Trap())))
    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(Trap()))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="Nothing is ever unpickled"):
            load_data(path)


def test_huge_arrays_are_refused_unread(tmp_path):
    shape, header = (10**6, 10**6), io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"shape": shape, "descr": "|u1", "fortran_order": False}
    )
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    sparse.save_npz(tmp_path / "a.npz", sparse.coo_array(shape))
    with h5py.File(tmp_path / "a.nc", "w") as file:
        file.create_dataset("train", shape, "u1", chunks=(100, 100))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="the limit is 2 GiB"):
            load_data(path)


@pytest.mark.parametrize(
    ("file", "twin", "options"),
    [
        ("nltcs.valid.data", "nltcs", {}),
        ("a5a_valid.libsvm", "adult", {"width": 123, "index_base": 1}),
        ("w6a_valid.libsvm", "web", {"width": 300}),
        ("nips-0-12_all_shuffled_bidon_target_valid.amat", "nips", {"drop_column": -1}),
    ],
)
def test_published_text_files_equal_their_twins(real_data, file, twin, options):
    with np.load(real_data / f"{twin}.npz") as expected:
        assert_rows(load_data(real_data / "raw" / file, **options), expected["valid"])
    for option in options:  # without it, a notice (an error under pytest) or a refusal names it
        with pytest.raises((InputError, UserWarning), match=f"{option}="):
            load_data(real_data / "raw" / file)


def test_published_matlab_file_gives_every_split(real_data):
    splits = load_splits(real_data / "raw" / "caltech101_silhouettes_28_split1.mat")
    with np.load(real_data / "caltech101_silhouettes.npz") as expected:
        for split in "train", "valid", "test":
            assert_rows(splits[split], expected[split])


def test_published_idx_file(real_data):
    path = real_data / "raw" / "t10k-images-idx3-ubyte.gz"
    grey = np.frombuffer(gzip.decompress(path.read_bytes())[16:], np.uint8).reshape(10_000, 784)
    with pytest.raises(InputError, match=r"--threshold.*--draw-seed"):
        load_data(path)
    assert_rows(load_data(path, threshold=127), (grey > 127).astype(np.uint8))
