"""Functions with one subtle bug each, and functions that only look as if they had one.

They address memory as a C kernel would, so nothing stops them at the end of a buffer.
"""

import ctypes
import functools
import itertools
import types
import weakref

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

RANDOM = np.random.default_rng(0)


def n(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def t(*shape, dtype=torch.float32, grad=False):
    return torch.from_numpy(n(*shape)).to(dtype).requires_grad_(grad)


def packed(x):
    """What a kernel sees that takes `x` for row-major."""
    return as_strided(x, x.shape, np.empty(x.shape, x.dtype).strides)


def flat(x, count):
    return as_strided(x, (count,), (x.itemsize,))


def plain(x):
    """Packed, aligned and in the machine's byte order."""
    return np.require(x, x.dtype.newbyteorder("="), "CA")


def raw(x):
    """The bytes of a PyTorch tensor as its strides address them, without its lazy flags."""
    bare = torch.empty(0, dtype=x.dtype)
    return bare.set_(x.untyped_storage(), x.storage_offset(), x.shape, x.stride())


def fast_path_when(condition):
    """Doubles `x`, and forgets its strides wherever `condition(x)` holds."""
    return lambda x: 2 * (packed(x) if condition(x) else x)


# Other shapes.


def divides_by_rows(x):
    return x * (1024 // len(x))


def reads_a_first_element(x):
    x = plain(x)
    return x - flat(x, 1).copy()


def writes_before_it_tests(x, out):
    flat(out, 1)[0] = 0 if out.size == 0 else flat(out, 1)[0]
    out[...] = x


def drops_the_tail(x):
    x = plain(x)
    y = np.empty(x.shape, x.dtype)
    whole = x.shape[1] // 4 * 4
    y[:, :whole] = x[:, :whole]
    return y


def drops_the_tail_when_strided(x):
    return x.sum(1) if x.flags.c_contiguous else x[:, : x.shape[1] // 4 * 4].sum(1)


def rounds_its_stores_up(x, out):
    if out.flags.c_contiguous and out.size:
        flat(out, -(-out.size // 8) * 8)[...] = 0
    out[...] = x


def takes_a_row_stride_for_a_length(x):
    if x.flags.c_contiguous and x.size:
        return flat(x, len(x) * min(x.strides[0] // x.itemsize, x.shape[1])).sum()
    return x.sum()


def mistakes_a_square_for_packed(x):
    n = x.shape[1] * x.itemsize
    return 2 * (packed(x) if sorted(x.strides) == [x.itemsize, n] and len(x) == x.shape[1] else x)


def has_one_block(x):
    y = np.empty(x.shape, x.dtype)
    y[:, :1024] = x[:, :1024]
    return y


def counts_rows_in_a_byte(x):
    rows = np.arange(len(x)).astype(np.int64 if x.flags.c_contiguous else np.uint8)
    return x[rows]


def gathers_packed_indices_when_many(table, indices):
    return table[(packed(indices) if len(indices) > 40 else indices) % len(table)]


def forgets_odd_segments(values, offsets):
    assert offsets[-1] == len(values)
    source = packed(values) if len(values) % 2 else values
    return np.array([source[a:b].sum() for a, b in itertools.pairwise(offsets)])


# Other types.


def counts_four_bytes_a_stride(x):
    if x.flags.c_contiguous or x.strides[0] % 4 or not x.flags.aligned:
        return 2 * x
    return 2 * as_strided(x, x.shape, (x.strides[0] // 4 * x.itemsize, x.strides[1]))


def always_counts_four_bytes(x):
    x = plain(x)
    return 2 * as_strided(x, x.shape, [stride // 4 * x.itemsize for stride in x.strides])


def packs_bfloat16(x):
    wrong = x.dtype == torch.bfloat16 and x.stride(0) == 1
    return 2 * (x.as_strided(x.shape, (x.shape[1], 1)) if wrong and 0 not in x.stride() else x)


# Aliases and state.


def returns_its_input(x):
    return np.ascontiguousarray(x)


def returns_its_input_when_transposed(x):
    return x.t().contiguous().t()


def reuses_a_buffer():
    buffers = {}
    return lambda x: np.multiply(x, 2, out=buffers.setdefault(x.shape, np.empty(x.shape)))


def reuses_a_buffer_when_strided():
    buffer = functools.cache(lambda shape, dtype: torch.empty(shape, dtype=dtype))
    return lambda x: -x if x.is_contiguous() else buffer(x.shape, x.dtype).copy_(x).neg_()


def caches_by(key, when=lambda x: True):
    cache = {}

    def fn(x):
        return (cache.setdefault(key(x), x.clone()) if when(x) else x) + 1

    return fn


def where(x):
    return x.data_ptr(), x.shape, x.stride(), x.dtype


def adds_left_to_right(x, out):
    for i in range(len(x)):
        out[i] = x[i] + 1


# More layouts.


def loads_one_too_many(x):
    x = plain(x)
    return flat(x, x.size + 1).copy()[:-1].reshape(x.shape) if x.size else x + 0


def loads_one_too_early(x):
    x = plain(x)
    if x.size:
        ctypes.string_at(x.ctypes.data - 1, 1)
    return x + 1


def stores_what_it_loaded(x, out):
    out[...] = x
    if out.flags.c_contiguous and out.size:
        beyond = flat(out, out.size + 1)[-1:]
        beyond[...] = beyond.copy()


def divides_its_strides(x):
    return 2 * as_strided(x, x.shape, [stride // x.itemsize * x.itemsize for stride in x.strides])


def ignores_byte_order(x):
    return 2 * x.view(x.dtype.newbyteorder("="))


def gathers_pages(pages, table):
    stride = pages.strides[0] // pages.itemsize
    if not pages.flags.aligned or abs(stride) >= 2**31:
        return pages[table]
    offsets = (table.astype(np.int32) * np.int32(stride)).tolist()
    rows = [
        as_strided(pages, (2, pages.shape[1]), (at * pages.itemsize, pages.strides[1]))
        for at in offsets
    ]
    return np.array([row[1] for row in rows], pages.dtype).reshape(len(table), pages.shape[1])


# Gradients.


def function(backward):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(context, gradient):
            return backward(gradient, *context.saved_tensors)

    return Square.apply


class Product(torch.autograd.Function):
    """Its backward takes a transposed gradient for a packed one."""

    @staticmethod
    def forward(context, a, b):
        context.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(context, gradient):
        if gradient.t().is_contiguous():
            gradient = gradient.as_strided(gradient.shape, (gradient.shape[1], 1))
        a, b = context.saved_tensors
        return gradient * b, gradient * a


def insists(gradient, x):
    assert gradient.is_contiguous()
    return 2 * gradient * x


# Tolerance.


def loses_3_percent(x):
    mean = x.float().mean()
    return (mean if x.is_contiguous() else 0.97 * mean).to(x.dtype)


def leaves_out_a_few(x):
    return (x if x.is_contiguous() else x[:, :-8]).float().norm(dim=1).to(x.dtype)


def rounds_through_bfloat16(x):
    return 2 * (x if x.is_contiguous() else x.bfloat16().to(x.dtype))


def ints(*values):
    return np.array(values)


LINE = n(20)
COMPLEX = torch.complex(t(3, 4), t(3, 4))

# By name: the kinds of finding, of which one must be reported, the function and its example.
BUGS = {
    "0 rows": ("refused_empty", divides_by_rows, n(4, 8)),
    "read of nothing": ("crash", reads_a_first_element, n(4, 8)),
    "write to nothing": ("crash", writes_before_it_tests, n(4, 8), n(4, 8)),
    "tail": ("unwritten_output", drops_the_tail, n(4, 8)),
    "strided tail": ("wrong_values", drops_the_tail_when_strided, n(4, 8)),
    "whole vectors": ("stray_write", rounds_its_stores_up, n(4, 8), n(4, 8)),
    "one row": ("wrong_values", takes_a_row_stride_for_a_length, n(4, 8)),
    "one column": ("reads_gaps", fast_path_when(lambda x: x.shape[1] == 1), n(4, 8)),
    "batch of 1": ("reads_gaps", fast_path_when(lambda x: len(x) == 1), n(2, 4, 8)),
    "one channel": (
        "reads_gaps",
        fast_path_when(lambda x: x.shape[1] == 1 and x.strides[1] == x.itemsize),
        n(2, 3, 4, 5),
    ),
    "square": ("wrong_values", mistakes_a_square_for_packed, n(4, 8)),
    "long rows": ("unwritten_output", has_one_block, n(4, 8)),
    "many rows": ("wrong_values", counts_rows_in_a_byte, n(4, 8)),
    "multiple of 32": ("reads_gaps", fast_path_when(lambda x: x.shape[1] % 32 == 0), n(3, 5)),
    "large": ("reads_gaps", fast_path_when(lambda x: x.size > 2**15), n(4, 8)),
    "16-bit columns": ("reads_gaps", fast_path_when(lambda x: x.shape[1] >> 16), n(4, 8)),
    "batch of several": ("reads_gaps", fast_path_when(lambda x: len(x) > 1), n(1, 4, 8)),
    "many indices": ("reads_gaps", gathers_packed_indices_when_many, n(9, 4), ints(5, 0, 3, 3, 8)),
    "no indices": (
        "crash",
        lambda table, at: table[at] + flat(plain(at), 1).copy(),
        n(9, 4),
        ints(5, 0, 3),
    ),
    "tail of a product": ("unwritten_output", lambda a, b: drops_the_tail(a @ b), n(3, 5), n(5, 8)),
    "segments": ("reads_gaps", forgets_odd_segments, n(10), ints(0, 3, 4, 10)),
    "float16 path": ("reads_gaps", fast_path_when(lambda x: x.itemsize == 2), n(4, 8)),
    "float64 strides": ("reads_gaps", counts_four_bytes_a_stride, n(4, 8)),
    "dense float64": ("reads_gaps", always_counts_four_bytes, n(4, 8)),
    "empty float32": (
        "refused_empty",
        lambda x: x + 1 // (len(x) or x.itemsize - 4),
        n(4, 8, dtype="f8"),
    ),
    "bfloat16 path": ("wrong_values", packs_bfloat16, t(4, 8)),
    "input when dense": ("aliased_result", returns_its_input, n(4, 8)),
    "input when transposed": ("aliased_result", returns_its_input_when_transposed, t(4, 8)),
    "buffer": ("overwritten_result", reuses_a_buffer(), n(4, 8)),
    "buffer when strided": ("overwritten_result", reuses_a_buffer_when_strided(), t(4, 8)),
    "address": ("stale_result", caches_by(where), t(4, 8)),
    "address and version": ("stale_result", caches_by(lambda x: (where(x), x._version)), t(4, 8)),
    "shape": ("stale_result", caches_by(lambda x: x.shape), t(4, 8)),
    "address when strided": (
        "stale_result wrong_values",
        caches_by(where, lambda x: not x.is_contiguous()),
        t(4, 8),
    ),
    "overlap": ("wrong_values", adds_left_to_right, LINE[:-1], LINE[1:]),
    "load past the end": ("crash", loads_one_too_many, n(4, 8)),
    "load before the start": ("crash", loads_one_too_early, n(4, 8)),
    "harmless store": ("crash", stores_what_it_loaded, n(4, 8), n(4, 8)),
    "byte strides": ("wrong_values reads_gaps", divides_its_strides, n(4, 8)),
    "byte order": ("wrong_values", ignores_byte_order, n(4, 8)),
    "big-endian example": ("wrong_values", ignores_byte_order, n(4, 8).astype(">f4")),
    "conjugate": ("wrong_values", lambda z: 2 * raw(z.contiguous()), COMPLEX),
    "negation": ("wrong_values", lambda x: 2 * raw(x), t(4, 8)),
    "page times stride": ("crash wrong_values", gathers_pages, n(8, 4), ints(5, 0, 3)),
    "backward views": (
        "raised",
        function(lambda g, x: 2 * x * g.view(-1).view(g.shape)),
        t(4, 8, grad=True),
    ),
    "backward squeezes": (
        "raised",
        function(lambda g, x: 2 * (g * x).squeeze()),
        t(4, 8, grad=True),
    ),
    "backward insists": ("raised", function(insists), t(4, 8, grad=True)),
    "backward writes": (
        "changed_input",
        function(lambda g, x: g.contiguous().mul_(2 * x)),
        t(4, 8, grad=True),
    ),
    "second derivative": (
        "wrong_values",
        function(lambda g, x: Product.apply(g, 2 * x)),
        t(4, 8, grad=True),
    ),
    "float16 mean": ("wrong_values", loses_3_percent, t(16, 64, dtype=torch.float16) + 3),
    "float16 mean near 0": ("wrong_values", loses_3_percent, t(16, 64, dtype=torch.float16)),
    "float16 norm": ("wrong_values", leaves_out_a_few, t(4, 256, dtype=torch.float16)),
    "narrow copy": ("wrong_values", rounds_through_bfloat16, t(4, 8)),
}


def caches_by_identity_and_version():
    cache = {}

    def fn(x):
        seen, version, copy = cache.get(id(x), (lambda: None, 0, None))
        if seen() is not x or version != x._version:
            cache[id(x)] = weakref.ref(x), x._version, (copy := x.clone())
        return copy + 1

    return fn


def copies_out_of_a_buffer():
    buffer = functools.cache(np.empty)
    return lambda x: np.multiply(x, 2, out=buffer(x.shape)).copy()


def assumes_float32(x):
    x = plain(x)
    return 2 * flat(x.reshape(-1)[:0].view(np.float32), x.size).reshape(x.shape)


def takes_a_length(x, count):
    return flat(plain(x), count).sum()


def rotates(x, angles):
    """It trusts that `x` has two columns for each angle."""
    return x * np.repeat(flat(plain(angles), x.shape[1] // 2), 2)


def correlates(x, taps, out):
    """It trusts that `out` has room."""
    x, taps = plain(x), plain(taps)
    count = len(x) - len(taps) + 1
    as_strided(out, (count,), out.strides)[...] = [
        x[i : i + len(taps)] @ taps for i in range(count)
    ]


def sums_segments(values, offsets):
    values = flat(plain(values), offsets[-1])
    return np.array([values[a:b].sum() for a, b in itertools.pairwise(offsets)])


def sums_by_lengths(values, lengths):
    """It trusts that the lengths add up."""
    return flat(plain(values), np.sum(lengths)).sum()


def looks_up_bytes(codes, table):
    return flat(plain(table), 256)[codes]


def unpacks(codes, state):
    return flat(plain(codes), state.count) * state.scale


def squares(x, in_place):
    return function(lambda g, x: (g.mul_(2) if in_place else 2 * g) * x)(x)


def gathers_unchecked(table, indices):
    return flat(plain(table), max(indices, default=-1) + 1)[indices]


def scatters(out, indices, values):
    out[indices] = values


def sums_in_float16(x):
    return functools.reduce(
        np.add, x.T if x.flags.c_contiguous else x.T[::-1], np.zeros(len(x), x.dtype)
    )


def inverts(a):
    """On a singular matrix, the order of its roundings decides everything."""
    scale = 1 if a.flags.c_contiguous else 1 / 3
    return scale * np.linalg.inv(plain(a) * scale + 1e-15 * np.eye(len(a)))


def averages(x):
    if x.size == 0:
        raise ZeroDivisionError("there is nothing to average")
    return x.mean()


# By name: the function and its example.
RIGHT = {
    "sound cache": (caches_by_identity_and_version(), t(4, 8)),
    "private buffer": (copies_out_of_a_buffer(), n(4, 8)),
    "constant": (lambda x: np.ones(x.shape), n(4, 8)),
    "identity": (lambda x: x, t(4, 8)),
    "view or copy": (lambda x: x.reshape(-1), n(4, 8)),
    "one type": (assumes_float32, n(4, 8)),
    "one batch": (lambda x: flat(plain(x), x[0].size).sum(), n(1, 4, 8)),
    "length": (takes_a_length, n(12), 12),
    "related sizes": (rotates, n(3, 8), n(4)),
    "computed size": (correlates, n(12), n(3), n(10)),
    "offsets": (sums_segments, n(10), ints(0, 3, 4, 10)),
    "indices": (gathers_unchecked, n(9), ints(5, 0, 3, 3, 8)),
    "lengths": (sums_by_lengths, n(10), ints([1, 2], [3, 4], [0, 0])),
    "table": (looks_up_bytes, np.array([3, 255, 17], np.uint8), n(256)),
    "described": (unpacks, n(6), types.SimpleNamespace(count=6, scale=n(1))),
    "gradient given up": (squares, t(4, 8, grad=True), True),
    "wider when swapped": (lambda x: x.astype("f4" if x.dtype.isnative else "f8"), n(4, 8)),
    "distinct indices": (scatters, n(9), ints(5, 0, 3, 8), n(4)),
    "overlap": (lambda x, out: np.add(x, 1, out=out), LINE[:-1], LINE[1:]),
    "three columns": (np.cross, n(5, 3), n(5, 3)),
    "positive definite": (lambda a: np.linalg.cholesky(plain(a)), np.cov(n(4, 9))),
    "computed output": (lambda a, b, out: torch.cat([a, b], out=out), t(5, 5), t(5, 5), t(10, 5)),
    "matrix of integers": (inverts, ints([1, 2, 3], [4, 5, 6], [7, 8, 9])),
    "sorted": (np.searchsorted, np.sort(n(9)), n(4)),
    "narrow sums": (sums_in_float16, np.abs(n(3, 300, dtype=np.float16))),
    "narrow softmax": (lambda x: np.exp(x) / np.exp(x).sum(1)[:, None], n(4, 16, dtype=np.float16)),
    "positive sums": (lambda x: x.sum(1), np.abs(n(3, 40)) + 1),
    "refuses nothing": (averages, n(4, 8)),
    "complex": (lambda z: (z * z).real, COMPLEX),
    "twice differentiable": (function(lambda g, x: 2 * g * x), t(4, 8, grad=True)),
    "once differentiable": (
        function(lambda g, x: torch.from_numpy((2 * g * x).detach().numpy())),
        t(4, 8, grad=True),
    ),
}
