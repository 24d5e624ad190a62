"""The log Z of PyTorch energies, against known answers and beside `particles`.

python benchmarks/energies.py accuracy --seeds 200 220
python benchmarks/energies.py race --seeds 100 105        # needs `particles`
python benchmarks/energies.py tracking --seeds 100 105
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import torch
from energy_targets import TARGETS
from summaries import held, rmse, show
from torch import nn

import logz

GOAL = 0.1  # nats of RMSE, in the race
MOST_SECONDS = 8  # of one run, after which a racer gets no more effort
PRIOR_SD = {
    "funnel": 3.0,
    "many-well": 2.0,
}  # of the peer's Gaussian start, where there are no rows


def timed(function, *arguments):
    start = time.process_time()
    return *function(*arguments), time.process_time() - start


def by_logz(name, seed, budget=None):
    energy, width, log_z, draw = TARGETS[name]
    rows = draw and draw(np.random.default_rng(seed))
    found = logz.estimate_log_z(logz.Energy(energy, width), rows, seed=seed, budget=budget)
    return found.log_z - log_z, found.sd


def by_particles(name, seed, chains):
    """Adaptive waste-free tempering, with its calibrated random walk, on the energy in NumPy."""
    import particles
    from particles import distributions, smc_samplers

    energy, width, log_z, draw = TARGETS[name]
    if draw:
        rows = draw(np.random.default_rng(seed))
        start = distributions.MvNormal(rows.mean(axis=0), cov=np.cov(rows.T))
    else:
        start = distributions.MvNormal(np.zeros(width), cov=PRIOR_SD[name] ** 2 * np.eye(width))

    class Bridge(smc_samplers.TemperingBridge):
        def logtarget(self, theta):
            return -energy(theta["x"], np)

    np.random.seed(seed)  # noqa: NPY002 - its only generator
    model = Bridge(distributions.StructDist({"x": start}))
    # The chains grow in length as in number, since a random walk is slow in many dimensions.
    run = particles.SMC(smc_samplers.AdaptiveTempering(model, len_chain=chains), N=chains)
    with warnings.catch_warnings(action="ignore"):
        run.run()
    return run.logLt - log_z, np.nan


def runs(method, name, seeds, *effort):
    found = [timed(method, name, seed, *effort) for seed in seeds]
    return pd.DataFrame(found, columns=["error", "sd", "seconds"])


def accuracy(seeds):
    def line(name):
        each = runs(by_logz, name, seeds)
        figures = f"{each.error.abs().max():.3f}", f"{each.sd.median():.3f}", held(each)
        return name, rmse(each), *figures, np.isinf(each.sd).sum(), f"{each.seconds.mean():.1f}"

    header = "energy", "RMSE", "worst", "median sd", "held", "bounds", "CPU s"
    show(header, map(line, TARGETS))


def race(seeds):
    racers = {
        "logz": (by_logz, [5000 * 4**n for n in range(6)]),
        "particles": (by_particles, [20 * 2**n for n in range(8)]),
    }

    def lines():
        for name in TARGETS:
            for racer, (method, efforts) in racers.items():
                for effort in efforts:
                    each = runs(method, name, seeds, effort)
                    yield name, racer, effort, rmse(each), f"{each.seconds.mean():.2f}"
                    if np.mean(each.error**2) <= GOAL**2 or each.seconds.mean() > MOST_SECONDS / 2:
                        break

    by_particles("mixture", 0, 20)  # it compiles its kernels
    show(("energy", "by", "effort", "RMSE", "CPU s"), lines())


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
        )

    def forward(self, x):
        return self.layers(x)[:, 0] + x.square().sum(1) / 2


def quadrature(energy):
    axis = torch.linspace(-10, 10, 201)
    with torch.no_grad():
        return torch.logsumexp(-energy(torch.cartesian_prod(axis, axis)), 0).item() + np.log(0.01)


def tracked(seed, updates=1000):
    """Train as docs/energies.md does, for longer; yield each estimate's kind, error and sd."""
    torch.manual_seed(seed)
    angles = torch.randint(6, (2000,)) * torch.pi / 3
    rows = 2 * torch.stack([angles.cos(), angles.sin()], 1) + 0.3 * torch.randn(2000, 2)
    optimiser = torch.optim.Adam((net := Net()).parameters(), lr=0.01)
    model, tracker = logz.Energy(net, 2), logz.Tracker(rows, eval_every=200, seed=seed)
    for step in range(1, updates + 1):
        batch = chains = rows[torch.randint(2000, (128,))]
        for _ in range(10):
            chains = chains.detach().requires_grad_()
            (slope,) = torch.autograd.grad(net(chains).sum(), chains)
            chains = chains - 0.02 * slope + 0.2 * torch.randn_like(chains)
        optimiser.zero_grad()
        (net(batch).mean() - net(chains.detach()).mean()).backward()
        optimiser.step()
        start = time.process_time()
        tracker.update(model)
        found = {"running": tracker.estimate(refine=False)} if step % 40 == 20 else {}
        if step % 200 == 0:
            found = {"live": tracker.estimate(), "averaged": tracker.estimate(averaged=True)}
        yield "seconds", time.process_time() - start, np.nan
        for kind, each in found.items():
            yield kind, each.log_z - quadrature(each.model.function), each.sd


def tracking(seeds):
    start = time.process_time()
    found = pd.DataFrame(
        [e for seed in seeds for e in tracked(seed)], columns=["kind", "error", "sd"]
    )
    seconds = found.error[found.kind == "seconds"].sum(), time.process_time() - start
    lines = [
        (
            kind,
            len(each),
            rmse(each),
            f"{each.error.abs().max():.3f}",
            f"{each.sd.median():.3f}",
            held(each),
        )
        for kind, each in found[found.kind != "seconds"].groupby("kind")
    ]
    show(("estimate", "count", "RMSE", "worst", "median sd", "held"), lines)
    print("CPU s a run: {:.1f} in the tracker, of {:.1f}".format(*np.divide(seconds, len(seeds))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["accuracy", "race", "tracking"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 105), metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    by_logz("mixture", 0, 5000)  # the imports are not timed
    globals()[arguments.what](range(*arguments.seeds))
