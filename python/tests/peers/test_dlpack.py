"""Tensors crossing to and from PyTorch and NumPy."""

import gc
import random
import subprocess
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from layouts import DTYPES, draw_twins

import stridewise as sw


def test_layouts_cross_untouched():
    for seed in range(3000):
        ours, theirs = draw_twins(random.Random(seed))
        expected = (theirs.shape, theirs.stride(), theirs.tolist())
        for source, result in [(theirs, sw.from_dlpack(theirs)), (ours, torch.from_dlpack(ours))]:
            assert (result.shape, result.stride(), result.tolist()) == expected, seed
            assert result.numel() == 0 or result.data_ptr() == source.data_ptr()


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_crosses_in_both_protocols(name):
    theirs = torch.tensor([1, 2, 4]).to(getattr(torch, name))
    for ours in sw.from_dlpack(theirs), sw.from_dlpack(torch.to_dlpack(theirs)):
        assert (ours.dtype, ours.tolist()) == (getattr(sw, name), theirs.tolist())
        for back in torch.from_dlpack(ours), torch.from_dlpack(ours.__dlpack__()):
            assert (back.dtype, back.data_ptr()) == (theirs.dtype, theirs.data_ptr())


@pytest.mark.parametrize("name", DTYPES)
def test_foreign_dtypes_are_understood(name):
    scalar_type = getattr(ml_dtypes, name, None) or getattr(np, name)
    for dtype in getattr(torch, name), scalar_type, np.dtype(scalar_type):
        assert sw.empty(1, dtype=dtype).dtype is getattr(sw, name)


def test_types_that_we_lack_are_refused():
    for dtype in torch.qint8, np.longdouble, np.dtype(">f4"):
        with pytest.raises(ValueError, match="is not one of"):
            sw.empty(1, dtype=dtype)


@pytest.mark.parametrize("device", [None, "cpu", torch.device("cpu"), (1, 0)])
@pytest.mark.parametrize("copy", [None, False, True])
def test_from_dlpack_copies_just_when_numpy_does(copy, device):
    theirs = torch.arange(6.0).view(2, 3).T
    for source in theirs, theirs.numpy(), sw.from_dlpack(theirs):
        ours = sw.from_dlpack(source, copy=copy, device=device)
        expected = np.from_dlpack(source, copy=copy)
        assert (ours.tolist(), ours.stride()) == (theirs.tolist(), theirs.stride())
        assert sw.shares_memory(ours, theirs) == np.shares_memory(expected, theirs.numpy())


def test_a_copy_is_writable_and_takes_what_cannot_be_shared():
    frozen = np.broadcast_to(np.float32(1), (2,))
    assert sw.from_dlpack(frozen, copy=True).fill_(2).tolist() == [2, 2]
    field = np.ones(2, "i1,f4")["f1"]
    with pytest.raises(BufferError):
        sw.from_dlpack(field, copy=False)
    assert sw.from_dlpack(field, copy=True).tolist() == [1, 1]


def test_only_a_named_device_makes_a_producer_move_its_memory():
    class Elsewhere:
        def __dlpack_device__(self):
            return (2, 0)

        def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
            if dl_device != (1, 0) or copy is False:
                raise BufferError("on a GPU")
            return np.ones(2).__dlpack__(max_version=max_version)

    assert sw.from_dlpack(Elsewhere(), device="cpu").tolist() == [1, 1]
    for options in {}, {"copy": True}, {"device": "cpu", "copy": False}:
        with pytest.raises(BufferError, match="on a GPU"):
            sw.from_dlpack(Elsewhere(), **options)
    for device in "cuda", torch.device("meta"), (2, 0):
        with pytest.raises(ValueError, match="is not the CPU"):
            sw.from_dlpack(np.ones(2), device=device)


def test_a_copy_outlives_the_memory_of_its_source():
    theirs = torch.ones(4)
    copied, shared = (sw.from_dlpack(theirs, copy=copy) for copy in (True, False))
    theirs.untyped_storage().resize_(0)
    assert copied.tolist() == [1] * 4
    with pytest.raises(RuntimeError, match="moved or freed"):
        shared.tolist()


def test_negative_strides_cross_to_and_from_numpy():
    array = np.arange(12).reshape(3, 4)
    ours = sw.from_dlpack(array[::-1, ::-2])
    assert ours.stride() == (-4, -2)
    ours[0] = -1
    assert array[2].tolist() == [8, -1, 10, -1]
    assert np.from_dlpack(ours).strides == np.asarray(ours).strides == (-32, -16)
    assert not np.shares_memory(np.array(ours), array)
    assert not np.shares_memory(np.from_dlpack(ours, copy=True), array)


def test_read_only_arrays_stay_read_only():
    ours = sw.from_dlpack(np.frombuffer(bytes(8), np.float32))
    with pytest.raises(RuntimeError, match="read-only"):
        ours.fill_(1)
    assert not np.from_dlpack(ours).flags.writeable
    assert np.from_dlpack(ours.clone()).flags.writeable


def test_an_import_keeps_its_producer_alive_for_as_long_as_any_view():
    array = np.arange(4)
    alive = weakref.ref(array)
    views = [sw.from_dlpack(array)[1:]]
    del array
    gc.collect()
    assert alive() is not None
    thread = threading.Thread(target=views.clear)
    thread.start()
    thread.join()
    assert alive() is None


@pytest.mark.parametrize("consumer", [torch, np])
def test_an_export_pins_the_storage(consumer):
    ours = sw.zeros(4)
    theirs = consumer.from_dlpack(ours)
    for size in 0, 64:
        with pytest.raises(RuntimeError, match="DLPack"):
            ours.untyped_storage().resize_(size)
    del theirs
    assert ours.untyped_storage().resize_(0).nbytes() == 0


@pytest.mark.parametrize("start", [0, 2, 5000])
def test_a_view_whose_storage_pytorch_has_freed_is_refused(start):
    view = torch.zeros(10_000)[start:]
    view.untyped_storage().resize_(0)
    with pytest.raises((ValueError, RuntimeError)):
        sw.from_dlpack(view)


def test_functions_take_foreign_tensors():
    a, b = torch.arange(3.0), np.arange(3, dtype=np.float32)
    assert sw.cat([a, b]).tolist() == sw.flatten_dense_tensors([b, a]).tolist() == [0, 1, 2] * 2
    assert sw.zeros(3).copy_(b).fill_(a[2]).tolist() == [2, 2, 2]
    assert sw.shares_memory(a[1:], a.numpy())
    assert not sw.shares_memory(b[::2], b[1:2])
    sw.unflatten_dense_tensors(a, [b[:1], b[1:]])[1].fill_(np.float32(7))
    assert a.tolist() == [0, 7, 7]


def test_a_long_chain_of_exchanges_is_freed_without_recursion():
    tensor = first = sw.zeros(1)
    for _ in range(100_000):
        tensor = sw.from_dlpack(np.from_dlpack(tensor))
    del tensor
    assert first.untyped_storage().resize_(0).nbytes() == 0


@pytest.mark.parametrize("modules", ["torch, stridewise", "stridewise, torch"])
def test_imports_in_either_order_and_exits_with_tensors_alive(modules):
    script = f"""
import {modules}
ours = stridewise.from_dlpack(torch.ones(1 << 20))
theirs = torch.from_dlpack(ours.clone())
back = torch.from_dlpack(ours)
print(int(theirs.sum()))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1048576\n", "")
