"""Files and live models of other packages with other units. Log Z is that of their own energy."""

import itertools

import h5py
import numpy as np
import pytest
import tiny_layers as tiny
from scipy.special import logsumexp

import logz

KINDS = {"Binary": "binary", "Spin": "spin", "Potts": "potts", "Gaussian": "gaussian"}


@pytest.mark.parametrize("pair", tiny.PAIRS, ids=tiny.IDS)
def test_a_saved_model_comes_back(pair, tmp_path):
    logz.save_model(model := tiny.random_model(*pair), tmp_path / "m.nc")
    found = logz.load_model(tmp_path / "m.nc")
    assert (found.visible, found.hidden) == pair
    np.testing.assert_equal(found.parameters(), model.parameters())


def julia_layer(kind, units, rng):
    """Return a layer's parameters, its points as features, and their log weights."""
    every, measure = tiny.points(KINDS.get(kind, "drelu"), units)
    if kind == "Potts":
        theta, every = rng.normal(size=(units, tiny.STATES, 1)), np.eye(tiny.STATES)[every]
        return theta, every, (every * theta[..., 0]).sum(axis=(1, 2))
    theta, other = rng.normal(0, 0.5, (2, units))
    gamma, gamma_below = rng.uniform(1.5, 3, (2, units)) * [[1], [-1]]
    if kind in ("Binary", "Spin"):
        return theta[:, None], every, every @ theta
    eta = rng.uniform(-0.4, 0.4, units)
    gamma = np.ones(units) if kind == "nsReLU" else gamma
    stored = {
        "Gaussian": [theta, -gamma],
        "dReLU": [theta, other, gamma, gamma_below],
        "pReLU": [theta, gamma, other, eta],
        "xReLU": [theta, gamma, other, eta / (1 - abs(eta))],
        "nsReLU": [theta, other, eta / (1 - abs(eta))],
    }[kind]
    sides = 1 + np.where(every > 0, eta, -eta)
    if kind == "dReLU":
        theta, gamma = np.where(every > 0, theta, other), np.where(every > 0, gamma, gamma_below)
    elif kind != "Gaussian":
        theta, gamma = theta + np.sign(every) * other / sides, gamma / sides
    logs = (theta * every - abs(gamma) * every**2 / 2).sum(axis=1)
    return np.stack(stored, 1), every, logs + measure


JULIA = [*itertools.product(["Potts"], ["Binary", "Gaussian", "dReLU", "pReLU", "xReLU"])]
JULIA += [("Spin", "Spin"), ("Binary", "dReLU"), ("Binary", "nsReLU"), ("Gaussian", "Binary")]


@pytest.mark.parametrize("form", ["RBM", "CenteredRBM", "StandardizedRBM"])
@pytest.mark.parametrize(("visible", "hidden"), JULIA)
def test_julia(visible, hidden, form, tmp_path):
    rng = np.random.default_rng(0)
    below, v, of_v = julia_layer(visible, 2, rng)
    above, h, of_h = julia_layer(hidden, 2, rng)
    arrays = {"weights": rng.normal(0, 0.4, (2, *v.shape[1:]))}
    if form != "RBM":
        arrays |= {"offset_v": rng.random(v.shape[1:]), "offset_h": rng.random(2)}
        v, h = v - arrays["offset_v"], h - arrays["offset_h"]
    if form == "StandardizedRBM":
        arrays |= {"scale_v": 1 + rng.random(v.shape[1:]), "scale_h": 1 + rng.random(2)}
        v, h = v / arrays["scale_v"], h / arrays["scale_h"]
    words = {"rbm_type": form, "visible_type": visible, "hidden_type": hidden}
    words["rbm_hdf5_file_format_version"] = "1.0.0"
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.update(arrays | words | {"visible_par": below, "hidden_par": above})
    coupling = v.reshape(len(v), -1) @ arrays["weights"].reshape(2, -1).T @ h.T
    truth, model = logsumexp(coupling + of_v[:, None] + of_h), logz.load_model(tmp_path / "m.h5")
    assert model.exact_log_z() == pytest.approx(truth, abs=1e-6)
    if form == "StandardizedRBM":
        logz.save_model(model, tmp_path / "m.nc")
        found = logz.estimate_log_z(tmp_path / "m.nc", method="combined", budget=20_000)
        assert found.log_z == pytest.approx(truth, abs=4 * found.sd + 1e-4)


def test_pydeep(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"w": (4, 3), "bv": (1, 4), "bh": (1, 3), "ov": (1, 4), "oh": (1, 3)}
    np.savez(tmp_path / "m.npz", **(a := {n: rng.normal(size=s) for n, s in shapes.items()}))
    rows = tiny.points("binary", 4)[0]
    v, h = rows - a["ov"], tiny.points("binary", 3)[0] - a["oh"]
    joint, model = (
        v @ a["bv"].T + a["bh"] @ h.T + v @ a["w"] @ h.T,
        logz.load_model(tmp_path / "m.npz"),
    )
    assert model.exact_log_z() == pytest.approx(logsumexp(joint))
    np.testing.assert_allclose(model.log_q(rows), logsumexp(joint, axis=1))
    tracker = logz.Tracker(rows)
    tracker.update(model)
    assert tracker.estimate(averaged=True).log_z == pytest.approx(logsumexp(joint), abs=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["PBRBM", "IIRBM"])
def test_the_real_rbms_package(name, tmp_path):
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("rbms")
    from rbms.io import save_model
    from rbms.map_model import map_model

    if name not in map_model:
        pytest.skip(f"this release of rbms has no {name}")
    ours = tiny.random_model(*(("potts", "binary") if name == "PBRBM" else ("spin", "spin")))
    theirs = map_model[name](*(torch.tensor(each) for each in ours.parameters().values()))
    every = tiny.points(ours.visible, ours.n_visible)[0]
    log_q = -theirs.compute_energy_visibles(torch.tensor(every).double()).numpy()
    tracker = logz.Tracker(every)
    tracker.update(theirs)
    found = tracker.estimate()
    assert found.log_z == pytest.approx(logsumexp(log_q), abs=4 * found.sd + 1e-4)
    np.testing.assert_allclose(found.model.log_q(every), log_q)
    path = str(tmp_path / "a.h5")
    more = (torch.ones(1), np.zeros(1)) if "IIRBM" in map_model else ()  # since rbms 0.6
    save_model(path, theirs, theirs.init_chains(4), 1, 0.0, *more, flags=["checkpoint"])
    assert logz.load_model(path).exact_log_z() == pytest.approx(logsumexp(log_q))
