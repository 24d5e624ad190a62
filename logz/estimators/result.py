"""What users get back: an estimate of log Z, and the likelihood that follows from it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logz.diagnostics import Alarm
from logz.models.families import as_states


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """The mean log-likelihood of some rows, in nats per row, with both its uncertainties.

    Attributes
    ----------
    mean : float
    log_z_sd : float
        The sd that it inherits from log Z. More sampling reduces this.
    sample_sd : float
        The standard error over the rows; infinite for a single row. More rows reduce this.
    """

    mean: float
    log_z_sd: float
    sample_sd: float

    @property
    def sd(self) -> float:
        """Both uncertainties together."""
        return math.hypot(self.log_z_sd, self.sample_sd)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The log Z of one model.

    Attributes
    ----------
    log_z, sd : float
        In nats. ``log_z ± 1.96 sd`` is a 95% interval.
    warnings : list of str
        Empty when all is well. Each is ``"code: what is wrong, and what to change"``, and has that
        code as its attribute ``code``.
    model : RBM or Model
        The model that it describes.
    method : str
        ``"running"`` or ``"refined"`` from a tracker, or the method of `estimate_log_z`.
    step : int or None
        From a tracker: the model's number of updates.
    averaged : bool
        From a tracker: whether the model is the moving average, and not the live one.
    train_likelihood, valid_likelihood : float or None
        From a tracker's refinement: mean log-likelihoods, whose sd from log Z is `sd`.
    """

    log_z: float
    sd: float
    warnings: list[Alarm]
    model: Any = field(repr=False, compare=False)
    method: str
    step: int | None = None
    averaged: bool = False
    train_likelihood: float | None = None
    valid_likelihood: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "warnings", list(map(Alarm, self.warnings)))

    def __str__(self) -> str:
        places = 3 + sum(0 < self.sd < small for small in (1e-3, 1e-4))  # only exact reads ± 0
        figures = f"log Z = {self.log_z:.{places}f} ± {self.sd:.{places}f}"
        return "\n".join([figures, *self.warnings])

    def likelihood(self, rows: Any) -> Likelihood:
        """Return the mean log-likelihood of these rows under the model."""
        log_q = np.asarray(self.model.log_q(as_states(self.model, rows, "the data")), np.float64)
        error = log_q.std(ddof=1) / math.sqrt(len(log_q)) if len(log_q) > 1 else math.inf
        mean = float(log_q.mean() - self.log_z)
        return Likelihood(mean=mean, log_z_sd=self.sd, sample_sd=float(error))
