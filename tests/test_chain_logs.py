"""Every form of a log gives the same answer, and every doubtful one a message."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from tempering_logs import answer, codes, gaussian_energies, long_table, reduced_potentials

from logz.diagnostics import InputError
from logz.tempering_logs import filter_tempering_log

BETAS = np.array([1, 0.75, 0.5, 0.25])
CUBE = gaussian_energies(np.random.default_rng(0), BETAS, 120, chains=3, spread=3)
ENERGY = CUBE[:, :, 0]
LONG, CHAINS = long_table(ENERGY, BETAS), long_table(CUBE, BETAS)
WIDE = pd.DataFrame(ENERGY, columns=BETAS)
ARRAYS = {"energy": ENERGY, "beta": BETAS}
DATASET = xr.Dataset({"energy": (("step", "beta"), ENERGY)}, {"beta": BETAS})
POTENTIALS = reduced_potentials(ENERGY, BETAS)


def read(log, **options):
    return filter_tempering_log(log, smooth=True, **options)


def same_as(log, **options):
    return pytest.approx(answer(read(log, **options)), rel=1e-7)


def changed(table, row, column, value):
    table = table.astype({column: object if isinstance(value, str) else float})
    table.loc[row, column] = value
    return table


def test_the_clean_log_is_right():
    log_z, sd = answer(read(CHAINS))
    assert abs(log_z - 4.5 * (1 - 1 / 16)) < 3 * sd < 0.3


FORMS = {
    "sorted by rung": (LONG.sort_values(["beta", "step"]), {}),
    "indexed": (LONG.set_index(["step", "beta"]), {}),
    "nullable": (LONG.convert_dtypes(), {}),
    "text cells": (LONG.astype(str), {}),
    "headers": (LONG.set_axis([" STEP", "Beta ", "Energy"], axis=1), {}),
    "likelihood": (LONG.assign(logl=-LONG.energy).drop(columns="energy"), {}),
    "kelvin": (
        LONG.assign(temperature=500 / LONG.beta).drop(columns="beta"),
        {"boltzmann": 0.002},
    ),
    "named": (
        LONG.set_axis(["sweep", "b", "U"], axis=1).assign(energy=0, temperature=1),
        {"columns": "step=sweep, beta=b,energy=u"},
    ),
    "flat arrays": ({name: LONG[name].to_numpy() for name in LONG}, {}),
    "records": (LONG.to_records(index=False), {}),
    "wide": (WIDE, {}),
    "wide, shuffled": (WIDE.rename_axis("step").sample(frac=1, random_state=0).iloc[:, ::-1], {}),
    "wide, prefixed": (WIDE.add_prefix("beta=").assign(note="x"), {}),
    "wide, likelihood": (-WIDE.add_prefix("log_likelihood_beta_"), {}),
    "wide, kelvin": (
        WIDE.set_axis([f"{300 / b} K" for b in BETAS], axis=1),
        {"boltzmann": 1 / 300},
    ),
    "wide, stated": (
        -WIDE.set_axis(1 / BETAS, axis=1),
        {"columns": {"temperature": "*", "log_likelihood": "*"}},
    ),
    "arrays": (ARRAYS, {"axes": "step,rung"}),
    "transposed": ({"logl": -ENERGY.T, "betas": list(BETAS)}, {"axes": ("rung", "step")}),
    "dataset": (DATASET.transpose(), {}),
    "data array": (DATASET.energy, {}),
    "other dims": (DATASET.rename(step="time"), {"axes": "step,rung"}),
    "u_kn": (POTENTIALS, {}),
    "wide, lnlike": (-WIDE.add_prefix("lnlike_beta="), {}),
    "wide, negated": (WIDE.add_prefix("neg_log_likelihood_beta_"), {}),
    "energy beside lnlike": (LONG.assign(lnlike=0.0), {}),
    "u_kn with betas": (POTENTIALS | {"beta": BETAS}, {}),
}


@pytest.mark.parametrize(("log", "options"), FORMS.values(), ids=FORMS)
def test_forms_agree(log, options):
    result = read(log, **options)
    assert answer(result) == same_as(LONG)
    assert result.step[-1] == 119
    assert not codes(result)
    assert answer(read(log, burn_in=20, **options)) == same_as(LONG[LONG.step >= 20])


@given(st.integers(0, 999), st.booleans())
def test_rows_come_in_any_order(seed, labelled):
    table = CHAINS.sample(frac=1, random_state=seed)
    table = table.assign(chain="w" + table.chain.astype(str)) if labelled else table
    assert answer(read(table if labelled else table.drop(columns="chain"))) == same_as(CHAINS)


def test_rows_come_per_replica():
    order = np.random.default_rng(0).permuted(np.tile(np.arange(4), (120, 1)), axis=1)
    arrays = {"energy": np.take_along_axis(ENERGY, order, 1), "beta": BETAS[order]}
    table = long_table(arrays["energy"], BETAS).assign(beta=arrays["beta"].ravel())
    assert answer(read(arrays, axes="step,replica")) == same_as(LONG)
    assert answer(read(table.assign(chain=np.tile(np.arange(4), 120)))) == same_as(LONG)
    assert answer(read(CHAINS.sort_values(["step", "chain"]))) == same_as(CHAINS)


def test_both_of_ptemcees_axis_orders():
    history = BETAS ** np.linspace(1.05, 1, 120)[:, None]
    new = {"logl": -CUBE, "betas": history}
    old = {"loglikelihood": -CUBE.transpose(1, 2, 0), "beta_history": history.T}
    table = CHAINS.assign(beta=np.repeat(history.ravel(), 3))
    assert answer(read(new, axes="step,rung,walker")) == same_as(table)
    assert answer(read(old, axes="rung,walker,step")) == same_as(table)
    assert answer(read(table)) != same_as(CHAINS)
    assert read(table[:-4]).beta.values == pytest.approx(history[-2])  # A last step cut short.


def test_wide_table_with_chains():
    wide = CHAINS.pivot(index=["step", "chain"], columns="beta", values="energy")
    assert answer(read(wide)) == same_as(CHAINS)


def test_general_potentials_keep_their_order():
    rng = np.random.default_rng(0)
    centre, stiffness, counts = (
        np.array([0, 0.5, 1, 1.5]),
        np.array([1, 2, 3, 4]),
        [900, 0, 500, 700],
    )
    x = np.repeat(centre, counts) + rng.normal(size=2100) / np.repeat(stiffness, counts) ** 0.5
    result = read({"u_kn": stiffness[:, None] * (x - centre[:, None]) ** 2 / 2, "N_k": counts})
    log_z, sd = answer(result)
    assert abs(log_z - np.log(2)) < 3 * sd < 0.25
    assert "first rung, 0, minus log Z of the last, 3" in result.attrs["quantity"]
    assert codes(result) == {"empty-rung"}


SAVED = {
    "plain": lambda t: t.to_csv(index=False).encode(),
    "gzip": lambda t: gzip.compress(t.to_csv(index=False).encode()),
    "index": lambda t: t.to_csv().encode(),
    "blanks": lambda t: b"# " + t.to_csv(index=False, sep=" ").encode(),
    "european": lambda t: (
        "\ufeffMy run\r\n\r\n" + t.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    ).encode(),
}


@pytest.mark.parametrize(
    "table", [LONG, WIDE, WIDE.add_prefix("beta_")], ids=["long", "wide", "beta_"]
)
@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_text_files(tmp_path, save, table):
    (tmp_path / "log").write_bytes(save(table))
    assert answer(read(tmp_path / "log")) == same_as(LONG)


@pytest.mark.parametrize("table", [LONG, CHAINS.assign(note="x")], ids=["long", "chains"])
def test_a_text_file_is_read_in_blocks(tmp_path, monkeypatch, table):
    monkeypatch.setattr("logz.tempering_logs.readers.load._BLOCK", 500)
    path, lines = tmp_path / "log.csv", table.to_csv(index=False).splitlines()
    lines[300:300] = ["", "# restarted", lines[0]]
    path.write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="line 303 .* repeat of the header"):
        assert answer(read(path)) == same_as(table)
    for number in 299, 400:
        step, beta, _, *rest = lines[number - 1].split(",")
        path.write_text(
            "\n".join(lines).replace(lines[number - 1], ",".join([step, beta, "oops", *rest]))
        )
        with pytest.warns(UserWarning), pytest.raises(InputError, match=f"at line {number} of"):
            read(path)


@pytest.mark.parametrize("header", [",0.75,0.5,0.25", "n/a,0.75,0.5,0.25", "1,,0.5,0.25"])
def test_a_rung_that_lost_its_header_is_not_left_out(tmp_path, header):
    (tmp_path / "log").write_text(f"{header}\n{WIDE.to_csv(index=False, header=False)}")
    with pytest.raises(InputError, match="must be alike"):
        read(tmp_path / "log")


def test_netcdf_columns_with_named_chains(tmp_path):
    table = CHAINS.assign(chain="w" + CHAINS.chain.astype(str))
    columns = {name: ("sample", np.array(table[name].tolist())) for name in table}
    xr.Dataset(columns).to_netcdf(tmp_path / "log.nc")
    assert answer(read(tmp_path / "log.nc", columns="chain=chain")) == same_as(CHAINS)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_CLASSIC", "npz"])
def test_array_files_whole_and_cut_short(tmp_path, form):
    path = tmp_path / "log.npz"
    if form == "npz":
        np.savez(path, **POTENTIALS, settings=np.array({}, object))
    else:
        DATASET.to_netcdf(path, format=form)
    assert answer(read(str(path))) == same_as(LONG)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(InputError, match="damaged"):
        read(path)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "log.npz", energy=np.array([Trap()]), beta=BETAS)
    (tmp_path / "log.pkl").write_bytes(pickle.dumps(Trap()))
    for name in "log.npz", "log.pkl":
        with pytest.raises(InputError, match="pickle"):
            read(tmp_path / name)


def test_nan_is_refused_by_line_or_skipped_and_counted(tmp_path):
    table = changed(changed(LONG, 9, "energy", np.nan), 30, "energy", np.nan)
    table.to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=r"line 11 .*skip_nan=True"):
        read(tmp_path / "log.csv")
    holes = table.energy.to_numpy().reshape(120, 4)
    unwritten = DATASET.copy(data={"energy": np.nan_to_num(holes, nan=9.969209968386869e36)})
    blank_beta = changed(changed(LONG, 9, "beta", np.nan), 30, "step", np.nan)
    for log in table, table[::-1], blank_beta, unwritten, reduced_potentials(holes, BETAS):
        result = read(log, skip_nan=True)
        assert answer(result) == same_as(LONG.drop([9, 30]))
        assert (result.attrs["skipped"], codes(result)) == (2, {"skipped"})
    assert answer(read(table, burn_in=10)) == same_as(LONG, burn_in=10)


@pytest.mark.parametrize("table", [LONG, CHAINS], ids=["unlabelled", "chains"])
def test_rows_written_twice_count_once(table):
    result = read(pd.concat([table, table[100:200]]))
    assert answer(result) == same_as(table)
    assert codes(result) == {"duplicates"}


def test_tied_energies_of_unlabelled_chains_all_count():
    table = CHAINS.round({"energy": 0})
    assert answer(read(table, columns={"chain": ""})) == same_as(table)


def test_infinite_temperature_is_beta_zero():
    table = LONG.assign(beta=LONG.beta - 0.25)
    with np.errstate(divide="ignore"):
        hot = table.assign(temperature=1 / table.beta).drop(columns="beta")
    assert answer(read(hot)) == same_as(table)


def test_steps_keep_their_own_numbers():
    assert read(LONG.assign(step=LONG.step * 50 + 7)).step[-1] == 5957
    assert read(DATASET.assign_coords(step=np.arange(120) / 2)).step[-1] == 59.5


TEMPERATURES = LONG.rename(columns={"beta": "temperature"})
CLASH = pd.concat([CHAINS, CHAINS[5:6].assign(energy=0.0)], ignore_index=True)
REFUSED = [
    (changed(LONG, 9, "energy", np.nan)[::-1], {}, "energy at row 9 is NaN"),
    (changed(CHAINS, 17, "energy", np.nan), {"burn_in": 1}, "energy at row 17 is NaN"),
    (changed(LONG, 9, "beta", np.nan), {}, "beta or temperature at row 9 is NaN"),
    (changed(CHAINS, 9, "chain", np.nan), {}, "chain at row 9 is NaN"),
    (changed(WIDE, 9, 0.5, np.nan), {}, "row 9, column '0.5' is NaN"),
    (changed(LONG, 9, "energy", "oops"), {"skip_nan": True}, "'oops' at row 9, column 'energy'"),
    (changed(LONG, 9, "energy", np.inf), {"skip_nan": True}, "row 9 is inf.*only beta = 0"),
    (changed(LONG, 9, "energy", -np.inf), {}, "row 9 is -inf"),
    (changed(LONG, 9, "beta", -1), {}, "beta at row 9 is -1"),
    (changed(TEMPERATURES, 9, "temperature", 0), {}, "temperature at row 9 is 0"),
    (TEMPERATURES.assign(temperature=-LONG.beta), {}, "absolute and above 0"),
    (LONG.assign(energy=1j), {}, "not a real number"),
    (LONG.assign(step=pd.Timestamp(0)), {}, "not a real number"),
    (LONG.assign(temperature=1), {}, "both 'beta' and 'temperature'.*columns='beta=beta'"),
    (LONG.assign(Energy=1), {}, "could each be the energy"),
    (LONG.drop(columns="step"), {}, "no step.*columns='step=NAME'"),
    (LONG.drop(columns="energy"), {}, "no energy or log_likelihood"),
    (LONG[LONG.beta == 1], {}, "only one rung"),
    (LONG[:0], {}, "no samples"),
    (LONG.assign(energy=np.nan), {"skip_nan": True}, "no samples"),
    (CHAINS.assign(step=range(1440), beta=np.linspace(0, 1, 1440)), {}, "1,440 rungs"),
    (CLASH, {}, "row 5 and row 1440 give different values"),
    (changed(WIDE, slice(None), 0.25, np.nan), {"skip_nan": True}, "rung 3 .* has no samples"),
    (pd.DataFrame(ENERGY), {}, "may count the rungs"),
    (pd.DataFrame(ENERGY).add_prefix("beta_"), {}, "may count the rungs"),
    (WIDE.add_prefix("x"), {}, "do not say what they are"),
    (WIDE.set_axis([3.1, 2.2, 4.5, 9.1], axis=1), {}, "may be a row of samples"),
    (WIDE.rename(columns={1: "1.0x"}), {}, "must be alike"),
    (ARRAYS, {}, "which, as in axes='step,rung' for 120 steps, 4 rungs$"),
    (ARRAYS, {"axes": "rung,step"}, "'beta' has shape"),
    (ARRAYS | {"step": [1, 2]}, {"axes": "step,rung"}, "a value per step"),
    (ARRAYS | {"energy": [[1, 2], [3]]}, {}, "not a rectangular array"),
    (ARRAYS | {"energy": ENERGY.astype(str)}, {}, "real numbers"),
    ({"energy": np.ma.masked_less(ENERGY.T, -16), "beta": BETAS}, {"axes": "rung,step"}, "NaN"),
    ({"energy": [1, 2], "beta": [1], "step": [0, 0]}, {}, "one value per sample"),
    (DATASET, {"axes": "rung,step"}, "contradicts"),
    (POTENTIALS | {"N_k": [120, 120, 120, 119]}, {}, "add up to 479"),
    (POTENTIALS | {"u_kn": POTENTIALS["u_kn"].T}, {}, "states × samples"),
    (POTENTIALS | {"u_kn": np.full((4, 480), np.inf)}, {}, r"u_kn\[0, 0\] is inf"),
    ({"u_kn": POTENTIALS["u_kn"]}, {}, "needs N_k"),
    (ENERGY, {}, "bare array"),
    (None, {}, "not NoneType"),
    ("no such file.csv", {}, "no such file.csv"),
    (LONG, {"columns": "energy=U"}, "no 'U' for the energy"),
    (LONG, {"columns": "heat=energy"}, "the roles are"),
    (LONG, {"columns": ["step"]}, "the roles are"),
    (LONG, {"columns": "step=beta,energy=beta"}, "two roles"),
    (LONG, {"axes": "step,step"}, "once each"),
    (LONG, {"axes": "step,rung"}, "is a table"),
    (LONG, {"boltzmann": 2}, "gives betas"),
    (TEMPERATURES, {"boltzmann": 0}, "above 0"),
    (LONG, {"keep_order": True}, "keep_order is for reduced potentials"),
    (LONG, {"burn_in": 120}, "leaves nothing"),
    (LONG, {"burn_in": 0.5}, "whole number"),
    (LONG, {"reference_log_z": np.nan}, "finite number"),
]


@pytest.mark.parametrize(("log", "options", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_refusals_name_the_cause(log, options, message):
    with pytest.raises(InputError, match=message):
        read(log, **options)
