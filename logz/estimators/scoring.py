"""Use a trained model: the likelihood of each new row, and the comparison of two models."""

import inspect
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from logz.checks import DRAWS
from logz.diagnostics import Doubt, InputError
from logz.estimators.fixed_model import checked_budget, estimate_log_z
from logz.estimators.given import ModelLike, model_of, opened_if_unfinished
from logz.estimators.result import Estimate
from logz.estimators.weighting import NOTES, Weighting, chosen, weighting
from logz.models.families import AnyModel, family_of, visible_of
from logz.models.likelihood import likelihood_of
from logz.models.visible import Visible
from logz.rows.columns import differ, in_order
from logz.rows.weights import mean_and_error

_Z = 1.96
_OPTIONS = [*inspect.signature(estimate_log_z).parameters][2:]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two models on the same rows. Figures are in nats per row.

    Attributes
    ----------
    difference : float
        The mean log-likelihood of A less that of B. It is infinite if one model forbids some of
        the rows, and NaN if both do.
    difference_sd : float
        Its sd: `sample_sd` and `log_z_sd` together.
    sample_sd : float
        The standard error of the paired differences, in which most of the rows' spread cancels.
    log_z_sd : float
        The sd from both log Z.
    weighting : str
        Of the rows: ``"sequence"``, ``"given"`` or ``"none"``.
    verdict : str
        In words.
    warnings : list of str
        Those of either estimate.
    a, b : Estimate
    """

    difference: float
    difference_sd: float
    sample_sd: float
    log_z_sd: float
    weighting: str
    verdict: str
    warnings: list[Doubt]
    a: Estimate
    b: Estimate

    def __str__(self) -> str:
        note = [NOTES[self.weighting]] if self.weighting in NOTES else []
        return "\n".join([self.verdict, *note, *self.warnings])


def score(
    model: ModelLike,
    rows: Any,
    *,
    hidden: bool = False,
    sequence_weights: bool | None = None,
    draws: int = DRAWS,
    **options: Any,
) -> pd.DataFrame:
    """Return the log-likelihood of each row.

    Parameters
    ----------
    model : run, path, Estimate, or any model that `estimate_log_z` takes
        The log Z that comes with a run, an estimate or a saved model is used at once. Otherwise it
        is estimated, with `rows` to guide the samplers.
    rows : array_like of shape (rows, visible)
    hidden : bool
        Add the hidden units' means given each row, as ``hidden_0`` and so on. A `DBM` has those of
        mean field, from its lowest layer up.
    sequence_weights : bool, optional
        Whether the mean uses them. The default is as the model's run did, or else for an alignment.
    draws : int
        For a deep model, whose figures err low on average: see `DBN.log_q` and `DBM.log_q`.
    **options
        Those of `estimate_log_z`. With a `method`, a `budget` or a tighter `tolerance`, log Z is
        estimated even if the model has one.

    Returns
    -------
    pandas.DataFrame
        With the column ``log_likelihood``, behind a DataFrame's columns that are not units, and
        with the index of `rows`. Its ``attrs`` are ``mean``, with its ``weighting`` as in
        `Comparison`; ``log_z``; ``log_z_sd``, an error that all rows share; ``lower_bound``, which
        is true for a deep model, except a `DBM` that is small enough for an exact sum;
        ``upper_bound``, which is true if log Z is only a lower bound; and ``warnings``, which are
        given as Python warnings too. Where both would be true, the scores are neither kind of
        bound.
    """
    loaded = model_of(model := opened_if_unfinished(model))
    units = in_order(rows, (visible := visible_of(loaded)).columns, "the data")
    choice = chosen(sequence_weights, [model])
    found = estimate_for(model, units, options, model=loaded)
    checked = visible.rows(units, "the data")
    table = per_row(found, checked, hidden, draws, options.get("seed", 0))
    weights, kind = weighting(checked, visible, choice)
    mean = {"mean": likelihood_of(table["log_likelihood"], weights, 0, 0).mean, "weighting": kind}
    if isinstance(rows, pd.DataFrame):
        table.index = rows.index
        table = behind(rows.drop(columns=units.columns), table)
    elif isinstance(rows, xr.DataArray):
        table.index = rows.get_index(rows.dims[0])
    for text in found.warnings:
        warnings.warn(text, stacklevel=2)
    table.attrs = mean | {"log_z": found.log_z, "log_z_sd": found.sd, "warnings": found.warnings}
    low, high = family_of(found.model).approximates(found.model), math.isinf(found.sd)
    table.attrs |= {"lower_bound": low and not high, "upper_bound": high and not low}
    return table


def behind(ids: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with the columns that name its rows in front."""
    ids = ids.rename(columns=lambda name: f"given_{name}" if name in table else name)
    return pd.concat([ids, table], axis=1) if ids.size else table


