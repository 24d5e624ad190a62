"""Curves along β, samples at any β, and entropy, against sums over all states."""

import numpy as np
import pandas as pd
import pytest
import tiny_layers
from cli_session import answer, command, refusal
from numpy.polynomial.polynomial import polypow
from own_parts import random_ising
from scipy.special import factorial, logsumexp, softmax
from scipy.stats import chisquare
from tiny_models import numbers_of, random_rbm, states, three_modes

import logz
from logz.estimators.moments import mean_over
from logz.io.models.datasets import from_dataset
from logz.models import families
from logz.models.paths import Chains
from logz.sampling.smc import Particles

NAMES = "log_z", "energy", "entropy", "heat_capacity"
BITS = states(8)


def exact(log_q, betas, measure=0.0):
    """Return the four quantities from log q of every state, or of the nodes of a quadrature."""
    allowed, betas = np.isfinite(log_q), np.array(betas, float)
    energies = -log_q[allowed]
    logs = (measure + 0 * allowed)[allowed] - betas[:, None] * energies
    chances, log_z = softmax(logs, axis=1), logsumexp(logs, axis=1)
    mean = chances @ energies
    figures = log_z, mean, log_z + betas * mean, betas**2 * (chances @ energies**2 - mean**2)
    return dict(zip(NAMES, figures, strict=True))


def scores(curve, truth):
    """Return each error in sds."""
    errors = [(curve[n].values - truth[n], curve[f"{n}_sd"].values + 1e-12) for n in NAMES]
    return np.array([error / sd for error, sd in errors])


def spin_glass(seed=0):
    ising = random_ising(8, 0.5, seed)
    return logz.Pairwise(ising.couplings, ising.fields, "spin", constant=1.5)


def hard_squares():
    """Neighbours on a ring cannot both be on."""
    ring = np.roll(np.eye(8), 1, 0) + np.roll(np.eye(8), -1, 0)
    return logz.Pairwise(np.where(ring, -np.inf, 0), np.linspace(-1, 1, 8), "binary")


MODELS = {
    "pairwise": (spin_glass, 2 * BITS.astype(int) - 1),
    "forbidden": (hard_squares, BITS),
    "rbm": (lambda: random_rbm(8, 20, 0.5), BITS),
    "own": (lambda: random_ising(8), 2.0 * BITS - 1),
}


def every_model(*slow):
    marked = [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in MODELS]
    return pytest.mark.parametrize("name", marked)


@every_model("pairwise", "own")
def test_curves_match_the_sum_over_all_states(name):
    make, every = MODELS[name]
    curve = logz.thermodynamics(
        model := make(), [2, 0, 0.5, 1], budget=150_000 if name == "rbm" else 500_000
    )
    assert curve.beta.values.tolist() == [0, 0.5, 1, 2]
    assert abs(scores(curve, exact(model.log_q(every), curve.beta))).max() < 4
    assert (curve.log_z_sd < 0.06).all()
    assert (curve.heat_capacity_sd < 0.05 * np.maximum(curve.heat_capacity, 1)).all()
    assert logz.warnings_of(curve) == []


@pytest.mark.slow
def test_real_units_have_a_differential_entropy_in_their_own_units():
    model = tiny_layers.random_model("gaussian", "binary")
    every, measure = tiny_layers.points("gaussian", 2)
    rows = 3 * tiny_layers.draw(model, 50)  # so that the samplers' units are not the model's
    curve = logz.thermodynamics(model, [0.6, 1.5], rows, budget=100_000)
    assert abs(scores(curve, exact(model.log_q(every), curve.beta, measure))).max() < 4
    assert (curve.entropy_sd < 0.1).all()


def test_the_intervals_hold_over_seeds():
    model, betas = spin_glass(1), [0.3, 1.0, 3.0]
    truth = exact(model.log_q(MODELS["pairwise"][1]), betas)
    curves = (logz.thermodynamics(model, betas, budget=30_000, seed=seed) for seed in range(12))
    found = np.array([scores(curve, truth) for curve in curves])
    assert np.mean(abs(found) < 1.96) > 0.9
    assert 0.5 < np.sqrt(np.mean(found**2)) < 1.2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_first_order_transition_is_passed_but_has_no_interval_itself(seed):
    """All sites prefer to agree. The ordered phase takes over long before chains fall into it."""
    sites, states, betas = 60, 12, np.array([4, 5.25, 6.5])
    couplings = np.einsum("ij,ab->iajb", 1 - np.eye(sites), np.eye(states)) / sites
    model = logz.Pairwise(couplings, np.zeros((sites, states)))
    with pytest.warns(UserWarning, match="so at β = 5.25 log Z"):
        curve = logz.thermodynamics(model, betas, budget=150_000, seed=seed)
    # Z is a sum over the states' counts, which is a coefficient of a power series.
    counts = np.arange(sites + 1)
    terms = np.exp(np.outer(betas, counts * (counts - 1)) / (2 * sites)) / factorial(counts)
    truth = np.log([polypow(each, states)[sites] * factorial(sites) for each in terms])
    assert np.isinf(curve.log_z_sd).values.tolist() == [False, True, False]
    assert (abs(curve.log_z - truth) < 4 * curve.log_z_sd).all()


