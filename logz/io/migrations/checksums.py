"""The checksum of the model behind a stored log Z, which older runs, sweeps and nets lack.

While a file's seal verifies, nothing has edited its model, so the checksum is taken as it is read.
Those formats held only RBMs.
"""

import zlib
from pathlib import Path

import numpy as np
import xarray as xr

from logz.io.disk import is_sealed

_PARAMETERS = (
    *("weights", "visible_bias", "hidden_bias"),
    *("visible_precision", "hidden_precision", "hidden_kink", "constant"),
)


def with_checksum(stored: xr.Dataset, path: Path) -> xr.Dataset:
    """Give a log Z from `path` the attribute ``of``. Without the seal, it matches no model."""
    layers = sum(f"layer{number}_weights" in stored for number in range(len(stored)))
    name, prefix = ("log_z", f"layer{layers - 1}_") if layers else ("best_log_z", "")
    if name in stored and f"{prefix}weights" in stored and "of" not in stored[name].attrs:
        stored[name].attrs["of"] = _checksum(stored, prefix) if is_sealed(path) else "unknown"
    return stored


def _checksum(stored: xr.Dataset, prefix: str) -> str:
    values = [
        stored[prefix + name].values.ravel() for name in _PARAMETERS if prefix + name in stored
    ]
    kinds = [
        str(np.asarray(stored.get(f"{prefix}{side}_type", "binary")))
        for side in ("visible", "hidden")
    ]
    content = np.concatenate(values, dtype="<f8").tobytes() + " ".join(kinds).encode()
    return f"crc32 {zlib.crc32(content):08x}"
