"""How long sharded operations would take, from layouts alone. Times are in microseconds.

>>> import stridewise as sw
>>> x = sw.cost.TensorSpec((8192, 4096), sw.float8_e4m3fn)
>>> w = sw.cost.TensorSpec((4096, 14336), sw.float8_e4m3fn, (1, 4096), [sw.Shard(1)])
>>> round(sw.cost.estimate(sw.cost.scaled_mm(x, w), "H100", mesh=8).time_us)
87
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from . import _core
from ._core import DeviceProfile, Operation
from ._sharding import MeshLike, Placement, PlacementsLike, mesh_sizes
from ._typing import (
    CausalCorner,
    DTypeLike,
    Ints,
    MxDirection,
    MxElement,
    MxScaleLayout,
    RowFormat,
)

__all__ = [
    "DeviceProfile",
    "Estimate",
    "LinearRanking",
    "LinearStrategy",
    "Measurement",
    "Operation",
    "Redistribution",
    "RedistributionStep",
    "ShardLayout",
    "TensorSpec",
    "attention",
    "copy",
    "embedding_lookup",
    "estimate",
    "estimate_redistribution",
    "grouped_mm",
    "matmul",
    "measure",
    "quantize_mx",
    "rank_linear_strategies",
    "scaled_mm",
]


@dataclass(frozen=True)
class TensorSpec:
    """A tensor on a mesh, which need not exist. By default it is row-major and replicated."""

    shape: Ints
    dtype: DTypeLike
    stride: Ints | None = None
    placements: PlacementsLike = ()


def _spec(spec: TensorSpec) -> _core._TensorSpec:
    if not isinstance(spec, TensorSpec):
        raise TypeError(f"expected a TensorSpec, not {type(spec).__name__}")
    return _core._tensor_spec(spec.shape, spec.stride, spec.dtype, spec.placements)


def _device(device: DeviceProfile | str) -> DeviceProfile:
    return DeviceProfile.builtin(device) if isinstance(device, str) else device


def matmul(a: TensorSpec, b: TensorSpec, *, dtype: DTypeLike | None = None) -> Operation:
    """(..., M, K) times (..., K, N)."""
    return _core._matmul_op(_spec(a), _spec(b), dtype)


def scaled_mm(
    a: TensorSpec,
    b: TensorSpec,
    *,
    scaling: Literal["tensor", "row", "mx"] = "tensor",
    dtype: DTypeLike = "bfloat16",
) -> Operation:
    """(M, K) times (K, N) in 8-bit floats. With "mx", uint8 holds pairs of E2M1 along K."""
    return _core._scaled_mm_op(_spec(a), _spec(b), scaling, dtype)


def grouped_mm(
    a: TensorSpec, b: TensorSpec, *, mx: bool = False, dtype: DTypeLike | None = None
) -> Operation:
    """Tokens (M, K), spread evenly, times weights (experts, K, N)."""
    return _core._grouped_mm_op(_spec(a), _spec(b), mx, dtype)


def attention(
    query: TensorSpec,
    key: TensorSpec,
    value: TensorSpec,
    attn_mask: TensorSpec | None = None,
    *,
    is_causal: bool = False,
    enable_gqa: bool = False,
    causal_corner: CausalCorner = "upper_left",
) -> Operation:
    """The forward pass of scaled_dot_product_attention."""
    if causal_corner != "upper_left" and not is_causal:
        raise ValueError("attention: causal_corner needs is_causal=True")
    mask = None if attn_mask is None else _spec(attn_mask)
    corner = causal_corner if is_causal else "none"
    return _core._attention_op(_spec(query), _spec(key), _spec(value), mask, corner, enable_gqa)


def embedding_lookup(
    shape: tuple[int, int],
    indices: TensorSpec,
    *,
    bits: RowFormat,
    placements: PlacementsLike = (),
    row_alignment: int = 16,
) -> Operation:
    """Sums of random `indices` (bags, length) in a table of `shape` and `placements`."""
    rows, dim = shape
    return _core._embedding_lookup_op(
        rows, dim, str(bits), _spec(indices), placements, row_alignment
    )


def quantize_mx(
    x: TensorSpec,
    *,
    element: MxElement = "e4m3",
    direction: MxDirection = "rowwise",
    scale_layout: MxScaleLayout = "compact",
) -> Operation:
    """Quantizing to an MX format."""
    return _core._quantize_op(_spec(x), element, direction, scale_layout)


def copy(x: TensorSpec, *, dtype: DTypeLike | None = None, stride: Ints | None = None) -> Operation:
    """A copy or cast into a new tensor, by default in the dimension order of `x`."""
    return _core._copy_op(_spec(x), dtype, stride)


class ShardLayout(NamedTuple):
    """An operand as a device's kernel sees it."""

    shape: tuple[int, ...]
    stride: tuple[int, ...]


