"""What the tests of tuned runs share."""

from types import SimpleNamespace

from logz.models.families import family_named
from logz.models.visible import Visible
from logz.rows.units import Units
from logz.settings import Settings
from logz.training import recipe

QUICK = {"stage": 20, "n_hidden": 6}


def chosen(rows=5000, n_visible=100, **given):
    first = Settings.of(recipe.opening(given, own_observers=False))
    if not first.tune:
        return first
    first = family_named("rbm").tuned(first, Visible(Units("binary"), n_visible), rows, {*given})
    learner = SimpleNamespace(weight_count=n_visible * first.n_hidden)
    learner.choices = lambda given: {}
    return recipe.sized(first, {*given}, rows, n_visible, learner)
