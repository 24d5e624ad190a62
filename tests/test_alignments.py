"""Alignments and genotypes as labs have them."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_session import answer, refusal

import logz
from logz.io.data import load_splits

pytestmark = pytest.mark.filterwarnings("ignore:.*(were read as|were left out)")

A2M = ["m.KV-L..W", "..RVELgsW", "ma-VDIg.F"]
MATCHES = ["KV-LW", "RVELW", "-VDIF"]
WHOLE = [each.upper().replace(".", "-") for each in A2M]


def fasta(sequences):
    return "".join(f">s{n}\n{each}\n" for n, each in enumerate(sequences))


def stockholm(sequences, reference=None):
    """In two blocks, with annotation."""
    text = "# STOCKHOLM 1.0\n#=GF ID a family\n"
    for part in slice(4), slice(4, None):
        text += "\n" + "".join(f"s{n}/1-9  {each[part]}\n" for n, each in enumerate(sequences))
        text += f"#=GR s0/1-9 SS {'H' * len(sequences[0][part])}\n"
        text += f"#=GC RF  {reference[part]}\n" if reference else ""
    return text + "//\n"


A3M = fasta(each.replace(".", "") for each in A2M)
FORMATS = {
    "A2M": fasta(A2M),
    "A3M": A3M,
    "A3M of HH-suite": "#title\n>ss_pred PSIPRED\nCCHHC\n>ss_conf\n90871\n" + A3M,
    "A3M of MMseqs2": A3M + "\0",
    "Stockholm": stockholm(A2M),
    "Stockholm with RF": stockholm([each.upper() for each in A2M], "..xxxx..x"),
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **options):
    Path("d").write_text(text)
    return logz.load_data("d", **options)


def spelt(rows):
    return ["".join(rows.alphabet[state] for state in row) for row in rows]


def potts(alphabet, sites):
    rng, shape = np.random.default_rng(0), (sites, len(alphabet))
    arrays = rng.normal(size=(*shape, 1)), rng.normal(size=shape), [0]
    return logz.RBM(*arrays, visible="potts", alphabet=alphabet)


@pytest.mark.parametrize("kind", FORMATS)
def test_one_alignment_gives_the_same_rows_in_every_format(kind):
    with pytest.warns(UserWarning, match="(4 insert columns|6 inserted letters).*inserts='keep'"):
        assert spelt(read(FORMATS[kind])) == MATCHES
    assert spelt(read(FORMATS[kind], inserts="keep")) == WHOLE


@pytest.mark.parametrize(
    "text",
    [
        fasta(each.lower() for each in MATCHES),
        fasta(["kv-LW", "RVELW", "-VDIf"]),
        fasta(each.replace("-", ".") for each in MATCHES),
        fasta(each + "*" for each in MATCHES),
        stockholm([each.replace("-", ".") for each in MATCHES]),
        "\n".join(MATCHES),
        "CLUSTAL W (1.83) multiple sequence alignment\n\n"
        + "".join(f"s{n}    {each}\n" for n, each in enumerate(MATCHES)),
    ],
)
def test_an_alignment_without_inserts_keeps_its_sites(text):
    assert spelt(read(text)) == MATCHES


def test_a_custom_alphabet_keeps_its_stars_dots_and_case():
    symbols = ["_*^*", "^^_*"]
    assert spelt(read(fasta(symbols))) == spelt(read(fasta(symbols), alphabet="_*^")) == symbols
    assert read(fasta(["aA.", "A.a"]), alphabet="Aa.").tolist() == [[1, 0, 2], [0, 2, 1]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (stockholm(A2M).removesuffix("//\n"), "incomplete"),
        (stockholm(A2M) * 2, "second alignment, at line 14"),
        (stockholm(A2M, "xxxxx"), "the RF line has 5 sites"),
        (stockholm(A2M).replace("s1/1-9  ..RV\n", ""), "'s1/1-9'. has 3 sites"),
        (A3M + "\0\0\0", "not text"),
        ("MKVLWAACDE\nMKVLWAACDF\nMKVLWAACD\n", "'line 3'. has 9 sites"),
        (fasta(["MKé", "MKV"]), "'é' at site 3"),
    ],
)
def test_damaged_alignments_are_refused(text, words):
    with pytest.raises(logz.InputError, match=words):
        read(text)


@pytest.mark.parametrize(("sites", "wanted"), [(5, MATCHES), (9, WHOLE)])
def test_the_models_width_says_whether_inserts_are_sites(sites, wanted):
    logz.save_model(model := potts("-ACDEFGHIKLMNPQRSTVWY", sites), "m.nc")
    Path("d").write_text(fasta(A2M[1:2]))
    found = answer("score m.nc d")["likelihood"]["data"]["mean"]
    assert found == pytest.approx(model.log_q([[*wanted[1]]])[0] - model.exact_log_z())


@pytest.mark.parametrize(
    ("alphabet", "sequence"),
    [
        ("-ACGU", "MKWVLFEEHRPQ"),
        ("-ACGU", "MKWVSDHRMKAC"),
        ("-ACDEFGHIKLMNPQRSTVWY", "ACGTACGTACGT"),
        ("-AB", "ABABABABABAC"),
    ],
)
def test_sequences_of_another_alphabet_are_refused(alphabet, sequence):
    logz.save_model(model := potts(alphabet, 12), "m.nc")
    rows = read(fasta([sequence]))
    assert "alphabet" in refusal("score m.nc d")
    with pytest.raises(logz.InputError, match="model"):
        model.log_q(rows)


def test_dna_serves_a_model_of_rna_and_ambiguity_codes_are_drawn():
    logz.save_model(model := potts("-ACGU", 6), "m.nc")
    assert model.log_q(read(fasta(["ACGTT-"]))) == model.log_q([[1, 2, 3, 4, 4, 0]])
    Path("d").write_text(fasta(["ACTRYN"]))
    answer("sample m.nc --given d --count 40 --sweeps 1 --out s.fa")
    drawn = spelt(logz.load_data("s.fa"))
    assert {each[:3] for each in drawn} == {"ACU"}
    assert all(len({each[site] for each in drawn}) > 1 for site in (3, 4, 5))


def vcf(*sites):
    text = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tann\tbo\n"
    for n, calls in enumerate(sites, 1):
        fields = "\t".join(f"{call}:30" for call in calls.split())
        text += f"1\t{n}\t.\tA\t{'G,T' if '2' in calls else 'G'}\t.\t.\t.\tGT:DP\t{fields}\n"
    return text


@pytest.mark.parametrize(
    ("sites", "options", "wanted"),
    [
        (["0|1 1|1", "1|0 0|0"], {}, [[0, 1], [1, 0], [1, 0], [1, 0]]),
        (["0|1 1/1", "1|0 0/0"], {}, [[0, 1], [1, 0], [1, 0], [1, 0]]),
        (["0|1 1", "1|0 0"], {}, [[0, 1], [1, 0], [1, 0]]),
        (["0|1 1|1"], {"visible": "spin"}, [[-1], [1], [1], [1]]),
        (["0|2 1|0"], {"visible": "potts"}, [[0], [2], [1], [0]]),
        (["0/1 1/1", "1/0 0/0"], {}, [[1, 1], [2, 0]]),
        (["0/0 1/1"], {}, [[0], [2]]),
        (["0|1 1|1", "0/1 0|0"], {"genotypes": "counts"}, [[1, 1], [2, 0]]),
        (["0|1 1|1"], {"visible": "gaussian"}, [[1], [2]]),
    ],
)
def test_phased_calls_are_haplotypes_and_unphased_ones_are_counts(sites, options, wanted):
    pytest.importorskip("cyvcf2")
    assert read(vcf(*sites), **options).tolist() == wanted


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (vcf("0|1 1|1", "0/1 0|0"), {}, "ann at 1:2.*genotypes='counts'"),
        (vcf("0/1 1/1"), {"genotypes": "haplotypes"}, "unphased call, of ann at 1:1"),
        (vcf("0|1 1|1", "0|1 .|."), {}, "no call for 'bo_1', site 1:2:A:G"),
        (vcf("0/1 ./."), {}, "no call for 'bo'"),
        (vcf("0/2 1/1"), {}, "more than two alleles at 1:1:A:G/T"),
        (vcf("0/1/1 1/1/1"), {}, "more than two copies"),
        (vcf("0|1 1|1", "0|1"), {}, "damaged or incomplete"),
        (vcf(), {}, "no genotypes"),
    ],
)
def test_calls_that_give_no_rows_are_refused(text, options, words):
    pytest.importorskip("cyvcf2")
    with pytest.raises(logz.InputError, match=words):
        read(text, **options)


def test_a_model_of_counts_scores_phased_calls_as_counts():
    pytest.importorskip("cyvcf2")
    Path("train").write_bytes(gzip.compress(vcf("0/1 1/1", "0/0 0/1").encode()))
    Path("valid").write_text(vcf("1|1 0|0", "0|1 1|0"))
    assert load_splits("train", held_out={"valid": "valid"})["valid"].tolist() == [[2, 1], [0, 1]]
    answer("train train --hidden 2 --updates 10 --chains 4 --rungs 3 --out run")
    answer("score run valid --out s.csv")
    found, model = pd.read_csv("s.csv"), logz.load_model("run")
    assert [*found["id"]] == ["ann", "bo"]
    wanted = model.log_q([[2, 1], [0, 1]]) - model.exact_log_z()
    np.testing.assert_allclose(found["log_likelihood"], wanted, atol=1e-4)


def test_a_file_alone_in_a_zip_archive():
    with zipfile.ZipFile("d.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("family/a.fasta", fasta(MATCHES))
        archive.writestr("__MACOSX/family/._a.fasta", "\0")
    assert spelt(logz.load_data("d.zip")) == MATCHES


@pytest.mark.parametrize(
    ("name", "options", "shape", "states"),
    [
        ("PF00397_WW.fasta", {}, (17233, 31), 21),
        ("PF00014_Kunitz.fasta", {}, (11819, 53), 21),
        ("RF00379.fasta", {}, (3827, 136), 5),
        ("CM_130530_MC.fasta", {}, (1259, 96), 21),
        ("DHFR.a2m", {}, (3629, 171), 21),
        ("PTEN.a2m", {}, (1197, 387), 21),
        ("potts3.a2m", {}, (500, 60), 3),
        ("fn3.sto", {}, (98, 117), 21),
        ("simple.vcf", {}, (10, 4), 0),
        ("tfim1d_data.txt", {}, (10000, 10), 0),
        ("805_SNP_1000G_real.hapt.zip", {"drop_column": [0, 1]}, (5008, 805), 0),
        ("winequality-white.csv", {"drop_column": -1, "visible": "gaussian"}, (4898, 11), 0),
    ],
)
def test_real_files(real_data, name, options, shape, states):
    if name.endswith(".vcf"):
        pytest.importorskip("cyvcf2")
    rows = logz.load_data(real_data / "other" / name, **options)
    assert (rows.shape, len(getattr(rows, "alphabet", None) or "")) == (shape, states)
