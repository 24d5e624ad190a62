import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import forked
import netCDF4
import numpy as np
import pytest
from synthetic_run import assert_holds, write

from logz.diagnostics import InputError, StoreError
from logz.io.store import RunWriter, open_run

KILLS = int(os.environ.get("LOGZ_KILLS", "2"))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return write(write(tmp_path_factory.mktemp("run"), 2), 5, finish=False)


@pytest.fixture
def folder(template, tmp_path):
    """Two consolidated segments, and three more."""
    return shutil.copytree(template, tmp_path / "run")


def flip(path):
    content = bytearray(path.read_bytes())
    content[-30] ^= 1
    path.write_bytes(content)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def edit(path):
    with netCDF4.Dataset(path, "a") as file:
        file["log_z"][0] = 0


def swap(path):
    shutil.copy(path.with_name("000005.nc"), path)


@pytest.mark.parametrize("harm", [flip, truncate, edit, swap, Path.unlink])
def test_a_damaged_segment_is_named_and_what_precedes_it_recovered(folder, harm):
    harm(folder / "segments" / "000004.nc")
    with pytest.raises(StoreError, match=r"000004\.nc.*recover=True"):
        open_run(folder)
    with pytest.raises(StoreError, match=r"000004\.nc"):
        RunWriter(folder, resume=True)
    run = open_run(folder, recover=True)
    assert "000004.nc" in run.attrs["damage"]
    assert_holds(run, 3, "unfinished", log_only=True)


@pytest.mark.parametrize("harm", [flip, truncate, Path.unlink])
def test_the_log_outlives_its_checkpoint(folder, harm):
    harm(folder / "checkpoint.nc")
    with pytest.raises(StoreError, match=r"checkpoint\.nc.*recover=True"):
        open_run(folder)
    with pytest.raises((StoreError, InputError), match=r"checkpoint\.nc"):
        RunWriter(folder, resume=True)
    assert_holds(open_run(folder, recover=True), 5, "unfinished", log_only=True)


@pytest.mark.parametrize("harm", [flip, truncate])
def test_a_damaged_consolidated_file_is_named(folder, harm):
    harm(folder / "run.nc")
    for path, recover in (folder, False), (folder, True), (folder / "run.nc", False):
        with pytest.raises(StoreError, match=r"run\.nc is damaged"):
            open_run(path, recover=recover)


def test_damage_after_opening_is_not_read(folder):
    run = open_run(folder)
    truncate(folder / "segments" / "000004.nc")
    with pytest.raises(StoreError, match=r"000004\.nc"):
        run.load()


@pytest.mark.parametrize("name", ["checkpoint.nc", "run.nc", "segments/000004.nc"])
def test_a_newer_format_is_not_mistaken_for_damage(folder, name):
    with netCDF4.Dataset(folder / name, "a") as file:
        file.format_version = 99
    with pytest.raises(InputError, match="version 99"):
        open_run(folder, recover=True)


def test_a_crash_around_every_rename_loses_nothing(tmp_path, monkeypatch):
    folder, crashes, replace, committed = tmp_path / "run", [], os.replace, [0]

    def record():
        crashes.append((shutil.copytree(folder, tmp_path / str(len(crashes))), committed[0]))

    def watched(source, target):
        record()
        replace(source, target)
        if target.name == "checkpoint.nc":
            committed[0] = max(int(path.stem) for path in folder.glob("segments/*.nc"))
        record()

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", watched)
        write(write(folder, 1), 3)
    assert len(crashes) == 20
    for crashed, count in crashes:
        if count:
            assert_holds(open_run(crashed), count)
        else:
            with pytest.raises(InputError, match="checkpoint yet"):
                open_run(crashed)
        assert_holds(open_run(write(crashed, 3)), 3, "finished")
        assert {path.name for path in crashed.iterdir()} == {".lock", "checkpoint.nc", "run.nc"}


def test_a_live_writer_is_read_then_killed_then_resumed(tmp_path):
    rng, count = np.random.default_rng(0), 0
    for _ in range(KILLS):
        process = forked.start(write, tmp_path, 10**6, finish_every=3)
        try:
            target = count + 4
            while count < target:
                assert process.is_alive()
                time.sleep(0.05)
                if (tmp_path / "checkpoint.nc").exists():
                    run = open_run(tmp_path)
                    assert run.commits >= count
                    assert_holds(run, count := run.commits.item())
            with pytest.raises(InputError, match="Another writer"):
                RunWriter(tmp_path, resume=True)
            time.sleep(rng.uniform(0, 0.2))
            assert process.is_alive()
        finally:
            process.kill()
            process.join()
        with RunWriter(tmp_path, resume=True) as writer:
            assert writer.state["count"] >= count
            assert_holds(open_run(tmp_path), count := writer.state["count"])
    assert_holds(open_run(write(tmp_path, count + 1)), count + 1, "finished")


FULL_DISK = """
import resource, sys
import numpy as np
from synthetic_run import *
from logz.diagnostics import StoreError
from logz.io.files import write_dataset

with RunWriter(sys.argv[1], resume=True) as writer:
    for limit, action in [
        (0, lambda: writer.commit(segment(5), summary(6), {})),
        (3000, lambda: writer.commit(segment(5), summary(6), {})),
        (50000, lambda: writer.commit(segment(5), summary(6), {"big": np.ones(10**5)})),
        (3000, lambda: write_dataset(summary(6), writer.folder / "model.nc", "model")),
        (12000, lambda: writer.finish(summary(5))),
    ]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            action()
        except StoreError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_is_explained_and_leaves_the_run_whole(folder):
    before = set(folder.rglob("*"))
    result = subprocess.run(
        [sys.executable, "-B", "-c", FULL_DISK, folder],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.count("disk is full") == 5, result.stdout
    assert set(folder.rglob("*")) == before
    assert_holds(open_run(folder), 5, "unfinished")
    assert_holds(open_run(write(folder, 6)), 6, "finished")
