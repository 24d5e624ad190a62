"""Open another program's tempering log, from a file or from memory. Nothing is unpickled."""

import os
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from logz.diagnostics import InputError
from logz.io.parsing.arrays import open_arrays
from logz.io.parsing.contents import open_contents
from logz.tempering_logs.readers.arrays import read_arrays
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.samples import ChainLog
from logz.tempering_logs.readers.tables import read_frame
from logz.tempering_logs.readers.text import read_text

_NAMELESS = (
    "has no betas. Give named arrays, as numpy.savez(path, energy=..., beta=...) saves them; "
    "log-likelihoods go under the name log_likelihood"
)


def read_chain_log(log: object, options: Options) -> ChainLog:
    """Read a path, a DataFrame, a Dataset, a named DataArray or a mapping of arrays."""
    if isinstance(log, str | os.PathLike):
        return _read_file(os.fspath(log), options)
    if isinstance(log, pd.DataFrame):
        return read_frame(log, options)
    if isinstance(log, xr.DataArray):
        if log.name is None:
            raise InputError("name the DataArray 'energy' or 'log_likelihood', with its rename()")
        log = log.to_dataset()
    if isinstance(log, np.ndarray) and log.dtype.names:
        log = {name: log[name] for name in log.dtype.names}
    if isinstance(log, Mapping):
        return read_arrays(log, options)
    if isinstance(log, np.ndarray):
        raise InputError(f"a bare array {_NAMELESS}")
    raise InputError(
        "a log is a path, a DataFrame, a Dataset or a mapping of names to arrays, "
        f"not {type(log).__name__}"
    )


def _read_file(path: str, options: Options) -> ChainLog:
    """Tell the format by the contents. No lock is taken from a running sampler."""
    with open_contents(path) as file, open_arrays(file, path) as arrays:
        if arrays is None:
            return read_text(file, path, options)
        if "" in arrays:
            raise InputError(f"{path} is a bare array, which {_NAMELESS}")
        return read_arrays(arrays, options)
