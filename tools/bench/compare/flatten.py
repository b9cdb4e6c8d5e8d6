"""Flattening 256 MiB of gradients, in 1,024 tensors of 1 KiB to 1 MiB.

Into a buffer that exists, the limit is memcpy. A new one is mostly the system clearing pages.
"""

from collections.abc import Iterator

import torch

import stridewise as sw

from .contest import Row, beside_memcpy, medians, normal, require_equal, shared

LENGTHS = [256, 1024, 3840, 2**18 - 5120] * 256


def rows(rounds: int) -> Iterator[Row]:
    tensors = [piece.clone() for piece in normal((sum(LENGTHS),), torch.float32).split(LENGTHS)]  # type: ignore[no-untyped-call]
    ours, flat = [sw.from_dlpack(t) for t in tensors], shared((sum(LENGTHS),), torch.float32)
    buckets = sw.Buckets.zeros(sw.BucketPlan.make(ours, size_limits=None))
    threads = sw.get_num_threads()

    work = "flatten 256 MiB into a bucket"
    buckets.pack(ours)
    require_equal(work, buckets.flats[0], torch.cat(tensors, out=flat))
    seconds, of_peer, of_memcpy = beside_memcpy(
        lambda: buckets.pack(ours), lambda: torch.cat(tensors, out=flat), 2 * flat.nbytes, rounds
    )
    yield Row(work, threads, seconds, "PyTorch", of_peer, of_memcpy)

    work = "flatten 256 MiB into new memory"
    require_equal(work, sw.flatten_dense_tensors(ours), flat)
    seconds, theirs = medians(
        [lambda: sw.flatten_dense_tensors(ours), lambda: torch.cat(tensors)], rounds
    )
    yield Row(work, threads, seconds, "PyTorch", theirs / seconds)
