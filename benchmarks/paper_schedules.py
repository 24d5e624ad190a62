"""Exact, AIS and tracked likelihood on MNIST: figure 3.3 of Desjardins's thesis proposal.

python benchmarks/paper_schedules.py

It takes 3 CPU-minutes, and goes on from the runs in benchmarks/results/paper/. The figures are in
docs/reproductions.md.
"""

import numpy as np
from matplotlib.figure import Figure
from paper import SETTINGS
from paper_common import RESULTS, cached, checkpoints, mnist, rmse, table

import logz

UPDATES, EVERY = 20_000, 2000  # the proposal has 300,000 updates
SCHEDULES = (0.001, 10_000), (0.01, 100_000)  # μ and α
REFERENCES = "uniform", "data"
METHODS = "AIS", "paper", "default"


def track(rate, decay_after, reference):
    rows, test = mnist(), mnist("test")
    changed = {"learning_rate": rate, "decay_after": decay_after, "reference": reference}
    changed |= {"tracking": "default", "eval_every": EVERY, "keep_models": True}
    run = logz.train(rows, n_hidden=25, updates=UPDATES, seed=0, **SETTINGS | changed)
    steps, models = checkpoints(run)
    paper = logz.filter_log(run, [logz.AISObserver(), logz.BridgeObserver()])
    found = {
        "step": steps,
        "exact": [model.exact_log_z() for model in models],
        "log_q": [-model.free_energy(test).mean() for model in models],
        "rungs": run.sizes["rung"],
    }
    for name, result in (("paper", paper.sel(step=steps)), ("default", run.sel(step=steps))):
        found[name] = [result["log_z"], result["log_z_sd"], result["warning"] != 0]
    fresh = [logz.estimate_log_z(model, rows, "ais", budget=300_000, threads=1) for model in models]
    found["AIS"] = np.transpose([(each.log_z, each.sd, bool(each.warnings)) for each in fresh])
    return found


def cell(run, method):
    log_z, sd, warned = run[method]
    errors = log_z - run["exact"]
    text = f"{rmse(errors):.3f} ({np.sum(np.abs(errors) < 1.96 * sd)})"
    if warned.any():
        text += f"; {rmse(errors[warned == 0]):.3f} without the {warned.sum():.0f} warned"
    return text


def plot(runs):
    figure = Figure(figsize=(9, 6), layout="constrained")
    panels = figure.subplots(len(REFERENCES), len(SCHEDULES), sharex=True).ravel()
    for axes, ((reference, rate, decay_after), run) in zip(panels, runs.items(), strict=True):
        steps = run["step"] / 1000
        exact = run["log_q"] - run["exact"]
        axes.plot(steps, exact, "k", label="exact")
        axes.set(ylim=(exact.min() - 2, exact.max() + 12), xticks=range(0, 21, 5))
        for method, style in zip(METHODS, ("C0x", "C3.--", "C2o"), strict=True):
            axes.plot(steps, run["log_q"] - run[method][0], style, label=method, fillstyle="none")
        axes.set_title(f"{reference} reference, μ = {rate}, α = {decay_after:,}", size=10)
    figure.supxlabel("thousands of updates", size=10)
    figure.supylabel("test log-likelihood", size=10)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(RESULTS / "schedules.png", dpi=80)


def main():
    runs, rows = {}, []
    for reference in REFERENCES:
        for rate, decay_after in SCHEDULES:
            name = f"paper/schedule-{reference}-{rate}-{decay_after}"
            run = cached(name, track, rate, decay_after, reference)
            runs[reference, rate, decay_after] = run
            likelihood = f"{run['log_q'][-1] - run['exact'][-1]:.1f}"
            cells = (cell(run, method) for method in METHODS)
            rows.append([reference, rate, f"{decay_after:,}", run["rungs"], likelihood, *cells])
    header = ["reference", "μ", "α", "rungs", "last likelihood", *METHODS]
    table("RMSE of log Z (95% intervals that hold, of 10)", header, rows)
    plot(runs)


if __name__ == "__main__":
    main()
