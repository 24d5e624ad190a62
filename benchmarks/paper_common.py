"""What the reproductions share: a cache of finished runs, exact answers, and Markdown tables."""

import json
import os
import warnings
from pathlib import Path

import numpy as np

import logz

RESULTS = Path(__file__).parent / "results"
ALIGNMENTS = {"ww": "PF00397_WW", "kunitz": "PF00014_Kunitz", "rf00379": "RF00379"}


def cached(name, compute, *arguments):
    """Return a dict of arrays, computed only once. Delete its file in results/ to run it again."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        found = {key: np.asarray(value).tolist() for key, value in compute(*arguments).items()}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(found))
        path.with_suffix(".part").replace(path)
    return {key: np.array(value) for key, value in json.loads(path.read_text()).items()}


def mnist(split="train"):
    return logz.load_data(Path(os.environ["LOGZ_DATA"]) / "mnist.npz", split)


def other(name, **options):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of unknown letters
        return logz.load_data(Path(os.environ["LOGZ_DATA"], "other", name), **options)


def alignment(name):
    return other(f"{ALIGNMENTS[name]}.fasta")


def checkpoints(run):
    """Return the steps after 0 whose live models the run kept, and those models."""
    steps = run["model_step"].values[1:]
    return steps, [logz.load_model(run, step=int(step)) for step in steps]


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def off_line(f_up):
    """Return the largest distance of f_up from the line that falls from 1 to 0."""
    f_up = f_up[np.isfinite(f_up)]
    return float(np.abs(f_up - np.linspace(1, 0, len(f_up))).max())


def table(title, header, rows):
    print(f"\n### {title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
