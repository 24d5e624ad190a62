"""The sampler that runs a ladder of its own."""

from typing import Any

from logz.models.backend import Backend
from logz.samplers.base import Context, Sampler
from logz.sampling.ladder import DIAGNOSTICS, Ladder


class Tempering(Sampler):
    """A private ladder, for a trainer that has none to lend."""

    kind = "ladder"
    fields = {
        "beta": DIAGNOSTICS["beta"],
        "id": ("rung", "number that a rung keeps when others are added"),
        "to_colder": ("rung chain", "log q of a sample at the next colder rung, less at its own"),
        "to_hotter": ("rung chain", "log q of a sample at the next hotter rung, less at its own"),
        "from_previous": ("rung chain", "change in log q of the previous step's sample"),
        "reference_log_z": ("", "exact log Z of the reference"),
    }

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def start(self, context: Context) -> None:
        """Wait for the first step, at which the chains are drawn and burnt in."""
        self.reference, self.rng = context.reference, context.rng
        self.ladder: Ladder | None = None

    def step(self, context: Context) -> dict[str, Any]:
        """Adapt, sweep and swap."""
        if not self.ladder:
            self.ladder = Ladder(self.backend, self.reference, self.rng)
            self.ladder.burn_in(context.live)
        return self.ladder.advance(context.live)

    def state(self) -> dict[str, Any]:
        return {"ladder": self.ladder and self.ladder.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.ladder = Ladder(self.backend, self.reference, self.rng)
        self.ladder.restore(state["ladder"])
