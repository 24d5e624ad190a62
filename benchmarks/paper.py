"""The published tracker and adaptive ladder, against exact answers.

python benchmarks/paper.py [mnist] [ladder] [memory] [covariance]

With no names it runs all four, in about 11 CPU-minutes, and goes on from the runs in
benchmarks/results/paper/. The figures are in docs/reproductions.md.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from paper_common import cached, checkpoints, mnist, off_line, rmse, table

import logz

SEEDS = range(5)
SETTINGS = {
    "batch_size": 10,
    "learning_rate": 1e-3,
    "decay_after": 10_000,
    "optimizer": "sgd",
    "weight_decay": 0.0,
    "sampler": "apt",
    "sweeps": 1,
    "rungs": 10,
    "chains": 10,
    "beta_rate": 1e-3,
    "reference": "data",
    "tracking": "paper",
    "eval_every": 500,
    "threads": 1,
}
VARIANTS = {
    "as published": lambda run: run,
    "smoothed": lambda run: logz.filter_log(run, smooth=True),
    "no bias term": lambda run: logz.filter_log(
        run, [logz.AISObserver(bias_variance=0, bias_drift=0), logz.BridgeObserver()]
    ),
    "no AIS observer": lambda run: logz.filter_log(run, [logz.BridgeObserver()]),
}


def track_mnist(seed):
    rows, start = mnist(), time.process_time()
    run = logz.train(rows, n_hidden=20, updates=20_000, keep_models=True, seed=seed, **SETTINGS)
    found = {"seconds": time.process_time() - start}
    steps, models = checkpoints(run)
    exact = np.array([model.exact_log_z() for model in models])
    for name, variant in VARIANTS.items():
        result = variant(run).sel(step=steps)
        found[name] = [result["log_z"].values - exact, result["log_z_sd"].values]
    return found


def report_mnist():
    runs = [cached(f"paper/mnist-{seed}", track_mnist, seed) for seed in SEEDS]
    rows = []
    for name in VARIANTS:
        errors, sds = np.array([run[name] for run in runs]).swapaxes(0, 1)
        each = ", ".join(f"{rmse(of_seed):.2f}" for of_seed in errors)
        held = np.mean(np.abs(errors) < 1.96 * sds)
        rows.append([name, f"{rmse(errors):.3f}", each, f"{errors.mean():+.3f}", f"{held:.0%}"])
    header = ["filter", "RMSE", "by seed", "mean error", "95% intervals that hold"]
    table("MNIST, 20 hidden units", header, rows)
    print(f"\nA run takes {np.mean([run['seconds'] for run in runs]):.0f} CPU seconds.")


def temper(sampler, rungs, reference):
    model = logz.load_model(Path(os.environ["LOGZ_DATA"]) / "models" / "mnistvh.mat")
    changed = {"learning_rate": 0.0, "tracking": None, "chain_log": False}
    changed |= {"sampler": sampler, "rungs": rungs, "reference": reference}
    run = logz.train(mnist(), init=model, updates=10_000, seed=0, **SETTINGS | changed)
    late = run.sel(tempering_step=slice(8000, None))
    settled = late["beta"].notnull().all("rung").values
    return {
        "f_up": late["f_up"].values[settled].mean(axis=0),
        "swap_rate": late["swap_rate"].values[settled, :-1].mean(axis=0),
        "trips": np.ptp(late["round_trips"].values),
    }


def report_ladder():
    rows = []
    for reference in ("data", "uniform"):
        adapted = cached(f"paper/ladder-{reference}-apt", temper, "apt", 10, reference)
        rungs = len(adapted["f_up"])
        even = cached(f"paper/ladder-{reference}-pt", temper, "pt", rungs, reference)
        for name, found in (("even", even), ("adapted from 10", adapted)):
            rates = f"{found['swap_rate'].mean():.2f}", f"{found['swap_rate'].min():.2f}"
            off = f"{off_line(found['f_up']):.2f}"
            rows.append([reference, name, rungs, off, *rates, f"{found['trips']:.0f}"])
    header = ["reference", "spacing", "rungs", "f_up off the line", "mean swap rate", "lowest"]
    table("The ladder on a fixed model", [*header, "round trips"], rows)


def train_wide(updates, chain_log):
    with tempfile.TemporaryDirectory() as folder:
        settings = SETTINGS | {"n_hidden": 500, "updates": updates, "chain_log": chain_log}
        run = logz.train(mnist(), out=Path(folder) / "run", seed=0, **settings)
        # Not getrusage, whose peak a child inherits from its parent.
        lines = Path("/proc/self/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        logged = [run[name] for name in run if name.startswith("ladder_")]
        return {
            "peak": int(status["VmHWM"].split()[0]) * 1024,
            "file": (Path(folder) / "run" / "run.nc").stat().st_size,
            "logged": sum(variable.nbytes for variable in logged),
            "rungs": run.sizes["rung"],
        }


def in_fresh_process(*arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(train_wide, arguments)


def report_memory():
    in_fresh_process(2, True)  # compiling the kernels would set the peak
    rows, lengths = [], (3000, 12_000)
    runs = [cached(f"paper/memory-{n}", in_fresh_process, n, True) for n in lengths]
    for updates, run in zip(lengths, runs, strict=True):
        sizes = (f"{run[key] / 1e6:.1f}" for key in ("peak", "file"))
        rows.append([f"{updates:,}", run["rungs"], *sizes, f"{run['logged'] / (updates + 1):,.0f}"])
    header = ["updates", "rungs", "peak memory, MB", "run.nc, MB", "chain log, bytes per step"]
    table("MNIST, 500 hidden units", header, rows)


class Inspector(logz.Observer):
    """Measures nothing; notes how far from symmetric and positive semi-definite the belief is."""

    needs = ("ladder",)
    worst = {}

    def observe(self, record, belief):
        covariance, worst = belief.covariance, self.worst
        uncertain = covariance.diagonal() != 0  # the hottest rung is known exactly
        scale = np.sqrt(covariance.diagonal()[uncertain])
        correlation = covariance[uncertain][:, uncertain] / np.outer(scale, scale)
        # np.minimum keeps a NaN, as a negative variance would give.
        worst["eigenvalue"] = np.minimum(worst["eigenvalue"], np.linalg.eigvalsh(correlation)[0])
        worst["asymmetry"] = np.maximum(worst["asymmetry"], np.abs(covariance - covariance.T).max())
        worst["leak"] = np.maximum(worst["leak"], np.abs(covariance[~uncertain]).max())
        worst["steps"] += 1
        return ()


def inspect_long_run():
    Inspector.worst.update(eigenvalue=np.inf, asymmetry=0.0, leak=0.0, steps=0)
    rows = logz.load_data(Path(os.environ["LOGZ_DATA"]) / "nltcs.npz")
    observers = [logz.AISObserver(), logz.BridgeObserver(), Inspector()]
    changed = {"learning_rate": 0.01, "rungs": 3, "eval_every": 7500, "checkpoint_every": 10_000}
    settings = SETTINGS | changed | {"chain_log": False, "keep_models": True}
    run = logz.train(rows, n_hidden=10, updates=300_000, observers=observers, seed=0, **settings)
    steps, models = checkpoints(run)
    errors = run["log_z"].sel(step=steps).values - [model.exact_log_z() for model in models]
    return Inspector.worst | {"errors": errors, "rungs": run.sizes["rung"]}


def report_covariance():
    found = cached("paper/covariance", inspect_long_run)
    cells = {
        "steps": f"{found['steps']:,}",
        "rungs at the end": found["rungs"],
        "largest asymmetry": found["asymmetry"],
        "least eigenvalue of the correlations": f"{found['eigenvalue']:.2g}",
        "largest covariance with the known rung": found["leak"],
        "RMSE": f"{rmse(found['errors']):.3f}",
    }
    table("The covariance over a long run", list(cells), [cells.values()])


if __name__ == "__main__":
    parts = {
        "mnist": report_mnist,
        "ladder": report_ladder,
        "memory": report_memory,
        "covariance": report_covariance,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(parts))
    for name in parser.parse_args().names or parts:
        parts[name]()
