"""One head against several, at equal size."""

from functools import partial

from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare
from glassformer.experiments.prose import WINDOW, Prose
from glassformer.experiments.results import Result, facts_of, measure
from glassformer.experiments.small import mean_loss, new_transformer, plain_recipe, small_spec

HEADS = (1, 2, 4, 8)
WIDTH, LAYERS = 64, 1


def run(bench: Bench) -> Result:
    prose = Prose()
    shape = {"vocabulary": len(prose.characters), "decoder_layers": LAYERS, "context": WINDOW}
    sides = [
        Side(
            f"{heads} head{'s' * (heads > 1)}",
            partial(new_transformer, small_spec(width=WIDTH, heads=heads, **shape)),
            rate=0.06,
        )
        for heads in HEADS
    ]
    course = Course(plain_recipe(steps=600), prose.sampler, prose.valid, partial(mean_loss, examples=prose.test))
    standings = compare(bench, sides, course)
    return Result(
        "Do several heads beat one of the same total size?",
        f"A decoder of one layer learns Python's manual, character by character. Its width of {WIDTH} is shared out "
        "among the heads, so all sides have the same parameters.",
        facts_of(standings),
        [measure("Loss on unseen text (nats; lower is better)", standings, float, ".3f")],
    )
