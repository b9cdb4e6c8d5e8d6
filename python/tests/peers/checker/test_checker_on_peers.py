"""The layout checker finds PyTorch's known faults, and nothing in operations that are right."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import bfloat16, float16, float64, int8, int32

import stridewise as sw
from stridewise.testing import assert_layouts, check_layouts

GENERATOR = torch.Generator().manual_seed(0)


def t(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, generator=GENERATOR).to(dtype).requires_grad_(grad)


def ints(high, *shape, dtype=torch.int64):
    return torch.randint(high, shape, generator=GENERATOR, dtype=dtype)


def n(*shape, dtype=np.float32):
    return t(*shape, dtype=float64).numpy().astype(dtype)


quantized = torch.ops.quantized

# The function, its arguments, and an operand and a kind of layout that break it.
FAULTS = {
    "median": (
        lambda x: x.median(0).values,
        [torch.tensor([5, 100, 200, 300, 400])],
        "x broadcast",
    ),
    "int_mm": (
        lambda a, b, o: torch._int_mm(a, b, out=o),
        [ints(9, 1, 16, dtype=int8), ints(9, 16, 8, dtype=int8), ints(9, 1, 8, dtype=int32)],
        "a unit_stride",
    ),
    "int8pack_mm": (
        lambda x, w, s: torch._weight_int8pack_mm(x, w, s),
        [t(4, 64, dtype=bfloat16), ints(9, 8, 64, dtype=int8), t(8, dtype=bfloat16)],
        "x misaligned",
    ),
    "byte_unpack": (
        lambda table: quantized.embedding_bag_byte_unpack(table),
        [quantized.embedding_bag_byte_prepack(t(4, 8))],
        "table stepped",
    ),
    "narrow_copy": (
        lambda x, o: torch.narrow_copy(x, 0, 1, 2, out=o),
        [t(4, 3), torch.empty(2, 3)],
        "o padded",
    ),
    "batch_norm": (
        lambda x, mean, var: F.batch_norm(x, mean, var, training=True),
        [t(2, 3), t(3), t(3).abs()],
        "mean negated",
    ),
    "gelu": (lambda x, o: F.gelu(x, out=o), [t(4, 6), torch.empty(4, 6)], "o permuted"),
    "tril": (
        lambda x, o: torch.tril(x, out=o),
        [t(2, 3, 2, 2), torch.empty(2, 3, 2, 2)],
        "o permuted",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_known_fault_is_found_and_reproduced(name):
    if name == "int_mm" and not torch.cpu._is_vnni_supported():
        pytest.skip("PyTorch takes the faulty path only with AVX-512 VNNI")
    fn, args, culprit = FAULTS[name]
    operand, layout = culprit.split()
    report = check_layouts(fn, args)
    found = [f for f in report.failures if f.operands[0].name == operand and layout in f.layouts]
    assert found, report
    with pytest.raises(AssertionError, match="FAILED"):
        exec(found[0].reproducer, {"fn": fn, "args": args})


RIGHT = {
    "add": (torch.add, t(3, 4), t(4)),
    "add out": (lambda a, b, o: torch.add(a, b, out=o), t(3, 4), t(3, 4), torch.empty(3, 4)),
    "addcdiv_": (torch.Tensor.addcdiv_, t(2, 3), t(2, 3), t(2, 3)),
    "foreach": (torch._foreach_add_, [t(3), t(2, 2)], [t(3), t(2, 2)]),
    "where": (torch.where, t(3, 4) > 0, t(3, 4), t(3, 4)),
    "floor": (torch.floor, torch.arange(12.0).view(3, 4)),
    "cast": (lambda x: x.to(torch.float8_e4m3fn), t(4, 40, dtype=bfloat16)),
    "sum": (torch.sum, t(30, 70)),
    "sum bf16": (lambda x: x.sum(0), t(64, 5, dtype=bfloat16)),
    "item": (lambda x: x.mean().item(), t(20, 30)),
    "var": (lambda x: torch.var_mean(x, 1), t(3, 50) + 1000),
    "cumsum": (lambda x: x.cumsum(1), t(3, 40, dtype=float16)),
    "max": (lambda x: x.max(1), t(4, 40)),
    "sort ties": (torch.sort, ints(3, 4, 30).float()),
    "argsort of integers": (torch.argsort, ints(50, 3, 30)),
    "topk ties": (lambda x: x.topk(3), ints(3, 4, 30).float()),
    "unique": (torch.unique, ints(5, 4, 6)),
    "nonzero": (torch.nonzero, ints(2, 4, 6)),
    "cat": (torch.cat, [t(2, 3), t(1, 3), t(0, 3)]),
    "reshape": (lambda x: x.reshape(-1), t(2, 3, 4)),
    "t_": (torch.Tensor.t_, t(2, 3)),
    "gather": (lambda x, i: x.gather(1, i), t(3, 5, grad=True), ints(5, 3, 4)),
    "index_put_": (
        lambda x, i, v: x.index_put_((i,), v),
        t(12),
        torch.randperm(12, generator=GENERATOR).view(3, 4),
        t(3, 4),
    ),
    "mm": (torch.mm, t(5, 33, grad=True), t(33, 4, grad=True)),
    "bmm bf16": (torch.bmm, t(2, 3, 16, dtype=bfloat16), t(2, 16, 4, dtype=bfloat16)),
    "inv": (torch.linalg.inv, t(4, 4)),
    "qr": (torch.linalg.qr, t(4, 3, dtype=float64)),
    "fft": (torch.fft.fft, t(3, 8, dtype=torch.complex64)),
    "softmax": (lambda x: x.softmax(-1), t(3, 20, dtype=bfloat16, grad=True)),
    "layer_norm": (lambda x, w: F.layer_norm(x, (8,), w), t(2, 3, 8, grad=True), t(8, grad=True)),
    "batch_norm": (
        lambda x, mean, var: F.batch_norm(x, mean, var, training=True),
        t(2, 3, 2, 2, grad=True),
        t(3),
        t(3).abs(),
    ),
    "conv2d": (F.conv2d, t(1, 2, 5, 5), t(3, 2, 3, 3)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 2), t(1, 3, 4, 4, grad=True)),
    "cross_entropy": (F.cross_entropy, t(4, 5, grad=True), ints(5, 4)),
    "embedding": (F.embedding, ints(6, 2, 3), t(6, 4, grad=True)),
    "np.add out": (np.add, n(3, 4), n(3, 4), n(3, 4)),
    "np.sum": (lambda x: x.sum(0), n(300, 3)),
    "np.sum f16": (lambda x: x.sum(1), n(3, 60, dtype=np.float16)),
    "np.matmul": (np.matmul, n(4, 20, dtype=np.float64), n(20, 3, dtype=np.float64)),
    "np.einsum": (np.einsum, "ij,kj->ik", n(3, 9), n(2, 9)),
    "np.exp": (np.exp, n(3, 20)),
    "np.argsort": (np.argsort, n(3, 20)),
    "np.median": (np.median, n(3, 5)),
    "np.take": (np.take, n(9), ints(9, 2, 3).numpy()),
    "np.sort in place": (np.ndarray.sort, n(3, 5)),
    "np.svd": (np.linalg.svd, n(4, 3)),
    "np.rfft": (np.fft.rfft, n(3, 8)),
    "np strings": (np.strings.upper, np.array([["abc", "de"], ["f", "ghi"]])),
    "sw.matmul": (sw.matmul, n(3, 8), n(8, 2)),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_operation_passes(name):
    fn, *args = RIGHT[name]
    report = assert_layouts(fn, args, skip=["negated"] * (name in FAULTS))
    assert report.cases.passed > 20
