"""The layouts that other programs write, against closed forms and pymbar's own estimates."""

import json
import shlex
from itertools import pairwise

import cli_session
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
from tempering_logs import (
    BOXED_LOG_EVIDENCE,
    answer,
    boxed_log_likelihoods,
    codes,
    gaussian_energies,
    long_table,
    reduced_potentials,
)

import logz

# Springs that stiffen and move with λ. The first's log Z is log 2 above the last's.
LAMBDAS, STIFFNESS, SAMPLES = np.array([0, 0.25, 0.5, 1]), np.array([1, 2, 3, 4]), 300
_X = (
    LAMBDAS[:, None]
    + np.random.default_rng(0).normal(size=(4, SAMPLES)) / STIFFNESS[:, None] ** 0.5
)
U_KLN = STIFFNESS[:, None] * (_X[:, None] - LAMBDAS[:, None]) ** 2 / 2
COUNTS = np.full(4, SAMPLES)
U_KN = {"u_kn": np.hstack(U_KLN), "N_k": COUNTS}
FAR = abs(np.subtract.outer(range(4), range(4))) > 1

BETAS = np.array([1, 0.6, 0.3, 0])
LOGL = -gaussian_energies(np.random.default_rng(0), BETAS, 100, chains=6, spread=2)  # log Z = 2
HISTORY = np.tile(BETAS, (100, 1))


def read(log, **options):
    return logz.filter_log(log, smooth=True, **options)


def same_as(log, **options):
    return pytest.approx(answer(read(log, **options)), rel=1e-7)


def u_nk(u_kln=U_KLN):
    index = pd.MultiIndex.from_product(
        [LAMBDAS, 2.0 * np.arange(SAMPLES)], names=["fep-lambda", "time"]
    )
    return pd.DataFrame(np.hstack(u_kln).T, index.swaplevel(), LAMBDAS)


def test_the_springs_agree_with_their_closed_form_and_with_pymbar():
    log_z, sd = answer(read(U_KN))
    assert abs(log_z - np.log(2)) < 3 * sd < 0.25
    bar = pytest.importorskip("pymbar").other_estimators.bar
    works = [(U_KLN[a, b] - U_KLN[a, a], U_KLN[b, a] - U_KLN[b, b]) for a, b in pairwise(range(4))]
    assert log_z == pytest.approx(sum(bar(*work)["Delta_f"] for work in works), abs=1e-6)


@pytest.mark.parametrize("padding", [0, np.nan])
def test_u_kln_ignores_what_follows_its_counts(padding):
    counts = np.array([300, 0, 200, 250])
    padded = np.where(np.arange(SAMPLES) < counts[:, None, None], U_KLN, padding)
    u_kn = np.hstack([each[:, :count] for each, count in zip(U_KLN, counts, strict=True)])
    for name in "u_kln", "u_kn":
        assert answer(read({name: padded, "N_k": counts})) == same_as({"u_kn": u_kn, "N_k": counts})


@pytest.mark.parametrize("labelled", [False, True])
def test_reordered_states_are_told_of_and_can_be_kept(labelled):
    betas = BETAS[::-1]
    log = reduced_potentials(-LOGL[:, ::-1, 0], betas) | ({"beta": betas} if labelled else {})
    sorted_, kept = read(log), read(log, keep_order=True)
    assert "opposite sign" in sorted_.warnings and "keep_order=True" in sorted_.warnings
    assert (codes(sorted_), codes(kept)) == ({"reordered"}, set())
    assert abs(answer(kept)[0] + 2) < 3 * answer(kept)[1] < 1
    assert answer(sorted_)[0] == pytest.approx(-answer(kept)[0])
    assert "first rung, 0" in kept.quantity


def two_lambdas(table):
    table = table.reset_index().rename(columns={"fep-lambda": "coul-lambda"})
    table = table.assign(**{"vdw-lambda": 1.0}).set_index(["time", "coul-lambda", "vdw-lambda"])
    return table.set_axis(pd.Index([(each, 1.0) for each in LAMBDAS.tolist()]), axis=1)


U_NK = {
    "indexed": u_nk(),
    "flat": u_nk().reset_index(),
    "shuffled": u_nk().sample(frac=1, random_state=0),
    "a blank time": u_nk().rename({0.0: np.nan}, level="time"),
    "two lambdas": two_lambdas(u_nk()),
    "neighbours only": u_nk(np.where(FAR[:, :, None], np.nan, U_KLN)),
    "runs end to end": u_nk().rename(lambda time: time % 200, level="time"),
}


