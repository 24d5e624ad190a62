"""The one thread option: it changes no result, and leaves no state behind."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_equal
from threadpoolctl import threadpool_info, threadpool_limits

from logz import kernels
from logz.kernels import sharing
from logz.kernels.compiler import Integer, Integers, Kernel, scratch
from logz.kernels.vectors import F64, loop, select
from logz.models.rbm.exact import exact_log_z
from logz.numerics import threads

COSTLY = 1e9


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


def everything(count, n_hidden=150):
    """Call every kernel that shares its rows."""
    rng = np.random.default_rng(0)
    model = kernels.Machine(*(rng.normal(0, 0.2, s) for s in ((301, n_hidden), 301, n_hidden)))
    visible, beta = (rng.random((75, 301)) < 0.2).view(np.uint8), rng.random(75)
    around = rng.random((75, 3))
    with threads.limit(count):
        start, fields = model.copy(), model.hidden_fields(visible)
        hidden = kernels.bernoulli(fields, rng, beta)
        model.add_outer(visible, kernels.sigmoid(fields) / 100)
        model.move_towards(start, 0.3)
        moments = np.zeros((2, 301, n_hidden), np.float32)
        gradient = model.weights - start.weights
        arrays, offsets = (
            (model.weights, gradient, *moments),
            (start.weights[:1], start.weights[:, :1].copy()),
        )
        model.biases -= kernels.step("adam", arrays, start.biases, offsets, [0.01, *[0.1] * 7])
        model.changed()
        return [
            model.weights,
            model.hidden_bias,
            model.visible_fields(hidden),
            model.log_q_visible(visible),
            model.log_q_hidden(hidden),
            kernels.softplus_sums(fields, beta),
            model.sample_visible(hidden, rng, beta, start.visible_bias),
            kernels.dot_rows(visible, model.visible_bias),
            kernels.column_sums(visible, beta),
            model.gibbs(visible, rng, 3),
            model.temper(visible, start.visible_bias, (np.ones(301), 0.0), around, rng, 2),
            *(
                each.walk(visible, start.visible_bias, start.hidden_bias, [0, 0.5, 1], rng)
                for each in (model, model.rounded())
            ),
            exact_log_z(model.weights[:, :15], model.visible_bias, model.hidden_bias[:15]),
        ]


@Kernel
def mark(visits: Integers, starts: Integers, greedy: Integer, start: Integer, stop: Integer):
    """Note each row's visits and part. The part of the row `greedy` wants too much memory."""
    scratch(select((greedy >= start) & (greedy < stop), 2**57, 1), F64)
    for row in loop(start, stop):
        visits[row] += 1
        starts[row] = start


def parts(rows, cost, align=1, greedy=-1):
    """Return where the parts start, having checked that they cover each row once."""
    visits, starts = np.zeros((2, rows), np.int64)
    sharing.share(mark, (visits, starts, greedy), rows, cost, align)
    assert (visits == 1).all()
    return np.unique(starts)


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("n_hidden", [20, 150])
def test_results_do_not_depend_on_the_thread_count(count, n_hidden, monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_A_THREAD", 1)
    assert_equal(everything(count, n_hidden), everything(1, n_hidden))


def test_callers_on_several_threads_do_not_disturb_each_other(monkeypatch):
    monkeypatch.setattr(sharing, "_WORTH_A_THREAD", 1)
    with ThreadPoolExecutor(4) as pool:
        assert_equal(list(pool.map(everything, [1, 2, 3, 4] * 2)), [everything(1)] * 8)


@pytest.mark.parametrize(("rows", "align"), [(0, 1), (1, 4), (7, 4), (9, 4), (100, 4), (784, 64)])
def test_the_parts_cover_the_rows_once(rows, align):
    with threads.limit(3):
        starts = parts(rows, COSTLY, align)
    assert len(starts) == max(min(3, rows // align), min(rows, 1))
    assert not (starts % align).any()


def test_no_part_is_lost_or_repeated_when_threads_race_for_it():
    for rows in np.random.default_rng(0).integers(1, 40, 3000):
        parts(int(rows), COSTLY)


def test_small_jobs_wake_no_thread():
    assert parts(100, cost=200).tolist() == [0]


@pytest.mark.parametrize("greedy", [0, 50, 99])
def test_a_lack_of_memory_in_any_part_reaches_the_caller(greedy):
    with pytest.raises(MemoryError):
        parts(100, COSTLY, greedy=greedy)
    assert len(parts(100, COSTLY)) == 8


def test_limits_nest_and_never_exceed_the_cores():
    with threads.limit(3):
        for inner, expected in (None, 3), (1, 1), (100, 8):
            with threads.limit(inner):
                assert threads.count() == expected
        assert threads.count() == 3
    assert threads.count() == 8


@pytest.mark.parametrize(("setting", "count"), [("2", 2), ("3,1", 3), ("", 8), ("many", 8)])
def test_the_default_follows_the_environment(setting, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads.count() == count
    with threads.limit(5):
        assert threads.count() == 5


def test_blas_is_held_to_one_thread_and_restored():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("this BLAS has no thread setting")
        with pytest.raises(KeyError), threads.limit(4):
            with threads.limit(2):
                assert blas_threads() == {1}
            assert blas_threads() == {1}
            raise KeyError
        assert blas_threads() == {2}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_helpers_work_beside_the_caller_sleep_when_idle_and_start_anew_after_a_fork():
    script = """
import os, threading, time
import numpy as np
from logz.numerics import threads
from logz.kernels import handoff, sharing
from logz.kernels.compiler import Integer, Integers, Kernel

@Kernel
def wait_for_the_other(arrived: Integers, start: Integer, stop: Integer):
    handoff._publish(arrived + start, 1)
    for _ in handoff._while(lambda: handoff._read(arrived, 1 - start).equals(0)):
        handoff._yield_core()

def meet():
    while any(sharing._team._awake):
        time.sleep(0.001)
    # A helper may tire before the offer comes, and would then stay asleep for this call.
    nudge = threading.Timer(5, sharing._team.wake, [1])
    nudge.start()
    sharing.share(wait_for_the_other, (np.zeros(2, np.int64),), 2, 1e9)
    nudge.cancel()

threads.count = lambda: 2
wait_for_the_other.compile()
meet()
meet()
if os.fork():
    assert os.wait()[1] == 0
meet()
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, timeout=120)


def test_a_blas_that_loads_during_a_call_is_held_too():
    script = (
        "import threadpoolctl\n"
        "from logz.numerics.threads import limit\n"
        "with limit(1):\n"
        "    import numpy, scipy.linalg\n"
        "    print({each['num_threads'] for each in threadpoolctl.threadpool_info()})"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    found = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert found.strip() == "{1}"
