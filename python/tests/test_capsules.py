"""The DLPack protocol, against a producer written with ctypes."""

import ctypes as c

import pytest

import stridewise as sw

READ_ONLY, IS_COPIED = 1, 2
Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Descriptor(c.Structure):
    """DLManagedTensorVersioned, with its nested structures spelled out."""

    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("manager_ctx", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


NAME = b"dltensor_versioned"
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
open_capsule = c.PYFUNCTYPE(c.POINTER(Descriptor), c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


class Producer:
    """Offers (1, 2, 3) as int32 with null strides, unless `fields` say otherwise."""

    def __init__(self, **fields):
        self.deleted = 0
        self.values = (c.c_int32 * 3)(1, 2, 3)
        usual = {"version": (1, 0), "device": (1, 0), "ndim": 1, "bits": 32, "lanes": 1}
        usual.update(data=c.addressof(self.values), shape=(c.c_int64 * 1)(3))
        self.descriptor = Descriptor(deleter=Deleter(self.delete), **usual | fields)
        self.capsule = new_capsule(c.addressof(self.descriptor), NAME, None)

    def delete(self, _):
        self.deleted += 1

    def __dlpack__(self, max_version):
        return self.capsule


def test_the_deleter_runs_once_after_the_last_view():
    producer = Producer()
    view = sw.from_dlpack(producer)[1:]
    assert (view.tolist(), producer.deleted) == ([2, 3], 0)
    del view
    assert producer.deleted == 1
    with pytest.raises(ValueError, match="already used"):
        sw.from_dlpack(producer)
    assert producer.deleted == 1


def test_a_deleter_leaves_a_pending_exception_alone():
    producer = Producer()
    with pytest.raises(IndexError, match="index 3"):
        sw.from_dlpack(producer)[3]
    assert producer.deleted == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"version": (2, 0)}, "version 2.0"),
        ({"device": (10, 0)}, "not host memory"),
        ({"ndim": 17}, "rank 17"),
        ({"data": None}, "null"),
    ],
)
def test_a_refused_capsule_stays_with_its_owner(fields, message):
    producer = Producer(**fields)
    with pytest.raises(ValueError, match=message):
        sw.from_dlpack(producer)
    assert producer.deleted == 0
    assert open_capsule(producer.capsule, NAME).contents.bits == 32


def test_read_only_memory_is_never_offered_as_writable():
    producer = Producer(flags=READ_ONLY)
    tensor = sw.from_dlpack(producer)
    with pytest.raises(RuntimeError, match="read-only"):
        tensor.fill_(0)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    for copy, flags in (None, READ_ONLY), (True, IS_COPIED):
        capsule = tensor.__dlpack__(max_version=(1, 0), copy=copy)
        assert open_capsule(capsule, NAME).contents.flags == flags
    del tensor, capsule
    assert producer.deleted == 1


def test_a_producer_older_than_max_version_is_asked_again():
    tensor = sw.zeros(2)

    class Old:
        def __dlpack__(self, stream=None):
            return tensor.__dlpack__()

    assert sw.from_dlpack(Old()).data_ptr() == tensor.data_ptr()


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_lets_go(max_version):
    tensor = sw.zeros(2)
    capsule = tensor.__dlpack__(max_version=max_version)
    with pytest.raises(RuntimeError, match="DLPack"):
        tensor.untyped_storage().resize_(0)
    del capsule
    assert tensor.untyped_storage().resize_(0).nbytes() == 0


def test_only_the_cpu_is_offered():
    assert sw.zeros(1).__dlpack_device__() == (1, 0)
    with pytest.raises(BufferError, match="not the CPU"):
        sw.zeros(1).__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="stream"):
        sw.zeros(1).__dlpack__(stream=1)
