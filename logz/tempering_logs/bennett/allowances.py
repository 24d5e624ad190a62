"""Find the faults of a log that its fluctuations in time cannot show, and size their error.

Each function that finds a fault appends its warning to the list that it is given.
"""

from itertools import pairwise

import numpy as np
from scipy import special

from logz.diagnostics import Code
from logz.tempering_logs.bennett.bridge import Bridge
from logz.tempering_logs.bennett.mixing import Mixing
from logz.tempering_logs.bennett.series import (
    autocorrelation_time,
    student_widening,
    variance_of_sum,
)
from logz.tempering_logs.readers.hints import setting
from logz.tempering_logs.readers.samples import Rung

# A log that covers fewer autocorrelation times than this cannot measure them.
MIN_SPANS = 10
# A gap needs this many independent samples that could belong to either rung.
MIN_SHARED = 5
# Misfits, as shares of their scale. Energies that are twice too large give up to 0.5.
_NOTABLE, _GROSS = 0.15, 0.3


def for_chains(
    bridges: list[Bridge], in_time: float, freedom: float, warnings: list[str]
) -> np.ndarray | float:
    """Return the covariance between chains, if an F test finds it above the variance `in_time`."""
    errors = np.array([bridge.by_chain for bridge in bridges])
    if (others := errors.any(axis=0).sum() - 1) < 1:
        return 0.0
    between = errors @ errors.T * (others + 1) / others
    if between.sum() <= max(3.0, special.fdtri(others, freedom, 0.9995)) * in_time + 1e-12:
        return 0.0
    warnings.append(
        Code.CHAINS_DISAGREE(
            "the chains differ far more than each varies in time, so they have not "
            "mixed; the error bar comes from their spread. Run longer, or add hotter rungs"
        )
    )
    return between * student_widening(others)