@pytest.mark.filterwarnings("ignore:.*only a lower bound")
def test_a_smooth_model_is_not_said_to_have_phases():
    fields = np.random.default_rng(0).normal(0, 0.3, 100)
    chain = logz.Pairwise(np.eye(100, k=1) + np.eye(100, k=-1), fields, "spin")
    for seed in range(4):
        curve = logz.thermodynamics(chain, np.arange(0.1, 1.2, 0.2), budget=3000, seed=seed)
        assert "phases" not in curve.attrs["warnings"]
        assert np.isfinite(curve.log_z_sd[0])


def test_a_run_that_has_not_converged_gives_no_intervals():
    ising = random_ising(150, 1.0)
    model = logz.Pairwise(ising.couplings, ising.fields, "spin")
    for seed in range(8):  # in some, the replicas of a mixture agree on a mode that is not the best
        with pytest.warns(UserWarning, match="at β = 3 log Z is only a lower bound"):
            curve = logz.thermodynamics(model, [0.001, 3], budget=3000, seed=seed)
        for name in NAMES:
            assert np.isinf(curve[f"{name}_sd"]).values.tolist() == [False, True]
    assert logz.warnings_of(curve)
    found = logz.estimate_log_z(
        logz.Pairwise(3 * ising.couplings, ising.fields, "spin"), budget=1000
    )
    assert found.sd == found.entropy_sd == np.inf


@pytest.mark.parametrize("pair", tiny_layers.PAIRS, ids=tiny_layers.IDS)
@pytest.mark.parametrize("beta", [0.4, 2.5])
def test_the_move_of_an_rbm_keeps_a_power_of_its_visible_distribution(pair, beta):
    model, rng = (
        tiny_layers.random_model(
            *pair, scale=0.4 if pair[0] == "spin" or "gaussian" in pair else 0.8
        ),
        np.random.default_rng(0),
    )
    every, measure = tiny_layers.points(model.visible, model.n_visible)
    backend, compiled = families.compiled(model)
    powers = families.family_of(model).powers(backend, compiled)
    reference = compiled.reference(None)
    # Most of the way from the reference, so that its part of the move is checked too.
    logs = 0.8 * beta * tiny_layers.log_q(model, every) + 0.2 * reference.model.log_q(
        backend.encode(every)
    )
    start = backend.encode(every[rng.choice(len(every), 4000, p=softmax(logs + measure))])
    path, chains = powers.tempering(reference, powers.at(beta)), Chains(start)
    for _ in range(20):
        chains = path.move(chains, 0.8, rng)
    assert (chains.states != start).any(axis=1).mean() > 0.05
    tiny_layers.assert_samples(backend.decode(chains.states), model, every, softmax(logs + measure))


@pytest.mark.parametrize("beta", [0.5, 1.7])
@every_model("own", "forbidden")
def test_samples_at_another_beta(name, beta):
    make, every = MODELS[name]
    drawn = logz.sample(model := make(), 1500, beta=beta, sweeps=10)
    chances = softmax(beta * model.log_q(every))
    counts = np.bincount(numbers_of(drawn > 0), minlength=len(every))
    common = chances * len(drawn) > 5
    seen, expected = (
        np.append(x[common], x[~common].sum()) for x in (counts, chances * len(drawn))
    )
    assert not counts[chances == 0].any()
    assert chisquare(seen[expected > 0], expected[expected > 0]).pvalue > 1e-3


def test_given_rows_are_completed_at_that_beta():
    model, given = random_rbm(8, 5), [1, 0, 1, 0, 1, np.nan, np.nan, np.nan]
    drawn = logz.sample(model, 2000, beta=0.3, given=given, sweeps=10)
    chances = softmax(0.3 * model.log_q(BITS[(BITS[:, :5] == given[:5]).all(axis=1)]))
    assert (
        chisquare(np.bincount(numbers_of(drawn[:, 5:]), minlength=8), 2000 * chances).pvalue > 1e-3
    )


