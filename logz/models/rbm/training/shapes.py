"""Learning the shapes of real-valued layers: visible variances, and the form of hidden units."""

import numpy as np

from logz.models.rbm.compiled import CompiledRBM
from logz.models.rbm.training.objectives import Gradient
from logz.models.real_layers import DReLU, Gaussian, SpikeAndSlab
from logz.rows.resolution import resolutions

# Of a standardised unit. Repeated values would draw the variance to 0, where no chain could move.
_LEAST_PRECISION, _MOST_PRECISION = 0.05, 1e4
_SPIKE_RATE = 10  # times that of the weights, since its slope is a small difference of chances
_RESCALING = 0.005  # per update; slow enough that the averaged model keeps up


def most_precision(states: np.ndarray) -> np.ndarray:
    """Return the largest precision of each visible unit: an sd of half its data's resolution r.

    Over a grid of step r, a normal density times r sums to at most about
    ``1 + 2 exp(−2π² sd² / r²)``, by Poisson's summation formula. So the likelihood can then gain no
    more than 0.015 nat from the rounding of a column.
    """
    return 1 / np.maximum(np.square(resolutions(states) / 2), 1 / _MOST_PRECISION)


def precision_slope(model: CompiledRBM, gradient: Gradient) -> np.ndarray:
    """Return the slope in each visible log precision, with the unit's conditional mean fixed."""
    weights, biases, phases, own = gradient
    own = -0.5 * (phases.signs @ np.square(phases.visible)) if own is None else own
    linear = model.visible_bias * biases[: model.n_visible] + (model.weights * weights).sum(axis=1)
    return model.visible.shape["precision"] * own + linear


def scale_visible(model: CompiledRBM, slope: np.ndarray, rate: float, most: np.ndarray) -> None:
    """Take a step along that slope, up to `most`. An outlier counts for a slope of 1 at most."""
    precision = model.visible.shape["precision"]
    moved = (precision * np.exp(rate * slope.clip(-1, 1))).clip(_LEAST_PRECISION, most)
    model.weights *= (moved / precision)[:, None]
    model.visible_bias *= moved / precision
    model.visible = Gaussian(moved)


def shape_hidden(model: CompiledRBM, gradient: Gradient, rate: float) -> None:
    """Learn the shape of real hidden units, and rescale them towards a variance of 1.

    Their scale changes no probability of the visible layer, but it sets the size of every step. So
    a unit with one precision has no need to learn it.
    """
    layer, (_, means, signs, _, fields) = model.hidden, gradient.phases
    slopes, shape, data = layer.slopes(fields), dict(layer.shape), np.maximum(signs, 0)
    squares = -2 * np.tensordot(data, slopes["precision"], 1).reshape(-1, model.n_hidden).sum(
        axis=0
    )
    scale = np.maximum(squares - np.square(data @ means), 1e-6) ** min(_RESCALING, rate)
    if isinstance(layer, DReLU):
        slope = layer.precision * np.tensordot(signs, slopes["precision"], 1)
        shape["precision"] = layer.precision * np.exp(rate * slope.clip(-1, 1))
        shape["kink"] = (layer.kink + rate * (signs @ slopes["kink"])) * scale
    if isinstance(layer, SpikeAndSlab):
        # A unit that is seldom on has a small variance. Its weights must stop where its slab does.
        bounds = np.sqrt([_LEAST_PRECISION / layer.precision, _MOST_PRECISION / layer.precision])
        scale = scale.clip(*bounds)
        # The slab's integral shrinks by the scale, and the spike keeps its share.
        shape["spike"] = (
            layer.spike + _SPIKE_RATE * rate * (signs @ slopes["spike"]) - np.log(scale)
        )
    model.weights *= scale.astype(model.weights.dtype)
    model.hidden_bias *= scale
    shape["precision"] = shape["precision"] * scale**2
    shape["precision"] = shape["precision"].clip(_LEAST_PRECISION, _MOST_PRECISION)
    model.hidden = layer.reshaped(shape)
