"""Pairwise models in other programs' files, against sums written out here and those programs."""

import csv
import gzip
import importlib.util
import itertools
import json
import math
import runpy
import struct
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.io import savemat
from scipy.special import logsumexp

import logz
from logz import InputError
from logz.cli.main import main
from logz.models.pairwise.foreign import from_dimod

RNA, PROTEIN = "-ACGU", "-ACDEFGHIKLMNPQRSTVWY"


def potts(sites=4, states=5, seed=0):
    """Return couplings and fields that float32 and short decimals hold exactly."""
    rng = np.random.default_rng(seed)
    upper = np.triu(np.ones((sites, sites)), 1)[:, None, :, None]
    couplings = upper * rng.integers(-64, 64, (sites, states) * 2) / 64
    return couplings + couplings.transpose(2, 3, 0, 1), rng.integers(-64, 64, (sites, states)) / 64


def log_q(couplings, fields, row):
    pairs = itertools.combinations(enumerate(row), 2)
    return sum(fields[each] for each in enumerate(row)) + sum(couplings[(*p, *q)] for p, q in pairs)


def dca_lines(couplings, fields, labels=RNA, base=0, wanted=lambda i, j: i < j):
    lines = [
        f"J {i + base} {j + base} {labels[a]} {labels[b]} {couplings[i, a, j, b]}"
        for i, j, a, b in np.ndindex(couplings.transpose(0, 2, 1, 3).shape)
        if wanted(i, j)
    ]
    return lines + [f"h {i + base} {labels[a]} {h}" for (i, a), h in np.ndenumerate(fields)]


def plmc_bytes(couplings, fields, letters=RNA, target="GACU", positions=(3, 4, 7, 9)):
    (sites, states), pairs = fields.shape, itertools.combinations(range(len(fields)), 2)
    blocks = np.array([couplings[i, :, j] for i, j in pairs], "<f4")
    header = struct.pack("<5i5f", sites, states, 2, 1, 50, 0.2, 0.01, 16, 0, 2)
    labels = letters.encode() + bytes(12) + target.encode() + struct.pack(f"<{sites}i", *positions)
    single = fields.astype("<f4")
    return header + labels + b"".join(a.tobytes() for a in (single + 1, single, blocks + 1, blocks))