@dataclass(frozen=True)
class Estimate:
    """The figures of the busiest device, which is the first unless a shard is strided."""

    kernel: str
    flops: int
    bytes: int
    compute_us: float
    memory_us: float
    copy_us: float
    time_us: float
    copies: tuple[str, ...]
    """The reason for each copy that the layout rules ask for."""
    shards: tuple[ShardLayout, ...]
    result: TensorSpec
    """The global result, fit to be the next operation's operand."""


def estimate(operation: Operation, device: DeviceProfile | str, mesh: MeshLike = ()) -> Estimate:
    """The roofline of `operation`. ValueError, with the reason, if any device would refuse it."""
    return cast(Estimate, _core._estimate(operation, _device(device), mesh_sizes(mesh)))


class RedistributionStep(NamedTuple):
    """A change on one mesh dimension. `bytes` is the larger of a device's input and output."""

    collective: Literal["none", "reduce_scatter", "all_reduce", "all_to_all", "all_gather"]
    mesh_dim: int
    source: Placement
    target: Placement
    bytes: int
    collective_us: float
    copy_us: float


class Redistribution(NamedTuple):
    """The steps of a change of placement, and their time one after another."""

    steps: tuple[RedistributionStep, ...]
    time_us: float


def estimate_redistribution(
    tensor: TensorSpec, placements: PlacementsLike, device: DeviceProfile | str, mesh: MeshLike
) -> Redistribution:
    """The collectives that would give `tensor` these `placements`."""
    result = _core._estimate_redistribution(
        _spec(tensor), placements, _device(device), mesh_sizes(mesh)
    )
    return cast(Redistribution, result)


class Measurement(NamedTuple):
    """The first run warms the caches, and counts only if there was time for no other."""

    runs: int
    median_us: float
    fastest_us: float


def measure(
    operation: Operation,
    mesh: MeshLike = (),
    *,
    seconds: float = 0.1,
    max_bytes: float = 4e9,
    max_flops: float = 1e13,
) -> Measurement:
    """Times the real kernel here, on stand-ins with the strides of the busiest device's shards."""
    result = _core._measure(operation, mesh_sizes(mesh), seconds, max_bytes, max_flops)
    return cast(Measurement, result)


@dataclass(frozen=True)
class LinearStrategy:
    """One way to shard a linear layer, such as "data x column" on a mesh of two dimensions."""

    name: str
    time_us: float
    quantize_us: float
    product_us: float
    weight_bytes: int
    """What the first device keeps between calls, without scales."""
    operations: tuple[Operation, ...]
    input: Redistribution
    weight: Redistribution
    output: Redistribution


class LinearRanking(NamedTuple):
    """The strategies that can run, the fastest first, and the reason against each of the others."""

    strategies: tuple[LinearStrategy, ...]
    refused: dict[str, str]


def rank_linear_strategies(
    tokens: int,
    in_features: int,
    out_features: int,
    device: DeviceProfile | str,
    mesh: MeshLike,
    *,
    precision: str = "bfloat16",
    column_major_weight: bool = True,
    input: PlacementsLike = (),
    output: PlacementsLike = (),
) -> LinearRanking:
    """Every way to shard a linear layer's forward pass, as `stridewise estimate` ranks them."""
    result = _core._rank_linear(
        tokens,
        in_features,
        out_features,
        precision,
        column_major_weight,
        input,
        output,
        _device(device),
        mesh_sizes(mesh),
    )
    return cast(LinearRanking, result)
