"""What running a model costs, for the explanations that run it many times."""

import math

from glassformer.plan import Plan, tensor_shapes


def cost_of_run(plan: Plan, tokens: int) -> float:
    """Multiplications, roughly: each token meets each weight of the blocks, and each other token in each layer."""
    weights = sum(math.prod(shape) for name, shape in tensor_shapes(plan).items() if ".blocks." in name)
    return tokens * (weights + 2 * plan.layers * plan.width * tokens) / len(plan.stacks)
