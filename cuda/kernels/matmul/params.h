// The parameters of the kernels in this folder.
//
// A line is a row of the left operand or a column of the right one. A strip is 16 elements that are
// neighbours in memory, either along a line or across 16 lines. A thread loads strips, and decodes
// them in registers into pairs of 16-bit floats.

#ifndef STRIDEWISE_CUDA_KERNELS_MATMUL_PARAMS_H_
#define STRIDEWISE_CUDA_KERNELS_MATMUL_PARAMS_H_

#include <cstddef>
#include <cstdint>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/matmul/kernels/args.h"
#include "stridewise/core/numeric/bits.h"
#include "stridewise/cuda/kernels/ends.h"

namespace stridewise::cuda {

inline constexpr int kStripLength = 16;

// A float32 scale that changes along the sum is applied after this many terms.
inline constexpr int kPartialTerms = 128;

// The part of a result that one block of threads computes.
struct TileSides {
  SW_HOST_DEVICE constexpr int64_t Count(int64_t all_rows, int64_t all_cols) const {
    return (all_rows + rows - 1) / rows * ((all_cols + cols - 1) / cols);
  }

  int rows;
  int cols;
};

inline constexpr TileSides kWideTile = {128, 256};
inline constexpr TileSides kAnyTile = {128, 128};
inline constexpr TileSides kFewRowsTile = {16, 64};
inline constexpr TileSides kFloatTile = {64, 64};
inline constexpr int kTileThreads = 256;  // For all but kFewRowsTile.

enum class Encoding : uint8_t {
  kHalves,        // 16-bit floats of the type that is multiplied.
  kFloat16Parts,  // float16 where bfloat16 is multiplied, as the sum of two.
  kBytes,
  kNibbles,
};

// Where the scales of blocks are applied.
enum class Scaling : uint8_t {
  kNone,
  kStrips,    // To the elements, which bfloat16 still holds exactly. A strip lies in one block.
  kElements,  // The same, but each element of a strip lies in another block.
  kPartialSums,
  kSums,
};

// How the bits of a narrow float become those of a bfloat16. Each word repeats one value.
struct CodeFields {
  template <typename Narrow>
  SW_HOST_DEVICE static constexpr CodeFields Of() {
    constexpr uint32_t kShift = 7 - Narrow::kMantissaBits;
    constexpr uint32_t kMagnitude = (1U << Narrow::kSignShift) - 1;
    return {kShift, (0x8000 | kMagnitude << kShift) * 0x10001U,
            ((254U - Narrow::kBias) << 7) * 0x10001U, (0x7F - Narrow::kMaxCode) * 0x01010101U};
  }

  uint32_t shift;
  uint32_t mask;
  uint32_t unbias;  // The factor that turns the shifted bits into the value.
  uint32_t
      headroom;  // Added to the magnitude of a byte, it reaches 128 just if that is not finite.
};

// How one operand is read. It is the same for all products of a launch.
struct Reading {
  SW_HOST_DEVICE int strip_bytes() const {
    return encoding == Encoding::kNibbles ? 8 : encoding == Encoding::kBytes ? 16 : 32;
  }

  Encoding encoding;
  Scaling scaling;
  bool along_sum;  // Which way strips run.
  bool e4m3_scales;
  bool tensor_scale;     // Whether the sums are to be scaled by it.
  bool blocks_in_lines;  // Whether a line here is one of the scales' map.
  uint8_t line_shift;    // The logarithms of a block's extents.
  uint8_t depth_shift;
  CodeFields fields;
};

// A product whose `b` is transposed, so that the rows of both inputs are lines. Its sizes are
// below 2^31.
using MatmulJob = MatmulProduct;

struct MatmulParams {
  // Null for a single job, which is then `only` and needs no table.
  const MatmulJob* jobs;
  const uint32_t* starts;  // The first tile of each job, then the end of the last.
  int job_count;
  Reading a;
  Reading b;
  bool float16;  // Whether that is multiplied, or bfloat16.
  DType out_dtype;
  MatmulEpilogue epilogue;
  MatmulJob only;
};

// Makes that table on the device: a job for each group, and one for the rest.
struct MatmulPlanParams {
  RaggedMatmulArgs args;  // Its `whole` is a MatmulJob.
  Ends ends;
  TileSides tile;
  MatmulJob* jobs;
  uint32_t* starts;
};

}  // namespace stridewise::cuda

#endif  // STRIDEWISE_CUDA_KERNELS_MATMUL_PARAMS_H_
