"""The settings of a tuned run that the user left out, from the shape of the data.

The constants were chosen on the validation rows of the nine data sets in docs/training.md.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from logz.settings import STAGES, Settings

# Given without a sampler or a rule, these have always been settings of apt and of momentum.
_OF_APT = {"chains", "rungs", "max_rungs", "beta_rate", "swaps", "reference", "recycle"}
_OF_MOMENTUM = {"learning_rate", "decay_after", "momentum", "centering"}
_BATCH, _HOLD_OUT = 128, 0.1
_RUNGS = 15  # from the uniform reference, which keeps dense modes in check, fewer hardly swap
_PER_VISIBLE = 1.2  # hidden units; one-hot columns spend about one each on their constraints
_PER_ROW = 0.25  # but no more, or they would learn the rows by heart
_PER_ROOT = 2.0  # hidden units for the cube root of the data's cells, if that is more
_NARROWEST, _WIDEST = 16, 800  # a wider model would get too few updates
_MOST_TEMPERED = 60_000  # weights; past this, a ladder leaves time for too few updates
_MOST_NATURAL = 3000  # units; with more, inverting their covariance would be most of the work
_STAGE_PER_ROOT, _ROUND = 4.0, 500  # updates of a stage, for the square root of the data's cells
_LONGEST = 2000  # stage; by then the averaged model has settled at any rate and penalty
_WORK = 1.2e10  # weights × share of ones × updates, at most: a quarter of an hour of one core
_OVERHEAD = 0.25  # the work that a row of zeros takes, as a share of ones


def opening(given: Mapping[str, Any], own_observers: bool) -> dict[str, Any]:
    """Return the given settings, with those that tuning chooses before it has seen the data."""
    given = {name: each for name, each in given.items() if each is not None or name != "updates"}
    tune = given.get("tune")
    if tune is None:
        usual = given.get("tracking", "default") == "default" and not own_observers
        tune = usual and "updates" not in given
    if tune is not True:
        return given | {"tune": tune}
    chosen = {"updates": None, "batch_size": _BATCH, "hold_out": _HOLD_OUT}
    if given.get("weight_decay") is not None:
        chosen["l1"] = 0.0
    return chosen | given | {"tune": True}


def sized(
    settings: Settings, given: Mapping[str, Any], shape: tuple[int, int], means: np.ndarray
) -> Settings:
    """Return the settings of a tuned run on rows of this shape, whose states have these means."""
    named = {name for name, each in given.items() if each is not None}

    def choose(**chosen: Any) -> Settings:
        return replace(settings, **{name: chosen[name] for name in chosen.keys() - named})

    (rows, sites), n_visible, cells = shape, len(means), shape[0] * shape[1]
    width = max(min(_PER_VISIBLE * sites, _PER_ROW * rows), _PER_ROOT * cells ** (1 / 3))
    settings = choose(n_hidden=min(max(16 * round(width / 16), _NARROWEST), _WIDEST))
    weights = n_visible * settings.n_hidden
    if weights > _MOST_TEMPERED and named.isdisjoint({"sampler", *_OF_APT}):
        settings = choose(sampler="ptt", sweeps=2)
    elif settings.tempered:
        settings = choose(reference="uniform", rungs=min(_RUNGS, settings.max_rungs))
    small = n_visible + settings.n_hidden <= _MOST_NATURAL
    if named.isdisjoint(_OF_MOMENTUM) and small and not settings.real:
        rule = replace(settings, optimizer="natural", weight_decay=0.0, l1=0.0)
        if rule.stiffness(settings.l1 or 0, settings.weight_decay) < 1:
            settings = choose(optimizer="natural")
    affordable = (
        _WORK / STAGES / weights / (_OVERHEAD + (1 if settings.real else float(means.mean())))
    )
    stage = min(_STAGE_PER_ROOT * math.sqrt(cells), _LONGEST, affordable)
    stage = settings.stage or _ROUND * max(round(stage / _ROUND), 1)
    return choose(
        stage=stage,
        eval_every=max(stage // 2, 1),
        averaging=max(stage // 2, 1),
        checkpoint_every=stage,
        unlearn=settings.can_unlearn,
    )
