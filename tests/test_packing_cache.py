"""int8 weights are kept on disk, and whatever happens to that copy, the answer is the same."""

import errno
import json
import random
import zipfile

import pytest
import torch
from huggingface_hub import constants

import glassformer as gf
from glassformer.engines.cpu import engine, packing, packing_cache


@pytest.fixture
def packed_parts(tmp_path, monkeypatch):
    """The parts that had to be packed afresh."""
    parts, assemble = [], engine.assemble
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path)
    monkeypatch.setattr(packing_cache, "LEAST_BYTES", 0)
    monkeypatch.setattr(engine, "assemble", lambda *given: parts.append(given[1]) or assemble(*given))
    return parts


def logits(folder):
    model = gf.load(folder, precision="int8")
    return model.logits("the cat", target="a dog" if model.kind == "encoder-decoder" else None)


@pytest.mark.parametrize("family", ["llama", "bert", "t5"])
def test_the_second_load_packs_nothing_and_gives_the_same_bits(tiny, packed_parts, family):
    first = logits(tiny.usual(family))
    packed_parts.clear()
    assert (torch.equal(logits(tiny.usual(family)), first), packed_parts) == (True, [])


def test_a_model_saved_over_another_does_not_get_its_weights(tiny, packed_parts):
    folder, other = tiny.copy("gpt2"), tiny.build("gpt2", seed=1)
    before = logits(folder)
    gf.load(other).save(folder)
    assert torch.equal(logits(folder), logits(other))
    assert not torch.equal(logits(folder), before)


def test_damage_anywhere_only_costs_packing_again(tiny, packed_parts, tmp_path):
    whole, draw = logits(tiny.usual("llama")), random.Random(0)
    for _ in range(40):
        content = (path := draw.choice(sorted(tmp_path.rglob("*.zip")))).read_bytes()
        at = draw.choice([draw.randrange(len(content)), len(content) - draw.randint(1, 300)])
        path.write_bytes(content[:at] + draw.choice([b"", bytes([content[at] ^ 1]) + content[at + 1 :]]))
        assert torch.equal(logits(tiny.usual("llama")), whole)
    assert len(packed_parts) > 20


def test_a_full_disk_leaves_no_file(tiny, packed_parts, tmp_path, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(zipfile.ZipFile, "writestr", full)
    assert logits(tiny.usual("llama")).isfinite().all()
    assert ("No space left" in caplog.text, list(tmp_path.rglob("*.zip"))) == (True, [])


def test_info_gives_the_size_and_clears_it(tiny, packed_parts, tmp_path, run):
    gf.load(tiny.usual("bert"), precision="int8").embed("Hi")
    (file,) = tmp_path.rglob("*.zip")
    assert json.loads(run("info", "--json").out)["int8_cache"] == {
        "folder": str(file.parent),
        "bytes": file.stat().st_size,
    }
    assert "glassformer info --clear-cache" in run("info").out
    assert json.loads(run("info", "--clear-cache", "--json").out)["int8_cache"]["bytes"] == 0
    assert not file.exists()


def test_each_precision_has_its_own_copy_and_long_packing_says_so(tiny, packed_parts, monkeypatch, caplog):
    monkeypatch.setattr(packing, "LONG_WEIGHTS", 1)
    with caplog.at_level("INFO"):
        answers = [gf.load(tiny.usual("llama"), precision=one).embed("Hi") for one in ("int4", "int8") * 2]
    assert [torch.equal(answers[0], other) for other in answers] == [True, False, True, False]
    assert len(packed_parts) == caplog.text.count("Rounding") == 2
