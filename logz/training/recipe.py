"""The settings of a tuned run that the user left out, from the sizes of the data and the model.

The constants were chosen on the validation rows of the nine data sets in docs/training.md.
"""

import math
from collections.abc import Mapping
from typing import Any

from logz.models.families import family_named
from logz.models.learner import Learner
from logz.settings import Settings

# Given without a sampler, these imply apt.
_OF_APT = {"chains", "rungs", "max_rungs", "beta_rate", "swaps", "reference", "recycle"}
_BATCH, _HOLD_OUT = 256, 0.1
_RUNGS = 15  # from the uniform reference, which keeps dense modes in check, fewer hardly swap
_MOST_TEMPERED = 60_000  # weights; past this, a ladder leaves time for too few updates
_STAGE = 500  # updates, on few data
# Each doubles a stage. The first does not count if the weights are as many, for the updates' cost.
_MANY_CELLS, _MANY_ROWS = 150_000, 10_000


def opening(given: Mapping[str, Any], own_observers: bool) -> dict[str, Any]:
    """Decide whether to tune, and add the tuned defaults that do not depend on the data."""
    given = {name: each for name, each in given.items() if each is not None or name != "updates"}
    tune = given.get("tune")
    if tune is None:
        usual = given.get("tracking", "default") == "default" and not own_observers
        family = family_named(Settings.of({"model": given.get("model", Settings.model)}).model)
        tune = usual and ("updates" not in given or family.needs_tuning)
    if tune is not True:
        return given | {"tune": tune}
    chosen = {"updates": None, "batch_size": _BATCH, "hold_out": _HOLD_OUT}
    if given.get("weight_decay") is not None:
        chosen["l1"] = 0.0
    return chosen | given | {"tune": True}


def sized(settings: Settings, given: set[str], rows: int, width: int, learner: Learner) -> Settings:
    """Choose a tuned run's sampler and stage length, for data of this shape."""
    if own := learner.choices(given):
        return settings.choosing(given, **own)
    wide = learner.weight_count > _MOST_TEMPERED
    if wide and given.isdisjoint({"sampler", *_OF_APT}):
        # One chain for each row of the batch makes the sweeps that the ladder would have made.
        settings = settings.choosing(given, sampler="pcd", sweeps=math.ceil(_RUNGS / 2))
    elif settings.tempered:
        # Half a batch on each rung, since the noise of fewer chains would hold the rate down.
        rungs, chains = min(_RUNGS, settings.max_rungs), None if wide else _BATCH // 2
        settings = settings.choosing(given, reference="uniform", rungs=rungs, chains=chains)
    doublings = (rows * width > _MANY_CELLS >= learner.weight_count) + (rows > _MANY_ROWS)
    stage = settings.stage or _STAGE * 2**doublings
    return settings.choosing(
        given, stage=stage, eval_every=stage, averaging=max(stage // 2, 1), checkpoint_every=stage
    )
