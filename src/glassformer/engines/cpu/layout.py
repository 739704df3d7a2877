"""How things lie in memory: the agreement between the Python that plans and the kernels that run."""

from enum import IntEnum

import numpy as np

from glassformer.engines.program import ALIGNMENT

FLOAT = 4  # bytes
CACHE_LINE = 64

# A matrix is stored in strips of 16 outputs, [inputs, STRIP] each, which a kernel reads straight through. A task takes
# a panel of four. Those lie in the four quarters of the matrix, since memory delivers four streams faster than one.
# A page of the cache holds as many tokens as a panel has outputs, which makes its keys a panel too.
STRIP = 16
PANEL = ALIGNMENT
STRIPS = PANEL // STRIP
DEPTH = 256  # inputs taken at a time, so that this part of a panel stays near while the rows pass

# Where numbers are rounded, this many inputs of an output share a scale, and so do this many activations of a row.
# A few huge channels then spoil only their group.
GROUP = 64
QUAD = 4  # inputs whose weights lie together, since CPUs sum four byte products at once
SCALES_BYTES = 2 * STRIP  # a strip's group begins with a bf16 scale for each output
UNPACKED_GROUP_BYTES = CACHE_LINE + GROUP * STRIP
UNPACKED_STRIP_BYTES = DEPTH * STRIP * FLOAT  # enough for any format
UNPACKED_BYTES = STRIPS * UNPACKED_STRIP_BYTES  # the room that a product may use


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    GELU = 2
    GELU_TANH = 3
    SILU = 4
    TANH = 5


class Tasks(IntEnum):
    """What an instruction is cut into."""

    ROWS = 0  # TASK_ROWS at a time
    PANELS = 1  # for each block of rows
    HEADS = 2  # each key-value head, for each run
    ONE = 3


class Needs(IntEnum):
    """What must be done before a task of an instruction can start."""

    ALL = 0  # of the instruction before: a barrier
    SAME_TASK = 1  # so the thread that did that one goes straight on
    NOTHING = 2  # of that one


TASK_ROWS = 8

# These hold the addresses of compiled functions. Until a part is linked, they hold places in its list of names.
FUNCTIONS = ("kernel", "multiply", "multiply_fp32", "quantise", "write_cache", "read_cache")
# These hold addresses in the packed weights, and until then offsets into those.
WEIGHTS = ("weight", "bias", "factors")

# Each instruction works on all rows of the work array. It uses the fields that it needs.
INSTRUCTION = np.dtype(
    [
        *((name, np.int64) for name in FUNCTIONS),
        ("tasks", np.int64),
        ("needs", np.int64),
        ("source", np.int64),  # the first column to read
        ("target", np.int64),  # the first column to write
        ("size", np.int64),  # columns read, for each head where there are heads
        ("heads", np.int64),
        ("quantised", np.int64),  # norm, matmul, attend, quantise: the column where the target goes rounded, or 0
        ("group_bytes", np.int64),  # of a group there
        ("factors", np.int64),  # what each channel is multiplied by on its way there
        ("weight", np.int64),
        ("bias", np.int64),  # 0 for none
        ("vector_bytes", np.int64),  # norm: all that it reads of the weights, from `weight` on
        ("outputs", np.int64),  # matmul
        ("panels", np.int64),  # matmul: for so many outputs
        ("strip_bytes", np.int64),  # matmul
        ("quarter_bytes", np.int64),  # matmul: from one strip of a panel to the next
        ("activation", np.int64),  # matmul: applied to the result
        ("scale", np.float32),  # attend, scale, route, combine
        ("eps", np.float32),  # norm
        ("grouped", np.bool_),  # matmul: it works on the experts' array
        ("centre", np.bool_),  # norm: take the mean off
        ("add", np.bool_),  # matmul, scale: add to the target, for a residual connection
        ("gated", np.bool_),  # matmul: each panel is multiplied by a second. scale: by the sigmoid of `gate`
        ("interleaved", np.bool_),  # rotate, store
        ("cross", np.bool_),  # attend: to the encoder's pages
        ("causal", np.bool_),  # attend
        ("kv_heads", np.int64),  # store, attend
        ("latent", np.int64),  # store, attend: as in a Slot
        ("slot", np.int64),  # store, attend: an offset into each page, in bytes
        ("number_bytes", np.int64),  # store, attend: of a number there
        ("angles", np.int64),  # rotate, store: the first column of the sines, which the cosines follow
        ("turned", np.int64),  # rotate. store: if not 0, it first turns its keys, and the `heads` queries before them
        ("reach", np.int64),  # attend: if not 0, `bias` holds [heads, distances from -reach to reach]
        ("gate", np.int64),
        ("experts", np.int64),  # route, group
        ("choices", np.int64),  # route to combine: the first column of `active` experts, weights and places
        ("active", np.int64),
        ("groups", np.int64),  # route, like the rest: as in a RoutingPlan
        ("active_groups", np.int64),
        ("judged_by", np.int64),
        ("sigmoid", np.bool_),
        ("normalise", np.bool_),
    ],
    align=True,
)

# One pass through a list of instructions. An array is given by its address.
PASS = np.dtype(
    [
        ("program", np.int64),  # of INSTRUCTION
        ("instructions", np.int64),
        ("first_weights", np.int64),  # the block that it begins with
        ("weight_bytes", np.int64),
        ("work", np.int64),  # [rows, columns]
        ("rows", np.int64),
        ("columns", np.int64),
        ("grouped", np.int64),  # the experts' array, with a row for each token and chosen expert
        ("grouped_columns", np.int64),
        ("blocks", np.int64),  # of its rows
        ("block_count", np.int64),
        ("runs", np.int64),  # those with the pages of their own texts, then those with the encoder's
        ("own_runs", np.int64),
        ("cross_runs", np.int64),
        ("texts", np.int64),  # that the own runs are of
        ("pages", np.int64),  # of addresses
        ("threads", np.int64),
        ("counters", np.int64),  # [1 + instructions · threads, CACHE_LINE bytes]: tasks done, and claimed of each share
        ("scratch", np.int64),  # [threads, scratch_floats]
        ("scratch_floats", np.int64),
    ]
)

# What threads that are waiting for a pass look at, each number in a cache line of its own. An AWAKE for each follows.
NEWS, OPEN_PASS, INSIDE, AWAKE = range(0, 4 * CACHE_LINE, CACHE_LINE)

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


def padded(size: int, unit: int = PANEL) -> int:
    """`size` rounded up to whole units."""
    return (size + unit - 1) // unit * unit


def head_numbers(head_size: int, latent: int) -> int:
    """In a page: keys [STRIPS, channels, STRIP tokens], then values [strips, tokens, STRIP channels]."""
    return padded(head_size, STRIP) * PANEL * (1 if latent else 2)


def most_blocks(rows: int, experts: int) -> int:
    """That the experts' array can fall into. Threads must agree on the count of tasks, so it cannot be the true one."""
    return min(rows, experts + rows // BLOCK_ROWS)


MATMUL_SCRATCH_FLOATS = UNPACKED_BYTES // FLOAT + 2 * BLOCK_ROWS * PANEL


def attention_scratch_floats(group: int, head_size: int, keys: int) -> int:
    queries = RUN_ROWS * group
    return queries * (2 * padded(head_size) + padded(keys)) + padded(queries) + (2 * head_size + PANEL) * PANEL
