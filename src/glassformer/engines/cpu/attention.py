"""Attention over the paged cache. A task is one run of rows and one key-value head."""

from typing import Any

import numpy as np

from glassformer.engines.cpu.intrinsics import address_of, floats, inlined, kernel
from glassformer.engines.cpu.layout import FLOAT, PANEL, RUN_ROWS, STRIP, Storage, head_floats, padded
from glassformer.engines.cpu.matmul import multiply
from glassformer.engines.cpu.rowwise import copy_scaled, exponentiate
from glassformer.engines.interface import Floats

_FP32, _STRIP = np.int64(Storage.FP32), np.int64(Storage.FP32_STRIP)
_ALONE = np.int64(0)  # no second panel. A plain 0 would have Numba compile `multiply` once more


def scratch_floats(group: int, head_size: int, keys: int) -> int:
    """The room that one thread needs in `attend`."""
    return RUN_ROWS * group * (2 * padded(head_size) + padded(keys) + 1) + (head_size + PANEL + 1) * PANEL


@kernel
def _head_offset(step: Any, kv_head: int) -> int:
    """Bytes from the start of a page to this slot's and head's keys. The values follow them."""
    return step.slot + kv_head * head_floats(step.size, step.latent) * FLOAT


@kernel
def store(step: Any, work: Floats, run: Any, kv_head: int, pages: np.ndarray) -> None:
    """Copy keys, and the values that follow them in a row, to the cache."""
    size = step.size
    for token in range(run.rows):
        k = work[run.row + token, step.source + kv_head * size :]
        v = k[step.kv_heads * size :]
        page, slot = divmod(run.position + token, PANEL)
        head = floats(pages[run.page + page] + _head_offset(step, kv_head), head_floats(size, step.latent))
        for i in range(size):
            head[i * PANEL + slot] = k[i]
        for first in range(0, 0 if step.latent else size, PANEL):
            copy_scaled(v[first:], head[(size + first + slot) * PANEL :], min(PANEL, size - first), np.float32(1))


@kernel
def attend(step: Any, weights: int, work: Floats, run: Any, kv_head: int, pages: np.ndarray, scratch: Floats) -> None:
    """All the queries that share this head's keys go through each page together."""
    size, group = step.size, step.heads // step.kv_heads
    queries = run.rows * group
    keys = run.position + run.rows if step.causal else run.keys
    width, length = padded(size), padded(keys)
    q = scratch  # [queries, width]
    mixed = q[queries * width :]  # [queries, width]
    scores = mixed[queries * width :]  # [queries, length]
    sums = scores[queries * length :]  # [queries]
    _clear(mixed[: queries * (width + length)])

    for query in range(queries):
        column = step.source + (kv_head * group + query % group) * size
        copy_scaled(work[run.row + query // group, column:], q[query * width :], size, step.scale)

    for first in range(0, keys, PANEL):  # scores = q · kᵀ
        k = pages[run.page + first // PANEL] + _head_offset(step, kv_head)
        count, out = min(PANEL, keys - first), address_of(scores[first:])
        storage, columns = (_STRIP, STRIP) if count <= PANEL // 2 else (_FP32, PANEL)  # spares reading an empty half
        for skip in range(0, count * FLOAT, columns * FLOAT):
            multiply(storage, queries, address_of(q), width * FLOAT, k + skip, size, out + skip, length * FLOAT, _ALONE)

    for query in range(queries):
        position = run.position + query // group
        row = scores[query * length :][:keys]
        visible = position + 1 if step.causal else keys
        if step.reach:
            _add_distance_bias(step, weights, row[:visible], kv_head * group + query % group, position)
        sums[query] = exponentiate(row[:visible])  # the division waits until the values are mixed
        _clear(row[visible:])

    if step.latent:
        _mix_latents(step, pages[run.page :], scores, queries, keys, mixed, sums[padded(queries) :])
    for first in range(0, 0 if step.latent else keys, PANEL):  # mixed = exponentials · v
        v = pages[run.page + first // PANEL] + _head_offset(step, kv_head) + size * PANEL * FLOAT
        shares, count = address_of(scores[first:]), min(PANEL, keys - first)
        for channel in range(0, size, PANEL):
            panel, out = v + channel * PANEL * FLOAT, address_of(mixed[channel:])
            multiply(_FP32, queries, shares, length * FLOAT, panel, count, out, width * FLOAT, _ALONE)

    size = step.latent or size
    for query in range(queries):
        column = step.target + (kv_head * group + query % group) * size
        copy_scaled(mixed[query * width :], work[run.row + query // group, column:], size, np.float32(1) / sums[query])


@inlined
def _mix_latents(
    step: Any, pages: np.ndarray, shares: Floats, queries: int, keys: int, mixed: Floats, room: Floats
) -> None:
    """The values are the keys, which lie across the page. So this works out mixedᵀ = keys · sharesᵀ."""
    width, length, row_step = padded(step.size), padded(keys), PANEL * FLOAT
    turned, out = room, room[PANEL * PANEL :]  # [keys of a page, queries] and [latent, queries]
    for start in range(0, queries, PANEL):
        count = min(PANEL, queries - start)
        _clear(room[: (PANEL + step.latent) * PANEL])
        for first in range(0, keys, PANEL):
            depth, page = min(PANEL, keys - first), pages[first // PANEL] + step.slot
            for query in range(count):
                for key in range(depth):
                    turned[key * PANEL + query] = shares[(start + query) * length + first + key]
            storage = _STRIP if count <= STRIP else _FP32
            multiply(storage, step.latent, page, row_step, address_of(turned), depth, address_of(out), row_step, _ALONE)
        for query in range(count):
            for channel in range(step.latent):
                mixed[(start + query) * width + channel] = out[channel * PANEL + query]


@kernel
def _add_distance_bias(step: Any, weights: int, scores: Floats, head: int, position: int) -> None:
    reach = step.reach
    bias = floats(weights + step.bias + head * (2 * reach + 1) * FLOAT, 2 * reach + 1)
    for key in range(len(scores)):
        scores[key] += bias[min(max(key - position, -reach), reach) + reach]


@kernel
def _clear(x: Floats) -> None:
    for i in range(len(x)):
        x[i] = 0
