"""MX quantization of bfloat16, beside torchao under torch.compile. All outputs are preallocated."""

from collections.abc import Iterator

import torch
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx

import stridewise as sw

from .contest import Row, Run, beside_memcpy, normal, require_equal, shared

TOKENS, HIDDEN, EXPERTS = 32768, 4096, 256
E4M3, E2M1 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2
Pair = tuple[torch.Tensor, torch.Tensor]


def uneven_rows() -> list[int]:
    """Some experts are idle, most get a few dozen tokens, and some get hundreds."""
    rows = [(i * 97 % EXPERTS) ** 2 // 174 for i in range(1, EXPERTS)]
    return [TOKENS - sum(rows), *rows]


def quantize_into(out: Pair, x: torch.Tensor, element: torch.dtype) -> None:
    scales, data = to_mx(x.contiguous(), element, 32, ScaleCalculationMode.RCEIL)
    out[0].copy_(data)
    out[1].copy_(scales.view(torch.uint8))


def dequantize_into(out: torch.Tensor, mx: Pair) -> None:
    out.copy_(to_dtype(mx[0], mx[1].view(torch.float8_e8m0fnu), E4M3, 32, out.dtype))


def buffers(rows: int, cols: int, packed: bool = False) -> Pair:
    data = shared((rows, cols // 2), torch.uint8) if packed else shared((rows, cols), E4M3)
    return data, shared((rows, cols // 32), torch.uint8)


def rows(rounds: int) -> Iterator[Row]:
    torch.compiler.reset()
    quantize = torch.compile(quantize_into, dynamic=False)
    dequantize = torch.compile(dequantize_into, dynamic=False)
    x = normal((TOKENS, HIDDEN), torch.bfloat16)
    ours, theirs = buffers(TOKENS, HIDDEN), buffers(TOKENS, HIDDEN)
    ours4, theirs4 = buffers(TOKENS, HIDDEN, True), buffers(TOKENS, HIDDEN, True)
    # torchao has rowwise blocks only, so its columnwise result is that of the transpose.
    ours_down = shared(x.shape, E4M3), shared((TOKENS // 32, HIDDEN), torch.uint8)
    theirs_down = buffers(HIDDEN, TOKENS)
    restored, their_restored = shared(x.shape, x.dtype), shared(x.shape, x.dtype)

    # Rowwise, a group is one matrix to torchao.
    uneven = sw.GroupLayout.varying_first(uneven_rows(), HIDDEN)
    group, mx_group = sw.GroupedTensor.wrap(uneven, x), sw.GroupedTensor.wrap_mx(uneven, ours)
    restored_group = sw.GroupedTensor.wrap(uneven, restored)
    whole = sw.GroupLayout.uniform(1, TOKENS, HIDDEN)
    single, both = sw.GroupedTensor.wrap(whole, x), sw.GroupedTensor.wrap_mx(whole, ours, ours_down)

    def race(work: str, mine: Run, peer: Run, *pairs: Pair) -> Row:
        """`pairs` are our outputs and theirs."""
        for got, _ in pairs:
            got.view(torch.uint8).zero_()
        mine(), peer()
        for got, wanted in pairs:
            require_equal(work, got, wanted.contiguous())
        read = ours[0].nbytes + ours[1].nbytes if "dequantize" in work else x.nbytes
        moved = read + sum(got.nbytes for got, _ in pairs)
        seconds, of_peer, of_memcpy = beside_memcpy(mine, peer, moved, rounds)
        return Row(work, sw.get_num_threads(), seconds, "torchao", of_peer, of_memcpy)

    def along() -> None:
        quantize(theirs, x, E4M3)

    def down() -> None:
        quantize(theirs_down, x.T, E4M3)

    def back() -> None:
        dequantize(their_restored, theirs)

    rowwise = list(zip(ours, theirs, strict=True))
    columnwise = [(a, b.T) for a, b in zip(ours_down, theirs_down, strict=True)]
    values, mx = (restored, their_restored), sw.MxTensor(*ours)
    yield race("MXFP8 quantize", lambda: sw.quantize_mx(x, out=ours), along, *rowwise)
    yield race(
        "MXFP8 quantize, 256 experts", lambda: group.quantize_mx(out=mx_group), along, *rowwise
    )
    yield race("MXFP8 dequantize", lambda: mx.dequantize(out=restored), back, values)
    yield race(
        "MXFP8 dequantize, 256 experts",
        lambda: mx_group.dequantize(out=restored_group),
        back,
        values,
    )
    yield race(
        "MXFP8 columnwise",
        lambda: sw.quantize_mx(x, direction="columnwise", out=ours_down),
        down,
        *columnwise,
    )
    yield race(
        "MXFP8 both ways",
        lambda: single.quantize_mx(out=both),
        lambda: [run() for run in (along, down)],
        *rowwise,
        *columnwise,
    )
    yield race(
        "MXFP4 quantize",
        lambda: sw.quantize_mx(x, element="e2m1", out=ours4),
        lambda: quantize(theirs4, x, E2M1),
        *zip(ours4, theirs4, strict=True),
    )
