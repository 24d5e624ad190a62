"""How a mean weighs its rows: as the user says, or else as the model's run did."""

import json
import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from logz.diagnostics import InputError, option
from logz.io.files import is_logz_file, text_attribute
from logz.io.paths import expanded
from logz.io.store.folder import MODELS, RUN, SWEEP, segment_files
from logz.rows.weights import as_weights

SETTING = "sequence_weights"
NOTES = {
    "sequence": "Means use sequence weights: each row counts 1 / the rows at 80% identity.",
    "given": "Means use the weights that were given.",
}


class Weighting(NamedTuple):
    """The weights of some rows, and their kind: ``"sequence"``, ``"given"`` or ``"none"``."""

    weights: np.ndarray | None
    kind: str


def is_alignment(of: Any) -> bool:
    """Say whether some rows, or a model's `Visible`, have the same letters at all sites."""
    return isinstance(getattr(getattr(of, "units", of), "alphabet", None), str)


def chosen(asked: Any, sources: Iterable[Any]) -> bool | None:
    """Say whether to use sequence weights: as asked, or else as any run among the sources did.

    None leaves it to the rows. If two runs differ, the one with weights decides.
    """
    if asked is None:
        return max((vote for vote in map(_of_run, sources) if vote is not None), default=None)
    if not isinstance(asked, bool | np.bool_):
        raise InputError(f"{option(SETTING)} must be True or False, not {asked!r:.60}.")
    return bool(asked)


def weighting(rows: np.ndarray, of: Any, choice: bool | None, given: Any = None) -> Weighting:
    """Return any `given` weights of checked rows, or else those that the `choice` calls for.

    With no choice, they get sequence weights if `of`, the rows or a `Visible`, is an alignment.
    """
    if given is not None:
        return Weighting(as_weights(given, rows, "row_weights"), "given")
    if choice or (choice is None and is_alignment(of)):
        from logz.estimators.sequences import can_compare, sequence_weights  # slow to import

        if can_compare(rows):
            return Weighting(sequence_weights(rows), "sequence")
        message = f"{len(rows):,} rows are too many for sequence weights, so all count alike."
        warnings.warn(message, stacklevel=3)
    return Weighting(None, "none")


def _of_run(source: Any) -> bool | None:
    """Return the setting of a run, a sweep, or one of their models' files; or an estimate's."""
    if isinstance(source, str | os.PathLike):
        return _stored(expanded(source))
    if isinstance(source, xr.Dataset):
        return _among(source.attrs.get("settings"), "rank" in source)
    return getattr(source, SETTING, None) if hasattr(source, "log_z") else None


def _stored(path: Path) -> bool | None:
    """Read it from the header of a run's newest file, since opening the run verifies them all."""
    path = path.parent if path.name in MODELS else path
    for file in path / SWEEP, *reversed(segment_files(path).values()), path / RUN, path:
        if (kind := is_logz_file(file)) in ("sweep", "segment", "run"):
            with suppress(ValueError):  # the header is damaged
                if settings := text_attribute(file, "settings"):
                    return _among(settings, kind == "sweep")
    return None


def _among(text: str | None, of_sweep: bool) -> bool | None:
    settings = json.loads(text or "{}")
    # A run lists every setting, so one that lacks this is from when it was off by default.
    return settings.get(SETTING, False if settings and not of_sweep else None)
