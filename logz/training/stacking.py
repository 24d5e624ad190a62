"""Train one more layer of a deep belief net, and track the bound on the whole net's likelihood."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from logz.checks import whole
from logz.diagnostics import InputError, option, passing, worded
from logz.estimators.given import ModelLike, model_of, opened_if_run
from logz.io.disk import leftovers
from logz.io.files import PathLike
from logz.io.models import load_model, save_model
from logz.io.models.nets import TOP
from logz.io.paths import expanded
from logz.io.store.folder import MODEL
from logz.models.dbn.model import DBN, Directed, kind_above
from logz.models.rbm.model import RBM, as_rbm, units_of, visible_rows
from logz.models.rbm.training.start import INITIAL_SD
from logz.observers.entries import SUFFIX
from logz.rows.weights import Weights, mean_and_error
from logz.settings import Settings
from logz.training import recipe, resuming
from logz.training.batches import Shuffled
from logz.training.loop import train

_JUDGED = 10_000  # draws above the held-out rows, on which the bound is tracked
_OWN = "visible", "test", "test_weights"


def stack(
    run: ModelLike,
    rows: Any,
    valid: Any = None,
    *,
    out: PathLike | None = None,
    resume: bool = False,
    row_weights: Any = None,
    valid_weights: Any = None,
    **options: Any,
) -> DBN:
    """Train a further RBM on the hidden units of a model, and return the deep belief net.

    The new layer sees fresh draws of those units in every batch. If it is wide enough, it starts as
    the layer below upside down, so that the bound starts where that model's likelihood was.

    Parameters
    ----------
    run : xarray.Dataset, RBM, DBN or path
        The model to build on. A run stands for its recommended model.
    rows, valid : array_like of shape (rows, visible)
        Data of the bottom layer, as for `train`. The bound is tracked on `valid`, or on the rows
        that a tuned run holds out, which are those of `run` if it held any out, or else on the
        training rows.
    out : str or path-like, optional
        A folder for the net, as ``model.nc``, and for the top RBM's run, as ``top``.
    resume : bool
        Go on with the net in `out`.
    row_weights, valid_weights : array_like of shape (rows,), optional
    **options
        Those of `train` for the new layer, such as `n_hidden`, but no test rows.

    Returns
    -------
    DBN
        Its ``history`` has, along ``eval_step``, the one-draw ``bound`` with ``bound_sd`` from
        log Z and ``warning``, and the same of the averaged model.
    """
    below = model_of(run := opened_if_run(run))
    layers = below.layers if isinstance(below, DBN) else (as_rbm(below),)
    kind = kind_above(layers[-1])
    if name := next((name for name in _OWN if name in options), None):
        raise InputError(
            f"stack takes no {option(name)}: the layer below sets the units, and the net's "
            "likelihood method scores test rows."
        )
    if options.get("tracking", "default") is None:
        raise InputError(f"The bound needs log Z, so {option('tracking')} cannot be none.")
    folder = None if out is None else _folder(expanded(out))
    stored = resuming.stored(folder / TOP).get("settings", {}) if folder and resume else {}
    given = stored | {k: v for k, v in options.items() if k in Settings.__dataclass_fields__}
    settings = Settings.of(recipe.opening(given, options.get("observers") is not None))
    rng = np.random.default_rng([settings.seed, 9])

    first = layers[0]
    rows = visible_rows(first, rows, "the training data")
    valid = units_of(first).held_out(valid, None, first.n_visible, first.columns)[0]
    weights = Weights(row_weights, valid_weights).checked(rows, valid)
    source = _Source(Directed(layers, rows), rows, weights.rows, rng)
    judged, shares, words = valid, weights.valid, "validation"
    if valid is None:
        held = run["held_out"].values if isinstance(run, xr.Dataset) and "held_out" in run else None
        aligned = isinstance(first.alphabet, str)
        judged, shares, words = source.stand_in(settings.hold_out, aligned, held)
    if len(judged) > _JUDGED and valid is None:
        some = rng.permutation(len(judged))[:_JUDGED]
        judged, shares = judged[some], None if shares is None else shares[some]
    above, logs = source.lower.up(judged, rng, draws := max(_JUDGED // len(judged), 1))
    shares = None if shares is None else shares.repeat(draws)

    if not stored and "init" not in options:
        options["init"] = _upside_down(layers[-1], given, rng)
    if options.get("init") is None:
        options["visible"] = kind
    top = train(
        source, above, valid_weights=shares, out=folder and folder / TOP, resume=resume, **options
    )
    with top:
        net = DBN(
            [*layers, load_model(top)],
            log_z=top["best_log_z"].item(),
            log_z_sd=top["best_log_z_sd"].item(),
            warnings=json.loads(top.attrs["warnings"]),
            history=_history(top, mean_and_error(logs, shares)[0], words),
        )
    if folder:
        for leftover in leftovers(folder, MODEL):
            leftover.unlink(missing_ok=True)
        save_model(net, folder / MODEL, overwrite=True)
    return net


class _Source:
    """Draws the new layer's batches from Q(h | v). The tuning reads its length: the data's."""

    def __init__(
        self, lower: Directed, rows: np.ndarray, weights: Any, rng: np.random.Generator
    ) -> None:
        self.lower, self._kept = lower, Shuffled(rows, 1, rng)
        self._kept.weights = weights

    def stand_in(self, share: float, clustered: bool, chosen: Any) -> tuple[np.ndarray, Any, str]:
        """Hold rows out, or else use the training rows; return them, their weights and which."""
        if not (held := self._kept.hold_out(share, clustered, chosen)):
            return self._kept.rows, self._kept.weights, "training"
        warnings.warn(
            f"There are no validation rows, so {len(held.rows):,} training rows are held out from "
            f"the new layer. Give {worded('valid', '--valid')}, or {passing('hold_out', 0)}.",
            stacklevel=3,
        )
        return held.rows, held.weights, "held-out"

    def __len__(self) -> int:
        return len(self._kept.rows)

    def __call__(self, rng: np.random.Generator, count: int) -> np.ndarray:
        rows, weights = self._kept.rows, self._kept.weights
        chosen = rng.choice(
            len(rows), count, p=None if weights is None else weights / weights.sum()
        )
        return self.lower.up(rows.take(chosen, 0), rng, weigh=False)[0]


def _folder(out: Path) -> Path:
    if out.exists() and not (out / TOP).is_dir() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is in use, and not by a net. Choose another {option('out')}.")
    return out


def _upside_down(lower: RBM, given: dict[str, Any], rng: np.random.Generator) -> RBM | None:
    """Return the lower RBM transposed, plus near-idle units, if the new layer allows that."""
    n_hidden = whole(given.get("n_hidden", lower.n_visible), "n_hidden")
    kinds: Any = {"visible": lower.hidden, "hidden": lower.visible}
    two_valued = {*kinds.values()} <= {"binary", "spin"}
    if not two_valued or given.get("hidden", lower.visible) != lower.visible:
        return None
    if (more := n_hidden - lower.n_visible) < 0:
        return None
    added = rng.normal(0, INITIAL_SD, (lower.n_hidden, more))
    weights, biases = np.hstack([lower.weights.T, added]), np.append(lower.visible_bias, [0] * more)
    offset = added.sum(axis=1) / 2 * (lower.visible == "binary")  # what idle units add on average
    return RBM(weights, lower.hidden_bias - offset, biases, **kinds)


def _history(top: xr.Dataset, offset: float, words: str) -> xr.Dataset:
    """Return the bound: the top's likelihood of fixed draws, plus their mean ``log p / Q``."""
    variables, steps = {}, top["eval_step"].values
    for suffix in SUFFIX.values():
        if f"valid_likelihood{suffix}" in top:
            model, at = "averaged" if suffix else "live", top.sel(step=steps)
            meaning = f"the mean log-likelihood of the {words} rows, under the {model} model"
            bound = top[f"valid_likelihood{suffix}"] + offset
            for name, values, long_name in (
                (f"bound{suffix}", bound, f"lower bound on {meaning}"),
                (f"bound{suffix}_sd", at[f"log_z{suffix}_sd"], "its sd from log Z"),
                (f"warning{suffix}", at[f"warning{suffix}"], "1 if in doubt"),
            ):
                variables[name] = "eval_step", values.values, {"long_name": long_name}
    return xr.Dataset(variables, {"eval_step": steps})
