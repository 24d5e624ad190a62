import numpy as np
import pytest
from scipy.special import softmax
from tiny_models import (
    errors,
    log_joint,
    marginal,
    numbers_of,
    random_rbm,
    sampled_form,
    states,
    three_modes,
    train,
)

import logz
from logz.models.families import compiled
from logz.models.learner import Negative
from logz.models.rbm.mean_field import excess_of
from logz.models.rbm.training.learner import FastPersistent
from logz.models.rbm.training.objectives import ascend, contrast
from logz.models.unlearning import Unlearning
from logz.training.chains import Contrastive, Persistent, Recycling, TrajectoryTempering

TINY, COUNT = random_rbm(4, 3), 20_000
BACKEND = compiled(TINY)[0]
HELD_OUT = three_modes(500, seed=1)
BATCH = np.tile(states(4)[5], (COUNT, 1))


def machine():
    return sampled_form(TINY)


def assert_drawn_from(visible, truth):
    found = np.bincount(numbers_of(visible), minlength=16) / COUNT
    assert np.all(np.abs(found - truth) < 4.5 * np.sqrt(truth / COUNT) + 1 / COUNT)


def transition(sweeps):
    joint = log_joint(TINY)
    return np.linalg.matrix_power(softmax(joint, axis=1) @ softmax(joint, axis=0).T, sweeps)


@pytest.mark.parametrize("tracking", ["paper", "default"])
@pytest.mark.parametrize("sampler", ["cd", "pcd", "fpcd", "pt", "apt", "ptt"])
def test_every_sampler_learns_and_can_be_tracked(sampler, tracking):
    settings = {"updates": 400, "learning_rate": 0.2, "chains": 100, "batch_size": 100}
    run = train(sampler=sampler, tracking=tracking, decay_after=150, **settings)
    model = logz.load_model(run, step=400)
    # Independent units reach −7.8 on this data, and its entropy is 3.5.
    assert -model.free_energy(HELD_OUT).mean() - model.exact_log_z() > -4.8
    assert np.abs(errors(run)).max() < {"paper": 0.3, "default": 0.05}[tracking]
    assert np.isfinite(run["log_z"]).all()
    assert (run["log_z_sd"] > 0).all()


@pytest.mark.parametrize("sweeps", [1, 2])
def test_cd_starts_from_the_batch_every_time(sweeps):
    sampler = Contrastive(BACKEND, sweeps, np.random.default_rng(0))
    for _ in range(2):
        negative = sampler.negative(machine(), BATCH)
        visible = negative.states
        assert_drawn_from(visible, transition(sweeps)[5])
    fields = contrast(machine(), BATCH, negative).fields[COUNT:]
    np.testing.assert_allclose(fields, visible @ TINY.weights + TINY.hidden_bias, atol=1e-5)


def persistent():
    return Persistent(
        BACKEND, logz.Reference(None, 0.0, lambda *_: BATCH), COUNT, 1, np.random.default_rng(0)
    )


def test_pcd_carries_its_chains_on_to_the_marginal():
    sampler, model = persistent(), machine()
    drawn = [sampler.negative(model, BATCH[:1])[0].copy() for _ in range(30)]
    assert_drawn_from(drawn[0], transition(1)[5])
    assert_drawn_from(drawn[1], transition(2)[5])
    assert_drawn_from(drawn[-1], marginal(TINY))


def test_fast_weights_move_the_chains_towards_the_data_and_then_fade():
    sampler, model = FastPersistent(persistent(), machine(), rate=0.1), machine()
    for _ in range(30):
        visible = sampler.negative(model, BATCH[:1])[0]
    assert np.mean(numbers_of(visible) == 5) > 3 * marginal(TINY)[5]
    assert (model.weights == TINY.weights.astype("f4")).all()
    sampler.rate = 0.0
    for _ in range(130):
        visible = sampler.negative(model, BATCH[:1])[0]
    assert_drawn_from(visible, marginal(TINY))


