"""An RBM as a scikit-learn estimator, whose score is the true log-likelihood."""

import json
import warnings
from typing import Any, Self

import numpy as np

from logz.diagnostics import InputError
from logz.estimators.sequences import sequence_weights
from logz.estimators.weighting import chosen
from logz.io.models import load_model
from logz.models.rbm.model import units_of
from logz.rows.columns import names_of, remembered
from logz.rows.labels import categories, positions
from logz.rows.weights import as_weights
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
        Any other arguments of `train`. A parameter above that is set replaces its entry here, and
        so does a `random_state` other than 0.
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

    Notes
    -----
    A fold of a cross-validation may lack a rare label of a Potts unit. Such a label counts as one
    that was seen once, with a warning: the row gets the likelihood that it would have with the
    column's commonest label, over that label's count in the training rows.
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
        self.sampler, self.optimizer = sampler, optimizer
        self.visible, self.hidden = visible, hidden
        self.tolerance, self.threads, self.settings = tolerance, threads, settings
        self.binarize, self.random_state = binarize, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on some rows, and audit the log Z of the best model.

        Parameters
        ----------
        X : array_like of shape (rows, visible)
        y : ignored
        sample_weight : array_like of shape (rows,), optional
            The `row_weights` of `train`. Only their ratios matter.

        Returns
        -------
        RBMEstimator
            Itself. After an error it is unfitted, whatever it was before.
        """
        try:
            self._fit(X, sample_weight)
        except BaseException:
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            raise
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return ``p(h = 1 | v)`` for each row; for real hidden units, their means."""
        check_is_fitted(self)
        return self.model_.hidden_probabilities(self._with_known_labels(X)[0])

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each row."""
        check_is_fitted(self)
        rows, log_rarity = self._with_known_labels(X)
        return self.model_.log_q(rows) - self.log_z_ - log_rarity

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood of the rows, weighted if `sample_weight` is given.

        Otherwise it has sequence weights if `settings` gave them to the fit.
        """
        scores = self.score_samples(X)
        if sample_weight is None and chosen(None, [self.run_]):
            sample_weight = sequence_weights(self._rows(X))
        return float(np.average(scores, weights=as_weights(sample_weight, scores, "sample_weight")))

    def _fit(self, X: Any, sample_weight: Any) -> None:
        rows, options = self._rows(X, reset=True), self._options()
        if options.get("tracking", "default") is None:
            raise InputError("The score needs log Z, so tracking cannot be None.")
        if options.get("model", "rbm") != "rbm":
            raise InputError("RBMEstimator fits only RBMs. For another model, use logz.train.")
        if sample_weight is not None:
            if not np.asarray(sample_weight).any():  # in the words that scikit-learn looks for
                raise InputError("Every sample_weight is zero.")
            options["row_weights"] = as_weights(sample_weight, rows, "sample_weight")
        if not isinstance(options["seed"], int | np.integer):
            options["seed"] = check_random_state(options["seed"]).randint(2**31 - 1)
        self.run_ = train(rows, **options)
        self.warnings_ = json.loads(self.run_.attrs["warnings"])
        if "best_log_z" not in self.run_:
            raise InputError(f"The fit gave no model with a log Z. {' '.join(self.warnings_)}")
        for text in self.warnings_:
            warnings.warn(text, stacklevel=3)
        self.model_ = load_model(self.run_)
        self.log_z_, self.log_z_sd_ = (self.run_[f"best_log_z{s}"].item() for s in ("", "_sd"))
        self._n_features_out = self.model_.n_hidden
        if self.model_.visible == "potts":
            states = units_of(self.model_).rows(rows, "X")
            counts = [np.bincount(column) for column in states.T]
            self._commonest = np.array([each.argmax() for each in counts], np.uint8)
            self._log_counts = np.log([each.max() for each in counts])

    def _options(self) -> dict[str, Any]:
        """Return the arguments of `train`. A parameter that is set replaces that in `settings`."""
        given = {name: each for name, each in self.get_params(False).items() if name not in _OWN}
        given = {name: each for name, each in given.items() if each is not None}
        if self.random_state != 0:
            given["seed"] = self.random_state
        # In scikit-learn, rows count alike unless they are given weights, even in an alignment.
        defaults = {"seed": 0, "chain_log": False, "sequence_weights": False}
        return defaults | (self.settings or {}) | given

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if self._options().get("visible") == "potts" or getattr(X, "alphabet", None):
            return validate_data(self, X, reset=reset, skip_check_array=True)  # logz checks labels
        rows = validate_data(self, X, reset=reset, accept_sparse="csr")
        rows = rows.toarray() if hasattr(rows, "toarray") else rows
        return remembered(rows if self.binarize is None else rows > self.binarize, names_of(X))

    def _with_known_labels(self, X: Any) -> tuple[Any, Any]:
        """Replace each label that the model lacks. Return the rows, and what each one loses."""
        rows, units = self._rows(X), units_of(self.model_)
        if units.kind != "potts":
            return rows, 0.0
        codes, labels = categories(units.labelled(rows), "X")
        if labels is None and units.alphabet is None:
            states = np.where(codes < units.states, codes.astype(int), -1)
        elif isinstance(labels, tuple) and isinstance(units.alphabet, tuple):
            sites = zip(labels, units.alphabet, codes.T, strict=False)
            states = np.column_stack([np.take(positions(*pair), column) for *pair, column in sites])
        else:
            return rows, 0.0
        if not (new := states < 0).any():
            return rows, 0.0
        row, column = np.argwhere(new)[0]
        warnings.warn(
            f"X has labels that the fit never saw, in {new.sum():,} cells; the first is in row "
            f"{row}, column {column} (counting from 0). Each counts as a label that was seen once.",
            stacklevel=3,
        )
        return np.where(new, self._commonest, states).astype(np.uint8), new @ self._log_counts

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
