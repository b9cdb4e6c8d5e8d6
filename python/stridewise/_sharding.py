"""Placements, and the part of a sharded tensor that one device holds."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from ._core import _local_bounds, _local_layout
from ._typing import Ints

_REDUCTIONS = ("sum", "avg", "min", "max", "product")


@dataclass(frozen=True)
class Shard:
    """Each device along a mesh dimension holds a piece of the tensor's dimension `dim`."""

    dim: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", operator.index(self.dim))

    def __str__(self) -> str:
        return f"S({self.dim})"


@dataclass(frozen=True)
class StridedShard:
    """Dimension `dim` is cut into `split_factor` blocks, and each device holds its piece of each.

    FSDP over tensor parallelism of degree T stores a weight as [StridedShard(0, T), Shard(0)].
    """

    dim: int
    split_factor: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "dim", operator.index(self.dim))
        object.__setattr__(self, "split_factor", operator.index(self.split_factor))
        if self.split_factor < 1:
            raise ValueError(f"split_factor must be positive, not {self.split_factor}")

    def __str__(self) -> str:
        return f"_S({self.dim}, {self.split_factor})"


@dataclass(frozen=True)
class Replicate:
    """Each device along a mesh dimension holds all of the tensor."""

    def __str__(self) -> str:
        return "R"


@dataclass(frozen=True)
class Partial:
    """Each device along a mesh dimension holds a term, and the tensor is their reduction."""

    reduce_op: str = "sum"

    def __post_init__(self) -> None:
        if not isinstance(self.reduce_op, str) or self.reduce_op not in _REDUCTIONS:
            raise ValueError(f"reduce_op must be one of {', '.join(_REDUCTIONS)}")

    def __str__(self) -> str:
        return f"P({self.reduce_op})"


class TorchPlacement(Protocol):
    """One of DTensor's placements."""

    def is_replicate(self) -> bool: ...


class TorchMesh(Protocol):
    """DTensor's DeviceMesh."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def get_coordinate(self) -> Any: ...


Placement: TypeAlias = Shard | StridedShard | Replicate | Partial
PlacementsLike: TypeAlias = Sequence[Placement | TorchPlacement | str]
MeshLike: TypeAlias = Ints | TorchMesh


def mesh_sizes(mesh: Any) -> Any:
    """The sizes of a MeshLike, for the compiled module to check."""
    return tuple(mesh.shape) if hasattr(mesh, "get_coordinate") else mesh


class LocalShard(NamedTuple):
    """What one device holds. Where a size is 0, its offset is the global size."""

    shape: tuple[int, ...]
    stride: tuple[int, ...]
    global_offset: tuple[int, ...]


def local_layout(
    shape: Ints, stride: Ints | None, mesh: MeshLike, placements: PlacementsLike, coordinate: Ints
) -> LocalShard:
    """The shard at `coordinate` of a tensor, which is row-major if `stride` is None.

    Its shape and offset are DTensor's. A stride of 0 stays 0, and the other dimensions are packed
    in the order of their global strides.
    """
    return cast(LocalShard, _local_layout(shape, stride, mesh_sizes(mesh), placements, coordinate))


def local_ranges(
    shape: Ints, mesh: MeshLike, placements: PlacementsLike, coordinate: Ints
) -> tuple[list[range], ...]:
    """For each dimension, the global indices of the shard at `coordinate`, in their local order.

    Only a strided shard leaves more than one range.
    """
    dims = _local_bounds(shape, mesh_sizes(mesh), placements, coordinate)
    return tuple(list(map(range, bounds[::2], bounds[1::2])) for bounds in dims)
