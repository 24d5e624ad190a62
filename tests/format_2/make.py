"""Write the files in this folder: python tests/format_2/make.py

They stand for the files that users hold. Once format 2 is released, never write them again: if
tests/test_format_2.py then fails, the code needs a migration.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np

import logz

HERE = Path(__file__).parent
SMALL = {"n_hidden": 3, "updates": 40, "batch_size": 5, "eval_every": 20, "chains": 2, "rungs": 3}


def totals(dataset):
    return {
        name: [each.dims, each.shape, float(np.nansum(each.values, dtype=float))]
        for name, each in dataset.variables.items()
        if each.dtype.kind in "biuf"
    }


def stop_at_60(metrics):
    if metrics["step"] == 60:
        raise InterruptedError


def main():
    for name in "potts", "real", "tuned", "net":
        shutil.rmtree(HERE / name, ignore_errors=True)
    rng = np.random.default_rng(0)
    rows = (rng.random((3, 6)) < 0.5)[rng.integers(3, size=60)] ^ (rng.random((60, 6)) < 0.1)
    data = {"tuned": rows, "potts": np.array([*"ACG"])[rows + rows[::-1] * 1]}
    np.savez(HERE / "rows.npz", **data, real=(real := rng.normal(rows + 50.0)))

    weights = {"row_weights": np.arange(60.0)}
    kinds = {"visible": "potts", "hidden": "drelu"}
    logz.train(data["potts"], out=HERE / "potts", **kinds, **weights, **SMALL)
    logz.train(real, visible="gaussian", tracking="paper", out=HERE / "real", **SMALL)
    with suppress(InterruptedError):
        tuned = {"n_hidden": 4, "stage": 20, "sampler": "ptt", "batch_size": 5, "chains": 4}
        logz.train(rows[:40], rows[40:], out=HERE / "tuned", callback=stop_at_60, **tuned)
    first = logz.RBM(rng.normal(size=(6, 3)), np.zeros(6), np.zeros(3))
    logz.stack(first, rows, out=HERE / "net", **SMALL)
    shutil.rmtree(HERE / "net" / "top")
    tracker = logz.Tracker(rows[:40], rows[40:], chain_log=True)
    for step in 0, 20:
        tracker.update(logz.RBM(step / 20 * first.weights, np.zeros(6), np.zeros(3)), step)
    tracker.estimate()
    tracker.save(HERE / "tracker.nc")

    expected = {name: totals(logz.open_run(HERE / name)) for name in ("potts", "real", "tuned")}
    expected["tracker"] = totals(tracker.history)
    expected["net"] = totals(logz.load_model(HERE / "net").history)
    (HERE / "totals.json").write_text(json.dumps(expected) + "\n")
    for pattern in "*/.lock", "*/final.nc", "*/averaged.nc":
        for path in HERE.glob(pattern):
            path.unlink()


if __name__ == "__main__":
    main()
