"""The settings that a tuned run chooses before it starts."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tuning_tools import chosen

import logz
from logz.models.learner import pace_of
from logz.settings import Settings
from logz.training.tuning import Tuning

pytestmark = pytest.mark.filterwarnings("ignore:(still-improving|overfitting)")


@pytest.mark.parametrize("given", [{"updates": 9}, {"tracking": "paper"}, {"tune": False}])
def test_a_run_that_is_not_tuned_has_the_plain_defaults(given):
    assert chosen(**given).resolved() == Settings(**given).resolved()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.integers(1, 10**7),
    st.integers(1, 5000),
    st.fixed_dictionaries(
        {},
        optional={
            "n_hidden": st.integers(1, 3000),
            "batch_size": st.integers(1, 500),
            "learning_rate": st.floats(1e-4, 0.9),
            "decay_after": st.floats(1, 1e4),
            "optimizer": st.sampled_from(["sgd", "momentum", "adam"]),
            "centering": st.booleans(),
            "weight_decay": st.floats(0, 1),
            "sampler": st.sampled_from(["apt", "pt", "pcd", "fpcd", "cd"]),
            "max_rungs": st.integers(10, 60),
            "chains": st.integers(1, 99),
            "eval_every": st.integers(1, 9999),
        },
    ),
)
def test_given_settings_keep_their_meaning(rows, n_visible, given):
    found, plain = chosen(rows, n_visible, **given), Settings(**given)
    assert {name: getattr(found, name) for name in given} == given
    if given.keys() & {"max_rungs", "chains"}:
        assert found.sampler == plain.sampler
    tuning = Tuning(found, rows, pace_of(n_visible * found.n_hidden, rows))
    rate, l1 = tuning.values(found.most_updates - 1)
    if given.keys() & {"learning_rate", "decay_after"}:
        assert (found.optimizer, rate) == (plain.optimizer, plain.rate(found.most_updates - 1))
    assert l1 == 0 or "weight_decay" not in given
    assert found.stiffness(l1) < 1
    assert found.taper == 0 or "weight_decay" not in given


def test_the_shape_of_the_data_sets_the_width_and_the_sampler():
    small, wide = chosen(500, 20), chosen(50_000, 784)
    assert (small.sampler, wide.sampler) == ("apt", "pcd")
    assert small.n_hidden < 100 < 500 < wide.n_hidden
    assert chosen(50_000, 5000).optimizer == "momentum"


@pytest.mark.parametrize(
    ("rows", "n_visible", "n_hidden", "stage"),
    [
        (1000, 100, 100, 500),
        (5000, 100, 100, 1000),
        (14_000, 100, 100, 2000),
        (14_000, 300, 400, 2000),
        (14_000, 784, 400, 1000),
        (5000, 784, 400, 500),
    ],
)
def test_more_data_get_longer_stages_unless_updates_cost_much(rows, n_visible, n_hidden, stage):
    assert chosen(rows, n_visible, n_hidden=n_hidden).stage == stage


def test_more_weights_for_each_row_get_a_stronger_penalty():
    assert pace_of(400_000, 4000).first_penalty == 20
    assert pace_of(400_000, 4000).least_penalty == 10


@pytest.mark.parametrize(("shape", "taper"), [((400, 300), 2.5), ((400, 500), 0)])
def test_with_fewer_rows_than_units_the_penalty_spares_no_weight(shape, taper):
    rows = np.random.default_rng(0).integers(2, size=shape)
    run = logz.train(rows, rows[:9], tune=True, stage=1, updates=2, sampler="pcd", chains=4)
    assert (json.loads(run.settings)["taper"], run.tuning_l1[-1]) == (taper, 0.01)
