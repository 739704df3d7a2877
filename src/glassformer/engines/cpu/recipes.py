"""What a precision means: the format of each matrix, and of the cache."""

from dataclasses import dataclass

from glassformer.checkpoints import arrays
from glassformer.engines.cpu.packing import Matrix
from glassformer.engines.cpu.products.formats import BF16, FP16, FP32, INT4, INT6, INT8, NARROW_INT8, Format, Plain
from glassformer.engines.cpu.products.instruction_sets import InstructionSet

# For each of their weights, rounding these costs five to twenty times the KL divergence of the others.
_SENSITIVE = (".value.weight", ".kv_down.weight", "head.output.weight", "head.hidden.weight")


@dataclass(frozen=True)
class Recipe:
    precision: str
    cpu: InstructionSet
    has_encoder: bool

    @property
    def cache(self) -> Plain:
        return FP16 if self.precision in ("int8", "int4") and self.cpu.has_fp16 else FP32

    def format_of(self, names: list[str], parts: Matrix) -> Format:
        """Of the matrix that these tensors make up."""
        if self.precision == "int4":
            return INT6 if any(name.endswith(_SENSITIVE) for name in names) else INT4
        if self.precision == "int8":
            # An encoder waits for arithmetic, which narrow steps nearly halve. A decoder alone mostly waits for memory.
            return NARROW_INT8 if self.has_encoder and self.cpu.gains_by_narrow else INT8
        return BF16 if self.precision == "bf16" else exact_format(parts)


def exact_format(parts: Matrix) -> Plain:
    """What was published in bf16 gives the same results to the bit, from half the bytes."""
    return BF16 if all(part.dtype == arrays.BF16 for part in parts) else FP32
