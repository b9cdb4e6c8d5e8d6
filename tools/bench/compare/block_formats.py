"""NVFP4 and FP8 quantization of bfloat16, beside torchao under torch.compile.

Both sides allocate their results. The limit counts each pass that a format needs.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale
from torchao.quantization.quant_primitives import _choose_scale_float8, _quantize_affine_float8

import stridewise as sw

from .contest import Row, beside_memcpy, normal, require_equal

ROWS, COLS = 12288, 5120
BLOCKS = {"1x128": [1, 128], "128x128": [128, 128], "row": [1, COLS], "tensor": [ROWS, COLS]}


def to_nvfp4(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scales, data = nvfp4_quantize(x, 16, per_tensor_amax_to_scale(x.abs().max()))
    return data, scales


def to_fp8(x: torch.Tensor, block: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    scales = _choose_scale_float8(x, block)
    return _quantize_affine_float8(x, scales), scales


def rows(rounds: int) -> Iterator[Row]:
    x = normal((ROWS, COLS), torch.bfloat16)
    peers = {"nvfp4": partial(to_nvfp4)}
    peers |= {f"fp8_{name}": partial(to_fp8, block=block) for name, block in BLOCKS.items()}
    for name, peer in peers.items():
        torch.compiler.reset()
        ours = partial(sw.quantize_mx, x, format=name, recipe="torchao")
        theirs = partial(torch.compile(peer, dynamic=False), x)
        work = f"{name} quantize"
        # The compiler skips a rounding to bfloat16, so the bytes are checked against eager code.
        require_equal(work, ours().data, peer(x)[0])
        passes = 2 if name in ("nvfp4", "fp8_tensor") else 1
        moved = passes * x.nbytes + sum(result.nbytes for result in theirs())
        seconds, of_peer, of_memcpy = beside_memcpy(ours, theirs, moved, rounds)
        yield Row(work, sw.get_num_threads(), seconds, "torchao", of_peer, of_memcpy)
