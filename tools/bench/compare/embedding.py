"""Embedding bags over 2M rows of 128, beside the FBGEMM kernels behind PyTorch's operators.

Every call gets fresh indices. Both sides read the same table, which is on huge pages.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal

import torch
from torch.utils.dlpack import from_dlpack

import stridewise as sw

from .contest import Row, medians, require_equal

ROWS, DIM, INDICES = 2_000_000, 128, 2**18


def of_width(bits: Literal[4, 8], name: str, rounds: int) -> Iterator[Row]:
    piece = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(torch.randn(10_000, DIM))
    packed = from_dlpack(sw.from_dlpack(piece.repeat(ROWS // len(piece), 1)).clone())
    tables = sw.EmbeddingTables.from_prepacked([packed], bits=bits)
    bag = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
    indices = torch.randint(ROWS, (INDICES,))

    def race(length: int) -> Iterator[Row]:
        work = f"int{bits} embedding bags of {length}"
        offsets, threads = torch.arange(0, INDICES + 1, length), sw.get_num_threads()
        runs: list[Callable[[], Any]] = [
            lambda: tables.lookup(indices, offsets),
            lambda: bag(packed, indices, offsets, include_last_offset=True),
        ]
        require_equal(work, runs[0](), runs[1](), 0.01)
        ours, theirs = medians(runs, 4 * rounds, before=lambda: indices.random_(ROWS))
        yield Row(work, threads, ours, "FBGEMM", theirs / ours)

    for length in 64, 8:
        yield from race(length)


def rows(rounds: int) -> Iterator[Row]:
    yield from of_width(8, "byte", rounds)
    yield from of_width(4, "4bit", rounds)
