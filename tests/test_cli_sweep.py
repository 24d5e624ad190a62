"""logz sweep and logz report."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_session import QUICK, answer, command, refusal, splits
from tempering_logs import gaussian_energies, long_table

import logz
from logz.cli.main import parse
from logz.cli.sweep import grid_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **splits())


@pytest.mark.parametrize(
    ("flags", "grid", "fixed"),
    [
        ("--hidden 1 2,3, 4 --updates 5", {"n_hidden": [1, 2, 3, 4]}, {"updates": 5}),
        ("--seed 0 --seed 1 --no-centering", {"seed": [0, 1]}, {"centering": False}),
        ("--centering --no-centering", {"centering": [True, False]}, {}),
        ("--decay-after none,1e3", {"decay_after": [None, 1000]}, {}),
        ("--sampler pcd --seed 4", {"seed": [4]}, {"sampler": "pcd"}),
        ("", {"seed": [0]}, {}),
    ],
)
def test_flags_with_several_values_make_the_grid(flags, grid, fixed):
    assert grid_of(parse(f"sweep data.npz --out all {flags}".split())) == (grid, fixed)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "logz-tracker[sweep]" in refusal("sweep data.npz --out all --seed 0 1")


def test_a_sweep_is_ranked_and_reported(no_cluster):
    line = f"sweep data.npz {QUICK} --learning-rate 1e6,0.01 0.05 --workers 1 --out all"
    found = answer(line)
    first, second, last = found["runs"]
    assert [each["rank"] for each in found["runs"]] == [1, 2, None]
    assert first["valid_likelihood"] >= second["valid_likelihood"]
    assert (last["settings"], last["status"]) == ({"learning_rate": 1e6}, "diverged")
    assert (found["winner"], found["log_z"]) == (first["settings"], first["log_z"])
    for path in found["model"], first["run"]:
        assert logz.load_model(path).exact_log_z() == pytest.approx(found["log_z"])

    status, out, _ = command(line)
    assert status == 0
    assert out.splitlines()[1].endswith("best") and out.splitlines()[3].endswith("diverged")
    assert found["verdict"] in out
    assert answer("report all")["log_z"] == found["log_z"]
    assert Path("all/report.html").exists()

    lost = answer(f"sweep data.npz {QUICK} --learning-rate 1e6 --seed 0 --out all")
    assert (lost["log_z"], lost["model"], lost["winner"]) == (None, None, None)
    assert lost["warnings"][0].startswith("no-winner")


def test_every_run_has_the_graph_and_the_folder_keeps_to_it(no_cluster):
    Path("pairs.csv").write_text("2,1\n3,8\n")
    Path("same.csv").write_text("8,3\n1,2\n")
    Path("other.csv").write_text("1,2\n")
    line = "sweep data.npz --model pairwise --updates 20 --sampler pcd --seed 0 1 --out all"
    found = answer(f"{line} --graph pairs.csv")
    for path in found["model"], *(each["run"] for each in found["runs"]):
        assert logz.load_model(path).pairs.tolist() == [[0, 1], [2, 7]]
    assert answer(f"{line} --graph same.csv") == found
    assert "the graph was 2 × 2" in refusal(f"{line} --graph other.csv")
    assert "is now absent" in refusal(line)


def test_the_report_of_a_run():
    shutil.copy(Path(__file__).parents[1] / "data" / "five-modes.nc", "example.nc")
    Path("example.html").write_text("precious")
    assert "example.html already exists" in refusal("report example.nc")
    found = answer("report example.nc --overwrite")
    assert found["log_z"] == logz.open_run("example.nc").best_log_z.item()
    page = Path(found["out"]).read_text(encoding="utf-8")
    assert "<html" in page
    Path("example.html").write_text(page[:200], encoding="utf-8", newline="")
    assert answer("report example.nc") == found  # as in Python, an earlier report is replaced
    assert "</html>" in Path("example.html").read_text(encoding="utf-8")


def test_the_report_of_a_filtered_log():
    betas = np.linspace(1, 0, 6)
    long_table(gaussian_energies(np.random.default_rng(0), betas, 200), betas).to_csv("log.csv")
    filtered = answer("filter log.csv --out log.nc")
    assert answer("report log.nc --out pages/log.html")["log_z"] == filtered["log_z"]
    assert "hottest" in Path("pages/log.html").read_text(encoding="utf-8")
