"""Tracked against exact log Z, on RBMs that are wide in both layers.

python benchmarks/wide.py                # the default tracking
python benchmarks/wide.py --ablations    # and without each of its parts

Finished runs are read from benchmarks/results/wide/. The figures are in docs/accuracy.md.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from ablations import OF_ESTIMATOR
from solvable import CASES, Trajectory
from summaries import held, rmse, show, silent

import logz

RESULTS = Path(__file__).parent / "results" / "wide"
EVERY = 500


def _share_evenly(planner, _):
    return dict.fromkeys(planner.sweeps, planner._usual // len(planner.sweeps))


PATCHES = {
    **{part: (name.removeprefix("logz."), new) for part, (name, new) in OF_ESTIMATOR.items()},
    "renewal": ("samplers.trajectory.Trajectory.renew", lambda *_: 0.0),
    "unseen mass": ("samplers.levels.Levels._lacking", lambda *_: 0.0),
    "plan": ("samplers.plan.Planner._shared_out", _share_evenly),
    "stretch": ("samplers.plan._STRETCH", 1.0),
    "gap's margin": ("samplers.trajectory._BLIND", float("inf")),
    "usual spread": ("samplers.trajectory.Trajectory.note_spread", lambda *_: 0.0),
    "pooling": ("sampling.pooling._MEMORY", 0.0),
}
DROPPED = {"trajectory": ("trajectory", "gap", "probe"), "gap": ("gap",), "levels": ("level",)}
ABLATIONS = *DROPPED, *PATCHES


def without(part):
    """Take one part out of the default tracking; return the observers that are left."""
    if part in PATCHES:
        patch(f"logz.{PATCHES[part][0]}", PATCHES[part][1]).start()
    return [each for each in logz.default_observers() if each.name not in DROPPED.get(part, ())]


def track(name, seed, variant, source=Trajectory, device=None):
    """Return a row for each estimate: both models at each refinement, and the live one midway."""
    trajectory = source.named(name, seed)
    options = {"observers": without(variant) if variant in ABLATIONS else None, "device": device}
    warm = logz.Tracker(trajectory.data, **options)  # loads the kernels
    warm.update(trajectory.at(1))
    warm.update(trajectory.at(1000), 1000)
    assert len(warm.history.step)  # and what a log imports
    tracker, found, seconds = logz.Tracker(trajectory.data, seed=seed, **options), [], 0
    for step, model in trajectory:
        start, estimates = time.process_time(), {}
        tracker.update(model, step)
        if step % EVERY == 0:
            estimates = {"averaged": tracker.estimate(averaged=True), "live": tracker.estimate()}
        elif step % EVERY == EVERY // 2:
            estimates = {"midway": tracker.estimate(refine=False)}
        seconds += time.process_time() - start
        found += [(kind, each, seconds) for kind, each in estimates.items()]
    return pd.DataFrame(
        {
            "case": name,
            "seed": seed,
            "variant": variant,
            "model": kind,
            "step": each.step,
            "error": each.log_z - trajectory.exact(each.model),
            "sd": each.sd,
            "warned": bool(each.warnings),
            "cpu": seconds,
        }
        for kind, each, seconds in found
    )


def result(job):
    path = RESULTS / "{} {} {}.csv".format(*job)
    if not path.exists():
        command = [sys.executable, __file__, "--job", *map(str, job)]
        text = subprocess.check_output(
            command, env=os.environ | {"OMP_NUM_THREADS": "1"}, text=True
        )
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return pd.read_csv(path)


def summary(rows):
    refined, both = rows[rows.model != "midway"], ("averaged", "live")
    errors = " / ".join(rmse(rows[rows.model == model]) for model in both)
    return [errors, held(refined), f"{refined.warned.mean():.0%}", silent(refined)]


def cpu(rows):
    return rows.groupby(["case", "seed"]).cpu.max().mean()


def report(table):
    lines, midway = [], []
    for name, rows in [*table.groupby("case", sort=False), ("all", table)]:
        default = rows[rows.variant == "default"]
        lines.append([name, *summary(default), f"{cpu(default):.0f}"])
        between = default[default.model == "midway"]
        midway.append([name, rmse(between), held(between), silent(between)])
    columns = ["RMSE", "held", "warned", "silent"]
    show(["case", *columns, "CPU s"], lines)
    show(["midway", "RMSE", "held", "silent"], midway)
    if table.variant.isin(ABLATIONS).any():
        lines = []
        for variant in "default", *ABLATIONS:
            rows = table[table.variant == variant]
            errors = [summary(each)[0] for _, each in rows.groupby("case", sort=False)]
            lines.append([variant.replace("default", "nothing"), *errors, *summary(rows)[1:]])
            lines[-1] += [held(rows[rows.model == "midway"]), f"{cpu(rows):.1f}"]
        show(["without", *table.case.unique(), *columns[1:], "held midway", "CPU s"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(60, 69))
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        name, seed, variant = options.job
        track(name, int(seed), variant).to_csv(sys.stdout, index=False)
        return
    variants = "default", *ABLATIONS * options.ablations
    with ThreadPoolExecutor(options.processes) as pool:
        jobs = itertools.product(options.cases, options.seeds, variants)
        report(pd.concat(pool.map(result, jobs)))


if __name__ == "__main__":
    main()
