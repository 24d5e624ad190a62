import numpy as np
import pandas as pd
import pytest

from logz.diagnostics import InputError
from logz.io.data import load_data, load_splits

ROWS = np.array([[0, 1, 1, 0], [1, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 1], [0, 1, 0, 1]], np.uint8)
PLAIN = pd.DataFrame(ROWS)
NAMED = pd.DataFrame(ROWS, columns=list("abcd"))
BARE = PLAIN.to_csv(header=False, index=False)
LIBSVM = "+1 2:1 3:1\n-1 qid:4 1:1.0 # note\n\n-1\n1,2 4:1 1:1 2:1\n+1\t2:1 3:0 4:1 \r\n"


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "data.txt").write_bytes(text.encode())
        return load_data(tmp_path / "data.txt", **options)

    return load


SAVED = {
    "bare": BARE,
    "title": "Exported 12:30\n\n" + BARE,
    "time for a title": "12:30\n" + BARE,
    "padded title": "Survey,,,\n,,,\n" + BARE,
    "default header": PLAIN.to_csv(index=False),
    "default header and index": PLAIN.to_csv(),
    "default header and index, blanks": PLAIN.to_string(),
    "index without a header": PLAIN.to_csv(header=False),
    "shuffled index": NAMED.set_axis([7, 2, 9, 0, 4]).to_csv(),
    "named index": NAMED.set_axis(list("vwxyz")).to_csv(index_label="ID"),
    "truth values": NAMED.astype(bool).to_csv(index=False).upper(),
    "truth values alone": NAMED.astype(bool).to_csv(index=False, header=False),
    "decimal commas": NAMED.astype(float).to_csv(index=False, sep=";", decimal=","),
}


@pytest.mark.parametrize("kind", SAVED)
def test_tables_as_people_save_them(load, kind):
    np.testing.assert_array_equal(load(SAVED[kind]), ROWS, strict=True)


@pytest.mark.parametrize("shape", [(1, 4), (2, 4), (5, 1), (5, 2), (1, 1)])
def test_small_tables_with_pandas_defaults(load, shape):
    rows = ROWS[: shape[0], : shape[1]]
    np.testing.assert_array_equal(load(pd.DataFrame(rows).to_csv()), rows)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (NAMED.assign(Label=[0, 1, 1, 0, 1]).to_csv(), "Label"),
        (NAMED.assign(y=[0, 1, 1, 0, 1]).to_csv(index=False), "y"),
        (PLAIN.assign(target=[0, 1, 1, 0, 1]).to_csv(index=False), "target"),
        (NAMED.assign(kind=list("ppepe")).to_csv(index=False), "kind"),
        (NAMED.assign(n=range(400, 405)).to_csv(index=False, header=False), -1),
        (NAMED.assign(n=list("ppepe")).to_csv(index=False, header=False), -1),
        (NAMED.assign(n=[1, -1, 1, 1, -1])[list("nabcd")].to_csv(index=False, header=False), 0),
        (pd.DataFrame(np.c_[[3, 1, 4, 1, 5], ROWS]).to_csv(), 1),
    ],
)
def test_the_suggested_option_drops_the_label(load, text, key):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert f"drop_column={key!r} (--drop-column {key})" in str(refusal.value)
    for spelling in key, str(key).upper():
        np.testing.assert_array_equal(load(text, drop_column=spelling), ROWS)


def test_a_binary_label_is_kept_only_on_request(load):
    text = NAMED.rename(columns={"d": "class"}).to_csv(index=False)
    for options in {}, {"threshold": 0.5}, {"drop_column": 0}:
        with pytest.raises(InputError, match="headed 'class'"):
            load(text, **options)
    np.testing.assert_array_equal(load(text, width=4), ROWS)


def test_positions_count_the_index_column(load):
    np.testing.assert_array_equal(load(NAMED.to_csv(), drop_column=0), ROWS)
    for keys in [1, "d"], "1,-1":
        np.testing.assert_array_equal(load(NAMED.to_csv(), drop_column=keys), ROWS[:, 1:3])


