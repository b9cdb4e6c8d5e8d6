"""grouped_mm over quantized experts of 2048 x 2048, beside one PyTorch matmul for each expert.

With few tokens the weights are far larger than the cache, and the limit is the speed of reading
them. Without bfloat16 instructions PyTorch's float32 product is its faster one, so both are timed.
"""

from collections.abc import Iterator
from typing import Literal

import torch
from torch.utils.dlpack import from_dlpack

import stridewise as sw

from .contest import MEMCPY_BYTES, Row, medians, normal, reading, require_equal

SIDE = 2048


def with_tokens(
    name: Literal["mxfp8", "mxfp4"], tokens: int, experts: int, rounds: int
) -> Iterator[Row]:
    w, x = (normal((experts, length, SIDE), torch.bfloat16) for length in (SIDE, tokens))
    w32, x32 = (from_dlpack(sw.from_dlpack(wide).to(sw.float32)) for wide in (w, x))
    weights, inputs = sw.quantize_mx(w, format=name), sw.quantize_mx(x.view(-1, SIDE))
    offs = torch.arange(1, experts + 1, dtype=torch.int32) * tokens
    work = f"{name.upper()} `grouped_mm`, {experts} experts x {tokens} token{'s' * (tokens > 1)}"
    got, threads = sw.grouped_mm(inputs, weights.mT, offs), sw.get_num_threads()
    require_equal(work, got[-tokens:], x32[-1] @ w32[-1].T, 0.05 if name == "mxfp8" else 0.15)
    ours, bf16, f32, read = medians(
        [
            lambda: sw.grouped_mm(inputs, weights.mT, offs),
            lambda: [a @ b.T for a, b in zip(x, w, strict=True)],
            lambda: [a @ b.T for a, b in zip(x32, w32, strict=True)],
            reading(threads),
        ],
        rounds,
    )
    of_reading = (weights.data.numel() + weights.scales.numel()) / ours / (MEMCPY_BYTES / read)
    yield Row(work, threads, ours, "PyTorch bf16", bf16 / ours, of_reading if tokens == 1 else None)
    yield Row(work, threads, ours, "PyTorch f32", f32 / ours)


def rows(rounds: int) -> Iterator[Row]:
    yield from with_tokens("mxfp4", 1, 32, rounds)
    for tokens, experts in (1, 32), (4, 32), (16, 32), (96, 4), (512, 2):
        yield from with_tokens("mxfp8", tokens, experts, rounds)
