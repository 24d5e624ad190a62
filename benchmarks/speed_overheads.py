"""The sections of speed.py that set logz beside itself: tracking, threads, start-up, filtering."""

import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from speed_tools import (
    APT,
    CHAINS,
    PCD,
    SIZES,
    UNTRACKED,
    alone,
    interleaved,
    load,
    marginal,
    micro,
    python,
    ratio,
    repeated,
    table,
    timed,
    trained,
    training,
)

import logz
from logz.kernels import Machine
from logz.numerics.threads import limit
from logz.tracking.audit import Auditor


def tracking():
    # A second try at one run's audit would be counted as a cost of its updates.
    with patch.object(Auditor, "audited", lambda _, known: known):
        columns = {"784 × 20": _tracking(20), "784 × 500": _tracking(500)}
    table("SML-APT", columns)


def _tracking(n_hidden, short=500, long=1500):
    """Train from the start. The longer run has two more refinements and one more checkpoint."""
    rows = load("mnist")

    def run(options, updates):
        with tempfile.TemporaryDirectory() as folder:
            out = folder if options.get("chain_log") else None
            options = UNTRACKED | APT | {"n_hidden": n_hidden, "learning_rate": 0.01} | options
            logz.train(rows, updates=updates, out=out, **options).close()

    kinds = {
        "untracked": {},
        "paper": {"tracking": "paper"},
        "paper, with the log on disk": {"tracking": "paper", "chain_log": True},
        "default": {"tracking": "default", "eval_every": 500},
    }
    for options in kinds.values():
        run(options, 10)
    runs = {(k, n): partial(timed, run, kinds[k], n) for k in kinds for n in (short, long)}
    times = interleaved(runs, 7, warm=0)
    each = {kind: (times[kind, long] - times[kind, short]) / (long - short) for kind in kinds}
    cells = {f"{kind}, µs per update": micro(values) for kind, values in each.items()}
    ratios = {
        "paper over untracked": ("paper", "untracked"),
        "with the log over without": ("paper, with the log on disk", "paper"),
        "default over untracked": ("default", "untracked"),
    }
    for name, (top, bottom) in ratios.items():
        cells[f"{name}, per update"] = ratio(each[top] / each[bottom])
    for name, (top, bottom) in ratios.items():
        cells[f"{name}, run of {long:,} without its audit"] = ratio(
            times[top, long] / times[bottom, long]
        )
    return cells


def threads():
    columns = {name: _threads(SIZES[name]) for name in ("112 × 20", "784 × 25", "784 × 500")}
    table("Speed of two threads over one", columns)


def _threads(size):
    rows, rbm = trained(*size)
    rng, machine = np.random.default_rng(0), Machine(rbm.weights, rbm.visible_bias, rbm.hidden_bias)
    visible = rows[:CHAINS]
    wall, steps = time.perf_counter, 20 if rbm.n_hidden > 100 else 100

    def sweep():
        nonlocal visible
        visible = machine.gibbs(visible, rng)

    def anneal(steps):
        logz.estimate_log_z(rbm, rows, "ais", budget=CHAINS * steps, schedule="thesis")

    def on(count, measure):
        def measure_there():
            with limit(count):
                return measure()

        return measure_there

    measurements = {
        "Gibbs sweep": repeated(sweep, 2 * steps, wall),
        "AIS step": marginal(anneal, 2 * steps, 12 * steps, wall),
        "PCD-1 update": marginal(training(size, **PCD, threads=None), steps, 9 * steps, wall),
        "SML-APT update": marginal(training(size, **APT, threads=None), steps, 11 * steps, wall),
    }
    cells = {}
    for name, measure in measurements.items():
        times = interleaved({count: on(count, measure) for count in (1, 2)}, 5)
        cells[name] = ratio(times[1] / times[2])
    return cells


def start():
    heavy = "numba", "filterpy", "xarray"
    imports = python("-X", "importtime", "-m", "logz", "--help").stderr.split()
    wall = time.perf_counter
    asking = [timed(python, "-m", "logz", "--help", by=wall) for _ in range(5)]
    script = (
        "import logz, numpy; "
        "logz.train(numpy.eye(20), n_hidden=4, updates=10, batch_size=10, threads=1)"
    )
    with tempfile.TemporaryDirectory() as folder:
        cold, warm = (
            timed(lambda: python("-c", script, NUMBA_CACHE_DIR=folder), by=wall) for _ in range(2)
        )
    cells = {
        "`logz --help`, s": f"{np.median(asking):.2f}",
        "it imports, of numba, filterpy and xarray": ", ".join({*heavy} & {*imports}) or "none",
        "a tracked run of 10 updates with imports, first time, s": f"{cold:.1f}",
        "the same with the kernels cached, s": f"{warm:.1f}",
    }
    table("Start-up", {"": cells})


def filtering(short, long):
    """Filter logs from disk. Their model is tiny, since its size does not enter a ladder record."""
    rows, columns = load("mushrooms")[:, :16], {}
    for rungs in 10, 50:
        options = UNTRACKED | APT | {"rungs": rungs, "max_rungs": rungs, "chain_log": True}
        options |= {"n_hidden": 4, "learning_rate": 0.01, "keep_models": False}
        for steps in short, long:
            with tempfile.TemporaryDirectory() as folder:
                logz.train(rows, updates=steps, out=Path(folder, "run"), **options).close()
                logz.train(rows, updates=20, out=Path(folder, "warm"), **options).close()
                prepare = "logz.filter_log(sys.argv[1] + '/warm')"
                seconds, peak, result = alone(
                    prepare, "logz.filter_log(sys.argv[1] + '/run')", folder
                )
            columns[f"{rungs} rungs, {steps:,} steps"] = {
                "µs per step": micro(seconds / steps),
                "peak MB beyond the imports": f"{peak:.0f}",
                "MB of the result itself": f"{result:.1f}",
            }
    table("Offline filtering", columns)
