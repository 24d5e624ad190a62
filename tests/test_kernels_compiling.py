"""The kernels compile once, notice edits, need no writable folder, and suit other CPUs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import logz
from logz.kernels.vectors import WIDE

TESTS = Path(__file__).parent
PROBE = """
import numpy as np
from logz import kernels

probability = kernels.sigmoid(np.ones(1, np.float32))[0]
print(f"{probability:.4f}", len(kernels.sampling.sigmoid.run.stats.cache_misses))
"""
LOADED, COMPILED = ["0.7311", "0"], ["0.7311", "1"]


def python(*arguments, folder, **variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=inherited | {key: str(value) for key, value in variables.items()},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


@pytest.fixture
def install(tmp_path):
    """A folder that holds a fresh copy of the package."""
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(logz.__file__).parent, tmp_path / "logz", ignore=ignore)
    return tmp_path


def test_kernels_compile_once_and_again_after_an_edit_to_a_callee(install):
    assert python("-c", PROBE, folder=install) == COMPILED
    assert python("-c", PROBE, folder=install) == LOADED
    callee = install / "logz/kernels/rowwise.py"
    source = callee.read_text(encoding="utf-8")
    callee.write_text(source + "\nodds_against = abs\n", encoding="utf-8")
    assert python("-c", PROBE, folder=install) == ["0.4094", "1"]  # 1 / (1 + 1 / log 2)


@pytest.mark.skipif(sys.platform != "linux", reason="moves the user's cache as Linux does")
def test_a_read_only_install(install):
    """A file in the place of each cache folder stops even root from writing."""
    blocked = install / "logz/kernels/__pycache__"
    blocked.touch()
    assert python("-c", PROBE, folder=install, XDG_CACHE_HOME=blocked) == COMPILED
    assert not list(install.rglob("*.nbi"))
    for expected in COMPILED, LOADED:
        assert python("-c", PROBE, folder=install, XDG_CACHE_HOME=install / "home") == expected


def test_a_damaged_cache_is_rebuilt(install):
    python("-c", PROBE, folder=install)
    for pattern in "*.nbc", "*.nbi":
        (path,) = install.rglob(pattern)
        path.write_bytes(path.read_bytes()[:100])
        assert python("-c", PROBE, folder=install) == COMPILED
    assert python("-c", PROBE, folder=install) == LOADED


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files as Linux does")
def test_a_cache_that_cannot_be_written_is_skipped(install):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert python("-B", "-c", full_disk + PROBE, folder=install) == COMPILED


def test_kernels_work_while_numba_is_switched_off_for_debugging(install):
    script = "import logz; print(f'{logz.RBM([[0]], [0], [0]).exact_log_z():.4f}')"
    assert python("-c", script, folder=install, NUMBA_DISABLE_JIT=1) == ["1.3863"]


def rerun(prelude="", **variables):
    """Rerun the quicker comparisons with NumPy in another process."""
    script = prelude + "\nimport sys, pytest; sys.exit(pytest.main())"
    names = "test_kernels.py", "test_exact.py", "test_kernels_random.py", "test_updates.py"
    chosen = "not (any_ or published or blocks or rare or patterns or many or frequencies)"
    arguments = "-qx", "-p", "no:cacheprovider", "-k", chosen, *(TESTS / name for name in names)
    python("-c", script, *arguments, folder=TESTS.parent, **variables)


def test_a_cpu_with_128_bit_registers():
    rerun(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")


def test_the_code_for_the_other_kind_of_cpu():
    """Both the AVX-512 form of each kernel and the other form compile for any CPU."""
    prelude = f"""
import numba
numba.njit(lambda: 0)()  # numba now knows the real CPU
numba.config.CPU_FEATURES = "{"" if WIDE else "+avx512bw"}"
from logz.kernels.vectors import WIDE
numba.config.CPU_FEATURES = None
assert WIDE is {not WIDE}
"""
    rerun(prelude)
