"""What running a model costs, for the explanations that run it many times."""

from glassformer.plan import Plan


def cost_of_run(plan: Plan, tokens: int) -> float:
    """Multiplications, roughly: a token meets the blocks' active weights, and each other token in each layer."""
    return tokens * (plan.active_block_weights + 2 * plan.layers * plan.width * tokens) / len(plan.stacks)
