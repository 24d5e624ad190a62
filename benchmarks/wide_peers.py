"""CPU time to an RMSE of 0.1 nat on band-mnist, beside rbms's AIS and trajectory tempering.

python benchmarks/wide_peers.py              # both sections
python benchmarks/wide_peers.py fixed

It needs the `peers` extra.
"""

import argparse
import itertools
import time
from functools import partial

import numpy as np
import torch
from accuracy_cases import load
from rbms.partition_function.ais import compute_partition_function_ais
from scipy.optimize import brentq
from scipy.special import expit
from solvable import Trajectory
from speed_peers import in_rbms
from summaries import show
from wide_fixed import MODELS

import logz
from logz.models.families import compiled
from logz.numerics.threads import limit
from logz.samplers.average import Average

GOAL, EVERY, CHAINS = 0.1, 500, 100


class TrajectoryTempering:
    """Parallel trajectory tempering (Béreux, Decelle, Furtlehner and Seoane), on logz's kernels.

    The trajectory is given, so where training would go back and halve its rate, this takes the
    model halfway.
    """

    FREEZE, RETREAT, TIMES, RESERVOIR = 0.3, 0.1, 20, 10

    def __init__(self, reference, chains, seed):
        self.rng, self.frozen, self.log_z = np.random.default_rng(seed), *reference[:2]
        self.reservoir = reference.draw(self.RESERVOIR * chains, self.rng)
        self.reservoir_log_q = self.frozen.log_q(self.reservoir)
        self.model, self.chains = self.frozen, reference.draw(chains, self.rng)

    def follow(self, model):
        before, self.model = self.model, model
        kept = self.chains.copy(), self.reservoir.copy(), self.reservoir_log_q.copy()
        acceptance, _ = self._step()
        if acceptance < self.RETREAT:
            self.model, (self.chains, self.reservoir, self.reservoir_log_q) = before, kept
            if before is not self.frozen:
                self._freeze()
            else:
                self.follow(before.interpolate(model, 0.5))
            self.follow(model)
        elif acceptance < self.FREEZE:
            self._freeze()

    def estimate(self):
        return self._linked(self._collect())

    def _step(self):
        """Offer each chain a swap with a member of the reservoir, and then sweep."""
        chosen = self.rng.choice(len(self.reservoir), len(self.chains), replace=False)
        members, frozen = self.reservoir[chosen], self.frozen.log_q(self.chains)
        work = self.model.log_q(self.chains) - frozen
        odds = self.model.log_q(members) - self.reservoir_log_q[chosen] - work
        swap = np.log(self.rng.random(len(odds))) < odds
        self.reservoir[chosen[swap]], self.chains[swap] = self.chains[swap], members[swap]
        self.reservoir_log_q[chosen[swap]] = frozen[swap]
        self.chains = self.model.move(self.chains, self.rng)
        return swap.mean(), work

    def _collect(self):
        """Thermalise, and then take a reservoir's worth of samples of the model."""
        works, tau = [self._step()[1]], 1.0
        while len(works) < self.TIMES * tau and works[0].any():  # none if it has just been frozen
            works.append(self._step()[1])
            lagged = np.corrcoef(np.ravel(works[1:]), np.ravel(works[:-1]))[0, 1]
            tau = max((1 + lagged) / (1 - lagged) / 2, 1)
        samples = []
        for _ in range(self.RESERVOIR):
            for _ in range(round(2 * tau)):
                self._step()
            samples.append(self.chains.copy())
        return np.concatenate(samples)

    def _linked(self, samples):
        """Return the model's log Z, by Bennett's bridge from the last checkpoint."""
        ahead = self.model.log_q(self.reservoir) - self.reservoir_log_q
        back = self.model.log_q(samples) - self.frozen.log_q(samples)
        both = np.concatenate([ahead, back])
        excess = lambda shift: expit(both - shift).sum() - len(back)  # noqa: E731
        return self.log_z + brentq(excess, both.min() - 1, both.max() + 1)

    def _freeze(self):
        samples = self._collect()
        self.log_z, self.frozen, self.reservoir = self._linked(samples), self.model, samples
        self.reservoir_log_q = self.frozen.log_q(samples)


