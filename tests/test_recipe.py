"""The settings that follow from the data and the time."""

from types import SimpleNamespace

import pytest
import torch

import glassformer as gf
from glassformer.nn.planning import make_plan
from glassformer.training.loop.distributed import World
from glassformer.training.loop.hardware import matmul_type
from glassformer.training.loop.steps import Diverged, Tally, take_steps
from glassformer.training.loop.update import Outcome
from glassformer.training.options import Options
from glassformer.training.recipe import Budget, write_recipe

BERT = gf.Spec(
    vocabulary=21128, width=768, heads=12, encoder_layers=12, context=512, head="sentence-label", labels=("a", "b")
)
SLOW, FAST = 1.5e11, 7e11  # operations a second: two cores without bf16, and with it


def recipe_for(task, speed, **options):
    budget = Budget(task, Options(from_model="bert", **options), 1e6, speed, tokens_a_text=100)
    return write_recipe(budget, make_plan(BERT), weight_size=0.04, label_smoothing=0, characters_a_token=1)


@pytest.mark.parametrize(
    ("task", "speed", "options", "frozen_layers", "length"),
    [
        ("classify", SLOW, {}, 6, 128),
        ("classify", FAST, {}, 0, 256),
        ("classify", FAST, {"minutes": 60}, 0, 512),
        ("classify", SLOW, {"epochs": 0.1}, 0, 512),
        ("classify", SLOW, {"freeze": 0, "length": 300}, 0, 300),
        ("entities", SLOW, {}, 3, 512),
        ("chat", SLOW, {}, 0, 512),
    ],
)
def test_too_little_time_is_spent_on_more_texts(task, speed, options, frozen_layers, length):
    recipe = recipe_for(task, speed, **options)
    assert (recipe.frozen_layers, recipe.length) == (frozen_layers, length)


def test_a_batch_with_few_labels_takes_a_shorter_step():
    rates = [recipe_for("classify", FAST, batch_tokens=tokens).learning_rate for tokens in (800, 3200, 9000)]
    assert rates == [2.5e-5, 5e-5, 5e-5]
    assert recipe_for("entities", FAST, batch_tokens=800).learning_rate == 5e-5


def test_a_tagger_with_frozen_layers_takes_a_longer_step():
    assert [recipe_for("entities", SLOW, freeze=layers).learning_rate for layers in (0, 3)] == [5e-5, 1e-4]


@pytest.mark.parametrize(
    ("features", "dtype"),
    [
        ({"avx2"}, torch.float32),
        ({"avx2", "sse4a"}, torch.float32),
        ({"avx512_bf16", "sse4a"}, torch.bfloat16),
        ({"avx512_bf16"}, torch.float32),
        ({"avx512_bf16", "amx_bf16"}, torch.bfloat16),
    ],
    ids=["old Intel", "old AMD", "AMD with bf16", "Intel without AMX", "Intel with AMX"],
)
def test_a_cpu_trains_in_bf16_only_where_that_is_faster(monkeypatch, features, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(features, True))
    assert matmul_type("auto", torch.device("cpu")) == dtype
    assert matmul_type("bf16", torch.device("cpu")) == torch.bfloat16


def test_a_classifier_that_is_sure_and_wrong_has_not_diverged():
    def steps_taken(*losses):
        outcomes, tally = (Outcome(loss, True, 1) for loss in losses), Tally()
        stepper = SimpleNamespace(
            world=World(torch.device("cpu")),
            network=SimpleNamespace(plan=make_plan(BERT)),
            balancer=SimpleNamespace(load={}),
            update=lambda *_: next(outcomes),
        )
        sampler = SimpleNamespace(steps_per_epoch=1, usual_answers=None, batch=lambda *_: [])
        return len(list(take_steps(stepper, sampler, recipe_for("classify", FAST, steps=len(losses)), tally)))

    assert steps_taken(0.01, 6, 6, 0.1) == 4
    with pytest.raises(Diverged):
        steps_taken(0.01, 60, 60, 0.1)
