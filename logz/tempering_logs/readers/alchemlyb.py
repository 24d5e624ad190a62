"""alchemlyb's ``u_nk``: a row for each sample, with its time and λs, and a column per state."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from logz.diagnostics import InputError
from logz.tempering_logs.readers.hints import listed
from logz.tempering_logs.readers.ladder import repeats_warning
from logz.tempering_logs.readers.options import WIDE, Options, simplified
from logz.tempering_logs.readers.potentials import from_states
from logz.tempering_logs.readers.samples import ChainLog, Where
from logz.tempering_logs.readers.values import numbers

_DECIMALS = 6  # to which λs are matched, as some pass through single precision


def is_u_nk(names: list[Hashable], options: Options) -> bool:
    """Tell the table by its columns of λs, beside others that are headed by their values."""
    stated = WIDE in options.columns.values()
    return not stated and any(map(_is_lambda, names)) and sum(map(bool, map(_state, names))) > 1


def read_u_nk(frame: pd.DataFrame, options: Options, where: Where) -> ChainLog:
    """Read the table, whose time and λs may be its index. The states keep the columns' order."""
    if (unit := frame.attrs.get("energy_unit", "kT")) != "kT":
        raise InputError(f"u_nk is in {unit}. Convert it with alchemlyb.postprocessors.units.to_kT")
    columns = [*frame.index.to_frame(index=False).items(), *frame.items()]
    lambdas = {name: numbers(column, where) for name, column in columns if _is_lambda(name)}
    heads = [(name, state) for name in frame.columns if (state := _state(name))]
    names, states = [name for name, _ in heads], [state for _, state in heads]
    if len(set(states)) < len(states) or {len(state) for state in states} != {len(lambdas)}:
        raise InputError(
            f"each column of u_nk must be headed by its own values of {listed([*lambdas])}; got "
            + listed(names)
        )
    own = np.column_stack([*lambdas.values()]).astype(float).round(_DECIMALS)
    drew = np.full(len(frame), -1)
    for number, state in enumerate(states):
        drew[(own == state).all(axis=1)] = number
    for row in np.flatnonzero(drew < 0)[:1]:
        drawn_at = ", ".join(f"{name} = {column[row]:g}" for name, column in lambdas.items())
        raise InputError(
            f"{where(row)} was drawn at {drawn_at}, which heads no column of {listed(names)}. "
            "Mend the row or the heading. If the table holds energies, with a column for each "
            f"beta, remove {listed([*lambdas])}"
        )
    potentials = np.array([numbers(frame[name], where) for name in names], float)
    rows, repeats = np.arange(len(frame)), np.zeros(len(frame), bool)
    time = next(
        (numbers(each, where) for name, each in columns if simplified(name) == "time"), None
    )
    if time is not None:
        repeats = pd.DataFrame(np.vstack([time, drew, potentials]).T).duplicated().to_numpy()
    groups = [_in_time_order(rows[(drew == k) & ~repeats], time) for k in range(len(states))]
    log = from_states(
        [potentials[:, group] for group in groups],
        options,
        lambda state, other, n: f"{where(groups[state][n])}, column {str(names[other])!r},",
    )
    if repeats.any():
        log.warnings.append(repeats_warning(repeats.sum(), where(repeats.argmax())))
    return log


def _is_lambda(name: Hashable) -> bool:
    return any(word in simplified(name) for word in ("lambda", "λ"))


def _state(name: Hashable) -> tuple[float, ...]:
    """Return the λs in a heading such as ``0.5`` or ``(1.0, 0.25)``; none if it is no such."""
    parts = name if isinstance(name, tuple) else str(name).strip("()[], ").split(",")
    try:
        return tuple(np.round([float(part) for part in parts], _DECIMALS).tolist())
    except (TypeError, ValueError):
        return ()


def _in_time_order(rows: np.ndarray, time: np.ndarray | None) -> np.ndarray:
    """Sort a state's rows. Where times recur, several runs follow each other, and must not mix."""
    if time is None or len(np.unique(time[rows][np.isfinite(time[rows])])) < len(rows):
        return rows
    return rows[np.argsort(time[rows])]
