import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logz import InputError, load_data
from logz.io.parsing import contents
from logz.io.parsing.table_layout import Known
from logz.io.parsing.tables import parse_blocks

NAMES = ["step", "beta", "energy"]
VALUES = [[0, 0.5, -1234.25], [1, 1, 3.125], [2, 0.25, 12]]
BODY = "0,0.5,-1234.25\n1,1,3.125\n2,0.25,12\n"
CLEAN = "step,beta,energy\n" + BODY
BLANKS = CLEAN.replace(",", "   ")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FRAME = pd.DataFrame(VALUES, columns=NAMES)


def read_table(path, **options):
    with contents.open_contents(path) as file:
        (table,) = parse_blocks(contents.line_blocks(file, str(path)), str(path), Known(**options))
    return table, table.frame


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned tabs": CLEAN.replace("1,1,", "1\t\t1\t").replace(",", "\t"),
    "blanks": BLANKS,
    "padding": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas and blanks": GERMAN.replace(";", " "),
    "decimal commas in quotes": FRAME.to_csv(index=False, decimal=","),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "cp1252": ("Résumé\n" + CLEAN).encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "minus sign": CLEAN.replace("-", "−"),
    "fortran": CLEAN.replace("3.125", "0.3125D+01"),
    "title": "Run 7, second try\n\n" + CLEAN,
    "title of as many words": "Parallel tempering log\n" + BLANKS,
    "settings": "sep=,\nSeed,3,\nChains,10,\nRungs,4,\nSweeps,9,\n,,\n" + CLEAN,
    "units": "step,beta,energy\n(sweeps),(1/K),(J)\n" + BODY,
    "groups": "run,run,result\n" + CLEAN,
    "comments": "# a, b, c\n% more\n" + CLEAN + "# done\n",
    "savetxt": "# made today\n# " + BLANKS,
    "savetxt with commas": "# step beta energy\n" + BODY,
    "blank rows": CLEAN.replace("\n", "\n\n  \n") + ",,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("25\n", "25,\n", 1),
    "trailing separators below the header": "step,beta,energy\n" + BODY.replace("\n", ",\n"),
    "index": FRAME.to_csv(),
    "index twice": FRAME.reset_index(names="Unnamed: 0").to_csv(),
    "index and blanks": FRAME.to_string(),
    "a name of two lines": CLEAN.replace("step", '"step\n"'),
    "markdown": "| step | beta | energy |\n|--|--:|---|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.splitlines()),
    "R": '"step" "beta" "energy"\n"1" 0 0.5 -1234.25\n"5" 1 1 3.125\n"6" 2 0.25 12\n',
}


@pytest.mark.parametrize("kind", SAVED)
def test_tables_as_people_save_them(read, tmp_path, kind):
    _, log = read(SAVED[kind], is_log=True)
    assert [name for name in log if name != "Unnamed: 0"] == NAMES
    assert log[NAMES].to_numpy().tolist() == VALUES
    rows = load_data(tmp_path / "table.csv", visible="gaussian", width=3)
    assert (rows.columns, rows.tolist()) == (tuple(NAMES), VALUES)


def test_cells_of_every_kind(read):
    _, frame = read("A,B,C,D\nTRUE,inf,cat,1\n false ,,dog,oops\n1,-Inf,cat,N/A\n")
    assert [*frame] == ["A", "B", "C", "D"]
    assert frame["A"].tolist() == [1, 0, 1]
    np.testing.assert_array_equal(frame["B"], [np.inf, np.nan, -np.inf])
    assert frame["C"].tolist() == ["cat", "dog", "cat"]
    assert frame["D"].tolist()[:2] == [1, "oops"]


def test_line_numbers(read):
    table, _ = read('Title\r\n\r\na,b,c\r\n1,2,"x\r\ny"\r\n# note\r\n\r\n3,4,z\r\n')
    assert table.lines.tolist() == [4, 8]


