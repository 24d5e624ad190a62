"""Small pairwise models, and their log q in plain NumPy."""

import itertools

import numpy as np

import logz

# The units, sites and states of each kind, and the share of its entries that are −inf.
KINDS = {
    "potts": ("potts", 5, 3, 0),
    "wide": ("potts", 3, 11, 0),
    "two states": ("potts", 6, 2, 0),
    "spin": ("spin", 7, 2, 0),
    "binary": ("binary", 7, 2, 0),
    "lacking": ("potts", 5, 4, 0),
    "forbidding": ("potts", 5, 3, 0.1),
    "hard-core": ("binary", 7, 2, 0.2),
}


def random_arrays(units, sites, states, rng, density=1.0, barred=0.0, scale=1.0):
    """Return dense couplings and fields. The row of zeros is never forbidden."""
    own = (states,) if units == "potts" else ()
    couplings, fields = np.zeros((sites, *own) * 2), scale * rng.normal(size=(sites, *own))
    for i, j in itertools.combinations(range(sites), 2):
        if rng.random() < density:
            block = np.where(
                rng.random(own * 2) < barred, -np.inf, scale * rng.normal(size=own * 2)
            )
            if own:
                block[0, 0] = scale * rng.normal()
                couplings[i, :, j], couplings[j, :, i] = block, block.T
            else:
                couplings[i, j] = couplings[j, i] = block
    lacking = rng.random(fields.shape) < barred
    return couplings, np.where(lacking & (np.arange(states) > 0 if own else True), -np.inf, fields)


def random_pairwise(kind, seed=0):
    units, sites, states, barred = KINDS[kind]
    scale = 0.4 if units == "spin" else 0.7
    rng = np.random.default_rng(seed)
    couplings, fields = random_arrays(units, sites, states, rng, 0.8, barred, scale)
    if kind == "lacking":
        fields[0, 0] = fields[2, 1:] = fields[3, 2:] = -np.inf
    return logz.Pairwise(couplings, fields, units)


def every_row(model):
    values = {"spin": (-1, 1)}.get(model.units, range(model.levels))
    return np.array([*itertools.product(values, repeat=model.n_visible)], np.int8)


def plain_log_q(couplings, fields, rows):
    sites = range(len(fields))
    if fields.ndim == 2:
        terms = [
            couplings[i, rows[:, i], j, rows[:, j]] for i, j in itertools.combinations(sites, 2)
        ]
        return sum(terms) + fields[sites, rows].sum(axis=1)
    products = [
        (couplings[i, j], rows[:, i] * rows[:, j]) for i, j in itertools.combinations(sites, 2)
    ]
    terms = [*products, *zip(fields, rows.T, strict=True)]
    return sum(np.where(values == 0, 0, parameter) * values for parameter, values in terms)


def lattice(side, periodic=True):
    """Return the pairs of a square lattice."""
    sites = np.arange(side**2).reshape(side, side)
    pairs = [np.stack([each, np.roll(each, -1, 0)], -1) for each in (sites, sites.T)]
    return np.concatenate([each[: side if periodic else -1].reshape(-1, 2) for each in pairs])
