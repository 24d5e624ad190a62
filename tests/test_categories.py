"""Alignments, tables of labels, and the weights of rows."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_layers as tiny
from cli_session import answer, refusal
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import logz
from logz.cli.main import main

PROTEIN = "-ACDEFGHIKLMNPQRSTVWY"
CLEAN = ">a\nMKV-LW\n>b\nMRVELW\n>c\n-KVDIF\n"
QUICK = "--hidden 3 --updates 40 --chains 4 --rungs 3"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **options):
    Path("d").write_bytes(text if isinstance(text, bytes) else text.encode())
    return logz.load_data("d", **options)


def spelt(rows):
    return ["".join(rows.alphabet[state] for state in row) for row in rows]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN, None),
        (gzip.compress(CLEAN.encode(), mtime=0), None),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), None),
        (CLEAN.encode("utf-16"), None),
        ("; a comment\n\n>>a x|y\nMKV\n-LW\n\n>b\nMRV ELW*\n>c\n-KVDIF", None),
        (">a\nmkv.LW\n>b\nMRVELW\n>c\n.KVDIF\n", r"2 of \. were read as gaps; 3 lower-case"),
        (CLEAN.replace("V-", "VX"), r"1 unknown letters \(X\)"),
        (CLEAN.replace("MR", "MggR"), "2 inserted letters"),
    ],
)
def test_an_alignment_as_people_save_it(text, note):
    with pytest.warns(UserWarning, match=note) if note else np.errstate():
        rows = read(text)
    assert (rows.alphabet, spelt(rows)) == (PROTEIN, CLEAN.split()[1::2])


def test_the_alphabet_is_recognised_or_given():
    assert read(">a\nACGU-\n>b\nUUGCA\n").alphabet == "-ACGU"
    assert read(">a\nACGT-\n>b\nTTGCA\n").alphabet == "-ACGT"
    assert read(">a\nACGT-\n", alphabet="protein").alphabet == PROTEIN
    assert read(">a\n0120\n", alphabet="012").tolist() == [[0, 1, 2, 0]]


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (CLEAN + ">short\nMKV\n", {}, "sequence 4 .'short'. has 3 sites"),
        (CLEAN.replace("RV", "R7"), {}, "'7' at site 3"),
        (">a\n>b\n", {}, "no sequences"),
        (CLEAN, {"visible": "gaussian"}, "is an alignment"),
        ("a,b\nx,\ny,z\nx,z\n", {"visible": "potts"}, "empty cell"),
        ("0,1.5\n1,2\n", {"visible": "potts"}, "gaussian"),
    ],
)
def test_refusals(text, options, words):
    with pytest.raises(logz.InputError, match=words):
        read(text, **options)


def test_an_alignment_trains_by_itself_and_its_samples_are_fasta():
    rows = np.random.default_rng(0).choice([*"ACG"], (60, 30)).repeat(2, 0)
    Path("d.fa").write_text("".join(f">{n}\n{''.join(row)}\n" for n, row in enumerate(rows)))
    answer(f"train d.fa {QUICK} --out run")
    model = logz.load_model("run")
    assert (model.weights.shape, model.alphabet) == ((30, 5, 3), "-ACGT")
    answer("sample run --count 7 --sweeps 5 --out s.fasta")
    drawn = logz.load_data("s.fasta")
    # The run remembers its data, which show the sampler where to look.
    np.testing.assert_array_equal(drawn, logz.sample(model, 7, logz.load_data("d.fa"), sweeps=5))
    found = answer("evaluate run --data d.fa --sequence-weights")["likelihood"]["data"]["mean"]
    data = logz.load_data("d.fa")
    wanted = np.average(model.log_q(data), weights=logz.sequence_weights(data))
    assert found == pytest.approx(wanted - model.exact_log_z())
    answer("sample run --count 7 --sweeps 5 --out s.png")
    answer(f"train d.fa {QUICK} --tune --stage 20 --out tuned")
    with logz.open_run("tuned") as run:
        held = np.isin(np.arange(120), run["held_out"])
    assert held.any()
    assert (rows[held, None] == rows[~held]).mean(axis=2).max() < 0.8


@pytest.mark.parametrize("change", ["none", "test file gone", "gone", "other states", "a pipe"])
def test_a_run_is_sampled_with_its_own_rows_if_they_can_still_be_read(change, capsys):
    rows = tiny.two_clusters("potts", 200, width=30)
    np.save("d.npy", rows)
    np.save("t.npy", rows[:20])
    answer(f"train d.npy --test t.npy --visible potts {QUICK} --out run")
    if change != "none":
        Path("t.npy" if change == "test file gone" else "d.npy").unlink()
    if change == "other states":
        np.save("d.npy", rows + 4)
    if change == "a pipe":
        os.mkfifo("d.npy")
    assert main(["sample", "run/run.nc", "--count", "7", "--sweeps", "5", "--out", "s.npy"]) == 0
    usable = change in ("none", "test file gone")
    assert ("cannot be read" in capsys.readouterr().err) != usable
    expected = logz.sample(logz.load_model("run"), 7, rows if usable else None, sweeps=5)
    np.testing.assert_array_equal(np.load("s.npy"), expected)


def test_labels_are_matched_by_name_whatever_their_order():
    codes = tiny.two_clusters("potts", 200, width=3)
    table = pd.DataFrame(np.array(["red", "$x$", "a, b"])[codes], columns=[*"pqr"])
    table.to_csv("d.csv", index=False)
    answer(f"train d.csv --visible potts {QUICK} --out run")
    model, some = logz.load_model("run"), table[table.p == "red"]
    some[[*"rpq"]].to_csv("v.csv", index=False)
    numbers = [[model.alphabet[s].index(x) for s, x in enumerate(row)] for row in some.values]
    found = answer("evaluate run --data v.csv")["likelihood"]["data"]["mean"]
    assert found == pytest.approx(model.log_q(numbers).mean() - model.exact_log_z())
    np.testing.assert_array_equal(model.log_q(some), model.log_q(numbers))
    answer("sample run --count 30 --sweeps 5 --out s.csv")
    assert set(pd.read_csv("s.csv").values.ravel()) <= set(table.values.ravel())
    table.replace("red", "blue").to_csv("w.csv", index=False)
    assert "'blue'" in refusal("evaluate run --data w.csv")
    assert "potts" in refusal("train d.csv --out other")


def test_accents_are_composed_and_single_letters_keep_their_case():
    rows = read("p,q\ncaf\u00e9,x\ncafe\u0301,X\ntea,x\n", visible="potts")
    assert rows.tolist() == [[0, 1], [0, 0], [1, 1]]


@given(st.integers(0, 99), st.integers(1, 40), st.sampled_from([0.5, 0.8, 1.0]))
def test_weights_and_splits_follow_the_identities(seed, sites, identity):
    rng = np.random.default_rng(seed)
    rows = rng.integers(21, size=(12, sites)).repeat(4, 0)
    rows = np.where(rng.random(rows.shape) < 0.1, 0, rows)
    near = (rows[:, None] == rows).sum(axis=2) >= identity * sites - 1e-9
    np.testing.assert_allclose(logz.sequence_weights(rows, identity), 1 / near.sum(axis=1))
    if np.bincount(connected_components(near)[1]).min() <= 24:
        held = logz.split_sequences(rows, 0.5, identity, seed)
        assert 0 < held.sum() <= 24
        assert not near[held][:, ~held].any()


def test_weights_count_as_repeats():
    rows, valid = tiny.two_clusters("binary", 200), tiny.two_clusters("binary", 50, seed=1)
    weights, held = 1 + 8 * rows[:, 0], 1 + 3 * valid[:, 1]
    held *= 1 + 8 * valid[:, 0]
    options = {"valid_weights": held, "test_weights": 4 - held % 4, "n_hidden": 2, "updates": 600}
    run = logz.train(rows, valid, test=valid, row_weights=weights, **options)
    found = logz.estimate_log_z(model := logz.load_model(run))
    every, chances, _ = tiny.marginal(model)
    np.testing.assert_allclose(chances @ every, np.average(rows, 0, weights), atol=0.04)
    tracker = logz.Tracker(rows, valid, row_weights=weights, valid_weights=held)
    tracker.update(model)
    tracker.save("t.nc")
    tracked = logz.Tracker.load("t.nc").estimate()
    splits = {"train": (rows, weights), "valid": (valid, held), "test": (valid, 4 - held % 4)}
    for name, (data, counts) in splits.items():
        wanted = found.likelihood(data.repeat(counts, 0)).mean
        assert run[f"best_{name}_likelihood"].item() == pytest.approx(wanted, abs=1e-4)
        assert getattr(tracked, f"{name}_likelihood", wanted) == pytest.approx(wanted, abs=0.02)
    # Rows of no weight say nothing, and equal weights change nothing.
    half = found.likelihood(valid, 7 * (np.arange(50) < 25))
    assert half.sample_sd == pytest.approx(found.likelihood(valid[:25]).sample_sd)


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ([1, 2], "each of the 3 rows"),
        ([1, -1, 1], "row 1"),
        ([0, 0, 0], "0 for every"),
        ("abc", "num"),
    ],
)
def test_bad_weights_are_refused(weights, words):
    with pytest.raises(logz.InputError, match=words):
        logz.train(np.eye(3), row_weights=weights, updates=1)


def test_weights_come_from_a_file_and_bind_a_resumed_run():
    np.save("d.npy", tiny.two_clusters("binary", 30))
    np.savetxt("w.txt", np.arange(30) / 7, header="weight", comments="")
    answer(f"train d.npy --row-weights w.txt {QUICK} --out run")
    assert "weights with checksum" in refusal("train d.npy --resume --updates 50 --out run")


def test_a_first_column_of_ids_is_no_real_valued_unit():
    Path("t.csv").write_text("sample_id,x\n17,0.5\n4,0.25\n9,0.5\n")
    assert logz.load_data("t.csv", visible="gaussian").columns == ("x",)


@pytest.mark.parametrize("visible", ["gaussian", "potts"])
def test_a_row_of_totals_is_no_example(visible):
    rows = np.random.default_rng(0).integers(4, size=(20, 3))
    table = pd.DataFrame(np.vstack([rows, rows.sum(axis=0)]), columns=list("abc"))
    table.to_csv("t.csv", index=False)
    with pytest.raises(logz.InputError, match="line 22 is the sum of the rows above"):
        logz.load_data("t.csv", visible=visible)
    table[::-1].to_csv("t.csv", index=False)
    assert logz.load_data("t.csv", visible=visible).shape == (21, 3)


def test_a_sparse_example_may_be_the_sum_of_the_others():
    Path("t.csv").write_text("a,b\n0,0\n0,0\n0,1.5\n0,0\n0,1.5\n")
    assert logz.load_data("t.csv", visible="gaussian")[-1].tolist() == [0, 1.5]
