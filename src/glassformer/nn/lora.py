"""LoRA: a matrix W stays as it is, and its change is learned as the product of two thin ones, of rank R.

    y = W x + B A x        A is [R, inputs], and B is [outputs, R]

B begins as zeros, so training begins at the model as it was. Afterwards W + B A is one matrix again, and costs nothing.
"""

from torch import Tensor, nn

from glassformer.nn.kernels import replaceable
from glassformer.nn.layers import linear


@replaceable()
def lora_linear(x: Tensor, weight: Tensor, bias: Tensor | None, a: Tensor, b: Tensor) -> Tensor:
    """[..., inputs] -> [..., outputs]"""
    return linear(x, weight, bias) + linear(linear(x, a, None), b, None)


class LoraLinear(nn.Module):
    def __init__(self, frozen: nn.Linear, a: nn.Parameter, b: nn.Parameter) -> None:
        super().__init__()
        self.weight, self.bias, self.lora_a, self.lora_b = frozen.weight, frozen.bias, a, b

    def forward(self, x: Tensor) -> Tensor:
        return lora_linear(x, self.weight, self.bias, self.lora_a, self.lora_b)
