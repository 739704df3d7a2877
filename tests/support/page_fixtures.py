"""A browser and two servers, which the page's tests share."""

import pytest

import glassformer as gf
from glassformer.lessons.course import open_models
from support.browser import chromium, serving
from support.tiny import edit_weights


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def explored(tiny):
    tags = dict(enumerate(["O", "B-PER", "I-PER"]))
    folders = {
        "encoder": tiny.usual("bert"),
        "decoder": tiny.usual("llama"),
        "encoder-decoder": tiny.build("t5", generation={"max_new_tokens": 5, "min_new_tokens": 5}),
        "labels": tiny.build("bert", "ForSequenceClassification"),
        "indifferent": tiny.build("bert", "ForSequenceClassification"),
        "tags": tiny.build("bert", "ForTokenClassification", id2label=tags),
        "vectors": tiny.build("bert", "Model"),
    }
    edit_weights(folders["indifferent"], lambda own: own | {"classifier.weight": own["classifier.weight"] / 1e4})
    return {name: gf.load(folder) for name, folder in folders.items()}


@pytest.fixture(scope="module")
def explorer(explored):
    """The address of a server with those tiny models."""
    with serving(explored) as address:
        yield address


@pytest.fixture(scope="module")
def live_course():
    """The address of the lessons, on a server with the built-in models."""
    with serving(open_models([], "cpu")) as address:
        yield f"{address}lessons"
