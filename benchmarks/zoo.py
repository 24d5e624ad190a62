"""`estimate_log_z` and `sample` on models of many kinds, against their exact answers.

python benchmarks/zoo.py                      # every section, in about two CPU-hours
python benchmarks/zoo.py default samples      # chosen sections

Finished estimates are read from benchmarks/results/zoo/. The figures are in docs/accuracy.md.
"""

import argparse
import json
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import zoo_pairwise
from ablations import OF_ESTIMATOR, without
from scipy.special import expit
from summaries import held, rmse, show
from zoo_models import DENSE, GRIDS, HOSTILE, USUAL, case, hidden_means, published

import logz

RESULTS = Path(__file__).parent / "results" / "zoo"
SAMPLES = 2000


@cache
def _load_the_kernels():
    for each in case("band", 0), zoo_pairwise.case("chain", 0), zoo_pairwise.case("glass", 0):
        logz.estimate_log_z(each.model, None, "combined", budget=20_000, threads=1)


def estimated(kind, seed, budget, part):
    with without(part):
        return _estimate(case(kind, seed), "auto", seed, budget)


def pairwise(kind, seed, budget, method):
    return _estimate(zoo_pairwise.case(kind, seed), method, seed, budget)


def _estimate(of, method, seed, budget):
    start = time.process_time()
    found = logz.estimate_log_z(of.model, of.rows, method, seed, budget=budget, threads=1)
    cpu = time.process_time() - start
    return {
        "error": found.log_z - of.log_z,
        "sd": found.sd,
        "warned": bool(found.warnings),
        "cpu": cpu,
    }


def sampled(kind, seed, budget, part):
    """Return by how many binomial sd each narrow hidden unit's share is off, given the samples."""
    model, rows, _, parts = case(kind, seed)
    start, rng, scores = time.process_time(), np.random.default_rng(seed), []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        drawn = logz.sample(model, SAMPLES, rows, seed=seed, threads=1)
    cpu, ends = time.process_time() - start, np.cumsum([len(b) for _, b, _ in parts])
    for (w, b, c), visible in zip(parts, np.split(drawn, ends[:-1], axis=1), strict=True):
        truth, on = hidden_means(w, b, c), rng.random((SAMPLES, len(c))) < expit(visible @ w + c)
        common = SAMPLES * truth * (1 - truth) > 5
        sd = np.sqrt(truth * (1 - truth) / SAMPLES)
        scores += ((on.mean(axis=0) - truth)[common] / sd[common]).tolist()
    return {"scores": scores, "warned": bool(caught), "cpu": cpu}


def result(job):
    measure, *arguments = job
    path = RESULTS / "{} {} {} {} {}.json".format(measure.__name__, *arguments)
    if not path.exists():
        _load_the_kernels()
        RESULTS.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(*arguments)))
    return dict(zip(("kind", "seed", "budget", "part"), arguments, strict=True)) | json.loads(
        path.read_text()
    )


def cells(rows):
    given = rows[np.isfinite(rows.sd)]
    far = int((given.error.abs() > np.maximum(4 * given.sd, 0.3)).sum())
    figures = rmse(rows), f"{rows.error.abs().max():.2g}", held(given), far
    return [len(rows), *figures, int(rows.warned.sum()), f"{rows.cpu.mean():.3g}"]


def table(rows, by):
    header = "estimates", "RMSE", "largest", "held", "beyond 4 sd and 0.3", "bounds", "CPU s"
    groups = [*rows.groupby(by, sort=False), *[("all", rows)] * (by == "kind")]
    show([by, *header], [[name, *cells(each)] for name, each in groups])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sections = "default", "budgets", "samples", "hostile", "ablations", "pairwise", "uai"
    parser.add_argument("sections", nargs="*", default=sections, help=", ".join(sections))
    parser.add_argument("--first-seed", type=int, default=700)
    parser.add_argument("--seeds", type=int, default=20, help="of each kind of random model")
    parser.add_argument("--few", type=int, default=3, help="seeds of each grid, and of samples")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    few = seeds[: options.few]
    usual = [(k, s) for k in USUAL for s in seeds] + [(k, s) for k in GRIDS for s in few]

    def measured(measure, cases, budgets=(None,), parts=(None,)):
        jobs = [(measure, *each, *rest) for rest in product(budgets, parts) for each in cases]
        with ProcessPoolExecutor(options.processes) as pool:
            return pd.DataFrame(pool.map(result, jobs))

    if "default" in options.sections:
        table(measured(estimated, usual), "kind")
    if "budgets" in options.sections:
        table(measured(estimated, usual, (50_000, 500_000)), "budget")
    if "ablations" in options.sections:
        cases = [(k, s) for k in (*USUAL, *HOSTILE) for s in seeds[:5]]
        cases += [(k, seeds[0]) for k in (*GRIDS[:6], DENSE)]
        rows = measured(estimated, cases, parts=(None, *OF_ESTIMATOR)).fillna("nothing")
        rows["kind"] = rows.kind.str.replace(r"_\d+", "", regex=True)
        lines = [
            [part, *(f"{rmse(e)}, {e.cpu.mean():.2g}" for _, e in its.groupby("kind", sort=False))]
            for part, its in rows.groupby("part", sort=False)
        ]
        show(["RMSE and CPU s without", *rows.kind.unique()], lines)
    if "pairwise" in options.sections:
        cases = [(kind, seed) for kind in zoo_pairwise.KINDS for seed in seeds]
        table(measured(pairwise, cases, parts=["combined"]), "kind")
        table(measured(pairwise, cases, (50_000, 500_000), ["combined"]), "budget")
    for method in ("combined", "auto") if "uai" in options.sections else ():
        rows = measured(pairwise, [(name, s) for name in published() for s in few], parts=[method])
        print(f"{method}: at most {rows.cpu.max():.1f} CPU s\n")
        rows["sd"] = np.hypot(rows.sd, 0.005)  # the published answers have six digits
        table(rows.assign(kind=rows.kind.str.replace(r"(?<!Grids)_\d+", "", regex=True)), "kind")
    if "hostile" in options.sections:
        table(measured(estimated, [(k, s) for k in HOSTILE for s in seeds[:5]]), "kind")
    if "samples" in options.sections:
        rows = measured(sampled, [(k, s) for k in ("needles", "product", "two_modes") for s in few])
        lines = []
        for kind, each in rows.groupby("kind", sort=False):
            scores = np.concatenate(each.scores.tolist())
            figures = f"{np.sqrt(np.mean(scores**2)):.2f}", f"{abs(scores).max():.1f}"
            lines.append([kind, len(scores), *figures, each.warned.sum(), f"{each.cpu.mean():.3g}"])
        show(["samples", "shares", "RMS, in binomial sd", "largest", "warned", "CPU s"], lines)


if __name__ == "__main__":
    main()
