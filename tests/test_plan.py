"""How the default tracking shares out its sweeps, on costs that are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_estimation import random_rbm

from logz.models.families import compiled
from logz.samplers import plan

BACKEND = compiled(random_rbm(48, 42, 0.1))[0]


def planned(ruggedness=0.0, lent=False, borrowed=False, tolerance=None, **costs):
    """Return a planner that has seen one refinement, whose routes had these costs."""
    made, costs = (
        plan.Planner(BACKEND, plan.ROUTES, tolerance, None, lent, borrowed),
        dict.fromkeys(plan.ROUTES, 100) | costs,
    )
    made.note_move({"variance": costs["trajectory"] / 1e6, "sweeps": 1e6, "updates": plan.PERIOD})
    level = {"ruggedness": ruggedness, "sweeps": 1e6, "sweeps_averaged": 1e6}
    level |= {"variance": costs["live"] / 1e6, "variance_averaged": costs["averaged"] / 1e6}
    gap = {"ancestry_variance": costs["gap"] / 1e6, "inflation": 1e6 / plan.LEAST}
    made.revise({"gap": gap, "level": level})
    return made


def test_lending_particles_to_training_buys_levels_that_owe_them_nothing():
    easy = planned(**dict.fromkeys(plan.ROUTES, 0.1))
    assert easy.sweeps["averaged"] < 2 * plan.LEAST
    easy = planned(lent=True, **dict.fromkeys(plan.ROUTES, 0.1))
    assert easy.sweeps["averaged"] > 10 * plan.LEAST


def test_the_plan_avoids_a_costly_route():
    by_gap, by_level = planned(live=1e5).sweeps, planned(gap=1e5).sweeps
    assert by_gap["gap"] > 5 * by_gap["live"]
    assert by_level["live"] > 5 * by_level["gap"]


def test_a_route_that_failed_on_few_sweeps_does_not_look_cheap():
    made = planned(gap=1e6, live=1e5)
    for _ in range(8):
        made.revise(
            {"gap": {"ancestry_variance": 50.0, "inflation": plan.LEAST / made.sweeps["gap"]}}
        )
    assert made.sweeps["live"] > 5 * made.sweeps["gap"]


def test_both_levels_of_a_rugged_model_keep_sweeps_to_search_with():
    made = planned(ruggedness=1.0, **dict.fromkeys(plan.ROUTES, 0.1))
    assert min(made.sweeps["live"], made.sweeps["averaged"]) > 20 * plan.LEAST
    assert sum(made.sweeps.values()) <= made.budget / 1.5


def test_an_easy_model_gets_few_sweeps_and_a_hard_one_more_than_usual():
    easy, usual, hard = (
        sum(planned(**dict.fromkeys(plan.ROUTES, cost)).sweeps.values()) for cost in (0.1, 300, 1e5)
    )
    assert easy == 4 * plan.LEAST
    assert 10 * easy < usual < hard / 1.4


@given(st.fixed_dictionaries(dict.fromkeys(plan.ROUTES, st.floats(0, 1e6))))
def test_a_plan_keeps_to_its_budget_and_drops_no_route(costs):
    made = planned(**costs)
    assert sum(made.sweeps.values()) <= made.budget
    assert min(made.sweeps.values()) >= plan.LEAST


def test_no_sweeps_go_to_a_model_that_is_already_within_the_tolerance():
    sweeps = planned(tolerance=0.1, trajectory=1e9, gap=1e9, averaged=1000, live=10_000).sweeps
    portion = sum(sweeps.values()) / 40  # they are handed out so many at a time
    assert sweeps["averaged"] == pytest.approx(1000 / 0.1**2, abs=portion)
    assert sweeps["live"] == pytest.approx(10_000 / 0.1**2, abs=portion)


def further(live, averaged, budget=None):
    """Return the next round for a tolerance of 0.1, after levels with these sweeps and sds."""
    level = {"sweeps": live[0], "variance": live[1] ** 2}
    level |= {"sweeps_averaged": averaged[0], "variance_averaged": averaged[1] ** 2}
    made = plan.Planner(BACKEND, plan.ROUTES, 0.1, budget)
    return made.more(level, {"live": live[1], "averaged": averaged[1]})


@pytest.mark.parametrize(
    ("spent", "sd", "sweeps"),
    [(400_000, 0.9, 400_000), (400_000, 0.101, 200_000), (400_000, 0.13, 276_000), (5000, 1, 1e5)],
)
def test_a_further_round_has_from_half_to_all_of_the_sweeps_so_far(spent, sd, sweeps):
    assert further((spent, sd), (5000, 0.05)) == {"live": pytest.approx(sweeps, abs=2)}


def test_a_model_that_is_nearly_there_does_not_starve_the_other():
    sweeps = further((5000, 0.38), (200_000, 0.101), budget=300_000)
    assert sweeps == {"live": pytest.approx(67_200, abs=2), "averaged": plan.LEAST}
