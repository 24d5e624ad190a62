"""The narrow interface to the compiled CPU kernels, which another back end would have to match.

``tests/reference_kernels.py`` states the meaning of each name in plain NumPy. States are uint8,
fields and parameters float32, and sums that reach log Z float64. The `rng` passed in is the only
random state, and no result depends on the number of threads.
"""

from logz.models.rbm.kernels.functions import (
    add_outer,
    bernoulli,
    column_sums,
    dot_rows,
    sigmoid,
    softplus_sums,
    step,
)
from logz.models.rbm.kernels.machine import Machine

__all__ = [
    "Machine",
    "add_outer",
    "bernoulli",
    "column_sums",
    "dot_rows",
    "sigmoid",
    "softplus_sums",
    "step",
]
