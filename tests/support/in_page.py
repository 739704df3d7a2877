"""Asking the worker of a page that holds models, and comparing its answers with Python's."""

import json
import random
from base64 import b64decode
from contextlib import contextmanager

import numpy as np
import pytest

from glassformer.explain.page_model import carry
from glassformer.page.document import Parts, document
from glassformer.page.linking import link
from support.texts import AWKWARD, CORPUS

# Tensors travel as base64, and the rest as JSON: the driver's own encoding takes a hundred times as long.
ASK = """async (requests) => {
    const packed = (values) => btoa(Array.from(new Uint8Array(values.buffer), (x) => String.fromCharCode(x)).join(""));
    const replies = [];
    for (const [route, body] of JSON.parse(requests))
        replies.push(await inPage.askWorker(route, body).catch(({ code, message }) => ({ refused: code ?? message })));
    return JSON.stringify(replies, (_, value) => (ArrayBuffer.isView(value) ? packed(value) : value));
}"""
SCRAPS = ["😀", "👨‍👩‍👧‍👦", "👍🏽", "🇨🇳", "❤️", "Ｆｕｌｌ", "１２３", "！？，。", "（全角）"]
SCRAPS += ["𠮷", "龘", "𰻞", "㐀", "\U000e0041", "\ufffd", "\x00", "\x1c", "\u200b"]
SCRAPS += [" ", "  ", " " * 40, "\t", "\n", "\r\n", "\u3000", "\u00a0", "\u2028", "\ufeff", "\x85"]
SCRAPS += ["[MASK]", " [MASK]", "[mask]", "<|end|>", "<|start", "<0xE8>", "<mask>", "</script>", "$&", "\\", '"']
SCRAPS += ["é", "e\u0301", "ΟΔΟΣ", "İ", "ß", "Привет", "مرحبا", "नमस्ते", "こんにちは", "한국어"]
SCRAPS += ["½", "x" * 70, "don't", "3.14", "__proto__", "constructor"]


def varied_texts(count):
    chance, sentences = random.Random(0), [*CORPUS, *AWKWARD]

    def piece():
        if (share := chance.random()) < 0.45:
            return chance.choice(SCRAPS)
        if share < 0.55:
            return chr(chance.choice([chance.randrange(0x20, 0x250), chance.randrange(0x4E00, 0x9FFF)]))
        start = chance.randrange(len(sentence := chance.choice(sentences)))
        return sentence[start : start + chance.randrange(1, 25)]

    return ["".join(piece() for _ in range(chance.randrange(1, 7))) for _ in range(count)]


def write_page(path, models):
    """The explorer, with these models by name."""
    parts = Parts()
    carried = carry({name: model.origin for name, model in models.items()}, parts)
    path.write_text(document("explorer", models=carried, parts=parts), encoding="utf-8")
    return path


def _tensor(found):
    if found.keys() == {"shape", "values"}:
        return np.frombuffer(b64decode(found["values"]), "<f4").reshape(found["shape"])
    if found.keys() == {"shape", "data"}:  # as Python packs it
        top_bytes = np.frombuffer(b64decode(found["data"]), np.uint8).reshape(-1, 3)
        return np.pad(top_bytes, [(0, 0), (1, 0)]).view("<f4").reshape(found["shape"])
    return found


def plain(text):
    return json.loads(text, object_hook=_tensor)


class Worker:
    def __init__(self, page):
        self.page = page

    def ask_all(self, requests):
        return plain(self.page.evaluate(ASK, json.dumps(requests)))

    def ask(self, route, **body):
        return self.ask_all([(route, body)])[0]


@contextmanager
def worker_of(browser, path):
    page = browser.new_page()
    page.goto(path.as_uri())
    page.evaluate(f"() => void (window.inPage = {link('core/in-page.js')})")
    yield Worker(page)
    page.close()


def assert_alike(ours, theirs, where="the reply"):
    """The same in shape, words and whole numbers, and in other numbers to 1e-3."""
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), (where, ours)
        for key in theirs:
            assert_alike(ours[key], theirs[key], f"{where}.{key}")
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), (where, ours, theirs)
        for at, (own, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(own, other, f"{where}[{at}]")
    elif ".kept[" in where:  # among hundreds of tokens, the last digit decides whether one more is in the draw
        assert abs(ours - theirs) <= 1 + theirs // 500, where
    elif isinstance(theirs, np.ndarray):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3, strict=True, err_msg=where)
    else:
        assert ours == (pytest.approx(theirs, abs=1e-3) if isinstance(theirs, float) else theirs), (where, ours, theirs)