def compare(
    a: ModelLike,
    b: ModelLike,
    rows: Any,
    row_weights: Any = None,
    *,
    sequence_weights: bool | None = None,
    draws: int = DRAWS,
    **options: Any,
) -> Comparison:
    """Say which of two models gives held-out rows the higher likelihood.

    Parameters
    ----------
    a, b : run, path, Estimate or model
        As for `score`. They must be models of the same columns.
    rows : array_like of shape (rows, visible)
        Rows that neither was trained or chosen on.
    row_weights : array_like of shape (rows,), optional
    sequence_weights : bool, optional
        Whether to use them, if there are no `row_weights`. The default is as the models' runs did,
        or else for an alignment.
    draws, **options
        As for `score`, but a `budget` applies only to a model that needs an estimate.

    Returns
    -------
    Comparison
    """
    a, b = opened_if_unfinished(a), opened_if_unfinished(b)
    check_comparable(*(models := [model_of(each) for each in (a, b)]))
    for model in models:  # refuse the rows before any sampling
        checked = (visible := visible_of(model)).rows(rows, "the data")
    weights = weighting(checked, visible, chosen(sequence_weights, (a, b)), row_weights)
    first, second = (
        estimate_for(each, rows, options, keep=True, model=model)
        for each, model in zip((a, b), models, strict=True)
    )
    seed = options.get("seed", 0)
    of_a, of_b = (log_likelihoods(each, rows, draws, seed) for each in (first, second))
    return compared(first, second, of_a, of_b, weights)


def estimate_for(
    given: ModelLike, guide: Any, options: dict[str, Any], keep: bool = False, model: Any = None
) -> Estimate:
    """Return a model's stored log Z; estimate it if there is none, or the options ask for that.

    With `keep`, a budget does not replace a stored log Z, unless that is only a lower bound. A
    caller that has already loaded what was `given` passes that `model`.
    """
    if unknown := options.keys() - _OPTIONS:
        raise InputError(
            f"There is no option {min(unknown)!r}. Those for log Z are {', '.join(_OPTIONS)}."
        )
    model = model_of(given) if model is None else model
    visible_of(model).guide(guide)
    known = given if isinstance(given, Estimate) else stored_estimate(model)
    kept = keep and known and known.sd < math.inf
    budgeted = checked_budget(options.get("budget")) and not kept
    afresh = budgeted or options.get("method", "auto") != "auto"
    if known and not afresh and known.sd <= (options.get("tolerance") or math.inf):
        return replace(known, sequence_weights=chosen(None, [given]))
    return estimate_log_z(given, guide, **options)


def log_likelihoods(found: Estimate, rows: Any, draws: int, seed: int) -> np.ndarray:
    """Return ``log q − log Z`` of each row. A deep model's bound takes so many draws."""
    rows = visible_of(found.model).rows(rows, "the data")
    log_q = family_of(found.model).log_q(found.model, rows, draws, seed)
    return np.asarray(log_q, np.float64) - found.log_z


def per_row(found: Estimate, rows: np.ndarray, hidden: bool, draws: int, seed: int) -> pd.DataFrame:
    """Return the table of `score`."""
    rows = visible_of(found.model).rows(rows, "the data")
    means = family_of(found.model).hidden_means(found.model, rows) if hidden else None
    table = pd.DataFrame(means, range(len(rows))).add_prefix("hidden_")
    table.insert(0, "log_likelihood", log_likelihoods(found, rows, draws, seed))
    return table


