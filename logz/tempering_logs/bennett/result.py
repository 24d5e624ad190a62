"""The entry point: read a tempering log, pool it, and label the result."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from logz.diagnostics import InputError, option
from logz.tempering_logs.bennett.allowances import is_contradicted
from logz.tempering_logs.bennett.moving import reweight
from logz.tempering_logs.bennett.pooled import Pooled, pool
from logz.tempering_logs.readers.load import read_chain_log
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.samples import ChainLog


def filter_tempering_log(
    log: str | os.PathLike | pd.DataFrame | xr.Dataset | xr.DataArray | Mapping,
    *,
    smooth: bool = False,
    own_samples: bool = False,
    **given: Any,
) -> xr.Dataset:
    """Estimate log Z from the log of any parallel-tempering run; see `logz.filter_log`.

    `own_samples` says that logz drew the samples, so that their sign and units are not in doubt.
    A misfit is then a warning, however large it is.
    """
    options = Options(**given)
    chain_log = read_chain_log(log, options)
    if options.keep_order and chain_log.ordered_by_temperature:
        raise InputError(
            f"{option('keep_order')} is for reduced potentials, such as u_kn. A log of energies "
            "always gives the coldest rung minus the hottest: leave it out"
        )
    chain_log = replace(chain_log, rungs=[reweight(rung) for rung in chain_log.rungs])
    stops = _stops(chain_log)
    final = pool(chain_log, stops[-1], options.burn_in)
    if not own_samples and is_contradicted(final.bridges, final.mixing):
        raise InputError(
            "the samples do not follow exp(-beta * energy): the mean energy changes with beta by "
            "far more or less than its variance implies. Check whether the values are energies or "
            f"log-likelihoods, their units and {option('boltzmann')}, that samples are listed "
            "under the rung that drew them, and that the chains have settled and mix"
        )
    earlier = [final if smooth else pool(chain_log, stop, options.burn_in) for stop in stops[:-1]]
    return _label(chain_log, stops, [*earlier, final], options.reference_log_z)


def _stops(log: ChainLog) -> list[int]:
    """Choose where to report: geometric spacing keeps the total work linear in the log's length."""
    total = len(log.steps)
    start = max(log.rungs[0].first_step(), log.rungs[-1].first_step(), 9)
    if log.rungs[0].potentials is not None:  # they may be known only in neighbouring states
        start = max(start, *(rung.first_step() for rung in log.rungs if len(rung.values)))
    stops = {int(total / 1.5**power) for power in range(1, 12)}
    return [*sorted(stop for stop in stops if stop > start), total]


def _label(
    log: ChainLog, stops: list[int], history: list[Pooled], reference: float | None
) -> xr.Dataset:
    final, offset = history[-1], reference or 0.0
    coldest, hottest = ("coldest", "hottest") if log.ordered_by_temperature else ("first", "last")
    top = f"log Z of the {coldest} rung, {final.rungs[0]},"
    bottom = f"the {hottest}, {final.rungs[-1]}"
    if reference is None:
        quantity, relative = f"{top} minus log Z of {bottom}", f" minus that of the {hottest} rung"
    else:
        quantity, relative = f"absolute {top} given log Z = {reference:.10g} for {bottom}", ""

    def described(dimension: str, values: Sequence | np.ndarray, long_name: str) -> xr.Variable:
        return xr.Variable(dimension, np.asarray(values), {"long_name": long_name})

    numbers = [rung.number for rung in final.rungs]
    return xr.Dataset(
        {
            "log_z": described("step", [p.log_z[0] + offset for p in history], quantity),
            "log_z_sd": described("step", [p.log_z_sd[0] for p in history], "sd of log_z"),
            "beta": described("rung", [rung.beta for rung in final.rungs], "inverse temperature"),
            "rung_log_z": described("rung", final.log_z + offset, f"log Z of the rung{relative}"),
            "rung_log_z_sd": described("rung", final.log_z_sd, "sd of rung_log_z"),
            "samples": described("rung", [m.samples for m in final.mixing], "samples used"),
            "autocorrelation_time": described(
                "rung",
                [m.time for m in final.mixing],
                "integrated autocorrelation time of the energy, in logged steps",
            ),
            "effective_sample_size": described(
                "rung", [m.effective_samples for m in final.mixing], "effective sample size"
            ),
            "overlap": described(
                "gap",
                [each.overlap for each in final.bridges],
                "overlap of the gap's rungs, from 0 to 1",
            ),
        },
        coords={
            "step": described("step", [log.steps[stop - 1] for stop in stops], "last step used"),
            "rung": described("rung", numbers, f"rung, {coldest} first"),
            "gap": described("gap", numbers[:-1], "gap between this rung and the next"),
        },
        attrs={
            "quantity": quantity,
            "skipped": log.skipped,
            "warnings": json.dumps(log.warnings + final.warnings),
        },
    )
