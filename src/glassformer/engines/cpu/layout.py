"""How things lie in memory: the agreement between the Python that plans and the kernels that run."""

from enum import IntEnum

import numpy as np

from glassformer.engines.program import ALIGNMENT

# A matrix is stored in panels of this many outputs, [inputs, PANEL] each, so that a kernel reads straight
# through memory. A page of the cache holds as many tokens, which makes its keys a panel too.
PANEL = ALIGNMENT
FLOAT = 4  # bytes
CACHE_LINE = 64
STRIP = CACHE_LINE // FLOAT

# In int8, this many inputs of an output share a scale, and so do this many activations of a row. A few huge
# channels then spoil only their group.
GROUP = 64
QUAD = 4  # inputs whose weights lie together, since x86 sums four byte products at once
WEIGHT_ZERO = 128  # that instruction takes one side unsigned, so this is added to each weight
GROUP_BYTES = 2 * PANEL + GROUP * PANEL  # a bf16 scale for each output, then [GROUP / QUAD, PANEL, QUAD] weights
# An fp32 scale, the int32 that takes WEIGHT_ZERO off the sums, and the activations. They are bytes for VNNI, and
# otherwise 16 bits wide with a quad's even ones first.
ROW_GROUP_BYTES = 2 * FLOAT + 2 * GROUP


class Storage(IntEnum):
    FP32 = 0
    BF16 = 1
    INT8 = 2
    FP32_STRIP = 3  # only STRIP columns of the panel are wanted


class Op(IntEnum):
    MATMUL = 0
    NORM = 1
    ACTIVATE = 2
    ROTATE = 3
    STORE = 4
    ATTEND = 5
    QUANTISE = 6
    SCALE = 7
    ROUTE = 8
    GROUP = 9
    DISPATCH = 10
    COMBINE = 11


class Activation(IntEnum):
    RELU = 0
    GELU = 1
    GELU_TANH = 2
    SILU = 3
    TANH = 4


# Each instruction works on all rows of the work array. It uses the fields that it needs.
INSTRUCTION = np.dtype(
    [
        ("op", np.int64),
        ("source", np.int64),  # the first column to read
        ("target", np.int64),  # the first column to write
        ("size", np.int64),  # columns read, for each head where there are heads
        ("heads", np.int64),
        ("quantised", np.int64),  # NORM, ACTIVATE, QUANTISE: the column where the target goes in int8 too, or 0
        ("factors", np.int64),  # where in the weights lies what each channel is multiplied by on its way there
        ("weight", np.int64),  # an offset into the packed weights, in bytes
        ("bias", np.int64),  # an offset too
        ("grouped", np.bool_),  # it works on the experts' array
        ("scale", np.float32),  # ATTEND, SCALE, ROUTE, COMBINE
        ("eps", np.float32),  # NORM
        ("centre", np.bool_),  # NORM: take the mean off
        ("storage", np.int64),  # MATMUL
        ("panels", np.int64),  # MATMUL
        ("add", np.bool_),  # MATMUL, SCALE: add to the target, for a residual connection
        ("activation", np.int64),  # ACTIVATE
        ("gated", np.bool_),  # ACTIVATE: multiply by the next `size` columns. SCALE: by the sigmoid of `gate`
        ("gate", np.int64),
        ("angles", np.int64),  # ROTATE: the first column of the sines, which the cosines follow
        ("turned", np.int64),  # ROTATE
        ("interleaved", np.bool_),  # ROTATE
        ("kv_heads", np.int64),  # STORE, ATTEND
        ("latent", np.int64),  # STORE, ATTEND: as in a Slot
        ("slot", np.int64),  # STORE, ATTEND: an offset into each page, in bytes
        ("cross", np.bool_),  # ATTEND: to the encoder's pages
        ("causal", np.bool_),  # ATTEND
        ("reach", np.int64),  # ATTEND: if not 0, `bias` holds [heads, distances from -reach to reach]
        ("experts", np.int64),  # ROUTE, GROUP, MATMUL
        ("choices", np.int64),  # ROUTE to COMBINE: the first column of `active` experts, weights and places
        ("active", np.int64),
        ("sigmoid", np.bool_),  # ROUTE, like the rest: as in a RoutingPlan
        ("groups", np.int64),
        ("active_groups", np.int64),
        ("judged_by", np.int64),
        ("normalise", np.bool_),
    ],
    align=True,
)

# Attention works on runs of neighbouring rows that see the same pages.
RUN = np.dtype(
    [
        ("row", np.int64),  # the first
        ("rows", np.int64),
        ("position", np.int64),  # of the first row in its text
        ("page", np.int64),  # where the text's pages begin in the page table
        ("keys", np.int64),  # tokens in those pages
    ]
)
RUN_ROWS = 12

# A matmul works on blocks of neighbouring rows that meet the same weights.
BLOCK = np.dtype([("row", np.int64), ("rows", np.int64), ("expert", np.int64)])
BLOCK_ROWS = 96  # their inputs stay in the second-level cache while the panels pass


def padded(size: int) -> int:
    """`size` rounded up to whole panels."""
    return (size + PANEL - 1) // PANEL * PANEL


def panel_bytes(storage: int, inputs: int) -> int:
    if storage == Storage.INT8:
        return (inputs + GROUP - 1) // GROUP * GROUP_BYTES
    return inputs * PANEL * (2 if storage == Storage.BF16 else FLOAT)


def row_bytes(storage: int, inputs: int) -> int:
    """Of the activations that meet a panel of this storage."""
    return (inputs + GROUP - 1) // GROUP * ROW_GROUP_BYTES if storage == Storage.INT8 else inputs * FLOAT


def head_floats(head_size: int, latent: int) -> int:
    """One head's share of a page: keys [head size, PANEL], then values in panels, [PANEL, PANEL] each."""
    return (head_size + (0 if latent else (head_size + PANEL - 1) // PANEL * PANEL)) * PANEL
