"""Following the advice of a refusal gives the right value, or another refusal."""

import re
import shlex

import cli_session
import numpy as np
import pandas as pd
import pytest
from tempering_logs import gaussian_energies, gaussian_log_z, long_table, reduced_potentials

BETAS = np.array([1, 0.8, 0.5, 0.25])
CUBE = gaussian_energies(np.random.default_rng(0), BETAS, 300, chains=2, spread=4)
ENERGY = CUBE[:, :, 0]
TRUTH = gaussian_log_z(1, 4) - gaussian_log_z(0.25, 4)
LONG, WIDE, CHAINS = long_table(ENERGY, BETAS), pd.DataFrame(ENERGY), long_table(CUBE, BETAS)
NOISE = np.random.default_rng(1).random(len(LONG))
OPTION = re.compile(r"--(?:columns|axes|burn-in) (?:'[^']*'|\S*[^\s,])|--skip-nan")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(log):
    if isinstance(log, dict):
        np.savez("log.npz", **log)
        return "filter log.npz --smooth"
    log.to_csv("log.csv", index=False)
    return "filter log.csv --smooth"


def hints(line):
    return [hint.rstrip(".") for hint in OPTION.findall(cli_session.refusal(line))]


def assert_right(line):
    found = cli_session.answer(line)
    assert abs(found["log_z"] - TRUTH) < 3 * found["log_z_sd"] < 1


def renamed(**names):
    return LONG.rename(columns=names)


ONE_WAY = {
    "T": renamed(beta="T").assign(T=1 / LONG.beta),
    "Temp (K)": LONG.assign(beta=1 / LONG.beta).rename(columns={"beta": "Temp (K)"}),
    "inv_temp": renamed(beta="inv_temp"),
    "ll": renamed(energy="ll").assign(ll=-LONG.energy, log_prob=0.0),
    "neg_log_lik": renamed(energy="neg_log_lik"),
    "E": renamed(energy="E").assign(reduced_potential=0.0),
    "PotEng": renamed(energy="PotEng").assign(KinEng=NOISE, kinetic_energy=NOISE),
    "two in turn": renamed(energy="U", beta="inv_temp"),
    "a blank": LONG.assign(energy=LONG.energy.mask(LONG.index == 9)),
    "axes": {"energy": ENERGY.T, "beta": BETAS},
    "potentials with a blank": reduced_potentials(
        np.where(ENERGY[9, 1] == ENERGY, np.nan, ENERGY), BETAS
    ),
    "a clash": CHAINS.assign(chain=0),
}


@pytest.mark.parametrize("log", ONE_WAY.values(), ids=ONE_WAY)
def test_a_single_hint_can_be_followed_blindly(log):
    line, options = saved(log), ""
    for _ in range(3):
        if cli_session.command(f"{line} {options}").status == 0:
            break
        (options,) = hints(f"{line} {options}")
    assert options
    assert_right(f"{line} {options}")


SEVERAL_WAYS = {
    "energy or log-likelihood": (LONG.assign(energy=NOISE, logl=-LONG.energy), 1),
    "beta or temperature": (LONG.assign(beta=NOISE, temperature=1 / LONG.beta), 1),
    "unnamed numbers": (WIDE.set_axis(BETAS, axis=1).add_prefix("x"), 0),
    "three axes": ({"energy": CUBE, "beta": BETAS}, 0),
}


@pytest.mark.parametrize(("log", "right"), SEVERAL_WAYS.values(), ids=SEVERAL_WAYS)
def test_the_right_way_is_among_those_offered(log, right):
    line = saved(log)
    offered = hints(line)
    assert len(offered) == 2
    assert_right(f"{line} {offered[right]}")


@pytest.mark.parametrize(
    "names",
    [
        {"energy": "kinetic_energy"},
        {"energy": "free_energy"},
        {"energy": "log_loss"},
        {"energy": "log_prob"},
        {"beta": "t"},
        {"beta": "beta_index"},
        {"beta": "temp_id"},
        {"step": "sweep"},
    ],
    ids=str,
)
def test_a_name_that_implies_no_role_is_not_suggested(names):
    assert all(hint.endswith("=NAME") for hint in hints(saved(renamed(**names))))


def test_the_wrong_one_of_energy_and_log_likelihood_is_refused():
    line = saved(renamed(energy="x"))
    as_energy, as_likelihood = (hint.replace("NAME", "x") for hint in hints(line))
    assert_right(f"{line} {as_energy}")
    assert "do not follow" in cli_session.refusal(f"{line} {as_likelihood}")


@pytest.mark.parametrize(
    "header", [range(4), ["T0", "T1", "T2", "T3"], [3.1, 2.2, 4.5, 9.1], ["beta_0", "beta_1"]]
)
def test_numbers_that_may_be_no_ladder_get_no_option(header):
    line = saved(WIDE.iloc[:, : len(header)].set_axis(header, axis=1))
    assert not hints(line)
    assert "'beta=1.0'" in cli_session.refusal(line)
    assert_right(saved(WIDE.set_axis([f"beta={beta}" for beta in BETAS], axis=1)))


@pytest.mark.parametrize("options", ["", "--columns beta=*", "--columns temperature=*"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_table_of_swaps_has_no_energies(options, first):
    places = np.random.default_rng(0).permuted(np.tile(np.arange(4) + first, (50, 1)), axis=1)
    table = pd.DataFrame(places, columns=np.arange(4) + first).add_prefix("T")
    line = f"{saved(table.assign(Step=range(50)))} {options}"
    assert "no energies" in cli_session.refusal(line)
    assert not hints(line)


def test_kelvin_need_boltzmanns_constant():
    kelvin = [f"{1 / (0.008314462 * beta)} K" for beta in BETAS]
    line = saved(WIDE.set_axis(kelvin, axis=1))
    (constant,) = re.findall(r"(\S+) for kJ/mol", cli_session.refusal(line))
    assert_right(f"{line} --boltzmann {shlex.quote(constant)}")


def test_a_column_that_names_the_drawing_state_is_renamed_as_advised():
    table = pd.DataFrame(np.outer(ENERGY.T, BETAS), columns=BETAS).assign(k=BETAS.repeat(300))
    assert "rename it 'lambda'" in cli_session.refusal(saved(table))
    assert_right(saved(table.rename(columns={"k": "lambda"})))


def test_a_bad_start_is_dropped_as_advised():
    line = saved(LONG.assign(energy=LONG.energy.mask(LONG.index == 9, np.inf)))
    assert "Drop a bad start with --burn-in" in cli_session.refusal(line)
    assert_right(f"{line} --burn-in 3")
