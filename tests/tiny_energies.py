"""Small PyTorch energies, and their true log Z. Without PyTorch, importing this skips the tests."""

import copy
import itertools
import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

torch = pytest.importorskip("torch")
nn = torch.nn

NORMAL = math.log(2 * math.pi) / 2  # log Z of one standard normal coordinate
ROWS = np.random.default_rng(0).normal(size=(300, 2))
TURN = torch.tensor(stats.ortho_group.rvs(5, random_state=0))
slow = pytest.mark.slow


def square(x):
    return x.flatten(1).square().sum(1) / 2


def funnel(x):
    normal = torch.distributions.Normal
    return -normal(0, 3).log_prob(x[:, 0]) - normal(0, (x[:, :1] / 2).exp()).log_prob(x[:, 1:]).sum(
        1
    )


class Net(nn.Module):
    """It has all that a copy could get wrong."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            first, second, tied, last = map(nn.Linear, (2, 8, 8, 8), (8, 8, 8, 1))
        tied.weight = second.weight
        self.layers = nn.Sequential(
            first, nn.BatchNorm1d(8), nn.Dropout(), second, nn.Tanh(), tied, last
        )
        self.register_buffer("stiffness", torch.tensor([1.5, 1.5]))
        self.register_buffer("order", torch.tensor([1, 0]))
        self.temperature = 1.0

    def forward(self, x):
        self.latest = self.layers(x[:, self.order])  # a cached result, with a graph
        return (self.latest + (x.mul_(1) ** 2 @ self.stiffness)[:, None] / 2) / self.temperature


def in_eval(net, rows):
    vars(net).pop("latest", None)
    with torch.no_grad():
        return copy.deepcopy(net).eval()(torch.tensor(rows, dtype=torch.float32)).numpy()[:, 0]


def quadrature(net):
    grid = np.array([*itertools.product(np.linspace(-8, 8, 81), repeat=2)])
    return logsumexp(-in_eval(net, grid)) + 2 * math.log(0.2)


def assert_holds(found, truth, most=0.1):
    assert not found.warnings
    assert found.sd < most
    assert abs(found.log_z - truth) < 4 * found.sd
