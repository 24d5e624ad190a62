"""Whether the curve of a run with no settings can be believed, and its samples are like the data.

python benchmarks/curves.py                       # the four hardest sets
python benchmarks/curves.py connect4 --seeds 51
python benchmarks/curves.py --picture docs/training-samples.png

It takes the runs of likelihood.py, and makes those that are missing. The figures are in
docs/training.md.
"""

import argparse
import time
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
from likelihood import model_file, run_of, seeds_of, splits
from paper_common import cached
from scipy.cluster.vq import kmeans2, vq
from summaries import show, span

import logz
from logz.numerics.threads import limit

IMAGES = {"caltech101_silhouettes": "Silhouettes", "mnist": "MNIST"}
SETS = *IMAGES, "connect4", "genome"
SAMPLES, CLUSTERS, SHOWN = 1000, 10, 16


def from_scratch(name, seed, step, **how):
    """Estimate a kept model with nothing of its run: no checkpoint, and another seed."""
    model, start = logz.load_model(model_file(name, seed, step)), time.process_time()
    found = logz.estimate_log_z(model, splits(name)[0], seed=seed + 1000, **how)
    codes = [str(each.code) for each in found.warnings]
    return {
        "log_z": found.log_z,
        "sd": found.sd,
        "codes": codes,
        "cpu": time.process_time() - start,
    }


def long_estimate(name, seed, step):
    """Estimate with the default effort, or with more if that gives only a bound."""
    found = cached(key := f"curves/{name}-{seed}-{step}", from_scratch, name, seed, step)
    longer = partial(from_scratch, tolerance=0.1)
    return found if np.isfinite(found["sd"]) else cached(f"{key}-longer", longer, name, seed, step)


def confirmation(name, seed):
    """Estimate the winner again, for a tenth of its audit's variance: ten times the sweeps."""
    sd = float(run_of(name, seed)["log_z_sd"]) / np.sqrt(10)
    return from_scratch(name, seed, "best", tolerance=sd, budget=120_000_000)


def drawn(name, seed):
    """Set samples beside the training rows, by log-likelihood and by k-means clusters."""
    rows, model = splits(name)[0], logz.load_model(model_file(name, seed))
    samples, log_z = logz.sample(model, SAMPLES, rows, seed=seed), run_of(name, seed)["log_z"]
    rng, rows = np.random.default_rng(0), np.asarray(rows)
    some = rows[rng.permutation(len(rows))[:5000]].astype(float)
    centres, labels = kmeans2(some, CLUSTERS, minit="++", seed=rng)
    shares = np.bincount(labels, minlength=CLUSTERS) / len(labels)
    found = np.bincount(vq(samples.astype(float), centres)[0], minlength=CLUSTERS) / SAMPLES
    by_chance = rng.multinomial(SAMPLES, shares, 1000) / SAMPLES
    return {
        "likelihoods": [np.mean(model.log_q(each)) - log_z for each in (samples, some)],
        "distances": [abs(each - shares).sum(-1).mean() / 2 for each in (found, by_chance)],
        "shares": [found, shares],
        "shown": samples[:SHOWN],
    }


def samples_of(name, seed):
    return cached(f"curves/{name}-{seed}-samples", drawn, name, seed)


def tracking_line(name, seeds):
    runs, errors, sds = [run_of(name, seed) for seed in seeds], [], []
    for seed, run in zip(seeds, runs, strict=True):
        for step, log_z, sd in run["checked"].T:
            long = long_estimate(name, seed, int(step))
            errors.append(log_z - long["log_z"])
            sds.append(np.hypot(sd, long["sd"]))
    errors, warned = np.array(errors), np.concatenate([run["warned"] for run in runs])
    within = (abs(errors) <= 0.5) & (abs(errors) <= 3 * np.array(sds)) & np.isfinite(sds)
    return [
        name,
        f"{warned.sum()} of {len(warned)}",
        f"{within.sum()} of {len(within)}",
        f"{np.sqrt(np.mean(errors**2)):.2f}",
        f"{errors[abs(errors).argmax()]:+.2f}",
        span([run["tracked_log_z"] - run["log_z"] for run in runs], "+.2f"),
    ]


def confirmation_line(name, seed):
    run, again = run_of(name, seed), cached(f"curves/{name}-{seed}-best", confirmation, name, seed)
    test = run["test_likelihood"] + run["log_z"] - again["log_z"]
    first = f"{run['test_likelihood']:.2f} ± {run['log_z_sd']:.2f}"
    return [name, seed, first, f"{test:.2f} ± {again['sd']:.2f}", ", ".join(again["codes"])]


def samples_line(name, seeds):
    found = [samples_of(name, seed) for seed in seeds]
    figures = [(of, n) for of in ("likelihoods", "distances") for n in (0, 1)]
    forms = {"likelihoods": ".1f", "distances": ".2f"}
    return [name, *(span([each[of][n] for each in found], forms[of]) for of, n in figures)]


def picture(path):
    """Draw random training rows above the first samples of each seed's model."""
    counts = [1 + len(seeds_of(name)) for name in IMAGES]
    figure, axes = plt.subplots(2, figsize=(7, 4.6), height_ratios=counts, layout="constrained")
    for (name, title), panel in zip(IMAGES.items(), axes, strict=True):
        rows = np.random.default_rng(0).permutation(np.asarray(splits(name)[0]))[:SHOWN]
        tiles = np.array([rows, *(samples_of(name, seed)["shown"] for seed in seeds_of(name))])
        tiles = tiles.reshape(-1, SHOWN, 28, 28)
        tiles = tiles if name == "mnist" else 1 - tiles.swapaxes(2, 3)  # as MATLAB stored them
        tiles = np.pad(tiles, [(0, 0), (0, 0), (1, 1), (1, 1)])
        panel.imshow(np.vstack([np.hstack(each) for each in tiles]), cmap="gray_r")
        labels = [f"{title} data", *(f"seed {seed}" for seed in seeds_of(name))]
        panel.set(xticks=[], yticks=15 + 30 * np.arange(len(tiles)), yticklabels=labels)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--picture", help="a file for the samples of the image sets")
    options = parser.parse_args()
    jobs = [(name, options.seeds or seeds_of(name)) for name in options.sets]
    with limit(1):
        header = "data", "evaluations that warn", "within 3 sd and 0.5 nat", "RMSE", "worst"
        show([*header, "winner: tracked less audit"], (tracking_line(*job) for job in jobs))
        header = "data", "log-likelihood of samples", "of training rows", "cluster distance"
        show([*header, "by chance"], (samples_line(*job) for job in jobs))
        hardest = [(name, seed) for name, seeds in jobs for seed in seeds if name == SETS[0]]
        header = "data", "seed", "audited test likelihood", "at a tenth of the variance", "warnings"
        show(header, (confirmation_line(*job) for job in hardest))
        if options.picture:
            picture(options.picture)
