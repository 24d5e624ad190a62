"""Bennett's estimate of every gap of a log, from all its steps pooled, with their covariance.

Bridging step by step instead would average the bias of the log of a small mean, not remove it.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from logz.diagnostics import Code
from logz.tempering_logs.bennett.bridge import Bridge, solve_bridge
from logz.tempering_logs.bennett.mixing import Mixing, measure_mixing, transient_bins
from logz.tempering_logs.bennett.series import (
    autocorrelation_time,
    bin_width,
    covariance_of_sums,
    student_widening,
    variance_of_sum,
)
from logz.tempering_logs.readers.hints import setting
from logz.tempering_logs.readers.samples import ChainLog, Rung

# A log that covers fewer autocorrelation times than this cannot measure them.
MIN_SPANS = 10
# A gap needs this many independent samples that could belong to either rung.
MIN_SHARED = 5


class Pooled(NamedTuple):
    """What a log says up to some step; `log_z` is each rung's, less the hottest rung's."""

    rungs: list[Rung]
    log_z: np.ndarray
    log_z_sd: np.ndarray
    overlap: np.ndarray
    mixing: list[Mixing]
    warnings: list[str]


@np.errstate(over="ignore")  # Energies such as 1e308 stand for infinity at β = 0.
def pool(log: ChainLog, stop: int) -> Pooled:
    """Estimate log Z from the first `stop` steps, bridging over rungs that have no samples."""
    rungs = [rung for rung in log.rungs if rung.first_step() < stop]
    bridges = [solve_bridge(cold, hot, stop, log.chains) for cold, hot in pairwise(rungs)]
    mixing = [
        measure_mixing(rung, neighbour, stop)
        for rung, neighbour in zip(rungs, [rungs[1], *rungs[:-1]], strict=True)
    ]
    errors = np.array([bridge.by_bin for bridge in bridges])
    time = max(autocorrelation_time(errors.sum(axis=0)), *(rung.bin_time for rung in mixing))
    profile = np.sum([bridge.profile for bridge in bridges], axis=0) + 1e-100
    share = profile.mean() ** 2 / np.mean(profile**2)
    covariance, freedom = covariance_of_sums(errors, time, share)
    # A drift too faint to see in any one rung shows in the total, if all are sampled throughout.
    drift = transient_bins(errors.sum(axis=0), profile / profile.mean()) if share > 0.9 else 0

    warnings: list[str] = []
    covariance = _allow_for_chains(covariance, freedom, bridges, warnings)
    covariance += _allow_for_transient(rungs, mixing, drift * bin_width(stop), errors, warnings)
    doubt = np.maximum(
        _doubt_gaps(rungs, bridges, warnings), _doubt_rungs(rungs, mixing, bridges, warnings)
    )
    doubt = np.maximum(doubt, _doubt_skips(rungs, warnings))
    # Equal weights have no variance, but a state that was never seen may still hold 1 / n.
    samples = np.array([rung.samples for rung in mixing], float)
    unseen = 1 / np.minimum(samples[1:], samples[:-1])
    # Whatever spoils one gap tends to spoil the others in the same direction.
    covariance += np.outer(doubt, doubt) + np.diag(unseen**2 + 1e-4 * doubt**2)

    below = np.triu(np.ones((len(rungs), len(bridges))))  # the gaps from each rung to the hottest
    log_z = below @ [bridge.log_ratio for bridge in bridges]
    sd = np.sqrt(np.maximum((below @ covariance @ below.T).diagonal(), 0))
    overlap = np.array([bridge.overlap for bridge in bridges])
    return Pooled(rungs, log_z, sd, overlap, mixing, warnings)


def _wide(bridge: Bridge) -> float:
    """Return an sd whose 95% interval holds the bounds that need no overlap; at least 1 nat."""
    return max(1.0, bridge.reach / 1.96)


def _allow_for_chains(
    covariance: np.ndarray, freedom: float, bridges: list[Bridge], warnings: list[str]
) -> np.ndarray:
    """Widen for the degrees of freedom, and for chains that each sit steadily in their own mode."""
    widened = covariance * student_widening(freedom)
    errors = np.array([bridge.by_chain for bridge in bridges])
    if (others := errors.any(axis=0).sum() - 1) < 1:
        return widened
    between = errors @ errors.T * (others + 1) / others
    if between.sum() <= max(3.0, special.fdtri(others, freedom, 0.9995)) * covariance.sum() + 1e-12:
        return widened
    warnings.append(
        Code.CHAINS_DISAGREE(
            "the chains differ far more than each varies in time, so they have not "
            "mixed; the error bar comes from their spread. Run longer, or add hotter rungs"
        )
    )
    return widened + between * student_widening(others)


def _allow_for_transient(
    rungs: list[Rung], mixing: list[Mixing], drift: int, errors: np.ndarray, warnings: list[str]
) -> np.ndarray | float:
    """Return, as a covariance, the shift that dropping the first half of the log would make."""
    if not (steps := max(drift, *(rung.transient for rung in mixing))):
        return 0.0
    unsettled = [rung for rung, found in zip(rungs, mixing, strict=True) if found.transient]
    warnings.append(
        Code.TRANSIENT(
            f"the energy of {_name(unsettled or rungs)} starts far from where it settles; "
            f"drop about {steps} more steps with {setting('burn_in')}"
        )
    )
    shift = 2 * errors[:, errors.shape[1] // 2 :].sum(axis=1)
    return np.outer(shift, shift)


def _doubt_gaps(rungs: list[Rung], bridges: list[Bridge], warnings: list[str]) -> np.ndarray:
    """Return an added sd for each gap whose samples lack overlap, or contradict their densities."""
    pairs = [f"rungs {cold} and {hot}" for cold, hot in pairwise(rungs)]
    doubt, testable = np.zeros(len(bridges)), []
    for gap, bridge in enumerate(bridges):
        time = autocorrelation_time(bridge.by_bin)
        if bridge.overlap < 0.2 and bridge.shared < MIN_SHARED * time:
            warnings.append(
                Code.NO_OVERLAP(
                    f"{pairs[gap]} have almost no samples in common (overlap "
                    f"{bridge.overlap:.2g}), so their ratio is a guess; add rungs between them"
                )
            )
            doubt[gap] = _wide(bridge)
        elif min(bridge.shared, len(bridge.by_bin) / 2) > MIN_SPANS * time:
            testable.append(gap)
    # Wrong units spoil every gap alike, which shows soonest in the sum.
    if testable and _misfits([bridges[gap] for gap in testable]):
        spoilt = list(range(len(bridges)))
    else:
        spoilt = [gap for gap in testable if _misfits([bridges[gap]])]
    for gap in spoilt:
        doubt[gap] = max(_wide(bridges[gap]), 1.5 * abs(bridges[gap].log_ratio))
    if spoilt:
        worst = max(spoilt, key=lambda gap: abs(bridges[gap].misfit))
        warnings.append(
            Code.MISMATCH(
                f"the samples do not follow exp(-beta * energy), least of all at "
                f"{pairs[worst]}, so log Z may be far off. Check the energy's sign and units, "
                f"{setting('boltzmann')}, that samples are listed under the rung that drew them, "
                "and that the run has settled"
            )
        )
    return doubt


def _misfits(bridges: list[Bridge]) -> bool:
    """Say whether the gaps' misfit is both beyond chance and large enough to matter."""
    noise = np.sqrt(variance_of_sum(np.sum([bridge.misfit_by_bin for bridge in bridges], axis=0)))
    scale = sum(bridge.misfit_scale for bridge in bridges)
    return abs(sum(bridge.misfit for bridge in bridges)) > max(6 * noise, 0.15 * scale)


