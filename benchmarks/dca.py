"""Pairwise models of real families and lattices: their fit, tracking, speed and size.

python benchmarks/dca.py                     # every section, in about three CPU-hours
python benchmarks/dca.py fit speed           # chosen sections

`peers` and `speed` need adabmDCA and dwave-samplers. Finished runs are read from
benchmarks/results/dca/. The figures are in docs/pairwise.md.
"""

import argparse
import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from dca_peer import RESULTS, model_after
from scipy.io import loadmat
from summaries import held, rmse, show, silent
from thermodynamics import ferromagnet, kaufman
from zoo_models import DATA

import logz
from logz.numerics.threads import limit

FAMILIES = {"rf00379": "RF00379.fasta", "kunitz": "PF00014_Kunitz.fasta"}
FAMILIES |= {"cm": "CM_130530_MC.fasta"}
REACH = {"rf00379": 6, "kunitz": 3}  # sites apart, at which elimination still gives log Z


def split(name):
    """Return the training and the validation rows, each with its weights."""
    rows, splits = (
        logz.load_data(DATA / "other" / FAMILIES[name]),
        np.load(DATA / "other/splits.npz"),
    )
    out, weights = splits[name], splits[f"{name}_weights"].astype(float)
    return (rows[~out], weights[~out]), (rows[out], weights[out])


def trained(name, **options):
    """Return a run on one thread, and its CPU seconds."""
    (rows, weights), (valid, valid_weights) = split(name)
    options |= {"row_weights": weights, "valid_weights": valid_weights, "threads": 1}
    start = time.process_time()
    return logz.train(rows, valid, **options), time.process_time() - start


def judged(model, name):
    """Return the validation likelihood a site and its sd, from an estimate of its own."""
    (rows, _), (valid, weights) = split(name)
    found = logz.estimate_log_z(model, rows, seed=1, budget=1_000_000, threads=1)
    return found.likelihood(valid, weights).mean / rows.shape[1], found.sd / rows.shape[1]


def fitted(name, model, seed):
    """Return the default run's model, its judged likelihood with its sd, and its CPU seconds."""
    path = RESULTS / f"{model} {name} {seed}.nc"
    if not path.with_suffix(".json").exists():
        run, seconds = trained(name, model=model, seed=seed)
        logz.save_model(best := logz.load_model(run), path, overwrite=True)
        path.with_suffix(".json").write_text(json.dumps([*judged(best, name), seconds]))
    return logz.load_model(path), *json.loads(path.with_suffix(".json").read_text())


def _worded(likelihood, sd):
    return f"≤ {likelihood:.4f}" if np.isinf(sd) else f"{likelihood:.4f} ± {sd:.4f}"


def fit(seed, model="pairwise"):
    found = {name: fitted(name, model, seed)[1:] for name in FAMILIES}
    lines = [[name, _worded(*each[:2]), f"{each[2]:.0f}"] for name, each in found.items()]
    show([model, "validation likelihood a site", "CPU s"], lines)


def rbm(seed):
    fit(seed, "rbm")


def peers(seed):
    """Judge adabmDCA's best model of those at the given time, and at a half and a quarter of it."""
    lines = []
    for name in FAMILIES:
        seconds, (rows, weights) = fitted(name, "pairwise", seed)[-1], split(name)[0]
        lines.append([name])
        for most in seconds, 10 * seconds:
            models = [model_after(name, rows, weights, most / part) for part in (1, 2, 4)]
            lines[-1].append(_worded(*max(judged(each, name) for each in models)))
    show(["adabmDCA", "at equal CPU time", "at ten times"], lines)


def contacts(seed):
    """Train on the whole Kunitz file, and judge the top pairs that are five or more sites apart."""
    rows, lines = logz.load_data(DATA / "other" / FAMILIES["kunitz"]), []
    touching = loadmat(DATA / "pairwise/kunitz_contacts.mat")["cm"]
    for each in range(seed, seed + 2):
        model = logz.load_model(logz.train(rows, model="pairwise", seed=each, threads=1))
        plain = logz.Pairwise(model.couplings, model.fields, alphabet=model.alphabet)
        tops = [logz.contacts(one, apart=5)[:53] for one in (model, plain)]
        lines.append([each, *(np.count_nonzero(touching[top.i - 1, top.j - 1]) for top in tops)])
    show(["seed", "true contacts of 53", "without the frequencies"], lines)


def mutations(seed):
    """Train on the WW alignment, and rank the measured single mutants of YAP1."""
    rows, folder = logz.load_data(DATA / "other/PF00397_WW.fasta"), DATA / "pairwise"
    models = {"EVmutation": [folder / "yap1.params.gz"]}
    for name in "pairwise", "rbm":
        models[name] = [logz.train(rows, model=name, seed=seed + n, threads=1) for n in range(3)]

    def spearman(model):
        files = folder / "yap1.fasta", folder / "yap1_human.csv"
        scan = logz.mutations(model, *files, first_residue=170)
        return f"{scan.delta_log_likelihood.corr(scan.y, 'spearman'):.3f}"

    show(["model", "Spearman"], [[n, ", ".join(map(spearman, e))] for n, e in models.items()])


