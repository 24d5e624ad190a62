"""Pairwise models, against sums over all their states."""

import itertools
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import gammaln, logsumexp, softmax
from scipy.stats import chisquare
from tiny_pairwise import KINDS, every_row, lattice, plain_log_q, random_arrays, random_pairwise

import logz
from logz.cli.main import main
from logz.models import families
from logz.models.pairwise.search import PairwiseSearch
from logz.numerics.threads import limit


def assert_drawn_from(samples, rows, log_q):
    counts = (samples[:, None] == rows).all(axis=2).sum(axis=0)
    expected = len(samples) * softmax(log_q)
    assert not counts[np.isinf(log_q)].any()
    common = expected > 5
    cells = [np.append(each[common], each[~common].sum() + 1e-9) for each in (counts, expected)]
    assert chisquare(*cells).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(40))
def test_log_q_and_exact_log_z_of_random_models(seed):
    rng = np.random.default_rng(seed)
    units = rng.choice(["potts", "spin", "binary"]).item()
    sites, states = rng.integers(1, 7), rng.integers(2, 5)
    barred = rng.choice([0, 0.15]) * (units != "spin")
    arrays = random_arrays(units, sites, states, rng, rng.random(), barred, rng.choice([1, 30]))
    model = logz.Pairwise(*arrays, units, constant=1.5)
    log_q = plain_log_q(*arrays, rows := every_row(model)) + 1.5
    np.testing.assert_allclose(model.log_q(rows), log_q, atol=1e-9)
    np.testing.assert_array_equal(model.couplings, arrays[0])
    assert model.exact_log_z() == pytest.approx(logsumexp(log_q), abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_sampled_log_z_and_samples(kind):
    model = random_pairwise(kind)
    log_q = plain_log_q(model.couplings, model.fields, rows := every_row(model))
    for method in "combined", "ais":
        found = logz.estimate_log_z(model, method=method, budget=200_000)
        assert found.sd < 0.03
        assert found.log_z == pytest.approx(logsumexp(log_q), abs=4 * found.sd)
    assert_drawn_from(np.asarray(logz.sample(model, 5000, sweeps=10)), rows, log_q)


@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_keeps_each_density_between_two_models(kind):
    """Each chain has its own position, and the gap that the kernel reports is that of its state."""
    models = random_pairwise(kind), random_pairwise(kind)
    models = models[0], models[1].rebuild({n: p / 3 for n, p in models[1].parameters().items()})
    backend, end = families.compiled(models[1])
    path, rng = backend.path(backend.compile(models[0]), end), np.random.default_rng(0)
    ends = np.array([each.log_q(rows := every_row(each)) for each in models])
    allowed, positions = np.isfinite(ends[0]), np.tile([0.25, 0.9], 3001)
    chains = path.place(backend.encode(rows[rng.choice(np.flatnonzero(allowed), len(positions))]))
    for _ in range(60):
        chains = path.move(chains, positions, rng)
    drawn = backend.decode(chains.states)
    gaps = models[1].log_q(drawn) - models[0].log_q(drawn)
    np.testing.assert_allclose(chains.cache[0], gaps, atol=1e-4)
    for position in 0.25, 0.9:
        log_q = (1 - position) * ends[0] + position * ends[1]
        assert_drawn_from(drawn[positions == position], rows, log_q)


@pytest.mark.parametrize("kind", ["potts", "spin", "lacking"])
def test_the_path_from_a_mixture_gives_log_z(kind):
    model, rng = random_pairwise(kind), np.random.default_rng(0)
    backend, compiled = families.compiled(model)
    starts = compiled.gibbs(compiled.reference(None).draw(64, rng), rng, 3)
    (_, _, draw), path = (
        backend.search(starts[:0], rng).mixture(compiled, starts, 1000, rng).proposal
    )
    log_weights = path.ais(draw(4000, rng), np.linspace(0, 1, 21), rng)[1]
    assert logsumexp(log_weights) - np.log(4000) == pytest.approx(model.exact_log_z(), abs=0.03)


@pytest.mark.parametrize("kind", ["potts", "spin"])
def test_sweeps_do_not_depend_on_the_threads(kind):
    rows, moved = every_row(model := random_pairwise(kind))[np.arange(1001) % 30], []
    for threads in 1, 2:
        with limit(threads):
            moved.append(model.gibbs(rows, 70, seed=3))
    np.testing.assert_array_equal(*moved)


@pytest.mark.parametrize("kind", ["potts", "spin", "forbidding", "hard-core"])
def test_samples_given_some_sites(kind):
    model = random_pairwise(kind)
    log_q = plain_log_q(model.couplings, model.fields, rows := every_row(model))
    row, known = rows[log_q.argmax()], np.arange(model.n_visible) % 3 == 1
    drawn = logz.sample(model, 3000, given=np.where(known, row, np.nan), sweeps=10)
    possible = (rows[:, known] == row[known]).all(axis=1)
    assert_drawn_from(np.asarray(drawn), rows, np.where(possible, log_q, -np.inf))


def test_both_phases_of_a_first_order_transition_are_weighed():
    sites, coupling = 60, 4.0 / 60
    agree = np.einsum("ij,ab->iajb", 1 - np.eye(sites), np.eye(5))
    counts = np.array([c for c in itertools.product(range(61), repeat=3) if sum(c) <= sites])
    rest = np.arange(sites + 1)
    term = coupling * rest * (rest - 1) / 2 - gammaln(rest + 1)
    last_two = np.array([logsumexp(term[: n + 1] + term[n::-1]) for n in rest])
    truth = logsumexp(term[counts].sum(1) + last_two[sites - counts.sum(1)]) + gammaln(sites + 1)
    found = logz.estimate_log_z(logz.Pairwise(coupling * agree, np.zeros((sites, 5))))
    assert found.method == "combined"
    assert found.sd <= 0.05
    assert found.log_z == pytest.approx(truth, abs=4 * found.sd)


def test_colourings_are_counted():
    """A ring of n sites has (q − 1)^n + (−1)^n (q − 1) proper colourings."""
    pairs, clash = np.c_[np.arange(31), np.arange(1, 32) % 31], np.where(np.eye(3), -np.inf, 0)
    model = logz.Pairwise(np.tile(clash, (31, 1, 1)), np.zeros((31, 3)), pairs=pairs)
    assert logz.estimate_log_z(model).log_z == pytest.approx(np.log(2**31 - 2))
    found = logz.estimate_log_z(model, method="combined")
    assert found.log_z == pytest.approx(np.log(2**31 - 2), abs=4 * found.sd)
    with pytest.warns(UserWarning, match="forbids"):
        assert logz.score(model, np.zeros((1, 31), int)).log_likelihood.item() == -np.inf


@pytest.mark.parametrize("method", ["exact", "combined", "ais"])
def test_a_model_that_forbids_every_state_is_refused(method):
    clashes = np.tile(np.where(np.eye(2), -np.inf, 0), (3, 1, 1))
    triangle = logz.Pairwise(clashes, np.zeros((3, 2)), pairs=[[0, 1], [1, 2], [2, 0]])
    with pytest.raises(logz.InputError, match="forbid"):
        logz.estimate_log_z(triangle, method=method, budget=5000)


def test_a_shuffled_grid_of_width_16_is_exact_by_default():
    """The couplings between its rows are tiny, so it has the log Z of separate chains."""
    rng, pairs = np.random.default_rng(0), lattice(16, periodic=False)
    couplings = np.where(pairs[:, 1] - pairs[:, 0] == 1, 9 * rng.normal(size=len(pairs)), 1e-12)
    model = logz.Pairwise(couplings, np.zeros(256), "spin", pairs=rng.permutation(256)[pairs])
    found = logz.estimate_log_z(model)
    assert (found.method, found.sd) == ("exact", 0)
    assert found.log_z == pytest.approx(256 * np.log(2) + np.log(np.cosh(couplings)).sum())


def test_a_dense_model_has_no_exact_log_z():
    model = logz.Pairwise(*random_arrays("potts", 30, 4, np.random.default_rng(0)))
    with pytest.raises(logz.InputError, match="graph so thin"):
        logz.estimate_log_z(model, method="exact")


def test_a_sparse_model_needs_memory_in_proportion_to_its_edges():
    pairs, sites = lattice(150), 150**2
    upper = sparse.coo_array((np.full(len(pairs), 0.01), pairs.T), (sites, sites))
    logz.estimate_log_z(
        random_pairwise("spin"), method="combined", budget=2000
    )  # loads the kernels
    tracemalloc.start()
    model = logz.Pairwise(upper + upper.T, np.zeros(sites), "spin")
    found = logz.estimate_log_z(model, method="combined", budget=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sites**2 / 2
    assert sparse.issparse(model.couplings)
    series = sites * (np.log(2) + 2 * np.log(np.cosh(0.01)) + np.tanh(0.01) ** 4)
    assert found.log_z == pytest.approx(series, abs=4 * found.sd)
    assert found.sd < 0.1


def test_every_way_to_give_the_couplings_gives_one_model():
    couplings, fields = random_arrays("potts", 4, 3, np.random.default_rng(0))
    pairs = np.array([[3, 0], [1, 2], [0, 1], [2, 0], [1, 3], [3, 2]])
    listed = logz.Pairwise(couplings[pairs[:, 0], :, pairs[:, 1]], fields, pairs=pairs)
    np.testing.assert_array_equal(listed.couplings, couplings)
    couplings, fields = random_arrays("spin", 7, 2, np.random.default_rng(0), density=0.4)
    model = logz.Pairwise(sparse.csr_matrix(couplings), fields, "spin")
    np.testing.assert_array_equal(model.couplings.toarray(), couplings)


def test_a_model_is_saved_and_copied_whole(tmp_path):
    some = random_pairwise("forbidding")
    about = {"alphabet": "ACG", "positions": [4, 5, 9, 10, 11], "target": "GGCAA", "constant": 2.0}
    about |= {"columns": tuple("vwxyz"), "frequencies": np.full((5, 3), 1 / 3)}
    model = logz.Pairwise(some.pair_couplings[2:], some.fields, pairs=some.pairs[2:], **about)
    logz.save_model(model, tmp_path / "m.nc")
    for other in logz.load_model(tmp_path / "m.nc"), pickle.loads(pickle.dumps(model)):
        for name in "couplings", "fields", "pairs", *about:
            np.testing.assert_array_equal(getattr(other, name), getattr(model, name))
        with pytest.raises(ValueError, match="read-only"):
            other.fields[0] = 0
    with pytest.raises(AttributeError, match="cannot be changed"):
        model.fields = model.fields


J, H = random_arrays("potts", 4, 3, np.random.default_rng(0))
S, B = random_arrays("spin", 4, 2, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((S, B), {}, "units='spin'"),
        ((J.swapaxes(1, 2), H), {}, r"Transpose them with \(0, 2, 1, 3\)"),
        ((np.triu(S), B, "spin"), {}, "add its transpose"),
        ((sparse.csr_array(np.triu(S)), B, "spin"), {}, "add its transpose"),
        ((J.swapaxes(1, 3) + J * (np.arange(4) == 1)[:, None, None, None], H), {}, "symmetric"),
        ((S + np.eye(4), B, "binary"), {}, "0 on the diagonal"),
        ((S, B * np.nan, "spin"), {}, "NaN"),
        ((np.where(S > 0, -np.inf, S), B, "spin"), {}, "infinite"),
        ((J, np.where(np.arange(4)[:, None] == 2, -np.inf, H)), {}, "Every state of site 2"),
        (([1.0, 2.0], B, "spin"), {"pairs": [[0, 1], [1, 0]]}, r"\(0, 1\) twice"),
        (([1.0], B, "spin"), {"pairs": [[0, 4]]}, "from 0 to 3"),
        (([1.0], B, "spin"), {"pairs": [[0.5, 1]]}, "whole numbers"),
        ((S, B, "spin"), {"alphabet": "AB"}, "Only Potts"),
        ((J, H), {"positions": [1, 2, 2, 3]}, "different whole numbers"),
    ],
)
def test_bad_arrays_are_refused(arguments, options, words):
    with pytest.raises(logz.InputError, match=words):
        logz.Pairwise(*arguments, **options)


def exclusive(coupling=-np.inf, field=0.0):
    """Return two binary sites, by default with three equally likely rows: all but 1, 1."""
    return logz.Pairwise([coupling], [field, 0], "binary", pairs=[[0, 1]])


def test_a_forbidden_row_makes_a_mean_minus_infinity_unless_it_has_no_weight():
    rows, found = [[0, 0], [0, 1], [1, 1]], logz.estimate_log_z(exclusive())
    with pytest.warns(UserWarning, match="forbids 1 of the 3 rows"):
        assert str(found.likelihood(rows)) == "log-likelihood = -inf"
    with pytest.warns(UserWarning, match="forbids 1 of the 3 rows"):
        assert logz.score(found, rows).attrs["mean"] == -np.inf
    weighed = found.likelihood(rows, [1, 1, 0])
    assert (weighed.mean, weighed.sample_sd) == pytest.approx((-np.log(3), 0))


def test_a_comparison_says_which_model_forbids_rows():
    rows, free = [[0, 0], [0, 1], [1, 1]], exclusive(0)
    found = logz.compare(free, exclusive(), rows)
    assert (found.difference, found.verdict) == (np.inf, "A is better: B forbids 1 of the rows.")
    assert logz.compare(exclusive(), free, rows).verdict.startswith("B is better: A forbids")
    both = logz.compare(exclusive(), exclusive(0, -np.inf), [*rows, [1, 0]])
    assert both.verdict.startswith("No verdict: A forbids 1 of the rows, and B 2.")
    weighed = logz.compare(exclusive(), free, rows, [1, 1, 0])
    assert weighed.difference == pytest.approx(np.log(4 / 3))


def test_the_commands_show_a_forbidden_row(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    logz.save_model(exclusive(), "a.nc"), logz.save_model(exclusive(0), "b.nc")
    np.save("rows.npy", [[0, 0], [0, 1], [1, 1]])
    for command in "score a.nc", "evaluate a.nc --data", "compare a.nc b.nc --data":
        assert main([*command.split(), "rows.npy"]) == 0
        out, err = capsys.readouterr()
        assert "-inf" in out and "nan" not in out and "forbids 1 of the 3 rows" in err
    assert main(["evaluate", "a.nc", "--data", "rows.npy", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["likelihood"]["data"]["mean"] is None
    assert found["entropy"] == pytest.approx(np.log(3))


@pytest.mark.parametrize("kind", ["forbidding", "hard-core"])
def test_a_tuned_ladder_gives_log_z_with_forbidden_pairs(kind):
    found = logz.tune_ladder(model := random_pairwise(kind), rounds=3)
    assert not json.loads(found.warnings) and (sd := found.log_z_sd[-1].item()) < 0.1
    assert found.log_z[-1].item() == pytest.approx(model.exact_log_z(), abs=4 * sd)


def test_a_star_is_eliminated_without_summing_over_its_hub_for_each_leaf():
    pairs = np.c_[np.zeros(leaves := 20_000, int), 1 + np.arange(leaves)]
    star = logz.Pairwise(np.ones(leaves), np.zeros(leaves + 1), "spin", pairs=pairs)
    assert star.exact_log_z() == pytest.approx(np.log(2) + leaves * np.log(2 * np.cosh(1)))


def test_no_sweeps_still_give_new_rows():
    rows = np.zeros((2, 2), np.uint8)
    assert not np.shares_memory(exclusive().gibbs(rows, 0), rows)


def test_a_forbidden_pair_leaves_the_scale_of_the_plotted_couplings():
    model = logz.Pairwise([-np.inf, 2, 2], np.zeros(3), "binary", pairs=[[0, 1], [0, 2], [1, 2]])
    assert logz.plot_weights(model, ax=Figure().gca()).images[0].get_clim() == (-2, 2)


def test_long_runs_of_gaps_are_weighed_though_the_rows_have_few():
    """A run costs 5 nats at each end, and each gap in it weighs as much as the other states."""
    sites, gap = 40, np.arange(21) == 0
    block = -5.0 * (gap[:, None] != gap)
    fields = np.tile(np.where(gap, np.log(20) - 0.01, 0), (sites, 1))
    pairs = np.c_[np.arange(sites - 1), np.arange(1, sites)]
    model = logz.Pairwise(np.tile(block, (sites - 1, 1, 1)), fields, pairs=pairs)
    rows = np.random.default_rng(0).integers(1, 21, size=(2000, sites))
    found = logz.estimate_log_z(model, rows, "combined", tolerance=0.1)
    assert found.sd <= 0.1
    assert found.log_z == pytest.approx(model.exact_log_z(), abs=4 * found.sd)


def ordered(monkeypatch, phases):
    """An ordered Potts ring, whose paths end in one phase and far too low, as on a large model."""
    pairs = np.c_[np.arange(40), np.arange(1, 41) % 40]
    model = logz.Pairwise(
        np.tile(12 * np.eye(phases), (40, 1, 1)), np.zeros((40, phases)), pairs=pairs
    )
    propose, mixture = PairwiseSearch.propose, PairwiseSearch.mixture

    def failing(search, name, compiled, starts, sweeps):
        proposal = propose(search, name, compiled, starts, sweeps)[0]
        one = mixture(search, compiled, np.zeros((1, 40), np.uint8), 1000, search.rng).proposal
        return proposal._replace(reference=one.reference._replace(log_z=-20.0), path=one.path), 0.0

    monkeypatch.setattr(PairwiseSearch, "propose", failing)
    # On a large model, resampling keeps only one of a mixture's modes.
    monkeypatch.setattr(
        PairwiseSearch,
        "mixture",
        lambda search, model, starts, *rest: mixture(search, model, starts[:1], *rest),
    )
    return model


@pytest.mark.parametrize("phases", [2, 12])
def test_every_phase_that_the_replicas_have_lost_is_weighed(monkeypatch, phases):
    model = ordered(monkeypatch, phases)
    found = logz.estimate_log_z(model, method="combined", budget=200_000)
    assert found.sd < 0.02
    assert found.log_z == pytest.approx(model.exact_log_z(), abs=3 * found.sd)


def test_more_phases_than_the_budget_can_weigh_give_a_bound(monkeypatch):
    model = ordered(monkeypatch, 30)
    monkeypatch.setattr(PairwiseSearch, "lower_bound", lambda *_: -np.inf)  # as on a large model
    found = logz.estimate_log_z(model, method="combined", budget=30_000)
    assert found.sd == np.inf
    assert "more heavy modes" in found.warnings[0]
    assert found.log_z < model.exact_log_z() - 0.3


@pytest.mark.filterwarnings("ignore:.*only a lower bound")
def test_a_glass_whose_ground_state_was_missed_gives_a_bound():
    # Eight frozen glasses side by side have an exact log Z, and far too many modes for the budget.
    rng = np.random.default_rng(0)
    parts = [np.triu(rng.normal(0, 5, (18, 18)), 1) for _ in range(8)]
    parts = [each + each.T for each in parts]
    truth = sum(logz.Pairwise(each, units="spin").exact_log_z() for each in parts)
    model = logz.Pairwise(block_diag(*parts), units="spin")
    found = [logz.estimate_log_z(model, None, "combined", seed, budget=3000) for seed in range(20)]
    assert sum(each.log_z < truth - 2 for each in found) > 10
    assert all(abs(each.log_z - truth) < 4 * each.sd for each in found)


def test_fields_that_are_left_out_are_zero():
    ising = 1 - np.eye(3, dtype=np.float32)
    for couplings in ising, sparse.csr_array(ising):
        fields = logz.Pairwise(couplings, units="spin").fields
        np.testing.assert_array_equal(fields, np.zeros(3, np.float32), strict=True)
    assert logz.Pairwise(np.zeros((3, 2, 3, 2))).exact_log_z() == pytest.approx(np.log(8))
    with pytest.raises(logz.InputError, match="units='spin'"):
        logz.Pairwise(ising)
    with pytest.raises(logz.InputError, match="how many sites"):
        logz.Pairwise([1.0], units="spin", pairs=[(0, 1)])
