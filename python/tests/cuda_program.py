"""The package on CUDA tensors. test_cuda.py runs one of these functions under cuda-check.

PyTorch's own kernels cannot run there, so `Foreign` stands for a library that lends GPU memory.
"""

import ctypes as c
import gc
import pickle
import sys

import numpy as np
import pytest

import stridewise as sw

cuda = c.CDLL("libcudart.so.13")
CUDA, NON_BLOCKING, TO_DEVICE = 2, 1, 1
random = np.random.default_rng(0)


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Descriptor(c.Structure):
    """A DLManagedTensor."""

    _fields_ = (
        ("data", c.c_void_p),
        ("device_type", c.c_int),
        ("others", c.c_int * 11),
        ("deleter", Deleter),
    )


returned = []
note_return = Deleter(returned.append)
c.pythonapi.PyCapsule_GetPointer.restype = c.POINTER(Descriptor)


def new_stream():
    stream = c.c_void_p()
    assert cuda.cudaStreamCreateWithFlags(c.byref(stream), NON_BLOCKING) == 0
    return stream.value


class Foreign:
    """A copy of an array on the GPU, which is still on its way there on a stream of its own."""

    def __init__(self, array):
        self.array, self.streams = np.ascontiguousarray(array), []
        self.pointer, self.own, self.staged = c.c_void_p(), c.c_void_p(new_stream()), c.c_void_p()
        size = c.c_size_t(self.array.nbytes)
        assert cuda.cudaMalloc(c.byref(self.pointer), size) == 0
        assert cuda.cudaMallocHost(c.byref(self.staged), size) == 0
        c.memmove(self.staged, self.array.ctypes.data, self.array.nbytes)
        assert cuda.cudaMemcpyAsync(self.pointer, self.staged, size, TO_DEVICE, self.own) == 0

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        event = c.c_void_p()
        assert cuda.cudaEventCreate(c.byref(event)) == 0
        assert cuda.cudaEventRecord(event, self.own) == 0
        assert cuda.cudaStreamWaitEvent(c.c_void_p(stream), event, 0) == 0
        capsule = self.array.__dlpack__()
        descriptor = c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), b"dltensor").contents
        descriptor.data, descriptor.device_type = self.pointer, CUDA
        descriptor.deleter = note_return
        return capsule


def floats(*shape):
    return random.integers(-8, 9, shape).astype(np.float32)


def expert_layer():
    """Small integers make every sum exact, so the host's results are the right ones."""
    arrays = floats(40, 64), floats(3, 32, 64), floats(40, 32), np.int32([7, 7, 38])

    def step(x, w, dy, offs):
        tokens, weights = sw.quantize_mx(x), sw.quantize_mx(w, format="mxfp4")
        dy = sw.from_dlpack(dy).to(sw.bfloat16)
        return (
            tokens.dequantize(),
            sw.grouped_mm(tokens, weights.mT, offs, out_dtype=sw.float32),
            sw.grouped_mm(dy, weights, offs, out_dtype=sw.float32),
            sw.grouped_mm(dy.mT, tokens, offs, out_dtype=sw.float32),
            2 * sw.add(x, 1),
        )

    for got, wanted in zip(step(*map(Foreign, arrays)), step(*arrays), strict=True):
        assert (got.device, wanted.device) == ("cuda:0", "cpu")
        assert got.__dlpack_device__() == (CUDA, 0)
        assert got.cpu().tolist() == wanted.tolist()
        assert np.from_dlpack(got, device="cpu").tolist() == wanted.tolist()


