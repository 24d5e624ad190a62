"""The contract of a model: an unnormalised density, a way to sample it, and a reference."""

import copy
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from logz.checks import unpack
from logz.diagnostics import ContractError

M = TypeVar("M", bound="Model")

MAX_PARAMETER = 1e4  # beyond this, float32 fields no longer give log q to a small part of a nat
IMPOSSIBLE = -1e6  # stands for a log q of −inf: no weight, but a chain can still leave the state


class Reference(NamedTuple):
    """A density whose log Z is known, and which can be sampled exactly. Annealing starts from it.

    Parameters
    ----------
    model : Model, or any object with a method ``log_q``
        If it has the class and shape of the model that it serves, annealing interpolates their
        parameters. Otherwise it follows the geometric path between the two densities.
    log_z : float
        Its exact log Z.
    draw : callable
        ``draw(count, rng)`` returns independent samples of it, of shape (count, units). The model
        is always given states of the dtype that this returns.
    """

    model: Any
    log_z: float
    draw: Callable[[int, np.random.Generator], np.ndarray]


class Model(ABC):
    """A density ``p(x) = q(x) / Z`` whose log Z is wanted. Subclass it to use your own.

    States are the rows of an array of shape (states, units). logz copies a model through
    `parameters` and `rebuild`, so yours may go on changing in place.

    Attributes
    ----------
    levels : int or None
        How many values each unit takes; None if they are real. With a number, logz can enumerate
        a small model, and checks each estimate against the total probability of the states seen.
    """

    levels: int | None = None

    @abstractmethod
    def parameters(self) -> Mapping[str, Any]:
        """Return every array or tensor that decides the density, by name."""

    @abstractmethod
    def log_q(self, states: np.ndarray) -> np.ndarray:
        """Return the unnormalised log probability of each row.

        It must be finite wherever `move` or the reference can lead, and may be −inf elsewhere.
        """

    @abstractmethod
    def move(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return each row after one step of a Markov chain that leaves the density unchanged."""

    @abstractmethod
    def reference(self, rows: np.ndarray | None) -> Reference:
        """Return where annealing starts. The nearer to `rows`, if there are any, the better."""

    def rebuild(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return a model like this one with other parameters.

        If the class takes the parameters by name, it is called with them, and its other arguments
        are read from the attributes of the same names. Otherwise the new values are written into
        the parameters of a deep copy. Override this if neither suits.
        """
        arguments, takes_any = arguments_of(type(self))
        settings = {
            name: vars(self)[stored]
            for name in arguments.keys() - parameters.keys()
            for stored in (f"_{name}", name)
            if stored in vars(self)
        }
        required = {name for name, needed in arguments.items() if needed}
        fits = takes_any or parameters.keys() <= arguments.keys()
        if not (fits and required <= {*parameters, *settings}):
            return _overwritten(copy.deepcopy(self), parameters)
        own = self.parameters()
        rebuilt = type(self)(**{n: _like(own.get(n), v) for n, v in parameters.items()}, **settings)
        # The class may transform a setting before it keeps it, which must not happen twice.
        kept = [
            stored for name in settings for stored in (f"_{name}", name) if stored in vars(self)
        ]
        vars(rebuilt).update({stored: vars(self)[stored] for stored in kept})
        return rebuilt

    def interpolate(self, other: Self, fraction: float) -> Self:
        """Return the model this fraction of the way to another, by default in a straight line."""
        goal = parameters_of(other)
        return self.rebuild(
            {
                name: (1 - fraction) * value + fraction * goal[name]
                for name, value in parameters_of(self).items()
            }
        )


def as_array(value: Any) -> np.ndarray:
    """Return an array, or a tensor's values as one. It may share their memory."""
    if hasattr(value, "detach"):  # PyTorch
        value = value.detach().cpu()
        value = (value.float() if value.element_size() == 2 else value).numpy()  # no bfloat16
    return np.asarray(value)


def parameters_of(model: Model) -> dict[str, np.ndarray]:
    """Return a model's parameters as arrays, which may share its memory."""
    given = model.parameters()
    named = isinstance(given, Mapping) and all(isinstance(n, str) and "/" not in n for n in given)
    arrays = {name: as_array(value) for name, value in given.items()} if named else {}
    if not named or any(each.dtype.kind not in "iuf" for each in arrays.values()):
        raise broken(model, "parameters", "a dict from names without '/' to arrays of real numbers")
    return arrays


def size_of(model: Model) -> int:
    """Return the number of parameters, which is about the cost of moving one state."""
    return max(sum(math.prod(value.shape) for value in model.parameters().values()), 1)


def copied(model: M) -> M:
    """Return a copy that later training leaves alone."""
    return model.rebuild({name: value.copy() for name, value in model.parameters().items()})


def restored(like: M, parameters: Any) -> M:
    """Return a model like this one, with the parameters that a checkpoint holds."""
    unpack(parameters, "a model", *like.parameters())
    return like.rebuild(parameters)


def broken(model: object, method: str, what: str) -> ContractError:
    """Return the error for a method that does not keep to the contract."""
    return ContractError(f"{type(model).__name__}.{method} must return {what}.")


@cache
def arguments_of(cls: Any) -> tuple[dict[str, bool], bool]:
    """Return whether each argument of a class is required, and whether it takes any keyword."""
    every = inspect.signature(cls).parameters.values()
    named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
    return {each.name: each.default is each.empty for each in named}, takes_any


def _like(old: Any, values: Any) -> Any:
    """Return new values of a parameter, as a tensor if the old ones were."""
    return old.new_tensor(values) if hasattr(old, "new_tensor") else values


def _overwritten(model: M, parameters: Mapping[str, np.ndarray]) -> M:
    for name, value in model.parameters().items():
        if hasattr(value, "detach"):
            value.detach().copy_(_like(value, parameters[name]))
        elif isinstance(value, np.ndarray) and value.flags.writeable and value.dtype.kind == "f":
            value[...] = parameters[name]
    for name, value in parameters_of(model).items():
        if not np.allclose(value, parameters[name], rtol=1e-2, equal_nan=True):
            what = f"names that its class takes, or its own arrays, but {name} is neither"
            raise broken(model, "parameters", f"{what}; or else override rebuild")
    return model