@every_model()
def test_the_entropy_of_one_model(name):
    make, every = MODELS[name]
    truth = exact((model := make()).log_q(every), [1])["entropy"][0]
    summed = logz.estimate_log_z(model, entropy=True)
    assert (summed.entropy, summed.entropy_sd) == (pytest.approx(truth, abs=1e-4), 0)
    found = logz.estimate_log_z(model, method="combined", budget=50_000)
    assert abs(found.entropy - truth) < 4 * found.entropy_sd < 0.4


def test_an_exact_log_z_gets_samples_for_the_entropy_of_many_units():
    fields = np.linspace(-2, 2, 60)
    found = logz.estimate_log_z(logz.RBM(np.zeros((60, 3)), fields, np.ones(3)), entropy=True)
    truth = (np.logaddexp(0, fields) - fields / (1 + np.exp(-fields))).sum()  # of v alone
    assert found.sd == 0
    assert abs(found.entropy - truth) < 4 * found.entropy_sd < 0.2


def test_copies_of_a_particle_do_not_shrink_the_error():
    values = np.random.default_rng(0).normal(size=400)
    alone = mean_over(Particles(values, 0.0), values)
    copies = Particles(values.repeat(10), 0.0, None, np.arange(400).repeat(10))
    assert mean_over(copies, copies.states) == pytest.approx(alone)
    assert alone[1] == pytest.approx(values.std(ddof=1) / 20, rel=0.01)


def test_a_run_has_the_entropy_of_its_evaluations_and_its_best_model():
    run = logz.train(three_modes(300, 8), n_hidden=4, updates=300, eval_every=100, keep_models=True)
    curve = logz.evaluations(run)
    for step in curve.step.values:
        truth = exact(logz.load_model(run, step=int(step)).log_q(BITS), [1])["entropy"][0]
        assert abs(curve.entropy.sel(step=step) - truth) < 4 * curve.entropy_sd.sel(step=step) < 0.6
    truth = exact(from_dataset(run, "averaged_").log_q(BITS), [1])["entropy"][0]
    assert abs(curve.entropy_averaged[-1] - truth) < 4 * curve.entropy_averaged_sd[-1] < 0.6
    assert run.best_entropy == pytest.approx(
        exact(logz.load_model(run).log_q(BITS), [1])["entropy"][0]
    )
    np.testing.assert_allclose(logz.evaluations(logz.filter_log(run)).entropy, curve.entropy)


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logz.save_model(model := spin_glass(), "m.nc")
    truth = exact(model.log_q(MODELS["pairwise"][1]), [0.5, 0.75, 1, 2])
    line = "thermodynamics m.nc --betas 2 0.5:1:3 --budget 50000"
    found = answer(f"{line} --out c.csv --plot c.png")
    saved = pd.read_csv("c.csv")
    assert [*saved] == ["beta", *(name + each for name in NAMES for each in ("", "_sd"))]
    pd.testing.assert_frame_equal(saved, pd.DataFrame(found["curve"]))
    assert abs(scores(saved, truth)).max() < 4
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    assert "--plot" in refusal(f"{line} --plot c.png")
    assert "LOW:HIGH:COUNT" in refusal("thermodynamics m.nc --betas 0:1")
    assert "--betas must be a finite number" in refusal("thermodynamics m.nc --betas -1")

    assert answer("evaluate m.nc")["entropy"] == pytest.approx(truth["entropy"][2], abs=1e-4)
    assert "entropy = " in command("evaluate m.nc").out
    answer("sample m.nc --beta 2 --count 2000 --sweeps 5 --out s.npy")
    assert -model.log_q(np.load("s.npy")).mean() == pytest.approx(truth["energy"][3], abs=0.07)


@pytest.mark.parametrize(
    ("model", "betas", "words"),
    [
        (spin_glass(), [], "from 1 to 1,000"),
        (spin_glass(), [np.nan], "finite number"),
        (spin_glass(), ["hot"], "finite number"),
        (spin_glass(), 1e9, "at most 1,000"),
        (logz.Pairwise(np.zeros((2, 2)), [500, 0], "spin"), 100, "Use a lower β"),
        (tiny_layers.random_model("gaussian", "binary"), 0, "no finite Z"),
        (logz.DBN([random_rbm(4, 3), random_rbm(3, 2)]), 2, "only a bound"),
    ],
)
def test_what_has_no_distribution_is_refused(model, betas, words):
    with pytest.raises(logz.InputError, match=words):
        logz.thermodynamics(model, betas)
