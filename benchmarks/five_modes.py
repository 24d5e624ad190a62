"""SML, SML-PT and SML-APT on the five-mode data: figure 3.1 of Desjardins's thesis proposal.

python benchmarks/five_modes.py
python benchmarks/five_modes.py recycling  # with waste recycling, and the proposal's grid of rates

Each takes up to a quarter of an hour, and goes on from the runs in benchmarks/results/five_modes/.
The figures are in docs/reproductions.md.
"""

import sys
import time

import numpy as np
from matplotlib.figure import Figure
from paper_common import RESULTS, cached, checkpoints, off_line, table

import logz

UPDATES, EVERY, SEEDS = 100_000, 2500, range(5)
LATE = 0.8 * UPDATES  # the table averages over the steps after this one
METHODS = {
    "SML": {"sampler": "pcd"},
    "SML-PT 10": {"sampler": "pt", "rungs": 10},
    "SML-PT 20": {"sampler": "pt", "rungs": 20},
    "SML-PT 50": {"sampler": "pt", "rungs": 50},
    "SML-APT": {"sampler": "apt", "rungs": 10, "max_rungs": 50, "beta_rate": 1e-4},
}
REFERENCES = "uniform", "data"


def train(method, reference, seed, changes=None):
    source, clock = logz.five_modes(), []

    def timed_source(rng, count):
        if count == 5:  # one call per update
            clock.append(time.process_time())
        return source(rng, count)

    settings = METHODS[method] | {
        "n_hidden": 10,
        "batch_size": 5,
        "learning_rate": 1e-3,
        "decay_after": 1e12,  # a constant rate
        "optimizer": "sgd",
        "weight_decay": 0.0,
        "chains": 1,
        "sweeps": 1,
        "reference": reference,
        "tracking": None,
        "chain_log": False,
        "keep_models": True,
        "eval_every": EVERY,
        "checkpoint_every": 10_000,
        "seed": seed,
        "threads": 1,
    }
    settings |= changes or {}
    logz.train(source, updates=2, **settings)  # compiles the kernels, off the clock
    run = logz.train(timed_source, updates=UPDATES, **settings)
    steps, models = checkpoints(run)
    fresh = source(np.random.default_rng(12345), 5000)
    found = {
        "step": steps,
        "seconds": np.array(clock)[steps - 1] - clock[0],
        "likelihood": [-model.free_energy(fresh).mean() - model.exact_log_z() for model in models],
    }
    if method != "SML":
        late = run.sel(tempering_step=slice(LATE, None))
        # f_up has another length whenever a rung is added, so average it on the last ladder.
        settled = late["beta"].notnull().all("rung").values
        found |= {
            "beta": late["beta"].values[-1],
            "f_up": late["f_up"].values[settled].mean(axis=0),
            "return_time": run["return_time"].sel(tempering_step=steps),
            "late_trips": np.ptp(late["round_trips"].values),
        }
    return found


def runs_of(method, reference):
    # SML has no ladder, so a reference would only set its chain's first state.
    reference = "uniform" if method == "SML" else reference
    name = f"five_modes/{method.replace(' ', '')}-{reference}"
    return [cached(f"{name}-{seed}", train, method, reference, seed) for seed in SEEDS]


def stack(runs, key):
    return np.array([run[key] for run in runs])


def mean_and_error(values):
    return f"{np.mean(values):.0f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.0f}"


def row(method, runs):
    late = runs[0]["step"] > LATE
    likelihood = stack(runs, "likelihood")
    cells = [
        method,
        mean_and_error(likelihood[:, late].mean(axis=1)),
        f"{np.median(likelihood[:, late]):.0f}",
        mean_and_error(likelihood.max(axis=1)),
        f"{stack(runs, 'seconds')[:, -1].mean():.0f}",
    ]
    if method == "SML":
        return cells + [""] * 4
    rungs = sorted(len(run["beta"]) for run in runs)
    return [
        *cells,
        rungs[0] if rungs[0] == rungs[-1] else f"{rungs[0]} to {rungs[-1]}",
        f"{np.mean([off_line(run['f_up']) for run in runs]):.2f}",
        f"{stack(runs, 'return_time')[:, late].mean():,.0f}",
        f"{stack(runs, 'late_trips').mean():.0f}",
    ]


def plot(results):
    figure = Figure(figsize=(11, 6), layout="constrained")
    for axes, reference in zip(figure.subplots(2, 3, sharey="col"), REFERENCES, strict=True):
        for number, (method, runs) in enumerate(results[reference].items()):
            style = {"color": f"C{number}", "label": method}
            seconds, likelihood = (
                stack(runs, key).reshape(len(runs), -1, 4).mean(axis=(0, 2))
                for key in ("seconds", "likelihood")
            )
            axes[0].plot(seconds, likelihood, **style)
            if method == "SML":
                continue
            index = np.linspace(0, 1, 50)
            f_up = [np.interp(index, np.linspace(0, 1, len(r["f_up"])), r["f_up"]) for r in runs]
            axes[1].plot(index, np.mean(f_up, axis=0), **style)
            ages = np.median(stack(runs, "return_time"), axis=0)
            axes[2].semilogy(runs[0]["step"] / 1000, ages, **style)
        axes[0].set(xlabel="CPU seconds", ylabel="exact log-likelihood, mean")
        axes[1].plot([0, 1], [1, 0], "k:")
        axes[1].set(xlabel="rung, from coldest to hottest", ylabel="f_up, mean")
        axes[1].set_title(f"{reference} reference")
        axes[2].set(xlabel="thousands of updates", ylabel="return time, median")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    figure.savefig(RESULTS / "five-modes.png", dpi=80)


def with_recycling(method):
    """Return the row of the rates that have the best late likelihood."""
    found = {}
    for rate in 1e-3, 1e-4:
        for beta_rate in (1e-3, 1e-4, 1e-5) if method == "SML-APT" else (None,):
            changes = {"recycle": True, "learning_rate": rate}
            changes |= {"beta_rate": beta_rate} if beta_rate else {}
            name = f"five_modes/recycling-{method.replace(' ', '')}-{rate}-{beta_rate}"
            found[rate, beta_rate or ""] = [
                cached(f"{name}-{seed}", train, method, "uniform", seed, changes) for seed in SEEDS
            ]

    def late(runs):
        return stack(runs, "likelihood")[:, runs[0]["step"] > LATE].mean()

    rates = max(found, key=lambda each: late(found[each]))
    return [method, *rates, *row(method, found[rates])[1:6]]


def main():
    results = {}
    header = ["method", "late likelihood", "its median", "best likelihood", "CPU s", "rungs"]
    header += ["f_up off the line", "return time", "late round trips"]
    if sys.argv[1:] == ["recycling"]:
        header = ["method", "rate", "β rate", *header[1:6]]
        return table("With waste recycling", header, map(with_recycling, [*METHODS][1:]))
    for reference in REFERENCES:
        results[reference] = {method: runs_of(method, reference) for method in METHODS}
        rows = [row(method, runs) for method, runs in results[reference].items()]
        table(f"The {reference} reference", header, rows)
    plot(results)


if __name__ == "__main__":
    main()
