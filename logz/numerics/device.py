"""Arrays on a PyTorch device, which NumPy code can work on as they are.

Arithmetic, indexing and joining stay on the device, and wait for nothing. Any other NumPy function
gets a read-only copy on the host. So does ``numpy.asarray``, which is how log weights come back.

PyTorch's precision settings are only ever read. They hold for all threads, a value that is written
back no longer follows the setting that it inherited, and ``allow_tf32`` raises while it disagrees.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial, reduce
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from logz.diagnostics import InputError, option

_RENAMED = {"expit": "sigmoid", "equal": "eq"}
_UFUNCS = "add subtract multiply divide negative absolute exp log sqrt square expit logaddexp"
_UFUNCS += " maximum minimum less greater equal bitwise_xor"
_KEPT = frozenset(_UFUNCS.split())
# A sweep of a thousand chains takes a GPU no longer than one of a hundred, since launches dominate.
_BREADTH = 16


class Device:
    """A place where PyTorch computes.

    Attributes
    ----------
    breadth : int
        How many times the usual number of particles it moves in about the same time.
    """

    def __init__(self, name: str) -> None:
        try:
            import torch
        except ImportError:
            raise InputError(
                f"{option('device')} needs PyTorch: pip install 'logz-tracker[torch]'."
            ) from None
        try:
            self.place = torch.ones(1, dtype=torch.float64, device=name).device
            torch.Generator(self.place)
        except Exception as error:  # each back end has a type of its own
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"{option('device')} is {name!r}, but PyTorch cannot compute there in float64 "
                f"({cause}). Leave it out to use the compiled CPU kernels."
            ) from None
        self.torch, self.breadth = torch, 1 if self.place.type == "cpu" else _BREADTH
        self._latest: Any = None  # the last graph recorded

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (str(self.place),)

    def array(self, values: Any) -> np.ndarray:
        """Return the values on this device. They are copied unless they are here already."""
        return cast(np.ndarray, DeviceArray(self.tensor(values), self))

    def tensor(self, values: Any) -> Any:
        """Return the same as a tensor."""
        if isinstance(values, DeviceArray):
            return values.tensor
        return self.torch.from_numpy(np.array(values)).to(self.place, non_blocking=True)

    def generator(self, rng: np.random.Generator) -> Any:
        """Return a generator for one caller, seeded from `rng`: the only random state."""
        return self.torch.Generator(self.place).manual_seed(int(rng.integers(2**63)))

    def uniform(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Draw float32 in [0, 1)."""
        torch, generator = self.torch, self.generator(rng)
        drawn = torch.rand(shape, generator=generator, dtype=torch.float32, device=self.place)
        return cast(np.ndarray, DeviceArray(drawn, self))

    def product(self, multiply: Callable[..., Any], *factors: Any) -> Any:
        """Multiply tensors in full precision, whatever the user's own training has switched on."""
        kind = reduce(self.torch.promote_types, (each.dtype for each in factors))
        working = self.unrounded() if kind == self.torch.float32 else kind
        with self.without_autocast():
            return multiply(*(each.to(working) for each in factors)).to(kind)

    def unrounded(self, exact_in_tf32: bool = False) -> Any:
        """Return float32, or float64 if the user's settings would round the factors of products."""
        backends = self.torch.backends
        setting = (backends.cuda if self.place.type == "cuda" else backends.mkldnn).matmul
        harmless = "none", "ieee", *["tf32"] * exact_in_tf32
        return self.torch.float32 if setting.fp32_precision in harmless else self.torch.float64

    def without_autocast(self) -> Any:
        """Return a context that switches autocast off, in this thread alone."""
        return self.torch.autocast(self.place.type, enabled=False)

    def recorded(self, work: Callable[[], None]) -> Callable[[], None]:
        """Return work on fixed tensors as a CUDA graph, which is one launch.

        The work may run once now. It must keep no tensor that it makes, and draw no random number.
        Only one thread at a time may record or replay.
        """
        if self.place.type != "cuda":
            return work
        cuda = self.torch.cuda
        with cuda.device(self.place):
            work()  # cuBLAS cannot set itself up while it is recorded
            graph, usual = cuda.CUDAGraph(), cuda.current_stream()
            # Dropping a graph frees the cuBLAS workspace of all that were recorded on its stream.
            # In a pool that they share, only their own temporaries can then take its place.
            pool = None if self._latest is None else self._latest.pool()
            self._recording.wait_stream(usual)
            with cuda.stream(self._recording):
                # Other threads, such as a DataLoader's, may go on using the device.
                graph.capture_begin(pool, capture_error_mode="thread_local")
                try:
                    work()
                finally:
                    graph.capture_end()
            usual.wait_stream(self._recording)
        self._latest = graph
        return graph.replay

    @cached_property
    def _recording(self) -> Any:
        return self.torch.cuda.Stream(self.place)

    def dtype(self, dtype: Any) -> Any:
        """Return PyTorch's name for a NumPy type."""
        return None if dtype is None else getattr(self.torch, np.dtype(dtype).name)


_named = cache(Device)


