"""From the layers of a deep Boltzmann machine to one RBM, and back.

Only adjacent layers are coupled, so the even layers together are the visible layer of an RBM, and
the odd ones its hidden layer (Salakhutdinov and Hinton 2012). Layer 0 holds the data.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logz.models.rbm.coding import Coding, Parts

Block = tuple[slice, slice]  # of the RBM's weights
_MOST_SUMMED = 10  # units; their states take about as long as the default annealing


def is_summed(even: int, odd: int) -> bool:
    """Say whether a row's log q is an exact sum, with so many units in the hidden layers."""
    return min(even, odd) <= _MOST_SUMMED


def axes_of(depth: int) -> dict[str, str]:
    """Return the parameters of a machine with so many hidden layers, and their dimensions."""
    layers = ["visible", *(f"hidden_{n + 1}" for n in range(depth))]
    weights = {f"weights_{n}": f"{layers[n - 1]} {layers[n]}" for n in range(1, depth + 1)}
    return weights | {f"bias_{n}": layer for n, layer in enumerate(layers)}


@dataclass(frozen=True, eq=False)
class DeepCoding(Coding):
    """Layers of these sizes, from the visible up. A state is a row, and the even hidden layers."""

    sizes: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """That of the RBM's weights."""
        return sum(self.sizes[::2]), sum(self.sizes[1::2])

    @cached_property
    def places(self) -> list[slice]:
        """Where each layer lies on its side of the RBM."""
        starts = [sum(self.sizes[n % 2 : n : 2]) for n in range(len(self.sizes))]
        return [slice(start, start + size) for start, size in zip(starts, self.sizes, strict=True)]

    def uncoupled(self) -> Iterator[Block]:
        """Yield the blocks that are 0, since their layers are not adjacent."""
        for even in range(0, len(self.sizes), 2):
            for odd in range(1, len(self.sizes), 2):
                if abs(even - odd) > 1:
                    yield self.places[even], self.places[odd]

    def encode(self, rows: np.ndarray) -> np.ndarray:
        """Return the rows with their hidden layers at 0. `MeanField.states` fills those in."""
        return np.pad(rows, [(0, 0), (0, self.shape[0] - self.sizes[0])])

    def decode(self, states: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(states[:, self.places[0]])

    def folded(self, parameters: Mapping[str, np.ndarray]) -> Parts:
        dtype = np.result_type(*parameters.values())
        weights, even, odd = (np.zeros(shape, dtype) for shape in (self.shape, *self.shape))
        parts = Parts(weights, even, odd)
        for name, view in self.unfolded(parts).items():
            view[:] = parameters[name]
        return parts

    def unfolded(self, parts: Parts) -> dict[str, np.ndarray]:
        """Return views of the RBM's arrays."""
        weights, biases = (parts.weights, parts.weights.T), (parts.visible_bias, parts.hidden_bias)
        places, depth = self.places, len(self.sizes) - 1
        views = [weights[n % 2][places[n], places[n + 1]] for n in range(depth)]
        views += [biases[n % 2][place] for n, place in enumerate(places)]
        return dict(zip(axes_of(depth), views, strict=True))
