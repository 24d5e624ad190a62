"""Mutational scans: where the wild type is placed, what is scored, and what is refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_session import answer, command, refusal
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import logz

LETTERS, FAMILY = "-ACDEFGHIKLMNPQRSTVWY", "LPAGWEMAKTSSGQRYFLNH"
SCORE = "delta_log_likelihood"


def codes(row, letters=LETTERS):
    return np.array([[letters.index(each) for each in row]], np.uint8)


def family(letters=LETTERS, **labels):
    """Return a model whose sites mostly have the letters of FAMILY."""
    rng, shape = np.random.default_rng(0), (len(FAMILY), len(letters))
    fields = rng.normal(0, 0.3, shape) + 4 * np.eye(len(letters))[codes(FAMILY, letters)[0]]
    upper = rng.normal(0, 0.05, shape * 2) * np.triu(np.ones((shape[0],) * 2), 1)[:, None, :, None]
    return logz.Pairwise(upper + upper.transpose(2, 3, 0, 1), fields, alphabet=letters, **labels)


MODEL = family()
RBM = logz.RBM(
    np.random.default_rng(1).normal(0, 0.2, (*MODEL.fields.shape, 5)),
    MODEL.fields,
    np.zeros(5),
    visible="potts",
    alphabet=LETTERS,
)


def change(model, row, **letters):
    """Return the change in log q from putting letters at sites, given as ``s3="A"``."""
    mutant = [letters.get(f"s{site}", each) for site, each in enumerate(row, 1)]
    return (model.log_q(codes(mutant, model.alphabet)) - model.log_q(codes(row, model.alphabet)))[0]


@pytest.mark.parametrize("model", [MODEL, RBM], ids=["pairwise", "rbm"])
def test_every_single_mutant(model):
    scan = logz.mutations(model, FAMILY, first_residue=101)
    assert len(scan) == 20 * 19
    assert scan.iloc[0].tolist()[:4] == ["L101A", 101, "L", "A"]
    truth = [
        change(model, FAMILY, **{f"s{n - 100}": a})
        for n, a in zip(scan.residue, scan.mutant, strict=True)
    ]
    np.testing.assert_allclose(scan[SCORE], truth, atol=1e-9)
    assert (scan[SCORE] < 0).all()
    image = logz.plot_mutations(scan, ax=Figure().add_subplot()).images[0].get_array()
    assert image.shape == (20, 20)
    assert image[1, 0] == pytest.approx(scan[SCORE][0])  # A is the second letter by chemistry


@pytest.mark.parametrize(
    ("wild_type", "row", "last", "words"),
    [
        ("DDDI" + FAMILY + "CCVV", FAMILY, 24, "Outside the model: residues 1 to 4, 25 to 28."),
        (FAMILY[:9] + FAMILY[10:], FAMILY[:9] + "-" + FAMILY[10:], 19, "It lacks sites 10,"),
        (FAMILY[:6] + "CCC" + FAMILY[6:], FAMILY, 23, "residues 7 to 9."),
        (FAMILY[3:], "---" + FAMILY[3:], 17, "It lacks sites 1 to 3,"),
        # As long as the model, but out of step with it.
        ("D" + FAMILY[:13] + FAMILY[14:], FAMILY[:13] + "-" + FAMILY[14:], 20, "by alignment"),
        (FAMILY.lower(), FAMILY, 20, "site by site"),
        ("dd" + FAMILY[:4] + "-.c" + FAMILY[5:], FAMILY[:4] + "-" + FAMILY[5:], 22, "as written"),
        ("X" + FAMILY[1:], "-" + FAMILY[1:], 20, "It lacks sites 1,"),
    ],
)
def test_a_wild_type_is_placed(wild_type, row, last, words):
    scan = logz.mutations(MODEL, wild_type, [f"H{last}W"])
    assert scan.attrs["row"] == row
    assert words in scan.attrs["placement"]
    assert scan[SCORE][0] == pytest.approx(change(MODEL, row, s20="W"))


def test_the_models_own_positions_place_and_number_the_wild_type():
    positions = [*range(53, 63), *range(65, 75)]
    model = family(LETTERS[1:], positions=positions, target=FAMILY)
    protein = "DD" + FAMILY[:10] + "CC" + FAMILY[10:] + "V"
    for first, variant in (None, "S65A"), (1, "S15A"):
        scan = logz.mutations(model, protein, [variant], first_residue=first)
        assert "own positions" in scan.attrs["placement"]
        assert scan[SCORE][0] == pytest.approx(change(model, FAMILY, s11="A"))
    # Without the two residues, the positions would put its second half out of step.
    assert logz.mutations(model, FAMILY).attrs["row"] == FAMILY
    assert "commonest letters" in logz.mutations(model, FAMILY[2:]).attrs["placement"]


def test_a_table_keeps_its_columns_and_counts_what_has_no_score():
    names = ["P3A", "P3A:W6F", "p.Pro3Ala", "WT", "P3P", "D1A", "P3A/D1A", "P3*", None, "Q99A"]
    table = pd.DataFrame({"y": range(10), "name": names, SCORE: 1.0}, index=[*"abcdefghij"])
    scan = logz.mutations(MODEL, "D" + FAMILY, table)
    assert [*scan] == ["y", "name", f"given_{SCORE}", SCORE]
    assert scan.index.equals(table.index)
    one, both = change(MODEL, FAMILY, s2="A"), change(MODEL, FAMILY, s2="A", s5="F")
    np.testing.assert_allclose(scan[SCORE], [one, both, one, 0, 0, *[np.nan] * 5])
    assert scan.attrs["unscored"] == 5


@given(
    st.dictionaries(st.integers(1, 20), st.sampled_from(LETTERS), min_size=1), st.integers(-30, 900)
)
def test_any_variant_in_any_numbering(letters, first):
    name = ":".join(f"{FAMILY[n - 1]}{n - 1 + first}{a}" for n, a in letters.items())
    found = logz.mutations(MODEL, f"{FAMILY}.", [name], first_residue=first)[SCORE][0]
    assert found == pytest.approx(change(MODEL, FAMILY, **{f"s{n}": a for n, a in letters.items()}))


@pytest.mark.parametrize(
    ("wild_type", "variants", "words"),
    [
        (FAMILY, ["A2C"], "starts with A2, but the wild type has P"),
        (FAMILY, ["L5A", "P6A", "W9A"], "if first_residue were 5"),
        (FAMILY, ["L170A", "P171A", "W174A"], "if first_residue were 170"),
        (FAMILY, ["P2A", "P2"], "Variant 2, 'P2', is not like"),
        (FAMILY, ["P2A:P2C"], "one residue twice"),
        (FAMILY, [], "must be a table"),
        (FAMILY, pd.DataFrame({"a": ["P2A"], "b": ["P2C"]}), "one column of variants"),
        ("CDVICDVICDVICDVICDVICDVIC", None, "do not align"),
        ("absent.fasta", None, "does not exist"),
        ("", None, "not one sequence"),
        (5, None, "must be a sequence"),
    ],
)
def test_what_cannot_be_right_is_refused(wild_type, variants, words):
    with pytest.raises(logz.InputError, match=words):
        logz.mutations(MODEL, wild_type, variants)


@pytest.mark.parametrize(
    "text",
    [
        "mutant,y\nP2A,0.5\nW5F:P2C,1.25\n",
        "\ufeff# a note\r\nmutant;y\r\nP2A;0,5\r\n\r\nW5F:P2C;1,25\r\n;\r\n",
        'My scan, of May\n\nmutant\ty\nP2A\t0.5\n"W5F,P2C"\t1.25',
        "mutant   y\nP2A      0.5\nW5F:P2C  1.25\n",
        "P2A\nW5F,P2C\n",
    ],
)
def test_a_file_of_variants_as_people_save_it(tmp_path, text):
    (tmp_path / "scan.txt").write_bytes(text.encode())
    scan = logz.mutations(MODEL, FAMILY, tmp_path / "scan.txt")
    truth = [change(MODEL, FAMILY, s2="A"), change(MODEL, FAMILY, s2="C", s5="F")]
    np.testing.assert_allclose(scan[SCORE], truth)
    assert "y" not in text or scan.y.tolist() == [0.5, 1.25]


def test_the_command_says_how_and_leaves_text_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logz.save_model(MODEL, "m.nc")
    Path("wt.fa").write_text(f">protein/170-190 a domain\nD{FAMILY[:8]}\n{FAMILY[8:]}*\n")
    Path("scan.csv").write_text("id,variant,note\n007,P172A,=1+1\n1.10,D170A,NA\n")
    line = "mutations m.nc --wild-type wt.fa --variants scan.csv"
    out = command(f"{line} --out m.csv --plot m.pdf").out
    assert "residues 171 to 190 fill 20 of the model's 20 sites" in out
    assert "Scored 1 of 2 variants" in out
    header, first, second = Path("m.csv").read_text().splitlines()
    assert (header, second) == (f"id,variant,note,{SCORE}", "1.10,D170A,NA,")
    assert first.startswith("007,P172A,'=1+1,-")
    assert answer(line)["unscored"] == 1
    assert "--first-residue" in refusal(f"{line} --first-residue 169")
    assert "is an input" in refusal(f"{line} --out scan.csv --overwrite")


def test_it_reproduces_evmutation(real_data):
    model, wild_type, table = (
        real_data / "pairwise" / name for name in ("yap1.params.gz", "yap1.fasta", "yap1_human.csv")
    )
    scan = logz.mutations(model, wild_type, table, first_residue=170)
    np.testing.assert_allclose(scan[SCORE], scan.dE, rtol=1e-3, atol=1e-3)
    assert scan[SCORE].corr(scan.dE, "spearman") > 0.9999
    assert scan[SCORE].corr(scan.y, "spearman") == pytest.approx(0.593, abs=0.001)
