"""The functions, arguments and rows that a `logz.Energy` takes, and those that it refuses."""

import numpy as np
import pandas as pd
import pytest
from tiny_energies import ROWS, Net, nn, square, torch

import logz


def test_a_series_is_one_column():
    assert logz.Energy(square, 1).log_q(pd.Series([1.0, 2.0])).tolist() == [-0.5, -2]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: square(x) + x.sqrt().sum(1), "NaN or -inf at the state"),
        (lambda x: square(x) + 0 * (3.5 - x).sqrt().sum(1), "NaN or -inf at the state"),
        (lambda x: square(x) + torch.inf, r"\+inf at every state"),
        (lambda x: square(x) + x[:, :1], r"one number for each state.*shape \(12, 12\)"),
        (lambda x: square(x + torch.randn_like(x)), "draws random numbers"),
        (lambda x: square(x - x.mean(0)), "the other states in its batch"),
        (nn.Linear(3, 1), r"failed on a float32 tensor of shape \(12, 2\)"),
    ],
)
def test_a_faulty_function_is_named(function, words):
    generator = torch.get_rng_state()
    with pytest.raises(logz.InputError, match=words):
        logz.estimate_log_z(logz.Energy(function, 2))
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: logz.Energy(Net, 2), "function must be"),
        (lambda: logz.Energy(square, (2, 0)), "shape must be"),
        (lambda: logz.Energy(square, 2, bounds=(1, 0)), "low below"),
        (lambda: logz.Energy(square, 2, bounds=([0, 0, 0], 1)), "bounds must be a pair"),
        (lambda: logz.Energy(square, 2, bounds=(0, 1), binary=True), "not both"),
        (lambda: logz.score(logz.Energy(square, 2, bounds=(0, 9)), ROWS), "within the bounds"),
        (lambda: logz.score(logz.Energy(square, (2, 3)), np.zeros((5, 3, 2))), "states of shape"),
        (lambda: logz.estimate_log_z(Net()), r"logz.Energy\(module, shape\)"),
    ],
)
def test_a_wrong_argument_is_named(call, words):
    with pytest.raises(logz.InputError, match=words):
        call()
