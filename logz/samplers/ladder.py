"""Parallel tempering, from the model (the first rung, β = 1) to the reference (the last, β = 0).

    log q_β(v) = a·v + β (b − a)·v + Σ_j softplus(β (c + vW))_j

Swaps use this marginal, which accepts more often than the joint of `v` and `h`.
"""

from typing import Any

import numpy as np

from logz.models.rbm.kernels import Machine, bernoulli, dot_rows, softplus_sums
from logz.numerics.jit import jit
from logz.samplers.flow import Flow
from logz.samplers.reference import draw_reference, reference_log_z
from logz.samplers.swaps import SCHEDULES

LOW_SWAP_RATE = 0.4
_BURN_IN = 500  # steps between looks at the swap rate


class Ladder:
    """Tempered chains. They adapt if `beta_rate` is above 0 or `max_rungs` is above `rungs`."""

    saved = ("visible", "betas", "ids", "flow", "log_q", "cold_fields")

    def __init__(
        self,
        reference: np.ndarray,
        n_hidden: int,
        rng: np.random.Generator,
        *,
        rungs: int = 10,
        chains: int = 10,
        max_rungs: int = 50,
        beta_rate: float = 1e-3,
        swaps: str = "deo",
        sweeps: int = 1,
    ) -> None:
        self.reference, self.rng, self.chains, self.sweeps = reference, rng, chains, sweeps
        self.max_rungs, self.beta_rate, self.swaps = max_rungs, beta_rate, swaps
        self.reference_log_z = reference_log_z(reference, n_hidden)
        self.visible = draw_reference(reference, rungs * chains, rng)
        self.betas = np.linspace(1, 0, rungs)
        self.ids = np.arange(rungs, dtype=np.float32)  # a rung keeps its id when others are added
        self.flow = Flow(rungs, chains)
        self.log_q = np.full(rungs * chains, np.nan)  # less a·v, under the model last seen
        self.cold_fields = np.zeros((chains, n_hidden), np.float32)

    def advance(self, model: Machine) -> dict[str, Any]:
        """Adapt, sweep and swap under this model; return the ladder record."""
        if self.beta_rate:
            self.betas = self.betas + self.beta_rate * (
                self.flow.best_betas(self.betas) - self.betas
            )
        if self.flow.steps % _BURN_IN == _BURN_IN - 1:
            self.grow()
        return self.sweep(model)

    def sweep(self, model: Machine, memory: float | None = None) -> dict[str, Any]:
        """Sweep and swap with the βs as they are; return the ladder record."""
        shape = len(self.betas), self.chains
        around = _around(self.betas, self.chains)
        beta, shift = around[:, 1].copy(), model.visible_bias - self.reference.astype(np.float64)

        fields = model.hidden_fields(self.visible)
        forward = beta * dot_rows(self.visible, shift) + softplus_sums(fields, beta) - self.log_q
        for _ in range(self.sweeps):
            hidden = bernoulli(fields, self.rng, beta)
            self.visible = model.sample_visible(hidden, self.rng, beta, self.reference)
            fields = model.hidden_fields(self.visible)
        linear = dot_rows(self.visible, shift)
        log_q = around * linear[:, None] + softplus_sums(fields, around)
        colder, hotter = (log_q[:, ::2] - log_q[:, 1:2]).T.reshape(2, *shape)

        partner = SCHEDULES[self.swaps](shape[0], self.flow.steps, self.rng)
        if self.swaps == "ape":
            offered = self.betas[partner].repeat(self.chains)
            there = offered * linear + softplus_sums(fields, offered)
            log_q[:, 0] = log_q[:, 2] = there
        order, self.log_q = _exchange(log_q, partner, self.rng.standard_exponential(shape))
        self.visible, self.cold_fields = self.visible.take(order, 0), fields[order[: self.chains]]
        self.flow.follow(order, hotter[:-1] + colder[1:], memory)
        return {
            "beta": self.betas,
            "id": self.ids,
            "reference_log_z": self.reference_log_z,
            "to_colder": colder.astype(np.float32),
            "to_hotter": hotter.astype(np.float32),
            "from_previous": forward.reshape(shape).astype(np.float32),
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
        self.visible = np.insert(self.visible, first, self.visible[first : first + self.chains], 0)
        self.log_q = np.insert(self.log_q, first, np.full(self.chains, np.nan))
        self.flow.insert(rung)

    def burn_in(self, model: Machine) -> None:
        """Bring fresh chains to a model that is already trained."""
        if self.beta_rate:
            self.tune(model, steps=25, rounds=4)
        for _ in range(100):
            self.sweep(model)

    def tune(self, model: Machine, steps: int, rounds: int) -> list[dict[str, Any]]:
        """Adapt to a fixed model in rounds that double in length; return each one's diagnostics.

        This is offline adaptive tempering (Katzgraber et al. 2006).
        """
        history = []
        for number in range(rounds):
            for step in range(steps << number):
                # Average evenly over the round's second half, once the labels have spread.
                self.sweep(model, max(step - (steps << number) // 2, 2.0))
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

    def negative(self, model: Machine, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cold chains and their hidden fields, for the gradient."""
        return self.visible[: self.chains], self.cold_fields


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
