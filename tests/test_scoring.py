"""Scoring rows, comparing models, and clamped sampling, against enumeration."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_layers as tiny
import xarray as xr
from cli_session import answer, log_q, parameters, refusal, splits, true_log_z
from scipy.special import expit

import logz
from logz.estimators import scoring

A, B, DATA = parameters(), parameters(hidden=3, seed=1), splits()
TEST = DATA["test"]


def truth(model, rows=TEST):
    return log_q(rows, **model) - true_log_z(**model)


def sure(model, log_z, sd, warnings=()):
    return logz.Estimate(log_z=log_z, sd=sd, warnings=warnings, model=model, method="combined")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, arrays in {"a": A, "b": B, "d": DATA}.items():
        np.savez(f"{name}.npz", **arrays)


def test_scores_keep_the_index_and_give_activations():
    table = pd.DataFrame(TEST, index=[f"r{n}" for n in range(20)])
    found = logz.score("a.npz", table, hidden=True)
    assert list(found.index) == list(table.index)
    np.testing.assert_allclose(found["log_likelihood"], truth(A))
    np.testing.assert_allclose(found.iloc[:, 1:], expit(TEST @ A["weights"] + A["hidden_bias"]))


def test_a_run_and_its_saved_model_are_scored_without_sampling(monkeypatch):
    run = logz.train(DATA["train"], n_hidden=3, updates=20, out="run")
    logz.save_model(logz.load_model("run"), "copy.nc")
    monkeypatch.setattr(scoring, "estimate_log_z", None)
    for source in run, "run", "run/run.nc", "run/model.nc", "copy.nc":
        assert logz.score(source, TEST).attrs["log_z"] == run["best_log_z"].item()
    assert answer("score run d.npz")["method"] == "stored"


def test_a_stored_figure_keeps_its_warnings_and_is_dropped_when_it_no_longer_serves():
    logz.save_model(sure(logz.RBM(**A), 99.0, 0.5, ["disagreement: look."]), "m.nc")
    with pytest.warns(UserWarning, match="disagreement: look"):
        assert logz.score("m.nc", TEST).attrs["log_z"] == 99
    assert logz.score("m.nc", TEST, tolerance=0.1).attrs["log_z"] == pytest.approx(true_log_z(**A))
    edited = xr.load_dataset("m.nc")
    edited["weights"] = 2 * edited["weights"]
    edited.to_netcdf("edited.nc")
    wanted = true_log_z(**A | {"weights": 2 * A["weights"]})
    for source in "edited.nc", edited:
        assert logz.score(source, TEST).attrs["log_z"] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("header", "flags", "kept"),
    [("id", "", "id"), ("", "", "id"), ("name", "--drop-column name", "name")],
)
def test_ids_stay_as_they_were_written(header, flags, kept):
    ids = ["007", "1e3", "a, b", "=SUM(A1)", "NA"]
    table = pd.DataFrame(TEST[:5], columns=[*"abcdefgh"], index=pd.Index(ids, name=header))
    table.to_csv("d.csv")
    answer(f"score a.npz d.csv --out s.csv {flags}")
    found = pd.read_csv("s.csv", dtype={kept: str}, keep_default_na=False)
    assert list(found[kept]) == [*ids[:3], "'=SUM(A1)", "NA"]
    np.testing.assert_allclose(found["log_likelihood"], truth(A)[:5])


def test_the_test_split_and_an_alignments_titles():
    assert answer("score a.npz d.npz --hidden --out s.csv")["count"] == 20
    assert list(pd.read_csv("s.csv"))[:3] == ["row", "log_likelihood", "hidden_0"]
    model = logz.RBM(
        *[np.ones(s) for s in ((2, 5, 1), (2, 5), 1)], visible="potts", alphabet="-ACGU"
    )
    logz.save_model(model, "p.nc")
    Path("d.fa").write_text(">one x\nAC\n>two\nA?\n".replace("?", "U"))
    answer("score p.nc d.fa --out f.csv")
    assert pd.read_csv("f.csv").values.tolist() == [
        [name, pytest.approx(-2 * np.log(5))] for name in ("one x", "two")
    ]
    Path("g.fa").write_text(">one\nG?\n>two\nNC\n")
    answer("sample p.nc --given g.fa --count 30 --sweeps 2 --out s.fa")
    drawn = logz.load_data("s.fa", alphabet="rna")
    assert ({*drawn[:30, 0]}, {*drawn[30:, 1]}, len({*drawn[:30, 1]})) == ({3}, {2}, 5)


def test_the_paired_difference():
    gaps = truth(A) - truth(B)
    error = gaps.std(ddof=1) / 20**0.5
    found = answer("compare a.npz b.npz --data d.npz")
    assert (found["difference"], found["difference_sd"]) == pytest.approx((gaps.mean(), error))
    a, b = (sure(logz.RBM(**m), true_log_z(**m), sd) for m, sd in ((A, 0.3), (B, 0.4)))
    assert logz.compare(b, a, TEST).difference == pytest.approx(-gaps.mean())
    assert logz.compare(a, b, TEST).difference_sd == pytest.approx(np.hypot(0.5, error))
    weighed = logz.compare(a, b, TEST, weights := np.arange(20))
    assert weighed.difference == pytest.approx(np.average(gaps, weights=weights))


def test_verdicts():
    a, b = logz.RBM(**A), logz.RBM(**B)
    rows, exact = logz.sample(a, 500, sweeps=20), true_log_z(**B)
    assert logz.compare(a, b, rows).verdict.startswith("A is better")
    assert logz.compare(b, a, rows).verdict.startswith("B is better")
    assert "smaller tolerance" in logz.compare(a, sure(b, exact, 50), rows).verdict
    doubted = logz.compare(a, sure(b, exact, 0, ["disagreement: look."]), rows)
    assert (doubted.verdict[:10], doubted.warnings[0].code) == ("No verdict", "disagreement")
    assert logz.compare(a, "a.npz", rows).difference_sd == 0
    net = logz.DBN([b, logz.RBM(np.zeros((3, 2)), np.zeros(3), np.zeros(2))])
    assert "only a lower bound" in logz.compare(a, net, rows).verdict


def test_refusals():
    logz.save_model(logz.RBM(**A, visible="gaussian"), "g.nc")
    np.savez("c.npz", **parameters(visible=5))
    assert "densities" in refusal("compare a.npz g.nc --data d.npz")
    assert "5" in refusal("compare a.npz c.npz --data d.npz")
    assert ".csv" in refusal("score a.npz d.npz --out s.txt")
    with pytest.raises(logz.InputError, match="3 columns, but 8"):
        logz.sample(logz.RBM(**A), given=[1, None, 0])


@pytest.mark.parametrize(
    "pair", [("binary", "binary"), ("spin", "drelu"), ("potts", "spin"), ("gaussian", "binary")]
)
def test_clamped_samples_follow_the_conditional(pair):
    model = tiny.random_model(*pair)
    every, chances, _ = tiny.marginal(model)
    given = np.full((2, model.n_visible), np.nan)
    given[0, 0], given[1, -1] = every[chances.argmax(), 0], every[len(every) // 2, -1]
    drawn = logz.sample(model, 3000, given=given, sweeps=5)
    for row, some in zip(given, np.split(drawn, 2), strict=True):
        (site,) = np.flatnonzero(row == row)
        assert (some[:, site] == row[site]).all()
        share = chances * (every[:, site] == row[site])
        means = share @ every / share.sum()
        sds = np.sqrt(share @ (every - means) ** 2 / share.sum())
        assert (abs(some.mean(axis=0) - means) <= 4.5 * sds / 3000**0.5 + 1e-9).all()


def test_clamping_moves_weight_between_modes_that_no_chain_leaves():
    weights = np.r_[np.full(6, 0.4), np.full(30, 6.0)][:, None]
    model = logz.RBM(weights, -weights[:, 0] / 2, [-weights.sum() / 2])
    drawn = logz.sample(model, 2000, given=np.r_[np.ones(6), np.full(30, np.nan)], sweeps=5)
    assert (drawn[:, 6:].mean(axis=1) > 0.5).mean() == pytest.approx(expit(6 * 0.2), abs=0.04)


@pytest.mark.parametrize("missing", ["", "nan", "?"])
def test_a_table_is_filled_in_even_if_its_last_columns_are_empty(missing):
    Path("g.csv").write_text(
        f"1,0,{missing},1,1,0,{missing},{missing}\n0,1,1,0,0,1,{missing},{missing}\n"
    )
    answer("sample a.npz --given g.csv --sweeps 3 --out s.npy")
    assert np.load("s.npy")[:, [0, 1, 3, 4, 5]].tolist() == [[1, 0, 1, 1, 0], [0, 1, 0, 0, 1]]


def test_labels_are_filled_in_by_name():
    arrays = np.zeros((2, 2, 1)), [[0, 0], [-30, 30]], [0]
    names = {"alphabet": [["None", "some"], ["x", "y"]], "columns": ["p", "q"]}
    logz.save_model(logz.RBM(*arrays, visible="potts", **names), "m.nc")
    Path("g.csv").write_text("q,p\n,None\nx,some\nNA,some\n")
    answer("sample m.nc --given g.csv --sweeps 2 --out s.csv")
    assert Path("s.csv").read_text() == "p,q\nNone,y\nsome,x\nsome,y\n"


NAMES = [f"g{n}" for n in range(8)]


def test_given_rows_keep_their_ids_and_names():
    logz.save_model(logz.RBM(**A, columns=NAMES), "m.nc")
    Path("g.csv").write_text(",".join([*NAMES[::-1], "who"]) + "\n1,,0,0,0,0,0,0,007\n,,,,,,,1,x\n")
    answer("sample m.nc --given g.csv --count 2 --sweeps 2 --out s.csv")
    found = pd.read_csv("s.csv", dtype=str)
    assert [*found] == ["who", *NAMES]
    assert [*found["who"]] == ["007", "007", "x", "x"]
    assert [*found["g0"], *found["g7"][:2]] == ["0", "0", "1", "1", "1", "1"]
    assert logz.sample("m.nc", given=[None] * 8, sweeps=1).columns == tuple(NAMES)


def potts(alphabet, sites=2):
    shape = sites, len(alphabet)
    return logz.RBM(np.zeros((*shape, 1)), np.zeros(shape), [0], visible="potts", alphabet=alphabet)


def test_given_sequences_keep_their_titles():
    logz.save_model(potts("-ACGU"), "m.nc")
    Path("g.fa").write_text(">one two\nAN\n>three\nGU\n")
    answer("sample m.nc --given g.fa --sweeps 1 --out s.fa")
    assert Path("s.fa").read_text().startswith(">one two\nA")
    assert Path("s.fa").read_text().endswith(">three\nGU\n")


def test_whole_numbers_that_pandas_made_floats_are_still_their_labels():
    given = pd.DataFrame({"p": ["x", None], "q": [None, 2]})
    assert logz.sample(potts(["1", "2", "x"]), given=given, sweeps=1).diagonal().tolist() == [2, 1]


def test_a_data_frame_keeps_its_other_columns():
    table = pd.DataFrame(TEST, columns=NAMES).assign(who="x").iloc[:, ::-1]
    with pytest.warns(UserWarning, match="'who'") as notes:
        found = logz.score(logz.RBM(**A, columns=NAMES), table)
    assert (len(notes), [*found]) == (1, ["who", "log_likelihood"])
    np.testing.assert_allclose(found["log_likelihood"], truth(A), atol=1e-5)


def test_weights_enter_the_mean_of_the_scores():
    np.save("w.npy", weights := np.arange(len(TEST)) ** 2.0)
    found = answer("score a.npz d.npz --row-weights w.npy")["likelihood"]["test"]["mean"]
    assert found == pytest.approx(np.average(truth(A), weights=weights), abs=1e-5)


def test_evaluate_takes_test_rows_from_another_file():
    np.save("t.npy", TEST[:7])
    found = answer("evaluate a.npz --data d.npz --test t.npy")["likelihood"]["test"]["mean"]
    assert found == pytest.approx(truth(A)[:7].mean(), abs=1e-5)
    assert "--test needs --data" in refusal("evaluate a.npz --test t.npy")


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (
            logz.RBM(**A, columns=NAMES),
            logz.RBM(**parameters(visible=5), columns=NAMES[:5]),
            "8 columns and B of 5",
        ),
        (logz.RBM(**A, columns=NAMES), logz.RBM(**B, columns=["a", *NAMES[1:]]), "column 'a'"),
        (potts("-ACGU"), potts("-ACDE"), "alphabet"),
    ],
)
def test_models_of_different_things_are_not_compared(a, b, cause):
    with pytest.raises(logz.InputError, match=cause):
        logz.compare(a, b, pd.DataFrame(TEST, columns=NAMES).assign(a=0))


def test_an_unknown_option_is_refused_even_if_log_z_is_known():
    known = sure(logz.RBM(**A), 1.0, 0.1)
    with pytest.raises(logz.InputError, match="'tolerence'"):
        logz.score(known, TEST, tolerence=0.1)
    with pytest.raises(logz.InputError, match="'weights'"):
        logz.compare(known, known, TEST, weights=np.ones(len(TEST)))
