"""An estimate that has not converged is a lower bound, wherever it shows."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cli_session import answer, command
from hard_models import spin_glass

import logz
from logz.cli import sweep as sweep_command
from logz.cli.printing import recommended
from logz.sweeping.grid import Grid
from logz.sweeping.ranking import rank
from logz.tracking.audit import _misled

GLASS, TRUTH = spin_glass(30, blocks=24)
ROWS = (np.random.default_rng(0).random((40, 192)) < 0.5).view(np.uint8)
FLAT = logz.RBM(np.zeros((192, 1)), np.zeros(192), [0.0])
QUICK = {"n_hidden": 44, "updates": 20, "eval_every": 10, "learning_rate": 0.01, "sampler": "pcd"}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logz.save_model(GLASS, "glass.nc")
    logz.save_model(FLAT, "flat.nc")
    np.save("rows.npy", ROWS)


@pytest.fixture(scope="module")
def bound():
    return logz.estimate_log_z(GLASS, budget=2000)


def assert_no_interval(text):
    assert not re.search(r"\b(inf|nan)\b|log Z =", text)


def page_of(source):
    html = logz.report(source, "report.html", overwrite=True).read_text()
    return re.sub(r"(?s)<svg.*?</svg>|<style.*?</style>|<[^>]*>", " ", html)


@pytest.mark.parametrize("method", ["combined", "ais", "reverse-ais"])
def test_it_is_below_the_truth_and_its_advice_fits_a_fixed_model(method):
    found = logz.estimate_log_z(GLASS, None, method, budget=4000)
    assert found.sd == np.inf
    assert found.log_z < TRUTH
    (warning,) = found.warnings
    assert str(found) == f"log Z ≥ {found.log_z:.3f}\n{warning}"
    assert "lower bound" in warning
    assert "budget" in warning
    assert "learning rate" not in warning


def test_the_budget_that_it_advises_is_taken(bound):
    budget = re.search(r"budget of (\S+) or more", bound.warnings[0])[1]
    assert int(budget) >= 10 * 2000
    found = logz.estimate_log_z(GLASS, budget=int(budget))
    assert answer(f"evaluate glass.nc --budget {budget}")["log_z"] == pytest.approx(found.log_z)


def test_its_likelihoods_are_above_the_truth(bound):
    exact, found = GLASS.log_q(ROWS) - TRUTH, bound.likelihood(ROWS)
    assert found.mean > exact.mean()
    assert found.sd == np.inf
    assert str(found) == f"log-likelihood ≤ {found.mean:.3f}"
    with pytest.warns(UserWarning, match="lower bound"):
        table = logz.score(bound, ROWS)
    assert (table.log_likelihood > exact).all()
    assert (table.attrs["upper_bound"], table.attrs["lower_bound"]) == (True, False)
    assert not logz.score(FLAT, ROWS).attrs["upper_bound"]


def test_a_comparison_has_no_verdict(bound):
    found = logz.compare(bound, FLAT, ROWS)
    assert found.difference_sd == np.inf
    assert found.verdict.startswith("No verdict")
    assert_no_interval(str(found))
    for models, sign in ("glass.nc flat.nc", "≤"), ("flat.nc glass.nc", "≥"):
        text = command(f"compare {models} --data rows.npy --budget 2000").out
        assert re.search(r"glass.nc +≤ -\d", text)
        assert re.search(r"flat.nc +-133.084", text)
        assert re.search(rf"A less B +{sign} ", text)


@pytest.mark.parametrize("line", ["evaluate glass.nc --data rows.npy", "score glass.nc rows.npy"])
def test_the_commands_show_bounds(line):
    ended, found = command(line := f"{line} --budget 2000"), answer(line)
    (likelihood,) = found["likelihood"].values()
    assert f"log Z ≥ {found['log_z']:.3f}" in ended.out
    assert f"≤ {likelihood['mean']:.3f}" in ended.out
    assert_no_interval(ended.out)
    assert "lower bound" in ended.err
    assert (found["log_z_sd"], likelihood["log_z_sd"], found["log_z_is_bound"]) == (
        None,
        None,
        True,
    )
    assert "log_z_is_bound" not in answer("evaluate flat.nc")


def test_the_report_of_an_evaluation():
    found = answer("evaluate glass.nc --data rows.npy --budget 2000 --out e.nc")
    text = page_of("e.nc")
    assert f"log Z ≥ {found['log_z']:.3f}" in text
    assert "learning rate" not in text
    assert_no_interval(text)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run whose audit cannot converge."""
    folder = tmp_path_factory.mktemp("bound") / "run"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("logz.sampling.convergence._MOST_SCATTER", 0)
        patch.setattr("logz.tracking.audit.DEFAULT_BUDGET", 0)
        with logz.train(ROWS[:, :48], ROWS[:20, :48], out=folder, **QUICK) as made:
            return folder, made.load()


def test_a_runs_audit(run):
    folder, stored = run
    assert stored.best_log_z_sd == np.inf
    assert any("lower bound" in each for each in json.loads(stored.warnings))
    lines = "\n".join(recommended(stored, folder).lines)
    assert f"log Z ≥ {stored.best_log_z:.3f}" in lines
    assert f"≤ {stored.best_valid_likelihood:.3f}" in lines
    with pytest.warns(UserWarning, match="lower bound"):
        assert logz.score(stored, ROWS[:, :48]).attrs["upper_bound"]
    text = page_of(folder)
    assert f"≥ {stored.best_log_z:.3f}" in text
    assert f"≤ {stored.best_valid_likelihood:.3f}" in text
    assert f"at most {stored.best_valid_likelihood:.2f}" in text
    assert_no_interval(text)


def test_a_bound_still_shows_that_tracking_was_too_low(bound):
    tracked = replace(bound, sd=0.1, step=10, warnings=[])
    assert "below its audit" in _misled(replace(tracked, log_z=bound.log_z - 10), bound)[0]
    assert not _misled(replace(tracked, log_z=bound.log_z + 10), bound)


def test_a_sweep_does_not_rank_it(run):
    valid = ROWS[:20, :48]
    sound = logz.train(ROWS[:, :48], valid, **QUICK | {"n_hidden": 2})
    ranking = rank(Grid({"seed": [0, 1]}, {}), [run[1], sound], ["", ""], valid, None)
    np.testing.assert_equal(ranking["rank"].values, [np.nan, 1])
    figure = f"≤ {ranking.valid_likelihood[0]:.3f}"
    lines = sweep_command._ranking_table(sweep_command._runs(ranking, Path()))
    assert [figure in line for line in lines] == [False, False, True]
    assert figure in page_of(ranking)


def test_a_saved_net_keeps_it_and_claims_no_lower_bound(bound):
    lower = logz.RBM(np.zeros((5, 192)), np.zeros(5), np.zeros(192))
    net = logz.DBN([lower, GLASS], log_z=bound.log_z, log_z_sd=bound.sd, warnings=bound.warnings)
    logz.save_model(net, "net.nc")
    assert logz.load_model("net.nc").log_z_sd == np.inf
    with pytest.warns(UserWarning, match="lower bound"):
        attrs = logz.score("net.nc", ROWS[:, :5], draws=2).attrs
    assert not attrs["lower_bound"]
    assert not attrs["upper_bound"]
    np.save("some.npy", ROWS[:, :5])
    text = command("score net.nc some.npy --draws 2").out
    assert "log Z ≥" in text
    assert "These are lower bounds" not in text
