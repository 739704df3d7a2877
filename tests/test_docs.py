"""The manual's commands and Python run, page by page and in order, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
import torch
import uvicorn

import glassformer as gf
from support.training_files import write_file

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("src/**/builtin/*/README.md"))]
HUB_NAME = re.compile(r"(google[-\w]*|openai-community|HuggingFaceTB)/")


def examples(page):
    return re.findall(r"(?ms)^```(sh|console|python)\n(.*?)^```$", page.read_text(encoding="utf-8"))


def with_examples():
    for page in PAGES:
        if code := "".join(code for _, code in examples(page)):
            marks = [pytest.mark.real, pytest.mark.small] if HUB_NAME.search(code) else []
            yield pytest.param(page, id="/".join(page.parts[-2:]), marks=marks)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The files that a reader is taken to have. Training takes two steps, and the server does not stay."""
    monkeypatch.chdir(tmp_path)
    for task, name in (("lm", "poems.txt"), ("lm", "corpus.txt"), ("translate", "pairs.tsv"), ("classify", "test.csv")):
        write_file(task, tmp_path, records=60).rename(name)
    write_file("chat", tmp_path, records=24).rename("examples.json")
    write_file("prefer", tmp_path, records=24).rename("pairs.json")
    book = openpyxl.Workbook()
    for line in write_file("classify", tmp_path, records=24).read_text(encoding="utf-8").splitlines():
        book.active.append(line.split("\t"))
    book.save("reviews.xlsx")
    train, brief = gf.train, {"steps": 2, "minutes": None, "overwrite": True}
    monkeypatch.setattr(gf, "train", lambda *given, **options: train(*given, **options | brief))
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_: None)


def run_line(run, line):
    words = shlex.split(line, comments=True)
    words += ["--steps=2"] * ("train" in words) + ["--steps=1", "--seeds=1"] * (words[1] == "experiment")
    words += ["--port=0"] * (words[1] == "serve")
    if words[0] == "torchrun":
        subprocess.run([sys.executable, "-m", "torch.distributed.run", "--standalone", *words[1:]], check=True)
        return ""
    outcome = run(*words[1:])
    assert outcome.status == 0, f"{line}\n{outcome.err}"
    return outcome.out


@pytest.mark.parametrize("page", list(with_examples()))
def test_a_pages_examples_run_and_print_what_it_shows(page, run, desk):
    names = {"gf": gf, "torch": torch}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        printed = ""
        for line in code.splitlines():
            if (command := line.removeprefix("$ ")).startswith(("glassformer ", "torchrun ")):
                printed = run_line(run, command)
            elif language == "console":
                assert line == "..." or line in printed
            else:  # these are run by CI itself, and by test_install.py
                assert line.startswith(("make ", "pip ", "python -m venv ", "source ", ".venv"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: "/".join(page.parts[-2:]))
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
