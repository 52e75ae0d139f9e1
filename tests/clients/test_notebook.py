import nbclient
import nbformat
from conftest import CHECKOUT


def test_notebook_shows_a_table_and_a_figure(url, monkeypatch):
    monkeypatch.setenv("TINE_URL", url)
    notebook = nbformat.read(CHECKOUT / "docs/pauses.ipynb", as_version=4)
    nbclient.execute(notebook)
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", [])]
    assert "Root Scan" in shown[0]["text/html"]
    assert "Root Scan" in shown[1]["image/svg+xml"]
