"""Input past a limit of docs/limits.md, and a full disk. Each case runs under a cap that the system enforces."""

import json
import zipfile
from pathlib import Path

import openpyxl
import pytest

import glassformer as gf
from support.processes import in_another_process
from support.tiny import edit_json
from support.training_files import write_file

pytest.importorskip("resource")

CAPPED = """
import json, resource, glassformer as gf
from pathlib import Path
from glassformer.data.datasets import read_dataset
from glassformer.data.layout import Layout
from glassformer.data.text_files import read_text

def read(task, path):
    return list(read_dataset(task, Path(path), Layout()).records)

poet = gf.load("poet")
poet.predict("月")
resource.setrlimit(resource.{limit}, ({most}, {most}))
for code in {cases!r}:
    try:
        exec(code)
        print(json.dumps("done"))
    except gf.GlassformerError as error:
        print(json.dumps(str(error)))
"""


def check(cases, limit, most):
    """`cases` maps a line of code to words of its error."""
    outcomes = in_another_process(CAPPED.format(cases=list(cases), limit=limit, most=most)).stdout.splitlines()
    for (code, words), outcome in zip(cases.items(), outcomes, strict=True):
        assert words in json.loads(outcome), code


def sized(path, size, beginning=b""):
    """It takes no room on the disk."""
    with path.open("wb") as file:
        file.write(beginning)
        file.truncate(size)
    return str(path)


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return str(path)


def ods(path, gap):
    """Two records, then one more after so many blank rows and columns, then the blank rest that LibreOffice writes."""

    def row(*texts, times=1, skip=0):
        cells = [f'<table:table-cell table:number-columns-repeated="{skip}"/>'] * bool(skip)
        cells += [
            f'<table:table-cell office:value-type="string"><text:p>{x}</text:p></table:table-cell>' for x in texts
        ]
        return f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'

    rows = row("text", "label") + row("fine", "good") + row("poor", "bad") + row(times=gap, skip=1)
    rows += row("stray", skip=min(gap, 90)) + row(times=40_000, skip=1024)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="one">{rows}</table:table>')
    return str(path)


def test_files_past_a_limit_are_refused_in_little_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ1048576"] = "text", "stray"
    book.save(stray := str(tmp_path / "stray.xlsx"))
    with zipfile.ZipFile(bomb := str(tmp_path / "bomb.xlsx"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(sized(tmp_path / "zeros", 501 * 10**6), "xl/sharedStrings.xml")
    huge, lines = sized(tmp_path / "huge.csv", 10**11), b'{"text": "one more line"}\n' * 700_000
    files = {
        ("classify", huge): "limit of 500 MB",
        ("lm", huge): "limit of 500 MB",
        ("classify", stray): "stray cell",
        ("classify", ods(tmp_path / "far.ods", 10**6)): "stray cell",
        ("classify", ods(tmp_path / "near.ods", 1)): "done",
        ("entities", bomb): "unpacked, is past the limit",
        ("lm", sized(tmp_path / "line.jsonl", 10**11, lines)): "line 700001",
        ("classify", written(tmp_path / "deep.json", "[" * 10**6)): "recursion",
        ("chat", written(tmp_path / "deep.jsonl", '{"a":' * 10**5 + "1" + "}" * 10**5)): "recursion",
        ("classify", written(tmp_path / "wide.csv", ("a," * 10**5 + "a\n") * 3)): "columns",
        ("classify", written(tmp_path / "keys.jsonl", "".join(f'{{"k{n}": 1}}\n' for n in range(10**5)))): "columns",
    }
    cases = {f"read{file!r}": words for file, words in files.items()}
    check(cases | {"read_text(Path('/dev/zero'))": "limit of 500 MB"}, "RLIMIT_DATA", 3 * 10**9)


def test_sizes_past_a_limit_are_refused_in_little_memory(tiny, tmp_path):
    def loading(family, head=None, **changes):
        edit_json((folder := tiny.build(family, head) if head else tiny.copy(family)) / "config.json", **changes)
        return f"gf.load({str(folder)!r}).logits('a')"

    sized((folder := tiny.copy("gpt2")) / "tokenizer.json", 10**11)
    written((deep := tiny.copy("gpt2")) / "config.json", "[" * 10**6)
    training = f"gf.train('lm', {str(write_file('lm', tmp_path))!r}, {str(tmp_path / 'out')!r}, steps=1, spec=%r)"
    cases = {
        loading("llama", vocab_size=10**12): "do not fit",
        loading("llama", hidden_size=10**6): "do not fit",
        loading("llama", head_dim=10**12): "head_size",
        loading("llama", num_hidden_layers=10**9): "more layers",
        loading("marian", max_position_embeddings=10**12): "context",
        loading("marian", max_position_embeddings=1 << 24): "done",
        loading("t5", relative_attention_max_distance=10**12): "relative_distance",
        loading("bert", "ForTokenClassification", num_labels=10**12): "num_labels",
        f"gf.load({str(folder)!r})": "limit of 200 MB",
        f"gf.load({str(deep)!r})": "recursion",
        "poet.predict('月' * 10**7)": "limit is 1,000,000",
        "poet.predict('月' * 10**6)": "too long",
        "poet.generate('月', beams=10**6)": "beams",
        "poet.generate('月', max_tokens=10**12)": "160",
        f"gf.load({str(tiny.build('llama', max_position_embeddings=10**5))!r}).trace('a ' * 40_000)": "limit is 8",
        training % {"width": 1 << 20}: "weights; the limit",
        training % {"layers": 10**9}: "layers",
    }
    check(cases, "RLIMIT_DATA", 3 * 10**9)


def test_a_full_disk_loses_nothing_and_the_next_try_works(tiny, tmp_path):
    model, page, text = tiny.copy("gpt2"), written(tmp_path / "page.html", "mine"), write_file("lm", tmp_path)
    before = {path: path.read_bytes() for path in model.iterdir()}
    training = f"gf.train('lm', {str(text)!r}, {str(model)!r}, steps=2, overwrite=True, progress=False)"
    cases = {
        f"poet.save({str(model)!r})": "Cannot save",
        f"gf.draw(poet.trace('明月'), {page!r})": "Cannot write",
        training: "Cannot write",
    }
    check(cases, "RLIMIT_FSIZE", 50_000)
    assert {path: path.read_bytes() for path in before} == before
    assert (Path(page).read_text(encoding="utf-8"), list(tmp_path.glob(".*"))) == ("mine", [])
    assert eval(training).spec != gf.load(tiny.usual("gpt2")).spec
