"""Check that logz installs and runs outside its checkout.

    python benchmarks/installs.py [wheel] [git] [oldest] [--inherit | --no-torch]

Each case installs the last commit in a new environment, and runs `logz demo` on one thread with no
compiled kernels yet. It then trains, stores and scores a model of each family. `oldest` installs
the wheel with the lowest version of each dependency that pyproject.toml allows, those of the extras
included, and runs some test files too; those versions have wheels for Python 3.11 and 3.12.

On Linux, PyPI's PyTorch brings gigabytes of CUDA. To avoid them, run this with `--inherit` and a
Python that has a CPU build of the lowest release. Each environment then sees that one's packages.
`--no-torch` leaves PyTorch out, and the tests of devices and energies then skip.
"""

import argparse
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
TESTS += ("alignments", "locks", "mutations", "plots")  # of Biopython, cyvcf2, filelock, matplotlib
TESTS += ("dbm", "pairwise", "format_1", "format_2", "format_3")
TESTS += ("device", "energy_estimates", "energy_input", "hooks", "plugging_in")  # of PyTorch
TESTS += ("rbm_estimator",)  # of scikit-learn
EXTRAS = ("sweep", "sklearn", "vcf", "torch")
FAMILIES = ("rbm", "pairwise", "dbm")
LEFT_OUT = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "NUMBA_CACHE_DIR", "LOGZ_DATA")


def run(folder, *words):
    """Run a command and return its output; show that only if it fails."""
    env = {name: value for name, value in os.environ.items() if name not in LEFT_OUT}
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"Failed: {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


def oldest(source, torch):
    """Pin each dependency, and those of the `EXTRAS`, to its lower bound."""
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    names = [name for name in EXTRAS if torch or name != "torch"]
    bounded = project["dependencies"] + [each for name in names for each in extras[name]]
    return [each.partition(",")[0].replace(">=", "==") for each in bounded]


def check(case, folder, inherit, torch):
    """Return a row of the table."""
    source, scripts = folder / "source", folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    venv.create(folder / "venv", system_site_packages=inherit, with_pip=True)
    python = scripts / "python"
    if case == "git":
        wanted = [f"git+{ROOT.as_uri()}"]
    else:
        run(folder, "git", "clone", "--quiet", ROOT, source)
        run(folder, python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", source)
        wanted = list(folder.glob("dist/*.whl"))
    if case == "oldest":
        wanted += [*oldest(source, torch), "hypothesis", "pytest", *["tensorboard"] * torch]
    run(folder, python, "-m", "pip", "install", "--no-compile", *wanted)

    package = Path(run(folder, python, "-c", "import logz; print(logz.__path__[0])").strip())
    assert package.is_relative_to(folder / "venv"), package
    assert (package / "py.typed").exists(), "py.typed was not installed"
    before = os.times()
    demo = json.loads(run(folder, scripts / "logz", "demo", "--threads", "1", "--json"))
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    for last in demo["checkpoints"][-1], demo["pairwise"][-1]:
        assert abs(last["log_z"] - last["exact_log_z"]) < 0.1, demo
    assert (folder / "logz-demo.png").exists()
    # The demo stores nothing, and netCDF4 and h5py each bring their own HDF5.
    (folder / "rows.csv").write_text("0,1,1\n1,0,1\n1,1,0\n")
    for family in FAMILIES:
        flags = ["--model", family, "--updates", "10", *["--hidden", "2"] * (family != "pairwise")]
        run(folder, scripts / "logz", "train", "rows.csv", *flags, "--out", family)
        run(folder, scripts / "logz", "score", family, "rows.csv", "--out", f"{family}.csv")

    tests = ""
    if case == "oldest":  # `pytest`, unlike `python -m pytest`, imports the installed package
        files = [f"tests/test_{name}.py" for name in TESTS]
        # Old libraries use what their own newer dependencies deprecate.
        quiet = ["--override-ini=filterwarnings=error::UserWarning"]
        quiet += ["-W", "ignore::pyparsing.warnings.PyparsingDeprecationWarning"]
        tests = run(source, scripts / "pytest", "-q", "--tb=short", *quiet, *files).splitlines()[-1]
    return f"| {case} | {demo['rmse']:.4f} | {seconds:.0f} | {tests.partition(' in ')[0]} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--inherit", action="store_true")
    parser.add_argument("--no-torch", dest="torch", action="store_false")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        sys.exit(f"There is no case {unknown.pop()}; choose from {', '.join(CASES)}.")
    print("| install | demo's RMSE, nats | demo's CPU seconds, cold | tests |\n|---|--:|--:|---|")
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            print(check(case, Path(folder).resolve(), options.inherit, options.torch), flush=True)


if __name__ == "__main__":
    main()
