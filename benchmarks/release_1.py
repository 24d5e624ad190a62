"""This checkout beside release 1.0: seeded results and CPU time, and the speed of single steps.

python benchmarks/release_1.py          # every section
python benchmarks/release_1.py steps
python benchmarks/release_1.py runs steps 112   # only the cases with this in their names

Release 1.0 is taken from git. Each case runs in both, by turns. The figures are in docs/speed.md.
"""

import io
import os
import pickle
import subprocess
import sys
import tarfile
import time
from functools import cache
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


def starts():
    """The weights and the tracked log Z of seeded runs, before rounding can have changed a draw."""
    from speed_tools import load

    import logz

    def train(data, n_hidden, **settings):
        run = logz.train(load(data), n_hidden=n_hidden, updates=5, tracking="paper", **settings)
        return {name: run[name].values for name in ("final_weights", "log_z")}

    return {
        "MNIST × 200, SML-APT": lambda: train("mnist", 200),
        "MNIST × 500, PCD": lambda: train("mnist", 500, sampler="pcd"),
        "mushrooms × 20, SML-APT": lambda: train("mushrooms", 20),
    }


@cache
def runs():
    """Whole runs under the observers of 1.0."""
    import logz

    def rows(name):
        return logz.load_data(Path(os.environ["LOGZ_DATA"]) / f"{name}.npz", "train")

    def train(data, **settings):
        logz.train(data, data[:1000], progress=False, **settings)

    def track(data):
        tracker, rng = (
            logz.Tracker(data, observers=islands, eval_every=200),
            np.random.default_rng(0),
        )
        weights = np.zeros((data.shape[1], 100))
        for _ in range(600):
            weights += rng.normal(0, 0.02, weights.shape)
            tracker.update(logz.RBM(weights, -weights.sum(1) / 2, -weights.sum(0) / 2))
        assert len(tracker.history.step)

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


@cache
def steps():
    """Measurements of one step, in seconds. Two threads are timed by the wall clock."""
    from speed_tools import APT, CHAINS, PCD, SIZES, marginal, repeated, trained, training

    import logz

    if logz.__file__.startswith(str(ROOT / "logz")):
        from logz.models.rbm.target import RBMTarget as Machine
        from logz.samplers.swarm import Swarm

        def ais(model, rows, states, betas):
            model.tempering(model.reference(rows)).anneal(states, betas, rng)

        def smc(start, end, states, count):
            Swarm(states, 0.0).anneal(start.line_to(end), count, rng)
    else:
        from logz.rbm.kernels import Machine
        from logz.sampling.population import carry

        def ais(model, rows, states, betas):
            means = (rows.sum(axis=0) + 1) / (len(rows) + 2)
            model.anneal(states, np.log(means / (1 - means)), betas, rng)

        def smc(start, end, states, count):
            carry(states, np.zeros((8, len(states) // 8)), start, end, count, rng)

    rng, cpu, found = np.random.default_rng(0), time.process_time, {}

    def per(count, work):
        return lambda: repeated(work, 1, cpu)() / count

    def add(name):
        rows, rbm = trained(*SIZES[name])
        model = Machine(rbm.weights, rbm.visible_bias, rbm.hidden_bias)
        earlier = Machine(0.99 * rbm.weights, rbm.visible_bias, rbm.hidden_bias)
        states, betas = model.gibbs(rows[:1024], rng, 20), np.linspace(0, 1, 501)
        hot = (rng.random((CHAINS, rbm.n_visible)) < rows.mean(axis=0)).view(np.uint8)
        found[f"Gibbs sweep, {name}"] = repeated(
            lambda: model.gibbs(states[:CHAINS], rng), 200, cpu
        )
        found[f"AIS step, {name}"] = per(500, lambda: ais(model, rows, hot, betas))
        found[f"SMC step, {name}"] = per(20, lambda: smc(earlier, model, states, 20))

    for name in "112 × 20", "784 × 500", "784 × 500, dense":
        add(name)
    for name in "112 × 20", "784 × 500":
        run = training(SIZES[name], **PCD, optimizer="momentum")
        found[f"PCD update with momentum, {name}"] = marginal(run, 50, 450, cpu)
    for rule in "sgd", "momentum":
        for threads in 1, 2:
            run = training(SIZES["784 × 500"], **APT, optimizer=rule, threads=threads)
            name = f"SML-APT update, {rule}, 784 × 500, {threads} thread{'s' * (threads > 1)}"
            found[name] = marginal(run, 20, 2020, time.perf_counter)
    found["exact log Z, 784 × 18"] = repeated(trained("mnist", 18)[1].exact_log_z, 5, cpu)
    return found


def serve():
    """Reply to each line with the names of a section, or with a case's results and CPU time."""
    for line in sys.stdin:
        section, _, name = line.strip().partition(" ")
        known, start = globals()[section](), time.process_time()
        found = known[name]() if name else list(known)
        pickle.dump((found, time.process_time() - start), sys.stdout.buffer)
        sys.stdout.flush()


def main(sections):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-X", "utf8", __file__, "serve"]
    workers = [subprocess.Popen(command, env=environment(old), **pipes) for old in (True, False)]

    def ask(worker, request):
        worker.stdin.write(f"{request}\n".encode())
        worker.stdin.flush()
        return pickle.load(worker.stdout)

    def by_turns(section):
        words = {*sections} - {"starts", "runs", "steps"} or {""}
        for name in (n for n in ask(workers[1], section)[0] if any(w in n for w in words)):
            yield (
                name,
                [[ask(each, f"{section} {name}") for each in workers] for _ in range(ROUNDS)],
            )

    if "starts" in sections:
        print("| first 5 updates | largest difference |\n|---|--:|")
        for name in ask(workers[1], "starts")[0]:
            old, new = (ask(each, f"starts {name}")[0] for each in workers)
            print(f"| {name} | {max(abs(old[key] - new[key]).max() for key in old):.1e} |")
    if "runs" in sections:
        print("\n| case | CPU s, 1.0 | ratio |\n|---|--:|--:|")
        for name, rounds in by_turns("runs"):
            before, now = np.min([[seconds for _, seconds in pair] for pair in rounds], axis=0)
            print(f"| {name} | {before:.1f} | {now / before:.2f} |")
    if "steps" in sections:
        print("\n| step | µs, 1.0 | µs | speed over 1.0 |\n|---|--:|--:|--:|")
        for name, rounds in by_turns("steps"):
            times = 1e6 * np.array([[seconds for seconds, _ in pair] for pair in rounds])
            (before, now), gain = np.median(times, axis=0), np.median(np.divide(*times.T))
            print(f"| {name} | {before:,.0f} | {now:,.0f} | {gain:.2f} |", flush=True)
    for worker in workers:
        worker.communicate()


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else main(sys.argv[1:] or ["starts", "runs", "steps"])
