"""Tracked log Z against exact log Z, beside three other methods on the same trajectories.

python benchmarks/accuracy.py               # the main tables
python benchmarks/accuracy.py --rates 0.1 1 --no-baselines
python benchmarks/accuracy.py --defaults --no-baselines

Finished runs are read from benchmarks/results/accuracy/. The figures are in docs/accuracy.md.
"""

import argparse
import itertools
import sys
from pathlib import Path

import pandas as pd
from accuracy_cases import measure
from summaries import held, rmse, show, silent

from logz.numerics.threads import limit

DATA = "blocks", "mushrooms", "dna", "mnist", "caltech101_silhouettes", "nltcs"
RESULTS = Path(__file__).parent / "results" / "accuracy"
METHODS = "default", "paper", "fresh AIS", "trajectory AIS"


def report(table):
    refined, midway = [], []
    for name, rows in [*table.groupby("data", sort=False), ("all", table)]:
        at, between = (
            {m: rows[(rows.method == m) & (rows.midway == mid)] for m in METHODS} for mid in (0, 1)
        )
        ours = at["default"]
        cells = [name, rmse(ours), held(ours), f"{ours.warned.mean():.0%}", silent(ours)]
        cells += [rmse(at["paper"]), held(at["paper"])]
        refined.append([*cells, rmse(at["fresh AIS"]), rmse(at["trajectory AIS"])])
        ours, theirs = between["default"], between["paper"]
        midway.append([name, rmse(ours), held(ours), silent(ours), rmse(theirs), held(theirs)])
    ours, theirs = ["RMSE", "held"], ["paper RMSE", "paper held"]
    show(["refined", *ours, "warned", "silent", *theirs, "fresh AIS", "trajectory AIS"], refined)
    show(["midway", *ours, "silent", *theirs], midway)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", nargs="+", default=DATA)
    parser.add_argument("--seeds", nargs="+", type=int, default=[26, 27, 28])
    parser.add_argument("--rates", nargs="+", type=float, default=[0.01])
    parser.add_argument("--updates", type=int, default=20_000)
    parser.add_argument("--defaults", action="store_true", help="train with the default settings")
    parser.add_argument("--no-baselines", dest="baselines", action="store_false")
    parser.add_argument("--ais-seeds", type=int, help="run the AIS baselines on fewer seeds")
    options = parser.parse_args()
    for rate in options.rates:
        plain = {"optimizer": "sgd", "batch_size": 10, "learning_rate": rate, "sampler": "apt"}
        title = "defaults" if options.defaults else f"rate {rate:g}"
        tables = []
        for name, seed in itertools.product(options.data, options.seeds):
            annealers = options.baselines and seed in options.seeds[: options.ais_seeds]
            level = options.baselines + annealers
            path = RESULTS / f"{title} {options.updates} {level} {name} {seed}.csv"
            if not path.exists():
                settings = {"n_hidden": 500 if name == "nltcs" else 20, "updates": options.updates}
                settings |= {"seed": seed} | ({} if options.defaults else plain)
                with limit(1):
                    table = measure(name, settings, options.baselines, annealers)
                RESULTS.mkdir(parents=True, exist_ok=True)
                table.to_csv(path, index=False)
            tables.append(pd.read_csv(path))
            ours = tables[-1].query("method == 'default' and not midway")
            print(name, seed, rmse(ours), file=sys.stderr)
        print(f"{title}, seeds {options.seeds}\n")
        report(pd.concat(tables))


if __name__ == "__main__":
    main()
