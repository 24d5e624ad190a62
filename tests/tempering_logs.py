"""Tempering logs whose log Z is known, for the tests and the benchmark."""

import json

import numpy as np
import pandas as pd
from scipy import signal, special, stats


def correlated_normals(rng, shape, lag_one):
    """Stationary AR(1) series of unit variance along the first axis."""
    noise = rng.standard_normal(shape)
    noise[1:] *= np.sqrt(1 - lag_one**2)
    return signal.lfilter([1], [1, -lag_one], noise, axis=0)


def gaussian_energies(rng, betas, steps, lag_one=0.0, chains=None, spread=5.0):
    """A Gaussian density of states: log Z = (beta * spread)² / 2. Steps × rungs (× chains)."""
    betas = np.asarray(betas) if chains is None else np.asarray(betas)[..., None]
    shape = (steps, betas.shape[-1]) if chains is None else (steps, betas.shape[-2], chains)
    return spread * correlated_normals(rng, shape, lag_one) - betas * spread**2


def gaussian_log_z(betas, spread=5.0):
    return (np.asarray(betas) * spread) ** 2 / 2


def oscillator_energies(rng, betas, steps, lag_one=0.0, dimensions=10):
    """Harmonic oscillators: log Z = -dimensions / 2 * log(beta). `lag_one` is the energy's."""
    x = correlated_normals(rng, (steps, np.shape(betas)[-1], dimensions), np.sqrt(lag_one))
    return (x**2).sum(axis=-1) / 2 / betas


def boxed_log_likelihoods(rng, betas, steps):
    """A flat prior on [-10, 10], and a normal likelihood that is zero below -1."""
    scale = 1 / np.sqrt(np.where(betas > 0, betas, 1))
    x = stats.truncnorm.rvs(
        -1 / scale, 10 / scale, 0, scale, (steps, betas.shape[-1]), random_state=rng
    )
    x = np.where(betas > 0, x, rng.uniform(-10, 10, x.shape))
    return np.where(x < -1, -np.inf, -(x**2) / 2)


BOXED_LOG_EVIDENCE = np.log(np.sqrt(2 * np.pi) * special.ndtr(1) / 20)


def stone_betas(stones):
    """The usual powers of a stepping-stone run, from 1 down to 0 (Xie et al. 2011)."""
    return np.linspace(1, 0, stones) ** (1 / 0.3)


def stone_log_likelihoods(rng, betas, steps, lag_one=0.0, dimensions=4, prior_sd=7.0):
    """One chain that visits the power posteriors of a normal model in turn. Steps × stones.

    It carries its state from each stone to the next. `lag_one` is the energy's.
    """
    keep, sds = np.sqrt(lag_one), (betas + prior_sd**-2) ** -0.5
    moves = np.repeat(sds, steps)[:, None] * rng.standard_normal((len(sds) * steps, dimensions))
    moves[1:] *= np.sqrt(1 - lag_one)
    x = signal.lfilter([1], [1, -keep], moves, axis=0)
    return -(x**2).sum(axis=1).reshape(len(betas), steps).T / 2


STONE_LOG_EVIDENCE = -4 / 2 * np.log(1 + 7.0**2)


def ising_log_z(side, beta):
    """Exact log Z of a periodic square lattice, from its transfer matrix."""
    rows = 1 - 2 * (np.arange(2**side)[:, None] >> np.arange(side) & 1)
    within = (rows * np.roll(rows, 1, axis=1)).sum(axis=1)
    transfer = np.exp(beta * (rows @ rows.T + (within[:, None] + within) / 2))
    return np.log((np.linalg.eigvalsh(transfer) ** side).sum())


def ising_tempering(rng, side, betas, steps, runs=1):
    """Heat-bath sweeps and replica swaps. Returns energies: runs × steps × rungs."""
    spins = rng.choice(np.array([-1, 1], np.int8), (runs, len(betas), side, side))
    black = np.add.outer(np.arange(side), np.arange(side)) % 2 == 0
    up = special.expit(2 * np.outer(betas, np.arange(-4, 5)))
    rung = np.arange(len(betas))[:, None, None]
    log = np.empty((runs, steps, len(betas)))
    for step in range(steps):
        chance = rng.random(spins.shape)
        for colour in black, ~black:
            field = sum(np.roll(spins, shift, axis) for shift in (1, -1) for axis in (2, 3))
            drawn = 2 * (chance < up[rung, field + 4]).astype(np.int8) - 1
            spins = np.where(colour, drawn, spins)
        energy = -(spins * (np.roll(spins, 1, 2) + np.roll(spins, 1, 3))).sum(axis=(2, 3))
        left = np.arange(step % 2, len(betas) - 1, 2)
        gain = (betas[left] - betas[left + 1]) * (energy[:, left] - energy[:, left + 1])
        run, pair = np.nonzero(np.log(rng.random(gain.shape)) < gain)
        for array in spins, energy:
            k = left[pair]
            array[run, k], array[run, k + 1] = array[run, k + 1], array[run, k]
        log[:, step] = energy
    return log


def long_table(energies, betas):
    """One row per sample, step by step."""
    index = np.indices(energies.shape).reshape(energies.ndim, -1)
    table = {"step": index[0], "beta": np.asarray(betas)[index[1]], "energy": energies.ravel()}
    return pd.DataFrame(table | ({"chain": index[2]} if energies.ndim == 3 else {}))


def stone_table(log_likelihoods, betas):
    """Stones one after another, under RevBayes's names, with steps that run on through them all."""
    steps = len(log_likelihoods)
    state = 100 * np.arange(steps * len(betas))
    return pd.DataFrame(
        {"state": state, "power": np.repeat(betas, steps), "likelihood": log_likelihoods.T.ravel()}
    )


def reduced_potentials(energies, betas):
    """pymbar's form of a steps × rungs array."""
    return {"u_kn": np.outer(betas, energies.T), "N_k": np.full(len(betas), len(energies))}


def answer(result):
    return result.log_z.item(-1), result.log_z_sd.item(-1)


def codes(result):
    return {warning.split(":")[0] for warning in json.loads(result.attrs["warnings"])}
