"""Check a log's samples and sort them into rungs, whatever form they came in."""

import numpy as np

from logz.diagnostics import Code, InputError
from logz.tempering_logs.readers.blanks import (
    refuse_uneven_skips,
    unwritten_rows,
    unwritten_steps,
    unwritten_warning,
)
from logz.tempering_logs.readers.hints import how_to_name, how_to_skip, setting
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.samples import ChainLog, Rung, Where, row_blocks
from logz.tempering_logs.readers.stones import steps_within_stones

MAX_RUNGS = 1000
# Samplers write -1e300 and the like for the log of zero.
AS_GOOD_AS_INFINITE = 1e100


def to_betas(values: np.ndarray, role: str, options: Options, where: Where) -> np.ndarray:
    """Check βs or temperatures, and return βs. NaN stays NaN."""
    if role == "beta":
        if options.boltzmann is not None:
            raise InputError(
                f"{setting('boltzmann')} is for a log of temperatures, but this one gives betas. "
                "Leave it out, and see that they are in the inverse of the energy's unit"
            )
        low, high = np.fmin.reduce(values, None, initial=0), np.fmax.reduce(values, None, initial=0)
        if low >= 0 and high < np.inf:
            return values
        bad, rule = (values < 0) | (values == np.inf), "betas must be finite and 0 or more"
    else:
        if not (bad := values <= 0).any():
            return 1 / np.multiply(values, options.boltzmann or 1, dtype=float)
        rule = "temperatures must be absolute and above 0 (inf stands for beta = 0)"
    place = tuple(np.argwhere(bad)[0])
    raise InputError(f"the {role} at {where(*place)} is {values[place]:g}, but {rule}")


def count_missing(
    values: np.ndarray, betas: np.ndarray | float, sign: float, options: Options, where: Where
) -> int:
    """Refuse impossible energies, and NaN unless it is to be skipped. Return the count of NaN."""
    missing, name = 0, "energy" if sign > 0 else "log-likelihood"
    for rows in row_blocks(len(values), values[0].size if len(values) else 1):
        energy = np.multiply(values[rows], sign, dtype=float)
        if (odd := ~(np.abs(energy) < AS_GOOD_AS_INFINITE)).any():
            absent = np.isnan(energy)
            missing += int(absent.sum())
            odd &= ~((energy > 0) & (np.broadcast_to(betas, values.shape)[rows] == 0))
            for first, *rest in np.argwhere(odd & ~absent if options.skip_nan else odd)[:1]:
                place = (rows.start + first, *rest)
                if np.isnan(values[place]):
                    at_prior = np.broadcast_to(betas, values.shape)[place] == 0
                    zero = f"If it stands for zero likelihood, write {sign * np.inf}. If not, "
                    raise InputError(
                        f"the {name} at {where(*place)} is NaN or blank. "
                        + (zero + how_to_skip("mend") if at_prior else how_to_skip())
                    )
                raise InputError(
                    f"the {name} at {where(*place)} is {values[place]:g}, which no sample of its "
                    "rung can have: only beta = 0 may visit a state of zero likelihood. Drop a bad "
                    f"start with {setting('burn_in')}"
                )
    return missing


def after_burn_in(steps: int, options: Options) -> slice:
    """Return the steps that are left."""
    if steps == 0:
        raise InputError("the log has no samples")
    if options.burn_in >= steps:
        raise InputError(
            f"{setting('burn_in', options.burn_in)} leaves nothing: it counts logged steps, and "
            f"the log has {steps}"
        )
    return slice(options.burn_in, None)


