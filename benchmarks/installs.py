"""Check that logz installs and runs outside its checkout.

    python benchmarks/installs.py [wheel] [git] [oldest]

Each case installs the last commit in a new environment, and runs `logz demo` on one thread with no
compiled kernels yet. `oldest` has the lowest version of each dependency that pyproject.toml allows,
and runs some test files too; those versions have wheels for Python 3.11 and 3.12.
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CASES = ("wheel", "git", "oldest")
TESTS = ("cli_filter", "cli_models", "cli_sweep", "data_formats", "models", "store", "tables")
LEFT_OUT = ("PYTHONPATH", "NUMBA_CACHE_DIR", "LOGZ_DATA")


def run(folder, *words):
    """Run a command and return its output; show that only if it fails."""
    env = {name: value for name, value in os.environ.items() if name not in LEFT_OUT}
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"Failed: {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


def oldest(source):
    """Pin each dependency, Dask included, to its lower bound."""
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    bounded = project["dependencies"] + project["optional-dependencies"]["sweep"]
    return [each.partition(",")[0].replace(">=", "==") for each in bounded]


def check(case, folder):
    """Return a row of the table."""
    source, scripts = folder / "source", folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    venv.create(folder / "venv", with_pip=True)
    python = scripts / "python"
    if case == "git":
        wanted = [f"git+{ROOT.as_uri()}"]
    else:
        run(folder, "git", "clone", "--quiet", ROOT, source)
        run(folder, python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", source)
        wanted = list(folder.glob("dist/*.whl"))
    if case == "oldest":
        wanted += [*oldest(source), "hypothesis", "pytest", "scikit-learn"]
    run(folder, python, "-m", "pip", "install", "--no-compile", *wanted)

    package = Path(run(folder, python, "-c", "import logz; print(logz.__path__[0])").strip())
    assert package.is_relative_to(folder / "venv"), package
    assert (package / "py.typed").exists(), "py.typed was not installed"
    before = os.times()
    demo = json.loads(run(folder, scripts / "logz", "demo", "--threads", "1", "--json"))
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    assert abs(demo["log_z"] - demo["exact_log_z"]) < 0.1, demo
    assert (folder / "logz-demo.png").exists()
    # The demo stores nothing, and netCDF4 and h5py each bring their own HDF5.
    (folder / "rows.csv").write_text("0,1,1\n1,0,1\n1,1,0\n")
    run(folder, scripts / "logz", "train", "rows.csv", "--updates", "10", "--out", "run")

    tests = ""
    if case == "oldest":  # `pytest`, unlike `python -m pytest`, imports the installed package
        files = [f"tests/test_{name}.py" for name in TESTS]
        # Old libraries use what their own newer dependencies deprecate.
        quiet = "--override-ini=filterwarnings=error::UserWarning"
        tests = run(source, scripts / "pytest", "-q", "--tb=short", quiet, *files).splitlines()[-1]
    return f"| {case} | {demo['rmse']:.4f} | {seconds:.0f} | {tests.partition(' in ')[0]} |"


def main():
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"There is no case {unknown.pop()}; choose from {', '.join(CASES)}.")
    print("| install | demo's RMSE, nats | demo's CPU seconds, cold | tests |\n|---|--:|--:|---|")
    for case in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            print(check(case, Path(folder).resolve()), flush=True)


if __name__ == "__main__":
    main()
