"""The update rules and the average, against formulas in float64."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.special import expit

import logz
from logz.models.learner import Negative
from logz.models.rbm.compiled import Fused
from logz.models.rbm.training.updates import UpdateRule
from logz.samplers.average import Average
from logz.settings import Settings

VISIBLE, HIDDEN, STEPS = 19, 7, 30


@pytest.fixture(scope="module")
def problem():
    """A model, rows, and the states of both phases at each update. The phases differ in size."""
    rng = np.random.default_rng(0)
    start = [rng.normal(0, 0.3, shape) for shape in ((VISIBLE, HIDDEN), VISIBLE, HIDDEN)]
    rows = (rng.random((200, VISIBLE)) < np.linspace(0.1, 0.9, VISIBLE)).astype(np.uint8)
    phases = [
        (rows[rng.choice(200, 12)], rng.integers(2, size=(5, VISIBLE), dtype=np.uint8))
        for _ in range(STEPS)
    ]
    return start, rows, phases


def ours(start, rows, phases, **settings):
    model = Fused(*start)
    rule = UpdateRule(Settings(**settings), model, rows, None)
    for step, (data, chains) in enumerate(phases):
        rule.apply(model, data, Negative(chains), rule.settings.rate(step), rule.settings.l1 or 0)
    return model.weights, model.visible_bias, model.hidden_bias


def textbook(start, rows, phases, optimizer, centering, weight_decay, decay_after, rate, momentum):
    """Keep the centred parameters throughout, and convert them only at the end."""
    mu = rows.mean(axis=0) * centering
    lam = np.full(HIDDEN, 0.5) * centering
    w, b, c = start[0].copy(), start[1] + start[0] @ lam, start[2] + mu @ start[0]
    first, second = [0, 0, 0], [0, 0, 0]
    for t, (data, chains) in enumerate(phases, 1):
        up, down = expit((data - mu) @ w + c), expit((chains - mu) @ w + c)
        shift = 0.01 * (up.mean(axis=0) - lam) * centering
        b, lam = b + w @ shift, lam + shift
        gradients = (
            (data - mu).T @ (up - lam) / len(data)
            - (chains - mu).T @ (down - lam) / len(chains)
            - weight_decay * w,
            data.mean(axis=0) - chains.mean(axis=0),
            up.mean(axis=0) - down.mean(axis=0),
        )
        size = rate if decay_after is None else min(rate, rate * decay_after / t)
        for i, (parameter, gradient) in enumerate(zip((w, b, c), gradients, strict=True)):
            first[i] = momentum * first[i] + (1 - momentum) * gradient
            second[i] = 0.999 * second[i] + 0.001 * gradient**2
            adam = first[i] / (1 - momentum**t) / (np.sqrt(second[i] / (1 - 0.999**t)) + 1e-12)
            parameter += size * {"sgd": gradient, "momentum": first[i], "adam": adam}[optimizer]
    return w, b - w @ lam, c - mu @ w


@pytest.mark.parametrize("decay_after", [None, 5])
@pytest.mark.parametrize("weight_decay", [0, 0.1])
@pytest.mark.parametrize("centering", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
def test_rule_follows_its_formula(problem, optimizer, centering, weight_decay, decay_after):
    shared = {
        "optimizer": optimizer,
        "centering": centering,
        "weight_decay": weight_decay,
        "decay_after": decay_after,
        "momentum": 0.8,
    }
    found = ours(*problem, learning_rate=0.02, **shared)
    expected = textbook(*problem, rate=0.02, **shared)
    for start, actual, desired in zip(problem[0], found, expected, strict=True):
        assert abs(desired - start).max() > 0.01
        np.testing.assert_allclose(actual, desired, atol=1e-4)


def flipped(parameters, visible, hidden):
    """Return the same distribution, with 0 and 1 exchanged in the units that the masks mark."""
    w, b, c = parameters
    sign_v, sign_h = 1 - 2.0 * visible, 1 - 2.0 * hidden
    return sign_v[:, None] * w * sign_h, sign_v * (b + w @ hidden), sign_h * (c + visible @ w)


@pytest.mark.parametrize("centering", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
def test_only_centred_training_is_invariant_to_flipping_bits(problem, optimizer, centering):
    start, rows, phases = problem
    masks = [(np.arange(units) % 3 == 0).astype(np.uint8) for units in (VISIBLE, HIDDEN)]
    settings = {"optimizer": optimizer, "centering": centering, "learning_rate": 0.02}
    mirrored = [(data ^ masks[0], chains ^ masks[0]) for data, chains in phases]
    flip_first = ours(flipped(start, *masks), rows ^ masks[0], mirrored, **settings)
    flip_last = flipped(ours(*problem, **settings), *masks)
    gap = max(abs(a - b).max() for a, b in zip(flip_first, flip_last, strict=True))
    assert gap < 1e-4 if centering else gap > 0.05


def filled(value):
    return Fused(np.full((3, 2), value), np.full(3, value), np.full(2, value))


def test_average_forgets_with_its_time_constant():
    average = Average(filled(1.0), 200)
    for step in range(1, 2401):
        average.follow(filled(float(step <= 2000)), step)
    for parameter in average.model.weights, average.model.visible_bias, average.model.hidden_bias:
        np.testing.assert_allclose(parameter, (1 - 1 / 200) ** 400, rtol=1e-4)


def test_long_average_does_not_cling_to_the_first_model():
    average = Average(filled(0.0), 10**6)
    for step in range(1, 4001):
        average.follow(filled(step), step)
    # A memory of t/8 weighs step s as s⁷, so a ramp averages to 8/9 of its end.
    np.testing.assert_allclose(average.model.weights, 4000 * 8 / 9, rtol=0.01)


def test_average_of_a_noisy_run_beats_its_last_model():
    rng = np.random.default_rng(0)
    centres = rng.random((4, 30)) < 0.5
    rows = centres[rng.integers(4, size=1000)] ^ (rng.random((1000, 30)) < 0.1)
    noisy = {"optimizer": "sgd", "learning_rate": 0.3, "batch_size": 5, "averaging": 200}
    run = logz.train(rows, n_hidden=6, updates=1500, sampler="pcd", tracking=None, **noisy)

    def likelihood(prefix):
        names = "weights", "visible_bias", "hidden_bias"
        model = logz.RBM(*(run[prefix + name].values for name in names))
        return -model.free_energy(rows).mean() - model.exact_log_z()

    assert likelihood("averaged_") > likelihood("final_") + 0.5


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({}, ("momentum", True, 0, None, 0.1, 0.5)),
        ({"optimizer": "adam", "decay_after": 5}, ("adam", True, 0, 5, 0.005, 0.5)),
        ({"learning_rate": 0.02}, ("momentum", True, 0, None, 0.02, 0.5)),
        ({"optimizer": "sgd"}, ("sgd", False, 0, None, 0.1, 0.5)),
    ],
)
def test_settings_that_are_left_out_follow_those_given(problem, given, meant):
    np.testing.assert_allclose(ours(*problem, **given)[0], textbook(*problem, *meant)[0], atol=1e-4)


def test_only_the_default_rate_decays_unasked():
    assert Settings().rate(7999) == pytest.approx(Settings().rate(0) / 2)
    assert Settings(learning_rate=0.01).rate(10**6) == 0.01


@hypothesis.settings(max_examples=60, deadline=None, derandomize=True)
@hypothesis.given(
    st.sampled_from([1, 15, 63, 64, 65, 130, 200]),
    st.integers(1, 32),
    st.booleans(),
    st.booleans(),
    st.integers(0, 2**32),
)
def test_narrow_update_equals_the_general_one(n_visible, n_hidden, centering, weighed, seed):
    rng = np.random.default_rng(seed)
    start = [rng.normal(0, 0.3, shape) for shape in ((n_visible, n_hidden), n_visible, n_hidden)]
    rows = (rng.random((23, n_visible)) < np.linspace(0, 1, 23)[:, None]).astype(np.uint8)
    chosen = Settings(optimizer="momentum", centering=centering, weight_decay=0.1)
    negative = Negative(rows[::3], (), rng.dirichlet(np.ones(8)) if weighed else None)
    found = []
    for fused in True, False:
        model = Fused(*start)
        assert model.updatable
        model.updatable = fused
        rule = UpdateRule(chosen, model, rows, None)
        for step in range(4):
            rule.apply(model, rows[step::4], negative, 0.1, 0.05)
        # The fields come from the packed weights, which the narrow update refreshes itself.
        fields = model.hidden_fields(rows), model.visible_fields(np.eye(n_hidden, dtype=np.uint8))
        found.append([*model.parts[:3], *fields, rule.hidden_offset, *rule.state()["first"]])
    for one, other in zip(*found, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=3e-5)


@pytest.mark.parametrize("sampler", ["cd", "pcd", "fpcd", "apt"])
def test_every_sampler_trains_a_narrow_model_as_the_general_update_would(
    problem, sampler, monkeypatch
):
    def weights():
        options = {"sampler": sampler, "optimizer": "momentum", "tracking": None}
        return logz.train(problem[1], n_hidden=HIDDEN, updates=5, **options).final_weights

    narrow = weights()
    monkeypatch.setattr("logz.kernels.narrow.MOST_HIDDEN", 0)
    np.testing.assert_allclose(narrow, weights(), atol=1e-6)
