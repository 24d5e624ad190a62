"""Test likelihood of a deep Boltzmann machine with no settings, with its mean-field bound.

python benchmarks/deep.py mnist mushrooms --seed 6

A run goes on from benchmarks/results/deep/, if it is there. The figures are in docs/deep.md.
"""

import argparse
import time

from accuracy_cases import load
from paper_common import RESULTS
from summaries import show

import logz
from logz.numerics.threads import limit

CHECKED = 500  # test rows that are annealed again, with ten times the draws


def measured(name, seed):
    rows, valid, test = (load(name, split) for split in ("train", "valid", "test"))
    start, out = time.process_time(), RESULTS / "deep" / f"{name}-{seed}"
    with logz.train(rows, valid, test=test, model="dbm", seed=seed, out=out, resume=True) as run:
        minutes, model = (time.process_time() - start) / 60, logz.load_model(run)
        bound = model.mean_field_log_q(test).mean() - run.best_log_z.item()
        gain = (model.log_q(test[:CHECKED], 1000) - model.log_q(test[:CHECKED])).mean()
        figures = run.best_test_likelihood.item(), run.best_log_z_sd.item(), bound, gain
        return [name, model, *(f"{each:.2f}" for each in figures), f"{minutes:.0f}", run.warnings]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=["mnist"])
    parser.add_argument("--seed", type=int, default=6)
    options = parser.parse_args()
    header = "data, model, test, log Z sd, bound, gain from 10 × draws, CPU minutes, warnings"
    with limit(1):
        show(header.split(", "), [measured(name, options.seed) for name in options.names])
