"""The operations that need no model, wherever their arrays lie.

On the host, float32 fields and uint8 states go to the compiled kernels. The NumPy definitions here
serve the rest: float64, real-valued states, and arrays on a device. A Potts layer of q states is q
blocks of columns, each with a column for every site.
"""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib import import_module
from typing import Any, TypeVar, cast

import numpy as np
import scipy  # its submodules load on first use

from logz.numerics.device import DeviceArray, beside, uniform_beside

F = TypeVar("F", bound=Callable[..., Any])
_FACTORS = 1000  # of at most 2, whose product fits a float64


@cache
def _kernel(name: str) -> Any:
    return getattr(import_module("logz.kernels"), name)  # slow to import


def _compiled(dtype: type) -> Callable[[F], F]:
    """Prefer the kernel of the same name if the first argument is of this type, on the host."""

    def decorate(function: F) -> F:
        name, wanted = function.__name__, np.dtype(dtype)

        @wraps(function)
        def either(first: Any, *rest: Any) -> Any:
            suits = type(first) is not DeviceArray and first.dtype == wanted
            return (_kernel(name) if suits else function)(first, *rest)

        return cast(F, either)

    return decorate


def per_row(beta: Any, like: np.ndarray) -> Any:
    """Return a β, or one for each row, ready to multiply a matrix like this one."""
    if np.ndim(beta) == 0:
        return float(beta)
    return beside(like, np.asarray(beta, like.dtype)[:, None])


def tempered(fields: np.ndarray, beta: Any, base: Any = None, component: Any = None) -> np.ndarray:
    """Return ``beta * fields + (1 - beta) * base[component]``."""
    if isinstance(beta := per_row(beta, fields), float) and beta == 1:
        return fields
    if base is None:
        return beta * fields
    base = beside(fields, base).astype(fields.dtype, copy=False)
    return beta * fields + (1 - beta) * (base if component is None else base[component])


@_compiled(np.float32)
def sigmoid(fields: np.ndarray) -> np.ndarray:
    """Return the probabilities that these logits stand for."""
    return scipy.special.expit(fields)


@_compiled(np.float32)
def softplus_sums(fields: np.ndarray, beta: Any = 1.0) -> np.ndarray:
    """Sum ``softplus(beta * fields)`` along each row; a matrix of betas gives a matrix of sums."""
    if type(fields) is DeviceArray:
        if np.ndim(beta) == 2:
            return np.stack([softplus_sums(fields, each) for each in beta.T], 1)
        return np.logaddexp(0, tempered(fields, beta)).sum(axis=1, dtype=np.float64)
    # As in the kernel, a linear part and the log of one product: logaddexp is far slower.
    sizes, starts = np.abs(fields, dtype=np.float64), range(0, fields.shape[1], _FACTORS)
    factors = fields + sizes
    positive, total, sums = factors.sum(axis=1) / 2, fields.sum(axis=1), []
    for each in beta.T if np.ndim(beta) == 2 else [beta]:
        np.exp(np.multiply(sizes, per_row(-abs(each), sizes), out=factors), out=factors)
        factors += 1
        rest = np.log(np.multiply.reduceat(factors, starts, axis=1)).sum(axis=1)
        sums.append(abs(each) * positive + np.minimum(each, 0) * total + rest)
    return np.stack(sums, 1) if np.ndim(beta) == 2 else sums[0]


@_compiled(np.float32)
def bernoulli(fields: np.ndarray, rng: np.random.Generator, *tempering: Any) -> np.ndarray:
    """Draw 0/1 states from logits, which are `tempered` if its other arguments follow."""
    if type(logits := tempered(fields, *tempering or [1])) is not DeviceArray:
        return _kernel("bernoulli")(logits, rng)  # once tempered, float32 is precise enough
    chances = scipy.special.expit(logits)
    return (uniform_beside(fields, fields.shape, rng) < chances).astype(np.uint8)


def _odds(fields: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each site's largest field, and the exponentials of its fields less that."""
    blocks = fields.reshape(len(fields), states, fields.shape[1] // states)
    top = blocks.max(axis=1)
    return top, np.exp(blocks - top[:, None])


@_compiled(np.float32)
def softmax(fields: np.ndarray, states: int) -> np.ndarray:
    """Return the probability of each state of each site."""
    odds = _odds(fields, states)[1]
    return (odds / odds.sum(axis=1)[:, None]).reshape(*fields.shape)


@_compiled(np.float32)
def log_sum_exps(fields: np.ndarray, states: int) -> np.ndarray:
    """Sum the sites' log partition functions along each row."""
    top, odds = _odds(fields, states)
    return (top + np.log(odds.sum(axis=1))).sum(axis=1, dtype=np.float64)


@_compiled(np.float32)
def categorical(fields: np.ndarray, states: int, rng: np.random.Generator, *tempering: Any) -> Any:
    """Draw one-hot states, as `bernoulli` draws 0/1."""
    running = _odds(tempered(fields, *tempering or [1]), states)[1].cumsum(axis=1)
    total = running[:, -1:]
    chosen = (running[:, :-1] < uniform_beside(fields, total.shape, rng) * total).sum(axis=1)
    return (chosen[:, None] == np.arange(states)[:, None]).astype(np.uint8).reshape(*fields.shape)


@_compiled(np.uint8)
def dot_rows(states: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return ``states @ vector`` in float64."""
    return states @ vector.astype(np.float64, copy=False)


@_compiled(np.uint8)
def column_sums(states: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Return ``row_weights @ states``."""
    return row_weights @ states


@_compiled(np.uint8)
def add_outer(states: np.ndarray, values: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> None:
    """Add ``states.T @ values`` to `matrix`, and the column sums of `values` to `bias`."""
    matrix += states.T @ values
    bias += values.sum(axis=0)


def step(
    rule: str,
    arrays: Sequence[np.ndarray],
    of_biases: np.ndarray,
    offsets: tuple[np.ndarray, np.ndarray],
    constants: Sequence[float],
) -> np.ndarray:
    """Move weights along a centred gradient, as the kernel of this name describes."""
    weights, gradient, first, second = arrays
    if type(weights) is not DeviceArray and weights.dtype == np.float32:
        return _kernel("step")(rule, arrays, of_biases, offsets, constants)
    rate, l2, l1, per_knee, taper, forget, forget_squares, epsilon = constants
    (p, q), rows = offsets, len(weights)
    slope = gradient - p * of_biases[:rows, None] - q * of_biases[rows:]
    slope -= l2 * weights + l1 * (per_knee * weights).clip(-1, 1) / (1 + taper * abs(weights))
    if rule == "natural":
        change = rate * slope * second
    else:
        first += forget * (slope - first)
        change = rate * first
    if rule == "adam":
        second += forget_squares * (slope * slope - second)
        change /= np.sqrt(second) + epsilon
    weights += change
    gradient[:] = 0
    return np.concatenate([(change * p).sum(axis=1), (change * q).sum(axis=0)])
