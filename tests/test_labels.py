"""Labels are matched as labels, whatever they look like, and cost memory only by their number."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_session import answer, refusal

import logz
from logz.io.data import load, load_splits
from logz.rows.units import Units

LABELS = ["1", "2", "3", "refused"]
RNG = np.random.default_rng(0)
ARRAYS = RNG.normal(size=(3, 4, 2)), RNG.normal(size=(3, 4)), [0, 0]
MODEL = logz.RBM(*ARRAYS, visible="potts", alphabet=LABELS, columns=[*"pqr"])
ANSWERS = pd.DataFrame([[1, 1, 2], [3, 2, 1]], columns=[*"pqr"])
STATES = ANSWERS.to_numpy(np.uint8) - 1
QUICK = "--visible potts --hidden 2 --updates 20 --chains 4 --rungs 3"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_csv(table, **options):
    table.to_csv("d.csv", index=False, **options)
    return logz.load_data("d.csv", visible="potts")


TABLES = {
    "integers": lambda: ANSWERS,
    "floats": lambda: ANSWERS.astype(float),
    "bytes": lambda: ANSWERS.astype("u1"),
    "nullable": lambda: ANSWERS.astype("Int64"),
    "categorical": lambda: ANSWERS.astype("category"),
    "text": lambda: ANSWERS.astype(str),
    "an array of text": lambda: ANSWERS.to_numpy(str),
    "moved": lambda: ANSWERS[[*"rpq"]],
    "a file": lambda: from_csv(ANSWERS[[*"rpq"]])[[0, 1]].copy(),
    "a file of floats": lambda: from_csv(ANSWERS.astype(float)),
    "a file without a header": lambda: from_csv(ANSWERS, header=False),
}


@pytest.mark.parametrize("kind", TABLES)
def test_numbers_in_a_table_are_the_models_labels(kind):
    np.testing.assert_array_equal(MODEL.log_q(TABLES[kind]()), MODEL.log_q(STATES))


@pytest.mark.parametrize("saved_after", [0, 1])
@pytest.mark.parametrize("kind", ["integers", "floats", "text", "a file"])
def test_a_tracker_keeps_a_tables_numbers_until_a_model_reads_them(kind, saved_after):
    tracker = logz.Tracker(TABLES[kind](), TABLES[kind]())
    for step in range(2):
        if step == saved_after:
            tracker.save("t.nc")
            tracker = logz.Tracker.load("t.nc")
        tracker.update(MODEL)
    found = tracker.estimate()
    assert found.valid_likelihood + found.log_z == pytest.approx(MODEL.log_q(STATES).mean(), 1e-5)


def test_given_numbers_in_a_table_are_the_models_labels():
    given = pd.DataFrame({"p": [1], "q": [3], "r": [None]}, dtype="Int64")
    drawn = logz.sample(MODEL, 5, given=given, sweeps=1)
    assert np.asarray(drawn).reshape(5, 3)[:, :2].tolist() == [[0, 2]] * 5


def test_an_array_that_may_hold_labels_is_refused():
    with pytest.raises(logz.InputError, match="labels, or the numbers of its states"):
        MODEL.log_q(ANSWERS.to_numpy())
    np.testing.assert_array_equal(MODEL.log_q(STATES.tolist()), MODEL.log_q(STATES))


def test_commands_read_digits_as_the_models_labels():
    logz.save_model(MODEL, "m.nc")
    ANSWERS.to_csv("d.csv", index=False)
    found = answer("score m.nc d.csv")["likelihood"]["data"]["mean"]
    assert found == pytest.approx(MODEL.log_q(STATES).mean() - MODEL.exact_log_z())
    Path("g.csv").write_text("p,q,r\n1,3,\n")
    answer("sample m.nc --given g.csv --count 5 --sweeps 1 --out s.csv")
    assert pd.read_csv("s.csv")[["p", "q"]].to_numpy().tolist() == [[1, 3]] * 5
    Path("d.csv").write_text("p,q,r\n1,0,2\n")
    assert "'0' at line 2" in refusal("score m.nc d.csv")


@pytest.mark.parametrize("labelled", ["train", "valid"])
def test_training_and_held_out_rows_share_their_labels(labelled):
    numbers = pd.DataFrame(RNG.integers(1, 4, (30, 3)), columns=[*"pqr"])
    mixed = numbers.astype(str).mask(np.arange(90).reshape(30, 3) % 7 == 3, "refused")
    tables = {"train": numbers, "valid": numbers} | {labelled: mixed}
    for role, table in tables.items():
        table.to_csv(role, index=False)
    found = answer(f"train train --valid valid {QUICK} --out run")["likelihood"]["valid"]["mean"]
    model = logz.load_model("run")
    assert model.alphabet == (tuple(LABELS),) * 3
    assert Units.of("potts", *tables.values()).alphabet == model.alphabet
    states = tables["valid"].astype(str).map(LABELS.index).to_numpy(np.uint8)
    assert found == pytest.approx(model.log_q(states).mean() - model.exact_log_z(), abs=1e-4)


def test_truth_values_and_years_are_labels():
    table = pd.DataFrame({"year": [2019, 2020, 2019], "paid": [1, -1, 1]})
    units = Units.of("potts", table)
    assert units.alphabet == (("2019", "2020"), ("-1", "1"))
    assert units.rows(table, "rows").tolist() == [[0, 1], [1, 0], [0, 1]]
    truths = Units("potts", 3, (("TRUE", "FALSE", "unsure"),))
    assert truths.rows(pd.DataFrame({"p": [False, True]}), "rows").tolist() == [[1], [0]]


def test_a_column_that_names_the_rows_is_not_trained_on():
    table = pd.DataFrame({"p": [*"ab"] * 15, "who": [f"p{n}" for n in range(30)]})
    with pytest.raises(logz.InputError, match="No label recurs in column 1"):
        logz.train(table, visible="potts", updates=1)


def test_a_label_that_a_held_out_file_spells_otherwise_is_refused():
    Path("train").write_text("p,q\nred,x\nblue,y\nred,y\n")
    Path("valid").write_text("p,q\nblue,x\nRed,y\n")
    with pytest.raises(logz.InputError, match=r"valid has 'Red' at line 3.*'red'"):
        load_splits("train", held_out={"valid": "valid"}, visible="potts")


def test_labels_keep_their_numbers_across_blocks(monkeypatch):
    monkeypatch.setattr(load, "_BLOCK", 60)
    table = pd.DataFrame({"p": [*"zzy" * 9, *"abc"], "q": [*"122" * 9, "x", "1", "x"]})
    rows = from_csv(table)
    assert Units.of(None, rows).labels(rows).tolist() == table.to_numpy().tolist()


def test_one_long_label_costs_no_memory():
    table = pd.DataFrame(np.array(["yes", "no"], object)[RNG.integers(2, size=(4000, 10))])
    table.iloc[7, 3] = "x" * 5000  # at that width each, the cells would take 800 MB
    table.add_prefix("q").to_csv("d.csv", index=False)
    tracemalloc.start()
    rows = logz.load_data("d.csv", visible="potts")
    units = Units.of("potts", table)
    same = [units.rows(each, "rows") for each in (table, table.to_numpy().tolist())]
    labels = units.labels(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
    assert labels.tolist() == table.to_numpy().tolist()
    np.testing.assert_array_equal(same, [rows, rows])
