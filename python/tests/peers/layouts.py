"""Draws a layout and lays it over equal storages in Stridewise and in PyTorch."""

import functools
import math

import torch

import stridewise as sw

# The compute types, which come first. test_storage_only.py has the rest.
DTYPES = [dtype.name for dtype in sw.dtype if dtype.value < sw.uint16.value]


def draw_shape(rng, rank=None):
    rank = rng.randint(0, 6) if rank is None else rank
    while True:
        shape = rng.choices([0, 1, 2, 3, 4, 6], weights=[1, 7, 7, 4, 3, 1], k=rank)
        if math.prod(size or 1 for size in shape) <= 200:
            return shape


def draw_strides(rng, shape):
    """Row-major, permuted, padded, broadcast or overlapping, with junk where a size is 1."""
    order = list(reversed(range(len(shape))))
    if rng.random() < 0.5:
        rng.shuffle(order)
    elif len(shape) >= 4 and rng.random() < 0.5:
        order = [1, *order[:-2], 0]  # Channels-last.
    irregular = rng.random() < 0.5
    strides, step = [0] * len(shape), 1
    for dim in order:
        if irregular and rng.random() < 0.2:
            step = rng.choice([step + 1, step * 2])
        strides[dim] = step
        step *= shape[dim] or 1
        if irregular and rng.random() < (0.4 if shape[dim] == 1 else 0.15):
            strides[dim] = rng.choice([0, 0, 1, 2, 7])
    return strides


@functools.cache
def _counting(length, dtype):
    theirs = torch.arange(length).to(dtype)
    return sw.from_dlpack(theirs).clone(), theirs


def draw_twins(rng, shape=None, dtype=torch.int32):
    """The same view from each library. The storages are shared between calls: do not write."""
    shape = draw_shape(rng) if shape is None else shape
    strides = draw_strides(rng, shape)
    offset = rng.choice([0, 0, 0, 1, 2, 4])
    span = 1 + sum((max(size, 1) - 1) * step for size, step in zip(shape, strides, strict=True))
    ours, theirs = _counting(offset + span + rng.choice([0, 3]), dtype)
    return ours.as_strided(shape, strides, offset), theirs.as_strided(shape, strides, offset)


def layout(tensor):
    return {
        "shape": tuple(tensor.shape),
        "stride": tensor.stride(),
        "offset": tensor.storage_offset(),
        "contiguous": tensor.is_contiguous(),
        "dtype": str(tensor.dtype).partition(".")[2],
    }


def assert_same(ours, theirs, context=None):
    assert layout(ours) == layout(theirs), context
    assert ours.tolist() == theirs.tolist(), context


def attempt(function, *args):
    """The result, or None for a refusal."""
    try:
        return function(*args)
    except (ValueError, IndexError, RuntimeError):
        return None
