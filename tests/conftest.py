import gc
import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import settings

from logz.numerics import cluster

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets and published models."""
    folder = os.environ.get("LOGZ_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LOGZ_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture
def no_cluster(monkeypatch):
    """Run a sweep's jobs in this process. test_sweep_cluster.py starts real workers."""
    pytest.importorskip("distributed", reason="the extra 'sweep' is not installed")
    monkeypatch.setattr(cluster, "connect", lambda *_: nullcontext())
    monkeypatch.setattr(cluster, "dispatch", lambda _, jobs, __: ((n, jobs[n]()) for n in jobs))


@pytest.fixture(autouse=True)
def _no_bars_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr("logz.numerics.progress.PATIENCE", 1e6)


@pytest.fixture(autouse=True, scope="session")
def _no_waiting_for_the_disk():
    """Only a power cut could show whether a file was synced."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


# Tests of many seconds, for parts that seldom change. `make test` leaves them to `make test-all`.
SLOW = (
    "test_a_cpu_with_128_bit_registers",
    "test_the_code_for_the_other_kind_of_cpu",
    "test_a_damaged_cache_is_rebuilt",
    "test_notebook[",
    "test_the_examples_run[docs/sweeps.md]",
    "test_a_killed_worker_and_a_second_one_change_nothing",
    "test_real_kills_at_random_moments",
    "test_a_sweep_runs_over_kinds_of_hidden_unit",
    "test_a_sweep_and_its_stored_results",
    "test_a_resumed_run_equals_an_unbroken_one_and_is_reported[gaussian-spin]",
    "test_a_resumed_run_equals_an_unbroken_one_and_is_reported[spin-spin]",
    "test_a_wide_model_is_tracked[cpu-potts]",
    "test_with_no_settings_it_comes_near_the_entropy",
)


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that has been imported


def pytest_itemcollected(item):
    if item.name.startswith(SLOW):
        item.add_marker("slow")
