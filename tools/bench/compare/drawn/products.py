"""Matrix products and attention."""

from typing import Any

import torch

import stridewise as sw

from .cases import FLOATS, Case, Draw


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


def experts(draw: Draw) -> Case:
    """MXFP8 weights, beside PyTorch's faster plain type on this processor."""
    count, tokens = draw.randint(2, 8), draw.choice([1, 1, 4, 24])
    draw.elements //= count
    outputs, inputs = draw.sides(32)
    w = draw.tensor((count, outputs, inputs), torch.bfloat16, "dense")
    x = draw.tensor((count, tokens, inputs), torch.bfloat16, "dense")
    ends = sw.from_dlpack(torch.arange(1, count + 1, dtype=torch.int32) * tokens)
    rows, weights = sw.from_dlpack(x.view(-1, inputs)), sw.quantize_mx(w).mT
    if tokens > 1 and not torch.cpu._is_avx512_bf16_supported():
        x, w = x.float(), w.float()
    return Case(
        "grouped_mm",
        lambda: sw.grouped_mm(rows, weights, ends, out_dtype=sw.bfloat16),
        lambda: torch.bmm(x, w.mT).view(-1, outputs).bfloat16(),
        0.05,
    )


def scaled(draw: Draw) -> Case:
    """Beside widening both operands, which is faster on a CPU than torch._scaled_mm."""
    m, k, n = (round(draw.elements**0.38 * 2 ** draw.uniform(-0.7, 0.7)) for _ in range(3))
    a = draw.tensor((m, k), torch.float32, "dense").to(torch.float8_e4m3fn)
    b = draw.tensor((k, n), torch.float32, "transposed").to(torch.float8_e4m3fn)
    of_a, of_b = torch.rand(m, 1), torch.rand(1, n)
    x, y, of_x, of_y = (sw.from_dlpack(operand) for operand in (a, b, of_a, of_b))
    return Case(
        "scaled_mm",
        lambda: sw.scaled_mm(x, y, of_x, of_y, out_dtype=sw.float32),
        lambda: (a.float() @ b.float()).mul_(of_a).mul_(of_b),
        0.02,
    )


def weight_gradients(draw: Draw) -> Case:
    m, tokens, n = (round(draw.elements**0.35 * 2 ** draw.uniform(-0.7, 0.7)) for _ in range(3))
    counts = [draw.randint(1, tokens) for _ in range(draw.randint(2, 8))]
    a, b = (draw.tensor((sum(counts), cols), torch.float32, "dense") for cols in (m, n))
    x, y = (
        sw.GroupedTensor.wrap(sw.GroupLayout.varying_first(counts, t.shape[1]), t) for t in (a, b)
    )
    pairs = list(zip(a.split_with_sizes(counts), b.split_with_sizes(counts), strict=True))
    return Case(
        "grouped_mm_weight_grad",
        lambda: sw.grouped_mm_weight_grad(x, y),
        lambda: torch.stack([left.T @ right for left, right in pairs]),
        0.02,
    )


def attention(draw: Draw) -> Case:
    heads, width = draw.randint(1, 4), draw.choice([16, 40, 64, 128])
    keys = max(2, round((draw.elements / heads) ** 0.5 * draw.uniform(0.3, 0.6)))
    queries, dtype = draw.choice([1, keys, keys]), draw.choice(FLOATS[:2])
    causal = queries > 1 and draw.random() < 0.5
    shapes = [(1, heads, rows, width) for rows in (queries, keys, keys)]
    theirs: list[Any] = [draw.tensor(shape, dtype, "dense").div_(16) for shape in shapes]
    ours: list[Any] = [sw.from_dlpack(operand) for operand in theirs]
    del draw.notes[-1]
    return Case(
        "causal attention" if causal else "attention",
        lambda: sw.scaled_dot_product_attention(ours[0], ours[1], ours[2], is_causal=causal),
        lambda: torch.nn.functional.scaled_dot_product_attention(
            theirs[0], theirs[1], theirs[2], is_causal=causal
        ),
        0.02,
    )


OPERATIONS = {
    "`matmul`": matmul,
    "`matmul` with 1 to 8 rows": few_rows,
    "`matmul` of many small matrices": small_matrices,
    "`scaled_mm`": scaled,
    "`grouped_mm` with MXFP8 weights": experts,
    "`grouped_mm_weight_grad`": weight_gradients,
    "attention": attention,
}
