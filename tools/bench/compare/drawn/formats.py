"""Block formats and embedding tables."""

from typing import Any

import torch

import stridewise as sw

from ..contest import Run, normal
from .cases import FLOATS, Case, Draw, beside_a_copy


def block_format(draw: Draw) -> Any:
    name = draw.choice(["mxfp8", "mxfp8", "mxfp4", "nvfp4", "fp8_1x128"])
    draw.notes.append(name)
    return name


def nbytes(mx: sw.MxTensor) -> int:
    return sum(part.numel() * part.dtype.itemsize for part in (mx.data, mx.scales))


def quantizing(draw: Draw, layout: str) -> Case:
    name, x = block_format(draw), draw.tensor(draw.sides(32), draw.choice(FLOATS[:2]), layout)
    ours = sw.from_dlpack(x)
    moved = x.nbytes + nbytes(sw.quantize_mx(ours, format=name))
    return beside_a_copy("quantize", lambda: sw.quantize_mx(ours, format=name), moved)


def quantize(draw: Draw) -> Case:
    return quantizing(draw, draw.choice(["dense", "sliced"]))


def quantize_transposed(draw: Draw) -> Case:
    return quantizing(draw, "transposed")


def quantize_group(draw: Draw) -> Case:
    rows, cols = draw.sides(32)
    counts = [draw.randint(1, rows // 4 + 1) for _ in range(8)]
    x = draw.tensor((sum(counts), cols), torch.bfloat16, "dense")
    group = sw.GroupedTensor.wrap(sw.GroupLayout.varying_first(counts, cols), x)
    return beside_a_copy("quantize_mx_both_ways", group.quantize_mx_both_ways, 2 * x.nbytes)


def dequantize(draw: Draw) -> Case:
    name, x = block_format(draw), draw.tensor(draw.sides(32), torch.bfloat16, "dense")
    mx = sw.quantize_mx(x, format=name)
    return beside_a_copy("dequantize", lambda: mx.dequantize(sw.bfloat16), x.nbytes + nbytes(mx))


def requantize(draw: Draw) -> Case:
    name, x = block_format(draw), draw.tensor(draw.sides(32), torch.bfloat16, "dense")
    mx = sw.quantize_mx(x, format=name)
    return beside_a_copy("requantize", mx.requantize, 2 * nbytes(mx))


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


def quantize_table(draw: Draw) -> Case:
    dim, bits = 4 * draw.randint(4, 48), draw.choice([8, 4])
    table = draw.tensor((max(draw.elements // dim, 2), dim), torch.float32, "dense")
    stem = "embedding_bag_byte" if bits == 8 else "embedding_bag_4bit"
    theirs, ours = getattr(torch.ops.quantized, f"{stem}_prepack"), [sw.from_dlpack(table)]
    options: dict[str, Any] = {"bits": bits}
    return Case(
        f"quantize a table to {bits} bits",
        lambda: sw.EmbeddingTables.quantize(ours, **options),
        lambda: theirs(table),
        None,
    )


OPERATIONS = {
    "quantize": quantize,
    "quantize a transpose": quantize_transposed,
    "quantize a group both ways": quantize_group,
    "dequantize": dequantize,
    "requantize": requantize,
    "embedding bags": embedding_bags,
    "quantize an embedding table": quantize_table,
}
