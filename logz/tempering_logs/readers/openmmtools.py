"""The netCDF file of OpenMMTools' multistate samplers: replica exchange, tempering and SAMS."""

from collections.abc import Hashable, Mapping

import numpy as np

from logz.diagnostics import Code, InputError
from logz.tempering_logs.readers.options import Options
from logz.tempering_logs.readers.potentials import from_states
from logz.tempering_logs.readers.samples import ChainLog
from logz.tempering_logs.readers.values import element, load

_DIMS = ("iteration", "replica", "state")


def is_openmmtools(names: list[Hashable], found: dict[str, Hashable]) -> bool:
    """Tell its arrays by their names, and by their having no βs."""
    has_ladder = found.keys() & {"beta", "temperature"}
    return found.get("energy") == "energies" and "states" in names and not has_ladder


def read_openmmtools(arrays: Mapping, options: Options) -> ChainLog:
    """Read ``energies``, which are reduced, and ``states``, which says where each replica was."""
    energies, states = _load(arrays, "energies"), _load(arrays, "states")
    if energies.ndim != 3 or states.shape != energies.shape[:2]:
        raise InputError(
            "OpenMMTools' 'energies' are iterations × replicas × states, and its 'states' "
            f"iterations × replicas; got {energies.shape} and {states.shape}. Any other log needs "
            "a beta or a temperature"
        )
    if "neighborhoods" in arrays:  # elsewhere, the energies are zeros or out of date
        energies = np.where(_load(arrays, "neighborhoods") == 0, np.nan, energies)
    labels = range(len(states))
    if "last_iteration" in arrays:  # later ones are unfinished, and 0 is the start, not a sample
        labels = labels[1 : int(np.nansum(load(arrays, "last_iteration")[0])) + 1]
    energies, states = (each[labels.start : labels.stop] for each in (energies, states))
    for step, replica in np.argwhere(~np.isin(states, range(energies.shape[2])))[:1]:
        raise InputError(
            f"{element('states', (labels[step], replica))} is {states[step, replica]:g}, but the "
            f"states are numbered from 0 to {energies.shape[2] - 1}"
        )
    places = [np.nonzero(states == state) for state in range(energies.shape[2])]

    def where(state: int, other: int, sample: int) -> str:
        step, replica = (index[sample] for index in places[state])
        return element("energies", (labels[step], replica, other))

    drawn, steps = [energies[place].T for place in places], [place[0] for place in places]
    log = from_states(drawn, options, where, steps=steps, labels=labels)
    if "unsampled_energies" in arrays:
        log.warnings.append(
            Code.EMPTY_RUNG(
                "the unsampled states are left out, so this is the difference between the first "
                "and last sampled states. OpenMMTools' analyzer puts the unsampled ones at the ends"
            )
        )
    return log


def _load(arrays: Mapping, name: str) -> np.ndarray:
    """Load an array with its axes in OpenMMTools' order, if they have its names."""
    array, dims = load(arrays, name)
    if dims and set(dims) == set(_DIMS[: array.ndim]):
        return array.transpose([dims.index(dim) for dim in _DIMS[: array.ndim]])
    return array
