"""Stridewise inside PyTorch: operators that differentiate and compile, and a layer of experts.

    >>> import torch, stridewise.torch as st
    >>> experts = st.Experts(4, 64, 32)
    >>> ends = torch.tensor([10, 10, 30, 48], dtype=torch.int32)
    >>> experts(torch.randn(48, 64), ends).sum().backward()
    >>> experts.weight.grad.shape
    torch.Size([4, 32, 64])

Importing this module imports PyTorch, and registers the operators in `torch.ops.stridewise`.
"""

from ._embedding import EmbeddingBags
from ._experts import Experts
from ._grouped_mm import grouped_mm
from ._quantized import Quantized, dequantize, quantize
from ._scaled_mm import scaled_mm

__all__ = [
    "EmbeddingBags",
    "Experts",
    "Quantized",
    "dequantize",
    "grouped_mm",
    "quantize",
    "scaled_mm",
]
