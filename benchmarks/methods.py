"""Exact likelihood against CPU time: each way to train, beside SML-APT.

python benchmarks/methods.py

The models have 20 hidden units, so that log Z is exact. The figures are in docs/training.md.
"""

import time

import numpy as np
from accuracy_cases import load
from summaries import show

import logz
from logz.numerics.threads import limit
from logz.samplers.average import Average
from logz.settings import Settings
from logz.training.trainer import Trainer

SETS, SECONDS, SEEDS = ("mushrooms", "dna"), (0.5, 2, 6), (0, 1)
METHODS = {
    "SML-APT": {},
    "with waste recycling": {"recycle": True},
    "with the natural gradient": {"optimizer": "natural"},
    "SML": {"sampler": "pcd"},
    "ratio matching": {"objective": "ratio-matching"},
}


def models(rows, chosen, factor, seed):
    """Return the averaged model after each time, with a multiple of the default rate."""
    rate = factor * Settings(**chosen).rate(0)
    given = {"n_hidden": 20, "updates": 10**9, "learning_rate": rate, "decay_after": 4000}
    trainer = Trainer(rows, Settings(**chosen, **given, seed=seed))
    average, found, start = Average(trainer.model, 500), [], time.process_time()
    for record in trainer.records():
        average.follow(trainer.model, record.step)
        if time.process_time() - start > SECONDS[len(found)]:
            found.append(trainer.learner.backend.public(average.model))
            if len(found) == len(SECONDS):
                break
    return found


def cells(name, chosen):
    """At each time, each seed's rate is the one that is best on the validation rows."""
    rows, valid, test = (load(name, split) for split in ("train", "valid", "test"))
    logz.train(rows, n_hidden=20, updates=2, tracking=None, **chosen)  # loads the kernels

    def likelihood(model, part):
        return model.log_q(part).mean() - model.exact_log_z()

    found = [
        [
            likelihood(max(rivals, key=lambda model: likelihood(model, valid)), test)
            for rivals in zip(*(models(rows, chosen, f, seed) for f in (0.3, 1, 3)), strict=True)
        ]
        for seed in SEEDS
    ]
    return [f"{each:.2f}" for each in np.mean(found, axis=0)]


if __name__ == "__main__":
    with limit(1):
        show(
            ["method", *(f"{name}, {seconds} s" for name in SETS for seconds in SECONDS)],
            (
                [title, *(cell for name in SETS for cell in cells(name, chosen))]
                for title, chosen in METHODS.items()
            ),
        )
