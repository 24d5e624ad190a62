"""Logs of reduced potentials, in which each sample is evaluated in other states than its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from logz.diagnostics import InputError
from logz.tempering_logs.readers.blanks import refuse_uneven_skips
from logz.tempering_logs.readers.hints import how_to_skip, setting
from logz.tempering_logs.readers.ladder import after_burn_in, check_rung_count
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.samples import ChainLog, Rung, Where, row_blocks


def from_states(
    drawn: Sequence[np.ndarray],
    options: Options,
    where: Where,
    *,
    order: Sequence[int] | None = None,
    steps: Sequence[np.ndarray] | None = None,
    labels: range | None = None,
) -> ChainLog:
    """Check reduced potentials and make rungs of them.

    Parameters
    ----------
    drawn : sequence of ndarray of shape (states, samples)
        For each state, the samples that it drew, in time order.
    options : Options
    where : callable
        Names a value, from the state that drew it, the state it is evaluated in, and its sample.
    order : sequence of int, optional
        The states along the ladder, if not in their own order.
    steps, labels : optional
        Each sample's place among the step numbers `labels`. By default, a state's n-th is step n.
    """
    if options.axes or options.boltzmann:
        raise InputError(
            "these potentials are reduced already, and their axes are fixed: leave out "
            f"{setting('axes')} and {setting('boltzmann')}"
        )
    check_rung_count(len(drawn))
    labels = range(max(own.shape[1] for own in drawn)) if labels is None else labels
    log = ChainLog([], labels[after_burn_in(len(labels), options)], ordered_by_temperature=False)
    order = range(len(drawn)) if order is None else order
    firsts = [options.burn_in] * len(drawn)
    if steps is not None:
        firsts = [int(each.searchsorted(options.burn_in)) for each in steps]
    for state in order:
        if 0 < drawn[state].shape[1] <= firsts[state]:
            raise InputError(
                f"{setting('burn_in', options.burn_in)} leaves nothing of state {state}, which has "
                f"{drawn[state].shape[1]:,} samples. Give a smaller one"
            )
    sampled, marks = [state for state in order if drawn[state].shape[1]], []
    for state in order:
        first, own = firsts[state], drawn[state][:, firsts[state] :]
        place = sampled.index(state) if state in sampled else 0
        needed = sampled[max(place - 1, 0) : place + 2]
        absent = _check(own, state, needed, options, where, first)
        rung = Rung(state, np.nan, own[state, :, None], potentials=own)
        if steps is not None:
            rung = replace(rung, steps=steps[state][first:] - options.burn_in)
        if absent is not None:
            log.skipped += int(absent.sum())
            rung = _without(rung, own, absent)
        log.rungs.append(rung)
        marks.append(np.broadcast_to(False, own.shape[1]) if absent is None else absent)
    if log.skipped:
        refuse_uneven_skips(log.rungs, (absent[:, None] for absent in marks))
    _check_bridges(log)
    return log


def _check(
    own: np.ndarray, state: int, needed: list[int], options: Options, where: Where, first: int
) -> np.ndarray | None:
    """Check the samples of one state. Return which are NaN in a state that is needed, if any."""
    missing, is_needed = None, np.isin(range(len(own)), needed)[:, None]
    for rows in row_blocks(own.shape[1], len(own)):
        block = own[:, rows]
        if np.isfinite(block).all():
            continue
        absent, impossible = np.isnan(block) & is_needed, block == -np.inf
        impossible[state] |= block[state] == np.inf
        for row, column in np.argwhere(impossible if options.skip_nan else impossible | absent)[:1]:
            place = where(state, row, first + rows.start + column)
            if absent[row, column]:
                raise InputError(f"{place} is NaN. {how_to_skip()}")
            raise InputError(f"{place} is {block[row, column]}, which state {state} cannot draw")
        if absent.any():
            missing = np.zeros(own.shape[1], bool) if missing is None else missing
            missing[rows] = absent.any(axis=0)
    return missing


def _without(rung: Rung, own: np.ndarray, absent: np.ndarray) -> Rung:
    kept = np.flatnonzero(~absent)
    return replace(
        rung,
        values=rung.values[kept],
        potentials=own[:, kept],
        steps=kept if rung.steps is None else rung.steps[kept],
    )


def _check_bridges(log: ChainLog) -> None:
    """Refuse to bridge over a state that lost all its samples, unless its neighbours can."""
    left = [rung for rung in log.rungs if len(rung.values)]
    for pair in pairwise(left):
        for rung, other in pair, pair[::-1]:
            assert rung.potentials is not None
            if np.isnan(rung.potentials[other.number]).any():
                raise InputError(
                    f"the states between {pair[0]} and {pair[1]} have no samples without a NaN, "
                    "and these two lack each other's potentials. Give the potential of each "
                    "sample in both of its neighbouring states"
                )
