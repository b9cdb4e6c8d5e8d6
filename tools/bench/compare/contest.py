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
    """A ratio is our speed over that of the peer or the limit. None means no figure."""

    work: str
    threads: int
    seconds: float | None
    peer: str
    of_peer: float
    of_limit: float | None = None
    drawn: tuple[str, str] | None = None  # For a drawn case, its operation and size.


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


def _in_shares(threads: int, part: Callable[[int, int], object]) -> Run:
    """Calls `part(first, count)` for each thread's share of MEMCPY_BYTES."""
    share, pool = MEMCPY_BYTES // threads, ThreadPoolExecutor(threads)

    def run() -> None:
        others = [pool.submit(part, i * share, share) for i in range(1, threads)]
        part(0, share)
        wait(others)

    return run


@functools.cache
def _memcpy(threads: int) -> Run:
    source, to = (sw.empty(MEMCPY_BYTES, dtype=sw.uint8).fill_(1) for _ in range(2))
    return _in_shares(
        threads, lambda at, count: ctypes.memmove(to.data_ptr() + at, source.data_ptr() + at, count)
    )


@functools.cache
def reading(threads: int) -> Run:
    """Reads MEMCPY_BYTES, in a search for a byte that is not there."""
    ones, memchr = sw.empty(MEMCPY_BYTES, dtype=sw.uint8).fill_(1), ctypes.CDLL(None).memchr
    memchr.argtypes = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t
    return _in_shares(threads, lambda at, count: memchr(ones.data_ptr() + at, 0, count))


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