def _doubt_rungs(
    rungs: list[Rung], mixing: list[Mixing], bridges: list[Bridge], warnings: list[str]
) -> np.ndarray:
    """Return an added sd for each gap next to a rung with too few independent samples."""
    total = np.sum([bridge.by_bin for bridge in bridges], axis=0)
    # Swaps can make each rung look quick while the ladder as a whole is slow.
    spans = np.minimum([rung.spans for rung in mixing], len(total) / autocorrelation_time(total))
    short, heavy = spans < MIN_SPANS, np.array([rung.heavy_tails for rung in mixing])
    if short.any():
        warnings.append(
            Code.TOO_SHORT(
                f"the samples of {_name([rungs[i] for i in np.flatnonzero(short)])} span as "
                f"few as {spans.min():.2g} autocorrelation times, too few for a sound error bar; "
                "run for at least 50"
            )
        )
    if heavy.any():
        warnings.append(
            Code.HEAVY_TAILS(
                f"a few samples from earlier betas carry most of the weight of "
                f"{_name([rungs[i] for i in np.flatnonzero(heavy)])}; drop the steps in which the "
                f"ladder moved most with {setting('burn_in')}"
            )
        )
    weak = short | heavy
    return (weak[1:] | weak[:-1]) * np.array([_wide(bridge) for bridge in bridges])


def _doubt_skips(rungs: list[Rung], warnings: list[str]) -> np.ndarray:
    """Return an added sd for each gap, if some rungs lost more samples than chance allows.

    Then the lost states are likely of one kind, and a rung that lost a share f of them has its Z
    too low by the factor 1 − f.
    """
    lost, drawn = np.transpose([rung.holes for rung in rungs])
    if not lost.any():
        return np.zeros(len(rungs) - 1)
    chance = special.bdtrc(lost - 1, int(lost.sum()), drawn / drawn.sum())  # of losing as many
    if chance.min() * len(rungs) > 0.01:
        return np.zeros(len(rungs) - 1)
    share = lost / np.maximum(drawn, 1)
    warnings.append(
        Code.UNEVEN_SKIPS(
            f"the skipped samples are not random: they are {share.max():.1%} of rung "
            f"{rungs[share.argmax()]} and {share.min():.1%} of rung {rungs[share.argmin()]}, so "
            "log Z may be biased. If NaN stands for zero likelihood, write a log-likelihood of "
            "-inf, or an energy of inf. If a rung was just logged less often, use a long table "
            "without the blank rows"
        )
    )
    return np.abs(np.diff(np.log1p(-share)))


def _name(rungs: list[Rung]) -> str:
    more = f" and {len(rungs) - 3} more" if rungs[3:] else ""
    return ("rungs " if rungs[1:] else "rung ") + ", ".join(map(str, rungs[:3])) + more
