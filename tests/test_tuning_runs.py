"""Whole runs that tune themselves: their fit, setbacks, held-out rows and resuming."""

import json

import numpy as np
import pytest
from test_resume import Crash, at_step, crash
from training_tools import ROWS, VALID, assert_same_run, draw, paper, train, true_likelihood
from tuning_tools import QUICK

import logz
from logz.settings import STAGES
from logz.training.trainer import Trainer
from logz.training.tuning import Tuning

pytestmark = pytest.mark.filterwarnings("ignore:(still-improving|overfitting)")


def test_with_no_settings_it_comes_near_the_entropy():
    rng = np.random.default_rng(0)
    run = logz.train(draw(rng, 2000)[:, :12], draw(rng, 500)[:, :12])
    fresh = draw(rng, 20_000)[:, :12]
    _, counts = np.unique(draw(rng, 500_000)[:, :12] @ 2 ** np.arange(12), return_counts=True)
    entropy = -(counts / counts.sum()) @ np.log(counts / counts.sum())
    # Independent units are over 3 nats short.
    assert true_likelihood(logz.load_model(run), fresh) > -entropy - 0.15
    assert run.step[-1] < STAGES * json.loads(run.settings)["stage"]
    assert run.tuning_rate[-1] < run.tuning_rate.max() / 16
    assert "note" not in run.attrs


def test_a_tuned_run_is_filtered_again_and_by_the_paper_if_it_kept_its_ladder(tmp_path):
    full = logz.train(ROWS, VALID, **QUICK, keep_ladder=True)
    lean = logz.train(ROWS, VALID, **QUICK, out=tmp_path / "lean", checkpoint_every=7)
    assert lean.ladder_step.values.tolist() == lean.eval_step.values.tolist()
    assert lean.nbytes < full.nbytes / 5
    np.testing.assert_allclose(logz.filter_log(lean).log_z, full.log_z, atol=1e-4)
    assert abs(logz.filter_log(full, paper()).log_z[-1] - full.log_z[-1]) < 0.2
    with pytest.raises(logz.InputError, match="Train with keep_ladder on"):
        logz.filter_log(lean, paper())
    logz.report(lean, page := tmp_path / "lean.html")
    assert "could not" not in page.read_text()


def test_an_observer_of_every_step_s_ladder_has_it_logged():
    run = logz.train(ROWS, VALID, **QUICK, keep_ladder=False, observers=paper(), updates=30)
    assert run.sizes["ladder_step"] == 31


def test_a_taper_spares_large_weights():
    plain, tapered = (
        abs(train(l1=0.03, taper=each, updates=600).final_weights.values) for each in (0, 10)
    )
    assert tapered.max() > 1.5 * plain.max()


def test_after_a_setback_training_goes_on_from_the_best_model(monkeypatch):
    def records(trainer, records=Trainer.records):
        for record in records(trainer):
            if record.step == 305:  # no gradient could bring these units back
                rbm = trainer.public()
                trainer.go_back(logz.RBM(rbm.weights, rbm.visible_bias, rbm.hidden_bias - 200))
            yield record

    monkeypatch.setattr(Trainer, "records", records)
    run = logz.train(ROWS, VALID, tune=True, updates=1000, stage=100, n_hidden=6)
    found = [true_likelihood(logz.load_model(run, step=step), VALID) for step in (300, 400, 1000)]
    assert found[1] < found[0] - 1
    assert found[2] > found[0] - 0.1


@pytest.fixture
def setback(monkeypatch):
    """Make every run jump to a quite different model after update 100."""
    consider, go_back = Tuning.consider, Trainer.go_back

    def harsh(tuning, score, best):
        consider(tuning, score, best)
        tuning.setback = 100

    def far_back(trainer, model):
        go_back(trainer, logz.RBM(0 * model.weights, model.visible_bias, model.hidden_bias + 2))

    monkeypatch.setattr(Tuning, "consider", harsh)
    monkeypatch.setattr(Trainer, "go_back", far_back)


def test_the_papers_observers_see_the_jump_of_a_setback(setback):
    how = {"stage": 100, "updates": 101, "tune": True, "n_hidden": 6, "learning_rate": 0.3}
    run = logz.train(ROWS, VALID, keep_ladder=True, keep_models=True, **how)
    before, after = (logz.load_model(run, step=step).exact_log_z() for step in (100, 101))
    assert abs(after - before) > 2
    assert logz.filter_log(run, paper()).log_z[-1] == pytest.approx(after, abs=0.2)


def test_a_run_resumes_at_a_setback_as_if_unbroken(setback, tmp_path):
    how = {"stage": 100, "updates": 120, "tune": True, "n_hidden": 6}
    logz.train(ROWS, VALID, out=tmp_path / "whole", **how)
    with at_step(105, crash), pytest.raises(Crash):
        logz.train(ROWS, VALID, out=tmp_path / "broken", **how)
    logz.train(ROWS, VALID, out=tmp_path / "broken", resume=True)
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


def test_a_few_rows_are_not_penalised_into_independence():
    run = logz.train(ROWS[:20], VALID, stage=100)
    assert run.best_valid_likelihood > -11  # independent units reach −14


def test_given_updates_are_run_in_full():
    assert logz.train(ROWS, VALID, tune=True, updates=900, **QUICK).step[-1] == 900


def test_rows_are_held_out_and_never_trained_on():
    rows = np.hstack([draw(np.random.default_rng(0), 60), np.eye(60, dtype=np.uint8)])
    with pytest.warns(UserWarning, match="6 of the 60 training rows are held out"):
        run = logz.train(rows, **QUICK)
    model, held = logz.load_model(run), run.held_out.values
    assert run.best_valid_likelihood == pytest.approx(true_likelihood(model, rows[held]), abs=1e-4)
    rest = np.delete(rows, held, 0)
    assert run.best_train_likelihood == pytest.approx(true_likelihood(model, rest), abs=1e-4)
    # Each row has a column of its own, which the model has seen on only if it has seen the row.
    assert set(np.argsort(model.visible_bias[24:])[:6]) == set(held)


@pytest.mark.filterwarnings("ignore:.*too few rows to hold any out")
@pytest.mark.parametrize(
    "source", [{"rows": ROWS, "hold_out": 0}, {"rows": ROWS[:5]}, {"rows": draw}]
)
def test_it_can_do_without_validation_rows(source):
    run = logz.train(**source, **QUICK)
    assert "held_out" not in run
    assert "best_valid_likelihood" not in run
    assert run.best_train_likelihood > -15  # independent units reach about that


@pytest.mark.filterwarnings("ignore:There are no validation rows")
@pytest.mark.parametrize("more", [{}, {"sampler": "ptt"}, {"objective": "ratio-matching"}])
def test_a_resumed_tuned_run_equals_an_unbroken_one(tmp_path, more):
    more = more | {"checkpoint_every": 50}  # so it goes on from within a stage, and from an end
    logz.train(ROWS, out=tmp_path / "whole", **QUICK, **more)
    with at_step(75, crash), pytest.raises(Crash):
        logz.train(ROWS, out=tmp_path / "broken", **QUICK, **more)
    with at_step(109, crash), pytest.raises(Crash):
        logz.train(ROWS, out=tmp_path / "broken", resume=True, **QUICK, **more)
    logz.train(ROWS, out=tmp_path / "broken", resume=True)
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


@pytest.mark.filterwarnings("ignore:still-improving")
def test_too_few_rows_to_hold_any_out_are_noted():
    with pytest.warns(UserWarning, match="too few rows to hold any out"):
        logz.train(ROWS[:8], n_hidden=2, updates=4, tune=True)
