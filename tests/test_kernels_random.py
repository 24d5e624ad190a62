"""Statistical tests of the random draws. Each rejects at about one chance in 10,000."""

import numpy as np
import pytest
import reference_kernels as plain
from scipy import stats
from scipy.special import expit, logsumexp, softmax

from logz import kernels
from logz.kernels import machine as machine_module

LEVEL = 1e-4


def assert_frequencies(states, probabilities):
    """Test each column's count, and all of them together."""
    rows, counts = len(states), states.sum(axis=0)
    tails = (
        stats.binom.cdf(counts, rows, probabilities),
        stats.binom.sf(counts - 1.0, rows, probabilities),
    )
    assert np.min(tails) > LEVEL / (2 * len(counts))
    variance = rows * probabilities * (1 - probabilities)
    scores = ((counts - rows * probabilities) / np.sqrt(variance + 1e-300))[variance > 20]
    assert_standard(scores)


def assert_standard(scores):
    """Test that scores are standard normal: centred, and neither too wide nor too even."""
    assert abs(scores.sum()) < 4 * scores.size**0.5
    assert LEVEL < stats.chi2.cdf(np.sum(scores**2), scores.size) < 1 - LEVEL


def assert_distribution(states, probabilities):
    counts = np.bincount(states @ 2 ** np.arange(states.shape[1]), minlength=len(probabilities))
    assert stats.chisquare(counts, probabilities / probabilities.sum() * len(states)).pvalue > LEVEL


def small(n_visible=5, n_hidden=4, scale=1.0):
    rng = np.random.default_rng(0)
    parameters = [
        rng.normal(0, scale, size) for size in ((n_visible, n_hidden), n_visible, n_hidden)
    ]
    return kernels.Machine(*parameters), plain.Machine(*parameters)


def transitions(truth):
    """Return the matrix of one Gibbs sweep over all visible states."""

    def conditional(fields, states):
        return softmax(fields.astype(np.float64) @ states.T, axis=1)

    visible, hidden = plain.all_states(truth.n_visible), plain.all_states(truth.n_hidden)
    up = conditional(truth.hidden_fields(visible), hidden)
    return up @ conditional(truth.visible_fields(hidden), visible)


def test_frequencies_follow_the_logits():
    logits = np.linspace(-11, 11, 45, dtype=np.float32)
    states = kernels.bernoulli(np.tile(logits, (300_000, 1)), np.random.default_rng(0))
    assert_frequencies(states, expit(logits.astype(np.float64)))


@pytest.mark.parametrize("logit", [-12.0, 12.0])
def test_rare_events_have_their_rate(logit):
    rng, fields = np.random.default_rng(0), np.full((250, 1000), logit, np.float32)
    rare = sum(np.count_nonzero(kernels.bernoulli(fields, rng) == (logit < 0)) for _ in range(400))
    assert stats.binomtest(rare, 400 * fields.size, expit(-12)).pvalue > LEVEL


def test_extreme_logits_are_certain():
    logits = np.float32([-np.inf, -1e30, -200, -40, 40, 200, 1e30, np.inf])
    states = kernels.bernoulli(np.tile(logits, (50_000, 5)), np.random.default_rng(0))
    assert (states == np.tile(logits > 0, 5)).all()


def test_draws_are_uncorrelated_across_rows_units_and_calls():
    rng, fields = np.random.default_rng(0), np.zeros((10, 37), np.float32)
    signs = np.array([kernels.bernoulli(fields, rng).ravel() for _ in range(4001)]) * 2.0 - 1
    within = (signs[1:].T @ signs[1:])[np.triu_indices(fields.size, 1)]
    for products in within, signs[1:].T @ signs[:-1]:
        assert_standard(products / 4000**0.5)
        assert abs(products).max() < 6 * 4000**0.5


@pytest.mark.parametrize("stride", [1, 16, 160, 640])
def test_patterns_are_uniform(stride):
    """The strides follow the lanes, one lane's sequence, the rows, and the streams."""
    states = kernels.bernoulli(np.zeros((32_000, 160), np.float32), np.random.default_rng(0))
    assert_distribution(
        states.reshape(-1, 10, stride).swapaxes(1, 2).reshape(-1, 10), np.ones(1024)
    )


