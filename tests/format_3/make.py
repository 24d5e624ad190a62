"""Write the files in this folder: python tests/format_3/make.py

They stand for the files that users hold. Once format 3 is released, never write them again: if
tests/test_format_3.py then fails, the code needs a migration.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

import logz
from logz.cli.main import main as command

HERE = Path(__file__).parent
SMALL = {"updates": 40, "tune": False, "batch_size": 5, "eval_every": 20, "chains": 2, "rungs": 3}
# The last checkpoint of these is at update 30: between two evaluations, and two inversions.
STOPPED = {"stage": 20, "eval_every": 20, "checkpoint_every": 30, "batch_size": 5}
# For each run: the name of its rows, and its settings.
RUNS = {
    "rbm": ("letters", SMALL | {"n_hidden": 3, "hidden": "spike-and-slab", "tracking": "paper"}),
    "pairwise": ("letters", SMALL | {"graph": [[0, 1], [1, 2], [2, 5]], "optimizer": "adam"}),
    "dbm": ("binary", SMALL | {"n_hidden": [3, 2, 2]}),
    "rbm_stopped": ("wide", STOPPED | {"n_hidden": 41, "chains": 4, "keep_models": False}),
    "pairwise_stopped": ("binary", STOPPED),
    "dbm_stopped": ("binary", STOPPED | {"n_hidden": [4, 3], "sampler": "ptt", "chains": 4}),
}


def totals(dataset):
    return {
        name: [each.dims, each.shape, float(np.nansum(each.values, dtype=float))]
        for name, each in dataset.variables.items()
        if each.dtype.kind in "biuf"
    }


def stop_at_40(metrics):
    if metrics["step"] == 40:
        raise InterruptedError


def clusters(width, rng):
    return (rng.random((3, width)) < 0.5)[rng.integers(3, size=60)] ^ (
        rng.random((60, width)) < 0.1
    )


def main():
    for name in *RUNS, "net":
        shutil.rmtree(HERE / name, ignore_errors=True)
    for path in HERE.glob("*.nc"):
        path.unlink()
    rng = np.random.default_rng(0)
    data = {"binary": (binary := clusters(6, rng)), "wide": clusters(41, rng)}
    data["letters"] = np.array([*"ACG"])[binary + binary[::-1] * 1]
    np.savez(HERE / "rows.npz", **data)

    expected = {}
    for name, (rows, settings) in RUNS.items():
        family, _, stopped = name.partition("_")
        settings = settings | {"model": family, "callback": stop_at_40 if stopped else None}
        if rows == "letters":
            settings |= {"visible": "potts", "sequence_weights": family == "pairwise"}
        with suppress(InterruptedError):
            logz.train(*np.split(data[rows], [40]), out=HERE / name, **settings).close()
        expected[name] = totals(run := logz.open_run(HERE / name))
        if not stopped:
            models = {step: logz.load_model(run, step=step) for step in (0, 20)}
            tracker = logz.Tracker(*np.split(data[rows], [40]), chain_log=True)
            for step, model in models.items():
                tracker.update(model, step)
            tracker.estimate()
            tracker.save(HERE / f"{name}_tracker.nc")
            expected[f"{name}_tracker"] = totals(tracker.history)

    first = logz.RBM(rng.normal(size=(6, 3)), np.zeros(6), np.zeros(3))
    expected["net"] = totals(
        logz.stack(first, binary, out=HERE / "net", n_hidden=3, **SMALL).history
    )
    shutil.rmtree(HERE / "net" / "top")
    assert not command(["filter", str(HERE / "rbm"), "--smooth", "--out", str(HERE / "log.nc")])
    expected["log"] = totals(logz.open_run(HERE / "log.nc"))

    (HERE / "totals.json").write_text(json.dumps(expected) + "\n")
    for pattern in "*/.lock", "*/final.nc", "*/averaged.nc":
        for path in HERE.glob(pattern):
            path.unlink()


if __name__ == "__main__":
    main()