@pytest.mark.parametrize("table", U_NK.values(), ids=U_NK)
def test_u_nk_in_memory_and_as_csv(tmp_path, table):
    table.set_axis(table.columns.to_flat_index(), axis=1).to_csv(tmp_path / "u.csv")
    for log in table, tmp_path / "u.csv":
        result = read(log, burn_in=10)
        assert (answer(result), codes(result)) == (same_as(U_KN, burn_in=10), set())


def test_u_nk_rows_written_twice_count_once():
    result = read(pd.concat([u_nk(), u_nk()[250:400]]))
    assert (answer(result), codes(result)) == (same_as(U_KN), {"duplicates"})


def in_kilojoules():
    table = u_nk()
    table.attrs["energy_unit"] = "kJ/mol"
    return table


def multistate(local=False):
    """Replicas that wander through the states, as OpenMMTools stores them."""
    states = np.random.default_rng(0).permuted(np.tile(np.arange(4), (SAMPLES, 1)), axis=1)
    arrays = {"energies": U_KLN[states, :, np.arange(SAMPLES)[:, None]], "states": states}
    if local:
        arrays |= {"energies": arrays["energies"] * ~FAR[states], "neighborhoods": ~FAR[states] * 1}
    return arrays


@pytest.mark.parametrize("local", [False, True])
def test_a_file_of_openmmtools_that_was_killed(tmp_path, local):
    with netCDF4.Dataset(tmp_path / "run.nc4", "w") as file:
        for name, size in {"scalar": 1, "iteration": 0, "replica": 4, "state": 4}.items():
            file.createDimension(name, size)
        file.createVariable("last_iteration", int, "scalar")[0] = SAMPLES
        for name, array in multistate(local).items():
            kind, fill = {"energies": ("f8", None), "states": ("i4", None)}.get(name, ("i1", 1))
            dims = ("iteration", "replica", "state")[: array.ndim]
            variable = file.createVariable(name, kind, dims, fill_value=fill)
            variable[0], variable[1 : SAMPLES + 1] = 0, array  # iteration 0 is the start
        file["states"][SAMPLES + 1] = range(4)
    result = read(tmp_path / "run.nc4", burn_in=10)
    assert (answer(result), codes(result)) == (same_as(U_KN, burn_in=10), set())
    assert result.step[-1] == SAMPLES


def test_one_replica_that_reaches_the_states_in_turn():
    log = {name: array[:, :1] for name, array in multistate(local=True).items()}
    visits = np.argsort(log["states"][:, 0] % 3, kind="stable")  # the ends come first
    log_z, sd = answer(logz.filter_log({name: array[visits] for name, array in log.items()}))
    assert abs(log_z - np.log(2)) < 3 * sd < 1


def test_unsampled_states_are_told_of():
    assert codes(read(multistate() | {"unsampled_energies": 0})) == {"empty-rung"}


def interrupted(array, at):
    return np.insert(array, [at] * 40, 0, axis=0)


PLAIN = {"logl": LOGL, "beta": BETAS}


@pytest.mark.parametrize("at", [100, 60], ids=["stopped", "taken up again"])
def test_the_room_that_a_sampler_never_filled_is_dropped(tmp_path, at):
    logl, history = interrupted(LOGL, at), interrupted(HISTORY, at)
    with h5py.File(tmp_path / "eryn.h5", "w") as file:
        file["mcmc/log_like"], file["mcmc/log_prior"], file["mcmc/betas"] = logl, logl, history
        file["mcmc/info/step"] = 0
    logs = [
        tmp_path / "eryn.h5",
        {"loglikelihood": logl.transpose(1, 2, 0), "beta_history": history.T},
        {"lnlikelihood": logl.transpose(1, 2, 0), "betas": BETAS},
        long_table(-logl, BETAS).assign(beta=np.repeat(history, 6)),
    ]
    for log in logs:
        result = read(log)
        assert answer(result) == same_as(PLAIN, axes="step,rung,chain")
        assert abs(answer(result)[0] - 2) < 3 * answer(result)[1] < 0.3
        assert codes(result) == {"unwritten"}


def test_zeros_that_are_samples_stay():
    betas = np.array([1, 0.5])  # a system of two levels, often all in the lower
    energy = np.random.default_rng(0).random((200, 2)) < 1 / (1 + np.exp(betas))
    energy[-3:] = False
    result = read({"energy": energy * 1.0, "beta": betas}, axes="step,rung")
    assert result.samples.values.tolist() == [200, 200]