def tracking(seed):
    lines = []
    for name, reach in REACH.items():
        sites, tables = split(name)[0][0].shape[1], []
        graph = np.abs(np.subtract.outer(np.arange(sites), np.arange(sites))) <= reach
        for each in range(seed, seed + 8):
            run = trained(name, model="pairwise", graph=graph, keep_models=True, seed=each)[0]
            exact = logz.filter_log(run, [logz.LevelObserver(), logz.ExactObserver()])
            tracked, exact = (logz.evaluations(r).to_dataframe()[1:] for r in (run, exact))
            for suffix in "_averaged", "":
                figures = {"error": tracked[f"log_z{suffix}"] - exact[f"log_z{suffix}"]}
                figures |= {"sd": tracked[f"log_z{suffix}_sd"], "model": suffix[1:] or "live"}
                tables.append(pd.DataFrame(figures | {"warned": tracked[f"warning{suffix}"] != ""}))
        for model, rows in pd.concat(tables).groupby("model"):
            lines.append([name, model, len(rows), rmse(rows), held(rows), silent(rows)])
    show(["tracking", "model", "estimates", "RMSE", "held", "silent"], lines)


def _side_by_side(*works):
    """Return the least seconds for each unit of some interleaved works, which give their units."""
    best = np.full(len(works), np.inf)
    for _ in range(10):
        for number, work in enumerate(works):
            start, units = time.process_time(), work()
            best[number] = min(best[number], (time.process_time() - start) / units)
    return best


def _sweeps_of_potts(model, rows):
    """Time both packages. adabmDCA has its best of three numbers of chains."""
    import torch
    from adabmDCA.sampling import get_sampler

    torch.set_num_threads(1)
    sampler, arrays = torch.jit.script(get_sampler("gibbs")), (model.couplings, model.fields)
    parameters = dict(zip(("coupling_matrix", "bias"), map(torch.tensor, arrays), strict=True))
    chains = torch.eye(model.levels)[np.asarray(rows[:2048], int)]
    theirs = [
        lambda count=count: len(sampler(chains[:count], parameters, 2048 // count)) and 2048
        for count in (128, 512, 2048)
    ]
    ours, *theirs = _side_by_side(lambda: len(model.gibbs(rows[:512], 100, 0)) * 100, *theirs)
    return ours, min(theirs)


def _sweeps_of_lattice():
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    pairs, rng = ferromagnet(20).pairs, np.random.default_rng(0)
    model = logz.Pairwise(rng.normal(size=len(pairs)), np.zeros(400), "spin", pairs=pairs)
    couplings = dict(zip(map(tuple, pairs.tolist()), -model.pair_couplings, strict=True))
    problem, spins = dimod.BQM.from_ising({}, couplings), rng.choice([-1, 1], (256, 400))
    options = {"num_reads": 8, "num_sweeps": 5000, "beta_range": (1.0, 1.0), "seed": 0}
    return _side_by_side(
        lambda: len(model.gibbs(spins, 4000, 0)) * 4000,
        lambda: len(SimulatedAnnealingSampler().sample(problem, **options)) * 5000,
    )


def speed(seed):
    with limit(1):
        found = {n: _sweeps_of_potts(fitted(n, "pairwise", seed)[0], split(n)[0][0]) for n in REACH}
        found["20 × 20 spin glass"] = _sweeps_of_lattice()
    lines = [
        [name, f"{1 / a:,.0f}", f"{1 / b:,.0f}", f"{b / a:.1f}"] for name, (a, b) in found.items()
    ]
    show(["sweeps a CPU second", "logz", "peer", "ratio"], lines)


def _pten(seed):
    with tempfile.TemporaryDirectory() as folder:
        rows = logz.load_data(DATA / "other/PTEN.a2m")
        with logz.train(rows, model="pairwise", out=folder, seed=seed) as run:
            return "", run.best_log_z_sd.item()


def _lattice(seed, beta):
    found = logz.estimate_log_z(ferromagnet(256, beta), seed=seed)
    return f"{found.log_z - kaufman(beta, 256):.2f}", found.sd


def _measured(work, *arguments):
    start = time.perf_counter()
    error, sd = work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    times = f"{time.process_time():.0f}", f"{time.perf_counter() - start:.0f}"
    return [error, f"{sd:.2f}", *times, f"{peak:.1f}"]


def large(seed):
    works = {f"256 × 256 at β = {beta}": (_lattice, seed, beta) for beta in (0.3, 0.6)}
    lines = []
    for name, work in (works | {"training on PTEN": (_pten, seed)}).items():
        with ProcessPoolExecutor(1) as pool:  # so that each has its own peak of memory
            lines.append([name, *pool.submit(_measured, *work).result()])
    show(["", "error", "sd", "CPU s", "wall s", "GiB"], lines)


def main():
    works = fit, rbm, peers, contacts, mutations, tracking, speed, large
    sections = {each.__name__: each for each in works}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=sections, help=", ".join(sections))
    parser.add_argument("--seed", type=int, default=60)
    options = parser.parse_args()
    for name in options.sections:
        sections[name](options.seed)


if __name__ == "__main__":
    main()
