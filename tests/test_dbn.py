"""Deep belief nets, against sums over every layer."""

import numpy as np
import pytest
import tiny_layers as tiny
import xarray as xr
from cli_session import answer, command, refusal
from scipy.special import logsumexp

import logz
from logz.training.batches import Shuffled

QUICK = {"n_hidden": 8, "updates": 300, "eval_every": 100, "batch_size": 20, "chains": 10}
ROWS, VALID = tiny.two_clusters("binary", 300), tiny.two_clusters("binary", 100, seed=1)


def above(lower, seed):
    rng, kind = np.random.default_rng(seed), lower.hidden.replace("drelu", "gaussian")
    shapes = (lower.n_hidden, 3), lower.n_hidden, 3
    shape = {"visible_precision": 3.0} if kind == "gaussian" else {}
    return logz.RBM(*(rng.normal(0, 0.8, each) for each in shapes), visible=kind, **shape)


def true_likelihoods(layers, rows):
    """Return log p of each row: p(v | h) of the bottom, summed against the rest's p(h)."""
    lower, *rest = layers
    if not rest:
        return tiny.log_q(lower, rows) - tiny.marginal(lower)[2]
    every, measure = tiny.points(lower.visible, lower.n_visible)
    hidden, sizes = tiny.points(lower.hidden, lower.n_hidden)
    given = tiny.log_joint(lower, rows)
    given -= logsumexp(tiny.log_joint(lower, every) + measure[:, None], axis=0)
    return logsumexp(given + sizes + true_likelihoods(rest, hidden), axis=1)


def net_of(pair, depth):
    layers = [tiny.random_model(*pair)]
    while len(layers) < depth:
        layers.append(above(layers[-1], len(layers)))
    return logz.DBN(layers, log_z=tiny.marginal(layers[-1])[2], log_z_sd=0.0)


NETS = [(("binary", "binary"), 2), (("spin", "spin"), 3), (("potts", "drelu"), 2)]
NETS += [(("gaussian", "binary"), 2)]


@pytest.mark.parametrize(("pair", "depth"), NETS)
def test_the_bound_lies_below_the_likelihood_and_tightens_to_it(pair, depth):
    net = net_of(pair, depth)
    rows = tiny.draw(net.layers[0], 400)
    truth = true_likelihoods(net.layers, rows).mean()
    one, some, many = (net.likelihood(rows, draws=draws).mean for draws in (1, 8, 600))
    assert one + 0.03 < some < truth
    assert many == pytest.approx(truth, abs=0.02)
    assert net.log_q(rows[:1], 5000)[0] - net.log_z == pytest.approx(
        true_likelihoods(net.layers, rows[:1])[0], abs=0.1
    )


@pytest.mark.parametrize(("pair", "depth"), NETS)
def test_a_net_is_saved_sampled_and_estimated(pair, depth, tmp_path):
    logz.save_model(net := net_of(pair, depth), tmp_path / "net.nc")
    loaded, rows = logz.load_model(tmp_path / "net.nc"), tiny.draw(net.layers[0], 50)
    assert loaded.likelihood(rows) == net.likelihood(rows)
    every, measure = tiny.points(pair[0], net.layers[0].n_visible)
    chances = np.exp(true_likelihoods(net.layers, every) + measure)
    tiny.assert_samples(logz.sample(loaded, 4000, rows, sweeps=20), net.layers[0], every, chances)
    found = logz.estimate_log_z(logz.DBN(net.layers), rows)
    assert found.likelihood(rows).mean == pytest.approx(net.likelihood(rows).mean, abs=1e-5)


@pytest.fixture(scope="module")
def first():
    """Hidden units that copy four visible ones, which leaves their correlation to be learned."""
    weights = 4.0 * np.eye(6, 4)
    return logz.RBM(weights, -weights.sum(axis=1) / 2, np.full(4, -2.0))


def test_the_tracked_bound_starts_at_the_first_model_and_rises(first):
    net = logz.stack(first, ROWS, VALID, keep_models=True, **QUICK)
    bound = net.history["bound"].values
    assert bound[0] == pytest.approx(first.log_q(VALID).mean() - first.exact_log_z(), abs=0.02)
    assert bound[-1] > bound[0] + 0.05
    assert net.log_z == pytest.approx(net.layers[1].exact_log_z(), abs=1e-6)
    best = max(bound.max(), net.history["bound_averaged"].max())
    assert best == pytest.approx(net.likelihood(VALID.repeat(100, 0), draws=1).mean, abs=0.04)
    assert best < true_likelihoods(net.layers, VALID).mean()
    assert (net.history["bound_sd"] < 0.05).all()
    deeper = logz.stack(net, ROWS, **QUICK | {"n_hidden": 2, "updates": 20})
    assert repr(deeper) == "<DBN: 6-4-8-2>"