def test_one_of_several_groups_is_chosen_with_its_own_betas():
    log = {"a/log_like": LOGL, "a/betas": HISTORY}
    log |= {"b/log_like": LOGL * 2, "b/betas": HISTORY / 2}
    with pytest.raises(logz.InputError, match="could each be"):
        read(log)
    assert read(log, columns="log_likelihood=b/log_like").beta[0] == 0.5


def boxed_logs():
    betas = np.array([1, 0.3, 0.1, 0.03, 0])
    logl = boxed_log_likelihoods(np.random.default_rng(0), betas, 600)
    energy = np.where(np.isinf(logl), np.nan, -logl)
    table = long_table(energy, betas)
    u_kn = reduced_potentials(energy, betas)
    return {"grid": table, "rows": table.sample(frac=1, random_state=0), "u_kn": u_kn}


@pytest.mark.parametrize("form", ["grid", "rows", "u_kn"])
def test_zero_likelihood_is_not_skipped_as_nan(form):
    with pytest.raises(logz.InputError, match=r"not random.*an energy of inf"):
        read(boxed_logs()[form], skip_nan=True)


def test_zero_likelihood_written_as_the_hint_says_counts():
    log_z, sd = answer(read(boxed_logs()["rows"].fillna(np.inf)))
    assert abs(log_z - BOXED_LOG_EVIDENCE) < 3 * sd < 0.3


def test_samples_lost_at_random_do_not_widen():
    rng = np.random.default_rng(0)
    for share in 0.002, 0.02, 0.3:
        logl = np.where(rng.random(LOGL.shape) < share, np.nan, LOGL)
        assert codes(read(PLAIN | {"logl": logl}, axes="step,rung,chain", skip_nan=True)) <= {
            "skipped"
        }


LONG = long_table(-LOGL[:, :, 0], BETAS)[lambda table: table.beta > 0]


def test_warnings_name_flags_only_on_the_command_line(tmp_path):
    np.savez(tmp_path / "u.npz", **reduced_potentials(-LOGL[:, ::-1, 0], BETAS[::-1]))
    line = f"filter {shlex.quote(str(tmp_path / 'u.npz'))}"
    assert cli_session.answer(line)["warnings"][0].endswith("give --keep-order")
    assert "--" not in json.loads(read(tmp_path / "u.npz").warnings)[0]
    assert cli_session.answer(f"{line} --keep-order")["log_z"] < 0


REFUSED = [
    (LONG.rename(columns={"energy": "log_prob"}), "energy=NAME.*log_likelihood=NAME.*neither"),
    (LONG.rename(columns={"beta": "x"}), "beta=NAME.*temperature=NAME"),
    ({"logl": LOGL.T, "beta": BETAS}, "'step,rung,chain' for 6 steps.*'chain,rung,step' for 6 c"),
    (boxed_logs()["grid"], "zero likelihood, write inf"),
    ({"u_kln": U_KLN}, "u_kln needs N_k"),
    ({"u_kln": U_KLN, "N_k": COUNTS + 1}, "counts of up to 301"),
    ({"u_kln": U_KLN.T, "N_k": COUNTS}, "states × states × samples"),
    ({"u_kln": U_KLN * [[1], [np.nan], [1], [1]], "N_k": COUNTS}, r"u_kln\[0, 1, 0\] is NaN"),
    (u_nk().drop(columns=0.5), r"row \(0.0, 0.5\) was drawn at fep-lambda = 0.5, which heads no"),
    (u_nk().rename(columns={0.25: 0.5}), "its own values of 'fep-lambda'"),
    (u_nk().rename_axis(["time", "window"]), "'window' holds the numbers that head the others"),
    (in_kilojoules(), "kJ/mol.*to_kT"),
    (multistate() | {"states": multistate()["states"] + 1}, "is 4, but the states are numbered"),
    (multistate() | {"states": [0, 1]}, "iterations × replicas"),
]


@pytest.mark.parametrize(("log", "message"), REFUSED, ids=[row[1] for row in REFUSED])
def test_refusals_name_the_cause(log, message):
    with pytest.raises(logz.InputError, match=message):
        read(log)


REAL = [
    ("alanine-pt-every10.txt", 0.0019872041, 3815.359),
    ("protein-heat-capacity.csv", 0.008314462, -43.7339),
    ("water900-nvt.csv", 0.008314462, 376.6517),
]


@pytest.mark.parametrize(("name", "boltzmann", "bar"), REAL)
def test_real_logs_give_pymbars_values(real_data, name, boltzmann, bar):
    log_z, _ = answer(read(real_data / "logs" / name, boltzmann=boltzmann))
    assert log_z == pytest.approx(bar, abs=1e-3)
