"""Converts between PyTorch's tensors or NumPy's arrays and descriptions of raw memory.

Neither library is imported: if a value belongs to one, the user has already loaded it.
"""

import ctypes
import functools
import sys
from typing import Any, NamedTuple

from .._core import from_dlpack


class Memory(NamedTuple):
    """Where the elements of a tensor are, for as long as `owner` lives."""

    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    owner: object


class Place(NamedTuple):
    """Where the engine has laid out an operand. `base` is 0 for an empty one without an offset."""

    dtype: str
    base: int
    nbytes: int
    shape: list[int]
    strides: list[int]
    offset: int
    owner: object


def loaded(module: str) -> Any:
    return sys.modules.get(module)


def is_torch(value: object) -> bool:
    return isinstance(value, getattr(loaded("torch"), "Tensor", ()))


def is_numpy(value: object) -> bool:
    return isinstance(value, getattr(loaded("numpy"), "ndarray", ()))


def obstacle(value: Any) -> str | None:
    """Why the layout of a tensor cannot be varied, if it cannot."""
    if is_numpy(value):
        if type(value) not in (loaded("numpy").ndarray, loaded("numpy").memmap):
            return f"it is a {type(value).__name__}"
        plain = not value.dtype.hasobject and value.itemsize > 0
        return None if plain else f"its dtype is {value.dtype}"
    torch = loaded("torch")
    if not is_torch(value):
        return "it is neither PyTorch's nor NumPy's"
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return f"it is a {type(value).__name__}"
    if value.device.type != "cpu":
        return f"it is on {value.device}"
    if value.layout != torch.strided or value.is_nested or value.is_quantized:
        return "it is sparse, nested or quantized"
    return None


def memory_of(value: Any) -> Memory:
    """The memory of a tensor, or of a copy if its values are not a strided host array."""
    if is_torch(value):
        value = value.detach()
        if value.is_quantized:
            value = value.dequantize()
        if value.is_nested:
            value = value.to_padded_tensor(0)
        if value.layout != loaded("torch").strided:
            value = value.to_dense()
        value = value.cpu().resolve_conj().resolve_neg()
        if value._is_zerotensor():
            value = value.clone()
        if value.numel() > 0 and value.data_ptr() == 0:
            raise TypeError(f"cannot read the elements of a {type(value).__name__}")
        name = str(value.dtype).removeprefix("torch.")
        return Memory(name, value.itemsize, value.shape, value.stride(), value.data_ptr(), value)
    if is_numpy(value):
        size = value.itemsize
        if any(stride % size for stride in value.strides):
            value = value.copy()
        name = _dtype_name(value.dtype)
        strides = tuple(stride // size for stride in value.strides)
        return Memory(name, size, value.shape, strides, value.__array_interface__["data"][0], value)
    ours = from_dlpack(value)
    shape, strides = tuple(ours.shape), tuple(ours.stride())
    return Memory(ours.dtype.name, ours.dtype.itemsize, shape, strides, ours.data_ptr(), ours)


@functools.cache
def _dtype_name(dtype: Any) -> str:
    return str(dtype.name) if dtype.isnative else ""


def memory_of_number(value: int | float | complex) -> Memory:
    """Presents a number as a tensor of rank 0, so that it is compared with a tolerance."""
    cell: Any
    if isinstance(value, int):
        name, cell = "int64", ctypes.c_int64(value)
    elif isinstance(value, float):
        name, cell = "float64", ctypes.c_double(value)
    else:
        name, cell = "complex128", (ctypes.c_double * 2)(value.real, value.imag)
    return Memory(name, ctypes.sizeof(cell), (), (), ctypes.addressof(cell), cell)


class _Span(ctypes.c_char * (1 << 46)):  # type: ignore[misc]
    """Exposes any address as a buffer. Making a ctypes type for each length would be slow."""


def _buffer(place: Place) -> memoryview:
    span = _Span.from_address(place.base)
    span.owner = place.owner
    return memoryview(span).cast("B")[: place.nbytes]


def torch_at(place: Place, dtype: Any) -> Any:
    """A tensor that is not a view of another, as far as autograd can tell."""
    torch = loaded("torch")
    if place.base == 0:  # With a storage of its own, which `out=` may resize.
        return torch.empty_strided(place.shape, place.strides, dtype=dtype, device="cpu")
    storage = torch.frombuffer(_buffer(place), dtype=torch.uint8).untyped_storage()
    tensor = torch.empty(0, dtype=dtype, device="cpu")
    return tensor.set_(storage, place.offset, place.shape, place.strides)


def numpy_at(place: Place, dtype: Any) -> Any:
    numpy = loaded("numpy")
    if 0 in place.shape:
        return numpy.empty(place.shape, dtype)
    strides = [stride * dtype.itemsize for stride in place.strides]
    return numpy.ndarray(place.shape, dtype, _buffer(place), place.offset * dtype.itemsize, strides)


def poison_freed_memory(sizes: set[int], junk: int) -> None:
    """Fills the small blocks of these sizes that NumPy and malloc keep for reuse.

    The engine makes malloc fill all other blocks. A result that is never written would otherwise
    still hold the right values from the previous call.
    """
    numpy, torch = loaded("numpy"), loaded("torch")
    for size in sizes:
        if 0 < size <= 1032:
            blocks: list[Any] = []
            if numpy is not None:
                blocks += [numpy.empty(size, "u1") for _ in range(14)]
                for block in blocks:
                    block.fill(junk)
            if torch is not None:
                blocks += [torch.full((size,), junk, dtype=torch.uint8) for _ in range(2)]
