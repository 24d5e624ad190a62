"""The HDF5 files of RestrictedBoltzmannMachines.jl, whose axes h5py sees in reverse."""

import math

from logz.diagnostics import InputError
from logz.io.parsing.stored import Arrays, Stored, read_array, read_text

_VERSION = "rbm_hdf5_file_format_version"
_EXPECTED = {
    _VERSION: "1.0.0",
    "rbm_type": "RBM",
    "visible_type": "Binary",
    "hidden_type": "Binary",
}


def is_julia(arrays: Arrays) -> bool:
    """Say whether a file has that package's layout."""
    return {_VERSION, "weights", "visible_par", "hidden_par"} <= arrays.keys()


def from_julia(arrays: Arrays) -> Arrays:
    """Give the parameters names that fix their axes, and flatten layers of several dimensions."""
    for key, expected in _EXPECTED.items():
        if key in arrays and (found := "".join(read_text(arrays[key], key))) != expected:
            raise InputError(
                f"its {key} is {found}, but of RestrictedBoltzmannMachines.jl's files logz reads "
                f"only those with {expected}."
            )
    weights, visible, hidden = (
        arrays[key].shape for key in ("weights", "visible_par", "hidden_par")
    )
    if visible[-1:] != (1,) or hidden[-1:] != (1,) or weights != hidden[:-1] + visible[:-1]:
        raise InputError(
            f"weights {weights}, visible_par {visible} and hidden_par {hidden} are not the shapes "
            "of a binary RBM of RestrictedBoltzmannMachines.jl."
        )
    rest = Arrays(arrays.format, arrays, arrays.attrs)

    def reshaped(key: str, *shape: int) -> Stored:
        stored = rest.pop(key)
        return Stored(shape, stored.dtype, lambda: read_array(stored, key).reshape(shape))

    rest["hidvis"] = reshaped("weights", math.prod(hidden), math.prod(visible))
    rest["visible_bias"] = reshaped("visible_par", math.prod(visible))
    rest["hidden_bias"] = reshaped("hidden_par", math.prod(hidden))
    return rest
