"""Log Z from other programs' tempering logs, against exact answers and beside pymbar.

python benchmarks/chain_logs.py [coverage] [ising] [short] [million] [scaling]

With no names it runs them all. Times are CPU seconds; memory is the peak that is allocated beyond
the log itself. The figures are in docs/chain-logs.md.
"""

import argparse
import contextlib
import sys
import time
import tracemalloc
from itertools import pairwise
from pathlib import Path

import numpy as np
import pymbar

from logz import InputError
from logz.tempering_logs import filter_tempering_log

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tempering_logs as logs

REPEATS = 200


def ours(energy, betas, **options):
    log = {"energy": energy, "beta": betas}
    result = filter_tempering_log(log, axes="step,rung", **options)
    return *logs.answer(result), bool(logs.codes(result))


def bar(energy, betas, thin=False):
    """pymbar's BAR on each gap; the gaps and their variances are added up."""
    rungs = list(energy.T)
    if thin:
        rungs = [e[pymbar.timeseries.subsample_correlated_data(e, fast=True)] for e in rungs]
    gaps = [
        pymbar.other_estimators.bar(gap * cold, -gap * hot)
        for (cold, hot), gap in zip(pairwise(rungs), np.diff(betas), strict=True)
    ]
    return sum(g["Delta_f"] for g in gaps), np.linalg.norm([g["dDelta_f"] for g in gaps]), False


def compare(title, runs, betas, truth):
    methods = {
        "logz": lambda energy: ours(energy, betas, smooth=True),
        "BAR": lambda energy: bar(energy, betas),
        "BAR, thinned": lambda energy: bar(energy, betas, thin=True),
    }
    answers = np.array([[method(run) for method in methods.values()] for run in runs])
    print(f"\n{title}; exact {truth:.4f}\n{'':14}coverage    RMSE    bias  mean sd  warned")
    for name, (log_z, sd, warned) in zip(methods, answers.transpose(1, 2, 0), strict=True):
        error = log_z - truth
        print(
            f"{name:14}{np.mean(abs(error) < 1.96 * sd):8.1%}{np.sqrt(np.mean(error**2)):8.4f}"
            f"{error.mean():+8.4f}{sd.mean():9.4f}{warned.sum():8.0f}"
        )


def coverage(rng):
    betas = np.linspace(1, 0, 6)
    runs = (logs.gaussian_energies(rng, betas, 2000, 0.95) for _ in range(REPEATS))
    compare("Gaussian energies, 6 rungs × 2,000 steps", runs, betas, logs.gaussian_log_z(1))
    betas = np.geomspace(1, 0.1, 6)
    runs = (logs.oscillator_energies(rng, betas, 5000, 0.95) for _ in range(REPEATS))
    compare("10 oscillators, 6 rungs × 5,000 steps", runs, betas, 5 * np.log(0.1))


def ising(rng):
    side, betas = 6, np.linspace(0.6, 0, 10)
    runs = logs.ising_tempering(rng, side, betas, 2200, REPEATS)[:, 200:]
    truth = logs.ising_log_z(side, betas[0]) - side**2 * np.log(2)
    compare("6 × 6 Ising lattice, 10 rungs × 2,000 sweeps", runs, betas, truth)


def short(rng):
    """Logs of a few autocorrelation times, or of less than one."""
    print(f"\n{'':38}time  coverage    RMSE  median sd  refused")

    def show(title, tau, runs, betas, truth):
        answers = []
        for energy in runs:
            with contextlib.suppress(InputError):
                answers.append(ours(energy, betas, smooth=True))
        log_z, sd, _ = np.transpose(answers)
        error = log_z - truth
        print(
            f"{title:36}{tau:>6}{np.mean(abs(error) < 1.96 * sd):10.1%}"
            f"{np.sqrt(np.mean(error**2)):8.2f}{np.median(sd):11.2f}{REPEATS - len(sd):9}"
        )

    for stones, steps, tau in (51, 9, 1), (51, 9, 9), (51, 9, 45), (21, 40, 8), (11, 9, 45):
        betas, lag_one = logs.stone_betas(stones), (tau - 1) / (tau + 1)
        runs = (-logs.stone_log_likelihoods(rng, betas, steps, lag_one) for _ in range(REPEATS))
        show(f"{stones} stones × {steps} steps", tau, runs, betas, logs.STONE_LOG_EVIDENCE)
    betas = np.linspace(1, 0, 6)
    for tau in 8, 40, 400:
        lag_one = (tau - 1) / (tau + 1)
        runs = (logs.gaussian_energies(rng, betas, 40, lag_one) for _ in range(REPEATS))
        show("Gaussian energies, 6 × 40 steps", tau, runs, betas, logs.gaussian_log_z(1))
    betas = np.linspace(0.6, 0, 10)
    runs = logs.ising_tempering(rng, 8, betas, 310, REPEATS)[:, 300:]
    truth = logs.ising_log_z(8, betas[0]) - 64 * np.log(2)
    show("8 × 8 Ising lattice, 10 × 10 sweeps", "", runs, betas, truth)


def cost(function, *arguments):
    """Return a call's result, CPU time and peak memory. Tracing is slow, so it has its own call."""
    start = time.process_time()
    result = function(*arguments)
    seconds = time.process_time() - start
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"log Z {result[0]:.4f} ± {result[1]:.4f}{seconds:8.2f} s{peak / 1e6:8.1f} MB"


def million(rng):
    def mbar(log):
        result = pymbar.MBAR(log["u_kn"], log["N_k"]).compute_free_energy_differences()
        return result["Delta_f"][0, -1], result["dDelta_f"][0, -1]

    def filtered(log):
        return logs.answer(filter_tempering_log(log))

    betas = np.linspace(1, 0, 10)
    energy = logs.gaussian_energies(rng, betas, 100_000, 0.95)
    potentials = logs.reduced_potentials(energy, betas)
    print(f"\nA million energies on 10 rungs; exact {logs.gaussian_log_z(1):.4f}")
    print("logz, array  ", cost(ours, energy, betas))
    print("logz, u_kn   ", cost(filtered, potentials))
    print("MBAR, u_kn   ", cost(mbar, potentials))


def scaling(rng):
    betas = np.linspace(1, 0, 10)
    print("\nEnergies in an array, on 10 rungs")
    for steps in 10**4, 10**5, 10**6:
        energy = logs.gaussian_energies(rng, betas, steps, 0.95)
        print(f"{energy.size:13,}", cost(ours, energy, betas))


def main():
    parts = {part.__name__: part for part in (coverage, ising, short, million, scaling)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - parts.keys():
        parser.error(f"no part named {unknown.pop()}")
    for name in chosen:
        parts[name](np.random.default_rng(0))


if __name__ == "__main__":
    main()
