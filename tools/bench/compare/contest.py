"""Times contenders in turn, so that all of them meet the same noise."""

import ctypes
import functools
import random
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import torch
from torch.utils.dlpack import from_dlpack

import stridewise as sw

Run = Callable[[], object]

MEMCPY_BYTES = 256 << 20


@dataclass(frozen=True)
class Row:
    """A ratio is a speed over that of the limit or the peer. None means no figure, or no goal."""

    work: str
    threads: int
    seconds: float | None
    peer: str
    of_peer: float
    peer_goal: float | None = None
    of_limit: float | None = None
    limit_goal: float | None = None


def medians(contenders: Sequence[Run], rounds: int, before: Run = lambda: None) -> list[float]:
    """Seconds for each. `before` runs ahead of every call, and is not timed."""
    seconds: list[list[float]] = [[] for _ in contenders]
    turns, order = list(zip(seconds, contenders, strict=True)), random.Random(0)
    for _ in range(rounds):
        order.shuffle(turns)  # What one leaves in the caches slows the next by up to a tenth.
        for times, run in turns:
            before()
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in seconds]


@functools.cache
def _memcpy(threads: int) -> Run:
    source, destination = (sw.empty(MEMCPY_BYTES, dtype=sw.uint8).fill_(1) for _ in range(2))
    share, pool = MEMCPY_BYTES // threads, ThreadPoolExecutor(threads)

    def part(i: int) -> None:
        ctypes.memmove(destination.data_ptr() + i * share, source.data_ptr() + i * share, share)

    def run() -> None:
        others = [pool.submit(part, i) for i in range(1, threads)]
        part(0)
        wait(others)

    return run


def beside_memcpy(ours: Run, peer: Run, moved: int, rounds: int) -> tuple[float, float, float]:
    """Our seconds, our speed over the peer's, and over memcpy's. `moved` counts both ways."""
    mine, theirs, memcpy = medians([ours, peer, _memcpy(sw.get_num_threads())], rounds)
    return mine, theirs / mine, (moved / mine) / (2 * MEMCPY_BYTES / memcpy)


def shared(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Zeros from our allocator, which asks for huge pages. Both sides get the same memory."""
    return from_dlpack(sw.zeros(tuple(shape), dtype=dtype))


def normal(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """Drawing every value would take longer than the benchmark. A prime period keeps rows apart."""
    result, period = shared(shape, dtype), (torch.randn(1_000_003) * 16).to(dtype)
    for piece in result.view(-1).split(len(period)):  # type: ignore[no-untyped-call]
        piece.copy_(period[: len(piece)])
    return result


def require_equal(work: str, ours: object, theirs: torch.Tensor, tolerance: float = 0) -> None:
    """Ends the run unless they agree: in every byte, or to a share of the norm."""
    got = from_dlpack(ours)
    if tolerance:
        equal = bool((got.float() - theirs.float()).norm() <= tolerance * theirs.float().norm())
    else:
        equal = torch.equal(got.view(torch.uint8), theirs.view(torch.uint8))
    if not equal:
        sys.exit(f"{work}: Stridewise and its peer disagree")
