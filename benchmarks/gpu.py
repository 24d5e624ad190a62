"""The PyTorch back end on a GPU, beside rbms on the same card.

python benchmarks/gpu.py                 # every section
python benchmarks/gpu.py step tracking

It needs the `peers` extra. Times are by the wall clock. The figures are in docs/speed.md.
"""

import argparse
import itertools
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import solvable
import solvable_potts
import torch
from accuracy_cases import load
from rbms.partition_function.ais import compute_partition_function_ais
from rbms.training.pcd import fit_batch_pcd
from speed_peers import in_rbms
from speed_tools import interleaved, marginal, micro, ratio
from summaries import held, show
from wide import EVERY, summary, track
from wide_fixed import MODELS
from wide_peers import growing, raised

import logz
from logz.models.families import compiled
from logz.models.paths import even_schedule
from logz.numerics.device import device_of

GOAL, CHAINS = 0.05, 2000  # rbms trains with so many


def clock():
    torch.cuda.synchronize()
    return time.perf_counter()


def step(options):
    """One step of AIS at 784 × 500."""
    rbm, rng = logz.load_model(MODELS / "mnistvh_CD25.mat"), np.random.default_rng(0)
    backend, model = compiled(rbm, None, device_of(options.device))
    reference, peer = model.reference(load("mnist")), in_rbms(rbm, options.device)

    def ours(chains, steps):
        path = backend.tempering(reference, model)
        path.ais(reference.draw(chains, rng), even_schedule(steps), rng)

    def theirs(chains, steps):
        compute_partition_function_ais(chains, steps, peer)

    def line(chains):
        runs = {"logz": partial(ours, chains), "rbms": partial(theirs, chains)}
        times = interleaved({name: marginal(run, 20, 220, clock) for name, run in runs.items()}, 5)
        return [chains, *map(micro, times.values()), ratio(times["rbms"] / times["logz"])]

    show(["chains", "logz, µs", "rbms, µs", "speed over rbms"], map(line, (100, 1000, 4000, 16000)))


def tracking(options, updates=1500):
    """What a default `Tracker` adds to rbms's training on MNIST, without that loop's files."""
    rows, rng = load("mnist"), np.random.default_rng(0)
    data = torch.tensor(rows, dtype=torch.float32, device=options.device)
    weights = torch.ones(CHAINS, device=options.device)

    def line(n_hidden, sweeps, every, updates):
        means = rows.mean(axis=0).clip(1e-4, 1 - 1e-4)
        arrays = rng.normal(0, 1e-4, (784, n_hidden)), np.log(means / (1 - means))
        peer = in_rbms(logz.RBM(*arrays, np.zeros(n_hidden)), options.device)
        peer.init_grad()
        chains, seconds = peer.init_chains(CHAINS), np.zeros(2)
        optimizer = torch.optim.SGD(peer.parameters(), lr=0.01, maximize=True)
        tracker = logz.Tracker(rows, load("mnist", "valid"), device=options.device)
        for update in range(1, updates + 1):
            start = clock()
            batch = data[torch.randperm(len(data))[:CHAINS]], weights
            chains, _ = fit_batch_pcd(batch, chains, peer, gibbs_steps=sweeps, beta=1.0)
            optimizer.step()
            trained = clock()
            if update % every == 0:
                tracker.update(peer, update)
            seconds += trained - start, clock() - trained
        times = [*(f"{each:.2f}" for each in 1000 * seconds / updates)]
        shares = f"{seconds[1] / seconds[0]:.0%}", f"{tracker.estimate().sd:.3f}"
        return [n_hidden, sweeps, every, *times, *shares]

    line(100, 2, 1, 20)  # both sides' first calls
    header = "hidden", "sweeps", "told every", "rbms, ms", "tracker, ms", "adds", "last sd"
    settings = (100, 100, 1), (500, 100, 1), (500, 10, 1), (500, 10, 10)
    show(header, (line(*each, updates) for each in settings))
    print(f"At most {torch.cuda.max_memory_reserved() / 1e9:.1f} GB on the card.\n")


def race(options):
    """Seconds to an RMSE of 0.05 nat on band-mnist: of one model, and through its training."""
    path, rows, first = MODELS / "band-mnist.npz", load("mnist"), options.seeds[0]
    rbm, truth = logz.load_model(path), float(np.load(path)["log_z"])
    trajectory, peer = solvable.Trajectory.named("band-mnist", first), in_rbms(rbm, options.device)

    def fixed(method, count, effort):
        start = clock()
        errors = [method(effort, seed) - truth for seed in range(first, first + count)]
        return errors, (clock() - start) / count

    def ours(budget, seed):
        return logz.estimate_log_z(rbm, rows, seed=seed, budget=budget, device=options.device).log_z

    def theirs(steps, seed):
        torch.manual_seed(seed)
        return compute_partition_function_ais(4 * CHAINS, steps, peer)

    def along(tolerance):
        tracker = logz.Tracker(rows, seed=first, tolerance=tolerance, device=options.device)
        errors, seconds = [], 0
        for update in range(10, len(trajectory.packed) + 1, 10):
            model, start = trajectory.at(update), clock()
            tracker.update(model, update)
            found = None if update % EVERY else tracker.estimate()
            seconds += clock() - start
            errors += [found.log_z - trajectory.exact(model)] if found else []
        return errors, seconds

    ours(100_000, 0)
    steps = f"steps of {4 * CHAINS} chains", growing(2000, 4)
    methods = [
        ("logz, one model", "sweeps", growing(100_000, 2), partial(fixed, ours, 10), 10),
        ("`rbms` AIS, one model", *steps, partial(fixed, theirs, 3), 30),
        ("logz, ten live models", "as the tolerance", (0.05, 0.035), along, 100),
    ]
    show(["method", "effort", "s", "RMSE", "reached"], (raised(*m, GOAL) for m in methods))


def _tracked(device, job):
    name, seed = job
    source = solvable.Trajectory if name in solvable.CASES else solvable_potts.PottsTrajectory
    return track(name, seed, "default", source, device)


def accuracy(options):
    """The wide cases of wide.py and units.py."""
    jobs = itertools.product([*solvable.CASES, *solvable_potts.CASES], options.seeds)
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        table = pd.concat(pool.map(partial(_tracked, options.device), jobs))
    cases = [*table.groupby("case", sort=False), ("all", table)]
    lines = ([name, *summary(rows), held(rows[rows.model == "midway"])] for name, rows in cases)
    show(["case", "RMSE", "held", "warned", "silent", "held midway"], lines)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (step, tracking, race, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--seeds", nargs="+", type=int, default=[40, 41, 42])
    parser.add_argument("--processes", type=int, default=1, help="for the accuracy")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name(options.device)}, torch {torch.__version__}\n")
    for section in options.sections:
        sections[section](options)
