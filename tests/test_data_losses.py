"""No row vanishes, no missing value is a number, and no bad input ends in a traceback."""

import os
import subprocess
import sys
import tracemalloc
import warnings

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logz import InputError, load_data
from logz.io.data import load

ROWS = np.random.default_rng(0).integers(0, 2, (12, 4), dtype=np.uint8)
LINES = [",".join(map(str, row)) for row in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(lines, encoding="utf-8", **options):
        (tmp_path / "a.csv").write_text("\n".join(lines) + "\n", encoding)
        return load_data(tmp_path / "a.csv", **options)

    return read


@pytest.mark.parametrize("header", [[], ["a,b,c,d"]])
@pytest.mark.parametrize("place", [0, 1, 6])
@pytest.mark.parametrize(
    "line",
    [
        *(".,.,.,0", "?,?,?,?", "NA,NA,NA,NA", "-,-,-,1", "x,x,x,x", "*,*,0,1", "(1),(0),1,1"),
        *("#1,0,1,1", "# 1,0,1,1", "%1,0,1,1", "1,0,1", "1,0", "1,0,1,1,1", "1;0;1;1", "1 0 1 1"),
    ],
)
def test_a_line_that_might_be_a_row_is_never_lost_in_silence(read, header, place, line):
    with pytest.raises(
        (InputError, UserWarning), match=rf"lines? {len(header) + place + 1}\b|and 2"
    ):
        read([*header, *LINES[:place], line, *LINES[place:]])


def test_rows_that_were_commented_out_and_repeated_headers_are_counted(read):
    marked = [f"{'#' * (n % 4 == 1)}{line}" for n, line in enumerate(LINES)]
    with pytest.warns(UserWarning, match="line 3 .* a comment, like 2 more"):
        np.testing.assert_array_equal(read(["a,b,c,d", *marked]), ROWS[np.arange(12) % 4 != 1])
    with pytest.warns(UserWarning, match="line 5 .* a repeat of the header"):
        np.testing.assert_array_equal(read(["a,b,c,d", *LINES[:3], "a,b,c,d", *LINES[3:]]), ROWS)


def test_a_spreadsheets_blank_row_is_no_row(read):
    np.testing.assert_array_equal(read([*LINES[:3], ",,,", *LINES[3:]]), ROWS)


@pytest.mark.parametrize("header", ["318,205,307,12", "318.0,205.0,307.0,12.0"])
def test_a_header_of_ids(read, header):
    np.testing.assert_array_equal(read([header, *LINES]), ROWS)


@pytest.mark.parametrize("header", [[], ["a,b,c,d"], ["x,t,f,n"]])
@pytest.mark.parametrize("words", ["no yes", "No YES", "n y", "F T"])
def test_yes_and_no(read, header, words):
    lines = [",".join(words.split()[bit] for bit in row) for row in ROWS]
    np.testing.assert_array_equal(read(header + lines), ROWS)
    with pytest.raises(InputError, match=f"missing value .* line {len(header) + 1}"):
        read([*header, "?,?,?," + words.split()[0], *lines])


@pytest.mark.parametrize("width", [3, 19, 25, 400])
def test_unseparated_digits(read, width):
    rows = np.random.default_rng(1).integers(0, 2, (9, width))
    lines = ["".join(map(str, row)) for row in rows]
    np.testing.assert_array_equal(read(["# spins", *lines]), rows)
    with pytest.raises(InputError, match="line 10"):
        read([*lines, lines[0][:-1]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_names_in_every_encoding(read, encoding):
    assert read(["été,größe,µ,€", *LINES], encoding).columns == ("été", "größe", "µ", "€")


def test_blocks_join_up(read, monkeypatch):
    monkeypatch.setattr(load, "_BLOCK", 40)
    lines = ["id,a,b,c,d", *(f"{n},{line}" for n, line in enumerate(LINES))]
    np.testing.assert_array_equal(read(lines), ROWS)
    np.testing.assert_array_equal(
        read([*lines, "12,0,0.75,1,0"], threshold=0.5, width=4)[-1], [0, 1, 1, 0]
    )
    with pytest.raises(InputError, match="line 15, column 'b'"):
        read([*lines, "# a note", "12,0,,1,0"])
    with pytest.raises(InputError, match="line 14 "):
        read([*lines, "12,0,1"])


@given(st.lists(st.text("01 ,;9#yn.-:e", max_size=24), max_size=6))
def test_any_text_gives_rows_or_a_message(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "junk.txt"
    path.write_text("\n".join(lines))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            assert load_data(path).max() <= 1
        except InputError as error:
            assert "junk.txt" in str(error)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("i2", {"missing_value": 99}),
        ("f4", {"missing_value": 99.1}),
        ("i1", {"valid_range": [0, 1]}),
        ("i2", {"_FillValue": 99, "scale_factor": 0.5}),
        ("f8", {}),
        ("i1", {}),
    ],
)
def test_what_netcdf_marks_as_missing_is_no_number(tmp_path, form, dtype, attrs):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format=form) as file:
        file.createDimension("example", 13)
        file.createDimension("unit", 4)
        x = file.createVariable("x", dtype, ("example", "unit"), fill_value=attrs.get("_FillValue"))
        x.set_auto_maskandscale(False)
        x.setncatts({key: value for key, value in attrs.items() if key != "_FillValue"})
        x[:12] = ROWS
        if attrs:  # or else the last row is never written
            x[12] = attrs.get("missing_value", 99)
    with pytest.raises(InputError, match=r"missing value .* row 12"):
        load_data(tmp_path / "a.nc", threshold=0.25)


@pytest.mark.parametrize(
    "options",
    [{"dtype": "f2"}, {"dtype": "g"}, {"dtype": bool}, {"dtype": ">i4"}, {"compression": "lzf"}],
)
def test_plain_hdf5(tmp_path, options):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("survey/2024/train", data=ROWS.astype(options.get("dtype")), **options)
        file["survey/about"], file["survey/loop"] = "text", file["survey"]
    np.testing.assert_array_equal(load_data(tmp_path / "a.h5"), ROWS)


THREADS = """
import sys, numpy, xarray, logz
from concurrent.futures import ThreadPoolExecutor
xarray.Dataset({"x": (("a", "b"), numpy.eye(50))}).to_netcdf("a.nc")
logz.save_model(logz.RBM(numpy.ones((3, 2)), [0] * 3, [0] * 2), "m.nc")
def work(_):
    return logz.load_data("a.nc").sum() + logz.load_model("m.nc").weights.sum()
with ThreadPoolExecutor(4) as pool:
    assert set(pool.map(work, range(60))) == {56}
"""


def test_netcdf_from_many_threads(tmp_path):
    subprocess.run([sys.executable, "-c", THREADS], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (b"PAR1\x15\x04\0", "Parquet.*read_parquet"),
        (b"ARROW1\0\0", "Feather.*read_feather"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9", "PyTorch.*safetensors"),
        (b"\xd0\xcf\x11\xe0", "workbook.*CSV"),
        (b"BZh91AY&SY", "bzip2.*Unpack"),
        (bytes(range(256)), "not text.*CSV"),
    ],
)
def test_a_refusal_names_the_format_and_a_remedy(tmp_path, head, message):
    (tmp_path / "a").write_bytes(head)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "a")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_any_path(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(name, n) for name, n in zip("ab", ROWS.shape, strict=True)]
        file.createVariable("x", "i1", dims)[:] = ROWS
    path = (tmp_path / "a.nc").rename(tmp_path / os.fsdecode(b"caf\xe9.nc"))
    np.testing.assert_array_equal(load_data(path), ROWS)
    for bad in "a\0b", "x" * 5000, "~nobody-at-all/a", tmp_path:
        with pytest.raises(InputError, match="Cannot read"):
            load_data(bad)


def test_rows_are_held_once(tmp_path):
    np.savez(tmp_path / "a.npz", train=np.zeros((80_000, 784), np.uint8))
    tracemalloc.start()
    size = load_data(tmp_path / "a.npz").nbytes
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * size
