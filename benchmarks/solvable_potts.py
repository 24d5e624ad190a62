"""The band and tied families of solvable.py, with Potts visible units, trained on alignments.

Running this file checks both sums against plain enumeration.
"""

import numpy as np
from paper_common import alignment
from scipy.special import gammaln, logsumexp
from solvable import CACHE, F4, Band, Tied, Trajectory, grid

import logz


def _sums(low, high):
    """Return one site's sum over its states, for each pair of columns of fields."""
    return np.exp(low).T @ np.exp(high)


class PottsBand(Band):
    def __init__(self, sites, states, *sizes):
        super().__init__(sites, *sizes)
        self.mask, self.states = self.mask.repeat(states, 0), states

    def log_z(self, w, b, c):
        w, b = w.reshape(-1, self.states, self.n_free), b.reshape(-1, self.states, 1)
        hubs, window = grid(self.hubs), grid(self.window)
        table = np.ones((len(hubs), len(window)))  # the oldest unit is the lowest bit
        logs = hubs @ c[: self.hubs]
        for unit, bias in enumerate(c[self.hubs :]):
            for i in np.flatnonzero(self.starts == unit):
                seen = w[i][:, self.seen[i]]
                table *= _sums(w[i, :, : self.hubs] @ hubs.T + b[i], seen @ window.T)
            half = table[:, ::2] + np.exp(bias) * table[:, 1::2]
            table = np.tile(half / (totals := half.sum(axis=1))[:, None], 2)
            logs += np.log(totals)
        return logsumexp(logs + np.log(table[:, 0]))


class PottsTied(Tied):
    def __init__(self, sites, states, *sizes):
        super().__init__(sites * states, *sizes)
        self.states = states

    def log_z(self, w, b, c):
        w, b = w.reshape(-1, self.states, self.n_free), b.reshape(-1, self.states, 1)
        r, cut = self.copies, self.n_free // 2
        low, high = grid(cut, r + 1), grid(self.n_free - cut, r + 1)
        ways = [(gammaln(r + 1) - gammaln(n + 1) - gammaln(r - n + 1)).sum(1) for n in (low, high)]
        logs = (ways[0] + low @ c[:cut])[:, None] + ways[1] + high @ c[cut:]
        for site, bias in zip(w, b, strict=True):
            logs += np.log(_sums(site[:, :cut] @ low.T + bias, site[:, cut:] @ high.T))
        return logsumexp(logs)


CASES = {
    "band-kunitz": ("kunitz", lambda *shape: PottsBand(*shape, 100), 0.1),
    "band-rf00379": ("rf00379", lambda *shape: PottsBand(*shape, 100), 0.1),
    "tied-ww": ("ww", PottsTied, 0.05),
}


class PottsTrajectory(Trajectory):
    """It trains on one-hot rows, and gives models of the numbers of states."""

    def __init__(self, family, data, *settings, **options):
        rows = np.eye(family.states, dtype=np.uint8)[data].reshape(len(data), -1)
        super().__init__(family, rows, *settings, **options)
        self.data = np.asarray(data)

    @classmethod
    def named(cls, name, seed):
        data, family, rate = CASES[name]
        rows = alignment(data)
        family = family(rows.shape[1], len(rows.alphabet))
        return cls(family, rows, rate, seed, cache=CACHE / f"{name} {seed}")

    def at(self, step):
        flat, shape = super().at(step), (-1, self.family.states)
        arrays = flat.weights.reshape(*shape, flat.n_hidden), flat.visible_bias.reshape(shape)
        return logz.RBM(*arrays, flat.hidden_bias, visible="potts")

    def fields_of(self, mean):
        return np.log(mean)

    def visible(self, fields, rng):
        noisy = (fields + rng.gumbel(size=fields.shape)).reshape(-1, self.family.states)
        return np.eye(self.family.states, dtype=F4)[noisy.argmax(axis=1)].reshape(fields.shape)


if __name__ == "__main__":
    small = np.random.default_rng(0).binomial(2, np.linspace(0, 1, 200)[:, None], (200, 16))
    for family in PottsBand(16, 3, 11, 4, 3), PottsTied(16, 3, 3, 5):
        trajectory = PottsTrajectory(family, small, 0.3, seed=0, updates=500)
        model = trajectory.at(500)
        print(type(family).__name__, trajectory.exact(model), model.exact_log_z())
        assert abs(trajectory.exact(model) - model.exact_log_z()) < 1e-8
