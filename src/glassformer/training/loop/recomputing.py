"""Trading time for memory: keep only each block's input, and run the block again when its gradient is due."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from glassformer.nn.block import Block

Setting = Callable[[], AbstractContextManager[object]]  # called as a block begins; gives what will repeat that moment


@contextmanager
def recomputing(network: nn.Module, setting: Setting) -> Iterator[None]:
    """For the forward passes within."""

    def repeatable(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @wraps(forward)
        def run(*inputs: Any, **extras: Any) -> Tensor:
            return checkpoint(
                forward, *inputs, use_reentrant=False, context_fn=lambda: (nullcontext(), setting()), **extras
            )

        return run

    blocks = [module for module in network.modules() if isinstance(module, Block)]
    for block in blocks:
        vars(block)["forward"] = repeatable(block.forward)
    try:
        yield
    finally:
        for block in blocks:
            del vars(block)["forward"]
