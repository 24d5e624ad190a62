import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import chi2
from tiny_models import log_joint, marginal, numbers_of, random_rbm, train
from tiny_models import sampled_form as machine

import logz
from logz.models.families import compiled
from logz.models.rbm import paths
from logz.sampling.flow import Flow
from logz.sampling.ladder import Ladder
from logz.sampling.swaps import SCHEDULES

# Its hidden units saturate in some visible states only, which is where wrong swap rules go wrong.
TINY = logz.RBM(-1 - np.abs(random_rbm(4, 8).weights), [2.0, 1.0, 0.0, -1.0], np.zeros(8))
REFERENCES = {"uniform": None, "data": np.arange(20)[:, None] < [17, 5, 13, 2]}


def tiny_ladder(reference="data", **options):
    backend, model = compiled(TINY)
    return Ladder(
        backend,
        model.reference(REFERENCES[reference]),
        np.random.default_rng(0),
        rungs=4,
        **options,
    )


def least_p_value(swaps, reference):
    """Test each rung just after each of four rounds of swaps; its chains are independent."""
    ladder, model, values = tiny_ladder(reference, chains=2500, swaps=swaps), machine(TINY), []
    for sweep in range(44):
        ladder.sweep(model)
        if sweep < 40:
            continue
        for beta, rows in zip(ladder.betas, np.split(ladder.states, 4), strict=True):
            expected = 2500 * marginal(TINY, beta, ladder.reference.model.visible_bias)
            counts = np.bincount(numbers_of(rows), minlength=16)
            cell = np.where(expected < 10, expected.argmax(), np.arange(16))  # merge the rare
            expected, counts = (
                np.bincount(cell, each)[np.unique(cell)] for each in (expected, counts)
            )
            values.append(chi2.sf(((counts - expected) ** 2 / expected).sum(), len(counts) - 1))
    assert ladder.flow.trips[0] > 100
    return min(values)


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("swaps", SCHEDULES)
def test_every_rung_matches_its_enumerated_marginal(swaps, reference):
    assert least_p_value(swaps, reference) > 1e-5  # the least of 128 in all


@pytest.mark.parametrize("swaps", SCHEDULES)
def test_swapping_by_the_tempered_free_energy_would_be_caught(swaps, monkeypatch):
    def scaled_outside(fields, beta):
        return (beta.T * np.logaddexp(0, fields).sum(axis=1)).T

    monkeypatch.setattr(paths, "softplus_sums", scaled_outside)
    monkeypatch.delattr(paths.Tempering, "temper")  # the fused kernel has its own sums
    assert least_p_value(swaps, "data") < 1e-10


@pytest.mark.parametrize("rungs", [2, 3, 6])
@pytest.mark.parametrize("swaps", SCHEDULES)
def test_a_schedule_offers_the_pairs_that_define_it(swaps, rungs):
    rng, offers = np.random.default_rng(0), []
    for step in range(200):
        partner = SCHEDULES[swaps](rungs, step, rng)
        assert (partner[partner] == np.arange(rungs)).all()
        offers.append({(i, j) for i, j in enumerate(partner) if i < j})
    even, odd = ({(i, i + 1) for i in range(first, rungs - 1, 2)} for first in (0, 1))
    if swaps == "deo":
        assert offers == [even, odd] * 100
    elif swaps == "seo":
        assert offers.count(even) + offers.count(odd) == 200
        assert 70 < offers[::2].count(even) + offers[1::2].count(odd) < 130
    elif swaps == "rnn":
        assert {len(offer) for offer in offers} == {1}
        assert set().union(*offers) == even | odd
    else:
        assert len(set().union(*offers)) == rungs * (rungs - 1) // 2


def log_q(rbm, beta, ladder):
    return logsumexp(log_joint(rbm, beta, ladder.reference.model.visible_bias), axis=1)


@pytest.mark.parametrize("swaps", SCHEDULES)
def test_the_change_in_log_q_follows_the_model_the_betas_and_a_new_rung(swaps):
    ladder, old = tiny_ladder(chains=20, swaps=swaps, beta_rate=0.5), TINY
    assert np.isnan(ladder.advance(machine(old))["from_previous"]).all()
    for step in range(8):
        if step == 5:
            ladder.flow.swap_rates[:] = 0
            ladder.grow()
        new, betas = random_rbm(4, 8, seed=step), ladder.betas
        samples = numbers_of(ladder.states).reshape(-1, 20)
        record = ladder.advance(machine(new))
        expected = np.array(
            [
                (log_q(new, after, ladder) - log_q(old, before, ladder))[rows]
                for before, after, rows in zip(betas, record["beta"], samples, strict=True)
            ]
        )
        if step == 5:
            expected[record["id"] == 4] = np.nan
        np.testing.assert_allclose(record["from_previous"], expected, atol=1e-4)
        old = new
    assert len(betas) == 5
    assert (betas != record["beta"])[1:-1].all()


def test_the_ratios_to_both_neighbours_average_to_the_ratios_of_z():
    ladder, model = tiny_ladder(chains=5000), machine(TINY)
    record = [ladder.sweep(model) for _ in range(30)][-1]
    log_z = np.array([logsumexp(log_q(TINY, beta, ladder)) for beta in ladder.betas])
    assert record["reference_log_z"] == pytest.approx(log_z[-1])
    hotter, colder = record["to_hotter"][:-1], record["to_colder"][1:]
    for weights in np.exp([hotter - np.diff(log_z)[:, None], colder + np.diff(log_z)[:, None]]):
        assert (np.abs(weights.mean(axis=1) - 1) < 4 * weights.std(axis=1) / 5000**0.5).all()


