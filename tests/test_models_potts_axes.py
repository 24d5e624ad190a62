"""The axes of a stored Potts model are settled by its file, or it is refused."""

import itertools

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.special import logsumexp

import logz
from logz import InputError, load_model

ORDERS = [
    ("site", "state", "hidden"),
    ("state", "site", "hidden"),
    ("hidden", "site", "state"),
    ("hidden", "state", "site"),
]
OURS, THEIRS = ("weights", "visible_bias", "hidden_bias"), ("weight_matrix", "vbias", "hbias")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model(sites, states, order=ORDERS[0], names=THEIRS):
    """Return a Dataset with its axes in this order, and its log Z as a sum over hidden states."""
    rng = np.random.default_rng(0)
    w, b, c = (rng.normal(size=shape) for shape in ((sites, states, 2), (sites, states), 2))
    hidden = np.array([*itertools.product([0, 1], repeat=2)])
    log_z = logsumexp([h @ c + logsumexp(b + w @ h, axis=1).sum() for h in hidden])
    arrays = (ORDERS[0], w), (ORDERS[0][:2], b), ("hidden", c)
    return xr.Dataset(dict(zip(names, arrays, strict=True))).transpose(*order), log_z


def npz(dataset, **more):
    np.savez("a.npz", **{name: each.values for name, each in dataset.items()}, **more)
    return "a.npz"


def flat_archive(dataset):
    with h5py.File("a.h5", "w") as file:
        file.update({f"update_10/{name}": each.values for name, each in dataset.items()})
    return "a.h5"


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
@pytest.mark.parametrize(("sites", "states"), [(7, 3), (9, 21)])
def test_unnamed_axes_are_refused_and_the_remedy_works(sites, states, order):
    dataset, log_z = model(sites, states, order)
    with pytest.raises(InputError, match=rf"for {sites} sites of {states} states.* as n_states"):
        load_model(npz(dataset))
    for settling in {"n_states": states}, {"alphabet": "-ACDEFGHIKLMNPQRSTVWY"[:states]}:
        assert load_model(npz(dataset, **settling)).exact_log_z() == pytest.approx(log_z)
    with pytest.raises(InputError, match=r"clash.*n_states"):
        load_model(npz(dataset, n_states=5))


@pytest.mark.parametrize("order", ORDERS, ids="-".join)
def test_the_names_of_axes_settle_them_and_their_labels_are_kept(order):
    dataset, log_z = model(3, 3, order)
    dataset.assign_coords(state=[*"TGA"], site=[*"xyz"]).to_netcdf("a.nc")
    found = load_model("a.nc")
    assert found.exact_log_z() == pytest.approx(log_z)
    assert (found.alphabet, found.columns) == ("TGA", ("x", "y", "z"))


def test_as_many_sites_as_states_need_a_model_that_is_built_by_hand():
    dataset, log_z = model(4, 4, names=OURS)
    with pytest.raises(InputError, match=r"logz\.RBM.*save_model"):
        load_model(npz(dataset, n_states=4))
    logz.save_model(logz.RBM(*(dataset[name].values for name in OURS), visible="potts"), "a.nc")
    assert load_model("a.nc").exact_log_z() == pytest.approx(log_z)


@pytest.mark.parametrize(
    ("save", "sites", "order", "names"),
    [
        (npz, 7, ORDERS[0], OURS),
        (npz, 40, ORDERS[0], THEIRS),
        (npz, 300, ORDERS[1], THEIRS),
        (flat_archive, 7, ORDERS[1], THEIRS),
    ],
)
def test_the_usual_order_is_read_where_the_sizes_speak_for_it(save, sites, order, names):
    dataset, log_z = model(sites, 3, order, names)
    assert load_model(save(dataset)).exact_log_z() == pytest.approx(log_z)


@pytest.mark.parametrize(
    ("save", "order", "names"), [(npz, ORDERS[1], OURS), (flat_archive, ORDERS[0], THEIRS)]
)
def test_the_usual_order_is_not_assumed_against_the_sizes(save, order, names):
    with pytest.raises(InputError, match="for 7 sites of 3 states"):
        load_model(save(model(7, 3, order, names)[0]))


def test_an_rbms_archive_has_its_sites_first_whatever_their_number():
    dataset, log_z = model(3, 7)
    with h5py.File("a.h5", "w") as file:
        file.update({f"update_1/params/{name}": each.values for name, each in dataset.items()})
    with pytest.raises(InputError, match="PBRBM for Potts"):
        load_model("a.h5")
    with h5py.File("a.h5", "a") as file:
        file["model_type"] = "PBRBM"
    assert load_model("a.h5").exact_log_z() == pytest.approx(log_z)


def test_a_published_model_with_its_states_first(real_data):
    assert load_model(real_data / "models" / "blume.h5").weights.shape == (51, 3, 250)