SIZES = 2, 3, 1, 4
SCOPES = (0,), (1, 0), (0, 1), (3,), (), (1, 3), (3, 2), (0,), (0, 1)
TABLES = [
    np.random.default_rng(n).integers(1, 9, [SIZES[v] for v in scope]) / 4
    for n, scope in enumerate(SCOPES)
]
TABLES[1][2, 0] = TABLES[3][1] = 0
UAI = "\n".join(
    " ".join(map(str, line))
    for line in [
        *(["MARKOV"], [len(SIZES)], SIZES, [len(SCOPES)]),
        *([len(scope), *scope] for scope in SCOPES),
        *(part for table in TABLES for part in ([], [table.size], np.ravel(table))),
    ]
)
COO = "# vartype=SPIN\n0 0 -1.0\n0 1 0.5\n2 1 -2.25\n1 0 0.25\n2 2 0.75\n0 0 0.5"
J, H = potts()
LINES = dca_lines(J, H)
FILES = {
    "adabmdca": "\n".join(LINES).encode(),
    "plmc": plmc_bytes(J, H),
    "uai": UAI.encode(),
    "coo": COO.encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        content = "\n".join(content) if isinstance(content, list) else content
        (tmp_path / "model").write_bytes(content.encode() if isinstance(content, str) else content)
        return logz.load_model(tmp_path / "model", **options)

    return load


def assert_holds(model, couplings=J, fields=H, alphabet=RNA):
    np.testing.assert_array_equal(model.couplings, couplings)
    np.testing.assert_array_equal(model.fields, fields)
    assert model.alphabet == alphabet


@pytest.mark.parametrize(
    "lines",
    [
        LINES,
        LINES[::-1],
        np.random.default_rng(0).permutation(LINES).tolist(),
        dca_lines(J, H, base=1),
        dca_lines(J, H, "01234"),
        dca_lines(J, H, "12345", base=1),
        dca_lines(J, H, wanted=lambda i, j: i >= j),
        dca_lines(J * np.where(np.tri(4), 0.25, 0.75)[:, None, :, None], H, wanted=lambda *_: True),
    ],
    ids=["plain", "reversed", "shuffled", "from-1", "numbers", "numbers-from-1", "lower", "split"],
)
@pytest.mark.parametrize("chunk", [40, 1000])
def test_dca_text(load, monkeypatch, lines, chunk):
    monkeypatch.setattr("logz.io.models.pairwise.adabmdca._LINES", chunk)
    assert_holds(load(lines))


def test_dca_text_may_leave_out_zeros_and_have_its_own_states(load):
    model = load(["J 0 2 y x 2", "h 0 x 1", "h 1 y 3", "h 2 x 4", "h 2 y 5"])
    assert (model.alphabet, model.pairs.tolist()) == ("xy", [[0, 2]])
    assert model.log_q([[1, 0, 0], [0, 1, 1]]).tolist() == [6, 9]
    for states, alphabet in (12, None), (21, PROTEIN):
        assert_holds(load(dca_lines(*potts(2, states), range(states))), *potts(2, states), alphabet)


@pytest.mark.parametrize("name", ["adabmdca", "uai", "coo"])
@pytest.mark.parametrize(
    "change",
    [
        gzip.compress,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n",
        lambda text: b"\n# by hand\n" + text.replace(b"\n", b" \n\n  # more\n ") + b"\n\n",
        lambda text: text.replace(b" ", b"\t").replace(b"\n", b"\r"),
    ],
)
def test_text_as_people_save_it(load, name, change):
    clean, changed = load(FILES[name]), load(change(FILES[name]))
    np.testing.assert_equal(changed.parameters(), clean.parameters())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dca_lines(J, H, wanted=lambda i, j: i != j), "each coupling twice"),
        (dca_lines(*potts(2, 21), range(1, 22)), "single letters, or all the numbers from 0"),
        ([LINES[7], *LINES], "second time"),
        ([*LINES, LINES[-1]], "second time"),
        (["J 1 1 A C 2", *LINES], "couples a site to itself"),
        (["J 0 999999999 A A 1"], "no `h` lines"),
        (["J 0 999999999 A A 1", *LINES], "cut short"),
        (["h 999999999 A 1"], "no line names site 0"),
        (["h 1 A 1", "h 2 A 1", "h 2 C 1"], "no line names site 0"),
        ([*LINES, "h -1 A 1"], "`h -1 A 1` has a site"),
        ([*LINES, "h 4 Ala 1"], "has a state"),
        ([*LINES, "h 4 A nan"], "finite number"),
        ([*LINES, "J 1 0 A A 1,5"], "'1,5'"),
        ([*LINES, "J 1 0 A A 1 2"], "must be `J i j a b value`"),
        (["J 1 0 A A 1 2 3 4 5", *LINES], "must be `J i j a b value`"),
        ("MARKOV 3 2 2 2 1 3 0 1 2 8" + " 1" * 8, "factor 0 .* has 3 variables"),
        ("MARKOV 999999999999 2 2", "cut short"),
        ("MARKOV 2 2 2 999999999999 1 0", "cut short"),
        ("MARKOV 1 999999999 0", "1 to 256 states"),
        ("MARKOV 2 2 2 1 2 1 2 4 1 1 1 1", "from 0 to 1, not 1 and 2"),
        ("MARKOV 2 2 2 1 2 1 1 4 1 1 1 1", "different variables"),
        ("MARKOV 1 2 1 1 0 3 1 1 1", "needs 2 potentials"),
        ("MARKOV 1 2 1 1 0 2 1 -1", "not logarithms"),
        ("MARKOV 1 2 1 1 0 2 1 1 1", "goes on after"),
        ("MARKOV 1 2 1 1 0 2 1 x", "only numbers"),
        ("BAYES 1 2 1 1 0 2 .5 .5", "BAYES network"),
        ("", "empty"),
        ("0 1 2.0", "units='spin' or units='binary'"),
        ("# vartype=INTEGER\n0 1 2.0", "spin or binary, not 'integer'"),
        (COO + "\n1 2", "`i j value`"),
        (COO + "\n1 -2 3", "labels from 0"),
        (COO + "\n1 2 inf", "finite"),
        (struct.pack("<i", 2**23) + FILES["plmc"][4:], "8,388,608 sites.*cut short"),
        (FILES["plmc"] + b"\0", "damaged"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_refusals(load, content, message):
    with pytest.raises(InputError, match=f"Cannot load a model from .*{message}"):
        load(content)


def test_a_file_that_is_cut_short_is_refused(load):
    cuts = [LINES[:count] for count in (1, 25, 149, *range(150, len(LINES)))]
    cuts += [UAI.split("\n")[:count] for count in range(1, UAI.count("\n") + 1)]
    cuts += [FILES["plmc"][:count] for count in (8, 39, 40, 100, -1)] + [FILES["adabmdca"][:-12]]
    for cut in cuts:
        with pytest.raises(InputError, match="cut short"):
            load(cut)


def damaged(content, rng):
    """Return the bytes with a few cuts, repeats and replacements."""
    words = [b"999999999", b"-1", b"1e999", b"nan", b"\n", b" ", b"\0", b"\xff\xff\xff\x7f", b"256"]
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(min(len(content), rng.choice([48, len(content)])) + 1)
        new = [words[rng.integers(len(words))], rng.bytes(1), content[rng.integers(start + 1) :]]
        new = new[rng.integers(3)][:40]
        content = content[:start] + new + content[start + rng.choice([0, 1, len(new), 9999]) :]
    return content


@pytest.mark.parametrize("name", FILES)
def test_damage_gives_a_model_or_a_reason_in_little_memory(load, name):
    rng = np.random.default_rng(0)
    load(FILES[name])  # so that imports do not count
    tracemalloc.start()
    try:
        for _ in range(60):
            try:
                load(damaged(FILES[name], rng))
            except InputError as error:
                assert "damaged or unreadable" not in str(error)  # the words for a parser's crash
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


def test_plmc(load):
    assert_holds(model := load(gzip.compress(FILES["plmc"])))
    assert (model.target, model.positions) == ("GACU", (3, 4, 7, 9))
    assert_holds(model := load(plmc_bytes(J, H, ".ACGU", "....", (1, 2, 3, 4))))
    assert model.target is model.positions is None


def test_plmc_whose_length_looks_like_a_pickle(load):
    assert load(plmc_bytes(*potts(640, 2), "AB", "B" * 640, range(640))).n_visible == 640


def test_uai(load):
    states = list(np.ndindex(SIZES))
    factors = [*zip(TABLES, SCOPES, strict=True)]
    truth = [math.prod(t[tuple(s[v] for v in scope)] for t, scope in factors) for s in states]
    np.testing.assert_allclose(np.exp((model := load(UAI)).log_q(states)), truth)
    assert model.exact_log_z() == pytest.approx(math.log(sum(truth)))
    assert model.pairs.tolist() == [[0, 1], [1, 3], [2, 3]]


def test_sparse_files_stay_sparse(load):
    n = 20_000
    scopes = "".join(f"2 {i} {i + 1} " for i in range(n - 1))
    for content in (
        f"MARKOV {n} {'2 ' * n} {n - 1} {scopes} {'4 2 1 1 2 ' * (n - 1)}",
        ["#vartype=BINARY"] + [f"{i} {i + 1} 1" for i in range(n - 1)],
        [f"J {i} {i + 1} A B 1" for i in range(n - 1)]
        + [f"h {i} {a} 0" for i in range(n) for a in "AB"],
    ):
        assert load(content).pairs.shape == (n - 1, 2)


def test_coo(load):
    for model, values in (
        (load(COO), (-1, 1)),
        (load(COO[15:], units="binary", sign="dimod"), (0, 1)),
    ):
        a, b, c = (rows := np.array([*itertools.product(values, repeat=3)])).T
        energy = -0.5 * a + 0.75 * a * b - 2.25 * b * c + 0.75 * c
        np.testing.assert_allclose(model.log_q(rows), -energy)
    assert load(COO, units="spin").columns is None
    assert load("7 999999999 1", units="spin", sign="dimod").columns == ("7", "999999999")
    with pytest.raises(InputError, match="states other units"):
        load(COO, units="binary")


TRIANGLE = "0 1 1\n1 2 1\n0 2 1\n1 1 0.5\n"


def triangle_log_z(sign):
    a, b, c = np.array([*itertools.product((-1, 1), repeat=3)]).T
    return logsumexp(sign * (a * b + b * c + a * c + b / 2))


@pytest.mark.parametrize(
    "text",
    [
        TRIANGLE,
        "i,j,J\n" + TRIANGLE.replace(" ", ","),
        "Source Target Weight\n" + TRIANGLE,
        "# bonds\n" + TRIANGLE.replace(" ", "; ").replace("\n", " # one\r\n\r\n"),
        [" ".join(f"{float(x):.18e}" for x in line.split()) for line in TRIANGLE.splitlines()],
    ],
    ids=["plain", "csv", "header", "semicolons", "savetxt"],
)
def test_an_edge_list_has_the_sign_that_its_user_states(load, text):
    with pytest.raises(InputError, match=r"which sign.*sign='physics'.*sign='dimod'"):
        load(text, units="spin")
    for name, sign in ("physics", 1), ("dimod", -1):
        log_z = load(text, units="spin", sign=name).exact_log_z()
        assert log_z == pytest.approx(triangle_log_z(sign))


@pytest.mark.parametrize(
    ("content", "sign", "message"),
    [
        (COO, "physics", "has dimod's sign"),
        (UAI, "dimod", "sign is for a text file of lines"),
        (TRIANGLE, "plus", "sign must be one of"),
        (TRIANGLE + "2 1 1", "physics", "`1 2` more than once"),
        (TRIANGLE + "2 1.5 1", "physics", "whole labels"),
        ("0 1 1\n1 0 1\n1 1 0", "dimod", "3 × 3 matrix"),
        ("i j J", "physics", "no lines"),
        ("4 4 3\n1 2 1\n2 3 1\n3 4 1", "physics", "size of the matrix"),
    ],
    ids=range(8),
)
def test_a_sign_settles_nothing_else(load, content, sign, message):
    with pytest.raises(InputError, match=message):
        load(content, units="spin", sign=sign)


def test_the_commands_ask_for_the_sign(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("bonds.txt").write_text(TRIANGLE)
    Path("a.coo").write_text(COO)
    np.save("rows.npy", np.ones((3, 3)))
    evaluate = ["evaluate", "bonds.txt", "--model-units", "spin", "--json"]
    assert main(evaluate) == 2
    assert "--model-sign physics" in capsys.readouterr().err
    assert main([*evaluate, "--model-sign", "physics"]) == 0
    assert json.loads(capsys.readouterr().out)["log_z"] == pytest.approx(triangle_log_z(1))
    flags = ["--data", "rows.npy", "--model-units", "spin", "--model-sign", "physics", "--json"]
    assert main(["compare", "a.coo", "bonds.txt", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["b"]["log_z"] == pytest.approx(triangle_log_z(1))
    assert main(["compare", "a.coo", "a.coo", *flags]) == 2
    assert "has dimod's sign" in capsys.readouterr().err


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("labels", [(2, 0, 3, 1), (9, 4, 30, 1), ("z", ("a", 1), 3, "b")])
def test_against_dimod(load, vartype, labels):
    dimod = pytest.importorskip("dimod")
    a, b, c, d = labels
    linear, quadratic = {a: 0.5, b: -1, c: 0, d: 2}, {(a, b): 1.5, (c, b): -0.75, (d, a): 0.25}
    bqm = dimod.BinaryQuadraticModel(linear, quadratic, 3.5, vartype)
    models = {from_dimod(bqm): 0}
    if a != "z":
        from dimod.serialization import coo

        models[load(coo.dumps(bqm, vartype_header=True))] = bqm.offset  # which the text lacks
    exact = dimod.ExactSolver().sample(bqm)
    for model, offset in models.items():
        assert (model.columns is None) == (a == 2)
        order = [[*map(str, exact.variables)].index(name) for name in model.columns or "0123"]
        found = model.log_q(exact.record.sample[:, order]) - offset
        np.testing.assert_allclose(found, -exact.record.energy)
        assert model.exact_log_z() - offset == pytest.approx(logsumexp(-exact.record.energy))
    assert from_dimod(dimod.BinaryQuadraticModel({0: 1}, {}, 0, vartype)).pairs.shape == (0, 2)
    assert from_dimod(exact) is from_dimod(dimod.QuadraticModel()) is from_dimod(J) is None


def in_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update({k: v.encode() if isinstance(v, str) else v for k, v in arrays.items()})


def in_netcdf(path, arrays):
    named = {k: ([f"{k}{n}" for n in range(np.ndim(v))], v) for k, v in arrays.items()}
    xr.Dataset(named).to_netcdf(path)


@pytest.mark.parametrize("save", [lambda p, a: np.savez(p, **a), in_hdf5, savemat, in_netcdf])
def test_named_arrays(tmp_path, save):
    def load(arrays, **options):
        save(str(tmp_path / "model.npz"), arrays)
        return logz.load_model(tmp_path / "model.npz", **options)

    assert_holds(load({"couplings": J, "fields": H, "alphabet": RNA}))
    for order, fields in ((0, 2, 1, 3), H), ((1, 3, 0, 2), H.T), ((1, 0, 3, 2), H.T):
        assert_holds(load({"J": J.transpose(order), "h": fields}), alphabet=None)
    ising = {"J": J[:, 0, :, 0], "h": H[:, 0]}
    assert_holds(model := load(ising | {"units": "spin"}), *ising.values(), None)
    assert (model.units, load(ising, units="binary").units) == ("spin", "binary")
    assert load(ising | {"beta": 2}, units="spin", ignore_arrays="beta").n_visible == 4
    for arrays, message in (
        (ising, "±1 or 0/1"),
        (ising | {"beta": 2}, "holds beta"),
        (ising | {"couplings": J, "fields": H}, "more than one model"),
        ({"J": np.triu(ising["J"]), "h": H[:, 0], "units": "spin"}, "symmetric"),
        ({"J": 0 * J, "h": H}, "which axes are sites"),
        ({"J": J, "h": H[1:]}, "do not go with"),
        ({"J": J[1:]}, "do not go with any model"),
        ({"J": ising["J"], "bias": H[:, 0], "units": "spin"}, "holds bias"),
        ({"J": ising["J"], "W": H, "b": H[:, 0], "c": H[0]}, "holds J"),
        ({"J": 0 * J}, "which axes are sites"),
    ):
        with pytest.raises(InputError, match=message):
            load(arrays)
    assert_holds(load({"couplings": J, "h": H}), alphabet=None)
    assert_holds(load({"J": ising["J"], "units": "spin"}), ising["J"], np.zeros(4), None)
    for order in (0, 1, 2, 3), (0, 2, 1, 3), (1, 3, 0, 2), (1, 0, 3, 2):
        assert_holds(load({"couplings": J.transpose(order)}), fields=0 * H, alphabet=None)


def test_a_field_among_the_attributes_is_not_taken_for_none(tmp_path):
    with h5py.File(path := tmp_path / "model.h5", "w") as file:
        file["J"], file.attrs["h"] = 1 - np.eye(3), 0.5
    with pytest.raises(InputError, match="has the attribute h"):
        logz.load_model(path, units="spin")
    assert not logz.load_model(path, units="spin", ignore_arrays="h").fields.any()


@pytest.mark.parametrize("sites", [3, 4])
@pytest.mark.parametrize("name", ["J.npy", "J.txt"])
def test_the_advice_for_a_bare_matrix_works(tmp_path, name, sites):
    couplings = 1 - np.eye(sites)
    (np.save if name == "J.npy" else np.savetxt)(tmp_path / name, couplings)
    with pytest.raises(InputError, match=r"numpy.savez\(path, couplings=J, units='spin'\)"):
        logz.load_model(tmp_path / name, units="spin")
    np.savez(tmp_path / "model.npz", couplings=couplings, units="spin")
    assert logz.load_model(tmp_path / "model.npz").log_q([[1] * sites]) == math.comb(sites, 2)


@pytest.mark.parametrize("letters", ["UG-CA", "GUAC", "xzy"])
def test_an_alignment_is_scored_whatever_the_order_of_the_letters(tmp_path, letters):
    couplings, fields = potts(4, len(letters))
    rows = np.random.default_rng(0).integers(len(letters), size=(9, 4))
    model, data, out = (tmp_path / name for name in ("model", "rows.fasta", "out.csv"))
    data.write_text("".join(f">s\n{''.join(letters[a] for a in row)}\n" for row in rows))
    log_z = logsumexp([log_q(couplings, fields, row) for row in np.ndindex((len(letters),) * 4)])
    for content in (
        "\n".join(dca_lines(couplings, fields, letters)).encode(),
        plmc_bytes(couplings, fields, letters, letters[1] * 4),
    ):
        model.write_bytes(content)
        assert main(["score", str(model), str(data), "--out", str(out), "--overwrite"]) == 0
        found = [float(x["log_likelihood"]) for x in csv.DictReader(out.read_text().splitlines())]
        np.testing.assert_allclose(found, [log_q(couplings, fields, row) - log_z for row in rows])


def test_a_model_with_no_gap_refuses_a_gapped_row_by_name(tmp_path, capsys):
    (model := tmp_path / "model").write_bytes(plmc_bytes(*potts(4, 4), "ACGU"))
    (data := tmp_path / "rows.fasta").write_text(">whole\nACGU\n>holed\nAC-U\n")
    assert main(["score", str(model), str(data)]) == 2
    assert "sequence 2 ('holed') has '-' at site 3" in capsys.readouterr().err


@pytest.mark.parametrize("format", ["adabmdca", "plmc"])
def test_what_is_written_reads_back(tmp_path, format):
    def again(model, name="new/model"):
        logz.save_model(model, tmp_path / name, format=format, overwrite=True)
        return logz.load_model(tmp_path / name)

    assert_holds(again(logz.Pairwise(J, H), "model.gz"))
    assert (tmp_path / "model.gz").read_bytes().startswith(b"\x1f\x8b")
    assert_holds(again(logz.Pairwise(J, H, alphabet=[*'%"hJ*'])), alphabet='%"hJ*')
    blocks, fields = (np.float32(each / 3) for each in (J[0, :3, 1:3, :3].swapaxes(0, 1), H[:, :3]))
    sparse = logz.Pairwise(blocks, fields, pairs=[(3, 1), (0, 2)], constant=-7.5)
    rows = np.array([*np.ndindex(3, 3, 3, 3)], np.uint8)
    np.testing.assert_allclose(again(sparse).log_q(rows), sparse.log_q(rows), atol=1e-6)
    assert again(logz.Pairwise(0 * J, H)).exact_log_z() == pytest.approx(logsumexp(H, 1).sum())


@pytest.mark.parametrize("format", ["adabmdca", "plmc"])
def test_what_a_format_cannot_hold_is_refused(tmp_path, format):
    for model, message in (
        (logz.RBM(np.ones((3, 2)), np.ones(3), np.ones(2)), "only pairwise"),
        (logz.Pairwise(J[:, 0, :, 0], H[:, 0], "spin"), "Potts units"),
        (logz.Pairwise(np.where(J > 0.9, -np.inf, J), H), "forbidden"),
        (logz.Pairwise(J, H, alphabet=["Ala", *"bcde"]), "single ASCII letters"),
        (logz.Pairwise(J, H, alphabet=[[*RNA]] * 3 + [[*"abcde"]]), "same at every site"),
    ):
        with pytest.raises(InputError, match=message):
            logz.save_model(model, tmp_path / "model", format=format)
    assert not any(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="no place for the model's columns"):
        logz.save_model(logz.Pairwise(J, H, columns=[*"wxyz"]), tmp_path / "model", format=format)
    with pytest.raises(InputError, match="already exists"):
        logz.save_model(logz.Pairwise(J, H), tmp_path / "model", format=format)


def test_against_adabmdca(tmp_path):
    theirs, statmech, torch = map(
        pytest.importorskip, ("adabmDCA.io", "adabmDCA.statmech", "torch")
    )
    path, (couplings, fields) = str(tmp_path / "model"), potts(3, 21)
    given = {"coupling_matrix": torch.tensor(couplings), "bias": torch.tensor(fields)}
    rows = np.random.default_rng(0).integers(21, size=(9, 3))
    one_hot = torch.eye(21, dtype=torch.float64)[rows]
    for save in theirs.save_params_oldformat, lambda *a: theirs.save_params(*a, "protein"):
        save(path, given)
        model = logz.load_model(path)
        assert model.alphabet == theirs.get_tokens("protein")
        energy = statmech.compute_energy(one_hot, given).numpy()
        np.testing.assert_allclose(model.log_q(rows), -energy)
    backwards = logz.Pairwise(couplings[:, ::-1, :, ::-1], fields[:, ::-1], alphabet=PROTEIN[::-1])
    logz.save_model(backwards, path, format="adabmdca", overwrite=True)
    found = theirs.load_params(path, "protein", "cpu", torch.float64)
    assert all(torch.equal(found[name], given[name]) for name in given)


def test_against_evcouplings(tmp_path):
    if not (package := importlib.util.find_spec("evcouplings")):
        pytest.skip("evcouplings is not installed")
    # Importing the package would need all its pipeline's dependencies; this module needs none.
    module = runpy.run_path(str(Path(package.origin).parent / "couplings/model.py"))
    model = logz.Pairwise(J, H, alphabet="UG-CA", target="GACU", positions=[3, 4, 7, 9])
    logz.save_model(model, tmp_path / "ours", format="plmc")
    theirs = module["CouplingsModel"](str(tmp_path / "ours"))
    energies = theirs.hamiltonians(["GACU", "-UUA"])[:, 0]
    np.testing.assert_allclose(energies, [log_q(J, H, row) for row in ([1, 4, 3, 0], [2, 0, 0, 4])])
    exact = np.exp([log_q(J, H, row) for row in np.ndindex(5, 5, 5, 5)]).reshape(5, 5, 5, 5)
    np.testing.assert_allclose(theirs.f_ij[1, 3], exact.sum((0, 2)) / exact.sum(), atol=0.04)
    np.testing.assert_allclose(theirs.f_ij[1, 3].sum(axis=1), theirs.f_i[1], atol=1e-6)
    assert theirs.lambda_h > 0  # or its independent model diverges on a state that no sample has
    theirs.to_file(str(tmp_path / "theirs"))
    assert_holds(found := logz.load_model(tmp_path / "theirs"), alphabet="UG-CA")
    assert (found.target, found.positions) == (model.target, model.positions)


@pytest.mark.filterwarnings("default")
def test_the_command_converts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a").write_bytes(FILES["plmc"])
    for words in "a b.nc", "b.nc c --format plmc", "c d --format adabmdca":
        assert main(["convert", *words.split()]) == 0
    assert_holds(logz.load_model("d"))
    assert logz.load_model("c").target == "GACU"
    assert "no place for the model's positions and target" in capsys.readouterr().err
    for words, message in (
        ("a e", "Give --format"),
        ("a b.nc", "--overwrite"),
        ("a a --format plmc --overwrite", "is an input"),
    ):
        assert main(["convert", *words.split()]) == 2
        assert message in capsys.readouterr().err


def test_real_files(real_data):
    folder = real_data / "pairwise"
    model = logz.load_model(folder / "CM_adabmDCA_params.dat.gz")
    assert (model.alphabet, model.couplings[0, 0, 1, 1]) == (PROTEIN, pytest.approx(-0.18806438))
    model = logz.load_model(folder / "yap1.params.gz")
    assert (model.alphabet, model.target[:4], model.positions[0]) == (PROTEIN[1:], "LPAG", 4)
    answers = dict(csv.reader((real_data / "uai/answers.csv").read_text().splitlines()))
    for name in "Grids_12", "ObjectDetection_11", "Segmentation_12":
        log_z = logz.load_model(real_data / f"uai/{name}.uai.gz").exact_log_z()
        assert log_z / math.log(10) == pytest.approx(float(answers[name]), abs=1e-3)


def test_compare_gives_the_units_to_the_files_that_state_none(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a.coo").write_text("0 1 -1\n")
    np.savez("b.npz", couplings=np.zeros((2, 2)), fields=np.zeros(2))
    logz.save_model(logz.Pairwise(np.zeros((2, 2)), np.zeros(2), "binary"), "c.nc")
    np.save("rows.npy", np.ones((3, 2)))
    for other in "b.npz", "c.nc":
        command = ["compare", "a.coo", other, "--data", "rows.npy", "--json"]
        assert main([*command, "--model-units", "spin", "--model-sign", "dimod"]) == 0
        found = json.loads(capsys.readouterr().out)["difference"]
        assert found == pytest.approx(1 - math.log(math.cosh(1)))
    assert main(command) == 2
    assert "--model-units spin" in capsys.readouterr().err
