"""The identity of a run: the settings, observers and data that resuming must not change."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from logz.diagnostics import InputError, option
from logz.estimators.weighting import SETTING
from logz.io.files import PathLike
from logz.io.migrations import current_run
from logz.io.models.datasets import from_dataset
from logz.io.paths import resolved
from logz.io.store.folder import CHECKPOINT, Checkpoint
from logz.models.base import Model, parameters_of
from logz.models.families import family_named
from logz.observers.base import Observer
from logz.rows.columns import Names
from logz.rows.weights import Weights
from logz.settings import Settings
from logz.tracking.presets import describe

ABSENT = "absent"


def identity(
    settings: Settings,
    observers: Sequence[Observer],
    rows: np.ndarray,
    valid: np.ndarray | None,
    init: Model | None,
    columns: Names | None,
    weights: Weights,
) -> dict[str, Any]:
    """Return the settings, observers and columns, and fingerprints of the data and first model."""
    return {
        "settings": settings.resolved(),
        "observers": describe(observers),
        "data": {
            "training data": fingerprint(rows, weights.rows),
            "validation data": fingerprint(valid, weights.valid),
        },
        "init": _of_model(init),
        "columns": columns,
    }


def stored(folder: PathLike) -> dict[str, Any]:
    """Return the identity of the run in a folder, and the positions of the rows that it held out.

    Where the data do not decide the form of the model, its last model is there too, as ``like``.
    A folder without a checkpoint gives nothing.
    """
    folder = resolved(folder)
    if not os.path.exists(folder / CHECKPOINT):
        return {}
    _, summary, state = Checkpoint.load(folder, with_state=True)
    held_out = summary["held_out"].values if "held_out" in summary else None
    if not state:
        return {}
    identity = current_run(state)["identity"]
    family = family_named(identity["settings"]["model"])
    like = from_dataset(summary, "final_") if family.fixed else None
    return identity | {"held_out": held_out, "like": like}


def continued(before: dict[str, Any], now: dict[str, Any], step: int) -> dict[str, Any]:
    """Return the identity to resume with, or refuse and name each way in which it differs."""
    if now["init"] == ABSENT:  # the first model need not be given again
        now = now | {"init": before["init"]}
    old, new = _facts(before), _facts(now)
    if old.get(SETTING) is None:  # the fingerprints alone say how its rows were weighed
        old.pop(SETTING, None)
    updates = option("updates")
    differences = [
        f"{option(name)} was {old[name]}, and is now {new[name]}"
        for name in old
        if name != "updates" and old[name] != new[name]
    ]
    if differences:
        raise InputError(
            f"Cannot resume, since {'; '.join(differences)}. Only {updates} may change."
        )
    if (new["updates"] or step) < step:
        raise InputError(f"{updates} is {new['updates']:,}, but the run has already made {step:,}.")
    return now


def _facts(identity: dict[str, Any]) -> dict[str, Any]:
    observers = ", ".join(
        each["class"] + str(each["arguments"] or "") for each in identity["observers"]
    )
    others = {"init": identity["init"], "the list of observers": f"[{observers}]"}
    return identity["settings"] | identity["data"] | others


def fingerprint(rows: np.ndarray | None, weights: np.ndarray | None, form: str = ",") -> str:
    """Return, as text, the shape and the checksum of some rows and of any weights."""
    if rows is None:
        return ABSENT
    binary = rows.dtype == np.uint8 and rows.max() <= 1
    content = _checksum(np.packbits(rows) if binary else rows)
    weighted = "" if weights is None else f", and weights with checksum {_checksum(weights)}"
    return f"{len(rows):,} × {rows.shape[1]:{form}} with checksum {content}{weighted}"


def _of_model(model: Model | None) -> str:
    if model is None:
        return ABSENT
    parameters = np.concatenate([each.ravel() for each in parameters_of(model).values()])
    return f"a model with checksum {_checksum(parameters.astype('<f4'))}"


def _checksum(content: np.ndarray) -> str:
    return hashlib.sha256(content.tobytes()).hexdigest()[:16]
