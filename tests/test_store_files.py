import netCDF4
import numpy as np
import pytest
import xarray as xr

from logz.diagnostics import InputError, StoreError
from logz.io.files import is_logz_file, read_dataset, write_dataset
from logz.version import FORMAT_VERSION, __version__

DATASET = xr.Dataset(
    {"log_z": ("step", [1.5, np.nan, -np.inf]), "trusted": ("step", [True, False, True])},
    {"step": [0, 1, 2]},
    {"seed": 2**70, "smooth": True},
)


@pytest.fixture
def path(tmp_path):
    write_dataset(DATASET, tmp_path / "new" / "a.nc", "filtered")
    return tmp_path / "new" / "a.nc"


def test_a_file_is_stamped_and_opens_without_logz(path):
    stamp = {"format_version": FORMAT_VERSION, "logz_kind": "filtered", "logz_version": __version__}
    expected = DATASET.assign_attrs(stamp, seed=str(2**70), smooth=1)
    xr.testing.assert_identical(read_dataset(path, "filtered"), expected)
    xr.testing.assert_identical(xr.load_dataset(path), expected)
    assert is_logz_file(path) == "filtered"
    assert "logz_kind" not in DATASET.attrs
    assert list(path.parent.iterdir()) == [path]


def test_a_file_is_replaced_only_on_request(path):
    with pytest.raises(InputError, match="already exists"):
        write_dataset(DATASET.isel(step=[0]), path, "filtered")
    assert read_dataset(path).sizes["step"] == 3
    write_dataset(DATASET.isel(step=[0]), path, "filtered", overwrite=True)
    assert read_dataset(path).sizes["step"] == 1


def test_damage_anywhere_is_named(path):
    whole = path.read_bytes()
    places = [*range(0, len(whole), 97), *range(len(whole) - 19, len(whole))]
    for place in places:
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for content in flipped, whole[:place], whole[:place].ljust(len(whole), b"\0"):
            path.write_bytes(content)
            with pytest.raises(StoreError, match=r"a\.nc is damaged"):
                read_dataset(path)


def test_a_file_annotated_by_another_program_still_opens(path):
    with netCDF4.Dataset(path, "a") as file:
        file.note = "mine"
    xr.testing.assert_equal(read_dataset(path), DATASET)


def test_a_newer_format_is_refused_with_both_versions(path):
    with netCDF4.Dataset(path, "a") as file:
        file.format_version = 99
    with pytest.raises(InputError, match=f"version 99.*version {FORMAT_VERSION}"):
        read_dataset(path)


def test_other_files_are_not_ours(tmp_path):
    DATASET.drop_attrs().to_netcdf(tmp_path / "plain.nc")
    (tmp_path / "text").write_text("step,beta\n")
    assert {is_logz_file(tmp_path / name) for name in ("plain.nc", "text", "absent", ".")} == {None}
    with pytest.raises(InputError, match="not written by logz"):
        read_dataset(tmp_path / "plain.nc")
    with pytest.raises(InputError, match="does not exist"):
        read_dataset(tmp_path / "absent")


def test_an_impossible_path_is_explained(path):
    with pytest.raises(StoreError, match="Cannot write"):
        write_dataset(DATASET, path / "b.nc", "filtered")
    with pytest.raises(InputError, match="is a folder"):
        write_dataset(DATASET, path.parent, "filtered", overwrite=True)
