"""What the training of a pairwise model starts from: its graph and its fields."""

from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from logz.checks import fits
from logz.diagnostics import InputError, option
from logz.models.learner import Task
from logz.models.pairwise.arguments import all_pairs, checked_pairs
from logz.models.pairwise.features import Features
from logz.models.pairwise.model import Pairwise, labels_of
from logz.models.pairwise.tables import VALUES, numbers_of
from logz.rows.labels import per_site
from logz.rows.weights import effective_count

_BYTES = 110  # for each coupling: the live, averaged and leading models, and their layouts


def first_model(task: Task) -> tuple[Pairwise, np.ndarray, np.ndarray]:
    """Return the model to start from, the rows' states, and each row's share of the data.

    Unless one is given, its sites are independent, with the rows' frequencies.
    """
    (units, sites), init = (task.visible.units, task.visible.width), task.init
    if units.kind not in ("potts", *VALUES):
        raise InputError(f"A pairwise model has potts, spin or binary units, not {units.kind}.")
    states, levels = numbers_of(task.rows, units.kind), units.states or 2
    shares = np.full(len(states), 1 / len(states)) if task.shares is None else task.shares
    pairs = None if task.graph is None else _pairs_of(task.graph, sites)
    if init is not None and pairs is not None and not np.array_equal(pairs, init.pairs):
        raise InputError(f"{option('graph')} is not that of the model that training goes on from.")
    pairs = pairs if init is None else init.pairs
    count = sites * (sites - 1) // 2 if pairs is None else len(pairs)
    fits(_BYTES * count * (units.states or 1) ** 2, f"A run with {count:,} pairs of such sites")

    frequencies = Features(np.zeros((0, 2), int), sites, levels).singles(states, shares)
    labels = {"alphabet": units.alphabet} if init is None else labels_of(init)
    labels |= {"frequencies": frequencies} if units.states else {}
    if init is not None:
        given = init.pair_couplings, init.fields, init.units
        return Pairwise(*given, pairs=pairs, constant=init.constant, **labels), states, shares
    fields = np.log(frequencies + np.float32(1 / levels / effective_count(shares)))
    if units.alphabet:  # a site lacks the states that its column has no label for
        counts = np.array([*map(len, per_site(units.alphabet, sites))])
        fields[np.arange(levels) >= counts[:, None]] = -np.inf
    if units.kind in VALUES:
        fields = np.diff(fields)[:, 0] / np.ptp(VALUES[units.kind])
    couplings = np.zeros((count, *fields.shape[1:] * 2), np.float32)
    pairs = all_pairs(sites) if pairs is None else pairs
    return Pairwise(couplings, fields, units.kind, pairs=pairs, **labels), states, shares


def _pairs_of(graph: Any, sites: int) -> np.ndarray:
    """Return the sorted pairs of an adjacency matrix, or of a list in which pairs may recur."""
    with suppress(ValueError):  # `checked_pairs` words what is no table of numbers
        if np.shape(graph) == (sites, sites):
            graph = np.transpose(sparse.coo_array(graph).nonzero())
            graph = graph[graph[:, 0] != graph[:, 1]]
    return np.unique(np.sort(checked_pairs(graph, sites, "graph"), axis=1), axis=0)