def test_a_cell_of_two_lines_may_span_two_blocks():
    blocks = [["a,b,c", "1,2,x", '3,4,"y'], ['z"', "5,6,w"]]
    cells = [
        cell for table in parse_blocks(blocks, "table", Known()) for cell in table.texts([2])[2]
    ]
    assert cells == ["x", "y\nz", "w"]


@pytest.mark.parametrize(
    ("top", "header", "columns", "rows"),
    [
        ("", False, None, 3),
        ("A title\n", False, None, 3),
        ("0.1,0.5,1\n", False, None, 4),
        ("0.1,0.5,1\n", True, ["0.1", "0.5", "1"], 3),
        ("A title\n0.1,0.5,1\n", True, ["0.1", "0.5", "1"], 3),
        ("# 0.1,0.5,1\n", True, ["0.1", "0.5", "1"], 3),
        ("step,0,1\n", True, ["step", "0", "1"], 3),
        ("a,b,c\n0,1,2\n", False, ["a", "b", "c"], 4),
        ("a,b,c\n-,K,K\n", True, ["a", "b", "c"], 3),
    ],
)
def test_which_line_is_the_header(read, top, header, columns, rows):
    table, frame = read(top + BODY, is_log=header)
    assert (table.names, len(frame)) == (columns, rows)


@pytest.mark.parametrize("row", ["#DIV/0!,1,2", "about 0,0.5,3", "x,1,0", "x,7,-3", ",1,0"])
def test_a_damaged_first_row_is_kept(read, row):
    assert len(read(f"a,b,c\n{row}\n{BODY}")[1]) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no rows of numbers"),
        (CLEAN + "3,0.5", "line 5 .* has 2 cells"),
        (BLANKS + "3 7.5\n", "line 5 .* has 2 cells"),
        ("0,1\n" + BODY, "line 1 .* has 2 cells, but other rows have 3"),
        (CLEAN + "3,0.5,1,234.5\n", "line 5 .* has 4 cells.*comma need quotes"),
        (CLEAN + '3,"0.5,1\n', "line 5 has a quote"),
        (CLEAN + "End of run\n", "line 5"),
        ("a,b,c\n0,0,5,1\n1,0,5,2\n2,0,5,3\n", "has 3 names, but the rows have 4"),
        ("a,b,c\nd,e,f\n" + BODY, "lines 1 and 2 could both be the header"),
        ("a;b\n1;1,234\n2;2,500\n", "'1,234' at line 2 may have a decimal comma or a thousands"),
        ("a;b\n0,5;12\n0,25;1.234\n", "'1.234' at line 3 has a point"),
        ("a,b\n0|1,1|1\n0|0,0|1\n", "header at line 1 has 1 names"),
        ("x\n0,5\n1,25\n", "one column, pass separator"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "incomplete gzip"),
        (b"\x89PNG\r\n\x1a\n\0\0", "not text"),
    ],
)
def test_ambiguous_and_damaged_tables_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_small_file_takes_little_memory(read):
    tracemalloc.start()
    read(CLEAN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*nothing\.csv"):
        read_table(tmp_path / "nothing.csv")


def test_limits(read, monkeypatch):
    with pytest.raises(InputError, match="limit of 250,000 columns"):
        read("0," * 250_001)
    monkeypatch.setattr(contents, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="once decompressed"):
        read(gzip.compress(b"0,1\n" * 251, mtime=0))
    assert len(read(gzip.compress(b"1,1\n" * 250, mtime=0))[1]) == 250
    monkeypatch.setattr(contents, "MAX_LINES", 3)
    with pytest.raises(InputError, match="limit of 3 lines"):
        read(CLEAN)


@given(st.lists(st.text('01 ,;\t"#a.-', max_size=8), max_size=5), st.sampled_from([False, True]))
def test_any_text_gives_a_table_or_a_message(lines, header):
    try:
        (table,) = parse_blocks([lines], "junk", Known(is_log=header))
        count = len(table.frame)
    except InputError as error:
        assert str(error).startswith("junk")
    else:
        assert count == len(table.lines) > 0
