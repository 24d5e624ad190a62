"""Every output goes where its path says, whole or not at all."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from cli_session import answer, command, parameters, refusal, splits
from tempering_logs import gaussian_energies, long_table

import logz
from logz.io import disk
from logz.io.store import RunWriter

ROWS = splits()["train"]
MODEL = logz.RBM(**parameters())
TINY = {"n_hidden": 3, "updates": 6, "batch_size": 8, "tracking": None, "sampler": "pcd"}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A home folder, beside a working directory with a model and a log."""
    for name in "home", "work":
        (tmp_path / name).mkdir()
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    logz.save_model(MODEL, "m.nc")
    betas = [1, 0.8, 0.6]
    long_table(gaussian_energies(np.random.default_rng(0), betas, 200), betas).to_csv("log.csv")
    return tmp_path / "home"


def test_a_tilde_is_the_home_folder_in_python(home):
    logz.save_model(MODEL, "~/m.nc")
    for path in home / "m.nc", "~/m.nc":
        assert (logz.load_model(path).weights == MODEL.weights).all()
    logz.Tracker(ROWS).save("~/new/t.nc")
    logz.Tracker.load("~/new/t.nc")
    with pytest.raises(logz.InputError, match="not a tracker"):
        logz.Tracker(ROWS).save("~/m.nc")
    logz.train(ROWS, out="~/runs/a", **TINY)
    assert logz.train(ROWS, out="~/runs/a", resume=True, updates=8).step[-1] == 8
    assert logz.load_model("~/runs/a").n_hidden == 3
    assert logz.open_run(home / "runs/a").step[-1] == 8
    assert sorted(os.listdir()) == ["log.csv", "m.nc"]


WRITERS = [
    "filter log.csv --out={}.nc",
    "filter log.csv --out={}.csv",
    "evaluate m.nc --out={}.csv",
    "sample m.nc --sweeps 1 --out={}.npy",
    "sample m.nc --sweeps 1 --out={}.csv",
]


@pytest.mark.parametrize("line", WRITERS)
def test_a_tilde_is_the_home_folder_in_commands(home, line):
    written = answer(line.format("~/f"))["out"]
    answer(line.format("f"))
    (saved,) = home.iterdir()
    assert written == str(saved)
    if saved.suffix == ".nc":
        xr.testing.assert_equal(xr.load_dataset(saved), xr.load_dataset(saved.name))
    else:
        assert saved.read_bytes() == (home.parent / "work" / saved.name).read_bytes()
    assert "already exists" in refusal(line.format("~/f"))


@posix
def test_two_dots_after_a_link_mean_what_the_system_says(home):
    (home / "deep").mkdir()
    os.symlink(home / "deep", "link")
    other = logz.RBM(**parameters(seed=1))
    logz.save_model(other, "link/../m.nc")
    assert (logz.load_model(home / "m.nc").weights == other.weights).all()
    assert (logz.load_model("m.nc").weights == MODEL.weights).all()


@pytest.mark.parametrize("line", WRITERS)
def test_a_place_that_cannot_be_written_is_refused_before_the_input_is_read(line):
    os.replace("m.nc", "file")
    os.remove("log.csv")
    assert f"Cannot write {os.path.realpath('file/f')}." in refusal(line.format("file/f"))


@posix
@pytest.mark.parametrize("out", ["m.nc/run", "bad\udcff", "a\\b", "a\0b"])
def test_a_run_that_could_not_be_saved_never_starts(out, monkeypatch):
    monkeypatch.setattr("logz.training.loop._loop", pytest.fail)
    with pytest.raises((logz.InputError, logz.StoreError), match=r"m\.nc.run|Rename it|not a path"):
        logz.train(ROWS, out=out, **TINY)
    assert sorted(os.listdir()) == ["log.csv", "m.nc"]


@posix
@pytest.mark.parametrize("line", WRITERS)
def test_a_full_disk_leaves_the_old_output(home, line):
    import resource

    line = line.format("~/f") + " --overwrite"
    answer(line)
    (saved,) = home.iterdir()
    before, limits = saved.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        ended = command(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ended.status == 2
    assert f"Cannot write {saved.resolve()} " in ended.err
    assert (list(home.iterdir()), saved.read_bytes()) == ([saved], before)


def batches(at, action):
    """The same batches every time, with something done on the way."""

    def source(rng, count):
        calls.append(count)
        if len(calls) == at:
            action()
        return ROWS[rng.integers(len(ROWS), size=count)]

    calls = []
    return source


@posix
def test_a_renamed_run_stays_in_one_piece():
    settings = TINY | {"updates": 30, "checkpoint_every": 5}
    with pytest.raises(logz.StoreError, match="renamed"):
        logz.train(batches(15, lambda: os.rename("a", "b")), out="a", **settings)
    assert not os.path.exists("a")
    resumed = logz.train(batches(0, None), out="b", resume=True)
    assert (resumed.weights == logz.train(batches(0, None), **settings).weights).all()


def test_a_run_stays_where_it_began_if_the_working_directory_changes(home):
    logz.train(batches(4, lambda: os.chdir(home)), out="a", **TINY)
    assert not os.listdir(home)
    assert logz.open_run(home.parent / "work/a").attrs["status"] == "finished"


@posix
def test_macos_is_told_to_empty_the_drives_cache(monkeypatch):
    import fcntl

    asked = []
    monkeypatch.setattr(disk.sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, request: asked.append(request))
    disk.write_file(disk.Path("file").resolve(), b"1")
    assert asked == [51, 51]  # the file, and its folder


FORKER = """
import os, sys
from pathlib import Path
from logz.io.locks import FolderLock

lock = FolderLock(Path("run").resolve())
if not os.fork():  # a data loader, which lasts until its input is closed
    print(flush=True)
    sys.stdin.read()
    os._exit(0)
os.wait()
"""


@posix
def test_a_forked_loader_neither_frees_the_lock_nor_keeps_it():
    env = os.environ | {"PYTHONPATH": os.path.dirname(logz.__path__[0])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKER], env=env, **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(logz.InputError, match="Another writer"):
            RunWriter("run")
        writer.send_signal(signal.SIGKILL)
        writer.wait()
        RunWriter("run").close()
