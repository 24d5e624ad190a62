"""Test likelihood of `logz.train` with no settings, beside published figures and `rbms`.

python benchmarks/likelihood.py                       # the nine standard sets, on two seeds
python benchmarks/likelihood.py mnist dna --seeds 0
python benchmarks/likelihood.py genome                # beside rbms; it needs the `peers` extra

Finished runs are read from benchmarks/results/likelihood/. The figures are in docs/training.md.
"""

import argparse
import json
import time
import warnings

import numpy as np
from accuracy_cases import load
from paper_common import cached
from summaries import show
from wide_dense import genome

import logz
from logz.numerics.threads import limit

# From table 3.1 of Desjardins's thesis proposal: its RBM by AIS, and NADE or another RBM.
PUBLISHED = {
    "adult": (-15.70, -13.19),
    "connect4": (-16.84, -11.99),
    "dna": (-88.51, -84.81),
    "mushrooms": (-14.68, -9.81),
    "nips": (-271.23, -273.08),
    "ocr_letters": (-31.45, -27.22),
    "web": (-29.91, -28.39),
    "mnist": (-94.34, -86.34),
    "caltech101_silhouettes": (-134.23, -120),
}


def splits(name):
    return (
        genome(0.15, 0.15)
        if name == "genome"
        else [load(name, s) for s in ("train", "valid", "test")]
    )


def tuned(name, seed):
    (rows, valid, test), start = splits(name), time.process_time()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        run = logz.train(rows, valid, test=test, seed=seed)
    settings = json.loads(run.settings)
    return {
        "cpu": time.process_time() - start,
        "size": f"{settings['n_hidden']}, `{settings['sampler']}`",
        "updates": run.step[-1],
        "warnings": ", ".join({each.partition(":")[0] for each in json.loads(run.warnings)}),
        **{each: run[f"best_{each}"] for each in ("valid_likelihood", "test_likelihood")},
        **{each: run[f"best_{each}"] for each in ("log_z_sd", "test_sample_sd")},
    }


def by_rbms(seed, seconds):
    """Train with rbms's own defaults; of twenty checkpoints, audit the best on validation."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd
    from speed_peers import in_rbms

    (rows, valid, test), rng = splits("genome"), np.random.default_rng(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    means = rows.mean(axis=0).clip(1e-4, 1 - 1e-4)
    first = logz.RBM(
        rng.normal(0, 1e-4, (len(means), 100)), np.log(means / (1 - means)), np.zeros(100)
    )
    model: BBRBM = in_rbms(first)
    chains, data, spent, kept = model.init_chains(2000), torch.tensor(rows).float(), 0.0, []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, maximize=True)
    for each in model.parameters():
        each.grad = torch.zeros_like(each)
    updates = 0
    while spent < seconds:
        start, batch = time.process_time(), data[rng.choice(len(data), 2000, replace=False)]
        optimizer.zero_grad(set_to_none=False)
        chains, _ = fit_batch_pcd((batch, torch.ones(2000)), chains, model, 100, 1.0)
        optimizer.step()
        spent, updates = spent + time.process_time() - start, updates + 1
        if spent >= seconds * (len(kept) + 1) / 20:
            arrays = model.weight_matrix, model.vbias, model.hbias
            kept.append(logz.RBM(*(each.numpy().copy() for each in arrays)))
    scores = [
        logz.estimate_log_z(each, rows, budget=200_000).likelihood(valid).mean for each in kept
    ]
    best = logz.estimate_log_z(kept[np.argmax(scores)], rows, seed=1)
    return {
        "cpu": spent,
        "size": "100, PCD-100",
        "updates": updates,
        "warnings": ", ".join({each.code for each in best.warnings}),
        "valid_likelihood": best.likelihood(valid).mean,
        "test_likelihood": best.likelihood(test).mean,
        "log_z_sd": best.sd,
        "test_sample_sd": best.likelihood(test).sample_sd,
    }


def lines(name, seed):
    found = {name: cached(f"likelihood/{name}-{seed}", tuned, name, seed)}
    if name == "genome":
        found["genome, by `rbms`"] = cached(
            f"likelihood/rbms-{seed}", by_rbms, seed, found[name]["cpu"]
        )
    for title, run in found.items():
        figures = "valid_likelihood", "test_likelihood", "log_z_sd", "test_sample_sd"
        yield [
            title,
            seed,
            run["size"],
            f"{run['updates']:,}",
            *(f"{run[each]:.2f}" for each in figures),
            str(run["warnings"]) or "none",
            f"{run['cpu']:.0f}",
            *PUBLISHED.get(name, ("", "")),
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    options = parser.parse_args()
    header = ["data", "seed", "hidden units, sampler", "updates", "validation", "test", "log Z sd"]
    header += ["sample sd", "warnings", "CPU s", "proposal", "other"]
    with limit(1):
        jobs = ((name, seed) for name in options.sets for seed in options.seeds)
        show(header, (line for job in jobs for line in lines(*job)))
