// The parameters of the kernels in arithmetic.cu.

#ifndef STRIDEWISE_CUDA_KERNELS_ARITHMETIC_PARAMS_H_
#define STRIDEWISE_CUDA_KERNELS_ARITHMETIC_PARAMS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/ops/kernels/args.h"
#include "stridewise/cuda/kernels/function.h"
#include "stridewise/cuda/kernels/walk.h"

namespace stridewise::cuda {

// How many runs each thread of these kernels has in flight, of each input.
inline constexpr int kBinaryItems = 2;
inline constexpr int kSumItems = 4;

// As BinaryArgs. The walk's innermost dimension counts runs of elements: a vector of the widest
// type for floats, and otherwise one element.
struct BinaryParams {
  std::byte* dst;
  const std::byte* a;
  const std::byte* b;
  ElementType dst_type;
  ElementType a_type;
  ElementType b_type;
  DType compute_dtype;
  BinaryOp op;
  int64_t length;  // Of a row, in elements.
  bool a_repeats;  // Whether its stride along a row is 0. For floats, it is otherwise packed.
  bool b_repeats;
  Walk<3> walk;
};

// Each sum is cut into `parts`, and each part is shared by `lanes` threads: 1 or a warp. If there
// are several parts, the destination is a packed (parts, sums) matrix.
//
// For floats, the innermost dimension of one walk counts vectors of the source: that of `kept` if
// `neighbouring_sums`, and otherwise that of `summed`.
struct SumParams {
  std::byte* dst;
  const std::byte* src;
  ElementType dst_type;
  ElementType src_type;
  DType compute_dtype;  // float64 or int64.
  int lanes;
  int64_t parts;
  int64_t part_terms;
  int64_t part_stride;  // In the destination.
  bool neighbouring_sums;
  int64_t length;      // Of the dimension that counts vectors, in elements.
  int64_t sum_stride;  // In the destination, along the innermost dimension of `kept`.
  Walk<2> kept;
  Walk<1> summed;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_ARITHMETIC_PARAMS_H_
