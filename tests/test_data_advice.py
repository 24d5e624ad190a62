"""What can be read in two ways is refused, and each option that the refusal names is right."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_session import answer, log_q, parameters, refusal

import logz
from logz.cli.main import parse
from logz.cli.options import reading
from logz.io.data import load_splits
from logz.rows.units import Units

REAL, POTTS = {"visible": "gaussian"}, {"visible": "potts"}
XY = [[0.25, 0.5], [0.75, 0.125], [0.5, 0.375], [0.625, 0.875]]
BITS = [[1, 0], [1, 1], [0, 0], [1, 1]]
PEOPLE = [["smoker", "m"], ["other", "f"], ["smoker", "f"], ["other", "m"], ["other", "f"]]
HINT = re.compile(r"pass (\w+)=(.+?) \((--[^)]*)\)")


def text(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def behind(first, rows):
    return [[cell, *row] for cell, row in zip(first, rows, strict=True)]


def cells(rows):
    return Units("potts", alphabet=getattr(rows, "alphabet", None)).labels(rows).tolist()


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **options):
    Path("d").write_text(content, encoding="utf-8")
    return logz.load_data("d", **options)


# A file, its options, what the refusal names, and the rows that each of its hints must give.
DOUBTS = {
    "wavelengths": (text([400, 410], *XY), REAL, "line 1", [XY, [[400, 410], *XY]]),
    "fractions for names": (
        text([400.5, 431.5], *XY),
        REAL,
        "line 1",
        [XY, [[400.5, 431.5], *XY]],
    ),
    "years": (
        text([2019, 2020, 2021], *(counts := [[1900, 2300, 2000], [2100, 1800, 2050]])),
        REAL,
        "line 1",
        [counts, [[2019, 2020, 2021], *counts]],
    ),
    "default names or bits": (text([0, 1], *BITS), {}, "line 1", [BITS, [[0, 1], *BITS]]),
    "a name and a number": (text(["t", 0.5], *XY), REAL, "line 1", [XY]),
    "a name that is a missing value": ("Na\n0.5\n2\n", REAL, "line 1", [[[0.5], [2]]]),
    "wavelengths below a title": (
        text(["Run", "two"], [400, 410], *XY, *XY),
        REAL,
        "line 2",
        [XY * 2, [[400, 410], *XY, *XY]],
    ),
    "units above labels": (
        text("pq", ["(text)"] * 2, *PEOPLE),
        POTTS,
        "line 2",
        [PEOPLE, [["(text)"] * 2, *PEOPLE]],
    ),
    "units": (text("ab", ["ppb", "ppb"], *XY), REAL, "line 2", [XY]),
    "units above bits": (text("ab", "--", *BITS), {}, "line 2", [BITS]),
    "questions below names": (
        text(["q1", "q2"], ["Habit?", "Sex?"], *PEOPLE),
        POTTS,
        "line 2",
        [PEOPLE, [["Habit?", "Sex?"], *PEOPLE]],
    ),
    "a name that is a label": (
        text(["smoker", "sex"], *PEOPLE),
        POTTS,
        "line 1",
        [PEOPLE, [["smoker", "sex"], *PEOPLE]],
    ),
    "a dose or an index": (
        text(["dose", "x", "y"], *(doses := behind([1, 2, 3, 4], XY))),
        REAL,
        "'dose'",
        [XY, doses],
    ),
    "whole NO": (
        text(["NO", "x", "y"], *(gases := behind([31, 17, 25, 40], XY))),
        REAL,
        "'NO'",
        [XY, gases],
    ),
    "a lost heading": (
        text(["", "x", "y"], *(lost := behind([0.5, 0.25, 2.5, 1], XY))),
        REAL,
        "column 0",
        [XY, lost],
    ),
    "names of rows": (
        text(["habit", "who"], *(many := [["ab"[n % 2], f"p{n}"] for n in range(30)])),
        POTTS,
        "'who'",
        [[row[:1] for row in many], many],
    ),
    "a label with a comma in its name": (
        text(["a", "b", '"kind, rough"', "note"], *[[*row, "p", "q"] for row in BITS]),
        {},
        "line 2",
        [BITS],
    ),
    "an id or a comment": (
        text(["id", "a", "b"], *behind(["r1", "#r2", "r3", "r4"], BITS)),
        {},
        "line 3",
        [[BITS[0], *BITS[2:]], BITS],
    ),
    "a label or a comment": (
        text("pq", *PEOPLE, ["#smoker", "m"]),
        POTTS,
        "line 7",
        [PEOPLE, [*PEOPLE, ["#smoker", "m"]]],
    ),
    "NA": (text("pq", *PEOPLE, ["NA", "f"]), POTTS, "line 7", [[*PEOPLE, ["NA", "f"]]]),
    "letter case": (
        text("pq", *PEOPLE, ["Other", "f"]),
        POTTS,
        "'Other'",
        [[*PEOPLE, ["Other", "f"]]],
    ),
    "one column of phrases": (
        "answer\nnot at all\nnot so much\nnot at all\n",
        POTTS,
        "line 1",
        [[["not at all"], ["not so much"], ["not at all"]]],
    ),
    "one column of decimal commas": ("x\n0,5\n1,25\n", REAL, "line 1", [[[0.5], [1.25]]]),
    "two separators": (
        "a;b,c\na;b,d\ne;b,c\n",
        POTTS,
        "either may separate",
        [[["a", "b,c"], ["a", "b,d"], ["e", "b,c"]], [["a;b", "c"], ["a;b", "d"], ["e;b", "c"]]],
    ),
    "labels": (text("pq", *PEOPLE), {}, "text in most", [PEOPLE]),
    "real values": (text("pq", *XY), POTTS, "0.25", [XY]),
    "libsvm": ("1 1:1\n1 2:1\n", {"width": 3}, "0 or 1", [np.eye(3)[:2], np.eye(3)[1:]]),
    "A3M or FASTA": (
        ">a\nMkVL\n>b\nMVlL\n",
        {},
        "A3M",
        [[[*"MVL"], [*"MVL"]], [[*"MKVL"], [*"MVLL"]]],
    ),
}


@pytest.mark.filterwarnings("ignore:.*lower-case")
@pytest.mark.parametrize("kind", DOUBTS)
def test_following_each_hint_gives_the_rows_that_it_promises(kind):
    content, options, named, readings = DOUBTS[kind]
    with pytest.raises(logz.InputError, match=named) as refused:
        read(content, **options)
    hints = HINT.findall(str(refused.value).replace("Pass ", "pass ").replace(") or ", ") pass "))
    assert len(hints) == len(readings), str(refused.value)
    for (name, value, flag), wanted in zip(hints, readings, strict=True):
        rows = read(content, **options | {name: ast.literal_eval(value)})
        np.testing.assert_array_equal(cells(rows), wanted, strict=False)
        assert np.shape(wanted) == rows.shape
        args = parse(["train", "d", "--out", "run", *shlex.split(flag)])
        flags = reading(args, None, getattr(args, "visible", options.get("visible")))
        flags["width"] = flags["width"] or options.get("width")
        assert cells(load_splits("d", **flags)["train"]) == cells(rows)


@pytest.mark.parametrize(
    ("content", "options", "place"),
    [
        (text("ab", *BITS, ["oops", 1], *BITS), {}, "line 6"),
        (text("ab", *BITS, [2, 1], *BITS), {}, "line 6"),
        (text("ab", *BITS, *BITS, ["Total", 4]), {}, "line 10"),
        (text("ab", *BITS, *BITS, [6, 4]), {}, "line 10"),
        (text(["id", "a", "b"], ["r1", "", 1], *behind("wxyz", BITS)), {}, "line 2"),
        (text(["id", "a", "b"], ["r1", "", 0.5], *behind("wxyz", XY)), REAL, "line 2"),
        (text("pq", ["", "m"], *PEOPLE), POTTS, "line 2"),
        (text("pq", *PEOPLE, "pq", *PEOPLE), POTTS | {"header_rows": 1}, "line 7"),
        ("x,y\n5%,0.5\n6%,0.75\n", REAL, "line 2"),
        (" 3 8\nalpha MKVLWAAC\nbeta MKVLWAAD\ngamma MKVLWAAE\n", {}, "line"),
    ],
)
def test_no_option_is_offered_for_damage(content, options, place):
    with pytest.raises(logz.InputError, match=place) as refused:
        read(content, **options)
    assert "(--" not in str(refused.value)


@pytest.mark.parametrize(
    ("content", "options", "names", "wanted"),
    [
        (text(["NO", "CO"], *XY), REAL, ("NO", "CO"), XY),
        (text("xy", *XY), REAL, ("x", "y"), XY),
        (text([0, 1], *XY), REAL, ("0", "1"), XY),
        (text(["index", "x", "y"], *behind(range(4), XY)), REAL, ("x", "y"), XY),
        (text("xy", ["(m)", "[s]"], *XY), REAL, ("x", "y"), XY),
        ("10\n11\n10\n", REAL, None, [[10], [11], [10]]),
        ("A survey\n" + text("pq", *PEOPLE), POTTS, ("p", "q"), PEOPLE),
        ("A survey,\n,\n" + text("pq", *PEOPLE), POTTS, ("p", "q"), PEOPLE),
        ("A survey, 2024\n\n" + text("pq", *PEOPLE), POTTS, ("p", "q"), PEOPLE),
        ("sep=;\n" + text("pq", *PEOPLE, separator=";"), POTTS, ("p", "q"), PEOPLE),
        ("# From a survey\n" + text(*PEOPLE), POTTS, None, PEOPLE),
        (text(["", "p", "q"], *behind(range(5), PEOPLE)), POTTS, ("p", "q"), PEOPLE),
        (
            text("pq", *(colours := [["#f00", "x"], ["red", "y"], ["#0f0", "x"], ["red", "x"]])),
            POTTS,
            ("p", "q"),
            colours,
        ),
        (text("pq", *(calls := [["0|1", "1|1"], ["0|1", "0|0"]])), POTTS, ("p", "q"), calls),
        (text("pq", *(years := [["2019", "-1"], ["2019", "1"]])), POTTS, ("p", "q"), years),
        (text("pq", *(codes := [["01", "1"], ["02", "1"]])), POTTS, ("p", "q"), codes),
    ],
)
def test_what_is_unambiguous_needs_no_option(content, options, names, wanted):
    rows = read(content, **options)
    assert (getattr(rows, "columns", None), cells(rows)) == (names, wanted)


def test_a_second_line_of_the_header_costs_another_file_no_row():
    Path("train").write_text(text("ab", ["ppb", "ppb"], *XY))
    Path("valid").write_text(text("ab", *XY))
    found = load_splits("train", held_out={"valid": "valid"}, header_rows=2, **REAL)
    assert found["train"].tolist() == found["valid"].tolist() == XY


def test_a_model_settles_the_header_and_the_index():
    arrays = parameters(2, 1)
    logz.save_model(logz.RBM(**arrays, visible="gaussian", columns=["400", "dose"]), "m.nc")
    rows = [[0.5, 1], [0.25, 2], [0.75, 3]]
    Path("d").write_text(text(["dose", 400], *(row[::-1] for row in rows)))
    found = answer("score m.nc d")["likelihood"]["data"]["mean"]
    assert found == pytest.approx(logz.score("m.nc", rows)["log_likelihood"].mean())


def test_a_first_row_with_an_id_and_a_gap_is_filled_in():
    logz.save_model(logz.RBM(**parameters(2, 1), visible="gaussian", columns=["x", "y"]), "m.nc")
    Path("d").write_text(text(["id", "x", "y"], ["north", "", 0.5], ["south", "", ""], ["e", 1, 2]))
    answer("sample m.nc --given d --sweeps 1 --out s.csv")
    found = pd.read_csv("s.csv")
    assert ([*found["id"]], found.y[0], found.isna().sum().sum()) == (
        ["north", "south", "e"],
        0.5,
        0,
    )
    assert "line 2" in refusal("score m.nc d")


def test_a_model_is_offered_no_other_units():
    logz.save_model(logz.RBM(**parameters(2, 1)), "m.nc")
    for rows in PEOPLE, XY:
        Path("d").write_text(text("pq", *rows))
        assert "visible" not in refusal("score m.nc d")


@pytest.mark.parametrize("kind", ["state dict", "nested", "tensor"])
def test_the_remedy_for_a_pytorch_file_works(kind):
    torch = pytest.importorskip("torch")
    import safetensors.torch

    arrays, rows = parameters(3, 2), np.eye(3, dtype="u1")
    state = {name: torch.tensor(values) for name, values in arrays.items()}
    state["weights"] = state["weights"].T  # hidden × visible, and not contiguous
    saved = {"state dict": state, "nested": {"rbm_am": state, "epoch": 3, "notes": {"by": "me"}}}
    torch.save(saved.get(kind, torch.tensor(rows)), "a.pt")
    load = logz.load_data if kind == "tensor" else logz.load_model
    with pytest.raises(logz.InputError, match="PyTorch") as refused:
        load("a.pt")
    remedy = re.search(r"safetensors\.torch.*new_path\)", str(refused.value))[0]
    names = {"torch": torch, "pandas": pd, "safetensors": safetensors}
    eval(remedy, names | {"path": "a.pt", "new_path": "a.safetensors"})
    if kind == "tensor":
        np.testing.assert_array_equal(load("a.safetensors"), rows)
    else:
        np.testing.assert_allclose(load("a.safetensors").log_q(rows), log_q(rows, **arrays))
