"""A training step of a layer of experts from PyTorch, beside PyTorch's own in bfloat16.

A step is the forward pass and both gradients. Tokens are spread unevenly, and one expert is idle.
"""

from collections.abc import Callable, Iterator

import torch

import stridewise as sw
import stridewise.torch as st

from .contest import Row, medians, require_equal

# Experts, tokens, inputs and outputs.
SHAPES = (4, 64, 128, 128), (8, 256, 1024, 704), (16, 4096, 512, 1408), (4, 2048, 2048, 1024)


def with_shape(experts: int, tokens: int, inputs: int, outputs: int, rounds: int) -> Iterator[Row]:
    layer = st.Experts(experts, inputs, outputs, dtype=torch.bfloat16)
    x = torch.randn(tokens, inputs, dtype=torch.bfloat16, requires_grad=True)
    dy = torch.randn(tokens, outputs, dtype=torch.bfloat16)
    counts = torch.multinomial(torch.arange(experts).sqrt(), tokens, True).bincount(
        minlength=experts
    )
    offs = counts.cumsum(0).int()
    x32, w32 = (leaf.detach().float().requires_grad_() for leaf in (x, layer.weight))

    def step(
        forward: Callable[[], torch.Tensor], *leaves: torch.Tensor
    ) -> Callable[[], tuple[torch.Tensor, ...]]:
        gradient = dy.to(leaves[0].dtype)
        return lambda: torch.autograd.grad(forward(), leaves, gradient)

    steps = [
        step(lambda: layer(x, offs), x, layer.weight),
        step(lambda: torch._grouped_mm(x, layer.weight.mT, offs), x, layer.weight),
        step(lambda: torch._grouped_mm(x32, w32.mT, offs), x32, w32),
    ]
    work = f"MXFP8 training step, {experts} experts of {inputs} x {outputs}, {tokens} tokens"
    for got, wanted in zip(steps[0](), steps[2](), strict=True):
        require_equal(work, got, wanted, 0.05)
    ours, bf16, f32 = medians(steps, rounds)
    yield Row(work, sw.get_num_threads(), ours, "PyTorch bf16", bf16 / ours)
    yield Row(work, sw.get_num_threads(), ours, "PyTorch f32", f32 / ours)


def rows(rounds: int) -> Iterator[Row]:
    for shape in SHAPES:
        yield from with_shape(*shape, rounds)
