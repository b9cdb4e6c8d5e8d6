#include "stridewise/core/mx/kernels/scales.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "stridewise/core/base/dtype.h"
#include "stridewise/core/cpu/convert.h"
#include "stridewise/core/cpu/move.h"

namespace stridewise::cpu {
namespace {

// The rows of blocks from which a transpose in vectors is faster than moving each scale.
constexpr int64_t kLeastTransposed = 16;

// The operand's constness gives the direction.
template <typename Byte>
inline void Copy(Byte* operand, std::byte* packed, int64_t bytes) {
  if constexpr (std::is_const_v<Byte>) {
    std::memcpy(packed, operand, bytes);
  } else {
    std::memcpy(operand, packed, bytes);
  }
}

// A run of scales that lie `step` apart in the operand.
template <int64_t kSize, typename Byte>
inline void TransferRun(Byte* operand, int64_t step, std::byte* packed, int64_t count) {
  if (step == kSize) return Copy(operand, packed, count * kSize);
  for (int64_t i = 0; i < count; ++i) Copy(operand + i * step, packed + i * kSize, kSize);
}

template <int64_t kSize, typename Byte>
void Transfer(const MxMatrixBytes<Byte>& form, MxDirection direction, const Rectangle& blocks,
              std::byte* packed) {
  const MxScaleMap map = form.scale_map;
  const int64_t cols = blocks.shape.cols;
  if (direction == MxDirection::kColumnwise && !map.swizzled() && map.block_stride == kSize &&
      blocks.shape.rows >= kLeastTransposed) {
    const Tile<Byte> operand{form.scales + map.Offset(blocks.col, blocks.row), kSize,
                             map.line_stride};
    if constexpr (std::is_const_v<Byte>) {
      return MoveTile({packed, cols * kSize, kSize}, operand, blocks.shape, kSize, Stores::kCached);
    } else {
      return MoveTile(operand, {packed, cols * kSize, kSize}, blocks.shape, kSize, Stores::kCached);
    }
  }
  for (int64_t row = blocks.row; row < blocks.row + blocks.shape.rows; ++row) {
    if (direction == MxDirection::kRowwise) {
      Byte* first = form.scales + map.Offset(row, blocks.col);
      int64_t done = 0;
      for (; map.swizzled() && cols - done > kMxTileBlocks; done += kMxTileBlocks) {
        TransferRun<kSize>(first + map.BlockOffset(done), map.block_stride, packed + done * kSize,
                           kMxTileBlocks);
      }
      TransferRun<kSize>(first + map.BlockOffset(done), map.block_stride, packed + done * kSize,
                         cols - done);
    } else {
      // The scales of 32 aligned lines are evenly spaced, even if swizzled.
      const int64_t run = map.swizzled() ? 32 : cols;
      for (int64_t done = 0; done < cols; done += run) {
        TransferRun<kSize>(form.scales + map.Offset(blocks.col + done, row), map.LineOffset(1),
                           packed + done * kSize, std::min(run, cols - done));
      }
    }
    packed += cols * kSize;
  }
}

}  // namespace

Rectangle BlocksCovering(const Rectangle& elements, BlockShape block) {
  const int down = std::countr_zero(static_cast<uint64_t>(block.rows));
  const int across = std::countr_zero(static_cast<uint64_t>(block.cols));
  const int64_t row = elements.row >> down;
  const int64_t col = elements.col >> across;
  return {row,
          col,
          {((elements.row + elements.shape.rows - 1) >> down) - row + 1,
           ((elements.col + elements.shape.cols - 1) >> across) - col + 1}};
}

void TransferScales(const MxMatrixBytes<std::byte>& form, MxDirection direction,
                    const Rectangle& blocks, int64_t size, std::byte* packed) {
  (size == 1 ? Transfer<1, std::byte> : Transfer<4, std::byte>)(form, direction, blocks, packed);
}

void TransferScales(const MxMatrixBytes<const std::byte>& form, MxDirection direction,
                    const Rectangle& blocks, int64_t size, std::byte* packed) {
  (size == 1 ? Transfer<1, const std::byte> : Transfer<4, const std::byte>)(form, direction, blocks,
                                                                            packed);
}

void LoadMultipliers(const MxMatrixBytes<const std::byte>& form, const BlockFormat& format,
                     MxDirection direction, const Rectangle& blocks, float* multipliers) {
  auto* floats = reinterpret_cast<std::byte*>(multipliers);
  if (format.scale_type == DType::kFloat32) {
    return TransferScales(form, direction, blocks, sizeof(float), floats);
  }
  std::byte codes[kMaxBlocksAtOnce];
  TransferScales(form, direction, blocks, 1, codes);
  const int64_t count = blocks.size();
  ConvertRun(floats, DType::kFloat32, codes, format.scale_type, count);
  if (form.tensor_scale == nullptr) return;
  const auto of_tensor = LoadUnaligned<float>(form.tensor_scale);
  // A constant format lets each loop be vectorised.
  if (format.tensor_scale == TensorScaling::kDivides) {
    for (int64_t i = 0; i < count; ++i) {
      multipliers[i] = kNvFp4Divided.WithTensorScale(multipliers[i], of_tensor);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) {
      multipliers[i] = kNvFp4.WithTensorScale(multipliers[i], of_tensor);
    }
  }
}

}  // namespace stridewise::cpu