def test_labels_and_ages_travel_with_the_particles():
    flow, rng = Flow(4, 1), np.random.default_rng(0)
    for step in range(400):  # every swap succeeds, so a particle goes round in 8 steps
        flow.follow(SCHEDULES["deo"](4, step, rng), np.zeros((3, 1)), None)
    assert sorted(flow.ages.ravel()) == [2, 4, 6, 8]
    trips, length = flow.trips
    assert trips == pytest.approx(400 / 8 * 4, abs=5)
    assert length / trips == pytest.approx(8, abs=0.1)
    np.testing.assert_allclose(flow.f_up, [1, 0.5, 0.5, 0], atol=0.07)


@pytest.mark.parametrize(
    ("f_up", "expected"),
    [
        ([1, 0.75, 0.5, 0.25, 0], [1, 0.75, 0.5, 0.25, 0]),
        ([1, 1, 1, 0, 0], [1, 0.4375, 0.375, 0.3125, 0]),
        ([1, 0.4, 0.6, 0.2, 0], [1, 1 - 0.25 * 5 / 12, 1 - 0.25 * 5 / 6, 0.3125, 0]),
    ],
)
def test_the_best_betas_invert_f_up_made_monotone(f_up, expected):
    flow = Flow(5, 1)
    flow.counts = np.array([f_up, 1 - np.array(f_up)], float)
    np.testing.assert_allclose(flow.best_betas(np.linspace(1, 0, 5)), expected)


def test_a_new_rung_splits_the_largest_step_of_f_up_and_copies_its_hotter_neighbour():
    ladder = tiny_ladder(chains=20)
    ladder.flow.counts = np.array([[1, 0.9, 0.2, 0], [0, 0.1, 0.8, 1]])
    ladder.flow.swap_rates[:] = 0.41
    ladder.grow()
    assert len(ladder.betas) == 4
    ladder.flow.swap_rates[:] = 0.39
    before = ladder.states.reshape(4, 20, 4)
    ladder.grow()
    np.testing.assert_allclose(ladder.betas, [1, 2 / 3, 1 / 2, 1 / 3, 0])
    assert ladder.ids.tolist() == [0, 1, 4, 2, 3]
    assert (ladder.states.reshape(5, 20, 4) == before[[0, 1, 2, 2, 3]]).all()


STEEP = random_rbm(40, 8, scale=3)  # most of its entropy goes at small β


def on_a_fixed_model(**settings):
    fixed = {"init": STEEP, "n_hidden": 8, "learning_rate": 0.0, "reference": "uniform"}
    run = train(np.eye(40), tracking=None, chain_log=False, **fixed | settings)
    return run, np.isfinite(run["beta"]).sum("rung").values


def off_line(f_up):
    return np.abs(f_up - np.linspace(1, 0, len(f_up))).max()


def test_apt_makes_f_up_linear_where_even_spacing_does_not():
    even, adapted = (
        on_a_fixed_model(sampler=sampler, rungs=8, max_rungs=8, updates=2000)[0]
        for sampler in ("pt", "apt")
    )
    late = {"tempering_step": slice(1500, None)}
    assert off_line(even["f_up"].sel(late).values.mean(axis=0)) > 0.2
    assert off_line(adapted["f_up"].sel(late).values.mean(axis=0)) < 0.1
    assert adapted["round_trips"][-1] > even["round_trips"][-1]
    assert (even["beta"] == np.linspace(1, 0, 8)).all()
    assert (adapted["beta"].diff("rung") < 0).all()
    assert (adapted["beta"][:, [0, -1]] == [1, 0]).all()


def test_apt_adds_rungs_until_swaps_are_common_and_no_more():
    run, rungs = on_a_fixed_model(rungs=2, max_rungs=50, updates=4000)
    assert rungs[-1] == rungs[-20] > rungs[0]
    assert 0.4 < run["swap_rate"][-1].mean() < 0.55
    assert not run.attrs["ladder_capped"]


@pytest.mark.parametrize(("sampler", "expected"), [("apt", 3), ("pt", 2)])
def test_the_ladder_stays_within_its_cap_and_says_so(sampler, expected):
    run, rungs = on_a_fixed_model(sampler=sampler, rungs=2, max_rungs=3, updates=1100)
    assert rungs.max() == expected
    assert run["swap_rate"][-1].mean() < 0.4
    assert run.attrs.get("ladder_capped") == {"apt": 1, "pt": None}[sampler]


@pytest.mark.parametrize("with_rows", [False, True])
def test_tune_ladder_finds_the_exact_log_z(with_rows):
    rows = STEEP.gibbs(np.eye(40), 20, seed=0) if with_rows else None
    result = logz.tune_ladder(STEEP, rows, rungs=6, chains=40, steps=20, rounds=6)
    log_z, sd = result["log_z"][-1], result["log_z_sd"][-1]
    assert abs(log_z - STEEP.exact_log_z()) < 3.5 * sd < 0.2
    if not with_rows:  # the uniform reference leaves a bottleneck to adapt to
        first, last = (result["round_f_up"][i].dropna("rung").values for i in (0, -1))
        assert off_line(last) < 0.1 < 0.3 < off_line(first)
        assert len(last) > len(first)


@pytest.mark.parametrize("name", ["rungs", "chains", "steps", "rounds", "swaps", "seed", "threads"])
def test_tune_ladder_checks_its_arguments_before_any_work(monkeypatch, name):
    monkeypatch.delattr("logz.models.families.compiled")
    with pytest.raises(logz.InputError, match=name):
        logz.tune_ladder(STEEP, **{name: -1})
