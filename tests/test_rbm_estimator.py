"""RBMEstimator's parameters, failures, weights and labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.validation import check_is_fitted

import logz

RNG = np.random.default_rng(0)
ROWS = RNG.integers(2, size=(200, 4))
CODES = RNG.choice(3, (200, 3), p=[0.7, 0.2, 0.1])
CODES[-1, 1] = 3  # a label that the first fold lacks
LABELS = np.array(["no", "maybe", "yes", "refused"])[CODES]


def estimator(updates=20, settings=(), **parameters):
    exact = {"observers": [logz.ExactObserver()], "sampler": "pcd", "n_hidden": 2}
    return logz.RBMEstimator(updates=updates, settings=exact | dict(settings), **parameters)


def test_a_parameter_replaces_its_entry_in_the_settings():
    search = GridSearchCV(estimator(), {"n_hidden": [1, 3]}, cv=2).fit(ROWS)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_estimator_.model_.n_hidden == search.best_params_["n_hidden"]
    seeded = estimator(settings={"seed": 5})
    assert seeded.fit(ROWS).run_.seed == 5
    assert seeded.set_params(random_state=6).fit(ROWS).run_.seed == 6


@pytest.mark.parametrize("fitted_before", [False, True])
def test_a_failed_fit_leaves_it_unfitted(fitted_before):
    rbm = estimator().fit(ROWS) if fitted_before else estimator()
    with pytest.raises(logz.InputError):
        rbm.fit(ROWS[:, :3] * 7)
    with pytest.raises(NotFittedError):
        check_is_fitted(rbm)
    with pytest.raises(NotFittedError):
        rbm.score(ROWS)


def test_weights_count_in_the_fit_and_in_the_score():
    weights = np.where(ROWS[:, 0], 9.0, 1.0)
    rbm = estimator(300).fit(ROWS, sample_weight=weights)
    every = np.arange(16)[:, None] >> np.arange(4) & 1
    share = np.exp(rbm.score_samples(every)) @ every[:, 0]
    assert share == pytest.approx(np.average(ROWS[:, 0], weights=weights), abs=0.03)
    repeated = ROWS.repeat(weights.astype(int), 0)
    assert rbm.score(ROWS, sample_weight=weights) == pytest.approx(rbm.score(repeated))
    with pytest.raises(logz.InputError, match="sample_weight must have one number"):
        rbm.fit(ROWS, sample_weight=weights[1:])


@pytest.mark.parametrize(
    "table", [CODES, LABELS, pd.DataFrame(LABELS, columns=[*"abc"])], ids=["codes", "text", "frame"]
)
def test_a_fold_may_lack_a_label(table):
    rbm = estimator(settings={"visible": "potts"})
    with pytest.warns(UserWarning, match="never saw, in 1 cells; the first is in row 99, column 1"):
        scores = cross_val_score(rbm, table, cv=2, error_score="raise")
    entropy = -3 * np.log([0.7, 0.2, 0.1]) @ [0.7, 0.2, 0.1]
    assert scores == pytest.approx(-entropy, abs=0.35)  # 3 standard errors of 100 rows


def test_a_new_label_counts_as_one_that_was_seen_once():
    rbm = estimator(visible="potts").fit(LABELS[:100])
    with pytest.warns(UserWarning, match="never saw"):
        new, known = rbm.score_samples([["no", "refused", "yes"], ["no", "no", "yes"]])
        assert rbm.transform([["no", "refused", "yes"]]).shape == (1, 2)
    assert known == pytest.approx(rbm.score([["no", "no", "yes"]]))
    shares = np.mean(LABELS[:100, 0] == "no"), 1 / 100, np.mean(LABELS[:100, 2] == "yes")
    assert new == pytest.approx(np.log(shares).sum(), abs=0.3)


@pytest.mark.parametrize("settings", [{}, {"sequence_weights": True}])
def test_an_alignment_is_scored_with_the_weights_of_its_fit(tmp_path, settings):
    (path := tmp_path / "rows.fasta").write_text(">a\nACGU\n" * 9 + ">b\nGGAC\n")
    rbm = estimator(settings=settings).fit(rows := logz.load_data(path))
    weights = [1] * 9 + [9 if settings else 1]
    assert rbm.score(rows) == pytest.approx(np.average(rbm.score_samples(rows), weights=weights))
    assert rbm.score(rows) == pytest.approx(rbm.run_.best_train_likelihood.item(), abs=1e-4)


def test_another_family_is_refused_before_the_fit():
    with pytest.raises(logz.InputError, match="only RBMs"):
        logz.RBMEstimator(settings={"model": "pairwise"}).fit(ROWS)