def device_of(name: Any) -> Device | None:
    """Return the device that a user has named; None stands for the compiled kernels."""
    return None if name is None else _named(str(name))


def beside(array: np.ndarray, values: Any) -> np.ndarray:
    """Return values where this array lies."""
    return array.device.array(values) if isinstance(array, DeviceArray) else np.asarray(values)


def uniform_beside(array: np.ndarray, shape: Any, rng: np.random.Generator) -> np.ndarray:
    """Draw numbers in [0, 1) where this array lies."""
    return array.device.uniform(shape, rng) if isinstance(array, DeviceArray) else rng.random(shape)


class DeviceArray(NDArrayOperatorsMixin):
    """A tensor behind the part of NumPy's interface that the samplers and the trainer use."""

    def __init__(self, tensor: Any, device: Device) -> None:
        self.tensor, self.device = tensor, device
        self.shape, self.ndim, self.size = tuple(tensor.shape), tensor.ndim, tensor.numel()

    @property
    def dtype(self) -> np.dtype:
        """Its type, by NumPy's name."""
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    @property
    def T(self) -> "DeviceArray":
        """A view of the transpose."""
        return self._like(self.tensor.t())

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.tensor.to("cpu", copy=True).numpy(), dtype)

    def __getitem__(self, key: Any) -> "DeviceArray":
        return self._like(self.tensor[self._index(key)])

    def __setitem__(self, key: Any, values: Any) -> None:
        self.tensor[self._index(key)] = self._operand(values).to(self.tensor.dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *given: Any, **options: Any) -> Any:
        name, (out,) = ufunc.__name__, options.pop("out", (None,))
        if method != "__call__" or options or not (name in _KEPT or name == "matmul"):
            result = getattr(ufunc, method)(*map(_on_host, given), **options)
        else:
            run = getattr(self.device.torch, _RENAMED.get(name, name))
            run = partial(self.device.product, run) if name == "matmul" else run
            result = self._like(run(*map(self._operand, given)))
        if out is not None:
            out[...] = result
        return result if out is None else out

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        torch = self.device.torch
        if function in (np.concatenate, np.hstack, np.stack):
            join = getattr(torch, function.__name__)
            return self._like(join([*map(self.device.tensor, given[0])], *given[1:], **options))
        if function is np.zeros_like and not options:
            return self._like(torch.zeros_like(self.tensor))
        if function is np.einsum:
            factors = map(self.device.tensor, given[1:])
            return self._like(self.device.product(partial(torch.einsum, given[0]), *factors))
        return function(*map(_on_host, given), **options)

    def astype(self, dtype: Any, copy: bool = True) -> "DeviceArray":
        """Convert it."""
        return self._like(self.tensor.to(self.device.dtype(dtype), copy=copy))

    def copy(self) -> "DeviceArray":
        """Copy it."""
        return self._like(self.tensor.clone())

    def reshape(self, *shape: int) -> "DeviceArray":
        """Give it another shape."""
        return self._like(self.tensor.reshape(*shape))

    def take(self, order: np.ndarray, axis: int) -> "DeviceArray":
        """Choose along an axis."""
        return self._like(self.tensor.index_select(axis, self.device.tensor(order)))

    def clip(self, least: float | None, most: float | None) -> "DeviceArray":
        """Bound it."""
        return self._like(self.tensor.clamp(least, most))

    def sum(self, axis: int | None = None, dtype: Any = None) -> "DeviceArray":
        """Add up."""
        return self._like(self.tensor.sum(axis, dtype=self.device.dtype(dtype)))

    def cumsum(self, axis: int) -> "DeviceArray":
        """Return the running sums."""
        return self._like(self.tensor.cumsum(axis))

    def mean(self, axis: int) -> "DeviceArray":
        """Average."""
        return self._like(self.tensor.mean(axis))

    def max(self, axis: Any = ()) -> "DeviceArray":
        """Return the largest."""
        return self._like(self.tensor.amax(axis))

    def min(self, axis: Any = ()) -> "DeviceArray":
        """Return the smallest."""
        return self._like(self.tensor.amin(axis))

    def _like(self, tensor: Any) -> "DeviceArray":
        return DeviceArray(tensor, self.device)

    def _operand(self, value: Any) -> Any:
        if isinstance(value, DeviceArray) or np.ndim(value):
            return self.device.tensor(value)
        # With no dimensions, it promotes no tensor of its own kind.
        torch, number = self.device.torch, np.asarray(value).item()
        kind = torch.float64 if isinstance(number, float) else torch.int64
        kind = self.tensor.dtype if self.tensor.is_floating_point() else kind
        return torch.full((), number, dtype=kind, device=self.device.place)

    def _index(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return tuple(map(self._index, key))
        return self.device.tensor(key) if isinstance(key, np.ndarray | DeviceArray) else key


def _on_host(value: Any) -> Any:
    """Return a copy that is read-only, since a change to it would be lost."""
    if isinstance(value, list | tuple):
        return type(value)(map(_on_host, value))
    if isinstance(value, DeviceArray):
        value = np.asarray(value)
        value.flags.writeable = False
    return value
