"""Times copies and casts of the storage-only types beside PyTorch, on one thread.

python tools/bench/storage_only.py
"""

import time
from collections.abc import Callable
from functools import partial

import torch

import stridewise as sw

BYTES = 128 << 20
ROUNDS = 7


def fastest_ms(*calls: Callable[[], object]) -> list[float]:
    """The least processor time of each call. They take turns."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            start = time.thread_time()
            call()
            own.append(1e3 * (time.thread_time() - start))
    return [min(own) for own in times]


def matrix(dtype: torch.dtype, elements: int) -> torch.Tensor:
    return (torch.rand(elements // 2048, 2048) * 200).to(dtype)


def report(name: str, source: torch.Tensor, dtype: torch.dtype) -> None:
    theirs, ours = (torch.zeros(source.shape, dtype=dtype) for _ in range(2))
    half = torch.ones(2, (source.nbytes + ours.nbytes) // 2, dtype=torch.uint8).numpy()
    own_ms, peer_ms, memcpy_ms = fastest_ms(
        partial(sw.from_dlpack(ours).copy_, source),
        partial(theirs.copy_, source),
        partial(half.__setitem__, 0, half[1]),
    )
    assert torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)), name
    print(f"| {name} | {own_ms:.1f} ms | {memcpy_ms / own_ms:.2f} | {peer_ms / own_ms:.1f} |")


def main() -> None:
    torch.set_num_threads(1)
    sw.set_num_threads(1)
    print("| Work | Time | Of memcpy | Times as fast as PyTorch |\n|---|---|---|---|")
    for dtype in torch.float64, torch.complex128:
        name = str(dtype).removeprefix("torch.")
        report(f"{name} transpose", matrix(dtype, BYTES // dtype.itemsize).T, dtype)
    casts = [
        ("float8_e4m3fnuz", "float32"),
        ("float8_e4m3fnuz", "bfloat16"),
        ("float32", "float8_e4m3fnuz"),
        ("int16", "int32"),  # Compute types, for comparison.
        ("uint16", "int32"),
        ("uint16", "int64"),
        ("uint32", "float32"),
        ("int64", "uint16"),
        ("float32", "uint16"),
    ]
    for names in casts:
        source, target = (getattr(torch, name) for name in names)
        elements = BYTES // max(source.itemsize, target.itemsize)
        report(" to ".join(names), matrix(source, elements), target)


if __name__ == "__main__":
    main()
