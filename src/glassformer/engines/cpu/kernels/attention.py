"""Attention over the paged cache. A task is one run of rows and one key-value head."""

from typing import Any

import numpy as np

from glassformer.engines.cpu.kernels.arithmetic import clear, copy_scaled, exponentiate, turn
from glassformer.engines.cpu.kernels.intrinsics import Pass, Step, array, call, floats, helper
from glassformer.engines.cpu.kernels.rowwise import place
from glassformer.engines.cpu.layout import FLOAT, GROUP, PANEL, RUN, STRIP, head_numbers, padded

_RUN_BYTES = RUN.itemsize


@helper
def _run_and_head(step: Step, job: Pass, task: int) -> tuple[int, int]:
    first, count = (job.own_runs, job.cross_runs) if step.cross else (0, job.own_runs)
    return job.runs + (first + task % count) * _RUN_BYTES, task // count


@helper
def _keys(step: Step, job: Pass, page: int, kv_head: int) -> int:
    """The address of this slot's and head's keys in a page. The values follow them."""
    start = array(job.pages, page + 1, np.int64)[page]
    return start + step.slot + kv_head * head_numbers(step.size, step.latent) * step.number_bytes


def store(step: Step, job: Pass, task: int, scratch: int) -> None:
    """Copy keys, and the values that follow them in a row, to the cache."""
    address, kv_head = _run_and_head(step, job, task)
    run = array(address, 1, RUN)[0]
    size, number = step.size, step.number_bytes
    line, group = STRIP * number, step.heads // step.kv_heads
    key_strip = padded(size, STRIP) * line
    for token in range(run.rows):
        k = place(job, run.row + token, step.source + kv_head * size)
        for query in range(group + 1 if step.turned else 0):
            head = k + ((kv_head * group + query - step.heads - kv_head) * size * FLOAT if query < group else 0)
            last = head + (size - step.turned) * FLOAT
            turn(last, place(job, run.row + token, step.angles), step.turned, step.interleaved)
        page, slot = (run.position + token) // PANEL, (run.position + token) % PANEL
        keys = _keys(step, job, run.page + page, kv_head)
        call(step.write_cache, (k, size, keys + slot // STRIP * key_strip + slot % STRIP * number, line, STRIP * line))
        if not step.latent:
            v, values = k + step.kv_heads * size * FLOAT, keys + PANEL // STRIP * key_strip
            call(step.write_cache, (v, size, values + slot * line, number, PANEL * line))


def attend(step: Step, job: Pass, task: int, scratch: int) -> None:
    """All the queries that share this head's keys go through each page together."""
    address, kv_head = _run_and_head(step, job, task)
    run = array(address, 1, RUN)[0]
    queries, keys, shares, mixed, sums = _score(step, job, run, kv_head, scratch)
    line, channels = STRIP * step.number_bytes, padded(step.size, STRIP)
    share_step, mixed_step = padded(keys, PANEL) * FLOAT, padded(step.size, PANEL) * FLOAT
    for page in range((keys + PANEL - 1) // PANEL):  # mixed = exponentials · v
        v = _keys(step, job, run.page + page, kv_head) + channels * PANEL * step.number_bytes
        x, count = shares + page * PANEL * FLOAT, min(PANEL, keys - page * PANEL)
        call(step.multiply, (queries, x, share_step, v, channels // STRIP, PANEL * line, count, mixed, mixed_step, 0))
    _hand_over(step, job, run, kv_head, mixed, sums)


def attend_to_latents(step: Step, job: Pass, task: int, scratch: int) -> None:
    """The values are the keys, which lie across the page. So this works out mixedᵀ = keys · sharesᵀ."""
    address, kv_head = _run_and_head(step, job, task)
    run = array(address, 1, RUN)[0]
    queries, keys, shares, mixed, sums = _score(step, job, run, kv_head, scratch)
    width, length, row_step, line = padded(step.size, PANEL), padded(keys, PANEL), PANEL * FLOAT, STRIP * FLOAT
    key_strip = padded(step.size, STRIP) * STRIP * step.number_bytes
    turned = sums + padded(queries, PANEL) * FLOAT  # [keys of a page, STRIP queries]
    out = turned + PANEL * line  # [latent, STRIP queries]
    latents = out + step.latent * line  # [latent, keys of a page], in fp32
    for start in range(0, queries, STRIP):
        count = min(STRIP, queries - start)
        clear(turned, (PANEL + step.latent) * STRIP)
        for first in range(0, keys, PANEL):
            depth, page = min(PANEL, keys - first), _keys(step, job, run.page + first // PANEL, kv_head)
            for strip in range((depth + STRIP - 1) // STRIP):
                call(step.read_cache, (page + strip * key_strip, step.latent, latents + strip * line, row_step))
            _transpose(shares + (start * length + first) * FLOAT, length, turned, STRIP, count, depth)
            call(step.multiply_fp32, (step.latent, latents, row_step, turned, 1, 0, depth, out, line, 0))
        _transpose(out, STRIP, mixed + start * width * FLOAT, width, step.latent, count)
    _hand_over(step, job, run, kv_head, mixed, sums)


@helper
def _score(step: Step, job: Pass, run: Any, kv_head: int, scratch: int) -> tuple[int, int, int, int, int]:
    """Softmax's exponentials. Their division by `sums` waits until the values are mixed."""
    size, group = step.size, step.heads // step.kv_heads
    queries, keys = run.rows * group, run.position + run.rows if step.causal else run.keys
    width, length = padded(size, PANEL), padded(keys, PANEL)
    q = scratch  # [queries, width]
    mixed = q + queries * width * FLOAT  # [queries, width]
    scores = mixed + queries * width * FLOAT  # [queries, length]
    sums = scores + queries * length * FLOAT  # [queries]
    clear(mixed, queries * (width + length))
    for query in range(queries):
        column = step.source + (kv_head * group + query % group) * size
        copy_scaled(place(job, run.row + query // group, column), q + query * width * FLOAT, size, step.scale)

    key_strip = padded(size, STRIP) * STRIP * step.number_bytes
    for first in range(0, keys, PANEL):  # scores = q · kᵀ
        k, out = _keys(step, job, run.page + first // PANEL, kv_head), scores + first * FLOAT
        strips = (min(PANEL, keys - first) + STRIP - 1) // STRIP
        call(step.multiply, (queries, q, width * FLOAT, k, strips, key_strip, size, out, length * FLOAT, 0))

    reach = step.reach
    for query in range(queries):
        position, start = run.position + query // group, scores + query * length * FLOAT
        row = floats(start, position + 1 if step.causal else keys)
        bias = floats(step.bias + (kv_head * group + query % group) * (2 * reach + 1) * FLOAT, 2 * reach + 1)
        for key in range(len(row) if reach else 0):
            row[key] += bias[min(max(key - position, -reach), reach) + reach]
        floats(sums, queries)[query] = exponentiate(row)
        clear(start + len(row) * FLOAT, keys - len(row))
    return queries, keys, scores, mixed, sums


@helper
def _hand_over(step: Step, job: Pass, run: Any, kv_head: int, mixed: int, sums: int) -> None:
    size, group, width = step.latent or step.size, step.heads // step.kv_heads, padded(step.size, PANEL)
    first = kv_head * group * size
    for token in range(run.rows):
        target = place(job, run.row + token, step.target + first)
        for head in range(group):
            query = token * group + head
            factor = np.float32(1) / floats(sums, query + 1)[query]
            copy_scaled(mixed + query * width * FLOAT, target + head * size * FLOAT, size, factor)
        if step.quantised:  # these heads fill whole groups
            rounded = place(job, run.row + token, step.quantised) + first // GROUP * step.group_bytes
            call(step.quantise, (target, step.factors + first * FLOAT, group * size, rounded))


@helper
def _transpose(source: int, source_width: int, target: int, target_width: int, rows: int, columns: int) -> None:
    x, out = floats(source, rows * source_width), floats(target, columns * target_width)
    for row in range(rows):
        for column in range(columns):
            out[column * target_width + row] = x[row * source_width + column]
