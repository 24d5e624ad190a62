"""Parallel tempering, from the model (the first rung, β = 1) to the reference (the last, β = 0)."""

from typing import Any

import numpy as np

from logz.checks import unpack
from logz.models.backend import Backend
from logz.models.base import Model, Reference
from logz.models.paths import Chains, TemperedPath
from logz.numerics.jit import jit
from logz.numerics.progress import swept
from logz.sampling.flow import Flow
from logz.sampling.swaps import SCHEDULES

# What `Ladder.diagnostics` gives: the dimensions and the meaning of each.
DIAGNOSTICS = {
    "beta": ("rung", "inverse temperature"),
    "f_up": ("rung", "share of the particles that last visited the coldest rung"),
    "swap_rate": ("rung", "swap acceptance with the next hotter rung"),
    "return_time": ("", "mean age of the chains, in updates"),
    "round_trips": ("", "round trips completed so far"),
    "round_trip_steps": ("", "total length of those round trips, in updates"),
}
LOW_SWAP_RATE = 0.4
_BURN_IN = 500  # steps between looks at the swap rate


class Ladder:
    """Tempered chains. They adapt if `beta_rate` is above 0 or `max_rungs` is above `rungs`.

    Two rungs swap their states x and x′ with probability ``min(1, q(x′) q′(x) / (q(x) q′(x′)))``.
    """

    def __init__(
        self,
        backend: Backend,
        reference: Reference,
        rng: np.random.Generator,
        *,
        rungs: int = 10,
        chains: int = 10,
        max_rungs: int = 50,
        beta_rate: float = 1e-3,
        swaps: str = "deo",
        sweeps: int = 1,
    ) -> None:
        self.backend, self.reference, self.rng = backend, reference, rng
        self.chains, self.sweeps = chains, sweeps
        self.max_rungs, self.beta_rate, self.swaps = max_rungs, beta_rate, swaps
        self.states = reference.draw(rungs * chains, rng)
        self.betas = np.linspace(1, 0, rungs)
        self.ids = np.arange(rungs, dtype=np.float32)  # a rung keeps its id when others are added
        self.flow = Flow(rungs, chains)
        self.log_q = np.full(rungs * chains, np.nan)  # under the model last seen
        self.cold = Chains(self.states[:chains])  # with their cache, for a gradient

    def path(self, model: Model) -> TemperedPath:
        """Return the path on which the rungs stand."""
        return self.backend.tempering(self.reference, model)

    def advance(self, model: Model) -> dict[str, Any]:
        """Adapt, sweep and swap under this model; return the ladder record."""
        if self.beta_rate:
            self.betas = self.betas + self.beta_rate * (
                self.flow.best_betas(self.betas) - self.betas
            )
        if self.flow.steps % _BURN_IN == _BURN_IN - 1:
            self.grow()
        return self.sweep(model)

    def sweep(self, model: Model, memory: float | None = None) -> dict[str, Any]:
        """Sweep and swap with the βs as they are; return the ladder record."""
        shape = len(self.betas), self.chains
        path, around = self.path(model), _around(self.betas, self.chains)
        chains, before, log_q = path.temper(self.states, around, self.rng, self.sweeps)
        steps, log_swap = _differences(log_q, before - self.log_q, *shape)

        partner = SCHEDULES[self.swaps](shape[0], self.flow.steps, self.rng)
        if self.swaps == "ape":
            offered = self.betas[partner].repeat(self.chains)
            log_q[:, 0] = log_q[:, 2] = path.log_q(chains, offered)
        order, self.log_q = _exchange(log_q, partner, self.rng.standard_exponential(shape))
        self.states = chains.states.take(order, 0)
        self.cold = chains.take(order[: self.chains])
        self.flow.follow(order, log_swap, memory)
        return {
            "beta": self.betas,
            "id": self.ids,
            "reference_log_z": self.reference.log_z,
            "to_colder": steps[0],
            "to_hotter": steps[1],
            "from_previous": steps[2],
        }

    @property
    def starved(self) -> bool:
        """Whether swaps are rare enough to call for another rung."""
        return bool(self.flow.swap_rates.mean() < LOW_SWAP_RATE)

    @property
    def capped(self) -> bool:
        """Whether it calls for another rung, but may not have one."""
        return self.starved and len(self.betas) >= self.max_rungs

    def grow(self) -> None:
        """If swaps are rare, add a rung midway across the largest step of ``f_up``."""
        if len(self.betas) >= self.max_rungs or not self.starved:
            return
        rung = int(np.argmin(np.diff(self.flow.f_up))) + 1
        first = rung * self.chains
        self.betas = np.insert(self.betas, rung, self.betas[rung - 1 : rung + 1].mean())
        self.ids = np.insert(self.ids, rung, len(self.ids))
        self.states = np.insert(self.states, first, self.states[first : first + self.chains], 0)
        self.log_q = np.insert(self.log_q, first, np.full(self.chains, np.nan))
        self.flow.insert(rung)

    def burn_in(self, model: Model) -> None:
        """Bring fresh chains to a model that is already trained."""
        if self.beta_rate:
            self.tune(model, steps=25, rounds=4)
        for _ in range(100):
            self.sweep(model)

    def tune(self, model: Model, steps: int, rounds: int) -> list[dict[str, Any]]:
        """Adapt to a fixed model in rounds that double in length; return each one's diagnostics.

        This is offline adaptive tempering (Katzgraber et al. 2006).
        """
        history = []
        for number in range(rounds):
            for step in range(steps << number):
                # Average evenly over the round's second half, once the labels have spread.
                self.sweep(model, max(step - (steps << number) // 2, 2.0))
                swept(self.chains)
            history.append(self.diagnostics())
            # Half a move: f_up is noisy, and a full one overshoots across a sharp transition.
            self.betas = 0.5 * (self.betas + self.flow.best_betas(self.betas))
            self.grow()
        return history

    def diagnostics(self) -> dict[str, Any]:
        """Return what the ladder looks like now."""
        trips, length = self.flow.trips
        return {
            "beta": self.betas,
            "f_up": self.flow.f_up,
            "swap_rate": np.append(self.flow.swap_rates, np.nan),
            "return_time": self.flow.return_time,
            "round_trips": trips,
            "round_trip_steps": length,
        }

    def state(self) -> dict[str, Any]:
        """Return the chains, the rungs and the flow."""
        return {
            "states": self.states,
            "log_q": self.log_q,
            "cold_cache": list(self.cold.cache),
            "betas": self.betas,
            "ids": self.ids,
            "flow": self.flow.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        saved = unpack(state, "the ladder", *self.state())
        self.states, self.log_q, cache, self.betas, self.ids, flow = saved
        self.cold = Chains(self.states[: self.chains], tuple(cache))
        self.flow.restore(flow)


@jit
def _around(betas: np.ndarray, chains: int) -> np.ndarray:
    """Return each chain's colder, own and hotter β. An end rung is its own neighbour."""
    rungs = len(betas)
    around = np.empty((rungs * chains, 3))
    for row in range(rungs * chains):
        for side in range(3):
            around[row, side] = betas[min(max(row // chains + side - 1, 0), rungs - 1)]
    return around


@jit
def _differences(
    log_q: np.ndarray, forward: np.ndarray, rungs: int, chains: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the record's three changes in log q, and the log acceptance of all neighbours."""
    steps, log_swap = np.empty((3, rungs, chains), np.float32), np.empty((rungs - 1, chains))
    for row in range(rungs * chains):
        rung, chain = divmod(row, chains)
        colder, hotter = log_q[row, 0] - log_q[row, 1], log_q[row, 2] - log_q[row, 1]
        steps[0, rung, chain], steps[1, rung, chain] = colder, hotter
        steps[2, rung, chain] = forward[row]
        if rung < rungs - 1:
            log_swap[rung, chain] = hotter + (log_q[row + chains, 0] - log_q[row + chains, 1])
    return steps, log_swap


@jit
def _exchange(
    log_q: np.ndarray, partner: np.ndarray, exponential: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which chain goes to each place, and its log q there."""
    rungs, chains = exponential.shape
    order, there = np.empty(rungs * chains, np.int64), np.empty(rungs * chains)
    for row in range(rungs * chains):
        order[row], there[row] = row, log_q[row, 1]
    for rung in range(rungs):
        for chain in range(chains if partner[rung] > rung else 0):
            cold, hot = rung * chains + chain, partner[rung] * chains + chain
            gain = log_q[cold, 2] + log_q[hot, 0] - log_q[cold, 1] - log_q[hot, 1]
            if gain > -exponential[rung, chain]:
                order[cold], order[hot] = hot, cold
                there[cold], there[hot] = log_q[hot, 0], log_q[cold, 2]
    return order, there
