"""Operations on sizes, dtypes and layouts that are drawn from a seed, and so not tuned for.

Each is timed tiny, cache-sized and large. Both sides read the same memory, and each allocates its
own result, as in a user's program. Where PyTorch has no such operation, the peer is its copy of as
many bytes.
"""

import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import stridewise as sw

from ..contest import Row, Run, medians, require_equal
from . import files, formats, products, tensors
from .cases import Case, Draw

OPERATIONS = tensors.OPERATIONS | products.OPERATIONS | formats.OPERATIONS | files.OPERATIONS
ELEMENTS = {"tiny": 300, "cached": 60_000, "large": 12_000_000}
BATCH_SECONDS = 0.002  # Shorter calls are repeated, so that reading the clock does not count.


def repeated(run: Run) -> tuple[Run, int]:
    run()
    start = time.perf_counter()
    run()
    calls = math.ceil(BATCH_SECONDS / (time.perf_counter() - start))

    def batch() -> None:
        for _ in range(calls):
            run()

    return batch, calls


def timed(case: Case, notes: list[str], rounds: int, drawn: tuple[str, str]) -> Row:
    work = f"{case.work}, {drawn[1]}: {', '.join(notes)}"
    if case.tolerance is not None:
        wanted: Any = case.theirs()
        got: Any = case.ours()
        require_equal(work, got.contiguous(), wanted.contiguous(), case.tolerance)
    (ours, our_calls), (theirs, their_calls) = repeated(case.ours), repeated(case.theirs)
    mine, peers = medians([ours, theirs], rounds)
    seconds, ratio = mine / our_calls, (peers / their_calls) / (mine / our_calls)
    return Row(work, sw.get_num_threads(), seconds, case.peer, ratio, drawn=drawn)


def rows(rounds: int, seed: int = 0, draws: int = 3) -> Iterator[Row]:
    """`draws` cases of each operation at each size."""
    for title, operation in OPERATIONS.items():
        for size, elements in ELEMENTS.items():
            for index in range(draws):
                with tempfile.TemporaryDirectory() as folder:
                    draw = Draw(
                        f"{seed} {operation.__name__} {size} {index}", elements, Path(folder)
                    )
                    yield timed(operation(draw), draw.notes, rounds, (title, size))
