"""The examples run from top to bottom, and give what their words promise."""

import subprocess
import sys
from ast import literal_eval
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


@pytest.mark.real
@pytest.mark.small
def test_finding_a_circuit(tmp_path):
    induction, copying, lens, by_layer, by_head, movers, agreement = values_of("find-a-circuit", tmp_path)
    assert {(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)} <= {*literal_eval(induction["text/plain"])}
    whole, without, control = literal_eval(copying["text/plain"]).values()
    assert min(whole, control) > -1 > -5 > without
    assert all("<table>" in drawn["text/html"] for drawn in (lens, by_layer, by_head))
    assert literal_eval(movers["text/plain"]) == [(8, 10), (7, 3), (7, 9)]
    assert float(agreement["text/plain"]) > 0.9


def test_the_plain_loop_learns_the_times_table_and_answers():
    script, questions = EXAMPLES / "plain_loop.py", "七乘八是多少？\n三乘四是多少？\n"
    command = [sys.executable, "-X", "utf8", script]
    printed = subprocess.run(command, input=questions, capture_output=True, encoding="utf-8", check=True).stdout
    assert printed.endswith("五十六\n十二\n")
    assert len(script.read_text(encoding="utf-8").splitlines()) <= 80
