"""Operations on sizes, dtypes and layouts that are drawn from a seed, and so not tuned for.

Each is timed tiny, cache-sized and large. Both sides read the same memory, and each allocates its
own result, as in a user's program. Where PyTorch has no such operation, the peer is its copy of as
many bytes.
"""

import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

import stridewise as sw

from .contest import Row, Run, medians, normal, require_equal

ELEMENTS = {"tiny": 300, "cached": 60_000, "large": 12_000_000}
FLOATS = torch.float32, torch.bfloat16, torch.float16
BATCH_SECONDS = 0.002  # Shorter calls are repeated, so that reading the clock does not count.


@dataclass(frozen=True)
class Case:
    work: str
    ours: Run
    theirs: Run
    tolerance: float | None = 0  # None if the peer is a copy, which computes something else.


class Draw(random.Random):
    """The choices of one case, which `notes` records for its name."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.elements = 0
        self.notes: list[str] = []

    def sides(self, multiple: int = 1) -> tuple[int, int]:
        side = math.sqrt(self.elements)
        rows = max(1, round(side * 2 ** self.uniform(-2, 2)))
        return rows, max(1, round(self.elements / rows / multiple)) * multiple

    def tensor(self, shape: tuple[int, ...], dtype: torch.dtype, layout: str = "") -> torch.Tensor:
        layout = layout or self.choice(["dense", "dense", "sliced", "transposed"])
        self.notes.append(f"{layout} {str(dtype)[6:]} {'x'.join(map(str, shape))}")
        if layout == "transposed":
            return normal((*shape[:-2], shape[-1], shape[-2]), dtype).mT
        if layout == "sliced":
            return normal((*shape[:-1], shape[-1] + 3), dtype)[..., 1:-2]
        return normal(shape, dtype)


def copy_of(nbytes: int) -> Run:
    """A copy that reads and writes so many bytes in all."""
    source, destination = (normal((nbytes // 2,), torch.uint8) for _ in range(2))
    return lambda: destination.copy_(source)


def contiguous(draw: Draw) -> Case:
    x = draw.tensor(
        draw.sides(), draw.choice([*FLOATS, torch.uint8]), draw.choice(["sliced", "transposed"])
    )
    return Case("contiguous", sw.from_dlpack(x).contiguous, x.contiguous)


def cast(draw: Draw) -> Case:
    wide = [*FLOATS, torch.float64]
    pairs = [(a, b) for a in wide for b in wide if a != b and torch.float32 in (a, b)]
    pairs += [
        (torch.float32, torch.int32),
        (torch.int32, torch.float32),
        (torch.int64, torch.int32),
    ]
    pairs += [
        (torch.uint8, torch.float32),
        (torch.int32, torch.int64),
        (torch.float32, torch.int64),
    ]
    source, target = draw.choice(pairs)
    x = draw.tensor(draw.sides(), source, draw.choice(["dense", "sliced"]))
    ours = sw.from_dlpack(x)
    dtype = getattr(sw, str(target)[6:])
    return Case(f"to {dtype.name}", lambda: ours.to(dtype), lambda: x.to(target))


def arithmetic(draw: Draw) -> Case:
    (rows, cols), dtype = draw.sides(), draw.choice(FLOATS)
    a = draw.tensor((rows, cols), dtype, draw.choice(["dense", "sliced"]))
    b = draw.tensor(draw.choice([(rows, cols), (1, cols), (rows, 1), (1, 1)]), dtype, "dense")
    name, x, y = draw.choice(["add", "mul"]), sw.from_dlpack(a), sw.from_dlpack(b)
    ours, theirs = getattr(sw, name), getattr(torch, name)
    return Case(name, lambda: ours(x, y), lambda: theirs(a, b))


def imported_add(draw: Draw) -> Case:
    shape = draw.sides()
    a, b = (draw.tensor(shape, torch.float32, "dense") for _ in range(2))
    return Case("add, given PyTorch's tensors", lambda: sw.add(a, b), lambda: torch.add(a, b))


def total(draw: Draw) -> Case:
    x, dim = draw.tensor(draw.sides(), draw.choice(FLOATS)), draw.choice([0, 1])
    ours = sw.from_dlpack(x)
    return Case(f"sum along {dim}", lambda: sw.sum(ours, dim), lambda: torch.sum(x, dim), 0.02)


def cat(draw: Draw) -> Case:
    (rows, cols), dtype, dim = draw.sides(), draw.choice(FLOATS), draw.choice([0, 1])
    parts = [draw.tensor((rows, max(cols // 3, 1)), dtype, "dense")] * 3
    ours = [sw.from_dlpack(part) for part in parts]
    return Case(f"cat 3 along {dim}", lambda: sw.cat(ours, dim), lambda: torch.cat(parts, dim))


def product(draw: Draw, a_shape: tuple[int, ...], b_shape: tuple[int, ...]) -> Case:
    dtype = draw.choice([torch.float32, torch.float32, torch.bfloat16])
    a = draw.tensor(a_shape, dtype, "dense")
    b = draw.tensor(b_shape, dtype, draw.choice(["dense", "transposed"]))
    x, y = sw.from_dlpack(a), sw.from_dlpack(b)
    return Case("matmul", lambda: sw.matmul(x, y), lambda: torch.matmul(a, b), 0.02)


def matmul(draw: Draw) -> Case:
    m, k, n = (round(draw.elements**0.38 * 2 ** draw.uniform(-0.7, 0.7)) for _ in range(3))
    return product(draw, (m, k), (k, n))


def few_rows(draw: Draw) -> Case:
    k, n = draw.sides()
    return product(draw, (draw.choice([1, 1, 2, 4, 8]), k), (k, n))


def small_matrices(draw: Draw) -> Case:
    m, k, n = (draw.randint(3, 20) for _ in range(3))
    batch = max(2, min(draw.elements // (m * k), 8000))
    return product(draw, (batch, m, k), (batch, k, n))


def block_format(draw: Draw) -> Any:
    name = draw.choice(["mxfp8", "mxfp8", "mxfp4", "nvfp4", "fp8_1x128"])
    draw.notes.append(name)
    return name


def nbytes(mx: sw.MxTensor) -> int:
    return sum(part.numel() * part.dtype.itemsize for part in (mx.data, mx.scales))


def quantize(draw: Draw) -> Case:
    name, x = block_format(draw), draw.tensor(draw.sides(32), draw.choice(FLOATS[:2]))
    ours = sw.from_dlpack(x)
    moved = x.nbytes + nbytes(sw.quantize_mx(ours, format=name))
    return Case("quantize", lambda: sw.quantize_mx(ours, format=name), copy_of(moved), None)


def dequantize(draw: Draw) -> Case:
    name, x = block_format(draw), draw.tensor(draw.sides(32), torch.bfloat16, "dense")
    mx = sw.quantize_mx(x, format=name)
    return Case(
        "dequantize", lambda: mx.dequantize(sw.bfloat16), copy_of(x.nbytes + nbytes(mx)), None
    )


def requantize(draw: Draw) -> Case:
    name, x = block_format(draw), draw.tensor(draw.sides(32), torch.bfloat16, "dense")
    mx = sw.quantize_mx(x, format=name)
    return Case("requantize", mx.requantize, copy_of(2 * nbytes(mx)), None)


def embedding_bags(draw: Draw) -> Case:
    dim, length = 4 * draw.randint(4, 48), draw.randint(2, 40)
    bags = max(1, draw.elements // (dim * length))
    table = draw.tensor((max(draw.elements // dim, 2), dim), torch.float32, "dense")
    indices = torch.randint(len(table), (bags * length,))
    offsets = torch.arange(bags + 1) * length
    bits: Any = draw.choice([32, 8, 4])
    operators, options = torch.ops.quantized, {"include_last_offset": True}
    if bits == 32:
        tables, lookup = (
            sw.EmbeddingTables.quantize([table], bits=32),
            torch.nn.functional.embedding_bag,
        )
        theirs: Run = lambda: lookup(indices, table, offsets, mode="sum", include_last_offset=True)  # noqa: E731
    else:
        stem = "embedding_bag_byte" if bits == 8 else "embedding_bag_4bit"
        packed = getattr(operators, f"{stem}_prepack")(table)
        packed = normal(packed.shape, torch.uint8).copy_(packed)  # Onto pages of our size.
        tables = sw.EmbeddingTables.from_prepacked([packed], bits=bits)
        pool = getattr(operators, f"{stem}_rowwise_offsets")
        theirs = lambda: pool(packed, indices, offsets, **options)  # noqa: E731
    rows, ends = sw.from_dlpack(indices), sw.from_dlpack(offsets)
    return Case(f"{bits}-bit bags of {length}", lambda: tables.lookup(rows, ends), theirs, 0.01)


OPERATIONS: list[Callable[[Draw], Case]] = [
    contiguous,
    cast,
    arithmetic,
    imported_add,
    total,
    cat,
    matmul,
    few_rows,
    small_matrices,
    quantize,
    dequantize,
    requantize,
    embedding_bags,
]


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
    peer, goal = ("a copy", 0.7) if case.tolerance is None else ("PyTorch", 0.95)
    return Row(work, sw.get_num_threads(), seconds, peer, ratio, goal)


def rows(rounds: int, seed: int = 0, draws: int = 3, names: tuple[str, ...] = ()) -> Iterator[Row]:
    """`draws` cases of each operation at each size, and then their geometric mean."""
    ratios = []
    for operation in OPERATIONS:
        if names and operation.__name__ not in names:
            continue
        for size, elements in ELEMENTS.items():
            for index in range(draws):
                draw = Draw(f"{seed} {operation.__name__} {size} {index}")
                draw.elements = elements
                row = timed(operation(draw), draw.notes, rounds)
                ratios += [row.of_peer] if row.peer == "PyTorch" else []
                yield row
    if ratios:
        mean = math.exp(sum(map(math.log, ratios)) / len(ratios))
        yield Row("drawn cases, geometric mean", sw.get_num_threads(), None, "PyTorch", mean, 1.5)
