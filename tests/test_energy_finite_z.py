"""A `logz.Energy` with no finite Z is refused or flagged, and no other is."""

import math

import numpy as np
import pytest
from tiny_energies import NORMAL, ROWS, TURN, assert_holds, funnel, nn, slow, square, torch

import logz
from logz.models import families


def test_a_checkpoint_with_no_finite_z_does_not_end_the_tracking():
    stiffness = torch.tensor([1.0, 0.0])  # no ray shows that one coordinate is flat
    model, tracker = logz.Energy(lambda x: square(x * stiffness), 2), logz.Tracker(ROWS)

    def warning_after(*values):
        stiffness[:] = torch.tensor(values)
        tracker.update(model)
        found = tracker.estimate()
        assert found.sd == -found.log_z == math.inf
        assert found.warnings[0].code == "diverged"
        return found.warnings[0]

    assert "no finite Z" in warning_after(1, 0)
    tracker = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    stiffness[1] = 1
    tracker.update(model)
    assert math.isinf(tracker.estimate(refine=False).sd)
    assert_holds(tracker.estimate(), 2 * NORMAL)
    assert "no finite Z" in warning_after(0, 1)


@slow
def test_the_tracking_goes_on_after_an_overflow():
    scale = nn.Parameter(torch.ones(()))
    model, tracker = logz.Energy(lambda x: square(x * scale), 2), logz.Tracker(ROWS)
    for value in 1, 1e30, 1:
        scale.data.fill_(value)
        tracker.update(model)
        assert math.isinf(tracker.estimate().sd) == (value > 1)
    assert_holds(tracker.estimate(), 2 * NORMAL)


with torch.random.fork_rng([]):
    torch.manual_seed(0)  # one such network in ten happens to rise in every direction
    RELU = nn.Sequential(nn.Linear(2, 8), nn.ReLU(), nn.Linear(8, 1))

IMPROPER = {
    "a flat coordinate": (lambda x: x[:, 0] ** 2, 2, None),
    "a flat direction": (lambda x: square(x @ TURN[:, 1:].float()), 5, None),
    "a sharp flat ridge": (lambda x: (x @ TURN[1:].T).abs().sum(1), 5, None),
    "linear": (lambda x: x.sum(1), 2, None),
    "relu": (RELU, 2, None),
    "1/|x|": (lambda x: x.abs().log1p(), 1, None),
    "1/|x| one way": (lambda x: (x @ TURN[0]).abs().log1p() + square(x @ TURN[1:].T), 5, None),
    "1/r² in a plane": (lambda x: square(x[:, :2]).log1p() + square(x[:, 2:]), 4, None),
    "turns down": (lambda x: square(x) - 1e-10 * (x**4).sum(1), 2, None),
    "a pole": (lambda x: square(x) + (x - 0.3).abs().log().sum(1), 1, None),
    "a pole along a line": (lambda x: square(x) + (x[:, 0] - x[:, 1]).abs().log(), 2, None),
    "a pole on a circle": (lambda x: square(x) + (x.norm(dim=1) - 1).abs().log(), 2, None),
    "two particles": (lambda x: square(x) + 3 * (x[:, :3] - x[:, 3:]).norm(dim=1).log(), 6, None),
    "Coulomb": (lambda x: square(x) - 1 / (x[:, :3] - x[:, 3:]).norm(dim=1), 6, None),
    "a pole at a bound": (lambda x: (1 - x).log(), 1, (0, 1)),
    "1/x above a bound": (lambda x: x.log1p(), 1, (0, None)),
    "1/x above one bound of two": (lambda x: x[:, 0].log1p() + x[:, 1], 2, (0, None)),
    "1/r² in a quadrant": (lambda x: square(x[:, :2]).log1p() + x[:, 2], 3, (0, None)),
    "1/r² in a half plane": (
        lambda x: square(x[:, :2]).log1p() + square(x[:, 2:]),
        3,
        ([0, -np.inf, -np.inf], None),
    ),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[slow] * ("sharp" in n)) for n in IMPROPER])
def test_a_density_with_no_finite_z_is_refused(name):
    function, shape, bounds = IMPROPER[name]
    with pytest.raises(logz.InputError, match="no finite Z"):
        logz.estimate_log_z(logz.Energy(function, shape, bounds=bounds))


def test_a_ladder_refuses_it_too():
    with pytest.raises(logz.InputError, match="no finite Z"):
        logz.tune_ladder(logz.Energy(lambda x: x[:, 0] ** 2, 2), rungs=4, steps=40, rounds=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: square(x) + (x[:, 0] - x[:, 1]).abs().log() / 2,
        lambda x: square(x) + 2 * (x[:, :3] - x[:, 3:]).norm(dim=1).log(),
        lambda x: 1e3 * x.abs().sum(1),
        funnel,
    ],
)
def test_a_peak_that_can_be_integrated_is_not_refused(function):
    backend, compiled = families.compiled(families.adopt(logz.Energy(function, 6)))
    assert backend.divergence(compiled, True) is None


@pytest.mark.parametrize(("shape", "power"), [(0.1, 1), (0.2, 0.2)], ids=["Gamma", "Weibull"])
def test_a_density_over_many_decades_is_not_refused(shape, power):
    model = logz.Energy(lambda x: (x**power + (1 - shape) * x.log()).sum(1), 2, bounds=(0, None))
    backend, compiled = families.compiled(families.adopt(model), abs(ROWS))
    assert backend.divergence(compiled, True) is None
