"""A linear layer for each expert of a mixture."""

import math

import torch

from .._typing import BlockFormat
from ._grouped_mm import grouped_mm
from ._quantized import Quantized, quantize


class Experts(torch.nn.Module):
    """Multiplies each token by the weights of its expert, with both in block formats.

    `weight` has the shape (num_experts, out_features, in_features) and stays in `dtype`, for the
    optimizer. Of its input, the layer keeps only the codes for the backward pass. A format of None
    leaves that operand as it is.
    """

    def __init__(
        self,
        num_experts: int,
        in_features: int,
        out_features: int,
        *,
        input_format: BlockFormat | None = "mxfp8",
        weight_format: BlockFormat | None = "mxfp8",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_format = input_format
        self.weight_format = weight_format
        self.weight = torch.nn.Parameter(
            torch.empty(num_experts, out_features, in_features, device=device, dtype=dtype)
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws each expert's weights as torch.nn.Linear does."""
        bound = 1 / math.sqrt(max(self.weight.shape[-1], 1))
        torch.nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, tokens: torch.Tensor | Quantized, offs: torch.Tensor) -> torch.Tensor:
        """`tokens` are sorted by expert, and int32 `offs` holds the row at which each one's end."""
        if self.input_format is not None and not isinstance(tokens, Quantized):
            tokens = quantize(tokens, self.input_format)
        device = self.weight.device.type
        autocast = device != "meta" and torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if autocast else None
        return grouped_mm(
            tokens, self.weight.mT, offs, b_format=self.weight_format, out_dtype=dtype
        )

    def extra_repr(self) -> str:
        experts, outputs, inputs = self.weight.shape
        return (
            f"{experts}, {inputs}, {outputs}, input_format={self.input_format!r}, "
            f"weight_format={self.weight_format!r}"
        )
