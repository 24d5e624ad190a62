"""Tracked against exact log Z, on RBMs of Potts, spin and Gaussian units.

python benchmarks/units.py
python benchmarks/units.py wine band-kunitz --seeds 0

Finished runs are read from benchmarks/results/units/. The figures are in docs/accuracy.md.
"""

import argparse

import pandas as pd
from paper_common import alignment, cached, other
from solvable_potts import CASES, PottsTrajectory
from summaries import show
from wide import summary, track

import logz
from logz.numerics.threads import limit

NARROW = {
    "ww": lambda: (alignment("ww"), {}),
    "ising": lambda: (
        other("tfim1d_data.txt", visible="spin"),
        {"visible": "spin", "hidden": "spin", "learning_rate": 0.025},
    ),
    "wine": lambda: (
        other("winequality-white.csv", visible="gaussian", drop_column=-1),
        {"visible": "gaussian"},
    ),
}


def kept(run, step, suffix):
    live, then = logz.load_model(run, step=int(step)), run.sel(model_step=step)
    return live.rebuild({name: then[f"model_{name}{suffix}"].values for name in live.parameters()})


def narrow(name, seed):
    rows, settings = NARROW[name]()
    settings = settings | {"sequence_weights": False}
    run = logz.train(rows, n_hidden=20, updates=5000, keep_models=True, seed=seed, **settings)
    return pd.DataFrame(
        {
            "model": model,
            "error": run[f"log_z{suffix}"].sel(step=step).item()
            - kept(run, step, suffix).exact_log_z(),
            "sd": run[f"log_z{suffix}_sd"].sel(step=step).item(),
            "warned": bool(run[f"warning{suffix}"].sel(step=step)),
        }
        for step in run.model_step.values[1:]
        for model, suffix in (("averaged", "_averaged"), ("live", ""))
    )


def errors(name, seed):
    if name in NARROW:
        return narrow(name, seed).to_dict("list")
    return track(name, seed, "default", PottsTrajectory).to_dict("list")


def line(name, seeds):
    runs = (cached(f"units/{name}-{seed}", errors, name, seed) for seed in seeds)
    return [name, *summary(pd.concat(map(pd.DataFrame, runs)))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=[*NARROW, *CASES])
    parser.add_argument("--seeds", nargs="+", type=int, default=[40, 41, 42])
    options = parser.parse_args()
    with limit(1):
        lines = (line(name, options.seeds) for name in options.cases)
        show(["case", "RMSE", "held", "warned", "silent"], lines)
