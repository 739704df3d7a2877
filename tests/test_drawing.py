"""Pages and figures as files. test_page.py opens the pages."""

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
    command = ["explain", "我把苹果放在桌子上", "-m", tiny.usual("bert"), "-o", tmp_path / "a.html"]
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