def test_a_step_follows_the_gradient_of_the_exact_likelihood():
    rng, batch, model = np.random.default_rng(0), states(4)[[1, 6, 6, 13]], machine()
    negative = states(4).repeat(np.round(marginal(TINY) * COUNT).astype(int), axis=0)
    ascend(model, contrast(model, batch, Negative(negative, (model.hidden_fields(negative),))), 0.5)
    names = "weights", "visible_bias", "hidden_bias"
    for name in names:
        direction = rng.normal(size=getattr(TINY, name).shape)
        likelihoods = []
        for size in (1e-5, -1e-5):
            moved = (
                getattr(TINY, each) + (size * direction if each == name else 0) for each in names
            )
            likelihoods.append(np.log(marginal(logz.RBM(*moved))[numbers_of(batch)]).mean())
        step = getattr(model, name) - getattr(TINY, name)
        slope = (likelihoods[0] - likelihoods[1]) / 2e-5
        assert (step * direction).sum() == pytest.approx(0.5 * slope, abs=1e-3)


def two_wells(lead):
    """All units on, or all off, with a barrier that no chain crosses; `lead` is the log odds."""
    return logz.RBM(
        np.full((20, 20), 1.0), np.full(20, -10 + lead / 40), np.full(20, -10 + lead / 40)
    )


def test_trajectory_tempering_gives_modes_the_weights_that_gibbs_cannot():
    rng, model, checkpoint = np.random.default_rng(0), two_wells(1.5), two_wells(0)
    even = (np.arange(8000) % 2).astype(np.uint8).repeat(20).reshape(-1, 20)
    reference = logz.Reference(sampled_form(checkpoint), 0.0, lambda count, _: even[:count].copy())
    shares = []
    common = compiled(model)[0], reference, 1000, 1, rng
    for sampler in Persistent(*common), TrajectoryTempering(*common, reference.model):
        for _ in range(40):
            if isinstance(sampler, TrajectoryTempering):
                sampler.renew(reference.model, even[:1000])
            visible = sampler.negative(sampled_form(model), BATCH[:1]).states
        shares.append(visible.mean())
    np.testing.assert_allclose(shares, [0.5, 1 / (1 + np.exp(-1.5))], atol=0.04)


def test_recycling_keeps_the_mean_and_lowers_the_variance():
    model, rng = sampled_form(rbm := random_rbm(4, 3, 1.5)), np.random.default_rng(0)
    ladder = Recycling(
        BACKEND,
        model.reference(None),
        rng,
        rungs=5,
        chains=30,
        max_rungs=5,
        beta_rate=0.0,
        swaps="deo",
    )
    plain, recycled = [], []
    for _ in range(2000):
        ladder.advance(model)
        visible, _, shares, _ = ladder.negative(model, BATCH[:1])
        plain.append(ladder.current.mean(axis=0))
        recycled.append(shares @ visible)
    truth = marginal(rbm) @ states(4)
    assert abs(marginal(rbm, ladder.betas[1]) @ states(4) - truth).max() > 0.04
    np.testing.assert_allclose(np.mean(recycled[20:], axis=0), truth, atol=0.008)
    assert np.var(recycled[20:], axis=0).sum() < 0.75 * np.var(plain[20:], axis=0).sum()


@pytest.mark.parametrize(("lead", "lacking"), [(8, True), (-30, False)])
def test_a_mode_is_offered_only_if_it_is_heavy_and_has_no_chain(lead, lacking):
    rows, rbm = np.repeat(np.uint8([[0], [1]]), 20, axis=1), two_wells(lead)
    unlearning = Unlearning(excess_of, rows, 96, np.random.default_rng(0))
    found = unlearning.lacking(sampled_form(rbm), rows[:1], rbm.exact_log_z(), rows[:0])
    assert (len(found) > 0) == lacking
    assert (found.mean(axis=1) > 0.9).all()
    assert not len(unlearning.lacking(sampled_form(rbm), rows, rbm.exact_log_z(), rows[:0]))


@pytest.mark.parametrize("sampler", ["pcd", "apt"])
def test_training_unlearns_a_mode_that_its_chains_never_reach(sampler):
    rows = (np.random.default_rng(0).random((300, 20)) < 0.03).view(np.uint8)
    options = {"init": two_wells(15), "n_hidden": 20, "updates": 100, "tracking": "default"}
    options |= {"sampler": sampler, "rungs": 2, "max_rungs": 2, "learning_rate": 0.02}
    without, found = (train(rows, unlearn=each, **options) for each in (False, True))
    assert without.train_likelihood[-1] < -15
    assert found.train_likelihood[-1] > -8
