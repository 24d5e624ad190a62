"""A frozen PyTorch energy as a function of NumPy rows, with the checks of what it returns."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from logz.diagnostics import ContractError
from logz.models.base import as_array
from logz.models.energy.snapshot import Snapshot, torch_module
from logz.models.energy.spaces import LARGEST, Space

_BLOCK = 2048  # states in one call, so that memory does not grow with their number
_HUGE = 1e100  # an energy or a slope that counts as infinite, so that its square is finite
_PROBES = 12  # states, by whose energies a change of the function shows


class Function:
    """Gives ``log q = −E`` and its gradient, from a private copy of the user's callable.

    Attributes
    ----------
    call : callable
        That copy.
    parameters : dict of ndarray
    space : Space
    """

    _whole: "tuple[Function, np.ndarray, np.ndarray] | None" = None

    def __init__(self, call: Callable[[Any], Any], space: Space) -> None:
        torch, self.space = torch_module(), space
        tensors = self._take(snapshot := Snapshot(call))
        trained = [each for each in tensors if isinstance(each, torch.nn.Parameter)]
        self._device = (trained or tensors or [torch.zeros(0)])[0].device
        self._probes = space.rows_of(space.first_states(_PROBES, np.random.default_rng(0)))[0]
        # Without parameters to go by, it gets the more precise kind of number that it takes.
        kinds: list[Any] = [as_array(trained[0]).dtype] if trained else [np.float64, np.float32]
        with _refusing_randomness(self._device), _refusing_training(), _noting_reads() as read:
            for kind in kinds:
                self._dtype = kind
                try:
                    self._marks = self.log_q(self._probes)
                    break
                except (RuntimeError, IndexError, TypeError) as error:
                    if kind is kinds[-1]:
                        raise ContractError(
                            f"The energy failed on a {self.precision.dtype} tensor of shape "
                            f"{(_PROBES, *space.shape)}: {error}"
                        ) from error
        for name in snapshot.loose:
            if id(snapshot.tensors[name]) not in read:
                del self.parameters[name]
        half = self.log_q(self._probes[: _PROBES // 2])
        # Sums are ordered by the size of the batch, and large terms may cancel in any one energy.
        largest = abs(self._marks[np.isfinite(self._marks)]).max(initial=1)
        if not self._near(half / largest, self._marks[: _PROBES // 2] / largest, 1e4):
            raise ContractError(
                "The energy of a state depends on the other states in its batch, or changes from "
                "call to call, so it defines no density."
            )

    @property
    def precision(self) -> np.finfo:
        """That of the states that the callable is given."""
        return np.finfo(self._dtype)

    def _take(self, snapshot: Snapshot) -> list[Any]:
        self.call = snapshot.function
        self.parameters = {name: as_array(each) for name, each in snapshot.tensors.items()}
        return [*snapshot.tensors.values()]

    def with_parameters(self, parameters: Mapping[str, np.ndarray]) -> Self:
        """Return the function with other values of its parameters."""
        torch, other, snapshot = torch_module(), copy.copy(self), Snapshot(self.call)
        snapshot.tensors = {name: snapshot.tensors[name] for name in self.parameters}
        for name, tensor in snapshot.tensors.items():
            tensor.copy_(torch.tensor(parameters[name]))
        other._take(snapshot)
        other._marks = other.log_q(self._probes)
        return other

    def given(self, row: np.ndarray, known: np.ndarray) -> Self:
        """Return it as a function of the coordinates of a row that are not `known`."""
        other = copy.copy(self)
        other.space, other._probes = self.space.part(~known), self._probes[:, ~known]
        other._whole = self, row, ~known
        other._marks = other.log_q(other._probes)
        return other

    def log_q(self, rows: np.ndarray) -> np.ndarray:
        """Return −E of each row. It is NaN where E is NaN or −inf, as after an overflow."""
        return self.evaluate(rows, False)[0]

    def evaluate(self, rows: np.ndarray, wanted: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Return that and its gradient, which is 0 where it is not `wanted`, or there is none."""
        if self._whole:
            whole, row, free = self._whole
            (filled := np.tile(row, (len(rows), 1)))[:, free] = rows
            log_q, gradient = whole.evaluate(filled, wanted)
            return log_q, gradient[:, free]
        torch, inside = torch_module(), self.space.inside(rows, self.precision)
        log_q, gradient = np.empty(len(rows)), np.zeros(rows.shape)
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(self._device.type, enabled=False),
            _unvalidated(torch.distributions.Distribution),
        ):
            for first in range(0, len(rows), _BLOCK):
                block = slice(first, first + _BLOCK)
                states = torch.from_numpy(inside[block]).to(self._device).requires_grad_(wanted)
                energies = self.call(states.reshape(-1, *self.space.shape).clone())
                log_q[block] = -_one_each(energies, len(states))
                if wanted and energies.requires_grad:
                    (slopes,) = torch.autograd.grad(energies.sum(), states, allow_unused=True)
                    gradient[block] = 0 if slopes is None else -as_array(slopes)
        log_q[log_q == np.inf] = np.nan
        if not abs(rows).max(initial=0) < LARGEST:
            log_q[~(abs(rows) < LARGEST).all(axis=1)] = -np.inf
        log_q[log_q < -_HUGE], gradient[~(abs(gradient) < _HUGE)] = -np.inf, 0
        return log_q, gradient

    def checked_log_q(self, rows: np.ndarray) -> np.ndarray:
        """Return −E of rows at which it must be defined."""
        if (undefined := np.isnan(log_q := self.log_q(rows))).any():
            state = np.array2string(rows[undefined][0], precision=4, threshold=6, separator=", ")
            raise ContractError(
                f"The energy is NaN or -inf at the state {state}. It must be a number or +inf "
                "everywhere. If it is meant only for some values, give logz.Energy their bounds."
            )
        return log_q

    def check_unchanged(self) -> None:
        """Refuse a copy that still depends on something that has changed since it was made."""
        if not self._near(self.log_q(self._probes), self._marks):
            raise _untracked()

    def check_followed_by(self, later: Self) -> None:
        """Refuse a later function that differs from this one in more than its parameters."""
        self.check_unchanged()
        if not self._near(self.with_parameters(later.parameters)._marks, later._marks):
            raise _untracked()

    def _near(self, one: np.ndarray, other: np.ndarray, roundings: float = 16) -> bool:
        tolerance = roundings * max(float(self.precision.eps), 1e-10)
        return np.allclose(one, other, tolerance, tolerance, equal_nan=True)