def check_comparable(a: AnyModel, b: AnyModel) -> None:
    """Refuse models whose likelihoods are not of the same thing."""
    one, other = visible_of(a), visible_of(b)
    alphabets = one.units.alphabet, other.units.alphabet
    if _is_real(a) != _is_real(b):
        cause = "One model gives densities of real values and the other gives probabilities"
    elif one.width != other.width:
        cause = f"A is a model of {one.width:,} columns and B of {other.width:,}"
    elif one.columns and other.columns and (names := differ(one.columns, other.columns)):
        cause = f"Only one of the models has the column {min(names)!r}"
    elif all(isinstance(each, str) for each in alphabets) and _letters(one) != _letters(other):
        cause = f"A has the alphabet {alphabets[0]} and B has {alphabets[1]}"
    else:
        return
    raise InputError(f"{cause}, so their likelihoods cannot be compared.")


def _is_real(model: AnyModel) -> bool:
    return visible_of(model).units.kind == "gaussian" and not getattr(model, "levels", None)


def _letters(visible: Visible) -> set[str]:
    return {*str(visible.units.alphabet).replace("U", "T")}


def compared(
    a: Estimate, b: Estimate, of_a: np.ndarray, of_b: np.ndarray, weighted: Weighting
) -> Comparison:
    """Compare two models by the paired differences of their rows' log-likelihoods."""
    with np.errstate(invalid="ignore"):  # where both forbid a row
        difference, sample_sd = mean_and_error(of_a - of_b, weighted.weights)
    log_z_sd = math.hypot(a.sd, b.sd)
    family = family_of(a.model)
    if same := family is family_of(b.model) and family.same(a.model, b.model):
        difference = sample_sd = log_z_sd = 0.0
    doubts = [
        Doubt(f"{text} This concerns model {name}.")
        for name, each in (("A", a), ("B", b))
        for text in each.warnings
    ]
    models = {"A": a.model, "B": b.model}
    inexact = [name for name, each in models.items() if family_of(each).approximates(each)]
    annealed = [name for name in inexact if family_of(models[name]).tracked_bound]
    bounded = [name for name in inexact if name not in annealed]
    verdict = _verdict(difference, sample_sd, log_z_sd, bool(doubts), bounded)
    for name in annealed:
        verdict += f" {name}'s likelihood is annealed, and errs low; more draws show by how much."
    if not math.isfinite(difference):
        verdict = _verdict_on_forbidden(of_a, of_b, weighted.weights) or verdict
    return Comparison(
        difference=difference,
        difference_sd=math.hypot(sample_sd, log_z_sd),
        sample_sd=sample_sd,
        log_z_sd=log_z_sd,
        weighting=weighted.kind,
        verdict="A and B are the same model." if same else verdict,
        warnings=doubts,
        a=a,
        b=b,
    )


def _verdict(gap: float, of_rows: float, of_log_z: float, warned: bool, bounded: list[str]) -> str:
    sd, (ahead, behind) = math.hypot(of_rows, of_log_z), "AB" if gap > 0 else "BA"
    margin = f"{abs(gap):.3f} ± {sd:.3f} nats per row"
    if math.isinf(of_log_z):
        return "No verdict: a log Z is only a lower bound, so that model's likelihood may be lower."
    if warned:
        return f"No verdict: {ahead} looks better by {margin}, but there is a warning."
    if abs(gap) <= _Z * sd:
        remedy = "More rows" if of_rows > of_log_z else "A smaller tolerance for log Z"
        return f"They cannot be told apart: {ahead} leads by {margin}. {remedy} would help most."
    if behind in bounded:
        return f"No verdict: {ahead} leads by {margin}, but {behind} has only a lower bound."
    return f"{ahead} is better, by {'at least ' * bool(bounded)}{margin}."


def _verdict_on_forbidden(of_a: np.ndarray, of_b: np.ndarray, weights: Any) -> str | None:
    """Return the verdict if a model gives some rows zero probability, whatever its log Z."""
    counted = True if weights is None else weights > 0
    a, b = (int((np.isneginf(each) & counted).sum()) for each in (of_a, of_b))
    if a and b:
        return f"No verdict: A forbids {a:,} of the rows, and B {b:,}. Leave those rows out."
    ahead, behind = "BA" if a else "AB"
    return f"{ahead} is better: {behind} forbids {a + b:,} of the rows." if a or b else None


def stored_estimate(model: AnyModel) -> Estimate | None:
    """Return the log Z that a model carries, if any."""
    if (known := family_of(model).known(model)) is None:
        return None
    log_z, sd, doubts = known
    return Estimate(
        log_z=log_z, sd=sd, warnings=[*map(Doubt, doubts)], model=model, method="stored"
    )
