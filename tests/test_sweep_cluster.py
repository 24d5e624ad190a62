"""Sweeps on real processes: a scheduler and two workers on loopback, and the local cluster."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
import pytest
import xarray as xr

import logz
from logz.io.files import read_dataset
from logz.numerics import cluster

distributed = pytest.importorskip("distributed")

GRID = {"learning_rate": [0.1, 1e5], "seed": [0, 1]}
FIXED = {
    "n_hidden": 4,
    "updates": 120,
    "batch_size": 10,
    "sampler": "pcd",
    "optimizer": "sgd",
    "eval_every": 60,
    "checkpoint_every": 50,
}
# No `if __name__ == "__main__"`, as in most people's scripts.
SCRIPT = f"""
import os, psutil, logz, numpy as np
from pathlib import Path

with open("started", "a") as file:
    file.write("once")

def source(rng, count):
    if count == 10 and not Path("sockets").exists():  # in a worker: what is listening?
        family = [psutil.Process().parent(), psutil.Process()]
        found = [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"]
        Path("sockets").write_text(" ".join(set(found)))
    return (rng.random((count, 1)) < 0.5) ^ (rng.random((count, 8)) < 0.1)

logz.sweep(source, np.load("valid.npy"), {GRID}, out="local", workers=1, progress=False, **{FIXED})
assert "OMP_NUM_THREADS" not in os.environ
"""


def source_in(folder):
    """The script's source. It counts batches, and obeys a file named kill or raise, once."""

    def source(rng, count):
        if count == 10:
            with open(folder / "batches", "ab") as file:
                file.write(b".")
            mine = folder / f"batches-{os.getpid()}"
            with open(mine, "ab") as file:
                file.write(b".")
            if mine.stat().st_size == 60 and _claim(folder / "kill"):
                os._exit(9)
            if (folder / "batches").stat().st_size == 60 and _claim(folder / "raise"):
                raise ZeroDivisionError("in the source")
        return (rng.random((count, 1)) < 0.5) ^ (rng.random((count, 8)) < 0.1)

    def _claim(path):
        try:
            path.unlink()
        except FileNotFoundError:
            return False
        return True

    return source


VALID = source_in(None)(np.random.default_rng(1), 200)


@contextmanager
def process(module, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.{module}", "--host", "127.0.0.1"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.terminate()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of a scheduler with two workers, which their nanny restarts."""
    folder = tmp_path_factory.mktemp("dask")
    file = "--scheduler-file", folder / "scheduler.json"
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:  # each death costs the start of a process
            patch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
            stack.enter_context(process("dask_scheduler", "--port", 0, *file))
        options = "--nworkers", 2, "--nthreads", 2, "--local-directory", folder
        stack.enter_context(process("dask_worker", *options, *file))
        client = distributed.Client(scheduler_file=str(file[1]), set_as_default=False, timeout=120)
        stack.callback(client.close)
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """The folder in which the script ran, on a local cluster of one worker."""
    folder = tmp_path_factory.mktemp("script")
    np.save(folder / "valid.npy", VALID)
    (folder / "script.py").write_text(SCRIPT)
    environment = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    return folder


def test_the_local_cluster_keeps_to_itself(local):
    assert (local / "sockets").read_text() == "127.0.0.1"
    assert (local / "started").read_text() == "once"


def test_figures_are_true_and_divergence_costs_only_its_run(local):
    result = read_dataset(local / "local" / "sweep.nc", "sweep")
    assert result.status.values.tolist() == [["finished"] * 2, ["diverged"] * 2]
    assert result["rank"].notnull().values.tolist() == [[True] * 2, [False] * 2]
    model = logz.load_model(local / "local")
    states = np.arange(256)[:, None] >> np.arange(8) & 1
    log_z = np.log(np.exp(-model.free_energy(states)).sum())
    best = result.sel(json.loads(result.attrs["winner"]))
    assert best.log_z == pytest.approx(log_z, abs=1e-4)
    assert best.valid_likelihood == pytest.approx(
        -model.free_energy(VALID).mean() - log_z, abs=1e-4
    )
    run = logz.open_run(local / "local" / best.folder.item())
    np.testing.assert_array_equal(run.weights, model.weights)


def test_a_killed_worker_and_a_second_one_change_nothing(client, local, tmp_path):
    (tmp_path / "kill").touch()
    before = set(client.nthreads())
    options = {"out": tmp_path / "out", "scheduler": client.scheduler.address, **FIXED}
    result = logz.sweep(source_in(tmp_path), VALID, GRID, **options)
    assert len(before - set(client.nthreads())) == 1
    xr.testing.assert_identical(result, read_dataset(local / "local" / "sweep.nc"))
    # It died near update 60, and went on from the checkpoint at 50.
    assert 240 < (tmp_path / "batches").stat().st_size < 240 + 50


def test_a_rerun_does_only_what_is_left(client, local, tmp_path):
    (tmp_path / "raise").touch()
    grid = {"learning_rate": [0.1], "seed": [0, 1]}
    options = {"rows": source_in(tmp_path), "valid": VALID, "grid": grid, **FIXED}
    sweep = partial(logz.sweep, out=tmp_path / "out", scheduler=client, workers=1, **options)
    first = sweep()
    assert first.status.values.tolist() == [["failed", "finished"]]
    assert "ZeroDivisionError: in the source" in first.attrs["warnings"]

    (tmp_path / "batches").write_text("")
    second = sweep()
    assert (tmp_path / "batches").stat().st_size == 120 - 50
    whole = read_dataset(local / "local" / "sweep.nc")
    xr.testing.assert_identical(second.log_z, whole.log_z.sel(learning_rate=[0.1]))

    third = sweep(test=VALID)
    assert (tmp_path / "batches").stat().st_size == 120 - 50
    np.testing.assert_array_equal(third.test_likelihood, second.valid_likelihood)

    for change, message in [
        ({"updates": 121}, "updates was 120, and is now 121"),
        ({"valid": VALID[1:]}, "validation data was 200 × 8"),
        ({"rows": VALID}, "training data was a source"),
    ]:
        with pytest.raises(logz.InputError, match=message):
            sweep(**change)


def test_a_task_that_kills_every_worker_is_blamed_alone(client):
    tasks = {n: partial(pow, n, 2) for n in range(8)} | {1: partial(os._exit, 9)}
    outcomes = dict(cluster.dispatch(client, tasks, None))
    assert outcomes.pop(1).status == "killed"
    assert outcomes == {n: n**2 for n in range(8) if n != 1}


@contextmanager
def paused(client, addresses):
    """Have some workers find their memory nearly full."""

    def set_pause(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    def wait_for(count):
        while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running)) != count:
            time.sleep(0.02)

    client.run(set_pause, 1e-9, workers=addresses)
    wait_for(2 - len(addresses))
    try:
        yield
    finally:
        client.run(set_pause, 0.8, workers=addresses)
        wait_for(2)


def test_no_task_waits_for_a_worker_that_is_paused_for_memory(client, monkeypatch):
    client.wait_for_workers(2, timeout=120)
    addresses, tasks = list(client.nthreads()), {n: partial(pow, n, 2) for n in range(4)}
    with paused(client, addresses[:1]):
        assert dict(cluster.dispatch(client, tasks, None)) == {n: n**2 for n in range(4)}
    monkeypatch.setattr(cluster, "_NO_WORKER_SECONDS", 0.2)
    with paused(client, addresses):
        outcomes = dict(cluster.dispatch(client, tasks, None))
    assert ["paused for memory" in outcomes[n].reason for n in range(4)] == [True] * 4


def test_a_scheduler_that_has_no_workers_or_dies_fails_the_runs(tmp_path, monkeypatch):
    import dask

    file = tmp_path / "scheduler.json"
    with process("dask_scheduler", "--port", 0, "--scheduler-file", file) as scheduler:
        client = distributed.Client(scheduler_file=str(file), set_as_default=False, timeout=120)
        try:
            monkeypatch.setattr(cluster, "_NO_WORKER_SECONDS", 0)
            result = logz.sweep(VALID, VALID, {"seed": [0]}, scheduler=client)
            assert "no worker" in result.warnings.item()
        finally:
            client.close()
        with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
            monkeypatch.setattr(cluster, "_NO_WORKER_SECONDS", 120)
            with cluster.connect(json.loads(file.read_text())["address"], None, 1) as client:
                scheduler.kill()
                ((_, outcome),) = cluster.dispatch(client, {0: int}, None)
        assert "connection to it was lost" in outcome.reason


def test_an_unreachable_scheduler_is_named():
    import dask

    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(logz.InputError, match=f"Cannot reach a Dask scheduler at {address}"):
            logz.sweep(VALID, VALID, {"seed": [0]}, scheduler=address)
