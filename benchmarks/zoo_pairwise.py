"""Pairwise models with an exact log Z: three random kinds, and the instances of UAI 2014.

The sites come shuffled, and no sampler may look for the structure of these models. Their answers
are summed here, or published, so they do not rest on logz's own elimination.
"""

import numpy as np
from scipy.special import gammaln, logsumexp
from zoo_models import DATA, Case, between, cylinder, published

import logz


def chain(rng):
    """Random Potts couplings between sites up to a few apart, like a small protein or RNA."""
    states, reach = [(21, 3), (5, 6), (3, 9)][rng.integers(3)]
    sites, scale = int(rng.integers(40, 140)), between(rng, 0.5, 4) / reach**0.5
    fields, couplings = rng.normal(size=(sites, states)), np.zeros((sites, states) * 2)
    table = np.zeros(())  # over the last sites, the oldest first
    for i in range(sites):
        table = table[..., None] + fields[i]
        for axis, j in enumerate(range(i - table.ndim + 1, i)):
            block = couplings[j, :, i] = scale * rng.normal(size=(states, states))
            couplings[i, :, j] = block.T
            shape = [states if a in (axis, table.ndim - 1) else 1 for a in range(table.ndim)]
            table = table + block.reshape(shape)
        table = logsumexp(table, 0) if table.ndim > reach else table
    return couplings, fields, logsumexp(table)


def first_order(rng):
    """Every pair of sites prefers to agree, so an ordered and a disordered phase share the mass."""
    states, sites = int(rng.integers(3, 8)), int(rng.integers(30, 100))
    critical = 2 * (states - 1) * np.log(states - 1) / (states - 2)
    coupling, field = critical * rng.uniform(0.9, 1.4) / sites, rng.normal(size=states) / sites
    counts = np.arange(sites + 1)
    total = np.where(counts == 0, 0.0, -np.inf)  # over how many sites the states so far hold
    for bias in field:
        term = coupling * counts * (counts - 1) / 2 + bias * counts - gammaln(counts + 1)
        total = np.array([logsumexp(total[: n + 1] + term[n::-1]) for n in counts])
    couplings = coupling * np.einsum("ij,ab->iajb", 1 - np.eye(sites), np.eye(states))
    return couplings, np.tile(field, (sites, 1)), total[-1] + gammaln(sites + 1)


def glass(rng):
    """A spin glass on a cylinder of any girth, so not always of two colours."""
    side = int(rng.integers(9, 16))
    length = int(rng.integers(side, 2 * side))
    couplings, fields, log_z = cylinder(rng, side, length, True, between(rng, 0.5, 6))
    sign = np.array([-1.0, 1.0])
    return np.einsum("ij,a,b->iajb", couplings, sign, sign), np.outer(fields, sign), log_z


KINDS = {each.__name__: each for each in (chain, first_order, glass)}


def case(kind, seed):
    """Return a `Case` whose model is a `logz.Pairwise`. An instance is the same for every seed."""
    if kind not in KINDS:
        return Case(logz.load_model(DATA / "uai" / f"{kind}.uai.gz"), None, published()[kind])
    rng = np.random.default_rng([seed, 100 + [*KINDS].index(kind)])
    couplings, fields, log_z = KINDS[kind](rng)
    order = rng.permutation(len(fields))
    return Case(logz.Pairwise(couplings[order][:, :, order], fields[order]), None, float(log_z))
