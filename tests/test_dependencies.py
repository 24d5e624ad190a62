"""What the package imports is what it declares."""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
IMPORT = re.compile(r"^ *(?:import (\w+)[\w.]*(?: as \w+)?$|from (\w+)[\w.]* import )", re.M)
DISTRIBUTIONS = {"Bio": "biopython", "distributed": "dask", "sklearn": "scikit-learn"}


def test_every_import_is_declared_with_a_lowest_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    for_users = extras.keys() - {"test", "lint", "peers"}
    wanted = project["dependencies"] + [each for name in for_users for each in extras[name]]
    declared = {re.match(r"[\w-]+", each)[0] for each in wanted if ">=" in each}
    sources = (path.read_text(encoding="utf-8") for path in ROOT.glob("logz/**/*.py"))
    imported = {"".join(found) for text in sources for found in IMPORT.findall(text)}
    others = imported - sys.stdlib_module_names - {"logz"}
    assert "numpy" in others
    assert {DISTRIBUTIONS.get(name, name) for name in others} <= declared
