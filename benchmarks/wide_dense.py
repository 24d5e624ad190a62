"""Tracked log Z of dense models, which have no exact answer, against a long estimate from scratch.

python benchmarks/wide_dense.py                 # every data set
python benchmarks/wide_dense.py genome mnist    # chosen ones

The figures are in docs/accuracy.md.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_cases import load
from summaries import show

import logz

SETS = "mnist", "caltech101_silhouettes", "genome", "connect4"
SETTINGS = {"n_hidden": 200, "updates": 15_000}
LONG = 20_000_000


def genome(*shares):
    """Return the training rows, and then held-out rows in these shares."""
    path = Path(os.environ["LOGZ_DATA"]) / "other" / "805_SNP_1000G_real.hapt.zip"
    rows = pd.read_csv(path, sep=r"\s+", header=None).iloc[:, 2:].to_numpy(np.uint8)
    # A person has two rows, which stay together.
    draws = np.repeat(np.random.default_rng(0).random(len(rows) // 2), 2)
    *held_out, rest = (
        rows[np.digitize(draws, np.cumsum(shares)) == n] for n in range(len(shares) + 1)
    )
    return rest, *held_out


def splits(name):
    return genome(0.15) if name == "genome" else (load(name), load(name, "valid"))


def compare(name, seed):
    (rows, valid), start = splits(name), time.process_time()
    run = logz.train(rows, valid, seed=seed, threads=1, **SETTINGS)
    cpu = time.process_time() - start
    long = logz.estimate_log_z(logz.load_model(run), rows, seed=seed + 99, budget=LONG, threads=1)
    entry, then = "log_z" + "_averaged" * (run.best_model == "averaged"), {"step": run.best_step}
    tracked, sd = (float(run[each].sel(then)) for each in (entry, f"{entry}_sd"))
    return [
        name,
        seed,
        f"{long.log_z:.3f} ± {long.sd:.3f}",
        f"{tracked - long.log_z:+.3f} ± {sd:.3f}",
        f"{(tracked - long.log_z) / np.hypot(sd, long.sd):+.1f}",
        f"{float(run.best_log_z) - long.log_z:+.3f} ± {float(run.best_log_z_sd):.3f}",
        "yes" if run.warnings != "[]" or long.warnings else "no",
        f"{cpu:.0f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[40, 41, 42])
    options = parser.parse_args()
    header = "data", "seed", "long estimate", "tracked, less that", "in combined sd"
    show(
        [*header, "audit, less that", "warned", "CPU s of the run"],
        (compare(name, seed) for name in options.sets for seed in options.seeds),
    )
