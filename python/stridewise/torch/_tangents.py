"""PyTorch passes no tangent through a custom operator, and says nothing of it."""

import torch
from torch.autograd import forward_ad


def refuse_tangents(name: str, *tensors: torch.Tensor | None) -> None:
    """Raises if forward-mode differentiation has given any of them a tangent."""
    if forward_ad._current_level < 0:
        return
    if any(x is not None and forward_ad.unpack_dual(x).tangent is not None for x in tensors):
        raise NotImplementedError(f"{name} has no forward-mode gradient; detach its operands")
