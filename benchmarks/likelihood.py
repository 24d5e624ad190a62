"""Test likelihood of `logz.train` with no settings, beside published figures and `rbms`.

python benchmarks/likelihood.py                       # every set
python benchmarks/likelihood.py mnist dna --seeds 1
python benchmarks/likelihood.py genome kunitz --rbms  # beside rbms; it needs the `peers` extra

Finished runs are read from benchmarks/results/likelihood/. The figures are in docs/training.md.
"""

import argparse
import json
import time
import warnings
from types import SimpleNamespace

import numpy as np
from accuracy_cases import load
from paper_common import ALIGNMENTS, RESULTS, alignment, cached
from summaries import show, span
from wide_dense import genome

import logz
from logz.models.rbm.model import as_rbm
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
SETS = *PUBLISHED, "genome", "rf00379", "kunitz"
CHECKED = 5  # evaluations of a run, evenly spread, whose live models are kept for curves.py


def seeds_of(name):
    """Return seeds that no default was chosen on."""
    first = 57 if name == "web" else 51  # web's 51 to 56 had a part in choosing the defaults
    return range(first, first + (5 if name == "caltech101_silhouettes" else 3))


def model_file(name, seed, step="best"):
    return RESULTS / "likelihood" / f"{name}-{seed}-{step}.nc"


def splits(name):
    if name in ALIGNMENTS:  # a run holds out its own validation rows
        held = logz.split_sequences(rows := alignment(name), 0.15)
        return rows[~held], None, rows[held]
    if name == "genome":
        return genome(0.15, 0.15)
    return [load(name, split) for split in ("train", "valid", "test")]


def tuned(name, seed):
    (rows, valid, test), start = splits(name), time.process_time()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        run = logz.train(
            rows, valid, test=test, seed=seed, sequence_weights=False, keep_models=True
        )
    cpu, settings = time.process_time() - start, json.loads(run.settings)
    steps = run.eval_step.values[1:]
    curve = run.sel(step=steps, eval_step=steps)
    checked = curve.isel(step=(np.arange(1, CHECKED + 1) * len(curve.step)) // CHECKED - 1)
    model_file(name, seed).parent.mkdir(parents=True, exist_ok=True)
    logz.save_model(logz.load_model(run), model_file(name, seed), overwrite=True)
    for step in map(int, checked.step):
        model = logz.load_model(run, step=step)
        logz.save_model(model, model_file(name, seed, step), overwrite=True)
    figures = "valid_likelihood", "test_likelihood", "test_sample_sd"
    return {
        "cpu": cpu,
        "size": f"{settings['n_hidden']}, `{settings['sampler']}`",
        "updates": run.step[-1],
        "held_out": run.get("held_out", []),
        "warnings": ", ".join({each.partition(":")[0] for each in json.loads(run.warnings)}),
        "warned": (curve.warning > 0) | (curve.warning_averaged > 0),
        "checked": [checked.step, checked.log_z, checked.log_z_sd],
        "curves": [curve.step, curve.valid_likelihood, curve.valid_likelihood_averaged],
        **{each: run[f"best_{each}"] for each in (*figures, "log_z", "log_z_sd", "tracked_log_z")},
    }


def run_of(name, seed):
    return cached(f"likelihood/{name}-{seed}", tuned, name, seed)


def by_rbms(name, seed, seconds, held_out):
    """Train with rbms's own defaults; of twenty checkpoints, audit the best on validation."""
    import torch
    from rbms.map_model import map_model
    from rbms.potts_bernoulli.utils import ensure_zero_sum_gauge
    from rbms.training.pcd import fit_batch_pcd

    (rows, valid, test), rng = splits(name), np.random.default_rng(seed)
    if potts := name in ALIGNMENTS:
        rows, valid = np.delete(rows, held_out, 0), rows[held_out]
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    data, kind = torch.tensor(rows).float(), map_model["PBRBM" if potts else "BBRBM"]
    model = kind.init_parameters(100, SimpleNamespace(data=data), "cpu", torch.float32)
    model.init_grad()
    chains, spent, kept, updates = model.init_chains(2000), 0.0, [], 0
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, maximize=True)
    while spent < seconds:
        start, batch = time.process_time(), data[rng.choice(len(data), 2000, replace=False)]
        optimizer.zero_grad(set_to_none=False)
        with torch.no_grad():
            chains, _ = fit_batch_pcd((batch, torch.ones(2000)), chains, model, 100, 1.0)
            optimizer.step()
            if potts:
                ensure_zero_sum_gauge(model)
        spent, updates = spent + time.process_time() - start, updates + 1
        if spent >= seconds * (len(kept) + 1) / 20:
            kept.append(as_rbm(model))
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


def run_of_rbms(name, seed):
    terms = name, seed, *map(run_of(name, seed).get, ("cpu", "held_out"))
    return cached(f"likelihood/rbms-{name}-{seed}", by_rbms, *terms)


def line(title, runs, published=("", "")):
    def of(figure):
        return [run[figure] for run in runs]

    warned = set(map(str, of("warnings"))) - {""}
    return [
        title,
        runs[0]["size"],
        span(of("updates"), ","),
        span(of("test_likelihood"), ".2f"),
        *(f"{max(of(each)):.2f}" for each in ("log_z_sd", "test_sample_sd")),
        "; ".join(warned) or "none",
        span(of("cpu"), ".0f"),
        *published,
    ]


def lines(name, seeds, with_rbms):
    seeds = seeds or seeds_of(name)
    yield line(name, [run_of(name, seed) for seed in seeds], PUBLISHED.get(name, ("", "")))
    if with_rbms:
        yield line(f"{name}, by `rbms`", [run_of_rbms(name, seeds[0])])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int)
    parser.add_argument("--rbms", action="store_true", help="give it the first seed's CPU time")
    options = parser.parse_args()
    header = ["data", "hidden units, sampler", "updates", "test", "log Z sd", "sample sd"]
    header += ["warnings", "CPU s", "proposal", "other"]
    with limit(1):
        show(header, (e for name in options.sets for e in lines(name, options.seeds, options.rbms)))
