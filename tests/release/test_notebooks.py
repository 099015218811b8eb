"""Each notebook runs from a fresh kernel and draws plots, and is stored with clean outputs."""

import json
import re
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
pytest.importorskip("ipykernel")
pytest.importorskip("arch")

FOLDER = Path(__file__).parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def cells_of(notebook, kind):
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def outputs_of(notebook):
    return [output for cell in cells_of(notebook, "code") for output in cell.outputs]


def count_plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs_of(notebook))


def complaints_in(notebook):
    """Exceptions, and whatever went to stderr, as warnings do."""
    return [
        output
        for output in outputs_of(notebook)
        if output.output_type == "error" or output.get("name") == "stderr"
    ]


def test_there_are_notebooks():
    assert NOTEBOOKS


@each_notebook
def test_a_notebook_runs_and_plots(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)  # The kernel then shows figures inline.
    notebook = nbformat.read(path, as_version=4)
    stored_plots = count_plots(notebook)

    nbclient.execute(notebook, cwd=tmp_path, timeout=300)

    waits = r"(batchsim: .* so far.*\n)+"  # A slow machine is told that the work goes on.
    assert [x for x in complaints_in(notebook) if not re.fullmatch(waits, x.get("text", ""))] == []
    assert count_plots(notebook) == stored_plots > 0
    assert list(tmp_path.iterdir()) == []


@each_notebook
def test_a_notebook_is_stored_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in cells_of(notebook, "code")]
    assert counts == list(range(1, len(counts) + 1))
    assert complaints_in(notebook) == []

    texts = [
        output.get("text") or output["data"].get("text/plain") for output in outputs_of(notebook)
    ]
    assert not re.search(r"site-packages|ipykernel_\d|/home/|/tmp/|/Users/", json.dumps(texts))
    assert path.stat().st_size < 400_000


@each_notebook
def test_a_notebooks_links_lead_somewhere(path):
    cells = cells_of(nbformat.read(path, as_version=4), "markdown")
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)", "\n".join(cell.source for cell in cells))
    assert links
    assert [link for link in links if not (FOLDER / link).exists()] == []
