"""This checkout beside release 1.0: seeded results, and CPU time, under 1.0's observers.

python benchmarks/release_1.py

Release 1.0 is taken from git. Each case runs in both, by turns. The figures are in docs/speed.md.
"""

import io
import os
import pickle
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
COMMIT, ROUNDS = "cfa6590", 5


def environment(old):
    """Return that in which a script imports release 1.0, or else this checkout, on one thread."""
    folder = ROOT / "benchmarks" / "results" / COMMIT
    if old and not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "logz"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": str(folder if old else ROOT), "OMP_NUM_THREADS": "1"}


def cases():
    import logz

    def rows(name):
        return logz.load_data(Path(os.environ["LOGZ_DATA"]) / f"{name}.npz", "train")

    def train(data, **settings):
        run = logz.train(data, data[:1000], **settings)
        # An audit of a wide model is today's estimate, and so is the model that it picks.
        return {k: v.values for k, v in run.data_vars.items() if v.ndim and "step" in v.dims[0]} | {
            "final_weights": run.final_weights.values
        }

    def track(data):
        tracker, rng = (
            logz.Tracker(data, observers=islands, eval_every=200),
            np.random.default_rng(0),
        )
        weights = np.zeros((data.shape[1], 100))
        for _ in range(600):
            weights += rng.normal(0, 0.02, weights.shape)
            tracker.update(logz.RBM(weights, -weights.sum(1) / 2, -weights.sum(0) / 2))
        return {name: each.values for name, each in tracker.history.data_vars.items()}

    mnist, mushrooms = rows("mnist"), rows("mushrooms")
    islands = [logz.PopulationObserver(), logz.LinkObserver(), logz.ScoutObserver()]
    with_ladder = [*islands, logz.LadderObserver(), logz.ProbeObserver()]
    islands.append(logz.ProbeObserver())
    plain = {"tracking": None, "chain_log": False}
    return {
        "MNIST, default settings": lambda: train(mnist, updates=1000, observers=with_ladder),
        "MNIST × 500, SML-APT": lambda: train(mnist, n_hidden=500, updates=500, **plain),
        "MNIST × 500, PCD": lambda: train(
            mnist, n_hidden=500, updates=1500, sampler="pcd", **plain
        ),
        "mushrooms × 20, tracked": lambda: train(
            mushrooms, n_hidden=20, updates=3000, observers=with_ladder
        ),
        "mushrooms × 20, paper": lambda: train(
            mushrooms, n_hidden=20, updates=3000, tracking="paper"
        ),
        "Tracker, 112 × 100": lambda: track(mushrooms),
    }


def serve():
    """Run the case that each line names, and reply with its results and CPU time."""
    known = cases()
    for line in sys.stdin:
        start = time.process_time()
        found = known[line.strip()]()
        pickle.dump((found, time.process_time() - start), sys.stdout.buffer)
        sys.stdout.flush()


def main():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-X", "utf8", __file__, "serve"]
    workers = [subprocess.Popen(command, env=environment(old), **pipes) for old in (True, False)]

    def ask(worker, name):
        worker.stdin.write(f"{name}\n".encode())
        worker.stdin.flush()
        return pickle.load(worker.stdout)

    print("| case | variables | that differ | CPU s, 1.0 | ratio |\n|---|--:|--:|--:|--:|")
    for name in cases():
        rounds = [[ask(worker, name) for worker in workers] for _ in range(ROUNDS)]
        (old, _), (new, _) = rounds[0]
        differ = sum(not np.array_equal(old[key], new[key], equal_nan=True) for key in old)
        before, now = np.min([[seconds for _, seconds in pair] for pair in rounds], axis=0)
        print(f"| {name} | {len(old)} | {differ} | {before:.1f} | {now / before:.2f} |", flush=True)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main()
