"""What a run says of how it ended, and the advice that it gives."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from cli_session import command
from training_tools import ROWS, VALID, train, true_likelihood
from tuning_tools import QUICK

import logz
from logz.diagnostics import Code
from logz.tracking.selection import Selection
from logz.training import ending
from logz.training.tuning import Score, best_of

pytestmark = pytest.mark.filterwarnings("ignore:(still-improving|overfitting)")


def curve(training, valid, sd=0.01):
    return [Score(100 * n, *each, sd) for n, each in enumerate(zip(training, valid, strict=True))]


@pytest.mark.parametrize(
    ("scores", "ran_out", "expected"),
    [
        (curve(range(5), range(5)), True, {"updates": 800}),
        (curve(range(5), range(5)), False, None),
        (curve(range(5), range(5), sd=1), True, None),
        (curve(range(5), [0, 1, 2, 2, 2]), True, None),
        (curve(range(5), [0, 3, 2, 1, 2]), True, {"l1": 0.01}),
        (curve([0, 3, 2, 1, 0], [0, 3, 2, 1, 0]), True, None),
        ([], True, None),
    ],
)
def test_advice_needs_a_change_beyond_the_errors(scores, ran_out, expected):
    found = ending.advice(scores, scores and best_of(scores), True, ran_out, 0.0, 100)
    assert (found and found[1]) == expected


def test_advice_on_the_penalty_keeps_its_taper():
    scores = curve(range(5), [0, 3, 2, 1, 2])
    note, settings = ending.advice(scores, best_of(scores), True, True, 0.02, 100, 2.5)
    assert settings == {"l1": 0.03, "taper": 2.5}
    assert "--taper 2.5" in note


def test_a_tuned_run_that_ends_too_soon_says_so():
    with pytest.warns(UserWarning, match=r"still-improving: .* updates=600"):
        logz.train(ROWS, VALID, stage=15, n_hidden=6, learning_rate=0.1)


@pytest.mark.parametrize(
    ("count", "flags", "code"),
    [(103, "--updates 60", "still-improving"), (12, "--updates 900", "overfitting")],
)
def test_the_command_to_go_on_gives_a_better_model(tmp_path, monkeypatch, count, flags, code):
    monkeypatch.chdir(tmp_path)
    np.savez("my rows.npz", train=ROWS[:count], valid=VALID)
    flags += " --hidden 12 --eval-every 30 --batch-size 12 --learning-rate 0.2 --json"
    _, first, err = command(f"train 'my rows.npz' --out run {flags}")
    assert err.count(f"note: {code}: ") == 1
    again = shlex.split(err.partition("To go on: ")[2].splitlines()[0])
    assert max(again.count(word) for word in again if word.startswith("--")) == 1
    status, second, _ = command(shlex.join(again[1:]))
    assert status == 0
    ends = []
    for each in first, second:
        final = logz.load_model(f"{json.loads(each)['run']}/averaged.nc")
        found = json.loads(each)["likelihood"]["valid"]["mean"]
        ends.append(found if code == "still-improving" else true_likelihood(final, VALID))
    assert ends[1] > ends[0] + 0.1


def test_a_plain_run_keeps_its_note_in_an_attribute():
    assert train().note.startswith("still-improving: the validation likelihood rose")


@pytest.mark.parametrize(
    ("code", "tune", "doubted", "stands"),
    [
        (Code.COLLAPSED_WEIGHTS, True, 200, False),
        (Code.COLLAPSED_WEIGHTS, True, 10, False),
        (Code.COLLAPSED_WEIGHTS, False, 10, False),
        (Code.PROBABILITY_ABOVE_1, True, 200, True),
    ],
)
def test_a_fresh_estimate_can_clear_the_last_evaluation(monkeypatch, code, tune, doubted, stands):
    def consider(selection, found, consider=Selection.consider):
        if found[0].step >= doubted:
            found = [replace(each, sd=100.0, warnings=[code("Rough.")]) for each in found]
        consider(selection, found)

    monkeypatch.setattr(Selection, "consider", consider)
    run = logz.train(ROWS, VALID, updates=200, eval_every=10, learning_rate=0.2, tune=tune, **QUICK)
    assert [each.code for each in logz.warnings_of(run)] == [code] * stands
    assert run.best_step > 100
