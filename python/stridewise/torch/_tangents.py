"""PyTorch passes no tangent through a custom operator, and says nothing of it."""

import torch
from torch.autograd import forward_ad


def refuse_tangents(name: str, *tensors: torch.Tensor | None) -> None:
    """Raises if forward-mode differentiation has given any of them a tangent."""
    if forward_ad._current_level < 0:
        return
    duals = (forward_ad.unpack_dual(x) for x in tensors if x is not None)  # type: ignore[no-untyped-call]
    if any(dual.tangent is not None for dual in duals):
        raise NotImplementedError(f"{name} has no forward-mode gradient; detach its operands")
