"""The Transformer against the translator that came before it: an LSTM with attention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from glassformer.data.datasets import read_dataset
from glassformer.data.splitting import Split, evenly, split_off
from glassformer.errors import GlassformerError, log
from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare, runs_a_side
from glassformer.experiments.recurrent import new_recurrent, of_equal_size
from glassformer.experiments.results import Result, facts_of, measure
from glassformer.experiments.small import device_of, new_transformer
from glassformer.nn.transformer import Transformer
from glassformer.training.loop.distributed import World
from glassformer.training.loop.examples import Batch, Example
from glassformer.training.loop.hardware import matmul_type
from glassformer.training.loop.samplers import SortedSampler
from glassformer.training.objectives.objective import chunks
from glassformer.training.objectives.translate import Translate, overlap_scores
from glassformer.training.options import Options
from glassformer.training.setup.planning import plan_run

LENGTH = 64  # tokens; longer texts are cut
_SCORED_CHARACTERS = 30_000


@dataclass(frozen=True)
class Marks:
    scores: dict[str, float]
    sample: str


def run(bench: Bench) -> Result:
    if bench.file is None:
        raise GlassformerError("translation needs pairs. Give --file F, with a source and a target in each row.")
    dataset = read_dataset("translate", bench.file, bench.layout, bench.targets)
    log.info("%s", dataset.describe())
    if not (split := split_off("translate", dataset)).unseen or len(split.valid) < 2:
        raise GlassformerError(f"{bench.file} has too few pairs to test on unseen ones. Give a few thousand.")
    half = len(split.valid) // 2
    valid, test = (evenly(some, _SCORED_CHARACTERS) for some in (split.valid[:half], split.valid[half:]))

    # The Transformer is the one that `train` would make for a run of this length.
    minutes = None if bench.steps else bench.seconds_to_train() / (2 * runs_a_side(bench)) / 60
    options = Options(minutes=minutes, steps=bench.steps, length=LENGTH)
    dtype = matmul_type("auto", bench.device, bench.readable)
    checkpoint, recipe = plan_run("translate", options, dataset, Split(split.train, valid), World(bench.device), dtype)
    spec, objective, tokenizer = checkpoint.spec, Translate(checkpoint, LENGTH), checkpoint.tokenizers.target
    train, valid_examples, test_examples = (list(objective.examples(some)) for some in (split.train, valid, test))
    objective.log_notes()
    sides = [
        Side("Transformer", partial(new_transformer, spec), recipe.learning_rate),
        Side("LSTM", partial(new_recurrent, of_equal_size(spec, "LSTM"), "LSTM", dtype), recipe.learning_rate),
    ]

    def mark(network: Transformer) -> Marks:
        written = [tokenizer.decode(ids) for ids in write_greedily(network, test_examples, tokenizer.end_id)]
        return Marks(overlap_scores(written, [record.answer for record in test]), f"{test[0].text} ▸ {written[0]}")

    sampler = partial(SortedSampler, train, recipe.batch_tokens)
    standings = compare(bench, sides, Course(replace(recipe, epochs=None), sampler, valid_examples, mark, dtype))
    each = f"{recipe.steps} steps" if recipe.seconds is None else f"{recipe.seconds:.0f} seconds"
    return Result(
        "Does a Transformer translate better than an LSTM with attention?",
        f"Each run has {each} on {len(train):,} pairs, then translates {len(test):,} unseen ones greedily.",
        facts_of(standings),
        [
            measure("BLEU", standings, lambda marks: marks.scores["bleu"], ".1f"),
            measure("chrF", standings, lambda marks: marks.scores["chrf"], ".1f"),
        ],
        {side: one.scores[0].sample for side, one in standings.items()},
    )


def write_greedily(network: Transformer, examples: Sequence[Example], end: int | None) -> list[list[int]]:
    """The tokens written for each example's source. It keeps no cache, so one function serves both sides."""
    written: list[list[int]] = [[] for _ in examples]
    for rows in chunks(sorted(range(len(examples)), key=lambda row: examples[row].lengths[1])):
        batch = Batch.of([examples[row] for row in rows], device_of(network))
        assert batch.source is not None
        real = torch.ones_like(batch.source, dtype=torch.bool) if batch.source_real is None else batch.source_real
        memory, ids = network.encoder(batch.source, real=real), batch.ids[:, :1]  # [B, S, W], [B, T]
        limits = (2 * real.sum(dim=1) + 8).clamp(max=LENGTH)  # [B]
        while rows:
            tokens = network.head(network.decoder(ids, memory=memory, memory_real=real)[:, -1]).argmax(dim=1)  # [B]
            for row, token in zip(rows, tokens.tolist(), strict=True):
                written[row].append(token)
            going = (tokens != end) & (ids.shape[1] < limits)
            rows = [row for row, goes in zip(rows, going.tolist(), strict=True) if goes]
            ids = torch.cat([ids, tokens[:, None]], dim=1)
            ids, memory, real, limits = ids[going], memory[going], real[going], limits[going]
    return written
