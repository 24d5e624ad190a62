"""How long each command and its Python form take, for each family and size, as a Markdown table.

python benchmarks/waits.py                  # about 10 minutes
python benchmarks/waits.py --commands score report --families rbm dbm --sizes small large

The inputs are synthetic. It needs the `sweep` and `torch` extras. The table is in docs/speed.md.
"""

import argparse
import os
import tempfile
import warnings
from contextlib import chdir
from functools import cache
from itertools import count, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, softmax
from speed_tools import python, table, timed

import logz
from logz.io.data.export import as_fasta
from logz.numerics.threads import limit

UPDATES, BUDGET, SAMPLES, SWEEPS, BETAS = 100, 20_000, 100, 100, [0.8, 1.0, 1.2]
LETTERS, FACTORS = "-ACDEFGHIKLMNPQRSTVWY", 8
# Training rows, visible units, sites of an alignment, and hidden units. The last size has ten
# times the rows and ten times the weights.
SIZES = {
    "small": (500, 32, 8, 8),
    "large": (2000, 100, 24, 64),
    "ten times": (20_000, 316, 76, 200),
}
# The kind of data, and the settings of training.
FAMILIES = {
    "rbm": ("bits", {}),
    "potts-rbm": ("letters", {}),
    "gaussian-rbm": ("reals", {"visible": "gaussian"}),
    "drelu-rbm": ("bits", {"hidden": "drelu"}),
    "slab-rbm": ("bits", {"hidden": "spike-and-slab"}),
    "pairwise": ("letters", {"model": "pairwise"}),
    "dbm": ("bits", {"model": "dbm"}),
    "dbn": ("bits", {}),
    "energy": ("reals", {}),
}
FLAGS = {"n_hidden": "hidden", "hidden": "hidden-units"}
TRAINED = "rbm", "pairwise", "dbm"
STORED = *TRAINED, "dbn"
SCORED = *STORED, "energy"


def sweep(c, out):
    grid = {"seed": [0, 1]}
    logz.sweep(c.rows, c.valid, grid, out=out, workers=1, updates=UPDATES, **c.settings)


def train(c, out):
    options = {"out": out, "tune": True, "updates": UPDATES} | c.settings
    if c.family == "dbn":
        return logz.stack(c.other, c.rows, c.valid, **options)
    return logz.train(c.rows, c.valid, **options)


# The families of each command, its arguments, and its Python form for a case `c`.
TRAINING = "{data} --valid {held} {flags} --updates {updates} --out {out}"
COMMANDS = {
    "demo": (["rbm"], "--out {out}.png", None),
    "split": (["rbm", "pairwise"], "{data} --out {out}", lambda c, out: logz.split(c.rows)),
    "train": (
        [*TRAINED, "potts-rbm", "gaussian-rbm", "drelu-rbm", "slab-rbm"],
        f"{TRAINING} --tune",
        train,
    ),
    "stack": (["dbn"], f"{{other}} {TRAINING} --tune", train),
    "sweep": (TRAINED, f"{TRAINING} --seed 0 1 --workers 1", sweep),
    "filter": (TRAINED, "{model}", lambda c, out: logz.filter_log(c.model)),
    "evaluate": (
        SCORED,
        "{model} --data {data} --budget {budget}",
        lambda c, out: logz.estimate_log_z(c.model, c.rows, budget=BUDGET).likelihood(c.rows),
    ),
    "score": (
        SCORED,
        "{model} {held} --out {out}.csv",
        lambda c, out: logz.score(c.model, c.valid, **c.effort),
    ),
    "compare": (
        SCORED,
        "{model} {other} --data {held} --budget {budget}",
        lambda c, out: logz.compare(c.model, c.other, c.valid, budget=BUDGET),
    ),
    "sample": (
        SCORED,
        f"{{model}} --count {SAMPLES} --sweeps {SWEEPS} --budget {{budget}} --out {{out}}.csv",
        lambda c, out: logz.sample(c.model, SAMPLES, sweeps=SWEEPS, budget=BUDGET),
    ),
    "thermodynamics": (
        ["rbm", "pairwise", "energy"],
        f"{{model}} --betas {' '.join(map(str, BETAS))} --budget {{budget}}",
        lambda c, out: logz.thermodynamics(c.model, BETAS, budget=BUDGET),
    ),
    "contacts": (
        ["potts-rbm", "pairwise"],
        "{model} --out {out}.csv",
        lambda c, out: logz.contacts(c.model),
    ),
    "mutations": (
        ["potts-rbm", "pairwise"],
        "{model} --wild-type {wild_type} --out {out}.csv",
        lambda c, out: logz.mutations(c.model, c.wild_type),
    ),
    "convert": (
        STORED,
        "{model} {out}.nc",
        lambda c, out: logz.save_model(logz.load_model(c.model), f"{out}.nc"),
    ),
    "report": (
        TRAINED,
        "{model} --data {data} --valid {held} --out {out}.html",
        lambda c, out: logz.report(c.model, f"{out}.html", rows=c.rows, valid=c.valid),
    ),
}
NAMES = (f"out{number}" for number in count())