def test_a_label_does_not_pass_for_a_grey_pixel(load):
    grey = np.random.default_rng(0).integers(0, 256, (5, 81))
    grey[:, -1] = 0
    text = pd.DataFrame(np.c_[[3, 1, 4, 1, 5], grey]).to_csv(index=False, header=False)
    with pytest.raises(InputError, match=r"82 columns.*drop_column=0"):
        load(text, threshold=127)
    np.testing.assert_array_equal(load(text, threshold=127, drop_column=0), grey > 127)


def test_spins(load):
    with pytest.warns(UserWarning, match="spins"):
        np.testing.assert_array_equal(load(BARE.replace("0", "-1")), ROWS)


def test_threshold_is_on_the_scale_of_the_file(load):
    assert load("0 127 128 255\n", threshold=127).tolist() == [[0, 0, 1, 1]]
    with pytest.warns(UserWarning, match="runs from 0 to 255"):
        assert load("0 127 128 255\n", threshold=0.5).tolist() == [[0, 1, 1, 1]]


@pytest.mark.parametrize("white", [1, 255])
def test_draws_follow_the_grey_levels(tmp_path, white):
    path, levels = tmp_path / "grey.npz", np.array([0, 0.2, 0.8, 1])
    grey = np.tile(levels * white, (20_000, 1))
    np.savez(path, train=grey, valid=grey)
    splits = load_splits(path, draw_seed=1)
    error = np.abs(splits["train"].mean(axis=0) - levels)
    assert (error <= 4 * np.sqrt(levels * (1 - levels) / 20_000)).all()
    np.testing.assert_array_equal(load_data(path, "valid", draw_seed=1), splits["valid"])
    assert (splits["train"] != splits["valid"]).any()
    assert (splits["train"] != load_data(path, draw_seed=2)).any()


def test_libsvm(load):
    np.testing.assert_array_equal(
        load(LIBSVM, width=6, index_base=1), np.pad(ROWS, [(0, 0), (0, 2)])
    )
    with pytest.warns(UserWarning, match=r"4 columns.*width=N \(--width N\)"):
        np.testing.assert_array_equal(load(LIBSVM), ROWS, strict=True)


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_as_scikit_learn_writes_it(tmp_path, zero_based):
    datasets = pytest.importorskip("sklearn.datasets")
    path = str(tmp_path / "a.svm")
    datasets.dump_svmlight_file(ROWS * 0.75, np.arange(5), path, zero_based=zero_based)
    np.testing.assert_array_equal(load_data(path, width=4, threshold=0.5), ROWS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,b\n0,1\n\n1,\n", {}, "missing value .* line 4, column 'b'"),
        ("0,1,1\n1,x,0\n", {}, "'x', which is not a number, at line 2, column 1"),
        ("0,9,200\n7,nan,0\n", {"threshold": 100}, "missing value .* line 2, column 1"),
        ("0,9,200\n7,3,0\n", {}, r"has 9 at line 1.*--threshold"),
        ("0,1,400\n1,0,401\n", {"threshold": 0.5}, "drop_column=-1"),
        ("0,0.3,0.9\n", {"threshold": 127}, "every value the same"),
        ("0,3,16\n", {"draw_seed": 0}, "runs from 0 to 16"),
        (BARE, {"threshold": 0.5, "draw_seed": 0}, "not both"),
        (BARE, {"threshold": "half"}, "finite number"),
        (BARE, {"draw_seed": -1}, "whole number"),
        (BARE, {"width": 5}, "4 columns, but 5 are needed"),
        (BARE, {"drop_column": 4}, "position from 0 to 3"),
        (BARE, {"drop_column": "label"}, "no single column 'label'"),
        (BARE, {"drop_column": range(4)}, "no columns left"),
        (LIBSVM, {"width": 3}, "index 4 at line 5.*width is 3"),
        (LIBSVM, {"width": 10**9}, "limit of 250,000 columns"),
        (LIBSVM, {"drop_column": 0}, "Leave out drop_column"),
        (LIBSVM + "1 3:", {}, "line 7 .* is not a label followed by"),
        (LIBSVM + "Done", {}, "line 7 .* is not a label followed by"),
        (LIBSVM + "1 3:1 3:1", {"width": 4}, "has 2 at line 7"),
        ("1 1:1\n1 1000000000:1\n", {}, "index 1000000000 at line 2, over the limit"),
        pytest.param("1 250000:1\n" * 10_000, {}, "the limit is 2 GiB", id="memory"),
    ],
)
def test_refusals_name_the_cause(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, **options)
