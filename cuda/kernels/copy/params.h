// The parameters of the kernels in copy.cu and cast.cu. In every Walk<2>, operand 0 is the
// destination and operand 1 the source.

#ifndef STRIDEWISE_CUDA_KERNELS_COPY_PARAMS_H_
#define STRIDEWISE_CUDA_KERNELS_COPY_PARAMS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/cuda/kernels/function.h"
#include "stridewise/cuda/kernels/walk.h"

namespace stridewise::cuda {

// How many items each thread of these kernels has in flight.
inline constexpr int kCopyItems = 4;

// A copy without conversion, in units of `width` bytes that are all aligned.
struct Units {
  std::byte* dst;
  const std::byte* src;
  // The innermost index at which a contiguous run ends in a shorter unit, or -1.
  int64_t short_index;
  int short_bytes;
  int width;
  // If not 0, the bytes of each contiguous run, which is moved otherwise: a unit is then whatever
  // the run has of one aligned vector of the destination, and `width` divides every such piece.
  int64_t misaligned_run = 0;
};

struct MoveParams {
  Units units;
  uint64_t pattern[2];  // For a fill, the element, repeated.
  Walk<2> walk;
};

// Many moves. A warp takes one tile, of kMoveTileUnits.
inline constexpr int kMoveTileUnits = 512;

struct MoveJob {
  Units units;
  int64_t count;
  int first_step;
  int16_t rank;
  bool wide;
};

struct MoveManyParams {
  const uint32_t* starts;  // The first tile of each job.
  const MoveJob* jobs;
  const Step<2>* steps;
  int job_count;
  uint32_t tiles;
};

// The walk's innermost dimension counts runs of elements: one vector of the wider type for a cast
// between floats, one of the destination for padding, and otherwise one element.
struct RunParams {
  std::byte* dst;
  const std::byte* src;
  int64_t dst_length;  // Of a row, in elements.
  int64_t src_length;
  int64_t dst_stride;  // Along a row.
  int64_t src_stride;
  ElementType dst_type;
  ElementType src_type;
  Walk<2> walk;
};

// The side of a tile that is read and written in vectors: at least a cache line, at most 16 KiB.
constexpr int TransposeSide(int size) { return size == 1 ? 128 : size >= 8 ? 32 : 64; }
inline constexpr int kNarrowTransposeSide = 32;

// A stack of matrices. Neighbours in a row are close in the source, and neighbours in a column in
// the destination. A block takes one tile.
struct TransposeParams {
  std::byte* dst;
  const std::byte* src;
  int64_t rows;
  int64_t cols;
  int64_t dst_row_stride;
  int64_t dst_col_stride;
  int64_t src_row_stride;
  int64_t src_col_stride;
  uint32_t tiles_across;
  uint32_t tiles_down;
  ElementType dst_type;
  ElementType src_type;
  Walk<2> stack;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_COPY_PARAMS_H_