def for_transient(
    rungs: list[Rung],
    mixing: list[Mixing],
    drift: int,
    errors: np.ndarray,
    burn_in: int,
    warnings: list[str],
) -> np.ndarray | float:
    """Return, as a covariance, the shift that dropping the first half of the log would make."""
    if not (steps := max(drift, *(rung.transient for rung in mixing))):
        return 0.0
    unsettled = [rung for rung, found in zip(rungs, mixing, strict=True) if found.transient]
    warnings.append(
        Code.TRANSIENT(
            f"the energy of {_name(unsettled or rungs)} starts far from where it settles, and the "
            "error bar allows for that. For a tighter one, give "
            f"{setting('burn_in', burn_in + steps)}"
        )
    )
    shift = 2 * errors[:, errors.shape[1] // 2 :].sum(axis=1)
    return np.outer(shift, shift)


def for_gaps(rungs: list[Rung], bridges: list[Bridge], warnings: list[str]) -> np.ndarray:
    """Return an added sd for each gap whose samples lack overlap, or contradict their densities."""
    pairs = [f"rungs {cold} and {hot}" for cold, hot in pairwise(rungs)]
    doubt = np.zeros(len(bridges))
    for gap, bridge in enumerate(bridges):
        if not _overlaps(bridge):
            warnings.append(
                Code.NO_OVERLAP(
                    f"{pairs[gap]} have almost no samples in common (overlap "
                    f"{bridge.overlap:.2g}), so the error bar spans the bounds on their ratio; "
                    "add rungs between them"
                )
            )
            doubt[gap] = _wide(bridge)
    testable = [gap for gap, bridge in enumerate(bridges) if _is_testable(bridge)]
    # A fault that spoils every gap alike shows soonest in the sum.
    if _misfit([bridges[gap] for gap in testable]) > _NOTABLE:
        spoilt = list(range(len(bridges)))
    else:
        spoilt = [gap for gap in testable if _misfit([bridges[gap]]) > _NOTABLE]
    for gap in spoilt:
        doubt[gap] = max(_wide(bridges[gap]), 1.5 * abs(bridges[gap].log_ratio))
    if spoilt:
        worst = max(spoilt, key=lambda gap: abs(bridges[gap].misfit))
        warnings.append(
            Code.MISMATCH(
                f"the samples depart from exp(-beta * energy), most of all at {pairs[worst]}, so "
                "the error bar is as large as the ratios in doubt. Check that the run has settled, "
                "and that samples are listed under the rung that drew them"
            )
        )
    return doubt


def for_heavy_tails(
    rungs: list[Rung], mixing: list[Mixing], bridges: list[Bridge], warnings: list[str]
) -> np.ndarray:
    """Return an added sd for each gap next to a rung whose weight rests on a few samples."""
    heavy = np.array([rung.heavy_tails for rung in mixing])
    if heavy.any():
        warnings.append(
            Code.HEAVY_TAILS(
                f"a few samples from earlier betas carry most of the weight of "
                f"{_name([rungs[i] for i in np.flatnonzero(heavy)])}; drop the steps in which the "
                f"ladder moved most with {setting('burn_in')}"
            )
        )
    return (heavy[1:] | heavy[:-1]) * np.array([_wide(bridge) for bridge in bridges])


def is_too_short(
    rungs: list[Rung], mixing: list[Mixing], total: np.ndarray, warnings: list[str]
) -> bool:
    """Say whether a rung, or the `total` error, spans too few autocorrelation times."""
    # Swaps can make each rung look quick while the ladder as a whole is slow.
    spans = np.minimum([rung.spans for rung in mixing], len(total) / autocorrelation_time(total))
    if short := [rung for rung, each in zip(rungs, spans, strict=True) if each < MIN_SPANS]:
        warnings.append(
            Code.TOO_SHORT(
                f"the samples of {_name(short)} span as few as {spans.min():.2g} autocorrelation "
                "times, so the error bar is a rough one; run for at least 50"
            )
        )
    return bool(short)


def for_short_log(bridges: list[Bridge], below: np.ndarray) -> np.ndarray:
    """Return the mean square error of each sum of gaps, without using autocorrelation times.

    At equilibrium ``var(E) = −d⟨E⟩/dβ``, so the rungs' means tell the variance σ² of the work,
    however slow the chains. Samples that are worth n independent ones show only
    ``W = σ² (1 − 1/n)`` of it, as in the diagnostic of Gelman and Rubin (1992). The ratio
    ``r = |σ² − W| / W``, pooled over the gaps, is therefore about 1/n. It grows past 1 if one chain
    stays correlated over several stones. The variance of a sum of gaps is then::

        V = min(r Σ σ², (Σ σ)²)

    where the limit is that of a single independent sample in the whole log. A chain that lags
    behind β also has the bias V / 2, by the fluctuation–dissipation relation (Jarzynski 1997).

    Parameters
    ----------
    bridges : list of Bridge
    below : ndarray of shape (rungs, gaps)
        1 for the gaps of each sum. The first sum has all that are to be pooled.
    """
    seen = np.array([bridge.work_variance for bridge in bridges])
    missing = seen * [bridge.misfit / bridge.misfit_scale for bridge in bridges]
    if not below[0].any():
        return np.zeros(len(below))
    ratio = abs(below[0] @ missing) / (below[0] @ seen)
    whole = (1 + ratio) * seen
    variance = np.minimum(ratio * below @ whole, (below @ np.sqrt(whole)) ** 2)
    return variance + (variance / 2) ** 2


def is_contradicted(bridges: list[Bridge], mixing: list[Mixing]) -> bool:
    """Say whether most of the ladder is far from its densities, as with a wrong sign or unit."""
    if tested := [bridge for bridge in bridges if _is_testable(bridge)]:
        shares = [abs(bridge.misfit) / bridge.misfit_scale for bridge in tested]
        return bool(min(_misfit(tested), np.median(shares)) > _GROSS)
    # Nearly independent samples show a wrong sign, which gives 2, even in a short log.
    quick = len(bridges[0].by_bin) >= 8 and np.median([rung.time for rung in mixing]) < 1.5
    return bool(quick) and _misfit([bridge for bridge in bridges if _overlaps(bridge)]) > 1.5


def _overlaps(bridge: Bridge) -> bool:
    return bridge.overlap >= 0.2 or bridge.shared >= MIN_SHARED * autocorrelation_time(
        bridge.by_bin
    )


def _is_testable(bridge: Bridge) -> bool:
    """Say whether a gap has enough independent samples for the noise of its misfit to be known."""
    spans = min(bridge.shared, len(bridge.by_bin) / 2) / autocorrelation_time(bridge.by_bin)
    return spans > MIN_SPANS


def _misfit(bridges: list[Bridge]) -> float:
    """Return the gaps' pooled misfit as a share of its scale, or 0 if it is within 6 sd of 0."""
    if not bridges:
        return 0.0
    misfit = abs(sum(bridge.misfit for bridge in bridges))
    noise = np.sqrt(variance_of_sum(np.sum([bridge.misfit_by_bin for bridge in bridges], axis=0)))
    return misfit / sum(bridge.misfit_scale for bridge in bridges) if misfit > 6 * noise else 0.0


def _wide(bridge: Bridge) -> float:
    """Return an sd whose 95% interval holds the bounds that need no overlap; at least 1 nat."""
    return max(1.0, bridge.reach / 1.96)


def _name(rungs: list[Rung]) -> str:
    more = f" and {len(rungs) - 3} more" if rungs[3:] else ""
    return ("rungs " if rungs[1:] else "rung ") + ", ".join(map(str, rungs[:3])) + more
