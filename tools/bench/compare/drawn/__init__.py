"""Operations on sizes, dtypes and layouts that are drawn from a seed, and so not tuned for.

Each is timed tiny, cache-sized and large. Both sides read the same memory, and each allocates its
own result, as in a user's program. Where PyTorch has no such operation, the peer is its copy of as
many bytes.
"""

import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import stridewise as sw

from ..contest import Row, Run, medians, require_equal
from . import files, formats, products, tensors
from .cases import Case, Draw

OPERATIONS = [*tensors.OPERATIONS, *products.OPERATIONS, *formats.OPERATIONS, *files.OPERATIONS]
ELEMENTS = {"tiny": 300, "cached": 60_000, "large": 12_000_000}
LIMITS = "a copy", "cp"  # These do less than we do, and so are no part of the mean.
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


def timed(case: Case, notes: list[str], rounds: int) -> Row:
    work = f"{case.work}: {', '.join(notes)}"
    if case.tolerance is not None:
        wanted: Any = case.theirs()
        got: Any = case.ours()
        require_equal(work, got.contiguous(), wanted.contiguous(), case.tolerance)
    (ours, our_calls), (theirs, their_calls) = repeated(case.ours), repeated(case.theirs)
    mine, peers = medians([ours, theirs], rounds)
    seconds, ratio = mine / our_calls, (peers / their_calls) / (mine / our_calls)
    goal = 0.7 if case.peer in LIMITS else 0.95
    return Row(work, sw.get_num_threads(), seconds, case.peer, ratio, goal)


def rows(rounds: int, seed: int = 0, draws: int = 3, names: tuple[str, ...] = ()) -> Iterator[Row]:
    """`draws` cases of each operation at each size, and then their geometric mean."""
    ratios = []
    for operation in OPERATIONS:
        if names and operation.__name__ not in names:
            continue
        for size, elements in ELEMENTS.items():
            for index in range(draws):
                with tempfile.TemporaryDirectory() as folder:
                    draw = Draw(
                        f"{seed} {operation.__name__} {size} {index}", elements, Path(folder)
                    )
                    row = timed(operation(draw), draw.notes, rounds)
                ratios += [] if row.peer in LIMITS else [row.of_peer]
                yield row
    if ratios:
        mean = statistics.geometric_mean(ratios)
        yield Row("drawn cases, geometric mean", sw.get_num_threads(), None, "peers", mean, 1.5)
