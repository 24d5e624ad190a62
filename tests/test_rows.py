import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from logz.diagnostics import InputError
from logz.rows import as_rows

ROWS = np.array([[0, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 1]], np.uint8)


@pytest.mark.parametrize(
    "wrap",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.array,
        pd.DataFrame,
        xr.DataArray,
        sparse.csr_matrix,
        sparse.csc_array,
        lambda rows: rows.astype(bool),
        lambda rows: rows.astype(">f4"),
        lambda rows: rows.reshape(3, 2, 2),
        lambda rows: pd.DataFrame(rows).astype({0: bool, 1: "Int64", 2: float}),
    ],
)
def test_containers_give_the_same_rows(wrap):
    rows = as_rows(wrap(ROWS), width=4)
    assert type(rows) is np.ndarray and rows.flags.c_contiguous
    np.testing.assert_array_equal(rows, ROWS, strict=True)


def test_ready_rows_are_not_copied():
    assert as_rows(ROWS) is ROWS


def test_tensors_that_need_gradients():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16):
        tensor = torch.tensor(ROWS, dtype=dtype, requires_grad=True)
        np.testing.assert_array_equal(as_rows(tensor), ROWS, strict=True)


@given(arrays(bool, array_shapes(min_dims=2, max_dims=4)))
def test_spins_are_converted_with_a_notice(bits):
    bits.flat[0] = False
    with pytest.warns(UserWarning, match="batch holds ±1 spins"):
        rows = as_rows(np.where(bits, 1, -1), "batch")
    np.testing.assert_array_equal(rows, bits.reshape(len(bits), -1))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[0, 1], [np.nan, 1]], "missing value.*row 1, column 0"),
        ([[0, None]], "missing value.*row 0, column 1"),
        (pd.DataFrame([[0, 1], [1, None]], dtype="Int64"), "missing value.*row 1, column 1"),
        (np.ma.array(ROWS, mask=ROWS), "masked value at row 0, column 1"),
        (np.array([[0, 255]], np.uint8), "255 at row 0, column 1.*threshold.*draw_seed"),
        ([[0, 256]], "256 at row 0, column 1"),
        ([[1, 0.999999999]], "0.999999999 at row 0, column 1"),
        ([[-1, -1, 1, 0]], "has 0 at row 0, column 3"),
        ([[0, 0, 1, -1]], "has -1 at row 0, column 3"),
        (sparse.coo_array(([1, 1], ([1, 1], [2, 2]))), "has 2 at row 1, column 2"),
        (sparse.coo_array((10**6, 10**6)), "limit is 2 GiB"),
        (np.zeros((0, 4)), "empty"),
        ([0, 1, 1], "one row per example"),
        ([[0, 1], [1]], "equal length"),
        ([["a", "b"]], "numbers, such as 0 and 1"),
        ([[1j, 0]], "numbers, such as 0 and 1"),
        (pd.DataFrame({"x": [0], "kind": ["cat"]}), "'cat'"),
        ("rows.npy", "load_data"),
        (None, "NoneType"),
    ],
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(InputError, match=f"^valid .*{message}"):
        as_rows(data, "valid")


def test_wrong_width():
    with pytest.raises(InputError, match=r"has 4 columns, but 3 are needed.*transposed"):
        as_rows(ROWS, width=3)
