"""Contact scores, against the formula in plain loops and against couplings that were planted."""

import itertools

import numpy as np
import pandas as pd
import pytest
import tiny_layers
from cli_session import answer, refusal
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from own_parts import random_ising

import logz

SITES, LETTERS = 7, "AC-G"


def potts(seed=0, shift=0.0):
    """Return a model. The `shift` adds terms in one site's state alone, which change no score."""
    rng = np.random.default_rng(seed)
    upper = rng.normal(size=(SITES, 4, SITES, 4)) + shift * rng.normal(size=(SITES, 4, SITES, 1))
    upper *= np.triu(np.ones((SITES, SITES)), 1)[:, None, :, None]
    return logz.Pairwise(
        upper + upper.transpose(2, 3, 0, 1), np.zeros((SITES, 4)), alphabet=LETTERS
    )


def by_formula(couplings, kept, usual=np.mean):
    sites = len(couplings)
    norms = np.zeros((sites, sites))
    for i, j in itertools.permutations(range(sites), 2):
        block = couplings[i, :, j]
        block = block - block.mean(0) - block.mean(1)[:, None] + block.mean()
        norms[i, j] = np.linalg.norm(block[np.ix_(kept, kept)])
    means = [usual(np.delete(row, site)) for site, row in enumerate(norms)]
    return norms - np.outer(means, means) / usual(means)


def assert_scores(pairs, truth, **tolerance):
    np.testing.assert_allclose(pairs.score, truth[pairs.i - 1, pairs.j - 1], **tolerance)


@given(st.integers(0, 1000), st.floats(-3, 3))
def test_scores_follow_the_formula_in_any_gauge(seed, shift):
    pairs = logz.contacts(potts(seed, shift))
    assert [*pairs] == ["i", "j", "score"]
    assert len(pairs) == 21
    assert pairs.score.is_monotonic_decreasing
    assert_scores(pairs, by_formula(potts(seed).couplings, [0, 1, 3]), atol=1e-9)


def test_a_model_with_frequencies_is_corrected_by_medians():
    couplings, even = potts().couplings, np.full((SITES, 4), 0.25)
    model = logz.Pairwise(couplings, np.zeros((SITES, 4)), alphabet=LETTERS, frequencies=even)
    assert_scores(logz.contacts(model), by_formula(couplings, [0, 1, 3], np.median), atol=1e-6)


def test_the_couplings_of_a_rare_state_count_for_little():
    blocks, often = np.zeros((3, 3, 3)), np.tile([0.499, 0.499, 0.002], (3, 1))
    blocks[0, 2, 2], blocks[1, :2, :2] = 5, [[1, -1], [-1, 1]]
    for frequencies, best in (None, [1, 2]), (often, [1, 3]):
        given = {"pairs": [[0, 1], [0, 2], [1, 2]], "frequencies": frequencies}
        pairs = logz.contacts(logz.Pairwise(blocks, np.zeros((3, 3)), **given))
        assert pairs.loc[0, ["i", "j"]].tolist() == best


def test_a_users_model_gets_the_scores_of_the_same_pairwise_one():
    own = random_ising(6)
    same = logz.Pairwise(own.couplings, own.fields, "spin")
    pd.testing.assert_frame_equal(logz.contacts(own), logz.contacts(same))
    assert_scores(
        logz.contacts(own),
        by_formula(np.einsum("ij,a,b->iajb", own.couplings, *[[-1, 1]] * 2), [0, 1]),
    )


@pytest.mark.parametrize("visible", tiny_layers.DISCRETE)
@pytest.mark.parametrize("hidden", ["binary", "spin", "gaussian", "drelu", tiny_layers.SLAB])
def test_an_rbm_has_its_effective_couplings(visible, hidden):
    model = tiny_layers.random_model(visible, hidden)
    every, chances, _ = tiny_layers.marginal(model)
    points = tiny_layers.points(hidden, model.n_hidden)[0]
    joint = tiny_layers.softmax(tiny_layers.log_joint(model, every), axis=1)
    variances = chances @ (joint @ points**2 - (joint @ points) ** 2)
    values = {"binary": [0, 1], "spin": [-1, 1]}.get(visible)
    weights = np.einsum("im,a->iam", model.weights, values) if values else model.weights
    couplings = np.einsum("iam,jbm,m->iajb", weights, weights, variances)
    truth, pairs = by_formula(couplings, range(weights.shape[1])), logz.contacts(model)
    assert_scores(pairs, truth, atol=0.05 * abs(truth[np.triu_indices(len(truth), 1)]).max())


def test_a_sparse_model_with_positions_and_a_lacking_state():
    blocks, fields = np.array([2 * np.eye(3), np.eye(3)]), np.zeros((9, 3))
    blocks[1, 2, 0], fields[2, 2] = 99, -np.inf
    model = logz.Pairwise(blocks, fields, pairs=[[0, 8], [2, 3]], positions=range(11, 20))
    pairs = logz.contacts(model)
    assert pairs.drop(columns="score").values[:2].tolist() == [[1, 9, 11, 19], [3, 4, 13, 14]]
    assert len(logz.contacts(model, apart=5)) == 10
    marked = logz.plot_contacts(pairs, ax=Figure().add_subplot()).lines[0]
    assert marked.get_xydata().tolist() == [[9, 1]]


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logz.save_model(potts(), "m.nc")
    assert answer("contacts m.nc --out pairs.csv --plot map.svg")["count"] == 21
    pd.testing.assert_frame_equal(pd.read_csv("pairs.csv"), logz.contacts("m.nc"))
    assert "<svg" in (tmp_path / "map.svg").read_text()
    logz.save_model(tiny_layers.random_model("gaussian", "binary"), "real.nc")
    assert "need discrete units" in refusal("contacts real.nc")
    logz.save_model(logz.Pairwise([[0, -np.inf], [-np.inf, 0]], [0, 0], "binary"), "hard.nc")
    assert "forbids" in refusal("contacts hard.nc")
