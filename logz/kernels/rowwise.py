"""Building blocks that work along one row: random draws, softplus sums and dot products."""

import math
import operator
from functools import reduce

from logz.kernels.products import GROUP
from logz.kernels.vectors import (
    F32,
    F64,
    I8,
    I32,
    I64,
    LANES,
    Array,
    Mask,
    Value,
    Variable,
    call,
    constant,
    fma,
    loop,
    maximum,
    minimum,
    select,
    spans,
    when,
)

STREAM_ROWS = GROUP  # rows that share a random stream; threads split the rows at multiples of it
LOG2_E = 1 / math.log(2)

# Minimax for 2**x on [-1/2, 1/2], exact at 0, highest power first. The relative error is 1e-7 for
# probabilities, and 2e-8 for sums, in which the errors of similar fields would add up.
_EXP2 = (0.00132647274, 0.00967151297, 0.0555073375, 0.240222421, 0.693146978, 1.0)
_FINE_EXP2 = (1.535336e-4, 1.339887e-3, 9.618437e-3, 0.055503325, 0.24022648, 0.6931472, 1.0)
_ROUND = 1.5 * 2**23  # adding this leaves the nearest integer in a float32's low bits
_GOLDEN = 0x9E3779B97F4A7C15
_FACTORS = 60 * LANES  # so many factors of at most 2 cannot overflow a float64


def exp2(power: Value, series: tuple[float, ...] = _EXP2) -> Value:
    """Return ``2**power`` for float32 lanes within ±125."""
    shifted = power + _ROUND
    fraction = power - (shifted - _ROUND)
    result = constant(series[0], F32)
    for coefficient in series[1:]:
        result = fma(result, fraction, coefficient)
    return (result.view(I32) + (shifted.view(I32) << 23)).view(F32)


def odds_against(power: Value) -> Value:
    """Return ``exp(-logit)`` from ``power = -logit / log 2``, saturating where nothing changes."""
    return exp2(minimum(maximum(power, -60.0), 100.0))


def sigmoid(logit: Value) -> Value:
    """Return probabilities. Tiny ones are 0, since their products would be slow subnormals."""
    odds = odds_against(logit * -LOG2_E)
    return select(odds > 2.0**60, 0.0, 1.0 / (minimum(odds, 2.0**60) + 1.0))


class Random:
    """Sixteen xoshiro128+ generators, seeded by SplitMix64 (Blackman and Vigna 2021)."""

    def __init__(self, seed: Value) -> None:
        self._seed = seed.view(I64)
        self._state = [Variable(constant(0, I32, LANES)) for _ in range(4)]

    def start(self, stream: Value) -> None:
        """Jump to a numbered stream: 32 outputs of SplitMix64 that no other stream uses."""
        origin = _mix(self._seed) + stream * (32 * _GOLDEN % 2**64)
        for index, word in enumerate(self._state):
            steps = [(8 * index + lane + 1) * _GOLDEN % 2**64 for lane in range(8)]
            word.set(_mix(origin + constant(steps)).view(I32, LANES))

    def save(self, memory: Array) -> None:
        """Write the stream's place to four vectors of memory."""
        for index, word in enumerate(self._state):
            memory.store(index * LANES, word)

    def load(self, memory: Array) -> None:
        """Go on from where `save` was."""
        for index, word in enumerate(self._state):
            word.set(memory.load(index * LANES))

    def bits(self) -> Value:
        """Return 32 random bits in each lane, of which the high ones are the best."""
        first, second, third, fourth = self._state
        result, mixed_third, mixed_fourth = first + fourth, third ^ first, fourth ^ second
        third.set(mixed_third ^ (second << 9))
        second.set(second ^ mixed_third)
        first.set(first ^ mixed_fourth)
        fourth.set((mixed_fourth << 11) | (mixed_fourth >> 21))
        return result


def _mix(word: Value) -> Value:
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9
    word = (word ^ (word >> 27)) * 0x94D049BB133111EB
    return word ^ (word >> 31)


