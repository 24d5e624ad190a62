"""Copies of a row stay on one side of a hold-out, unless chance explains them."""

import itertools

import numpy as np
import pytest

import logz
from logz.training.batches import Shuffled

RNG = np.random.default_rng(0)


def bits(*shape, share=0.5):
    return (RNG.random(shape) < share).astype(np.uint8)


def held_out(rows, share=0.1):
    batches = Shuffled(rows, 1, np.random.default_rng(0))
    return batches.hold_out(share, False), batches.rows


def shared(rows, others):
    return {row.tobytes() for row in rows} & {row.tobytes() for row in others}


COPIED = {
    "bits": bits(70, 40).repeat(6, 0),
    "sparse bits": bits(200, 300, share=0.05).repeat(2, 0),
    "drawn with replacement": bits(300, 50)[RNG.integers(300, size=900)],
    "spins": (2 * bits(70, 40).astype(np.int8) - 1).repeat(3, 0),
    "labels": RNG.integers(6, size=(100, 15), dtype=np.uint8).repeat(4, 0),
    "real numbers": np.asfortranarray(RNG.normal(size=(100, 2)).repeat(4, 0)),
}


@pytest.mark.parametrize("rows", COPIED.values(), ids=COPIED)
def test_copies_stay_on_one_side(rows):
    held, kept = held_out(rows)
    assert not shared(held.rows, kept)
    assert 0.08 * len(rows) < len(held.rows) <= 0.1 * len(rows)
    np.testing.assert_array_equal(held.rows, rows[held.positions])


_LINES = np.array([*itertools.product([0, 1], repeat=4)], np.uint8)
_BARS_AND_STRIPES = np.vstack([_LINES.repeat(4, 1), np.tile(_LINES, 4)])
HONEST = {
    "no repeats": bits(500, 40),
    "correlated bits": bits(5000, 16, share=RNG.beta(0.5, 1, (5000, 1))),
    "bars and stripes": np.tile(_BARS_AND_STRIPES, (20, 1)),
    "a few prototypes": bits(8, 200).repeat(50, 0),
    "prototypes with rare flips": bits(30, 100).repeat(100, 0) ^ bits(3000, 100, share=0.005),
    "rounded numbers": RNG.normal(0, 3, (2000, 2)).round(),
    "one row": np.ones((50, 5), np.uint8),
}


@pytest.mark.parametrize("rows", HONEST.values(), ids=HONEST)
def test_rows_that_recur_by_chance_are_a_plain_random_sample(rows):
    plain = np.random.default_rng(0).choice(len(rows), len(rows) // 10, replace=False)
    np.testing.assert_array_equal(held_out(rows)[0].positions, np.sort(plain))


def test_only_the_copied_rows_of_a_mixture_are_kept_together():
    copied, empty = bits(100, 60).repeat(4, 0), np.zeros((400, 60), np.uint8)
    held, kept = held_out(np.vstack([copied, empty, bits(400, 60)]))
    assert shared(held.rows, kept) == {empty[0].tobytes()}


def test_copies_that_outnumber_the_hold_out_leave_none():
    assert held_out(COPIED["bits"], share=0.01)[0] is None


@pytest.mark.filterwarnings("ignore:There are no validation rows")
def test_the_validation_likelihood_of_copied_rows_is_that_of_new_ones():
    settings = {"n_hidden": 12, "updates": 600, "eval_every": 100, "sampler": "pcd"}
    rows = np.random.default_rng(1).integers(2, size=(30, 40)).repeat(8, 0)
    run = logz.train(rows, hold_out=0.2, **settings)
    # No model beats fair coins on new rows, while one that has seen them gains many nats.
    assert run.best_valid_likelihood < -40 * np.log(2) + 1


@pytest.mark.filterwarnings("ignore:There are no validation rows")
def test_a_resumed_run_holds_out_the_rows_that_it_did_before(tmp_path, monkeypatch):
    rows, settings = COPIED["bits"], {"n_hidden": 4, "hold_out": 0.1, "out": tmp_path / "run"}
    with monkeypatch.context() as patch:  # as in format 2, where the choice ignored copies
        patch.setattr(Shuffled, "_at_random", lambda _, count: np.arange(0, 2 * count, 2))
        first = logz.train(rows, updates=10, **settings).held_out.values
    resumed = logz.train(rows, updates=20, resume=True, **settings)
    assert resumed.step[-1] == 20
    np.testing.assert_array_equal(resumed.held_out, first)
    with pytest.raises(logz.InputError, match="training data was"):
        logz.train(rows[:60], updates=30, resume=True, **settings)


def test_real_data_of_few_states_lose_nothing(real_data):
    rows = np.load(real_data / "nltcs.npz")["train"]
    test_rows_that_recur_by_chance_are_a_plain_random_sample(rows)
