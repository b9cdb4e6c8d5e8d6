"""The operators quantize and dequantize, and the value that passes between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from .._typing import BlockFormat, MxDirection, MxRounding
from . import _codes
from ._tangents import refuse_tangents


class Quantized(NamedTuple):
    """A matrix, or a stack of them, in a block format.

    Codes have no gradient, so `carrier` stands for the values in the autograd graph. It has their
    shape and dtype and takes the memory of one element. Gradients pass straight through it to the
    tensor that was quantized. All tensors are as stored, whether or not `transposed` is set.
    """

    carrier: torch.Tensor
    data: torch.Tensor
    scales: torch.Tensor
    tensor_scale: torch.Tensor | None
    format: str
    direction: str
    transposed: bool = False

    @staticmethod
    def wrap(
        data: torch.Tensor,
        scales: torch.Tensor,
        tensor_scale: torch.Tensor | None = None,
        *,
        format: BlockFormat = "mxfp8",
        direction: MxDirection = "rowwise",
        dtype: torch.dtype = torch.bfloat16,
    ) -> "Quantized":
        """Codes from elsewhere, or their bytes. `carrier.requires_grad_()` asks for a gradient."""
        kinds = _codes.dtypes(format)
        data, scales = _codes.as_typed(data, kinds[0]), _codes.as_typed(scales, kinds[1])
        if (data.dtype, scales.dtype) != kinds:
            raise ValueError(
                f"{format} has data and scales of {kinds}, not {(data.dtype, scales.dtype)}"
            )
        carrier = data.new_zeros((), dtype=dtype).expand(_codes.shape_of(data, format))
        return Quantized(carrier, data, scales, tensor_scale, format, direction)

    @property
    def codes(self) -> list[torch.Tensor]:
        """The data, the scales and any tensor scale, with 8-bit floats as plain bytes."""
        rest = [] if self.tensor_scale is None else [self.tensor_scale]
        return [_codes.as_bytes(self.data), _codes.as_bytes(self.scales), *rest]

    @property
    def mT(self) -> "Quantized":
        """This with its last two dimensions swapped. Nothing is copied."""
        return Quantized(
            self.carrier,
            self.data,
            self.scales,
            self.tensor_scale,
            self.format,
            self.direction,
            not self.transposed,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # The pickle module cannot load PyTorch's 8-bit floats.
        return _from_bytes, (self.carrier, self.codes, self.format, self.direction, self.transposed)


def _from_bytes(
    carrier: torch.Tensor,
    codes: Sequence[torch.Tensor],
    format: str,
    direction: str,
    transposed: bool = False,
) -> Quantized:
    kinds = _codes.dtypes(format)
    data, scales = _codes.as_typed(codes[0], kinds[0]), _codes.as_typed(codes[1], kinds[1])
    tensor_scale = codes[2] if len(codes) > 2 else None
    return Quantized(carrier, data, scales, tensor_scale, format, direction, transposed)


def quantize(
    x: torch.Tensor,
    format: BlockFormat = "mxfp8",
    *,
    direction: MxDirection = "rowwise",
    rounding: MxRounding = "rceil",
) -> Quantized:
    """As stridewise.quantize_mx. Each matrix of a stack is quantized by itself."""
    refuse_tangents("quantize", x)
    carrier, *codes = _quantize(x, format, direction, rounding)
    return _from_bytes(carrier, codes, format, direction)


def dequantize(x: Quantized, dtype: torch.dtype | None = None) -> torch.Tensor:
    """The values, by default in the dtype that they had."""
    refuse_tangents("dequantize", x.carrier)
    values: torch.Tensor = _dequantize(
        x.carrier, x.codes, x.format, x.direction, dtype or x.carrier.dtype
    )
    return values.mT if x.transposed else values


def _empty_carrier(x: torch.Tensor) -> torch.Tensor:
    return x.new_empty_strided(x.shape, [0] * x.dim())


@torch.library.custom_op("stridewise::quantize", mutates_args=())
def _quantize(x: torch.Tensor, format: str, direction: str, rounding: str) -> list[torch.Tensor]:
    carrier = _empty_carrier(x)
    carrier.as_strided([min(x.numel(), 1)], [1]).zero_()
    return [carrier, *_codes.encode(x, format, direction, rounding)]


@_quantize.register_fake
def _(x: torch.Tensor, format: str, direction: str, rounding: str) -> list[torch.Tensor]:
    return [_empty_carrier(x), *_codes.empty_codes(x, format, direction)]


def _mark_codes(ctx: Any, inputs: Any, output: list[torch.Tensor]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)  # Or each step would fill zeros of the codes' size.


def _quantize_backward(ctx: Any, gradients: list[torch.Tensor | None]) -> tuple[Any, ...]:
    return gradients[0], None, None, None


_quantize.register_autograd(_quantize_backward, setup_context=_mark_codes)


@torch.library.custom_op("stridewise::dequantize", mutates_args=())
def _dequantize(
    carrier: torch.Tensor,
    codes: Sequence[torch.Tensor],
    format: str,
    direction: str,
    dtype: torch.dtype,
) -> torch.Tensor:
    mx = _codes.as_mx(codes, format, direction)
    out = _empty_values(carrier, codes, format, direction, dtype)
    mx.dequantize(out=out)
    return out


def _empty_values(
    carrier: torch.Tensor,
    codes: Sequence[torch.Tensor],
    format: str,
    direction: str,
    dtype: torch.dtype,
) -> torch.Tensor:
    return codes[0].new_empty(_codes.shape_of(codes[0], format), dtype=dtype)


def _note_inputs(ctx: Any, inputs: Any, output: torch.Tensor) -> None:
    ctx.dtype, ctx.buffers = inputs[0].dtype, len(inputs[1])


def _dequantize_backward(ctx: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
    return gradient.to(ctx.dtype), [None] * ctx.buffers, None, None, None


_dequantize.register_fake(_empty_values)
_dequantize.register_autograd(_dequantize_backward, setup_context=_note_inputs)
