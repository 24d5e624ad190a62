"""The samplers of the gradient's negative phase. Each has ``negative(model, batch)``."""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.base import Reference
from logz.models.rbm.coding import Parts
from logz.models.target import Target
from logz.numerics.weights import shares
from logz.samplers.tempering import Ladder
from logz.training.objectives import Negative, ascend, contrast

_FAST_DECAY = 0.95
_RESERVOIR = 8  # times the chains
_RECYCLED = 4  # rungs; further ones seldom have a sample with any weight


class Contrastive:
    """CD-k: chains that start at the batch (Hinton 2002)."""

    def __init__(self, sweeps: int, rng: np.random.Generator) -> None:
        self.sweeps, self.rng = sweeps, rng

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Run the chains away from the batch."""
        visible = model.gibbs(batch, self.rng, self.sweeps)
        return Negative(visible, model.hidden_fields(visible))

    def state(self) -> dict[str, Any]:
        """Return nothing."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back nothing."""
        unpack(state, "the chains")


class Persistent:
    """SML, or PCD-k: chains that carry on from update to update (Younes 1999; Tieleman 2008)."""

    def __init__(
        self, reference: Reference, chains: int, sweeps: int, rng: np.random.Generator
    ) -> None:
        self.sweeps, self.rng = sweeps, rng
        self.visible = reference.draw(chains, rng)

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Run the chains on."""
        self.visible = model.gibbs(self.visible, self.rng, self.sweeps)
        return Negative(self.visible)

    def adopt(self, model: Target, states: np.ndarray) -> None:
        """Put some chains in these states."""
        self.visible[self.rng.permutation(len(self.visible))[: len(states)]] = states[
            : len(self.visible)
        ]

    def state(self) -> dict[str, Any]:
        """Return the chains."""
        return {"visible": self.visible}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        (self.visible,) = unpack(state, "the chains", "visible")


class Exchanging(Persistent):
    """Parallel trajectory tempering (Béreux et al., arXiv:2405.15376).

    The chains swap with a reservoir of samples of a checkpoint, which is the tracker's latest. The
    reservoir holds copies, since a chain among the tracker's own particles would bias log Z.
    """

    def __init__(
        self, reference: Reference, chains: int, sweeps: int, rng: np.random.Generator
    ) -> None:
        super().__init__(reference, chains, sweeps, rng)
        self.checkpoint: Target = reference.model
        self.reservoir = reference.draw(_RESERVOIR * chains, rng)

    def renew(self, checkpoint: Target, samples: np.ndarray) -> None:
        """Go on to a new checkpoint, whose samples replace as many in the reservoir."""
        self.checkpoint = checkpoint
        self.reservoir[self.rng.permutation(len(self.reservoir))[: len(samples)]] = samples

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Offer each chain a swap with a member of the reservoir, and run the chains on."""
        chosen = self.rng.permutation(len(self.reservoir))[: len(self.visible)]
        both = np.concatenate([self.visible, self.reservoir[chosen]])
        own, offered = np.split(model.log_q(both) - self.checkpoint.log_q(both), 2)
        swap = offered - own > -self.rng.standard_exponential(len(own))
        chosen = chosen[swap]
        self.visible[swap], self.reservoir[chosen] = self.reservoir[chosen], self.visible[swap]
        return super().negative(model, batch)

    def state(self) -> dict[str, Any]:
        """Return the chains, the reservoir and its checkpoint."""
        own = {"reservoir": self.reservoir, "checkpoint": self.checkpoint.parameters()}
        return super().state() | own

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        self.visible, self.reservoir, checkpoint = unpack(state, "the chains", *self.state())
        self.checkpoint = self.checkpoint.restored(checkpoint)


class FastPersistent:
    """Fast PCD: quickly decaying extra weights push the chains on (Tieleman and Hinton 2009)."""

    def __init__(self, chains: Persistent, model: Any, rate: float) -> None:
        self.chains, self.rate = chains, rate
        self.fast = model.made(Parts(*map(np.zeros_like, model.parts[:3]), *model.parts[3:]))

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Run the chains under the sum of both sets of weights, then update the fast set."""
        fast = self.fast
        both = model.made(Parts(*map(np.add, model.parts[:3], fast.parts), *model.parts[3:]))
        visible = self.chains.negative(both, batch).visible
        negative = Negative(visible, both.hidden_fields(visible), foreign=True)
        for parameter in (fast.weights, fast.visible_bias, fast.hidden_bias):
            parameter *= _FAST_DECAY
        fast.changed()
        ascend(fast, contrast(model, batch, negative), self.rate)
        return negative

    def state(self) -> dict[str, Any]:
        """Return the chains and the fast weights."""
        return {"chains": self.chains.state(), "fast": self.fast.parameters()}

    def restore(self, state: dict[str, Any]) -> None:
        """Take back what `state` gave."""
        chains, fast = unpack(state, "the chains", "chains", "fast")
        self.chains.restore(chains)
        self.fast = self.fast.restored(fast)


class Tempered(Ladder):
    """SML with parallel tempering. The trainer advances it after each update."""

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Return the cold chains, with the fields that their last sweep left."""
        return Negative(self.cold.states, self.cold.work[0])

    @property
    def visible(self) -> np.ndarray:
        """The cold chains."""
        return self.states[: self.chains]

    def adopt(self, model: Target, states: np.ndarray) -> None:
        """Put some cold chains in these states."""
        chosen, path = (
            self.rng.permutation(self.chains)[: len(states)],
            model.tempering(self.reference),
        )
        self.states[chosen] = states = states[: len(chosen)]
        self.log_q[chosen] = path.log_q(path.place(states), np.ones(len(states)))
        self.cold = path.place(self.visible)


class Recycling(Tempered):
    """The same, with what tempering throws away (Desjardins 2013, section 3.1.4)."""

    def negative(self, model: Any, batch: np.ndarray) -> Negative:
        """Return both outcomes of a swap of the two coldest rungs, and the next reweighted."""
        betas, path = self.betas[:_RECYCLED], model.tempering(self.reference)
        particles = path.place(self.states[: len(betas) * self.chains])
        # Each row's log q at β = 1 less at its own β; for the cold rows, at the second β.
        other = np.append(betas[1], betas[1:]).repeat(self.chains)
        log_q = path.log_q(particles, np.stack([np.ones_like(other), other], axis=1))
        cold, warm, *further = (log_q[:, 0] - log_q[:, 1]).reshape(len(betas), -1)
        swapped = np.exp(np.minimum(warm - cold, 0))
        # A rung counts for its effective samples but one, so not at all once its weights collapse.
        reweighted = [each * (1 / (each @ each) - 1) for each in map(shares, further)]
        weights = np.concatenate([1 - swapped, swapped, *reweighted])
        return Negative(particles.states, particles.work[0], weights / weights.sum())
