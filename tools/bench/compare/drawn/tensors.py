"""Views, copies, casts and arithmetic."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

import stridewise as sw

from ..contest import Run, normal
from .cases import FLOATS, Case, Draw


def view(draw: Draw) -> Case:
    (rows, cols), dtype = draw.sides(2), draw.choice(FLOATS)
    views: dict[str, Callable[[Any], object]] = {
        "transpose": lambda x: x.transpose(0, 1),
        "view": lambda x: x.view(rows, 2, cols // 2),
        "narrow": lambda x: x.narrow(1, 1, cols // 2),
        "select": lambda x: x.select(0, rows // 2),
        "index": lambda x: x[None, :, 1::2],
        "expand": lambda x: x.expand(3, rows, cols),
        "unfold": lambda x: x.unfold(1, 2, 1),
    }
    (name, make), x = draw.choice([*views.items()]), draw.tensor((rows, cols), dtype, "dense")
    ours = sw.from_dlpack(x)
    return Case(name, lambda: make(ours), lambda: make(x))


def zeros(draw: Draw) -> Case:
    shape = draw.sides()
    draw.notes.append("x".join(map(str, shape)))
    return Case("zeros", lambda: sw.zeros(shape), lambda: torch.zeros(shape))


def in_place(draw: Draw) -> Case:
    shape, dtype = draw.sides(), draw.choice(FLOATS)
    a, b = draw.tensor(shape, dtype), draw.tensor(shape, dtype)
    name = draw.choice(["copy_", "fill_", "add_"])
    # Ours writes to memory of its own, or it would move PyTorch's version counter too.
    ours, theirs = getattr(sw.from_dlpack(a).clone(), name), getattr(a.clone(), name)
    x, y = (1, 1) if name == "fill_" else (sw.from_dlpack(b), b)
    return Case(name, lambda: ours(x), lambda: theirs(y))


def to_list(draw: Draw) -> Case:
    draw.elements = min(draw.elements, 500_000)
    x = draw.tensor(draw.sides(), draw.choice([*FLOATS, torch.int64]))
    return Case("tolist", sw.from_dlpack(x).tolist, x.tolist, None)


def contiguous(draw: Draw) -> Case:
    x = draw.tensor(
        draw.sides(), draw.choice([*FLOATS, torch.uint8]), draw.choice(["sliced", "transposed"])
    )
    return Case("contiguous", sw.from_dlpack(x).contiguous, x.contiguous)


def cast(draw: Draw) -> Case:
    wide = [*FLOATS, torch.float64]
    pairs = [(a, b) for a in wide for b in wide if a != b and torch.float32 in (a, b)]
    pairs += [
        (torch.float32, torch.int32),
        (torch.int32, torch.float32),
        (torch.int64, torch.int32),
    ]
    pairs += [
        (torch.uint8, torch.float32),
        (torch.int32, torch.int64),
        (torch.float32, torch.int64),
    ]
    source, target = draw.choice(pairs)
    x = draw.tensor(draw.sides(), source, draw.choice(["dense", "sliced"]))
    ours = sw.from_dlpack(x)
    dtype = getattr(sw, str(target)[6:])
    return Case(f"to {dtype.name}", lambda: ours.to(dtype), lambda: x.to(target))


def arithmetic(draw: Draw) -> Case:
    (rows, cols), dtype = draw.sides(), draw.choice(FLOATS)
    a = draw.tensor((rows, cols), dtype, draw.choice(["dense", "sliced"]))
    b = draw.tensor(draw.choice([(rows, cols), (1, cols), (rows, 1), (1, 1)]), dtype, "dense")
    name, x, y = draw.choice(["add", "mul"]), sw.from_dlpack(a), sw.from_dlpack(b)
    ours, theirs = getattr(sw, name), getattr(torch, name)
    return Case(name, lambda: ours(x, y), lambda: theirs(a, b))


def imported_add(draw: Draw) -> Case:
    shape = draw.sides()
    a, b = (draw.tensor(shape, torch.float32, "dense") for _ in range(2))
    return Case("add, given PyTorch's tensors", lambda: sw.add(a, b), lambda: torch.add(a, b))


def total(draw: Draw) -> Case:
    x, dim = draw.tensor(draw.sides(), draw.choice(FLOATS)), draw.choice([0, 1])
    ours = sw.from_dlpack(x)
    return Case(f"sum along {dim}", lambda: sw.sum(ours, dim), lambda: torch.sum(x, dim), 0.02)


def cat(draw: Draw) -> Case:
    (rows, cols), dtype, dim = draw.sides(), draw.choice(FLOATS), draw.choice([0, 1])
    parts = [draw.tensor((rows, max(cols // 3, 1)), dtype, "dense")] * 3
    ours = [sw.from_dlpack(part) for part in parts]
    return Case(f"cat 3 along {dim}", lambda: sw.cat(ours, dim), lambda: torch.cat(parts, dim))


def imported(draw: Draw) -> Case:
    x = draw.tensor(draw.sides(), torch.float32).numpy()
    return Case("from_dlpack", lambda: sw.from_dlpack(x), lambda: from_dlpack(x))


def gradients_of_a_model(draw: Draw) -> tuple[list[torch.Tensor], list[sw.Tensor]]:
    count, dtype = draw.randint(3, 40), draw.choice(FLOATS)
    lengths = [draw.randint(1, 2 * draw.elements // count) for _ in range(count)]
    draw.notes.append(f"{count} tensors, {sum(lengths)} {str(dtype)[6:]}")
    parts = [part.clone() for part in normal((sum(lengths),), dtype).split_with_sizes(lengths)]
    return parts, [sw.from_dlpack(part) for part in parts]


def flatten(draw: Draw) -> Case:
    (parts, ours), theirs = gradients_of_a_model(draw), torch._C._nn.flatten_dense_tensors
    return Case("flatten", lambda: sw.flatten_dense_tensors(ours), lambda: theirs(parts))


def unflatten(draw: Draw) -> Case:
    (parts, ours), theirs = gradients_of_a_model(draw), torch._C._nn.unflatten_dense_tensors
    flat, our_flat = torch.cat(parts), sw.flatten_dense_tensors(ours)
    return Case(
        "unflatten",
        lambda: sw.unflatten_dense_tensors(our_flat, ours)[-1],
        lambda: theirs(flat, parts)[-1],
    )


def pack(draw: Draw) -> Case:
    parts, ours = gradients_of_a_model(draw)
    buckets = sw.Buckets.zeros(sw.BucketPlan.make(ours, size_limits=None))
    flat = normal((sum(map(len, parts)),), parts[0].dtype)
    return Case("pack", lambda: buckets.pack(ours), lambda: torch.cat(parts, out=flat), None)


def gradient(draw: Draw) -> Case:
    shape = draw.sides()
    a, b = (draw.tensor(shape, torch.float32, "dense") for _ in range(2))

    def step(x: Any, y: Any) -> Run:
        x.requires_grad_()

        def run() -> object:
            x.grad = None
            (x * y + x).sum().backward()
            return x.grad

        return run

    return Case("backward", step(sw.from_dlpack(a), sw.from_dlpack(b)), step(a.detach(), b))


OPERATIONS = {
    "views": view,
    "`zeros`": zeros,
    "`copy_`, `fill_`, `add_`": in_place,
    "`tolist`": to_list,
    "`contiguous`": contiguous,
    "casts": cast,
    "`add`, `mul`": arithmetic,
    "`add`, given PyTorch's tensors": imported_add,
    "`from_dlpack` of a NumPy array": imported,
    "`sum`": total,
    "`cat`": cat,
    "`flatten_dense_tensors`": flatten,
    "`unflatten_dense_tensors`": unflatten,
    "`Buckets.pack`": pack,
    "a backward pass": gradient,
}
