"""Replicas give the same bits wherever they run."""

import os

import numpy as np
import pytest
from cli_session import answer
from hard_models import needles, spin_glass
from own_parts import random_ising

import logz
from logz.numerics import cluster, threads
from logz.sampling import runners

GAUSSIAN_HIDDEN = logz.RBM(
    np.random.default_rng(0).normal(0, 0.2, (12, 8)),
    np.zeros(12),
    np.zeros(8),
    hidden="gaussian",
    hidden_precision=np.ones(8),
)
CASES = {
    "glass": (spin_glass(3)[0], None),
    "needles": needles([1.0, 0.0])[:2],
    "narrow": needles([1.0, 0.0], idle=10)[:2],
    "narrow under real units": (GAUSSIAN_HIDDEN, None),
    "own": (random_ising(3), None),
}


def figures(model, rows=None, **options):
    found = logz.estimate_log_z(model, rows, "combined", budget=10_000, **options)
    return found.log_z, found.sd, found.warnings


@pytest.fixture(scope="module")
def run():
    rows = np.random.default_rng(0).random((50, 48)) < 0.3
    return logz.train(rows, n_hidden=44, updates=300, sampler="pcd", learning_rate=0.01)


@pytest.mark.parametrize("case", [*CASES, "run"])
def test_on_two_threads(case, monkeypatch, request):
    with threads.limit(2):
        if threads.count() < 2:
            pytest.skip("needs two cores")
    given = CASES.get(case) or [request.getfixturevalue("run")]
    apart, alone = [], runners._alone
    monkeypatch.setattr(runners, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(runners, "_alone", lambda *a: apart.append(a) or alone(*a))
    assert figures(*given, threads=1) == figures(*given, threads=2) != figures(*given, seed=1)
    assert bool(apart) == (case != "own")  # whose moves would hold Python


@pytest.fixture(scope="module")
def client():
    """A cluster within this process, whose tasks are pickled all the same."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            processes=False, host="127.0.0.1", protocol="tcp", **options
        ) as on,
        distributed.Client(on, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("case", [*CASES, "run"])
def test_on_a_cluster(case, client, request):
    given = CASES.get(case) or [request.getfixturevalue("run")]
    assert figures(*given, scheduler=client) == figures(*given)


def test_the_command_takes_an_address(client, tmp_path):
    logz.save_model(CASES["glass"][0], model := tmp_path / "m.nc")
    line = f"evaluate {model} --budget 5000"
    assert answer(f"{line} --scheduler {client.scheduler.address}") == answer(line)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["needles", "own"])
def test_a_killed_worker_changes_no_bit(case, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    (fuse := tmp_path / "fuse").touch()
    alone = runners._alone

    def fatal_once(*arguments):
        try:
            fuse.unlink()
        except FileNotFoundError:
            return alone(*arguments)
        os._exit(9)

    expected = figures(*CASES[case], threads=1)
    with cluster.connect(None, 2, 2) as client:
        monkeypatch.setattr(runners, "_alone", fatal_once)
        assert figures(*CASES[case], scheduler=client) == expected
    assert not fuse.exists()
