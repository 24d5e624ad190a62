"""The samplers of logz, which any observer gets by naming their kind."""

from collections.abc import Collection

import numpy as np

from logz.samplers.average import Average
from logz.samplers.base import Sampler
from logz.samplers.data import Parameters, Scores
from logz.samplers.link import Link
from logz.samplers.population import Population
from logz.samplers.probe import Probe
from logz.samplers.record import Fields
from logz.samplers.scout import Scout
from logz.samplers.tempering import Tempering

_CLASSES: tuple[type[Sampler], ...] = Tempering, Population, Probe, Link, Scout, Scores, Parameters
FIELDS: dict[str, Fields] = {cls.kind: cls.fields for cls in _CLASSES}


def built_in(kinds: Collection[str], average: Average, valid: np.ndarray | None) -> list[Sampler]:
    """Return the samplers of these kinds, and those that they build on, in the order of running."""
    samplers: list[Sampler] = [Scores(valid), Parameters(), Tempering()]
    if {Population.kind, Probe.kind, Link.kind}.isdisjoint(kinds):
        samplers.append(Scout(None, None))
    else:
        kinds, population = {*kinds, Population.kind}, Population(average)
        link = Link(population)
        scout = Scout(population, link if Link.kind in kinds else None)
        probe = Probe(population, scout if Scout.kind in kinds else None)
        samplers += [population, probe, link, scout]
    return [sampler for sampler in samplers if sampler.kind in kinds]
