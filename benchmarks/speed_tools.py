"""What the sections of speed.py share: trained models, interleaved timing, and tables."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np

import logz

CHAINS = 100
SIZES = {
    "112 × 20": ("mushrooms", 20),
    "784 × 25": ("mnist", 25),
    "784 × 500": ("mnist", 500),
    "784 × 500, dense": ("caltech101_silhouettes", 500),
}
UNTRACKED = {
    "optimizer": "sgd",
    "tracking": None,
    "chain_log": False,
    "threads": 1,
    "progress": False,
}
APT = {"sampler": "apt", "batch_size": 10, "rungs": 10, "max_rungs": 10, "chains": 10}
PCD = {"sampler": "pcd", "batch_size": CHAINS}

clock = time.perf_counter


@cache
def load(data):
    return logz.load_data(Path(os.environ["LOGZ_DATA"], f"{data}.npz"), "train")[:10_000]


@cache
def trained(data, n_hidden):
    """Return training rows and a model of them: a published one, or one trained by PCD."""
    rows = load(data)
    if (data, n_hidden) == ("mnist", 500):
        return rows, logz.load_model(Path(os.environ["LOGZ_DATA"], "models", "mnistvh_CD25.mat"))
    options = {"updates": 1000 if n_hidden > 100 else 5000, "learning_rate": 0.05}
    return rows, logz.load_model(logz.train(rows, n_hidden=n_hidden, **options, **PCD, **UNTRACKED))


def timed(function, *arguments, by=None):
    by = by or clock
    start = by()
    function(*arguments)
    return by() - start


def repeated(step, count, by=None):
    """Return a measurement: the seconds per call, over `count` calls."""

    def run():
        for _ in range(count):
            step()

    return lambda: timed(run, by=by) / count


def marginal(run, short, long, by=None):
    """Return a measurement: the seconds per step of `run(steps)`, without its set-up."""
    run(short // 10 + 10)
    return lambda: (timed(run, long, by=by) - timed(run, short, by=by)) / (long - short)


def training(size, **options):
    """Return a function that trains the trained model for some more updates."""
    rows, rbm = trained(*size)
    options = UNTRACKED | {"learning_rate": 0.01} | options
    return lambda updates: logz.train(rows, init=rbm, updates=updates, **options)


def interleaved(measurements, rounds, warm=1):
    """Take the measurements in turn, round after round; return each one's values."""
    values = [[measure() for measure in measurements.values()] for _ in range(warm + rounds)]
    return dict(zip(measurements, np.array(values[warm:]).T, strict=True))


def micro(seconds):
    return f"{np.median(seconds) * 1e6:,.0f}"


def ratio(values):
    """Format the median of ratios that were each taken within a round."""
    median = np.median(values)
    return f"{median:.2f}" if median < 10 else f"{median:.0f}"


def table(title, columns):
    """Print {column: {row: cell}} as Markdown."""
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in dict.fromkeys(row for cells in columns.values() for row in cells):
        print(f"| {row} | {' | '.join(cells.get(row, '') for cells in columns.values())} |")
    sys.stdout.flush()


def python(*arguments, **variables):
    """Run another Python process on one thread, and return it once it has ended."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


_ALONE = """
import sys, time
from pathlib import Path
import logz

def megabytes(field):
    return int(Path("/proc/self/status").read_text().split(field)[1].split()[0]) * 1024 / 1e6

{prepare}
Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
before, start = megabytes("VmRSS:"), time.{clock}()
result = {call}
print(time.{clock}() - start, megabytes("VmHWM:") - before, getattr(result, "nbytes", 0) / 1e6)
"""


def alone(prepare, call, *arguments):
    """Return a call's seconds, added peak MB and result's MB, in a process of its own."""
    script = _ALONE.format(prepare=prepare, call=call, clock=clock.__name__)
    return tuple(map(float, python("-c", script, *arguments).stdout.split()))
