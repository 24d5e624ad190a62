"""A run that was killed stands for its best model so far, and says which that is."""

import numpy as np
import pytest
from cli_session import answer, command, splits, true_log_z

import logz
from logz.models.rbm.training.updates import UpdateRule

ROWS = splits()["train"]
QUICK = {"n_hidden": 3, "batch_size": 8, "eval_every": 10, "rungs": 3, "chains": 4}
NAMES = "weights", "visible_bias", "hidden_bias"


def kill(out, after, **settings):
    """Train until the update after this many, and leave nothing but the last checkpoint."""
    apply, left = UpdateRule.apply, iter(range(after))

    def dying(*arguments):
        if next(left, None) is None:
            raise MemoryError
        apply(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(UpdateRule, "apply", dying)
        logz.train(ROWS, out=out, resume=True, **QUICK | settings)
    return logz.open_run(out)


def test_evaluate_and_sample_use_the_best_so_far(tmp_path):
    run = kill(tmp_path, 15, updates=100)  # long before update 1,000 would be saved
    found = answer(f"evaluate {tmp_path}")
    assert found["step"] == 10
    assert found["log_z"] == pytest.approx(true_log_z(*(run[name].values for name in NAMES)))
    for line in f"evaluate {tmp_path}", f"sample {tmp_path} --sweeps 1 --out {tmp_path}/s.npy":
        assert f"{run.attrs['best_model']} model of update 10." in command(line).err


def test_the_untrained_model_is_used_only_if_there_is_no_other(tmp_path):
    kill(tmp_path, 3, updates=100, checkpoint_every=4)
    with pytest.warns(UserWarning, match="untrained"):
        logz.load_model(tmp_path)
    run = kill(tmp_path, 9, updates=100, checkpoint_every=4)
    with pytest.warns(UserWarning, match="live model of update 8"):
        assert np.array_equal(logz.load_model(tmp_path).weights, run.final_weights)


def test_an_extended_run_is_not_taken_for_its_earlier_model(tmp_path):
    logz.train(ROWS, out=tmp_path, updates=10, checkpoint_every=10, **QUICK)
    run = kill(tmp_path, 25, updates=100)
    with pytest.warns(UserWarning, match="model of update 30"):
        model = logz.load_model(tmp_path)
    assert np.array_equal(model.weights, run.weights)
    assert not np.array_equal(model.weights, logz.load_model(tmp_path / "model.nc").weights)
