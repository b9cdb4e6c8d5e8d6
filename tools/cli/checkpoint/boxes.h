// Cuts a tensor, taken as a stack of matrices, into boxes that can be converted one at a time.

#ifndef STRIDEWISE_TOOLS_CLI_CHECKPOINT_BOXES_H_
#define STRIDEWISE_TOOLS_CLI_CHECKPOINT_BOXES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "stridewise/core/base/dtype.h"
#include "stridewise/core/layout/layout.h"
#include "stridewise/core/memory/storage.h"
#include "stridewise/core/numeric/block_format.h"
#include "stridewise/core/ops/mx.h"
#include "stridewise/core/tensor/tensor.h"

namespace stridewise::cli {

// Matrices, rows and columns.
using Triple = std::array<int64_t, 3>;

struct Box {
  int64_t numel() const { return sizes[0] * sizes[1] * sizes[2]; }
  Box Transposed() const {
    return {{start[0], start[2], start[1]}, {sizes[0], sizes[2], sizes[1]}};
  }

  Triple start;
  Triple sizes;
};

// A vector is one row, and an empty tensor has no matrices.
Triple AsStack(IntSpan sizes);

// No box has more elements than this, unless one unit does.
inline constexpr int64_t kMaxBoxElements = int64_t{4} << 20;

// Covers a stack with boxes of whole units, in row-major order. A box has at most `elements` if
// that allows whole rows, or if a unit is one row high; the box is then contiguous.
std::vector<Box> CutIntoBoxes(const Triple& sizes, BlockShape unit, int64_t elements);

// The scales of the values in `box`, which has whole blocks or lies within one; and their bytes.
Box ScalesOf(const Box& box, BlockShape block);
Box BytesOf(const Box& box, const BlockFormat& format);

// Views of a stack of rank 3. An MxTensor has compact scales.
absl::StatusOr<Layout> Crop(const Layout& stack, const Box& box);
absl::StatusOr<Tensor> Crop(const Tensor& stack, const Box& box);
absl::StatusOr<MxTensor> Crop(const MxTensor& stack, const Box& box);

// Memory that one thread uses again for each box.
class Scratch {
 public:
  // A contiguous tensor, which takes the place of the last one.
  absl::StatusOr<Tensor> Get(IntSpan sizes, DType dtype);

 private:
  std::optional<Storage> storage_;
};

}  // namespace stridewise::cli

#endif  // STRIDEWISE_TOOLS_CLI_CHECKPOINT_BOXES_H_
