"""Kill `logz train` and `logz stack` at random moments, resume, and compare with an unbroken run.

    LOGZ_DATA=... python benchmarks/kills.py [--kills 5] [--updates 3000] [--seed 0] [--only dbm]

Each of twelve runs on mushrooms is killed `--kills` times with SIGKILL: seven of an RBM, two of a
pairwise model, two of a deep Boltzmann machine, and one of a belief net's new layer. A kill waits
for a checkpoint that is drawn at random, and then either for a random time or for the next write to
begin. The last kill of each run falls while it is being finished. Exits with status 1 if any bit
differs, or if a kill leaves a file behind.
"""

import argparse
import glob
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

import logz
from logz.io.state import load_state

CHECKPOINT_EVERY = 110  # so that few checkpoints fall on an evaluation, or on an inversion
COMMON = f"--checkpoint-every {CHECKPOINT_EVERY} --eval-every 250 --batch-size 10 --threads 1"
TUNED = "--tune --stage 250 --chains 16"  # with the natural gradient, and unlearning if it can
RUNS = {
    "rbm: apt, sgd": "--sampler apt --optimizer sgd --hidden 16 --learning-rate 0.05 --rungs 2",
    "rbm: apt, paper": "--sampler apt --tracking paper --hidden 16 --learning-rate 0.1 --rungs 2",
    "rbm: pt, adam": "--sampler pt --optimizer adam --hidden 48 --learning-rate 0.001",
    "rbm: pcd, paper": "--sampler pcd --tracking paper --optimizer sgd --hidden 16 "
    "--learning-rate 0.01",
    "rbm: fpcd": "--sampler fpcd --hidden 16 --learning-rate 0.01",
    "rbm: cd, untracked": "--sampler cd --tracking none --optimizer adam --hidden 16 "
    "--learning-rate 0.001",
    "rbm: tuned": f"{TUNED} --hidden 48",
    "pairwise: tuned": f"{TUNED} --model pairwise",
    "pairwise: potts, pt, adam": "--model pairwise --no-tune --visible potts --sampler pt "
    "--rungs 3 --optimizer adam --learning-rate 0.001",
    "dbm: tuned": f"{TUNED} --model dbm --hidden 16-8",
    "dbm: pcd": "--model dbm --hidden 32-16-16 --sampler pcd --learning-rate 0.01",
    "stack: pcd": "--hidden 112 --sampler pcd --learning-rate 0.01",  # the layer below, upside down
}
BELOW = "--hidden 16 --updates 500 --tracking none --threads 1"


class Job(NamedTuple):
    """The words of a command, and the folder that it writes."""

    words: list
    out: Path

    @property
    def run(self):
        return self.out / "top" if self.words[0] == "stack" else self.out

    def start(self):
        command = [sys.executable, "-m", "logz", *self.words, "--out", self.out, "--resume"]
        with open(self.out.with_suffix(".log"), "w") as log:
            return subprocess.Popen(command, stdout=log, stderr=log)

    def finish(self):
        if status := self.start().wait():
            said = self.out.with_suffix(".log").read_text()
            sys.exit(f"{said}logz {' '.join(map(str, self.words))} exited with status {status}")


def words_of(name, updates, scratch):
    data = Path(os.environ["LOGZ_DATA"]) / "mushrooms.npz"
    flags = f"--updates {updates} {COMMON} {RUNS[name]}".split()
    if not name.startswith("stack"):
        return ["train", data, *flags]
    Job(["train", data, *BELOW.split()], scratch / "below").finish()
    return ["stack", scratch / "below", data, "--draws", "10", *flags]


def wait_for(process, folder, pattern):
    while process.poll() is None and not glob.glob(pattern, root_dir=folder):
        time.sleep(0.002)


def kill(job, segment, rng):
    """Kill soon after this segment is written, or while finishing; say whether it was alive."""
    process = job.start()
    try:
        wait_for(process, job.run, f"segments/{segment:06d}.nc" if segment else "model.nc")
        if rng.random() < 0.5:
            time.sleep(rng.uniform(0, 0.1))
        else:
            folder = job.run / rng.choice(["segments", "."]) if segment else job.out
            wait_for(process, folder, ".*.tmp")
            time.sleep(rng.uniform(0, 0.003))
    finally:
        process.kill()
    return process.wait() < 0


def bits(node):
    if isinstance(node, dict):
        return {key: bits(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [bits(value) for value in node]
    if isinstance(node, np.ndarray | np.generic | float):
        return np.asarray(node).dtype.str, np.shape(node), np.asarray(node).tobytes()
    return node


def contents(job):
    """Return the names of the files, the run, the checkpoint's state and every model file."""
    names = sorted(path.relative_to(job.out) for path in job.out.rglob("*"))
    state = load_state(job.run / "checkpoint.nc", "checkpoint")["state"]
    files = job.out / "model.nc", *(job.run / f"{n}.nc" for n in ("model", "final", "averaged"))
    datasets = logz.open_run(job.run), *map(xr.load_dataset, files)
    return bits([names, state, [each.to_dict("array") for each in datasets]])


def opens_at(folder, whole):
    """Return the last step of a killed run, after checking its log against the unbroken run's."""
    if not (folder / "checkpoint.nc").exists():
        return -1
    log_z = logz.open_run(folder).log_z
    if not log_z.identical(whole.log_z[: len(log_z)]):
        sys.exit(f"the log in {folder} is not the start of the unbroken run's")
    return int(log_z.step[-1])


def trial(name, options, scratch, rng):
    words = words_of(name, options.updates, scratch)
    unbroken, job = Job(words, scratch / "unbroken"), Job(words, scratch / "killed")
    unbroken.finish()
    whole, steps, mid_write = logz.open_run(unbroken.run), [], 0
    count = options.updates // CHECKPOINT_EVERY - 2
    for segment in [*sorted(rng.choice(count, options.kills - 1, replace=False) + 1), None]:
        # An earlier kill may have overshot this one's segment.
        segment = segment and max(segment, len(list(job.run.glob("segments/*.nc"))) + 1)
        if kill(job, segment, rng):
            steps.append(opens_at(job.run, whole))
            mid_write += any(job.out.rglob(".*.tmp"))
    job.finish()
    return steps, mid_write, whole.sizes.get("rung", 0), contents(job) == contents(unbroken)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=5, help="of each run")
    parser.add_argument("--updates", type=int, default=3000, help="of each run")
    parser.add_argument("--seed", type=int, default=0)
    families = sorted({name.partition(":")[0] for name in RUNS})
    parser.add_argument("--only", nargs="+", choices=families, default=families)
    options = parser.parse_args()
    names = [name for name in RUNS if name.partition(":")[0] in options.only]
    rng, total, failures = np.random.default_rng(options.seed), 0, 0
    print("| run | rungs at the end | kills | in a write | opened at steps | bit-identical |")
    print("|---|--:|--:|--:|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            steps, mid_write, rungs, same = trial(name, options, Path(scratch), rng)
        total, failures = total + len(steps), failures + (not same)
        opened = ", ".join(map(str, steps))
        cells = name, rungs or "", len(steps), mid_write, opened, "yes" if same else "NO"
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print(f"\n{total} kills; {failures} of {len(names)} runs differ.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
