"""What makes two runs the same run."""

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

_ABSENT, _WEIGHTED = "absent", ", and weights with checksum"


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
    _, summary, state = Checkpoint.load(folder)
    held_out = summary["held_out"].values if "held_out" in summary else None
    if not state:
        return {}
    identity = current_run(state)["identity"]
    family = family_named(identity["settings"]["model"])
    like = from_dataset(summary, "final_") if family.fixed else None
    return identity | {"held_out": held_out, "like": like}


def was_weighted(identity: dict[str, Any]) -> bool:
    """Say whether a run's training rows had weights."""
    return _WEIGHTED in identity["data"]["training data"]


def continued(before: dict[str, Any], now: dict[str, Any], step: int) -> dict[str, Any]:
    """Return the identity to go on with. Refuse to be another run, naming each difference."""
    if now["init"] == _ABSENT:  # it has served its purpose, so need not be given again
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
    """Word the shape and the checksum of some rows, and of their weights if they have any."""
    if rows is None:
        return _ABSENT
    binary = rows.dtype == np.uint8 and rows.max() <= 1
    content = _checksum(np.packbits(rows) if binary else rows)
    weighted = "" if weights is None else f"{_WEIGHTED} {_checksum(weights)}"
    return f"{len(rows):,} × {rows.shape[1]:{form}} with checksum {content}{weighted}"


def _of_model(model: Model | None) -> str:
    if model is None:
        return _ABSENT
    parameters = np.concatenate([each.ravel() for each in parameters_of(model).values()])
    return f"a model with checksum {_checksum(parameters.astype('<f4'))}"


def _checksum(content: np.ndarray) -> str:
    return hashlib.sha256(content.tobytes()).hexdigest()[:16]
