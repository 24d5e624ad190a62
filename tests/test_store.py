import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given
from hypothesis import strategies as st
from synthetic_run import assert_holds, segment, summary, write

from logz.diagnostics import InputError, StoreError
from logz.io.files import write_dataset
from logz.io.store import RunWriter, join, open_run, reader


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Three consolidated segments, and four more."""
    return write(write(tmp_path_factory.mktemp("run"), 3), 7, finish=False)


def test_join_equals_xarrays_own_concatenation():
    segments = [segment(index) for index in range(7)]
    labelled = [
        s.drop_dims("eval_step", errors="ignore").assign_coords(rung=s.rung) for s in segments
    ]
    expected = xr.merge(
        [
            xr.concat(labelled, "step", join="outer").drop_vars("rung"),
            xr.concat([s[["valid"]] for s in segments[1::2]], "eval_step"),
            summary(7),
        ]
    )
    run = join(segments, summary(7))
    xr.testing.assert_equal(run, expected)
    assert (run.ratio.dtype, run.rungs.dtype, run.step.dtype) == ("float32", "int32", "int64")
    assert run.attrs["sampler"] == "β-apt"
    assert all(variable.attrs["long_name"] for variable in run.variables.values())


def test_a_finished_run_is_one_file_that_plain_xarray_opens(tmp_path):
    write(tmp_path, 5)
    assert {path.name for path in tmp_path.iterdir()} == {".lock", "checkpoint.nc", "run.nc"}
    for run in (
        open_run(tmp_path),
        open_run(tmp_path / "run.nc"),
        xr.load_dataset(tmp_path / "run.nc"),
    ):
        assert_holds(run, 5, "finished")


def test_a_finished_run_is_extended_under_open_datasets(tmp_path):
    unfinished = open_run(write(tmp_path, 2, finish=False))
    write(tmp_path, 3)
    by_folder, by_file = open_run(tmp_path), open_run(tmp_path / "run.nc")
    write(tmp_path, 6, finish=False)
    extending = open_run(tmp_path)
    write(write(tmp_path, 8), 8)
    assert_holds(unfinished, 2, "unfinished")
    assert_holds(by_folder, 3, "finished")
    assert_holds(pickle.loads(pickle.dumps(by_file)), 3, "finished")
    assert_holds(extending, 6, "unfinished")
    assert_holds(open_run(tmp_path), 8, "finished")


def test_an_open_dataset_never_reads_another_run(tmp_path):
    run = open_run(write(tmp_path / "a", 2, finish=False))
    shutil.rmtree(tmp_path / "a")
    write(tmp_path / "a", 3)
    with pytest.raises(StoreError, match="replaced after it was opened"):
        run.log_z.load()


def indexers(size):
    index = st.integers(-size, size - 1)
    return index | st.slices(size) | st.lists(index, min_size=1, max_size=6)


def test_lazy_indexing_equals_indexing_in_memory(extended):
    lazy, whole = open_run(extended).ratio, join(map(segment, range(7)), summary(7)).ratio

    @given(step=indexers(70), rung=indexers(5), chain=indexers(3))
    @example(step=0, rung=0, chain=slice(0, 0, -1))
    @example(step=xr.Variable("point", [69, 3]), rung=xr.Variable("point", [4, 1]), chain=[0])
    def check(**key):
        xr.testing.assert_identical(lazy.isel(key), whole.isel(key))

    check()


def test_a_slice_reads_only_its_own_rows(extended, monkeypatch):
    run, read, calls = open_run(extended), reader.read_rows, []
    monkeypatch.setattr(reader, "read_rows", lambda *a: calls.append(a[2:]) or read(*a))
    run.ratio.sel(step=slice(27, 31)).load()
    assert calls == [("ratio", 27, 30), ("ratio", 0, 2)]


def test_the_log_is_never_whole_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 2**18)
    values = np.arange(2.0**22).reshape(256, -1)
    with RunWriter(tmp_path) as writer:
        writer.commit(xr.Dataset({"x": (("step", "chain"), values)}), summary(1), {})
        tracemalloc.start()
        writer.finish(summary(1))
        column = open_run(tmp_path).x.isel(chain=5).values
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert np.array_equal(column, values[:, 5])
    assert peak < values.nbytes / 8


def test_ragged_and_empty_segments_and_a_summary_on_the_rungs(tmp_path):
    segments = [
        xr.Dataset({"a": (("step", "rung"), [[1, 2]]), "b": ("eval_step", np.zeros(0, "f4"))}),
        xr.Dataset(),
        xr.Dataset({"a": (("step", "rung"), [[3, 4, 5]]), "c": (("step", "particle"), [[]])}),
    ]
    last = xr.Dataset({"beta": ("rung", [1.0, 0.0]), "ok": True, "best": "averaged"})
    with RunWriter(tmp_path) as writer:
        for each in segments:
            writer.commit(each, last, {})
        runs = [join(segments, last), open_run(tmp_path).load()]
        writer.finish(last)
    for run in [*runs, open_run(tmp_path / "run.nc"), xr.load_dataset(tmp_path / "run.nc")]:
        np.testing.assert_array_equal(run.a, [[1, 2, np.nan], [3, 4, 5]])
        np.testing.assert_array_equal(run.beta, [1, 0, np.nan])
        assert (run.b.shape, run.c.shape) == ((0,), (2, 0))
        assert (run.ok.dtype, run.best.item()) == (bool, "averaged")


def test_a_bad_commit_changes_nothing(tmp_path):
    with RunWriter(write(tmp_path, 1, finish=False), resume=True) as writer:
        before = snapshot(tmp_path)
        with pytest.raises(InputError, match="changed its dimensions"):
            writer.commit(segment(1).rename(chain="particle"), summary(2), {})
        with pytest.raises(InputError, match="both the log and its summary"):
            writer.commit(segment(1), summary(2).assign(log_z=1.0), {})
        with pytest.raises(InputError, match="Cannot save"):
            writer.commit(segment(1), summary(2), {"a": object()})
        assert snapshot(tmp_path) == before
        assert writer.state == {"count": 1}
    with pytest.raises(InputError, match="closed"):
        writer.commit(segment(1), summary(2), {})


def test_a_second_writer_is_refused_until_the_first_closes(tmp_path):
    with RunWriter(tmp_path):
        for resume in False, True:
            with pytest.raises(InputError, match="Another writer"):
                RunWriter(tmp_path, resume)
        with pytest.raises(InputError, match="holds no run"):
            open_run(tmp_path)
    with RunWriter(tmp_path) as writer:
        assert writer.state is None


def test_a_run_is_not_overwritten(extended):
    before = snapshot(extended)
    with pytest.raises(InputError, match="already holds a run"):
        RunWriter(extended)
    assert snapshot(extended) == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["run.nc", "model.nc", "segments/000001.nc"])
def test_other_files_are_not_overwritten(tmp_path, name, resume):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="would be overwritten"):
        RunWriter(tmp_path, resume)
    assert snapshot(tmp_path) == before


def test_resuming_does_not_take_over_a_sweeps_folder(tmp_path):
    (tmp_path / ".lock").touch()
    (tmp_path / "model.nc").write_text("the winner")
    with pytest.raises(InputError, match="would be overwritten"):
        RunWriter(tmp_path, resume=True)


def test_copies_of_a_run_open(tmp_path):
    run = open_run(write(tmp_path / "a", 3))
    run.to_netcdf(tmp_path / "packed.nc", encoding={"log_z": {"scale_factor": 2.0}})
    write_dataset(run, tmp_path / "rewritten.nc", "run")
    shutil.copy(tmp_path / "a" / "run.nc", tmp_path)
    for name in "packed.nc", "rewritten.nc", "run.nc", ".":
        with open_run(tmp_path / name) as copy:
            assert_holds(copy, 3, "finished")


@pytest.mark.parametrize("name", ["checkpoint.nc", "segments/000004.nc", "absent"])
def test_other_paths_are_not_runs(extended, name):
    with pytest.raises(InputError, match=r"Give a run's folder|does not exist"):
        open_run(extended / name)
