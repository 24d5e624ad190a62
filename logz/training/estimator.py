"""An RBM as a scikit-learn estimator, whose score is the true log-likelihood."""

import json
import warnings
from typing import Any, Self

import numpy as np

from logz.diagnostics import InputError
from logz.io.models import load_model
from logz.rows.columns import names_of, remembered
from logz.training.loop import train

try:
    from sklearn import base
    from sklearn.utils import check_random_state
    from sklearn.utils.validation import check_is_fitted, validate_data

    _BASES: Any = (
        base.ClassNamePrefixFeaturesOutMixin,
        base.TransformerMixin,
        base.DensityMixin,
        base.BaseEstimator,
    )
except ImportError:  # so that `from logz import *` works without it
    _BASES = ()

_OWN = "settings", "binarize", "random_state"  # the other parameters are those of `train`


class RBMEstimator(*_BASES):  # type: ignore[misc]
    """An RBM for ``Pipeline`` and ``GridSearchCV``, which then choose by held-out likelihood.

    It needs scikit-learn 1.6 or later.

    Parameters
    ----------
    n_hidden, updates, learning_rate, batch_size, l1, weight_decay, sampler, optimizer : optional
        As for `train`. Without `updates`, a fit tunes itself, which takes minutes.
    visible, hidden, tolerance, threads : optional
        As for `train`.
    settings : dict, optional
        Any other arguments of `train`.
    binarize : float, optional
        Values above this become 1, and the rest 0. Without it, the rows must fit the units.
    random_state : int, RandomState or None

    Attributes
    ----------
    model_ : RBM
        The recommended model.
    log_z_, log_z_sd_ : float
        Its audited log Z.
    warnings_ : list of str
        Those of the run, which `fit` gives as Python warnings too.
    run_ : xarray.Dataset
    """

    def __init__(
        self,
        n_hidden: int | None = None,
        updates: int | None = None,
        *,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        l1: float | None = None,
        weight_decay: float | None = None,
        sampler: str | None = None,
        optimizer: str | None = None,
        visible: str | None = None,
        hidden: str | None = None,
        tolerance: float | None = None,
        threads: int | None = None,
        settings: dict[str, Any] | None = None,
        binarize: float | None = None,
        random_state: Any = 0,
    ) -> None:
        if not _BASES:
            raise ImportError("RBMEstimator needs scikit-learn: pip install 'scikit-learn>=1.6'.")
        self.n_hidden, self.updates, self.learning_rate = n_hidden, updates, learning_rate
        self.batch_size, self.l1, self.weight_decay = batch_size, l1, weight_decay
        self.sampler, self.optimizer, self.visible, self.hidden = (
            sampler,
            optimizer,
            visible,
            hidden,
        )
        self.tolerance, self.threads, self.settings = tolerance, threads, settings
        self.binarize, self.random_state = binarize, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the rows of `X`, and audit the log Z of the best model. `y` is not used."""
        rows, seed = self._rows(X, reset=True), self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        given = {k: v for k, v in self.get_params().items() if v is not None and k not in _OWN}
        options: Any = {"seed": int(seed), "chain_log": False} | given | (self.settings or {})
        if options.get("tracking", "default") is None:
            raise InputError("The score needs log Z, so tracking cannot be None.")
        self.run_ = train(rows, **options)
        self.warnings_ = json.loads(self.run_.attrs["warnings"])
        if "best_log_z" not in self.run_:
            raise InputError(f"The fit gave no model with a log Z. {' '.join(self.warnings_)}")
        for text in self.warnings_:
            warnings.warn(text, stacklevel=2)
        self.model_ = load_model(self.run_)
        self.log_z_, self.log_z_sd_ = (self.run_[f"best_log_z{s}"].item() for s in ("", "_sd"))
        self._n_features_out = self.model_.n_hidden
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``p(h = 1 | v)`` for each row; for real hidden units, their means."""
        check_is_fitted(self)
        return self.model_.hidden_probabilities(self._rows(X))

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row."""
        check_is_fitted(self)
        return self.model_.log_q(self._rows(X)) - self.log_z_

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the rows. `y` is not used."""
        return float(self.score_samples(X).mean())

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if self.visible == "potts" or getattr(X, "alphabet", None):  # labels are logz's to check
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows = validate_data(self, X, reset=reset, accept_sparse="csr")
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        return remembered(rows if self.binarize is None else rows > self.binarize, names_of(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
