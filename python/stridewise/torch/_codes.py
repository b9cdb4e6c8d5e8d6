"""The buffers of a block format as PyTorch tensors: data, scales, and for NVFP4 a tensor scale.

Operators take and give 8-bit floats as plain bytes. PyTorch cannot add or compare such floats,
which its own checks of an operator do.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import stridewise as sw

_PROBE = 256  # A multiple of every block size, and larger than any.


class _Geometry(NamedTuple):
    data: torch.dtype
    scales: torch.dtype
    columns_per_byte: int
    block: tuple[int, int]  # _PROBE stands for the whole extent.
    has_tensor_scale: bool


def options(format: str, direction: str) -> dict[str, Any]:
    """The keywords that name a form to the library, which checks them."""
    return {"format": format, "direction": direction}


@functools.cache
def _geometry(format: str, direction: str) -> _Geometry:
    """Asks the library, so that its table of formats is the only one."""
    sample = sw.quantize_mx(sw.zeros(_PROBE, _PROBE), **options(format, direction))
    rows, cols = sample.scales.shape
    return _Geometry(
        getattr(torch, sample.data.dtype.name),
        getattr(torch, sample.scales.dtype.name),
        _PROBE // sample.data.shape[1],
        (_PROBE // rows, _PROBE // cols),
        sample.tensor_scale is not None,
    )


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def dtypes(format: str) -> tuple[torch.dtype, torch.dtype]:
    """Those of the data and the scales."""
    form = _geometry(format, "rowwise")
    return form.data, form.scales


def _storage_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.uint8 if dtype.itemsize == 1 else dtype


def as_bytes(buffer: torch.Tensor) -> torch.Tensor:
    """The buffer as an operator takes it."""
    return buffer.view(torch.uint8) if buffer.dtype.itemsize == 1 else buffer


def as_typed(buffer: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Undoes as_bytes."""
    return buffer.view(dtype) if buffer.dtype == torch.uint8 and dtype.itemsize == 1 else buffer


def shape_of(data: torch.Tensor, format: str) -> tuple[int, ...]:
    """The shape of the values. Only pairs of 4-bit elements have no dtype but that of bytes."""
    return (*data.shape[:-1], data.shape[-1] * (2 if dtypes(format)[0] == torch.uint8 else 1))


def empty_codes(x: torch.Tensor, format: str, direction: str) -> list[torch.Tensor]:
    """Row-major buffers for `x`. Its sizes may be symbolic."""
    if x.dim() < 2:
        raise ValueError(f"quantize: expected a matrix or a stack of them, not rank {x.dim()}")
    form = _geometry(format, direction)
    if x.shape[-1] % form.columns_per_byte != 0:
        raise ValueError(f"quantize: {format} packs pairs of columns, and there are {x.shape[-1]}")
    stack = x.shape[:-2]
    blocks = [
        1 if extent == _PROBE else (size + extent - 1) // extent
        for size, extent in zip(x.shape[-2:], form.block, strict=True)
    ]
    codes = [
        x.new_empty((*x.shape[:-1], x.shape[-1] // form.columns_per_byte), dtype=torch.uint8),
        x.new_empty((*stack, *blocks), dtype=_storage_dtype(form.scales)),
    ]
    return [*codes, x.new_empty(stack, dtype=torch.float32)] if form.has_tensor_scale else codes


def _typed(codes: Sequence[torch.Tensor], format: str) -> list[torch.Tensor]:
    kinds = (*dtypes(format), torch.float32)
    return [as_typed(buffer.detach(), dtype) for buffer, dtype in zip(codes, kinds, strict=False)]


def encode(x: torch.Tensor, format: str, direction: str, rounding: Any) -> list[torch.Tensor]:
    """Quantizes into memory of PyTorch's allocator."""
    codes = empty_codes(x, format, direction)
    out = _typed(codes, format)
    sw.quantize_mx(
        x.detach(), rounding=rounding, per_matrix=True, out=out, **options(format, direction)
    )
    return codes


def as_mx(codes: Sequence[torch.Tensor], format: str, direction: str) -> sw.MxTensor:
    """The library's view of the buffers."""
    if len(codes) not in (2, 3):
        raise ValueError(
            f"expected data, scales and perhaps a tensor scale, not {len(codes)} tensors"
        )
    data, scales, *rest = _typed(codes, format)
    return sw.MxTensor(
        data, scales, tensor_scale=rest[0] if rest else None, **options(format, direction)
    )
