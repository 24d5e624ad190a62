"""The parts of the estimator, and how a benchmark takes each one out."""

from unittest.mock import patch

from logz.sampling.schedule import Schedule

_SEARCH = "logz.models.rbm.search"
OF_ESTIMATOR = {
    "plain path": (f"{_SEARCH}.WideSearch.path_names", ("weight-preserving",)),
    "weight-preserving path": (f"{_SEARCH}.WideSearch.path_names", ("plain",)),
    "measured steps": ("logz.sampling.schedule.Schedule.positions", Schedule.even().positions),
    "second path's region": (
        "logz.sampling.rounds.Estimator._with_path",
        lambda _, runs, *__: runs,
    ),
    "mixture": (f"{_SEARCH}.WideSearch.mixture", lambda *_: None),
    "climbing to neighbours": (
        "logz.models.rbm.mean_field.Modes.neighbours",
        lambda self, *_: self.best(),
    ),
    "recombination": ("logz.models.rbm.mean_field.Modes.recombined", lambda self, *_: self.best()),
    "deeper search": ("logz.sampling.rounds._SEARCH", (0.04, 0.0)),
}


def without(part):
    """Return a context in which the estimator lacks this part; for None, nothing."""
    return patch(*OF_ESTIMATOR[part]) if part else patch.dict({})
