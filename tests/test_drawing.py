"""Pages and figures as files. test_page.py opens the pages."""

import re
from xml.etree import ElementTree

import matplotlib.image
import pytest
from matplotlib import font_manager

import glassformer as gf
from glassformer.explain import drawing
from support.browser import HOSTILE


@pytest.mark.parametrize("family", ["bert", "gpt2", "t5"])
@pytest.mark.parametrize("figure", ["lines", "heat"])
def test_a_figure_is_drawn_and_text_stays_text(run, tiny, tmp_path, family, figure):
    folder = tiny.usual(family)
    flags = ["-m", folder, "--figure", figure, *["--target", "$a^$ cat"] * (family == "t5")]
    assert run("explain", HOSTILE + " $^$", *flags, "-o", tmp_path / "a.SVG").status == 0
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.parse(tmp_path / "a.SVG").iter()}
    assert "path" in tags
    assert not tags & {"script", "img"}


def test_a_figure_follows_the_chosen_head_and_compares(tiny, tmp_path):
    trace, pictures = gf.load(tiny.usual("gpt2")).trace("The cat sat"), []
    for options in ({"head": 0}, {"head": 0}, {"head": 1}, {"head": 0, "compare": trace}):
        gf.draw(trace, tmp_path / "a.png", layer=0, figure="heat", **options)
        pictures.append(matplotlib.image.imread(tmp_path / "a.png")[100:])  # below the title
    assert (pictures[0] == pictures[1]).all()
    assert (pictures[0] != pictures[2]).any()
    assert pictures[3].shape[1] > 1.9 * pictures[0].shape[1]


def test_with_no_chinese_font_a_message_names_one(run, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    outcome = run("explain", "我把苹果", "-m", tiny.usual("bert"), "-o", tmp_path / "a.png")
    assert (outcome.status, "Noto Sans CJK" in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_too_large_a_page_names_the_flag_that_narrows_it(run, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_PAGE_BYTES", 8000)
    monkeypatch.setattr(drawing, "MOST_FRAME_BYTES", 8000)
    command = ["explain", "我把苹果放在桌子上", "-m", tiny.usual("bert"), "-o", tmp_path / "a.html", "--recorded"]
    refused = run(*command)
    assert (refused.status, "--keep" in refused.err, list(tmp_path.iterdir())) == (2, True, [])
    assert run(*command, "--keep", "*.weights").status == 0
    assert str(tiny.usual("bert").parent) not in (tmp_path / "a.html").read_text(encoding="utf-8")
    shown = gf.load(tiny.usual("bert")).trace(HOSTILE)._repr_html_()
    assert "keep" in shown
    assert "<img" not in shown


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-o", "a.pdf"], ".html, .svg, .png"),
        (["-o", "no/a.html"], "Cannot write"),
        (["-o", "a.html", "--json"], "not both"),
        (["--compare", "a"], "-o"),
        (["-o", "a.html", "--language", "zh"], "reader chooses"),
        (["-o", "a.png", "--language", "fr"], "en, zh"),
        (["-o", "a.png", "--figure", "pie"], "lines, heat"),
        (["-o", "a.html", "--keep", "*.q"], "no weights"),
        (["-o", "a.html", "--keep", "*.0.*", "--layer", 1], "layer 1"),
    ],
)
def test_a_mistake_writes_nothing(run, tiny, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    outcome = run("explain", "The cat", "-m", tiny.usual("gpt2"), *flags)
    assert (outcome.status, words in outcome.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_model_of_another_kind_and_size_can_be_compared(tiny, tmp_path):
    first, other = gf.load(tiny.usual("llama")).trace("a cat"), gf.load(tiny.usual("bert")).trace("a cat", keep="*.0.*")
    gf.draw(first, tmp_path / "a.svg", layer=1, head=3, compare=other)
    assert "encoder attention, layer 0" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def lettering(path):
    return re.findall("<!-- (.*) -->", path.read_text(encoding="utf-8"))


def test_a_figure_has_whole_words_in_the_texts_language(run, tmp_path):
    def drawn(*flags):
        assert (
            run("explain", "我把苹果放在桌子上", "-m", "reader", "--layer", 1, "--head", 2, "-o", path, *flags).status
            == 0
        )
        return lettering(path)

    path, weights = tmp_path / "a.svg", gf.load("reader").trace("我把苹果放在桌子上")["encoder.1.self.weights"][2]
    words = drawn("--word", "苹果")
    assert "编码器注意力，第 1 层第 2 头" in words
    assert words[words.index("放在", words.index("桌子")) + 1] == f"{weights[3:5, 7:9].sum() / 2:.2f}"
    assert {"桌", "子", "encoder attention, layer 1, head 2"} <= {*drawn("--tokens", "--language", "en")}
    assert {"桌", "子", "苹果", "查询"} <= {*drawn("--word", "桌", "--figure", "heat")}
    gf.draw(gf.load("poet").lens("床前"), path)
    assert "第 0 层" in lettering(path)


def test_a_notebook_that_drops_the_frame_keeps_a_hint(tiny):
    shown = gf.load(tiny.usual("gpt2")).trace("cat")._repr_html_()
    assert "Trust Notebook" in shown.rpartition("</iframe>")[2]