def _untracked() -> ContractError:
    return ContractError(
        "The energy depends on something that has changed, and that is no tensor that logz can "
        "copy. Give logz.Energy a torch.nn.Module that holds all that changes as its parameters or "
        "floating-point buffers."
    )


def _one_each(energies: Any, count: int) -> np.ndarray:
    if hasattr(energies, "shape"):
        values = as_array(energies)
        if values.size == count and values.shape[:1] in ((), (count,)):
            return values.reshape(count).astype(np.float64)
    found = f"shape {tuple(energies.shape)}" if hasattr(energies, "shape") else type(energies)
    raise ContractError(
        f"The energy must return one number for each state, as a tensor of shape ({count},) or "
        f"({count}, 1), but it gave {found}."
    )


@contextmanager
def _refusing_randomness(device: Any) -> Iterator[None]:
    """Refuse a block that draws from PyTorch's generators, after putting them back."""
    torch, elsewhere = torch_module(), [device] * (device.type != "cpu")

    def states() -> list[Any]:
        return [
            torch.get_rng_state(),
            *(torch.get_device_module(d).get_rng_state(d) for d in elsewhere),
        ]

    with torch.random.fork_rng(elsewhere, device_type=device.type):
        before = states()
        yield
        if not all(map(torch.equal, before, states())):
            raise ContractError(
                "The energy draws random numbers even in evaluation mode, so it defines no density."
            )


@contextmanager
def _refusing_training() -> Iterator[None]:
    """Refuse to run a module in training mode. It is no copy, and a call could change it."""
    thread = threading.get_ident()

    def check(module: Any, _: Any) -> None:
        if module.training and threading.get_ident() == thread and module.state_dict():
            raise ContractError(
                f"The energy calls a {type(module).__name__} that is in training mode, and that "
                "logz cannot reach to copy. Give logz.Energy a torch.nn.Module that holds it."
            )

    with torch_module().nn.modules.module.register_module_forward_pre_hook(check):
        yield


@contextmanager
def _noting_reads() -> Iterator[set[int]]:
    """Yield a set that gets the `id` of every argument of the block's PyTorch functions."""
    read: set[int] = set()
    mode: Any = torch_module().overrides.TorchFunctionMode

    class Noting(mode):
        def __torch_function__(self, call: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            for each in *args, *(kwargs or {}).values():
                read.update(map(id, each if isinstance(each, list | tuple) else [each]))
            return call(*args, **kwargs or {})

    with Noting():
        yield read


@contextmanager
def _unvalidated(distribution: Any) -> Iterator[None]:
    """Let `torch.distributions` give NaN at a wild proposal, where it would raise an error."""
    if not distribution._validate_args:
        yield
        return
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(True)
