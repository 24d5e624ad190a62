"""logz train."""

import json
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from cli_session import QUICK, answer, command, log_q, parameters, refusal, splits, true_log_z

import logz
from logz.cli.main import parse
from logz.cli.options import given_settings, read_splits
from logz.cli.wording import flag
from logz.settings import Settings

ROWS = splits()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **ROWS)


def parsed(flags):
    return parse(shlex.split(f"train {flags} --out run"))


def test_the_json_describes_the_recommended_model():
    found = answer(f"train data.npz {QUICK} --out run")
    model = logz.load_model(found["model"])
    arrays = [each.astype(float) for each in (model.weights, model.visible_bias, model.hidden_bias)]
    assert found["log_z"] == pytest.approx(true_log_z(*arrays), abs=1e-6)
    for split in "valid", "test":
        values = log_q(ROWS[split], *arrays) - true_log_z(*arrays)
        error = values.std(ddof=1) / len(values) ** 0.5
        wanted = {"mean": values.mean(), "log_z_sd": found["log_z_sd"], "sample_sd": error}
        assert found["likelihood"][split] == pytest.approx(wanted, abs=1e-6)
    assert (found["updates"], found["settings"]["n_hidden"], found["warnings"]) == (60, 4, [])


def test_resuming_keeps_the_runs_own_settings():
    status, out, _ = command(f"train data.npz {QUICK} --no-centering --seed 3 --out run")
    assert status == 0
    assert "log Z = " in out and "sd from the rows" in out
    before = Path("run/run.nc").read_bytes()
    assert "--resume" in refusal(f"train data.npz {QUICK} --out run")
    assert "--hidden was 4, and is now 5" in refusal("train data.npz --out run --resume --hidden 5")
    assert Path("run/run.nc").read_bytes() == before

    found = answer("train data.npz --out run --resume --updates 90")
    assert found["updates"] == 90
    assert (found["settings"]["seed"], found["settings"]["centering"]) == (3, False)


def test_an_untracked_run_from_a_given_model():
    start = parameters(hidden=3)
    np.savez("start.npz", **start)
    flags = "--init start.npz --tracking none --updates 5 --learning-rate 0 --sampler pcd"
    found = answer(f"train data.npz {flags} --out run")
    assert (found["log_z"], found["log_z_sd"], found["likelihood"]) == (None, None, {})
    np.testing.assert_allclose(logz.load_model("run").weights, start["weights"], rtol=1e-6)
    assert "logz evaluate" in command("train data.npz --resume --out run").out


def test_a_diverged_run_says_so():
    status, out, err = command(f"train data.npz {QUICK} --learning-rate 1e6 --out run --json")
    assert status == 0
    assert json.loads(out)["stopped"] == "diverged"
    assert json.loads(out)["warnings"][0].startswith("diverged")
    assert "logz: warning: diverged" in err


def test_every_setting_has_a_flag_and_only_those_given_are_passed_on():
    assert given_settings(parsed("data.npz")) == {}
    for each in fields(Settings):
        if each.metadata["type"] is bool:
            ways = {flag(each.name): True, flag(f"no_{each.name}"): False}
        else:
            values = each.metadata["choices"] or [each.metadata["type"](7.5)]
            ways = {f"{flag(each.name)} {str(value).lower()}": value for value in values}
        for words, value in ways.items():
            assert given_settings(parsed(f"data.npz {words}")) == {each.name: value}


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("data.npz", ROWS),
        ("data.npz --split test", {"train": ROWS["test"]}),
        ("data.npz --valid lone.npy", ROWS | {"valid": ROWS["test"]}),
        ("data.npz --valid lone.npz", ROWS | {"valid": ROWS["test"]}),
        ("lone.npy --valid data.npz", {"train": ROWS["test"], "valid": ROWS["valid"]}),
        ("labels.csv --drop-column -1,-2", {"train": ROWS["valid"]}),
        (
            "lone.npy --test short.libsvm --index-base 1",
            {"train": ROWS["test"], "test": np.eye(8)[:2]},
        ),
        ("grey.npy --threshold 100", {"train": ROWS["test"]}),
    ],
)
def test_the_rows_of_each_role(flags, wanted):
    np.save("lone.npy", ROWS["test"])
    np.savez("lone.npz", x=ROWS["test"])
    np.save("grey.npy", 50 + 150 * ROWS["test"])
    np.savetxt("labels.csv", np.c_[ROWS["valid"], np.full((30, 2), 7)], "%d", ",")
    Path("short.libsvm").write_text("1 1:1\n-1 2:1\n")
    np.testing.assert_equal(read_splits(parsed(flags)), wanted)


def test_training_rows_are_never_taken_for_held_out_ones():
    np.savez("two.npz", train=ROWS["train"], test=ROWS["test"])
    assert "none for --valid" in refusal("train data.npz --valid two.npz --out run")


def test_the_flag_that_a_message_suggests_works():
    Path("votes.csv").write_text("a,b,c,my party\n1,-1,1,red\n-1,1,1,blue\n")
    suggestion = refusal("train votes.csv --out run").partition(" pass ")[2].rstrip(".")
    assert suggestion == "--drop-column 'my party'"
    status, _, err = command(f"train votes.csv {suggestion} {QUICK} --tracking none --out run")
    assert status == 0
    assert err.startswith("logz: note: votes.csv holds ±1 spins")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send these signals")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_saves_the_run_and_says_how_to_resume(number, status):
    line = f"train data.npz {QUICK} --tracking paper --updates 9999999 --checkpoint-every 50"
    with subprocess.Popen(
        [sys.executable, "-m", "logz", *line.split(), "--out", "my run"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        # A shell starts its background jobs, such as this suite, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not Path("my run/checkpoint.nc").exists():
                time.sleep(0.02)
            process.send_signal(number)
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, out) == (status, ""), err
    assert "Traceback" not in err
    updates = logz.open_run("my run").step.item(-1) + 10
    again = err.splitlines()[-1].partition("checkpoint: logz ")[2]
    assert answer(f"{again} --updates {updates}")["updates"] == updates