def test_a_resumed_net_equals_an_unbroken_one(first, tmp_path):
    weights = {"row_weights": 1 + ROWS[:, 0], "seed": 3}
    whole = logz.stack(first, ROWS, VALID, **QUICK, **weights)
    logz.stack(first, ROWS, VALID, out=tmp_path, **QUICK | {"updates": 200}, **weights)
    del weights["seed"]
    (tmp_path / ".model.nc.0123abcd.tmp").write_bytes(b"what a kill leaves")
    logz.stack(first, ROWS, VALID, out=tmp_path, resume=True, updates=300, **weights)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.nc", "top"]
    found = logz.load_model(tmp_path)
    np.testing.assert_array_equal(found.layers[1].weights, whole.layers[1].weights)
    xr.testing.assert_identical(found.history, whole.history)


def test_rows_are_held_out_with_a_notice_and_real_units_are_stacked_on():
    lower = tiny.random_model("potts", "gaussian")
    with pytest.warns(UserWarning, match="40 training rows are held out"):
        net = logz.stack(lower, tiny.draw(lower, 200), hold_out=0.2, **QUICK | {"updates": 20})
    assert "held-out" in net.history["bound"].long_name
    assert net.layers[1].visible == "gaussian"


def test_the_commands(first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("d.npz", train=ROWS, valid=VALID, test=VALID[:50])
    logz.save_model(first, "run/model.nc")
    made = answer("stack run d.npz --hidden 8 --updates 40 --draws 500 --out net")
    truth = true_likelihoods(logz.load_model("net").layers, VALID[:50]).mean()
    for found in made, answer("evaluate net --data d.npz --draws 500"):
        assert found["likelihood"]["test"]["mean"] == pytest.approx(truth, abs=0.01)
    answer("sample net --count 5 --sweeps 5 --out s.npy")
    assert np.load("s.npy").shape == (5, 6)
    assert "in use" in refusal("stack run d.npz --updates 5 --out run")
    assert "net/top" in refusal("report net")
    assert "not DBN" in refusal("train d.npz --init net --out other")


def test_refusals(first):
    lower = tiny.random_model("binary", "spin")
    with pytest.raises(logz.InputError, match="needs 3 spin visible"):
        logz.DBN([lower, above(tiny.random_model("binary", "binary"), 0)])
    with pytest.raises(logz.InputError, match="estimate_log_z"):
        logz.DBN([lower, above(lower, 0)]).likelihood(tiny.draw(lower, 3))
    with pytest.raises(logz.InputError, match="no visible"):
        logz.stack(first, ROWS, visible="spin")


@pytest.mark.filterwarnings("ignore:There are no validation rows", "ignore:still-improving")
def test_a_new_layer_holds_out_the_rows_that_the_run_below_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", ROWS)
    quick = "--hidden 3 --updates 20 --hold-out 0.1 --sampler pcd"
    answer(f"train rows.npy --out a {quick}")
    held, hold_out = [], Shuffled.hold_out
    monkeypatch.setattr(Shuffled, "hold_out", lambda *a: held.append(hold_out(*a)) or held[-1])
    status, out, _ = command(f"stack a rows.npy --out net {quick}")
    with logz.open_run("a") as run:
        assert held[0].positions.tolist() == run["held_out"].values.tolist()
        alone = logz.score(run, ROWS)["log_likelihood"].mean()
    assert (status, f"likelihood of {alone:.3f} on its own" in out) == (0, True)
    assert logz.score("net", ROWS[:5], draws=1).attrs["lower_bound"]
    assert "same model" in logz.compare("net", "net", ROWS[:5], draws=1).verdict
    assert "not the net" in logz.report("net/top").read_text()


def test_what_a_net_lacks_is_not_said_to_be_for_rbms_alone():
    net = logz.DBN([logz.RBM(np.ones((2, 2)), np.zeros(2), np.zeros(2), visible="binary")] * 2)
    with pytest.raises(logz.InputError, match="given cannot be used with a deep belief net"):
        logz.sample(net, 1, given=[1, np.nan])
    with pytest.raises(logz.InputError, match="hidden needs an RBM or a DBM, not a DBN"):
        logz.score(net, [[1, 0]], hidden=True)
