"""Warnings and errors have codes for programs, and are still the strings and classes they were."""

import json
import pickle
import re

import numpy as np
import pytest
from test_docs import ROOT

import logz
from logz.diagnostics import Code


def test_a_warning_is_a_string_with_a_code():
    tracker = logz.Tracker(np.eye(4))
    tracker.update(logz.RBM(np.full((4, 2), 1e6), np.zeros(4), np.zeros(2)))
    (warning,) = tracker.estimate().warnings
    assert warning.code == "diverged"
    assert warning == f"diverged: {warning.message}" == json.loads(json.dumps(warning))
    assert pickle.loads(pickle.dumps(warning)).code == "diverged"


def test_an_error_is_an_input_error_with_a_code(tmp_path):
    np.savez(tmp_path / "a.npz", train=np.eye(3), test=np.eye(3))
    for name, code in ("a.npz", "missing-split"), ("none.npz", "bad-input"):
        with pytest.raises(logz.InputError) as caught:
            logz.load_data(tmp_path / name, "valid")
        assert caught.value.code == code


def test_every_code_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    errors = {kind.code for kind in (logz.InputError, *logz.InputError.__subclasses__())}
    assert {*Code, *errors} - set(re.findall(r"`([\w-]+)`", text)) == set()
