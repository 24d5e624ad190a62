"""A deterministic writer for the store's tests."""

import numpy as np
import xarray as xr

from logz.io.store import RunWriter, join

STEPS = 10


def segment(index, chains=3):
    rng = np.random.default_rng(index)
    steps = np.arange(index * STEPS, (index + 1) * STEPS)
    ratios = rng.normal(size=(STEPS, 2 + min(index, 6) // 2, chains)).astype("float32")
    variables = {
        "log_z": ("step", rng.normal(size=STEPS), {"long_name": "log Z"}),
        "ratio": (("step", "rung", "chain"), ratios, {"long_name": "log ratio"}),
        "rungs": ("step", np.full(STEPS, ratios.shape[1], "int32"), {"long_name": "rungs"}),
        "step": ("step", steps, {"long_name": "update"}),
    }
    if index % 3 == 1:
        variables["late"] = ("step", rng.normal(size=STEPS), {"long_name": "sometimes absent"})
    if index % 2:
        variables["valid"] = ("eval_step", rng.normal(size=2), {"long_name": "likelihood"})
        variables["eval_step"] = ("eval_step", steps[::5], {"long_name": "update"})
    return xr.Dataset(variables)


def summary(count):
    variables = {
        "weights": (("visible", "hidden"), np.full((3, 2), count, "f4"), {"long_name": "weights"}),
        "commits": ((), count, {"long_name": "commits"}),
    }
    return xr.Dataset(variables, attrs={"sampler": "β-apt", "rate": 0.01, "updates": count * STEPS})


def write(folder, count, finish=True, finish_every=None):
    with RunWriter(folder, resume=True) as writer:
        for index in range(writer.state["count"] if writer.state else 0, count):
            writer.commit(segment(index), summary(index + 1), {"count": index + 1})
            if finish_every and (index + 1) % finish_every == 0:
                writer.finish(summary(index + 1))
        if finish:
            writer.finish(summary(count))
    return folder


def assert_holds(run, count, status=None, log_only=False):
    expected = join(map(segment, range(count)), summary(count))
    expected.attrs["status"] = status or run.attrs["status"]
    if log_only:
        assert run.attrs["status"] == expected.attrs["status"]
        run, expected = (x.drop_vars(summary(0), errors="ignore") for x in (run, expected))
        expected.attrs = run.attrs
    xr.testing.assert_identical(run, expected)
    assert run.dtypes == expected.dtypes
