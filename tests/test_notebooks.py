"""The notebooks run from top to bottom. Only the worked examples are stored with outputs."""

import shutil
from pathlib import Path

import pytest

nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
# Run after each notebook, so that what its text claims stays true.
CLAIMS = {
    "1-filter-a-log": """
table = errors(checked)
assert (abs(table.error) < 4 * table.log_z_sd + 0.01).all(), table
assert errors(paper).error.min() < -1 and checked.innovation_spotcheck.max() > 4
""",
    "2-your-own-loop": """
assert best.step < latest.step < 6000
assert abs(latest.log_z - latest.model.exact_log_z()) < 4 * latest.sd
""",
    "3-a-run-and-a-sweep": """
assert result["rank"].count() == 4 and (result.status.sel(learning_rate=1e5) == "diverged").all()
""",
    "4-a-protein-family": """
assert {*zip(pairs.i[:8], pairs.j[:8])} == {*true_contacts}
assert scan.attrs["row"] == wild_type
assert scored.fitness.corr(scored.delta_log_likelihood, "spearman") > 0.7
assert truth.log_q(designs).mean() > truth.log_q(test).mean() + 3
""",
    "5-thermodynamics": """
assert abs(curve.heat_capacity.idxmax() - 0.44) < 0.02
assert frustrated.entropy[-1] > 10 > curve.entropy[-1]
""",
}
WITH_OUTPUTS = "4-a-protein-family", "5-thermodynamics"


def test_every_notebook_is_checked():
    assert [path.stem for path in NOTEBOOKS] == list(CLAIMS)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    stored = any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert stored == (path.stem in WITH_OUTPUTS)

    shutil.copytree(ROOT / "data", tmp_path / "data")
    (folder := tmp_path / "notebooks").mkdir()
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("TQDM_DISABLE", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    nbclient.execute(notebook, cwd=str(folder), timeout=900, startup_timeout=300)

    nbformat.write(notebook, tmp_path / path.name)  # to look at
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert not list(folder.iterdir())
