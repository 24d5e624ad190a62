"""The model, the sampler and the observer that the documentation has its readers write."""

import numpy as np
from scipy.special import logsumexp
from test_docs import ROOT, examples
from tiny_models import states


def _defined(page):
    names = {"__name__": "__main__"}  # as in a script, so that Dask can pickle its classes
    exec(next(examples(ROOT / "docs" / page))[1], names)
    return names


Ising = _defined("own-model.md")["Ising"]
Annealer, AnnealerObserver = map(_defined("samplers.md").get, ["Annealer", "AnnealerObserver"])


def random_ising(spins, scale=0.4, seed=0):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.normal(0, scale, (spins, spins)), 1)
    return Ising(upper + upper.T, rng.normal(0, scale, spins))


def ising_log_z(model):
    return logsumexp(model.log_q(2.0 * states(len(model.fields)) - 1))
