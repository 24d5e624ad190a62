"""The mean log-likelihood of some rows, with its uncertainties."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from logz.rows.weights import as_weights, mean_and_error


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """The mean log-likelihood of some rows, in nats per row, with both its uncertainties.

    Attributes
    ----------
    mean : float
        It is −inf if the model forbids one of the rows.
    log_z_sd : float
        The sd that it inherits from log Z. More sampling reduces this. If it is infinite, log Z is
        only a lower bound, and `mean` an upper bound.
    sample_sd : float
        The standard error over the rows; infinite for a single row. More rows reduce this.
    """

    mean: float
    log_z_sd: float
    sample_sd: float

    def __str__(self) -> str:
        if self.mean == -math.inf:
            return "log-likelihood = -inf"
        if math.isinf(self.log_z_sd):
            return f"log-likelihood ≤ {self.mean:.3f}"
        return f"log-likelihood = {self.mean:.3f} ± {self.sd:.3f}"

    @property
    def sd(self) -> float:
        """Both uncertainties together."""
        return math.hypot(self.log_z_sd, self.sample_sd)


def likelihood_of(log_q: Any, row_weights: Any, log_z: float, sd: float) -> Likelihood:
    """Return the likelihood of rows that have this log q."""
    log_q = np.asarray(log_q, np.float64)
    mean, error = mean_and_error(log_q, as_weights(row_weights, log_q, "row_weights"))
    if mean == -math.inf:
        warnings.warn(
            f"The model forbids {np.isneginf(log_q).sum():,} of the {len(log_q):,} rows, so their "
            "mean log-likelihood is -inf.",
            stacklevel=3,
        )
    return Likelihood(mean=mean - log_z, log_z_sd=sd, sample_sd=error)
