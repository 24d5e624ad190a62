import numpy as np
import pytest
from scipy.special import softmax
from tiny_models import (
    errors,
    log_joint,
    marginal,
    numbers_of,
    random_rbm,
    states,
    three_modes,
    train,
)

import logz
from logz.models.rbm.kernels import Machine
from logz.training.chains import Contrastive, FastPersistent, Persistent, ascend, contrast

TINY, COUNT = random_rbm(4, 3), 20_000
HELD_OUT = three_modes(500, seed=1)
BATCH = np.tile(states(4)[5], (COUNT, 1))


def machine():
    return Machine(TINY.weights, TINY.visible_bias, TINY.hidden_bias)


def assert_drawn_from(visible, truth):
    found = np.bincount(numbers_of(visible), minlength=16) / COUNT
    assert np.all(np.abs(found - truth) < 4.5 * np.sqrt(truth / COUNT) + 1 / COUNT)


def transition(sweeps):
    joint = log_joint(TINY)
    return np.linalg.matrix_power(softmax(joint, axis=1) @ softmax(joint, axis=0).T, sweeps)


@pytest.mark.parametrize("tracking", ["paper", "default"])
@pytest.mark.parametrize("sampler", ["cd", "pcd", "fpcd", "pt", "apt"])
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
    sampler = Contrastive(sweeps, np.random.default_rng(0))
    for _ in range(2):
        visible, fields = sampler.negative(machine(), BATCH)
        assert_drawn_from(visible, transition(sweeps)[5])
    np.testing.assert_allclose(fields, visible @ TINY.weights + TINY.hidden_bias, atol=1e-5)


def persistent():
    return Persistent(
        logz.Reference(None, 0.0, lambda *_: BATCH), COUNT, 1, np.random.default_rng(0)
    )


def test_pcd_carries_its_chains_on_to_the_marginal():
    sampler, model = persistent(), machine()
    drawn = [sampler.negative(model, BATCH[:1])[0].copy() for _ in range(30)]
    assert_drawn_from(drawn[0], transition(1)[5])
    assert_drawn_from(drawn[1], transition(2)[5])
    assert_drawn_from(drawn[-1], marginal(TINY))


def test_fast_weights_move_the_chains_towards_the_data_and_then_fade():
    sampler, model = FastPersistent(persistent(), 3, rate=0.1), machine()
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
    phases = batch, model.hidden_fields(batch), negative, model.hidden_fields(negative)
    ascend(model, *contrast(*phases), 0.5)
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
