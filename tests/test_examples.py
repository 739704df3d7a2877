"""The notebooks run from top to bottom, and give what their words promise."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parent.parent / "examples"


def values_of(name, folder):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [output.data for output in outputs if output.output_type == "execute_result"]


@pytest.mark.real
@pytest.mark.small
def test_looking_inside(tmp_path):
    likeliest, trace, *_ = values_of("look-inside", tmp_path)
    assert "token=' the', probability=0.45" in likeliest["text/plain"]
    assert trace["text/html"].startswith("<iframe")


def test_training_a_translator(tmp_path):
    _, translation, trace = values_of("train-a-translator", tmp_path)
    assert translation["text/plain"] == "'We drew three rabbits yesterday'"
    assert trace["text/html"].startswith("<iframe")


def test_building_a_transformer(tmp_path):
    _, *scores = values_of("build-a-transformer", tmp_path)
    with_positions, without = (float(score["text/plain"]) for score in scores)
    assert with_positions > 0.99 > 0.5 > without
