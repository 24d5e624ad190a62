"""SML-APT against plain SML on spike-and-slab RBMs, as Desjardins's thesis proposes in 3.1.4.

python benchmarks/spike_and_slab.py
python benchmarks/spike_and_slab.py nltcs --seeds 0 1

Finished runs are read from benchmarks/results/spike_and_slab/. The figures are in docs/units.md.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
from paper_common import cached
from scipy.special import logsumexp
from summaries import show

import logz
from logz.numerics.threads import limit

UPDATES = 6000
CASES = {
    "nltcs": {"n_hidden": 10},
    "mushrooms": {"n_hidden": 20},
    "five-modes": {"n_hidden": 10},
    "five-modes-slow": {"n_hidden": 10, "learning_rate": 0.001},  # the thesis's rate
}
METHODS = {
    "SML": {"sampler": "pcd"},
    "SML-10": {"sampler": "pcd", "sweeps": 10},  # as many sweeps as the first ladder takes
    "SML-APT": {"sampler": "apt", "rungs": 10},
}


def splits(case):
    if case.startswith("five-modes"):
        return np.split(logz.five_modes()(np.random.default_rng(0), 15_000), [10_000])
    path = Path(os.environ["LOGZ_DATA"], f"{case}.npz")
    return [logz.load_data(path, split) for split in ("train", "test")]


def over_hidden(model, rows, rng, count=2000):
    """Return log Z by importance sampling of the hidden layer, with none of logz's estimators.

    The proposal is the mean of p(u | v) over the ends of chains from data and from random rows.
    """
    weights, gamma, spike = 1.0 * model.weights, model.hidden_precision, model.hidden_spike
    starts = rows[rng.integers(len(rows), size=count)]
    starts[::4] = rng.random(starts[::4].shape) < 0.5
    fields = model.gibbs(starts, 20, rng) @ weights + model.hidden_bias
    totals = np.logaddexp(spike, (fields**2 / gamma + np.log(2 * np.pi / gamma)) / 2)
    logs = []
    for _ in range(5):
        on = rng.random(fields.shape) > np.exp(spike - totals)
        hidden = on * rng.normal(fields / gamma, gamma**-0.5)
        # Both densities are over the units' base measure, which cancels.
        proposal = logsumexp(hidden @ fields.T - totals.sum(axis=1), axis=1) - np.log(count)
        visible = np.logaddexp(0, hidden @ weights.T + model.visible_bias).sum(axis=1)
        logs.append(hidden @ model.hidden_bias + visible - proposal)
    return logsumexp(logs) - np.log(np.size(logs))


def trained(case, method, seed):
    (rows, test), settings = splits(case), CASES[case] | METHODS[method]
    settings |= {"hidden": "spike-and-slab", "seed": seed}
    settings |= {"batch_size": 20, "chains": 10, "tracking": None, "progress": False}
    logz.train(rows, updates=2, **settings)  # loads the kernels, off the clock
    start = time.process_time()
    run = logz.train(rows, updates=UPDATES, eval_every=UPDATES, **settings)
    seconds, model = time.process_time() - start, logz.load_model(run, step=UPDATES)
    found = logz.estimate_log_z(model, rows, budget=400_000, seed=seed)
    return {
        "likelihood": model.log_q(test).mean() - found.log_z,
        "sd": found.sd,
        "warned": bool(found.warnings),
        "gap": over_hidden(model, rows, np.random.default_rng(seed)) - found.log_z,
        "seconds": seconds,
    }


def line(case, method, seeds):
    name = f"spike_and_slab/{case}-{method}"
    runs = [cached(f"{name}-{seed}", trained, case, method, seed) for seed in seeds]
    found = {key: np.array([run[key] for run in runs]) for key in runs[0]}
    # A run that diverges would swamp a mean.
    worst, median, best = np.quantile(found["likelihood"], [0, 0.5, 1])
    return [
        case,
        method,
        *(f"{each:.2f}" for each in (median, worst, best)),
        f"{found['seconds'].mean():.1f}",
        f"{found['sd'].max():.2f}",
        f"{abs(found['gap']).max():.2f}",
        found["warned"].sum(),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3])
    options = parser.parse_args()
    header = ["data", "method", "median", "worst", "best", "CPU s", "most sd", "most gap", "warned"]
    with limit(1):
        show(
            header, (line(case, each, options.seeds) for case in options.cases for each in METHODS)
        )
