"""The narrow interface to the compiled CPU kernels.

``tests/reference_kernels.py`` states the meaning of each name in plain NumPy. States are uint8,
fields and parameters float32, and sums that reach log Z float64. The `rng` passed in is the only
random state, and no result depends on the number of threads.
"""

from logz.kernels.functions import (
    add_outer,
    bernoulli,
    column_sums,
    dot_rows,
    sigmoid,
    softplus_sums,
    step,
)
from logz.kernels.machine import Machine
from logz.kernels.potts import categorical, log_sum_exps, softmax

__all__ = [
    "Machine",
    "add_outer",
    "bernoulli",
    "categorical",
    "column_sums",
    "dot_rows",
    "log_sum_exps",
    "sigmoid",
    "softmax",
    "softplus_sums",
    "step",
]
