"""RBMs that are wide in both layers, coupled, trained on real data, and still have an exact log Z.

Band: a few hub units see every visible unit. Each of the others sees one stretch of them, and
neighbouring stretches overlap. Given the hubs, the hidden layer is a chain, summed unit by unit.

Tied: dense weights of low rank, as a few groups of identical hidden units. Only each group's
count of ones matters. These models have far-apart modes, like an RBM trained on clustered data.

The hidden units come shuffled, and no estimator looks for the structure. Running this file checks
both sums against plain enumeration.
"""

import hashlib
import os
from pathlib import Path

import numba
import numpy as np
from scipy.special import gammaln, logsumexp
from threadpoolctl import threadpool_limits

import logz

F4 = np.float32
CACHE = Path(__file__).parent / "results" / "solvable"


def grid(units, levels=2):
    """Return every state of these units; the first unit changes fastest."""
    return (np.arange(levels**units)[:, None] // levels ** np.arange(units) % levels).astype(float)


@numba.njit(fastmath=True)
def _chain(hub_factors, window_factors, starts, unit_factors):
    """For each hub state, the log of the sum over the chain. The oldest unit is the lowest bit."""
    size = window_factors.shape[1]
    out, table, half = np.zeros(len(hub_factors)), np.empty(size), np.empty(size // 2)
    for s in range(len(hub_factors)):
        table[:], i = 1.0, 0
        for j in range(len(unit_factors)):
            while i < len(starts) and starts[i] == j:
                x = hub_factors[s, i]
                one, x = 1 / (1 + x), x / (1 + x)
                for k in range(size):
                    table[k] *= one + x * window_factors[i, k]
                out[s] -= np.log(one)
                i += 1
            total = 0.0
            for k in range(size // 2):
                half[k] = table[2 * k] + unit_factors[j] * table[2 * k + 1]
                total += half[k]
            out[s] += np.log(total)
            for k in range(size // 2):
                table[k] = table[k + size // 2] = half[k] / total
    return out - np.log(size // 2)  # the window has slid past the last unit


@numba.njit(fastmath=True)
def _log_products(low, high):
    out, product = np.zeros((len(high), low.shape[1])), np.ones(low.shape[1])
    for j in range(len(high)):
        for i in range(len(low)):
            for k in range(len(product)):
                product[k] *= 1 + high[j, i] * low[i, k]
            if i == len(low) - 1 or (i % 4 == 3 and product.max() > 1e60):
                out[j] += np.log(product)
                product[:] = 1
    return out


class Band:
    def __init__(self, n_visible, chain=200, window=12, hubs=8, order=None):
        self.hubs, self.window, self.n_free, self.copies = hubs, window, hubs + chain, 1
        self.order = np.arange(n_visible) if order is None else order
        self.starts = np.arange(n_visible) * (chain - window + 1) // n_visible
        self.seen = hubs + self.starts[:, None] + np.arange(window)
        self.mask = np.zeros((n_visible, self.n_free), F4)
        self.mask[:, :hubs] = self.mask[self.order[:, None], self.seen] = 1

    def log_z(self, w, b, c):
        w, b, hubs = w[self.order], b[self.order], grid(self.hubs)
        window = np.exp(np.take_along_axis(w, self.seen, 1) @ grid(self.window).T)
        hub_factors = np.exp(hubs @ w[:, : self.hubs].T + b)
        logs = _chain(hub_factors, window, self.starts, np.exp(c[self.hubs :]))
        return logsumexp(logs + hubs @ c[: self.hubs])


class Tied:
    def __init__(self, n_visible, groups=5, copies=16):
        self.n_free, self.copies = groups, copies
        self.mask = np.full((n_visible, groups), 1 / copies**0.5, F4)

    def log_z(self, w, b, c):
        r, cut = self.copies, self.n_free // 2
        low, high = grid(cut, r + 1), grid(self.n_free - cut, r + 1)
        ways = [(gammaln(r + 1) - gammaln(n + 1) - gammaln(r - n + 1)).sum(1) for n in (low, high)]
        logs = _log_products(np.exp(w[:, :cut] @ low.T), np.exp(high @ w[:, cut:].T + b))
        return logsumexp(logs + ways[0] + low @ c[:cut] + (ways[1] + high @ c[cut:])[:, None])


def strips(side=28, height=7):
    """Return an order of an image's pixels in which neighbours stay close."""
    image = np.arange(side * side).reshape(-1, height, side)
    return np.concatenate([strip.T[:: (-1) ** i].ravel() for i, strip in enumerate(image)])


CASES = {
    "band-mnist": ("mnist", lambda n: Band(n, 200, order=strips()), 0.1),
    "band-silhouettes": ("caltech101_silhouettes", lambda n: Band(n, 200, order=strips()), 0.05),
    "band-connect4": ("connect4", lambda n: Band(n, 100), 0.1),
    "tied-mnist": ("mnist", Tied, 0.02),
    "tied-mushrooms": ("mushrooms", Tied, 0.05),
}


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(0.5 * x)


class Trajectory:
    """The models of one training by centred PCD, and the exact log Z of them or their averages."""

    def __init__(self, family, rows, rate, seed, updates=5000, cache=None):
        self.family, self.rows, self.data, self.cache = family, rows, rows, cache
        rng = np.random.default_rng(seed)
        self.columns = rng.permutation(np.repeat(np.arange(family.n_free), family.copies))
        self.free = np.flatnonzero(family.mask)
        if cache and (cache / "models.npy").exists():
            self.packed = np.load(cache / "models.npy")
            return
        with threadpool_limits(1):  # more threads round otherwise, and so train another model
            self.packed = np.array(list(self._train(rate, updates, rng)))
        if cache:
            cache.mkdir(parents=True, exist_ok=True)
            np.save(cache / f"{os.getpid()}.npy", self.packed)
            (cache / f"{os.getpid()}.npy").replace(cache / "models.npy")

    @classmethod
    def named(cls, name, seed):
        data, family, rate = CASES[name]
        rows = logz.load_data(Path(os.environ["LOGZ_DATA"]) / f"{data}.npz", "train")
        return cls(family(rows.shape[1]), rows, rate, seed, cache=CACHE / f"{name} {seed}")

    def __iter__(self):
        return ((step, self.at(step)) for step in range(1, len(self.packed) + 1))

    def at(self, step):
        free, b, c = np.split(
            self.packed[step - 1], len(self.free) + np.array([0, self.rows.shape[1]])
        )
        w = np.zeros_like(self.family.mask)
        w.flat[self.free] = free
        return logz.RBM(w.take(self.columns, 1), b, c[self.columns])

    def exact(self, rbm):
        first = np.unique(self.columns, return_index=True)[1]
        weights = rbm.weights.reshape(-1, rbm.n_hidden)
        arrays = weights[:, first], rbm.visible_bias.ravel(), rbm.hidden_bias[first]
        known = self.cache and self.cache / hashlib.sha256(rbm.weights.tobytes()).hexdigest()
        if known and known.exists():
            return float(known.read_text())
        log_z = float(self.family.log_z(*(each.astype(float) for each in arrays)))
        if known:  # another process may read it at any moment
            (own := known.with_suffix(f".{os.getpid()}")).write_text(repr(log_z))
            own.replace(known)
        return log_z

    def fields_of(self, mean):
        return np.log(mean / (1 - mean))

    def visible(self, fields, rng):
        return (rng.random(fields.shape, dtype=F4) < sigmoid(fields)).astype(F4)

    def _train(self, rate, updates, rng, batch=50, sweeps=3, decay_after=3000):
        family, rows, r = self.family, self.rows, self.family.copies

        def draw(p, copies=1):
            counts = rng.random(p.shape, dtype=F4) < p if copies == 1 else rng.binomial(copies, p)
            return counts.astype(F4)

        def some_rows():
            return rows[rng.integers(len(rows), size=batch)].astype(F4)

        mean = (rows.sum(0).astype(F4) + 1) / (len(rows) + 2)
        w = (0.01 * rng.standard_normal(family.mask.shape)).astype(F4) * family.mask
        b, c = self.fields_of(mean) - F4(r / 2) * w.sum(1), -mean @ w
        v, hidden_mean = some_rows(), np.full(family.n_free, 0.5, F4)
        for step in range(1, updates + 1):
            for _ in range(sweeps):
                v = self.visible(draw(sigmoid(v @ w + c), r) @ w.T + b, rng)
            x = some_rows()
            hx, hv = sigmoid(x @ w + c), sigmoid(v @ w + c)
            hidden_mean += F4(0.01) * (hx.mean(0) - hidden_mean)
            size = F4(rate * min(1, decay_after / step))
            dw = (x - mean).T @ (hx - hidden_mean) - (v - mean).T @ (hv - hidden_mean)
            dw *= family.mask * (size / batch)
            w += dw
            b = b + size * (x - v).mean(0) - r * (dw @ hidden_mean)
            c = c + size * (hx - hv).mean(0) - mean @ dw
            yield np.concatenate([w.take(self.free), b, c])


if __name__ == "__main__":
    small = np.random.default_rng(0).random((200, 16)) < np.random.default_rng(1).random((200, 1))
    for family in Band(16, 11, 4, 3, strips(4, 2)), Tied(16, 3, 5):
        trajectory = Trajectory(family, small, 0.3, seed=0, updates=500)
        model = trajectory.at(500)
        print(type(family).__name__, trajectory.exact(model), model.exact_log_z())
        assert abs(trajectory.exact(model) - model.exact_log_z()) < 1e-8
