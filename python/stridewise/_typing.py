"""What the functions of the package accept, for type checkers."""

from collections.abc import Sequence
from os import PathLike
from types import EllipsisType
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias


class TensorLike(Protocol):
    """A Tensor, or any other DLPack producer."""

    def __dlpack__(self) -> Any: ...


class AnyDType(Protocol):
    """A dtype of Stridewise, PyTorch or NumPy."""

    @property
    def itemsize(self) -> int: ...


DTypeLike: TypeAlias = AnyDType | str | type
Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Path: TypeAlias = str | PathLike[str]

MxElement: TypeAlias = Literal["e4m3", "e5m2", "e2m1"]
MxRounding: TypeAlias = Literal["rceil", "floor", "ceil", "even", "search"]
MxRecipe: TypeAlias = Literal[
    "default", "torchao", "compressed_tensors", "transformer_engine", "transformers", "deepseek"
]
BlockFormat: TypeAlias = str  # One of the names in the manual's table, such as "nvfp4".
MxNonFinite: TypeAlias = Literal["per_element", "whole_block"]
MxDirection: TypeAlias = Literal["rowwise", "columnwise"]
MxScaleLayout: TypeAlias = Literal["compact", "padded", "swizzled"]

AttentionRole: TypeAlias = Literal["query", "key", "value", "mask", "output", "output_gradient"]
AttentionRules: TypeAlias = Literal["kernel", "inductor", "inductor_cpu"]
CausalCorner: TypeAlias = Literal["upper_left", "lower_right"]

RowFormat: TypeAlias = Literal[32, 16, 8, 4, 2, "fp32", "fp16", "fp8", "int8", "int4", "int2"]
RowFormats: TypeAlias = RowFormat | Sequence[RowFormat]
Pooling: TypeAlias = Literal["sum", "mean", "none"]
BoundsCheck: TypeAlias = Literal["error", "warning", "ignore"]

_Index: TypeAlias = SupportsIndex | slice | EllipsisType | None
Key: TypeAlias = _Index | tuple[_Index, ...]
