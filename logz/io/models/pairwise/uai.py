"""Markov networks in the format of the UAI inference competitions.

After ``MARKOV`` come the number of variables and their sizes; the number of factors, and each
one's count of variables and those variables; then each one's count of potentials and those
potentials, with the last variable running fastest.
"""

import re
from typing import IO

import numpy as np

from logz.diagnostics import InputError
from logz.io.models.pairwise.common import Arguments, distinct_pairs
from logz.rows import check_size
from logz.rows.units import MAX_STATES

FIRST_LINE = r"(MARKOV|BAYES)\s"


def read(text: IO[str]) -> Arguments:
    """Read a network whose factors have up to two variables."""
    numbers = _numbers(text)
    sizes = _counted(numbers, 0, "variables")
    if not len(sizes) or not np.isin(sizes, np.arange(1, MAX_STATES + 1)).all():
        raise InputError(f"it must have variables, each of 1 to {MAX_STATES} states.")
    # A scope of fewer than two variables is filled up with an extra one, which has one state.
    sites, sizes = len(sizes), np.append(sizes, 1).astype(int)
    (first, second), start = _scopes(numbers, sites + 1, sites)
    factor, place, values = _tables(numbers[start:], sizes[first] * sizes[second])
    row, column = np.divmod(place, sizes[second][factor])

    coupled, states = second < sites, max(sizes.max(), 2)
    pairs, which = distinct_pairs(first[coupled], second[coupled], sites)
    check_size((len(pairs) * states + sites) * states * 8, "its model")
    fields = np.where(np.arange(states) < sizes[:, None], 0.0, -np.inf)
    alone = ~coupled[factor]
    np.add.at(fields, (first[factor[alone]], row[alone]), values[alone])
    factor, row, column, values = (each[~alone] for each in (factor, row, column, values))
    row, column = np.where((first > second)[factor], (column, row), (row, column))
    couplings = np.zeros((len(pairs), states, states))
    np.add.at(couplings, (which[np.cumsum(coupled)[factor] - 1], row, column), values)
    if (constant := fields[sites, 0]) == -np.inf:
        raise InputError("a factor of no variables is 0, so every state is forbidden.")
    return {
        "couplings": couplings,
        "fields": fields[:sites],
        "pairs": pairs,
        "constant": constant or None,
    }


def _numbers(text: IO[str]) -> np.ndarray:
    """Return all that follows the first word."""
    parts, kind = [], None
    while block := text.read(2**20) + text.readline():
        words = re.sub("#.*", "", block).split()
        if kind is None and words and (kind := words.pop(0)) != "MARKOV":
            raise InputError(f"it is a {kind} network, and logz reads only MARKOV ones.")
        try:
            parts.append(np.array(words, float))
        except ValueError as error:
            raise InputError(f"only numbers may follow MARKOV ({error!s:.80}).") from None
    return np.concatenate(parts)


def _counted(numbers: np.ndarray, start: int, what: str) -> np.ndarray:
    """Return as many numbers as the one at `start` says will follow it."""
    if start >= len(numbers):
        raise InputError(f"it is cut short, before the number of {what}.")
    if not (count := numbers.item(start)).is_integer() or count < 0:
        raise InputError(f"it gives {count:g} as the number of {what}.")
    if count >= len(numbers) - start:
        raise InputError(f"it is cut short: it declares {count:.12g} {what}, and holds fewer.")
    return numbers[start + 1 : start + 1 + int(count)]


def _scopes(numbers: np.ndarray, start: int, sites: int) -> tuple[np.ndarray, int]:
    """Return the factors' first and second variables, and where their tables start."""
    scopes = np.full((len(_counted(numbers, start, "factors")), 2), sites)
    start += 1
    for factor, ends in enumerate(scopes):
        scope = _counted(numbers, start, f"variables in factor {factor}").tolist()
        if len(scope) > 2:
            raise InputError(
                f"its factor {factor} (counting from 0) has {len(scope)} variables, but those of "
                "a pairwise model have at most two."
            )
        if len({each for each in scope if each.is_integer() and 0 <= each < sites}) < len(scope):
            raise InputError(
                f"its factor {factor} (counting from 0) must name different variables from 0 to "
                f"{sites - 1}, not {' and '.join(f'{each:.12g}' for each in scope)}."
            )
        ends[: len(scope)] = scope
        start += 1 + len(scope)
    return scopes.T, start


def _tables(numbers: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each potential's factor, its place in that factor's table, and its logarithm."""
    starts, needed = np.cumsum(counts + 1) - (counts + 1), (counts + 1).sum()
    present = starts[starts < len(numbers)]
    if (wrong := numbers[present] != counts[: len(present)]).any():
        raise InputError(
            f"its factor {(n := wrong.argmax())} (counting from 0) needs {counts[n]} potentials, "
            f"but its table declares {numbers[starts[n]]:.12g}."
        )
    if len(numbers) != needed:
        fault = "is cut short" if len(numbers) < needed else "goes on after its last table"
        raise InputError(f"it {fault}: its tables need {needed:,} numbers, not {len(numbers):,}.")
    factor, potentials = np.repeat(np.arange(len(counts)), counts), np.delete(numbers, starts)
    if (wrong := ~np.isfinite(potentials) | (potentials < 0)).any():
        raise InputError(
            f"its factor {factor[wrong.argmax()]} (counting from 0) has the potential "
            f"{potentials[wrong.argmax()]:g}. Potentials are finite and not negative; they are "
            "not logarithms."
        )
    place = np.arange(len(factor)) - (np.cumsum(counts) - counts)[factor]
    with np.errstate(divide="ignore"):
        return factor, place, np.log(potentials)
