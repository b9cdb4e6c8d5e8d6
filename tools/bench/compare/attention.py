"""Attention over 16 heads of 1024 x 64, beside PyTorch's.

Decoding has 32 heads of one query over 8 heads of 8192 keys, of size 128.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch

import stridewise as sw

from .contest import Row, medians, require_equal


def contenders(case: str, dtype: torch.dtype) -> list[Callable[[], Any]]:
    """Ours and PyTorch's. Each returns the output, or the query's gradient."""
    shapes = [(1, 16, 1024, 64)] * 3
    options: dict[str, Any] = {"is_causal": case == "causal"}
    if case == "masked":
        options["attn_mask"] = torch.rand(1024, 1024) < 0.9
    if case == "decoding":
        shapes = [(1, 32, 1, 128), (1, 8, 8192, 128), (1, 8, 8192, 128)]
        options["enable_gqa"] = True
    theirs = [torch.randn(shape).to(dtype) for shape in shapes]
    ours = [sw.from_dlpack(tensor) for tensor in theirs]
    upstream = torch.randn(shapes[0]).to(dtype)

    def contender(attend: Any, operands: list[Any]) -> Callable[[], Any]:
        if case != "backward":
            return lambda: attend(*operands, **options)
        output = attend(*(leaf.requires_grad_() for leaf in operands))

        def backward() -> Any:
            for leaf in operands:
                leaf.grad = None
            output.backward(upstream, retain_graph=True)
            return operands[0].grad

        return backward

    peer = torch.nn.functional.scaled_dot_product_attention
    return [contender(sw.scaled_dot_product_attention, ours), contender(peer, theirs)]


def rows(rounds: int) -> Iterator[Row]:
    for case in "forward", "causal", "masked", "decoding", "backward":
        for name, dtype in ("f32", torch.float32), ("bf16", torch.bfloat16):
            work, runs = f"attention, {case}, {name}", contenders(case, dtype)
            require_equal(work, runs[0](), runs[1](), 0.02)
            ours, theirs = medians(runs, rounds)
            yield Row(work, sw.get_num_threads(), ours, "PyTorch", theirs / ours)
