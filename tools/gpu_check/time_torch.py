"""Times PyTorch on the cases of timings.cc that it has, and writes their seconds as JSON.

    python time_torch.py DEVICE SIDE ROUNDS CALLS OUTPUT

Exits with 3 if there is no PyTorch, or it lacks the device. A case that it refuses is left out.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

try:
    import torch
except ImportError as error:
    print(error)
    sys.exit(3)

Case = tuple[str, Callable[[], object]]


def copy_case(name: str, src: torch.Tensor, dtype: torch.dtype) -> Case:
    dst = torch.empty(src.shape, dtype=dtype)
    return name, lambda: dst.copy_(src)


def copies(side: int) -> Iterator[Case]:
    x = torch.randn(side, side)
    yield copy_case("copy", x, x.dtype)
    yield copy_case("copy_strided", x[:, : side // 2], x.dtype)
    yield copy_case("copy_misaligned", x.bfloat16()[:, 3:-2], torch.bfloat16)
    yield copy_case("copy_small", x[0], x.dtype)
    yield copy_case("transpose_float32", x.T, x.dtype)
    yield copy_case("transpose_bfloat16", x.bfloat16().T, torch.bfloat16)
    yield copy_case("transpose_misaligned", x[:, 1:].T, x.dtype)
    yield copy_case("cast_to_bfloat16", x, torch.bfloat16)
    odd = torch.randn(side, side - 3, dtype=torch.bfloat16)
    yield copy_case("transpose_odd", odd[:-1].T, odd.dtype)
    yield "pad", lambda: torch.nn.functional.pad(odd, (0, 3))


def other_types(side: int) -> Iterator[Case]:
    x = torch.randn(side, side, dtype=torch.bfloat16)
    yield copy_case("cast_to_float16", x, torch.float16)
    yield copy_case("cast_to_int32", x, torch.int32)
    yield copy_case("transpose_uint8", x.view(torch.uint8).T, torch.uint8)
    yield copy_case("transpose_and_cast", x.T, torch.float32)
    yield copy_case("transpose_odd_uint8", x.view(torch.uint8)[1:].T, torch.uint8)
    yield copy_case("transpose_odd_float64", x.view(torch.float64)[1:].T, torch.float64)
    yield copy_case("transpose_complex128", x.view(torch.complex128).T, torch.complex128)
    yield copy_case("transpose_float64", x.view(torch.float64).T, torch.float64)


def arithmetic(side: int) -> Iterator[Case]:
    a, b, out = torch.randn(3, side, side, dtype=torch.bfloat16)
    yield "fill", lambda: out.fill_(1.5)
    for name, dtype in ("add", a.dtype), ("add_float32", torch.float32), ("add_int32", torch.int32):
        yield name, partial(torch.add, a.view(dtype), b.view(dtype), out=out.view(dtype))
    yield "sum_float32", partial(a.view(torch.float32).sum, 1)
    row = b[0]
    yield "add_row", lambda: torch.add(a, row, out=out)
    yield "sum_rows", lambda: a.sum(1)
    yield "sum_columns", lambda: a.sum(0)
    yield "sum_all", a.sum


def flattening(suffix: str, count: int, length: int, dtype: torch.dtype) -> Iterator[Case]:
    members = [torch.randn(length, dtype=dtype) for _ in range(count)]
    yield "flatten" + suffix, lambda: torch.cat(members)
    views = list(torch.split(torch.cat(members), length))
    yield "unflatten" + suffix, lambda: torch._foreach_copy_(members, views)


def quantize(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    blocks = torch.unflatten(x, -1, (-1, 32)).float()
    exponents = (blocks.abs().amax(-1, keepdim=True) / 448).log2().ceil()
    codes = (blocks * (-exponents).exp2()).to(torch.float8_e4m3fn)
    return codes.flatten(-2).contiguous(), (exponents + 127).to(torch.uint8)


def dequantize(codes: torch.Tensor, scales: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    blocks = torch.unflatten(codes, -1, (-1, 32)).float()
    return (blocks * (scales.float() - 127).exp2()).to(dtype)


def mx(side: int) -> Iterator[Case]:
    """PyTorch has no such kernels, so on a GPU torch.compile makes them."""
    x = torch.randn(side, side, dtype=torch.bfloat16)
    floats = x.float()
    codes, scales = quantize(x)
    to_mx = torch.compile(quantize, dynamic=False, disable=not x.is_cuda)
    from_mx = torch.compile(dequantize, dynamic=False, disable=not x.is_cuda)
    yield "quantize_rowwise", lambda: to_mx(x)
    yield "quantize_float32", lambda: to_mx(floats)
    yield "quantize_transposed", lambda: to_mx(x.T)
    yield "dequantize_rowwise", lambda: from_mx(codes, scales, torch.bfloat16)
    yield "dequantize_rowwise_32", lambda: from_mx(codes, scales, torch.float32)


def lookup(side: int, name: str, row_bytes: int, operator: Callable[..., object]) -> Case:
    rows = side * side // 128
    table = torch.randint(0, 64, (rows, row_bytes), dtype=torch.uint8)
    indices = torch.randint(0, rows, (side * 64,), dtype=torch.int32)
    offsets = torch.arange(0, side * 64, 64, dtype=torch.int32)
    return name, lambda: operator(table, indices, offsets)


def products(side: int) -> Iterator[Case]:
    experts, width, many = max(side // 512, 2), max(side // 4, 160), 40 if side < 2048 else 512
    w = torch.randn(experts, width, width, dtype=torch.bfloat16)
    for tokens in 1, 16, many:
        x = torch.randn(experts * tokens, width, dtype=torch.bfloat16)
        offs = torch.arange(1, experts + 1, dtype=torch.int32) * tokens
        yield f"experts_{tokens}_bfloat16", partial(torch._grouped_mm, x, w.mT, offs)
    yield "input_grad_bfloat16", partial(torch._grouped_mm, x, w, offs)
    yield "weight_grad_bfloat16", partial(torch._grouped_mm, x.T, x, offs)
    for name, dtype, width in (
        ("matmul", torch.bfloat16, side // 4),
        ("matmul_odd", torch.bfloat16, side // 4 - 1),
        ("matmul_float32", torch.float32, side // 4),
    ):
        x = torch.randn(width, width, dtype=dtype)
        yield name, partial(torch.mm, x, x, out=torch.empty_like(x))


def cases(side: int) -> Iterator[Case]:
    yield from copies(side)
    yield from other_types(side)
    yield from arithmetic(side)
    yield from flattening("", 128, side * side // 256, torch.float32)
    yield from flattening("_odd", 128, side * side // 128 - 1, torch.bfloat16)
    yield from flattening("_small", min(10_000, side), 256, torch.float32)
    q, k, v = torch.randn(3, 1, 16, side // 16, 64, dtype=torch.bfloat16)
    yield "attention", lambda: torch.nn.functional.scaled_dot_product_attention(q, k, v)
    yield lookup(side, "lookup_int8", 136, torch.ops.quantized.embedding_bag_byte_rowwise_offsets)
    yield lookup(side, "lookup_int4", 68, torch.ops.quantized.embedding_bag_4bit_rowwise_offsets)
    yield from products(side)
    yield from mx(side)  # Last, as compiling takes long.


def seconds(work: Callable[[], object], calls: int, wait: Callable[[], None]) -> float:
    work()
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    wait()
    return (time.perf_counter() - start) / calls


def main() -> int:
    device = torch.device(sys.argv[1])
    side, rounds, calls = map(int, sys.argv[2:5])
    if device.type == "cuda" and not torch.cuda.is_available():
        print(f"PyTorch {torch.__version__} has no CUDA device")
        return 3

    def wait() -> None:
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    results: dict[str, float] = {}
    with device:
        for name, work in cases(side):
            try:
                results[name] = min(seconds(work, calls, wait) for _ in range(rounds))
            except RuntimeError as error:
                print(f"{name}: {error}")
            # After each case, so that those before a failure count.
            report = {"version": torch.__version__, "seconds": results}
            Path(sys.argv[5]).write_text(json.dumps(report))
    return 0


if __name__ == "__main__":
    sys.exit(main())
