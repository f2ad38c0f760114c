import nbclient
import nbformat

from tests.support.commands import ROOT


def test_the_example_notebook_finds_the_shortcut_and_shows_html(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]
    found, report, predicted = (output["data"]["text/html"] for output in outputs if "text/html" in output["data"])
    assert "Likely shortcuts" in found and "probability_positive" in predicted
    assert "<table" in report and "group-refit" in report and ("sponsored" in report or "review&#34;" in report)
