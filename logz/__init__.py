"""Track the log partition function of a Restricted Boltzmann Machine through training.

The public interface is ``logz.__all__``; every submodule is private. Names load on first use, so
that ``logz --help`` does not wait for numba, filterpy or xarray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logz.diagnostics import InputError, StoreError
from logz.version import __version__

if TYPE_CHECKING:
    from logz.analysis.curves import plot_innovations, plot_likelihood, plot_log_z
    from logz.analysis.fit import plot_fit
    from logz.analysis.images import plot_samples, plot_weights
    from logz.analysis.ranking import plot_sweep
    from logz.analysis.reading import evaluations, warnings_of
    from logz.analysis.report import report
    from logz.analysis.tempering import plot_f_up, plot_ladder, plot_return_time, plot_swap_rates
    from logz.estimators.exact import ExactObserver
    from logz.estimators.fixed_model import estimate_log_z
    from logz.estimators.ladder import tune_ladder
    from logz.estimators.result import Estimate
    from logz.estimators.samples import sample
    from logz.estimators.scoring import Comparison, compare, score
    from logz.io.data import load_data
    from logz.io.models import load_model, save_model
    from logz.io.store import open_run
    from logz.models.base import Model, Reference
    from logz.models.dbn import DBN
    from logz.models.likelihood import Likelihood
    from logz.models.rbm.model import RBM
    from logz.observers.ais import AISObserver
    from logz.observers.base import Doubt, Observer
    from logz.observers.bridge import BridgeObserver
    from logz.observers.ladder import LadderObserver
    from logz.observers.population import LinkObserver, PopulationObserver
    from logz.observers.probe import ProbeObserver
    from logz.observers.routes import GapObserver, LevelObserver, TrajectoryObserver
    from logz.observers.scout import ScoutObserver
    from logz.samplers.base import Context, Sampler
    from logz.samplers.record import Record
    from logz.statespace.model import Belief, Entry, Measurement
    from logz.sweeping.run import sweep
    from logz.tracking.offline import filter_log
    from logz.tracking.presets import default_observers
    from logz.tracking.tracker import Tracker
    from logz.training.estimator import RBMEstimator
    from logz.training.five_modes import five_modes
    from logz.training.loop import train
    from logz.training.sequences import sequence_weights, split_sequences
    from logz.training.stacking import stack

_HOMES = {
    "RBM": "models.rbm.model",
    "Model": "models.base",
    "Reference": "models.base",
    "Sampler": "samplers.base",
    "Context": "samplers.base",
    "Estimate": "estimators.result",
    "Likelihood": "models.likelihood",
    "DBN": "models.dbn",
    "Comparison": "estimators.scoring",
    "compare": "estimators.scoring",
    "score": "estimators.scoring",
    "RBMEstimator": "training.estimator",
    "evaluations": "analysis.reading",
    "warnings_of": "analysis.reading",
    "plot_fit": "analysis.fit",
    "stack": "training.stacking",
    "Tracker": "tracking.tracker",
    "train": "training.loop",
    "estimate_log_z": "estimators.fixed_model",
    "filter_log": "tracking.offline",
    "sample": "estimators.samples",
    "tune_ladder": "estimators.ladder",
    "sequence_weights": "training.sequences",
    "split_sequences": "training.sequences",
    "five_modes": "training.five_modes",
    "load_data": "io.data",
    "load_model": "io.models",
    "save_model": "io.models",
    "open_run": "io.store",
    "Observer": "observers.base",
    "Doubt": "observers.base",
    "AISObserver": "observers.ais",
    "BridgeObserver": "observers.bridge",
    "ExactObserver": "estimators.exact",
    "LadderObserver": "observers.ladder",
    "PopulationObserver": "observers.population",
    "GapObserver": "observers.routes",
    "LevelObserver": "observers.routes",
    "TrajectoryObserver": "observers.routes",
    "LinkObserver": "observers.population",
    "ProbeObserver": "observers.probe",
    "ScoutObserver": "observers.scout",
    "default_observers": "tracking.presets",
    "Record": "samplers.record",
    "Entry": "statespace.model",
    "Measurement": "statespace.model",
    "Belief": "statespace.model",
    "plot_innovations": "analysis.curves",
    "plot_likelihood": "analysis.curves",
    "plot_log_z": "analysis.curves",
    "plot_samples": "analysis.images",
    "plot_weights": "analysis.images",
    "plot_sweep": "analysis.ranking",
    "report": "analysis.report",
    "plot_f_up": "analysis.tempering",
    "plot_ladder": "analysis.tempering",
    "plot_return_time": "analysis.tempering",
    "plot_swap_rates": "analysis.tempering",
    "sweep": "sweeping.run",
}

__all__ = [
    "DBN",
    "RBM",
    "AISObserver",
    "Belief",
    "BridgeObserver",
    "Comparison",
    "Context",
    "Doubt",
    "Entry",
    "Estimate",
    "ExactObserver",
    "GapObserver",
    "InputError",
    "LadderObserver",
    "LevelObserver",
    "Likelihood",
    "LinkObserver",
    "Measurement",
    "Model",
    "Observer",
    "PopulationObserver",
    "ProbeObserver",
    "RBMEstimator",
    "Record",
    "Reference",
    "Sampler",
    "ScoutObserver",
    "StoreError",
    "Tracker",
    "TrajectoryObserver",
    "__version__",
    "compare",
    "default_observers",
    "estimate_log_z",
    "evaluations",
    "filter_log",
    "five_modes",
    "load_data",
    "load_model",
    "open_run",
    "plot_f_up",
    "plot_fit",
    "plot_innovations",
    "plot_ladder",
    "plot_likelihood",
    "plot_log_z",
    "plot_return_time",
    "plot_samples",
    "plot_swap_rates",
    "plot_sweep",
    "plot_weights",
    "report",
    "sample",
    "save_model",
    "score",
    "sequence_weights",
    "split_sequences",
    "stack",
    "sweep",
    "train",
    "tune_ladder",
    "warnings_of",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'logz' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"logz.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
