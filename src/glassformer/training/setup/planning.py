"""From the data and the options to the state in which a run begins."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import torch

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.configs import TAKES_PAIRS, WINDOW_TOKENS
from glassformer.checkpoints.hub import lasting_name, locate
from glassformer.checkpoints.peft_layout import read_any
from glassformer.checkpoints.sentence_settings import mean_pooling_files
from glassformer.data.names import NAMES, plain_name
from glassformer.data.records import CHAT_TASKS, CORPUS_TASKS, Dataset, Record, Task, label_key
from glassformer.data.splitting import Split, evenly
from glassformer.errors import GlassformerError, check_count, check_number
from glassformer.nn.planning import make_plan
from glassformer.tasks.labels import PROBLEM_TYPES
from glassformer.text.chat_template import all_words
from glassformer.text.tags import BEGINS_WITH_B
from glassformer.text.tools import in_plain_turns
from glassformer.training.loop.distributed import World
from glassformer.training.loop.hardware import matmul_rate
from glassformer.training.objectives import OBJECTIVES
from glassformer.training.objectives.regression import TARGET_SCALE, target_scale
from glassformer.training.options import Options
from glassformer.training.recipe import FREEZING_TASKS, Budget, Recipe, write_recipe
from glassformer.training.setup import from_checkpoint, from_scratch, lora

_TOKENIZER_CHARACTERS = 8_000_000  # a tokenizer is learned from at most so many
_MEASURED_CHARACTERS = 200_000  # and the data's tokens are estimated from so many
_TOKENS_A_TURN = 5  # that a chat template adds


def plan_run(
    task: Task, options: Options, dataset: Dataset, split: Split, world: World, dtype: torch.dtype
) -> tuple[Checkpoint, Recipe]:
    objective = OBJECTIVES[task]
    if options.beta is not None and task != "prefer":
        raise GlassformerError(f"--beta is for prefer, and this is {task}. Leave it out.")
    if task == "prefer" and options.from_model is None:
        raise GlassformerError("prefer improves a model that can answer already. Name one with --from.")
    labels = _labels(task, dataset, split)
    sample = evenly(split.train, _TOKENIZER_CHARACTERS, dataset.characters if task in CORPUS_TASKS else None)
    by_clock = not (options.steps or options.epochs)  # otherwise the plan must not depend on the machine
    rate = matmul_rate(world.device, dtype) * world.size if by_clock else 0.0
    rough = Budget(task, options, dataset.characters, rate)  # until there is a tokenizer, a character is a token

    def budget_with(count_tokens: Callable[[list[str]], int]) -> Budget:
        measured = evenly(sample, _MEASURED_CHARACTERS)
        texts = [text for record in measured for text in _texts(task, record)]
        added = 0 if task in CORPUS_TASKS else _TOKENS_A_TURN if task in CHAT_TASKS else 1
        tokens = count_tokens(texts) + added * len(texts)
        data_tokens = max(tokens * dataset.characters / sum(map(len, texts)), 1)
        return replace(rough, data_tokens=data_tokens, tokens_a_text=tokens / len(measured))

    adapter, reference = None, dict[str, Any]()
    if options.from_model is None:
        texts = [text for record in sample for text in _texts(task, record)]
        tokenizer = from_scratch.new_tokenizer(rough, texts, dataset.characters)
        budget = budget_with(lambda some: sum(map(len, tokenizer.encode_batch_fast(some, add_special_tokens=False))))
        targets = tokenizer.encode_batch_fast([record.answer for record in sample if task == "translate"])
        checkpoint = from_scratch.new_checkpoint(budget, tokenizer, labels, max(map(len, targets), default=0))
    else:
        base = read_any(locate(options.from_model))
        if task == "prefer":
            reference = {"reference": lasting_name(options.from_model), "reference_fingerprint": base.fingerprint}
        base, adapter = lora.without_factors(base, os.fspath(options.from_model)) if options.lora else (base, None)
        from_checkpoint.check_suits(base, task)
        checkpoint = from_checkpoint.adapt(base, task, labels, options.seed or 0, bool(options.lora), dataset.problem)
        budget = budget_with(lambda some: sum(map(len, base.tokenizers.source.bare_ids(some))))
    checkpoint = checkpoint.with_thinking(options.thinking)
    if task == "embed" and not checkpoint.sentence.is_stated:
        files = checkpoint.companions | mean_pooling_files(checkpoint.plan.width, min(checkpoint.plan.context, 512))
        checkpoint = replace(Checkpoint.assemble(checkpoint.config, files, checkpoint.stored), spec=checkpoint.spec)

    usual_dropout = 0.0 if task == "prefer" else checkpoint.spec.dropout  # the reference's margins had none
    dropout = options.spec_fields().get("dropout", usual_dropout)
    check_number("dropout", dropout, least=0, most=0.95)
    check_count("context", checkpoint.plan.context, least=4)
    if options.length and options.length > checkpoint.plan.context:
        raise GlassformerError(f"The model takes {checkpoint.plan.context} tokens. Give a --length of at most that.")
    if options.freeze is not None:
        if task not in FREEZING_TASKS or options.from_model is None or len(checkpoint.plan.stacks) > 1:
            raise GlassformerError(
                "--freeze is for classify and entities, embed and answer, with --from and one stack. Leave it out."
            )
        check_count("freeze", options.freeze, least=0, most=checkpoint.plan.layers)
    if options.balance is not None and options.lora:
        raise GlassformerError("Under --lora the routers stay as they are. Leave out --balance.")
    if options.balance is not None and not checkpoint.plan.mixtures:
        raise GlassformerError("--balance is for a model with experts, such as --preset deepseek. Leave it out.")
    recipe = write_recipe(
        budget,
        make_plan(replace(checkpoint.spec, dropout=dropout)),
        weight_size=from_checkpoint.weight_size(checkpoint),
        label_smoothing=objective.label_smoothing,
        characters_a_token=dataset.characters / budget.data_tokens,
    )
    settings: dict[Task, dict[str, Any]] = {"entities": {BEGINS_WITH_B: True}, "answer": {WINDOW_TOKENS: recipe.length}}
    settings["classify"] = {TAKES_PAIRS: True} if sample[0].second else {}
    if dataset.problem != "single-label":
        settings["classify"]["problem_type"] = PROBLEM_TYPES[dataset.problem]
    if dataset.problem == "regression":
        settings["classify"][TARGET_SCALE] = [*target_scale(split.train, checkpoint)]
    checkpoint = replace(checkpoint, config={**checkpoint.config, **settings.get(task, {})})
    checkpoint = lora.with_factors(checkpoint, adapter, recipe.lora, recipe.seed) if adapter else checkpoint
    return checkpoint, replace(recipe, problem=dataset.problem, **reference)


def _labels(task: Task, dataset: Dataset, split: Split) -> tuple[str, ...]:
    """The outputs that a new head needs. A regression's one is named after its column."""
    if task in CORPUS_TASKS:
        return ()
    if dataset.problem == "regression":
        name = dataset.columns["label"].name
        return ("score" if plain_name(name) in ("", *NAMES["label"][0].split()) else name,)
    labels = OBJECTIVES[task].labels(chain(split.train, split.valid))
    if task == "classify":
        learned = {label_key(label) for record in split.train for label in record.all_labels}
        scored = [label for record in split.valid for label in record.all_labels]
        if scored and learned.isdisjoint(map(label_key, scored)):
            raise GlassformerError(
                f"No validation label, such as {scored[0][:30]!r}, occurs in the training data. "
                "Spell the labels alike, or name the right column with --label-column."
            )
    return labels


def _texts(task: Task, record: Record) -> list[str]:
    if task in CHAT_TASKS:
        turns = record.messages + record.rejected
        offer = in_plain_turns([], record.tools)
        return [f"{turn['role']}\n{all_words(turn)}" for turn in (*offer, *turns)]
    if task == "translate":
        return [record.text, record.answer]
    return [record.text, *filter(None, [record.second]), *record.negatives]
