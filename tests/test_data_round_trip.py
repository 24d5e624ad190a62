"""Whatever pandas writes comes back equal or is refused, and `score` reads what `sample` writes."""

import csv

import numpy as np
import pandas as pd
import pytest
from cli_session import answer

import logz
from logz.rows.units import Units

NAMES = ["a", "NO", "x", "y", "dose", "two words", "a,b", "größe", "=x", "Na", "t (s)", "number"]
LABELS = ["red", "#f00", "#0f0", "%x", "a, b", "x;y", "0|1", "1", "2", "-", "---", "not at all"]
LABELS += ['5" nail', "two\nlines", "=A1", "(0, 5]", "None", "été", "yes", "//", ">50", "−"]
INDICES = {
    "counting": lambda rng, rows: np.arange(rows),
    "shuffled": lambda rng, rows: rng.permutation(100)[:rows],
    "text": lambda rng, rows: [f"row {n}" for n in range(rows)],
    "dates": lambda rng, rows: pd.date_range("2024-01-01", periods=rows, freq="7h"),
}


def random_column(rng, visible, rows):
    if visible == "binary":
        return (rng.random(rows) < rng.random()).astype(rng.choice(["u1", "f8", "?"]))
    if visible == "potts":
        labels = rng.choice(LABELS, 3, replace=False) if rng.random() < 0.7 else np.arange(3)
        return rng.choice(labels, rows)
    scale = 10.0 ** rng.integers(-6, 7)
    kinds = [rng.normal(0, scale, rows), rng.integers(-5, 500, rows), np.arange(rows) + 1]
    return kinds[rng.choice(3, p=[0.7, 0.25, 0.05])]


def random_table(rng, visible):
    """A DataFrame, and options of `to_csv`."""
    rows, width = rng.choice([1, 2, 3, 10, 60]), rng.choice([1, 2, 3, 5, 9])
    table = pd.DataFrame({n: random_column(rng, visible, rows) for n in range(width)})
    if rng.random() < 0.7:
        table.columns = rng.choice(NAMES, width, replace=False)
    separator = rng.choice([*",,,;\t| "])
    options = {"sep": separator, "index": rng.random() < 0.4}
    # One column of decimal commas is also two columns of whole numbers.
    options["decimal"] = "," if separator != "," and width > 1 and rng.random() < 0.3 else "."
    options["quoting"] = csv.QUOTE_ALL if rng.random() < 0.15 else csv.QUOTE_MINIMAL
    options["lineterminator"] = rng.choice(["\n", "\r\n"])
    # Without a header, only rows that recur in a column of labels show that they are rows, and
    # nothing shows that a shuffled index is one.
    options["header"] = rng.random() < 0.7 or (
        rows < 60 and (visible == "potts" or options["index"])
    )
    table.index = INDICES[rng.choice([*INDICES]) if options["header"] else "counting"](rng, rows)
    return table, options


def comes_back(rng, visible, path):
    """Say whether a random table is read; if so, check its values."""
    table, options = random_table(rng, visible)
    table.to_csv(path, **options)
    try:
        rows = logz.load_data(path, visible=visible)
    except logz.InputError:
        return False
    if visible == "potts":
        cells = Units(visible, alphabet=rows.alphabet).labels(np.asarray(rows))
        assert cells.astype(str).tolist() == table.astype(str).to_numpy().tolist(), path.read_text()
    else:
        wanted = table.to_numpy(float)
        np.testing.assert_allclose(rows, wanted, 1e-12, err_msg=path.read_text(), strict=False)
        assert rows.shape == wanted.shape, path.read_text()
    if options["header"]:
        assert rows.columns == tuple(map(str, table)), path.read_text()
    return True


@pytest.mark.parametrize("visible", ["binary", "gaussian", "potts"])
def test_what_pandas_writes_comes_back_equal_or_is_refused(tmp_path, visible):
    rng = np.random.default_rng(0)
    read = [comes_back(rng, visible, tmp_path / "t.csv") for _ in range(120)]
    assert np.mean(read) > 0.5


def model_of(visible, width, states=0, **names):
    rng, shape = np.random.default_rng(0), (width, states) if states else (width,)
    weights, bias = 0.3 * rng.normal(size=(*shape, 2)), 0.3 * rng.normal(size=shape)
    return logz.RBM(weights, bias, [0, 0], visible=visible, **names)


MODELS = {
    "two bits": model_of("binary", 2),
    "named bits": model_of("binary", 3, columns=["id", "y", "label"]),
    "spins": model_of("spin", 3, columns=["0", "1", "2"]),
    "real": model_of("gaussian", 3, columns=["400", "410", "420"]),
    "real, default names": model_of("gaussian", 2, columns=["0", "1"]),
    "states": model_of("potts", 2, 3),
    "letters": model_of("potts", 5, 5, alphabet="-ACGU"),
    "symbols": model_of("potts", 4, 3, alphabet="_*^"),
    "digits": model_of("potts", 3, 3, alphabet="312"),
    "formulas": model_of("potts", 2, 3, alphabet=["+/-", "=A1", "-1"], columns=["=p", "@q"]),
    "marks": model_of("potts", 2, 3, alphabet=["#f00", "# 2", "NA"], columns=["#p", "q"]),
    "names as labels": model_of("potts", 2, 2, alphabet=["p", "q"], columns=["p", "q"]),
    "one column": model_of("potts", 1, 2, alphabet=["not at all", "a lot"], columns=["how much"]),
}


@pytest.mark.parametrize("kind", MODELS)
def test_score_reads_what_sample_writes(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    logz.save_model(model := MODELS[kind], "m.nc")
    for count in 1, 12:
        wanted = logz.score(model, logz.sample(model, count, sweeps=2, budget=1000))[
            "log_likelihood"
        ]
        for out in ["s.csv", "s.npy"] + ["s.fa"] * isinstance(model.alphabet, str):
            answer(f"sample m.nc --count {count} --sweeps 2 --budget 1000 --out {out} --overwrite")
            answer(f"score m.nc {out} --out scores.csv --overwrite")
            np.testing.assert_allclose(pd.read_csv("scores.csv")["log_likelihood"], wanted)
