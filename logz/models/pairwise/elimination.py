"""Exact log Z by variable elimination.

Each site in turn is summed out of the product of the tables that hold it, which leaves a table over
its neighbours. The work is the total size of those products, so the order decides what is feasible.
Two orders are tried. A site with the smallest product suits irregular graphs, and the reverse
Cuthill–McKee order sweeps a narrow front across a lattice.
"""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from logz.diagnostics import InputError, NotEnumerableError
from logz.models.pairwise.tables import Tables
from logz.numerics.progress import counting

_MOST_BITS = 26  # of the largest table, which then takes half a gigabyte
_MOST_PAIRS = 500_000  # with more, even finding an order takes many seconds
_ENTRY_SECONDS, _TABLE_SECONDS = 1.5e-8, 3e-5


class _Plan(NamedTuple):
    seconds: float
    order: Sequence[int]


class _Graph:
    """The sites that are left, with the neighbours that elimination has given them."""

    def __init__(self, pairs: np.ndarray, sizes: np.ndarray) -> None:
        self.bits, self.entries = np.log2(sizes).tolist(), 0.0
        self.neighbours: list[set[int]] = [set() for _ in sizes]
        for first, second in pairs.tolist():
            self.neighbours[first].add(second)
            self.neighbours[second].add(first)

    def size(self, site: int) -> float:
        """Return the bits of the product from which this site would be summed out."""
        if len(self.neighbours[site]) > _MOST_BITS:  # a hub is asked again for each of its leaves
            return math.inf
        return self.bits[site] + sum(map(self.bits.__getitem__, self.neighbours[site]))

    def remove(self, site: int) -> bool:
        """Sum a site out, unless its product is too large."""
        if (bits := self.size(site)) > _MOST_BITS:
            return False
        self.entries += 2**bits
        for other in (around := self.neighbours[site]):
            self.neighbours[other] |= around
            self.neighbours[other] -= {other, site}
        return True

    def smallest_first(self) -> Iterator[int]:
        """Yield the site with the smallest product, each time after the last was removed."""
        sizes = {site: self.size(site) for site in range(len(self.bits))}
        heapq.heapify(heap := [(size, site) for site, size in sizes.items()])
        while heap:
            size, site = heapq.heappop(heap)
            if sizes.get(site) == size:
                del sizes[site]
                yield site
                for other in self.neighbours[site]:
                    sizes[other] = self.size(other)
                    heapq.heappush(heap, (sizes[other], other))


def seconds(tables: Tables) -> float:
    """Return a rough cost of `log_z_of` on one core; infinite if it would be refused."""
    return _plan(_reduced(tables)[0]).seconds


def log_z_of(tables: Tables) -> float:
    """Return log Z, or raise `NotEnumerableError`."""
    tables, log_z = _reduced(tables)
    pairs, blocks, fields = tables
    if (plan := _plan(tables)).seconds == math.inf:
        raise NotEnumerableError(
            f"Exact log Z needs a graph so thin that no table has over 2**{_MOST_BITS} entries, "
            f"with at most {_MOST_PAIRS:,} pairs, which this model's is not."
        )
    rank, allowed = np.argsort(plan.order).tolist(), np.isfinite(fields)
    # The tables that wait for each site, by their sites' ranks. The latest has the last axis.
    waiting: list[dict[tuple[int, ...], np.ndarray]] = [
        {(number,): fields[site, allowed[site]]} for number, site in enumerate(plan.order)
    ]
    for (first, second), block in zip(pairs.tolist(), blocks, strict=True):
        ranks, table = (rank[first], rank[second]), block[allowed[first]][:, allowed[second]]
        waiting[min(ranks)][min(ranks), max(ranks)] = table if ranks[0] < ranks[1] else table.T
    with counting("eliminating", waiting) as buckets:
        for bucket in buckets:
            scope, table = _summed(bucket)
            bucket.clear()
            if not scope:
                log_z += float(table)
            else:
                waiting[scope[0]][scope] = table + waiting[scope[0]].get(scope, 0.0)
    if log_z == -math.inf:
        raise InputError("The model forbids every state, so Z is 0.")
    return log_z


def _summed(bucket: dict[tuple[int, ...], np.ndarray]) -> tuple[tuple[int, ...], np.ndarray]:
    """Multiply some tables, the smallest first, and sum out the site that they all start with."""
    scope, product = sorted({site for sites in bucket for site in sites}), np.zeros(())
    for sites, table in sorted(bucket.items(), key=lambda each: each[1].size):
        sizes = dict(zip(sites, table.shape, strict=True))
        product = product + table.reshape([sizes.get(site, 1) for site in scope])
    top = np.maximum(product.max(axis=0), -1e300)  # all may be −inf
    product -= top
    with np.errstate(divide="ignore"):
        return tuple(scope[1:]), top + np.log(np.exp(product, out=product).sum(axis=0))


def _reduced(tables: Tables) -> tuple[Tables, float]:
    """Return the tables of the sites that have a choice, and the rest of log q."""
    allowed, log_q = np.isfinite(tables.fields), 0.0
    while (single := allowed.sum(axis=1) <= 1).any():
        tables, more = tables.given(allowed.argmax(axis=1), single)
        allowed, log_q = np.isfinite(tables.fields), log_q + more
    return tables, log_q


def _plan(tables: Tables) -> _Plan:
    pairs, sizes = tables.pairs, np.isfinite(tables.fields).sum(axis=1)
    best, sites = _Plan(math.inf, ()), len(sizes)
    if not sites:
        return _Plan(0.0, ())
    # No order can give each site's product fewer than its share of the pairs.
    if len(pairs) > min(_MOST_PAIRS, sites * _MOST_BITS / math.log2(sizes.min())):
        return best
    links = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (sites, sites))
    for front in None, reverse_cuthill_mckee(links + links.T, symmetric_mode=True).tolist():
        graph, order = _Graph(pairs, sizes), []
        for site in front or graph.smallest_first():
            if not graph.remove(site):
                break
            order.append(site)
        else:
            cost = _ENTRY_SECONDS * graph.entries + _TABLE_SECONDS * (sites + len(pairs))
            best = min(best, _Plan(cost, order))
    return best
