"""One training run of the accuracy benchmark: its trajectory, its truth, and every estimate."""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

import logz
from logz.models.paths import even_schedule
from logz.models.rbm.compiled import Fused
from logz.models.rbm.paths import Between, Tempering
from logz.numerics.weights import log_mean_exp
from logz.sampling.smc import Particles
from logz.settings import Settings
from logz.training.trainer import Trainer

EVERY = 500
BLOCKS = "mushrooms", "adult", "connect4", "ocr_letters", "dna", "nltcs"


def load(name, split="train"):
    return logz.load_data(Path(os.environ["LOGZ_DATA"]) / f"{name}.npz", split)


def paper_observers():
    return [logz.AISObserver(), logz.BridgeObserver()]


class Trajectory:
    """Replays training. Tracking has its own generator, so these are the tracked run's models."""

    def __init__(self, name, settings):
        self.settings = settings
        self.parts = [load(part) for part in (BLOCKS if name == "blocks" else [name])]
        rng = np.random.default_rng(0)
        self.rows = self.parts[0]
        if name == "blocks":
            self.rows = np.hstack([part[rng.integers(len(part), size=5000)] for part in self.parts])

    def __iter__(self):
        """Yield the step and the trainer of each part of the model."""
        trainers = [Trainer(part, Settings(**self.settings)) for part in self.parts]
        for records in zip(*(trainer.records() for trainer in trainers), strict=True):
            yield records[0].step, trainers


def joined(parts):
    """Return the parameters of the block-diagonal model, whose log Z is the sum of its parts'."""
    return (
        block_diag(*(part.weights for part in parts)) if parts[1:] else parts[0].weights,
        np.concatenate([part.visible_bias for part in parts]),
        np.concatenate([part.hidden_bias for part in parts]),
    )


def measure(name, settings, paper, annealers):
    """Return one row per method and checked step: the error, the sd, and whether it warned."""
    trajectory = Trajectory(name, settings)
    track = _through_tracker if name == "blocks" else _through_train
    runs, seconds, models = track(trajectory, paper)
    truth = {step: sum(part.exact_log_z() for part in parts) for step, parts in models.items()}
    found = [
        (method, step, float(run.log_z[step]), float(run.log_z_sd[step]), bool(run.warning[step]))
        for method, run in runs.items()
        for step in truth
    ]
    if annealers:
        found += _fresh_ais(trajectory.rows, models, seconds)
        found += _trajectory_ais(trajectory, seconds)
    table = pd.DataFrame(found, columns=["method", "step", "log_z", "sd", "warned"])
    table["error"] = table.log_z - table.step.map(truth)
    return table.assign(
        data=name, seed=settings["seed"], midway=table.step % EVERY > 0, cpu=seconds
    )


def _is_checked(step):
    return step and step % (EVERY // 2) == 0


def _through_train(trajectory, paper):
    start = time.process_time()
    run = logz.train(trajectory.rows, eval_every=EVERY, keep_models=True, **trajectory.settings)
    middle = time.process_time()
    models = {step: [parts[0].public()] for step, parts in trajectory if _is_checked(step)}
    seconds = (middle - start) - (time.process_time() - middle)
    assert (models[EVERY][0].weights == run.model_weights[1]).all()
    runs = {"default": run}
    if paper:
        runs["paper"] = logz.filter_log(run, paper_observers())
    return runs, seconds, {step: models[step] for step in models if step <= run.step[-1]}


def _through_tracker(trajectory, paper):
    choices = {"default": None} | ({"paper": paper_observers()} if paper else {})
    seed = trajectory.settings["seed"]
    trackers = {
        k: logz.Tracker(trajectory.rows, observers=v, seed=seed) for k, v in choices.items()
    }
    seconds, models = 0.0, {}
    for step, parts in trajectory:
        rbm = logz.RBM(*joined([part.model for part in parts]))
        for method, tracker in trackers.items():
            start = time.process_time()
            tracker.update(rbm, step)
            seconds += (time.process_time() - start) * (method == "default")
        if _is_checked(step):
            models[step] = [part.public() for part in parts]
    return {method: tracker.history for method, tracker in trackers.items()}, seconds, models


def _fresh_ais(rows, models, seconds):
    """Anneal 100 chains to each refined model, with an even share of the tracker's CPU time."""
    rng, found = np.random.default_rng(1), []
    machines = {step: Fused(*joined(parts)) for step, parts in models.items() if not step % EVERY}

    reference = machines[EVERY].reference(rows)

    def anneal(machine, steps):
        path = Tempering(reference.model, machine)
        return path.ais(reference.draw(100, rng), np.linspace(0, 1, steps + 1), rng)[1]

    last = machines[max(machines)]
    steps = int(300 * seconds / len(machines) / _timed(lambda: anneal(last, 300))) + 1
    for step, machine in machines.items():
        log_weights = anneal(machine, steps)
        log_z = reference.log_z + log_mean_exp(log_weights)
        found.append(("fresh AIS", step, log_z, np.nan, False))
    return found


def _trajectory_ais(trajectory, seconds):
    """Reweight, resample and sweep at every update, with as many particles as the time allows."""
    rng, found = np.random.default_rng(2), []
    for step, parts in trajectory:
        model = Fused(*joined([part.model for part in parts]))
        if step == 0:
            before, log_z, draw = model.reference(trajectory.rows)
            count = _affordable(draw, model, seconds / trajectory.settings["updates"], rng)
            particles = Particles(draw(count, rng), log_z)
        particles.anneal(Between(before, model), even_schedule(1), rng)
        before = model
        if step and step % EVERY == 0:
            found.append(("trajectory AIS", step, particles.log_z, np.nan, False))
    return found


def _affordable(draw, model, seconds, rng):
    particles = Particles(draw(500, rng), 0.0)
    step = even_schedule(1)
    cost = _timed(lambda: [particles.anneal(Between(model, model), step, rng) for _ in range(50)])
    return max(int(500 * 50 * seconds / cost), 10)


def _timed(work):
    work()
    start = time.process_time()
    work()
    return time.process_time() - start