def cpu():
    """Return the CPU seconds of this process and of those that it has waited for."""
    return sum(os.times()[:4])


def drawn(kind, rows, units):
    """Draw rows whose units depend on a few hidden coins."""
    rng = np.random.default_rng(0)
    factors, states = rng.integers(2, size=(rows, FACTORS)) - 0.5, len(LETTERS) - 1
    if kind == "letters":
        fields = np.tensordot(factors, rng.normal(0, 1.5, (FACTORS, units, states)), 1)
        return 1 + (softmax(fields, 2).cumsum(2)[..., :-1] < rng.random((rows, units, 1))).sum(2)
    fields = factors @ rng.normal(0, 1.5, (FACTORS, units))
    if kind == "reals":
        return fields + rng.standard_normal(fields.shape)
    return (rng.random(fields.shape) < expit(fields - 1)).astype(np.uint8)


def energy(units, hidden, seed):
    """Return a normal distribution that one layer of random weights has bent."""
    import torch

    weights = torch.tensor(np.random.default_rng(seed).normal(0, units**-0.5, (units, hidden)))
    weights = weights.float()
    return logz.Energy(lambda x: x.square().sum(1) / 8 + (x @ weights).tanh().sum(1), units)


@cache
def inputs(family, size):
    """Write the files of a case, and return all that its commands name but the model."""
    (rows, units, sites, hidden), (kind, settings) = SIZES[size], FAMILIES[family]
    both = drawn(kind, rows + rows // 10, sites if kind == "letters" else units)
    ending = ".fasta" if kind == "letters" else ".npy"
    data, held = (next(NAMES) + ending for _ in range(2))
    for name, part in (data, both[:rows]), (held, both[rows:]):
        Path(name).write_text(as_fasta(part, LETTERS)) if kind == "letters" else np.save(name, part)
    read = logz.load_data if kind == "letters" else np.load
    c = SimpleNamespace(family=family, data=data, held=held, rows=read(data), valid=read(held))
    c.effort = {"budget": BUDGET} if family == "energy" else {}  # the others store their log Z
    c.wild_type = kind == "letters" and "".join(LETTERS[state] for state in both[0])
    layers = f"{hidden // 2}-{hidden}" if family == "dbm" else hidden
    c.settings = settings | ({} if family == "pairwise" else {"n_hidden": layers})
    c.flags = " ".join(f"--{FLAGS.get(name, name)} {each}" for name, each in c.settings.items())
    if family == "dbn":
        c.other = trained("rbm", size).model
    if family == "energy":
        c.model, c.other = (energy(units, hidden, seed) for seed in range(2))
    return c


def trained(family, size):
    """Return a case with its models. Its training is timed too, so that none is done twice."""
    if "model" not in vars(c := inputs(family, size)):
        train(inputs(family, "small"), next(NAMES))  # to load its modules and its kernels
        c.model = next(NAMES)
        c.seconds = timed(train, c, c.model, by=cpu)
        vars(c).setdefault("other", f"{c.model}/final.nc")
    return c


def in_python(command, family, size):
    c, function = trained(family, size), COMMANDS[command][2]
    return c.seconds if function is train else timed(function, c, next(NAMES), by=cpu)


def in_shell(command, family, size):
    known = vars(trained(family, size)) | {"updates": UPDATES, "budget": BUDGET}
    words = COMMANDS[command][1].format(**known, out=next(NAMES)).split()
    return timed(python, "-m", "logz", command, *words, by=cpu)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, choices in {"commands": COMMANDS, "families": FAMILIES, "sizes": SIZES}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    args = parser.parse_args()
    columns = {f"{size}: {form}": {} for size in args.sizes for form in ("command", "Python")}
    for command, family in product(args.commands, args.families):
        families, _, function = COMMANDS[command]
        if family not in families:
            continue
        row = f"`{command}`, {family}"
        if function not in (None, train):  # warm up
            function(trained(family, "small"), next(NAMES))
        for size in args.sizes if function else args.sizes[:1]:
            if function:
                columns[f"{size}: Python"][row] = f"{in_python(command, family, size):.2f}"
            cell = "" if family == "energy" else f"{in_shell(command, family, size):.2f}"
            columns[f"{size}: command"][row] = cell
    table("CPU seconds, on one thread", columns)
    print(
        f"\nA command is a whole process, and its Python form a call in a warm one. Training is "
        f"tuned, and cut to {UPDATES} updates; a sweep is two runs as long. Estimates have a "
        f"budget of {BUDGET:,} sweeps, and there are {SAMPLES} samples of {SWEEPS} sweeps. `score` "
        "and `compare` take a tenth as many rows as training. `demo` has one size.\n"
    )
    for size in args.sizes:
        print(
            "- {}: {:,} rows of {} units or {} sites, and {} hidden units".format(
                size, *SIZES[size]
            )
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # so little work seldom converges
    with tempfile.TemporaryDirectory() as folder, chdir(folder), limit(1):
        main()
