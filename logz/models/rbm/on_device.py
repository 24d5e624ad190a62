"""An RBM on a PyTorch device, where a sweep is two launches: its random numbers, and the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock
from typing import Any, Self

import numpy as np

from logz.kernels.machine import Walked, harmless
from logz.models.layers import BINARY
from logz.models.rbm.coding import PLAIN, Coding, Parts
from logz.models.rbm.layered import Layered
from logz.numerics.device import Device, DeviceArray
from logz.numerics.progress import swept

_GRAPHS = 32  # a tracker uses about twenty, over all its sizes of population
_FEWEST_ROWS = 16  # times the breadth; fewer would be no quicker
_IN_USE = RLock()  # all threads share the chains, and the memory of their graphs


class OnDevice(Layered):
    """Binary or Potts visible units, under binary hidden ones."""

    def __init__(self, parts: Parts, coding: Coding, given: float | None, device: Device) -> None:
        self.device, self.breadth, self._short = device, device.breadth, False
        super().__init__(parts, coding, given, compiled=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.coding, self.given, self.device)

    def made(self, parts: Parts, coding: Coding = PLAIN, given: float | None = None) -> Self:
        return type(self)(parts, coding, given, self.device)

    def placed(self, states: np.ndarray) -> np.ndarray:
        """Return an array on the model's device."""
        return self.device.array(states)

    def rounded(self) -> Self:
        """Return a copy with no constant, whose weights are for reading only.

        They are rounded so that tensor cores, which keep 11 bits of a factor and 24 of a sum, take
        their products with 0/1 states exactly. If rounding would matter, it is a plain copy.
        """
        copy, weights = self.made(self.parts), self.device.tensor(self.weights)
        largest = weights.abs().sum(0).max().maximum(weights.abs().sum(1).max())
        grid = 2.0 ** (np.frexp(largest.item())[1] - 23)
        short = ((weights.double() / grid).round() * grid).half().float()
        if harmless((short - weights).square().sum().item()):
            copy.weights, copy._short = self._array(short), True
        return copy

    def gibbs(self, visible: np.ndarray, rng: np.random.Generator, sweeps: int = 1) -> np.ndarray:
        """Return the visible rows after some sweeps of block Gibbs sampling."""
        with self._chains(len(visible), weighed=False) as chains:
            chains.load(self, visible, None, rng)
            chains.betas.fill_(1)
            for _ in range(sweeps):
                chains.sweep()
                swept(len(visible))
            return self._array(chains.states(len(visible)))

    def walk(
        self, visible: np.ndarray, visible_base: Any, hidden_base: Any, betas: Any, rng: Any
    ) -> tuple[np.ndarray, Walked]:
        """Run AIS along `betas`, from these fields at β = 0."""
        count, betas = len(visible), np.asarray(betas, np.float32)
        schedule = self.device.tensor(betas)
        with self._chains(count, weighed=bool(np.ptp(betas))) as chains:
            chains.load(self, visible, (visible_base, hidden_base), rng)
            first = chains.height(float(betas[0]))
            for step in range(len(betas) - 1):
                if chains.weighed or not step:
                    chains.betas.copy_(schedule[step : step + 2])
                chains.sweep()
                swept(count)
            found = [first, chains.log_weights, chains.height(float(betas[-1]))]
            states, stacked = chains.states(count), self.device.torch.stack(found)
        return self._array(states), Walked(*np.asarray(self._array(stacked))[:, :count])

    @contextmanager
    def _chains(self, count: int, weighed: bool) -> Iterator["_Chains"]:
        """Hold room for so many. It comes in two sizes to each doubling, so graphs are few."""
        count = max(count, _FEWEST_ROWS * self.breadth)
        unit = 1 << (count.bit_length() - 2)
        shape = -(-count // unit) * unit, self.n_visible, self.n_hidden
        states = 0 if self.visible is BINARY else self.levels
        with _IN_USE, self.device.without_autocast():
            yield _chains(self.device, shape, states, weighed, self.device.unrounded(self._short))

    def _array(self, tensor: Any) -> Any:
        return DeviceArray(tensor, self.device)


class _Chains:
    """The tensors that a sweep works on in place, so that it can be recorded once and replayed.

    The fields at β are ``base + β slopes``. Rows beyond those loaded are idle chains.
    """

    def __init__(
        self, device: Device, shape: tuple[int, int, int], states: int, weighed: bool, kind: Any
    ) -> None:
        torch, (rows, visible, hidden) = device.torch, shape
        self.device, self.levels, self.weighed = device, states, weighed

        def zeros(*size: int, dtype: Any = kind) -> Any:
            return torch.zeros(size, dtype=dtype, device=device.place)

        with torch.inference_mode(False):  # or else they could not be changed outside it
            self.weights, self.betas = zeros(visible, hidden), zeros(2)
            self.visible, self.slopes = zeros(rows, visible), zeros(rows, hidden)
            self.log_weights = zeros(rows, dtype=torch.float64)
            self.visible_base, self.visible_gap = zeros(visible), zeros(visible)
            self.hidden_base, self.hidden_gap = zeros(hidden), zeros(hidden)
            self.uniform = zeros(rows * (hidden + visible // (states or 1)), dtype=torch.float32)
            self._replay = device.recorded(self._sweep)

    def sweep(self) -> None:
        """Reweight from the first of `betas` to the second, and sweep there."""
        # Drawn outside the graph, since PyTorch's releases differ in how one takes a generator.
        self.uniform.uniform_(generator=self._generator)
        self._replay()

    def load(
        self, model: "OnDevice", visible: np.ndarray, bases: Any, rng: np.random.Generator
    ) -> None:
        """Take in a model, these states, and the fields of both layers at β = 0 if they matter."""
        torch, tensor = self.device.torch, self.device.tensor
        self._generator = self.device.generator(rng)
        self.weights.copy_(tensor(model.weights))
        self.visible[: len(visible)] = tensor(visible)
        own = (self.visible_base, self.visible_gap), (self.hidden_base, self.hidden_gap)
        for side, bias in enumerate((model.visible_bias, model.hidden_bias)):
            base, gap = own[side]
            base.copy_(tensor(bases[side])) if bases else base.zero_()
            torch.sub(tensor(bias), base, out=gap)
        self.log_weights.zero_()
        self._find_slopes()

    def states(self, count: int) -> Any:
        """Return a copy of the first so many."""
        return self.visible[:count].to(self.device.torch.uint8)

    def height(self, beta: float) -> Any:
        """Return each row's log q at β, less the visible base's term."""
        torch = self.device.torch
        terms = torch.nn.functional.softplus(self.hidden_base.add(self.slopes, alpha=beta))
        linear = self.visible.double().mv(self.visible_gap.double())
        return terms.sum(1, dtype=torch.float64).add_(linear, alpha=beta)

    def _sweep(self) -> None:
        torch, (before, beta) = self.device.torch, self.betas
        rows, split = len(self.slopes), self.slopes.numel()
        of_hidden, of_visible = (each.view(rows, -1) for each in self.uniform.tensor_split([split]))
        if self.weighed:
            both = torch.addcmul(self.hidden_base, self.betas[:, None, None], self.slopes)
            fields, terms = both[1], torch.nn.functional.softplus(both)
            # One step's terms are small, so float32 adds them up well. Their total is float64.
            self.log_weights += terms[1].sub_(terms[0]).sum(1)
            linear = (self.visible * self.visible_gap).sum(1)  # TF32 would round the biases
            self.log_weights.addcmul_(linear, beta - before)
        else:
            fields = torch.addcmul(self.hidden_base, beta, self.slopes)
        hidden = fields.sigmoid_().gt_(of_hidden)
        fields = torch.addmm(self.visible_gap, hidden, self.weights.T)
        torch.addcmul(self.visible_base, beta, fields, out=fields)
        if self.levels:
            blocks = rows, self.levels, -1
            running = fields.view(blocks).softmax(1).cumsum_(1)
            points = of_visible[:, None] * running[:, -1:]
            chosen = (running[:, :-1] <= points).sum(1, keepdim=True)
            self.visible.zero_().view(blocks).scatter_(1, chosen, 1.0)
        else:
            torch.lt(of_visible, fields.sigmoid_(), out=self.visible)
        self._find_slopes()

    def _find_slopes(self) -> None:
        self.device.torch.addmm(self.hidden_gap, self.visible, self.weights, out=self.slopes)


_chains = lru_cache(maxsize=_GRAPHS)(_Chains)
