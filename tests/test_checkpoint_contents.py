"""A checkpoint holds no training rows, and the natural gradient's moments lose nothing by it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax
from tiny_dbm import random_dbm
from tiny_models import log_joint, random_rbm, states
from training_tools import assert_same_run

import logz
from logz.io.state import load_state

WIDTH = 48  # no model learns such rows in a few updates, and no chain meets one by chance
ROWS = np.random.default_rng(0).integers(2, size=(200, WIDTH), dtype=np.uint8)
NATURAL = {"optimizer": "natural", "batch_size": 10, "chains": 10, "sampler": "pcd"}
COPYING = logz.RBM(20 * np.eye(WIDTH), np.full(WIDTH, -10), np.full(WIDTH, -10))
CASES = {
    "tracked": {"n_hidden": 4, "unlearn": True, "sampler": "apt"},
    "ratio matching": {"n_hidden": 4, "objective": "ratio-matching", "tracking": None},
    "cd, whose samples equal the rows": {"init": COPYING, "sampler": "cd", "tracking": None},
    "dbm": {"model": "dbm", "n_hidden": [4, 3], "row_weights": np.arange(200.0)},
    "pairwise": {"model": "pairwise", "unlearn": True},
}


def state_in(folder):
    return load_state(folder / "checkpoint.nc", "checkpoint")["state"]


def rows_in(folder):
    """Count the training rows whose bytes are in a checkpoint, in any type of state."""
    stored = (folder / "checkpoint.nc").read_bytes()
    forms = [np.packbits(ROWS, axis=1), *(ROWS.astype(kind) for kind in ("u1", "f4", "f8"))]
    return sum(row.tobytes() in stored for form in forms for row in form)


def test_the_search_for_rows_finds_those_of_a_tracker(tmp_path):
    logz.Tracker(ROWS).save(tmp_path / "checkpoint.nc")
    assert rows_in(tmp_path) == len(ROWS)


@pytest.mark.parametrize("case", CASES)
def test_between_two_inversions_it_holds_no_row_and_resumes_exactly(tmp_path, case):
    options = NATURAL | CASES[case] | {"eval_every": 20, "resume": True, "tune": False}
    logz.train(ROWS, out=tmp_path / "parts", updates=40, **options).close()
    assert rows_in(tmp_path / "parts") == 0
    for name in "parts", "whole":
        logz.train(ROWS, out=tmp_path / name, updates=60, **options).close()
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.filterwarnings("ignore:still-improving", "ignore:overfitting")
def test_the_rows_in_a_checkpoint_of_format_2_are_not_carried_on(tmp_path):
    stored = Path(__file__).parent / "format_2"
    folder, rows = shutil.copytree(stored / "tuned", tmp_path / "run"), np.load(stored / "rows.npz")
    with rows:
        old = state_in(folder)["trainer"]
        assert old["rule"]["curvature"]["pending"]
        data = np.split(rows["tuned"], [40])
    logz.train(*data, out=folder, resume=True, updates=old["step"] + 1).close()
    (samples,) = state_in(folder)["trainer"]["rule"]["curvature"]["samples"]
    assert len(samples) == 4  # the chains of that one update


def second_moments(chances, *layers):
    units = np.hstack(layers)
    moments = units.T @ (chances[:, None] * units)
    np.fill_diagonal(moments, chances @ units)
    return moments


VISIBLE = states(4)
WEIGHTS = np.where(VISIBLE[:, 0] & VISIBLE[:, 1], 20.0, 1.0) * (VISIBLE[:, 3] == 0)
SHARES = WEIGHTS / WEIGHTS.sum()


def settled_moments(folder, model, **options):
    """Return the moments after so many updates of a fixed model that the first are forgotten."""
    options = NATURAL | {"learning_rate": 0.0, "updates": 1250, "tracking": None} | options
    logz.train(VISIBLE, row_weights=WEIGHTS, init=model, out=folder, **options).close()
    rule = state_in(folder)["trainer"]["rule"]
    return rule.get("rule", rule)["curvature"]["moments"]


# Each moment is a mean over about 9,000 rows, so its sd is at most 0.005.
@pytest.mark.parametrize(
    ("options", "positive"),
    [
        ({}, 0.5),
        ({"chains": 30}, 0.25),
        ({"sampler": "cd"}, 0.5),
        ({"objective": "ratio-matching"}, 1),
    ],
)
def test_an_rbms_moments_are_those_of_the_weighted_rows_and_the_samples(
    tmp_path, options, positive
):
    model = random_rbm(4, 3)
    joint = softmax(log_joint(model))
    negative = joint.sum(axis=1)
    if options.get("sampler") == "cd":
        negative = SHARES @ (joint / negative[:, None]) @ (joint / joint.sum(axis=0)).T
    chances = positive * SHARES + (1 - positive) * negative
    truth = second_moments(chances, VISIBLE, expit(VISIBLE @ model.weights + model.hidden_bias))
    np.testing.assert_allclose(settled_moments(tmp_path, model, **options), truth, atol=0.02)


def test_a_dbms_moments_are_those_of_the_posteriors_and_the_samples(tmp_path):
    model, every = random_dbm([4, 3, 2], scale=0.5), states(6)
    (lower, upper), (visible_bias, middle_bias, top_bias) = model.weights, model.biases
    fields = every[:, :4] @ lower + every[:, 4:] @ upper.T + middle_bias
    log_q = every @ np.r_[visible_bias, top_bias] + np.logaddexp(0, fields).sum(axis=1)
    positive = SHARES[:, None] * softmax(log_q.reshape(16, 4), axis=1)
    truth = second_moments((positive.ravel() + softmax(log_q)) / 2, every, expit(fields))
    np.testing.assert_allclose(settled_moments(tmp_path, model), truth, atol=0.02)
