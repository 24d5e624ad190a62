"""The models of other packages, as pairwise models."""

from numbers import Integral
from typing import Any

import numpy as np

from logz.diagnostics import InputError
from logz.models.pairwise.model import Pairwise


def from_dimod(given: Any) -> Pairwise | None:
    """Return dimod's BinaryQuadraticModel, whose energy is −log q; for anything else, None.

    Variables with whole numbers for labels are sorted, and others keep the model's order.
    """
    units = getattr(getattr(given, "vartype", None), "name", None)
    if units not in ("SPIN", "BINARY") or not hasattr(given, "to_numpy_vectors"):
        return None
    if not (labels := list(given.variables)):
        raise InputError("The dimod model has no variables.")
    if all(isinstance(label, Integral) for label in labels):
        labels.sort()
    columns = [str(label).strip() for label in labels]
    if len({*columns}) < len(columns):
        raise InputError("Two variables of the dimod model have labels that read the same as text.")
    fields, (first, second, couplings), offset = given.to_numpy_vectors(labels)
    return Pairwise(
        -np.asarray(couplings, float),
        -np.asarray(fields, float),
        units.lower(),
        pairs=np.stack([first, second], axis=1),
        constant=0.0 - float(offset),
        columns=None if labels == [*range(len(labels))] else columns,
    )
