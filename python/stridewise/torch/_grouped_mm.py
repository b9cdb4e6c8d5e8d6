"""The operator grouped_mm, whose gradients are two more calls of it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

import stridewise as sw

from .._typing import BlockFormat
from . import _codes
from ._quantized import Quantized
from ._tangents import refuse_tangents


class Factor(NamedTuple):
    """An operand as the operator takes it. The tensors are as stored.

    Without a format, `values` are multiplied. With codes, `values` is only their carrier. With a
    format and no codes, `values` are quantized for the call, and the codes are not kept.
    """

    values: torch.Tensor | None
    codes: Sequence[torch.Tensor] = ()
    format: str = ""
    direction: str = "rowwise"
    transposed: bool = False

    def flipped(self) -> "Factor":
        return self._replace(transposed=not self.transposed)

    def payload(self) -> torch.Tensor:
        if self.codes:
            return self.codes[0]
        if self.values is None:
            raise ValueError("grouped_mm: an operand has neither values nor codes")
        return self.values

    def sizes(self) -> tuple[int, ...]:
        stored = (
            _codes.shape_of(self.payload(), self.format) if self.codes else self.payload().shape
        )
        if len(stored) not in (2, 3):
            raise ValueError(f"grouped_mm: an operand must have rank 2 or 3, not {len(stored)}")
        return (*stored[:-2], stored[-1], stored[-2]) if self.transposed else tuple(stored)

    def operand(self) -> Any:
        stored: torch.Tensor | sw.MxTensor = self.payload().detach()
        if self.codes:
            stored = _codes.as_mx(self.codes, self.format, self.direction)
        elif self.format:
            codes = _codes.encode(self.payload(), self.format, self.direction, "rceil")
            stored = _codes.as_mx(codes, self.format, self.direction)
        return stored.mT if self.transposed else stored


def grouped_mm(
    mat_a: torch.Tensor | Quantized,
    mat_b: torch.Tensor | Quantized,
    offs: torch.Tensor | None = None,
    *,
    b_format: BlockFormat | None = None,
    out_dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """As torch._grouped_mm, in any layout, with either operand plain or Quantized.

    With `b_format`, a plain `mat_b` is quantized along the summed dimension in the forward pass and
    again in the backward pass, so that no codes of it are kept in between. By default the result
    has the dtype of `mat_a`.
    """
    if b_format is not None and isinstance(mat_b, Quantized):
        raise ValueError("grouped_mm: b_format was given, but mat_b is quantized already")
    if out_dtype is None:
        dtype = (mat_a.carrier if isinstance(mat_a, Quantized) else mat_a).dtype
        out_dtype = dtype if dtype.itemsize > 1 else torch.bfloat16
    left, right = _factor(mat_a, None), _factor(mat_b, b_format)
    refuse_tangents("grouped_mm", left.values, right.values)
    result: torch.Tensor = _grouped_mm(*left, *right, offs, out_dtype)
    return result


def _factor(x: torch.Tensor | Quantized, format: str | None) -> Factor:
    if isinstance(x, Quantized):
        return Factor(x.carrier, x.codes, x.format, x.direction, x.transposed)
    # A transposed weight then gets its gradient in its own layout, with no copy.
    if x.dim() >= 2 and (format is not None or (x.stride(-2) == 1 and x.stride(-1) != 1)):
        return Factor(x.mT, [], format or "", "rowwise", True)
    return Factor(x, [])


@torch.library.custom_op("stridewise::grouped_mm", mutates_args=())
def _grouped_mm(
    a: torch.Tensor | None,
    a_codes: Sequence[torch.Tensor],
    a_format: str,
    a_direction: str,
    a_transposed: bool,
    b: torch.Tensor | None,
    b_codes: Sequence[torch.Tensor],
    b_format: str,
    b_direction: str,
    b_transposed: bool,
    offs: torch.Tensor | None,
    out_dtype: torch.dtype,
) -> torch.Tensor:
    left = Factor(a, a_codes, a_format, a_direction, a_transposed)
    right = Factor(b, b_codes, b_format, b_direction, b_transposed)
    out = _empty_result(*left, *right, offs, out_dtype)
    sw.grouped_mm(left.operand(), right.operand(), offs, out=out)
    return out


def _unpack(arguments: Sequence[Any]) -> tuple[Factor, Factor, Any, Any]:
    return Factor(*arguments[:5]), Factor(*arguments[5:10]), arguments[10], arguments[11]


def _empty_result(*arguments: Any) -> torch.Tensor:
    left, right, offs, dtype = _unpack(arguments)
    a, b = left.sizes(), right.sizes()
    if (len(a) == len(b) == 3) != (offs is None):
        raise ValueError("grouped_mm: an operand of rank 2 needs offs, and two stacks take none")
    groups = a[:1] if offs is None else [offs.numel()] if len(a) == len(b) else []
    return left.payload().new_empty((*groups, a[-2], b[-1]), dtype=dtype)


def _save(ctx: Any, inputs: Sequence[Any], output: torch.Tensor) -> None:
    *factors, offs, _ = _unpack(inputs)
    ctx.dtypes = [None if f.values is None else f.values.dtype for f in factors]
    ctx.wanted = [f.values is not None and f.values.requires_grad for f in factors]
    ctx.buffers = [len(f.codes) for f in factors]
    # A carrier is not saved: hooks that count or offload saved tensors would take its shape for
    # its size. Only a second derivative needs it.
    ctx.forms = [f._replace(values=f.values if f.codes else None, codes=()) for f in factors]
    saved = [offs]
    for factor, needed in zip(factors, reversed(ctx.wanted), strict=True):
        tensors: Sequence[torch.Tensor | None] = factor.codes or (factor.values,)
        saved += [tensor if needed else None for tensor in tensors]
    ctx.save_for_backward(*saved)


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    offs, *saved = ctx.saved_tensors
    factors = []
    for form, buffers in zip(ctx.forms, ctx.buffers, strict=True):
        count = max(buffers, 1)
        own, saved = saved[:count], saved[count:]
        carrier = form.values if torch.is_grad_enabled() else None
        factors.append(
            form._replace(values=carrier, codes=own)
            if buffers
            else form._replace(values=own[0], codes=[])
        )
    a, b = factors
    dy = Factor(gradient, [])
    result: list[Any] = []
    for i, (left, right) in enumerate([(dy, b.flipped()), (a.flipped(), dy)]):
        if factors[i].transposed:
            left, right = right.flipped(), left.flipped()
        own = _grouped_mm(*left, *right, offs, ctx.dtypes[i]) if ctx.wanted[i] else None
        result += [own, [None] * ctx.buffers[i], None, None, None]
    return (*result, None, None)


_grouped_mm.register_fake(_empty_result)
_grouped_mm.register_autograd(_backward, setup_context=_save)