def from_grid(
    values: np.ndarray,
    betas: np.ndarray,
    steps: np.ndarray | None,
    sign: float,
    options: Options,
    where: Where,
) -> ChainLog:
    """Sort out an array of steps × rungs × chains, with βs that broadcast against it.

    A fixed ladder with its steps in order is not copied.
    """
    if len(blank := unwritten_steps(values, betas)):
        rest = np.delete(np.arange(len(values)), blank)
        written = slice(len(rest)) if blank[0] == len(rest) else rest  # a slice copies nothing
        log = from_grid(
            values[written],
            betas[written] if len(betas) == len(values) else betas,
            rest if steps is None else steps[written],
            sign,
            options,
            lambda step, *others: where(rest[step], *others),
        )
        log.warnings.append(unwritten_warning(len(blank), where(blank[0], 0, 0)))
        return log
    if values.size == 0:
        raise InputError("the log has no samples")
    ladder = betas[0, :, 0]
    fixed = all((betas[rows] == ladder[:, None]).all() for rows in row_blocks(*betas.shape[:2]))
    in_order = steps is None or (np.isfinite(steps[-1]) and (steps[1:] > steps[:-1]).all())
    if not (fixed and in_order and len(set(ladder.tolist())) == len(ladder)):
        step = np.arange(len(values)) if steps is None else steps
        # Two rungs at one β, or two rows at one step, are samples that no chain tells apart.
        distinct = in_order and (np.diff(np.sort(betas, axis=1), axis=1) != 0).all()
        chain = np.arange(values.shape[2])
        return from_rows(
            np.broadcast_to(step[:, None, None], values.shape).ravel(),
            np.broadcast_to(betas, values.shape).ravel(),
            values.ravel(),
            np.broadcast_to(chain, values.shape).ravel() if distinct else None,
            sign,
            options,
            lambda row: where(*np.unravel_index(row, values.shape)),
        )
    kept = after_burn_in(len(values), options)
    skipped = count_missing(
        values[kept],
        ladder[:, None],
        sign,
        options,
        lambda step, *rest: where(step + options.burn_in, *rest),
    )
    rungs = [
        Rung(number, float(ladder[column]), values[kept, column], sign)
        for number, column in enumerate(np.argsort(ladder)[::-1])
    ]
    if skipped:
        refuse_uneven_skips(rungs, (np.isnan(rung.values) for rung in rungs))
    labels = range(len(values)) if steps is None else steps
    return ChainLog(rungs, labels[kept], values.shape[2], skipped)


def from_rows(
    step: np.ndarray,
    beta: np.ndarray,
    values: np.ndarray,
    chain: np.ndarray | None,
    sign: float,
    options: Options,
    where: Where,
) -> ChainLog:
    """Sort out one sample per row, in any order. Chains are numbered from 0, or -1 if blank."""
    unwritten = unwritten_rows(step, beta, values)
    if not unwritten.any():
        step = steps_within_stones(step, beta, options.burn_in)
    placed = np.isfinite(step)
    steps = np.unique(step[placed & ~unwritten])
    steps = steps[after_burn_in(len(steps), options)]
    wanted = ~((step < steps[0]) | unwritten)
    gaps = {"beta or temperature": np.isnan(beta), "step": ~placed}
    for name, blank in (gaps if chain is None else gaps | {"chain": chain < 0}).items():
        if (blank & wanted).any() and not options.skip_nan:
            row = np.argmax(blank & wanted)
            raise InputError(f"the {name} at {where(row)} is NaN or blank. {how_to_skip()}")
        placed &= ~blank
    rows = np.flatnonzero(wanted & placed).astype(np.min_scalar_type(-len(step) - 1))
    skipped = int(wanted.sum()) - len(rows)
    skipped += count_missing(values[rows], beta[rows], sign, options, lambda row: where(rows[row]))
    if not len(rows):
        raise InputError("the log has no samples that are not NaN")

    rows = rows[np.lexsort([key[rows] for key in (chain, beta, step) if key is not None])]
    ladder, moved = _final_ladder(step[rows], beta[rows])  # NaN rows still tell the rungs
    if options.burn_in:
        _refuse_lost_end(step[placed & ~unwritten], beta[placed & ~unwritten], ladder, options)
    check_rung_count(len(ladder))
    groups = _by_rung(rows, beta, ladder) if skipped else []
    absent = [np.isnan(values[group, None]) for group in groups]
    rows, warnings = _drop_repeats(
        rows[~np.isnan(values[rows])], step, beta, values, chain, options, where
    )
    if unwritten.any():
        count = len(np.unique(step[unwritten]))
        warnings.append(unwritten_warning(count, where(unwritten.argmax())))

    groups = _by_rung(rows, beta, ladder)
    rungs = [
        Rung(
            number,
            float(rung_beta),
            values[group, None],
            sign,
            steps=steps.searchsorted(step[group]),
            chains=None if chain is None else chain[group],
            drawn_at=beta[group].astype(float) if moved else None,
        )
        for number, (rung_beta, group) in enumerate(zip(ladder[::-1], groups, strict=True))
    ]
    if skipped:
        refuse_uneven_skips(rungs, absent)
    chains = 1 if chain is None else int(chain.max()) + 1
    return ChainLog(rungs, steps, chains, skipped, warnings)


