"""The operator scaled_mm."""

from collections.abc import Sequence
from typing import Any

import torch

import stridewise as sw

from ._codes import as_bytes, as_typed
from ._tangents import refuse_tangents


def scaled_mm(
    mat_a: torch.Tensor,
    mat_b: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None = None,
    *,
    out_dtype: torch.dtype = torch.bfloat16,
) -> torch.Tensor:
    """As stridewise.scaled_mm. The bias has a gradient, and so do scales that are not of blocks."""
    operands = mat_a, mat_b, scale_a, scale_b
    refuse_tangents("scaled_mm", *operands, bias)
    if torch.is_grad_enabled() and any(x.requires_grad and x.dtype.itemsize == 1 for x in operands):
        raise ValueError(_NO_GRADIENT)
    result: torch.Tensor = _scaled_mm(
        *(as_bytes(x) for x in operands), bias, *(x.dtype for x in operands), out_dtype
    )
    return result


_NO_GRADIENT = (
    "scaled_mm: codes and the scales of blocks have no gradient; give grouped_mm Quantized operands"
)


@torch.library.custom_op("stridewise::scaled_mm", mutates_args=())
def _scaled_mm(
    a: torch.Tensor,
    b: torch.Tensor,
    scale_a: torch.Tensor,
    scale_b: torch.Tensor,
    bias: torch.Tensor | None,
    a_dtype: torch.dtype,
    b_dtype: torch.dtype,
    scale_a_dtype: torch.dtype,
    scale_b_dtype: torch.dtype,
    out_dtype: torch.dtype,
) -> torch.Tensor:
    out = _empty_result(a, b, out_dtype)
    sw.scaled_mm(
        as_typed(a.detach(), a_dtype),
        as_typed(b.detach(), b_dtype),
        as_typed(scale_a.detach(), scale_a_dtype),
        as_typed(scale_b.detach(), scale_b_dtype),
        None if bias is None else bias.detach(),
        out=out,
    )
    return out


def _empty_result(a: torch.Tensor, b: torch.Tensor, *rest: Any) -> torch.Tensor:
    if a.dim() != 2 or b.dim() != 2:
        raise ValueError(f"scaled_mm: expected two matrices, not ranks {a.dim()} and {b.dim()}")
    return a.new_empty((a.shape[0], b.shape[1]), dtype=rest[-1])


def _save(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
    a, b, scale_a, scale_b, bias, *ctx.dtypes, _ = inputs
    ctx.bias = None if bias is None else (bias.shape, bias.dtype)
    if not any(ctx.needs_input_grad[2:4]):
        return
    for scale, whole in (scale_a, (a.shape[0], 1)), (scale_b, (1, b.shape[1])):
        if scale.numel() != 1 and scale.shape != whole:
            raise ValueError(_NO_GRADIENT)
    ctx.save_for_backward(a, b, scale_a, scale_b)


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    dy = gradient.float()
    result: list[torch.Tensor | None] = [None] * 10
    if any(ctx.needs_input_grad[2:4]):
        a, b, scale_a, scale_b = ctx.saved_tensors
        one = dy.new_ones(())
        terms = dy * _scaled_mm(a, b, one, one, None, *ctx.dtypes, torch.float32)
        rows, cols = scale_a.reshape(-1, 1), scale_b.reshape(1, -1)
        result[2] = (terms * cols).sum_to_size(rows.shape).reshape(scale_a.shape)
        result[3] = (terms * rows).sum_to_size(cols.shape).reshape(scale_b.shape)
    if ctx.bias is not None:
        shape, dtype = ctx.bias
        result[4] = dy.sum(0).reshape(shape).to(dtype)
    return tuple(result)


_scaled_mm.register_fake(_empty_result)
_scaled_mm.register_autograd(_backward, setup_context=_save)
