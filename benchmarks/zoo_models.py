"""An endless supply of different RBMs with an exact log Z. A seed draws their shape and scale too.

The hidden units come shuffled, and no sampler may look for the structure of these models.
"""

import csv
import os
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp, softmax
from solvable import F4, Band, Tied, grid, sigmoid

import logz

DATA = Path(os.environ.get("LOGZ_DATA", "."))
CACHE = Path(__file__).parent / "results" / "zoo-models"
SETS = ["mnist", "caltech101_silhouettes", "ocr_letters", "connect4", "mushrooms", "web"]


class Case(NamedTuple):
    model: tuple  # the weights, the visible bias and the hidden bias
    rows: np.ndarray | None
    log_z: float
    parts: tuple = ()  # narrow models side by side, which have the same visible distribution


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def hidden_log_q(w, b, c):
    """Return every state of a narrow hidden layer, and its log q."""
    states = grid(len(c))
    blocks = np.array_split(states, 1 + len(states) // 4096)
    return states, np.concatenate([h @ c + np.logaddexp(0, h @ w.T + b).sum(1) for h in blocks])


def hidden_means(w, b, c):
    states, log_q = hidden_log_q(w, b, c)
    return softmax(log_q) @ states


def _side_by_side(parts, rows, rng=None, extra=50):
    """Join narrow models. With `rng`, add hidden units that change q(v) only by a constant."""
    weights, visible, hidden = zip(*parts, strict=True)
    w, b, c = block_diag(*weights), np.concatenate(visible), np.concatenate(hidden)
    log_z = sum(logsumexp(hidden_log_q(*part)[1]) for part in parts)
    if rng is not None:
        seen, weight = rng.integers(len(b), size=extra), rng.normal(size=extra)
        more, off = np.zeros((len(b), extra)), np.logaddexp(0, bias := rng.normal(size=extra))
        more[seen, np.arange(extra)] = weight
        np.subtract.at(b, seen, np.logaddexp(0, bias + weight) - off)
        order, log_z = rng.permutation(len(c) + extra), log_z + off.sum()
        w, c = np.hstack([w, more])[:, order], np.concatenate([c, bias])[order]
    return Case((w, b, c), rows, log_z, tuple(parts))


def _two_colours(couplings, fields, log_z, black):
    """Return ±1 spins whose couplings all join a black site to a white one as a 0/1 RBM."""
    w = couplings[black][:, ~black]
    model = 4 * w, 2 * (fields[black] - w.sum(1)), 2 * (fields[~black] - w.sum(0))
    return Case(model, None, log_z - w.sum() + fields.sum())


def cylinder(rng, side, length, glass, scale):
    """Return the couplings, the fields and the log Z of ±1 spins; summed by transfer."""
    shape = 2, length, side
    right, down = scale * (rng.normal(size=shape) if glass else np.ones(shape))
    field = scale * rng.choice([0.01, 0.3]) * rng.normal(size=shape[1:])
    spins, index = 2 * grid(side) - 1, np.arange(length * side).reshape(length, side)
    table, j = np.zeros(2**side), np.zeros((length * side,) * 2)
    for row in range(length):
        for i in range(side if row else 0):
            (low, high), k = table.reshape(-1, 2, 2**i).swapaxes(0, 1), down[row, i]
            both = np.logaddexp(low + k, high - k), np.logaddexp(low - k, high + k)
            table = np.stack(both, 1).ravel()
        table = table + (spins * np.roll(spins, -1, 1)) @ right[row] + spins @ field[row]
        j[index[row], np.roll(index[row], -1)] = right[row]
        if row:
            j[index[row], index[row - 1]] = down[row]
    return j + j.T, field.ravel(), logsumexp(table)


def lattice(rng, side=12):
    """A ferromagnet or a spin glass on a cylinder, from hot to frozen."""
    length, glass = int(rng.integers(side - 2, 2 * side + 1)), rng.random() < 0.7
    black = (np.add.outer(np.arange(length), np.arange(side)) % 2 == 0).ravel()
    return _two_colours(*cylinder(rng, side, length, glass, between(rng, 0.3, 6)), black)


def band(rng):
    """Random, overlapping stretches and a few hubs."""
    n = int(rng.integers(150, 500))
    family = Band(n, int(rng.integers(60, 160)), 10, 6)
    w = between(rng, 0.5, 3) * rng.normal(size=family.mask.shape) * family.mask
    b, c = rng.normal(size=n) - w.sum(1) / 2, rng.normal(size=family.n_free) - w.sum(0) / 2
    return Case((w, b, c), None, family.log_z(w, b, c))


def patterns(rng):
    """A Hopfield net: a few stored patterns, each held by a group of like units."""
    n, r = int(rng.integers(100, 400)), int(rng.integers(12, 20))
    w = between(rng, 3, 14) * rng.normal(size=(n, 4)) * rng.uniform(0.8, 1.2, 4)
    w *= 2 / np.sqrt(n * r)
    b, c = 0.2 * rng.normal(size=n) - r * w.sum(1) / 2, -w.sum(0) / 2
    return Case((np.repeat(w, r, 1), b, np.repeat(c, r)), None, Tied(n, 4, r).log_z(w, b, c))


def _needles(rng, n, modes):
    b = rng.normal(-1, 1, n)
    signs = np.where(rng.random((n, modes)) < expit(b)[:, None], 1.0, -1.0)
    logits = signs * rng.uniform(1, 5, modes)
    c = np.logaddexp(0, b).sum() - np.logaddexp(0, logits).sum(0) + rng.normal(0, 1.5, modes)
    shares = 0.98 * rng.dirichlet(np.full(modes + 1, 0.7)) + 0.02 / (modes + 1)
    chances = expit(np.vstack([logits.T, b])[rng.choice(modes + 1, 3000, p=shares)])
    return (logits - b[:, None], b, c), (rng.random((3000, n)) < chances).astype(np.uint8)


def needles(rng):
    """Modes of like weight and very unlike width. The rows visit each, but not in proportion."""
    part, rows = _needles(rng, int(rng.integers(100, 500)), int(rng.integers(3, 9)))
    return _side_by_side([part], rows, rng)


def _trained(rng, units, batch=20):
    """Train a narrow model on real data by centred PCD-1, often at too high a rate."""
    rows = np.load(DATA / f"{rng.choice(SETS)}.npz")["train"][:5000]
    rate, rng = F4(between(rng, 0.03, 0.6)), np.random.default_rng(int(rng.integers(2**31)))

    def draw(fields):
        return (rng.random(fields.shape, dtype=F4) < sigmoid(fields)).astype(F4)

    data, order = rows.astype(F4), rng.permutation(units)
    mean, centre = ((data.sum(0) + 1) / (len(data) + 2)).astype(F4), np.full(units, 0.5, F4)
    w = (0.01 * rng.standard_normal((data.shape[1], units))).astype(F4)
    b, c = np.log(mean / (1 - mean)) - F4(0.5) * w.sum(1), -mean @ w
    v = data[rng.integers(len(data), size=batch)]
    for _ in range(2500):
        v = draw(draw(v @ w + c) @ w.T + b)
        x = data[rng.integers(len(data), size=batch)]
        hx, hv = sigmoid(x @ w + c), sigmoid(v @ w + c)
        centre += F4(0.01) * (hx.mean(0) - centre)
        dw = ((x - mean).T @ (hx - centre) - (v - mean).T @ (hv - centre)) * (rate / batch)
        w, b = w + dw, b + rate * (x - v).mean(0) - dw @ centre
        c = c + rate * (hx - hv).mean(0) - mean @ dw
    return (w[:, order].astype(float), b.astype(float), c[order].astype(float)), rows


def rough(rng):
    """One such trained model."""
    part, rows = _trained(rng, 15)
    return _side_by_side([part], rows, rng)


def product(rng):
    """Four trained models side by side, so that their modes multiply."""
    parts, sets = zip(*(_trained(rng, 12) for _ in range(4)), strict=True)
    return _side_by_side(parts, np.hstack([s[rng.integers(len(s), size=4000)] for s in sets]))


def two_modes(rng):
    """Twenty-four independent blocks, each with two modes that Gibbs sampling never leaves."""
    parts = []
    for _ in range(24):
        w = rng.choice([-1, 1], (16, 1)) * rng.uniform(4, 7)
        b = -w[:, 0] / 2 + 0.3 * rng.normal(size=16)
        level = np.logaddexp(0, b).sum() - np.logaddexp(0, b + w[:, 0]).sum()
        parts.append((w, b, np.array([level + rng.normal()])))
    return _side_by_side(parts, None, rng)


def needle_blocks(rng):
    """Six sets of needles side by side: thousands of sharp modes, more than any mixture has."""
    parts, sets = zip(*(_needles(rng, 80, 3) for _ in range(6)), strict=True)
    return _side_by_side(parts, np.hstack(sets), rng)


def locked(rng, keys=14):
    """One broad mode, and a sharp one that only its own pattern of 14 hidden units leads to.

    There are no rows. Each unit of the pattern sets a stretch of visible units, and a shared
    stretch makes a pattern that is only partly right far less likely than none of it.
    """
    own, shared = 12, 60
    pattern = rng.choice([-1.0, 1.0], keys * own + shared)
    reach = np.vstack([np.kron(np.eye(keys), np.ones((own, 1))), np.full((shared, keys), 1 / keys)])
    w, b = 5 * pattern[:, None] * reach, np.zeros(len(pattern))
    level = np.logaddexp(0, b).sum() - np.logaddexp(0, w.sum(1)).sum()
    c = (level + w.sum() / 2 + rng.normal()) / keys - w.sum(0) / 2
    flipped = rng.random(keys) < 0.5  # so that the pattern is not all ones
    b, c = b + w[:, flipped].sum(1), np.where(flipped, -c, c)
    return _side_by_side([(np.where(flipped, -w, w), b, c)], None, rng)


KINDS = lattice, band, patterns, needles, rough, product, two_modes, needle_blocks, locked
USUAL, HOSTILE = [each.__name__ for each in KINDS[:6]], ["needle_blocks", "locked"]
DENSE, DENSE_LOG_Z = "dense-silhouettes", 1716.4  # it has no exact answer: this is good to 0.2
GRIDS = [f"Grids_{number}" for number in range(11, 19)]


def published():
    """Return the log Z of each UAI instance, by its name."""
    with (DATA / "uai" / "answers.csv").open() as file:
        return {row["name"]: np.log(10) * float(row["log10_z"]) for row in csv.DictReader(file)}


def uai_grid(name):
    """Return an Ising grid of the UAI 2014 competition, with its published log Z."""
    model, log_z = logz.load_model(DATA / "uai" / f"{name}.uai.gz"), published()[name]
    sign, mean, sites = np.array([-0.5, 0.5]), np.array([0.5, 0.5]), model.n_visible
    tables = np.einsum("iajb,xa,yb->xyij", model.couplings, [sign, mean], [sign, mean])
    couplings, fields = tables[0, 0], model.fields @ sign + tables[0, 1].sum(1)
    log_z -= (model.fields @ mean).sum() + tables[1, 1].sum() / 2 + (model.constant or 0)
    colour = np.eye(sites)[0]
    while not colour.all():
        colour = np.sign(colour - (couplings != 0) @ colour)
    return _two_colours(couplings, fields, log_z, colour > 0)


def case(kind, seed):
    """Return a `Case` whose model is a `logz.RBM`. A grid is the same for every seed."""
    if kind == DENSE:
        rows = np.load(DATA / "caltech101_silhouettes.npz")["train"]
        return Case(logz.load_model(DATA / "models" / f"{DENSE}.npz"), rows, DENSE_LOG_Z)
    if kind in GRIDS:
        found = uai_grid(kind)
    elif (path := CACHE / f"{kind} {seed}.pickle").exists():
        found = Case(*pickle.loads(path.read_bytes()))
    else:
        number = [each.__name__ for each in KINDS].index(kind)
        found = KINDS[number](rng := np.random.default_rng([seed, number]))
        (w, b, c), order = found.model, rng.permutation(len(found.model[2]))
        found = found._replace(model=(w[:, order], b, c[order]))
        CACHE.mkdir(parents=True, exist_ok=True)
        (part := path.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(tuple(found)))
        part.replace(path)
    return found._replace(model=logz.RBM(*found.model))