@pytest.mark.parametrize("case", ["no base", "one base", "base per row", "components"])
@pytest.mark.parametrize("fused", [False, True])
def test_tempered_draws(case, fused):
    rng, (machine, truth), repeats = np.random.default_rng(0), small(21, 6), 20_000
    hidden = np.tile(plain.all_states(6)[[5, 18, 43, 60, 63]], (repeats, 1))
    beta, bases = np.tile([0, 0.3, 1, 0.8, 0.5], repeats), rng.normal(0, 1.5, (5, 21))
    tempering = {
        "no base": (beta,),
        "one base": (beta, bases[0]),
        "base per row": (0.4, np.tile(bases, (repeats, 1))),
        "components": (beta, bases, np.tile([3, 3, 0, 4, 1], repeats)),
    }[case]
    fields = truth.visible_fields(hidden)
    draw, source = (machine.sample_visible, hidden) if fused else (kernels.bernoulli, fields)
    states = draw(source, rng, *tempering).reshape(repeats, -1)
    assert_frequencies(states, expit(plain.logits(fields, *tempering)[:5]).ravel())


@pytest.mark.parametrize("sweeps", [1, 2, 7])
@pytest.mark.parametrize("calls", ["one", "many"])
def test_gibbs_has_the_exact_transition_matrix(sweeps, calls, monkeypatch):
    if calls == "many":
        monkeypatch.setattr(machine_module, "_CALL_COST", 1)
    machine, truth = small()
    start = np.tile(plain.all_states(5)[11], (100_000, 1))
    expected = np.linalg.matrix_power(transitions(truth), sweeps)[11]
    assert_distribution(machine.gibbs(start, np.random.default_rng(0), sweeps), expected)


def test_chains_are_independent_of_each_other():
    machine, truth = small(3, 3)
    ends = machine.gibbs(np.zeros((160_000, 3), np.uint8), np.random.default_rng(0), 3)
    single = np.linalg.matrix_power(transitions(truth), 3)[0]
    for apart in 1, 4, 16:
        pairs = ends.reshape(-1, 2, apart, 3).swapaxes(1, 2).reshape(-1, 6)
        assert_distribution(pairs, np.outer(single, single).ravel())


@pytest.mark.parametrize(("n_hidden", "scale"), [(4, 1.0), (70, 0.2)])
@pytest.mark.parametrize("calls", ["one", "many"])
def test_annealing_is_unbiased(n_hidden, scale, calls, monkeypatch):
    """The weighted count of each final state estimates its q, over the reference's Z."""
    if calls == "many":
        monkeypatch.setattr(machine_module, "_CALL_COST", 1)
    rng, (machine, truth), chains = np.random.default_rng(0), small(4, n_hidden, scale), 100_000
    reference, states = np.float32([-1, 0.5, 0, 1]), plain.all_states(4)
    start = plain.bernoulli(np.tile(reference, (chains, 1)), rng)
    betas, hidden_base = [0, 0.1, 0.3, 0.6, 0.8, 1], rng.normal(0, 0.3, n_hidden)
    visible, (_, log_weights, _) = machine.walk(start, reference, hidden_base, betas, rng)
    log_z, log_q = (
        np.logaddexp(0, reference).sum() + np.logaddexp(0, hidden_base).sum(),
        truth.log_q_visible(states),
    )
    weights = np.exp(log_weights + log_z - logsumexp(log_q))
    terms = weights[:, None] * (visible @ 2 ** np.arange(4) == np.arange(16)[:, None]).T
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights) < 0.02
    assert (abs(terms.mean(axis=0) - softmax(log_q)) < 4.5 * stats.sem(terms)).all()


def test_the_generator_is_the_only_state():
    machine, _ = small(30, 20)
    rng, start = np.random.default_rng(0), np.zeros((9, 30), np.uint8)
    first, second = machine.gibbs(start, rng, 2), machine.gibbs(start, rng, 2)
    assert (first != second).any()
    assert (first == machine.copy().gibbs(start, np.random.default_rng(0), 2)).all()


def test_the_stream_is_xoshiro128_plus_seeded_by_splitmix64():
    """Follow the first lane with the published algorithms, in Python integers."""

    def mix(word):
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        return word ^ word >> 31

    golden = 0x9E3779B97F4A7C15
    assert mix(golden) == 0xE220A8397B1DCDAF  # SplitMix64's first output from a seed of 0
    origin = mix(int(np.float64(np.random.default_rng(0).random()).view(np.uint64)))
    a, b, c, d = (mix((origin + step * golden) % 2**64) % 2**32 for step in (1, 9, 17, 25))
    expected = []
    for _ in range(500):
        expected.append((a + d) % 2**32 < 2**31)
        c, d = c ^ a, d ^ b
        a, b, c, d = a ^ d, b ^ c, (c ^ b << 9) % 2**32, (d << 11 | d >> 21) % 2**32
    states = kernels.bernoulli(np.zeros((1, 16 * 500), np.float32), np.random.default_rng(0))
    assert states[0, ::16].tolist() == expected