def into_given_memory():
    """The calls that stridewise.torch makes."""
    x, w, offs = floats(40, 64), floats(2, 32, 64), np.int32([7, 38])

    def step(lend):
        def empty(*shape, dtype="float32"):
            return sw.from_dlpack(lend(np.zeros(shape, dtype)))

        def codes(*shape):
            return empty(*shape, dtype="uint8")

        e4m3 = sw.float8_e4m3fn
        buffers = codes(2, 32, 32), codes(2, 32, 4).view(e4m3), empty(2)
        weights = sw.quantize_mx(lend(w), format="nvfp4", per_matrix=True, out=buffers)
        buffers = codes(40, 64).view(e4m3), codes(40, 2).view(sw.float8_e8m0fnu)
        tokens = sw.quantize_mx(lend(x), per_matrix=True, out=buffers)
        data, scales = tokens.data, tokens.scales
        results = (
            weights.dequantize(out=empty(2, 32, 64)),
            sw.grouped_mm(tokens, weights.mT, lend(offs), out=empty(40, 32)),
            sw.scaled_mm(data, data.mT, scales, scales.mT, out=empty(40, 40)),
        )
        return [np.from_dlpack(result.cpu()) for result in results]

    for got, wanted in zip(step(Foreign), step(lambda array: array), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3)


def objects_stay_on_their_gpu():
    rows = floats(5, 8)
    buffer = np.from_dlpack(sw.EmbeddingTables.quantize([rows], bits=32).buffer)
    tables = sw.EmbeddingTables.wrap(Foreign(buffer), [(5, 8)], bits=32)
    pooled = tables.lookup(Foreign(np.int32([1, 3])), Foreign(np.int32([0, 2])))
    assert pooled.cpu().tolist() == [(rows[1] + rows[3]).tolist()]
    buckets = sw.Buckets.wrap(sw.BucketPlan.make([rows]), [Foreign(rows.reshape(-1))])
    buckets.pack([None])
    assert buckets.flats[0].cpu().tolist() == [0] * rows.size
    with pytest.raises((ValueError, RuntimeError), match="cuda:0"):
        pickle.dumps(pooled)
    x = sw.from_dlpack(Foreign(rows)).clone().requires_grad_()
    for _ in range(2):
        sw.sum(x.clone().mul_(3).add_(x)).backward()
    assert x.grad.cpu().tolist() == np.full_like(rows, 8).tolist()
    assert sw.zeros(1).device == "cpu"


def pytorchs_stream(wait=True):
    import torch

    current, consumer = new_stream(), new_stream()
    torch.cuda.is_initialized = lambda: True
    torch._C._cuda_getCurrentRawStream = lambda device: current
    source = Foreign(floats(4, 8))
    doubled = sw.add(source, source)
    assert source.streams == [current, current]
    capsule = doubled.__dlpack__(stream=consumer if wait else -1)
    address = c.pythonapi.PyCapsule_GetPointer(c.py_object(capsule), b"dltensor").contents.data
    got = np.empty_like(source.array)
    arguments = c.c_void_p(got.ctypes.data), c.c_void_p(address), c.c_size_t(got.nbytes)
    assert cuda.cudaMemcpyAsync(*arguments, 2, c.c_void_p(consumer)) == 0
    assert cuda.cudaStreamSynchronize(c.c_void_p(consumer)) == 0
    assert got.tolist() == (2 * source.array).tolist()


def a_consumer_that_does_not_wait():
    pytorchs_stream(wait=False)


def foreign_memory_outlives_the_kernel():
    result = sw.from_dlpack(Foreign(floats(4, 8))).clone()
    gc.collect()
    assert not returned
    result.cpu()
    assert len(returned) == 1


def bad_input():
    x, w = Foreign(floats(4, 32)), Foreign(floats(1, 32, 8))
    with pytest.raises((ValueError, RuntimeError), match=r"host.*cuda:0|cuda:0.*host"):
        sw.add(x, floats(4, 32))
    with pytest.raises((ValueError, RuntimeError), match="cuda:0"):
        sw.from_dlpack(x).tolist()
    with pytest.raises(ValueError, match="needs a copy"):
        sw.from_dlpack(sw.from_dlpack(x), device="cpu", copy=False)
    result = sw.grouped_mm(x, w, Foreign(np.int32([5])))
    assert cuda.cudaDeviceSynchronize() == 0
    with pytest.raises(ValueError, match=r"an earlier call on the GPU: .*member 0 ends at 5"):
        result.clone()
    assert result.clone().cpu().shape == (4, 8)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