def draw(
    fields: Array, count: Value, beta: Value, base: Array | None, random: Random, out: Array
) -> None:
    """Draw states with logits ``beta * fields + (1 - beta) * base``."""
    scale, base_scale = (beta * -LOG2_E).to(F32), ((beta - 1.0) * LOG2_E).to(F32)

    def draw_lanes(index: Value, lanes: int, mask: Mask | None = None) -> None:
        power = fields.load(index, mask, lanes) * scale
        if base is not None:
            power = fma(base.load(index, mask, lanes), base_scale, power)
        bits = random.bits() if lanes == LANES else random.bits().join(random.bits())
        # The midpoints of 2**23 cells of (0, 2**24); u < 1 / (1 + odds) needs no division.
        uniform = ((bits >> 8) | 1).to(F32)
        out.store(index, (fma(uniform, odds_against(power), uniform) < 2.0**24).to(I8), mask)

    pairs = count - count % (2 * LANES)  # two vectors at once hide the latency of the series
    for index in loop(0, pairs, 2 * LANES):
        draw_lanes(index, 2 * LANES)
    for index, mask in spans(pairs, count):
        draw_lanes(index, LANES, mask)


def positive_sum(fields: Array, count: Value, sign: float = 1.0) -> Value:
    """Return the float64 sum of ``max(sign * fields, 0)``."""
    total = Variable(constant(0.0, F64, LANES))
    for index, mask in spans(0, count):
        total.set(total + maximum(fields.load(index, mask) * sign, 0.0).to(F64))
    return total.reduce(operator.add)


def softplus_remainder(fields: Array, count: Value, beta: Value) -> Value:
    """Return the sum of ``log(1 + exp(-|beta * fields|))``, as the logarithm of a product."""
    scale, total = (abs(beta) * -LOG2_E).to(F32), Variable(constant(0.0, F64))
    for start in loop(0, count, _FACTORS):
        product = Variable(constant(1.0, F32, LANES))
        for index, mask in spans(start, minimum(start + _FACTORS, count)):
            _gather(product, abs(fields.load(index, mask)) * scale, mask)
        total.set(total + _log_product(product))
    return total


def softplus_sum(fields: Array, count: Value, beta: Value, positive: Value) -> Value:
    """Return the sum of ``softplus(beta * fields)``, given the row's `positive_sum`."""
    linear = Variable(positive)
    with when(beta < 0.0):
        linear.set(positive_sum(fields, count, -1.0))
    return fma(abs(beta), linear, softplus_remainder(fields, count, beta))


def tempered_softplus(fields: Array, count: Value, base: Array, *betas: Value) -> Value:
    """Sum ``softplus(base + beta * (fields - base))`` at one beta, less that at a second."""
    linear, total = Variable(constant(0.0, F64, LANES)), Variable(constant(0.0, F64))
    for start in loop(0, count, _FACTORS):
        products = [Variable(constant(1.0, F32, LANES)) for _ in betas]
        for index, mask in spans(start, minimum(start + _FACTORS, count)):
            first = base.load(index, mask)
            logits = [fma(fields.load(index, mask) - first, beta.to(F32), first) for beta in betas]
            linear.set(linear + reduce(operator.sub, (maximum(x, 0.0) for x in logits)).to(F64))
            for product, logit in zip(products, logits, strict=True):
                _gather(product, abs(logit) * -LOG2_E, mask)
        total.set(total + _log_product(reduce(operator.truediv, products)))
    return total + linear.reduce(operator.add)


def _gather(product: Variable, power: Value, mask: Mask | None) -> None:
    """Multiply by ``1 + 2**power``."""
    term = exp2(maximum(power, -60.0), _FINE_EXP2)
    product.set(select(mask, fma(product, term, product), product))


def _log_product(factors: Value) -> Value:
    return call("log", factors.to(F64).reduce(operator.mul))


def dot(states: Array, count: Value, vector: Array) -> Value:
    """Return the sum of the entries of a float64 vector whose state is 1."""
    total = Variable(constant(0.0, F64, 2 * LANES))
    for index, mask in spans(0, count, total.lanes):
        # Negating a state makes a mask of it, in fewer instructions than a comparison would.
        chosen = 0 - states.load(index, mask, total.lanes).to(I64)
        total.set(total + (vector.load(index, mask, total.lanes).view(I64) & chosen).view(F64))
    return total.reduce(operator.add)
