import struct
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from logz.diagnostics import InputError, StoreError
from logz.io.state import load_state, save_state

DTYPES = st.one_of(
    hnp.boolean_dtypes(),
    hnp.integer_dtypes(),
    hnp.unsigned_integer_dtypes(),
    hnp.floating_dtypes(),
    hnp.complex_number_dtypes(),
)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**200), 2**200),
    st.floats(),
    st.text(),
    hnp.arrays(DTYPES, hnp.array_shapes(min_dims=0, min_side=0, max_side=3)),
)
TREES = st.recursive(LEAVES, lambda x: st.lists(x) | st.dictionaries(st.text(), x), max_leaves=12)


def bits(node):
    if isinstance(node, dict):
        return [(key, bits(value)) for key, value in node.items()]
    if isinstance(node, list | tuple):
        return type(node), [bits(item) for item in node]
    if isinstance(node, np.ndarray | np.generic):
        return type(node), node.dtype, node.shape, node.tobytes()
    return type(node), struct.pack("d", node) if isinstance(node, float) else node


def round_trip(state, folder):
    save_state(state, folder / "state.nc", "tracker")
    return load_state(folder / "state.nc", "tracker")


@given(state=st.dictionaries(st.text(), TREES, max_size=4))
def test_any_tree_comes_back_bit_for_bit(tmp_path_factory, state):
    assert bits(round_trip(state, tmp_path_factory.mktemp("state"))) == bits(state)


def test_awkward_leaves_come_back_bit_for_bit(tmp_path):
    state = {
        "floats": [-0.0, float("inf"), -float("nan"), 5e-324],
        "huge": -(7**9000),
        "scalars": (np.float64(0.1), np.float32(0.1), np.uint64(2**64 - 1), np.True_),
        "views": [np.arange(12.0).reshape(3, 4).T[::2], np.broadcast_to(np.int8(1), (2, 2))],
        "edges": [np.array(1.5), np.zeros((0, 3), "f2"), {}, [], ""],
        "netcdf's fill value": np.full(3, 255, np.uint8),
        "like a node": ["int", "0x1"],
    }
    loaded = round_trip(state, tmp_path)
    assert bits(loaded) == bits(state)
    assert all(a.flags.writeable and a.flags.aligned for a in loaded["views"] + loaded["edges"][:2])


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_a_generator_continues_where_it_was(tmp_path, kind):
    original, restored = kind(1), kind(2)
    original.random_raw(5)
    restored.state = round_trip(original.state, tmp_path)
    assert np.array_equal(restored.random_raw(9), original.random_raw(9))


@pytest.mark.parametrize("leaf", [object(), {1: 2}, np.array([None]), {3}])
def test_what_would_need_pickle_is_named_and_the_old_file_kept(tmp_path, leaf):
    round_trip({"old": 1}, tmp_path)
    with pytest.raises(InputError, match=r"state\['a'\]\[1\]"):
        round_trip({"a": [0, leaf]}, tmp_path)
    assert load_state(tmp_path / "state.nc", "tracker") == {"old": 1}


def test_another_kind_or_a_changed_bit_is_refused(tmp_path):
    path = tmp_path / "state.nc"
    save_state({"chains": np.full(8, 65, np.uint8)}, path, "tracker")
    with pytest.raises(InputError, match="tracker file, not a checkpoint"):
        load_state(path, "checkpoint")
    path.write_bytes(path.read_bytes().replace(b"AAAAAAAA", b"AAAAAAAC"))
    with pytest.raises(StoreError, match=r"state\.nc is damaged"):
        load_state(path, "tracker")


def test_large_arrays_are_saved_and_read_without_a_second_copy(tmp_path):
    large = np.arange(3 * 2**21, dtype=float).reshape(3, -1)
    state = {"models": [large, np.arange(3), large[:2].T], "step": np.float32(7)}
    tracemalloc.start()
    save_state({"one": large, "other": large}, tmp_path / "a.nc", "tracker")
    assert load_state(tmp_path / "a.nc", "tracker", without="one")["one"] is None
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * large.nbytes
    save_state(state, tmp_path / "b.nc", "tracker")
    np.testing.assert_equal(load_state(tmp_path / "b.nc", "tracker"), state)


def test_equal_arrays_are_stored_once_and_come_back_apart(tmp_path, monkeypatch):
    stack = np.random.default_rng(0).random((3, 200, 100))
    state = {"stack": stack, "again": stack.copy(), "last": stack[2], "other": stack[1] + 1}
    save_state(state, path := tmp_path / "a.nc", "tracker")
    assert path.stat().st_size < 1.5 * stack.nbytes
    np.testing.assert_equal(loaded := load_state(path, "tracker"), state)
    assert not np.shares_memory(loaded["stack"], loaded["again"])
    monkeypatch.setattr("logz.io.state.zlib", SimpleNamespace(crc32=lambda content: 0))
    save_state(state, path, "tracker")
    np.testing.assert_equal(load_state(path, "tracker"), state)
