"""`estimate_log_z` on single models that are wide in both layers.

python benchmarks/wide_fixed.py              # every section
python benchmarks/wide_fixed.py exact small  # chosen sections

The figures are in docs/accuracy.md.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_cases import load
from solvable import CASES, Band, Tied
from summaries import held, rmse, show, silent

import logz

MODELS = Path(os.environ["LOGZ_DATA"]) / "models"


def estimates(rbm, rows, truth, seeds, **options):
    found = []
    for seed in seeds:
        start = time.process_time()
        each = logz.estimate_log_z(rbm, rows, seed=seed, threads=1, **options)
        cpu = time.process_time() - start
        found.append((each.log_z - truth, each.sd, bool(each.warnings), cpu))
    return pd.DataFrame(found, columns=["error", "sd", "warned", "cpu"])


COLUMNS = ["RMSE", "mean sd", "held", "warned", "silent", "CPU s"]


def cells(found):
    sd = found.sd[np.isfinite(found.sd)].mean()
    figures = rmse(found), f"{sd:.2g}", held(found), f"{found.warned.mean():.0%}"
    return [*figures, silent(found), f"{found.cpu.mean():.2g}"]


def untrained(family, scale, rng):
    """Return a model of random weights, with no data behind it, and its log Z."""
    w = rng.normal(0, scale, family.mask.shape) * family.mask
    b, c = -family.copies * w.sum(1) / 2, -w.sum(0) / 2
    columns = rng.permutation(np.repeat(np.arange(family.n_free), family.copies))
    return logz.RBM(w[:, columns], b, c[columns]), family.log_z(w, b, c)


def exact(seeds):
    """At the default effort, where log Z is known."""
    lines, rng = [], np.random.default_rng(0)
    for name in "band-mnist", "band-silhouettes", "tied-mnist":
        path = MODELS / f"{name}.npz"
        rbm, truth = logz.load_model(path), float(np.load(path)["log_z"])
        for words, rows in ("with", load(CASES[name][0])), ("without", None):
            lines.append([f"`{name}.npz`", words, *cells(estimates(rbm, rows, truth, seeds))])
    for name, family, scale in ("band", Band(400, 200), 1.0), ("tied", Tied(400), 1.0):
        rbm, truth = untrained(family, scale, rng)
        lines.append([f"random {name}", "without", *cells(estimates(rbm, None, truth, seeds))])
    show(["model", "rows", *COLUMNS], lines)


def small(seeds):
    """With small budgets on a dense model, against a long estimate of it."""
    rows = load("connect4")
    rbm = logz.load_model(logz.train(rows, load("connect4", "valid"), updates=15_000, threads=1))
    long = logz.estimate_log_z(rbm, rows, seed=99, tolerance=0.005)
    print(f"connect4, {rbm.n_visible} × {rbm.n_hidden}: {long}\n")
    seeds, lines = range(8 * seeds[0], 8 * seeds[0] + 40), []
    for budget in 10_000, 50_000, 200_000:
        found = estimates(rbm, rows, long.log_z, seeds, budget=budget)
        low = ((found.error < -2 * found.sd) & ~found.warned).sum()
        lines.append([f"{budget:,}", *cells(found), f"{low} of {len(found)}"])
    show(["budget", *COLUMNS, "unwarned and 2 sd low"], lines)


def dense(seeds):
    """At the default effort, on a model that was trained faster than its chains could follow."""
    rbm = logz.load_model(MODELS / "dense-silhouettes.npz")
    found = estimates(rbm, load("caltech101_silhouettes"), 0, seeds)
    lines = [
        [seed, f"{each.error:.2f} ± {each.sd:.2f}", each.warned, f"{each.cpu:.0f}"]
        for seed, each in zip(seeds, found.itertuples(), strict=True)
    ]
    show(["seed", "log Z", "warned", "CPU s"], lines)


def published(seeds):
    """To a tolerance of 0.03, where no exact answer exists."""
    lines = []
    for name in "mnistvh_CD25.mat", "fang_mnist_fang.npz":
        rbm = logz.load_model(MODELS / name)
        found = estimates(rbm, load("mnist"), 0, seeds, tolerance=0.03)
        log_z, sd = found.error.mean(), np.sqrt(np.mean(found.sd**2))
        test = rbm.log_q(load("mnist", "test")).mean() - log_z
        figures = f"{log_z:.3f} ± {sd / len(found) ** 0.5:.3f}", f"{found.error.std():.3f}"
        rest = f"{sd:.3f}", found.warned.sum(), f"{test:.2f}", f"{found.cpu.mean():.0f}"
        lines.append([f"`{name}`", *figures, *rest])
    header = "model", "mean log Z", "scatter", "stated sd", "warned", "test likelihood", "CPU s"
    show(header, lines)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (exact, small, dense, published)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--seeds", nargs="+", type=int, default=[40, 41, 42, 43, 44])
    options = parser.parse_args()
    for section in options.sections:
        sections[section](options.seeds)
