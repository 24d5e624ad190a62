import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets and published models."""
    folder = os.environ.get("LOGZ_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LOGZ_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture(autouse=True)
def _no_bars_on_a_slow_machine(monkeypatch):
    monkeypatch.setattr("logz.numerics.progress.PATIENCE", 1e6)
