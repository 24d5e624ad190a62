"""What every command shares, and the demo."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_session import answer, command, parameters, refusal, splits

import logz
from logz.cli import demo
from logz.cli.main import COMMANDS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **splits())
    np.savez("model.npz", **parameters())


def test_help_imports_nothing_heavy():
    script = """
import contextlib, sys
from logz.cli.main import COMMANDS, main
for words in [], *([name] for name in COMMANDS):
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
heavy = {"numba", "filterpy", "xarray", "numpy", "matplotlib", "dask"} & sys.modules.keys()
sys.exit(", ".join(heavy) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("--json") >= len(COMMANDS)


def test_a_tiny_model_is_scored_without_the_compiler():
    script = """
import sys
from logz.cli.main import main
status = main(["score", "model.npz", "data.npz", "--out", "tiny.csv"])
sys.exit(status or ", ".join({"numba", "filterpy", "matplotlib"} & sys.modules.keys()) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "(exact)" in done.stdout


@pytest.mark.parametrize("own", [True, False])
def test_only_a_process_of_its_own_is_kept_from_dask(own):
    logz.save_model(logz.load_model("model.npz"), "model.nc")
    script = """
import gc, sys
from logz.cli.main import main
main(["convert", "model.nc", "copy.nc"])
print("dask" not in sys.modules, gc.get_freeze_count() > 0, gc.isenabled())
import dask
"""
    words = [sys.executable, "-c", script, *["convert", "model.nc", "copy.nc"] * own]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.stdout.split()[-3:] == [str(own), str(own), "True"], done.stderr
    assert done.returncode == 0, done.stderr


def test_it_runs_as_a_module_on_an_ascii_terminal():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    words = [sys.executable, "-m", "logz", "train", "--help"]
    done = subprocess.run(words, capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--learning-rate" in done.stdout


def test_version():
    assert command("--version") == (0, f"logz {logz.__version__}\n", "")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "give a command"),
        ("trian", "invalid choice"),
        ("train data.npz", "--out"),
        ("train data.npz --out run --hid 3", "unknown arguments: --hid 3. See `logz train --help`"),
        ("train data.npz --out run --hidden 2.5", "'2.5' is not a whole number"),
        ("train data.npz --out run --sampler gibbs", "not one of apt, pt"),
        ("train data.npz --out run --hidden 0", "--hidden must be a whole number"),
        ("train data.npz --out run --updates -1", "--updates must be"),
        ("train data.npz --out run --learning-rate nan", "--learning-rate must be"),
        ("train data.npz --out run --rungs 9 --max-rungs 5", "--rungs is 9, above --max-rungs"),
        ("train data.npz --out run --threads 0", "--threads must be"),
        ("train data.npz --out run --hidden 1000000000", "GiB"),
        ("train data.npz --out run --split train --updates 9 --patience 2", "Give --valid"),
        ("train data.npz --out data.npz", "is a file"),
        ("train absent.npz --out run", "absent.npz"),
        ("train . --out run", "Cannot read ."),
        ("filter absent.csv", "absent.csv"),
        ("filter data.npz", "--columns"),
        ("evaluate data.npz", "data.npz"),
        ("evaluate model.npz --budget 5", "--budget must be"),
        ("evaluate model.npz --step 5", "Leave out --step"),
        ("evaluate model.npz --threshold 5", "--data"),
        ("sample model.npz --out samples.npy --count 0", "--count must be"),
        ("sample model.npz --out samples.xls", "must end in .npy"),
        ("sample model.npz --out model.npz --overwrite", "is an input"),
        ("sample model.npz --out data.npz/samples.npy", "Cannot write"),
        ("sample model.npz --out .", "is a folder"),
        ("sample model.npz --out samples.png --shape 3x3", "--shape is 3 × 3"),
        ("sample model.npz --out samples.png --shape 8", "not a height and a width"),
        ("report absent", "absent does not exist"),
        ("report data.npz", "data.npz"),
        ("report .", "run"),
        ("sweep data.npz --out all --hidden 2,x", "'x' is not a whole number"),
        ("sweep data.npz --out all --hidden 2 0", "--hidden must be"),
        ("sweep data.npz --out all --seed 0 0", "repeats a value"),
        ("sweep data.npz --out all --workers 0", "--workers must be"),
        ("sweep data.npz --out all --split train", "Give --valid"),
    ],
)
def test_bad_input_gets_one_plain_line_and_writes_nothing(line, words):
    assert words in refusal(line)
    assert sorted(os.listdir()) == ["data.npz", "model.npz"]


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (MemoryError(), "not enough memory"),
        (logz.StoreError("The disk is full."), "The disk is full."),
        (PermissionError(13, "Permission denied", "model.npz"), "model.npz: Permission denied"),
    ],
)
def test_failures_of_the_machine_get_one_line_too(monkeypatch, error, words):
    def fail(*arguments, **options):
        raise error

    monkeypatch.setattr(logz, "estimate_log_z", fail)
    assert words in refusal("evaluate model.npz")


def test_the_demo_tracks_exact_log_z_and_replaces_only_its_own_plot(monkeypatch):
    monkeypatch.setitem(demo._SETTINGS, "updates", 200)
    monkeypatch.setitem(demo._PAIRWISE_SETTINGS, "updates", 200)
    monkeypatch.setattr(demo, "_WIDE_EVERY", 200)
    plot = Path("logz-demo.png")
    plot.write_bytes(b"someone's picture")
    assert "--overwrite" in refusal("demo")
    assert plot.read_bytes() == b"someone's picture"

    found = answer("demo --overwrite")
    assert plot.read_bytes().startswith(b"\x89PNG")
    assert [each["step"] for each in found["checkpoints"]] == [0, 200]
    assert 0 < abs(found["log_z"] - found["exact_log_z"]) < 0.1
    for last in found["wide"][-1], found["pairwise"][-1]:
        assert last["step"] == 200
        assert 0 < abs(last["log_z"] - last["exact_log_z"]) < 4 * last["log_z_sd"] < 1
    status, out, _ = command("demo")
    assert status == 0
    assert f"{found['exact_log_z']:.4f}" in out
    assert f"{found['pairwise'][-1]['exact_log_z']:.4f}" in out


def test_a_file_of_weights_is_an_input_too():
    np.savetxt("weights.csv", np.ones(60))
    line = "evaluate model.npz --data data.npz --row-weights weights.csv --out weights.csv"
    assert "is an input" in refusal(f"{line} --overwrite")


def test_the_family_is_named_by_its_flag():
    assert "--model NAME" in command("train --help").out
    assert "--model must be one of 'rbm'" in refusal("train data.npz --model potts --out run")