def check_rung_count(count: int) -> None:
    """Refuse a ladder that is too small or too large to be one."""
    if count < 2:
        raise InputError("the log has only one rung; a ratio of Z needs samples at two betas")
    if count > MAX_RUNGS:
        raise InputError(
            f"the log has {count:,} rungs, over the limit of {MAX_RUNGS:,}. Check which column or "
            "axis holds the betas, and that the rungs of one step share its number"
        )


def repeats_warning(count: int, first: str) -> str:
    """Say that rows which were written twice count once."""
    return Code.DUPLICATES(f"{count} rows repeat others and are left out, among them {first}")


def _by_rung(rows: np.ndarray, beta: np.ndarray, ladder: np.ndarray) -> list[np.ndarray]:
    """Split rows by the nearest β of an ascending ladder, and return the coldest rung's first."""
    # Only β = 0 visits every state, so its samples stand in for no other rung, nor theirs for it.
    edges = np.where(ladder[:-1] == 0, 0, (ladder[:-1] + ladder[1:]) / 2)
    nearest = edges.searchsorted(beta[rows]).astype(np.int16)
    bounds = np.cumsum(np.bincount(nearest, minlength=len(ladder)))[:-1]
    return np.split(rows[np.argsort(nearest, kind="stable")], bounds)[::-1]


def _final_ladder(step: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, bool]:
    """From rows that are sorted by step and β, return the βs to report, and whether they moved."""
    new_cell = np.r_[True, (np.diff(step) != 0) | (np.diff(beta) != 0)]
    step, beta = step[new_cell], beta[new_cell].astype(float)
    distinct, first = np.unique(beta, return_index=True)
    last = len(beta) - 1 - np.unique(beta[::-1], return_index=True)[1]
    starts = np.flatnonzero(np.r_[True, np.diff(step) != 0])
    widths = np.diff(starts, append=len(step))
    # A fixed ladder with holes has no β that ends before another begins.
    moved = step[last].min() < step[first].max() and len(distinct) > widths.max() > 1
    if moved:
        # The very last step may have been cut short, and a late one may miss a row.
        late = np.arange(len(widths))[-(len(widths) // 10 + 2) :]
        full = late[widths[late] == widths[late].max()][-1]
        ladder = beta[starts[full] : starts[full] + widths[full]]
        # Where a few fixed βs took turns, the last of them need not reach the ends: keep them all.
        moved = len(distinct) > 3 * len(ladder) + 50 or (ladder[[0, -1]] == distinct[[0, -1]]).all()
        distinct = ladder if moved else distinct
    return distinct, bool(moved)


def _refuse_lost_end(
    step: np.ndarray, beta: np.ndarray, kept: np.ndarray, options: Options
) -> None:
    """Refuse a burn-in that takes an end off the ladder, and so changes what is estimated.

    `step` and `beta` are of the whole log. A ladder that moved is meant to lose its first βs.
    """
    if lost := [end for end in (beta.max(), beta.min()) if not kept[0] <= end <= kept[-1]]:
        order = np.lexsort([beta, step])
        if not _final_ladder(step[order], beta[order])[1]:
            raise InputError(
                f"{setting('burn_in', options.burn_in)} leaves nothing of the rung at beta = "
                f"{lost[0]:.6g}, an end of the ladder. Give a smaller one, or remove that rung's "
                "rows from the log to get the ratio of the rest"
            )


def _drop_repeats(
    rows: np.ndarray,
    step: np.ndarray,
    beta: np.ndarray,
    values: np.ndarray,
    chain: np.ndarray | None,
    options: Options,
    where: Where,
) -> tuple[np.ndarray, list[str]]:
    """Drop the sorted rows that a restart wrote twice."""
    repeat = (np.diff(step[rows]) == 0) & (np.diff(beta[rows]) == 0)
    if chain is not None:
        repeat &= np.diff(chain[rows]) == 0
    clash = repeat & (values[rows[1:]] != values[rows[:-1]])
    if clash.any() and chain is not None:
        first = clash.argmax()
        raise InputError(
            f"{where(rows[first])} and {where(rows[first + 1])} give different values for the same "
            "step, beta and chain. Remove one, or keep both with "
            + how_to_name(options.columns, "chain", "")
        )
    # Without a chain column, rows that differ are unlabelled chains, whose energies may also tie.
    if clash.any() or not repeat.any():
        return rows, []
    return rows[np.r_[True, ~repeat]], [
        repeats_warning(repeat.sum(), where(rows[repeat.argmax() + 1]))
    ]
