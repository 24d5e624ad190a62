"""The samplers of the gradient's negative phase."""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.backend import Backend
from logz.models.base import Model, Reference, restored
from logz.models.learner import Negative
from logz.numerics.device import beside
from logz.numerics.weights import normalised
from logz.sampling.ladder import Ladder

_RESERVOIR = 8  # times the chains
_RECYCLED = 4  # rungs; further ones seldom have a sample with any weight


class Contrastive:
    """CD-k: chains that start at the batch (Hinton 2002)."""

    def __init__(self, backend: Backend, sweeps: int, rng: np.random.Generator) -> None:
        self.backend, self.sweeps, self.rng = backend, sweeps, rng

    def negative(self, model: Model, batch: np.ndarray) -> Negative:
        """Run the chains away from the batch."""
        return Negative(self.backend.sweep(model, batch, self.rng, self.sweeps))

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        unpack(state, "the chains")


class Persistent:
    """SML, or PCD-k: chains that carry on from update to update (Younes 1999; Tieleman 2008)."""

    def __init__(
        self,
        backend: Backend,
        reference: Reference,
        chains: int,
        sweeps: int,
        rng: np.random.Generator,
    ) -> None:
        self.backend, self.sweeps, self.rng = backend, sweeps, rng
        self.current = reference.draw(chains, rng)

    def negative(self, model: Model, batch: np.ndarray) -> Negative:
        """Run the chains on."""
        self.current = self.backend.sweep(model, self.current, self.rng, self.sweeps)
        return Negative(self.current)

    def adopt(self, model: Model, states: np.ndarray) -> None:
        """Put some chains in these states."""
        chosen = self.rng.permutation(len(self.current))[: len(states)]
        self.current[chosen] = states[: len(chosen)]

    def state(self) -> dict[str, Any]:
        return {"states": self.current}

    def restore(self, state: dict[str, Any]) -> None:
        (self.current,) = unpack(state, "the chains", "states")


class TrajectoryTempering(Persistent):
    """Parallel trajectory tempering (Béreux et al., arXiv:2405.15376).

    The chains swap with a reservoir of samples of a checkpoint, which is the tracker's latest. The
    reservoir holds copies, since a chain among the tracker's own particles would bias log Z.
    """

    def __init__(
        self,
        backend: Backend,
        reference: Reference,
        chains: int,
        sweeps: int,
        rng: np.random.Generator,
        like: Model,
    ) -> None:
        super().__init__(backend, reference, chains, sweeps, rng)
        self.checkpoint = like  # the tracker replaces it before the first update
        self.reservoir = reference.draw(_RESERVOIR * chains, rng)

    def renew(self, checkpoint: Model, samples: np.ndarray) -> None:
        """Go on to a new checkpoint, whose samples replace as many in the reservoir."""
        self.checkpoint = checkpoint
        self.reservoir[self.rng.permutation(len(self.reservoir))[: len(samples)]] = samples

    def negative(self, model: Model, batch: np.ndarray) -> Negative:
        """Offer each chain a swap with a member of the reservoir, and run the chains on."""
        count = len(self.current)
        chosen, rows = self.rng.permutation(len(self.reservoir))[:count], np.arange(count)
        both = np.concatenate([self.current, self.reservoir[chosen]])
        ratios = self.backend.log_ratio(model, self.checkpoint, both)
        swap = ratios[count:] - ratios[:count] > -self.rng.standard_exponential(count)
        # By positions, since a mask would have to wait for a device. Restored states go there too.
        both, self.reservoir = beside(ratios, both), beside(ratios, self.reservoir)
        self.current = both.take(rows + count * swap, 0)
        self.reservoir[chosen] = both.take(rows + count - count * swap, 0)
        return super().negative(model, batch)

    def state(self) -> dict[str, Any]:
        own = {"reservoir": self.reservoir, "checkpoint": self.checkpoint.parameters()}
        return super().state() | own

    def restore(self, state: dict[str, Any]) -> None:
        self.current, self.reservoir, checkpoint = unpack(state, "the chains", *self.state())
        self.checkpoint = restored(self.checkpoint, checkpoint)


class Tempered(Ladder):
    """SML with parallel tempering. The trainer advances it after each update."""

    def negative(self, model: Model, batch: np.ndarray) -> Negative:
        """Return the cold chains, with what their last sweep left in the path's cache."""
        return Negative(*self.cold)

    @property
    def current(self) -> np.ndarray:
        """The cold chains."""
        return self.states[: self.chains]

    def adopt(self, model: Model, states: np.ndarray) -> None:
        """Put some cold chains in these states."""
        chosen, path = self.rng.permutation(self.chains)[: len(states)], self.path(model)
        self.states[chosen] = states = states[: len(chosen)]
        self.log_q[chosen] = path.log_q(path.place(states), np.ones(len(states)))
        self.cold = path.place(self.current)


class Recycling(Tempered):
    """The same, with what tempering throws away (Desjardins's proposal, section 3.1.4)."""

    def negative(self, model: Model, batch: np.ndarray) -> Negative:
        """Return both outcomes of a swap of the two coldest rungs, and the next reweighted."""
        betas, path = self.betas[:_RECYCLED], self.path(model)
        chains = path.place(self.states[: len(betas) * self.chains])
        # Each row's log q at β = 1 less at its own β; for the cold rows, at the second β.
        other = np.append(betas[1], betas[1:]).repeat(self.chains)
        log_q = path.log_q(chains, np.stack([np.ones_like(other), other], axis=1))
        cold, warm, *further = (log_q[:, 0] - log_q[:, 1]).reshape(len(betas), -1)
        swapped = np.exp(np.minimum(warm - cold, 0))
        # A rung counts for its effective samples but one, so not at all once its weights collapse.
        reweighted = [each * (1 / (each @ each) - 1) for each in map(normalised, further)]
        weights = np.concatenate([1 - swapped, swapped, *reweighted])
        return Negative(*chains, weights / weights.sum())
