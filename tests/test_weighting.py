"""Sequence weights follow a run into its scores and comparisons; and the split of a file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cli_session import answer, command, refusal
from hypothesis import given
from hypothesis import strategies as st
from test_resume import Crash, at_step, crash

import logz
from logz.estimators import scoring
from logz.estimators.weighting import chosen
from logz.io.data.export import as_fasta
from logz.io.files import write_dataset
from logz.io.store import reader

QUICK = {"n_hidden": 2, "updates": 20, "eval_every": 20, "sampler": "pcd"}
FLAGS = "--hidden 2 --updates 20 --eval-every 20 --sampler pcd"


def alignment(count, seed):
    """Return random sequences, the first of which has many copies."""
    rows = np.random.default_rng(seed).integers(1, 5, (count, 20))
    rows[: count // 2] = 1
    return rows


def weights(rows):
    return 1 / ((np.asarray(rows)[:, None] == np.asarray(rows)).mean(axis=2) >= 0.8).sum(axis=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train", "test"]):
        Path(f"{name}.fa").write_text(as_fasta(alignment(40, seed), "-ACGU"))


@pytest.mark.parametrize("flag", ["", "--no-sequence-weights"])
def test_every_mean_weighs_the_rows_as_the_run_did(flag):
    trained = answer(f"train train.fa --test test.fa --out run {FLAGS} {flag}")
    rows, model, kind = (
        logz.load_data("test.fa"),
        logz.load_model("run"),
        "none" if flag else "sequence",
    )
    log_p = model.log_q(rows) - model.exact_log_z()
    weighted, plain = np.average(log_p, weights=weights(rows)), log_p.mean()
    assert abs(weighted - plain) > 0.3
    truth = pytest.approx(plain if flag else weighted)

    assert (trained["likelihood"]["test"]["mean"], trained["weighting"]) == (truth, kind)
    for line in "score run test.fa", "score run/model.nc test.fa", "evaluate run --data test.fa":
        found = answer(line)
        assert (found["likelihood"]["data"]["mean"], found["weighting"]) == (truth, kind)
    assert answer("compare run run/final.nc --data test.fa")["a"]["mean"] == truth
    assert ("not weighted" if flag else "sequence weights") in command("score run test.fa").out
    assert logz.score(logz.open_run("run"), rows).attrs["mean"] == truth
    assert logz.estimate_log_z("run").likelihood(rows).mean == truth
    assert logz.compare("run", model, rows).weighting == kind

    other = answer(f"score run test.fa --{'' if flag else 'no-'}sequence-weights")
    assert other["likelihood"]["data"]["mean"] == pytest.approx(weighted if flag else plain)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.filterwarnings("ignore:The run in .* is unfinished")
def test_scoring_verifies_a_run_at_most_once(monkeypatch, weighted):
    rows, scans = logz.load_data("train.fa"), []
    how = QUICK | {"sequence_weights": weighted, "checkpoint_every": 5}
    logz.train(rows, out="finished", **how)
    with at_step(25, crash), pytest.raises(Crash):
        logz.train(rows, out="killed", **how | {"updates": 40})
    scan = reader.scan
    monkeypatch.setattr(reader, "scan", lambda *given: scans.append(given) or scan(*given))
    for run, count in ("finished", 0), ("killed", 2):
        kinds = answer(f"score {run} test.fa"), logz.score(run, rows).attrs
        assert [each["weighting"] for each in kinds] == ["sequence" if weighted else "none"] * 2
        assert len(scans) == count


def test_a_sweep_passes_on_only_a_setting_that_it_was_given():
    for settings, choice in ({"updates": 9}, None), ({"sequence_weights": False}, False):
        ranking = xr.Dataset({"rank": 1}, attrs={"settings": json.dumps(settings)})
        write_dataset(ranking, "all/sweep.nc", "sweep", overwrite=True)
        for source in ranking, "all", "all/model.nc", "all/sweep.nc":
            assert chosen(None, [source]) is choice


def test_training_by_default_is_training_with_those_weights():
    rows, valid = logz.load_data("train.fa"), logz.load_data("test.fa")
    run = logz.train(rows, valid, **QUICK)
    given = {"row_weights": weights(rows), "valid_weights": weights(valid)}
    np.testing.assert_array_equal(run.weights, logz.train(rows, valid, **given, **QUICK).weights)
    assert run.effective_sequences == pytest.approx(21)
    assert not json.loads(logz.train(rows > 1, **QUICK).settings)["sequence_weights"]
    with pytest.raises(logz.InputError, match="needs all the rows"):
        logz.train(iter([rows]), sequence_weights=True, **QUICK)


@pytest.mark.parametrize(
    ("began", "resumed"),
    [("no-", ""), ("", ""), pytest.param("", "--sequence-weights", marks=pytest.mark.slow)],
)
def test_a_run_from_before_the_setting_keeps_its_weighting(monkeypatch, began, resumed):
    line = f"train train.fa --valid test.fa {FLAGS}"
    whole = answer(f"{line} --out whole --{began}sequence-weights --updates 40")
    resolved = logz.settings.Settings.resolved
    with monkeypatch.context() as patch:
        migrated = {"sequence_weights": False if began else None}  # as test_format_2.py shows
        patch.setattr(logz.settings.Settings, "resolved", lambda self: resolved(self) | migrated)
        answer(f"{line} --out old --{began}sequence-weights")
    shutil.copytree("old", "copy")
    found = answer(f"{line} --out old --resume --updates 40 {resumed}")
    assert (found["likelihood"], found["weighting"]) == (whole["likelihood"], whole["weighting"])
    assert "Cannot resume" in refusal(
        f"{line} --out copy --resume --{'' if began else 'no-'}sequence-weights"
    )


def test_a_budget_in_compare_is_only_for_a_model_that_needs_an_estimate(monkeypatch):
    rows = logz.load_data("train.fa")
    run, budgets = logz.train(rows, **QUICK), []
    bare = (model := logz.load_model(run)).rebuild(
        {n: 2 * a for n, a in model.parameters().items()}
    )

    def estimate(model, rows, budget):
        budgets.append(budget)
        return logz.estimate_log_z(model)

    monkeypatch.setattr(scoring, "estimate_log_z", estimate)
    found = logz.compare(run, bare, rows, budget=5000)
    assert (found.a.method, found.b.method, budgets) == ("stored", "exact", [5000])
    assert "sequence weights" in str(found)


@given(st.integers(0, 1000), st.sampled_from([0.1, 0.3]), st.sampled_from([0, 0.2]))
def test_a_split_parts_no_near_rows_and_loses_none(seed, valid_share, test_share):
    rng = np.random.default_rng(seed)
    rows = rng.integers(5, size=(30, 20)).repeat(3, axis=0)
    rows = pd.DataFrame(np.where(rng.random(rows.shape) < 0.05, 0, rows))
    parts = logz.split(rows, valid_share, test_share, identity=0.8, seed=seed)
    assert (parts[2] is None) == (test_share == 0)
    assert sorted(pd.concat(parts).index) == [*range(90)]
    assert valid_share * 90 - 3 < len(parts[1]) <= valid_share * 90
    for held in filter(lambda part: part is not None, parts[1:]):
        others = rows.drop(held.index).values
        assert (held.values[:, None] == others).mean(axis=2).max() < 0.8


def test_split_writes_files_that_train_reads():
    found = answer("split train.fa --out parts --test-share 0.2")
    assert [found[role]["rows"] for role in ("train", "valid", "test")] == [28, 4, 8]
    lines = [line for file in Path("parts").iterdir() for line in file.read_text().split(">")[1:]]
    assert sorted(lines) == sorted(Path("train.fa").read_text().split(">")[1:])
    answer(f"train parts/train.fasta --valid parts/valid.fasta --out run {FLAGS}")
    assert "already exists" in refusal("split train.fa --out parts")
    assert "leave no rows" in refusal("split train.fa --out p --valid-share 0.5 --test-share 0.5")
    assert "small enough" in refusal("split train.fa --out p --identity 0.1")

    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(20, 5)).repeat(2, 0), columns=[*"abcde"]
    )
    table.insert(0, "id", [f"r{n}" for n in range(40)])
    table.to_csv("real.csv", index=False)
    answer("split real.csv --visible gaussian --out real")
    parts = [pd.read_csv(f"real/{role}.csv") for role in ("train", "valid", "test")]
    pd.testing.assert_frame_equal(
        *(x.set_index("id").sort_index() for x in (pd.concat(parts), table))
    )
    assert all(part.duplicated([*"ab"], keep=False).all() for part in parts)
    assert logz.load_data("real/test.csv", visible="gaussian").columns == (*"abcde",)


@pytest.mark.slow
def test_a_sweep_is_ranked_with_the_weights_of_its_runs():
    rows, valid = logz.load_data("train.fa"), logz.load_data("test.fa")
    found = logz.sweep(rows, valid, {"seed": [0]}, workers=1, **QUICK)
    assert found.best_valid_likelihood == pytest.approx(logz.score(found, valid).attrs["mean"])
    assert logz.score(found, valid).attrs["weighting"] == "sequence"
