"""Permuting copies of about 128 MiB into a preallocated tensor, beside PyTorch's copy_."""

import math
import statistics
import sys
from collections.abc import Iterator

import torch

import stridewise as sw

from .contest import Row, beside_memcpy, normal, require_equal, shared

TYPES = {1: torch.int8, 2: torch.bfloat16, 4: torch.float32, 8: torch.float64}

# Bytes in an element, the source's shape, the permutation, and the offset of both sides.
CASES = [
    (1, (8192, 16384), (1, 0), 0),
    (2, (8192, 8192), (1, 0), 0),
    (4, (4096, 8192), (1, 0), 0),
    (8, (4096, 4096), (1, 0), 0),
    (4, (5793, 5791), (1, 0), 0),
    (2, (8191, 8193), (1, 0), 1),
    (4, (4096, 8192), (1, 0), 3),
    (2, (64, 1024, 1024), (0, 2, 1), 0),
    (4, (320, 320, 320), (2, 1, 0), 0),
    (8, (255, 257, 253), (1, 2, 0), 0),
    (1, (509, 521, 503), (1, 0, 2), 5),
    (4, (40, 256, 56, 56), (0, 2, 3, 1), 0),
    (2, (80, 56, 56, 256), (0, 3, 1, 2), 0),
    (1, (800, 224, 224, 3), (0, 3, 1, 2), 0),
    (2, (8, 2048, 32, 128), (0, 2, 1, 3), 0),
    (2, (8, 2048, 32, 128), (0, 2, 3, 1), 0),
    (4, (8, 64, 32, 45, 47), (0, 2, 3, 4, 1), 1),
    (8, (28, 28, 28, 28, 28), (4, 3, 2, 1, 0), 0),
    (4, (56, 3, 14, 32, 14, 32), (0, 2, 4, 1, 3, 5), 0),
    (4, (16, 16, 16, 16, 16, 32), (5, 3, 1, 4, 0, 2), 0),
]


def measure(
    size: int, shape: tuple[int, ...], dims: tuple[int, ...], late: int, rounds: int
) -> tuple[float, float]:
    length = (math.prod(shape) + late,)
    source = normal(length, TYPES[size])[late:].view(shape).permute(dims)
    mine, theirs = (shared(length, TYPES[size])[late:].view(source.shape) for _ in range(2))
    ours = sw.from_dlpack(mine)
    require_equal(f"copy of {shape}", ours.copy_(source), theirs.copy_(source))
    _, of_peer, of_memcpy = beside_memcpy(
        lambda: ours.copy_(source), lambda: theirs.copy_(source), 2 * mine.nbytes, rounds
    )
    figures = f"{of_memcpy:.2f} of memcpy, {of_peer:.1f} x PyTorch"
    print(f"  {size} bytes, {shape} to {dims}, offset {late}: {figures}", file=sys.stderr)
    return of_peer, of_memcpy


def rows(rounds: int) -> Iterator[Row]:
    # Twenty shapes make up for fewer rounds.
    of_peer, of_memcpy = zip(*(measure(*case, max(rounds // 2, 1)) for case in CASES), strict=True)
    mean, threads = statistics.geometric_mean, sw.get_num_threads()
    work = f"{len(CASES)} permuting copies"
    yield Row(f"{work}, geometric mean", threads, None, "PyTorch", mean(of_peer), mean(of_memcpy))
    yield Row(f"{work}, the worst", threads, None, "PyTorch", min(of_peer), min(of_memcpy))
