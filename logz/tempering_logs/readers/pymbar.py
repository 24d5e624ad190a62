"""pymbar's reduced potentials: ``u_kn``, and the older ``u_kln``."""

from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from logz.diagnostics import Code, InputError
from logz.tempering_logs.readers.hints import setting
from logz.tempering_logs.readers.ladder import to_betas
from logz.tempering_logs.readers.options import Options, simplified
from logz.tempering_logs.readers.potentials import from_states
from logz.tempering_logs.readers.samples import ChainLog, Where
from logz.tempering_logs.readers.values import element, load


def is_pymbar(names: list[Hashable], options: Options) -> bool:
    """Tell pymbar's arrays by their names, unless the user names others."""
    chosen = options.columns.keys() & {"energy", "log_likelihood"}
    return not chosen and any(simplified(name) in ("ukn", "ukln") for name in names)


def read_pymbar(arrays: Mapping, names: list[Hashable], options: Options) -> ChainLog:
    """Read the potentials with ``N_k``, and the βs if there are any."""
    plain = {simplified(name): name for name in names}
    name = plain.get("ukn", plain.get("ukln"))
    potentials = load(arrays, name)[0]
    counts = load(arrays, plain["nk"])[0] if "nk" in plain else None
    if counts is None:
        raise InputError(f"{name} needs N_k beside it: the number of samples from each state")
    # pymbar itself tells the two by the number of axes.
    is_kn = "ukn" in plain and potentials.ndim != 3
    drawn, where = (_split_kn if is_kn else _split_kln)(potentials, counts, name)

    betas = None
    if (label := options.find(names).get("beta")) is not None:
        betas = to_betas(load(arrays, label)[0], "beta", options, lambda *k: element(label, k))
        if betas.shape != counts.shape or np.isnan(betas).any():
            raise InputError(f"{label!r} needs a value for each of the states of {name}")
    order = _coldest_first(potentials, betas) if is_kn and not options.keep_order else None
    log = from_states(drawn, options, where, order=order)
    log.ordered_by_temperature = order is not None
    if betas is not None:
        log.rungs = [replace(rung, beta=float(betas[rung.number])) for rung in log.rungs]
    if order and (order[0], order[-1]) != (0, len(order) - 1):
        how = "has the opposite sign to" if order[0] - order[-1] == len(order) - 1 else "is not"
        log.warnings.append(
            Code.REORDERED(
                f"the states were put coldest first, so this is log Z of state {order[0]} minus "
                f"that of state {order[-1]}, which {how} pymbar's Delta_f[0, -1]. For that, give "
                + setting("keep_order", True)
            )
        )
    return log


def _are_counts(counts: np.ndarray) -> bool:
    return counts.ndim == 1 and np.isfinite(counts).all() and (counts == abs(counts.round())).all()


def _split_kn(u_kn: np.ndarray, counts: np.ndarray, name: Hashable) -> tuple[list, Where]:
    """Split states × samples, whose samples come state by state."""
    if not _are_counts(counts) or u_kn.shape != (len(counts), counts.sum()):
        raise InputError(
            f"u_kn must be states × samples, and N_k the whole number of samples from each state; "
            f"got shape {u_kn.shape} and {counts.size} counts that add up to {counts.sum():g}"
        )
    starts = np.cumsum([0, *counts], dtype=int)
    drawn = np.split(u_kn, starts[1:-1], axis=1)
    return drawn, lambda state, other, n: element(name, (other, starts[state] + n))


def _split_kln(u_kln: np.ndarray, counts: np.ndarray, name: Hashable) -> tuple[list, Where]:
    """Split drawing states × evaluating states × samples, where padding follows the counts."""
    fits = _are_counts(counts) and u_kln.ndim == 3 and u_kln.shape[1] == len(counts)
    if not fits or counts[len(u_kln) :].any() or counts.max(initial=0) > u_kln.shape[2]:
        raise InputError(
            "u_kln must be states × states × samples, and N_k the whole number of samples from "
            f"each state; got shape {u_kln.shape} and {counts.size} counts of up to "
            f"{counts.max(initial=0):g}"
        )
    drawn = [
        u_kln[k, :, : int(n)] if n else np.empty((len(counts), 0)) for k, n in enumerate(counts)
    ]
    return drawn, lambda *place: element(name, place)


def _coldest_first(u_kn: np.ndarray, betas: np.ndarray | None) -> list[int] | None:
    """Order the states by their βs, if those are given and distinct, or ``u_kn`` is β × energy."""
    if betas is None:
        betas = _relative_betas(u_kn)
    elif len(set(betas.tolist())) < len(betas):
        return None
    return None if betas is None else np.argsort(-betas.astype(float), kind="stable").tolist()


def _relative_betas(potentials: np.ndarray) -> np.ndarray | None:
    """Return each state's β over the coldest one's, if ``u_kn`` is β × energy; else None."""
    some = potentials[:, :: potentials.shape[1] // 250 + 1].astype(float)
    some = some[:, (np.abs(some) < 1e100).all(axis=0)]
    if not some.any():
        return None
    coldest = some[np.abs(some).sum(axis=1).argmax()]
    betas = some @ coldest / (coldest @ coldest)
    fits = np.allclose(
        some, np.outer(betas, coldest), rtol=1e-5, atol=1e-7 * np.abs(coldest).mean()
    )
    return betas if fits and betas.min() >= 0 else None
