"""The HDF5 archives of the `rbms` package, which its trainer may be writing as we read.

A checkpoint is the group ``update_N/params``. The Potts models of Decelle, Navas and Seoane's
``couplings_inference`` lie directly in ``update_N``, with the states first and no ``model_type``.
"""

import re
import warnings
from collections.abc import Collection

import h5py

from logz.checks import fits
from logz.diagnostics import InputError
from logz.io.models.parameters import find_model
from logz.io.models.potts import STATE_FIRST
from logz.io.parsing.hdf5 import in_hdf5
from logz.io.parsing.stored import Arrays
from logz.models.families import family_of
from logz.models.rbm.model import RBM, kinds_in_rbms
from logz.rows.columns import ALPHABETS

# What h5py raises for an object that is missing, or that lies past the end of the file.
HDF5_ERRORS = (OSError, KeyError, RuntimeError)
_PARAMETERS = ("weight_matrix", "vbias", "hbias")


def is_archive(file: h5py.File) -> bool:
    """Say whether a file has the layout of an archive."""
    marks = {"model_type", "hyperparameters"} & set(file)
    # Before its first checkpoint, an archive has no matrix but that of its chains.
    matrices = {name for name in file if getattr(file.get(name), "ndim", 0) > 1}
    return bool(_steps(file)) or (bool(marks) and matrices <= {"parallel_chains"})


def read_archive(
    file: h5py.File, step: int | None, everything: bool, ignored: Collection[str]
) -> dict[int, RBM]:
    """Read every checkpoint, or that at `step`, or the last that is whole."""
    steps = _steps(file)
    if not steps:
        raise InputError("this rbms archive has no checkpoint yet.")
    units = _units(file, steps[0])
    if step is not None:
        if step not in steps:
            nearest = sorted(sorted(steps, key=lambda other: abs(other - step))[:3])
            raise InputError(f"it has no checkpoint at step {step}. The nearest are {nearest}.")
        return {step: _checkpoint(file, step, units, ignored)}
    try:
        last = _checkpoint(file, steps[-1], units, ignored)
    except HDF5_ERRORS:
        if len(steps) == 1:
            raise
        partial = steps.pop()
        last = _checkpoint(file, steps[-1], units, ignored)
        message = (
            f"The archive's last checkpoint, at step {partial}, is incomplete and is left out."
        )
        warnings.warn(message, stacklevel=2)
    earlier = steps[:-1] if everything else []
    fits(len(earlier) * last.weights.nbytes, f"its {len(steps):,} checkpoints")
    return {each: _checkpoint(file, each, units, ignored) for each in earlier} | {steps[-1]: last}


def _steps(file: h5py.File) -> list[int]:
    """List the updates at which checkpoints were begun."""
    return sorted(int(name[7:]) for name in file if re.fullmatch(r"update_(0|[1-9]\d*)", name))


def _units(file: h5py.File, step: int) -> dict[str, str]:
    """Return the kinds of both layers, as a model's file would state them."""
    if "model_type" in file:
        kinds = kinds_in_rbms(file["model_type"].asstr()[()])
    elif _is_flat_potts(file[f"update_{step}"]):
        kinds = "potts", "binary"
    else:
        raise InputError(
            "this rbms archive has no model_type, so its units are not known. Add that dataset: "
            "BBRBM for 0/1 units, IIRBM for ±1, or PBRBM for Potts units."
        )
    return dict(zip(("visible_type", "hidden_type"), kinds, strict=True))


def _is_flat_potts(checkpoint: h5py.Group) -> bool:
    return "params" not in checkpoint and getattr(checkpoint.get("weight_matrix"), "ndim", 0) == 3


def _checkpoint(file: h5py.File, step: int, units: dict, ignored: Collection[str]) -> RBM:
    """Read one checkpoint."""
    try:
        flat = _is_flat_potts(file[f"update_{step}"])
        group = file[f"update_{step}" if flat else f"update_{step}/params"]
        arrays = {name: in_hdf5(group[name]) for name in sorted({*_PARAMETERS, *group})}
        found = Arrays("rbms", arrays, units)
        rbm = find_model(found, ignored, not flat, STATE_FIRST if flat else None)
        return family_of(rbm).named(rbm, None, _alphabet(file, rbm))
    except InputError as error:
        raise InputError(f"at step {step}, {error}") from error
    except HDF5_ERRORS as error:
        raise OSError(f"the checkpoint at step {step} is incomplete") from error


def _alphabet(file: h5py.File, rbm: RBM) -> str | None:
    """Return the letters of a Potts model, which only newer archives state."""
    if rbm.visible != "potts" or (stored := file.get("dataset_args/alphabet")) is None:
        return None
    letters = ALPHABETS.get(name := stored.asstr()[()], name)
    return letters if len(letters) == rbm.levels else None  # its default is there for any data
