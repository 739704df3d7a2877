"""A mixture of experts against a dense model that multiplies as much for each token."""

from dataclasses import replace
from functools import partial
from statistics import fmean

from glassformer.experiments import USUAL_MINUTES
from glassformer.experiments.bench import Bench
from glassformer.experiments.contest import Course, Side, compare
from glassformer.experiments.prose import WINDOW, Prose
from glassformer.experiments.results import Result, facts_of, measure
from glassformer.experiments.small import mean_loss, new_transformer, plain_recipe, small_spec
from glassformer.nn.planning import make_plan

WIDTH, LAYERS, EXPERTS, ACTIVE = 32, 2, 8, 2
DENSE, SAME_STEPS, SAME_TIME = "dense", "experts, same steps", "experts, same time"
_FIRST_SHARE = 0.8  # of the time, for the two sides that take the same steps


def run(bench: Bench) -> Result:
    prose = Prose()
    dense = small_spec(width=WIDTH, heads=2, vocabulary=len(prose.characters), decoder_layers=LAYERS, context=WINDOW)
    routed = replace(
        dense, experts=EXPERTS, active_experts=ACTIVE, expert_width=dense.ffn_width // ACTIVE, router="sigmoid"
    )
    specs = {DENSE: dense, SAME_STEPS: routed, SAME_TIME: routed}
    *by_steps, by_time = (Side(name, partial(new_transformer, spec), rate=0.05) for name, spec in specs.items())
    recipe = replace(plain_recipe(steps=1000), balance=1.0)
    course = Course(recipe, prose.sampler, prose.valid, partial(mean_loss, examples=prose.test))

    first = bench if bench.steps else replace(bench, minutes=_FIRST_SHARE * (bench.minutes or USUAL_MINUTES))
    standings = compare(first, by_steps, course)
    seconds = max(fmean(standings[DENSE].facts["seconds"]), 0.1)
    standings |= compare(bench, [by_time], replace(course, recipe=replace(recipe, steps=None, seconds=seconds)))

    active = {name: make_plan(spec).active_block_weights for name, spec in specs.items()}
    return Result(
        "Do experts beat one feed-forward network that costs a token as much?",
        f"A decoder of {LAYERS} layers learns Python's manual, character by character. Each token takes {ACTIVE} of "
        f"{EXPERTS} experts, which together are as wide as the dense network: it meets {active[SAME_STEPS]:,} weights "
        f"in the blocks against {active[DENSE]:,}, and the router is the difference. The experts train once for the "
        "dense side's steps, and once for its seconds.",
        {name: facts | {"active_block_weights": active[name]} for name, facts in facts_of(standings).items()},
        [measure("Loss on unseen text (nats; lower is better)", standings, float, ".3f")],
    )
