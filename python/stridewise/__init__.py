"""Tensors whose views never lie.

    >>> import stridewise as sw
    >>> matrix = sw.zeros(2, 3)
    >>> matrix[:, ::-2].fill_(1).stride()
    (3, -2)
    >>> matrix.tolist()
    [[1.0, 0.0, 1.0], [1.0, 0.0, 1.0]]

Names and argument orders are PyTorch's. Every function that takes a tensor takes any DLPack object.
"""

from . import _dynamo, _pickling, autograd, cost, testing  # noqa: F401
from ._core import (
    AttentionOperand,
    AttentionOperandPlan,
    BucketPlan,
    Buckets,
    EmbeddingTables,
    ExportError,
    GroupedTensor,
    GroupLayout,
    MxTensor,
    Storage,
    Tensor,
    TransposedMx,
    add,
    cat,
    check_gpu_scaled_mm,
    empty,
    empty_like,
    empty_strided,
    flatten_dense_tensors,
    from_dlpack,
    get_num_threads,
    grouped_mm,
    grouped_mm_weight_grad,
    load_safetensors,
    matmul,
    mul,
    plan_attention,
    plan_attention_operand,
    quantize_mx,
    quantize_mx_both_ways,
    repair_attention_operand,
    save_safetensors,
    scaled_dot_product_attention,
    scaled_mm,
    set_num_threads,
    shares_memory,
    sum,
    unflatten_dense_tensors,
    zeros,
)
from ._core import DType as dtype
from ._sharding import (
    LocalShard,
    Partial,
    Replicate,
    Shard,
    StridedShard,
    local_layout,
    local_ranges,
)

bool = dtype.bool
uint8 = dtype.uint8
int8 = dtype.int8
int16 = dtype.int16
int32 = dtype.int32
int64 = dtype.int64
float16 = dtype.float16
bfloat16 = dtype.bfloat16
float32 = dtype.float32
float64 = dtype.float64
float8_e4m3fn = dtype.float8_e4m3fn
float8_e5m2 = dtype.float8_e5m2
float8_e8m0fnu = dtype.float8_e8m0fnu
uint16 = dtype.uint16
uint32 = dtype.uint32
uint64 = dtype.uint64
complex32 = dtype.complex32
complex64 = dtype.complex64
complex128 = dtype.complex128
float8_e4m3fnuz = dtype.float8_e4m3fnuz
float8_e5m2fnuz = dtype.float8_e5m2fnuz
float8_e4m3b11fnuz = dtype.float8_e4m3b11fnuz
float8_e4m3 = dtype.float8_e4m3
float8_e3m4 = dtype.float8_e3m4
float4_e2m1fn_x2 = dtype.float4_e2m1fn_x2

__all__ = [
    "AttentionOperand",
    "AttentionOperandPlan",
    "BucketPlan",
    "Buckets",
    "EmbeddingTables",
    "ExportError",
    "GroupLayout",
    "GroupedTensor",
    "LocalShard",
    "MxTensor",
    "Partial",
    "Replicate",
    "Shard",
    "Storage",
    "StridedShard",
    "Tensor",
    "TransposedMx",
    "add",
    "autograd",
    "bfloat16",
    "bool",
    "cat",
    "check_gpu_scaled_mm",
    "complex32",
    "complex64",
    "complex128",
    "cost",
    "dtype",
    "empty",
    "empty_like",
    "empty_strided",
    "flatten_dense_tensors",
    "float4_e2m1fn_x2",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3b11fnuz",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float16",
    "float32",
    "float64",
    "from_dlpack",
    "get_num_threads",
    "grouped_mm",
    "grouped_mm_weight_grad",
    "int8",
    "int16",
    "int32",
    "int64",
    "load_safetensors",
    "local_layout",
    "local_ranges",
    "matmul",
    "mul",
    "plan_attention",
    "plan_attention_operand",
    "quantize_mx",
    "quantize_mx_both_ways",
    "repair_attention_operand",
    "save_safetensors",
    "scaled_dot_product_attention",
    "scaled_mm",
    "set_num_threads",
    "shares_memory",
    "sum",
    "testing",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unflatten_dense_tensors",
    "zeros",
]
