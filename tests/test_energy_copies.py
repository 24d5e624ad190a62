"""logz works on copies of a `logz.Energy`, which follow its training and leave it alone."""

import copy
import math
from collections import namedtuple
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from tiny_energies import (
    NORMAL,
    ROWS,
    Net,
    assert_holds,
    in_eval,
    nn,
    quadrature,
    square,
    torch,
)

import logz
from logz.models import families


def test_a_module_in_training_is_scored_and_left_alone():
    net, rows = Net(), torch.tensor(ROWS, dtype=torch.float32)
    net(rows.clone()).sum().backward()
    tensors = [*net.state_dict().values(), *(each.grad for each in net.parameters())]
    before, generator = [each.clone() for each in tensors], torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        table = logz.score(logz.Energy(net, 2), rows, budget=12_000)
    assert all(map(torch.equal, tensors, before))
    assert torch.equal(torch.get_rng_state(), generator)
    assert all(each.training for each in net.modules())
    assert torch.distributions.Distribution._validate_args
    assert table.attrs["log_z_sd"] < 0.05
    truth = -in_eval(net, ROWS) - quadrature(net)
    np.testing.assert_allclose(table.log_likelihood, truth, atol=4 * table.attrs["log_z_sd"])


def test_a_module_that_trains_in_place_is_tracked_and_resumed():
    net = Net()
    model, tracker = logz.Energy(net, 2), logz.Tracker(ROWS, tolerance=0.1)

    def train(*trackers):
        with torch.no_grad():
            net(torch.tensor(ROWS, dtype=torch.float32))  # moves the batch norm's statistics
            net.stiffness *= 1.1
            net.layers[3].weight *= 1.2
        for each in trackers:
            each.update(model)

    for _ in range(3):
        train(tracker)
    resumed = logz.Tracker.from_bytes(tracker.to_bytes(), like=model)
    train(tracker, resumed)
    assert resumed.estimate(refine=False) == tracker.estimate(refine=False)
    truth = quadrature(net)
    train()  # after the last update that the tracker has seen
    assert_holds(tracker.estimate(), truth)
    averaged = tracker.estimate(averaged=True)
    assert_holds(averaged, quadrature(averaged.model.function))

    net.temperature = 2.0
    with pytest.raises(logz.InputError, match="something that has changed"):
        tracker.update(model)
    with pytest.raises(logz.InputError, match="but the tracker follows"):
        tracker.update(logz.Energy(net, 2, bounds=(-9, 9)))
    net.temperature, net.stiffness = 1.0, -net.stiffness
    tracker.update(model)
    assert math.isinf((bound := tracker.estimate()).sd)
    assert "no finite Z" in bound.warnings[0]


GLOBAL = Net()


def of_a_global(x):
    return GLOBAL(x)


class Trainer:
    def __init__(self, net):
        self.net = net

    def energy(self, x):
        return self.net(x)


Pair = namedtuple("Pair", "net other")
WAYS = {
    "closure": lambda net: lambda x: net(x).squeeze(),
    "global": lambda _: of_a_global,
    "default": lambda net: lambda x, net=net: net(x),
    "partial": lambda net: partial(Net.forward, net),
    "method": lambda net: Trainer(net).energy,
    "decorated": lambda net: torch.no_grad()(lambda x: net(x)),
    "namespace": lambda net: partial(lambda x, its: its.net(x), its=SimpleNamespace(net=net)),
    "nested object": lambda net: partial(
        lambda x, its: its.inner.net(x), its=SimpleNamespace(inner=Trainer(net))
    ),
    "named tuple": lambda net: partial(lambda x, its: its.net(x), its=Pair(net, 1)),
    "data parallel": nn.DataParallel,
}


@pytest.mark.parametrize("way", WAYS)
def test_a_copy_outlasts_training(way):
    kept = families.adopt(model := logz.Energy(WAYS[way](GLOBAL), 2))
    before = -in_eval(GLOBAL, ROWS)
    with torch.no_grad():
        GLOBAL.layers[0].weight += 0.1
    np.testing.assert_allclose(kept.log_q(ROWS), before, atol=1e-5)
    for later in model, kept.rebuild(model.parameters()):
        np.testing.assert_allclose(later.log_q(ROWS), -in_eval(GLOBAL, ROWS), atol=1e-5)
    assert GLOBAL.layers[1].num_batches_tracked == 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_dtypes_and_normalised_weights(dtype):
    net = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 1))).to(dtype)
    truth = -copy.deepcopy(net).double()(torch.tensor(ROWS)).detach()[:, 0]
    tolerance = 1e-12 if dtype == torch.float64 else 1e-5
    np.testing.assert_allclose(logz.Energy(net, 2).log_q(ROWS), truth, atol=tolerance)


def test_a_module_in_training_that_no_copy_can_reach_is_never_called():
    class Hidden:
        net = Net()

    with pytest.raises(logz.InputError, match="in training mode"):
        logz.estimate_log_z(logz.Energy(lambda x: Hidden.net(x), 2))
    assert Hidden.net.layers[1].num_batches_tracked == 0


def test_only_the_loose_tensors_that_the_energy_reads_are_followed():
    class Loop:
        def __init__(self):
            self.scale, self.data, self.losses = torch.ones(2), torch.zeros(999), []

        def __call__(self, x):
            self.latest = square(x * self.scale)
            return self.latest

    model, tracker = logz.Energy(loop := Loop(), 2), logz.Tracker(ROWS, tolerance=0.1)
    for _ in range(2):
        loop.scale *= 1.2
        loop.losses.append(loop(torch.ones(5, 2)).mean())
        tracker.update(model)
    assert [*model.parameters()] == ["scale"]
    assert_holds(tracker.estimate(), 2 * NORMAL - 4 * math.log(1.2))


def test_what_no_copy_can_reach_is_refused_once_it_changes():
    class Hidden:
        scale = 1.0

    kept = families.adopt(logz.Energy(lambda x: Hidden.scale * square(x), 2))
    Hidden.scale = 1.01
    for use in kept.log_q, partial(logz.estimate_log_z, kept):
        with pytest.raises(logz.InputError, match="something that has changed"):
            use(ROWS)
