// The parameters of the kernels in this folder. Both directions take the same, so
// no pointer is const.

#ifndef STRIDEWISE_CUDA_KERNELS_MX_PARAMS_H_
#define STRIDEWISE_CUDA_KERNELS_MX_PARAMS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/mx/kernels/args.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/cuda/kernels/ends.h"
#include "stridewise/cuda/kernels/walk.h"

namespace stridewise::cuda {

// To quantize, a thread takes this many items, each of this many bytes of values.
inline constexpr int kQuantizeItems = 2;
inline constexpr int kQuantizeItemBytes = 32;
// To dequantize, it takes this many vectors of values.
inline constexpr int kDequantizeItems = 4;

// Rowwise MXFP8 with compact scales, of any rank. The walk is over blocks, as in MxLoop.
struct MxRowsParams {
  std::byte* values;
  std::byte* codes;
  std::byte* scales;
  int64_t value_stride;
  int64_t code_stride;
  DType value_dtype;
  MxOptions options;
  Walk<3> walk;
};

// Every other form goes by matrices, of which a warp takes one tile.
inline constexpr int kMxTileRows = 32;
inline constexpr int kMxTileCols = 64;

SW_HOST_DEVICE constexpr int64_t MxTileCount(int64_t rows, int64_t cols) {
  return (rows + kMxTileRows - 1) / kMxTileRows * ((cols + kMxTileCols - 1) / kMxTileCols);
}

// One that has codes and no scales stands for spare rows: nothing is read, and zeros are written.
// One that has no values is requantized: its rowwise form is read in their place.
using MxJob = MxMatrix<std::byte, std::byte>;

struct MxTilesParams {
  // Null for a single job, which is then `only` and needs no table.
  const MxJob* jobs;
  const uint32_t* starts;  // The first tile of each job, then the end of the last.
  int job_count;
  DType value_dtype;
  MxOptions options;
  MxJob only;
};

// Any block format goes by squares, of which a block of threads takes one. A square holds whole
// blocks of the format, unless those are whole rows or matrices.
inline constexpr int kSquareSide = 128;
inline constexpr int kSquareThreads = kSquareSide / kMxTileRows * (kSquareSide / kMxTileCols) * 32;

SW_HOST_DEVICE constexpr int64_t SquareCount(int64_t rows, int64_t cols) {
  return BlockCount(rows, kSquareSide) * BlockCount(cols, kSquareSide);
}

// The `starts` of the list count squares. To quantize blocks that are whole rows, a job has one
// form, and its `amax` is an array with an entry for each block.
struct SquaresParams {
  MxTilesParams list;
  // For the kernel that raises `amax`: the blocks that it has entries for.
  BlockShape measured = kBlockMatrix;
  bool finite_only = false;
};

// Makes the table of an MxTilesParams on the device: a job for each member, and one for the rest.
struct RaggedPlanParams {
  RaggedMxArgs args;
  Ends ends;
  MxJob* jobs;
  uint32_t* starts;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MX_PARAMS_H_