def rbms_ais(rbm, steps, seed):
    torch.manual_seed(seed)
    return compute_partition_function_ais(CHAINS, steps, in_rbms(rbm))


def raised(name, knob, efforts, trial, patience, goal=GOAL):
    """Raise the effort until the goal is met, or the next try would take over `patience` seconds.

    `trial(effort)` returns the errors, and the seconds of one answer.
    """
    for effort in efforts:
        errors, seconds = trial(effort)
        error = np.sqrt(np.mean(np.square(errors)))
        if error <= goal or 3 * seconds > patience:
            break
    reached = "yes" if error <= goal else "no"
    return [name, f"{effort:,} {knob}", f"{seconds:.3g}", f"{error:.3g}", reached]


def growing(first, factor):
    return (first * factor**power for power in itertools.count())


HEADER = "method", "effort", "CPU s", "RMSE", "reached"


def fixed(seeds):
    path, rows = MODELS / "band-mnist.npz", load("mnist")
    rbm, truth = logz.load_model(path), float(np.load(path)["log_z"])

    def trial(method, count, effort):
        start = time.process_time()
        errors = [method(effort, seed) - truth for seed in range(seeds[0], seeds[0] + count)]
        return errors, (time.process_time() - start) / count

    def ours(budget, seed):
        return logz.estimate_log_z(rbm, rows, seed=seed, budget=budget).log_z

    ours(10_000, 0)  # loads the kernels
    theirs = partial(trial, partial(rbms_ais, rbm), 3)
    methods = [
        ("logz", "sweeps", growing(25_000, 2), partial(trial, ours, 20), 60),
        ("`rbms` AIS", f"steps of {CHAINS} chains", growing(1000, 4), theirs, 60),
    ]
    show(HEADER, (raised(*each) for each in methods))


def along(seeds):
    trajectories = {seed: Trajectory.named("band-mnist", seed) for seed in seeds}

    def trial(method, count, effort):
        errors, seconds = [], 0
        for seed, trajectory in list(trajectories.items())[:count]:
            step_to = method(trajectory, effort, seed)
            for step, rbm in trajectory:
                start = time.process_time()
                found = step_to(step, rbm)
                seconds += time.process_time() - start
                if found:
                    errors.append(found[0] - trajectory.exact(found[1]))
        return errors, seconds / len(list(trajectories)[:count])

    def ours(averaged, trajectory, tolerance, seed):
        tracker = logz.Tracker(trajectory.rows, seed=seed, tolerance=tolerance)

        def step_to(step, rbm):
            tracker.update(rbm, step)
            if step % EVERY == 0:
                found = tracker.estimate(averaged=averaged)
                return found.log_z, found.model
            return None

        return step_to

    def tempering(averaged, trajectory, chains, seed):
        backend, first = compiled(trajectory.at(1))
        average = Average(first, 500)
        sampler = TrajectoryTempering(first.reference(trajectory.rows), chains, seed)

        def step_to(step, rbm):
            average.follow(model := backend.compile(rbm), step)
            if (model := average.model if averaged else model) is not sampler.model:
                sampler.follow(model)
            return (sampler.estimate(), backend.public(model)) if step % EVERY == 0 else None

        return step_to

    def annealing(trajectory, steps, seed):
        return lambda step, rbm: None if step % EVERY else (rbms_ais(rbm, steps, seed), rbm)

    lines, count = [], len(seeds)
    for averaged, words in (True, "averaged"), (False, "live"):
        tolerances = 0.3, 0.2, 0.14, 0.1, 0.07, 0.05
        mine, peer = (partial(method, averaged) for method in (ours, tempering))
        lines += [
            (f"logz, {words}", "as the tolerance", tolerances, partial(trial, mine, count), 120),
            (f"tempering, {words}", "chains", growing(100, 3), partial(trial, peer, 1), 120),
        ]
    steps = f"steps of {CHAINS} chains", growing(1000, 4)
    lines.append(("`rbms` AIS, live", *steps, partial(trial, annealing, 1), 120))
    show(HEADER, (raised(*each) for each in lines))


if __name__ == "__main__":
    sections = {each.__name__: each for each in (fixed, along)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--seeds", nargs="+", type=int, default=[40, 41, 42])
    options = parser.parse_args()
    with limit(1):
        for section in options.sections:
            sections[section](options.seeds)
